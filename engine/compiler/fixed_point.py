"""Scales: encoding constants, bringing numbers to one scale, and truncating products."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from engine.compiler.guards import Guards
from engine.compiler.interval import BIT, Interval
from engine.compiler.number import Constant, Marks, Number, Operand
from engine.compiler.wire import Wire
from engine.errors import TraceError
from engine.graph.dtypes import Array
from engine.graph.ir import DType, Line
from engine.ring.array import RingArray
from engine.ring.encoding import encode


def as_number(guards: Guards, x: Operand) -> Number:
    if isinstance(x, Number):
        return x
    format, builder, value = guards.format, guards.builder, x.value
    if x.dtype is DType.BOOLEAN:
        return Number(builder.constant(RingArray.from_ints(value, 1)), x.dtype, 0, BIT)
    scale, marks = format.scale(x.dtype), Marks()
    if x.dtype is DType.REAL:
        if (missing := np.isnan(value)).any():
            marks = Marks(nan=builder.constant(RingArray.from_ints(missing, 1)))
            value = np.where(missing, 0.0, value)
        whole = np.rint(np.ldexp(np.clip(value, -1e200, 1e200), scale))
        report_vanishing(x.line, value, whole, scale)
    else:
        whole = value
    range = span(whole)
    if not range <= format.limit(x.dtype, scale):
        raise too_large(guards, x)
    exact = x.dtype is DType.INTEGER
    ring = RingArray.from_ints(whole, format.ring) if exact else encode(whole, 0, format.ring)
    return Number(builder.constant(ring), x.dtype, scale, range, marks)


def span(whole: Array) -> Interval:
    return Interval(int(whole.min()), int(whole.max())) if whole.size else Interval(0, 0)


def too_large(guards: Guards, x: Constant) -> TraceError:
    format = guards.format
    bits = format.whole_bits if x.dtype is DType.REAL else 62
    return TraceError(
        f"{x.line}: the constant {np.nanmax(abs(x.value.astype(float))):g} is too large. In ring "
        f"{format.ring} with {format.fraction_bits} fraction bits, {x.dtype} values are in range "
        f"below {2.0**bits:.2g}. Use a finite constant in range, or other units."
    )


def report_vanishing(line: Line, value: Array, encoded: Array, scale: int) -> None:
    # Among other entries, a tiny one is ordinary rounding.
    if value.any() and not encoded.any():
        warnings.warn_explicit(
            f"the constant {abs(value).max():g} is too small for {scale} fraction bits and counts "
            "as 0. Use more fraction bits, or other units.",
            RuntimeWarning,
            line.file,
            line.number,
        )


def shift_right(guards: Guards, x: Number, shift: int) -> Wire:
    """Truncate any number within capacity. The primitive's range lies a little lower."""
    if x.range.high <= (1 << guards.format.ring - 2) - (1 << shift):
        return guards.builder.truncate(x.wire, shift)
    return guards.builder.truncate(x.wire - (1 << shift), shift) + 1


def settle(guards: Guards, x: Number) -> Number:
    """Finish a product: truncate it to the format's scale, and share it properly."""
    shift = max(x.scale - guards.format.fraction_bits, 0)
    if not shift and not x.wire.raw:
        return x
    with guards.builder.charging(*(x.unpaid or guards.builder.scopes)):
        wire = guards.builder.truncate(x.wire, shift)
    return Number(wire, x.dtype, x.scale - shift, x.range.times(Fraction(1, 1 << shift)), x.marks)


def rescale(guards: Guards, x: Number, scale: int) -> Number:
    """Give a number more fraction bits. A real that was cast from an integer has none."""
    shift = scale - x.scale
    if not shift:
        return x
    x = guards.confine(x, Interval.within(guards.format.capacity(scale).high >> shift))
    return Number(x.wire << shift, x.dtype, scale, x.range.times(1 << shift), x.marks)


def align(guards: Guards, operands: Sequence[Number]) -> list[Number]:
    scale = max(x.scale for x in operands)
    return [x if x.dtype is DType.BOOLEAN else rescale(guards, x, scale) for x in operands]


def standard(guards: Guards, x: Number) -> Number:
    """x as it is kept between runs: at the format's scale and in its range."""
    scale = guards.format.scale(x.dtype)
    x = rescale(guards, x, scale)
    return replace(guards.confine(x, guards.format.limit(x.dtype, scale)), bit=None, source=None)
