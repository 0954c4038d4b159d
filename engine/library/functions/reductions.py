"""Reductions. The graph reduces one axis, so several are first merged into one.

`where=` may be secret. What it leaves out is replaced by a value that changes nothing, so it drops
faults and NaN as well.
"""

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from engine.graph.dispatch import implements
from engine.graph.dtypes import dtype_of, widest
from engine.graph.ir import DType
from engine.graph.tracer import Tracer, emit, fresh, lift, operand_dtype
from engine.library.functions.shapes import along, broadcast_to, concatenate, moveaxis, reshape
from engine.library.levels import in_pairs, through_levels


def _axes(x: Tracer, axis: Any) -> list[int]:
    if axis is None or (not x.ndim and axis in (0, -1)):  # numpy lets a scalar have that axis.
        return list(range(x.ndim))
    return sorted(normalize_axis_tuple(axis, x.ndim))


def merged(x: Tracer, axis: Any) -> tuple[Tracer, int]:
    """x with these axes made one, and where that one lies."""
    axes = _axes(x, axis)
    at = axes[0] if axes else 0
    moved = moveaxis(x, axes, range(at, at + len(axes)))
    return reshape(moved, (*moved.shape[:at], count(x, axis), *moved.shape[at + len(axes) :])), at


def count(x: Tracer, axis: Any) -> int:
    return math.prod(x.shape[at] for at in _axes(x, axis))


def reduced_shape(x: Tracer, axis: Any, keepdims: bool) -> list[int]:
    axes = _axes(x, axis)
    return [1 if at in axes else n for at, n in enumerate(x.shape) if keepdims or at not in axes]


def _reduce(op: str, x: Tracer, axis: Any, keepdims: bool) -> Tracer:
    if not count(x, axis) and op != "sum":
        raise ValueError(f"shape {x.shape} is empty along the axis, so there is no {op}")
    rows, at = merged(x, axis)
    return reshape(emit(op, rows, axis=at), reduced_shape(x, axis, keepdims))


def accumulated(x: Any, dtype: Any = None) -> Tracer:
    """x in the dtype in which numpy would add or multiply it up."""
    x = lift(x)
    return lift(x, widest(x.type.dtype, DType.INTEGER)) if dtype is None else lift(x.astype(dtype))


def reals(x: Any, dtype: Any = None) -> Tracer:
    if dtype is not None and dtype_of(dtype) != DType.REAL:
        raise ValueError("the result is real, so leave dtype= out")
    return lift(x, DType.REAL)


def mask_for(x: Tracer, where: Any) -> Tracer:
    if operand_dtype(where) != DType.BOOLEAN:
        raise TypeError("where= takes booleans")
    return broadcast_to(lift(where), x.shape)


def masked(x: Tracer, where: Any, otherwise: Any) -> Tracer:
    if where is True:
        return x
    return emit("where", mask_for(x, where), x, lift(otherwise, x.type.dtype))


def per(total: Any, number: Any) -> Any:
    """total / number, and NaN where there is nothing to average, with or without checks."""
    if not isinstance(number, Tracer):
        return total / number if number > 0 else lift(np.full(total.shape, np.nan))
    # A maximum, unlike a selection, proves to the compiler that the divisor is not 0.
    is_count = number.type.dtype == DType.INTEGER
    divisor = np.maximum(number, 1) if is_count else np.where(number > 0, number, 1)
    return fresh(lift(np.where(number > 0, total / divisor, np.nan)))


def counted(x: Tracer, axis: Any, keepdims: bool, where: Any) -> Any:
    return count(x, axis) if where is True else sum_(mask_for(x, where), axis, keepdims=keepdims)


@implements(np.sum)
def sum_(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tracer:
    a = masked(accumulated(a, dtype), where, 0)
    if a.type.dtype == DType.BOOLEAN:
        total = truth(False, a, axis, keepdims=keepdims)
    else:
        total = _reduce("sum", a, axis, keepdims)
    return total if initial is None else total + lift(initial, a.type.dtype)


@implements(np.prod)
def prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tracer:
    """Reals are scaled inside. A product that is not 0 but under the last place is a fault."""
    a = masked(accumulated(a, dtype), where, 1)
    shape = reduced_shape(a, axis, keepdims)
    rows, at = merged(a, axis)
    if not a.size:
        total = lift(np.ones(shape, a.dtype))
    elif a.type.dtype == DType.REAL and rows.shape[at] > 1:
        if initial is not None:  # As a factor, since it may bring the product into range.
            first = broadcast_to(lift(initial, DType.REAL), along(rows, at, slice(1)).shape)
            rows, initial = concatenate([first, rows], at), None
        total = reshape(emit("product", rows, axis=at), shape)
    else:
        total = fresh(reshape(through_levels(in_pairs, moveaxis(rows, at, -1), np.multiply), shape))
    return total if initial is None else total * lift(initial, a.type.dtype)


@implements(np.count_nonzero)
def count_nonzero(a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Tracer:
    return sum_(lift(a, DType.BOOLEAN), axis, keepdims=keepdims)


@implements(np.mean)
def mean(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Any:
    """The mean of no elements is NaN."""
    a = reals(a, dtype)
    if where is True and count(a, axis):
        return _reduce("mean", a, axis, keepdims)
    return per(sum_(a, axis, keepdims=keepdims, where=where), counted(a, axis, keepdims, where))


@implements(np.max, np.amax, given=["max"])
@implements(np.min, np.amin, given=["min"])
def extreme(
    op: str,
    a: Tracer,
    axis: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    if initial is None:
        if where is not True:
            raise ValueError("where= needs initial=, the result if nothing is selected")
        return _reduce(op, a, axis, keepdims)
    initial = lift(initial, a.type.dtype)
    if not count(a, axis):
        return fresh(broadcast_to(initial, reduced_shape(a, axis, keepdims)))
    found = _reduce(op, masked(a, where, initial), axis, keepdims)
    return np.maximum(found, initial) if op == "max" else np.minimum(found, initial)


@implements(np.ptp)
def ptp(a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _reduce("max", a, axis, keepdims) - _reduce("min", a, axis, keepdims)


@implements(np.argmax, given=["argmax"])
@implements(np.argmin, given=["argmin"])
def position(op: str, a: Tracer, axis: int | None = None, *, keepdims: bool = False) -> Tracer:
    return _reduce(op, accumulated(a), None if axis is None else operator.index(axis), keepdims)


@implements(np.any, given=[False])
@implements(np.all, given=[True])
def truth(
    if_empty: bool, a: Any, axis: Any = None, *, keepdims: bool = False, where: Any = True
) -> Tracer:
    a = masked(lift(a, DType.BOOLEAN), where, if_empty)
    if not a.size:
        return lift(np.full(reduced_shape(a, axis, keepdims), if_empty))
    return _reduce("min" if if_empty else "max", a, axis, keepdims)
