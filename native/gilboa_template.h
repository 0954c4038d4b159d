/* The loops of gilboa.c, for words of BITS bits. */

INLINE void SIZED(offer)(uint8_t *message, WORD *restrict shares, const WORD *m0, const WORD *m1,
                         const WORD *values, size_t width, size_t n) {
    WORD corrections[STRIP];
    memset(shares, 0, n * sizeof(WORD));
    for (size_t bit = 0; bit < width; bit++, m0 += n, m1 += n) {
        size_t bits = width - bit;
        for (size_t start = 0; start < n; start += STRIP) {
            size_t count = smaller(STRIP, n - start);
            for (size_t i = 0, at = start; i < count; i++, at++) {
                corrections[i] = MINUS(PLUS(values[at], m0[at]), m1[at]);
                shares[at] = MINUS(shares[at], RAISED(m0[at], bit));
            }
            hr_pack_rows(message, corrections, count, sizeof(WORD), bits);
            message += (count * bits + 7) / 8;
        }
    }
}
ON_EVERY_PATH(SIZED(offer),
              (void *message, void *shares, const void *m0, const void *m1, const void *values,
               size_t width, size_t n),
              (message, shares, m0, m1, values, width, n))

INLINE void SIZED(accept)(WORD *restrict factors, WORD *restrict shares, const uint8_t *message,
                          const WORD *pads, const word64 *cots, size_t width, size_t elements,
                          size_t length) {
    size_t n = elements * length;
    WORD corrections[STRIP];
    word64 chosen[STRIP];
    memset(factors, 0, elements * sizeof(WORD));
    memset(shares, 0, n * sizeof(WORD));
    for (size_t bit = 0; bit < width; bit++, pads += n, cots += 2 * elements) {
        size_t bits = width - bit;
        for (size_t e = 0; e < elements; e++)
            ((word64 *)(factors + e))[bit / 64] |= (cots[2 * e] & 1) << bit % 64;
        for (size_t start = 0; start < n; start += STRIP) {
            size_t count = smaller(STRIP, n - start);
            hr_unpack_rows(corrections, message, count, sizeof(WORD), bits);
            message += (count * bits + 7) / 8;
            spread_choices(chosen, cots, start, count, length);
            for (size_t i = 0, at = start; i < count; i++, at++) {
                WORD term = PLUS(pads[at], MASKED(corrections[i], chosen[i]));
                shares[at] = PLUS(shares[at], RAISED(term, bit));
            }
        }
    }
}
ON_EVERY_PATH(SIZED(accept),
              (void *factors, void *shares, const void *message, const void *pads, const void *cots,
               size_t width, size_t elements, size_t length),
              (factors, shares, message, pads, cots, width, elements, length))
