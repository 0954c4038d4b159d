"""Tables with a secret index: a number's bit length, or a few binary digits.

The index is a one-hot word; see `protocols.one_hot`. A table of bits then costs nothing, and a
table of powers of two costs as much as one selection.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from engine.compiler.builder import Wire
from engine.compiler.number import Number
from engine.protocols.digits import parity
from engine.ring.array import RingArray
from engine.ring.planes import slice_bits, stack_planes


class Choice(NamedTuple):
    """Each element's choice among as many entries as the word has bits."""

    word: Wire

    @property
    def entries(self) -> range:
        return range(self.word.width)

    @property
    def negative(self) -> Wire:
        """The sign of the number whose length this is."""
        word, top = self.word, self.word.width - 1
        return word.builder.local("top bit", lambda x: x.bit(top), [word], width=1)

    def power(self, exponents: Sequence[int | None], ring: int, signed: bool = False) -> Wire:
        """2^exponents[entry], or 0 for None. If `signed`, it has the number's sign."""
        return self.word.builder.power(self.word, tuple(exponents), signed, ring)

    def bit(self, table: Sequence[int]) -> Wire:
        return self.digits(table).along(len(self.word.shape), 0)

    def digits(self, table: Sequence[int]) -> Wire:
        """The binary digits of table[entry], lowest first, along a new last axis."""
        word, last, places = self.word, int(table[-1]), range(max(1, *table).bit_length())
        shape = (*word.shape, len(places))
        flips = [np.flatnonzero([(n ^ last) >> place & 1 for n in table]) for place in places]

        def flipped(x: RingArray) -> RingArray:
            planes = slice_bits(x.reshape(-1))
            bits = stack_planes([parity(planes[entries]) for entries in flips]).to_bits()
            return bits.rearrange(np.transpose).reshape(shape)

        of_last = word.builder.constant(RingArray.from_ints([last >> p & 1 for p in places], 1))
        return word.builder.local("digits", flipped, [word], tuple(table), shape, 1) + of_last


def length_of(x: Number) -> Choice:
    """The least L with -2^L <= x < 2^L. However often it is asked for, it is measured once."""
    return Choice(x.wire.builder.measure(x.wire, x.range.width))


def decoded(n: Wire, most: int, unless: Wire) -> Choice:
    """n, from 0 to `most`. Where `unless` is set, n may be anything, and one more entry stands."""
    builder, places = n.builder, max(most.bit_length(), 2)
    bits = builder.bits(n, places)
    digits = [bits.along(len(n.shape), place) for place in range(places)]
    return Choice(builder.decode([*digits, unless], most + 2))
