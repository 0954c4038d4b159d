"""Products, and their ranges: elementwise, of matrices, and convolutions.

x * c, for a real constant, is at the finest scale at which the result fits the ring. Where c needs
more digits than that leaves, it is cut into limbs, c = c0 + c1 / 2^d + c2 / 2^2d + ..., and limb j
multiplies x / 2^jd. So x / 7, or a mean over a million rows, is as exact as its result's last
place. All of this is exact in floating point, so every machine derives the same integers.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import reduce
from math import frexp, prod
from operator import add
from typing import NamedTuple

import numpy as np

from engine.compiler.algebra import Algebra
from engine.compiler.builder import Wire
from engine.compiler.context import Lowering
from engine.compiler.fixed_point import (
    GUARD_BITS,
    as_finite,
    as_number,
    is_huge,
    is_less,
    refuse_vanishing,
    shift_right,
    span,
    too_large,
)
from engine.compiler.folds import Merge, merged
from engine.compiler.infinities import OnHuge
from engine.compiler.interval import Interval
from engine.compiler.lowering import Lowers
from engine.compiler.marks import Flags, Marked
from engine.compiler.number import Constant, Huge, Number, Operand
from engine.compiler.overflow import bounded, prepared
from engine.graph.dtypes import Array
from engine.graph.ir import DType, Line, Node
from engine.graph.reference import convolution_of
from engine.protocols.bilinear import ELEMENTWISE, Bilinear
from engine.ring.encoding import encode
from engine.ring.windows import gather, windows_shape


@Lowers("multiply", algebra=Algebra.PRODUCT, linear=True, aligns=False, huge=OnHuge(power=1))
def multiply(ctx: Lowering, node: Node, left: Operand, right: Operand) -> Number:
    """At the sum of the scales. `settle` truncates it, perhaps after some sums."""
    if huge := _times_huge(ctx, node, left, right):
        return huge
    for x, factor in ((left, right), (right, left)):
        if isinstance(factor, Constant) and factor.dtype is DType.REAL:
            return times_constant(ctx, as_number(ctx, x), factor)
    x, y = as_finite(ctx, left), as_finite(ctx, right)
    for chooser, other in ((x, y), (y, x)):
        if chooser.bit is not None:
            selected = ctx.builder.select(chooser.bit, other.wire)
            return other.holding(selected, other.range | Interval(0, 0))
    derived = x.range.squared() if x.wire is y.wire else x.range * y.range
    return _product(ctx, x, y, ELEMENTWISE, derived)


def _lowers_bilinear(op: str, form_of: Callable[..., Bilinear]) -> Lowers:
    def marks(flags: Flags, node: Node, x: Marked, y: Marked) -> Wire | None:
        form = form_of(x.shape, y.shape, **node.attrs)
        if not form.terms:
            return None
        return flags.either(
            x.mark and _field_of_left(form, flags.full(x.mark, x.shape), flags.merge),
            y.mark and _field_of_right(form, flags.full(y.mark, y.shape), flags.merge),
        )

    return Lowers(
        op, marks, algebra=Algebra.DENSE, linear=True, aligns=False, options={"form_of": form_of}
    )


@_lowers_bilinear("matmul", lambda x, y: Bilinear((*x[-2:], y[-1])))
@_lowers_bilinear("convolve", lambda x, y, **attrs: Bilinear(convolution_of(x, y, **attrs).dims))
def bilinear(
    ctx: Lowering, node: Node, left: Operand, right: Operand, form_of: Callable[..., Bilinear]
) -> Number:
    form = form_of(left.shape, right.shape, **node.attrs)
    if left.dtype is DType.REAL and isinstance(left, Constant) != isinstance(right, Constant):
        x, y = _encode_factor(ctx, form, left, right)
    else:
        x, y = as_finite(ctx, left), as_finite(ctx, right)
    derived = (x.range * y.range).times(form.terms)
    if form.convolution:
        derived |= Interval(0, 0)  # Any of the terms may be padding.
    return _product(ctx, x, y, form, derived)


def _product(ctx: Lowering, x: Number, y: Number, form: Bilinear, derived: Interval) -> Number:
    scale = x.scale + y.scale
    x, y = (prepared(ctx, operand, derived, scale) for operand in (x, y))
    wire = ctx.builder.bilinear(x.wire, y.wire, form) if form.dims else x.wire * y.wire
    return bounded(ctx, x.holding(wire, derived, scale), [(x, y)], form)


# Constant factors


def _times_huge(ctx: Lowering, node: Node, *operands: Operand) -> Number | None:
    """x * -1e38, which is huge unless x is 0. With -inf, numpy gives NaN there."""
    x, factor = operands if isinstance(operands[-1], Constant) else operands[::-1]
    if not (isinstance(x, Number) and isinstance(factor, Constant)) or x.huge:
        return None
    if not (x.wire.size and factor.value.size):
        return None
    least = np.ldexp(factor.value, -x.scale) if factor.dtype is DType.REAL else np.zeros(1)
    if not (np.isfinite(least) & is_huge(ctx, least, x.dtype)).all() or np.ptp(np.sign(least)):
        return None
    zero = x.holding(ctx.builder.integer(0, x.wire.width), Interval(0, 0))
    signs = [is_less(ctx, x, zero) if x.range.low < 0 else None, x.bit or is_less(ctx, zero, x)]
    below, above = signs if least.min() > 0 else signs[::-1]
    wire, huge = zero.wire.broadcast(node.results[0].shape), Huge(factor.line, abs(least).min())
    return replace(zero, wire=wire, marks=zero.marks._replace(below=below, above=above), huge=huge)


def inverse_of(value: Array, line: Line, numerator: float = 1) -> Constant:
    """numerator / value, with its tail. Dekker's product gives what the float's leaves over."""

    def halves(x: Array) -> tuple[Array, Array]:
        spread = x * (2**27 + 1)
        high = spread - (spread - x)
        return high, x - high

    with np.errstate(all="ignore"):
        head = np.asarray(numerator / value)
        (a, b), (c, d), product = halves(head), halves(value), head * value
        tail = (numerator - product - ((a * c - product + a * d + b * c) + b * d)) / value
    return Constant(head, DType.REAL, line, np.nan_to_num(tail, posinf=0, neginf=0))


class _Cut(NamedTuple):
    """A constant factor in limbs, and the scale and the range of its product."""

    limbs: list[Array]
    limb_bits: int
    extra: Array
    scale: int
    derived: Interval
    limit: Interval | None


def _cut(ctx: Lowering, x: Number, factor: Constant) -> _Cut:
    value = _finite(ctx, factor)
    tail = factor.tail if factor.tail is not None and ctx.format.ring > 128 else np.zeros(())
    scale = _scale(ctx, x, value, terms=1, is_exact=not tail.any())
    scaled = _scaled(ctx, factor, value, scale - x.scale)
    limb_bits = max(scale - ctx.format.fraction_bits - GUARD_BITS, 1)
    rest = scaled - np.rint(scaled) + np.ldexp(tail, scale - x.scale)
    extra = np.rint(rest)  # It belongs to the first limb, whose float has no room for it.
    limbs, error = _limbs(ctx, x, scaled, rest - extra, limb_bits)
    error += (span(extra).bound + 1) * x.range.bound if tail.any() else 0
    if not ctx.may_vanish:
        refuse_vanishing(ctx, factor.line, value, np.stack(limbs))
    ends = (scaled.min(initial=np.inf), scaled.max(initial=-np.inf)) if scaled.size else (0, 0)
    derived = x.range.times(Fraction(ends[0])) | x.range.times(Fraction(ends[1]))
    limit = None
    if abs(value).max(initial=0) >= 2.0**ctx.format.whole_bits:  # -1e9, say, needs the spare bits
        limit = ctx.format.capacity(scale).times(Fraction(1, 2))
    return _Cut(limbs, limb_bits, extra, scale, derived + Interval.within(error), limit)


def times_constant(ctx: Lowering, x: Number, factor: Constant) -> Number:
    facts = (_cut, x.range, x.scale, ctx.may_vanish, ctx.significant_bits)
    cut = ctx.once_for(factor, facts, lambda: _cut(ctx, x, factor))
    limbs, limb_bits, extra, scale, derived, limit = cut
    x, terms = prepared(ctx, x, derived, scale), []
    for position, limb in enumerate(limbs):
        part = x.holding(shift_right(ctx, x, position * limb_bits), x.range) if position else x
        whole = x.holding(_constant(ctx, limb), span(limb))
        if not position and extra.any():
            whole = x.holding(whole.wire + _constant(ctx, extra), whole.range + span(extra))
        terms.append((part, whole))
    wire = reduce(add, (part.wire * limb.wire for part, limb in terms))
    return bounded(ctx, x.holding(wire, derived, scale), terms, ELEMENTWISE, limit)


def _encode_factor(ctx: Lowering, form: Bilinear, left: Operand, right: Operand) -> list[Number]:
    """Both operands as numbers. The constant is one limb, at least as fine as an input."""
    on_left = isinstance(left, Constant)
    factor, x = (left, as_number(ctx, right)) if on_left else (right, as_number(ctx, left))
    assert isinstance(factor, Constant)
    value = _finite(ctx, factor)
    scale = _scale(ctx, x, value, form.terms, least_bits=ctx.format.fraction_bits)
    whole = np.rint(_scaled(ctx, factor, value, scale - x.scale))
    if not ctx.may_vanish:
        refuse_vanishing(ctx, factor.line, value, whole)
    encoded = Number(_constant(ctx, whole), DType.REAL, scale - x.scale, span(whole))
    return [encoded, x] if on_left else [x, encoded]


def _finite(ctx: Lowering, factor: Constant) -> Array:
    if np.isinf(factor.value).any():
        raise too_large(ctx, factor.line, np.nanmax(abs(factor.value)))
    return np.nan_to_num(factor.value)  # NaN is in the marks.


def _scale(
    ctx: Lowering, x: Number, value: Array, terms: int, least_bits: int = 0, is_exact: bool = True
) -> int:
    """The scale of the product: the coarsest that is exact, or else the finest that fits."""
    ring, f = ctx.format.ring, ctx.format.fraction_bits
    factor_bits = frexp(abs(value).max(initial=0))[1]
    whole_bits = (x.range.bound * terms).bit_length() - x.scale + factor_bits
    finest = min(ring - 3 - whole_bits, f + ring - 4)
    if finest < max(2 * f - 4, f + 2 * GUARD_BITS, x.scale + least_bits):
        finest = 2 * f  # The result may be out of range, and is checked.

    def is_whole(scale: int) -> bool:
        return is_exact and not np.modf(np.ldexp(value, scale - x.scale))[0].any()

    scales = [x.scale, *range(max(f, x.scale + 1), finest), finest]
    return scales[bisect_left(scales, True, hi=len(scales) - 1, key=is_whole)]


def _scaled(ctx: Lowering, factor: Constant, value: Array, shift: int) -> Array:
    if abs(value).max(initial=0) >= 2.0 ** (ctx.format.ring - 2 - shift):
        raise too_large(ctx, factor.line, np.nanmax(abs(factor.value)))
    return np.asarray(np.ldexp(value, shift))


def _limbs(
    ctx: Lowering, x: Number, scaled: Array, rest: Array, limb_bits: int
) -> tuple[list[Array], int]:
    """The limbs, and a bound on the error of their products' sum."""
    precision = 2.0 ** -min(
        max(ctx.format.fraction_bits + 14, 30), 60 if ctx.format.ring > 128 else 52
    )
    if ctx.conceals_rounding and ctx.significant_bits < 53:
        precision = 2.0 ** -(ctx.significant_bits + 3)  # One limb, and so no rounding by chance.
    limbs, error = [np.rint(scaled)], 0
    while True:
        shift = limb_bits * (len(limbs) - 1)
        ignored = abs(rest) * (x.range.bound / 2**shift)
        small = (ignored <= 2.0 ** (limb_bits - 1)) | (
            abs(rest) <= abs(scaled) * 2**shift * precision
        )
        if small.all():
            worst = Fraction(abs(rest).max(initial=0)) * x.range.bound / 2**shift
            return limbs, error + Interval.spanning(worst).high
        rest = np.ldexp(rest, limb_bits)
        limbs.append(np.rint(rest))
        rest, error = rest - limbs[-1], error + span(limbs[-1]).bound


