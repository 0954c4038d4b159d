/* Change what an element rides in: a bit, a byte, or a word of 8, 16 or 32 bytes. */
#include "common.h"

INLINE void convert(uint8_t *restrict out, size_t to, const uint8_t *x, size_t from, int is_signed,
                    size_t n) {
    for (size_t i = 0; i < n; i++, out += to, x += from) {
        if (to == 1) {
            *out = *x;
            continue;
        }
        uint64_t limb = from > 1 ? *(const word64 *)x : is_signed ? (uint64_t)(int8_t)*x : *x;
        *(word64 *)out = limb;
        for (size_t byte = 8; byte < to; byte += 8) {
            limb = byte < from ? *(const word64 *)(x + byte) : is_signed ? -(limb >> 63) : 0;
            *(word64 *)(out + byte) = limb;
        }
    }
}

/* The constant sizes give each pair a loop of its own. */
INLINE void convert_from(void *out, size_t to, const void *x, size_t from, int is_signed, size_t n) {
    if (to == 1) convert(out, 1, x, from, 0, n);
    else if (to == 8) convert(out, 8, x, from, is_signed, n);
    else if (to == 16) convert(out, 16, x, from, is_signed, n);
    else convert(out, 32, x, from, is_signed, n);
}

INLINE void recarry(void *out, size_t to, const void *x, size_t from, int is_signed, size_t n) {
    if (from == 1 && is_signed) convert_from(out, to, x, 1, 1, n);
    else if (from == 1) convert_from(out, to, x, 1, 0, n);
    else if (from == 8 && is_signed) convert_from(out, to, x, 8, 1, n);
    else if (from == 8) convert_from(out, to, x, 8, 0, n);
    else if (from == 16) convert_from(out, to, x, 16, 0, n);
    else convert_from(out, to, x, 32, 0, n);
}
ON_EVERY_PATH(recarry, (void *out, size_t to, const void *x, size_t from, int is_signed, size_t n),
              (out, to, x, from, is_signed, n))

#define LOW_BITS 0x0101010101010101u

void hr_pack_bits(void *packed, const void *bits, size_t rows, size_t n) {
    uint8_t *out = packed;
    for (const uint8_t *row = bits; rows > 0; rows--, row += n)
        for (size_t i = 0; i < n; i += 8) {
            uint64_t eight = 0;
            if (i + 8 <= n) eight = *(const word64 *)(row + i);
            else memcpy(&eight, row + i, n - i);
            *out++ = (eight & LOW_BITS) * 0x0102040810204080u >> 56; /* bit 8j lands on 56 + j */
        }
}

void hr_unpack_bits(void *bits, const void *packed, size_t rows, size_t n) {
    const uint8_t *next = packed;
    for (uint8_t *row = bits; rows > 0; rows--, row += n)
        for (size_t i = 0; i < n; i += 8) {
            uint64_t own = *next++ * LOW_BITS & 0x8040201008040201u; /* byte j keeps bit j */
            uint64_t eight = (own + 0x7f * LOW_BITS) >> 7 & LOW_BITS;
            if (i + 8 <= n) *(word64 *)(row + i) = eight;
            else memcpy(row + i, &eight, n - i);
        }
}
