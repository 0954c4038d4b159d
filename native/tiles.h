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

#endif
