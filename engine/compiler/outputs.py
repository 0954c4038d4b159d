"""How a result leaves a schedule: as a Secret, or opened to its receivers."""

from collections.abc import Sequence

from engine.compiler.context import Lowering
from engine.compiler.fixed_point import as_number, standard
from engine.compiler.infinities import finite
from engine.compiler.inputs import port_of
from engine.compiler.number import Number, Operand
from engine.compiler.schedule import Port
from engine.compiler.target import Target
from engine.graph.inputs import SHARED
from engine.graph.ir import DType, Line
from engine.graph.program import OutputSlot


def deliver(
    ctx: Lowering,
    target: Target,
    slots: Sequence[OutputSlot],
    results: Sequence[Operand],
    lines: Sequence[Line],
) -> tuple[Port, ...]:
    return tuple(
        _deliver(ctx, target, slot, as_number(ctx, x), line)
        for slot, x, line in zip(slots, results, lines, strict=True)
    )


def _deliver(ctx: Lowering, target: Target, slot: OutputSlot, x: Number, line: Line) -> Port:
    builder, ctx.line = ctx.builder, line
    x = finite(ctx, x)
    stays_shared = slot.receivers == (SHARED,)
    if stays_shared or x.dtype is DType.INTEGER:
        x = standard(ctx, x)
    fault, nan = (mark and mark.broadcast(x.shape) for mark in x.marks[:2])
    failed = fault and ctx.faults.is_set(fault)
    if stays_shared:
        return port_of([wire and builder.share(wire) for wire in (x.wire, failed, nan)], x)

    # What lies beneath a mark would say more than the mark, and so would NaN beneath a fault.
    marked = ctx.nans.either(failed, nan)
    value = x.wire if marked is None else builder.select(~marked, x.wire)
    if failed and nan:
        nan &= ~failed
    receivers = tuple(target.parties.index(name) for name in slot.receivers)
    fault_at, nan_at = (mark and builder.open(mark, receivers) for mark in (fault, nan))
    return Port(builder.open(value, receivers), fault_at, nan_at, x.scale, x.range)
