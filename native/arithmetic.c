/* Elementwise arithmetic: what numpy lacks for 128-bit words, and fused steps for both sizes. */
#include "common.h"

#define BINARY128(name, operator)                                                               \
    void name(void *out, const void *a, size_t a_step, const void *b, size_t b_step, size_t n) { \
        word128 *result = out;                                                                  \
        const word128 *left = a, *right = b;                                                    \
        for (size_t i = 0; i < n; i++) result[i] = left[i * a_step] operator right[i * b_step]; \
    }

BINARY128(hr_add128, +)
BINARY128(hr_subtract128, -)
BINARY128(hr_multiply128, *)

INLINE void shift(word128 *out, const word128 *x, unsigned left, unsigned right, int is_signed,
                  size_t n) {
    for (size_t i = 0; i < n; i++) {
        u128 raised = x[i] << left;
        out[i] = is_signed ? (u128)((i128)raised >> right) : raised >> right;
    }
}

/* A 128-bit shift takes several instructions, so a shift by nothing is worth compiling away. */
void hr_shift128(void *out, const void *x, unsigned left, unsigned right, int is_signed, size_t n) {
    if (left == 0) shift(out, x, 0, right, is_signed, n);
    else if (right == 0) shift(out, x, left, 0, 0, n);
    else shift(out, x, left, right, is_signed, n);
}

/* Words of a running sum that stay in the first-level cache while term after term is added. */
enum { SUM_CHUNK = 256 };

#define BITS 64
#include "arithmetic_template.h"
#undef BITS
#define BITS 128
#include "arithmetic_template.h"
