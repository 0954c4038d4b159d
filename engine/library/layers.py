"""The layers of a neural network that numpy lacks. Each works on secrets and on plain arrays."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from engine.graph.dispatch import blaming
from engine.graph.ir import DType
from engine.graph.tracer import apply, as_array, holds_secret, lift
from engine.library.convolution import avg_pool, convolve, max_pool
from engine.library.normalising import logsumexp, normalised

Pair = int | Sequence[int]
"""One number for both height and width, or one for each."""


def as_reals(x: Any) -> Any:
    return as_array(x, DType.REAL)


def relu(input: Any) -> Any:
    """max(input, 0)."""
    with blaming("relu"):
        return np.maximum(lift(input) if holds_secret(input) else input, 0)


def sigmoid(input: Any) -> Any:
    """1 / (1 + exp(-input)), without overflow."""
    with blaming("sigmoid"):
        return apply("sigmoid", as_reals(input))


def gelu(input: Any, approximate: str = "none") -> Any:
    """input times the normal distribution function, or with "tanh" the usual stand-in for it."""
    with blaming("gelu"):
        if approximate not in ("none", "tanh"):
            raise ValueError(f"approximate must be 'none' or 'tanh', not {approximate!r}")
        return apply("gelu", as_reals(input), approximated=approximate == "tanh")


def softmax(input: Any, axis: int = -1) -> Any:
    """exp(input), scaled to sum to 1 along the axis. An element masked with -inf gets 0."""
    with blaming("softmax"):
        x = as_reals(input)
        return apply("softmax", x, axis=normalize_axis_index(axis, x.ndim))


def log_softmax(input: Any, axis: int = -1) -> Any:
    """The logarithm of `softmax`, also where that is too small to hold."""
    with blaming("log_softmax"):
        x = as_reals(input)
        if not x.shape[normalize_axis_index(axis, x.ndim)]:
            return x.copy()
        if not holds_secret(x):
            x = x - np.max(x, axis, keepdims=True)  # Floating point would lose the small sum.
        return x - logsumexp(x, axis)


def layer_norm(
    input: Any,
    normalized_shape: int | Sequence[int],
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
) -> Any:
    """Mean 0 and variance 1 over the last axes, of `normalized_shape`; then weight and bias."""
    with blaming("layer_norm"):
        x = as_reals(input)
        shape = tuple(map(operator.index, np.atleast_1d(normalized_shape)))
        if not shape or x.shape[-len(shape) :] != shape:
            raise ValueError(f"shape {x.shape} does not end in normalized_shape, {shape}")
        weight, bias = (None if part is None else as_reals(part) for part in (weight, bias))
        if any(part is not None and part.shape != shape for part in (weight, bias)):
            raise ValueError(f"weight and bias need the shape {shape}")
        if holds_secret(eps) or not 0 <= eps < np.inf:
            raise ValueError("eps is a public number from 0 up")
        result = normalised(x, range(-len(shape), 0), mean=True, centred=True, epsilon=eps)
        result = result if weight is None else result * weight
        return result if bias is None else result + bias


def conv2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Pair = 1,
    padding: Pair | str = 0,
    dilation: Pair = 1,
    groups: int = 1,
) -> Any:
    """Slide filters of shape (O, C / groups, kH, kW) over (N, C, H, W) or (C, H, W)."""
    with blaming("conv2d"):
        x, batched = _images(input)
        weight, strides, dilations = as_array(weight), _pair(stride), _pair(dilation)
        if weight.ndim != 4:
            raise ValueError(f"weight has shape (O, C / groups, kH, kW), not {weight.shape}")
        if not isinstance(padding, str):
            pads = [(n, n) for n in _pair(padding)]
        elif padding == "valid":
            pads = [(0, 0), (0, 0)]
        elif padding == "same" and strides == (1, 1):
            totals = [(k - 1) * d for k, d in zip(weight.shape[2:], dilations, strict=True)]
            pads = [(total // 2, total - total // 2) for total in totals]
        else:
            raise ValueError("padding is a number, a pair, 'valid', or with stride 1 'same'")
        result = convolve(x, weight, strides=strides, pads=pads, dilations=dilations, groups=groups)
        if bias is not None:
            bias = as_array(bias)
            if bias.shape != weight.shape[:1]:
                raise ValueError(f"bias needs the shape {weight.shape[:1]}, not {bias.shape}")
            result = result + bias[:, None, None]
        return result if batched else result[0]


def max_pool2d(
    input: Any,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    dilation: Pair = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest of each window of (N, C, H, W) or (C, H, W). It gives no indices."""
    with blaming("max_pool2d"):
        if return_indices:
            raise ValueError("return_indices is not supported. Leave it out")
        x, batched = _images(input)
        sliding = _pooling(kernel_size, stride, padding)
        result = max_pool(x, dilations=_pair(dilation), ceil_mode=ceil_mode, **sliding)
        return result if batched else result[0]


def avg_pool2d(
    input: Any,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Any:
    """The mean of each window of (N, C, H, W) or (C, H, W)."""
    with blaming("avg_pool2d"):
        if divisor_override is not None and operator.index(divisor_override) == 0:
            raise ValueError("divisor_override cannot be 0")
        x, batched = _images(input)
        result = avg_pool(
            x,
            dilations=(1, 1),
            ceil_mode=ceil_mode,
            count_include_pad=count_include_pad,
            divisor=divisor_override,
            **_pooling(kernel_size, stride, padding),
        )
        return result if batched else result[0]


def _images(input: Any) -> tuple[Any, bool]:
    """A batch of images, and whether the input was one."""
    x = as_array(input)
    if x.ndim not in (3, 4):
        raise ValueError(f"input has shape (N, C, H, W) or (C, H, W), not {x.shape}")
    return (x, True) if x.ndim == 4 else (x[None], False)


def _pair(given: Pair) -> tuple[int, int]:
    numbers = np.atleast_1d(given)
    if numbers.shape not in ((1,), (2,)) or numbers.dtype.kind not in "iu":
        raise ValueError(f"expected a whole number or a pair of them, not {given!r}")
    return int(numbers[0]), int(numbers[-1])


def _pooling(kernel_size: Pair, stride: Pair | None, padding: Pair) -> dict[str, Any]:
    kernel, pads = _pair(kernel_size), _pair(padding)
    if any(pad > max(size // 2, 0) for pad, size in zip(pads, kernel, strict=True)):
        raise ValueError(f"padding {pads} is more than half of kernel_size {kernel}")
    strides = kernel if stride is None or not np.size(stride) else _pair(stride)
    return {"kernel": kernel, "strides": strides, "pads": [(pad, pad) for pad in pads]}
