"""The layers of a neural network that numpy lacks. Each works on secrets and on plain arrays."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from engine.graph.dispatch import blaming
from engine.graph.ir import DType
from engine.graph.operations import OPERATIONS
from engine.graph.tracer import Tracer, emit, holds_secret, lift, operand_dtype


def _reals(x: Any) -> Any:
    operand_dtype(x)  # which refuses whatever is no number
    return lift(x, DType.REAL) if holds_secret(x) else np.asarray(x, float)


def _apply(op: str, x: Any, **attrs: Any) -> Any:
    if isinstance(x, Tracer):
        return emit(op, x, **attrs)
    return np.asarray(OPERATIONS[op].evaluate(x, **attrs))[()]


def relu(input: Any) -> Any:
    """max(input, 0)."""
    with blaming("relu"):
        return np.maximum(lift(input) if holds_secret(input) else input, 0)


def sigmoid(input: Any) -> Any:
    """1 / (1 + exp(-input)), without overflow."""
    with blaming("sigmoid"):
        return _apply("sigmoid", _reals(input))


def gelu(input: Any, approximate: str = "none") -> Any:
    """input times the normal distribution function, or with "tanh" the usual stand-in for it."""
    with blaming("gelu"):
        if approximate not in ("none", "tanh"):
            raise ValueError(f"approximate must be 'none' or 'tanh', not {approximate!r}")
        return _apply("gelu", _reals(input), approximated=approximate == "tanh")


def softmax(input: Any, axis: int = -1) -> Any:
    """exp(input), scaled to sum to 1 along the axis. An element masked with -inf gets 0."""
    with blaming("softmax"):
        x = _reals(input)
        return _apply("softmax", x, axis=normalize_axis_index(axis, x.ndim))


def log_softmax(input: Any, axis: int = -1) -> Any:
    """The logarithm of `softmax`, also where that is too small to hold."""
    with blaming("log_softmax"):
        x = _reals(input)
        if not x.shape[normalize_axis_index(axis, x.ndim)]:
            return x.copy()
        gaps = x - np.max(x, axis, keepdims=True)
        return gaps - np.log(np.sum(np.exp(gaps), axis, keepdims=True))


def layer_norm(
    input: Any,
    normalized_shape: int | Sequence[int],
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
) -> Any:
    """Mean 0 and variance 1 over the last axes, of `normalized_shape`; then weight and bias."""
    with blaming("layer_norm"):
        x = _reals(input)
        shape = tuple(map(operator.index, np.atleast_1d(normalized_shape)))
        if not shape or x.shape[-len(shape) :] != shape:
            raise ValueError(f"shape {x.shape} does not end in normalized_shape, {shape}")
        weight, bias = (None if part is None else _reals(part) for part in (weight, bias))
        if any(part is not None and part.shape != shape for part in (weight, bias)):
            raise ValueError(f"weight and bias need the shape {shape}")
        axes = tuple(range(-len(shape), 0))
        centred = x - np.mean(x, axes, keepdims=True)
        result = centred / np.sqrt(np.mean(centred * centred, axes, keepdims=True) + eps)
        result = result if weight is None else result * weight
        return result if bias is None else result + bias
