/* (x << left) >> right, on wide words. */
#include "words.h"

INLINE void shift(word128 *out, const word128 *x, unsigned left, unsigned right, int is_signed,
                  size_t n) {
    for (size_t i = 0; i < n; i++) {
        u128 raised = x[i] << left;
        out[i] = is_signed ? (u128)((i128)raised >> right) : raised >> right;
    }
}

/* A 128-bit shift takes several instructions, so a shift by nothing is worth compiling away. */
INLINE void shift128(void *out, const void *x, unsigned left, unsigned right, int is_signed,
                     size_t n) {
    if (left == 0) shift(out, x, 0, right, is_signed, n);
    else if (right == 0) shift(out, x, left, 0, 0, n);
    else shift(out, x, left, right, is_signed, n);
}
ON_EVERY_PATH(shift128,
              (void *out, const void *x, unsigned left, unsigned right, int is_signed, size_t n),
              (out, x, left, right, is_signed, n))

typedef uint64_t Limbs __attribute__((vector_size(32), aligned(1), may_alias));

/* A 256-bit word is read from a moved address, and the bits of its neighbours are masked away. */
INLINE void shift256(Limbs *restrict out, const Limbs *x, unsigned left, unsigned right,
                     int is_signed, size_t n) {
    Limbs kept = {0}, filled = {0}, alone[3] = {{0}};
    for (int i = 0; i < 4; i++) {
        int top = 256 - (int)right - 64 * i, bottom = (int)left - (int)right - 64 * i;
        uint64_t above = top <= 0 ? UINT64_MAX : top < 64 ? UINT64_MAX << top : 0;
        kept[i] = ~above & (bottom <= 0 ? UINT64_MAX : bottom < 64 ? UINT64_MAX << bottom : 0);
        filled[i] = is_signed ? above : 0;
    }
    unsigned start = 256 + right - left, bits = start % 64, sign = 255 - left;
    for (size_t i = 0; i < n; i++) {
        const word64 *before = (const word64 *)alone;
        if (i > 0 && i + 1 < n) before = (const word64 *)(x + i - 1);
        else alone[1] = x[i];
        Limbs low = *(const Limbs *)(before + start / 64);
        Limbs high = *(const Limbs *)(before + start / 64 + 1);
        uint64_t negative = -(before[4 + sign / 64] >> sign % 64 & 1);
        out[i] = ((low >> bits | high << 1 << (63 - bits)) & kept) | (filled & negative);
    }
}
ON_EVERY_PATH(shift256,
              (void *out, const void *x, unsigned left, unsigned right, int is_signed, size_t n),
              (out, x, left, right, is_signed, n))
