/* Between doubles and fixed point. `scale` is a power of two, so scaling itself is exact. */
#include <math.h>

#include "common.h"

typedef double real __attribute__((aligned(1), may_alias));

/* Ties go to even. From 2^52 on, doubles are whole numbers, so adding 2^52 does the rounding. */
INLINE double nearest(double value) {
    double big = copysign(0x1p52, value);
    return fabs(value) < 0x1p52 ? value + big - big : value;
}

/* Conversions of 128-bit integers are library calls, so values that fit in 64 bits avoid them. */

int hr_encode(void *words, const void *reals, size_t word_bytes, unsigned width, double scale,
              size_t n) {
    double limit = (double)((u128)1 << (width - 1));
    for (size_t i = 0; i < n; i++) {
        double value = nearest(((const real *)reals)[i] * scale);
        if (!(-limit <= value && value < limit)) return 0; /* NaN fails too */
        if (word_bytes == 8) ((word64 *)words)[i] = (int64_t)value;
        else ((word128 *)words)[i] = fabs(value) < 0x1p63 ? (int64_t)value : (i128)value;
    }
    return 1;
}

void hr_decode(void *reals, const void *words, size_t word_bytes, unsigned width, double scale,
               size_t n) {
    real *out = reals;
    unsigned spare = 8 * word_bytes - width;
    for (size_t i = 0; i < n; i++) {
        i128 value = word_bytes == 8 ? (int64_t)(((const word64 *)words)[i] << spare) >> spare
                                     : (i128)(((const word128 *)words)[i] << spare) >> spare;
        out[i] = (value == (int64_t)value ? (double)(int64_t)value : (double)value) / scale;
    }
}
