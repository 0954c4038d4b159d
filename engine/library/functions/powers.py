"""Powers: by multiplying where the exponent is whole, and otherwise as exp(y log x)."""

import operator
from collections.abc import Callable
from decimal import Context, Decimal
from itertools import accumulate
from typing import Any

import numpy as np

from engine.graph.dispatch import implements
from engine.graph.ir import DType
from engine.graph.tracer import Tracer, emit, holds_secret, lift, promote
from engine.library.functions.elementary import known_as_exp
from engine.library.functions.integers import LONGEST_COUNT, count_bits, faulty_where

MAX_MULTIPLIED = 64
"""The highest public exponent of a real that is worked out by squaring."""


@implements(np.reciprocal)
def reciprocal(x: Tracer) -> Any:
    if x.type.dtype == DType.REAL:
        return 1 / x
    return faulty_where(x == 0, np.where(abs(x) == 1, x, 0))  # numpy rounds it towards 0.


@implements(np.float_power)
def float_power(x: Any, exponent: Any) -> Any:
    return power(lift(x, DType.REAL) if holds_secret(x) else np.asarray(x, float), exponent)


@implements(np.power)
def power(x: Any, exponent: Any) -> Any:
    base, y = promote(x, exponent, at_least=DType.INTEGER)
    is_real = base.type.dtype == DType.REAL
    if not holds_secret(exponent):
        public = np.asarray(exponent, base.dtype)
        if not is_real and (public < 0).any():
            raise ValueError("an integer has no negative powers. Write x.astype(float) ** n")
        if not public.ndim and abs(public) <= MAX_MULTIPLIED and public % 1 == 0:
            # The reciprocal comes first: x^n may vanish or overflow where x^-n does neither.
            return by_squaring(1 / base if public < 0 else base, abs(int(public)))
        if not public.ndim and public == 0.5:
            return np.sqrt(base)
        if is_real:
            return _real_power(base, public)
    if not is_real:
        return _integer_power(base, y)
    if not holds_secret(x) and np.all(np.asarray(x, float) > 0):
        return known_as_exp(emit("power", base, y), y * public_log(np.asarray(x, float)))
    return _real_power(base, y)


def by_squaring(base: Tracer, exponent: int, times: Callable[..., Any] = operator.mul) -> Any:
    """The binary method (Knuth, TAOCP 4.6.3): at most two products for each bit of the exponent."""
    result: Any = base if exponent else np.ones_like(base)
    for bit in f"{exponent:b}"[1:]:
        result = times(times(result, result), base) if bit == "1" else times(result, result)
    return result


def _integer_power(base: Tracer, exponent: Tracer) -> Any:
    """A factor that the exponent does not call for becomes 1 first, so that it cannot overflow."""
    is_long = exponent > LONGEST_COUNT
    failed = (exponent < 0) | (is_long & (abs(base) > 1))
    # For 0, 1 and -1, only the parity of a long exponent matters.
    bits = [bit for _, bit in count_bits(lift(np.where(is_long, 2 + exponent % 2, exponent)))]
    reached = list(accumulate(bits[::-1], operator.or_))[::-1]
    square: Any = base
    result = np.where(bits[0], base, 1)
    for bit, is_needed in zip(bits[1:], reached[1:], strict=True):
        square = np.square(np.where(is_needed, square, 1))
        result = result * np.where(bit, square, 1)
    return faulty_where(failed, result)


def _real_power(x: Tracer, y: Any) -> Any:
    """Its log gives the marks: NaN for x < 0 unless y is whole, and a fault for 0 to y < 0."""
    is_zero, is_one = x == 0, (x == 1) | (y == 0)
    is_whole, is_odd = np.floor(y) == y, y % 2 == 1
    size = np.where(is_zero & ~(y < 0), 1, np.where(is_whole, abs(x), x))
    result: Any = emit("power", *promote(size, y))
    result = np.where(is_odd & (x < 0), -result, result)
    return np.where(is_one, 1, np.where(is_zero & (y > 0), 0, result))


def public_log(x: Any) -> Any:
    """numpy's logarithm differs between processors in its last place, and digests must not."""
    return np.vectorize(lambda v: float(Decimal(float(v)).ln(Context(30))), otypes=[float])(x)
