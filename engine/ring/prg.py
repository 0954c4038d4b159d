"""The pseudorandom generator: AES-128 in counter mode, keyed by a seed.

Parties that share a seed draw the same masks without talking. Block i of the stream is the
encryption of start + i as a big-endian number, so any part can be drawn without those before it.

A secret seed is a key and then a random start. If all streams started at 0, one guess at a key
would test them all. A seed of only a key does start there, and is for public streams.
"""

import os
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from engine.ring import kernels, traced
from engine.ring.kernels import Array, Shape

SEED_BYTES = 32


def private_seed() -> bytes:
    return os.urandom(SEED_BYTES)


def expand(seed: bytes, nbytes: int, first_block: int = 0) -> NDArray[np.uint8]:
    """`nbytes` of a seed's stream, from byte 16 * first_block on."""
    return fill(seed, np.empty(nbytes, np.uint8), first_block)


def fill(seed: bytes, array: Array, first_block: int = 0) -> Array:
    """Overwrite a new array with the stream, and return it."""
    if len(seed) == SEED_BYTES:
        seed, first_block = seed[:16], (int.from_bytes(seed[16:]) + first_block) % (1 << 128)
    if not kernels.aes_ctr(seed, array, first_block):
        # The portable path. OpenSSL knows other processors' AES instructions, such as ARM's.
        cipher = Cipher(algorithms.AES(seed), modes.CTR(first_block.to_bytes(16, "big")))
        stream = cipher.encryptor().update(bytes(array.nbytes))
        array[...] = np.ndarray(array.shape, array.dtype, stream)
    return array


def traced_stream(seed: traced.Traced, dtype: np.dtype[Any], shape: Shape) -> Array:
    """`fill`, on a tape."""

    def by_openssl(seed: Array) -> Array:
        return fill(seed.tobytes(), np.empty(shape, dtype))

    result, out = kernels.new_output(dtype, shape)
    if path := kernels.current_path():
        kernels.native().hr_expand(path, out, result.nbytes, seed.pointer())
    else:
        result = traced.in_python(by_openssl, [seed], dtype, shape)
    return result
