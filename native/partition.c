/* The public side of a quicksort whose comparisons are made elsewhere, a level at a time.
 * A segment is a start and a stop in `order`, at least two apart. Its first element is its pivot. */
#include "words.h"

void hr_questions(void *pairs, const void *order, const void *segments, size_t count) {
    word64 *pair = pairs;
    const word64 *rows = order, *segment = segments;
    for (; count > 0; count--, segment += 2)
        for (uint64_t at = segment[0] + 1; at < segment[1]; at++)
            *pair++ = rows[at], *pair++ = rows[segment[0]];
}

enum { AHEAD = 24 }; /* The keys are read in no order, so each is asked for this much earlier. */

INLINE void gaps(uint8_t *out, const uint8_t *keys, size_t bytes, const word64 *pair, size_t n) {
    for (size_t i = 0; i < n; i++, pair += 2, out += bytes) {
        if (i + AHEAD < n) __builtin_prefetch(keys + pair[2 * AHEAD] * bytes);
        const uint8_t *element = keys + pair[0] * bytes, *pivot = keys + pair[1] * bytes;
        if (bytes == 32)
            *(word256 *)out = minus256(*(const word256 *)element, *(const word256 *)pivot);
        else if (bytes == 16)
            *(word128 *)out = *(const word128 *)element - *(const word128 *)pivot;
        else if (bytes == 8) *(word64 *)out = *(const word64 *)element - *(const word64 *)pivot;
        else *out = *element - *pivot;
    }
}

void hr_gaps(void *out, const void *keys, size_t word_bytes, const void *pairs, size_t n) {
    if (word_bytes == 32) gaps(out, keys, 32, pairs, n);
    else if (word_bytes == 16) gaps(out, keys, 16, pairs, n);
    else if (word_bytes == 8) gaps(out, keys, 8, pairs, n);
    else gaps(out, keys, 1, pairs, n);
}

size_t hr_partition(void *order, void *sides, const void *segments, size_t count, const void *below,
                    void *scratch) {
    word64 *rows = order, *side = sides, *above = scratch;
    const word64 *segment = segments;
    const uint8_t *is_below = below;
    for (; count > 0; count--, segment += 2) {
        uint64_t start = segment[0], stop = segment[1], pivot = rows[start], low = start, high = 0;
        for (uint64_t at = start + 1; at < stop; at++) { /* A branch here would be a coin. */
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
