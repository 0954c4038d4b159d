"""Norms of vectors and matrices, except those that need singular values."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from engine.graph.dispatch import implements
from engine.graph.tracer import Tracer
from engine.library import normalising
from engine.library.functions.reductions import count, reals, reduced_shape
from engine.library.functions.scaling import largest, positive
from engine.library.functions.shapes import reshape


@implements(np.linalg.norm)
def norm(x: Tracer, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tracer:
    """Scaled inside: a few last places, or 1e-6 of the result. No norm by singular values."""
    if ord is None and axis is None:
        return vector_norm(x, keepdims=keepdims)
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    if len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise ValueError("a norm is over one axis or two")
    if ord in (None, "fro", "f"):
        return vector_norm(x, axis=axes, keepdims=keepdims)
    if ord not in (1, -1, np.inf, -np.inf):
        raise ValueError('the norms of a secret matrix are "fro", 1, -1, inf and -inf')
    summed, compared = axes if abs(ord) == 1 else axes[::-1]
    sums = np.sum(abs(reals(x)), summed, keepdims=True)
    extreme = vector_norm(sums, axis=compared, keepdims=True, ord=ord * np.inf)
    return reshape(extreme, reduced_shape(x, axes, keepdims))


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Tracer, *, keepdims: bool = False, ord: Any = "fro") -> Tracer:
    return norm(x, ord, (-2, -1), keepdims)


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Tracer:
    x = reals(x)
    if isinstance(ord, str) or -np.inf < ord < 0:
        raise ValueError("the order of a secret vector's norm is a number from 0 up, inf or -inf")
    if ord == 2:
        length = normalising.norm(x, axis)
    elif ord in (0, 1) or not count(x, axis):
        length = reals(np.sum(x != 0 if ord == 0 else abs(x), axis))
    elif abs(ord) == np.inf:
        length = largest(x, axis) if ord > 0 else np.min(abs(x), axis)
    else:
        scale = positive(largest(x, axis))
        length = np.sum((abs(x) / scale) ** ord, axis, keepdims=True) ** (1 / ord) * scale
    return reshape(length, reduced_shape(x, axis, keepdims))
