"""Linear systems and determinants. Nobody may learn that a matrix is singular, so that is a fault.

Rows and columns are scaled by powers of two, as in LAPACK's DGEEQUB, which loses nothing. At the
unit a number has 117 bits in ring 256, 56 in ring 128 and 28 in ring 64, under the defaults. So
in ring 256 even the normal equations, which square the condition number, resolve all that float64
data can hold. Further passes solve for what the solution leaves unexplained, measured on the
caller's own numbers: iterative refinement.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from engine.compiler.composites.champions import peak
from engine.compiler.composites.elimination import Elimination
from engine.compiler.composites.expansion import (
    FLOAT_ROUNDING,
    Arithmetic,
    composite,
    guarded,
    without_nan,
)
from engine.compiler.composites.products import scaled_product
from engine.graph.loops import scan
from engine.library.faults import faulty
from engine.library.functions.scaling import exponent, ldexp, mantissa, wide_inner
from engine.library.normalising import norm

_MATRIX = (-2, -1)

_PASSES = {64: 3, 128: 2, 256: 1}
"""For a square system, by ring."""
_NORMAL_PASSES = {64: 3, 128: 3, 256: 2}

_TELLING_BITS = 10
"""An entry that is within so many bits of its column's largest is no rounding noise."""


class _Equilibrated:
    """a 2^(rows + columns) peaks near the unit in every row and column."""

    def __init__(self, on: Arithmetic, a: Any) -> None:
        a, self.nan = without_nan(a, _MATRIX)
        exponents = exponent(a)
        self.columns = -peak(exponents, -2)
        self.rows = on.unit_bits - peak(exponents + self.columns, -1)
        shifts = self.rows + self.columns
        noise = ldexp(1.0, shifts - on.fraction_bits) + _at_least_0(on, on.unit * FLOAT_ROUNDING)
        self.eliminated = Elimination(on, guarded("ldexp", a, shifts), noise)

    def guess(self, b: Any) -> Any:
        x, shift = self.eliminated.solve(b, self.rows)
        return ldexp(x, shift + self.columns.mT)


def _at_least_0(on: Arithmetic, constant: float) -> float:
    """Noise under the last place is counted already."""
    return constant if constant >= on.last_place else 0.0


def _refined(a: Any, b: Any, guess: Callable[[Any], Any], passes: int) -> Any:
    if passes == 1:
        return guess(b)

    def refine(x: Any, _: None) -> tuple[Any, None]:
        return x + guess(b - wide_inner(a, x.mT)), None

    start = np.zeros((*b.shape[:-2], a.shape[-1], b.shape[-1]))
    return scan(refine, start, length=passes)[0]


def _solved(on: Arithmetic, system: _Equilibrated, a: Any, b: Any) -> Any:
    (a, _), (b, nan) = without_nan(a, ()), without_nan(b, -2)
    system.eliminated.inverse  # noqa: B018  It is made once, outside the loop.
    x = _refined(a, b, system.guess, _PASSES[on.ring]) + system.nan
    return faulty(~system.eliminated.is_regular, x, "singular") + nan


@composite("solve")
def solve(on: Arithmetic, a: Any, b: Any) -> Any:
    return _solved(on, _Equilibrated(on, a), a, b)


@composite("inverse")
def inverse(on: Arithmetic, a: Any) -> Any:
    system, identity = _Equilibrated(on, a), np.eye(a.shape[-1], dtype=bool)
    scaled, common = system.eliminated.inverse
    if _PASSES[on.ring] == 1:
        x = ldexp(scaled, common + system.columns.mT + system.rows.mT) + system.nan
        x = faulty(~system.eliminated.is_regular, x, "singular")
    else:
        x = _solved(on, system, a, np.zeros_like(a) + identity)
    # Standard errors come from the diagonal, and a solution mostly from each column's peak.
    exponents = exponent(scaled)
    tells = exponents + identity * (_TELLING_BITS - 1) >= peak(exponents, -2)
    is_tiny = exponents + common + system.columns.mT + system.rows.mT <= on.tiny_exponent
    return faulty(tells & is_tiny & system.eliminated.is_regular, x, "tiny inverse")


@composite("least_squares")
def least_squares(on: Arithmetic, a: Any, b: Any) -> tuple[Any, Any]:
    """With fewer equations than unknowns, the shortest solution. The rank comes with it."""
    (a, nan), (b, nan_in_b) = without_nan(a, _MATRIX), without_nan(b, 0)
    is_tall = a.shape[0] >= a.shape[1]
    tall = a if is_tall else a.T
    shifts, of_b = (on.unit_bits - exponent(norm(x, 0)) for x in (tall, b))
    scaled = ldexp(tall, shifts)
    # How far rounding may have moved a column. None is longer than the unit.
    bits = math.ceil(math.log2(len(tall)) / 2) - on.fraction_bits
    blur = ldexp(1.0, np.minimum(shifts + bits, on.unit_bits))
    blur = blur + _at_least_0(on, 2 * on.unit * FLOAT_ROUNDING)
    gram = scaled.T @ scaled / on.unit
    normal = Elimination(on, gram, blur.T * blur / on.unit, semidefinite=True)
    normal.inverse  # noqa: B018  It is made once, outside the loop.

    def guess(unexplained: Any) -> Any:
        if is_tall:
            x, shift = normal.solve(scaled.T @ ldexp(unexplained, of_b), -of_b)
            return ldexp(x, shift + shifts.T - on.unit_bits)
        x, shift = normal.solve(unexplained, shifts.T)
        return ldexp(wide_inner(scaled, x.T), shift - on.unit_bits)

    x = _refined(a, b, guess, _NORMAL_PASSES[on.ring]) + nan
    return faulty(~normal.is_regular, x, "dependent") + nan_in_b, normal.rank


@composite("determinant")
def determinant(on: Arithmetic, a: Any) -> Any:
    system = _Equilibrated(on, a)
    eliminated, shift = system.eliminated, np.sum(system.rows + system.columns.mT, _MATRIX)
    factors = np.where(eliminated.is_regular, eliminated.pivots, 0)[..., 0]
    product = scaled_product(on, factors, -shift)
    return np.where(eliminated.is_odd, -product, product) + system.nan[..., 0, 0]


@composite("log_determinant")
def log_determinant(on: Arithmetic, a: Any) -> tuple[Any, Any]:
    system = _Equilibrated(on, a)
    eliminated, shift = system.eliminated, np.sum(system.rows + system.columns.mT, _MATRIX)
    is_regular, nan = eliminated.is_regular[..., 0, 0], system.nan[..., 0, 0]
    flips = eliminated.is_odd + np.sum(eliminated.pivots < 0, _MATRIX)
    # Mantissas, so that the large logarithms of the scales cancel as integers.
    exponents = exponent(eliminated.pivots)
    logarithms = np.log(abs(mantissa(eliminated.pivots, 1)))
    doublings = np.sum(exponents - 1, _MATRIX) - shift
    logarithm = np.sum(logarithms, _MATRIX) + doublings * math.log(2) + nan
    sign = np.where(is_regular, 1.0 - 2 * (flips % 2), 0) + nan
    return sign, faulty(~is_regular, logarithm, "singular")
