"""Boolean circuits on the bits of a shared ring element, written once for every protocol.

A protocol holds x as two addends, so its bits come from an adder. A run of bits is summed up as a
pair: whether it generates a carry, and whether it propagates one. Two neighbours merge with two
ANDs, and all the nodes of a level go in one round.

Nobody learns anything: these circuits only add shares and call the protocol's own primitives.
"""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.protocols.digits import parity
from engine.protocols.primitive import Context, Cost, Primitive, Rounds
from engine.protocols.protocol import Protocol
from engine.protocols.share import Planes, Words, combine
from engine.ring.array import RingArray
from engine.ring.planes import (
    BitPlanes,
    PlaneLayout,
    from_bits,
    join_planes,
    slice_bits,
    stack_planes,
)

Indices = NDArray[np.intp]

_circuit = partial(Primitive, linear=False, circuit=True)


def _tree_levels(leaves: int) -> Iterator[int]:
    """The number of merges at each level of a binary tree."""
    while leaves > 1:
        yield leaves // 2
        leaves -= leaves // 2


def _prefix_merges(places: range, spare: int = 0) -> list[tuple[int, int]]:
    """Ladner and Fischer's network (JACM 27, 1980): who merges with whom, in order.

    It has `spare` levels more than the least, and each of those about halves the larger part.
    """
    if len(places) < 2:
        return []
    if spare:
        odd, even = places[1::2], places[2::2]
        pairs = list(zip(odd, places[::2], strict=False))
        return pairs + _prefix_merges(odd, spare - 1) + list(zip(even, odd, strict=False))
    levels = (len(places) - 1).bit_length() - 1
    low, high = places[: 1 << levels], places[1 << levels :]
    halves = _prefix_merges(low, 1) + _prefix_merges(high, levels - (len(high) - 1).bit_length())
    return halves + [(place, low[-1]) for place in high]


@cache
def _prefix_levels(length: int) -> list[tuple[Indices, Indices, Indices]]:
    """For each level, who merges, with whom, and how to put [old, new] back in order."""
    sources = np.full((max(length - 1, 0).bit_length(), length), -1)
    written, read = [0] * length, [0] * length
    for target, source in _prefix_merges(range(length)):
        level = max(written[target], written[source], read[target])
        sources[level, target] = source
        written[target], read[source] = level + 1, max(read[source], level)
    levels = []
    for row in sources:
        targets, order = np.flatnonzero(row >= 0), np.arange(length)
        order[targets] = length + np.arange(len(targets))
        levels.append((targets, row[targets], order))
    return levels


def _prefix_sizes(length: int) -> list[int]:
    return [len(targets) for targets, _, _ in _prefix_levels(length)]


class _Level(NamedTuple):
    """A round of ANDs on a list of planes, and where each then is in [old planes, results]."""

    left: Indices
    right: Indices
    order: Indices


@cache
def _measuring_levels(length: int) -> list[_Level]:
    """Two prefix networks side by side, on three rows of planes: they carry on the first
    two, generate and propagate, and take ANDs on the third. A level's first results are carries.

    A run that reaches down to bit 0 has no carry to propagate.
    """
    levels, lowest = [], np.arange(length)
    for targets, sources, _ in _prefix_levels(length):
        lowest[targets] = lowest[sources]
        unfinished = lowest[targets] > 0
        others = np.r_[targets[unfinished] + length, targets + 2 * length]
        right = np.r_[sources, sources[unfinished] + length, sources + 2 * length]
        order = np.arange(3 * length)
        order[np.r_[targets, others]] = 3 * length + np.arange(len(right))
        levels.append(_Level(np.r_[targets + length, others], right, order))
    return levels


