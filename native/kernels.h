/* Everything that Python calls. cffi reads this file too, so it holds plain declarations only.
 *
 * The kernels keep no state and check nothing: engine/ring/kernels.py does the checking. Buffers
 * may have any alignment, and an output never overlaps an input. A name that ends in 64, 128 or
 * 256 works on little-endian words of that many bits. Other words have 8, 16 or 32 bytes. */
#ifndef HR_KERNELS_H
#define HR_KERNELS_H
#include <stddef.h>
#include <stdint.h>

/* cpu.c. Each path needs all that the one before it needs, and all give the same bits. */
enum { HR_PORTABLE, HR_AVX2, HR_VAES, HR_AVX512 };
int hr_best_path(void);

/* arithmetic.c and products.c. A step is 1 to walk an operand, or 0 to repeat its only word. */
void hr_add128(int path, void *out, const void *a, size_t a_step, const void *b, size_t b_step,
               size_t n);
void hr_subtract128(int path, void *out, const void *a, size_t a_step, const void *b, size_t b_step,
                    size_t n);
void hr_multiply128(int path, void *out, const void *a, size_t a_step, const void *b, size_t b_step,
                    size_t n);
void hr_add256(int path, void *out, const void *a, size_t a_step, const void *b, size_t b_step,
               size_t n);
void hr_subtract256(int path, void *out, const void *a, size_t a_step, const void *b, size_t b_step,
                    size_t n);
void hr_multiply256(int path, void *out, const void *a, size_t a_step, const void *b, size_t b_step,
                    size_t n);

/* x0 * (y0 + y1) + x1 * y0 */
void hr_cross_terms64(int path, void *out, const void *x0, const void *x1, const void *y0,
                      const void *y1, size_t n);
void hr_cross_terms128(int path, void *out, const void *x0, const void *x1, const void *y0,
                       const void *y1, size_t n);
void hr_cross_terms256(int path, void *out, const void *x0, const void *x1, const void *y0,
                       const void *y1, size_t n);
/* The first `added` of `count` terms, minus the rest. */
void hr_signed_sum64(int path, void *out, void **terms, size_t added, size_t count, size_t n);
void hr_signed_sum128(int path, void *out, void **terms, size_t added, size_t count, size_t n);
void hr_signed_sum256(int path, void *out, void **terms, size_t added, size_t count, size_t n);
/* (outer, n, inner) to (outer, inner). */
void hr_sum_axis64(int path, void *out, const void *x, size_t outer, size_t n, size_t inner);
void hr_sum_axis128(int path, void *out, const void *x, size_t outer, size_t n, size_t inner);
void hr_sum_axis256(int path, void *out, const void *x, size_t outer, size_t n, size_t inner);
/* The same with every partial sum, so (outer, n, inner). */
void hr_running_sums64(void *out, const void *x, size_t outer, size_t n, size_t inner);
void hr_running_sums128(void *out, const void *x, size_t outer, size_t n, size_t inner);
void hr_running_sums256(void *out, const void *x, size_t outer, size_t n, size_t inner);

/* shifts.c. (x << left) >> right, both below the word's bits. */
void hr_shift128(int path, void *out, const void *x, unsigned left, unsigned right, int is_signed,
                 size_t n);
void hr_shift256(int path, void *out, const void *x, unsigned left, unsigned right, int is_signed,
                 size_t n);

/* field.c. Residues modulo p, each in the low 52 bits of a 64-bit word. */
/* Signed words, less a residue. */
void hr_field_reduce(void *out, const void *x, size_t word_bytes, uint64_t minus, uint64_t p,
                     size_t n);
/* x * p / 2^128, for unsigned words of 16 bytes. */
void hr_field_scale(void *out, const void *x, uint64_t p, size_t n);
/* The first `added` of `count` terms, minus the rest. */
void hr_field_sum(int path, void *out, void **terms, size_t added, size_t count, uint64_t p,
                  size_t n);
/* x where a signed word is negative, and else 0. */
void hr_field_where(int path, void *out, const void *signs, size_t word_bytes, const void *x,
                    size_t x_step, size_t n);
void hr_field_multiply(void *out, const void *x, const void *y, uint64_t p, size_t n);
void hr_field_cross_terms(void *out, const void *x0, const void *x1, const void *y0, const void *y1,
                          uint64_t p, size_t n);
/* (outer, n, inner) to (outer, inner), with n weights. */
void hr_field_fold(void *out, const void *x, const void *weights, uint64_t p, size_t outer, size_t n,
                   size_t inner);

/* matmul.c. (batch, m, n) @ (batch, n, p). An operand's matrices are
 * stored by rows, or by columns if its flag is set. Returns 0 if memory ran out. */
int hr_matmul(int path, size_t word_bytes, void *out, const void *a, int a_by_columns,
              const void *b, int b_by_columns, size_t batch, size_t m, size_t n, size_t p);
/* Writes one of `pieces` parts of that result, which do not overlap. With `low_bits`, each word
 * of a stands for its lowest bit. */
