"""Scales: encoding constants, bringing numbers to one scale, and truncating products."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from engine.compiler.guards import Guards
from engine.compiler.interval import BIT, Interval
from engine.compiler.number import Huge, Marks, Number, Operand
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
    scale, huge = format.scale(x.dtype), is_huge(guards, value, x.dtype)
    flags = (np.isnan(value), huge & (value < 0), huge & (value > 0))
    marks = Marks(
        None, *(builder.constant(RingArray.from_ints(f, 1)) if f.any() else None for f in flags)
    )
    mask = Huge(x.line, abs(value[huge].astype(float)).min()) if huge.any() else None
    whole = value = np.where(huge | flags[0], 0, value)
    if x.dtype is DType.INTEGER:
        ring = RingArray.from_ints(whole, format.ring)
    else:
        whole = np.rint(np.ldexp(value, scale))
        report_vanishing(guards, x.line, value, whole, scale)
        ring = encode(whole, 0, format.ring)
    return Number(builder.constant(ring), x.dtype, scale, span(whole), marks, mask)


def as_finite(guards: Guards, x: Operand) -> Number:
    number = as_number(guards, x)
    if number.huge:
        raise too_large(guards, number.huge.line, number.huge.least, x.dtype)
    return number


def is_huge(guards: Guards, value: Array, dtype: DType) -> Array:
    """A real constant may use the spare bits, but for a few that keep its sums in the ring."""
    format = guards.format
    limit = 2.0 ** (format.ring - 4 - format.fraction_bits) if dtype is DType.REAL else 1 << 62
    return np.asarray((value >= limit) | (value <= -limit))


def span(whole: Array) -> Interval:
    return Interval(int(whole.min()), int(whole.max())) if whole.size else Interval(0, 0)


def too_large(guards: Guards, line: Line, size: float, dtype: DType = DType.REAL) -> TraceError:
    format = guards.format
    bits = format.whole_bits if dtype is DType.REAL else 62
    return TraceError(
        f"{line}: the constant {size:g} is too large. In ring {format.ring} with "
        f"{format.fraction_bits} fraction bits, {dtype} values are in range below {2.0**bits:.2g}. "
        "A constant far beyond that serves only as a mask before max, min, exp or softmax, as in "
        "np.where(keep, x, -np.inf). Otherwise, use other units."
    )


def report_vanishing(guards: Guards, line: Line, value: Array, encoded: Array, scale: int) -> None:
    # Among other entries, a tiny one is ordinary rounding.
    if value.any() and not encoded.any():
        guards.warnings[line] = (
            f"the constant {abs(value).max():g} is too small for {scale} fraction bits and counts "
            "as 0. Use more fraction bits, or other units."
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
    range = x.range.times(Fraction(1, 1 << shift))
    return Number(wire, x.dtype, x.scale - shift, range, x.marks, x.huge)


def rescale(guards: Guards, x: Number, scale: int) -> Number:
    """Give a number more fraction bits. A real that was cast from an integer has none."""
    shift = scale - x.scale
    if not shift:
        return x
    x = guards.confine(x, Interval.within(guards.format.capacity(scale).high >> shift))
    return Number(x.wire << shift, x.dtype, scale, x.range.times(1 << shift), x.marks, x.huge)


def align(guards: Guards, operands: Sequence[Number]) -> list[Number]:
    scale = max(x.scale for x in operands)
    return [x if x.dtype is DType.BOOLEAN else rescale(guards, x, scale) for x in operands]


def standard(guards: Guards, x: Number) -> Number:
    """x as it is kept between runs: at the format's scale and in its range."""
    scale = guards.format.scale(x.dtype)
    x = rescale(guards, x, scale)
    return replace(guards.confine(x, guards.format.limit(x.dtype, scale)), bit=None, source=None)
