/* Both ways to add a product of BITS-bit words to `out`. Part of matmul.c. */

/* The part of x that starts `offset` words in. */
INLINE Matrix SIZED(skip)(Matrix x, size_t offset) {
    return (Matrix){(const WORD *)x.words + offset, x.next, x.down, x.across};
}

INLINE WORD SIZED(dot)(const WORD *x, size_t x_step, const WORD *y, size_t y_step, size_t n) {
    WORD total = WORD_OF(0);
    if (n >= LONG_ROW && x_step == 1 && y_step == 1)
        for (size_t k = 0; k < n; k++) total = PLUS(total, TIMES(x[k], y[k]));
    else
        for (; n > 0; n--, x += x_step, y += y_step) total = PLUS(total, TIMES(*x, *y));
    return total;
}

INLINE void SIZED(gain)(WORD *sum, WORD term) { *sum = PLUS(*sum, term); }

INLINE void SIZED(direct)(Product product) {
    WORD *restrict out = (WORD *)product.out.words;
    size_t m = product.m, n = product.n, p = product.p, down = product.out.down;
    Matrix a = product.a, b = product.b;
    for (size_t item = 0; item < product.batch; item++, out += product.out.next) {
        const WORD *left = (const WORD *)a.words + item * a.next;
        const WORD *right = (const WORD *)b.words + item * b.next;
        if (b.across == 1 && p >= LONG_ROW) {
            for (size_t i = 0; i < m; i++)
                for (size_t k = 0; k < n; k++) {
                    WORD factor = left[i * a.down + k * a.across];
                    for (size_t j = 0; j < p; j++)
                        SIZED(gain)(out + i * down + j, TIMES(factor, right[k * b.down + j]));
                }
        } else {
            for (size_t k = 0; k < n; k += DOT_CHUNK)
                for (size_t i = 0; i < m; i++)
                    for (size_t j = 0; j < p; j++)
                        SIZED(gain)(out + i * down + j,
                                    SIZED(dot)(left + i * a.down + k * a.across, a.across,
                                               right + k * b.down + j * b.across, b.down,
                                               smaller(DOT_CHUNK, n - k)));
        }
    }
}
ON_EVERY_PATH(SIZED(direct), (Product product), (product))

INLINE void SIZED(put_limbs)(uint64_t *slot, const WORD *word, size_t lanes, int bits) {
    const word64 *whole = (const word64 *)word;
    UNROLLED for (int low = 0; low < BITS; low += bits, slot += lanes) {
        int at = low / 64, shift = low % 64;
        int straddles = shift + bits > 64 && at + 1 < BITS / 64;
        uint64_t above = straddles ? whole[at + 1] << (64 - shift) : 0;
        *slot = (whole[at] >> shift | above) & UINT64_MAX >> (64 - bits);
    }
}

/* Copies `used` columns of x into a panel with room for `lanes`, and zeroes the spare ones. */
INLINE void SIZED(fill_limbs)(uint64_t *restrict panel, Matrix x, size_t depth, size_t used,
                              size_t lanes, int bits) {
    const WORD *words = x.words;
    size_t step = (BITS + bits - 1) / bits * lanes;
    if (used < lanes) memset(panel, 0, depth * step * sizeof *panel);
    if (x.across == 1 && used >= LONG_ROW) { /* read in the order of storage */
        for (size_t k = 0; k < depth; k++)
            for (size_t j = 0; j < used; j++)
                SIZED(put_limbs)(panel + k * step + j, words + k * x.down + j, lanes, bits);
    } else {
        for (size_t j = 0; j < used; j++)
            for (size_t k = 0; k < depth; k++)
                SIZED(put_limbs)(panel + k * step + j, words + k * x.down + j * x.across, lanes,
                                 bits);
    }
}

/* Each size of limb gets a loop of its own, with constant shifts. */
INLINE void SIZED(fill_panel)(uint64_t *panel, Matrix x, size_t depth, size_t used, size_t lanes,
                              size_t bits) {
    if (BITS == 64 || bits == 64) SIZED(fill_limbs)(panel, x, depth, used, lanes, 64);
    else if (BITS == 128 || bits == IFMA_BITS)
        SIZED(fill_limbs)(panel, x, depth, used, lanes, IFMA_BITS);
    else SIZED(fill_limbs)(panel, x, depth, used, lanes, AVX2_BITS);
}

/* Adds (m, depth) @ (depth, columns), a block small enough for the panels, to rows of p words. */
INLINE void SIZED(add_block)(WORD *restrict out, Matrix a, Matrix b, size_t m, size_t depth,
                             size_t columns, size_t p, const Tile *tile, uint64_t *panels) {
    size_t tall = tile->rows, wide = tile->columns, line = depth * tile->limbs;
    uint64_t *a_panel = panels, *b_panels = panels + tall * line;
    _Alignas(64) WORD sums[MAX_TILE_BYTES / sizeof(WORD)];

    for (size_t j = 0; j < columns; j += wide)
        SIZED(fill_panel)(b_panels + j * line, SIZED(skip)(b, j * b.across), depth,
                          smaller(wide, columns - j), wide, tile->limb_bits);
    for (size_t i = 0; i < m; i += tall) {
        size_t rows = smaller(tall, m - i);
        Matrix strip = transposed(SIZED(skip)(a, i * a.down));
        SIZED(fill_panel)(a_panel, strip, depth, rows, tall, tile->limb_bits);
        for (size_t j = 0; j < columns; j += wide) {
            size_t used = smaller(wide, columns - j);
            tile->multiply(sums, a_panel, b_panels + j * line, depth);
            for (size_t r = 0; r < rows; r++)
                for (size_t c = 0; c < used; c++)
                    SIZED(gain)(out + (i + r) * p + j + c, sums[r * wide + c]);
        }
    }
}

INLINE void SIZED(blocked)(Product product, const Tile *tile, uint64_t *panels) {
    WORD *out = (WORD *)product.out.words;
    size_t m = product.m, n = product.n, p = product.p, block = block_columns(tile);
    Matrix a = product.a, b = product.b;
    for (size_t item = 0; item < product.batch; item++, out += product.out.next)
        for (size_t j = 0; j < p; j += block)
            for (size_t k = 0; k < n; k += MAX_DEPTH)
                SIZED(add_block)(out + j, SIZED(skip)(a, item * a.next + k * a.across),
                                 SIZED(skip)(b, item * b.next + k * b.down + j * b.across), m,
                                 smaller(MAX_DEPTH, n - k), smaller(block, p - j),
                                 product.out.down, tile, panels);
}
ON_EVERY_PATH(SIZED(blocked), (Product product, const Tile *tile, uint64_t *panels),
              (product, tile, panels))
