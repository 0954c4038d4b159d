"""What the operations of linear algebra mean, on plain arrays. NaN stands for a fault."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from engine.graph.dtypes import Array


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
