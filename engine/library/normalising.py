"""Norms over any axes, for secrets and plain arrays. They hold for every x in range."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from engine.graph.ir import DType
from engine.graph.tracer import apply, as_array

Axes = int | Sequence[int] | None


def norm(
    x: Any, axes: Axes, *, mean: bool = False, centred: bool = False, epsilon: float = 0.0
) -> Any:
    """The root of epsilon plus the sum of the squares, or plus their mean. The axes are kept.

    With `centred`, the squares are those of x minus its mean.
    """
    return _over_axes("norm", x, axes, mean, centred, epsilon)


def normalised(
    x: Any, axes: Axes, *, mean: bool = False, centred: bool = False, epsilon: float = 0.0
) -> Any:
    """x, centred likewise, divided by its `norm`."""
    return _over_axes("normalise", x, axes, mean, centred, epsilon)


def logsumexp(x: Any, axes: Axes) -> Any:
    """log(sum(exp(x))). The axes are kept."""
    rows, kept, _ = _as_rows(as_array(x, DType.REAL), axes)
    return np.reshape(apply("logsumexp", rows, axis=rows.ndim - 1), kept)


def _over_axes(op: str, x: Any, axes: Axes, mean: bool, centred: bool, epsilon: float) -> Any:
    x = as_array(x, DType.REAL)
    rows, kept, order = _as_rows(x, axes)
    if not x.size:
        return np.sum(rows, -1).reshape(kept) + math.sqrt(epsilon) if op == "norm" else x.copy()
    count = rows.shape[-1] if mean else 1
    found = apply(
        op, rows, axis=rows.ndim - 1, count=count, centred=centred, epsilon=float(epsilon)
    )
    if op == "norm":
        return np.reshape(found, kept)
    return np.transpose(found.reshape([x.shape[at] for at in order]), np.argsort(order).tolist())


def _as_rows(x: Any, axes: Axes) -> tuple[Any, list[int], list[int]]:
    """x with the axes as its last one, its shape with 1 for each, and the order of all its axes."""
    inner = sorted(normalize_axis_tuple(range(x.ndim) if axes is None else axes, x.ndim))
    outer = [at for at in range(x.ndim) if at not in inner]
    shape = [*(x.shape[at] for at in outer), math.prod(x.shape[at] for at in inner)]
    kept = [1 if at in inner else length for at, length in enumerate(x.shape)]
    return np.transpose(x, outer + inner).reshape(shape), kept, outer + inner
