/* The loops of residues.c for AVX2, whose only wide multiplier is that of doubles.
 *
 * A fused multiply-add gives exactly what a product of doubles rounded off, so residues ride in
 * doubles as signed whole numbers, and nothing here is approximate. The bounds in the comments are
 * multiples of the prime p < 2^50. */
#define TARGET_FMA __attribute__((target("avx2,fma")))
#define FMA TARGET_FMA INLINE

typedef uint64_t vector_avx2 __attribute__((vector_size(32), aligned(1), may_alias));
typedef double reals __attribute__((vector_size(32), aligned(1), may_alias));
#define WORDS(pointer) (*(vector_avx2 *)(pointer))
#define REALS(pointer) (*(reals *)(pointer))

typedef struct {
    reals p, inverse;
} modulus;

FMA reals spread(double x) { return _mm256_set1_pd(x); }
FMA vector_avx2 all_avx2(uint64_t x) { return (vector_avx2)_mm256_set1_epi64x(x); }
FMA modulus modulus_of(int64_t p) { return (modulus){spread(p), spread(1.0 / p)}; }

/* From 2^52 to 2^53, the low bits of a double are those of a whole number. */
FMA reals to_reals(vector_avx2 x) { return (reals)(x | (vector_avx2)spread(0x1p52)) - 0x1p52; }

/* x less the nearest multiple of p, for a quotient below 2^51: within 1/2, and a hair. */
FMA reals reduced(reals x, modulus m) {
    reals quotient = _mm256_fmadd_pd(x, m.inverse, spread(0x1.8p52)) - 0x1.8p52;
    return _mm256_fnmadd_pd(quotient, m.p, x);
}

/* x * w modulo p, for |x w| <= 2. The quotient errs by 2^-52 of itself, so the result is within
 * 1/2 + |x w| / 4. */
FMA reals multiplied(reals x, reals w, modulus m) {
    reals high = x * w;
    return reduced(high, m) + _mm256_fmsub_pd(x, w, high);
}

/* The residue from 0 to p - 1 of an x strictly within 1. */
FMA vector_avx2 to_words(reals x, modulus m) {
    x += _mm256_and_pd(m.p, _mm256_cmp_pd(x, spread(0), _CMP_LT_OQ));
    return (vector_avx2)(x + 0x1p52) & LOW52;
}

/* Roots are within 1/2, so `multiplied` takes x within 4 and gives 1/2 + |x| / 8. */
FMA void forward(reals *x, reals *y, reals root, modulus m) {
    reals right = multiplied(*y, root, m);
    *y = *x - right;
    *x += right;
}

FMA void backward(reals *x, reals *y, reals root, modulus m) {
    reals difference = *x - *y;
    *x += *y;
    *y = multiplied(difference, root, m);
}

/* Two levels of a transform. Values stay within 2.2 going forward, and within 1 going back. */
FMA void two_levels(int inverse, reals v[4], reals outer, reals first, reals second, modulus m) {
    if (inverse) {
        backward(&v[0], &v[1], first, m);
        backward(&v[2], &v[3], second, m);
        backward(&v[0], &v[2], outer, m);
        backward(&v[1], &v[3], outer, m);
        v[0] = reduced(v[0], m);
        v[1] = reduced(v[1], m);
    } else {
        v[0] = reduced(v[0], m);
        forward(&v[0], &v[2], outer, m);
        forward(&v[1], &v[3], outer, m);
        forward(&v[0], &v[1], first, m);
        forward(&v[2], &v[3], second, m);
    }
}

/* The levels whose partners lie `gap` and twice `gap` apart. */
FMA void far_levels(int inverse, word64 *x, const real64 *roots, size_t n, size_t gap, modulus m) {
    for (size_t start = 0, at = n / (4 * gap); start < n; start += 4 * gap, at++) {
        reals outer = spread(roots[at]);
        reals first = spread(roots[2 * at]), second = spread(roots[2 * at + 1]);
        for (size_t i = start; i < start + gap; i += 4) {
            reals v[4];
            UNROLLED for (int k = 0; k < 4; k++) v[k] = REALS(x + i + k * gap);
            two_levels(inverse, v, outer, first, second, m);
            UNROLLED for (int k = 0; k < 4; k++) REALS(x + i + k * gap) = v[k];
        }
    }
}

