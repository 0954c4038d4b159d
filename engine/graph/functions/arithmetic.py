"""Arithmetic. As in numpy, the sum of two booleans is their OR, and their product is their AND."""

from typing import Any

import numpy as np

from engine.graph.dispatch import implements
from engine.graph.dtypes import widest
from engine.graph.ir import DType
from engine.graph.tracer import Tracer, emit, holds_secret, lift, operand_dtype, promote

MAX_EXPONENT = 64


@implements(np.add)
def add(x: Any, y: Any) -> Tracer:
    x, y = promote(x, y)
    return emit("or" if x.dtype == bool else "add", x, y)


@implements(np.multiply)
def multiply(x: Any, y: Any) -> Tracer:
    x, y = promote(x, y)
    return emit("and" if x.dtype == bool else "multiply", x, y)


@implements(np.subtract)
def subtract(x: Any, y: Any) -> Tracer:
    x, y = promote(x, y)
    if x.dtype == bool:
        raise TypeError("booleans cannot be subtracted. Write x ^ y, or x.astype(int) - y")
    return emit("subtract", x, y)


@implements(np.divide)
def divide(x: Any, y: Any) -> Tracer:
    return emit("divide", *promote(x, y, at_least=DType.REAL))


@implements(np.negative)
def negative(x: Tracer) -> Tracer:
    if x.dtype == bool:
        raise TypeError("a boolean has no negative. Write ~x, or -x.astype(int)")
    return emit("negative", x)


@implements(np.positive)
def positive(x: Tracer) -> Tracer:
    if x.dtype == bool:
        raise TypeError("a boolean has no sign. Write x.astype(int)")
    return x


@implements(np.absolute)
def absolute(x: Tracer) -> Tracer:
    return x if x.dtype == bool else emit("maximum", x, negative(x))


@implements(np.square)
def square(x: Tracer) -> Tracer:
    return power(x, 2)


@implements(np.power)
def power(x: Any, exponent: Any) -> Tracer:
    if holds_secret(exponent) or np.ndim(exponent) or exponent not in range(MAX_EXPONENT + 1):
        raise ValueError(
            f"the exponent must be one public whole number from 0 to {MAX_EXPONENT}. "
            "Write 1 / x**2 for x**-2, and take roots of the opened result"
        )
    base = lift(x, widest(DType.INTEGER, operand_dtype(x), operand_dtype(exponent)))
    if exponent == 0:
        return lift(np.ones_like(base))
    result = base
    for bit in f"{int(exponent):b}"[1:]:
        result = multiply(result, result)
        if bit == "1":
            result = multiply(result, base)
    return result
