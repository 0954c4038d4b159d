"""Division by a value that is not a constant: normalise the divisor, and invert it by Goldschmidt's
iteration, after Catrina and Saxena, "Secure Computation with Fixed-Point Numbers" (2010).

With L the bit length of b, m = b / 2^L has a magnitude from 1/2 to 1. Then a / b is
(a / 2^L) * (1 / m). The shift by the secret L is a product with powers of two, looked up by
`measure`. Nothing is opened. Any b but 0 will do, if the quotient is in range.

The error is at most 2 last places, or 2^-26 of the result in ring 64, 2^-54 in ring 128 and 2^-79
in ring 256. Each b costs one `measure` and the products of `reciprocal`, and each quotient a few
more products.
"""

from fractions import Fraction
from functools import reduce
from itertools import pairwise
from operator import mul

import numpy as np

from engine.compiler.algebra import Algebra
from engine.compiler.builder import Wire
from engine.compiler.context import Lowering
from engine.compiler.fixed_point import GUARD_BITS, as_finite, as_number, shift_right, too_large
from engine.compiler.infinities import OnHuge
from engine.compiler.interval import Interval
from engine.compiler.lowering import Lowers
from engine.compiler.number import Constant, Number, Operand
from engine.compiler.products import inverse_of, times_constant
from engine.graph.ir import Node


def _length_width(ctx: Lowering) -> int:
    """Bit lengths are shared in a ring just wide enough to compare them."""
    return 10 if ctx.format.is_wide else 9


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
    negative, (length, is_short, *_) = _measure_divisor(ctx, b, shift)
    if ctx.must_check(proved=0 not in b.range):
        by_zero = is_short.along(len(b.shape), 0) & ~negative
        ctx.new_faults.append(by_zero)
        if 0 in a.range and not ctx.trusting:  # Without checks, 0 / 0 breaks the promise.
            ctx.new_nan = by_zero & builder.is_zero(a.wire, a.range.width)
    derived = _quotient_range(a.range, b.range, shift)
    bits = ctx.format.whole_bits + scale + 2
    if ctx.must_check(proved=derived.bound <= 1 << bits):
        _, (dividend,) = look_up(ctx, a, [list(range(a.range.width))])
        allowed = _from_digits(ctx, length) + (bits - 1 - shift)
        too_long = builder.sign(allowed - _from_digits(ctx, dividend), _length_width(ctx))
        if shift >= bits:  # Then even the length of 0 may be too long.
            too_long &= ~builder.is_zero(a.wire, a.range.width)
        ctx.new_faults.append(too_long)
    limit = Interval.within((1 << bits) + (1 << bits - 20))
    return a.holding(approximate_quotient(ctx, a, b, scale), derived.clip(limit), scale)


def approximate_quotient(ctx: Lowering, a: Number, b: Number, scale: int) -> Wire:
    """a / b at this scale, with no check that it fits or that b is not 0."""
    builder, working, shift = ctx.builder, ctx.working_bits, scale + b.scale - a.scale
    negative, (_, _, *digits) = _measure_divisor(ctx, b, shift)
    left_factor, *right_factors = (power_of_two(ctx, bits) for bits in digits)
    longest, capacity = max(b.range.width - 1, shift), ctx.format.capacity(0)
    normal = reduce(mul, [left_factor, *right_factors], b.wire)
    if longest > working:
        # For the longest divisors the product fills the ring's capacity, on either side of 0.
        bounded = b.holding(normal, Interval.within(1 << longest))
        mantissa = shift_right(ctx, bounded, longest - working)
    else:
        mantissa = normal << working - longest
    shifted = a.holding(builder.truncate(a.wire * left_factor, 0), capacity)
    for factor, bits in zip(right_factors, _right_shifts(ctx, b, shift), strict=True):
        shifted = a.holding(wide_product(ctx, shifted, factor, bits), capacity)
    inverse = reciprocal(ctx, mantissa, negative if b.range.low < 0 else None)
    return wide_product(ctx, shifted, inverse, working)


def _right_shifts(ctx: Lowering, b: Number, shift: int) -> list[int]:
    working, longest = ctx.working_bits, b.range.width - 1
    return [min(working, longest - start) for start in range(shift, longest, working)]


