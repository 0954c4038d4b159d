"""sigmoid, tanh, gelu (Hendrycks and Gimpel, arXiv 1606.08415), erfc, softmax and logsumexp.

None can overflow. The first three are a series in |x| as far as they curve, and a straight line
beyond: two comparisons and one series of `polynomials`. In the wide ring, an exp and a reciprocal
stand in for the series of the first two. erfc is a series times exp(-x²), so its tail keeps its
digits. The others subtract their row's maximum, so they take exp of nothing above 0: two
comparisons and an exp for each element, and one division or logarithm for each row.
"""

from fractions import Fraction
from typing import Any

from engine.compiler.builder import NOBODY, Wire
from engine.compiler.context import Lowering
from engine.compiler.division import approximate_quotient, reciprocal
from engine.compiler.elementary import exp_at, log
from engine.compiler.fixed_point import (
    GUARD_BITS,
    at_format_scale,
    high_bits,
    is_about_less,
    is_less,
    point,
    raised,
    settle,
    with_headroom,
    with_sign,
)
from engine.compiler.infinities import OnHuge, Use, materialise
from engine.compiler.interval import Interval
from engine.compiler.lowering import Lowers
from engine.compiler.marks import reduced
from engine.compiler.number import Number
from engine.compiler.polynomials import accuracy_bits, fixed, sum_series
from engine.compiler.reductions import kept_shape, quick_maximum, row_marks
from engine.graph.ir import Node, Shape


def _reduce(ctx: Lowering, x: Number, end: int, slope: int) -> tuple[Wire, Wire, Wire]:
    """[x < 0], [|x| < end], and u = |x| slope - 1. The slope is at twice the working scale."""
    (negative, size), working = with_sign(ctx, x), ctx.working_bits
    near = is_less(ctx, size, point(ctx, x, end))
    u = ctx.builder.truncate(size.wire * (slope >> x.scale), working) - (1 << working)
    return negative, near, u


def _if_near(ctx: Lowering, near: Wire, total: Wire, scale: int) -> Wire:
    """A series' sum at this scale, or 0. The selection takes only the bits that count."""
    builder, shift = ctx.builder, 2 * ctx.working_bits - scale
    if ctx.format.is_wide:
        return builder.select(near, builder.truncate(total, shift))
    leading = builder.select(near, high_bits(total, shift - GUARD_BITS) + 1)
    return builder.truncate(raised(leading, total.width), shift)


def _lower_half(mp: Any, u: Any, reach: int) -> Any:
    """sigmoid(-t), where t runs from 0 to `reach` as u runs from -1 to 1."""
    return 1 / (1 + mp.exp((u + 1) * mp.mpf(reach) / 2))


