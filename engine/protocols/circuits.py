"""Boolean circuits on the bits of a shared ring element, written once for every protocol.

A protocol holds x as two addends, so its bits come from an adder. A run of bits is summed up as a
pair: whether it generates a carry, and whether it propagates one. Two neighbours merge with two
ANDs, and all the nodes of a level go in one round.

Nobody learns anything: these circuits only add shares and call the protocol's own primitives.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.protocols import samples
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


def _prefix_levels(length: int) -> Iterator[tuple[Indices, Indices, Indices]]:
    """Sklansky's network: who merges, with whom, and how to put [old, new] back in order."""
    positions = np.arange(length)
    for level in range((length - 1).bit_length()):
        targets = positions[positions >> level & 1 == 1]
        order = positions.copy()
        order[targets] = length + np.arange(len(targets))
        yield targets, (targets >> level << level) - 1, order


def _prefix_sizes(length: int) -> list[int]:
    return [len(targets) for targets, _, _ in _prefix_levels(length)]


def _by_element(planes: Planes) -> Words:
    return planes.map(lambda part: RingArray(part.to_bits().data.T, 1))


def _join(first: Planes, second: Planes, axis: int = 0) -> Planes:
    return combine(lambda parts: join_planes(parts, axis), [first, second])


class Circuits:
    """The primitives that every protocol gets from its `conjoin`, `addends` and `leaves`."""

    def __init__(self, protocol: Protocol) -> None:
        self._protocol = protocol
        self.both = _circuit(self._both, lambda n, width: self._ands(n, [1], 1), samples.two_bits)
        self.sign = _circuit(self._sign, self._sign_cost)
        self.is_zero = _circuit(self._is_zero, self._is_zero_cost)
        self.bits = _circuit(self._decompose, self._bits_cost)
        self.rounded = _circuit(self._rounded, self._rounded_cost)
        self.open_rounded = Primitive(self._open_rounded, protocol.open.cost)
        self.measure = _circuit(self._measure, self._measure_cost)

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

    def _measure(self, ctx: Context, x: Words, table: tuple[tuple[int, ...], ...]) -> Rounds[Words]:
        """The sign of x, then the bits that `table` gives for its length, in shape (count, bits).

        The length is the least L with -2^L <= x < 2^L. Bit i is set where L is in `table[i]`.
        """
        bits = yield from self._bits(ctx, x)
        one = self._protocol.public(ctx, PlaneLayout((1,), ctx.count).ones())
        sign = bits[-1:]
        at_most = _join((yield from self._unused(ctx, bits)), one)  # [L <= j]
        exactly = _join(at_most[:1], at_most[1:] + at_most[:-1])
        rows = [exactly[np.array(lengths, np.intp)].map(parity) for lengths in table]
        return _by_element(combine(stack_planes, [sign[0], *rows]))

    def _measure_cost(self, count: int, width: int, table: Any) -> Cost:
        return self._bits_cost(count, width) + self._ands(count, _prefix_sizes(width - 1), 1)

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