def _measure_divisor(ctx: Lowering, b: Number, shift: int) -> tuple[Wire, list[Wire]]:
    """b's sign, then the digits of L, of [L = 0], and of the exponents that make 2^(shift - L).

    That is a left shift, then right shifts up to the working scale, each as a factor over 2^bits.
    """
    working, lengths = ctx.working_bits, range(b.range.width)
    tables = [list(lengths), [int(n == 0) for n in lengths], [max(shift - n, 0) for n in lengths]]
    for step, bits in enumerate(_right_shifts(ctx, b, shift)):
        tables.append([bits - min(max(n - shift - step * working, 0), bits) for n in lengths])
    return look_up(ctx, b, tables)


def look_up(ctx: Lowering, x: Number, tables: list[list[int]]) -> tuple[Wire, list[Wire]]:
    """x's sign, and the binary digits of each table's entry for x's bit length."""
    digits = [_binary_digits(table) for table in tables]
    found = ctx.builder.measure(x.wire, x.range.width, sum(digits, ()))
    ends = np.cumsum([1, *map(len, digits)]).tolist()
    axis = len(x.shape)
    return found.along(axis, 0), [found.along(axis, slice(*e)) for e in pairwise(ends)]


def _binary_digits(values: list[int]) -> tuple[tuple[int, ...], ...]:
    """The table with which `measure` looks up values[length], lowest bit first."""
    return tuple(
        tuple(length for length, value in enumerate(values) if value >> digit & 1)
        for digit in range(max(values).bit_length())
    )


def _from_digits(ctx: Lowering, digits: Wire) -> Wire:
    powers = [1 << digit for digit in range(digits.shape[-1])]
    return ctx.builder.weigh(digits, powers, _length_width(ctx))


def power_of_two(ctx: Lowering, digits: Wire, times: Wire | None = None) -> Wire:
    """2 to the power whose binary digits lie along the last axis, times 1 or what is given.

    The wide ring has more digits and is bound by rounds, so it multiplies halves side by side.
    """
    builder, axis = ctx.builder, len(digits.shape) - 1
    one = builder.integer(1, ctx.format.ring)

    def raised(power: Wire, places: range) -> Wire:
        if ctx.format.is_wide and len(places) > 2:
            half = len(places) // 2
            return builder.truncate(raised(power, places[:half]) * raised(one, places[half:]), 0)
        for place in places:
            power = builder.where(digits.along(axis, place), power << (1 << place), power)
        return power

    return raised(times or one, range(digits.shape[axis]))


def wide_product(ctx: Lowering, x: Number, factor: Wire, bits: int) -> Wire:
    """x * factor / 2^bits, for a factor up to 2^(bits + 1), even where x * factor does not fit."""
    builder = ctx.builder
    if x.range.bound << bits + 1 <= 1 << ctx.format.ring - 3:
        return builder.truncate(x.wire * factor, bits)
    high = shift_right(ctx, x, bits)
    low = x.wire - (high << bits)
    return builder.truncate(high * factor, 0) + builder.truncate(low * factor, bits)


def reciprocal(ctx: Lowering, mantissa: Wire, negative: Wire | None = None) -> Wire:
    """1 / m at the working scale, for 1/2 <= |m| <= 1. The line 2.9142 - 2 m is right to 3.5 bits.
    With e = 1 - m y, each step y (1 + e) squares the error e, for two products side by side."""
    builder, working = ctx.builder, ctx.working_bits
    mantissa = builder.truncate(mantissa, 0)
    if ctx.format.is_wide:
        return _centred_reciprocal(ctx, mantissa, negative)
    start = builder.integer(round(Fraction(29142, 10000) * 2**working), ctx.format.ring)
    start = start if negative is None else builder.where(negative, -start, start)
    guess = start - (mantissa << 1)
    error = (1 << working) - builder.truncate(mantissa * guess, working)
    for _ in range(3 if working < 32 else 4):
        guess += builder.truncate(guess * error, working)
        error = builder.truncate(error * error, working)
    return guess


def _centred_reciprocal(ctx: Lowering, d: Wire, negative: Wire | None) -> Wire:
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
        if negative is not None and not step:
            sum_of_ends = builder.where(negative, -sum_of_ends, sum_of_ends)
        factor = sum_of_ends - d
        result = builder.truncate(result * factor, shift - (step == len(steps) - 1))
        d = builder.truncate(d * factor, shift)
    return result


def _quotient_range(a: Interval, b: Interval, shift: int) -> Interval:
    """Of a * 2^shift / b wherever b is not 0, widened by the error."""
    divisors = {end for end in (b.low, b.high, -1, 1) if end and end in b} or {1}
    exact = Interval.spanning(*(Fraction(n << shift, d) for n in (a.low, a.high) for d in divisors))
    return exact + Interval.within((exact.bound >> 24) + (2 << GUARD_BITS))
