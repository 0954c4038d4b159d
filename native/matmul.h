/* A matrix product as the kernels pass it among themselves, and how threads divide one. */
#ifndef HR_MATMUL_H
#define HR_MATMUL_H
#include "common.h"

/* Entry (i, j) of a batch's matrix t is word t * next + i * down + j * across. */
typedef struct {
    const void *words;
    size_t next, down, across;
} Matrix;

/* (batch, m, n) @ (batch, n, p). `out` has an `across` of 1. */
typedef struct {
    Matrix out, a, b;
    size_t batch, m, n, p;
    int low_bits; /* Whether each word of `a` stands for its lowest bit. */
} Product;

void hr_clear_result(size_t word_bytes, Product product);
/* Adds to `out`. Returns 0 if memory ran out. */
int hr_add_product(int path, size_t word_bytes, Product product);
/* The same, in strassen.c. */
int hr_add_by_halves(int path, size_t word_bytes, Product product);
/* thin.c. Adds what it can of a thin product, and returns the rest. */
Product hr_add_by_eights(int path, size_t word_bytes, Product product);

INLINE Matrix from_entry(Matrix x, size_t word_bytes, size_t t, size_t i, size_t j) {
    x.words = (const char *)x.words + (t * x.next + i * x.down + j * x.across) * word_bytes;
    return x;
}

INLINE Matrix transposed(Matrix x) { return (Matrix){x.words, x.next, x.across, x.down}; }

/* B^T @ A^T */
INLINE Product turned(Product x) {
    Matrix out = transposed(x.out);
    return (Product){out, transposed(x.b), transposed(x.a), x.batch, x.p, x.n, x.m, 0};
}

/* The (m, n) @ (n, p) that starts at row i, term k and column j. */
INLINE Product part_of(Product x, size_t word_bytes, size_t i, size_t k, size_t j, size_t m,
                       size_t n, size_t p) {
    return (Product){
        from_entry(x.out, word_bytes, 0, i, j),
        from_entry(x.a, word_bytes, 0, i, k),
        from_entry(x.b, word_bytes, 0, k, j),
        x.batch, m, n, p, x.low_bits,
    };
}

typedef struct {
    size_t first, count;
} Span;

typedef struct {
    Span items, rows, columns;
} Piece;

/* One of `pieces` nearly equal spans. Long ones start where a tile does. */
INLINE Span span_of(size_t length, size_t piece, size_t pieces) {
    size_t unit = length >= 64 * pieces ? 16 : 1, units = (length + unit - 1) / unit;
    size_t first = units * piece / pieces * unit, end = units * (piece + 1) / pieces * unit;
    return (Span){first, smaller(end, length) - first};
}

/* Of a result (batch, m, p). All pieces of one matrix read one operand whole: the smaller. */
INLINE Piece piece_of(size_t batch, size_t m, size_t p, size_t piece, size_t pieces) {
    Piece part = {{0, batch}, {0, m}, {0, p}};
    if (batch % pieces == 0 || batch >= 8 * pieces || (m < pieces && p < pieces))
        part.items = span_of(batch, piece, pieces);
    else if (m >= p) part.rows = span_of(m, piece, pieces);
    else part.columns = span_of(p, piece, pieces);
    return part;
}

#endif
