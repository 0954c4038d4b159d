"""From COTs to random OTs, with the tweakable hash of Guo, Katz, Wang and Yu (S&P 2020).

The sender's pads are H(i, q) and H(i, q XOR delta), and the receiver's is H(i, t). The hash breaks
the correlation: without it, one known pair of pads would give delta away, and with it every pad.

The hash weakens with the number of calls under one AES key, so each batch has a key of its own.
The tweak i never repeats, so hashing a COT again gives more of its pads, never the same ones.
"""

import numpy as np

from engine.protocols.ot.messages import derive
from engine.ring import blocks
from engine.ring.kernels import WORD, Array

MAX_BATCH = 1 << 20


class Hasher:
    """The two ends make the same calls in the same order. Only the sender has a delta."""

    def __init__(self, nonce: bytes, delta: Array | None) -> None:
        zero = np.zeros(2, WORD)
        self._offsets = np.array([zero] if delta is None else [zero, delta])
        self._nonce = nonce
        self._hashed = 0

    def pads(self, cots: Array, nbytes: int) -> Array:
        """Bytes of shape (2, COT, nbytes) at the sender, and (1, COT, nbytes) at the receiver."""
        if len(cots) > MAX_BATCH:
            raise ValueError(f"one key may hash {MAX_BATCH} COTs, not {len(cots)}")
        first, self._hashed = self._hashed, self._hashed + len(cots)
        key = derive(self._nonce, "hash", first)
        return blocks.hash_blocks(key, first, cots, self._offsets, nbytes)
