/* Matrix products modulo 2^64, 2^128 and 2^256.
 *
 * A large product is blocked: pieces of both operands are copied into panels that fit the caches,
 * and a tile (tiles.c) multiplies the panels. A thin or tiny product would use each copied word
 * too few times to repay the copy, so it runs directly on the operands. */
#include <stdlib.h>

#include "matmul.h"
#include "tiles.h"

enum {
    DOT_CHUNK = 2048,        /* words of a long dot product that stay cached for the next one */
    LONG_ROW = 8,            /* words from which a row is worth a vector loop */
    BLOCK_ROWS = 512,        /* of A in panels at one time */
    BLOCK_BYTES = 256 << 10, /* of B's panels at one time, which should stay cached */
    LEAST_HALVED = 256,      /* of all three sizes, for a level of Strassen's method */
};

/* How a product is cut, and the room for its blocks. */
typedef struct {
    const Tile *tile;
    size_t depth, columns;
    uint64_t *a_panels, *b_panels;
    void *row_terms, *column_terms; /* what a paired tile adds too much */
} Blocks;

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

/* With IFMA, or on 64-bit words, Strassen's sums cost about what its method saves. */
static int halving_pays(int path, size_t word_bytes, Product x) {
    return path < HR_AVX512 && word_bytes > 8 && smaller(x.m, smaller(x.n, x.p)) >= LEAST_HALVED;
}

void hr_clear_result(size_t word_bytes, Product x) {
    size_t rows = x.m, length = x.p, batch = x.batch;
    if (x.out.down == length) length *= rows, rows = 1;
    if (rows == 1 && x.out.next == length) length *= batch, batch = 1;
    for (size_t t = 0; t < batch; t++)
        for (size_t i = 0; i < rows; i++)
            memset((void *)from_entry(x.out, word_bytes, t, i, 0).words, 0, length * word_bytes);
}

static int add_blocked(int path, size_t word_bytes, Product x) {
    const Tile *tile = (x.low_bits ? hr_bit_tile : hr_tile)(path, word_bytes);
    size_t depth = even_parts(x.n, MAX_DEPTH, 2), column_words = depth * tile->b_limbs;
    size_t most = rounded_up(BLOCK_BYTES / 8 / column_words, tile->columns);
    size_t columns = even_parts(x.p, most, tile->columns);
    /* A's panels are kept only if a second block of B will need them. */
    size_t rows = x.p > columns ? rounded_up(smaller(x.m, BLOCK_ROWS), tile->rows) : tile->rows;
    size_t a_words = rows * tile->a_limbs * LINE, b_words = rounded_up(columns * column_words, 8);
    char *room = malloc(63 + 8 * (a_words + b_words) + (BLOCK_ROWS + x.p) * word_bytes);
    if (!room) return 0;
    uint64_t *panels = (uint64_t *)(room + -(uintptr_t)room % 64);
    char *terms = (char *)(panels + a_words + b_words);
    Blocks blocks = {
        tile, depth, columns, panels, panels + a_words, terms, terms + BLOCK_ROWS * word_bytes,
    };
    FOR_SIZE(hr_blocked, word_bytes)(path, x, blocks);
    free(room);
    return 1;
}

int hr_add_product(int path, size_t word_bytes, Product x) {
    if (!x.batch || !x.m || !x.n || !x.p) return 1;
    if (x.low_bits) return add_blocked(path, word_bytes, x);
    if (halving_pays(path, word_bytes, x)) return hr_add_by_halves(path, word_bytes, x);
    if (!is_thin(x.m, x.n, x.p)) return add_blocked(path, word_bytes, x);
    x = hr_add_by_eights(path, word_bytes, x);
    /* A column of results is also a row of them, and a stored column of A is a row of A^T. */
    if (x.p == 1 && x.a.across != 1 && x.out.down == 1) x = turned(x);
    FOR_SIZE(hr_direct, word_bytes)(path, x);
    return 1;
}

static Matrix stored(const void *words, size_t rows, size_t columns, int by_columns) {
    return (Matrix){words, rows * columns, by_columns ? 1 : columns, by_columns ? rows : 1};
}

int hr_matmul_piece(int path, size_t word_bytes, void *out, const void *a, int a_by_columns,
                    const void *b, int b_by_columns, size_t batch, size_t m, size_t n, size_t p,
                    int low_bits, size_t piece, size_t pieces) {
    Piece part = piece_of(batch, m, p, piece, pieces);
    size_t t = part.items.first, i = part.rows.first, j = part.columns.first;
    Product product = {
        from_entry(stored(out, m, p, 0), word_bytes, t, i, j),
        from_entry(stored(a, m, n, a_by_columns), word_bytes, t, i, 0),
        from_entry(stored(b, n, p, b_by_columns), word_bytes, t, 0, j),
        part.items.count, part.rows.count, n, part.columns.count, low_bits,
    };
    hr_clear_result(word_bytes, product);
    return hr_add_product(path, word_bytes, product);
}

int hr_matmul(int path, size_t word_bytes, void *out, const void *a, int a_by_columns,
              const void *b, int b_by_columns, size_t batch, size_t m, size_t n, size_t p) {
    return hr_matmul_piece(path, word_bytes, out, a, a_by_columns, b, b_by_columns, batch, m, n, p,
                           0, 0, 1);
}
