/* The loops of blocks.c, for registers of BITS bits. */
#define VECTOR PASTE(PASTE(__m, BITS), i)
#define BATCH (AES_BATCH * BITS / 128) /* blocks that go through AES together */

TARGET INLINE void SIZED(load_batch)(VECTOR *batch, const uint8_t *blocks, size_t count) {
    uint8_t padded[16 * BATCH];
    if (count < BATCH) blocks = memcpy(memset(padded, 0, sizeof padded), blocks, 16 * count);
    UNROLLED for (int i = 0; i < AES_BATCH; i++)
        memcpy(&batch[i], blocks + i * sizeof(VECTOR), sizeof(VECTOR));
}

/* Writes the first `kept` bytes of each block, `stride` bytes apart. */
TARGET INLINE void SIZED(store_batch)(uint8_t *out, const VECTOR *batch, size_t count, size_t kept,
                                      size_t stride) {
    if (count == BATCH && kept == 16 && stride == 16) {
        UNROLLED for (int i = 0; i < AES_BATCH; i++)
            memcpy(out + i * sizeof(VECTOR), &batch[i], sizeof(VECTOR));
        return;
    }
#if BITS == 512
    if (count == BATCH && kept == stride && (kept == 1 || kept == 8)) {
        UNROLLED for (int i = 0; i < AES_BATCH; i += 2) {
            __m512i low_words = _mm512_permutex2var_epi64(
                batch[i], _mm512_set_epi64(14, 12, 10, 8, 6, 4, 2, 0), batch[i + 1]);
            if (kept == 8) _mm512_storeu_si512(out + 32 * i, low_words);
            else _mm_storel_epi64((__m128i *)(out + 4 * i), _mm512_cvtepi64_epi8(low_words));
        }
        return;
    }
#endif
    VECTOR spilled[AES_BATCH];
    UNROLLED for (int i = 0; i < AES_BATCH; i++) spilled[i] = batch[i];
    UNROLLED for (size_t i = 0; i < count; i++)
        memcpy(out + i * stride, (uint8_t *)spilled + 16 * i, kept);
}

/* A key for each block of a batch. The steps are those of aes_expand_key, on every lane. */
typedef struct {
    VECTOR round[AES_ROUNDS + 1][AES_BATCH];
} SIZED(Keys);

/* From the keys in round[0]. */
TARGET INLINE void SIZED(expand_each)(SIZED(Keys) *keys) {
    const VECTOR rotate_last_word = REPEAT(0x0c0f0e0d0c0f0e0d, 0x0c0f0e0d0c0f0e0d),
                 up_a_word = REPEAT(0x03020100ffffffff, 0x0b0a090807060504),
                 up_two_words = REPEAT(-1, 0x0706050403020100);
    VECTOR words[AES_BATCH];
    UNROLLED for (int i = 0; i < AES_BATCH; i++) words[i] = keys->round[0][i];
    for (int r = 0; r < AES_ROUNDS; r++) {
        int64_t twice = AES_CONSTANTS[r] * 0x100000001;
        UNROLLED for (int i = 0; i < AES_BATCH; i++) {
            VECTOR mixed = LAST_ROUND(SHUFFLE(words[i], rotate_last_word), REPEAT(twice, twice));
            words[i] ^= SHUFFLE(words[i], up_a_word);
            keys->round[r + 1][i] = words[i] ^= SHUFFLE(words[i], up_two_words) ^ mixed;
        }
    }
}

TARGET INLINE void SIZED(encrypt_each)(const SIZED(Keys) *keys, VECTOR *batch) {
    UNROLLED for (int i = 0; i < AES_BATCH; i++) batch[i] ^= keys->round[0][i];
    for (int r = 1; r < AES_ROUNDS; r++)
        UNROLLED for (int i = 0; i < AES_BATCH; i++) batch[i] = ROUND(batch[i], keys->round[r][i]);
    UNROLLED for (int i = 0; i < AES_BATCH; i++)
        batch[i] = LAST_ROUND(batch[i], keys->round[AES_ROUNDS][i]);
}

TARGET INLINE void SIZED(hash_batch)(const SIZED(Keys) *keys, uint8_t *pads, size_t pad_bytes,
                                     const uint8_t *blocks, size_t count, VECTOR offset) {
    const VECTOR swap_words = REPEAT(0x0f0e0d0c0b0a0908, 0x0706050403020100);
    VECTOR x[AES_BATCH], y[AES_BATCH];
    SIZED(load_batch)(x, blocks, count);
    UNROLLED for (int i = 0; i < AES_BATCH; i++) {
        x[i] ^= offset;
        y[i] = x[i] = SHUFFLE(x[i], swap_words) ^ (x[i] & REPEAT(0, -1));
    }
    SIZED(encrypt_each)(keys, y);
    UNROLLED for (int i = 0; i < AES_BATCH; i++) y[i] ^= x[i];
    if (pad_bytes <= 16) {
        SIZED(store_batch)(pads, y, count, pad_bytes, pad_bytes);
        return;
    }
    SIZED(Keys) seeds;
    UNROLLED for (int i = 0; i < AES_BATCH; i++) seeds.round[0][i] = y[i];
    SIZED(expand_each)(&seeds);
    for (size_t done = 0; done < pad_bytes; done += 16) {
        UNROLLED for (int i = 0; i < AES_BATCH; i++)
            y[i] = keys->round[0][i] ^ REPEAT(0, done / 16);
        SIZED(encrypt_each)(&seeds, y);
        if (pad_bytes - done >= 16) SIZED(store_batch)(pads + done, y, count, 16, pad_bytes);
        else SIZED(store_batch)(pads + done, y, count, pad_bytes - done, pad_bytes);
    }
}

