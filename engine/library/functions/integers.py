"""What is exact: floor division, rounding and shifts. A result is numpy's, or it is faulty."""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from engine.graph.dispatch import implements
from engine.graph.ir import DType
from engine.graph.tracer import Tracer, emit, fresh, holds_secret, lift, promote

COUNT_BITS = 6
LONGEST_COUNT = (1 << COUNT_BITS) - 1
"""The longest shift and the highest exponent that are carried out bit by bit."""

_LONGEST_PUBLIC_SHIFT = 61
"""Beyond it, the power of two is itself out of range."""


def faulty_where(failed: Any, x: Any) -> Any:
    """Integers x, with a fault wherever `failed` is true. That of 0 // 0 serves."""
    return np.where(failed, floor_divide(0, 0), x)


def count_bits(count: Tracer) -> Iterator[tuple[int, Any]]:
    """Each bit's weight and value, lowest first, for a count held to 0..LONGEST_COUNT."""
    narrow: Any = np.clip(count, 0, LONGEST_COUNT)
    for position in range(COUNT_BITS):
        yield 1 << position, (narrow & (1 << position)) != 0


@implements(np.floor_divide)
def floor_divide(x: Any, y: Any) -> Tracer:
    return emit("floor_divide", *promote(x, y, at_least=DType.INTEGER))


@implements(np.remainder)
def remainder(x: Any, y: Any) -> Tracer:
    return emit("remainder", *promote(x, y, at_least=DType.INTEGER))


@implements(np.divmod)
def divmod_(x: Any, y: Any) -> tuple[Tracer, Tracer]:
    return floor_divide(x, y), remainder(x, y)


@implements(np.fmod)
def fmod(x: Any, y: Any) -> Any:
    """The remainder with the sign of x, where `%` gives that of y."""
    x, y = promote(x, y, at_least=DType.INTEGER)
    size = remainder(abs(x), abs(y))
    return np.where(x < 0, -size, size)


def _shift_operands(x: Any, count: Any) -> tuple[Tracer, Tracer, Any]:
    """Both as integers, and 2^count where that is public and in range."""
    value, places = promote(x, count, at_least=DType.INTEGER)
    if value.type.dtype == DType.REAL:
        raise TypeError("a shift takes no reals. Multiply by a power of two instead")
    if holds_secret(count):
        return value, places, None
    count = np.asarray(count, np.int64)
    if (count < 0).any():
        raise ValueError("a shift cannot be negative")
    return value, places, 1 << count if (count <= _LONGEST_PUBLIC_SHIFT).all() else None


@implements(np.left_shift)
def left_shift(x: Any, count: Any) -> Any:
    x, count, factor = _shift_operands(x, count)
    if factor is not None:
        return x * factor
    failed = (count < 0) | ((count > LONGEST_COUNT) & (x != 0))
    for weight, bit in count_bits(count):
        # Select first: a product that overflows counts even if it is not chosen.
        x = np.where(bit, np.where(bit, x, 0) * (1 << weight), x)
    return faulty_where(failed, x)


@implements(np.right_shift)
def right_shift(x: Any, count: Any) -> Any:
    x, count, divisor = _shift_operands(x, count)
    if divisor is not None:
        return x // divisor
    only_sign = np.where(x < 0, -1, 0)
    for weight, bit in count_bits(count):
        x = np.where(bit, x // (1 << weight), x)
    return faulty_where(count < 0, np.where(count > LONGEST_COUNT, only_sign, x))


@implements(np.floor, given=["floor"])
@implements(np.ceil, given=["ceil"])
@implements(np.trunc, given=["trunc"])
def rounded(mode: str, x: Tracer) -> Tracer:
    return emit("round", x, mode=mode) if x.type.dtype == DType.REAL else x


@implements(np.rint)
def rint(x: Any) -> Tracer:
    return emit("round", x, mode="even") if x.type.dtype == DType.REAL else lift(x, DType.REAL)


@implements(np.round, np.around)
def round_(a: Tracer, decimals: int = 0) -> Any:
    decimals = operator.index(decimals)
    if a.type.dtype == DType.BOOLEAN:
        a = lift(a, DType.REAL)
    unit = 10 ** abs(decimals)
    if decimals < 0:
        # Dividing by the unit would round, and could move a tie.
        units, rest = divmod_(a, unit)
        up = (2 * rest > unit) | ((2 * rest == unit) & (units % 2 == 1))
        return (units + up) * unit
    if a.type.dtype == DType.INTEGER:
        return fresh(a)
    return rint(a * unit) / unit if decimals else rint(a)
