/* Elementwise products of 256-bit words. With IFMA, eight words at a time are cut into five limbs,
 * as in tiles.c. Other paths, and the last few words, take ten scalar products each. */
#include "tiles.h"

#ifdef __x86_64__
typedef struct {
    __m512i limb[5]; /* IFMA ignores what lies above a limb's bits */
} Eight;

#define DEAL _mm512_set_epi64(14, 12, 10, 8, 6, 4, 2, 0)
#define COLLECT _mm512_set_epi64(11, 3, 10, 2, 9, 1, 8, 0)

/* Done twice, this turns four vectors of whole words into one for each 64 bits of them. */
TARGET_AVX512 INLINE void deal(__m512i *v) {
    __m512i odd = DEAL + 1, a = v[0], b = v[1], c = v[2], d = v[3];
    v[0] = _mm512_permutex2var_epi64(a, DEAL, b), v[1] = _mm512_permutex2var_epi64(c, DEAL, d);
    v[2] = _mm512_permutex2var_epi64(a, odd, b), v[3] = _mm512_permutex2var_epi64(c, odd, d);
}

/* Undoes `deal`. */
TARGET_AVX512 INLINE void collect(__m512i *v) {
    __m512i late = COLLECT + 4, a = v[0], b = v[1], c = v[2], d = v[3];
    v[0] = _mm512_permutex2var_epi64(a, COLLECT, c), v[1] = _mm512_permutex2var_epi64(a, late, c);
    v[2] = _mm512_permutex2var_epi64(b, COLLECT, d), v[3] = _mm512_permutex2var_epi64(b, late, d);
}

/* Eight words, or with a step of 0 the same one eight times. */
TARGET_AVX512 INLINE Eight load(const word256 *words, size_t step) {
    __m512i v[4];
    UNROLLED for (int i = 0; i < 4; i++)
        v[i] = step ? _mm512_loadu_si512(words + 2 * i) : _mm512_set1_epi64(words->limb[i]);
    if (step) deal(v), deal(v);
    Eight x = {{v[0], [4] = _mm512_srli_epi64(v[3], 16)}};
    UNROLLED for (int s = 1; s < 4; s++)
        x.limb[s] = _mm512_srli_epi64(v[s - 1], 64 - 12 * s) | _mm512_slli_epi64(v[s], 12 * s);
    return x;
}

TARGET_AVX512 INLINE void store(word256 *words, Eight sums) {
    __m512i v[4];
    join_limbs(v, sums.limb, 5);
    collect(v), collect(v);
    UNROLLED for (int i = 0; i < 4; i++) _mm512_storeu_si512(words + 2 * i, v[i]);
}

TARGET_AVX512 INLINE Eight add_product(Eight sums, Eight x, Eight y) {
    UNROLLED for (int s = 0; s < 5; s++) add_limb_products(sums.limb, x.limb[s], s, y.limb, 5);
    return sums;
}

TARGET_AVX512 static size_t multiply(word256 *out, const word256 *a, size_t a_step,
                                     const word256 *b, size_t b_step, size_t n) {
    size_t i = 0;
    for (Eight zero = {{{0}}}; i + 8 <= n; i += 8)
        store(out + i,
              add_product(zero, load(a + i * a_step, a_step), load(b + i * b_step, b_step)));
    return i;
}

TARGET_AVX512 static size_t cross_terms(word256 *out, const word256 *x0, const word256 *x1,
                                        const word256 *y0, const word256 *y1, size_t n) {
    size_t i = 0;
    for (Eight zero = {{{0}}}; i + 8 <= n; i += 8) {
        Eight x = load(x0 + i, 1), y = load(y0 + i, 1);
        Eight sums = add_product(add_product(zero, x, y), x, load(y1 + i, 1));
        store(out + i, add_product(sums, load(x1 + i, 1), y));
    }
    return i;
}
#define BY_EIGHTS(call) (path >= HR_AVX512 ? call : 0)
#else
#define BY_EIGHTS(call) ((void)path, 0)
#endif

void hr_multiply256(int path, void *out, const void *a, size_t a_step, const void *b, size_t b_step,
                    size_t n) {
    word256 *result = out;
    const word256 *left = a, *right = b;
    for (size_t i = BY_EIGHTS(multiply(out, a, a_step, b, b_step, n)); i < n; i++)
        result[i] = times256(left[i * a_step], right[i * b_step]);
}

void hr_cross_terms256(int path, void *out, const void *x0, const void *x1, const void *y0,
                       const void *y1, size_t n) {
    word256 *result = out;
    const word256 *a0 = x0, *a1 = x1, *b0 = y0, *b1 = y1;
    for (size_t i = BY_EIGHTS(cross_terms(out, x0, x1, y0, y1, n)); i < n; i++)
        result[i] = plus256(times256(a0[i], plus256(b0[i], b1[i])), times256(a1[i], b0[i]));
}
