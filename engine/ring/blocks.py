"""The checked door to the kernels of oblivious transfer, which work on blocks of 128 bits.

An array of blocks has a last axis of two 64-bit words, low first, so that numpy can XOR it.
Where the processor has no AES instructions, C declines, and the numpy beside each call runs.
"""

from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from engine.ring._native import ffi, lib
from engine.ring.kernels import BYTE, WORD, Array, checked_input, current_path, new_output
from engine.ring.planes import BitPlanes

_MAX_TABLE = 1 << 21  # C reads indices of 21 bits


def empty(*shape: int) -> Array:
    return np.empty((*shape, 2), WORD)


def hash_blocks(key: bytes, index: int, blocks: Array, offsets: Array, pad_bytes: int) -> Array:
    """Bytes of shape (offset, block, pad_bytes): the hash of each block XOR each offset.

    Part j of pad i is P(P(x) ^ (index + i, j)) ^ P(x), where P is AES under the key.
    """
    _check_key(key, 16)
    count = len(blocks)
    if not 0 <= index <= (1 << 64) - count:
        raise ValueError("a tweak's index is from 0 to 2^64 - 1")
    source = checked_input(blocks, WORD, (count, 2))
    pads = np.empty((len(offsets), count, pad_bytes), BYTE)
    for offset, pad in zip(offsets, pads, strict=True):
        out, shift = ffi.from_buffer(pad), checked_input(offset, WORD, (2,))
        if not lib.hr_hash_blocks(current_path(), out, pad_bytes, source, count, shift, key, index):
            inner = _permute(key, blocks ^ offset)[:, None]
            tweaks = empty(count, -(-pad_bytes // 16))
            tweaks[..., 0] = np.arange(count, dtype=WORD)[:, None] + index
            tweaks[..., 1] = np.arange(tweaks.shape[1])
            outer = _permute(key, inner ^ tweaks) ^ inner
            pad[...] = outer.view(BYTE).reshape(count, 16 * tweaks.shape[1])[:, :pad_bytes]
    return pads


def grow_level(keys: bytes, nodes: Array, level: int) -> Array:
    """Grow (tree, leaf) blocks in place by a level, and return the XOR of each (tree, side).

    Node i of the 2^level so far has the children i and 2^level + i, each P(node) ^ node under its
    side's key. Leaves have their low bit cleared.
    """
    _check_key(keys, 32)
    (trees, leaves, _), parents = nodes.shape, 1 << level
    if 2 * parents > leaves:
        raise ValueError(f"a tree of {leaves} leaves has no level {level}")
    sums, out = new_output(WORD, (trees, 2, 2))
    if not lib.hr_grow_level(current_path(), _in_place(nodes), out, trees, leaves, parents, keys):
        for side in (1, 0):
            children = _permute(keys[16 * side :][:16], nodes[:, :parents]) ^ nodes[:, :parents]
            if 2 * parents == leaves:
                children[..., 0] = children[..., 0] >> 1 << 1
            nodes[:, side * parents : (side + 1) * parents] = children
            sums[:, side] = np.bitwise_xor.reduce(children, axis=1)
    return sums


def add_code(seed: bytes, outputs: Array, table: Array) -> None:
    """XOR ten rows of the table into each output in place.

    Output i takes its indices from the encryptions of 2i and 2i + 1, three from each 64 bits.
    """
    _check_key(seed, 16)
    rows, count = len(table), outputs.size // 2
    if rows.bit_count() != 1 or rows > _MAX_TABLE:
        raise ValueError(f"a table's rows are a power of two up to {_MAX_TABLE}, not {rows}")
    operands = _in_place(outputs), count, checked_input(table, WORD, (rows, 2)), rows
    if not lib.hr_add_code(current_path(), *operands, seed):
        counters = np.zeros((2 * count, 2), WORD)
        counters[:, 0] = np.arange(2 * count)
        lib.hr_add_rows(*operands, ffi.from_buffer(_permute(seed, counters)))


def slice_rows(rows: Array, bits: int) -> BitPlanes:
    """The low `bits` of each row of bytes, as planes."""
    count, row_bytes = rows.shape
    if bits > 8 * row_bytes:
        raise ValueError(f"a row of {row_bytes} bytes has no {bits} bits")
    planes, out = new_output(BYTE, (bits, (count + 7) // 8))
    lib.hr_slice_rows(out, checked_input(rows, BYTE, rows.shape), row_bytes, bits, count)
    return BitPlanes(planes, count)


def _permute(key: bytes, blocks: Array) -> Array:
    encrypted = Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(blocks.tobytes())
    return np.frombuffer(encrypted, WORD).reshape(blocks.shape)


def _check_key(key: bytes, size: int) -> None:
    if len(key) != size:
        raise ValueError(f"expected {size} bytes of key, not {len(key)}")


def _in_place(blocks: Array) -> Any:
    if blocks.dtype != WORD or blocks.shape[-1:] != (2,) or not blocks.flags.carray:
        raise ValueError("only contiguous, writable blocks can change in place")
    return ffi.from_buffer(blocks)
