"""Division by a value that is not a constant: normalise the divisor, and invert it by Goldschmidt's
iteration, after Catrina and Saxena, "Secure Computation with Fixed-Point Numbers" (2010).

With L the bit length of b, m = |b| / 2^L lies from 1/2 to 1. Then a / b is (a / ±2^L) * (1 / m).
The shift by the secret L is a product with powers of two, which L chooses; see `choices`. Nothing
is opened. Any b but 0 will do, if the quotient is in range.

The error is at most 2 last places, or 2^-26 of the result in ring 64, 2^-54 in ring 128 and 2^-79
in ring 256. Each b costs one `measure`, two powers and the products of `reciprocal`, and each
quotient a few more products.
"""

from collections.abc import Sequence
from fractions import Fraction
from functools import reduce
from operator import add

import numpy as np

from engine.compiler.algebra import Algebra
from engine.compiler.builder import Wire
from engine.compiler.choices import Choice, length_of
from engine.compiler.context import Lowering
from engine.compiler.fixed_point import GUARD_BITS, as_finite, as_number, shift_right, too_large
from engine.compiler.infinities import OnHuge
from engine.compiler.interval import Interval
from engine.compiler.lowering import Lowers
from engine.compiler.number import Constant, Number, Operand
from engine.compiler.products import inverse_of, times_constant
from engine.graph.ir import Node

_START = (Fraction(5, 2), Fraction(-1947596, 10**6), Fraction(1334962, 10**6))
_START_ERROR = Fraction(110, 10**4)
"""A parabola in m - 3/4, highest coefficient first, is within this share of 1 / m. The first has
few bits, since a square leaves room for no more."""


def _by_constant(left: Operand, right: Operand) -> bool:
    return isinstance(right, Constant)


@Lowers(
    "divide", algebra=Algebra.QUOTIENT, linear=_by_constant, aligns=False, huge=OnHuge(power=-1)
)
def divide(ctx: Lowering, node: Node, left: Operand, right: Operand) -> Number:
    if isinstance(right, Constant) and right.value.all():
        if np.isinf(right.value).any():
            raise too_large(ctx, right.line, np.inf)
        return times_constant(ctx, as_number(ctx, left), inverse_of(right.value, right.line))
    a, b = as_finite(ctx, left), as_finite(ctx, right)
    builder = ctx.builder
    scale = max(ctx.format.fraction_bits + GUARD_BITS, a.scale - b.scale)  # A low word is finer.
    shift = scale + b.scale - a.scale  # On the integers, the quotient is a * 2^shift / b.
    derived = _quotient_range(a.range, b.range, shift)
    bits = ctx.format.whole_bits + scale + 1  # Every quotient in range passes, and none twice that.
    limit, is_guarded = Interval.within((1 << bits) + (1 << bits - 20)), "guarded" in node.attrs
    if ctx.must_check(proved=is_guarded or 0 not in b.range):
        length = length_of(b)
        by_zero = length.bit([n == 0 for n in length.entries]) & ~length.negative
        ctx.new_faults.append(by_zero)
        if 0 in a.range and not ctx.trusting:  # Without checks, 0 / 0 breaks the promise.
            ctx.new_nan = by_zero & builder.is_zero(a.wire, a.range.width)
    if derived.bound <= 2 << bits:
        limit = derived
    if ctx.must_check(proved=is_guarded or derived <= limit):
        ctx.new_faults.append(_is_longer(ctx, a, b, bits - 1 - shift))
    wire = approximate_quotient(ctx, a, b, scale, node.attrs.get("finest", False))
    return a.holding(wire, derived.clip(limit), scale)


def _is_longer(ctx: Lowering, a: Number, b: Number, by: int) -> Wire:
    """Whether a is not 0, and its bit length exceeds b's by more than so much."""
    builder, length, longest = ctx.builder, length_of(b), a.range.width - 1
    allowed = [min(n + by, longest) for n in length.entries]
    if a.range.low == a.range.high:
        own = max(a.range.low, ~a.range.low).bit_length()
        return length.bit([a.range.low != 0 and own > n for n in allowed])
    width = longest + 2
    ring = max(width, b.range.width)
    end = length.power([None if n < 0 else n for n in allowed], ring)
    x = a.wire.narrow(ring)
    outside = ~(builder.sign(x - end, width) + builder.sign(x + end, width))
    return outside & ~builder.is_zero(a.wire, a.range.width) if by < 0 else outside


def approximate_quotient(
    ctx: Lowering, a: Number, b: Number, scale: int, finest: bool = False
) -> Wire:
    """a / b at this scale, with no check that it fits or that b is not 0."""
    working, longest, shift = ctx.working_bits, b.range.width - 1, scale + b.scale - a.scale
    factor = _shifting(ctx, b, -1, longest)
    # For the longest divisors the product fills the ring's capacity.
    normal = b.holding(b.wire * factor, Interval(0, 1 << longest))
    excess = longest - working
    mantissa = shift_right(ctx, normal, excess) if excess > 0 else normal.wire << -excess
    size = _quotient_range(a.range, b.range, shift).clip(ctx.format.capacity(0))
    shifted = a.holding(_shifted(ctx, a, b, shift), size)
    return wide_product(ctx, shifted, reciprocal(ctx, mantissa, finest), working)


def _shifting(ctx: Lowering, b: Number, start: int, end: int) -> Wire:
    """2^(end - L) with b's sign, if b's length L is above `start` and at most `end`. Else 0."""
    length = length_of(b)
    exponents = [end - n if start < n <= end else None for n in length.entries]
    return length.power(exponents, ctx.format.ring, signed=b.range.low < 0)


