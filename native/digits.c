/* Tables over 3-bit digits, bit-sliced: a digit is three planes of n bytes, lowest bit first. */
#include "common.h"

INLINE uint8_t pick(uint8_t bit, uint8_t if_clear, uint8_t if_set) {
    return if_clear ^ (bit & (if_clear ^ if_set));
}

/* Where a bit of the digit differs from the other number's, it decides. */
INLINE void greater_than(uint8_t *restrict table, const uint8_t *digit, const uint8_t *flip,
                         size_t n) {
    for (int j = 0; j < 8; j++, table += n)
        for (size_t i = 0; i < n; i++) {
            uint8_t greater = 0;
            UNROLLED for (int b = 0; b < 3; b++) {
                uint8_t own = digit[b * n + i], other = flip[b * n + i] ^ -(j >> b & 1);
                greater = pick(own ^ other, greater, own);
            }
            table[i] = greater;
        }
}
ON_EVERY_PATH(greater_than, (void *table, const void *digit, const void *flip, size_t n),
              (table, digit, flip, n))

/* Each bit of the digit halves the entries that are left. All are read, whatever the digit. */
INLINE void look_up(uint8_t *restrict out, const uint8_t *table, const uint8_t *digit, size_t fan,
                    size_t n) {
    size_t step = fan * n;
    for (size_t k = 0; k < fan; k++, out += n, table += n)
        for (size_t i = 0; i < n; i++) {
            uint8_t left[4];
            UNROLLED for (int j = 0; j < 4; j++)
                left[j] = pick(digit[2 * n + i], table[j * step + i], table[(j + 4) * step + i]);
            out[i] = pick(digit[i], pick(digit[n + i], left[0], left[2]),
                          pick(digit[n + i], left[1], left[3]));
        }
}
ON_EVERY_PATH(look_up, (void *out, const void *table, const void *digit, size_t fan, size_t n),
              (out, table, digit, fan, n))
