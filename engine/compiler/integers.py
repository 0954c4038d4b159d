"""Exact results: rounding, floor division, and operations on bits.

Truncation alone rounds either way, by a coin that a party holds. These correct it with a
comparison, so they hide the dropped bits too.
"""

from dataclasses import replace
from fractions import Fraction

from engine.compiler.builder import Builder, Wire
from engine.compiler.context import Lowering
from engine.compiler.division import approximate_quotient
from engine.compiler.fixed_point import is_less, point, shift_right, with_headroom
from engine.compiler.interval import Format, Interval
from engine.compiler.lowering import Lowers
from engine.compiler.number import Number
from engine.compiler.ties import MOST_BITS, Margin, is_tolerant, noises
from engine.graph.ir import DType, Node

EXTENSION_BITS = 4
"""`extend` needs a ring this much wider than the value."""

_QUOTIENT_BITS = {128: 53, 256: 78}
"""How many leading bits of a quotient one approximation finds, in each ring."""


def _to_floor(builder: Builder, x: Wire, rounded: Wire, shift: int) -> Wire:
    return rounded - builder.lift(builder.sign(x - (rounded << shift), shift + 1), x.width)


def floor_shift(ctx: Lowering, x: Number, shift: int) -> Wire:
    if not shift:
        return x.wire
    return _to_floor(ctx.builder, x.wire, shift_right(ctx, x, shift), shift)


def extend(builder: Builder, x: Wire, bits: int, width: int) -> Wire:
    """x mod 2^bits, exactly, in a ring of any `width` that leaves EXTENSION_BITS above it.

    The parts' low bits sum to that plus a multiple of 2^bits, which a floor finds.
    """
    total = x.narrow(bits).widen(width)
    return total - (_to_floor(builder, total, builder.truncate(total, bits), bits) << bits)


@Lowers("random", bare=True)
def draw(ctx: Lowering, node: Node) -> list[Number]:
    bits = node.attrs["bits"]
    builder, shape, ring = ctx.builder, node.results[0].shape, ctx.format.ring
    if node.attrs.get("public"):
        wire = builder.common(shape, bits).widen(ring)
    else:
        wire = extend(builder, builder.uniform(shape, bits), bits, ring)
    return [Number(wire, DType.INTEGER, 0, Interval(0, (1 << bits) - 1))]


@Lowers("round", prepare=with_headroom)
def rounded(ctx: Lowering, node: Node, x: Number) -> Number:
    builder, mode, shift = ctx.builder, node.attrs["mode"], x.scale
    if not shift:
        return x
    if is_tolerant(ctx):
        whole = x.range.times(Fraction(1, 1 << shift))
        return x.holding(_rounded_with_ties(ctx, x, mode), whole, 0)
    offset = {"ceil": (1 << shift) - 1, "even": 1 << shift - 1}.get(mode, 0)
    moved = x.holding(x.wire + offset, x.range + Interval(offset, offset))
    wire, is_whole = floor_shift(ctx, moved, shift), builder.is_zero(moved.wire, shift)
    if mode == "even":
        wire -= builder.lift(is_whole & wire.narrow(1), wire.width)
    elif mode == "trunc":
        wire += builder.lift(is_less(ctx, x, point(ctx, x, 0)) & ~is_whole, wire.width)
    return x.holding(wire, x.range.times(Fraction(1, 1 << shift)), 0)


