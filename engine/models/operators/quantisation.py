"""Quantised checkpoints. The levels are held as whole reals, which spares two conversions."""

from typing import Any

import numpy as np

from engine.models.network import to_single
from engine.models.operators import operator

# The least and greatest level of each of ONNX's integer types, by its code.
_LEVELS = {
    2: (0, 255),
    3: (-128, 127),
    4: (0, 65535),
    5: (-32768, 32767),
    21: (0, 15),
    22: (-8, 7),
    25: (0, 3),
    26: (-2, 1),
}


def _spread(parameter: Any, x: Any, axis: int, block_size: int) -> Any:
    """A scale or a zero point for the tensor, for each slice or for each block, to fit x."""
    if parameter.size == 1:
        return parameter.reshape(())
    if block_size:
        return np.take(parameter, np.arange(x.shape[axis]) // block_size, axis)
    if parameter.ndim > 1:  # one for each row or column of a stack of matrices
        return parameter
    return parameter.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))


@operator(
    "QuantizeLinear",
    learned=[0, 1, 2],
    unused=["precision", "saturate"],
    output_dtype=tuple(_LEVELS),
)
def quantize(
    x: Any,
    scale: Any,
    zero: Any = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 2,
) -> Any:
    levels = np.rint(x / _spread(scale, x, axis, block_size))
    if zero is not None:
        levels = levels + _spread(zero, x, axis, block_size)
    return np.clip(levels, *_LEVELS[output_dtype])


@operator("DequantizeLinear", learned=[0, 1, 2], unused=["output_dtype"])
def dequantize(x: Any, scale: Any, zero: Any = None, *, axis: int = 1, block_size: int = 0) -> Any:
    levels = x if zero is None else x - _spread(zero, x, axis, block_size)
    return levels.astype(float) if scale is None else levels * _spread(scale, x, axis, block_size)


@operator("DynamicQuantizeLinear", results=3)
def dynamic_quantize(x: Any) -> Any:
    """The levels, the scale and the zero point. Plain arrays are rounded as float32 would be."""
    low, high = np.minimum(np.min(x), 0.0), np.maximum(np.max(x), 0.0)
    scale = to_single(np.where(high > low, (high - low) / 255, 1.0))
    zero = np.clip(np.rint(to_single(np.reshape(-low / scale, 1))), 0, 255).reshape(())
    return np.clip(np.rint(to_single(x / scale)) + zero, 0, 255), scale, zero
