/* Polynomials modulo several primes. engine/ring/residues.py explains them.
 *
 * The primes are below 2^50, so that four times one fits the 52-bit multiplier of AVX-512 IFMA.
 * Without IFMA, they fit a double. Paths may differ by a multiple of the prime on the way, but
 * every result is fully reduced. */
#include <stdlib.h>

#include "common.h"

enum {
    STRIP = 32,       /* coefficients that are worked on together */
    MAX_TERMS = 1024, /* products that are summed before a reduction */
    MAX_PRIMES = 12,
    MAX_PLACES = 7,   /* of 52 bits, in a fixed-point fraction */
    MAX_ROW = 80,     /* bytes of a number that is lifted */
    DIGIT_BITS = 48,  /* the whole bytes of it that the multiplier takes at once */
    MAX_DIGITS = 8 * MAX_ROW / DIGIT_BITS + 1,
};
#define LOW52 ((UINT64_C(1) << 52) - 1)

typedef double real64 __attribute__((aligned(1), may_alias));

/* Shoup's trick: with value * 2^64 / p at hand, a product modulo p needs no division. */
typedef struct {
    uint64_t value, quotient;
} constant;

static constant constant_of(u128 value, uint64_t p) {
    return (constant){value % p, (value % p << 64) / p};
}

/* What the template asks of a vector. `times` takes x below 2^52 and gives a product below 2p,
 * `fold` takes x below twice the bound, and `digit` reads a sum of products in base 2^52. */
typedef word64 vector_portable;
typedef u128 sum_portable;
INLINE uint64_t all_portable(uint64_t x) { return x; }
INLINE uint64_t times_portable(uint64_t x, uint64_t value, uint64_t quotient, uint64_t p) {
    return x * value - (uint64_t)((u128)x * quotient >> 64) * p;
}
INLINE uint64_t fold_portable(uint64_t x, uint64_t bound) {
    return x - bound + (bound & (uint64_t)((int64_t)(x - bound) >> 63));
}
INLINE void accumulate_portable(u128 *sum, uint64_t a, uint64_t b) { *sum += (u128)a * b; }
INLINE uint64_t digit_portable(u128 sum, int d) { return sum >> 52 * d & LOW52; }

#define LANES 1
#define NAMED(name) name##_portable
#define TARGET
#include "residues_template.h"

#ifdef __x86_64__
typedef uint64_t lanes __attribute__((vector_size(64)));
typedef lanes vector_ifma __attribute__((aligned(1), may_alias));
typedef struct {
    lanes low, high;
} sum_ifma;
#define IFMA TARGET_AVX512 INLINE

IFMA lanes add_low(lanes sum, lanes a, lanes b) {
    return (lanes)_mm512_madd52lo_epu64((__m512i)sum, (__m512i)a, (__m512i)b);
}
IFMA lanes add_high(lanes sum, lanes a, lanes b) {
    return (lanes)_mm512_madd52hi_epu64((__m512i)sum, (__m512i)a, (__m512i)b);
}
IFMA lanes pick(lanes a, lanes b, lanes indices) {
    return (lanes)_mm512_permutex2var_epi64((__m512i)a, (__m512i)indices, (__m512i)b);
}
IFMA lanes all_ifma(uint64_t x) { return (lanes)_mm512_set1_epi64(x); }
IFMA lanes times_ifma(lanes x, lanes value, lanes quotient, lanes p) {
    lanes zero = {0};
    return add_low(add_low(zero, x, value), add_high(zero, x, quotient >> 12), -p) & LOW52;
}
IFMA lanes fold_ifma(lanes x, lanes bound) {
    return (lanes)_mm512_min_epu64((__m512i)x, (__m512i)(x - bound));
}
IFMA void accumulate_ifma(sum_ifma *sum, lanes a, lanes b) {
    sum->low = add_low(sum->low, a, b);
    sum->high = add_high(sum->high, a, b);
}
IFMA lanes digit_ifma(sum_ifma sum, int d) {
    return (d ? (sum.high + (sum.low >> 52)) >> 52 * (d - 1) : sum.low) & LOW52;
}

#define LANES 8
#define NAMED(name) name##_ifma
#define TARGET TARGET_AVX512
#include "residues_template.h"

#include "residues_avx2.h"
#define ON(path, f) ((path) >= HR_AVX512 ? f##_ifma : (path) >= HR_AVX2 ? f##_avx2 : f##_portable)
#else
#define ON(path, f) ((void)(path), f##_portable)
#endif

/* A compiler that knows the length to be small inlines a string instruction, which is slow to
 * start. The C library's copy uses vectors. */
