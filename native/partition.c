/* The public side of a quicksort whose comparisons are made elsewhere, a level at a time. */
#include "words.h"

/* A stretch of `order`. Its first `known` elements are sorted, and their middle one is the pivot.
 * The level sorts the first `sample`. 1 <= known <= sample <= size, and known < size. */
typedef struct __attribute__((packed, may_alias)) {
    uint64_t start, size, known, sample;
} Segment;

void hr_questions(void *pairs, const void *order, const void *segments, size_t count) {
    word64 *pair = pairs;
    for (const Segment *next = segments; count > 0; count--) {
        Segment s = *next++;
        const word64 *rows = (const word64 *)order + s.start;
        for (uint64_t at = s.known; at < s.sample; at++)
            for (uint64_t before = 0; before < at; before++)
                *pair++ = rows[at], *pair++ = rows[before];
        uint64_t pivot = rows[(s.known - 1) / 2];
        for (uint64_t at = s.sample; at < s.size; at++) *pair++ = rows[at], *pair++ = pivot;
    }
}

enum { AHEAD = 24 }; /* The keys are read in no order, so each is asked for this much earlier. */

INLINE void gaps(uint8_t *out, const uint8_t *keys, size_t bytes, const word64 *pair, size_t n) {
    for (size_t i = 0; i < n; i++, pair += 2, out += bytes) {
        if (i + AHEAD < n) {
            __builtin_prefetch(keys + pair[2 * AHEAD] * bytes);
            __builtin_prefetch(keys + pair[2 * AHEAD + 1] * bytes);
        }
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

/* Writes a side in any case, and keeps it only if some of it is still unsorted. */
INLINE Segment *keep(Segment *side, uint64_t start, uint64_t size, uint64_t known) {
    known += !known;
    *side = (Segment){start, size, known, known};
    return side + (known < size);
}

size_t hr_partition(void *order, void *sides, const void *segments, size_t count, const void *below,
                    void *scratch) {
    Segment *side = sides;
    word64 *above = scratch;
    const uint8_t *is_below = below;
    for (const Segment *next = segments; count > 0; count--) {
        Segment s = *next++;
        word64 *rows = (word64 *)order + s.start;
        uint64_t middle = (s.known - 1) / 2;
        /* By insertion, so that even answers that contradict each other leave a permutation. */
        for (uint64_t at = s.known; at < s.sample; at++) {
            uint64_t row = rows[at], place = at;
            for (uint64_t before = 0; before < at; before++) place -= *is_below++ != 0;
            for (uint64_t to = at; to > 0; to--) rows[to] = rows[to - (to > place)];
            rows[place] = row;
            middle += place <= middle;
        }
        if (s.sample == s.size) continue;
        uint64_t pivot = rows[middle], low = middle, high = s.sample - 1 - middle;
        memcpy(above, rows + middle + 1, high * sizeof *above);
        for (uint64_t at = s.sample; at < s.size; at++) { /* A branch here would be a coin. */
            uint64_t row = rows[at], bit = *is_below++ != 0;
            rows[low] = row, above[high] = row;
            low += bit, high += !bit;
        }
        rows[low] = pivot;
        memcpy(rows + low + 1, above, high * sizeof *above);
        side = keep(side, s.start, low, middle);
        side = keep(side, s.start + low + 1, high, s.sample - 1 - middle);
    }
    return side - (Segment *)sides;
}
