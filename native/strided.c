/* What numpy does for bytes and 64-bit words, for tapes: operators on strided arrays, and moves. */
#include "common.h"

/* One row. The compiler vectorises the cases in which it knows the strides. */
#define ROW(T, expression, out_stride, a_stride, b_stride)                  \
    for (int64_t i = 0; i < n; i++) {                                       \
        T x = *(const T *)(a + i * (a_stride)), y = *(const T *)(b + i * (b_stride)); \
        *(T *)(out + i * (out_stride)) = expression;                        \
    }

#define OPERATOR(T, expression)                                                       \
    {                                                                                 \
        const int64_t size = sizeof(T);                                               \
        if (row.a == size && row.b == size) ROW(T, expression, size, size, size)      \
        else if (row.a == size && row.b == 0) ROW(T, expression, size, size, 0)       \
        else if (row.a == 0 && row.b == size) ROW(T, expression, size, 0, size)       \
        else ROW(T, expression, size, row.a, row.b)                                   \
        return;                                                                       \
    }

#define OPERATORS(T, Signed)                                   \
    switch (operation) {                                       \
    case HR_ADD: OPERATOR(T, x + y)                            \
    case HR_SUBTRACT: OPERATOR(T, x - y)                       \
    case HR_MULTIPLY: OPERATOR(T, x * y)                       \
    case HR_AND: OPERATOR(T, x & y)                            \
    case HR_XOR: OPERATOR(T, x ^ y)                            \
    case HR_LEFT: OPERATOR(T, x << y)                          \
    case HR_RIGHT: OPERATOR(T, x >> y)                         \
    case HR_SIGNED_RIGHT: OPERATOR(T, (Signed)x >> y)          \
    }

INLINE void operate_row(int operation, size_t item_bytes, char *restrict out, const char *a,
                        const char *b, hr_strides row) {
    int64_t n = row.length;
    if (item_bytes == 1) OPERATORS(uint8_t, int8_t)
    else OPERATORS(word64, int64_t)
}
ON_EVERY_PATH(operate_row,
              (int operation, size_t item_bytes, char *out, const char *a, const char *b,
               hr_strides row),
              (operation, item_bytes, out, a, b, row))

void hr_operate(int path, int operation, size_t item_bytes, void *out, const void *a, const void *b,
                const hr_strides *axes, size_t count) {
    if (count == 1) return hr_operate_row(path, operation, item_bytes, out, a, b, *axes);
    for (int64_t i = 0; i < axes->length; i++)
        hr_operate(path, operation, item_bytes, (char *)out + i * axes->out,
                   (const char *)a + i * axes->a, (const char *)b + i * axes->b, axes + 1,
                   count - 1);
}

/* The constant sizes turn each memcpy into one move. */
#define BY_SIZE(statement, bytes)                      \
    if (bytes == 1) { enum { SIZE = 1 }; statement; }  \
    else if (bytes == 8) { enum { SIZE = 8 }; statement; }   \
    else if (bytes == 16) { enum { SIZE = 16 }; statement; } \
    else if (bytes == 32) { enum { SIZE = 32 }; statement; } \
    else { size_t SIZE = bytes; statement; }

void hr_copy(size_t item_bytes, void *out, const void *a, const hr_strides *axes, size_t count) {
    char *to = out;
    const char *from = a;
    hr_strides axis = *axes;
    if (count > 1) {
        for (int64_t i = 0; i < axis.length; i++)
            hr_copy(item_bytes, to + i * axis.out, from + i * axis.a, axes + 1, count - 1);
    } else if (axis.out == axis.a && axis.a == (int64_t)item_bytes) {
        memcpy(to, from, axis.length * item_bytes);
    } else {
        BY_SIZE(for (int64_t i = 0; i < axis.length; i++)
                    memcpy(to + i * axis.out, from + i * axis.a, SIZE),
                item_bytes)
    }
}

void hr_gather(void *out, const void *x, const int64_t *offsets, size_t n, size_t row_bytes) {
    BY_SIZE(for (size_t i = 0; i < n; i++)
                memcpy((char *)out + i * SIZE, (const char *)x + offsets[i], SIZE),
            row_bytes)
}