def _constant(ctx: Lowering, whole: Array) -> Wire:
    return ctx.builder.constant(encode(whole, 0, ctx.format.ring))


# Receptive fields. A mark on any element that a sum reads counts for all of it.
# So each operand's are merged over what is read, in far fewer steps than there are products.


def _field_of_left(form: Bilinear, x: Wire, merge: Merge) -> Wire:
    """Merge each row, or each window over its group's channels. Padding counts as 0."""
    convolution = form.convolution
    if convolution is None:
        return merged(x, len(x.shape) - 1, merge).reshape((*x.shape[:-1], 1))
    batch, groups, channels, filters, axes = convolution
    pixels = merged(x.reshape((batch, groups, channels, *x.shape[2:])), 2, merge)
    shape = windows_shape(pixels.shape, axes)
    taps = pixels.move(lambda data: gather(data, axes), ("footprint", axes), shape)
    windows = merged(taps, 2, merge).reshape((batch, groups, 1, *shape[3:]))
    return windows.broadcast((batch, groups, filters, *shape[3:])).reshape(form.shapes[2])


def _field_of_right(form: Bilinear, y: Wire, merge: Merge) -> Wire:
    """Merge each column, or each filter: all of it, even where some of it meets only padding."""
    if form.convolution is None:
        return merged(y, len(y.shape) - 2, merge).reshape((*y.shape[:-2], 1, y.shape[-1]))
    filters = merged(y.reshape((y.shape[0], prod(y.shape[1:]))), 1, merge)
    return filters.reshape((y.shape[0],) + (1,) * (len(y.shape) - 2))
