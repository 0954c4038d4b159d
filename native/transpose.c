/* Bit slicing: from words to planes that each hold one bit of every word, and back.
 *
 * The work is transposing squares of 64 by 64 bits. LANES squares lie side by side and take the
 * same steps, so that the compiler gives each a lane of a vector register. A wider word is
 * treated 64 bits at a time. */
#include "common.h"

enum { LANES = 8, GROUP = 64 * LANES };

/* Before transposing, [r][lane] is word 64 * lane + r. After it, row r is GROUP bits of plane r. */
typedef uint64_t Squares[64][LANES];

/* In every block of side 2 * half, swaps the two quarters that lie off the diagonal. */
INLINE void swap_quarters(Squares squares, int half, uint64_t mask) {
    for (int block = 0; block < 64; block += 2 * half)
        for (int r = block; r < block + half; r++) {
            uint64_t *restrict upper = squares[r], *restrict lower = squares[r + half];
            _Pragma("GCC unroll 1") for (int lane = 0; lane < LANES; lane++) {
                uint64_t difference = (upper[lane] >> half ^ lower[lane]) & mask;
                upper[lane] ^= difference << half;
                lower[lane] ^= difference;
            }
        }
}

INLINE void transpose(Squares squares) {
    swap_quarters(squares, 32, 0x00000000ffffffff);
    swap_quarters(squares, 16, 0x0000ffff0000ffff);
    swap_quarters(squares, 8, 0x00ff00ff00ff00ff);
    swap_quarters(squares, 4, 0x0f0f0f0f0f0f0f0f);
    swap_quarters(squares, 2, 0x3333333333333333);
    swap_quarters(squares, 1, 0x5555555555555555);
}

/* Copies a group's part of a plane. The usual, whole size is a constant and needs no call. */
INLINE void copy_bits(void *to, const void *from, size_t count) {
    if (count == GROUP) memcpy(to, from, GROUP / 8);
    else memcpy(to, from, (count + 7) / 8);
}

INLINE void load_words(Squares squares, const uint8_t *word, size_t word_bytes, size_t count) {
    memset(squares, 0, sizeof(Squares));
    for (size_t i = 0; i < count; i++, word += word_bytes)
        squares[i % 64][i / 64] = word_bytes == 1 ? *word : *(const word64 *)word;
}

/* The same for a whole group, in an order that lets the compiler store a vector at a time. */
INLINE void load_group(Squares squares, const uint8_t *words, size_t word_bytes) {
    for (size_t r = 0; r < 64; r++)
        UNROLLED for (size_t lane = 0; lane < LANES; lane++)
            squares[r][lane] = *(const word64 *)(words + (64 * lane + r) * word_bytes);
}

INLINE void words_to_planes(uint8_t *planes, const uint8_t *words, size_t word_bytes, size_t width,
                            size_t n) {
    _Alignas(64) Squares squares;
    for (size_t start = 0; start < n; start += GROUP)
        for (size_t low = 0; low < width; low += 64) {
            size_t count = smaller(GROUP, n - start);
            const uint8_t *word = words + start * word_bytes + low / 8;
            if (count == GROUP && word_bytes == 8) load_group(squares, word, 8);
            else if (count == GROUP && word_bytes == 16) load_group(squares, word, 16);
            else if (count == GROUP && word_bytes == 32) load_group(squares, word, 32);
            else load_words(squares, word, word_bytes, count);
            transpose(squares);
            for (size_t r = 0; r < smaller(64, width - low); r++)
                copy_bits(planes + (low + r) * ((n + 7) / 8) + start / 8, squares[r], count);
        }
}
ON_EVERY_PATH(words_to_planes,
              (void *planes, const void *words, size_t word_bytes, size_t width, size_t n),
              (planes, words, word_bytes, width, n))

INLINE void planes_to_words(uint8_t *words, const uint8_t *planes, size_t word_bytes, size_t width,
                            size_t n) {
    _Alignas(64) Squares squares;
    for (size_t start = 0; start < n; start += GROUP)
        for (size_t low = 0; low < 8 * word_bytes; low += 64) {
            size_t count = smaller(GROUP, n - start);
            uint8_t *word = words + start * word_bytes + low / 8;
            memset(squares, 0, sizeof squares);
            for (size_t r = 0; r < 64 && low + r < width; r++)
                copy_bits(squares[r], planes + (low + r) * ((n + 7) / 8) + start / 8, count);
            transpose(squares);
            for (size_t lane = 0; 64 * lane < count; lane++)
                for (size_t r = 0; r < smaller(64, count - 64 * lane); r++, word += word_bytes) {
                    if (word_bytes == 1) *word = squares[r][lane];
                    else *(word64 *)word = squares[r][lane];
                }
        }
}
ON_EVERY_PATH(planes_to_words,
              (void *words, const void *planes, size_t word_bytes, size_t width, size_t n),
              (words, planes, word_bytes, width, n))
