/* How words are cut into limbs and laid out in panels, and how a Tile is put together. */
#ifndef HR_PANELS_H
#define HR_PANELS_H
#include "tiles.h"

/* A cut is the bits of a limb, of which the top one takes all that remain, but for LOW_BIT. */
enum {
    LOW_BIT = 1, /* one limb: all ones if the word is odd, and else zero */
    WIDE_CUT = 51, /* leaves IFMA the room for a sum of two limbs; the top one of five has 52 */
    FOLDED = 26, /* five limbs in four places: the halves of these are (0), (1, 0), (2), (3, 4) */
};

#define LIMBS_OF(bits, cut) \
    ((int)(cut) == LOW_BIT ? 1 : (int)(cut) == FOLDED ? 4 : ((bits) + (cut) - 2) / (cut))

INLINE uint64_t plain_limb(const word64 *word, int bits, int cut, int s) {
    int at = s * cut / 64, shift = s * cut % 64, is_top = (s + 1) * cut + 1 >= bits;
    int straddles = shift + cut > 64 && at + 1 < bits / 64;
    uint64_t limb = word[at] >> shift | (straddles ? word[at + 1] << (64 - shift) : 0);
    return is_top ? limb : limb & UINT64_MAX >> (64 - cut);
}

INLINE uint64_t limb_of(const word64 *word, int bits, int cut, int s) {
    if (cut == LOW_BIT) return -(*word & 1);
    uint64_t limb = plain_limb(word, bits, cut, s);
    if (cut == FOLDED && s % 2) limb |= plain_limb(word, bits, cut, s == 1 ? 0 : 4) << 32;
    return limb;
}

/* A word's limbs go to places that are `apart`. */
INLINE void cut_word(uint64_t *out, size_t apart, const word64 *word, int bits, int cut) {
    int limbs = LIMBS_OF(bits, cut);
    UNROLLED for (int s = 0; s < limbs; s++) out[s * apart] = limb_of(word, bits, cut, s);
}

/* n words in a row go to n places in a row. */
INLINE void cut_row(uint64_t *restrict out, size_t apart, const word64 *words, size_t n, int bits,
                    int cut) {
    _Pragma("GCC ivdep") for (size_t i = 0; i < n; i++)
        cut_word(out + i, apart, words + i * (bits / 64), bits, cut);
}

/* The same for words that lie `step` apart. */
INLINE void cut_spaced(uint64_t *restrict out, size_t apart, const word64 *words, size_t step,
                       size_t n, int bits, int cut) {
    for (; n > 0; n--, words += step * (bits / 64)) {
        cut_word(out++, apart, words, bits, cut);
        __asm__("" : "+r"(words)); /* Vectors would make this no faster, and slow to compile. */
    }
}

INLINE void fill_a(uint64_t *panel, Matrix x, size_t used, size_t depth, size_t rows, int bits,
                   int cut) {
    size_t limbs = LIMBS_OF(bits, cut);
    for (size_t i = 0; i < used; i++) {
        const word64 *row = from_entry(x, bits / 8, 0, i, 0).words;
        if (x.across == 1) cut_row(panel + i * limbs * LINE, LINE, row, depth, bits, cut);
        else cut_spaced(panel + i * limbs * LINE, LINE, row, x.across, depth, bits, cut);
    }
    for (size_t line = 0; line < rows * limbs; line++) {
        if (line >= used * limbs) memset(panel + line * LINE, 0, depth * 8);
        panel[line * LINE + depth] = 0;
    }
}

