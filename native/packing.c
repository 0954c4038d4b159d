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

/* `last` is the byte at which the last 1 to 64 of a row's bits start. */
INLINE void pack(uint8_t *packed, const uint8_t *row, size_t count, size_t row_bytes, size_t bits,
                 size_t last) {
    Writer writer = {packed, 0, 0};
    for (; count > 0; count--, row += row_bytes) {
        for (size_t byte = 0; byte < last; byte += 8) put(&writer, load(row + byte, 8), 64);
        put(&writer, load(row + last, row_bytes - last), bits - 8 * last);
    }
    memcpy(writer.next, &writer.pending, (writer.held + 7) / 8);
}

INLINE void unpack(uint8_t *row, const uint8_t *packed, size_t count, size_t row_bytes, size_t bits,
                   size_t last) {
    size_t size = (count * bits + 7) / 8;
    for (size_t bit = 0; count > 0; count--, row += row_bytes, bit += bits) {
        for (size_t byte = 0; byte < last; byte += 8)
            *(word64 *)(row + byte) = get(packed, size, bit + 8 * byte);
        uint64_t piece = get(packed, size, bit + 8 * last);
        memcpy(row + last, &piece, smaller(8, row_bytes - last));
        if (row_bytes > last + 8) memset(row + last + 8, 0, row_bytes - last - 8);
    }
}

/* The constant sizes give each kind of ring word a loop of its own. */
#define BY_SIZE(f, to, from)                                               \
    size_t last = (bits - 1) / 64 * 8;                                     \
    if (row_bytes == 1) f(to, from, count, 1, bits, 0);                    \
    else if (row_bytes == 8) f(to, from, count, 8, bits, 0);               \
    else if (row_bytes == 16 && last == 0) f(to, from, count, 16, bits, 0);   \
    else if (row_bytes == 16) f(to, from, count, 16, bits, 8);             \
    else if (row_bytes == 32 && last == 0) f(to, from, count, 32, bits, 0);   \
    else if (row_bytes == 32 && last == 8) f(to, from, count, 32, bits, 8);   \
    else if (row_bytes == 32 && last == 16) f(to, from, count, 32, bits, 16); \
    else if (row_bytes == 32) f(to, from, count, 32, bits, 24);            \
    else if (row_bytes > 0) f(to, from, count, row_bytes, bits, last)

void hr_pack_rows(void *packed, const void *rows, size_t count, size_t row_bytes, size_t bits) {
    BY_SIZE(pack, packed, rows);
}

void hr_unpack_rows(void *rows, const void *packed, size_t count, size_t row_bytes, size_t bits) {
    BY_SIZE(unpack, rows, packed);
}
