"""Keeping digits in fixed point, where error is absolute and squares overflow early.

A function that squares or eliminates first scales its data to about `UNIT`. A product of two such
numbers still fits ring 64 with 18 fraction bits, and each has ten more bits than it would near 1.
The scale need not be exact, as long as the very same one is undone at the end. It costs a maximum
and a division. Floating point scales a norm for the same reason (Blue, ACM TOMS 4, 1978).
"""

import math
from typing import Any

import numpy as np

from engine.graph.ir import DType
from engine.graph.tracer import emit, lift
from engine.library.functions.reductions import count, extreme

UNIT = 1024

_TINY = 1e-100
"""An epsilon: in fixed point it counts as one last place."""


def exponent(x: Any) -> Any:
    """The least whole e for which |x| is at most about 2^e."""
    return emit("exponent", lift(x, DType.REAL))


def mantissa(x: Any, bits: int) -> Any:
    """x 2^(bits - exponent(x)), for far less than that would cost."""
    return emit("mantissa", lift(x, DType.REAL), bits=bits)


def ldexp(x: Any, n: Any) -> Any:
    """x 2^n, for a secret n. It is exact but for the bits that fall under the last place."""
    return emit("ldexp", lift(x, DType.REAL), lift(n))


def wide_inner(x: Any, y: Any) -> Any:
    """x @ y.mT. Like a sum it may use the ring's spare bits, and so may each of its terms."""
    batch = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    wide: list[Any] = [lift(v, DType.REAL) for v in (x, y)]
    wide = [v if v.shape[:-2] == batch else np.broadcast_to(v, batch + v.shape[-2:]) for v in wide]
    return emit("wide_inner", *wide)


def largest(x: Any, axis: Any) -> Any:
    return extreme("max", abs(x), axis, keepdims=True, initial=None if count(x, axis) else 0)


def positive(scale: Any) -> Any:
    """Rounded up, so that it can divide, and what it divides comes out no larger than planned."""
    return scale + _TINY + _TINY


def length_scale(x: Any, axis: Any) -> Any:
    """What to divide by, so that the Euclidean length along the axis is at most `UNIT`."""
    return positive(largest(x, axis) * (max(math.sqrt(count(x, axis)), 1) / UNIT))
