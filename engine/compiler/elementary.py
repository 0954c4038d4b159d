"""exp, log, sqrt, sin and cos over the whole range, by range reduction, as in Aly and Smart,
"Benchmarking Privacy Preserving Scientific Operations" (2019), but with Chebyshev series.

Each reduces its argument to -1 <= u <= 1, applies a series there at the working scale, undoes the
reduction, and rounds to the format once. Nothing is opened. Beside the series, log and sqrt cost a
`measure`, exp a comparison and the bits of an exponent, and sin and cos one sign.
"""

from typing import Any

from engine.compiler.builder import Wire
from engine.compiler.context import Lowering
from engine.compiler.division import look_up, power_of_two, wide_product
from engine.compiler.fixed_point import GUARD_BITS, in_range, is_less, point, shift_right
from engine.compiler.infinities import OnHuge, Use
from engine.compiler.interval import Interval
from engine.compiler.lowering import Lowers
from engine.compiler.number import Number
from engine.compiler.polynomials import approximate, fixed
from engine.compiler.ties import Margin, is_tolerant, noises
from engine.graph.ir import Node

_EXPONENT_BITS = 8


def _image(function: str, x: Number, range: Interval, scale: int) -> Interval:
    """The range of an increasing function, widened by its error."""
    low, high = (
        fixed(lambda mp, end=end: getattr(mp, function)(mp.ldexp(end, -x.scale)), scale)
        for end in (range.low, range.high)
    )
    return Interval(low - (abs(low) >> 20) - 4, high + (abs(high) >> 20) + 4)


@Lowers("exp", huge=OnHuge(Use.VANISHING))
def exp(ctx: Lowering, node: Node, x: Number) -> Number:
    format = ctx.format
    largest = fixed(lambda mp: format.whole_bits * mp.ln2, x.scale) + (x.scale > 0)
    if ctx.must_check(proved=x.range.high <= largest and not x.marks.above):
        too_large = is_less(ctx, point(ctx, x, largest), x)
        ctx.new_faults.append(too_large | x.marks.above if x.marks.above else too_large)
    range = Interval(min(x.range.low, largest), min(x.range.high, largest))
    return exp_at(ctx, x, range, format.fraction_bits + GUARD_BITS)


def _two_to_the(mp: Any, u: Any) -> Any:
    return mp.power(2, u)


def exp_at(ctx: Lowering, x: Number, range: Interval, scale: int) -> Number:
    """exp(x) for x in `range`, as 2^n 2^u with n = x / ln 2 rounded either way."""
    builder, working = ctx.builder, ctx.working_bits
    bits = ctx.format.ring - 3 - _EXPONENT_BITS
    exponent = x.wire * fixed(lambda mp: 1 / mp.ln2, bits - x.scale)
    n = builder.truncate(exponent, bits)
    u = builder.truncate(exponent, bits - working) - (n << working)
    fraction = approximate(ctx, _two_to_the, u, exact_at=0)

    # Below `least` the result vanishes. The rest is then garbage, and is multiplied by 0.
    least = fixed(lambda mp: mp.ceil(mp.ldexp((1 - scale) * mp.ln2, x.scale)), 0)
    vanishes = is_less(ctx, x, point(ctx, x, least))
    if x.marks.below:
        vanishes |= x.marks.below
    highest = max(range.high, least)
    doublings = fixed(lambda mp: mp.ceil(mp.ldexp(highest, -x.scale) / mp.ln2 * 1.0001), 0)
    top = scale + doublings + (highest != 0)  # the largest n + scale
    digits = builder.bits(n + scale, max(top.bit_length(), 2))
    power = power_of_two(ctx, digits, builder.lift(~vanishes, x.wire.width))
    wire = wide_product(ctx, x.holding(power, Interval(0, 1 << top)), fraction, working)

    image = _image("exp", x, Interval(max(range.low, least), highest), scale)
    always_positive = range.low >= least and not x.marks.below
    return x.holding(wire, Interval(max(image.low, 0) * always_positive, image.high), scale)


def mantissa(ctx: Lowering, x: Number, *tables: list[int]) -> tuple[Wire, Wire, list[Wire]]:
    """For x = m 2^L with 1/2 <= m < 1: u = 4 m - 3, whether x is 0, and the digits of the tables'
    entries for L, after those of the longest L minus L. A negative x is marked NaN."""
    builder, working, longest = ctx.builder, ctx.working_bits, x.range.width - 1
    lengths = range(longest + 1)
    negative, (is_short, *digits) = look_up(
        ctx, x, [[n == 0 for n in lengths], [longest - n for n in lengths], *tables]
    )
    if x.range.low < 0 and ctx.must_check(proved=False):
        if ctx.trusting:  # No protocol would give NaN, so this breaks the promise.
            ctx.new_faults.append(negative)
        else:
            ctx.new_nan = negative
    normal = x.holding(x.wire * power_of_two(ctx, digits[0]), Interval(0, (1 << longest) - 1))
    excess = longest - working - 2
    quadruple = shift_right(ctx, normal, excess) if excess > 0 else normal.wire << -excess
    return builder.truncate(quadruple, 0) - (3 << working), is_short.along(len(x.shape), 0), digits


