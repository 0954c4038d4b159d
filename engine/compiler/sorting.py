"""Sorting wires: keys become limbs that `protocols.sorting` may compare in the open."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from itertools import accumulate, pairwise
from operator import and_

import numpy as np

from engine.compiler.builder import NOBODY, Builder, Wire, joint_holder
from engine.compiler.integers import EXTENSION_BITS, extend
from engine.compiler.interval import Interval
from engine.ring.array import RingArray

Key = tuple[Wire, Interval]
"""Integers of shape (rows, n), and their range."""

_LIMB_BITS = 127
"""Or as many as the payloads' wider ring holds."""
_WIDEST_LIMB = 255
_BITS_AT_ONCE = 1 << 30
"""A shuffle holds several copies of its table, so a larger one goes in turns."""


def sort_wires(builder: Builder, keys: Sequence[Key], payloads: Sequence[Wire]) -> list[Wire]:
    """Stably sort payloads of shape (rows, n, any) by the keys, of which the first leads."""
    rows, length = keys[0][0].shape
    wires = [*(wire for wire, _ in keys), *payloads]
    if len(keys) == wires[0].width == 1 and joint_holder(*(w.holder for w in wires)) == NOBODY:
        places = _partition(wires[0]).reshape((rows, length, 1))
        return as_table([places, *payloads], lambda table: builder.place(table, places.width))[1:]
    widest = max(wire.width for wire in payloads)
    limbs, sizes = _limbs(
        keys, max((length - 1).bit_length(), 1), max(_LIMB_BITS, widest - 1), widest
    )
    return as_table([*limbs, *payloads], lambda table: builder.sort(table, sizes))[len(limbs) :]


class Ordering:
    """The stable order of one row of keys, by which any number of vectors can then be moved.

    Only the keys are sorted. A vector is moved by a shuffle, after which its places are opened:
    they are a permutation whatever the keys are, and so a uniform one by then.
    """

    def __init__(self, keys: Sequence[Key]) -> None:
        self._keys, self._builder = keys, keys[0][0].builder
        self._length = keys[0][0].shape[1]
        self.bits = _position_bits(self._length)

    @cached_property
    def ranks(self) -> Wire:
        """Where each element goes."""
        if len(self._keys) == self._keys[0][0].width == 1:
            return _partition(self._keys[0][0]).reshape((self._length,))
        return self.back([_positions(self._builder, self._length, self.bits)])[0]

    def forth(self, vectors: Sequence[Wire]) -> list[Wire]:
        return placed(self.ranks, vectors)

    def back(self, vectors: Sequence[Wire]) -> list[Wire]:
        return placed(self._sorted[0][0].narrow(self.bits), vectors)

    def repeats(self) -> Wire:
        """In sorted order, from the second element on: whether its keys are those before it."""
        builder, (limbs, sizes) = self._builder, self._sorted
        gaps = [limb.along(0, slice(1, None)) - limb.along(0, slice(-1)) for limb in limbs]
        # The positions have a spare bit above them, so equal keys leave a gap below 2^bits. A
        # negative gap needs a difference in a higher limb.
        near = builder.sign(gaps[0] - (1 << self.bits), sizes[0] + 1)
        return reduce(and_, map(builder.is_zero, gaps[1:], [n + 1 for n in sizes[1:]]), near)

    @cached_property
    def _sorted(self) -> tuple[list[Wire], tuple[int, ...]]:
        limbs, sizes = _limbs(self._keys, self.bits + 1, _WIDEST_LIMB, 0)
        moved = as_table(limbs, lambda table: self._builder.sort(table, sizes))
        return [limb.reshape((self._length,)) for limb in moved], sizes


