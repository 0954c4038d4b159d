/* A matrix of wide words times a vector, with IFMA. Each word of the matrix is used once, so it is
 * cut into limbs in registers, and never stored in a panel. */
#include "panels.h"

#ifdef __x86_64__
enum {
    CHUNK = 256, /* of the vector, and of the results, that are worked on together */
    LINES = 4,   /* of the matrix that are read side by side */
};
_Static_assert(9 * CHUNK < 1 << (64 - IFMA_BITS), "the sums would overflow");

typedef struct {
    __m512i limb[5];
} Limbs;

TARGET_AVX512 INLINE Limbs cut_eight(const void *words, int bits) {
    const __m512i_u *at = words;
    __m512i even = _mm512_set_epi64(14, 12, 10, 8, 6, 4, 2, 0), v[4];
    int count = bits / 64;
    UNROLLED for (int i = 0; i < count; i++) v[i] = at[i];
    UNROLLED for (int round = 1; round < count; round *= 2) { /* until v[s] has parts s */
        __m512i old[4];
        UNROLLED for (int i = 0; i < count; i++) old[i] = v[i];
        UNROLLED for (int i = 0; i < count; i++) {
            int pair = 2 * i % count, parity = 2 * i / count;
            v[i] = _mm512_permutex2var_epi64(old[pair], even + parity, old[pair + 1]);
        }
    }
    Limbs x = {{v[0]}}; /* IFMA ignores what lies above a limb's bits. */
    UNROLLED for (int s = 1; s <= count; s++) {
        x.limb[s] = _mm512_srli_epi64(v[s - 1], 64 - 12 * s);
        if (s < count) x.limb[s] |= _mm512_slli_epi64(v[s], 12 * s);
    }
    return x;
}

TARGET_AVX512 INLINE void add_product(Limbs *sums, Limbs x, Limbs y, int bits) {
    int limbs = LIMBS_OF(bits, IFMA_BITS);
    Limbs product = {{{0}}}; /* apart, so that the next one need not wait for it */
    UNROLLED for (int s = 0; s < limbs; s++)
        add_limb_products(product.limb, x.limb[s], s, y.limb, limbs);
    UNROLLED for (int s = 0; s < limbs; s++)
        sums->limb[s] = _mm512_add_epi64(sums->limb[s], product.limb[s]);
}

/* For a matrix whose rows are contiguous: each result is a sum over the lanes. */
TARGET_AVX512 INLINE void by_rows(Matrix out, Matrix x, Matrix vector, size_t m, size_t n,
                                  int bits) {
    int limbs = LIMBS_OF(bits, IFMA_BITS);
    Limbs factors[CHUNK / 8];
    for (size_t k = 0; k < n; k += 8)
        factors[k / 8] = cut_eight(from_entry(vector, bits / 8, 0, k, 0).words, bits);
    for (size_t i = 0; i < m; i++) {
        Limbs sums = {{{0}}};
        for (size_t k = 0; k < n; k += 8)
            add_product(&sums, cut_eight(from_entry(x, bits / 8, 0, i, k).words, bits),
                        factors[k / 8], bits);
        One totals[5];
        UNROLLED for (int s = 0; s < limbs; s++) {
            Eight lanes = (Eight)sums.limb[s];
            totals[s] = (One){0};
            for (int lane = 0; lane < 8; lane++) totals[s][0] += lanes[lane];
        }
        ADD_LIMBS((void *)from_entry(out, bits / 8, 0, i, 0).words, totals, limbs, bits, IFMA_BITS);
    }
}

/* For a matrix whose columns are contiguous: each result has a lane. */
TARGET_AVX512 INLINE void by_columns(Matrix out, Matrix x, Matrix vector, size_t m, size_t n,
                                     int bits) {
    int limbs = LIMBS_OF(bits, IFMA_BITS);
    Limbs sums[CHUNK / 8];
    memset(sums, 0, m / 8 * sizeof *sums);
    for (size_t start = 0; start < n; start += LINES) {
        size_t lines = smaller(LINES, n - start);
        uint64_t factors[LINES][5];
        for (size_t k = 0; k < lines; k++)
            cut_word(factors[k], 1, from_entry(vector, bits / 8, 0, start + k, 0).words, bits,
                     IFMA_BITS);
        for (size_t i = 0; i < m; i += 8) {
            Limbs sum = sums[i / 8], factor;
            for (size_t k = 0; k < lines; k++) {
                UNROLLED for (int s = 0; s < limbs; s++)
                    factor.limb[s] = _mm512_set1_epi64(factors[k][s]);
                add_product(&sum, cut_eight(from_entry(x, bits / 8, 0, i, start + k).words, bits),
                            factor, bits);
            }
            sums[i / 8] = sum;
        }
    }
    for (size_t i = 0; i < m; i += 8)
        ADD_LIMBS((void *)from_entry(out, bits / 8, 0, i, 0).words, (Eight *)sums[i / 8].limb,
                  limbs, bits, IFMA_BITS);
}

TARGET_AVX512 static void add_chunk(size_t word_bytes, int is_by_rows, Matrix out, Matrix x,
                                    Matrix vector, size_t m, size_t n) {
    if (is_by_rows && word_bytes == 16) by_rows(out, x, vector, m, n, 128);
    else if (is_by_rows) by_rows(out, x, vector, m, n, 256);
    else if (word_bytes == 16) by_columns(out, x, vector, m, n, 128);
    else by_columns(out, x, vector, m, n, 256);
}

Product hr_add_by_eights(int path, size_t word_bytes, Product x) {
    if (path < HR_AVX512 || word_bytes == 8) return x;
    /* The smaller operand is taken as vectors, and the product is turned to have them in B. */
    int is_turned = x.m < x.p;
    Product y = is_turned ? turned(x) : x;
    int is_by_rows = y.a.across == 1 && y.b.down == 1 && y.n >= 16;
    if (!is_by_rows && !(y.a.down == 1 && y.out.down == 1 && y.m >= 8 && y.n >= 4)) return x;
    size_t m = is_by_rows ? y.m : y.m / 8 * 8, n = is_by_rows ? y.n / 8 * 8 : y.n;
    for (size_t t = 0; t < y.batch; t++)
        for (size_t k = 0; k < n; k += CHUNK)
            for (size_t i = 0; i < m; i += CHUNK)
                for (size_t j = 0; j < y.p; j++)
                    add_chunk(word_bytes, is_by_rows, from_entry(y.out, word_bytes, t, i, j),
                              from_entry(y.a, word_bytes, t, i, k),
                              from_entry(y.b, word_bytes, t, k, j), smaller(CHUNK, m - i),
                              smaller(CHUNK, n - k));
    y = is_by_rows ? part_of(y, word_bytes, 0, n, 0, y.m, y.n - n, y.p)
                   : part_of(y, word_bytes, m, 0, 0, y.m - m, y.n, y.p);
    return is_turned ? turned(y) : y;
}
#else
Product hr_add_by_eights(int path, size_t word_bytes, Product x) {
    (void)path, (void)word_bytes;
    return x;
}
#endif
