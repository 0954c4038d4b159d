"""Running totals, differences, and curves through points."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from engine.graph.dispatch import implements
from engine.graph.ir import DType
from engine.graph.tracer import Tracer, emit, fresh, holds_secret, lift, promote
from engine.library.functions.reductions import accumulated
from engine.library.functions.shapes import (
    along,
    broadcast_to,
    concatenate,
    moveaxis,
    ravel,
    reshape,
    stack,
)
from engine.library.levels import in_spans, through_levels


def _running_sum(x: Tracer, axis: int) -> Tracer:
    sums = emit("cumsum", *promote(x, at_least=DType.INTEGER), axis=axis)
    return lift(sums, x.type.dtype)


def _running_product(x: Tracer, axis: int) -> Tracer:
    if x.type.dtype == DType.REAL and x.size and x.shape[axis] > 1:
        return emit("running_product", x, axis=axis)
    products = through_levels(in_spans, moveaxis(x, axis, -1), np.multiply)
    return fresh(moveaxis(products, -1, axis))


def _register_running(
    classic: Any, standard: Any, run: Callable[[Tracer, int], Tracer], neutral: int
) -> None:
    @implements(classic)
    def running(a: Tracer, axis: int | None = None, dtype: Any = None) -> Tracer:
        a = accumulated(ravel(a) if axis is None or not a.ndim else a, dtype)
        return run(a, normalize_axis_index(axis or 0, a.ndim))

    @implements(standard)
    def cumulative(
        x: Tracer, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
    ) -> Tracer:
        if axis is None and x.ndim > 1:
            raise ValueError("with more than one axis, axis= must say which")
        totals = running(x, axis, dtype)
        return _extended(totals, axis or 0, neutral, None) if include_initial else totals


_register_running(np.cumsum, np.cumulative_sum, _running_sum, 0)
_register_running(np.cumprod, np.cumulative_prod, _running_product, 1)


def _extended(x: Tracer, axis: int, before: Any, after: Any) -> Tracer:
    edge = list(x.shape)
    edge[axis] = 1
    parts = [lift(part) for part in (before, x, after) if part is not None]
    return concatenate([part if part.ndim else broadcast_to(part, edge) for part in parts], axis)


@implements(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Tracer:
    x = lift(a)
    axis = normalize_axis_index(axis, x.ndim)
    if n < 0:
        raise ValueError("n must not be negative")
    if n and (prepend is not None or append is not None):
        x = _extended(x, axis, prepend, append)
    for _ in range(n):
        later, earlier = along(x, axis, slice(1, None)), along(x, axis, slice(-1))
        x = later != earlier if x.dtype == bool else later - earlier
    return x


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    heights = moveaxis(lift(y, DType.REAL), axis, -1)
    if x is not None:
        dx = np.diff(x if np.ndim(x) == 1 else np.moveaxis(x, axis, -1))
    return np.sum((heights[..., 1:] + heights[..., :-1]) * dx, -1) / 2


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    """By Horner's rule: an error of a last place in each step grows by |x| in each later one."""
    p, x = promote(p, x)
    if not len(p):
        return np.zeros_like(x)
    value = broadcast_to(p[0], np.broadcast_shapes(p.shape[1:], x.shape)) if len(p) == 1 else p[0]
    for coefficient in p[1:]:
        value = value * x + coefficient
    return fresh(value)


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    """xp must rise. The error is two last places times the step in fp, plus one."""
    if not holds_secret(xp) and np.any(np.diff(xp) < 0):
        raise ValueError("xp must rise")
    x, xp, fp = promote(x, xp, fp, at_least=DType.REAL)
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError("xp and fp must be vectors of one length, not empty")
    value = fp[0]
    if xp.size > 1:
        segments = stack([xp[:-1], diff(xp), fp[:-1], diff(fp)])
        start, run, height, rise = segments[:, np.searchsorted(xp[1:-1], x, "right")]
        value = height + rise * ((np.clip(x, xp[0], xp[-1]) - start) / np.where(run > 0, run, 1))
    value = lift(np.where(x >= xp[-1], fp[-1], value))
    if left is not None:
        value = lift(np.where(x < xp[0], left, value))
    if right is not None:
        value = lift(np.where(x > xp[-1], right, value))
    return fresh(reshape(value, x.shape))
