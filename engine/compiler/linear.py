"""Constants, casts, sums and moves. On shares, sums and moves are local, part by part."""

from dataclasses import astuple, replace
from functools import partial, reduce
from operator import or_

import numpy as np

from engine.compiler.algebra import Algebra
from engine.compiler.builder import Wire
from engine.compiler.context import Lowering
from engine.compiler.infinities import OnHuge, Use
from engine.compiler.interval import BIT, Interval
from engine.compiler.lowering import Lowers
from engine.compiler.marks import Flags, Marked, moved, mover
from engine.compiler.number import Constant, Noise, Number, Operand
from engine.errors import TraceError
from engine.graph.ir import DType, Node
from engine.graph.operations import rearrangement
from engine.graph.precision import WIDE

_carries = partial(Lowers, linear=True, huge=OnHuge(Use.CARRIED))
_moves = partial(_carries, marks=moved, algebra=Algebra.MOVE)


@Lowers("constant", bare=True)
def constant(ctx: Lowering, node: Node) -> list[Operand]:
    return [Constant(node.attrs["value"], node.results[0].dtype, node.line)]


@Lowers("tolerance", algebra=Algebra.SAME, bare=True)
@Lowers("detach", algebra=Algebra.SAME, bare=True)
def detach(ctx: Lowering, node: Node, x: Operand) -> list[Operand]:
    return [x]


@Lowers("wide", algebra=Algebra.SAME, bare=True)
def wide(ctx: Lowering, node: Node, x: Operand) -> list[Operand]:
    if astuple(ctx.format) != WIDE:
        raise TraceError(
            f"{node.line}: engine.stats needs ring {WIDE[0]} with {WIDE[1]} fraction bits, for its "
            "digits. Leave `ring` and `fraction_bits` out."
        )
    return [x]


@Lowers("exact", algebra=Algebra.ORDER, bare=True)
def exact(ctx: Lowering, node: Node, x: Operand) -> list[Operand]:
    return [replace(x, noise=Noise(waived=True)) if isinstance(x, Number) else x]


@Lowers("cast", linear=True)
def cast(ctx: Lowering, node: Node, x: Number) -> Number:
    """A real may have scale 0, so an integer becomes one as it is."""
    dtype = node.results[0].dtype
    if x.dtype is DType.BOOLEAN:
        return Number(ctx.builder.lift(x.wire, ctx.format.ring), dtype, 0, BIT, bit=x.wire)
    return replace(x, dtype=dtype, source=None)


@_carries("conceal", lambda flags, node, x: flags.builder.share(x.mark), algebra=Algebra.SAME)
def conceal(ctx: Lowering, node: Node, x: Number) -> Number:
    return replace(x, wire=ctx.builder.share(x.wire), bit=None, source=None)


@_carries("add", algebra=Algebra.SUM, sums=True, huge=OnHuge(Use.CARRIED, adds=True))
def add(ctx: Lowering, node: Node, x: Number, y: Number) -> Number:
    return ctx.contain(x.holding(x.wire + y.wire, x.range + y.range))


@_carries(
    "subtract",
    algebra=Algebra.DIFFERENCE,
    sums=True,
    huge=OnHuge(Use.CARRIED, adds=True, negates=True),
)
def subtract(ctx: Lowering, node: Node, x: Number, y: Number) -> Number:
    return ctx.contain(x.holding(x.wire - y.wire, x.range - y.range))


@_carries("negative", algebra=Algebra.SAME, sums=True, huge=OnHuge(Use.CARRIED, negates=True))
def negative(ctx: Lowering, node: Node, x: Number) -> Number:
    return x.holding(-x.wire, -x.range)


@_moves("reshape", sums=True)
@_moves("transpose", sums=True)
@_moves("broadcast")
@_moves("windows")
@_moves("slice", options={"picks": True})
@_moves("take", options={"picks": True})
def move(ctx: Lowering, node: Node, x: Number, picks: bool = False) -> Number:
    apply = mover(node)
    wire = apply(x.wire)
    columns, range = _columns(node, x) if picks else ((), x.range)
    if any(map(any, node.attrs.get("pads", ()))):
        range |= Interval(0, 0)  # Padding may be 0 in every part, which is a sharing of 0.
    # Reading all of x for the sake of a part would cost more than it saves.
    source = (x, apply) if wire.size >= x.wire.size else None
    bit = x.bit and apply(x.bit)
    return Number(wire, x.dtype, x.scale, range, columns=columns, bit=bit, source=source)


def _joined_marks(flags: Flags, node: Node, *parts: Marked) -> Wire:
    marks = [flags.full(x.mark, x.shape) for x in parts]
    return flags.builder.concatenate(marks, node.attrs["axis"])


@_carries("concatenate", _joined_marks, algebra=Algebra.JOIN)
def concatenate(ctx: Lowering, node: Node, *parts: Number) -> Number:
    wire = ctx.builder.concatenate([x.wire for x in parts], node.attrs["axis"])
    return parts[0].holding(wire, reduce(or_, (x.range for x in parts)))


def _columns(node: Node, x: Number) -> tuple[tuple[Interval, ...], Interval]:
    """Picking some of an input's columns narrows the range to theirs."""
    shape = node.results[0].shape
    if not x.columns or 0 in shape:
        return (), x.range
    numbers = np.broadcast_to(np.arange(len(x.columns), dtype=np.int32), x.shape)
    picked = rearrangement(node)(numbers)[(0,) * (len(shape) - 1)]
    columns = tuple(x.columns[number] for number in picked)
    return columns, reduce(or_, columns)