def _log_of_mantissa(mp: Any, u: Any) -> Any:
    return mp.log((u + 3) / 4)


@Lowers("log")
def log(ctx: Lowering, node: Node, x: Number) -> Number:
    """log(m 2^e) = log m + e ln 2, where the second term is a weighted sum of secret digits."""
    builder, working = ctx.builder, ctx.working_bits
    u, is_zero, (shift,) = mantissa(ctx, x)
    if ctx.must_check(proved=0 not in x.range):
        ctx.new_faults.append(is_zero)  # It is also set for the last place below 0, a NaN.
    wire = approximate(ctx, _log_of_mantissa, u, exact_at=-1)
    wire += fixed(lambda mp: (x.range.width - 1 - x.scale) * mp.ln2, working)
    weights = [fixed(lambda mp: mp.ln2, working + digit) for digit in range(shift.shape[-1])]
    wire -= builder.weigh(shift, weights, x.wire.width)
    image = _image("log", x, Interval(max(x.range.low, 1), max(x.range.high, 1)), working)
    last_place = 1 << working - ctx.format.fraction_bits
    return x.holding(wire, image + Interval.within(last_place), working)


def root_of_mantissa(mp: Any, u: Any) -> Any:
    return mp.sqrt((u + 3) / 4)


@Lowers("sqrt")
def sqrt(ctx: Lowering, node: Node, x: Number) -> Number:
    """The root of m 2^e is the root of m, times 2^(e // 2), times the root of 2 if e is odd."""
    builder, working, width = ctx.builder, ctx.working_bits, x.wire.width
    scale = ctx.format.fraction_bits + GUARD_BITS
    exponents = [length - x.scale for length in range(x.range.width)]
    halves = [exponent // 2 + scale for exponent in exponents]
    u, is_zero, (_, odd, half) = mantissa(ctx, x, [e % 2 for e in exponents], halves)
    if x.range.low < 0 and is_tolerant(ctx):  # What ties with 0 has the root 0.
        zero, noise = point(ctx, x, 0), noises(ctx)[0]
        is_zero |= is_less(ctx, x, zero)
        below = Margin.of(ctx, None, x, noise).is_less(x, zero)
        ctx.new_nan, ctx.new_faults = ctx.new_nan and below, [below for _ in ctx.new_faults]
    one, root_two = builder.integer(1 << working, width), fixed(lambda mp: mp.sqrt(2), working)
    factor = builder.where(odd.along(len(x.shape), 0), builder.integer(root_two, width), one)
    root = builder.truncate(approximate(ctx, root_of_mantissa, u) * factor, working)
    power = power_of_two(ctx, half, builder.lift(~is_zero, width))
    wire = wide_product(ctx, x.holding(power, Interval(0, 1 << max(halves))), root, working)
    image = _image("sqrt", x, Interval(max(x.range.low, 0), max(x.range.high, 0)), scale)
    return x.holding(wire, Interval(max(image.low, 0), image.high), scale)


def _arch(mp: Any, u: Any) -> Any:
    return mp.cospi(u / 2)


@Lowers("sin", prepare=in_range)
@Lowers("cos", prepare=in_range, options={"cosine": True})
def sine(ctx: Lowering, node: Node, x: Number, cosine: bool = False) -> Number:
    """With the whole ring standing for one turn, wrapping reduces the argument."""
    builder, ring, working = ctx.builder, ctx.format.ring, ctx.working_bits
    quarter, shift = 1 << ring - 2, ring - 2 - working
    turns = x.wire * fixed(lambda mp: 1 / (2 * mp.pi), ring - x.scale)
    if cosine:
        turns += quarter
    second_half = builder.sign(turns, ring)
    centred = turns + builder.lift(second_half, ring) * (2 * quarter) - quarter
    u = builder.truncate(centred - ((1 << shift) - 1), shift) + 1
    height = approximate(ctx, _arch, u, exact_at=-1)
    bounds = Interval.within((1 << working) + (1 << working - ctx.format.fraction_bits))
    return x.holding(builder.where(second_half, -height, height), bounds, working)
