"""Products of many reals, in floating point: mantissas are multiplied and exponents are added.

So no partial product overflows, vanishes or loses its digits. Only the result is rounded to the
last place, and it is a fault if that would leave it too few digits.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from engine.compiler.algebra import Algebra
from engine.compiler.composites.expansion import Arithmetic, composite
from engine.library.faults import faulty
from engine.library.functions.scaling import exponent, ldexp, mantissa
from engine.library.levels import in_pairs, in_spans

_LEVELS = {64: 2, 128: 4, 256: 5}
"""By ring, how often mantissas are multiplied before they are scaled again. Each time doubles the
leading zeros that they may have."""


@composite("product", Algebra.OTHER)
def product(on: Arithmetic, x: Any, axis: int) -> Any:
    return scaled_product(on, np.moveaxis(x, axis, -1), 0)


@composite("running_product", Algebra.OTHER)
def running_product(on: Arithmetic, x: Any, axis: int) -> Any:
    return np.moveaxis(_rounded(on, *_floating(on, np.moveaxis(x, axis, -1), in_spans)), -1, axis)


def scaled_product(on: Arithmetic, factors: Any, shift: Any) -> Any:
    """2^shift times the product along the last axis."""
    mantissas, exponents = _floating(on, factors, in_pairs)
    return _rounded(on, mantissas[..., 0], exponents[..., 0] + shift)


def _floating(on: Arithmetic, x: Any, level: Callable[..., Any]) -> tuple[Any, Any]:
    """m and e, for products that are m 2^e."""
    bits, exponents = on.whole_bits // 2 - 1, np.zeros(x.shape, int)
    for done in range(max((x.shape[-1] - 1).bit_length(), 1)):
        if done % _LEVELS[on.ring] == 0:
            x, exponents = mantissa(x, bits), exponents + exponent(x) - bits
        x = level(x, done, lambda a, b: a * b / 2.0**bits)
        exponents = level(exponents, done, lambda a, b: a + b + bits)
    return x, exponents


def _rounded(on: Arithmetic, mantissas: Any, exponents: Any) -> Any:
    is_tiny = exponent(mantissas) + exponents <= on.tiny_exponent
    return faulty(is_tiny & (mantissas != 0), ldexp(mantissas, exponents), "tiny product")