def _tail(ctx: Lowering, x: Number, doublings: int) -> tuple[Wire, Wire]:
    """The sign of x, and m sigmoid(-m |x|) for m = 2^doublings.

    It is cut to 0 where it falls to one last place. The series errs by less, so is never below 0.
    """
    working, scale = ctx.working_bits, ctx.format.fraction_bits + doublings
    reach = fixed(lambda mp: mp.ceil(scale * mp.ln2), 0)
    end = fixed(lambda mp: mp.ceil(mp.ldexp(scale * mp.ln2, x.scale - doublings)), 0)
    if ctx.format.is_wide:
        return _tail_by_exp(ctx, x, doublings, end)
    negative, near, u = _reduce(ctx, x, end, (2 << 2 * working + doublings) // reach)
    tail = sum_series(ctx, _lower_half, u, reach, bits=scale + 2)
    return negative, _if_near(ctx, near, tail, scale)


def _tail_by_exp(ctx: Lowering, x: Number, doublings: int, end: int) -> tuple[Wire, Wire]:
    """The same from w = exp(-m |x|), where a series would need hundreds of terms."""
    builder, working, f = ctx.builder, ctx.working_bits, ctx.format.fraction_bits
    negative, size = with_sign(ctx, x)
    exponent = x.holding(-size.wire, -size.range, x.scale - doublings)
    w, one = exp_at(ctx, exponent, exponent.range, working - 1).wire, 1 << working - 1
    inverse = reciprocal(ctx, w + one)
    if not doublings:
        return negative, builder.truncate(w * inverse, 2 * working - f)
    # tanh is (1 - w) / (1 + w), which keeps the digits of a small result.
    near = is_less(ctx, size, point(ctx, x, end))
    height = builder.truncate(builder.select(near, one - w) * inverse, 2 * working - f)
    return negative, (builder.lift(near, w.width) << f) - height


@Lowers("sigmoid")
def sigmoid(ctx: Lowering, node: Node, x: Number) -> Number:
    f = ctx.format.fraction_bits
    negative, tail = _tail(ctx, x, 0)
    return x.holding(ctx.builder.where(negative, tail, (1 << f) - tail), Interval(0, 1 << f), f)


@Lowers("tanh")
def tanh(ctx: Lowering, node: Node, x: Number) -> Number:
    f = ctx.format.fraction_bits
    negative, tail = _tail(ctx, x, 1)
    size = (1 << f) - tail
    return x.holding(ctx.builder.where(negative, -size, size), Interval.within(1 << f), f)


def _shortfall(mp: Any, u: Any, start: Fraction, end: Fraction, approximated: bool) -> Any:
    """t - gelu(t), where t runs from `start` to `end` as u runs from -1 to 1."""
    low, high = (mp.mpf(x.numerator) / x.denominator for x in (start, end))
    t = low + (u + 1) * (high - low) / 2
    if approximated:
        return t / (1 + mp.exp(mp.sqrt(8 / mp.pi) * (t + mp.mpf("0.044715") * t**3)))
    return t * mp.ncdf(-t)


@Lowers("gelu", prepare=at_format_scale)
def gelu(ctx: Lowering, node: Node, x: Number) -> Number:
    """gelu(x) is x - s(x), and also -s(-x), for any x. So near 0 either sign will do.

    Likewise it may turn straight anywhere near its reach. Both comparisons take fewer bits.
    """
    builder, working, f = ctx.builder, ctx.working_bits, ctx.format.fraction_bits
    approximated, reach = node.attrs["approximated"], Fraction(3)
    while fixed(lambda mp, reach=reach: _shortfall(mp, 1, reach, reach, approximated), f):
        reach += Fraction(1, 8)
    slack = 0 if ctx.format.is_wide else f - 5
    negative = is_about_less(ctx, x, 0, slack)
    kept = builder.select(negative, x.wire)
    size = x.holding(x.wire - (kept << 1), Interval(-1 << slack, x.range.bound))
    near = is_about_less(ctx, size, int(reach * 2**f), slack)
    # With a whole slope, u needs no truncation.
    margin = 1 << slack if slack else 0
    slope = (2 << working) // (int(reach * 2**f) + 2 * margin)
    u = (size.wire + margin) * slope - (1 << working)
    ends = Fraction(-margin, 1 << f), Fraction(2 << working - f, slope) - Fraction(margin, 1 << f)
    shortfall = sum_series(ctx, _shortfall, u, *ends, approximated, bits=f, exact_at=-1)
    wire = x.wire - kept - _if_near(ctx, near, shortfall, f)
    return ctx.contain(x.holding(wire, Interval(-(1 << f - 2), max(x.range.high, 1 << f + 4))))


def _scaled_erfc(mp: Any, u: Any, reach: int) -> Any:
    """exp(t²) erfc(t), where t runs from 0 to `reach` as u runs from -1 to 1."""
    t = (u + 1) * mp.mpf(reach) / 2
    return mp.exp(t * t) * mp.erfc(t)


@Lowers("erfc", prepare=at_format_scale)
def erfc(ctx: Lowering, node: Node, x: Number) -> Number:
    builder, working, f = ctx.builder, ctx.working_bits, ctx.format.fraction_bits
    reach = fixed(lambda mp: mp.ceil(mp.sqrt(f * mp.ln2)), 0)
    negative, near, u = _reduce(ctx, x, reach << f, (2 << 2 * working) // reach)
    height = sum_series(ctx, _scaled_erfc, u, reach, bits=accuracy_bits(ctx), exact_at=-1)
    # Beyond the reach all of this is garbage, and is selected away.
    scale = f + GUARD_BITS
    square = builder.truncate(x.wire * x.wire, 2 * f - scale)
    exponent = x.holding(-square, Interval(-(reach**2 << scale) - 1, 0), scale)
    bell = exp_at(ctx, exponent, exponent.range, working - 1).wire
    tail = builder.truncate(bell * builder.truncate(height, working), 2 * working - 1 - f)
    tail = builder.select(near, tail)
    wire = builder.where(negative, (2 << f) - tail, tail)
    return x.holding(wire, Interval(0, 2 << f), f)


@Lowers("softmax", row_marks, OnHuge(Use.VANISHING), prepare=with_headroom)
def softmax(ctx: Lowering, node: Node, x: Number) -> Number:
    if not x.wire.size:
        return x
    axis, working = node.attrs["axis"], ctx.working_bits
    _, weights, total = _exponentials(ctx, x, axis, kept_shape(x.shape, axis))
    share = approximate_quotient(ctx, point(ctx, x.holding(x.wire, x.range, 0), 1), total, working)
    one = 1 << 2 * working
    return x.holding(weights * share, Interval(0, one + (one >> 20)), 2 * working)


@Lowers("logsumexp", reduced, OnHuge(Use.VANISHING), prepare=at_format_scale)
def logsumexp(ctx: Lowering, node: Node, x: Number) -> Number:
    """Its gradient is a softmax, which then finds the exponentials made."""
    shape = node.results[0].shape
    largest, _, total = _exponentials(ctx, x, node.attrs["axis"], shape)
    excess = settle(ctx, log(ctx, node, total))
    return ctx.contain(x.holding((largest + excess.wire).reshape(shape), x.range + excess.range))


def _ceiling(ctx: Lowering, x: Number, axis: int) -> tuple[Wire, int]:
    """Each row's maximum or up to a quarter more, and that excess. Leading bits cost less."""
    if ctx.format.is_wide or (dropped := x.scale - 4) < 1 or x.wire.holder != NOBODY:
        return quick_maximum(ctx, x, axis), 0
    leading = x.holding(high_bits(x.wire, dropped), x.range.shifted(-dropped) + Interval(-4, 0))
    return raised(quick_maximum(ctx, leading, axis) + 4, x.wire.width), 4 << dropped


def _exponentials(ctx: Lowering, x: Number, axis: int, shape: Shape) -> tuple[Wire, Wire, Number]:
    """Each row's ceiling, exp(x - ceiling) at the working scale, and each row's sum of those.

    A row that is wholly masked is a fault, in the given shape.
    """
    working, kept = ctx.working_bits, kept_shape(x.shape, axis)
    (ordered,) = materialise(ctx, [x])
    largest, excess = _ceiling(ctx, ordered, axis)
    spread = Interval(ordered.range.low - ordered.range.high - excess, 0)
    gaps = Number(ordered.wire - largest, x.dtype, x.scale, spread, x.marks)
    bits = None if ctx.format.is_wide else ctx.format.fraction_bits + 1  # No weight is above 1.
    weights = exp_at(ctx, gaps, spread, working, accuracy=bits)
    if x.huge and ctx.must_check(proved=False):
        some_count = ctx.nans.any(x.marks.below and ~x.marks.below, x.shape, axis)
        undefined = ctx.nans.either(
            some_count and ~some_count, ctx.nans.any(x.marks.above, x.shape, axis)
        )
        ctx.new_faults += [undefined.reshape(shape)] if undefined else []
    sums = Interval(1 << working - 1, weights.range.high * x.shape[axis])
    return largest, weights.wire, x.holding(weights.wire.sum(axis).reshape(kept), sums, working)