def placed(places: Wire, vectors: Sequence[Wire]) -> list[Wire]:
    """Move each element to its place. The caller sees to it that the places are a permutation.

    Vectors of one width go together, so that no bit travels as a wide word.
    """
    builder, shape = places.builder, (1, places.size, 1)
    by_width: dict[int, dict[Wire, None]] = defaultdict(dict)
    for wire in vectors:
        by_width[max(wire.width, places.width)][wire] = None
    moved: dict[Wire, Wire] = {}
    for width, alike in by_width.items():
        together, turn = max(_BITS_AT_ONCE // (width * max(places.size, 1)), 1), places
        for start in range(0, len(alike), together):
            wires = list(alike)[start : start + together]
            columns = [wire.reshape(shape) for wire in (turn, *wires)]
            done, *results = as_table(columns, lambda table: builder.place(table, places.width))
            moved.update(zip(wires, results, strict=True))
            turn = builder.local("after", lambda x, _: x, builder.alike([places, done]))
    return [moved[wire].reshape(places.shape) for wire in vectors]


def as_table(wires: Sequence[Wire], move: Callable[[Wire], Wire]) -> list[Wire]:
    """Move the rows of several wires of shape (tables, n, any) together."""
    builder, width = wires[0].builder, max(wire.width for wire in wires)
    wires = builder.alike(wires)  # shared at their own, narrower widths
    table = move(builder.concatenate([wire.widen(width) for wire in wires], 2))
    ends = pairwise(accumulate((wire.shape[2] for wire in wires), initial=0))
    return [
        table.along(2, slice(*end)).narrow(wire.width)
        for wire, end in zip(wires, ends, strict=True)
    ]


def firsts_of_runs(starts: Wire, columns: list[Wire]) -> list[Wire]:
    """For each element, the first of its run. `starts` leaves out the first of all."""
    builder, (rows, length, _) = starts.builder, columns[0].shape
    found = builder.concatenate([builder.integer(1, 1).broadcast((rows, 1, 1)), starts], 1)
    for level in range((length - 1).bit_length()):
        head, back, own = slice(1 << level), slice(-(1 << level)), slice(1 << level, None)
        near = found.along(1, own)
        tails = [builder.where(near, w.along(1, own), w.along(1, back)) for w in columns]
        found, *columns = (
            builder.concatenate([wire.along(1, head), tail], 1)
            for wire, tail in zip(
                [found, *columns], [near | found.along(1, back), *tails], strict=True
            )
        )
    return columns


def _limbs(
    keys: Sequence[Key], position_bits: int, room: int, least_width: int
) -> tuple[list[Wire], tuple[int, ...]]:
    """Columns of at most `room` bits, the least significant first, and the bits of each.

    Each key is reduced exactly to the bits of its range, and the position is appended. So the keys
    are distinct and totally ordered even where a range was only promised, or a key is faulty, and
    the comparisons that the sort opens cannot show either.
    """
    builder, (rows, length) = keys[0][0].builder, keys[0][0].shape
    sizes = [max((range.high - range.low).bit_length(), 1) for _, range in keys]
    limbs: list[list[int]] = [[]]
    limb_bits = [position_bits]
    for at in reversed(range(len(keys))):
        if limb_bits[-1] + sizes[at] > room:
            limbs.append([])
            limb_bits.append(0)
        limbs[-1].append(at)
        limb_bits[-1] += sizes[at]
    width = max(max(limb_bits) + 1, max(sizes) + EXTENSION_BITS, least_width)

    columns = []
    for number, (members, free) in enumerate(zip(limbs, limb_bits, strict=True)):
        limb = builder.integer(0, width) if number else _positions(builder, length, width)
        for at in reversed(members):
            wire, bounds = keys[at]
            free -= sizes[at]
            limb += extend(builder, wire - bounds.low, sizes[at], width) << free
        columns.append(limb.broadcast((rows, length)).reshape((rows, length, 1)))
    return columns, tuple(limb_bits)


def _partition(bit: Wire) -> Wire:
    """Sort by one bit without comparing: a running count tells each row where it belongs."""
    builder, length = bit.builder, bit.shape[1]
    bits = _position_bits(length)
    ones = builder.lift(bit, bits).cumsum(1)
    if_set = ones - ones.along(1, slice(-1, None)) + (length - 1)
    return builder.where(bit, if_set, _positions(builder, length, bits) - ones)


def _position_bits(length: int) -> int:
    return max((length - 1).bit_length(), 2)


def _positions(builder: Builder, length: int, width: int) -> Wire:
    return builder.constant(RingArray.from_ints(np.arange(length), width))