__attribute__((noinline)) static void copy_strip(void *to, const void *from, size_t words) {
    memmove(to, from, 8 * words);
}

void hr_root_table(void *table, uint64_t root, uint64_t prime, size_t n) {
    word64 *words = table;
    constant power = constant_of(1, prime);
    for (size_t i = 0; i < n; i++) {
        size_t reversed = 0;
        for (size_t bit = 1; bit < n; bit *= 2) reversed = 2 * reversed + !!(i & bit);
        words[reversed] = power.value;
        words[n + reversed] = power.quotient;
        int64_t centred = power.value - prime * (power.value > prime / 2);
        ((real64 *)table)[2 * n + reversed] = centred;
        power = constant_of((u128)power.value * root, prime);
    }
}

void hr_ntt(int path, const hr_basis *basis, void *x, const void *tables, size_t n) {
    for (size_t k = 0; k < basis->count; k++)
        ON(path, ntt)((word64 *)x + k * n, (const word64 *)tables + 3 * k * n, n, basis->primes[k]);
}

void hr_inverse_ntt(int path, const hr_basis *basis, void *x, const void *tables, size_t n) {
    for (size_t k = 0; k < basis->count; k++)
        ON(path, inverse_ntt)((word64 *)x + k * n, (const word64 *)tables + 3 * k * n, n,
                              basis->primes[k]);
}

/* A strip of rows as strips of digits. The sign bit is flipped, which adds 2^(bits - 1). */
static void cut_digits(word64 *digits, const uint8_t *rows, size_t row_bytes, size_t bits) {
    for (size_t low = 0; low < bits; low += DIGIT_BITS, digits += STRIP) {
        uint64_t top = UINT64_C(1) << (smaller(DIGIT_BITS, bits - low) - 1);
        uint64_t sign = low + DIGIT_BITS >= bits ? top : 0;
        for (size_t i = 0; i < STRIP; i++)
            digits[i] = (*(const word64 *)(rows + i * row_bytes + low / 8) & (2 * top - 1)) ^ sign;
    }
}

void hr_lift(int path, const hr_basis *basis, void *x, int add, const void *rows, size_t row_bytes,
             size_t bits, const uint64_t *factor, size_t n) {
    size_t count = (bits + DIGIT_BITS - 1) / DIGIT_BITS;
    constant weights[MAX_PRIMES][MAX_DIGITS];
    uint64_t offsets[MAX_PRIMES];
    for (size_t k = 0; k < basis->count; k++) {
        uint64_t p = basis->primes[k];
        weights[k][0] = constant_of(factor[k], p);
        for (size_t d = 1; d < count; d++)
            weights[k][d] = constant_of((u128)weights[k][d - 1].value << DIGIT_BITS, p);
        offsets[k] = p - ((u128)weights[k][count - 1].value << (bits - 1) % DIGIT_BITS) % p;
    }
    if (!add) memset(x, 0, 8 * basis->count * n);
    uint8_t padded[STRIP * MAX_ROW + 8] = {0}; /* digits are read as whole words */
    _Alignas(64) uint64_t digits[MAX_DIGITS * STRIP], last[STRIP] = {0};
    for (size_t start = 0; start < n; start += STRIP) {
        size_t length = smaller(STRIP, n - start);
        memcpy(padded, (const uint8_t *)rows + start * row_bytes, length * row_bytes);
        cut_digits(digits, padded, row_bytes, bits);
        for (size_t k = 0; k < basis->count; k++) {
            word64 *strip = (word64 *)x + k * n + start;
            if (length < STRIP) memcpy(last, strip, 8 * length);
            ON(path, weigh)(length < STRIP ? last : strip, digits, weights[k], count, offsets[k],
                            basis->primes[k]);
            if (length < STRIP) memcpy(strip, last, 8 * length);
        }
    }
}

/* Asks for the next strip, since a processor follows only a few streams of memory by itself. */
INLINE void fetch_next(const word64 *strip) {
    for (size_t i = 0; i < STRIP; i += 8) __builtin_prefetch(strip + STRIP + i, 0, 2);
}

static void repeat_words(word64 *restrict strip, const word64 *from, size_t shift) {
    if (shift == 1)
        for (size_t i = 0; i < STRIP / 2; i++) strip[2 * i] = strip[2 * i + 1] = from[i];
    else
        for (size_t i = 0; i < STRIP; i += 4)
            for (size_t k = 0; k < 4; k++) strip[i + k] = from[i >> shift];
}

/* One strip of every polynomial is copied side by side. Where they lie, a multiple of 64 KiB apart,
 * they would all compete for the same few lines of the cache. */
