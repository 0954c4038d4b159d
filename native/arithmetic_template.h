/* Fused steps and sums on words of BITS bits. Part of arithmetic.c. */

#if BITS < 256 /* products.c has the widest */
INLINE void SIZED(cross_terms)(WORD *restrict out, const WORD *x0, const WORD *x1, const WORD *y0,
                               const WORD *y1, size_t n) {
    for (size_t i = 0; i < n; i++)
        out[i] = PLUS(TIMES(x0[i], PLUS(y0[i], y1[i])), TIMES(x1[i], y0[i]));
}
ON_EVERY_PATH(SIZED(cross_terms),
              (void *out, const void *x0, const void *x1, const void *y0, const void *y1, size_t n),
              (out, x0, x1, y0, y1, n))
#endif

INLINE void SIZED(signed_sum)(WORD *restrict out, void **terms, size_t added, size_t count,
                              size_t n) {
    for (size_t start = 0; start < n; start += SUM_CHUNK) {
        size_t end = smaller(start + SUM_CHUNK, n);
        memset(out + start, 0, (end - start) * sizeof(WORD));
        for (size_t t = 0; t < count; t++) {
            const WORD *term = terms[t];
            if (t < added)
                for (size_t i = start; i < end; i++) out[i] = PLUS(out[i], term[i]);
            else
                for (size_t i = start; i < end; i++) out[i] = MINUS(out[i], term[i]);
        }
    }
}
ON_EVERY_PATH(SIZED(signed_sum), (void *out, void **terms, size_t added, size_t count, size_t n),
              (out, terms, added, count, n))

INLINE void SIZED(sum_axis)(WORD *restrict out, const WORD *x, size_t outer, size_t n,
                            size_t inner) {
    for (; outer > 0; outer--, out += inner, x += n * inner) {
        if (inner == 1) {
            WORD total = WORD_OF(0);
            for (size_t k = 0; k < n; k++) total = PLUS(total, x[k]);
            *out = total;
        } else {
            memset(out, 0, inner * sizeof(WORD));
            for (size_t k = 0; k < n; k++)
                for (size_t i = 0; i < inner; i++) out[i] = PLUS(out[i], x[k * inner + i]);
        }
    }
}
ON_EVERY_PATH(SIZED(sum_axis), (void *out, const void *x, size_t outer, size_t n, size_t inner),
              (out, x, outer, n, inner))

void SIZED(hr_running_sums)(void *sums, const void *terms, size_t outer, size_t n, size_t inner) {
    WORD *restrict out = sums;
    const WORD *x = terms;
    for (; outer > 0 && n > 0; outer--, out += n * inner, x += n * inner) {
        WORD total = WORD_OF(0);
        if (inner == 1) {
            for (size_t k = 0; k < n; k++) out[k] = total = PLUS(total, x[k]);
        } else {
            memcpy(out, x, inner * sizeof(WORD));
            for (size_t i = inner; i < n * inner; i++) out[i] = PLUS(out[i - inner], x[i]);
        }
    }
}
