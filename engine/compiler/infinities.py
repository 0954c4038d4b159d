"""Masks: constants too large for the ring, such as -inf or -1e38 before a max or a softmax.

The ring holds 0 in their place, and two more marks say which elements lie below or above every
number. They pass through sums, constant factors, moves and selection. An operation that orders
its operands first puts a value just outside their range under each mark, and exp gives 0.

Nothing else can use such an element, and that is a TraceError. But the maximum of a masked array
is infinite only if all of it is masked, so from there on it is a fault of that element.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import or_

import numpy as np

from engine.compiler.comparisons import is_less
from engine.compiler.fixed_point import as_number, is_huge, too_large
from engine.compiler.guards import Guards
from engine.compiler.interval import Interval
from engine.compiler.marks import MOVES
from engine.compiler.number import Constant, Huge, Number, Operand
from engine.compiler.wire import Wire
from engine.graph.ir import DType, Node

_CARRYING = MOVES | {"concatenate", "where", "conceal", "add", "subtract", "negative", "isnan"}
_EXTREMES = {"maximum", "minimum", "max", "min"}
_ORDERING = _EXTREMES | {"argmax", "argmin", "less", "less_equal", "equal"}
_VANISHING = {"exp", "softmax"}


def admit(guards: Guards, node: Node, operands: Sequence[Operand]) -> list[Operand]:
    """The operands, in a form that the operation's rule can take."""
    if not any(isinstance(x, Number) and x.huge for x in operands) or node.op in _CARRYING:
        return list(operands)
    if node.op in _VANISHING:
        materialise(guards, [as_number(guards, operands[0])])  # which checks that they are far off
        return list(operands)
    if node.op in _ORDERING:
        return [*materialise(guards, [as_number(guards, x) for x in operands])]
    if _factor(node, operands) is not None:
        return list(operands)
    return [finite(guards, x) if isinstance(x, Number) else x for x in operands]


def finite(guards: Guards, x: Number) -> Number:
    if x.huge is None:
        return x
    if x.huge.certain:
        raise too_large(guards, x.huge.line, x.huge.least, x.dtype)
    fault, infinite = x.marks.fault, guards.nans.either(x.marks.below, x.marks.above)
    if infinite and guards.must_check(proved=False):
        fault = guards.faults.either(fault, guards.raised(infinite, x.marks.nan))
    return replace(x, marks=x.marks._replace(fault=fault, below=None, above=None), huge=None)


def follow(guards: Guards, node: Node, operands: Sequence[Operand], result: Number) -> Number:
    """Give the result its marks for infinity."""
    huge = [x.huge for x in operands if isinstance(x, Number) and x.huge]
    if node.op in _ORDERING - _EXTREMES and any(np.isfinite(x.least) for x in huge):
        _refuse_ties(guards, node, [as_number(guards, x) for x in operands])
    if not huge or node.op in (_ORDERING - _EXTREMES) | _VANISHING | {"isnan"}:
        return result
    flags, joined = guards.nans, reduce(Huge.join, huge)
    numbers = [x for x in operands if isinstance(x, Number)]
    belows, aboves = [x.marks.below for x in numbers], [x.marks.above for x in numbers]
    factor = _factor(node, operands)
    if factor is not None:
        joined = joined._replace(least=joined.least * abs(factor))
    if node.op in ("subtract", "negative") or (factor or 0) < 0:
        belows[-1], aboves[-1] = aboves[-1], belows[-1]

    def everywhere(marks: list[Wire | None]) -> Wire | None:
        present = [~mark for mark in marks if mark]
        somewhere_not = flags.follow(node, numbers, present) if all(marks) else None
        return somewhere_not and ~somewhere_not

    below = everywhere(belows) if node.op[:3] == "max" else flags.follow(node, numbers, belows)
    above = everywhere(aboves) if node.op[:3] == "min" else flags.follow(node, numbers, aboves)
    if below and above and node.op in ("add", "subtract") and guards.must_check(proved=False):
        guards.new_faults.append(below & above)
    if node.op in _EXTREMES:
        joined = joined._replace(certain=False)
    marks = result.marks._replace(below=below, above=above)
    return replace(result, marks=marks, huge=joined if below or above else None)


def _refuse_ties(guards: Guards, node: Node, operands: list[Number]) -> None:
    """Infinities tie, but finite values beyond the ring have an order that their marks lack."""
    flags, x, y = guards.nans, operands[0], operands[-1]
    if node.op in ("argmax", "argmin"):
        losing, winning = x.marks[2:] if node.op == "argmax" else x.marks[:1:-1]
        some_number = flags.any(losing and ~losing, x.shape, node.attrs["axis"])
        ties = [some_number and ~some_number, flags.any(winning, x.shape, node.attrs["axis"])]
    else:
        ties = [a and b and a & b for a, b in zip(x.marks[2:], y.marks[2:], strict=True)]
    if (tie := flags.either(*ties)) and guards.must_check(proved=False):
        guards.new_faults.append(tie)


def times_huge(guards: Guards, node: Node, operands: Sequence[Operand]) -> Number | None:
    """x * -1e38, the mask that is -1e38 where x is 1. With -inf, numpy gives NaN where x is 0."""
    x, factor = operands if isinstance(operands[-1], Constant) else operands[::-1]
    if not (isinstance(x, Number) and isinstance(factor, Constant)) or x.huge or not x.wire.size:
        return None
    least = np.ldexp(factor.value, -x.scale) if factor.dtype is DType.REAL else np.zeros(1)
    if not (np.isfinite(least) & is_huge(guards, least, x.dtype)).all() or np.ptp(np.sign(least)):
        return None
    zero = x.holding(guards.builder.integer(0, x.wire.width), Interval(0, 0))
    signs = [
        is_less(guards, x, zero) if x.range.low < 0 else None,
        x.bit or is_less(guards, zero, x),
    ]
    below, above = signs if least.min() > 0 else signs[::-1]
    wire, huge = zero.wire.broadcast(node.results[0].shape), Huge(factor.line, abs(least).min())
    return replace(zero, wire=wire, marks=zero.marks._replace(below=below, above=above), huge=huge)


def _factor(node: Node, operands: Sequence[Operand]) -> float | None:
    """The least factor, for a product with constants of one sign or a division by them."""
    if node.op not in ("multiply", "divide"):
        return None
    constant = operands[node.op == "divide" or isinstance(operands[1], Constant)]
    if not isinstance(constant, Constant) or not constant.value.size:
        return None
    value = constant.value
    if not ((value > 0).all() or (value < 0).all()):
        return None
    factors = 1 / value if node.op == "divide" else value
    return float(factors.flat[abs(factors).argmin()])


def materialise(guards: Guards, operands: list[Number]) -> list[Number]:
    room = guards.format.capacity(operands[0].scale) + Interval(1, -1)
    operands = [guards.confine(x, room) for x in operands]
    ends = reduce(or_, (x.range for x in operands)) + Interval(-1, 1)
    results = []
    for x in operands:
        wire, range = x.wire, x.range
        if x.huge and x.huge.least * 2**x.scale <= 2 * (ends.bound - 1):
            raise too_large(guards, x.huge.line, x.huge.least, x.dtype)
        for mark, end in ((x.marks.below, ends.low), (x.marks.above, ends.high)):
            if mark:
                wire = guards.builder.where(mark, guards.builder.integer(end, wire.width), wire)
                range |= Interval(end, end)
        results.append(Number(wire, x.dtype, x.scale, range, x.marks, huge=x.huge))
    return results
