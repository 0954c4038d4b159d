/* AES under public keys, as oblivious transfer uses it: the hash from COTs to pads, and the levels
 * of GGM trees. engine/ring/blocks.py states both in numpy, which is their portable path. */
#include "aes.h"

#ifdef __x86_64__
#define BITS 128
#define TARGET TARGET_AVX2
#define REPEAT(low, high) _mm_set_epi64x(high, low)
#define BLOCK_NUMBERS _mm_setzero_si128()
#include "blocks_template.h"

#define BITS 256
#define TARGET TARGET_VAES
#define REPEAT(low, high) _mm256_set_epi64x(high, low, high, low)
#define BLOCK_NUMBERS _mm256_set_epi64x(0, 1, 0, 0)
#include "blocks_template.h"

#define WITH_AES(f, arguments)                 \
    if (path == HR_PORTABLE) return 0;         \
    if (path >= HR_VAES) f##256 arguments;     \
    else f##128 arguments;                     \
    return 1
#else
#define WITH_AES(f, arguments) return 0
#endif

int hr_hash_blocks(int path, void *pads, size_t pad_bytes, const void *blocks, size_t n,
                   const void *offset, const char *key, uint64_t index) {
    WITH_AES(hash_blocks, (pads, pad_bytes, blocks, n, offset, key, index));
}

int hr_grow_level(int path, void *nodes, void *sums, size_t trees, size_t leaves, size_t parents,
                  const char *keys) {
    WITH_AES(grow_level, (nodes, sums, trees, leaves, parents, keys));
}
