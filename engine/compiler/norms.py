"""norm and normalise: sqrt(sum(x²) / count + epsilon) along an axis, and x divided by that.

Squares leave the ring long before x leaves its range, so each row is first shifted right by a
secret amount, as floating point scales a norm (Blue, ACM TOMS 4, 1978). The amount comes from the
squares of the row's leading bits. So no element is compared, and no product needs a check. A row
whose range proves that its squares fit is not shifted. Their sum is never truncated, and its
inverse root stays a mantissa and a power of two, so small rows and large ones keep their digits.

An element costs one product and one square. Where rows are shifted, it costs a truncation and a
square for each `_shifts` level, and one more product. A row costs a series, and a `measure` for
each sum of squares.
"""

from dataclasses import replace
from fractions import Fraction
from math import isqrt
from typing import Any, NamedTuple

from engine.compiler.builder import Wire
from engine.compiler.choices import Choice, length_of
from engine.compiler.context import Lowering
from engine.compiler.division import wide_product
from engine.compiler.elementary import mantissa, root_of_mantissa
from engine.compiler.fixed_point import GUARD_BITS, is_less, point, rescale, shift_right, too_large
from engine.compiler.interval import Interval
from engine.compiler.lowering import Lowers
from engine.compiler.marks import reduced
from engine.compiler.number import Number
from engine.compiler.polynomials import accuracy_bits, approximate
from engine.compiler.reductions import kept_shape, row_marks
from engine.graph.ir import Node

_MEAN_ERROR = 3
"""In the last of the guard bits."""


class _Rows(NamedTuple):
    number: Number
    axis: int
    longest: int
    """No row's Euclidean length is more, on the integers."""
    gauge: "_Rows | None" = None
    """Rows that are known sooner, and are no shorter."""

    @property
    def noise(self) -> int:
        """The length of a row of ones, and so the farthest that a truncation moves a row."""
        return isqrt(self.number.shape[self.axis]) + 1

    def holding(self, wire: Wire, longest: int) -> "_Rows":
        largest = min(self.number.range.bound, longest)
        return _Rows(self.number.holding(wire, Interval.within(largest)), self.axis, longest)

    def squares(self) -> Number:
        wire = self.number.wire
        total = wire.builder.truncate(_sums(wire * wire, self.axis), 0)
        return self.number.holding(total, Interval(0, self.longest**2))


def _centring_bits(ctx: Lowering) -> int:
    """The guard bits of a mean whose error is then divided by the deviation, however small."""
    return min(ctx.format.fraction_bits - 2, 32) if ctx.format.is_wide else GUARD_BITS


def _with_room(ctx: Lowering, x: Number, guard: int = GUARD_BITS) -> Number:
    """At the format's scale, with spare bits for a difference and for the guard bits."""
    x = rescale(ctx, x, ctx.format.fraction_bits)
    return ctx.confine(x, ctx.format.capacity(x.scale).times(Fraction(1, 4 << guard)))


