"""Integers modulo a prime, in which overflow is checked, and the checked door to their kernels.

A *residue* rides in a `RingArray` of `WIDTH` bits, so it moves and travels like any other element.
Only a `Field` may compute on it.
"""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b
from itertools import count
from math import prod
from typing import Any

import numpy as np

from engine.ring.array import RingArray
from engine.ring.kernels import (
    WIDE,
    WORD,
    Shape,
    checked_input,
    current_path,
    native,
    new_output,
    word_for,
)

WIDTH = 52
RANDOM_WIDTH = 128
"""The random bits behind one uniform residue."""

_WITNESSES = (2, 3, 5, 7, 11, 13, 17, 19, 23)
"""No composite number below 2^61 passes Miller and Rabin's test to all of these bases."""


class Field:
    __slots__ = ("prime",)

    def __init__(self, prime: int) -> None:
        if not 2 < prime < 1 << WIDTH:
            raise ValueError(f"a field's prime lies between 2 and 2^{WIDTH}, unlike {prime}")
        self.prime = prime

    def of(self, value: int) -> RingArray:
        return RingArray.from_ints(value % self.prime, WIDTH)

    def reduce(self, x: RingArray, minus: int = 0) -> RingArray:
        """x, read in two's complement, less a constant."""
        result, out = new_output(WORD, x.shape)
        native().hr_field_reduce(out, *_signed(x), minus % self.prime, self.prime, x.size)
        return RingArray(result, WIDTH)

    def uniform(self, random: RingArray) -> RingArray:
        """Residues from `RANDOM_WIDTH` random bits each, which are uniform to within 2^-76."""
        result, out = new_output(WORD, random.shape)
        words = checked_input(random.data, WIDE, random.shape)
        native().hr_field_scale(out, words, self.prime, random.size)
        return RingArray(result, WIDTH)

    def sum(self, plus: Sequence[RingArray], minus: Sequence[RingArray] = ()) -> RingArray:
        """sum(plus) - sum(minus), of one shape."""
        terms = (*plus, *minus)
        result, out = new_output(WORD, terms[0].shape)
        operands = _residues(terms, result.shape)
        sizes = len(plus), len(terms), self.prime, result.size
        native().hr_field_sum(current_path(), out, operands, *sizes)
        return RingArray(result, WIDTH)

    def where_negative(self, signs: RingArray, x: RingArray) -> RingArray:
        """x where the top bit of `signs` is set, and 0 elsewhere. x may be one residue."""
        result, out = new_output(WORD, signs.shape)
        (values,), step = _residues([x], x.shape and signs.shape), int(bool(x.shape))
        native().hr_field_where(current_path(), out, *_signed(signs), values, step, result.size)
        return RingArray(result, WIDTH)

    def multiply(self, x: RingArray, y: RingArray) -> RingArray:
        result, out = new_output(WORD, x.shape)
        native().hr_field_multiply(out, *_residues((x, y), x.shape), self.prime, x.size)
        return RingArray(result, WIDTH)

    def cross_terms(self, x0: RingArray, x1: RingArray, y0: RingArray, y1: RingArray) -> RingArray:
        """x0 * (y0 + y1) + x1 * y0"""
        result, out = new_output(WORD, x0.shape)
        native().hr_field_cross_terms(
            out, *_residues((x0, x1, y0, y1), x0.shape), self.prime, x0.size
        )
        return RingArray(result, WIDTH)

    def fold(self, x: RingArray, weights: RingArray, axis: int) -> RingArray:
        """The weighted sum along an axis. A weight is any number of `WIDTH` bits."""
        axis = np.lib.array_utils.normalize_axis_index(axis, len(x.shape))
        if len(x.shape) == 2 and not x.data.flags.c_contiguous and x.data.mT.flags.c_contiguous:
            return self.fold(RingArray(x.data.mT, x.width), weights, 1 - axis)  # It spares a copy.
        outer, length, inner = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
        result, out = new_output(WORD, outer + inner)
        operands = _residues([x], x.shape) + _residues([weights], (length,))
        native().hr_field_fold(out, *operands, self.prime, prod(outer), length, prod(inner))
        return RingArray(result, WIDTH)


@lru_cache(maxsize=64)
def random_field(seed: bytes) -> Field:
    """Its prime is uniform among the 2^45.8 that have exactly `WIDTH` bits."""
    digests = (blake2b(b"prime %d" % attempt, key=seed, digest_size=8) for attempt in count())
    drawn = (int.from_bytes(digest.digest()) >> 64 - WIDTH for digest in digests)
    return Field(next(filter(_is_prime, (n | 1 << WIDTH - 1 | 1 for n in drawn))))


def _is_prime(n: int) -> bool:
    twos = ((n - 1) & (1 - n)).bit_length() - 1
    odd = n >> twos
    return all(
        pow(base, odd, n) == 1 or any(pow(base, odd << i, n) == n - 1 for i in range(twos))
        for base in _WITNESSES
    )


def _residues(arrays: Sequence[RingArray], shape: Shape) -> list[Any]:
    if any(x.width != WIDTH for x in arrays):
        raise ValueError(f"residues have {WIDTH} bits")
    return [checked_input(x.data, WORD, shape) for x in arrays]


def _signed(x: RingArray) -> tuple[Any, int]:
    """Whole words with x's sign, and their size."""
    data = x.data if x.width in (64, 128, 256) else x.shift_signed(0).data
    if x.width <= 8:
        data = data.view(np.int8).astype(WORD)
    return checked_input(data, word_for(x.width), x.shape), data.itemsize
