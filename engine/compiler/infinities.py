"""Huge constants: those too large for the ring, such as -inf or -1e38 before a max or a softmax.

The ring holds 0 in their place, and two more marks say which elements lie below or above every
number. They pass through sums, constant factors, moves and selection. An operation that orders
its operands first puts a value just outside their range under each mark, and exp gives 0.

Nothing else can use such an element, and that is a TraceError. But the maximum of an array is
-inf only if all of it is, so from there on it is a fault of that element.
"""

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from engine.compiler.builder import Wire
from engine.compiler.context import Lowering
from engine.compiler.fixed_point import as_number, too_large
from engine.compiler.interval import Interval
from engine.compiler.marks import MarkRule
from engine.compiler.number import Constant, Huge, Number, Operand
from engine.graph.ir import Node


class Use(Enum):
    REFUSED = auto()
    IGNORED = auto()
    CARRIED = auto()  # into the result
    VANISHING = auto()  # as in exp
    COMPARED = auto()
    CHOSEN = auto()  # compared, and carried if it wins


class OnHuge(NamedTuple):
    """What an operation does with a huge element."""

    use: Use = Use.REFUSED
    adds: bool = False  # Opposite infinities may meet.
    negates: bool = False  # its last operand
    prefers: int = 0  # 1 if the largest wins, -1 if the smallest
    power: int = 0  # 1 for a product, -1 for a quotient: constants of one sign keep it huge.


def admit(ctx: Lowering, how: OnHuge, operands: list[Operand]) -> list[Operand]:
    """The operands, in a form that the operation's rule can take."""
    if not any(isinstance(x, Number) and x.huge for x in operands):
        return operands
    if how.use is Use.VANISHING:
        materialise(ctx, [as_number(ctx, operands[0])])  # which checks that they are far off
    elif how.use in (Use.COMPARED, Use.CHOSEN):
        return [*materialise(ctx, [as_number(ctx, x) for x in operands])]
    elif how.use is Use.REFUSED and _factor(how, operands) is None:
        return [finite(ctx, x) if isinstance(x, Number) else x for x in operands]
    return operands


def finite(ctx: Lowering, x: Number) -> Number:
    if x.huge is None:
        return x
    if x.huge.certain:
        raise too_large(ctx, x.huge.line, x.huge.least, x.dtype)
    fault, infinite = x.marks.fault, ctx.nans.either(x.marks.below, x.marks.above)
    if infinite and ctx.must_check(proved=False):
        fault = ctx.faults.either(fault, ctx.raised(infinite, x.marks.nan))
    return replace(x, marks=x.marks._replace(fault=fault, below=None, above=None), huge=None)


def follow(
    ctx: Lowering, how: OnHuge, rule: MarkRule, node: Node, operands: list[Operand], x: Number
) -> Number:
    """Give the result x its marks for infinity."""
    huge = [x.huge for x in operands if isinstance(x, Number) and x.huge]
    if how.use is Use.COMPARED and any(np.isfinite(x.least) for x in huge):
        _refuse_ties(ctx, how, node, [as_number(ctx, x) for x in operands])
    if not huge or how.use in (Use.COMPARED, Use.VANISHING, Use.IGNORED):
        return x
    flags, joined = ctx.nans, reduce(Huge.join, huge)
    numbers = [x for x in operands if isinstance(x, Number)]
    belows, aboves = [x.marks.below for x in numbers], [x.marks.above for x in numbers]
    factor = _factor(how, operands)
    if factor is not None:
        joined = joined._replace(least=joined.least * abs(factor))
    if how.negates or (factor or 0) < 0:
        belows[-1], aboves[-1] = aboves[-1], belows[-1]

    def everywhere(marks: list[Wire | None]) -> Wire | None:
        present = [~mark for mark in marks if mark]
        somewhere_not = flags.follow(rule, node, numbers, present) if all(marks) else None
        return somewhere_not and ~somewhere_not

    below = everywhere(belows) if how.prefers > 0 else flags.follow(rule, node, numbers, belows)
    above = everywhere(aboves) if how.prefers < 0 else flags.follow(rule, node, numbers, aboves)
    if below and above and how.adds and ctx.must_check(proved=False):
        ctx.new_faults.append(below & above)
    if how.use is Use.CHOSEN:
        joined = joined._replace(certain=False)
    marks = x.marks._replace(below=below, above=above)
    return replace(x, marks=marks, huge=joined if below or above else None)


def _refuse_ties(ctx: Lowering, how: OnHuge, node: Node, operands: list[Number]) -> None:
    """Infinities tie, but finite values beyond the ring have an order that their marks lack."""
    flags, x, y = ctx.nans, operands[0], operands[-1]
    if how.prefers:
        losing, winning = x.marks[2:] if how.prefers > 0 else x.marks[:1:-1]
        some_number = flags.any(losing and ~losing, x.shape, node.attrs["axis"])
        ties = [some_number and ~some_number, flags.any(winning, x.shape, node.attrs["axis"])]
    else:
        ties = [a and b and a & b for a, b in zip(x.marks[2:], y.marks[2:], strict=True)]
    if (tie := flags.either(*ties)) and ctx.must_check(proved=False):
        ctx.new_faults.append(tie)


def _factor(how: OnHuge, operands: Sequence[Operand]) -> float | None:
    """The least factor, for a product with constants of one sign or a division by them."""
    constant = operands[-1 if how.power < 0 or isinstance(operands[-1], Constant) else 0]
    if not how.power or not isinstance(constant, Constant) or not constant.value.size:
        return None
    value = constant.value
    if not ((value > 0).all() or (value < 0).all()):
        return None
    factors = 1 / value if how.power < 0 else value
    return float(factors.flat[abs(factors).argmin()])


def beyond(ctx: Lowering, range: Interval) -> int:
    """How far outside a range a value has to lie, to tie with nothing in it."""
    return (range.bound >> 18) + 32 if ctx.ties else 1


def materialise(ctx: Lowering, operands: list[Number]) -> list[Number]:
    capacity = ctx.format.capacity(operands[0].scale).high
    inside = Interval.within(capacity - beyond(ctx, Interval.within(capacity)))
    operands = [ctx.confine(x, inside) for x in operands]
    ends = reduce(or_, (x.range for x in operands))
    ends += Interval.within(beyond(ctx, ends))
    results = []
    for x in operands:
        wire, range = x.wire, x.range
        if x.huge and x.huge.least * 2**x.scale <= 2 * (ends.bound - 1):
            raise too_large(ctx, x.huge.line, x.huge.least, x.dtype)
        for mark, end in ((x.marks.below, ends.low), (x.marks.above, ends.high)):
            if mark:
                wire = ctx.builder.where(mark, ctx.builder.integer(end, wire.width), wire)
                range |= Interval(end, end)
        results.append(Number(wire, x.dtype, x.scale, range, x.marks, huge=x.huge))
    return results