FMA void transpose(reals v[4]) {
    reals a = _mm256_unpacklo_pd(v[0], v[1]), b = _mm256_unpackhi_pd(v[0], v[1]);
    reals c = _mm256_unpacklo_pd(v[2], v[3]), d = _mm256_unpackhi_pd(v[2], v[3]);
    v[0] = _mm256_permute2f128_pd(a, c, 0x20);
    v[1] = _mm256_permute2f128_pd(b, d, 0x20);
    v[2] = _mm256_permute2f128_pd(a, c, 0x31);
    v[3] = _mm256_permute2f128_pd(b, d, 0x31);
}

/* The two levels whose partners share a vector. On their side of a transform, x holds words. */
FMA void near_levels(int inverse, word64 *x, const real64 *roots, size_t n, modulus m) {
    for (size_t i = 0, at = n / 4; i < n; i += 16, at += 4) {
        reals v[4], low = REALS(roots + 2 * at), high = REALS(roots + 2 * at + 4);
        reals first = _mm256_permute4x64_pd(_mm256_unpacklo_pd(low, high), 0xD8);
        reals second = _mm256_permute4x64_pd(_mm256_unpackhi_pd(low, high), 0xD8);
        UNROLLED for (int k = 0; k < 4; k++)
            v[k] = inverse ? to_reals(WORDS(x + i + 4 * k)) : REALS(x + i + 4 * k);
        transpose(v);
        two_levels(inverse, v, REALS(roots + at), first, second, m);
        transpose(v);
        UNROLLED for (int k = 0; k < 4; k++)
            WORDS(x + i + 4 * k) = inverse ? (vector_avx2)v[k] : to_words(reduced(v[k], m), m);
    }
}

TARGET_FMA static void ntt_avx2(word64 *x, const word64 *table, size_t n, uint64_t prime) {
    const real64 *roots = (const real64 *)table + 2 * n;
    modulus m = modulus_of(prime);
    int odd = __builtin_ctzll(n) % 2; /* a level without a partner goes with the conversion */
    for (size_t i = 0; i < n / 2; i += 4) {
        reals left = to_reals(WORDS(x + i)), right = to_reals(WORDS(x + n / 2 + i));
        if (odd) forward(&left, &right, spread(roots[1]), m);
        REALS(x + i) = left;
        REALS(x + n / 2 + i) = right;
    }
    for (size_t gap = n / 4 >> odd; gap > 1; gap /= 4) far_levels(0, x, roots, n, gap, m);
    near_levels(0, x, roots, n, m);
}

TARGET_FMA static void inverse_ntt_avx2(word64 *x, const word64 *table, size_t n, uint64_t prime) {
    const real64 *roots = (const real64 *)table + 2 * n;
    modulus m = modulus_of(prime);
    int odd = __builtin_ctzll(n) % 2;
    near_levels(1, x, roots, n, m);
    for (size_t gap = 4; 4 * gap <= n; gap *= 4) far_levels(1, x, roots, n, gap, m);
    reals one_nth = spread(-(int64_t)((prime - 1) / n));
    for (size_t i = 0; i < n / 2; i += 4) {
        reals left = REALS(x + i), right = REALS(x + n / 2 + i);
        if (odd) backward(&left, &right, spread(roots[1]), m);
        WORDS(x + i) = to_words(multiplied(left, one_nth, m), m);
        WORDS(x + n / 2 + i) = to_words(multiplied(right, one_nth, m), m);
    }
}

/* A product of a digit and a residue is within 3/4. A total within 2 takes so
 * many of them and stays within 8, below which doubles count exactly. */
enum { UNREDUCED = 8, VECTORS = STRIP / 4 };

TARGET_FMA static void weigh_avx2(word64 *x, const word64 *digits, const constant *weights,
                                  size_t count, uint64_t offset, uint64_t prime) {
    modulus m = modulus_of(prime);
    reals totals[VECTORS];
    UNROLLED for (int k = 0; k < VECTORS; k++) totals[k] = to_reals(WORDS(x + 4 * k) + offset);
    for (size_t start = 0; start < count; start += UNREDUCED) {
        for (size_t d = start; d < smaller(count, start + UNREDUCED); d++) {
            reals weight = spread((int64_t)weights[d].value);
            UNROLLED for (int k = 0; k < VECTORS; k++)
                totals[k] += multiplied(to_reals(WORDS(digits + d * STRIP + 4 * k)), weight, m);
        }
        UNROLLED for (int k = 0; k < VECTORS; k++) totals[k] = reduced(totals[k], m);
    }
    UNROLLED for (int k = 0; k < VECTORS; k++) WORDS(x + 4 * k) = to_words(totals[k], m);
}

