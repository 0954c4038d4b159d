"""Spread, correlation and counts. Data is centred before it is squared, so no digits cancel."""

import operator
from typing import Any

import numpy as np

from engine.graph.dispatch import implements
from engine.graph.ir import DType
from engine.graph.tracer import Tracer, fresh, holds_secret, lift, operand_dtype
from engine.library.functions.reductions import (
    counted,
    masked,
    mean,
    merged,
    per,
    reals,
    reduced_shape,
    sum_,
)
from engine.library.functions.scaling import exponent, ldexp, length_scale, wide_inner
from engine.library.functions.shapes import broadcast_to, concatenate, moveaxis, ravel, reshape
from engine.library.normalising import norm

_GROUP = 2**14
"""So many squares that are in range on average fit the spare bits of ring 64."""

_HEAVIEST = 28
"""Weights are scaled down to a total of 2 to this, which the spare bits of ring 128 can bear."""


def _deviations(a: Tracer, axis: Any, where: Any) -> Tracer:
    return masked(a - mean(a, axis, keepdims=True, where=where), where, 0)


def variance(a: Tracer, axis: Any, ddof: float, keepdims: bool, where: Any) -> Any:
    """Only the result must be in range. Without a degree of freedom it is NaN."""
    rows = _in_rows(_deviations(a, axis, where), axis)
    freedom = counted(a, axis, False, where) - ddof
    freedom = freedom[..., None, None] if holds_secret(freedom) else freedom
    return reshape(_moments(rows, freedom), reduced_shape(a, axis, keepdims))


def _in_rows(a: Tracer, axis: Any) -> Any:
    """A batch of matrices of one row, which holds the elements along the axes."""
    rows, at = merged(a, axis)
    return moveaxis(rows, at, -1)[..., None, :]