int hr_matmul_piece(int path, size_t word_bytes, void *out, const void *a, int a_by_columns,
                    const void *b, int b_by_columns, size_t batch, size_t m, size_t n, size_t p,
                    int low_bits, size_t piece, size_t pieces);

/* windows.c. `count` windows of `kernel` taps slide along each of three axes. */
typedef struct {
    int64_t size, kernel, stride, dilation, before, count;
} hr_axis;
/* (channels, *sizes) to (channels, taps, *counts). Padding is 0, or repeats a tap of its window. */
void hr_gather_windows(void *out, const void *x, size_t item_bytes, size_t channels,
                       const hr_axis *axes, int repeat);
/* Images (items, batch, groups, channels, *sizes) and weights (items, groups, filters, channels,
 * *kernels) give (items, batch, groups, filters, *counts), of which this writes one of `pieces`
 * parts. `low_bits` is for the weights. Returns 0 if memory ran out. */
int hr_convolve(int path, size_t word_bytes, void *out, const void *images, const void *weights,
                size_t items, size_t batch, size_t groups, size_t channels, size_t filters,
                const hr_axis *axes, int low_bits, size_t piece, size_t pieces);

/* packing.c. The low `bits` of each row, end to end, and back. Unpacking leaves garbage above. */
void hr_pack_rows(void *packed, const void *rows, size_t count, size_t row_bytes, size_t bits);
void hr_unpack_rows(void *rows, const void *packed, size_t count, size_t row_bytes, size_t bits);

/* transpose.c. n words or bytes to `width` planes of ceil(n / 8) bytes, and back. */
void hr_words_to_planes(int path, void *planes, const void *words, size_t word_bytes, size_t width,
                        size_t n);
void hr_planes_to_words(int path, void *words, const void *planes, size_t word_bytes, size_t width,
                        size_t n);

/* digits.c. A digit is (3, n) bytes. Entry j of the table, of (8, n), is [digit > j XOR flip]. */
void hr_greater_than(int path, void *table, const void *digit, const void *flip, size_t n);
/* The digit's entry, of (fan, n), from a table of (8, fan, n). */
void hr_look_up(int path, void *out, const void *table, const void *digit, size_t fan, size_t n);

/* partition.c, on 64-bit positions. The two elements of each question of each segment. */
void hr_questions(void *pairs, const void *order, const void *segments, size_t count);
/* For each pair, the difference of its two keys, which are words or bytes. */
void hr_gaps(void *gaps, const void *keys, size_t word_bytes, const void *pairs, size_t n);
/* In place, with a byte for each question. Writes the sides that are still segments, at most two
 * for each, and returns their number. The scratch has room for the longest segment. */
size_t hr_partition(void *order, void *sides, const void *segments, size_t count, const void *below,
                    void *scratch);

/* encoding.c. Doubles times `scale` to signed words, and back. Encoding returns 0
 * if a value is not finite or does not fit in `width` bits. */
int hr_encode(void *words, const void *reals, size_t word_bytes, unsigned width, double scale,
              size_t n);
void hr_decode(void *reals, const void *words, size_t word_bytes, unsigned width, double scale,
               size_t n);

/* prg.c. The AES-128-CTR key stream from the counter (high, low). Returns 0, having written
 * nothing, on a path without AES instructions. */
int hr_aes_ctr(int path, void *out, size_t nbytes, const char *key, uint64_t high, uint64_t low);

/* seeds.c. The seed of a mask: the BLAKE2b of a label, under a key of 32 bytes. The label is `tail`.
 * If there is a place, which is a number and a text, that text and number + step come before it. */
void hr_seed(void *seed, const void *key, const void *place, uint64_t step, const char *tail);
/* hr_aes_ctr from a seed, which is a key and then a counter. */
int hr_expand(int path, void *out, size_t nbytes, const void *seed);

/* carriers.c. Bytes or words to those of another size. Only bytes and 64-bit words can be signed. */
void hr_recarry(int path, void *out, size_t to, const void *x, size_t from, int is_signed, size_t n);
/* The low bits of rows of n bytes, as rows of ceil(n / 8) bytes, and back. */
void hr_pack_bits(void *packed, const void *bits, size_t rows, size_t n);
void hr_unpack_bits(void *bits, const void *packed, size_t rows, size_t n);

/* strided.c. An axis has a stride in bytes for the output and for each operand. */
typedef struct {
    int64_t length, out, a, b;
} hr_strides;
enum { HR_ADD, HR_SUBTRACT, HR_MULTIPLY, HR_AND, HR_XOR, HR_LEFT, HR_RIGHT, HR_SIGNED_RIGHT };
/* On bytes or 64-bit words. The output is contiguous, and a shift is within the word. */
void hr_operate(int path, int operation, size_t item_bytes, void *out, const void *a, const void *b,
                const hr_strides *axes, size_t count);
void hr_copy(size_t item_bytes, void *out, const void *a, const hr_strides *axes, size_t count);
/* The n rows that start at these offsets. */
void hr_gather(void *out, const void *x, const int64_t *offsets, size_t n, size_t row_bytes);

