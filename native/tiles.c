/* One tile for each word size and instruction set. tiles.h describes the panels that they read. */
#include "panels.h"

INLINE void portable64(word64 *out, size_t down, const uint64_t *a, const uint64_t *b,
                       size_t depth) {
    uint64_t sums[2][4] = {{0}};
    for (; depth > 0; depth--, a++, b += 4)
        for (int i = 0; i < 2; i++)
            for (int j = 0; j < 4; j++) sums[i][j] += a[i * LINE] * b[j];
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 4; j++) out[i * down + j] += sums[i][j];
}
TILE(PORTABLE64, , 64, 2, 4, 64, 64, 0, portable64(out, down, a, b, depth));

INLINE void portable128(word128 *out, const uint64_t *a, const uint64_t *b, size_t depth) {
    u128 sums[2] = {0};
    for (; depth > 0; depth--, a++, b += 4)
        for (int j = 0; j < 2; j++)
            sums[j] += ((u128)a[LINE] << 64 | a[0]) * ((u128)b[2 + j] << 64 | b[j]);
    for (int j = 0; j < 2; j++) out[j] += sums[j];
}
TILE(PORTABLE128, , 128, 1, 2, 64, 64, 0, (void)down; portable128(out, a, b, depth));

INLINE void portable256(word256 *out, const uint64_t *a, const uint64_t *b, size_t depth) {
    word256 sum = *out;
    for (; depth > 0; depth -= 2, a += 2, b += 8) {
        word256 even = {{a[0], a[LINE], a[2 * LINE], a[3 * LINE]}};
        word256 odd = {{a[1], a[LINE + 1], a[2 * LINE + 1], a[3 * LINE + 1]}};
        const word256 *right = (const word256 *)b;
        sum = plus256(sum, times256(plus256(even, right[1]), plus256(odd, right[0])));
    }
    *out = sum;
}
TILE(PORTABLE256, , 256, 1, 1, 64, 64, 1, (void)down; portable256(out, a, b, depth));

#ifdef __x86_64__
/* Without this, gcc reorders a chain of sums, and spills its terms. */
#define SETTLE(sum) __asm__("" : "+v"(sum))

TARGET_AVX2 INLINE Four low_product(Four x, Four y) { /* of the low halves */
    return (Four)_mm256_mul_epu32((__m256i)x, (__m256i)y);
}

/* Each half for itself, modulo 2^32. */
TARGET_AVX2 INLINE Four add_by_halves(Four sum, Four x, Four y) {
    return (Four)_mm256_add_epi32((__m256i)sum, _mm256_mullo_epi32((__m256i)x, (__m256i)y));
}

/* AVX2 multiplies 32-bit halves only. Modulo 2^64, u*v = u0*v0 + 2^32 (u0*v1 + u1*v0), and the
 * cross terms matter only modulo 2^32: one 32-bit multiply by v with its halves swapped gives
 * both. They are summed apart and shifted into place once, at the end. */
TARGET_AVX2 INLINE void avx2_64(void *out, size_t down, const uint64_t *a, const Four *b,
                                size_t depth) {
    Four low[4] = {{0}}, cross[4] = {{0}};
    for (; depth > 0; depth -= 2, a += 2, b += 2)
        UNROLLED for (int i = 0; i < 4; i++) {
            Four u = a[i * LINE] + b[1], v = a[i * LINE + 1] + b[0];
            Four swapped = (Four)_mm256_shuffle_epi32((__m256i)v, _MM_SHUFFLE(2, 3, 0, 1));
            low[i] += low_product(u, v);
            cross[i] = add_by_halves(cross[i], u, swapped);
            SETTLE(low[i]); SETTLE(cross[i]);
        }
    UNROLLED for (int i = 0; i < 4; i++) {
        low[i] += (cross[i] + (cross[i] >> 32)) << 32;
        ADD_LIMBS(entry(out, down, i, 0, 64), low + i, 1, 64, 64);
    }
}
TILE(AVX2_64, TARGET_AVX2, 64, 4, 4, 64, 64, 1, avx2_64(out, down, a, (const Four *)b, depth));

