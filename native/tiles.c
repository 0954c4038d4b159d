/* One tile for each word size and instruction set. tiles.h describes the panels that they read. */
#include "tiles.h"

static void portable64(void *out, const uint64_t *a, const uint64_t *b, size_t depth) {
    uint64_t sums[2][4] = {{0}};
    for (; depth > 0; depth--, a += 2, b += 4)
        for (int i = 0; i < 2; i++)
            for (int j = 0; j < 4; j++) sums[i][j] += a[i] * b[j];
    memcpy(out, sums, sizeof sums);
}
static const Tile PORTABLE64 = {2, 4, 1, 64, portable64};

static void portable128(void *out, const uint64_t *a, const uint64_t *b, size_t depth) {
    u128 sums[2] = {0};
    for (; depth > 0; depth--, a += 2, b += 4)
        for (int j = 0; j < 2; j++)
            sums[j] += ((u128)a[1] << 64 | a[0]) * ((u128)b[2 + j] << 64 | b[j]);
    memcpy(out, sums, sizeof sums);
}
static const Tile PORTABLE128 = {1, 2, 2, 64, portable128};

static void portable256(void *out, const uint64_t *a, const uint64_t *b, size_t depth) {
    word256 sum = word_of256(0);
    for (; depth > 0; depth--, a += 4, b += 4)
        sum = plus256(sum, times256(*(const word256 *)a, *(const word256 *)b));
    *(word256 *)out = sum;
}
static const Tile PORTABLE256 = {1, 1, 4, 64, portable256};

#ifdef __x86_64__
/* AVX2 multiplies 32-bit halves only. Modulo 2^64, a*b = a0*b0 + 2^32 (a0*b1 + a1*b0), and the
 * cross terms matter only modulo 2^32: one 32-bit multiply by b with its halves swapped gives
 * both. They are summed apart and shifted into place once, at the end. */
TARGET_AVX2 static void avx2_64(void *out, const uint64_t *a, const uint64_t *b, size_t depth) {
    __m256i low[4] = {{0}}, cross[4] = {{0}};
    for (; depth > 0; depth--, a += 4, b += 4) {
        __m256i right = _mm256_loadu_si256((const __m256i *)b);
        __m256i swapped = _mm256_shuffle_epi32(right, _MM_SHUFFLE(2, 3, 0, 1));
        UNROLLED for (int i = 0; i < 4; i++) {
            __m256i left = _mm256_set1_epi64x(a[i]);
            low[i] = _mm256_add_epi64(low[i], _mm256_mul_epu32(left, right));
            cross[i] = _mm256_add_epi32(cross[i], _mm256_mullo_epi32(left, swapped));
        }
    }
    UNROLLED for (int i = 0; i < 4; i++) {
        __m256i both = _mm256_add_epi32(cross[i], _mm256_srli_epi64(cross[i], 32));
        __m256i sum = _mm256_add_epi64(low[i], _mm256_slli_epi64(both, 32));
        _mm256_storeu_si256((__m256i *)out + i, sum);
    }
}
static const Tile AVX2_64 = {4, 4, 1, 64, avx2_64};

/* Nine limbs of 29 bits make 45 products below 2^256. A sum has room for 63 of them, and gains up
 * to seven a step, so it passes its carry on every eight steps. The top two sums may wrap. */
TARGET_AVX2 INLINE void avx2_row(word256 *out, const uint64_t *a, const uint64_t *b, size_t depth) {
    __m256i sums[9] = {{0}};
    for (size_t done = 0; done < depth; done += 8) {
        _Pragma("GCC unroll 1") for (size_t k = smaller(8, depth - done); k > 0; k--) {
            UNROLLED for (int s = 0; s < 9; s++) {
                __m256i left = _mm256_set1_epi64x(a[4 * s]);
                UNROLLED for (int t = 0; t < 9 - s; t++) {
                    __m256i right = _mm256_loadu_si256((const __m256i *)b + t);
                    sums[s + t] = _mm256_add_epi64(sums[s + t], _mm256_mul_epu32(left, right));
                    __asm__("" : "+x"(sums[s + t])); /* or gcc reorders the sums, and spills them */
                }
            }
            a += 36, b += 36;
        }
        UNROLLED for (int s = 0; s < 8; s++) {
            sums[s + 1] = _mm256_add_epi64(sums[s + 1], _mm256_srli_epi64(sums[s], AVX2_BITS));
            sums[s] &= _mm256_set1_epi64x((1 << AVX2_BITS) - 1);
        }
    }
    __m256i whole[4] = {{0}};
    UNROLLED for (int s = 0; s < 9; s++) {
        int at = s * AVX2_BITS / 64, shift = s * AVX2_BITS % 64;
        whole[at] |= _mm256_slli_epi64(sums[s], shift);
        if (at < 3) whole[at + 1] |= _mm256_srli_epi64(sums[s], 64 - shift);
    }
    UNROLLED for (int j = 0; j < 4; j++)
        out[j] = (word256){{whole[0][j], whole[1][j], whole[2][j], whole[3][j]}};
}

