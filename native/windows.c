/* Sliding windows: gathered whole for pooling, and a tile at a time for a convolution. */
#include <stdlib.h>

#include "tiles.h"

enum {
    TILE_BYTES = 512 << 10, /* of patches, unless one channel of one window needs more */
};

INLINE size_t volume(const hr_axis *axes) { return axes[0].size * axes[1].size * axes[2].size; }
INLINE size_t taps(const hr_axis *axes) { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }
INLINE size_t windows(const hr_axis *axes) { return axes[0].count * axes[1].count * axes[2].count; }

/* The position that a window's tap reads, or -1 for padding. With `repeat`, a tap in the padding
 * gives way to the nearest of its window's taps that is not. */
INLINE int64_t position(hr_axis axis, int64_t window, int64_t tap, int repeat) {
    int64_t first = window * axis.stride - axis.before, at = first + tap * axis.dilation;
    if (at >= 0 && at < axis.size) return at;
    if (!repeat) return -1;
    if (at < 0) tap += (axis.dilation - 1 - at) / axis.dilation;
    else tap -= (at - axis.size) / axis.dilation + 1;
    at = first + tap * axis.dilation;
    return tap >= 0 && tap < axis.kernel && at >= 0 && at < axis.size ? at : -1;
}

/* The number of windows whose tap lies below this position. */
INLINE int64_t windows_below(hr_axis axis, int64_t tap, int64_t at) {
    int64_t room = at + axis.before - tap * axis.dilation;
    return room > 0 ? (room + axis.stride - 1) / axis.stride : 0;
}

INLINE int64_t clamped(int64_t x, int64_t low, int64_t high) {
    return x < low ? low : x > high ? high : x;
}

/* What a tap reads of a row, in the windows from `column` to `end`. */
INLINE void gather_each(char *restrict out, const char *row, size_t bytes, hr_axis axis,
                        int64_t tap, int64_t column, int64_t end, int repeat) {
    for (; column < end; column++, out += bytes) {
        int64_t x = position(axis, column, tap, repeat);
        if (x < 0) memset(out, 0, bytes);
        else memcpy(out, row + x * bytes, bytes);
    }
}

/* What one tap reads of one channel, in n windows from number `start` on. */
INLINE void gather_tap(char *restrict out, const char *channel, size_t bytes, const hr_axis *axes,
                       int64_t tap, int64_t start, int64_t n, int repeat) {
    hr_axis deep = axes[0], down = axes[1], across = axes[2];
    int64_t tap_line = tap / across.kernel, tap_x = tap % across.kernel;
    int64_t tap_z = tap_line / down.kernel, tap_y = tap_line % down.kernel;
    int64_t enters = windows_below(across, tap_x, 0);
    int64_t leaves = windows_below(across, tap_x, across.size);
    int64_t line = start / across.count, column = start % across.count;
    for (int64_t plane = line / down.count, level = line % down.count; n > 0; column = 0) {
        int64_t z = position(deep, plane, tap_z, repeat), y = position(down, level, tap_y, repeat);
        int64_t count = smaller(n, across.count - column), end = column + count;
        if (z < 0 || y < 0) memset(out, 0, count * bytes);
        else { /* Only the windows at either end of a line can have the tap in the padding. */
            const char *row = channel + (z * down.size + y) * across.size * bytes;
            int64_t first = clamped(enters, column, end), last = clamped(leaves, first, end);
            int64_t x = first * across.stride + tap_x * across.dilation - across.before;
            char *inner = out + (first - column) * bytes;
            gather_each(out, row, bytes, across, tap_x, column, first, repeat);
            if (across.stride == 1 && first < last)
                memcpy(inner, row + x * bytes, (last - first) * bytes);
            else
                for (int64_t i = 0; i < last - first; i++)
                    memcpy(inner + i * bytes, row + (x + i * across.stride) * bytes, bytes);
            gather_each(inner + (last - first) * bytes, row, bytes, across, tap_x, last, end,
                        repeat);
        }
        out += count * bytes, n -= count;
        if (++level == down.count) level = 0, plane++;
    }
}

