/* AES-128 in counter mode (NIST SP 800-38A). The whole block is one big-endian counter. */
#include "aes.h"

#ifdef __x86_64__
#define REVERSE_BYTES _mm_set_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15)

/* The two batch loops count in the low 64 bits only. Each returns how many blocks it wrote. */

TARGET_AVX2 static size_t batches128(const AesKey *key, uint8_t *out, size_t count, u128 first) {
    __m128i counter = _mm_set_epi64x(first >> 64, first), blocks[AES_BATCH];
    size_t done = 0;
    for (; done + AES_BATCH <= count; done += AES_BATCH) {
        UNROLLED for (int i = 0; i < AES_BATCH; i++) {
            blocks[i] = _mm_shuffle_epi8(counter, REVERSE_BYTES);
            counter = _mm_add_epi64(counter, _mm_set_epi64x(0, 1));
        }
        aes_encrypt128(key, blocks, AES_BATCH);
        UNROLLED for (int i = 0; i < AES_BATCH; i++)
            _mm_storeu_si128((__m128i *)(out + 16 * done) + i, blocks[i]);
    }
    return done;
}

TARGET_VAES static size_t batches256(const AesKey *key, uint8_t *out, size_t count, u128 first) {
    __m256i counter = _mm256_set_epi64x(first >> 64, first + 1, first >> 64, first);
    __m256i blocks[AES_BATCH];
    size_t done = 0;
    for (; done + 2 * AES_BATCH <= count; done += 2 * AES_BATCH) {
        UNROLLED for (int i = 0; i < AES_BATCH; i++) {
            blocks[i] = _mm256_shuffle_epi8(counter, _mm256_broadcastsi128_si256(REVERSE_BYTES));
            counter = _mm256_add_epi64(counter, _mm256_set_epi64x(0, 2, 0, 2));
        }
        aes_encrypt256(key, blocks, AES_BATCH);
        UNROLLED for (int i = 0; i < AES_BATCH; i++)
            _mm256_storeu_si256((__m256i *)(out + 16 * done) + i, blocks[i]);
    }
    return done;
}

TARGET_AVX2 static void key_stream(int path, uint8_t *out, size_t nbytes, const char *seed,
                                   u128 counter) {
    AesKey key;
    aes_expand_key(&key, seed);
    while (nbytes > 0) {
        size_t before_carry = smaller(nbytes / 16, UINT64_MAX - (uint64_t)counter);
        size_t done = (path >= HR_VAES ? batches256 : batches128)(&key, out, before_carry, counter);
        if (done == 0) { /* near the end or near a carry: one block, perhaps a partial one */
            __m128i block = _mm_shuffle_epi8(_mm_set_epi64x(counter >> 64, counter), REVERSE_BYTES);
            aes_encrypt128(&key, &block, 1);
            memcpy(out, &block, smaller(nbytes, 16));
            done = 1;
        }
        size_t written = smaller(nbytes, 16 * done);
        out += written, nbytes -= written, counter += done;
    }
}

int hr_aes_ctr(int path, void *out, size_t nbytes, const char *key, uint64_t high, uint64_t low) {
    if (path == HR_PORTABLE) return 0;
    key_stream(path, out, nbytes, key, (u128)high << 64 | low);
    return 1;
}
#else
int hr_aes_ctr(int path, void *out, size_t nbytes, const char *key, uint64_t high, uint64_t low) {
    (void)path, (void)out, (void)nbytes, (void)key, (void)high, (void)low;
    return 0;
}
#endif
