"""How an input enters a schedule."""

from dataclasses import replace
from functools import reduce
from operator import or_

from engine.compiler.builder import EVERYONE, NOBODY
from engine.compiler.context import Lowering
from engine.compiler.conversion import converted, marked_if_tiny
from engine.compiler.interval import BIT, Format, Interval
from engine.compiler.number import EXACT, LONG, Doubt, Marks, Noise, Number
from engine.compiler.schedule import Port
from engine.compiler.target import Target
from engine.graph.inputs import PUBLIC, SHARED, Input
from engine.graph.ir import DType, Line
from engine.graph.program import InputSlot


def declared_ranges(format: Format, spec: Input, checks: bool = False) -> tuple[Interval, ...]:
    """One range, or one for each column. With `checks`, a Secret may lie beyond the format's."""
    if spec.dtype is DType.BOOLEAN:
        return (BIT,)
    pairs = spec.range or ((-float("inf"), float("inf")),)
    kept = checks and spec.owner == SHARED and spec.dtype is DType.REAL
    return tuple(format.declared(spec.dtype, low, high, kept) for low, high in pairs)


def whole_range(format: Format, spec: Input, checks: bool) -> Interval:
    """What the input could hold if it declared no range."""
    return declared_ranges(format, replace(spec, range=None), checks)[0]


def admit(
    ctx: Lowering, target: Target, at: int, slot: InputSlot, is_weight: bool
) -> tuple[Number, Port]:
    spec, builder = slot.spec, ctx.builder
    format = next((source for each, source in target.sources if each == at), ctx.format)
    special = {PUBLIC: EVERYONE, SHARED: NOBODY}
    holder = special[spec.owner] if spec.owner in special else target.parties.index(spec.owner)
    marked = (at, "fault") in target.marks
    may_be_nan = spec.missing or (at, "nan") in target.marks
    wire = builder.parameter(spec.shape, 1 if spec.dtype is DType.BOOLEAN else format.ring, holder)
    fault = builder.parameter(spec.shape, 1, holder) if marked else None
    nan = builder.parameter(spec.shape, 1, holder) if may_be_nan else None
    verdict = builder.parameter((), 1, holder) if (at, "verdict") in target.marks else None

    ctx.line = Line(f"input {slot.name}", 0)
    scale, columns = format.scale(spec.dtype), declared_ranges(format, spec, target.checks)
    range = reduce(or_, columns)
    earlier = Line(f"the earlier run that made input {slot.name}. Open that run's result", 0)
    marks = Marks(fault and ctx.faults.raised(fault, earlier), nan)
    x = Number(wire, spec.dtype, scale, range, marks, columns=columns if len(columns) > 1 else ())
    if at in target.unproved:
        whole = whole_range(format, spec, target.checks)
        x = replace(x, marks=_check_columns(ctx, replace(x, range=whole), columns))
    if format != ctx.format:
        limit = whole_range(ctx.format, spec, target.checks)
        x = x if is_weight else marked_if_tiny(ctx, x)
        x = converted(ctx, x, format, limit, fits=at not in target.oversized)
    if (at, "computed") not in target.marks or not ctx.ties:
        # A Secret may hold whole numbers that were computed, or come from a format without ties.
        x = replace(x, noise=LONG if holder == NOBODY and spec.dtype is DType.REAL else EXACT)
    elif (finer := ctx.format.fraction_bits - format.fraction_bits) > 0:
        x = replace(x, noise=Noise(places=Noise().places * 2.0**finer))
    if verdict:
        x = replace(x, doubt=Doubt((ctx.faults.raised(verdict, earlier),)))
    wires = {"value": wire, "fault": fault, "nan": nan, "verdict": verdict}
    return x, Port({name: w.register for name, w in wires.items() if w}, scale, range)


def _check_columns(ctx: Lowering, x: Number, columns: tuple[Interval, ...]) -> Marks:
    if len(columns) == 1:
        return ctx.confine(x, columns[0]).marks
    axis, faults = len(x.shape) - 1, []
    for at, limit in enumerate(columns):
        wire, *marks = (w and w.along(axis, slice(at, at + 1)) for w in (x.wire, *x.marks))
        assert wire is not None
        column = ctx.confine(replace(x, wire=wire, marks=Marks(*marks)), limit)
        faults.append(ctx.faults.full(column.marks.fault, column.shape))
    return x.marks._replace(fault=ctx.builder.concatenate(faults, axis))
