/* The innermost step of a blocked matrix product: a tile of sums that stays in registers. */
#ifndef HR_TILES_H
#define HR_TILES_H
#include "matmul.h"
#include "words.h"

enum { MAX_DEPTH = 256, MAX_TILE_BYTES = 1280 };
enum { LINE = MAX_DEPTH + 8 }; /* A power of two would put all lines in the same sets of a cache. */

/* A tile multiplies two panels: `rows` rows of A and `columns` columns of B, `depth` words long.
 * In a panel a word is cut into limbs. A's is stored as [row][limb][LINE], and B's as
 * [depth][limb][column]. Zeros fill them up, and make the depth even.
 *
 * A `paired` tile halves the multiplications by Winograd's identity ("A new algorithm for inner
 * product", 1968): a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1. It sums the first product
 * only. The other two belong to a whole row and a whole column, so its caller subtracts them. */
typedef struct {
    size_t rows, columns, a_limbs, b_limbs;
    int paired;
    /* From x of shape (used, depth), where used <= rows. */
    void (*fill_a)(uint64_t *panel, Matrix x, size_t used, size_t depth);
    /* From x of shape (depth, used), into as many panels as that takes, end to end. */
    void (*fill_b)(uint64_t *panels, Matrix x, size_t depth, size_t used);
    /* Adds to rows that start `down` words apart. */
    void (*multiply)(void *out, size_t down, const uint64_t *a, const uint64_t *b, size_t depth);
} Tile;

INLINE size_t rounded_up(size_t n, size_t unit) { return (n + unit - 1) / unit * unit; }

/* The size of the fewest equal parts of n that are at most `most`, rounded up to `unit`. */
INLINE size_t even_parts(size_t n, size_t most, size_t unit) {
    size_t count = (n + most - 1) / most;
    return rounded_up((n + count - 1) / count, unit);
}

const Tile *hr_tile(int path, size_t word_bytes);
/* One that takes only the lowest bit of each word of A. */
const Tile *hr_bit_tile(int path, size_t word_bytes);

enum { IFMA_BITS = 52 };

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
