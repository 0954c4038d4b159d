/* Waksman's permutation network, for any number of rows. engine/ring/waksman.py describes it. */
#include "words.h"

typedef uint32_t Row __attribute__((aligned(1), may_alias));
#define UNROUTED UINT32_MAX

INLINE size_t switches(size_t n) {
    if (n < 2) return 0;
    int levels = 64 - __builtin_clzll(n - 1);
    return n * levels - ((size_t)1 << levels) + 1;
}

/* The looping algorithm. An output that comes through the upper half sends its source's partner
 * through the lower half, so the partner of the output where that one ends is again served by the
 * upper half. Such chains settle both outer layers, and leave an order for each half. */
static void route(uint8_t *settings, Row *order, Row *inner, Row *inverse, size_t n) {
    if (n == 2) settings[0] = order[0];
    if (n <= 2) return;
    size_t lower = n / 2, upper = n - lower;
    uint8_t *lower_settings = settings + lower + switches(upper);
    uint8_t *exits = lower_settings + switches(lower);
    for (size_t j = 0; j < n; j++) inverse[order[j]] = j, inner[j] = UNROUTED;
    for (size_t first = upper; first--;) /* The last output of the upper half has no switch. */
        for (size_t output = first, exit = first; inner[exit] == UNROUTED;) {
            size_t source = order[output], entry = source >= upper ? source - upper : source;
            inner[exit] = entry;
            if (exit < upper - 1) exits[exit] = output >= upper;
            if (entry == lower) break; /* the odd row, which has no partner */
            settings[entry] = source >= upper;
            size_t partner = inverse[source >= upper ? entry : entry + upper];
            exit = partner >= upper ? partner - upper : partner;
            inner[upper + exit] = entry;
            output = partner >= upper ? exit : exit + upper;
        }
    route(settings + lower, inner, order, inverse, upper);
    route(lower_settings, inner + upper, order + upper, inverse, lower);
}

void hr_route(void *settings, void *orders, void *scratch, size_t tables, size_t n) {
    for (size_t table = 0; table < tables; table++)
        route((uint8_t *)settings + table * switches(n), (Row *)orders + table * n, scratch,
              (Row *)scratch + n, n);
}

/* A stretch of the switches: pass over `skip` of them, and then work through `left`. */
typedef struct {
    size_t skip, left, word_bytes, row_bytes;
    const uint8_t *settings, *addends;
    uint8_t *gaps;
} Walk;

#define PASS_SWITCH(name)                                                          \
    INLINE void name(Walk *walk, uint8_t *upper, uint8_t *lower) {                 \
        WORD *first = (WORD *)upper, *second = (WORD *)lower;                      \
        WORD *gaps = (WORD *)walk->gaps;                                           \
        const WORD *addends = (const WORD *)walk->addends;                         \
        uint64_t swaps = *walk->settings++ & 1;                                    \
        for (size_t i = 0, n = walk->row_bytes / sizeof(WORD); i < n; i++) {       \
            WORD x = first[i], y = second[i], gap = MINUS(y, x);                   \
            WORD moved = PLUS(MASKED(gap, swaps), addends[i]);                     \
            gaps[i] = gap, first[i] = PLUS(x, moved), second[i] = MINUS(y, moved); \
        }                                                                          \
        walk->addends += walk->row_bytes;                                          \
        walk->gaps += walk->row_bytes;                                             \
    }
#define BITS 64
PASS_SWITCH(pass_switch64)
#undef BITS
#define BITS 128
PASS_SWITCH(pass_switch128)
#undef BITS
#define BITS 256
PASS_SWITCH(pass_switch256)

static void pass_layer(Walk *walk, uint8_t *upper, uint8_t *lower, size_t count) {
    size_t start = smaller(walk->skip, count), stop = smaller(count, start + walk->left);
    walk->skip -= start;
    walk->left -= stop - start;
    for (size_t at = start * walk->row_bytes; start < stop; start++, at += walk->row_bytes)
        if (walk->word_bytes == 8) pass_switch64(walk, upper + at, lower + at);
        else if (walk->word_bytes == 16) pass_switch128(walk, upper + at, lower + at);
        else pass_switch256(walk, upper + at, lower + at);
}

static void pass_network(Walk *walk, uint8_t *rows, size_t n) {
    if (!walk->left || walk->skip >= switches(n)) {
        walk->skip -= smaller(walk->skip, switches(n));
        return;
    }
    size_t lower = n / 2, upper = n - lower;
    uint8_t *lower_rows = rows + upper * walk->row_bytes;
    pass_layer(walk, rows, lower_rows, lower);
    pass_network(walk, rows, upper);
    pass_network(walk, lower_rows, lower);
    pass_layer(walk, rows, lower_rows, upper - 1);
}

void hr_pass_switches(void *gaps, void *tables, size_t n, size_t columns, size_t word_bytes,
                      const void *settings, const void *addends, size_t first, size_t count) {
    Walk walk = {first, count, word_bytes, columns * word_bytes, settings, addends, gaps};
    for (uint8_t *rows = tables; walk.left; rows += n * walk.row_bytes)
        pass_network(&walk, rows, n);
}