int hr_multiply_residues(int path, const hr_basis *basis, void *sums, const void *a, const void *b,
                         size_t rows, size_t inner, size_t columns, size_t n, size_t repeat,
                         size_t piece, size_t pieces) {
    if (!rows || !inner || !columns) return 1;
    size_t size = basis->count * n, shift = __builtin_ctzll(repeat);
    size_t unit = repeat > STRIP ? repeat : STRIP; /* that a piece must not divide */
    size_t start = n / unit * piece / pieces * unit, end = n / unit * (piece + 1) / pieces * unit;
    word64 *left = aligned_alloc(64, 8 * STRIP * inner * (rows + columns));
    if (!left) return 0;
    word64 *right = left + rows * inner * STRIP;
    uint64_t spare[STRIP] = {0}; /* takes the second result where a last row has no partner */
    for (size_t k = 0; k < basis->count; k++) {
        uint64_t p = basis->primes[k];
        constant places[3];
        for (int d = 0; d < 3; d++) places[d] = constant_of((u128)1 << 52 * d, p);
        for (size_t at = k * n + start; at < k * n + end; at += STRIP) {
            for (size_t i = 0; i < rows * inner; i++)
                ON(path, load)(left + i * STRIP, (const word64 *)a + i * size + at, p);
            for (size_t j = 0; j < inner && at % repeat == 0; j++) /* or the strips stand */
                for (size_t l = 0; l < columns; l++) {
                    size_t first = ((j * columns + l) * size + at) >> shift;
                    const word64 *from = (const word64 *)b + first;
                    word64 *strip = right + (l * inner + j) * STRIP;
                    if (shift) repeat_words(strip, from, shift);
                    else fetch_next(from);
                    ON(path, load)(strip, shift ? strip : from, p);
                }
            for (size_t i = 0; i < rows; i += 2)
                for (size_t l = 0; l < columns; l++) {
                    int paired = i + 1 < rows;
                    word64 *sum = (word64 *)sums + (i * columns + l) * size + at;
                    word64 *const out[2] = {sum, paired ? sum + columns * size : spare};
                    fetch_next(sum);
                    if (paired) fetch_next(out[1]);
                    for (size_t j = l; j < (1 + paired) * inner; j += columns)
                        fetch_next((const word64 *)a + (i * inner + j) * size + at);
                    for (size_t j = 0; j < inner; j += MAX_TERMS) {
                        const word64 *row = left + (i * inner + j) * STRIP;
                        const word64 *const pair[2] = {row, row + paired * inner * STRIP};
                        ON(path, dot)(out, pair, right + (l * inner + j) * STRIP,
                                      smaller(MAX_TERMS, inner - j), places, p);
                    }
                }
        }
    }
    free(left);
    return 1;
}

/* The reciprocals are rounded down, which leaves x / q short by less than 2^54 last places. The
 * places are enough to make that 2^-14 of the result's last bit. */
void hr_rescale(int path, const hr_basis *basis, void *rows, size_t row_bytes, const void *x,
                const uint64_t *inverses, const uint64_t *reciprocals, size_t n) {
    constant factors[MAX_PRIMES];
    for (size_t k = 0; k < basis->count; k++)
        factors[k] = constant_of(inverses[k], basis->primes[k]);
    int places = row_bytes <= 8 ? 3 : row_bytes <= 24 ? 5 : MAX_PLACES, count = places - 2;
    size_t half_bit = 52 * places - 8 * row_bytes - 1;
    uint64_t half[MAX_PLACES] = {0};
    half[half_bit / 52] = UINT64_C(1) << half_bit % 52;
    _Alignas(64) uint64_t strips[MAX_PRIMES * STRIP] = {0}, words[(MAX_PLACES - 2) * STRIP];
    uint8_t packed[8 * (MAX_PLACES - 2) * (STRIP + 1)];
    for (size_t start = 0; start < n; start += STRIP) {
        size_t length = smaller(STRIP, n - start);
        for (size_t k = 0; k < basis->count; k++)
            copy_strip(strips + k * STRIP, (const word64 *)x + k * n + start, length);
        ON(path, divide)(places, words, strips, basis, factors, reciprocals, half);
        /* From the last row to the first, so that each overwrites the unwanted low bytes. */
        for (size_t i = length; i--;)
            UNROLLED for (int w = 0; w < MAX_PLACES - 2; w++)
                if (w < count) ((word64 *)(packed + (i + 1) * row_bytes))[w] = words[w * STRIP + i];
        memcpy((uint8_t *)rows + start * row_bytes, packed + 8 * count, length * row_bytes);
    }
}
