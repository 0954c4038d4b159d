"""Every path of each kernel, against the portable one and against its definition."""

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from engine.ring import blocks, gilboa
from engine.ring.array import RingLayout
from tests.ring.paths import use_path
from tests.ring.samples import to_ints

KEY, KEYS = bytes(range(16)), bytes(range(32))


def random_blocks(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 1 << 64, (*shape, 2), np.uint64)


def number(array):
    return int.from_bytes(array.tobytes(), "little")


def aes(key, x):
    encryptor = Cipher(algorithms.AES(key), modes.ECB()).encryptor()
    return int.from_bytes(encryptor.update(x.to_bytes(16, "little")), "little")


def keyed(salt, tweak):
    return (int.from_bytes(salt, "little") ^ tweak).to_bytes(16, "little")


@pytest.mark.parametrize("pad_bytes", [0, 1, 2, 8, 16, 17, 24, 64, 1030])
def test_each_block_is_hashed_under_its_own_key(path, pad_bytes):
    cots, offsets, first = random_blocks(135), random_blocks(2, seed=1), (1 << 32) - 9
    pads = blocks.hash_blocks(KEY, first, cots, offsets, pad_bytes)
    with use_path("portable"):
        assert np.array_equal(pads, blocks.hash_blocks(KEY, first, cots, offsets, pad_bytes))
    for side, i in (0, 0), (0, 1), (1, 33), (1, 70), (0, 134):
        key, (low, high) = keyed(KEY, first + i), map(int, cots[i] ^ offsets[side])
        mixed = high | (low ^ high) << 64
        pad = aes(key, mixed) ^ mixed
        if pad_bytes > 16:
            seed, start = pad.to_bytes(16, "little"), int.from_bytes(key, "little")
            pad = sum(aes(seed, start ^ j << 64) << 128 * j for j in range(65))
        assert number(pads[side, i]) == pad % 256**pad_bytes


def test_each_level_of_each_tree_grows_under_its_own_keys(path):
    nodes = random_blocks(3, 128)
    expected = [[number(tree[0])] for tree in nodes]
    for level in range(7):
        sums, mask = blocks.grow_level(KEYS, nodes, level), -2 if level == 6 else -1
        expected = [
            [
                (aes(keyed(salt, at | 1 << 64 + level), node) ^ node) & mask
                for salt in (KEYS[:16], KEYS[16:])
                for node in tree
            ]
            for at, tree in enumerate(expected)
        ]
        grown = nodes[:, : 2 << level]
        assert [[number(node) for node in tree] for tree in grown] == expected
        assert np.array_equal(sums, np.bitwise_xor.reduce(grown.reshape(3, 2, -1, 2), axis=2))


def test_the_code_adds_ten_rows_from_all_over_the_table(path):
    table, before = random_blocks(1 << 18), random_blocks(101, seed=1)
    outputs, used = before.copy(), []
    blocks.add_code(KEY, outputs, table)
    for i in range(101):
        words = [aes(KEY, 2 * i + j // 2) >> 64 * (j % 2) for j in range(4)]
        rows = [(words[j // 3] >> 21 * (j % 3)) % len(table) for j in range(10)]
        assert np.array_equal(outputs[i], before[i] ^ np.bitwise_xor.reduce(table[rows]))
        used += rows
    assert len(set(used)) > 990 and len({row >> 13 for row in used}) == 32


@pytest.mark.parametrize("row_bytes, bits", [(1, 1), (1, 8), (3, 20), (16, 1), (64, 512)])
@pytest.mark.parametrize("count", [0, 5, 64, 203])
def test_slicing_rows(row_bytes, bits, count):
    rows = np.random.default_rng(0).integers(0, 256, (count, row_bytes), np.uint8)
    expected = np.unpackbits(rows, axis=1, bitorder="little")[:, :bits].T
    assert np.array_equal(blocks.slice_rows(rows, bits).to_bits().data, expected)


@pytest.mark.parametrize("width", [1, 9, 64, 65, 128, 129, 200, 256])
@pytest.mark.parametrize("elements, length", [(531, 1), (5, 211)])
def test_gilboa_shares_the_product(path, width, elements, length):
    rng = np.random.default_rng(width)
    shape = 2, width * elements, length * gilboa.word_bytes(width)
    (m0, m1), cots = rng.integers(0, 256, shape, np.uint8), random_blocks(width * elements)
    values = RingLayout(width, (elements, length)).expand(KEY)
    message, mine = gilboa.offer(m0, m1, values)
    factors, theirs = gilboa.accept(cots, np.where(cots[:, :1] & 1, m1, m0), message, width)
    bits = (cots[:, 0] & 1).astype(object).reshape(width, elements)
    assert list(to_ints(factors)) == list(sum(row << i for i, row in enumerate(bits)))
    product = to_ints(factors)[:, None] * to_ints(values) % (1 << width)
    assert np.array_equal(to_ints(mine + theirs), product)
    with use_path("portable"):
        assert np.array_equal(message, gilboa.offer(m0, m1, values)[0])


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "call",
    [
        lambda: blocks.hash_blocks(KEY[1:], 0, random_blocks(4), random_blocks(1), 8),
        lambda: blocks.hash_blocks(KEY, (1 << 64) - 3, random_blocks(4), random_blocks(1), 8),
        lambda: blocks.hash_blocks(KEY, 0, random_blocks(4)[:, :1], random_blocks(1), 8),
        lambda: blocks.grow_level(KEY, random_blocks(2, 8), 0),
        lambda: blocks.grow_level(KEYS, random_blocks(2, 8), 3),
        lambda: blocks.grow_level(KEYS, random_blocks(2, 8)[:, ::2], 0),
        lambda: blocks.add_code(KEY, read_only(random_blocks(4)), random_blocks(8)),
        lambda: blocks.add_code(KEY, random_blocks(4), random_blocks(6)),
        lambda: blocks.add_code(KEY, random_blocks(4), random_blocks(0)),
        lambda: blocks.slice_rows(np.zeros((8, 2), np.uint8), 17),
        lambda: gilboa.offer(*np.zeros((2, 8, 8), np.uint8), RingLayout(8, (2, 1)).zeros()),
        lambda: gilboa.accept(random_blocks(8), np.zeros((8, 8), np.uint8), np.zeros(7, "u1"), 8),
    ],
)
def test_the_door_refuses_what_c_would_misread(call):
    with pytest.raises(ValueError):
        call()
