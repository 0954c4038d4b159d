/* The loop of hr_rescale, on vectors of LANES residues. NAMED(f) is f for such vectors. */
#define VECTOR NAMED(vector)
#define AT(pointer) (*(VECTOR *)(pointer))

/* A strip of each prime's residues gives `places` - 2 strips of words, the top bits of x / q. By
 * the Chinese remainder theorem, that is the sum of (x * inverse mod p) / p, modulo 1. */
TARGET INLINE void NAMED(divide_to)(int places, word64 *out, const word64 *x, const hr_basis *basis,
                                    const constant *inverses, const uint64_t *reciprocals,
                                    const uint64_t *half) {
    reciprocals += MAX_PLACES - places;
    for (size_t i = 0; i < STRIP; i += LANES) {
        NAMED(sum) sums[MAX_PLACES] = {0};
        for (size_t k = 0; k < basis->count; k++) {
            VECTOR y = NAMED(product)(AT(x + k * STRIP + i), inverses[k], basis->primes[k]);
            UNROLLED for (int d = 0; d < places; d++)
                NAMED(accumulate)(&sums[d], y, NAMED(all)(reciprocals[k * MAX_PLACES + d]));
        }
        VECTOR digits[MAX_PLACES], carry = NAMED(all)(0);
        UNROLLED for (int d = 0; d < places; d++) {
            VECTOR total = carry + half[d] + NAMED(digit)(sums[d], 0);
            digits[d] = total & LOW52;
            carry = (total >> 52) + NAMED(digit)(sums[d], 1) + (NAMED(digit)(sums[d], 2) << 52);
        }
        UNROLLED for (int w = 0; w < places - 2; w++) {
            int low = 52 * places - 64 * (places - 2 - w), d = low / 52, skipped = low % 52;
            VECTOR word = digits[d] >> skipped | digits[d + 1] << (52 - skipped);
            if (skipped > 40) word |= digits[d + 2] << (104 - skipped);
            AT(out + w * STRIP + i) = word;
        }
    }
}

TARGET static void NAMED(divide)(int places, word64 *out, const word64 *x, const hr_basis *basis,
                                 const constant *inverses, const uint64_t *reciprocals,
                                 const uint64_t *half) {
    if (places == 3) NAMED(divide_to)(3, out, x, basis, inverses, reciprocals, half);
    else if (places == 5) NAMED(divide_to)(5, out, x, basis, inverses, reciprocals, half);
    else NAMED(divide_to)(MAX_PLACES, out, x, basis, inverses, reciprocals, half);
}

#undef VECTOR
#undef AT
#undef LANES
#undef NAMED
#undef TARGET
