/* Matrix products modulo 2^64, 2^128 and 2^256.
 *
 * A large product is blocked: pieces of both operands are copied into panels that fit the caches,
 * and a tile (tiles.c) multiplies the panels. A thin or tiny product would use each copied word
 * too few times to repay the copy, so it runs directly on the operands. */
#include <stdlib.h>

#include "matmul.h"
#include "tiles.h"

enum {
    DOT_CHUNK = 2048, /* words of a long dot product that stay cached for the next one */
    LONG_ROW = 8,     /* words from which a row is worth a vector loop */
};

/* Of B in panels at one time, which should stay cached. A multiple of every tile's columns. */
INLINE size_t block_columns(const Tile *tile) { return tile->limbs <= 3 ? 512 : 128; }

INLINE Matrix transposed(Matrix x) { return (Matrix){x.words, x.next, x.across, x.down}; }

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

static void clear(Product x, size_t word_bytes) {
    size_t rows = x.m, length = x.p, batch = x.batch;
    if (x.out.down == length) length *= rows, rows = 1;
    if (rows == 1 && x.out.next == length) length *= batch, batch = 1;
    for (size_t t = 0; t < batch; t++)
        for (size_t i = 0; i < rows; i++)
            memset((void *)from_entry(x.out, word_bytes, t, i, 0).words, 0, length * word_bytes);
}

int hr_product(int path, size_t word_bytes, Product x) {
    clear(x, word_bytes);
    if (is_thin(x.m, x.n, x.p)) {
        /* A column of results is also a row of them, and a stored column of A is a row of A^T. */
        if (x.p == 1 && x.a.across != 1 && x.out.down == 1)
            x = (Product){x.out, transposed(x.b), transposed(x.a), x.batch, 1, x.n, x.m};
        FOR_SIZE(hr_direct, word_bytes)(path, x);
        return 1;
    }
    const Tile *tile = hr_tile(path, word_bytes);
    size_t lines = tile->rows + smaller(x.p, block_columns(tile)) + tile->columns;
    void *panels;
    if (posix_memalign(&panels, 64, lines * smaller(x.n, MAX_DEPTH) * tile->limbs * 8)) return 0;
    FOR_SIZE(hr_blocked, word_bytes)(path, x, tile, panels);
    free(panels);
    return 1;
}

static Matrix stored(const void *words, size_t rows, size_t columns, int by_columns) {
    return (Matrix){words, rows * columns, by_columns ? 1 : columns, by_columns ? rows : 1};
}

int hr_matmul_piece(int path, size_t word_bytes, void *out, const void *a, int a_by_columns,
                    const void *b, int b_by_columns, size_t batch, size_t m, size_t n, size_t p,
                    size_t piece, size_t pieces) {
    Piece part = piece_of(batch, m, p, piece, pieces);
    size_t t = part.items.first, i = part.rows.first, j = part.columns.first;
    Product product = {
        from_entry(stored(out, m, p, 0), word_bytes, t, i, j),
        from_entry(stored(a, m, n, a_by_columns), word_bytes, t, i, 0),
        from_entry(stored(b, n, p, b_by_columns), word_bytes, t, 0, j),
        part.items.count, part.rows.count, n, part.columns.count,
    };
    return hr_product(path, word_bytes, product);
}

int hr_matmul(int path, size_t word_bytes, void *out, const void *a, int a_by_columns,
              const void *b, int b_by_columns, size_t batch, size_t m, size_t n, size_t p) {
    return hr_matmul_piece(path, word_bytes, out, a, a_by_columns, b, b_by_columns, batch, m, n, p,
                           0, 1);
}