TARGET static void SIZED(hash_blocks)(uint8_t *pads, size_t pad_bytes, const uint8_t *blocks,
                                      size_t n, const word64 *offsets, size_t sides,
                                      const word64 *salt, uint64_t index) {
    SIZED(Keys) keys;
    VECTOR number = REPEAT(index, 0) + BLOCK_NUMBERS;
    for (size_t i = 0; i < n; i += BATCH) {
        UNROLLED for (int j = 0; j < AES_BATCH; j++, number += REPEAT(BITS / 128, 0))
            keys.round[0][j] = REPEAT(salt[0], salt[1]) ^ number;
        SIZED(expand_each)(&keys);
        for (size_t side = 0; side < sides; side++) {
            uint8_t *out = pads + (side * n + i) * pad_bytes;
            VECTOR offset = REPEAT(offsets[2 * side], offsets[2 * side + 1]);
#define HASH(bytes, count) SIZED(hash_batch)(&keys, out, bytes, blocks + 16 * i, count, offset)
            /* The constant sizes give each kind of ring word a loop of its own. */
            if (n - i < BATCH) HASH(pad_bytes, n - i);
            else if (pad_bytes == 1) HASH(1, BATCH);
            else if (pad_bytes == 8) HASH(8, BATCH);
            else if (pad_bytes == 16) HASH(16, BATCH);
            else if (pad_bytes == 32) HASH(32, BATCH);
            else HASH(pad_bytes, BATCH);
#undef HASH
        }
    }
}

/* Writes one child of each of `count` parents, perhaps over them, and adds it to the sum. */
TARGET INLINE void SIZED(grow_batch)(const AesKey *key, uint8_t *children, VECTOR *sum,
                                     const uint8_t *parents, size_t count, VECTOR mask) {
    VECTOR parent[AES_BATCH], child[AES_BATCH];
    SIZED(load_batch)(parent, parents, count);
    UNROLLED for (int i = 0; i < AES_BATCH; i++) child[i] = parent[i];
    SIZED(aes_encrypt)(key, child, AES_BATCH);
    UNROLLED for (int i = 0; i < AES_BATCH; i++) child[i] = (child[i] ^ parent[i]) & mask;
    SIZED(store_batch)(children, child, count, 16, 16);
    if (count < BATCH) SIZED(load_batch)(child, children, count); /* zeros past the end */
    UNROLLED for (int i = 0; i < AES_BATCH; i++) *sum ^= child[i];
}

TARGET static void SIZED(grow_level)(uint8_t *nodes, word64 *sums, size_t trees, size_t leaves,
                                     size_t parents, const word64 *salts) {
    VECTOR mask = REPEAT(2 * parents == leaves ? -2 : -1, -1);
    for (size_t tree = 0; tree < trees; tree++, nodes += 16 * leaves) {
        AesKey keys[2];
        UNROLLED for (int side = 0; side < 2; side++) {
            __m128i key = _mm_set_epi64x(salts[2 * side + 1] ^ parents, salts[2 * side] ^ tree);
            aes_expand_key(&keys[side], &key);
        }
        for (int side = 1; side >= 0; side--) { /* the left children replace their parents */
            uint8_t *children = nodes + 16 * parents * side;
            VECTOR sum = REPEAT(0, 0);
            if (parents < BATCH)
                SIZED(grow_batch)(&keys[side], children, &sum, nodes, parents, mask);
            else
                for (size_t at = 0; at < 16 * parents; at += 16 * BATCH)
                    SIZED(grow_batch)(&keys[side], children + at, &sum, nodes + at, BATCH, mask);
            word64 *total = sums + 4 * tree + 2 * side;
            total[0] = total[1] = 0;
            for (int lane = 0; lane < BITS / 64; lane++) total[lane % 2] ^= sum[lane];
        }
    }
}

/* The stream is drawn a batch at a time: AES then runs while the table's rows are on their way. */
TARGET static void SIZED(add_code)(Block *outputs, size_t n, const Block *table, size_t rows,
                                   const char *key_bytes) {
    enum { OUTPUTS = 2 * BATCH / WORDS_PER_OUTPUT };
    AesKey key;
    aes_expand_key(&key, key_bytes);
    VECTOR counter = BLOCK_NUMBERS, stream[AES_BATCH];
    for (size_t done = 0; done < n; done += OUTPUTS) {
        UNROLLED for (int i = 0; i < AES_BATCH; i++, counter += REPEAT(BITS / 128, 0))
            stream[i] = counter;
        SIZED(aes_encrypt)(&key, stream, AES_BATCH);
        add_rows(outputs + done, smaller(OUTPUTS, n - done), table, rows, (const word64 *)stream);
    }
}

#undef VECTOR
#undef BATCH
#undef BITS
#undef TARGET
#undef REPEAT
#undef SHUFFLE
#undef ROUND
#undef LAST_ROUND
#undef BLOCK_NUMBERS