/* The rows take turns, so that B's panel comes from the nearest cache for all but the first. */
TARGET_AVX2 static void avx2_256(void *out, const uint64_t *a, const uint64_t *b, size_t depth) {
    for (int i = 0; i < 4; i++) avx2_row((word256 *)out + 4 * i, a + i, b, depth);
}
static const Tile AVX2_256 = {4, 4, 9, AVX2_BITS, avx2_256};

__attribute__((target("avx512f,avx512dq")))
static void avx512_64(void *out, const uint64_t *a, const uint64_t *b, size_t depth) {
    __m512i sums[8][2] = {{{0}}};
    for (; depth > 0; depth--, a += 8, b += 16) {
        __m512i right[2] = {_mm512_loadu_si512(b), _mm512_loadu_si512(b + 8)};
        UNROLLED for (int i = 0; i < 8; i++) {
            __m512i left = _mm512_set1_epi64(a[i]);
            UNROLLED for (int j = 0; j < 2; j++)
                sums[i][j] = _mm512_add_epi64(sums[i][j], _mm512_mullo_epi64(left, right[j]));
        }
    }
    UNROLLED for (int i = 0; i < 8; i++)
        UNROLLED for (int j = 0; j < 2; j++)
            _mm512_storeu_si512((__m512i *)out + 2 * i + j, sums[i][j]);
}
static const Tile AVX512_64 = {8, 16, 1, 64, avx512_64};

_Static_assert(9 * MAX_DEPTH < 1 << (64 - IFMA_BITS), "the sums would overflow");
TARGET_AVX512 INLINE void ifma(word64 *out, const uint64_t *a, const uint64_t *b, size_t depth,
                               int rows, int limbs) {
    __m512i sums[8][5];
    UNROLLED for (int i = 0; i < rows; i++)
        UNROLLED for (int s = 0; s < limbs; s++) sums[i][s] = _mm512_setzero_si512();
    for (; depth > 0; depth--, a += rows * limbs, b += 8 * limbs) {
        __m512i right[5];
        UNROLLED for (int t = 0; t < limbs; t++) right[t] = _mm512_loadu_si512(b + 8 * t);
        UNROLLED for (int i = 0; i < rows; i++)
            UNROLLED for (int s = 0; s < limbs; s++)
                add_limb_products(sums[i], _mm512_set1_epi64(a[rows * s + i]), s, right, limbs);
    }
    UNROLLED for (int i = 0; i < rows; i++) {
        __m512i whole[4];
        join_limbs(whole, sums[i], limbs);
        for (int j = 0; j < 8; j++)
            UNROLLED for (int s = 0; s + 1 < limbs; s++) *out++ = whole[s][j];
    }
}

TARGET_AVX512 static void avx512_128(void *out, const uint64_t *a, const uint64_t *b,
                                     size_t depth) {
    ifma(out, a, b, depth, 8, 3);
}
static const Tile AVX512_128 = {8, 8, 3, IFMA_BITS, avx512_128};

TARGET_AVX512 static void avx512_256(void *out, const uint64_t *a, const uint64_t *b,
                                     size_t depth) {
    ifma(out, a, b, depth, 4, 5);
}
static const Tile AVX512_256 = {4, 8, 5, IFMA_BITS, avx512_256};

/* Skylake and Cascade Lake servers lack the VAES and IFMA of the AVX-512 path, but not the 64-bit
 * multiply. */
static int is_early_avx512(void) {
    return __builtin_cpu_supports("avx512dq") && !__builtin_cpu_supports("avx512ifma");
}
#endif

const Tile *hr_tile(int path, size_t word_bytes) {
#ifdef __x86_64__
    if (path >= HR_AVX512) return FOR_SIZE(&AVX512_, word_bytes);
    if (path >= HR_AVX2 && word_bytes == 8) return is_early_avx512() ? &AVX512_64 : &AVX2_64;
    if (path >= HR_AVX2 && word_bytes == 32) return &AVX2_256;
#endif
    (void)path;
    return FOR_SIZE(&PORTABLE, word_bytes);
}
