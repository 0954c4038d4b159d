"""What the operations that numpy lacks mean, on plain arrays."""

import math
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from engine.errors import RangeError
from engine.graph.causes import CAUSES
from engine.graph.dtypes import Array
from engine.graph.ir import Shape
from engine.ring import windows
from engine.ring.windows import Axis, Convolution

erfc = np.vectorize(math.erfc, otypes=[float])


def sigmoid(x: Array) -> Any:
    small = np.exp(-abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


def exponent(x: Array) -> Array:
    """The least e for which |x| < 2^e. That of 0 is 0 here, and in fixed point the lowest."""
    return np.asarray(np.frexp(x)[1], np.int64)


def power(x: Array, y: Array) -> Any:
    """exp(y log x), and so NaN for every negative x."""
    return np.where((x >= 0) & ~np.isnan(y), np.power(abs(x), y), np.nan)


def softmax(x: Array, axis: int) -> Any:
    weights = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return weights / weights.sum(axis, keepdims=True)


def logsumexp(x: Array, axis: int) -> Any:
    largest = x.max(axis, keepdims=True)
    largest = np.where(np.isinf(largest), 0, largest)
    return np.squeeze(largest, axis) + np.log(np.exp(x - largest).sum(axis))


def norm(x: Array, *, axis: int, count: int, centred: bool, epsilon: float) -> Any:
    return np.sqrt(np.square(_centred(x, axis) if centred else x).sum(axis) / count + epsilon)


def normalise(x: Array, *, axis: int, count: int, centred: bool, epsilon: float) -> Any:
    x = _centred(x, axis) if centred else x
    return x / np.expand_dims(norm(x, axis=axis, count=count, centred=False, epsilon=epsilon), axis)


def _centred(x: Array, axis: int) -> Any:
    x = x - x.take([0], axis)  # A constant row becomes exactly 0.
    return x - x.mean(axis, keepdims=True)


def sort(*operands: Array, keys: int) -> list[Array]:
    """The other operands, each row in the stable order of the keys, of which the first leads."""
    order = np.lexsort(operands[:keys][::-1])
    return [np.take_along_axis(x, order, -1) for x in operands[keys:]]


def match(present: Array, *operands: Array, keys: int, entries: int, unique: int) -> list[Array]:
    """Compare the first rows, the *entries*, with the other rows, the *queries*, by their keys.

    It gives which queries have an entry, which entries have a query, and which rows repeat an
    earlier row of their own side. Then come the entries' columns for each query, from its last
    entry, or 0. Only rows that are `present` count, and NaN equals NaN.
    With `unique` at 1 no entry may repeat, and at 2 no query either.
    """
    rows, codes = len(present), np.asarray(~present, np.int64)
    for key in operands[:keys]:
        codes = np.unique(codes * rows + np.unique(key, return_inverse=True)[1], False, True)[1]
    own, others = codes[:entries], codes[entries:]
    repeated = np.array(present)
    repeated[np.unique(2 * codes + (np.arange(rows) < entries), return_index=True)[1]] = False
    if repeated[: (0, entries, rows)[unique]].any():
        raise RangeError(f"The result is faulty: {CAUSES['repeated keys']}.")
    last = np.full(rows, -1)
    np.maximum.at(last, own, np.arange(entries))
    at = np.where(present[entries:], last[others], -1)
    columns = [np.append(x, x.dtype.type(0))[at] for x in operands[keys:]]
    return [at >= 0, present[:entries] & np.isin(own, others), repeated, *columns]


def draw(*, shape: Shape, bits: int, public: bool = False) -> Array:
    words = np.frombuffer(os.urandom(8 * math.prod(shape)), np.uint64)
    return np.asarray(words >> np.uint64(64 - bits), np.int64).reshape(shape)


def shuffle(*operands: Array) -> list[Array]:
    order = np.argsort(draw(shape=operands[0].shape[:1], bits=63))
    return [x[order] for x in operands]


def gather(table: Array, index: Array) -> Any:
    """table[b, index[b, j], :]. A negative index counts from the end."""
    if ((index < -table.shape[1]) | (index >= table.shape[1])).any():
        raise RangeError(f"An index is out of bounds for an axis of length {table.shape[1]}.")
    return table[np.arange(len(table))[:, None], index]


def sliding_axes(
    shape: Shape, kernel: Shape, *, strides: Shape, pads: Sequence[Shape], dilations: Shape
) -> tuple[Axis, ...]:
    """How windows slide over images of this shape. Whether they fit is yet to be checked."""
    rank = len(shape) - 2
    if rank < 1:
        raise ValueError(f"images have shape (batch, channels, *spatial), not {shape}")
    given = {"kernel": kernel, "strides": strides, "pads": pads, "dilations": dilations}
    for name, entries in given.items():
        if type(entries) is not tuple or len(entries) != rank:
            raise ValueError(f"{name} needs an entry for each spatial axis of shape {shape}")
    if any(type(pair) is not tuple or len(pair) != 2 for pair in pads):
        raise ValueError("pads are pairs: (before, after)")
    axes = tuple(map(Axis, shape[2:], kernel, strides, dilations, *zip(*pads, strict=True)))
    for axis in axes:
        axis.check()
    return axes


def convolution_of(images: Shape, weights: Shape, *, groups: int, **sliding: Any) -> Convolution:
    if len(images) != len(weights):
        raise ValueError(f"images of shape {images} need weights with as many axes, not {weights}")
    axes = sliding_axes(images, weights[2:], **sliding)
    if type(groups) is not int or groups < 1 or weights[0] % groups:
        raise ValueError(f"{weights[0]} filters do not make {groups!r:.40} equal groups")
    if images[1] != groups * weights[1]:
        raise ValueError(
            f"weights of shape {weights} with groups={groups} need {groups * weights[1]} channels, "
            f"but images of shape {images} have {images[1]}"
        )
    convolution = Convolution(images[0], groups, weights[1], weights[0] // groups, axes)
    convolution.check()
    return convolution


def convolve(images: Array, weights: Array, convolution: Convolution) -> Array:
    """Each group's filters times its patches, an image at a time."""
    groups, terms = convolution.groups, convolution.terms
    result = np.empty(convolution.shapes[2], images.dtype)
    for image, out in zip(images, result, strict=True):
        patches = windows.gather(image[None], convolution.axes).reshape(groups, terms, -1)
        out[...] = (weights.reshape(groups, -1, terms) @ patches).reshape(out.shape)
    return result


GELUS: dict[bool, Callable[[Array], Any]] = {
    False: lambda x: x * erfc(-x / math.sqrt(2)) / 2,
    True: lambda x: x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)),
}
ROUNDINGS = {"floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "even": np.rint}
GATES = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