@cache
def _decoding_levels(digits: int, entries: int) -> list[_Level]:
    """From the digits' complements and the digits, to a plane for each value below `entries`.

    Each level joins neighbouring runs of digits: an AND for each pair of their values.
    """
    runs = [np.array([at, digits + at])[: 1 + (entries - 1 >> at)] for at in range(digits)]
    levels, size, span = [], 2 * digits, 1
    while len(runs) > 1:
        span, left, right = 2 * span, [], []
        for at, (low, high) in enumerate(zip(runs[::2], runs[1::2], strict=False)):
            values = np.arange(min(1 << span, 1 + (entries - 1 >> at * span)))
            values = values[values >> span // 2 < len(high)]
            left.append(high[values >> span // 2])
            right.append(low[values % (1 << span // 2)])
        unpaired = runs[2 * len(left) :]
        order = np.concatenate([size + np.arange(sum(map(len, left))), *unpaired])
        levels.append(_Level(np.concatenate(left), np.concatenate(right), order))
        ends = np.cumsum([len(run) for run in left + unpaired])
        runs, size = np.split(np.arange(len(order)), ends[:-1]), len(order)
    return levels


def _by_element(planes: Planes) -> Words:
    return planes.map(lambda part: RingArray(part.to_bits().data.T, 1))


def _join(first: Planes, second: Planes, axis: int = 0) -> Planes:
    return combine(lambda parts: join_planes(parts, axis), [first, second])


class Circuits:
    """The primitives that every protocol gets from its `conjoin`, `addends` and `leaves`."""

    def __init__(self, protocol: Protocol) -> None:
        self._protocol = protocol
        self.both = _circuit(self._both, lambda n, width: self._ands(n, [1], 1))
        self.sign = _circuit(self._sign, self._sign_cost)
        self.is_zero = _circuit(self._is_zero, self._is_zero_cost)
        self.bits = _circuit(self._decompose, self._bits_cost)
        self.rounded = _circuit(self._rounded, self._rounded_cost)
        self.open_rounded = Primitive(self._open_rounded, protocol.open.cost)
        self.measure = _circuit(self._measure, self._measure_cost)
        self.decode = _circuit(self._decode, self._decode_cost)

    def _both(self, ctx: Context, x: Words, y: Words) -> Rounds[Words]:
        """x AND y, for shared booleans."""
        z = yield from self._and(ctx, x.map(from_bits)[None], y.map(from_bits)[None], "both")
        return z[0].map(BitPlanes.to_bits)

    def _sign(self, ctx: Context, x: Words) -> Rounds[Words]:
        """[x < 0], reading x in two's complement: the top bits' XOR, and the carry into them."""
        if not self._protocol.hides:
            return x.map(lambda value: value.bit(ctx.width - 1))
        top, runs = yield from self._protocol.leaves.run(ctx, x)
        for level, merges in enumerate(_tree_levels(runs.layout.shape[1])):
            end = 2 * merges
            merged = yield from self._merge(
                ctx, runs[:, 1:end:2], runs[:, 0:end:2], f"carry {level}"
            )
            is_odd = end < runs.layout.shape[1]
            runs = _join(merged, runs[:, end:], axis=1) if is_odd else merged
        return (top + runs[0, 0]).map(BitPlanes.to_bits)

    def _sign_cost(self, count: int, width: int) -> Cost:
        levels = _tree_levels(self._protocol.leaf_count(width))
        return self._protocol.leaves.cost(count, width) + self._ands(count, levels, 2)

    def _is_zero(self, ctx: Context, x: Words) -> Rounds[Words]:
        """[x = 0]. Two addends sum to -1 exactly when they differ in every bit."""
        one = self._protocol.public(ctx, ctx.layout.zeros() + 1)
        u, c = yield from self._protocol.addends.run(ctx, x - one)
        bits = u + c
        for level, merges in enumerate(_tree_levels(ctx.width)):
            end = 2 * merges
            merged = yield from self._and(ctx, bits[:merges], bits[merges:end], f"all {level}")
            bits = _join(merged, bits[end:])
        return bits[0].map(BitPlanes.to_bits)

    def _is_zero_cost(self, count: int, width: int) -> Cost:
        return self._protocol.addends.cost(count, width) + self._ands(count, _tree_levels(width), 1)

    def _measure(self, ctx: Context, x: Words) -> Rounds[Words]:
        """The least L with -2^L <= x < 2^L as a one-hot word, with the sign of x on top."""
        one = self._protocol.public(ctx, PlaneLayout((1,), ctx.count).ones())
        u, c = yield from self._protocol.addends.run(ctx, x)
        if self._protocol.hides:
            sign, at_most = yield from self._anticipate(ctx, u, u + c, one)
        else:
            sign, at_most = (u + c)[-1:], (yield from self._unused(ctx, u + c))
        exactly = _join(at_most[:1], at_most[1:] + at_most[:-1])
        return _join(exactly, sign).map(BitPlanes.to_ring)

    def _anticipate(
        self, ctx: Context, u: Planes, propagate: Planes, one: Planes
    ) -> Rounds[tuple[Planes, Planes]]:
        """The sign of a sum and its `_unused` bits, in one round more than the adder alone.

        If bit i of the sum repeats the one below it, then either position i propagates, or the
        carry into it is u's bit below. So whether the next bit repeats it too follows from the
        addends alone, and the ANDs of those answers need not wait for the carries.
        """
        length = ctx.width - 1
        stops = propagate[:-1] + one
        first = yield from self._and(
            ctx, _join(stops, stops[1:]), _join(u[:-1], u[1:-1] + u[:-2]), "generate"
        )
        repeats = propagate[2:] + stops[1:] + first[length:]
        rows = _join(_join(first[:length], propagate[:-1]), _join(one, repeats[::-1]))
        for number, (left, right, order) in enumerate(_measuring_levels(length)):
            found = yield from self._and(ctx, rows[left], rows[right], f"level {number}")
            carried = np.flatnonzero(order[:length] >= length)
            found = _join(found[: len(carried)] + rows[carried], found[len(carried) :])
            rows = _join(rows, found)[order]
        bits = _join(propagate[:1], propagate[1:] + rows[:length])
        above = rows[2 * length :][::-1]
        return bits[-1:], (yield from self._and(ctx, bits[1:] + bits[:-1] + one, above, "unused"))

    def _measure_cost(self, count: int, width: int) -> Cost:
        levels = [len(level.left) for level in _measuring_levels(width - 1)]
        ands = self._ands(count, [2 * width - 3, *levels, width - 1], 1)
        return self._protocol.addends.cost(count, width) + ands

    def _decode(self, ctx: Context, *bits: Words, digits: int) -> Rounds[Words]:
        """The one-hot word of the number with these two or more binary digits, lowest first.

        The last entry stands for all numbers that have none of their own.
        """
        one = self._protocol.public(ctx, PlaneLayout((1,), ctx.count).ones())
        planes = combine(stack_planes, [bit.map(from_bits) for bit in bits])
        planes = _join(planes + one, planes)
        for number, (left, right, order) in enumerate(_decoding_levels(digits, ctx.width - 1)):
            found = yield from self._and(ctx, planes[left], planes[right], f"level {number}")
            planes = _join(planes, found)[order]
        return planes.map(lambda part: part.to_ring().resize(ctx.width))

    def _decode_cost(self, count: int, width: int, digits: int) -> Cost:
        levels = _decoding_levels(digits, width - 1)
        return self._ands(count, [len(level.left) for level in levels], 1)

    def _unused(self, ctx: Context, bits: Planes) -> Rounds[Planes]:
        """For each bit below the sign, whether it and all above it only repeat the sign."""
        one = self._protocol.public(ctx, PlaneLayout((1,), ctx.count).ones())
        unused = (bits[:-1] + bits[-1:] + one)[::-1]
        for level, (targets, sources, order) in enumerate(_prefix_levels(len(unused.parts[0]))):
            merged = yield from self._and(ctx, unused[targets], unused[sources], f"top {level}")
            unused = _join(unused, merged)[order]
        return unused[::-1]

    def _rounded(self, ctx: Context, x: Words, kept: int) -> Rounds[Words]:
        """x, rounded to `kept` significant bits as a float is: ties go to the even. The parts of
        the result combine by XOR, and only `open_rounded` takes them.

        To round, add just under half of the lowest kept bit, and 1 more if that bit is set.
        """
        bits, low = (yield from self._bits(ctx, x)), ctx.width - 1 - kept
        one = self._protocol.public(ctx, PlaneLayout((1,), ctx.count).ones())
        zeros = self._protocol.public(ctx, PlaneLayout((kept + 2,), ctx.count).zeros())
        stays = yield from self._unused(ctx, bits[kept:])
        dropped = _join(stays + one, zeros)
        under_half, lowest_kept = dropped[1:], dropped[:low] + dropped[1 : low + 1]
        both = yield from self._and(
            ctx, _join(lowest_kept, under_half[:low]), _join(bits[1 : low + 1], bits[:low]), "half"
        )
        is_odd, propagate = both[:low].map(parity)[None], bits + under_half
        generate = _join(_join(is_odd, both[low:]), zeros[2:])
        carries = yield from self._carries(ctx, generate, _join(zeros[:1], propagate[:-1]), "round")
        total = propagate + carries
        cleared = yield from self._and(ctx, total[:low], stays, "drop")
        return _join(cleared, total[low:]).map(BitPlanes.to_ring)

    def _open_rounded(self, ctx: Context, x: Words, receivers: Any) -> Rounds[Any]:
        planes: Any = x.map(slice_bits)
        opened: Any = yield from self._protocol.open.run(ctx, planes, receivers)
        return opened and opened.map(BitPlanes.to_ring)

    def _rounded_cost(self, count: int, width: int, kept: int) -> Cost:
        low = width - 1 - kept
        ands = self._ands(count, [*_prefix_sizes(low), 2 * low, low], 1)
        return self._bits_cost(count, width) + ands + self._ands(count, _prefix_sizes(width), 2)

    def _decompose(self, ctx: Context, x: Words) -> Rounds[Words]:
        """The bits of x, in shape (count, width)."""
        return _by_element((yield from self._bits(ctx, x)))

    def _bits_cost(self, count: int, width: int) -> Cost:
        adder = self._ands(count, [width - 1], 1) + self._ands(count, _prefix_sizes(width - 1), 2)
        return self._protocol.addends.cost(count, width) + adder

    def _bits(self, ctx: Context, x: Words) -> Rounds[Planes]:
        """Every bit of x, lowest first."""
        u, c = yield from self._protocol.addends.run(ctx, x)
        if not self._protocol.hides:
            return u + c
        generate = yield from self._and(ctx, u[:-1], c[:-1], "generate")
        propagate = u + c
        carries = yield from self._carries(ctx, generate, propagate[:-1], "carry")
        return _join(propagate[:1], propagate[1:] + carries)

    def _carries(
        self, ctx: Context, generate: Planes, propagate: Planes, name: str
    ) -> Rounds[Planes]:
        """The carry out of each position."""
        runs = combine(stack_planes, [generate, propagate])
        for level, (targets, sources, order) in enumerate(_prefix_levels(len(generate.parts[0]))):
            high, low = runs[:, targets], runs[:, sources]
            runs = _join(runs, (yield from self._merge(ctx, high, low, f"{name} {level}")), 1)[
                :, order
            ]
        return runs[0]

    def _merge(self, ctx: Context, high: Planes, low: Planes, name: str) -> Rounds[Planes]:
        """The low run's carry, generated or propagated, counts only if the high run passes it."""
        passed = yield from self._protocol.conjoin.run(ctx, high[1], low, name)
        return combine(stack_planes, [high[0] + passed[0], passed[1]])

    def _and(self, ctx: Context, x: Planes, y: Planes, name: str) -> Rounds[Planes]:
        z = yield from self._protocol.conjoin.run(ctx, x, y[None], name)
        return z[0]

    def _ands(self, count: int, levels: Any, fan: int) -> Cost:
        return sum((self._protocol.conjoin.cost(count, planes, fan) for planes in levels), Cost())
