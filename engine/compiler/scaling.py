"""What functions that scale inside are made of: exponents, shifts by them, and wide products."""

from dataclasses import replace
from fractions import Fraction
from functools import reduce
from operator import add

from engine.compiler.algebra import Algebra
from engine.compiler.builder import Wire
from engine.compiler.choices import decoded, length_of
from engine.compiler.context import Lowering
from engine.compiler.division import wide_product
from engine.compiler.fixed_point import (
    as_finite,
    is_less,
    point,
    rescale,
    settle,
    shift_right,
    too_large,
)
from engine.compiler.interval import Interval
from engine.compiler.lowering import Lowers
from engine.compiler.marks import Flags, Marked
from engine.compiler.number import Number, Operand
from engine.compiler.overflow import Terms, bounded, prepared
from engine.graph.ir import DType, Node
from engine.protocols.bilinear import ELEMENTWISE, Bilinear


def _at_format_scale(ctx: Lowering, x: Number) -> Number:
    return rescale(ctx, x, ctx.format.fraction_bits)


@Lowers("exponent", prepare=_at_format_scale)
def exponent(ctx: Lowering, node: Node, x: Number) -> Number:
    """From the bit length. Minus a power of two counts as just short of that, and NaN as 0."""
    builder, longest = ctx.builder, x.range.width - 1
    digits = length_of(x).digits(range(longest + 1))
    length = builder.weigh(digits, [1 << at for at in range(digits.shape[-1])], x.wire.width)
    if x.marks.nan is not None:
        length = builder.select(~x.marks.nan, length)
    return Number(length - x.scale, DType.INTEGER, 0, Interval(-x.scale, longest - x.scale))


@Lowers("mantissa", prepare=_at_format_scale)
def mantissa(ctx: Lowering, node: Node, x: Number) -> Number:
    if node.attrs["bits"] >= ctx.format.whole_bits:
        raise too_large(ctx, node.line, 2.0 ** node.attrs["bits"])
    longest, wanted = x.range.width - 1, node.attrs["bits"] + x.scale
    factor = length_of(x).power(range(longest, -1, -1), ctx.format.ring)
    normal = x.holding(x.wire * factor, Interval.within(1 << longest))
    excess = longest - wanted
    wire = shift_right(ctx, normal, excess) if excess > 0 else normal.wire << -excess
    return x.holding(wire, Interval.within(1 << wanted))


@Lowers("ldexp", aligns=False)
def ldexp(ctx: Lowering, node: Node, left: Operand, right: Operand) -> Number:
    """Right shifts of up to the working scale each, and then a left shift, which is checked."""
    x, n = as_finite(ctx, left), as_finite(ctx, right)
    scale, ring = ctx.format.fraction_bits, ctx.format.ring
    up = n.holding(n.wire + (scale - x.scale), n.range + Interval(*[scale - x.scale] * 2))
    is_guarded = "guarded" in node.attrs
    x = x if is_guarded else prepared(ctx, x, Interval.within(1 << ring), scale)
    x = x.holding(x.wire.broadcast(node.results[0].shape), x.range | Interval(0, 0), scale)
    # Some bits more than x has, so that what is shifted out is seldom rounded up.
    farthest = min(-up.range.low, x.range.width + 8)
    for start in range(0, farthest, ctx.working_bits):
        bits = min(ctx.working_bits, farthest - start)
        kept = up.holding(up.wire + (start + bits), up.range + Interval(*[start + bits] * 2))
        x = x.holding(wide_product(ctx, x, _power(ctx, kept, bits), bits), x.range)
    if up.range.high <= 0:
        return x
    most = min(up.range.high, ring - 3)
    power = x.holding(_power(ctx, up, most), Interval(1, 1 << most), 0)
    shifted = x.holding(x.wire * power.wire, x.range * power.range)
    if is_guarded:
        return replace(shifted, range=shifted.range.clip(ctx.format.limit(x.dtype, scale)))
    return bounded(ctx, shifted, [(x, power)], ELEMENTWISE)


