/* Bit slicing for rows of any length of which few bits matter, such as short pads. */
#include "common.h"

INLINE void slice(uint8_t *planes, const uint8_t *rows, size_t row_bytes, size_t bits, size_t n) {
    size_t plane_bytes = (n + 7) / 8;
    for (size_t group = 0; group < plane_bytes; group++, rows += 8 * row_bytes)
        for (size_t low = 0; low < bits; low += 8) {
            uint64_t column = 0; /* one byte of each of eight rows */
            size_t count = smaller(8, n - 8 * group);
            if (count == 8 && row_bytes == 1) column = *(const word64 *)rows;
            else
                for (size_t i = 0; i < count; i++)
                    column |= (uint64_t)rows[i * row_bytes + low / 8] << 8 * i;
            /* The product gathers the low bit of every byte in the top byte. */
            for (size_t bit = low; bit < smaller(bits, low + 8); bit++, column >>= 1)
                planes[bit * plane_bytes + group] =
                    (column & 0x0101010101010101) * 0x0102040810204080 >> 56;
        }
}

void hr_slice_rows(void *planes, const void *rows, size_t row_bytes, size_t bits, size_t n) {
    if (row_bytes == 1 && bits == 8) slice(planes, rows, 1, 8, n);
    else if (row_bytes == 1) slice(planes, rows, 1, bits, n);
    else if (row_bytes == 16 && bits == 1) slice(planes, rows, 16, 1, n); /* choice bits */
    else slice(planes, rows, row_bytes, bits, n);
}
