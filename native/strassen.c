/* Seven products of halves in place of eight (Strassen, "Gaussian elimination is not optimal",
 * 1969). It is exact in any ring, and pays where a word's product costs many of its sums. */
#include <stdlib.h>

#include "tiles.h"

/* Quadrants are numbered 1 to 4, row by row. The second of a pair has a sign, or is 0 for none. */
typedef struct {
    int first, second;
} Pair;

/* The product of a sum of A's quadrants and one of B's goes to these quadrants of the result. */
static const struct {
    Pair a, b, out;
} STEPS[7] = {
    {{1, 4}, {1, 4}, {1, 4}},  {{3, 4}, {1, 0}, {3, -4}}, {{1, 0}, {2, -4}, {2, 4}},
    {{4, 0}, {3, -1}, {1, 3}}, {{1, 2}, {4, 0}, {2, -1}}, {{3, -1}, {1, 2}, {4, 0}},
    {{2, -4}, {3, 4}, {1, 0}},
};

#define COMBINE(BITS)                                                                           \
    static void combine##BITS(void *to, const void *a, int sign, const void *b, size_t n) {     \
        word##BITS *out = to;                                                                   \
        const word##BITS *x = a, *y = b;                                                        \
        if (sign > 0) for (size_t j = 0; j < n; j++) out[j] = plus##BITS(x[j], y[j]);           \
        else for (size_t j = 0; j < n; j++) out[j] = minus##BITS(x[j], y[j]);                   \
    }
COMBINE(64)
COMBINE(128)
COMBINE(256)

/* out = x + y or x - y, for matrices that are all stored by rows. */
static void combine(size_t word_bytes, Matrix out, Matrix x, int sign, Matrix y, size_t rows,
                    size_t columns) {
    for (size_t i = 0; i < rows; i++)
        FOR_SIZE(combine, word_bytes)((void *)from_entry(out, word_bytes, 0, i, 0).words,
                                      from_entry(x, word_bytes, 0, i, 0).words, sign,
                                      from_entry(y, word_bytes, 0, i, 0).words, columns);
}

static Matrix quadrant(size_t word_bytes, Matrix x, int number, size_t rows, size_t columns) {
    int at = abs(number) - 1;
    return from_entry(x, word_bytes, 0, at / 2 * rows, at % 2 * columns);
}

/* One quadrant where it lies, or the sum of two in `room`, stored as x is. */
static Matrix operand(size_t word_bytes, void *room, Matrix x, Pair pair, size_t rows,
                      size_t columns) {
    Matrix first = quadrant(word_bytes, x, pair.first, rows, columns);
    if (!pair.second) return first;
    Matrix second = quadrant(word_bytes, x, pair.second, rows, columns);
    if (x.across == 1) {
        Matrix sum = {room, 0, columns, 1};
        combine(word_bytes, sum, first, pair.second, second, rows, columns);
        return sum;
    }
    Matrix sum = {room, 0, rows, 1};
    combine(word_bytes, sum, transposed(first), pair.second, transposed(second), columns, rows);
    return transposed(sum);
}

/* Of one matrix, whose sizes are even. */
static int add_seven(int path, size_t word_bytes, Product x, char *room) {
    size_t m = x.m / 2, n = x.n / 2, p = x.p / 2;
    char *b_room = room + m * n * word_bytes, *out_room = b_room + n * p * word_bytes;
    for (int step = 0; step < 7; step++) {
        Pair to = STEPS[step].out;
        Matrix first = quadrant(word_bytes, x.out, to.first, m, p);
        Product half = {
            to.second ? (Matrix){out_room, 0, p, 1} : first,
            operand(word_bytes, room, x.a, STEPS[step].a, m, n),
            operand(word_bytes, b_room, x.b, STEPS[step].b, n, p),
            1, m, n, p, 0,
        };
        if (to.second) hr_clear_result(word_bytes, half);
        if (!hr_add_product(path, word_bytes, half)) return 0;
        if (!to.second) continue;
        Matrix second = quadrant(word_bytes, x.out, to.second, m, p);
        combine(word_bytes, first, first, 1, half.out, m, p);
        combine(word_bytes, second, second, to.second, half.out, m, p);
    }
    return 1;
}

int hr_add_by_halves(int path, size_t word_bytes, Product x) {
    size_t m = x.m / 2 * 2, n = x.n / 2 * 2, p = x.p / 2 * 2;
    char *room = malloc((m * n + n * p + m * p) / 4 * word_bytes);
    int ok = room != NULL;
    for (size_t t = 0; ok && t < x.batch; t++) {
        Product even = {
            from_entry(x.out, word_bytes, t, 0, 0),
            from_entry(x.a, word_bytes, t, 0, 0),
            from_entry(x.b, word_bytes, t, 0, 0),
            1, m, n, p, 0,
        };
        ok = add_seven(path, word_bytes, even, room);
    }
    free(room);
    return ok && hr_add_product(path, word_bytes, part_of(x, word_bytes, 0, n, 0, m, x.n - n, p)) &&
           hr_add_product(path, word_bytes, part_of(x, word_bytes, 0, 0, p, m, x.n, x.p - p)) &&
           hr_add_product(path, word_bytes, part_of(x, word_bytes, m, 0, 0, x.m - m, x.n, x.p));
}