/* `dot` reads doubles within 1/2. */
TARGET_FMA static void load_avx2(word64 *to, const word64 *from, uint64_t prime) {
    reals p = spread((int64_t)prime);
    for (size_t i = 0; i < STRIP; i += 4) {
        reals x = to_reals(WORDS(from + i));
        REALS(to + i) = x - _mm256_and_pd(p, _mm256_cmp_pd(x + x, p, _CMP_GT_OQ));
    }
}

/* Eight products are within 2, so added to this they stay between 2^102 and 2^103, where a double
 * keeps multiples of 2^50. What each sum rounds off is within 2^49, and is summed exactly. */
#define ANCHOR 0x1.8p102

FMA void dot_rows(int height, word64 *const out[2], const word64 *const rows[2],
                  const word64 *column, size_t terms, modulus m) {
    enum { ABREAST = 2 };
    for (size_t i = 0; i < STRIP; i += 4 * ABREAST) {
        reals high[2 * ABREAST], low[2 * ABREAST];
        int count = height * ABREAST; /* Sum k is vector k % ABREAST of row k / ABREAST. */
        UNROLLED for (int k = 0; k < count; k++)
            low[k] = to_reals(WORDS(out[k / ABREAST] + i + k % ABREAST * 4));
        for (size_t start = 0; start < terms; start += UNREDUCED) {
            UNROLLED for (int k = 0; k < count; k++) high[k] = spread(ANCHOR);
            for (size_t j = start; j < smaller(terms, start + UNREDUCED); j++)
                UNROLLED for (int k = 0; k < count; k++) {
                    size_t at = j * STRIP + i + k % ABREAST * 4;
                    reals x = REALS(rows[k / ABREAST] + at), y = REALS(column + at);
                    reals sum = _mm256_fmadd_pd(x, y, high[k]);
                    low[k] += _mm256_fmadd_pd(x, y, high[k] - sum);
                    high[k] = sum;
                }
            UNROLLED for (int k = 0; k < count; k++)
                low[k] = reduced(low[k] + reduced(high[k] - ANCHOR, m), m);
        }
        UNROLLED for (int k = 0; k < count; k++)
            WORDS(out[k / ABREAST] + i + k % ABREAST * 4) = to_words(low[k], m);
    }
}

TARGET_FMA static void dot_avx2(word64 *const out[2], const word64 *const rows[2],
                                const word64 *column, size_t terms, const constant *places,
                                uint64_t prime) {
    (void)places;
    if (rows[0] == rows[1]) dot_rows(1, out, rows, column, terms, modulus_of(prime));
    else dot_rows(2, out, rows, column, terms, modulus_of(prime));
}

/* What rescale_template.h asks of a vector. */
FMA vector_avx2 product_avx2(vector_avx2 x, constant factor, uint64_t prime) {
    modulus m = modulus_of(prime);
    return to_words(multiplied(to_reals(x), spread((int64_t)factor.value), m), m);
}

/* A product below 2^102 is a multiple of 2^51 and a signed rest. Each is the low bits of a double,
 * and those doubles are added as words, with their exponents, which `digit` takes off again. */
typedef struct {
    vector_avx2 low, high;
    uint64_t terms;
} sum_avx2;

FMA void accumulate_avx2(sum_avx2 *sum, vector_avx2 a, vector_avx2 b) {
    reals x = to_reals(a), y = to_reals(b), high = _mm256_fmadd_pd(x, y, spread(0x1p103));
    sum->high += (vector_avx2)high;
    sum->low += (vector_avx2)_mm256_fmadd_pd(x, y, (0x1p103 + 0x1.8p52) - high);
    sum->terms++;
}

FMA vector_avx2 digit_avx2(sum_avx2 sum, int d) {
    vector_avx2 high = sum.high - sum.terms * ((vector_avx2)spread(0x1p103))[0];
    vector_avx2 low = sum.low - sum.terms * ((vector_avx2)spread(0x1.8p52))[0];
    low += ((high & 1) << 51) + (UINT64_C(1) << 62); /* borrowed, since no shift keeps a sign */
    if (!d) return low & LOW52;
    return ((high >> 1) + (low >> 52) - (1 << 10)) >> 52 * (d - 1) & LOW52;
}

#define LANES 4
#define NAMED(name) name##_avx2
#define TARGET TARGET_FMA
#include "rescale_template.h"
