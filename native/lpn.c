/* Ferret's local linear code: each output gains ten rows of a table, at public random indices. */
#include "common.h"

enum { WEIGHT = 10, INDEX_BITS = 21, INDICES_PER_WORD = 3, WORDS_PER_OUTPUT = 4, STRIP = 128 };

typedef uint64_t Block __attribute__((vector_size(16), aligned(1), may_alias));

void hr_add_rows(void *outputs, size_t n, const void *table, size_t rows, const void *stream) {
    Block *output = outputs;
    const word64 *words = stream;
    for (size_t i = 0; i < n; i++, words += WORDS_PER_OUTPUT) {
        Block sum = output[i];
        UNROLLED for (int j = 0; j < WEIGHT; j++) {
            uint64_t index = words[j / INDICES_PER_WORD] >> j % INDICES_PER_WORD * INDEX_BITS;
            sum ^= ((const Block *)table)[index & (rows - 1)];
        }
        output[i] = sum;
    }
}

/* The stream is drawn a strip at a time, so that it does not push the table out of the cache. */
int hr_add_code(int path, void *outputs, size_t n, const void *table, size_t rows,
                const char *key) {
    uint64_t stream[STRIP * WORDS_PER_OUTPUT];
    for (size_t done = 0; done < n; done += STRIP) {
        if (!hr_aes_ctr(path, stream, sizeof stream, key, 0, done * WORDS_PER_OUTPUT / 2)) return 0;
        hr_add_rows((Block *)outputs + done, smaller(STRIP, n - done), table, rows, stream);
    }
    return 1;
}