INLINE void fill_b(uint64_t *panels, Matrix x, size_t depth, size_t used, size_t columns, int bits,
                   int cut) {
    size_t step = LIMBS_OF(bits, cut) * columns, size = rounded_up(depth, 2) * step;
    size_t whole = used / columns, rest = used % columns;
    if (rest) memset(panels + whole * size, 0, size * 8);
    for (size_t start = 0; start < depth; start += 8) /* eight lines of x at a time stay cached */
        for (size_t j = 0; j * columns < used; j++)
            for (size_t k = start; k < smaller(start + 8, depth); k++) {
                uint64_t *out = panels + j * size + k * step;
                const word64 *words = from_entry(x, bits / 8, 0, k, j * columns).words;
                size_t n = j < whole ? columns : rest;
                if (j < whole && x.across == 1) cut_row(out, columns, words, columns, bits, cut);
                else cut_spaced(out, columns, words, x.across, n, bits, cut);
            }
    if (depth % 2)
        for (size_t j = 0; j < whole; j++) memset(panels + j * size + depth * step, 0, step * 8);
}

/* Defines the Tile `name`, whose `multiply` is the statement `sums`. */
#define TILE(name, target, bits, rows, columns, a_cut, b_cut, paired, sums)                      \
    _Static_assert(rows * columns * bits / 8 <= MAX_TILE_BYTES, "too large a tile");             \
    target static void name##_a(uint64_t *panel, Matrix x, size_t used, size_t depth) {          \
        fill_a(panel, x, used, depth, rows, bits, a_cut);                                        \
    }                                                                                            \
    target static void name##_b(uint64_t *panels, Matrix x, size_t depth, size_t used) {         \
        fill_b(panels, x, depth, used, columns, bits, b_cut);                                    \
    }                                                                                            \
    target static void name##_add(void *out, size_t down, const uint64_t *a, const uint64_t *b,  \
                                  size_t depth) {                                                \
        sums;                                                                                    \
    }                                                                                            \
    static const Tile name = {                                                                   \
        rows, columns, LIMBS_OF(bits, a_cut), LIMBS_OF(bits, b_cut), paired,                     \
        name##_a, name##_b, name##_add,                                                          \
    }

/* Adds to `lanes` words in a row. Limb s of each is a lane of sums[s], with its carries still in
 * it. A macro, because it serves vectors of every length. */
#define ADD_LIMBS(out, sums, limbs, bits, cut)                                                   \
    do {                                                                                         \
        __typeof__(*(sums) + 0) whole[4] = {{0}};                                                \
        UNROLLED for (int s = 0; s < (limbs); s++) {                                             \
            int at = s * (cut) / 64, shift = s * (cut) % 64;                                     \
            if (s + 1 < (limbs)) {                                                               \
                (sums)[s + 1] += (sums)[s] >> (cut) % 64;                                        \
                (sums)[s] &= UINT64_MAX >> (64 - (cut));                                         \
            }                                                                                    \
            whole[at] |= (sums)[s] << shift;                                                     \
            if (shift && at < 3) whole[at + 1] |= (sums)[s] >> (64 - shift);                     \
        }                                                                                        \
        add_words(out, (const word64 *)whole, sizeof *whole / 8, bits);                          \
    } while (0)

/* The addends are stored as [64 bits][lane]. */
INLINE void add_words(void *restrict out, const word64 *restrict x, int lanes, int bits) {
    __asm__("" : "+r"(x) : : "memory"); /* or gcc takes each lane out of its register by itself */
    word256 *widest = out;
    for (int j = 0; j < lanes; j++, x++) {
        if (bits == 64) ((word64 *)out)[j] += *x;
        else if (bits == 128) ((word128 *)out)[j] += (u128)x[lanes] << 64 | *x;
        else widest[j] = plus256(widest[j], (word256){{*x, x[lanes], x[2 * lanes], x[3 * lanes]}});
    }
}

INLINE void *entry(void *out, size_t down, int i, int j, int bits) {
    return (char *)out + (i * down + j) * (bits / 8);
}

typedef uint64_t One __attribute__((vector_size(8), may_alias));
typedef uint64_t Two __attribute__((vector_size(16), may_alias));
typedef uint64_t Four __attribute__((vector_size(32), may_alias));
typedef uint64_t Eight __attribute__((vector_size(64), may_alias));

#endif
