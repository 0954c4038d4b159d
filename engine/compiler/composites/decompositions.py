"""eigh, qr, svd and pinv. A matrix is scaled by a power of two, and `orthogonal` does the work.

The number of sweeps is public. What is left off the diagonal is measured in secret, and too much
is a fault. The right singular vectors are the eigenvectors of AᵀA, which has about twice the bits
that a result needs. QR of A V then gives the values, and a U that is orthogonal at any rank.
"""

import math
from typing import Any

import numpy as np

from engine.compiler.composites.expansion import Arithmetic, composite, guarded, without_nan
from engine.compiler.composites.orthogonal import NEGLIGIBLE, Scales, diagonalised, triangulated
from engine.graph.matrices import points_down
from engine.library.faults import faulty
from engine.library.functions.scaling import exponent, ldexp
from engine.library.normalising import norm

_MATRIX = (-2, -1)

_BITS = {64: 18, 128: 26, 256: 53}
"""By ring, how many bits of a matrix's length its factors must explain."""

_TELLING = 2.0**-8
"""A singular value that is inverted must outweigh the rest of its row of R by so much."""


def _scaled(scales: Scales, a: Any, axes: Any) -> tuple[Any, Any]:
    """a 2^shift, whose length along the axes is just under the matrix's scale, and the shift."""
    shift = scales.matrix_bits - exponent(norm(a, axes) + 4 * scales.on.last_place)
    return guarded("ldexp", a, shift), shift


def _bits(on: Arithmetic) -> int:
    return min(_BITS[on.ring], on.fraction_bits)


def _rounding(on: Arithmetic, size: int) -> float:
    """What the rotations may leave in an entry."""
    return NEGLIGIBLE * size * on.last_place


def _ascending(values: Any) -> Any:
    """The permutation that sorts them, as a matrix to multiply by from the right."""
    size = values.shape[-1]
    less = values[..., :, None] < values[..., None, :]
    follows = np.where(np.tri(size, k=-1, dtype=bool), ~less, less.mT)
    return np.sum(follows, -1, keepdims=True) == np.arange(size)


def _exceeds(matrix: Any, limit: Any) -> Any:
    """Whether any entry off the diagonal does."""
    off = np.where(np.eye(matrix.shape[-1], dtype=bool), 0, matrix)
    return np.any(norm(off, -1) > limit, _MATRIX, keepdims=True)


@composite("eigh")
def eigh(on: Arithmetic, a: Any) -> tuple[Any, Any]:
    scales, size, bits = Scales(on), a.shape[-1], _bits(on)
    a, nan = without_nan(np.where(np.tri(size, dtype=bool), a, a.mT), _MATRIX)
    a, shift = _scaled(scales, a, _MATRIX)
    a, vectors = diagonalised(scales, a, bits)
    failed = _exceeds(a, scales.matrix * 2.0**-bits + _rounding(on, size))
    order = _ascending(np.linalg.diagonal(a))
    values, vectors = np.linalg.diagonal(a)[..., None, :] @ order, vectors @ order
    vectors = np.where(points_down(vectors), -vectors, vectors) / scales.factor
    values, vectors = (
        faulty(failed, x + nan, "unconverged") for x in (ldexp(values, -shift), vectors)
    )
    return values[..., 0, :], vectors


@composite("qr")
def qr(on: Arithmetic, a: Any, complete: bool) -> tuple[Any, Any]:
    """Each column has its own scale, which changes nothing in Q."""
    scales, (rows, columns) = Scales(on), a.shape[-2:]
    a, nan = without_nan(a, _MATRIX)
    a, shifts = _scaled(scales, a, -2)
    q, r = triangulated(scales, a, rows if complete else min(rows, columns))
    return q + nan, ldexp(r, -shifts) + nan


class _Singular:
    """a 2^shift = u r vᵀ, for a tall a. r is nearly diagonal, with `values` there, as a row."""

    def __init__(self, on: Arithmetic, a: Any, complete: bool) -> None:
        scales, (rows, size), bits = Scales(on), a.shape[-2:], _bits(on)
        a, self.nan = without_nan(a, _MATRIX)
        a, self.shift = _scaled(scales, a, _MATRIX)
        root = a / math.sqrt(scales.matrix)
        gram, v = diagonalised(scales, root.mT @ root, 3 * bits // 2)
        v = v @ _ascending(-np.linalg.diagonal(gram))
        v = np.where(points_down(v), -v, v)
        u, r = triangulated(scales, a @ v / scales.factor, rows if complete else size)
        self.r, self.v = r[..., :size, :], v / scales.factor
        diagonal = np.linalg.diagonal(self.r)[..., None, :]
        leading = np.where(diagonal < 0, -u[..., :size], u[..., :size])
        self.u, self.values = np.concatenate([leading, u[..., size:]], -1), abs(diagonal)
        unresolved = math.sqrt(_rounding(on, size) * scales.matrix)
        self.failed = _exceeds(self.r, scales.matrix * 2.0**-bits + unresolved)


@composite("svd")
def svd(on: Arithmetic, a: Any, complete: bool) -> tuple[Any, Any, Any]:
    found = _Singular(on, a, complete)
    values = ldexp(found.values, -found.shift)
    # Rounding may have put equal values out of order.
    later = np.tri(a.shape[-1], dtype=bool).T
    values = np.max(np.where(later, values, 0), -1)[..., None, :]
    u, values, vh = (
        faulty(found.failed, x + found.nan, "unconverged") for x in (found.u, values, found.v.mT)
    )
    return u, values[..., 0, :], vh


@composite("pseudoinverse")
def pseudoinverse(on: Arithmetic, a: Any, cutoff: float) -> Any:
    """A singular value also counts as 0 if the last places of the entries could have made it."""
    found, scales = _Singular(on, a, False), Scales(on)
    blur = ldexp(1.0, found.shift - on.fraction_bits) + NEGLIGIBLE * on.last_place
    least = found.values[..., :1] * max(cutoff, on.last_place, 2.0**-56)
    least = np.maximum(least, blur * sum(map(math.sqrt, a.shape[-2:])))
    counts = found.values > least
    is_unclear = _exceeds(found.r, np.where(counts, found.values * _TELLING, 2 * least).mT)
    smallest = np.min(np.where(counts, found.values, scales.matrix), -1, keepdims=True)
    # The largest reciprocal comes to about 2^bits, and one that would vanish beside it is left out.
    bits = scales.matrix_bits // 2
    up = bits - exponent(smallest)
    is_felt = counts & (exponent(found.values) + up < on.whole_bits)
    divisors = guarded("ldexp", found.values, up)
    weights = np.where(is_felt, guarded("divide", scales.matrix, divisors), 0)
    scaled, shift = (found.v * weights) @ found.u.mT, found.shift + up - 2 * bits
    typical = exponent(norm(scaled, _MATRIX, mean=True)) + shift
    is_tiny = counts[..., :1] & (typical <= on.tiny_exponent)
    x = faulty(found.failed | is_unclear, ldexp(scaled, shift) + found.nan, "unconverged")
    return faulty(is_tiny, x, "tiny inverse")