/* Five limbs of 26 bits make 15 products below 2^128, and no sum that matters can overflow. The
 * top five matter only modulo 2^32, so the FOLDED limbs give four of them in two multiplies. */
_Static_assert(3 * MAX_DEPTH / 2 < 1 << (64 - 2 * (FOLDED + 1)), "the sums would overflow");
TARGET_AVX2 INLINE void avx2_128(void *out, size_t down, const uint64_t *a, const Four *b,
                                 size_t depth) {
    Four sums[2][5] = {{{0}}};
    for (; depth > 0; depth -= 2, a += 2, b += 8)
        UNROLLED for (int i = 0; i < 2; i++) {
            Four u[4], *sum = sums[i];
            UNROLLED for (int s = 0; s < 4; s++) u[s] = a[(4 * i + s) * LINE] + b[4 + s];
            UNROLLED for (int t = 3; t >= 0; t--) {
                Four v = a[(4 * i + t) * LINE + 1] + b[t];
                UNROLLED for (int s = 0; s + t < 4; s++) {
                    sum[s + t] += low_product(u[s], v);
                    SETTLE(sum[s + t]);
                }
                if (t) sum[4] = add_by_halves(sum[4], u[4 - t], v);
                SETTLE(sum[4]);
            }
            __asm__("" : "+r"(b)); /* or gcc keeps B's limbs for the next row, in no register */
        }
    UNROLLED for (int i = 0; i < 2; i++) {
        sums[i][4] += sums[i][4] >> 32;
        ADD_LIMBS(entry(out, down, i, 0, 128), sums[i], 5, 128, FOLDED);
    }
}
TILE(AVX2_128, TARGET_AVX2, 128, 2, 4, FOLDED, FOLDED, 1,
     avx2_128(out, down, a, (const Four *)b, depth));

/* The products of u's limbs from `first` on, as many as there are registers for. */
TARGET_AVX2 INLINE void add_some_limbs(Four *sums, const uint64_t *a, const Four *b, int first,
                                       int count) {
    Four u[5];
    UNROLLED for (int s = 0; s < count; s++) u[s] = a[(first + s) * LINE] + b[9 + first + s];
    UNROLLED for (int t = 0; first + t < 9; t++) {
        Four v = a[t * LINE + 1] + b[t];
        UNROLLED for (int s = 0; s < count; s++)
            if (first + s + t < 9) {
                sums[first + s + t] += low_product(u[s], v);
                SETTLE(sums[first + s + t]);
            }
    }
}

/* Nine limbs of 29 bits make 45 products below 2^256. A sum has room for 15 of them, and gains up
 * to seven a step, so it passes its carry on every two steps. The top two sums may wrap. */
TARGET_AVX2 INLINE void avx2_256(void *out, const uint64_t *a, const Four *b, size_t depth) {
    Four sums[9] = {{0}};
    for (size_t k = 0; k < depth; k += 2, a += 2, b += 18) {
        add_some_limbs(sums, a, b, 0, 5);
        __asm__("" : "+r"(b));
        add_some_limbs(sums, a, b, 5, 4);
        if (k & 2)
            UNROLLED for (int s = 6; s >= 0; s--) {
                sums[s + 1] += sums[s] >> 29;
                sums[s] &= (1 << 29) - 1;
            }
    }
    ADD_LIMBS(out, sums, 9, 256, 29);
}
TILE(AVX2_256, TARGET_AVX2, 256, 1, 4, 29, 29, 1,
     (void)down; avx2_256(out, a, (const Four *)b, depth));

#define TARGET_EARLY_AVX512 __attribute__((target("avx512f,avx512dq")))

