/* Between doubles and fixed point. `scale` is a power of two, so scaling itself is exact. */
#include <math.h>

#include "words.h"

typedef double real __attribute__((aligned(1), may_alias));

/* Ties go to even. From 2^52 on, doubles are whole numbers, so adding 2^52 does the rounding. */
INLINE double nearest(double value) {
    double big = copysign(0x1p52, value);
    return fabs(value) < 0x1p52 ? value + big - big : value;
}

INLINE double power_of_two(unsigned exponent) {
    uint64_t bits = (uint64_t)(1023 + exponent) << 52;
    return *(const real *)&bits;
}

/* A whole double is its 53 significant bits, shifted. */
INLINE word256 whole256(double value) {
    int excess = (int)(*(const word64 *)&value >> 52 & 0x7ff) - 1075;
    if (excess <= 0) return word_of256((int64_t)value);
    return raised256(word_of256((int64_t)(value / power_of_two(excess))), excess);
}

/* The leading 64 bits, of which the last says whether any below it is set, round as all would. */
INLINE double nearest_double(word256 x) {
    int64_t sign = (int64_t)x.limb[3] >> 63;
    unsigned exponent = 192;
    for (; exponent > 0 && x.limb[3] == (uint64_t)((int64_t)x.limb[2] >> 63); exponent -= 64)
        x = raised256(x, 64);
    unsigned spare = __builtin_clzll((x.limb[3] ^ sign) << 1 | 1);
    if (exponent == 0) return (int64_t)x.limb[3];
    x = raised256(x, spare);
    int64_t leading = x.limb[3] | ((x.limb[0] | x.limb[1] | x.limb[2]) != 0);
    return leading * power_of_two(exponent - spare);
}

/* Conversions of 128-bit integers are library calls, so values that fit in 64 bits avoid them. */

int hr_encode(void *words, const void *reals, size_t word_bytes, unsigned width, double scale,
              size_t n) {
    double limit = power_of_two(width - 1);
    for (size_t i = 0; i < n; i++) {
        double value = nearest(((const real *)reals)[i] * scale);
        if (!(-limit <= value && value < limit)) return 0; /* NaN fails too */
        if (word_bytes == 8) ((word64 *)words)[i] = (int64_t)value;
        else if (word_bytes == 32) ((word256 *)words)[i] = whole256(value);
        else ((word128 *)words)[i] = fabs(value) < 0x1p63 ? (int64_t)value : (i128)value;
    }
    return 1;
}

void hr_decode(void *reals, const void *words, size_t word_bytes, unsigned width, double scale,
               size_t n) {
    real *out = reals;
    unsigned spare = 8 * word_bytes - width;
    if (word_bytes == 32) {
        scale *= power_of_two(spare);
        for (size_t i = 0; i < n; i++)
            out[i] = nearest_double(raised256(((const word256 *)words)[i], spare)) / scale;
        return;
    }
    for (size_t i = 0; i < n; i++) {
        i128 value = word_bytes == 8 ? (int64_t)(((const word64 *)words)[i] << spare) >> spare
                                     : (i128)(((const word128 *)words)[i] << spare) >> spare;
        out[i] = (value == (int64_t)value ? (double)(int64_t)value : (double)value) / scale;
    }
}
