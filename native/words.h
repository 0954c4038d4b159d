/* Arithmetic on words of 64, 128 and 256 bits, under the same names, so that a template serves all
 * three. No branch depends on a word. */
#ifndef HR_WORDS_H
#define HR_WORDS_H
#include "common.h"

#define PLUS SIZED(plus)
#define MINUS SIZED(minus)
#define TIMES SIZED(times)
#define MASKED SIZED(masked) /* x if a bit is 1, and 0 if it is 0 */
#define RAISED SIZED(raised) /* x << n */
#define WORD_OF SIZED(word_of)

#define BUILT_IN(bits, T)                                                \
    INLINE T plus##bits(T a, T b) { return a + b; }                      \
    INLINE T minus##bits(T a, T b) { return a - b; }                     \
    INLINE T times##bits(T a, T b) { return a * b; }                     \
    INLINE T masked##bits(T x, uint64_t bit) { return x & -(T)bit; }     \
    INLINE T raised##bits(T x, unsigned n) { return x << n; }            \
    INLINE T word_of##bits(int64_t x) { return x; }
BUILT_IN(64, uint64_t)
BUILT_IN(128, u128)

typedef struct __attribute__((packed, may_alias)) {
    uint64_t limb[4];
} word256;

#ifdef __x86_64__
/* gcc passes every limb through memory if these chains are written with its intrinsics. */
#define CHAIN(name, first, rest)                                                           \
    INLINE word256 name(word256 a, word256 b) {                                            \
        uint64_t x0 = a.limb[0], x1 = a.limb[1], x2 = a.limb[2], x3 = a.limb[3];           \
        __asm__(first " %4, %0; " rest " %5, %1; " rest " %6, %2; " rest " %7, %3"         \
                : "+&r"(x0), "+&r"(x1), "+&r"(x2), "+&r"(x3)                               \
                : "rme"(b.limb[0]), "rme"(b.limb[1]), "rme"(b.limb[2]), "rme"(b.limb[3])   \
                : "cc");                                                                   \
        return (word256){{x0, x1, x2, x3}};                                                \
    }
CHAIN(plus256, "addq", "adcq")
CHAIN(minus256, "subq", "sbbq")
#else
#define CHAIN(name, operator)                                      \
    INLINE word256 name(word256 a, word256 b) {                    \
        i128 sum = 0;                                              \
        UNROLLED for (int i = 0; i < 4; i++, sum >>= 64)           \
            a.limb[i] = sum += (i128)a.limb[i] operator b.limb[i]; \
        return a;                                                  \
    }
CHAIN(plus256, +)
CHAIN(minus256, -)
#endif

/* Ten products of limbs lie below 2^256, and four of them only by their low halves. */
INLINE word256 times256(word256 x, word256 y) {
    uint64_t a0 = x.limb[0], a1 = x.limb[1], a2 = x.limb[2], a3 = x.limb[3];
    uint64_t b0 = y.limb[0], b1 = y.limb[1], b2 = y.limb[2], b3 = y.limb[3];
    uint64_t top = a0 * b3 + a1 * b2 + a2 * b1 + a3 * b0;
    u128 high = (u128)a0 * b2 + (u128)a1 * b1 + (u128)a2 * b0;
    u128 low = (u128)a0 * b0, first = (u128)a0 * b1, second = (u128)a1 * b0;
    word256 sum = plus256((word256){{low, low >> 64, high, high >> 64}},
                          (word256){{0, first, first >> 64, top}});
    return plus256(sum, (word256){{0, second, second >> 64, 0}});
}

INLINE word256 masked256(word256 x, uint64_t bit) {
    UNROLLED for (int i = 0; i < 4; i++) x.limb[i] &= -bit;
    return x;
}

INLINE word256 raised256(word256 x, unsigned n) {
    if (n & 128) x = (word256){{0, 0, x.limb[0], x.limb[1]}};
    if (n & 64) x = (word256){{0, x.limb[0], x.limb[1], x.limb[2]}};
    n %= 64;
    UNROLLED for (int i = 3; i > 0; i--) /* a shift by 64 is undefined */
        x.limb[i] = x.limb[i] << n | x.limb[i - 1] >> 1 >> (63 - n);
    x.limb[0] <<= n;
    return x;
}

INLINE word256 word_of256(int64_t x) { return (word256){{x, x >> 63, x >> 63, x >> 63}}; }

/* The kernel f64, f128 or f256, for words of so many bytes. */
#define FOR_SIZE(f, word_bytes) ((word_bytes) == 8 ? f##64 : (word_bytes) == 16 ? f##128 : f##256)

#endif