def _moments(rows: Any, freedom: Any) -> Any:
    """rows @ rows.mT / freedom."""
    *batch, length = rows.shape
    if length <= _GROUP:
        return per(wide_inner(rows, rows), freedom)
    padded = concatenate([rows, broadcast_to(lift(0.0), (*batch, -length % _GROUP))], -1)
    groups = moveaxis(reshape(padded, (*batch, -(-length // _GROUP), _GROUP)), -2, 0)
    return sum_(per(wide_inner(groups, groups), freedom), 0)


def standard_deviation(a: Tracer, axis: Any, ddof: float, keepdims: bool, where: Any) -> Any:
    """Scaled inside, so it holds where the variance would vanish or overflow."""
    freedom, shape = counted(a, axis, True, where) - ddof, reduced_shape(a, axis, keepdims)
    if where is True and a.size and not ddof:
        return reshape(norm(a, axis, mean=True, centred=True), shape)
    if where is True:
        length = norm(a, axis, centred=True)
    else:
        length = norm(_deviations(a, axis, where), axis)
    return reshape(per(length, np.sqrt(np.maximum(freedom, 0))), shape)


@implements(np.var, given=[variance])
@implements(np.std, given=[standard_deviation])
def spread(
    measure: Any,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: Any = True,
    correction: float | None = None,
) -> Any:
    if correction is not None and ddof:
        raise ValueError("ddof and correction mean the same, so give only one")
    return measure(reals(a, dtype), axis, correction or ddof, keepdims, where)


@implements(np.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    """Scaled inside. Weights that sum to 0 are a division by 0."""
    a = reals(a)
    if weights is None:
        result, total = mean(a, axis, keepdims=keepdims), counted(a, axis, keepdims, True)
    else:
        given = _weights_for(a, reals(weights), axis)
        total = sum_(given, axis, keepdims=keepdims)
        if holds_secret(weights):
            result = _by_secret_weights(a, given, axis)
        else:
            result = _by_public_weights(a, _weights_for(a, np.asarray(weights, float), axis), axis)
        result = reshape(result, reduced_shape(a, axis, keepdims))
    return (result, fresh(broadcast_to(reals(total), result.shape))) if returned else result


def _by_secret_weights(a: Tracer, weights: Tracer, axis: Any) -> Any:
    """They are scaled by a power of two: small ones gain digits, and large ones leave room."""
    size = exponent(sum_(weights, axis, keepdims=True))
    factors = _in_rows(ldexp(weights, np.clip(size, 0, _HEAVIEST) - size), axis)
    return wide_inner(_in_rows(a, axis), factors) / sum_(factors, -1, keepdims=True)


def _by_public_weights(a: Tracer, weights: Any, axis: Any) -> Any:
    """A constant factor keeps its digits, so they need only be at most 1."""
    factors = np.ldexp(weights, -np.frexp(abs(weights).max(axis, keepdims=True, initial=0))[1])
    return sum_(a * factors, axis, keepdims=True) / factors.sum(axis, keepdims=True)


def _weights_for(a: Tracer, weights: Any, axis: Any) -> Any:
    if weights.shape == a.shape:
        return weights
    axes = () if axis is None else np.lib.array_utils.normalize_axis_tuple(axis, a.ndim)
    if axis is None or weights.shape != tuple(a.shape[at] for at in axes):
        raise ValueError(f"weights of shape {weights.shape} fit neither {a.shape} nor its axis")
    spread = [length if at in axes else 1 for at, length in enumerate(a.shape)]
    return weights.transpose(np.argsort(axes).tolist()).reshape(spread)


def _variables(m: Any, y: Any, rowvar: bool) -> Tracer:
    """A row for each variable."""
    parts = [reals(x) for x in (m, y) if x is not None]
    if any(x.ndim > 2 for x in parts):
        raise ValueError("it takes vectors and matrices")
    return concatenate([np.atleast_2d(x if rowvar else x.T) for x in parts])


@implements(np.cov)
def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    """Only the result must be in range. A tiny one loses digits, where corrcoef keeps them."""
    centred = _deviations(_variables(m, y, rowvar), 1, True)
    freedom = centred.shape[1] - (int(not bias) if ddof is None else ddof)
    return fresh(_moments(centred, freedom).squeeze())


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    """Scaled inside, so it holds for data of any size. A constant variable gives NaN."""
    variables = _variables(x, y, rowvar)
    centred = _deviations(variables - variables[:, :1], 1, True)  # A constant becomes exactly 0.
    centred = centred / length_scale(centred, 1)
    products = centred @ centred.T
    lengths = np.sqrt(np.diagonal(products))
    return fresh(np.clip(per(products, lengths[:, None] * lengths), -1, 1).squeeze())


@implements(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, Any]:
    """A comparison for each element and edge. A value within a last place of an edge may cross."""
    if weights is not None and np.shape(weights) != np.shape(a):
        raise ValueError("the weights must have the shape of the data")
    values = ravel(lift(a))
    edges = _edges(values, bins, range)
    column = values[:, None]
    reached = concatenate([column >= edges[:-1], column > edges[-1:]], 1)
    counts = _totals(reached[:, :-1] & ~reached[:, 1:], weights)
    if density:
        counts = per(counts / np.diff(edges), np.sum(counts))
    return counts, edges


def _edges(values: Tracer, bins: Any, limits: Any) -> Any:
    if isinstance(bins, str):
        raise ValueError("that number of bins would depend on the secret. Give a number, or edges")
    if holds_secret(bins) and np.ndim(bins) == 1:
        return fresh(lift(bins))
    if np.ndim(bins) or not (holds_secret(limits) or (limits is None and values.size)):
        return np.histogram_bin_edges([], bins, limits)
    if operator.index(bins) < 1:
        raise ValueError("there must be at least one bin")
    low, high = map(reals, (values.min(), values.max()) if limits is None else limits)
    margin = np.where(low == high, 0.5, 0)
    low, high = low - margin, high + margin
    return concatenate([low, low + (high - low) * np.arange(1, bins) / bins, high], None)


def _totals(members: Tracer, weights: Any) -> Tracer:
    if weights is None:
        return sum_(members, 0)
    return sum_(np.where(members, ravel(lift(weights))[:, None], 0), 0)


@implements(np.bincount)
def bincount(x: Any, weights: Any = None, minlength: int = 0) -> Any:
    """`minlength` is the length of the result. A value that is negative or beyond it is a fault."""
    if np.ndim(x) != 1 or operand_dtype(x) == DType.REAL:
        raise ValueError("it counts a vector of integers")
    if weights is not None and np.shape(weights) != np.shape(x):
        raise ValueError("the weights must have the shape of the data")
    if not holds_secret(x):
        minlength = len(np.bincount(x, minlength=minlength))
    elif operator.index(minlength) < 1:
        raise ValueError("the length of the result must be public: give it as minlength=")
    x = lift(x, DType.INTEGER)
    members = x[:, None] == np.arange(minlength)
    counts = _totals(members, None if weights is None else reals(weights))
    if not x.size:
        return counts
    # A value that no bin has counted makes this read go out of bounds.
    probe = np.where(np.all(np.any(members, 1)), 0, minlength)
    return counts + lift(np.zeros(minlength, np.int64))[probe]
