/* The innermost step of a blocked matrix product: a tile of sums that stays in registers. */
#ifndef HR_TILES_H
#define HR_TILES_H
#include "words.h"

/* A tile multiplies two panels: `rows` rows of A and `columns` columns of B, `depth` words long.
 * A panel is stored as [depth][limb][row or column], so that the tile reads it straight through.
 * A 64-bit word is one limb. A wider one has limbs of 64, IFMA_BITS or AVX2_BITS. */
typedef struct {
    size_t rows, columns, limbs, limb_bits;
    /* Writes rows * columns words. */
    void (*multiply)(void *out, const uint64_t *a, const uint64_t *b, size_t depth);
} Tile;

enum { IFMA_BITS = 52, AVX2_BITS = 29, MAX_DEPTH = 128, MAX_TILE_BYTES = 1024 };

const Tile *hr_tile(int path, size_t word_bytes);

#ifdef __x86_64__
/* IFMA adds the low or the high 52 bits of a product of 52-bit limbs to a 64-bit sum. Nine such
 * halves lie below 2^128, and 25 below 2^256. These are the ones of the left factor's limb s. */
TARGET_AVX512 INLINE void add_limb_products(__m512i *sums, __m512i left, int s,
                                            const __m512i *right, int limbs) {
    UNROLLED for (int t = 0; t < limbs - s; t++) {
        __m512i *sum = sums + s + t;
        sum[0] = _mm512_madd52lo_epu64(sum[0], left, right[t]);
        if (s + t + 1 < limbs) sum[1] = _mm512_madd52hi_epu64(sum[1], left, right[t]);
    }
}

/* The 12 spare bits of each sum held its carries. This gives one fewer limb, of 64 bits. */
TARGET_AVX512 INLINE void join_limbs(__m512i *whole, __m512i *sums, int limbs) {
    UNROLLED for (int s = 0; s + 1 < limbs; s++) {
        sums[s + 1] = _mm512_add_epi64(sums[s + 1], _mm512_srli_epi64(sums[s], IFMA_BITS));
        __m512i own = sums[s] & _mm512_set1_epi64((1LL << IFMA_BITS) - 1);
        whole[s] = _mm512_srli_epi64(own, 12 * s) |
                   _mm512_slli_epi64(sums[s + 1], IFMA_BITS - 12 * s);
    }
}
#endif

#endif
