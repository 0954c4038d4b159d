"""Reductions. The graph reduces one axis, so several are first merged into one."""

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from engine.graph.dispatch import implements
from engine.graph.dtypes import dtype_of, widest
from engine.graph.functions.arithmetic import divide, square, subtract
from engine.graph.functions.shapes import moveaxis, reshape
from engine.graph.ir import DType
from engine.graph.tracer import Tracer, emit, lift


def _axes(x: Tracer, axis: Any) -> list[int]:
    if axis is None or (not x.ndim and axis in (0, -1)):  # numpy lets a scalar have that axis.
        return list(range(x.ndim))
    return sorted(normalize_axis_tuple(axis, x.ndim))


def _count(x: Tracer, axis: Any) -> int:
    return math.prod(x.shape[at] for at in _axes(x, axis))


def _reduce(op: str, x: Tracer, axis: Any, keepdims: bool) -> Tracer:
    axes, count = _axes(x, axis), _count(x, axis)
    if not count and op != "sum":
        raise ValueError(f"shape {x.shape} is empty along the axis, so there is no {op}")
    at = axes[0] if axes else 0
    merged = moveaxis(x, axes, range(at, at + len(axes)))
    merged = reshape(merged, (*merged.shape[:at], count, *merged.shape[at + len(axes) :]))
    result = emit(op, merged, axis=at)
    if keepdims:
        return reshape(result, [1 if at in axes else n for at, n in enumerate(x.shape)])
    return result


def _numbers(x: Tracer) -> Tracer:
    return lift(x, widest(x.type.dtype, DType.INTEGER))


def _reals(x: Tracer, dtype: Any) -> Tracer:
    if dtype is not None and dtype_of(dtype) != DType.REAL:
        raise ValueError("the result is real, so leave dtype= out")
    return lift(x, DType.REAL)


@implements(np.sum)
def sum_(a: Tracer, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Tracer:
    if dtype is None:
        return _reduce("sum", _numbers(a), axis, keepdims)
    if dtype_of(dtype) == DType.BOOLEAN:
        return any_(a, axis, keepdims=keepdims)
    return _reduce("sum", lift(a, dtype_of(dtype)), axis, keepdims)


@implements(np.count_nonzero)
def count_nonzero(a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Tracer:
    return sum_(lift(a, DType.BOOLEAN), axis, keepdims=keepdims)


@implements(np.mean)
def mean(a: Tracer, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Tracer:
    return _reduce("mean", _reals(a, dtype), axis, keepdims)


@implements(np.var)
def var(
    a: Tracer, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False
) -> Tracer:
    a = _reals(a, dtype)
    squares = square(subtract(a, mean(a, axis, keepdims=True)))
    if ddof == 0:
        return mean(squares, axis, keepdims=keepdims)
    if _count(a, axis) <= ddof:
        raise ValueError(f"ddof={ddof} needs more than {_count(a, axis)} elements")
    return divide(sum_(squares, axis, keepdims=keepdims), _count(a, axis) - ddof)


@implements(np.max, np.amax)
def max_(a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Tracer:
    return _reduce("max", a, axis, keepdims)


@implements(np.min, np.amin)
def min_(a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Tracer:
    return _reduce("min", a, axis, keepdims)


@implements(np.argmax)
def argmax(a: Tracer, axis: int | None = None, *, keepdims: bool = False) -> Tracer:
    return _reduce("argmax", _numbers(a), None if axis is None else operator.index(axis), keepdims)


@implements(np.argmin)
def argmin(a: Tracer, axis: int | None = None, *, keepdims: bool = False) -> Tracer:
    return _reduce("argmin", _numbers(a), None if axis is None else operator.index(axis), keepdims)


@implements(np.any)
def any_(a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Tracer:
    if not a.size:
        return lift(np.any(np.empty(a.shape), axis, keepdims=keepdims))
    return _reduce("max", lift(a, DType.BOOLEAN), axis, keepdims)


@implements(np.all)
def all_(a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Tracer:
    if not a.size:
        return lift(np.all(np.empty(a.shape), axis, keepdims=keepdims))
    return _reduce("min", lift(a, DType.BOOLEAN), axis, keepdims)