def _power(ctx: Lowering, n: Number, most: int) -> Wire:
    """2^n, with n held from 0 to `most`. Its digits are found beside the two comparisons."""
    builder = ctx.builder
    under, over = is_less(ctx, n, point(ctx, n, 0)), is_less(ctx, point(ctx, n, most), n)
    power = decoded(n.wire, most, unless=under + over).power([*range(most + 1), 0], n.wire.width)
    return power + builder.lift(over, ctx.format.ring) * ((1 << most) - 1)


def _row_marks(flags: Flags, node: Node, x: Marked, y: Marked) -> Wire | None:
    axis, batch = len(x.shape) - 1, x.shape[:-2]
    of_x, of_y = (flags.any(each.mark, each.shape, axis) for each in (x, y))
    return flags.either(
        of_x and of_x.reshape((*batch, x.shape[-2], 1)),
        of_y and of_y.reshape((*batch, 1, y.shape[-2])),
    )


@Lowers("wide_inner", _row_marks, algebra=Algebra.DENSE, linear=True, aligns=False)
def wide_inner(ctx: Lowering, node: Node, left: Operand, right: Operand) -> Number:
    """x @ y.mT, which may use the ring's spare bits.

    The product of the operands' leading parts, with half the fraction bits each, needs no
    truncation. The products with what is left of them are small.
    """
    x, y, format = as_finite(ctx, left), as_finite(ctx, right), ctx.format
    form = Bilinear((*x.shape[-2:], y.shape[-2]))
    derived, scale = (x.range * y.range).times(form.terms), x.scale + y.scale
    if derived <= format.capacity(scale):
        return _products(ctx, form, [(x, y)])
    x, y = (prepared(ctx, each, derived, scale) for each in (x, y))
    half = format.fraction_bits // 2
    (x_high, x_low), (y_high, y_low) = (_split(ctx, each, half) for each in (x, y))
    spare = format.capacity(0).times(Fraction(1, 4))
    total = rescale(ctx, _products(ctx, form, [(x_high, y_high)], spare), format.fraction_bits)
    if x.wire is y.wire and x.shape[-2] == 1 and x_low:  # x² - h² is (x - h) (x + h).
        rest = [(x_low, x.holding(x.wire + x.wire - x_low.wire, x.range + x.range - x_low.range))]
    else:
        rest = [(x_low, y)] if x_low else []
        if y_low:
            leading = x.holding(x.wire - x_low.wire, x.range - x_low.range) if x_low else x
            rest.append((leading, y_low))
    if rest:
        small = _at_format_scale(ctx, settle(ctx, _products(ctx, form, rest)))
        total = replace(total, wire=total.wire + small.wire, range=total.range + small.range)
    ctx.new_faults += [ctx.faults.is_set(total.marks.fault)] if total.marks.fault else []
    return ctx.contain(total)


def _split(ctx: Lowering, x: Number, scale: int) -> tuple[Number, Number | None]:
    shift = x.scale - scale
    if shift <= 0:
        return x, None
    high = x.holding(shift_right(ctx, x, shift), x.range.times(Fraction(1, 1 << shift)), scale)
    return high, x.holding(x.wire - (high.wire << shift), Interval.within(1 << shift))


def _products(ctx: Lowering, form: Bilinear, terms: Terms, limit: Interval | None = None) -> Number:
    """The sum of x @ y.mT over the pairs."""
    pairs = [(x, _transposed(y)) for x, y in terms]
    wire = reduce(add, (ctx.builder.bilinear(x.wire, y.wire, form) for x, y in pairs))
    derived = reduce(add, ((x.range * y.range).times(form.terms) for x, y in pairs))
    x, y = pairs[0]
    return bounded(ctx, x.holding(wire, derived, x.scale + y.scale), pairs, form, limit)


def _transposed(x: Number) -> Number:
    axis, shape = len(x.shape) - 1, (*x.shape[:-2], x.shape[-1], x.shape[-2])

    def move(wire: Wire) -> Wire:
        return wire.move(lambda data: data.swapaxes(axis - 1, axis), ("swap", axis), shape)

    return replace(x.holding(move(x.wire), x.range), source=(x, move))
