/* Elementwise arithmetic: what numpy lacks for wide words, and fused steps for every size. */
#include "words.h"

#define BINARY(name, bits, operation)                                                         \
    void name(int path, void *out, const void *a, size_t a_step, const void *b, size_t b_step, \
              size_t n) {                                                                     \
        (void)path; /* carries do not vectorise */                                            \
        word##bits *result = out;                                                             \
        const word##bits *left = a, *right = b;                                               \
        for (size_t i = 0; i < n; i++)                                                        \
            result[i] = operation##bits(left[i * a_step], right[i * b_step]);                 \
    }

BINARY(hr_add128, 128, plus)
BINARY(hr_add256, 256, plus)
BINARY(hr_subtract128, 128, minus)
BINARY(hr_subtract256, 256, minus)
BINARY(hr_multiply128, 128, times)

/* Words of a running sum that stay in the first-level cache while term after term is added. */
enum { SUM_CHUNK = 256 };

#define BITS 64
#include "arithmetic_template.h"
#undef BITS
#define BITS 128
#include "arithmetic_template.h"
#undef BITS
#define BITS 256
#include "arithmetic_template.h"
