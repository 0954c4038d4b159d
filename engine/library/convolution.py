"""Convolution and pooling, on secrets and on plain arrays.

Images have shape (batch, channels, *spatial), with one to three spatial axes. `kernel`, `strides`
and `dilations` hold a number for each spatial axis, and `pads` a pair: (before, after). The last
three are the keywords `sliding`. Arguments that do not fit raise ValueError.
"""

import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from engine.graph.dtypes import NUMPY, Array, widest
from engine.graph.ir import DType
from engine.graph.reference import sliding_axes
from engine.graph.tracer import apply, holds_secret, lift, operand_dtype
from engine.graph.type_rules import require
from engine.ring.windows import Axis

Pads = Sequence[Sequence[int]]


def convolve(x: Any, w: Any, *, groups: int = 1, **sliding: Any) -> Any:
    """Slide filters of shape (filters, channels / groups, *kernel) over x, without flipping."""
    operands = _operands([x, w], DType.INTEGER)
    return apply("convolve", *operands, **_sliding(**sliding), groups=operator.index(groups))


def max_pool(x: Any, *, kernel: Sequence[int], ceil_mode: bool = False, **sliding: Any) -> Any:
    """The largest of each window. Padding repeats an element of its window, and so never wins."""
    (x,) = _operands([x], DType.BOOLEAN)
    axes = sliding_axes(x.shape, _whole(kernel), **_sliding(**sliding))
    axes = tuple(map(_rounded_up, axes)) if ceil_mode else axes
    windows = _windows(x, axes, repeat=True)
    counts = [_taps_within(axis, 0, axis.size) for axis in axes]
    require(all(count.all() for count in counts), "a window holds nothing but padding")
    return np.max(windows, axis=2)


def avg_pool(
    x: Any,
    *,
    kernel: Sequence[int],
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    divisor: int | None = None,
    **sliding: Any,
) -> Any:
    """The mean of each window, or its sum over `divisor`. What `ceil_mode` adds never counts."""
    (x,) = _operands([x], DType.REAL)
    given = sliding_axes(x.shape, _whole(kernel), **_sliding(**sliding))
    axes = tuple(map(_rounded_up, given)) if ceil_mode else given
    windows = _windows(x, axes, repeat=False)
    if divisor is not None:
        return np.sum(windows, axis=2) / divisor
    ends = [(-a.before, a.size + a.after) if count_include_pad else (0, a.size) for a in given]
    counts = [_taps_within(axis, *pair) for axis, pair in zip(axes, ends, strict=True)]
    require(all(count.all() for count in counts), "a window holds nothing but padding")
    if all((count == axis.kernel).all() for count, axis in zip(counts, axes, strict=True)):
        return np.mean(windows, axis=2)
    return np.sum(windows, axis=2) / reduce(np.multiply.outer, counts)


def _operands(operands: list[Any], at_least: DType) -> list[Any]:
    dtype = widest(at_least, *map(operand_dtype, operands))
    if holds_secret(operands):
        return [lift(x, dtype) for x in operands]
    return [np.asarray(x, NUMPY[dtype]) for x in operands]


def _whole(numbers: Sequence[int]) -> tuple[int, ...]:
    return tuple(map(operator.index, numbers))


def _sliding(strides: Sequence[int], pads: Pads, dilations: Sequence[int]) -> dict[str, Any]:
    pairs = tuple(map(_whole, pads))
    return {"strides": _whole(strides), "pads": pairs, "dilations": _whole(dilations)}


def _windows(x: Any, axes: Sequence[Axis], repeat: bool) -> Any:
    sliding = _sliding(
        [a.stride for a in axes], [(a.before, a.after) for a in axes], [a.dilation for a in axes]
    )
    return apply("windows", x, kernel=tuple(a.kernel for a in axes), repeat=repeat, **sliding)


def _rounded_up(axis: Axis) -> Axis:
    """Pad for a last window that hangs over the end, unless it would start in the padding."""
    last = -(-axis.slack // axis.stride)
    last -= axis.position(last, 0) >= axis.size
    if last < 0:
        return axis
    return axis._replace(after=max(axis.position(last, axis.kernel - 1) + 1 - axis.size, 0))


def _taps_within(axis: Axis, start: int, stop: int) -> Array:
    """For each window, how many of its taps lie from `start` up to `stop`."""
    first = axis.position(np.arange(axis.windows), 0)
    low, high = (
        np.clip(-((first - end) // axis.dilation), 0, axis.kernel) for end in (start, stop)
    )
    return np.asarray(high - low)
