"""The pseudorandom generator: AES-128 in counter mode, keyed by a seed.

Parties that share a seed draw the same masks without talking. Block i of the stream is the
encryption of i as a big-endian number, so any part can be drawn without the parts before it.
"""

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from engine.ring import kernels


def expand(seed: bytes, nbytes: int, first_block: int = 0) -> NDArray[np.uint8]:
    """`nbytes` of a 16-byte seed's stream, from byte 16 * first_block on."""
    stream = kernels.aes_ctr(seed, nbytes, first_block)
    if stream is not None:
        return stream
    # The portable path. OpenSSL knows other processors' AES instructions, such as ARM's.
    cipher = Cipher(algorithms.AES(seed), modes.CTR(first_block.to_bytes(16, "big")))
    return np.frombuffer(cipher.encryptor().update(bytes(nbytes)), np.uint8)
