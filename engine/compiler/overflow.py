"""Check a product that may overflow. It can wrap to any value, so its size alone says nothing.

Whoever sees the operands repeats the product in floating point. Between shares, the parties repeat
it modulo a random prime of 52 bits, and compare that with the integer that the truncation read; see
`protocols.wrapping`. The difference becomes evidence; see `doubts`.

In range, the two are equal. A wrong result differs from the true one by a multiple of the ring's
size, with at most five prime factors that large, so it passes with a chance below 2^-43. A result
up to three times the range may be right and pass, or may not: that depends on the shares.
"""

from collections.abc import Sequence
from functools import reduce
from math import prod
from operator import add

import numpy as np

from engine.compiler import freivalds
from engine.compiler.builder import NOBODY, Wire
from engine.compiler.context import Lowering
from engine.compiler.doubts import suspect
from engine.compiler.fixed_point import settle
from engine.compiler.interval import Interval
from engine.compiler.number import Number
from engine.compiler.residues import is_linear
from engine.graph.dtypes import Array
from engine.graph.reference import convolve
from engine.protocols.bilinear import Bilinear
from engine.ring.array import RingArray
from engine.ring.encoding import decode

Terms = Sequence[tuple[Number, Number]]
"""The pairs of operands whose products make up a result."""

_SPARE_BITS = 2
"""What is read may be three times what is sure to pass, and must still fit the ring's capacity."""


def prepared(ctx: Lowering, x: Number, derived: Interval, scale: int) -> Number:
    """An operand of a product with this range. What lies beneath its marks must not overflow."""
    if ctx.trusting or derived <= ctx.format.capacity(scale):
        return x
    return _harmless(ctx, x)


def bounded(
    ctx: Lowering, z: Number, terms: Terms, form: Bilinear, limit: Interval | None = None
) -> Number:
    """z, whose range is that in unbounded integers, proved, checked or promised to be right.

    Within `limit`, or the format's, it never fails.
    """
    format, limit = ctx.format, limit or ctx.format.limit(z.dtype, z.scale)
    if z.range <= format.capacity(z.scale) or not z.wire.size:
        ctx.must_check(proved=True)
        return z.but(range=z.range.clip(format.capacity(z.scale)))
    if not ctx.must_check(proved=False):
        return z.but(range=z.range.clip(limit))
    if ctx.trusting:
        ctx.new_faults.append(_is_outside(ctx, z, terms, form, limit))
        return z.but(range=z.range.clip(limit))

    shift, raised = z.scale - format.fraction_bits, 0
    passes, proved = format.capacity(z.scale), _readable(ctx, 0)
    if z.wire.holder != NOBODY:
        proved = passes
    elif shift < _SPARE_BITS and limit <= format.capacity(0).inside(_SPARE_BITS):
        raised = _SPARE_BITS
        passes, proved = format.capacity(0).inside(raised), _readable(ctx, raised)
    elif shift < _SPARE_BITS:
        passes = proved = limit
    result = z.but(range=z.range.clip(proved))

    if z.wire.holder != NOBODY or not ctx.builder.protocol.hides:
        suspect(ctx, _is_outside(ctx, z, terms, form, passes))
        if proved <= format.capacity(z.scale):
            return result
        return settle(ctx, result).but(unrounded=z.but(range=z.range.clip(passes)))
    if shift >= _SPARE_BITS:
        wire, read = ctx.modular.truncate(z.wire, shift)
        result = z.holding(wire, result.range.shifted(-shift), z.scale - shift)
        result = result.but(unrounded=z.but(range=z.range.clip(passes)))
    else:
        result = result.but(wire=ctx.builder.share(z.wire))
        read = ctx.modular.read(result.wire << raised)
        if not raised:  # No bit is spare, as for integers in ring 64.
            suspect(ctx, ctx.outside(_anywhere(result), limit))
    _compare(ctx, read, terms, form, raised)
    return result


def can_hold(ctx: Lowering, x: Number) -> bool:
    """Whether `hold` takes x."""
    limit = ctx.format.limit(x.dtype, x.scale)
    return not ctx.trusting and x.wire.width > 1 and limit <= ctx.format.capacity(0).inside(2)


