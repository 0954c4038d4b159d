"""Reals that are equal in decimal arithmetic count as equal.

Floats are not the decimals that they stand for, and each product rounds, so 8 / 10 may come out on
either side of 0.8. A computed real therefore has `Noise`, and is less than another only if it is
less by more than that: by 2^-50 of their size (2^-21 in float32), and a few last places. Inputs,
and what is only chosen from them, have none.

A margin that is a share of a secret needs that secret's magnitude. Instead the comparison is made
twice, side by side, with the share added and taken off.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from math import ceil, hypot, log2

import numpy as np

from engine.compiler.algebra import Algebra
from engine.compiler.builder import Wire
from engine.compiler.context import Lowering
from engine.compiler.fixed_point import as_number, is_huge, is_less, shift_right
from engine.compiler.folds import merged
from engine.compiler.interval import Interval
from engine.compiler.marks import mover
from engine.compiler.number import EXACT, LONG, Constant, Noise, Number, Operand, Term
from engine.graph.dtypes import Array
from engine.graph.ir import DType, Node, broadcast_shapes
from engine.ring.array import RingArray
from engine.ring.encoding import encode

_SPARE_BITS = 3
"""Of a float's significant bits, these last ones are noise in a computed real."""

MOST_BITS = 4
"""However large its margin, nothing ties with a threshold or a whole number 1/16 away from it."""

_MOST_TERMS = 3
_LARGE_FACTOR = 128
_MOST_OF_RING = Fraction(255, 256)
_CHOOSING = (Algebra.MOVE, Algebra.JOIN, Algebra.SELECTION, Algebra.CHOICE)


# How noise passes through operations


def noise_of(
    ctx: Lowering, node: Node, how: Algebra, operands: Sequence[Operand], x: Number
) -> Noise:
    """That of the node's result x."""
    if not (ctx.ties and x.dtype is DType.REAL):
        return EXACT
    if not x.scale:
        return LONG
    if not x.range.bound:
        return EXACT
    if how is Algebra.ORDER:
        return x.noise
    if how in (Algebra.SUM, Algebra.DIFFERENCE):
        return _of_sum(ctx, how, *operands)
    if how in (Algebra.PRODUCT, Algebra.QUOTIENT):
        return _of_multiple(ctx, how, *operands)
    if how is Algebra.SAME:
        return own_noise(operands[0])
    if how not in _CHOOSING:
        return Noise()
    exact, long, pair, waived, places = True, False, True, False, 0.0
    for each in operands:
        if each.dtype is DType.REAL:
            noise = own_noise(each)
            exact, pair = exact and noise.exact, pair and noise.pair
            long, waived = long or noise.long, waived or noise.waived
            places = max(places, noise.places)
    terms = tuple(_chosen_terms(ctx, node, how, operands))[:_MOST_TERMS]
    return Noise(exact, long, pair, waived, places, terms)


def own_noise(x: Operand) -> Noise:
    return x.noise if isinstance(x, Number) else EXACT


def _of_sum(ctx: Lowering, how: Algebra, x: Operand, y: Operand) -> Noise:
    """Where summands cancel, their rounding is large beside the result. All but one bound it."""
    first, second = own_noise(x), own_noise(y)
    is_pair = first.exact and second.exact
    if is_pair and ctx.significant_bits != 53:
        constants = [each.value for each in (x, y) if isinstance(each, Constant)]
        with np.errstate(over="ignore"):
            is_pair = all(np.all(np.float32(c) == c) for c in constants)
    terms = [Term(t.size, t.share * 4) if n.pair else t for n in (first, second) for t in n.terms]
    places, share = hypot(first.places, second.places), 1 / 4 if is_pair else 1
    if isinstance(x, Number) and isinstance(y, Number):
        other = -y.range if how is Algebra.DIFFERENCE else y.range
        if (x.range * other).low < 0:
            terms.append(Term(y.but(noise=EXACT), share))
    else:
        constant = x if isinstance(x, Constant) else y
        assert isinstance(constant, Constant)
        sizes = _sizes(ctx, constant, ctx.format.fraction_bits)
        places += float(sizes.min(initial=np.inf) if sizes.size else 0) * share
    return Noise(pair=is_pair, places=places, terms=tuple(terms[-_MOST_TERMS:]))


def _least_gain(how: Algebra, factor: Constant) -> float:
    if not (sizes := abs(np.nan_to_num(factor.value))).any():
        return 0
    with np.errstate(over="ignore"):
        return float(sizes.min() if how is Algebra.PRODUCT else 1 / sizes.max())


