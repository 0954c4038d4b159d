/* Replay a stretch of a tape: kernel after kernel, on one strip after another.
 *
 * An instruction is a kernel's adapter, the number of its arguments, and for each argument a slot
 * and an offset. The argument is the slot's address for this strip, plus the offset. */
#include <stdlib.h>

#include "common.h"

int hr_replay(const uint64_t *code, size_t length, void **slots, const uint64_t *steps,
              size_t scratch_bytes, size_t strips) {
    void *scratch;
    if (posix_memalign(&scratch, 64, scratch_bytes + 1)) return 0;
    int has_memory = 1;
    for (size_t strip = 0; strip < strips; strip++)
        for (const uint64_t *next = code; has_memory && next < code + length;) {
            hr_adapter kernel = (hr_adapter)next[0];
            size_t count = next[1];
            uintptr_t arguments[count];
            next += 2;
            for (size_t i = 0; i < count; i++, next += 2) {
                size_t slot = next[0];
                arguments[i] = next[1];
                if (slot == HR_SCRATCH) arguments[i] += (uintptr_t)scratch;
                else if (slot == HR_ARGUMENTS) arguments[i] += (uintptr_t)arguments;
                else arguments[i] += (uintptr_t)slots[slot] + strip * steps[slot];
            }
            has_memory = kernel(arguments);
        }
    free(scratch);
    return has_memory;
}