/* replay.c. An adapter calls a kernel, and returns 0 if memory ran out. extension.py writes them. */
typedef int (*hr_adapter)(const uintptr_t *arguments);
hr_adapter hr_adapter_of(const char *name);
/* These two slots are not in the table: scratch memory, and the instruction's own arguments. */
enum { HR_SCRATCH, HR_ARGUMENTS };
typedef struct {
    const uint64_t *code, *steps;
    void **slots;
    size_t length, scratch_bytes, strips;
} hr_stretch;
int hr_replay(const hr_stretch *stretches, size_t count);

/* bitsliced.c. In place, each of n rows of `parts` blocks is encrypted under that row's key. */
void hr_encrypt_rows(void *blocks, const void *keys, size_t n, size_t parts);

/* blocks.c. Like hr_aes_ctr, these return 0 on a path without AES instructions.
 * Pad (side, i) is the hash of block i XOR that side's offset, under the key salt ^ (index + i). */
int hr_hash_blocks(int path, void *pads, size_t pad_bytes, const void *blocks, size_t n,
                   const void *offsets, size_t sides, const char *salt, uint64_t index);
/* In place, each tree's first `parents` nodes become their left children, followed by the right. */
int hr_grow_level(int path, void *nodes, void *sums, size_t trees, size_t leaves, size_t parents,
                  const char *salts);
/* In place, each output gains the rows that 32 bytes of the key's stream pick, from a table of a
 * power of two rows. hr_add_rows is given the stream, and so needs no AES. */
int hr_add_code(int path, void *outputs, size_t n, const void *table, size_t rows, const char *key);
void hr_add_rows(void *outputs, size_t n, const void *table, size_t rows, const void *stream);

/* slicing.c. The low `bits` of n rows, as planes of ceil(n / 8) bytes. */
void hr_slice_rows(void *planes, const void *rows, size_t row_bytes, size_t bits, size_t n);

/* gilboa.c. Pads are (width, n) words, where n = elements * length, and COTs (width, elements). */
void hr_offer64(int path, void *message, void *shares, const void *m0, const void *m1,
                const void *values, size_t width, size_t n);
void hr_offer128(int path, void *message, void *shares, const void *m0, const void *m1,
                 const void *values, size_t width, size_t n);
void hr_offer256(int path, void *message, void *shares, const void *m0, const void *m1,
                 const void *values, size_t width, size_t n);
void hr_accept64(int path, void *factors, void *shares, const void *message, const void *pads,
                 const void *cots, size_t width, size_t elements, size_t length);
void hr_accept128(int path, void *factors, void *shares, const void *message, const void *pads,
                  const void *cots, size_t width, size_t elements, size_t length);
void hr_accept256(int path, void *factors, void *shares, const void *message, const void *pads,
                  const void *cots, size_t width, size_t elements, size_t length);

/* waksman.c. Routing spoils its orders, of n 32-bit rows a table, and needs 2n more as scratch. */
void hr_route(void *settings, void *orders, void *scratch, size_t tables, size_t n);
/* In place, through `count` switches from number `first` on. */
void hr_pass_switches(void *gaps, void *tables, size_t n, size_t columns, size_t word_bytes,
                      const void *settings, const void *addends, size_t first, size_t count);

/* residues.c. A polynomial is (primes, n) words, each below its prime, and the primes are below
 * 2^50. Transforms and products need n to be a power of two from 32 on. */
typedef struct {
    size_t count;
    uint64_t primes[12];
} hr_basis;
/* (3, n) words: the root's powers in bit-reversed order, their quotients for `times`, and the
 * powers again as signed doubles. */
void hr_root_table(void *table, uint64_t root, uint64_t prime, size_t n);
/* In place, with a table for each prime: of a 2n-th root of unity, or of its inverse. */
void hr_ntt(int path, const hr_basis *basis, void *x, const void *tables, size_t n);
void hr_inverse_ntt(int path, const hr_basis *basis, void *x, const void *tables, size_t n);
/* One polynomial becomes, or gains, n signed numbers times a factor, given by its residues.
 * A number is the low `bits` of a row of at most 80 bytes. */
void hr_lift(int path, const hr_basis *basis, void *x, int add, const void *rows, size_t row_bytes,
             size_t bits, const uint64_t *factor, size_t n);
/* (rows, inner) @ (inner, columns) transformed polynomials, added to `sums`. Each residue of b
 * stands for `repeat` in a row, a power of two. This does one of `pieces` parts of every
 * polynomial. Returns 0 if memory ran out. */
int hr_multiply_residues(int path, const hr_basis *basis, void *sums, const void *a, const void *b,
                         size_t rows, size_t inner, size_t columns, size_t n, size_t repeat,
                         size_t piece, size_t pieces);
/* Each x modulo q, as the fraction x / q rounded to at most 37 bytes. For each prime p come the
 * inverse of q / p modulo p, and the seven digits of 2^364 / p in base 2^52. */
void hr_rescale(int path, const hr_basis *basis, void *rows, size_t row_bytes, const void *x,
                const uint64_t *inverses, const uint64_t *reciprocals, size_t n);

#endif
