/* The arithmetic of Gilboa's product, fused with packing. engine/ring/gilboa.py explains it. */
#include "words.h"

enum { STRIP = 512 }; /* a multiple of 8, so that packed strips meet between bytes */

/* The choice bits of `count` products from `start` on, where each COT serves `length` of them. */
INLINE void spread_choices(word64 *chosen, const word64 *cots, size_t start, size_t count,
                           size_t length) {
    if (length == 1) {
        for (size_t i = 0; i < count; i++) chosen[i] = cots[2 * (start + i)] & 1;
        return;
    }
    for (size_t i = 0, cot = start / length; i < count; cot++)
        for (size_t stop = smaller(count, (cot + 1) * length - start); i < stop; i++)
            chosen[i] = cots[2 * cot] & 1;
}

#define BITS 64
#include "gilboa_template.h"
#undef BITS
#define BITS 128
#include "gilboa_template.h"
#undef BITS
#define BITS 256
#include "gilboa_template.h"