@Lowers("normalise", row_marks, prepare=lambda ctx, x: _with_room(ctx, x, _centring_bits(ctx)))
def normalise(ctx: Lowering, node: Node, x: Number) -> Number:
    """With the squares' sum as m 2^L, the factor is sqrt(count / m) / 2^(L / 2)."""
    axis, count, ring = node.attrs["axis"], node.attrs["count"], ctx.format.ring
    rows, squares, _ = _scaled(ctx, *_rows(ctx, node, x, _centring_bits(ctx)))
    (u, is_zero), length, top = (
        mantissa(ctx, squares),
        length_of(squares),
        ring - 3 - ctx.working_bits,
    )
    if not node.attrs["epsilon"] and ctx.must_check(proved=False):
        if ctx.trusting:  # Without checks, 0 / 0 breaks the promise.
            ctx.new_faults.append(is_zero)
        else:
            ctx.new_nan = is_zero
    bits = ((count - 1).bit_length() + 1) // 2  # The result is at most 2^bits.
    root = _times_root(ctx, approximate(ctx, _inverse_root, u), Fraction(count, 4**bits), length)
    power = length.power([top - (n + 1) // 2 for n in length.entries], ring)
    factor = ctx.builder.truncate(root * power, 0)
    wire = rows.number.wire.along(axis, slice(x.shape[axis])) * factor
    scale = ring - 3 - bits
    largest = isqrt(count << 2 * scale)
    return x.holding(wire, Interval.within(largest + (largest >> 20)), scale)


@Lowers("norm", reduced, prepare=_with_room)
def norm(ctx: Lowering, node: Node, x: Number) -> Number:
    """With an epsilon it is never rounded to 0, so that it can divide."""
    count, epsilon, builder = node.attrs["count"], node.attrs["epsilon"], ctx.builder
    scale, shape = x.scale + GUARD_BITS, node.results[0].shape
    rows, rest = _rows(ctx, node, x, GUARD_BITS)
    finer = scale - rows.number.scale
    largest = isqrt((rows.longest**2 + rest << 2 * finer) // count) + 1
    room = ctx.format.capacity(scale).high // 4
    if ctx.must_check(proved=largest <= room):
        shift = _shift_for(rows.longest, _fitting(ctx))
        leading = _leading(ctx, rows, shift).squares()
        allowed = point(ctx, leading, count * (room // 2 >> shift + finer) ** 2)
        ctx.new_faults.append(is_less(ctx, allowed, leading).reshape(shape))
    largest = min(largest, room)

    _, squares, undoing = _scaled(ctx, rows, rest)
    (u, _), length, bits = mantissa(ctx, squares), length_of(squares), (count.bit_length() - 1) // 2
    halves = [max(n // 2 + finer - bits, 0) if n else None for n in length.entries]
    root = approximate(ctx, root_of_mantissa, u, exact_at=-1)
    root = _times_root(ctx, root, Fraction(4**bits, count), length)
    power = builder.truncate(length.power(halves, ctx.format.ring) * undoing, 0)
    wire = wide_product(ctx, x.holding(power, Interval(0, 4 * largest)), root, ctx.working_bits)

    floor = isqrt(int(Fraction(epsilon) * 4**scale))
    last_place = 1 << GUARD_BITS
    if epsilon and floor < 4 * last_place:
        wire, least = wire + last_place, last_place
    else:
        least = floor // 2
    bounds = Interval(least, largest + (largest >> 20) + 2 * last_place)
    return x.holding(wire.reshape(shape), bounds, scale)


@Lowers("hypot", prepare=_with_room)
def hypot(ctx: Lowering, node: Node, x: Number, y: Number) -> Number:
    shape = node.results[0].shape
    sides = [side.wire.broadcast(shape).reshape((*shape, 1)) for side in (x, y)]
    pairs = x.holding(ctx.builder.concatenate(sides, len(shape)), x.range | y.range)
    attrs = {"axis": len(shape), "count": 1, "centred": False, "epsilon": 0.0}
    length = norm(ctx, replace(node, attrs=attrs), pairs)
    least = max(0, *(max(side.range.low, -side.range.high) for side in (x, y))) << GUARD_BITS
    return replace(length, range=Interval(min(least // 2, length.range.high), length.range.high))


def _inverse_root(mp: Any, u: Any) -> Any:
    return 1 / root_of_mantissa(mp, u)


def _times_root(ctx: Lowering, x: Wire, ratio: Fraction, length: Choice) -> Wire:
    """x times the root of a ratio up to 1, or of twice the ratio where the length is odd."""
    builder, working = ctx.builder, ctx.working_bits
    once, twice = (builder.integer(isqrt(int(n * ratio * 4**working)), x.width) for n in (1, 2))
    odd = length.bit([n % 2 for n in length.entries])
    return builder.truncate(x * builder.where(odd, twice, once), working)


def _rows(ctx: Lowering, node: Node, x: Number, guard: int) -> tuple[_Rows, int]:
    """The rows, centred if the node says so, and as `_with_epsilon` gives them."""
    axis = node.attrs["axis"]
    root = isqrt(x.shape[axis] - 1) + 1
    if not node.attrs["centred"]:
        return _with_epsilon(ctx, node, _Rows(x, axis, x.range.bound * root))
    spread = x.range.high - x.range.low << guard
    gaps = x.holding(x.wire - x.wire.along(axis, slice(1)) << guard, Interval.within(spread))
    gaps = replace(gaps, scale=x.scale + guard)
    centred = _Rows(_centred(ctx, gaps, axis), axis, (spread // 2 + _MEAN_ERROR) * root)
    rows, lacking = _with_epsilon(ctx, node, centred)
    # Before centring a row is longer by up to the root. A larger ring can spare those bits.
    if ctx.working_bits - 2 * root.bit_length() - 4 < accuracy_bits(ctx):
        return rows, lacking
    gauge, _ = _with_epsilon(ctx, node, _Rows(gaps, axis, spread * root))
    return rows._replace(gauge=gauge), lacking


def _with_epsilon(ctx: Lowering, node: Node, rows: _Rows) -> tuple[_Rows, int]:
    """The rows, with the root of count * epsilon as one more element, and what its square lacks."""
    x, axis, epsilon = rows.number, rows.axis, node.attrs["epsilon"]
    added = round(Fraction(epsilon) * node.attrs["count"] * 4**rows.number.scale)
    extra = isqrt(added)
    if extra > ctx.format.capacity(0).high // 2:
        raise too_large(ctx, node.line, epsilon)
    if not extra:
        return rows, 0
    column = ctx.builder.integer(extra, x.wire.width).broadcast(kept_shape(x.shape, axis))
    wire = ctx.builder.concatenate([rows.number.wire, column], axis)
    longer = rows.number.holding(wire, rows.number.range | Interval(extra, extra))
    # What is lacking is never shifted. Beside a sum that was, it is below the working precision.
    lacking = added - extra**2 if extra < 1 << ctx.working_bits else 0
    return _Rows(longer, axis, isqrt(rows.longest**2 + added) + 1), lacking


def _centred(ctx: Lowering, x: Number, axis: int) -> Number:
    """x minus its mean, for rows that begin with 0. A constant row becomes exactly 0.

    Each pass takes off the leading bits of the mean that is left.
    """
    working, length, capacity = ctx.working_bits, x.shape[axis], ctx.format.capacity(0)
    wire, left, spread = x.wire, x.range.bound, x.range.bound
    bits = working + min(length.bit_length() - 1, working)
    while left > _MEAN_ERROR:
        early = _shift_for(length * left, capacity.high // 2)
        late = _shift_for(length * left >> early, 1 << working)
        terms = shift_right(ctx, x.holding(wire, Interval.within(spread + left)), early)
        total = ctx.builder.truncate(_sums(terms, axis), late)
        mean, shift = total * round(Fraction(1 << bits, length)), bits - early - late
        wire -= ctx.builder.truncate(mean, shift) if shift > 0 else mean << -shift
        left = (4 * left * length >> bits) + (left >> working - 1) + (1 << early) + 2
    return x.holding(wire, Interval.within(spread + _MEAN_ERROR))


def _scaled(ctx: Lowering, rows: _Rows, lacking: int) -> tuple[_Rows, Number, Wire]:
    """Rows whose squares fit, the sums of those, and the power of two that each was divided by."""
    builder, capacity = ctx.builder, ctx.format.capacity(0).high
    undoing = builder.integer(1, ctx.format.ring)
    if rows.longest > capacity // 2:  # Even a row times its factor would not fit.
        most, factor, undoing = _shifts(ctx, rows, capacity // 4, undoing)
        wire = wide_product(ctx, rows.number, factor, most)
        rows = rows.holding(wire, capacity // 4 + rows.noise)
    if rows.longest > _fitting(ctx):
        most, factor, undoing = _shifts(ctx, rows, _fitting(ctx), undoing)
        wire = builder.truncate(rows.number.wire * factor, most)
        rows = rows.holding(wire, _fitting(ctx) + rows.noise)
    squares = rows.squares()
    bounds = Interval(0, squares.range.high + lacking)
    return rows, replace(squares, wire=squares.wire + lacking, range=bounds), undoing


def _shifts(ctx: Lowering, rows: _Rows, target: int, times: Wire) -> tuple[int, Wire, Wire]:
    """Find for each row a shift t that makes it no longer than `target`, and at most 2 bits more
    than its gauge would need.

    Gives the most that t can be, 2^(most - t), and 2^t `times`. Each level sums the squares of
    some bits of the row. If that sum is small, the bits below decide: their squares then fit.
    """
    builder, most = ctx.builder, _shift_for(rows.longest, target)
    gauge = rows.gauge or rows
    shift = _shift_for(gauge.longest, _fitting(ctx))
    squares = _leading(ctx, gauge, shift).squares()
    lengths, faint = range(squares.range.width), ((8 * rows.noise) ** 2).bit_length()
    reaches = [min(isqrt(1 << n) + 1 + rows.noise << shift, gauge.longest) for n in lengths]
    stray = _MEAN_ERROR * rows.noise if rows.gauge else 0
    needed = [_shift_for(min(reach + stray, rows.longest), target) for reach in reaches]
    length, ring = length_of(squares), ctx.format.ring
    factor = length.power([most - t for t in needed], ring)
    undoing = builder.truncate(length.power(needed, ring) * times, 0)
    if needed[faint]:
        short = rows._replace(
            longest=min(reaches[faint] + stray, rows.longest),
            gauge=rows.gauge and gauge._replace(longest=reaches[faint]),
        )
        less, finer, closer = _shifts(ctx, short, target, times)
        is_faint = length.bit([n <= faint for n in lengths])
        factor = builder.where(is_faint, finer << most - less, factor)
        undoing = builder.where(is_faint, closer, undoing)
    return most, factor, undoing


def _leading(ctx: Lowering, rows: _Rows, shift: int) -> _Rows:
    wire = shift_right(ctx, rows.number, shift)
    return rows.holding(wire, (rows.longest >> shift) + 1 + rows.noise)


def _fitting(ctx: Lowering) -> int:
    """A length whose square fits the ring, with room for a truncation's noise."""
    return 15 << ctx.working_bits - 3


def _shift_for(size: int, target: int) -> int:
    """The least shift that takes this size down to the target."""
    return (max(size - 1, 0) // target).bit_length()


def _sums(x: Wire, axis: int) -> Wire:
    return x.sum(axis).reshape(kept_shape(x.shape, axis))
