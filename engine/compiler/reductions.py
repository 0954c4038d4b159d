"""Reductions along one axis. Sums use the ring's spare bits, and extremes are tournaments."""

from dataclasses import replace
from fractions import Fraction
from hashlib import sha256
from itertools import count
from operator import and_, or_

import numpy as np
from numpy.typing import NDArray

from engine.compiler.algebra import Algebra
from engine.compiler.builder import Wire
from engine.compiler.context import Lowering
from engine.compiler.fixed_point import is_less, raised, shift_right
from engine.compiler.folds import fold, merged, prefixes
from engine.compiler.infinities import OnHuge, Use
from engine.compiler.interval import Interval
from engine.compiler.lowering import Lowers
from engine.compiler.marks import Flags, Marked, reduced
from engine.compiler.number import Number, Term, boolean
from engine.compiler.products import inverse_of, times_constant
from engine.compiler.ties import Margin, is_tolerant, noises
from engine.graph.ir import DType, Node, Shape
from engine.ring.array import RingArray, RingLayout

_FEW = 2048
"""Up to so many elements, their rounds count for more than their bytes."""
_LARGEST_GROUP = 13


def kept_shape(shape: Shape, axis: int) -> Shape:
    return (*shape[:axis], 1, *shape[axis + 1 :])


def row_marks(flags: Flags, node: Node, x: Marked) -> Wire | None:
    """For an operation in which each element of a row depends on all of it."""
    row = reduced(flags, node, x)
    return row and row.reshape(kept_shape(x.shape, node.attrs["axis"]))


