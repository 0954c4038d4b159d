"""Comparisons, logic and selection. A comparison is as wide as its operands' ranges need."""

import operator
from collections.abc import Callable

import numpy as np

from engine.compiler.algebra import Algebra
from engine.compiler.builder import Wire
from engine.compiler.context import Lowering
from engine.compiler.fixed_point import is_less
from engine.compiler.infinities import OnHuge, Use
from engine.compiler.interval import Interval
from engine.compiler.lowering import Lowers
from engine.compiler.marks import Flags, Marked
from engine.compiler.number import Number, boolean
from engine.compiler.ties import margin_between
from engine.graph.ir import Node


@Lowers("less", huge=OnHuge(Use.COMPARED))
def less(ctx: Lowering, node: Node, x: Number, y: Number) -> Number:
    margin = margin_between(ctx, x, y)
    return boolean(margin.is_less(x, y) if margin else is_less(ctx, x, y))


@Lowers("less_equal", huge=OnHuge(Use.COMPARED))
def less_equal(ctx: Lowering, node: Node, x: Number, y: Number) -> Number:
    return boolean(~less(ctx, node, y, x).wire)


@Lowers("equal", huge=OnHuge(Use.COMPARED))
def equal(ctx: Lowering, node: Node, x: Number, y: Number) -> Number:
    if margin := margin_between(ctx, x, y):
        return boolean(~(margin.is_less(x, y) + margin.is_less(y, x)))
    return boolean(ctx.builder.is_zero(x.wire - y.wire, (x.range - y.range).width))


@Lowers("isnan", huge=OnHuge(Use.IGNORED), passes_nan=False)
def is_nan(ctx: Lowering, node: Node, x: Number) -> Number:
    return boolean(ctx.nans.full(x.marks.nan, x.shape))


@Lowers("and", options={"gate": operator.and_})
@Lowers("or", options={"gate": operator.or_})
@Lowers("xor", options={"gate": operator.add})
@Lowers("not", options={"gate": operator.invert})
def logic(ctx: Lowering, node: Node, *bits: Number, gate: Callable[..., Wire]) -> Number:
    return boolean(gate(*(x.wire for x in bits)))


def _chosen_marks(flags: Flags, node: Node, condition: Marked, x: Marked, y: Marked) -> Wire | None:
    bit, if_set, otherwise = condition.wire, x.mark, y.mark
    # np.where(np.isnan(x), 0, x) is known to hold no NaN, and so pays for none afterwards.
    if if_set and ~if_set.broadcast(np.broadcast_shapes(if_set.shape, bit.shape)) is bit:
        if_set = None
    if otherwise and otherwise.broadcast(np.broadcast_shapes(otherwise.shape, bit.shape)) is bit:
        otherwise = None
    if not (if_set or otherwise):
        return condition.mark
    if not otherwise and if_set is flags.builder.integer(1, 1):
        return flags.either(condition.mark, bit)  # So np.nanmax is known to drop its own -inf.
    zero = flags.full(None, ())
    return flags.either(condition.mark, flags.builder.where(bit, if_set or zero, otherwise or zero))


@Lowers("where", _chosen_marks, OnHuge(Use.CARRIED), Algebra.SELECTION)
def where(ctx: Lowering, node: Node, condition: Number, x: Number, y: Number) -> Number:
    return x.holding(ctx.builder.where(condition.wire, x.wire, y.wire), x.range | y.range)


@Lowers("maximum", huge=OnHuge(Use.CHOSEN, prefers=1), algebra=Algebra.CHOICE)
def maximum(ctx: Lowering, node: Node, x: Number, y: Number) -> Number:
    range = Interval(max(x.range.low, y.range.low), max(x.range.high, y.range.high))
    if y.wire is -x.wire:  # abs(x)
        range = Interval(max(range.low, 0), range.high)
    return x.holding(ctx.builder.where(is_less(ctx, y, x), x.wire, y.wire), range)


@Lowers("minimum", huge=OnHuge(Use.CHOSEN, prefers=-1), algebra=Algebra.CHOICE)
def minimum(ctx: Lowering, node: Node, x: Number, y: Number) -> Number:
    range = Interval(min(x.range.low, y.range.low), min(x.range.high, y.range.high))
    return x.holding(ctx.builder.where(is_less(ctx, y, x), y.wire, x.wire), range)
