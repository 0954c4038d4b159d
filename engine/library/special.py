"""Special functions, as in scipy.special. Each works on secrets and on plain arrays.

Where scipy gives an infinity, as at logit(0), a secret is faulty.
"""

import math
from typing import Any

import numpy as np

from engine.graph.tracer import apply
from engine.library.layers import as_reals
from engine.library.ties import exact

# Written out, since a maths library's last place must not reach a digest.
_LOG_PI, _LOG_ROOT_OF_2_PI = 1.1447298858494002, 0.9189385332046728

_GUESS = (0.010328, 0.802853, 2.515517), (0.001308, 0.189269, 1.432788, 1.0)
"""Abramowitz and Stegun, 26.2.23. It errs by less than half of `_LONGEST_STEP`."""
_LONGEST_STEP = 2.0**-10

_SHIFT = 8
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798)
_STIRLING = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]


def erfc(x: Any) -> Any:
    """1 - erf(x). The tail keeps its digits, down to the last place."""
    return apply("erfc", as_reals(x))


def erf(x: Any) -> Any:
    """To within 4 last places."""
    return 1 - erfc(x)


def ndtr(x: Any) -> Any:
    """The normal distribution function. The lower tail keeps its digits, as erfc's does."""
    return erfc(as_reals(x) * -math.sqrt(0.5)) / 2


def logit(p: Any) -> Any:
    """0 and 1 are faults, and beyond them is NaN."""
    p = as_reals(p)
    return np.log(p) - np.log(1 - p)


def ndtri(p: Any) -> Any:
    """The inverse of ndtr. 0 and 1 are faults, and beyond them is NaN."""
    p = as_reals(p)
    is_lower = p < 0.5
    tail = np.where(is_lower, p, 1 - p)
    # The clips keep a faulty element from overflowing a product, which would spoil the others.
    t = np.clip(np.sqrt(-2 * np.log(tail)), 1, 39)
    x = np.clip(t - _horner(_GUESS[0], t) / _horner(_GUESS[1], t), -1, 39)
    for _ in range(2):  # Each trebles the digits.
        density = np.exp(x * x * -0.5 - _LOG_ROOT_OF_2_PI)
        step = np.clip((ndtr(-x) - tail) / density, -_LONGEST_STEP, _LONGEST_STEP)
        x = x + step + x * step * step / 2
    return np.where(is_lower, -x, x)


def gammaln(x: Any) -> Any:
    """The logarithm of the magnitude of Γ(x). 0 and the negative whole numbers are faults."""
    x = as_reals(x)
    is_negative = exact(x) < 0
    direct = _of_positive(np.where(is_negative, 1 - x, x))
    # Γ(x) Γ(1 - x) = π / sin(π x). The clip makes the sine exactly 0 at a pole, and only there.
    gap = np.minimum(abs(np.where(is_negative, x - np.rint(x), 0.5)), 1)
    sine = np.clip(np.sin(gap * np.pi), gap, 4 * gap)
    return np.where(is_negative, _LOG_PI - np.log(sine) - direct, direct)


def _of_positive(x: Any) -> Any:
    """Stirling's series. A small x is first moved up, by Γ(x + 1) = x Γ(x)."""
    is_small = x < _SHIFT
    y = np.maximum(np.where(is_small, x + _SHIFT, x), _SHIFT - 1)
    inverse = 1 / y
    series = inverse * _horner(_STIRLING[::-1], inverse * inverse)
    stirling = (y - 0.5) * (np.log(y) - 1) + (_LOG_ROOT_OF_2_PI - 0.5) + series
    # x has a logarithm of its own, since a product would round away the digits of a tiny one.
    s, half = np.clip(x, -1, _SHIFT + 1), _SHIFT // 2
    factors = [s, s + half, *((s + k) * (s + (_SHIFT - k)) for k in range(1, half))]
    return stirling - np.where(is_small, np.sum(np.log(np.stack(factors)), 0), 0)


def _horner(coefficients: Any, x: Any) -> Any:
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total
