/* Matrix products modulo 2^64, 2^128 and 2^256.
 *
 * A large product is blocked: pieces of both operands are copied into panels that fit the caches,
 * and a tile (tiles.c) multiplies the panels. A thin or tiny product would use each copied word
 * too few times to repay the copy, so it runs directly on the operands. */
#include <stdlib.h>

#include "tiles.h"

/* Entry (i, j) is word i * down + j * across. */
typedef struct {
    const void *words;
    size_t down, across;
} Matrix;

/* (batch, m, n) @ (batch, n, p) */
typedef struct {
    Matrix a, b;
    size_t batch, m, n, p;
} Product;

enum {
    DOT_CHUNK = 2048, /* words of a long dot product that stay cached for the next one */
    LONG_ROW = 8,     /* words from which a row is worth a vector loop */
};

/* Of B in panels at one time, which should stay cached. A multiple of every tile's columns. */
INLINE size_t block_columns(const Tile *tile) { return tile->limbs <= 3 ? 512 : 128; }

INLINE Matrix transposed(Matrix x) { return (Matrix){x.words, x.across, x.down}; }

#define BITS 64
#include "matmul_template.h"
#undef BITS
#define BITS 128
#include "matmul_template.h"
#undef BITS
#define BITS 256
#include "matmul_template.h"

static int is_thin(size_t m, size_t n, size_t p) {
    return m <= 2 || p <= 2 || m * p <= 16 || n * p <= 16 || m * n * p <= 256;
}

int hr_matmul(int path, size_t word_bytes, void *out, const void *a, int a_by_columns,
              const void *b, int b_by_columns, size_t batch, size_t m, size_t n, size_t p) {
    Product product = {
        a_by_columns ? (Matrix){a, 1, m} : (Matrix){a, n, 1},
        b_by_columns ? (Matrix){b, 1, n} : (Matrix){b, p, 1},
        batch, m, n, p,
    };
    memset(out, 0, batch * m * p * word_bytes);
    if (is_thin(m, n, p)) {
        /* A column of results is also a row of them, and a stored column of A is a row of A^T. */
        if (p == 1 && a_by_columns)
            product = (Product){transposed(product.b), transposed(product.a), batch, 1, n, m};
        FOR_SIZE(hr_direct, word_bytes)(path, out, product);
        return 1;
    }
    const Tile *tile = hr_tile(path, word_bytes);
    size_t lines = tile->rows + smaller(p, block_columns(tile)) + tile->columns;
    void *panels;
    if (posix_memalign(&panels, 64, lines * smaller(n, MAX_DEPTH) * tile->limbs * 8)) return 0;
    FOR_SIZE(hr_blocked, word_bytes)(path, out, product, tile, panels);
    free(panels);
    return 1;
}
