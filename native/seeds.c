/* A mask's seed, for tapes: keyed BLAKE2b (RFC 7693) with a digest of 32 bytes. */
#include "common.h"

enum { BLOCK = 128, KEY_BYTES = 32, SEED_BYTES = 32 };

static const uint64_t START[8] = {
    0x6a09e667f3bcc908, 0xbb67ae8584caa73b, 0x3c6ef372fe94f82b, 0xa54ff53a5f1d36f1,
    0x510e527fade682d1, 0x9b05688c2b3e6c1f, 0x1f83d9abfb41bd6b, 0x5be0cd19137e2179,
};

/* For each round, the order of the block's words, a hexadecimal digit each. */
static const uint64_t ORDERS[10] = {
    0x0123456789abcdef, 0xea489fd61c02b753, 0xb8c052fdae367194, 0x7931dcbe265a40f8,
    0x905724afe1bc683d, 0x2c6a0b834d75fe19, 0xc51fed4a0763928b, 0xdb7ec13950f4862a,
    0x6fe9b308c2d714a5, 0xa2847615fb9e3cd0,
};

INLINE uint64_t rotated(uint64_t x, int n) { return x >> n | x << (64 - n); }

static void compress(uint64_t *state, const uint8_t *block, uint64_t hashed, int is_last) {
    uint64_t v[16];
    memcpy(v, state, 64);
    memcpy(v + 8, START, 64);
    v[12] ^= hashed;
    v[14] ^= -(uint64_t)is_last;
    UNROLLED for (int round = 0; round < 12; round++)
        UNROLLED for (int i = 0; i < 16; i++) { /* four columns, then four diagonals, in halves */
            int a = i / 2 % 4, slant = i / 8, word = ORDERS[round % 10] >> (60 - 4 * i) & 15;
            int b = 4 + (a + slant) % 4, c = 8 + (a + 2 * slant) % 4, d = 12 + (a + 3 * slant) % 4;
            v[a] += v[b] + ((const word64 *)block)[word];
            v[d] = rotated(v[d] ^ v[a], i % 2 ? 16 : 32);
            v[c] += v[d];
            v[b] = rotated(v[b] ^ v[c], i % 2 ? 63 : 24);
        }
    for (int i = 0; i < 8; i++) state[i] ^= v[i] ^ v[i + 8];
}

void hr_seed(void *seed, const void *key, const void *place, uint64_t step, const char *tail) {
    char digits[21] = {0}, *first = digits + 20;
    if (place) {
        uint64_t number = *(const word64 *)place + step;
        do *--first = '0' + number % 10;
        while (number /= 10);
    }
    uint64_t state[8], hashed = BLOCK;
    memcpy(state, START, 64);
    state[0] ^= 0x01010000 | KEY_BYTES << 8 | SEED_BYTES;
    uint8_t block[BLOCK] = {0};
    memcpy(block, key, KEY_BYTES);
    const char *texts[] = {place ? (const char *)place + 8 : "", first, tail};
    for (int i = 0; i < 3; i++)
        for (const char *next = texts[i]; *next; next++) {
            if (hashed % BLOCK == 0) {
                compress(state, block, hashed, 0);
                memset(block, 0, BLOCK);
            }
            block[hashed++ % BLOCK] = *next;
        }
    compress(state, block, hashed, 1);
    memcpy(seed, state, SEED_BYTES);
}

int hr_expand(int path, void *out, size_t nbytes, const void *seed) {
    const word64 *start = (const word64 *)seed + 2;
    return hr_aes_ctr(path, out, nbytes, seed, __builtin_bswap64(start[0]),
                      __builtin_bswap64(start[1]));
}