@Lowers("sum", reduced, algebra=Algebra.TOTAL, linear=True, sums=True)
def total(ctx: Lowering, node: Node, x: Number) -> Number:
    axis, capacity = node.attrs["axis"], ctx.format.capacity(x.scale)
    checkable = 1 << ctx.format.ring - 1  # A larger sum could wrap back into range.
    while ctx.checking and x.shape[axis] * x.range.bound > checkable:
        x = _group_sums(x, axis, checkable // x.range.bound)
        limit = ctx.format.limit(x.dtype, x.scale) | capacity.times(Fraction(1, x.shape[axis]))
        x = ctx.contain(x, limit.clip(capacity))
        ctx.new_faults[-1] = merged(ctx.new_faults[-1], axis, or_)
    return ctx.contain(x.holding(x.wire.sum(axis), x.range.times(x.shape[axis])), capacity)


@Lowers("mean", reduced, algebra=Algebra.MEAN, linear=True)
def mean(ctx: Lowering, node: Node, x: Number) -> Number:
    """Where the sum would not fit the ring, take the means of groups first."""
    axis, format = node.attrs["axis"], ctx.format
    count, factor, capacity = x.shape[axis], 1, format.capacity(x.scale).high
    group_bits = (capacity // max(x.range.bound, 1)).bit_length() - 1
    while x.scale and group_bits >= 4 and x.shape[axis] * x.range.bound > capacity:
        sums = _group_sums(x, axis, 1 << group_bits)
        x = x.holding(shift_right(ctx, sums, group_bits), x.range | Interval(0, 0))
        factor *= 1 << group_bits
    summed = total(ctx, node, x)
    return times_constant(ctx, summed, inverse_of(np.array(float(count)), node.line, factor))


def _running_marks(flags: Flags, node: Node, x: Marked) -> Wire:
    return prefixes(flags.full(x.mark, x.shape), node.attrs["axis"], flags.merge)


@Lowers("cumsum", _running_marks, algebra=Algebra.TOTAL, linear=True)
def cumsum(ctx: Lowering, node: Node, x: Number) -> Number:
    """The first running sum to leave the ring's capacity is caught, and marks all after it."""
    axis = node.attrs["axis"]
    sums = x.holding(x.wire.cumsum(axis), x.range | x.range.times(x.shape[axis]))
    sums = ctx.contain(sums, ctx.format.capacity(x.scale))
    ctx.new_faults = [prefixes(failed, axis, or_) for failed in ctx.new_faults]
    return sums


def _group_sums(x: Number, axis: int, size: int) -> Number:
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    groups, builder = -(-length // size), x.wire.builder
    zeros = builder.constant(RingLayout(x.wire.width, ()).zeros())
    padding = zeros.broadcast((*before, groups * size - length, *after))
    grouped = builder.concatenate([x.wire, padding], axis).reshape((*before, groups, size, *after))
    return x.holding(grouped.sum(axis + 1), (x.range | Interval(0, 0)).times(size))


@Lowers("max", reduced, OnHuge(Use.CHOSEN, prefers=1), Algebra.CHOICE, options={"largest": True})
@Lowers("min", reduced, OnHuge(Use.CHOSEN, prefers=-1), Algebra.CHOICE, options={"largest": False})
def extreme(ctx: Lowering, node: Node, x: Number, largest: bool) -> Number:
    axis = node.attrs["axis"]
    if x.dtype is DType.BOOLEAN:
        return boolean(merged(x.wire, axis, or_) if largest else ~merged(~x.wire, axis, or_))
    return x.holding(tournament(ctx, x, [], axis, largest)[0], x.range)


@Lowers("argmax", reduced, OnHuge(Use.COMPARED, prefers=1), options={"largest": True})
@Lowers("argmin", reduced, OnHuge(Use.COMPARED, prefers=-1), options={"largest": False})
def position(ctx: Lowering, node: Node, x: Number, largest: bool) -> Number:
    """argmax or argmin. As in numpy, the first of ties wins, and a NaN beats any number."""
    axis, builder, length = node.attrs["axis"], ctx.builder, x.shape[node.attrs["axis"]]
    numbers = np.arange(length).reshape((length,) + (1,) * (len(x.shape) - axis - 1))
    indices = builder.constant(RingArray.from_ints(numbers, ctx.format.ring)).broadcast(x.shape)

    def first(left: list[Wire], right: list[Wire]) -> list[Wire]:
        return [left[0] | right[0], builder.where(left[0], left[1], right[1])]

    if is_tolerant(ctx):
        _, index = fold([_ties_with_the_best(ctx, x, axis, largest), indices], axis, first)
    elif length > _FEW:  # The positions travel in a narrow ring.
        bits = length.bit_length() + 2
        _, index = _champions(ctx, x, [indices.narrow(bits)], axis, largest, halvings=1)
        index = builder.truncate(raised(index.along(axis, 0), indices.width), indices.width - bits)
    else:
        _, index = tournament(ctx, x, [indices], axis, largest)
    if x.marks.nan is not None:
        any_nan, first_nan = fold([x.marks.nan.broadcast(x.shape), indices], axis, first)
        index = builder.where(any_nan, first_nan, index)
    return Number(index, DType.INTEGER, 0, Interval(0, length - 1))


def _ties_with_the_best(ctx: Lowering, x: Number, axis: int, largest: bool) -> Wire:
    (own,) = noises(ctx)
    terms, shape = own.terms, kept_shape(x.shape, axis)
    sizes = [ctx.builder.truncate(term.size.wire, 0).broadcast(x.shape) for term in terms]
    value, *sizes = (wire.reshape(shape) for wire in tournament(ctx, x, sizes, axis, largest))
    best = x.holding(value, x.range)
    noise = replace(own, terms=tuple(map(Term.on, terms, sizes)))
    margin = Margin.of(ctx, best, x, own, noise)
    return ~(margin.is_less(x, best) if largest else margin.is_less(best, x))


def round_robin(size: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The earlier and the later member of each pair, and each member's duels.

    A duel is a position in the list of whether each pair's earlier wins, and then its later.
    """
    pairs = np.array(np.triu_indices(size, 1))
    return pairs, np.argsort(pairs.ravel(), kind="stable").reshape(size, size - 1)


def tournament(
    ctx: Lowering, x: Number, payload: list[Wire], axis: int, largest: bool
) -> list[Wire]:
    def winner(left: list[Wire], right: list[Wire]) -> list[Wire]:
        a, b = x.holding(left[0], x.range), x.holding(right[0], x.range)
        take_right = is_less(ctx, a, b) if largest else is_less(ctx, b, a)
        return [ctx.builder.where(take_right, *pair) for pair in zip(right, left, strict=True)]

    return fold([x.wire, *payload], axis, winner)


def quick_maximum(ctx: Lowering, x: Number, axis: int) -> Wire:
    """The maximum, with its axis kept, in about half the rounds of a `tournament`."""
    return _champions(ctx, x, [], axis, largest=True)[0]


def _champions(
    ctx: Lowering, x: Number, payload: list[Wire], axis: int, largest: bool, halvings: int = 0
) -> list[Wire]:
    """All pairs within a group are compared at once, and the first of equals wins.

    Groups grow once few elements are left, so a long row takes about twice the comparisons.
    """
    builder, wires, level = ctx.builder, [x.wire, *payload], -halvings
    while (length := wires[0].shape[axis]) > 1:
        size = 2 if level < 0 else 8 if length <= 8 or level > 1 else 4
        groups = -(-length // (_even_size(length) if wires[0].size <= _FEW else size))
        size, level = -(-length // groups), level + 1
        members = np.minimum(np.arange(size * groups).reshape(groups, size).T, length - 1)
        pairs, duels = round_robin(size)
        earlier, later = (x.holding(_taken(wires[0], members[k], axis), x.range) for k in pairs)
        lost = is_less(ctx, earlier, later) if largest else is_less(ctx, later, earlier)
        duelled = _taken(builder.concatenate([~lost, lost], axis), duels[1:], axis)
        won = merged(duelled, axis + 1, and_)
        for at, wire in enumerate(wires):
            first = _taken(wire, members[:1], axis)
            gains = builder.select(won, _taken(wire, members[1:], axis) - first)
            wires[at] = first.along(axis, 0) + gains.sum(axis)
    return wires


def _even_size(length: int) -> int:
    """The least size of a group that takes no more levels than the largest would."""
    levels = next(n for n in count(1) if _LARGEST_GROUP**n >= length)
    return next(size for size in count(2) if size**levels >= length)


def _taken(x: Wire, indices: NDArray[np.intp], axis: int) -> Wire:
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    key = ("take", axis, shape, sha256(indices.astype("<i8").tobytes()).digest())
    return x.move(lambda data: data.take(indices, axis), key, shape)
