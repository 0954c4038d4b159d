/* Replay stretches of tapes: kernel after kernel, on one strip after another.
 *
 * An instruction is a kernel's adapter, the number of its arguments, and for each argument a slot
 * and an offset. The argument is the slot's address for this strip, plus the offset. */
#include <stdlib.h>

#include "common.h"

static int replay_strip(const hr_stretch *stretch, size_t strip, void *scratch) {
    for (const uint64_t *next = stretch->code; next < stretch->code + stretch->length;) {
        hr_adapter kernel = (hr_adapter)next[0];
        size_t count = next[1];
        uintptr_t arguments[count];
        next += 2;
        for (size_t i = 0; i < count; i++, next += 2) {
            size_t slot = next[0];
            arguments[i] = next[1];
            if (slot == HR_SCRATCH) arguments[i] += (uintptr_t)scratch;
            else if (slot == HR_ARGUMENTS) arguments[i] += (uintptr_t)arguments;
            else arguments[i] += (uintptr_t)stretch->slots[slot] + strip * stretch->steps[slot];
        }
        if (!kernel(arguments)) return 0;
    }
    return 1;
}

int hr_replay(const hr_stretch *stretches, size_t count) {
    size_t most = 1;
    for (size_t i = 0; i < count; i++)
        if (stretches[i].scratch_bytes > most) most = stretches[i].scratch_bytes;
    void *scratch;
    if (posix_memalign(&scratch, 64, most)) return 0;
    int has_memory = 1;
    for (size_t i = 0; i < count; i++)
        for (size_t strip = 0; has_memory && strip < stretches[i].strips; strip++)
            has_memory = replay_strip(stretches + i, strip, scratch);
    free(scratch);
    return has_memory;
}
