"""One-hot words, and the arithmetic that turns one into a power of two.

A one-hot word names one of n entries. Its parts combine by XOR. Bit j stands for entry j, and the
last entry is meant if none of the n - 1 lowest bits is set. The top bit is free for a sign.

Two XOR addends of a one-hot vector differ in one bit. So as integers they differ by plus or minus
its power of two, and their counts of set bits differ by the same plus or minus 1. That sign is the
XOR of two bits, of which each side finds its own by counting modulo 4. Grotto reads the output of a
point function in this way (Storrier, Vadapalli, Lyons and Henry, CCS 2023).
"""

from collections import defaultdict
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from engine.protocols.digits import parity
from engine.ring.array import RingArray
from engine.ring.planes import BitPlanes, PlaneLayout, join_planes

Exponents = tuple[int | None, ...]
"""For each entry, the exponent of its power of two. None stands for 0."""

Indices = NDArray[np.intp]


def power_addend(
    word: BitPlanes, exponents: Exponents, signed: bool, width: int, is_first: bool
) -> tuple[RingArray, RingArray]:
    """From one of a word's two XOR addends, a bit and a ring element.

    With those of the other addend, the power is (-1)^(first bit + second bit) (first - second).
    """
    last, zero = parity(word[:-1])[None], PlaneLayout((1,), word.count).zeros()
    entries = join_planes([word[:-1], ~last if is_first else last])
    groups, order = _merging(exponents)
    distinct = join_planes([*(parity(entries[members]) for members in groups), zero])
    ones, twos = _count(distinct)
    negative = twos if is_first else twos ^ ones
    if signed:
        negative ^= word[-1]
    return negative.to_bits(), distinct[order].to_ring().resize(width)


@lru_cache(maxsize=256)
def _merging(exponents: Exponents) -> tuple[list[Indices], Indices]:
    """Entries with one value count as one. Gives the entries of each value, as the columns of a
    table for each number of them, and the column for each bit of the power, or -1."""
    entries: dict[int | None, list[int]] = defaultdict(list)
    for entry, exponent in enumerate(exponents):
        entries[exponent].append(entry)
    by_size: dict[int, list[int | None]] = defaultdict(list)
    for exponent, members in entries.items():
        by_size[len(members)].append(exponent)
    groups = [np.array([entries[e] for e in values], np.intp).T for values in by_size.values()]
    order = np.full(max(e or 0 for e in exponents) + 1, -1, np.intp)
    for column, exponent in enumerate(e for values in by_size.values() for e in values):
        if exponent is not None:
            order[exponent] = column
    return groups, order


def _count(bits: BitPlanes) -> tuple[BitPlanes, BitPlanes]:
    """The two lowest bits of how many planes are set, by a tree of half adders."""
    carries = []
    while half := len(bits) // 2:
        left, right = bits[:half], bits[half : 2 * half]
        carries.append(left & right)
        bits = join_planes([left ^ right, bits[2 * half :]])
    return bits[0], parity(join_planes(carries))
