"""exp, log, roots, sin and cos over the whole range, by range reduction, as in Aly and Smart,
"Benchmarking Privacy Preserving Scientific Operations" (2019), but with Chebyshev series.

Each reduces its argument to -1 <= u <= 1, applies a series there at the working scale, undoes the
reduction, and rounds to the format once. Nothing is opened. Beside the series, log and roots cost a
`measure`, exp a comparison and the bits of an exponent, and sin and cos one sign.
"""

from dataclasses import replace
from typing import Any

from engine.compiler.builder import Wire
from engine.compiler.choices import decoded, length_of
from engine.compiler.context import Lowering
from engine.compiler.division import chosen_product
from engine.compiler.fixed_point import (
    GUARD_BITS,
    at_format_scale,
    high_bits,
    in_range,
    is_about_less,
    is_less,
    point,
    shift_right,
    with_sign,
)
from engine.compiler.infinities import OnHuge, Use
from engine.compiler.interval import Interval
from engine.compiler.lowering import Lowers
from engine.compiler.number import Number
from engine.compiler.polynomials import Formula, accuracy_bits, approximate, fixed, sum_series
from engine.compiler.ties import Margin, is_tolerant, noises
from engine.graph.ir import Node

_EXPONENT_BITS = 8
_DECIDING_BITS = 14
"""How many of an exponent's fraction bits decide its rounding."""


def _log_of_base(mp: Any, base: int | None) -> Any:
    """No base stands for e."""
    return mp.log(base) if base else mp.one


def _image(function: Formula, x: Number, range: Interval, scale: int) -> Interval:
    """The range of an increasing function, widened by its error."""
    low, high = (
        fixed(lambda mp, end=end: function(mp, mp.ldexp(end, -x.scale)), scale)
        for end in (range.low, range.high)
    )
    return Interval(low - (abs(low) >> 20) - 4, high + (abs(high) >> 20) + 4)


@Lowers("exp", huge=OnHuge(Use.VANISHING))
@Lowers("exp2", huge=OnHuge(Use.VANISHING), options={"base": 2})
def exp(ctx: Lowering, node: Node, x: Number, base: int | None = None) -> Number:
    format = ctx.format
    largest = fixed(lambda mp: format.whole_bits * _doubling(mp, base), x.scale) + (x.scale > 0)
    if ctx.must_check(proved=x.range.high <= largest and not x.marks.above):
        too_large = is_less(ctx, point(ctx, x, largest), x)
        ctx.new_faults.append(too_large | x.marks.above if x.marks.above else too_large)
    range = Interval(min(x.range.low, largest), min(x.range.high, largest))
    return exp_at(ctx, x, range, format.fraction_bits, base, GUARD_BITS)


def _doubling(mp: Any, base: int | None) -> Any:
    """By how much the exponent grows while the power doubles."""
    return mp.ln2 / _log_of_base(mp, base)


def _two_to_the(mp: Any, u: Any) -> Any:
    return mp.power(2, u)


def exp_at(
    ctx: Lowering,
    x: Number,
    range: Interval,
    scale: int,
    base: int | None = None,
    guard: int = 0,
    accuracy: int | None = None,
) -> Number:
    """exp(x) for x in `range`, as 2^n 2^u with n = x / ln 2 rounded either way.

    2^n has `guard` bits below the scale, which 2^u gives up.
    """
    builder, working, finer = ctx.builder, ctx.working_bits, scale + guard
    bits = ctx.format.ring - 3 - _EXPONENT_BITS
    exponent = x.wire * fixed(lambda mp: 1 / _doubling(mp, base), bits - x.scale)
    if ctx.format.is_wide:  # A whole exponent must leave a u of exactly 0.
        n = builder.truncate(exponent, bits)
        u = builder.truncate(exponent, bits - working) - (n << working)
    else:  # A small ring will do for n, though u may then pass 1 by a trifle.
        n = builder.truncate(high_bits(exponent, bits - _DECIDING_BITS), _DECIDING_BITS)
        u = builder.truncate(exponent - (n.widen(x.wire.width) << bits), bits - working)
    total = sum_series(ctx, _two_to_the, u, bits=accuracy or accuracy_bits(ctx), exact_at=0)
    fraction = builder.truncate(total, working + guard)

    # Below `least` the result vanishes. The rest is then garbage, and is multiplied by 0.
    least = fixed(lambda mp: mp.ceil(mp.ldexp((1 - finer) * _doubling(mp, base), x.scale)), 0)
    vanishes = is_about_less(ctx, x, least, x.scale - 3)
    if x.marks.below:
        vanishes |= x.marks.below
    highest = max(range.high, least)
    doublings = fixed(
        lambda mp: mp.ceil(mp.ldexp(highest, -x.scale) / _doubling(mp, base) * 1.0001), 0
    )
    top = finer + doublings + (highest != 0)  # the largest n + finer
    chosen = decoded(n + finer, top, unless=vanishes)
    wire = chosen_product(ctx, chosen, [*chosen.entries[:-1], None], fraction)

    ends = Interval(max(range.low, least), highest)
    image = _image(lambda mp, end: mp.exp(end * _log_of_base(mp, base)), x, ends, scale)
    always_positive = range.low >= least and not x.marks.below
    return x.holding(wire, Interval(max(image.low, 0) * always_positive, image.high), scale)


