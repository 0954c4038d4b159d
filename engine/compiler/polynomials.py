"""Chebyshev series on -1 <= u <= 1 at the working scale (Trefethen, Chebfun Guide, chapter 4).

A function is interpolated at Chebyshev points in arbitrary precision, so every machine has the same
coefficients. The last are dropped while their sum, which bounds the error, is below what the format
needs. A short series of n terms costs about n / 2 products, in about log2(n) levels. A long one is
cut into blocks (Paterson and Stockmeyer, 1973), which take fewer products and a level more each.
"""

from collections.abc import Callable
from functools import cache
from itertools import cycle
from math import isqrt
from operator import mul
from typing import Any

from engine.compiler.builder import Wire
from engine.compiler.context import Lowering
from engine.compiler.fixed_point import high_bits, raised
from engine.ring.array import RingArray
from engine.ring.fused import signed_sum

Formula = Callable[..., Any]
"""Takes an mpmath context, and for a function its argument."""

_SPARE_BITS = 3
"""Below a series' accuracy, for the roundings of its steps."""


@cache
def _mpmath() -> Any:
    from mpmath import MPContext  # Most plans never need it.

    context = MPContext()
    context.prec = 448
    return context


def fixed(formula: Formula, scale: int) -> int:
    """A constant, as the nearest integer at this scale."""
    mp = _mpmath()
    return int(mp.nint(mp.ldexp(formula(mp), scale)))


def nearest_float(formula: Formula) -> float:
    return float(formula(_mpmath()))


def accuracy_bits(ctx: Lowering) -> int:
    """Enough for the last place of a small result, and for the leading digits of a large one."""
    least = {64: 24, 128: 30, 256: 62}[ctx.format.ring]
    return min(max(ctx.format.fraction_bits + 5, least), ctx.working_bits - 3)


@cache
def series(function: Formula, bits: int, scale: int, *arguments: Any) -> tuple[int, ...]:
    """Coefficients for function(mp, u, *arguments) on -1 <= u <= 1, right to 2^-bits."""
    mp, count = _mpmath(), 64 if bits < 40 else 128
    while len(terms := _interpolate(function, count, bits, arguments)) > count * 7 // 8:
        count *= 2
    return tuple(int(mp.nint(mp.ldexp(term, scale))) for term in terms)


def _interpolate(function: Formula, count: int, bits: int, arguments: tuple[Any, ...]) -> list[Any]:
    mp = _mpmath()
    cosines = [mp.cospi(mp.mpf(step) / (2 * count)) for step in range(4 * count)]
    nodes = range(1, 2 * count, 2)
    values = [function(mp, cosines[node], *arguments) for node in nodes]
    terms = [
        mp.fdot(values, [cosines[degree * node % (4 * count)] for node in nodes]) * 2 / count
        for degree in range(count)
    ]
    terms[0] /= 2
    dropped = 0
    while (dropped := dropped + abs(terms[-1])) < mp.ldexp(1, -bits):
        terms.pop()
    return terms


def approximate(
    ctx: Lowering,
    function: Formula,
    u: Wire,
    *arguments: Any,
    exact_at: int | None = None,
    finest: bool = False,
) -> Wire:
    """function(u), below 2 in magnitude, for -1 <= u <= 1. Both are at the working scale.

    In the wide ring the series is moved to meet the function at `exact_at`, which is -1 or 0. So
    log(1) is 0, and not a last place beside it. `finest` is for a result whose error will grow.
    """
    bits = ctx.working_bits - 2 if finest else accuracy_bits(ctx)
    total = sum_series(ctx, function, u, *arguments, bits=bits, exact_at=exact_at)
    return ctx.builder.truncate(total, ctx.working_bits)


def sum_series(
    ctx: Lowering,
    function: Formula,
    u: Wire,
    *arguments: Any,
    bits: int,
    exact_at: int | None = None,
) -> Wire:
    """The same at twice that scale, before its truncation, and right to 2^-bits.

    Its steps are taken in the narrowest ring that keeps those bits.
    """
    ring, is_wide = u.width, ctx.format.is_wide
    scale = ctx.working_bits if is_wide else min(bits + _SPARE_BITS, ctx.working_bits)
    if ctx.working_bits - scale < 2:
        scale = ctx.working_bits
    coefficients = list(series(function, bits, scale, *arguments))
    if exact_at is not None and is_wide:
        values = cycle((1, -1) if exact_at else (1, 0, -1, 0))  # of the polynomials there
        right = fixed(lambda mp: function(mp, mp.mpf(exact_at), *arguments), scale)
        coefficients[0] += right - sum(map(mul, coefficients, values))
    degree = len(coefficients) - 1
    blocks = 2 if is_wide else max(2, isqrt(degree - 2) if degree > 2 else 0)
    if not (dropped := ctx.working_bits - scale):
        return _clenshaw(u, coefficients, scale, blocks)
    narrow = high_bits(u, dropped).narrow(ring - 2 * dropped) + 1
    return raised(_clenshaw(narrow, coefficients, scale, blocks), ring)


def _clenshaw(u: Wire, coefficients: list[int], scale: int, count: int) -> Wire:
    """The series is the sum of B(j) T(j k), for `count` blocks B with the terms up to T(k).

    T(a + b) = 2 T(a) T(b) - T(a - b) gives those terms in logarithmic depth, and the blocks' sum
    by Clenshaw's recurrence.
    """
    builder, degree = u.builder, len(coefficients) - 1
    size = -(-degree // count)
    terms = [builder.integer(1 << scale, u.width), builder.truncate(u, 0)]
    for k in range(2, size + 1):
        doubled = builder.truncate(terms[k // 2] * terms[k - k // 2], scale - 1)
        terms.append(doubled - terms[k % 2])

    def weighted(weights: list[int]) -> Wire:
        def combination(*parts: RingArray) -> RingArray:
            return signed_sum(
                [part * weight for part, weight in zip(parts, weights[1:], strict=True)]
            )

        constant = builder.integer(weights[0] << scale, u.width)
        varying = terms[1 : len(weights)]
        if not varying:
            return constant
        return constant + builder.local("weigh", combination, varying, (*weights,))

    left, sums = list(coefficients), list[Wire]()
    for start in reversed(range(0, max(degree, 1), size or 1)):
        block, left = left[start + 1 :], left[: start + 1]
        if start:
            for step, coefficient in enumerate(block, 1):
                left[start - step] -= coefficient
        total = weighted([0, *(2 * x for x in block)] if start else [left[0], *block])
        if len(sums) > 1:
            total -= sums[-2] << scale
        if sums:
            product = terms[size] * sums[-1]
            total = builder.add_to_product(product << 1 if start else product, total)
        if start:
            sums.append(builder.truncate(total, scale))
    return total
