"""Matrix products. All become one `matmul` with equal batch axes.

A batch against one matrix is folded into a single large product. Broadcasting that matrix
instead would make the protocols mask and send it once for each member of the batch.
"""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from engine.graph.dispatch import implements
from engine.graph.ir import DType
from engine.graph.tracer import Tracer, emit, fresh, holds_secret, lift, promote
from engine.library.functions.arithmetic import multiply
from engine.library.functions.shapes import broadcast_to, moveaxis, ravel, reshape, stack


@implements(np.matmul, np.linalg.matmul)
def matmul(x: Any, y: Any) -> Tracer:
    x, y = promote(x, y)
    if not x.ndim or not y.ndim:
        raise ValueError("a scalar is no matrix. Multiply with *")
    if y.ndim <= 2 or x.ndim == 1:
        return dot(x, y)
    _check_lengths(x, y, y.ndim - 2)
    try:
        batch = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    except ValueError:
        raise ValueError(f"the batch axes of shapes {x.shape} and {y.shape} differ") from None
    shape = (*batch, x.shape[-2], y.shape[-1])
    if math.prod(y.shape[:-2]) == 1:
        return reshape(dot(x, reshape(y, y.shape[-2:])), shape)
    if math.prod(x.shape[:-2]) == 1:
        return reshape(moveaxis(dot(reshape(x, x.shape[-2:]), y), 0, -2), shape)
    return _product(broadcast_to(x, batch + x.shape[-2:]), broadcast_to(y, batch + y.shape[-2:]))


@implements(np.dot)
def dot(a: Any, b: Any) -> Tracer:
    a, b = promote(a, b)
    return _contract(a, b, max(b.ndim - 2, 0))


@implements(np.inner)
def inner(a: Any, b: Any) -> Tracer:
    a, b = promote(a, b)
    return _contract(a, b, b.ndim - 1)


@implements(np.outer, np.linalg.outer)
def outer(a: Any, b: Any) -> Tracer:
    a, b = promote(a, b)
    return multiply(reshape(a, (a.size, 1)), reshape(b, (1, b.size)))


@implements(np.vdot)
def vdot(a: Any, b: Any) -> Tracer:
    return dot(ravel(lift(a)), ravel(lift(b)))


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, *, axis: int = -1) -> Tracer:
    x, y = (moveaxis(operand, axis, -1) for operand in promote(x1, x2))
    return fresh(matmul(x[..., None, :], y[..., None])[..., 0, 0])


def matvec(x1: Any, x2: Any) -> Tracer:
    return fresh(matmul(x1, lift(x2)[..., None])[..., 0])


def vecmat(x1: Any, x2: Any) -> Tracer:
    return fresh(matmul(lift(x1)[..., None, :], x2)[..., 0, :])


if hasattr(np, "matvec"):  # from numpy 2.2
    implements(np.matvec)(matvec)
    implements(np.vecmat)(vecmat)


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Tracer:
    a, b = promote(a, b)
    if not np.iterable(axes):
        axes = range(-axes, 0), range(axes)
    left, right = normalize_axis_tuple(axes[0], a.ndim), normalize_axis_tuple(axes[1], b.ndim)
    lengths = [a.shape[axis] for axis in left]
    if lengths != [b.shape[axis] for axis in right]:
        raise ValueError(f"shapes {a.shape} and {b.shape} differ on axes {left} and {right}")
    a, b = moveaxis(a, left, range(-len(left), 0)), moveaxis(b, right, range(len(right)))
    a = reshape(a, (*a.shape[: a.ndim - len(left)], math.prod(lengths)))
    return _contract(a, reshape(b, (math.prod(lengths), *b.shape[len(right) :])), 0)


@implements(np.kron)
def kron(a: Any, b: Any) -> Tracer:
    a, b = promote(a, b)
    left, right = ((1,) * (max(a.ndim, b.ndim) - x.ndim) + x.shape for x in (a, b))
    a = reshape(a, [length for n in left for length in (n, 1)])
    b = reshape(b, [length for n in right for length in (1, n)])
    return reshape(multiply(a, b), [m * n for m, n in zip(left, right, strict=True)])


@implements(np.cross, np.linalg.cross)
def cross(a: Any, b: Any, *, axis: int | None = None) -> Tracer:
    """For vectors of three elements."""
    axis = -1 if axis is None else axis
    a, b = (moveaxis(x, axis, -1) for x in promote(a, b))
    if (a.shape[-1], b.shape[-1]) != (3, 3):
        raise ValueError("the vectors must have three elements")
    pairs = (1, 2), (2, 0), (0, 1)
    return stack([a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in pairs], axis)


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Tracer:
    a, v = sorted((reshape(x, x.shape or 1) for x in promote(a, v)), key=len, reverse=True)
    if a.ndim != 1 or v.ndim != 1 or not v.size:
        raise ValueError("it takes two vectors, neither empty")
    most = len(v) - 1
    margins = {"full": (most, most), "same": (len(v) // 2, most // 2), "valid": (0, 0)}
    if mode not in margins:
        raise ValueError('mode must be "full", "same" or "valid"')
    before, after = margins[mode]
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(a, (before, after)), len(v))
    node = v.read().node
    taps: Any = node.attrs["value"] if node and node.op == "constant" else v
    if v.dtype != float or not before or not (holds_secret(taps) or np.isnan(taps).any()):
        return dot(windows, v[::-1])
    # A NaN of v does not count where it meets only padding. All this is free if v can have none.
    from_start, from_end = np.cumsum(taps * 0), np.cumsum(taps[::-1] * 0)[::-1]
    middle = np.broadcast_to(from_end[0], len(a) - len(v) + 1)
    met = np.concatenate([from_start[-1 - before : -1], middle, from_end[1 : 1 + after]])
    total = dot(windows, np.where(np.isnan(taps), 0, taps)[::-1])
    return lift(np.where(np.isnan(met), met, total))


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Tracer:
    a, v = promote(a, v)
    if len(a) < len(v):  # numpy then centres "same" from the other end.
        return fresh(convolve(v, a[::-1], mode)[::-1])
    return convolve(a, v[::-1], mode)


def _contract(x: Tracer, y: Tracer, axis: int) -> Tracer:
    """Sum products over the last axis of x and `axis` of y."""
    if not x.ndim or not y.ndim:
        return multiply(x, y)
    _check_lengths(x, y, axis)
    y = moveaxis(y, axis, 0)
    rows, length, columns = x.shape[:-1], x.shape[-1], y.shape[1:]
    left, right = reshape(x, (math.prod(rows), length)), reshape(y, (length, math.prod(columns)))
    return reshape(_product(left, right), rows + columns)


def _check_lengths(x: Tracer, y: Tracer, axis: int) -> None:
    if x.shape[-1] != y.shape[axis]:
        raise ValueError(
            f"shapes {x.shape} and {y.shape} do not fit: {x.shape[-1]} is not {y.shape[axis]}. "
            "One of them may need .T"
        )


def _product(x: Tracer, y: Tracer) -> Tracer:
    counts = emit("matmul", *promote(x, y, at_least=DType.INTEGER))
    return lift(counts, x.type.dtype)
