"""Bit-sliced bits, for boolean circuits on many elements at once.

A plane holds one bit of each of `count` elements, eight to a byte, so one AND of two planes
evaluates a gate for all the elements. An adder on w-bit numbers works on w planes, and picks out
its wires by indexing them.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from engine.ring import kernels, prg
from engine.ring.array import RingArray
from engine.ring.kernels import (
    BYTE,
    Array,
    Shape,
    carrier,
    checked_input,
    current_path,
    native,
    new_output,
)


class BitPlanes:
    """An immutable array of planes. Element e is bit e % 8 of byte e // 8 on the data's last axis.

    Bits past `count` are garbage. As in GF(2), + and - are XOR and * is AND, so that a protocol
    written for RingArray runs on planes too.
    """

    __slots__ = ("count", "data")
    __array_ufunc__ = None  # numpy must refuse `ndarray ^ planes`, not loop over objects

    def __init__(self, data: Array, count: int) -> None:
        if data.dtype != BYTE or count < 0 or not data.ndim or data.shape[-1] != (count + 7) // 8:
            raise ValueError(f"{data.dtype} of shape {data.shape} is not planes of {count} bits")
        self.data = data
        self.count = count

    @property
    def shape(self) -> Shape:
        return self.data.shape[:-1]

    @property
    def layout(self) -> PlaneLayout:
        return PlaneLayout(self.data.shape[:-1], self.count)

    def __len__(self) -> int:
        if self.data.ndim == 1:
            raise TypeError("a single plane has no length")
        return len(self.data)

    def __repr__(self) -> str:
        return f"BitPlanes(shape={self.shape}, count={self.count})"

    def _operand(self, other: BitPlanes) -> Array:
        if other.count != self.count:
            raise ValueError(f"cannot combine planes of {self.count} and {other.count} bits")
        return other.data

    def __xor__(self, other: BitPlanes) -> BitPlanes:
        return BitPlanes(self.data ^ self._operand(other), self.count)

    def __and__(self, other: BitPlanes) -> BitPlanes:
        return BitPlanes(self.data & self._operand(other), self.count)

    def __invert__(self) -> BitPlanes:
        return BitPlanes(~self.data, self.count)

    __add__ = __sub__ = __xor__
    __mul__ = __and__

    def __getitem__(self, key: Any) -> BitPlanes:
        leading = key if isinstance(key, tuple) else (key,)
        # The closing slice keeps the key, even one with an ellipsis, away from the bytes' axis.
        return BitPlanes(self.data[(*leading, slice(None))], self.count)

    def reshape(self, shape: Shape) -> BitPlanes:
        if self.count == 0:  # without any bytes, numpy can neither check the shape nor solve a -1
            shape = np.empty(self.shape, BYTE).reshape(shape).shape
        return BitPlanes(self.data.reshape((*shape, self.data.shape[-1])), self.count)

    def pack(self) -> Array:
        """Bytes for the wire: `count` bits a plane with no padding between, and spare bits zero."""
        return kernels.pack_rows(self.data, self.data.shape[-1], self.count)

    def to_ring(self) -> RingArray:
        """Undo `slice_bits`: w planes, lowest bit first, become `count` elements of width w."""
        if self.data.ndim != 2:
            raise ValueError(f"ring elements are made from a row of planes, not shape {self.shape}")
        width = len(self.data)
        source = checked_input(self.data, BYTE, (width, (self.count + 7) // 8))
        words, out = new_output(carrier(width), (self.count,))
        native().hr_planes_to_words(current_path(), out, source, words.itemsize, width, self.count)
        return RingArray(words, width)

    def to_bits(self) -> RingArray:
        """The same bits at width 1, with shape (*shape, count)."""
        return RingArray(kernels.unpack_bits(self.data, self.count), 1)


class PlaneLayout(NamedTuple):
    """All that is public about BitPlanes: enough to receive them, or to draw them at random."""

    shape: Shape
    count: int  # type: ignore[assignment]  # hides tuple.count, which a layout has no use for

    @property
    def nbytes(self) -> int:
        return (prod(self.shape) * self.count + 7) // 8

    @property
    def _data_shape(self) -> Shape:
        return (*self.shape, (self.count + 7) // 8)

    @property
    def storage(self) -> tuple[np.dtype[Any], Shape]:
        """The dtype and shape of the data."""
        return BYTE, self._data_shape

    def holding(self, data: Any) -> BitPlanes:
        return BitPlanes(data, self.count)

    def unpack(self, buffer: Any) -> BitPlanes:
        """Undo `pack`. The result may be a view of the buffer, which must then never change."""
        shape = self._data_shape
        data = kernels.unpack_rows(buffer, prod(self.shape), shape[-1], self.count)
        return BitPlanes(data.reshape(shape), self.count)

    def expand(self, seed: bytes) -> BitPlanes:
        return BitPlanes(prg.fill(seed, np.empty(self._data_shape, BYTE)), self.count)

    def zeros(self) -> BitPlanes:
        return BitPlanes(np.zeros(self._data_shape, BYTE), self.count)

    def ones(self) -> BitPlanes:
        return ~self.zeros()


def slice_bits(x: RingArray) -> BitPlanes:
    """A 1-d array as `x.width` planes, lowest bit first."""
    source = checked_input(x.data, carrier(x.width), (x.size,))
    planes, out = new_output(BYTE, (x.width, (x.size + 7) // 8))
    native().hr_words_to_planes(current_path(), out, source, x.data.itemsize, x.width, x.size)
    return BitPlanes(planes, x.size)


def from_bits(x: RingArray) -> BitPlanes:
    """Undo `to_bits`: the last axis of a width-1 array becomes the planes' elements."""
    if x.width != 1 or not x.shape:
        raise ValueError(f"planes are made from bits with at least one axis, not {x}")
    return BitPlanes(kernels.pack_bits(x.data), x.shape[-1])


def join_planes(parts: Sequence[BitPlanes], axis: int = 0) -> BitPlanes:
    """Concatenate along one of the leading axes."""
    count = _common_count(parts)
    axis = np.lib.array_utils.normalize_axis_index(axis, parts[0].data.ndim - 1)
    return BitPlanes(np.concatenate([part.data for part in parts], axis), count)


def stack_planes(parts: Sequence[BitPlanes]) -> BitPlanes:
    """Stack along a new first axis."""
    count = _common_count(parts)
    return BitPlanes(np.concatenate([part.data[None] for part in parts]), count)


def _common_count(parts: Sequence[BitPlanes]) -> int:
    counts = {part.count for part in parts}
    if len(counts) != 1:
        raise ValueError(f"expected planes with one count of bits, not {sorted(counts)}")
    return counts.pop()
