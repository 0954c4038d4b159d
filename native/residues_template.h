/* The loops of residues.c, on vectors of LANES residues. NAMED(f) is f for such vectors. */
#define VECTOR NAMED(vector)
#define SUM NAMED(sum)
#define all NAMED(all)
#define times NAMED(times)
#define fold NAMED(fold)
#define AT(pointer) (*(VECTOR *)(pointer))

/* Harvey's butterflies leave values below 4p going forward, and below 2p going back. */
TARGET INLINE void NAMED(butterfly)(int inverse, VECTOR *x, VECTOR *y, VECTOR root,
                                    VECTOR quotient, VECTOR p) {
    if (inverse) {
        VECTOR difference = *x - *y + 2 * p;
        *x = fold(*x + *y, 2 * p);
        *y = times(difference, root, quotient, p);
    } else {
        VECTOR left = fold(*x, 2 * p), right = times(*y, root, quotient, p);
        *x = left + right;
        *y = left - right + 2 * p;
    }
}

/* One level of a transform: butterflies between the words that lie `gap` apart. */
TARGET INLINE void NAMED(level)(int inverse, word64 *x, const word64 *table, size_t n, size_t gap,
                                VECTOR p) {
    const word64 *roots = table + n / (2 * gap);
#if LANES > 1
    if (gap < LANES) { /* partners share a vector, so two vectors are dealt into left and right */
        VECTOR lane = {0, 1, 2, 3, 4, 5, 6, 7}, group = lane / gap, lefts = lane + group * gap;
        VECTOR back = group / 2 * gap + lane % gap + group % 2 * LANES;
        for (size_t i = 0, step = LANES / gap; i < n; i += 2 * LANES, roots += step) {
            VECTOR low = AT(x + i), high = AT(x + i + LANES);
            VECTOR left = pick(low, high, lefts), right = pick(low, high, lefts + gap);
            NAMED(butterfly)(inverse, &left, &right, pick(AT(roots), p, group),
                             pick(AT(roots + n), p, group), p);
            AT(x + i) = pick(left, right, back);
            AT(x + i + LANES) = pick(left, right, back + LANES / 2);
        }
        return;
    }
#endif
    for (size_t start = 0; start < n; start += 2 * gap, roots++) {
        VECTOR root = all(roots[0]), quotient = all(roots[n]);
        for (size_t i = start; i < start + gap; i += LANES) {
            VECTOR left = AT(x + i), right = AT(x + i + gap);
            NAMED(butterfly)(inverse, &left, &right, root, quotient, p);
            AT(x + i) = left;
            AT(x + i + gap) = right;
        }
    }
}

TARGET INLINE VECTOR NAMED(scale)(VECTOR x, constant factor, VECTOR p) {
    return times(x, all(factor.value), all(factor.quotient), p);
}

TARGET static void NAMED(ntt)(word64 *x, const word64 *table, size_t n, uint64_t prime) {
    VECTOR p = all(prime);
    for (size_t gap = n / 2; gap; gap /= 2) NAMED(level)(0, x, table, n, gap, p);
    for (size_t i = 0; i < n; i += LANES) AT(x + i) = fold(fold(AT(x + i), 2 * p), p);
}

TARGET static void NAMED(inverse_ntt)(word64 *x, const word64 *table, size_t n, uint64_t prime) {
    VECTOR p = all(prime);
    constant one_nth = constant_of(prime - (prime - 1) / n, prime);
    for (size_t gap = 1; gap < n; gap *= 2) NAMED(level)(1, x, table, n, gap, p);
    for (size_t i = 0; i < n; i += LANES) AT(x + i) = fold(NAMED(scale)(AT(x + i), one_nth, p), p);
}

/* A strip gains an offset, and `count` strips of digits, each times its weight. */
TARGET static void NAMED(weigh)(word64 *x, const word64 *digits, const constant *weights,
                                size_t count, uint64_t offset, uint64_t prime) {
    VECTOR p = all(prime);
    for (size_t i = 0; i < STRIP; i += LANES) {
        VECTOR total = AT(x + i) + offset;
        for (size_t d = 0; d < count; d++)
            total = fold(total + NAMED(scale)(AT(digits + d * STRIP + i), weights[d], p), 2 * p);
        AT(x + i) = fold(total, p);
    }
}

/* Copies a strip, in the form that `dot` reads. */
TARGET static void NAMED(load)(word64 *to, const word64 *from, uint64_t prime) {
    (void)prime;
    for (size_t i = 0; i < STRIP; i += LANES) AT(to + i) = AT(from + i);
}

/* Two strips gain the dot products of two rows of strips with one column. `places` holds 1, 2^52
 * and 2^104 modulo the prime. */
TARGET static void NAMED(dot)(word64 *const out[2], const word64 *const rows[2],
                              const word64 *column, size_t terms, const constant *places,
                              uint64_t prime) {
    enum { ABREAST = LANES > 1 ? STRIP / LANES : 2 }; /* as many as the registers hold */
    VECTOR p = all(prime);
    for (size_t i = 0; i < STRIP; i += ABREAST * LANES) {
        SUM sums[2][ABREAST];
        UNROLLED for (int k = 0; k < ABREAST; k++) sums[0][k] = sums[1][k] = (SUM){0};
        for (size_t at = i; at < terms * STRIP; at += STRIP)
            UNROLLED for (int k = 0; k < ABREAST; k++)
                UNROLLED for (int r = 0; r < 2; r++)
                    NAMED(accumulate)(&sums[r][k], AT(rows[r] + at + k * LANES),
                                      AT(column + at + k * LANES));
        UNROLLED for (int r = 0; r < 2; r++)
            UNROLLED for (int k = 0; k < ABREAST; k++) {
                VECTOR total = AT(out[r] + i + k * LANES);
                UNROLLED for (int d = 0; d < 3; d++) {
                    VECTOR digit = NAMED(digit)(sums[r][k], d);
                    total = fold(total + NAMED(scale)(digit, places[d], p), 2 * p);
                }
                AT(out[r] + i + k * LANES) = fold(total, p);
            }
    }
}

/* x times a constant, fully reduced. */
TARGET INLINE VECTOR NAMED(product)(VECTOR x, constant factor, uint64_t prime) {
    return fold(NAMED(scale)(x, factor, all(prime)), all(prime));
}

#undef VECTOR
#undef SUM
#undef all
#undef times
#undef fold
#undef AT
#include "rescale_template.h"
