/* Bit-tight packing. A row is a ring element in its word, or a bit plane with its padding. */
#include "common.h"

typedef struct {
    uint8_t *next;
    uint64_t pending; /* the low `held` bits, fewer than 64, are still to be written */
    size_t held;
} Writer;

/* Appends the low 1 to 64 bits of a value. */
INLINE void put(Writer *writer, uint64_t value, size_t bits) {
    value &= UINT64_MAX >> (64 - bits);
    writer->pending |= value << writer->held;
    if (writer->held + bits >= 64) {
        memcpy(writer->next, &writer->pending, 8);
        writer->next += 8;
        writer->pending = value >> 1 >> (63 - writer->held); /* a shift by 64 is undefined */
    }
    writer->held = (writer->held + bits) % 64;
}

/* Up to 8 bytes, of which `available` exist. */
INLINE uint64_t load(const uint8_t *bytes, size_t available) {
    if (available >= 8) return *(const word64 *)bytes;
    uint64_t value = 0;
    for (size_t i = 0; i < available; i++) value |= (uint64_t)bytes[i] << 8 * i;
    return value;
}

/* The 64 bits from position `bit` of a buffer of `size` bytes, with zeros past its end. */
INLINE uint64_t get(const uint8_t *packed, size_t size, size_t bit) {
    size_t byte = bit / 8, shift = bit % 8;
    if (byte + 8 >= size) return load(packed + byte, size - byte) >> shift;
    return load(packed + byte, 8) >> shift | (uint64_t)packed[byte + 8] << 1 << (63 - shift);
}

INLINE void pack(uint8_t *packed, const uint8_t *row, size_t count, size_t row_bytes, size_t bits) {
    Writer writer = {packed, 0, 0};
    size_t last = (row_bytes - 1) / 8 * 8; /* the byte at which a row's last piece starts */
    for (; count > 0; count--, row += row_bytes) {
        for (size_t byte = 0; byte < last; byte += 8) put(&writer, load(row + byte, 8), 64);
        put(&writer, load(row + last, row_bytes - last), bits - 8 * last);
    }
    memcpy(writer.next, &writer.pending, (writer.held + 7) / 8);
}

INLINE void unpack(uint8_t *row, const uint8_t *packed, size_t count, size_t row_bytes,
                   size_t bits) {
    size_t size = (count * bits + 7) / 8, last = (row_bytes - 1) / 8 * 8;
    for (size_t bit = 0; count > 0; count--, row += row_bytes, bit += bits) {
        for (size_t byte = 0; byte < last; byte += 8)
            *(word64 *)(row + byte) = get(packed, size, bit + 8 * byte);
        uint64_t piece = get(packed, size, bit + 8 * last);
        memcpy(row + last, &piece, row_bytes - last);
    }
}

/* The constant sizes give each kind of ring word a loop of its own. */

void hr_pack_rows(void *packed, const void *rows, size_t count, size_t row_bytes, size_t bits) {
    if (row_bytes == 1) pack(packed, rows, count, 1, bits);
    else if (row_bytes == 8) pack(packed, rows, count, 8, bits);
    else if (row_bytes == 16) pack(packed, rows, count, 16, bits);
    else if (row_bytes > 0) pack(packed, rows, count, row_bytes, bits);
}

void hr_unpack_rows(void *rows, const void *packed, size_t count, size_t row_bytes, size_t bits) {
    if (row_bytes == 1) unpack(rows, packed, count, 1, bits);
    else if (row_bytes == 8) unpack(rows, packed, count, 8, bits);
    else if (row_bytes == 16) unpack(rows, packed, count, 16, bits);
    else if (row_bytes > 0) unpack(rows, packed, count, row_bytes, bits);
}
