"""Scales: encoding constants, aligning and comparing numbers, and truncating products."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from engine.compiler.builder import Wire
from engine.compiler.context import Lowering
from engine.compiler.interval import BIT, Interval
from engine.compiler.number import EXACT, Constant, Huge, Marks, Number, Operand
from engine.errors import TraceError
from engine.graph.dtypes import Array
from engine.graph.ir import DType, Line
from engine.ring.array import RingArray
from engine.ring.encoding import encode

GUARD_BITS = 3
"""Kept below a result's last place, so that the roundings on the way there do not show."""


def as_number(ctx: Lowering, x: Operand) -> Number:
    return x if isinstance(x, Number) else ctx.once_for(x, _encoded, lambda: _encoded(ctx, x))


def _encoded(ctx: Lowering, x: Constant) -> Number:
    format, builder, value = ctx.format, ctx.builder, x.value
    if x.dtype is DType.BOOLEAN:
        return Number(builder.constant(RingArray.from_ints(value, 1)), x.dtype, 0, BIT)
    scale, huge = format.scale(x.dtype), is_huge(ctx, value, x.dtype)
    flags = (np.isnan(value), huge & (value < 0), huge & (value > 0))
    marks = Marks(
        None, *(builder.constant(RingArray.from_ints(f, 1)) if f.any() else None for f in flags)
    )
    origin = Huge(x.line, abs(value[huge].astype(float)).min()) if huge.any() else None
    whole = value = np.where(huge | flags[0], 0, value)
    if x.dtype is DType.INTEGER:
        ring = RingArray.from_ints(whole, format.ring)
    else:
        whole = np.rint(np.ldexp(value, scale))
        refuse_vanishing(ctx, x.line, value, whole)
        ring = encode(whole, 0, format.ring)
    return Number(builder.constant(ring), x.dtype, scale, span(whole), marks, origin, noise=EXACT)


def as_finite(ctx: Lowering, x: Operand) -> Number:
    number = as_number(ctx, x)
    if number.huge:
        raise too_large(ctx, number.huge.line, number.huge.least, x.dtype)
    return number


def is_huge(ctx: Lowering, value: Array, dtype: DType) -> Array:
    """A real constant may use the spare bits, but for a few that keep its sums in the ring."""
    format = ctx.format
    limit = 2.0 ** (format.ring - 4 - format.fraction_bits) if dtype is DType.REAL else 1 << 62
    return np.asarray((value >= limit) | (value <= -limit))


def span(whole: Array) -> Interval:
    return Interval(int(whole.min()), int(whole.max())) if whole.size else Interval(0, 0)


def too_large(ctx: Lowering, line: Line, size: float, dtype: DType = DType.REAL) -> TraceError:
    format = ctx.format
    bits = format.whole_bits if dtype is DType.REAL else 62
    cure = "ring 256 or " if dtype is DType.REAL and format.ring < 256 and size < 2.0**94 else ""
    return TraceError(
        f"{line}: the constant {size:g} is too large. In ring {format.ring} with "
        f"{format.fraction_bits} fraction bits, {dtype} values are in range below {2.0**bits:.2g}. "
        "A constant far beyond that serves only as a mask before max, min, exp or softmax, as in "
        f"np.where(keep, x, -np.inf). Otherwise, use {cure}other units."
    )


def as_epsilon(x: Operand, fraction_bits: int) -> Operand:
    if not isinstance(x, Constant) or x.dtype is not DType.REAL:
        return x
    last_place = 2.0**-fraction_bits
    return replace(x, value=np.where(x.value > 0, np.maximum(x.value, last_place), x.value))


def refuse_vanishing(ctx: Lowering, line: Line, value: Array, encoded: Array) -> None:
    # Among other entries, a tiny one is ordinary rounding.
    if value.any() and not encoded.any():
        format = ctx.format
        cure = "more fraction bits" if format.ring == 256 else "ring 256"
        least = 10.0 ** np.ceil(-format.fraction_bits * np.log10(2))
        raise TraceError(
            f"{line}: the constant {abs(value).max():g} is too small, and would count as 0. In "
            f"ring {format.ring} with {format.fraction_bits} fraction bits, the last place is "
            f"{2.0**-format.fraction_bits:.2g}. Use {cure} or other units, or write 0. To keep a "
            f"logarithm from 0, a constant of {least:g} or more would do."
        )


