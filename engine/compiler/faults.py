"""Faults that a function of the library raises itself, with or without checks."""

from dataclasses import replace

from engine.compiler.algebra import Algebra
from engine.compiler.builder import Wire
from engine.compiler.context import Lowering
from engine.compiler.doubts import suspect
from engine.compiler.fixed_point import as_finite, as_number, at_format_scale
from engine.compiler.interval import Format, Interval
from engine.compiler.lowering import Lowers
from engine.compiler.marks import Blame
from engine.compiler.number import Constant, Marks, Number, Operand
from engine.graph.causes import CAUSES
from engine.graph.ir import Node


def raised_for(ctx: Lowering, failed: Wire, nan: Wire | None, cause: str) -> Wire:
    """A fault mark, whose cause the error will name."""
    raised = ctx.raised(failed, nan)
    name_cause(ctx, cause)
    return raised


def name_cause(ctx: Lowering, cause: str) -> None:
    """That of the fault that was raised last."""
    position = len(ctx.faults.lines) - 1 if isinstance(ctx.faults, Blame) else len(ctx.causes)
    ctx.causes[position] = CAUSES[cause]


@Lowers("fault", bare=True)
def fault(ctx: Lowering, node: Node, condition: Operand, value: Operand) -> list[Number]:
    failed, x, shape = as_number(ctx, condition), as_finite(ctx, value), node.results[0].shape
    ctx.must_check(proved=False)
    raised = raised_for(ctx, failed.wire, x.marks.nan, node.attrs["cause"])
    marks = Marks(ctx.faults.either(failed.marks.fault, x.marks.fault, raised), x.marks.nan)
    return [replace(x.holding(x.wire.broadcast(shape), x.range), marks=marks)]


@Lowers("finite", algebra=Algebra.SAME, bare=True)
def finite(ctx: Lowering, node: Node, x: Operand) -> list[Operand]:
    """If any element is marked, all that follows is faulty. So no later step waits for marks."""
    if isinstance(x, Constant):
        return [x]
    x = as_finite(ctx, x)
    if x.marks.fault:
        ctx.evidence.append(x.marks.fault)
    if x.marks.nan:
        suspect(ctx, x.marks.nan)
    return [x.but(marks=Marks())]


def factor_bits(format: Format, terms: int) -> int:
    """A sum of so many products of reals within 2^bits cannot overflow."""
    room = format.capacity(0).high.bit_length() - 2 - (terms - 1).bit_length()
    return room // 2 - format.fraction_bits


@Lowers("factor", prepare=at_format_scale)
def factor(ctx: Lowering, node: Node, x: Number) -> Number:
    """x, checked once to be so small that its many later products need no check."""
    limit = Interval.within(1 << factor_bits(ctx.format, node.attrs["terms"]) + x.scale)
    if ctx.must_check(proved=x.range <= limit):
        suspect(ctx, ctx.outside(x, limit))
    return x.holding(x.wire, x.range.clip(limit))
