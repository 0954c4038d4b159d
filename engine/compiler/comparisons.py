"""Comparisons, logic and selection. A comparison is as wide as its operands' ranges need."""

import operator
from collections.abc import Callable

from engine.compiler.guards import Guards
from engine.compiler.interval import Interval
from engine.compiler.number import Number, boolean
from engine.compiler.wire import Wire
from engine.graph.ir import Node


def is_less(guards: Guards, x: Number, y: Number) -> Wire:
    gap, builder = x.range - y.range, guards.builder
    difference = x.wire - y.wire
    if gap.high < 0 or gap.low >= 0:
        return builder.integer(int(gap.high < 0), 1).broadcast(difference.shape)
    return builder.sign(difference, gap.width)


def less(guards: Guards, node: Node, x: Number, y: Number) -> Number:
    return boolean(is_less(guards, x, y))


def less_equal(guards: Guards, node: Node, x: Number, y: Number) -> Number:
    return boolean(~is_less(guards, y, x))


def equal(guards: Guards, node: Node, x: Number, y: Number) -> Number:
    return boolean(guards.builder.is_zero(x.wire - y.wire, (x.range - y.range).width))


def is_nan(guards: Guards, node: Node, x: Number) -> Number:
    return boolean(guards.nans.full(x.marks.nan, x.shape))


def logic(gate: Callable[..., Wire]) -> Callable[..., Number]:
    return lambda guards, node, *operands: boolean(gate(*(x.wire for x in operands)))


LOGIC: dict[str, Callable[..., Wire]] = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.add,
    "not": operator.invert,
}


def where(guards: Guards, node: Node, condition: Number, x: Number, y: Number) -> Number:
    return x.holding(guards.builder.where(condition.wire, x.wire, y.wire), x.range | y.range)


def maximum(guards: Guards, node: Node, x: Number, y: Number) -> Number:
    range = Interval(max(x.range.low, y.range.low), max(x.range.high, y.range.high))
    if y.wire is -x.wire:  # abs(x)
        range = Interval(max(range.low, 0), range.high)
    return x.holding(guards.builder.where(is_less(guards, y, x), x.wire, y.wire), range)


def minimum(guards: Guards, node: Node, x: Number, y: Number) -> Number:
    range = Interval(min(x.range.low, y.range.low), min(x.range.high, y.range.high))
    return x.holding(guards.builder.where(is_less(guards, y, x), y.wire, x.wire), range)
