/* Integers modulo one odd prime below 2^52. engine/ring/field.py explains them.
 *
 * A residue rides in a 64-bit word, and whatever lies above its 52 bits is ignored. Every result
 * is fully reduced. No branch or division depends on a residue. */
#include "common.h"

enum {
    CHUNK = 256,         /* running sums that stay in the first-level cache */
    MAX_TERMS = 1 << 23, /* products of residues that a 128-bit sum can take */
};

INLINE uint64_t residue(uint64_t word) { return word & ((UINT64_C(1) << 52) - 1); }
INLINE uint64_t if_negative(uint64_t word, uint64_t x) { return x & (uint64_t)((int64_t)word >> 63); }
INLINE uint64_t high_half(uint64_t a, uint64_t b) { return (u128)a * b >> 64; }

/* x, from -p to p - 1, as a residue. */
INLINE uint64_t positive(uint64_t x, uint64_t p) { return x + if_negative(x, p); }

/* Shoup's trick: with c * 2^64 / p at hand, a product by c needs no division. Here c is 1, or the
 * weight of a high word. */
typedef struct {
    uint64_t p, inverse, weight, weight_quotient;
} modulus;

static modulus modulus_of(uint64_t p) {
    uint64_t weight = ((u128)1 << 64) % p;
    return (modulus){p, UINT64_MAX / p, weight, ((u128)weight << 64) / p};
}

INLINE uint64_t reduce64(uint64_t x, modulus m) {
    return positive(x - high_half(x, m.inverse) * m.p - m.p, m.p);
}

INLINE uint64_t reduce128(u128 x, modulus m) {
    uint64_t high = x >> 64;
    uint64_t weighed = high * m.weight - high_half(high, m.weight_quotient) * m.p;
    return positive(reduce64(x, m) + positive(weighed - m.p, m.p) - m.p, m.p);
}

void hr_field_reduce(void *out, const void *x, size_t word_bytes, uint64_t minus, uint64_t p,
                     size_t n) {
    word64 *result = out;
    const word64 *words = x;
    modulus m = modulus_of(p);
    uint64_t weights[5] = {1}; /* of each limb, and of the ring's size */
    for (size_t i = 0; i < word_bytes / 8; i++)
        weights[i + 1] = reduce128((u128)weights[i] << 64, m);
    uint64_t more = positive(minus + weights[word_bytes / 8] - p, p) - minus; /* if negative */
    if (word_bytes == 8)
        for (size_t i = 0; i < n; i++)
            result[i] = positive(reduce64(words[i], m) - minus - if_negative(words[i], more), p);
    else if (word_bytes == 16)
        for (size_t i = 0; i < n; i++) {
            uint64_t whole = reduce128(((const word128 *)x)[i], m);
            result[i] = positive(whole - minus - if_negative(words[2 * i + 1], more), p);
        }
    else
        for (size_t i = 0; i < n; i++, words += 4) {
            u128 sum = words[0];
            UNROLLED for (int k = 1; k < 4; k++) sum += (u128)words[k] * weights[k];
            result[i] = positive(reduce128(sum, m) - minus - if_negative(words[3], more), p);
        }
}

void hr_field_scale(void *out, const void *x, uint64_t p, size_t n) {
    word64 *result = out;
    const word64 *words = x;
    for (size_t i = 0; i < n; i++)
        result[i] = ((u128)words[2 * i + 1] * p + high_half(words[2 * i], p)) >> 64;
}

INLINE void field_sum(word64 *restrict out, void **terms, size_t added, size_t count, uint64_t p,
                      size_t n) {
    for (size_t start = 0; start < n; start += CHUNK) {
        size_t end = smaller(start + CHUNK, n);
        memset(out + start, 0, (end - start) * sizeof(word64));
        for (size_t t = 0; t < count; t++) {
            const word64 *term = terms[t];
            if (t < added)
                for (size_t i = start; i < end; i++)
                    out[i] = positive(out[i] + residue(term[i]) - p, p);
            else
                for (size_t i = start; i < end; i++) out[i] = positive(out[i] - residue(term[i]), p);
        }
    }
}
ON_EVERY_PATH(field_sum,
              (void *out, void **terms, size_t added, size_t count, uint64_t p, size_t n),
              (out, terms, added, count, p, n))

INLINE void field_where(word64 *restrict out, const word64 *signs, size_t word_bytes,
                        const word64 *x, size_t x_step, size_t n) {
    size_t step = word_bytes / 8;
    for (size_t i = 0; i < n; i++)
        out[i] = if_negative(signs[i * step + step - 1], residue(x[i * x_step]));
}
ON_EVERY_PATH(field_where,
              (void *out, const void *signs, size_t word_bytes, const void *x, size_t x_step,
               size_t n),
              (out, signs, word_bytes, x, x_step, n))

void hr_field_multiply(void *out, const void *x, const void *y, uint64_t p, size_t n) {
    word64 *result = out;
    const word64 *a = x, *b = y;
    modulus m = modulus_of(p);
    for (size_t i = 0; i < n; i++) result[i] = reduce128((u128)residue(a[i]) * residue(b[i]), m);
}

void hr_field_cross_terms(void *out, const void *x0, const void *x1, const void *y0, const void *y1,
                          uint64_t p, size_t n) {
    word64 *result = out;
    const word64 *a0 = x0, *a1 = x1, *b0 = y0, *b1 = y1;
    modulus m = modulus_of(p);
    for (size_t i = 0; i < n; i++) {
        u128 first = (u128)residue(a0[i]) * (residue(b0[i]) + residue(b1[i]));
        result[i] = reduce128(first + (u128)residue(a1[i]) * residue(b0[i]), m);
    }
}

static uint64_t dot(const word64 *x, const word64 *weights, size_t n, modulus m) {
    uint64_t total = 0;
    for (size_t start = 0; start < n; start += MAX_TERMS) {
        u128 sum = total;
        for (size_t k = start, end = smaller(start + MAX_TERMS, n); k < end; k++)
            sum += (u128)residue(x[k]) * residue(weights[k]);
        total = reduce128(sum, m);
    }
    return total;
}

static void weigh_rows(word64 *out, const word64 *x, const word64 *weights, size_t n, size_t width,
                       size_t stride, modulus m) {
    u128 sums[CHUNK];
    memset(sums, 0, width * sizeof(u128));
    for (size_t k = 0; k < n; k++, x += stride) {
        uint64_t weight = residue(weights[k]);
        for (size_t i = 0; i < width; i++) sums[i] += (u128)residue(x[i]) * weight;
        if (k % MAX_TERMS == MAX_TERMS - 1)
            for (size_t i = 0; i < width; i++) sums[i] = reduce128(sums[i], m);
    }
    for (size_t i = 0; i < width; i++) out[i] = reduce128(sums[i], m);
}

void hr_field_fold(void *out, const void *x, const void *weights, uint64_t p, size_t outer, size_t n,
                   size_t inner) {
    word64 *result = out;
    const word64 *block = x;
    modulus m = modulus_of(p);
    for (; outer > 0; outer--, result += inner, block += n * inner) {
        if (inner == 1) *result = dot(block, weights, n, m);
        else
            for (size_t i = 0; i < inner; i += CHUNK)
                weigh_rows(result + i, block + i, weights, n, smaller(CHUNK, inner - i), inner, m);
    }
}
