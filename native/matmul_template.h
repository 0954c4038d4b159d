/* Both ways to add a product of BITS-bit words to `out`. Part of matmul.c. */

INLINE Matrix SIZED(from)(Matrix x, size_t t, size_t i, size_t j) {
    return from_entry(x, sizeof(WORD), t, i, j);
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

/* Adds x[k][j] x[k + 1][j], for all even k, to each column's term. */
INLINE void SIZED(add_pairs)(WORD *restrict terms, Matrix x, size_t depth, size_t columns) {
    const WORD *words = x.words;
    if (x.down == 1)
        for (size_t j = 0; j < columns; j++, words += x.across)
            SIZED(gain)(terms + j, SIZED(dot)(words, 2, words + 1, 2, depth / 2));
    else /* and then `across` is 1 */
        for (size_t k = 0; k + 1 < depth; k += 2, words += 2 * x.down)
            for (size_t j = 0; j < columns; j++)
                SIZED(gain)(terms + j, TIMES(words[j], words[x.down + j]));
}

/* Adds the product of one panel of A with a block's panels of B to `rows` by `columns` words. */
INLINE void SIZED(add_strip)(Matrix result, size_t rows, size_t columns, const Tile *tile,
                             const uint64_t *a, const uint64_t *b, size_t depth) {
    WORD *out = (WORD *)result.words;
    size_t wide = tile->columns;
    for (size_t j = 0; j < columns; j += wide, b += wide * depth * tile->b_limbs) {
        size_t used = smaller(wide, columns - j);
        if (rows == tile->rows && used == wide) {
            tile->multiply(out + j, result.down, a, b, depth);
            continue;
        }
        _Alignas(64) WORD edge[MAX_TILE_BYTES / sizeof(WORD)];
        memset(edge, 0, tile->rows * wide * sizeof(WORD));
        tile->multiply(edge, wide, a, b, depth);
        for (size_t r = 0; r < rows; r++)
            for (size_t c = 0; c < used; c++)
                SIZED(gain)(out + r * result.down + j + c, edge[r * wide + c]);
    }
}

/* Of one matrix of at most BLOCK_ROWS rows, and one block deep. */
INLINE void SIZED(add_layer)(Product x, Blocks blocks) {
    const Tile *tile = blocks.tile;
    for (size_t j = 0; j < x.p; j += blocks.columns) {
        size_t columns = smaller(blocks.columns, x.p - j);
        Matrix b = SIZED(from)(x.b, 0, 0, j);
        tile->fill_b(blocks.b_panels, b, x.n, columns);
        if (tile->paired) SIZED(add_pairs)((WORD *)blocks.column_terms + j, b, x.n, columns);
        for (size_t i = 0; i < x.m; i += tile->rows) {
            size_t rows = smaller(tile->rows, x.m - i);
            uint64_t *panel = blocks.a_panels + (x.p > blocks.columns) * i * tile->a_limbs * LINE;
            Matrix a = SIZED(from)(x.a, 0, i, 0);
            if (j == 0) tile->fill_a(panel, a, rows, x.n);
            if (j == 0 && tile->paired)
                SIZED(add_pairs)((WORD *)blocks.row_terms + i, transposed(a), x.n, rows);
            SIZED(add_strip)(SIZED(from)(x.out, 0, i, j), rows, columns, tile, panel,
                             blocks.b_panels, rounded_up(x.n, 2));
        }
    }
}

INLINE void SIZED(subtract_terms)(WORD *restrict out, size_t down, const WORD *of_rows, size_t m,
                                  const WORD *of_columns, size_t p) {
    for (size_t i = 0; i < m; i++, out += down)
        for (size_t j = 0; j < p; j++) out[j] = MINUS(out[j], PLUS(of_rows[i], of_columns[j]));
}

INLINE void SIZED(blocked)(Product x, Blocks blocks) {
    for (size_t t = 0; t < x.batch; t++)
        for (size_t i = 0; i < x.m; i += BLOCK_ROWS) {
            Matrix out = SIZED(from)(x.out, t, i, 0);
            size_t m = smaller(BLOCK_ROWS, x.m - i);
            memset(blocks.row_terms, 0, m * sizeof(WORD));
            memset(blocks.column_terms, 0, x.p * sizeof(WORD));
            for (size_t k = 0; k < x.n; k += blocks.depth) {
                Matrix a = SIZED(from)(x.a, t, i, k), b = SIZED(from)(x.b, t, k, 0);
                size_t n = smaller(blocks.depth, x.n - k);
                SIZED(add_layer)((Product){out, a, b, 1, m, n, x.p, x.low_bits}, blocks);
            }
            if (blocks.tile->paired)
                SIZED(subtract_terms)((WORD *)out.words, out.down, blocks.row_terms, m,
                                      blocks.column_terms, x.p);
        }
}
ON_EVERY_PATH(SIZED(blocked), (Product x, Blocks blocks), (x, blocks))