def mantissa(ctx: Lowering, x: Number) -> tuple[Wire, Wire]:
    """For x = m 2^L with 1/2 <= m < 1: u = 4 m - 3, and whether x is 0. A negative x is NaN."""
    builder, working, longest = ctx.builder, ctx.working_bits, x.range.width - 1
    length = length_of(x)
    if x.range.low < 0 and ctx.must_check(proved=False):
        if ctx.trusting:  # No protocol would give NaN, so this breaks the promise.
            ctx.new_faults.append(length.negative)
        else:
            ctx.new_nan = length.negative
    factor = length.power([longest - n for n in length.entries], ctx.format.ring)
    normal = x.holding(x.wire * factor, Interval(0, (1 << longest) - 1))
    excess = longest - working - 2
    quadruple = shift_right(ctx, normal, excess) if excess > 0 else normal.wire << -excess
    is_zero = length.bit([n == 0 for n in length.entries])
    return builder.truncate(quadruple, 0) - (3 << working), is_zero


def _log_of_mantissa(mp: Any, u: Any, base: int | None) -> Any:
    return mp.log((u + 3) / 4, base)


@Lowers("log")
@Lowers("log2", options={"base": 2})
@Lowers("log10", options={"base": 10})
def log(
    ctx: Lowering, node: Node, x: Number, base: int | None = None, finest: bool = False
) -> Number:
    """log(m 2^e) = log m + e ln 2, where the second term is a weighted sum of secret digits."""
    builder, working = ctx.builder, ctx.working_bits
    u, is_zero = mantissa(ctx, x)
    shift = length_of(x).digits(range(x.range.width - 1, -1, -1))
    if ctx.must_check(proved=0 not in x.range):
        ctx.new_faults.append(is_zero)  # It is also set for the last place below 0, a NaN.
    wire = approximate(ctx, _log_of_mantissa, u, base, exact_at=-1, finest=finest)
    wire += fixed(lambda mp: (x.range.width - 1 - x.scale) * _doubling(mp, base), working)
    digits = range(shift.shape[-1])
    weights = [fixed(lambda mp: _doubling(mp, base), working + digit) for digit in digits]
    wire -= builder.weigh(shift, weights, x.wire.width)
    ends = Interval(max(x.range.low, 1), max(x.range.high, 1))
    image = _image(lambda mp, end: mp.log(end, base), x, ends, working)
    last_place = 1 << working - ctx.format.fraction_bits
    return x.holding(wire, image + Interval.within(last_place), working)


def root_of_mantissa(mp: Any, u: Any) -> Any:
    return mp.sqrt((u + 3) / 4)