def _rounded_with_ties(ctx: Lowering, x: Number, mode: str) -> Wire:
    """A number within its margin of a whole or a half counts as that; see `ties`."""
    builder, one = ctx.builder, 1 << x.scale
    margin = Margin.of(ctx, x, x, *noises(ctx))

    def floor(sign: int, offset: int = 0) -> Wire:
        """Of sign * x + offset. However large a margin is, no number moves up by over 1/16."""
        y = x.holding(x.wire * sign + offset, x.range.times(sign) + Interval(offset, offset))
        ends = y.range + Interval(-one, one)
        whole = floor_shift(ctx, y.holding(y.wire + (one >> MOST_BITS), ends), x.scale)
        return whole - builder.lift(
            margin.is_less(y, y.holding(whole << x.scale, ends)), whole.width
        )

    if mode == "even":
        up, down = floor(1, one // 2), -floor(-1, one // 2)
        return builder.where(up.narrow(1), down, up)
    if mode == "trunc":
        return builder.where(is_less(ctx, x, point(ctx, x, 0)), -floor(-1), floor(1))
    return floor(1) if mode == "floor" else -floor(-1)


@Lowers("to_integer", prepare=with_headroom, passes_nan=False)
def to_integer(ctx: Lowering, node: Node, x: Number) -> Number:
    if x.marks.nan and ctx.must_check(proved=False):
        ctx.new_faults.append(x.marks.nan)
    whole = rounded(ctx, replace(node, attrs={"mode": "trunc"}), x)
    return Number(whole.wire, DType.INTEGER, 0, whole.range)


@Lowers("floor_divide", prepare=with_headroom)
def floor_divide(ctx: Lowering, node: Node, a: Number, b: Number) -> Number:
    bound = max(a.range.bound // max(b.range.low, -b.range.high, 1), 0) + 1
    range = Interval(-bound * (a.range.low < 0 or b.range.low < 0), min(bound, a.range.bound))
    return a.holding(_floor_quotient(ctx, a, b), range.clip(Interval.within(a.range.bound)), 0)


@Lowers("remainder", prepare=with_headroom)
def remainder(ctx: Lowering, node: Node, a: Number, b: Number) -> Number:
    wire = a.wire - _floor_quotient(ctx, a, b) * b.wire
    return a.holding(wire, Interval(min(b.range.low + 1, 0), max(b.range.high - 1, 0)))


def _floor_quotient(ctx: Lowering, a: Number, b: Number) -> Wire:
    """Approximate the quotient, divide what is left again, and compare for the last unit."""
    builder, ring, divisor = ctx.builder, ctx.format.ring, b.range.low
    if ctx.must_check(proved=0 not in b.range):
        ctx.new_faults.append(builder.is_zero(b.wire, b.range.width))
    if 0 < divisor == b.range.high and divisor.bit_count() == 1:
        return floor_shift(ctx, a, divisor.bit_length() - 1) + b.wire * 0

    negative = is_less(ctx, b, point(ctx, b, 0))
    a = a.holding(builder.where(negative, -a.wire, a.wire), Interval.within(a.range.bound), 0)
    b = b.holding(builder.where(negative, -b.wire, b.wire), Interval(0, max(b.range.bound, 1)), 0)
    roomy = max(ring, 128)
    wide = Lowering(builder, Format(roomy, ctx.format.fraction_bits), checks=False)
    a, b = (_in_ring(builder, x, roomy) for x in (a, b))  # where what is left over cannot wrap

    quotient, left, bits = builder.integer(0, roomy), a, a.range.bound.bit_length()
    while bits > 0:
        scale = 3 if bits > _QUOTIENT_BITS[roomy] - 3 else 8
        quotient += builder.truncate(approximate_quotient(wide, left, b, scale), scale)
        left = a.holding(a.wire - quotient * b.wire, wide.format.capacity(0))
        bits = max(bits - _QUOTIENT_BITS[roomy], 3) if scale == 3 else 0
    # The estimate is now within 1.25 of the true quotient.
    for multiple in (-1, 0, 1):
        short = builder.sign(left.wire - b.wire * multiple, b.range.width + 2)
        quotient -= builder.lift(short, roomy)
    return (quotient + 1).narrow(ring)


def _in_ring(builder: Builder, x: Number, ring: int) -> Number:
    if x.wire.width == ring:
        return x
    bits = max((x.range.high - x.range.low).bit_length(), 1)
    return x.holding(extend(builder, x.wire - x.range.low, bits, ring) + x.range.low, x.range)


@Lowers("bitwise")
def bitwise(ctx: Lowering, node: Node, x: Number, y: Number) -> Number:
    """AND, and from it OR = x + y - AND and XOR = x + y - 2 AND."""
    builder, gate, width = ctx.builder, node.attrs["gate"], (x.range | y.range).width
    bounds = Interval(-(1 << width - 1) * ((x.range | y.range).low < 0), (1 << width - 1) - 1)
    weights = [1 << digit for digit in range(width - 1)] + [-(1 << width - 1)]
    if gate == "and" and (highs := [n.range.high for n in (x, y) if n.range.low >= 0]):
        bounds = Interval(0, min(highs))
        width = bounds.width
        weights = [*weights[: width - 1], 0]
    both = builder.weigh(
        builder.bits(x.wire, width) & builder.bits(y.wire, width), weights, x.wire.width
    )
    wire = both if gate == "and" else x.wire + y.wire - both * (1 if gate == "or" else 2)
    return ctx.contain(x.holding(wire, bounds))