TARGET_EARLY_AVX512 INLINE void avx512_64(void *out, size_t down, const uint64_t *a,
                                          const Eight *b, size_t depth) {
    Eight sums[8][2] = {{{0}}};
    for (; depth > 0; depth -= 2, a += 2, b += 4)
        UNROLLED for (int i = 0; i < 8; i++)
            UNROLLED for (int j = 0; j < 2; j++)
                sums[i][j] += (a[i * LINE] + b[2 + j]) * (a[i * LINE + 1] + b[j]);
    UNROLLED for (int i = 0; i < 8; i++)
        UNROLLED for (int j = 0; j < 2; j++)
            ADD_LIMBS(entry(out, down, i, 8 * j, 64), sums[i] + j, 1, 64, 64);
}
TILE(AVX512_64, TARGET_EARLY_AVX512, 64, 8, 16, 64, 64, 1,
     avx512_64(out, down, a, (const Eight *)b, depth));

/* IFMA parts a product at bit 52, so a high half counts twice in the limb above. Five limbs
 * have four more products that start at bit 255, of which only the parity matters. */
_Static_assert((5 + 2 * 4) * MAX_DEPTH / 2 < 1 << (64 - IFMA_BITS), "the sums would overflow");
TARGET_AVX512 INLINE void ifma(void *out, size_t down, const uint64_t *a, const Eight *b,
                               size_t depth, int rows, int bits) {
    int limbs = LIMBS_OF(bits, WIDE_CUT);
    __m512i low[4][5] = {{{0}}}, high[4][5] = {{{0}}};
    Eight last[4] = {{0}};
    for (; depth > 0; depth -= 2, a += 2, b += 2 * limbs)
        UNROLLED for (int i = 0; i < rows; i++) {
            const uint64_t *row = a + i * limbs * LINE;
            __m512i u[5];
            UNROLLED for (int s = 0; s < limbs; s++) u[s] = (__m512i)(row[s * LINE] + b[limbs + s]);
            UNROLLED for (int t = 0; t < limbs; t++) {
                __m512i v = (__m512i)(row[t * LINE + 1] + b[t]);
                if (bits == 256 && t) last[i] ^= (Eight)(u[5 - t] & v);
                UNROLLED for (int at = t; at < limbs; at++) {
                    low[i][at] = _mm512_madd52lo_epu64(low[i][at], u[at - t], v);
                    if (at + 1 < limbs)
                        high[i][at + 1] = _mm512_madd52hi_epu64(high[i][at + 1], u[at - t], v);
                }
            }
        }
    UNROLLED for (int i = 0; i < rows; i++) {
        Eight sums[5];
        UNROLLED for (int s = 0; s < limbs; s++) sums[s] = (Eight)low[i][s] + 2 * (Eight)high[i][s];
        sums[limbs - 1] += last[i] << WIDE_CUT;
        ADD_LIMBS(entry(out, down, i, 0, bits), sums, limbs, bits, WIDE_CUT);
    }
}
TILE(AVX512_128, TARGET_AVX512, 128, 4, 8, WIDE_CUT, WIDE_CUT, 1,
     ifma(out, down, a, (const Eight *)b, depth, 4, 128));
TILE(AVX512_256, TARGET_AVX512, 256, 2, 8, WIDE_CUT, WIDE_CUT, 1,
     ifma(out, down, a, (const Eight *)b, depth, 2, 256));

/* Skylake and Cascade Lake servers lack the VAES and IFMA of the AVX-512 path, but not the 64-bit
 * multiply. */
static int is_early_avx512(void) {
    return __builtin_cpu_supports("avx512dq") && !__builtin_cpu_supports("avx512ifma");
}
#endif

const Tile *hr_tile(int path, size_t word_bytes) {
#ifdef __x86_64__
    if (path >= HR_AVX512) return FOR_SIZE(&AVX512_, word_bytes);
    if (path >= HR_AVX2 && word_bytes == 8 && is_early_avx512()) return &AVX512_64;
    if (path >= HR_AVX2) return FOR_SIZE(&AVX2_, word_bytes);
#endif
    (void)path;
    return FOR_SIZE(&PORTABLE, word_bytes);
}