def _of_multiple(ctx: Lowering, how: Algebra, x: Operand, factor: Operand) -> Noise:
    if how is Algebra.PRODUCT and isinstance(x, Constant):
        x, factor = factor, x
    if not isinstance(factor, Constant):
        return Noise()
    size = ctx.once_for(factor, (_least_gain, how), lambda: _least_gain(how, factor))
    if not 0 < size < 2.0**256:
        return Noise()
    terms = tuple(Term(term.size, term.share * size) for term in own_noise(x).terms)
    places = own_noise(x).places * size
    if size <= _LARGE_FACTOR or not isinstance(x, Number):
        return Noise(places=hypot(places, Noise().places), terms=terms)
    # In score + (1 - mask) * -1e9, what is exactly 0 must not blur the scores that it leaves alone.
    builder = ctx.builder
    some = ~builder.is_zero(x.wire, max(x.range.width, 2))
    one = Number(builder.lift(some, ctx.format.ring), DType.REAL, 0, Interval(0, 1))
    share = 2 * places * 2.0 ** (ctx.significant_bits - _SPARE_BITS - ctx.format.fraction_bits)
    terms = tuple(term.on(builder.select(some, term.size.wire)) for term in terms)
    return Noise(terms=(*terms, Term(one, share))[-_MOST_TERMS:])


def _chosen_terms(
    ctx: Lowering, node: Node, how: Algebra, operands: Sequence[Operand]
) -> Iterator[Term]:
    x, y = operands[0], operands[-1]
    if how is Algebra.MOVE:
        for term in own_noise(x).terms:
            yield term.on(mover(node)(term.size.wire.broadcast(x.shape)))
    elif how is Algebra.JOIN and all(isinstance(c, Constant) for c in operands[1:]):
        for term in own_noise(x).terms:
            wire, builder = term.size.wire.broadcast(x.shape), ctx.builder
            zeros = [builder.integer(0, wire.width).broadcast(c.shape) for c in operands[1:]]
            yield term.on(builder.concatenate([wire, *zeros], node.attrs["axis"]))
    elif how is Algebra.SELECTION and any(own_noise(branch).terms for branch in operands):
        condition = as_number(ctx, x).wire
        for bit, branch in (condition, operands[1]), (~condition, y):
            for term in own_noise(branch).terms:
                yield term.on(ctx.builder.select(bit, term.size.wire))
    elif how is Algebra.CHOICE and operands[1:]:
        if own_noise(x) is own_noise(y) or isinstance(y, Constant):  # as in abs and clip
            yield from own_noise(x).terms
        elif isinstance(x, Constant):
            yield from own_noise(y).terms


# Margins


def noises(ctx: Lowering) -> list[Noise]:
    """Of the current operation's operands."""
    return [own_noise(x) for x in ctx.operands]


def is_tolerant(ctx: Lowering) -> bool:
    """Whether the current operation's operands are compared with a margin."""
    if not ctx.ties or any(noise.waived for noise in noises(ctx)):
        return False
    zeros = [isinstance(x, Constant) and not x.value.any() for x in ctx.operands]
    if any(zeros) and any(noise.pair for noise in noises(ctx)):
        return False
    return not all(noise.exact for noise in noises(ctx))


def _sizes(ctx: Lowering, x: Constant, scale: int) -> Array:
    """Its margin, in units of this scale."""
    value = np.where(is_huge(ctx, x.value, x.dtype), 0, np.nan_to_num(x.value))
    return np.asarray(
        np.ldexp(abs(value.astype(float)), scale + _SPARE_BITS - ctx.significant_bits)
    )


def _constant(ctx: Lowering, like: Number, units: Array | float) -> Number:
    if isinstance(units, float | int):
        count = ceil(min(units, 2.0 ** (ctx.format.ring - 12)))
        return like.holding(ctx.builder.integer(count, like.wire.width), Interval(0, count))
    whole = np.ceil(np.minimum(units, 2.0 ** (ctx.format.ring - 12)))
    wire = ctx.builder.constant(encode(whole, 0, like.wire.width))
    return like.holding(wire, Interval(0, int(np.max(whole, initial=0))))


def share_of(ctx: Lowering, term: Term, scale: int) -> Number:
    """The term's margin or its negative, in units of this scale."""
    x = term.size
    shift = ctx.significant_bits - _SPARE_BITS - ceil(log2(term.share)) + x.scale - scale
    shift = min(shift, ctx.format.ring - 3)
    if shift >= 12:
        return x.holding(shift_right(ctx, x, shift), x.range.shifted(-shift), scale)
    if x.range.bound << 12 - shift > ctx.format.capacity(0).high:
        return _constant(ctx, x, 0)  # Only a vast factor leads here, and no margin would fit.
    wire = shift_right(ctx, x, shift) if shift > 0 else ctx.builder.truncate(x.wire, 0) << -shift
    return x.holding(wire, x.range.shifted(-shift), scale)


