"""What the operations of linear algebra mean, on plain arrays. NaN stands for a fault."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from engine.graph.dtypes import Array

NEAR_TIE = 1 - 2.0**-12


def _each(function: Callable[[Array], Any], a: Array, shape: tuple[int, ...]) -> Array:
    """Matrix by matrix, so that one which numpy refuses leaves its batch alone."""
    results = np.full(a.shape[:-2] + shape, np.nan)
    for at in np.ndindex(a.shape[:-2]):
        with contextlib.suppress(np.linalg.LinAlgError):
            if not np.isnan(a[at]).any():
                results[at] = function(a[at])
    return results


def inverse(a: Array) -> Array:
    return _each(np.linalg.inv, a, a.shape[-2:])


def solve(a: Array, b: Array) -> Any:
    failed = np.isnan(inverse(a)).any((-2, -1), keepdims=True)
    return np.where(failed, np.nan, np.linalg.solve(np.where(failed, np.eye(a.shape[-1]), a), b))


def cholesky(a: Array) -> Array:
    return _each(np.linalg.cholesky, np.tril(a), a.shape[-2:])


def slogdet(a: Array) -> list[Array]:
    return list(np.moveaxis(_each(np.linalg.slogdet, a, (2,)), -1, 0))


def least_squares(a: Array, b: Array) -> list[Any]:
    """The solution and the rank. Scaling keeps numpy from dropping a column for being small."""
    x = np.full((a.shape[1], b.shape[1]), np.nan)
    if not np.isfinite(a).all():
        return [x, np.int64(0)]
    is_tall, known = a.shape[0] >= a.shape[1], np.isfinite(b).all(0)
    scale = np.ldexp(1.0, np.frexp(abs(a).max(int(not is_tall), keepdims=True))[1])
    found, _, rank, _ = np.linalg.lstsq(a / scale, (b if is_tall else b / scale)[:, known])
    if rank == min(a.shape):
        x[:, known] = found / scale.T if is_tall else found
    return [x, np.int64(rank)]


def points_down(vectors: Any) -> Any:
    """For each column, whether its largest component is negative. The first of a near tie counts.

    Such vectors are turned round, so that no sign depends on the method. It takes secrets too.
    """
    sizes = abs(vectors)
    is_near = sizes >= np.max(sizes, -2, keepdims=True) * NEAR_TIE
    return np.any(is_near & (np.cumsum(is_near, -2) == 1) & (vectors < 0), -2, keepdims=True)


def _finite(a: Array) -> tuple[Array, Array]:
    """The batch with zeros for each matrix that LAPACK would refuse, and NaN or 0 for each."""
    is_finite = np.isfinite(a).all((-2, -1), keepdims=True)
    return np.where(is_finite, a, 0), np.where(is_finite, 0, np.nan)


def eigh(a: Array) -> list[Array]:
    a, nan = _finite(np.tril(a))
    values, vectors = np.linalg.eigh(a)
    return [values + nan[..., 0], np.where(points_down(vectors), -vectors, vectors) + nan]


def svd(a: Array, complete: bool) -> list[Array]:
    a, nan = _finite(a)
    u, values, vh = np.linalg.svd(a, complete)
    signs = np.where(points_down(vh.mT), -1, 1)
    u[..., : a.shape[-1]] *= signs
    return [u + nan, values + nan[..., 0], vh * signs.mT + nan]


def qr(a: Array, complete: bool) -> list[Array]:
    a, nan = _finite(a)
    return [x + nan for x in np.linalg.qr(a, "complete" if complete else "reduced")]


def pseudoinverse(a: Array, cutoff: float) -> Any:
    a, nan = _finite(a)
    return np.linalg.pinv(a, cutoff) + nan