def hold(ctx: Lowering, x: Number) -> Number:
    """x within `Format.kept`. It is checked as a product by a power of two, with no comparison."""
    if x.range <= ctx.format.kept(x.dtype, x.scale) or not x.wire.size:
        return x
    ctx.must_check(proved=False)
    limit = ctx.format.limit(x.dtype, x.scale)
    raised, bare = ctx.format.ring - 1 - limit.width, _harmless(ctx, x)
    if x.wire.holder != NOBODY or not ctx.builder.protocol.hides:
        suspect(ctx, ctx.outside(bare, limit))
    else:
        modular = ctx.modular
        expected = modular.scale(modular.read(bare.wire), 1 << raised)
        ctx.evidence.append(modular.difference(modular.read(bare.wire << raised), expected))
    return x.but(range=x.range.clip(_readable(ctx, raised)), columns=())


def _readable(ctx: Lowering, raised: int) -> Interval:
    """Holds each x for which x 2^raised, shifted by any truncation's offset, is read rightly."""
    return Interval.within(3 << ctx.format.ring - 2 - raised)


def _harmless(ctx: Lowering, x: Number) -> Number:
    fault = x.marks.fault and ctx.faults.is_set(x.marks.fault)
    if (marked := ctx.nans.either(fault, *x.marks[1:])) is None:
        return x
    return x.holding(ctx.builder.select(~marked, x.wire), x.range | Interval(0, 0))


# Between shares


def _compare(ctx: Lowering, read: Wire, terms: Terms, form: Bilinear, raised: int) -> None:
    modular, products = ctx.modular, []
    for x, y in terms:
        if form.dims:
            left = ctx.builder.keep(freivalds.fold_left(modular, form, _residue(ctx, x)))
            right = ctx.builder.keep(freivalds.fold_right(modular, form, _residue(ctx, y)))
            products.append(modular.fold(modular.multiply(left, right), len(left.shape) - 1, None))
        else:
            shared = not is_linear(x.wire, y.wire)
            products.append(modular.multiply(*(_residue(ctx, v, shared) for v in (x, y))))
    expected = modular.sum(products)
    if raised:
        expected = modular.scale(expected, 1 << raised)
    found = freivalds.fold_result(modular, form, read) if form.dims else read
    ctx.evidence.append(modular.difference(found, expected))
    (x, y), *others = terms
    if x.wire.holder == y.wire.holder == NOBODY and not (form.dims or others or raised):
        ctx.pool.offer(ctx.evidence[-1], x.wire, y.wire, found)


def _residue(ctx: Lowering, x: Number, as_factor: bool = False) -> Wire:
    """An array and its rearrangements are read once, for all their products."""
    if x.source is not None:
        source, move = x.source
        return move(_residue(ctx, source, as_factor))
    return ctx.modular.factor_of(x.wire) if as_factor else ctx.modular.read(x.wire)


# In plain


def _anywhere(z: Number) -> Number:
    half = 1 << z.wire.width - 1
    return z.but(range=Interval(-half, half - 1))


def _is_outside(ctx: Lowering, z: Number, terms: Terms, form: Bilinear, limit: Interval) -> Wire:
    """Floating point tells whether the product may have wrapped. If not, z is exact."""

    def apply(a: Array, b: Array) -> Array:
        if convolution := form.convolution:
            return convolve(a, b, convolution)
        return a @ b if form.dims else a * b

    def wraps(*parts: RingArray) -> RingArray:
        values = [decode(part, 0) for part in parts]
        pairs = list(zip(values[::2], values[1::2], strict=True))
        size = abs(reduce(add, (apply(a, b) for a, b in pairs)))
        magnitudes = reduce(add, (apply(abs(a), abs(b)) for a, b in pairs))
        rounding = magnitudes * ((form.terms + 8) * 2.0**-52)
        return RingArray.from_ints(np.asarray(size + rounding >= 2.0 ** (z.wire.width - 1)), 1)

    operands = [x.wire for pair in terms for x in pair]
    if z.wire.holder == NOBODY:
        operands = [ctx.builder.share(wire) for wire in operands]
    work = prod(z.shape) * form.terms
    wrapped = ctx.builder.local("wraps", wraps, operands, (form, z.wire.width), z.shape, 1, work)
    return wrapped | ctx.outside(_anywhere(z), limit)