class Margin:
    """By how much two numbers must differ: a public amount, and the largest of some secret ones."""

    def __init__(
        self, ctx: Lowering, like: Number, units: Array | float, shares: Sequence[Number] = ()
    ) -> None:
        self._ctx = ctx
        self._units, self._fixed = units, _constant(ctx, like, units)
        self._shares = shares
        self._cap: Margin | None = None
        self._uncapped: Wire | None = None

    @classmethod
    def of(cls, ctx: Lowering, size: Operand | None, like: Number, *noises: Noise) -> "Margin":
        """For numbers with this noise, of which one is `size`."""
        if like.huge:  # `materialise` leaves only so much room beside an infinity.
            noises = (Noise(),)
        terms = [term for noise in noises for term in noise.terms]
        places = 2 * max(noise.places for noise in noises)
        units: Array | float = places * 2.0 ** (like.scale - ctx.format.fraction_bits)
        if isinstance(size, Constant):
            units = units + _sizes(ctx, size, like.scale)
        elif size and all(noise.exact or noise.pair for noise in noises):
            # Nothing was rounded but the inputs.
            terms = [*(t._replace(share=2 * t.share) for t in terms), Term(size, 1 / 2)]
        elif size:
            terms.append(Term(size, 1))
        return cls(ctx, like, units, [share_of(ctx, term, like.scale) for term in terms])

    def capped(self, threshold: Operand, like: Number) -> "Margin":
        """Where the threshold is not 0, at most a small part of that. Else `abs(a - b) < 0.01`
        could be false for large and equal a and b."""
        ctx = self._ctx
        if isinstance(threshold, Constant):
            spare = ctx.significant_bits - _SPARE_BITS - MOST_BITS
            most = np.floor(np.ldexp(_sizes(ctx, threshold, like.scale), spare))
            is_zero = threshold.value == 0
            units = np.where(is_zero, self._units, np.minimum(self._units, most))
            if not self._shares or is_zero.all():
                return Margin(ctx, like, units, self._shares)
            self._cap = Margin(ctx, like, most)
            if is_zero.any():
                self._uncapped = ctx.builder.constant(RingArray.from_ints(is_zero, 1))
        elif len(self._shares) > 1:
            part = Term(threshold, 2.0 ** (ctx.significant_bits - _SPARE_BITS - MOST_BITS))
            self._cap = Margin(ctx, like, 0, [share_of(ctx, part, like.scale)])
            self._uncapped = ctx.builder.is_zero(threshold.wire, threshold.range.width)
        return self

    def is_less(self, x: Number, y: Number) -> Wire:
        clearly = self._is_less(x, y)
        if self._cap is None:
            return clearly
        far = self._cap.is_less(x, y)
        return clearly | (far & ~self._uncapped if self._uncapped else far)

    def _is_less(self, x: Number, y: Number) -> Wire:
        ctx, fixed = self._ctx, self._fixed
        x, y = (self._inside(each) for each in (x, y))
        raised = x.holding(x.wire + fixed.wire, x.range + fixed.range)
        tries = []
        for share in self._shares:
            if share.range.high > 0:
                tries.append(x.holding(raised.wire + share.wire, raised.range + share.range))
            if share.range.low < 0:
                tries.append(x.holding(raised.wire - share.wire, raised.range - share.range))
        bits = [is_less(ctx, each, y) for each in tries or [raised]]
        shape = broadcast_shapes(*(bit.shape for bit in bits))
        stack = [bit.broadcast(shape).reshape((1, *shape)) for bit in bits]
        return merged(ctx.builder.concatenate(stack, 0), 0, Wire.__and__) if bits[1:] else bits[0]

    def _inside(self, x: Number) -> Number:
        """x, far enough from the ring's end for a margin."""
        limit = self._ctx.format.capacity(x.scale).times(_MOST_OF_RING)
        if x.range <= limit:
            return x
        if self._ctx.must_check(proved=False):
            self._ctx.new_faults.append(self._ctx.outside(x, limit))
        return x.but(range=x.range.clip(limit))


def margin_between(ctx: Lowering, x: Number, y: Number) -> Margin | None:
    """For the two operands of the current operation, or None if they compare exactly."""
    constant = next((each for each in ctx.operands if isinstance(each, Constant)), None)
    like = x if x.huge else y
    if is_tolerant(ctx):
        size = constant or min(y, x, key=lambda each: each.wire.size)
        margin = Margin.of(ctx, size, like, *noises(ctx))
        given = [each for each in ctx.operands if own_noise(each).exact]
        return margin.capped(given[0], like) if given and not like.huge else margin
    reals = [each for each in ctx.operands if isinstance(each, Number) and each.scale]
    if not (ctx.ties and ctx.significant_bits < 53 and constant and reals) or reals[0].noise.waived:
        return None
    # numpy compares a float32 with the float32 that is nearest to the constant.
    value = np.where(is_huge(ctx, constant.value, DType.REAL), 0, np.nan_to_num(constant.value))
    ours, theirs = (np.rint(np.ldexp(v, x.scale)) for v in (value, np.float32(value).astype(float)))
    return Margin(ctx, like, abs(ours - theirs)) if np.any(ours != theirs) else None
