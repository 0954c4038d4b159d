"""Matrix products, and other operators that sum or compare along axes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from engine.library.normalising import logsumexp, norm
from engine.models.operators import integers, operator

BATCHED_GEMM = 29  # the opset from which Gemm takes more than two axes


@operator("MatMul", learned=[0, 1])
def matmul(a: Any, b: Any) -> Any:
    return a @ b


@operator("Gemm", learned=[0, 1, 2], unused=["broadcast"])
def gemm(
    a: Any,
    b: Any,
    c: Any = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    opset: int,
) -> Any:
    if opset < BATCHED_GEMM and (a.ndim, b.ndim) != (2, 2):
        raise ValueError(f"it takes two matrices, not the shapes {a.shape} and {b.shape}")
    product = (np.swapaxes(a, -1, -2) if transA else a) @ (np.swapaxes(b, -1, -2) if transB else b)
    product = product if alpha == 1 else alpha * product
    return product if c is None else product + (c if beta == 1 else beta * c)


@operator("Einsum", learned=range(32))
def einsum(*operands: Any, equation: str) -> Any:
    return np.einsum(equation.replace(" ", ""), *operands)


def _keeping(function: Callable[[Any, tuple[int, ...]], Any]) -> Callable[..., Any]:
    def apply(x: Any, axes: tuple[int, ...], keepdims: bool) -> Any:
        return function(x, axes) if keepdims else np.squeeze(function(x, axes), axes)

    return apply


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    def apply(x: Any, axes: Any = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
        default = () if noop_with_empty_axes else tuple(range(x.ndim))
        return function(x, integers(axes) or default, keepdims=bool(keepdims))

    return apply


_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "ReduceL1": lambda x, axes, keepdims: np.sum(np.abs(x), axes, keepdims=keepdims),
    "ReduceL2": _keeping(norm),
    "ReduceLogSumExp": _keeping(logsumexp),
    "ReduceMax": np.max,
    "ReduceMean": np.mean,
    "ReduceMin": np.min,
    "ReduceProd": np.prod,
    "ReduceSum": np.sum,
    "ReduceSumSquare": lambda x, axes, keepdims: np.sum(x * x, axes, keepdims=keepdims),
}
for _name, _function in _REDUCTIONS.items():
    operator(_name, structural=[1])(_reduction(_function))


def _position(function: Callable[..., Any]) -> Callable[..., Any]:
    def apply(x: Any, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Any:
        at = function(np.flip(x, axis) if select_last_index else x, axis, keepdims=bool(keepdims))
        return x.shape[axis] - 1 - at if select_last_index else at

    return apply


operator("ArgMax")(_position(np.argmax))
operator("ArgMin")(_position(np.argmin))


@operator("TopK", structural=[1], results=2, unused=["sorted"])
def top_k(x: Any, k: Any, *, axis: int = -1, largest: int = 1) -> Any:
    order = np.argsort(-x if largest else x, axis, kind="stable")
    first = np.arange(*integers(k))
    return np.take(np.take_along_axis(x, order, axis), first, axis), np.take(order, first, axis)


@operator("CumSum", structural=[1])
def cumsum(x: Any, axis: Any, *, exclusive: int = 0, reverse: int = 0) -> Any:
    (axis,) = integers(axis)
    sums = np.flip(np.cumsum(np.flip(x, axis), axis), axis) if reverse else np.cumsum(x, axis)
    return sums - x if exclusive else sums
