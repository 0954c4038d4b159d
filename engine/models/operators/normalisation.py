"""The normalisations."""

import math
from typing import Any

import numpy as np

from engine.library.normalising import norm, normalised
from engine.models.operators import integers, operator
from engine.models.operators.spatial import per_channel

_LEAST_EPSILON = 1e-37
"""In place of 0, so that a row of zeros stays so, also in float32."""


@operator("Deviation", structural=[1])
def deviation(
    x: Any,
    count: Any = None,
    *,
    axes: Any,
    epsilon: float,
    mean: int = 1,
    centred: int = 0,
    keepdims: int = 1,
) -> Any:
    """The root of epsilon plus the mean or the sum of x², that times count / (count - 1)."""
    axes, ratio = integers(axes), _unbiasing(count)
    found = norm(x, axes, mean=bool(mean), centred=bool(centred), epsilon=epsilon / ratio)
    found = found if count is None else found * math.sqrt(ratio)
    return found if keepdims else np.squeeze(found, axes)


@operator("Normalise", structural=[1])
def normalise(
    x: Any, count: Any = None, *, axes: Any, epsilon: float, mean: int = 1, centred: int = 0
) -> Any:
    """x over its `deviation`."""
    ratio = _unbiasing(count)
    epsilon = epsilon / ratio or _LEAST_EPSILON
    found = normalised(x, integers(axes), mean=bool(mean), centred=bool(centred), epsilon=epsilon)
    return found if count is None else found / math.sqrt(ratio)


def _unbiasing(count: Any) -> float:
    return 1.0 if count is None else float(count.item() / (count.item() - 1))


@operator("LayerNormalization", learned=[1, 2], results=3, unused=["stash_type"])
def layer_norm(
    x: Any, scale: Any, bias: Any = None, *, axis: int = -1, epsilon: float = 1e-5
) -> Any:
    axes = tuple(range(x.ndim)[axis:])
    y = normalise(x, axes=axes, epsilon=epsilon, centred=True) * scale
    spread = deviation(x, axes=axes, epsilon=epsilon, centred=True)
    return y if bias is None else y + bias, np.mean(x, axes, keepdims=True), 1 / spread


@operator("RMSNormalization", learned=[1], unused=["stash_type"])
def rms_norm(x: Any, scale: Any, *, axis: int = -1, epsilon: float = 1e-5) -> Any:
    return normalise(x, axes=range(x.ndim)[axis:], epsilon=epsilon) * scale


@operator("ChannelAffine", learned=[1, 2])
def channel_affine(x: Any, scale: Any, shift: Any) -> Any:
    return x * per_channel(scale, x) + per_channel(shift, x)


@operator("InstanceNormalization", learned=[1, 2])
def instance_norm(x: Any, scale: Any, bias: Any, *, epsilon: float = 1e-5) -> Any:
    y = normalise(x, axes=range(2, x.ndim), epsilon=epsilon, centred=True)
    return channel_affine(y, scale, bias)


@operator("GroupNormalization", learned=[1, 2], unused=["stash_type"])
def group_norm(x: Any, scale: Any, bias: Any, *, num_groups: int, epsilon: float = 1e-5) -> Any:
    y = normalise(x.reshape(len(x), num_groups, -1), axes=2, epsilon=epsilon, centred=True)
    each = x.shape[1] // len(scale)  # Before opset 21 there was a scale for each group.
    return channel_affine(y.reshape(x.shape), np.repeat(scale, each), np.repeat(bias, each))


def batch_norm_terms(scale: Any, bias: Any, mean: Any, variance: Any, epsilon: float) -> Any:
    """The factor and the shift that a trained batch norm comes to."""
    factor = scale / np.sqrt(variance + epsilon)
    return factor, bias - mean * factor


@operator(
    "BatchNormalization",
    learned=[1, 2, 3, 4],
    unused=["is_test", "momentum"],
    spatial=(1,),
    training_mode=(0,),
)
def batch_norm(
    x: Any, scale: Any, bias: Any, mean: Any, variance: Any, *, epsilon: float = 1e-5
) -> Any:
    return channel_affine(x, *batch_norm_terms(scale, bias, mean, variance, epsilon))


@operator("LRN")
def local_response_norm(
    x: Any, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Any:
    pads = [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (x.ndim - 2)]
    squares = np.pad(np.square(x * math.sqrt(alpha / size)), pads)
    nearby = sum(squares[:, at : at + x.shape[1]] for at in range(size))
    return x * (bias + nearby) ** -beta


def divided_by_norm(x: Any, norm: Any) -> Any:
    return x / np.where(norm == 0, 1.0, norm)


@operator("LpNormalization", p=(1, 2))
def lp_norm(x: Any, *, axis: int = -1, p: int = 2) -> Any:
    if p == 2:
        return normalise(x, axes=axis, epsilon=0.0, mean=False)
    return divided_by_norm(x, np.linalg.norm(x, p, axis, keepdims=True))