/* (channels, taps, n). The usual sizes of item get a loop each, in which a copy is one move. */
static void gather(char *out, const char *x, size_t bytes, size_t channels, const hr_axis *axes,
                   size_t start, size_t n, int repeat) {
    for (size_t channel = 0; channel < channels; channel++, x += volume(axes) * bytes)
        for (size_t tap = 0; tap < taps(axes); tap++, out += n * bytes) {
            if (bytes == 8) gather_tap(out, x, 8, axes, tap, start, n, repeat);
            else if (bytes == 16) gather_tap(out, x, 16, axes, tap, start, n, repeat);
            else if (bytes == 32) gather_tap(out, x, 32, axes, tap, start, n, repeat);
            else gather_tap(out, x, bytes, axes, tap, start, n, repeat);
        }
}

void hr_gather_windows(void *out, const void *x, size_t item_bytes, size_t channels,
                       const hr_axis *axes, int repeat) {
    gather(out, x, item_bytes, channels, axes, 0, windows(axes), repeat);
}

/* Whether the patches are the image itself. */
static int is_pointwise(const hr_axis *axes) {
    for (int i = 0; i < 3; i++)
        if (axes[i].kernel != 1 || axes[i].stride != 1 || axes[i].count != axes[i].size) return 0;
    return 1;
}

/* Adds x, whose B is the patches of the windows from `first` on. They are made a tile at a time,
 * of as many channels as fill the depth of a panel. */
static int add_patches(int path, size_t word_bytes, Product x, const char *image, size_t channels,
                       const hr_axis *axes, size_t first) {
    size_t layers = taps(axes) > MAX_DEPTH ? 1 : even_parts(channels, MAX_DEPTH / taps(axes), 1);
    size_t window_bytes = layers * taps(axes) * word_bytes, most = TILE_BYTES / window_bytes;
    size_t step = most < 16 ? most + !most : even_parts(x.p, most, 16);
    char *patches = malloc(step * window_bytes);
    int ok = patches != NULL;
    for (size_t j = 0; ok && j < x.p; j += step)
        for (size_t channel = 0; ok && channel < channels; channel += layers) {
            size_t used = smaller(layers, channels - channel), n = smaller(step, x.p - j);
            gather(patches, image + channel * volume(axes) * word_bytes, word_bytes, used, axes,
                   first + j, n, 0);
            Product tile = {
                from_entry(x.out, word_bytes, 0, 0, j),
                from_entry(x.a, word_bytes, 0, 0, channel * taps(axes)),
                {patches, 0, n, 1},
                1, x.m, used * taps(axes), n, x.low_bits,
            };
            ok = hr_add_product(path, word_bytes, tile);
        }
    free(patches);
    return ok;
}

int hr_convolve(int path, size_t word_bytes, void *out, const void *images, const void *weights,
                size_t items, size_t batch, size_t groups, size_t channels, size_t filters,
                const hr_axis *axes, int low_bits, size_t piece, size_t pieces) {
    size_t depth = channels * taps(axes), count = windows(axes);
    Matrix results = {out, filters * count, count, 1}, banks = {weights, filters * depth, depth, 1};
    Piece part = piece_of(items * batch * groups, filters, count, piece, pieces);
    size_t filter = part.rows.first, first = part.columns.first;
    int ok = 1;
    for (size_t done = 0; ok && done < part.items.count && part.columns.count; done++) {
        size_t group = part.items.first + done; /* of an image */
        size_t bank = group / (batch * groups) * groups + group % groups;
        const char *image = (const char *)images + group * channels * volume(axes) * word_bytes;
        Product x = {
            from_entry(results, word_bytes, group, filter, first),
            from_entry(banks, word_bytes, bank, filter, 0),
            {0},
            1, part.rows.count, depth, part.columns.count, low_bits,
        };
        hr_clear_result(word_bytes, x);
        if (is_pointwise(axes)) {
            x.b = (Matrix){image + first * word_bytes, 0, count, 1};
            ok = hr_add_product(path, word_bytes, x);
        } else ok = add_patches(path, word_bytes, x, image, channels, axes, first);
    }
    return ok;
}
