/* The public side of a quicksort whose comparisons are made elsewhere, a level at a time.
 * A segment is a start and a stop in `order`, at least two apart. Its first element is its pivot. */
#include "common.h"

void hr_questions(void *elements, void *pivots, const void *order, const void *segments,
                  size_t count) {
    word64 *element = elements, *pivot = pivots;
    const word64 *rows = order, *segment = segments;
    for (; count > 0; count--, segment += 2)
        for (uint64_t at = segment[0] + 1; at < segment[1]; at++)
            *element++ = rows[at], *pivot++ = rows[segment[0]];
}

size_t hr_partition(void *order, void *sides, const void *segments, size_t count, const void *below,
                    void *scratch) {
    word64 *rows = order, *side = sides, *above = scratch;
    const word64 *segment = segments;
    const uint8_t *is_below = below;
    for (; count > 0; count--, segment += 2) {
        uint64_t start = segment[0], stop = segment[1], pivot = rows[start], low = start, high = 0;
        for (uint64_t at = start + 1; at < stop; at++) { /* without a branch, which would be a coin */
            uint64_t row = rows[at], bit = *is_below++ != 0;
            rows[low] = row, above[high] = row;
            low += bit, high += !bit;
        }
        rows[low] = pivot;
        memcpy(rows + low + 1, above, high * sizeof *above);
        if (low - start > 1) *side++ = start, *side++ = low;
        if (high > 1) *side++ = low + 1, *side++ = stop;
    }
    return (side - (word64 *)sides) / 2;
}