def _shifted(ctx: Lowering, a: Number, b: Number, shift: int) -> Wire:
    """a 2^(shift - L) with b's sign, where b's length L may call for a shift either way.

    Each stretch of right shifts has a factor, which is 0 for the other lengths. It multiplies the
    bits of a that no shift in the stretch drops, and apart from them those that some do.
    """
    builder, working, longest = ctx.builder, ctx.working_bits, b.range.width - 1
    factor = _shifting(ctx, b, -1, longest)
    if shift >= longest:
        return builder.truncate(a.wire * factor, 0) << shift - longest
    if a.range.bound << longest <= 1 << ctx.format.ring - 3:
        return builder.truncate(a.wire * factor, longest - shift)
    left = _shifting(ctx, b, -1, shift)
    whole, fractions, most = [a.wire * left], [], min(working, longest - shift)
    for start in range(shift, longest, working):
        bits = min(working, longest - start)
        if start == shift and bits == longest - shift:
            stretch = factor - (left << bits)
        else:
            stretch = _shifting(ctx, b, start, start + bits)
        high = a.holding(shift_right(ctx, a, bits), a.range.times(Fraction(1, 1 << bits)))
        whole.append(high.wire * stretch)
        fractions.append((a.wire - (high.wire << bits) << most - bits) * stretch)
        a = high
    return builder.truncate(reduce(add, whole), 0) + builder.truncate(reduce(add, fractions), most)


def wide_product(ctx: Lowering, x: Number, factor: Wire, bits: int) -> Wire:
    """x * factor / 2^bits, for a factor up to 2^(bits + 1), even where x * factor does not fit."""
    builder = ctx.builder
    if x.range.bound << bits + 1 <= 1 << ctx.format.ring - 3:
        return builder.truncate(x.wire * factor, bits)
    high = shift_right(ctx, x, bits)
    low = x.wire - (high << bits)
    return builder.truncate(high * factor, 0) + builder.truncate(low * factor, bits)


def chosen_product(
    ctx: Lowering, choice: Choice, exponents: Sequence[int | None], factor: Wire
) -> Wire:
    """The chosen power of two times a factor up to 2, which is at the working scale."""
    builder, working, ring = ctx.builder, ctx.working_bits, ctx.format.ring
    small = [None if e is None or e > working else e for e in exponents]
    wire = builder.truncate(choice.power(small, ring) * factor, working)
    if small == list(exponents):
        return wire
    large = [None if e is None or e <= working else e - working for e in exponents]
    return wire + builder.truncate(choice.power(large, ring) * factor, 0)


def reciprocal(ctx: Lowering, mantissa: Wire, finest: bool = False) -> Wire:
    """1 / m at the working scale, for 1/2 <= m <= 1.

    While d = m y is within e of 1, the factor 2 + e²/2 - d takes it to within about e²/2. So from
    the parabola's 6.5 bits, two steps give 29 and three give 58, for two products side by side.
    In the wide ring, the `finest` takes four, for 117.
    """
    builder, working = ctx.builder, ctx.working_bits
    mantissa = builder.truncate(mantissa, 0)
    if ctx.format.is_wide and not finest:
        return _centred_reciprocal(ctx, mantissa)
    (curve, slope, height), x = _START, mantissa - (3 << working - 2)
    doubled = x * (x * int(2 * curve) + round(slope * (2 << working)))
    guess = builder.truncate(doubled, working + 1) + round(height * (1 << working))
    d, error = builder.truncate(mantissa * guess, working), _START_ERROR
    for _ in range(working.bit_length() - 3):
        factor = round((2 + error**2 / 2) * (1 << working)) - d
        guess, d = (builder.truncate(each * factor, working) for each in (guess, d))
        error = error**2 / 2 * (1 + error)
    return guess


def _centred_reciprocal(ctx: Lowering, d: Wire) -> Wire:
    """79 bits in the rounds in which the plain iteration finds 56.

    For d from low to high, the factor low + high - d leaves the least spread in the product, and
    so gains a bit more at each step. d then tends to a known constant, which the first factor of
    the result takes out, exactly so at both ends. A step doubles d where that keeps it at most 1.
    """
    builder, working = ctx.builder, ctx.working_bits
    low, high, steps = Fraction(1, 2), Fraction(1), []
    for _ in range(5):
        total = low + high
        doubles = total**2 <= 2
        steps.append((builder.integer(round(total * 2**working), d.width), working - doubles))
        low, high = low * high * 2**doubles, total**2 / 4 * 2**doubles
    # It is half the result until the last step, so that no product leaves the ring.
    result = builder.integer(round(2**working / (2 * low)), d.width)
    for step, (sum_of_ends, shift) in enumerate(steps):
        factor = sum_of_ends - d
        result = builder.truncate(result * factor, shift - (step == len(steps) - 1))
        d = builder.truncate(d * factor, shift)
    return result


def _quotient_range(a: Interval, b: Interval, shift: int) -> Interval:
    """Of a * 2^shift / b wherever b is not 0, widened by the error."""
    divisors = {end for end in (b.low, b.high, -1, 1) if end and end in b} or {1}
    exact = Interval.spanning(*(Fraction(n << shift, d) for n in (a.low, a.high) for d in divisors))
    return exact + Interval.within((exact.bound >> 24) + (2 << GUARD_BITS))