def shift_right(ctx: Lowering, x: Number, shift: int) -> Wire:
    """Truncate any number within capacity. The primitive's range lies a little lower."""
    if x.range.high <= (1 << ctx.format.ring - 2) - (1 << shift):
        return ctx.builder.truncate(x.wire, shift)
    lower = ctx.builder.add_to_product(x.wire, ctx.builder.integer(-1 << shift, x.wire.width))
    return ctx.builder.truncate(lower, shift) + 1


def settle(ctx: Lowering, x: Number) -> Number:
    """Finish a product: truncate it to the format's scale, and share it properly."""
    shift = max(x.scale - ctx.format.fraction_bits, 0)
    if not shift and not x.wire.raw:
        return x
    with ctx.builder.charging(*(x.unpaid or ctx.builder.scopes)):
        wire = ctx.builder.truncate(x.wire, shift)
    range = x.range.shifted(-shift)
    return Number(wire, x.dtype, x.scale - shift, range, x.marks, x.huge)


def rescale(ctx: Lowering, x: Number, scale: int) -> Number:
    """Give a number more fraction bits. A real that was cast from an integer has none."""
    shift = scale - x.scale
    if not shift:
        return x
    x = ctx.confine(x, Interval.within(ctx.format.capacity(scale).high >> shift))
    return Number(x.wire << shift, x.dtype, scale, x.range.times(1 << shift), x.marks, x.huge)


def align(ctx: Lowering, operands: Sequence[Number]) -> list[Number]:
    scale = max(x.scale for x in operands)
    return [x if x.dtype is DType.BOOLEAN else rescale(ctx, x, scale) for x in operands]


def in_range(ctx: Lowering, x: Number) -> Number:
    """x in the format's range, which leaves all of the ring's spare bits to a rule."""
    return ctx.confine(x, ctx.format.limit(x.dtype, x.scale))


def with_headroom(ctx: Lowering, x: Number) -> Number:
    """x with a few of the spare bits left."""
    sixteenth = ctx.format.capacity(x.scale).times(Fraction(1, 16))
    return ctx.confine(x, ctx.format.limit(x.dtype, x.scale) | sixteenth)


def at_format_scale(ctx: Lowering, x: Number) -> Number:
    return with_headroom(ctx, rescale(ctx, x, ctx.format.fraction_bits))


def point(ctx: Lowering, like: Number, value: int) -> Number:
    """A constant at the scale of `like`."""
    return like.holding(ctx.builder.integer(value, like.wire.width), Interval(value, value))


def is_less(ctx: Lowering, x: Number, y: Number) -> Wire:
    gap, builder = x.range - y.range, ctx.builder
    difference = x.wire - y.wire
    if gap.high < 0 or gap.low >= 0:
        return builder.integer(int(gap.high < 0), 1).broadcast(difference.shape)
    return builder.sign(difference, gap.width)


def is_about_less(ctx: Lowering, x: Number, bound: int, slack: int) -> Wire:
    """Set where x < bound, and clear from bound + 2^slack up. It compares fewer bits."""
    gap, dropped = x.range - Interval(bound, bound), slack - 2
    width = (gap - Interval(0, 1 << slack)).width if dropped > 0 else x.wire.width
    if gap.high < 0 or gap.low >= 0 or width >= x.wire.width:
        return is_less(ctx, x, point(ctx, x, bound))
    return ctx.builder.sign(high_bits(x.wire - bound, dropped), width - dropped)


def high_bits(x: Wire, dropped: int) -> Wire:
    """x / 2^dropped in a ring of so many bits fewer, without a message. It is up to 4 too small.

    Each of up to four parts drops its low bits by itself, which loses the carries out of them.
    """
    high = x.map("high bits", lambda part: part >> dropped, dropped).narrow(x.width - dropped)
    return x.builder.truncate(high, 0)


def raised(x: Wire, width: int) -> Wire:
    """x in the top bits of a wider ring, without a message. The parts' carries fall off the end."""
    shift = width - x.width
    return x.builder.local(
        "raise", lambda part: part.resize(width) << shift, [x], width, width=width
    )


def with_sign(ctx: Lowering, x: Number) -> tuple[Wire, Number]:
    """[x < 0], and the magnitude of x."""
    negative = is_less(ctx, x, point(ctx, x, 0))
    size = x.wire - (ctx.builder.select(negative, x.wire) << 1)
    return negative, x.holding(size, Interval(0, x.range.bound))