@Lowers("sqrt")
def sqrt(ctx: Lowering, node: Node, x: Number) -> Number:
    """The root of m 2^e is the root of m, times 2^(e // 2), times the root of 2 if e is odd."""
    builder, working, width = ctx.builder, ctx.working_bits, x.wire.width
    if "guarded" in node.attrs:
        x = replace(x, range=x.range.clip(Interval(0, x.range.bound)))
    scale = ctx.format.fraction_bits + GUARD_BITS
    exponents = [length - x.scale for length in range(x.range.width)]
    halves = [None, *(exponent // 2 + scale for exponent in exponents[1:])]
    (u, _), length = mantissa(ctx, x), length_of(x)
    odd, one = length.bit([e % 2 for e in exponents]), builder.integer(1 << working, width)
    factor = builder.where(odd, builder.integer(fixed(lambda mp: mp.sqrt(2), working), width), one)
    if x.range.low < 0 and is_tolerant(ctx):  # What ties with 0 has the root 0.
        zero, noise = point(ctx, x, 0), noises(ctx)[0]
        factor = builder.select(~length.negative, factor)
        below = Margin.of(ctx, None, x, noise).is_less(x, zero)
        ctx.new_nan, ctx.new_faults = ctx.new_nan and below, [below for _ in ctx.new_faults]
    root = builder.truncate(approximate(ctx, root_of_mantissa, u, exact_at=-1) * factor, working)
    wire = chosen_product(ctx, length, halves, root)
    ends = Interval(max(x.range.low, 0), max(x.range.high, 0))
    image = _image(lambda mp, end: mp.sqrt(end), x, ends, scale)
    return x.holding(wire, Interval(max(image.low, 0), image.high), scale)


def _cube_root_of_mantissa(mp: Any, u: Any) -> Any:
    return mp.cbrt((u + 3) / 4)


@Lowers("cbrt")
def cbrt(ctx: Lowering, node: Node, x: Number) -> Number:
    """Like `sqrt`, with three classes of exponents. The sign goes into their factor."""
    builder, working, width = ctx.builder, ctx.working_bits, x.wire.width
    scale, axis = ctx.format.fraction_bits + GUARD_BITS, len(x.shape)
    negative, size = with_sign(ctx, x)
    exponents = [length - x.scale for length in range(size.range.width)]
    thirds = [None, *(exponent // 3 + scale for exponent in exponents[1:])]
    (u, _), length = mantissa(ctx, size), length_of(size)
    rest = length.digits([e % 3 for e in exponents])
    factor = builder.integer(1 << working, width)
    for digit in range(rest.shape[axis]):
        root = fixed(lambda mp, digit=digit: mp.cbrt(2 << digit), working)
        factor = builder.where(rest.along(axis, digit), builder.integer(root, width), factor)
    factor = builder.where(negative, -factor, factor)
    signed = builder.truncate(approximate(ctx, _cube_root_of_mantissa, u) * factor, working)
    wire = chosen_product(ctx, length, thirds, signed)
    image = _image(lambda mp, end: mp.sign(end) * mp.cbrt(abs(end)), x, x.range, scale)
    return x.holding(wire, image, scale)


@Lowers("arccosh", prepare=at_format_scale)
def arccosh(ctx: Lowering, node: Node, x: Number) -> Number:
    """log(x + a b), which is 2 log(a + b) - ln 2, for the roots a of x - 1 and b of x + 1."""
    one = point(ctx, x, 1 << x.scale)
    above = Interval(max(x.range.low, one.range.low), max(x.range.high, one.range.high))
    b = sqrt(ctx, node, x.holding(x.wire + one.wire, above + one.range))
    a = sqrt(ctx, node, x.holding(x.wire - one.wire, x.range - one.range))
    if not ctx.format.is_wide:
        total = a.holding(a.wire + b.wire, a.range + b.range)
        half, ln2 = log(ctx, node, total), fixed(lambda mp: mp.ln2, ctx.working_bits)
        return half.holding((half.wire << 1) - ln2, half.range.times(2) - Interval(ln2, ln2))
    # This form is 0 at 1. a b would wrap, but a (b - a) is at most 1, and a² is x - 1.
    excess = ctx.builder.truncate(a.wire * (b.wire - a.wire), 2 * a.scale - x.scale)
    sums = Interval(one.range.low // 2, 3 * above.high)
    return log(ctx, node, x.holding((x.wire << 1) - one.wire + excess, sums))


def _arch(mp: Any, u: Any) -> Any:
    return mp.cospi(u / 2)


@Lowers("sin", prepare=in_range)
@Lowers("cos", prepare=in_range, options={"cosine": True})
def sine(
    ctx: Lowering, node: Node, x: Number, cosine: bool = False, finest: bool = False
) -> Number:
    """With the whole ring standing for one turn, wrapping reduces the argument."""
    builder, ring, working = ctx.builder, ctx.format.ring, ctx.working_bits
    quarter, shift = 1 << ring - 2, ring - 2 - working
    per_unit = fixed(lambda mp: 1 / (2 * mp.pi), ring - x.scale)
    turns = x.wire * per_unit
    if finest:  # What that factor lacks still counts for the leading bits of a large x.
        finer = fixed(lambda mp: 1 / (2 * mp.pi), ring - x.scale + working)
        turns += shift_right(ctx, x, working) * (finer - (per_unit << working))
    if cosine:
        turns += quarter
    second_half = builder.sign(turns, ring)
    centred = turns + builder.lift(second_half, ring) * (2 * quarter) - quarter
    u = builder.truncate(centred - ((1 << shift) - 1), shift) + 1
    height = approximate(ctx, _arch, u, exact_at=-1, finest=finest)
    bounds = Interval.within((1 << working) + (1 << working - ctx.format.fraction_bits))
    return x.holding(builder.where(second_half, -height, height), bounds, working)
