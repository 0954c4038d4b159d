"""Arithmetic, logic and activations."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from engine.library import layers
from engine.models.operators import operator
from engine.models.operators.spatial import per_channel

# The codes of ONNX's element types.
WHOLE = {2, 3, 4, 5, 6, 7, 12, 13, 21, 22, 25, 26}
FLOAT, INT64, _STRING, BOOLEAN, DOUBLE = 1, 7, 8, 9, 11


def _unary(function: Callable[[Any], Any]) -> Callable[..., Any]:
    return lambda x: function(x)


def _binary(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def apply(a: Any, b: Any, *, broadcast: int = 0, axis: int | None = None) -> Any:
        if broadcast and axis is not None:  # Before opset 7, b's axes began at `axis`.
            b = b.reshape(b.shape + (1,) * (a.ndim - axis % a.ndim - b.ndim))
        return function(a, b)

    return apply


def _divide(a: Any, b: Any) -> Any:
    if "f" in (a.dtype.kind, b.dtype.kind):
        return a / b
    return (a - np.fmod(a, b)) // b  # towards zero


def _power(a: Any, b: Any) -> Any:
    return a**b if a.dtype.kind == "f" else (a**b).astype(np.int64)


def _softplus(x: Any) -> Any:
    return np.logaddexp(x, 0.0)


def _erf(x: Any) -> Any:
    """Formula 7.1.26 of Abramowitz and Stegun, which is within 1.5e-7."""
    size = np.minimum(np.abs(x), 6.0)
    t = 1 / (1 + 0.3275911 * size)
    series = np.polyval([1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0], t)
    value = 1 - series * np.exp(-size * size)
    return np.where(x < 0, -value, value)


_UNARY: dict[str, Callable[[Any], Any]] = {
    "Abs": np.abs,
    "Ceil": np.ceil,
    "Cos": np.cos,
    "Erf": _erf,
    "Exp": np.exp,
    "Floor": np.floor,
    "Identity": lambda x: x,
    "IsNaN": np.isnan,
    "Log": np.log,
    "Mish": lambda x: x * np.tanh(_softplus(x)),
    "Neg": np.negative,
    "Not": np.logical_not,
    "Reciprocal": lambda x: 1 / x,
    "Relu": layers.relu,
    "Round": np.rint,
    "Sigmoid": layers.sigmoid,
    "Sign": np.sign,
    "Sin": np.sin,
    "Softplus": _softplus,
    "Softsign": lambda x: x / (1 + np.abs(x)),
    "Sqrt": np.sqrt,
    "Tanh": np.tanh,
}
_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "Add": np.add,
    "And": np.logical_and,
    "Div": _divide,
    "Equal": np.equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Mul": np.multiply,
    "Or": np.logical_or,
    "Pow": _power,
    "Sub": np.subtract,
    "Xor": np.logical_xor,
}
for _name, _function in _UNARY.items():
    operator(_name)(_unary(_function))
for _name, _operation in _BINARY.items():
    operator(_name)(_binary(_operation))

operator("Sum")(lambda *terms: reduce(np.add, terms))
operator("Mean")(lambda *terms: reduce(np.add, terms) / len(terms))
operator("Max")(lambda *terms: reduce(np.maximum, terms))
operator("Min")(lambda *terms: reduce(np.minimum, terms))
operator("Where")(lambda condition, x, y: np.where(condition, x, y))


@operator("Mod")
def mod(a: Any, b: Any, *, fmod: int = 0) -> Any:
    return np.fmod(a, b) if fmod else np.remainder(a, b)


@operator("Cast", unused=["saturate"])
def cast(x: Any, *, to: int) -> Any:
    if to == _STRING:  # Text labels are given as their positions.
        return x
    return x.astype(bool if to == BOOLEAN else np.int64 if to in WHOLE else np.float64)


@operator("CastLike", shape_only=[1], unused=["saturate"])
def cast_like(x: Any, like: Any) -> Any:
    return x.astype(like.dtype)


@operator("Dropout", structural=[1, 2], results=2, unused=["seed", "is_test"])
def dropout(x: Any, ratio: Any = 0, training: Any = False) -> Any:
    if training and ratio != 0:
        raise ValueError("it is in training mode. Export the model in evaluation mode")
    return x, np.ones(x.shape, bool)


@operator("Clip")
def clip(x: Any, min: Any = None, max: Any = None) -> Any:
    x = x if min is None else np.maximum(x, min)
    return x if max is None else np.minimum(x, max)


@operator("LeakyRelu")
def leaky_relu(x: Any, *, alpha: Any = 0.01) -> Any:
    positive = layers.relu(x)
    return positive + alpha * (x - positive)


@operator("PRelu", learned=[1])
def parametric_relu(x: Any, slope: Any, *, opset: int) -> Any:
    return leaky_relu(x, alpha=per_channel(slope, x) if opset < 7 and slope.ndim == 1 else slope)


@operator("ThresholdedRelu")
def thresholded_relu(x: Any, *, alpha: float = 1.0) -> Any:
    return np.where(x > alpha, x, 0.0)


@operator("Elu")
def elu(x: Any, *, alpha: float = 1.0) -> Any:
    positive = layers.relu(x)
    return positive + alpha * np.expm1(x - positive)


@operator("Selu")
def selu(x: Any, *, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> Any:
    return gamma * elu(x, alpha=alpha)


@operator("Celu")
def celu(x: Any, *, alpha: float = 1.0) -> Any:
    return alpha * elu(x / alpha)


@operator("HardSigmoid")
def hard_sigmoid(x: Any, *, alpha: float = 0.2, beta: float = 0.5) -> Any:
    return clip(alpha * x + beta, 0.0, 1.0)


@operator("HardSwish")
def hard_swish(x: Any) -> Any:
    return x * hard_sigmoid(x, alpha=1 / 6)


@operator("Swish")
def swish(x: Any, *, alpha: float = 1.0) -> Any:
    return x * layers.sigmoid(x if alpha == 1 else alpha * x)


@operator("Shrink")
def shrink(x: Any, *, bias: float = 0.0, lambd: float = 0.5) -> Any:
    return np.where(x < -lambd, x + bias, np.where(x > lambd, x - bias, 0))


@operator("Gelu", approximate=("none", "tanh"))
def gelu(x: Any, *, approximate: str = "none") -> Any:
    return layers.gelu(x, approximate)
