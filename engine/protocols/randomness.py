"""Where masks come from.

A mask is drawn by name, at an address that names one execution of one primitive, so no counter
is shared between tasks and no two draws overlap. There are four kinds of stream, and taking the
wrong one leaves every answer right:

- private: known to this party alone;
- pair: known to this party and one peer, and hidden from the third;
- common: known to all parties. It hides nothing from them, and only a dealer lacks it;
- lasting: like common, but the same in every job of a connection. It is never a mask.
"""

import os
from collections.abc import Mapping
from functools import cached_property
from hashlib import blake2b

from engine.protocols.share import Layout, Value
from engine.ring.field import Field, random_field
from engine.ring.prg import SEED_BYTES

StepAddress = tuple[int, ...]
"""The step and iteration of each enclosing loop, then the step, its strip, and the turn."""

KEY_BYTES = 32


def label(address: StepAddress, name: str) -> bytes:
    return repr((address, name)).encode()


class Stream:
    """A job's key, from which each (address, name) gets an AES-CTR stream of its own."""

    def __init__(self, key: bytes) -> None:
        self.key = key
        self._keyed = blake2b(key=key, digest_size=SEED_BYTES)

    def draw(self, address: StepAddress, name: str, layout: Layout) -> Value:
        seed = self._keyed.copy()
        seed.update(label(address, name))
        return layout.expand(seed.digest())


class Streams:
    """One party's streams for one job. `pairs` is indexed by the peer's number."""

    def __init__(self, common: bytes, pairs: Mapping[int, bytes], lasting: bytes) -> None:
        self.private = Stream(os.urandom(KEY_BYTES))
        self.common = Stream(common)
        self.lasting = Stream(lasting)
        self.kept: Mapping[int, Stream] = {}
        """Private, by the number of a lasting mask. Each outlives the job."""
        self.pairs = {peer: Stream(key) for peer, key in pairs.items()}

    @cached_property
    def field(self) -> Field:
        """The connection's. With a fixed prime, some overflows would always pass the check."""
        return random_field(self.lasting.key)
