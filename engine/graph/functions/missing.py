"""Missing values: NaN, and the reductions that leave it out."""

from typing import Any

import numpy as np

from engine.graph.dispatch import implements
from engine.graph.ir import DType
from engine.graph.tracer import Tracer, emit, lift


@implements(np.isnan)
def isnan(x: Tracer) -> Tracer:
    if x.type.dtype != DType.REAL:
        return lift(np.zeros_like(x, bool))
    return emit("isnan", x)


def _filled(x: Tracer, value: Any) -> Any:
    return np.where(isnan(x), value, x) if x.type.dtype == DType.REAL else x


@implements(np.nan_to_num)
def nan_to_num(
    x: Tracer, copy: bool = True, nan: float = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    if not copy or posinf is not None or neginf is not None:
        raise ValueError("it returns a copy, and no secret is infinite. Leave those options out")
    return np.copy(_filled(x, nan))


@implements(np.nansum)
def nansum(a: Tracer, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(_filled(a, 0), axis, dtype, keepdims=keepdims)


def _average(total: Any, count: Any) -> Any:
    """NaN where there is nothing to average, with or without checks."""
    return np.where(count <= 0, np.nan, total / np.maximum(count, 1))


def _present(a: Tracer, axis: Any, keepdims: bool) -> Any:
    return np.sum(np.logical_not(isnan(a)), axis, keepdims=keepdims)


@implements(np.nanmean)
def nanmean(a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _average(nansum(a, axis, keepdims=keepdims), _present(a, axis, keepdims))


@implements(np.nanvar)
def nanvar(a: Tracer, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    if ddof != int(ddof):
        raise ValueError("ddof must be a whole number")
    mean = nansum(a, axis, keepdims=True) / np.maximum(_present(a, axis, True), 1)
    squares = np.sum(np.square(_filled(a, mean) - mean), axis, keepdims=keepdims)
    return _average(squares, _present(a, axis, keepdims) - int(ddof))


def _extreme(reduce: Any, filler: float, a: Tracer, axis: Any, keepdims: bool) -> Any:
    found = reduce(_filled(a, filler), axis, keepdims=keepdims)
    if a.type.dtype != DType.REAL:
        return found
    return np.where(np.all(isnan(a), axis, keepdims=keepdims), np.nan, found)


@implements(np.nanmax)
def nanmax(a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _extreme(np.max, -np.inf, a, axis, keepdims)


@implements(np.nanmin)
def nanmin(a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _extreme(np.min, np.inf, a, axis, keepdims)
