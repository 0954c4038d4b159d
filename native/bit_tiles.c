/* Tiles for a matrix of bits times one of words. A bit is a mask, so nothing is multiplied, and
 * nothing branches on it. The limbs of a wide word have room for the carries of all its sums. */
#include "panels.h"

#define CUT(bits) (bits == 64 ? 64 : WIDE_CUT)

/* `gain` adds a limb to a sum under a mask. `vectors` of the type V make a row of the tile. */
#define BIT_TILE(name, target, V, gain, bits, rows, vectors)                                     \
    target INLINE void name##_sums(void *out, size_t down, const uint64_t *a, const V *b,        \
                                   size_t depth) {                                               \
        enum { LIMBS = LIMBS_OF(bits, CUT(bits)), LANES = sizeof(V) / 8 };                       \
        V sums[rows][vectors][LIMBS] = {{{{0}}}};                                                \
        for (; depth > 0; depth--, a++, b += LIMBS * vectors)                                    \
            UNROLLED for (int i = 0; i < rows; i++)                                              \
                UNROLLED for (int j = 0; j < vectors; j++)                                       \
                    UNROLLED for (int s = 0; s < LIMBS; s++)                                     \
                        gain(sums[i][j][s], a[i * LINE], b[s * vectors + j]);                    \
        UNROLLED for (int i = 0; i < rows; i++)                                                  \
            UNROLLED for (int j = 0; j < vectors; j++)                                           \
                ADD_LIMBS(entry(out, down, i, LANES * j, bits), sums[i][j], LIMBS, bits,         \
                          CUT(bits));                                                            \
    }                                                                                            \
    TILE(name, target, bits, rows, sizeof(V) / 8 * vectors, LOW_BIT, CUT(bits), 0,               \
         name##_sums(out, down, a, (const V *)b, depth))

#define AND_GAIN(sum, mask, x) sum += mask & x
BIT_TILE(PORTABLE64, , Two, AND_GAIN, 64, 4, 2);
BIT_TILE(PORTABLE128, , Two, AND_GAIN, 128, 2, 1);
BIT_TILE(PORTABLE256, , Two, AND_GAIN, 256, 2, 1);

#ifdef __x86_64__
BIT_TILE(AVX2_64, TARGET_AVX2, Four, AND_GAIN, 64, 4, 2);
BIT_TILE(AVX2_128, TARGET_AVX2, Four, AND_GAIN, 128, 4, 1);
BIT_TILE(AVX2_256, TARGET_AVX2, Four, AND_GAIN, 256, 2, 1);

#define MASKED_GAIN(sum, mask, x)                                                              \
    sum = (Eight)_mm512_mask_add_epi64((__m512i)sum, *(const __mmask8 *)&mask, (__m512i)sum,   \
                                       (__m512i)x)
BIT_TILE(AVX512_64, TARGET_AVX512, Eight, MASKED_GAIN, 64, 8, 2);
BIT_TILE(AVX512_128, TARGET_AVX512, Eight, MASKED_GAIN, 128, 8, 1);
BIT_TILE(AVX512_256, TARGET_AVX512, Eight, MASKED_GAIN, 256, 5, 1);
#endif

const Tile *hr_bit_tile(int path, size_t word_bytes) {
#ifdef __x86_64__
    if (path >= HR_AVX512) return FOR_SIZE(&AVX512_, word_bytes);
    if (path >= HR_AVX2) return FOR_SIZE(&AVX2_, word_bytes);
#endif
    (void)path;
    return FOR_SIZE(&PORTABLE, word_bytes);
}
