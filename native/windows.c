/* Sliding windows: gathered whole for pooling, and a tile at a time for a convolution. */
#include <stdlib.h>

#include "matmul.h"

enum {
    TILE_BYTES = 4 << 20, /* of patches, unless one window needs more */
    TILE_WINDOWS = 512,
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

/* What one tap reads of one channel, in n windows from number `start` on. */
INLINE void gather_tap(char *restrict out, const char *channel, size_t bytes, const hr_axis *axes,
                       int64_t tap, int64_t start, int64_t n, int repeat) {
    hr_axis deep = axes[0], down = axes[1], across = axes[2];
    int64_t tap_line = tap / across.kernel, tap_column = tap % across.kernel;
    int64_t line = start / across.count, column = start % across.count;
    for (; n > 0; line++, column = 0) {
        int64_t z = position(deep, line / down.count, tap_line / down.kernel, repeat);
        int64_t y = position(down, line % down.count, tap_line % down.kernel, repeat);
        int64_t row = z < 0 || y < 0 ? -1 : (z * down.size + y) * across.size;
        for (; column < across.count && n > 0; column++, n--, out += bytes) {
            int64_t x = position(across, column, tap_column, repeat);
            if (row < 0 || x < 0) memset(out, 0, bytes);
            else memcpy(out, channel + (row + x) * bytes, bytes);
        }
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

int hr_convolve(int path, size_t word_bytes, void *out, const void *images, const void *weights,
                size_t items, size_t batch, size_t groups, size_t channels, size_t filters,
                const hr_axis *axes, size_t piece, size_t pieces) {
    size_t depth = channels * taps(axes), count = windows(axes), window_bytes = depth * word_bytes;
    size_t step = window_bytes > TILE_BYTES ? 1 : TILE_BYTES / window_bytes;
    step = smaller(step, smaller(count, TILE_WINDOWS));
    char *patches = malloc(step * window_bytes);
    if (!patches) return 0;

    Matrix results = {out, filters * count, count, 1}, banks = {weights, filters * depth, depth, 1};
    Piece part = piece_of(items * batch * groups, filters, count, piece, pieces);
    size_t filter = part.rows.first, end = part.columns.first + part.columns.count;
    int ok = 1;
    for (size_t done = 0; ok && done < part.items.count; done++) {
        size_t group = part.items.first + done; /* of an image */
        size_t bank = group / (batch * groups) * groups + group % groups;
        const char *image = (const char *)images + group * channels * volume(axes) * word_bytes;
        for (size_t start = part.columns.first; ok && start < end; start += step) {
            size_t n = smaller(step, end - start);
            gather(patches, image, word_bytes, channels, axes, start, n, 0);
            Product product = {
                from_entry(results, word_bytes, group, filter, start),
                from_entry(banks, word_bytes, bank, filter, 0),
                {patches, 0, n, 1},
                1, part.rows.count, depth, n,
            };
            ok = hr_product(path, word_bytes, product);
        }
    }
    free(patches);
    return ok;
}
