"""Arrays over the ring Z_2^width: integers that wrap around, which is what shares are made of.

An element rides in the smallest carrier that holds it: a byte, a 64-bit word, or a word of 128 or
256 bits on which only C can compute. Reduction is lazy. Addition, multiplication and left shifts
carry upwards only, so whatever lies above `width` cannot disturb the bits below, and is left there.
Operations that would bring it into view (right shifts, widening, packing) drop it first.

At width 1, + is XOR and * is AND, so shared booleans need no code of their own.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import prod
from operator import index
from typing import Any, NamedTuple

import numpy as np

from engine.ring import kernels, prg
from engine.ring.kernels import BYTE, CARRIERS, WORD, Array, Shape, carrier
from engine.ring.matrices import matmul
from engine.ring.traced import Traced

_ARRAYS = np.ndarray, Traced


class RingArray:
    """An immutable N-d array over Z_2^width. Its data may be a view that others share."""

    __slots__ = ("data", "width")
    __array_ufunc__ = None  # numpy must refuse `ndarray + ring`, not loop over objects

    def __init__(self, data: Array, width: int) -> None:
        if data.dtype is not CARRIERS.get(width) and data.dtype != carrier(width):
            raise ValueError(f"width {width} is carried in {carrier(width)}, not {data.dtype}")
        # numpy turns 0-d results into scalars, whose arithmetic warns when it wraps.
        self.data: Array = data if type(data) in _ARRAYS else np.asarray(data)
        self.width = width

    @classmethod
    def from_ints(cls, values: Any, width: int) -> RingArray:
        """Reduce integers of any size and sign: Python's, or numpy's integers and booleans."""
        dtype = carrier(width)
        if isinstance(values, int):
            return cls(_constant(values, width), width)
        # Left to itself, numpy reads the list [-1, 2**63] as floats.
        typed = isinstance(values, np.ndarray | np.generic)
        array = np.asarray(values, dtype=None if typed else object)
        if array.dtype == object:
            modulus, size = 1 << width, dtype.itemsize
            raw = b"".join([(index(v) % modulus).to_bytes(size, "little") for v in array.flat])
            return cls(np.frombuffer(raw, dtype).reshape(array.shape), width)
        if array.dtype.kind not in "biu":
            raise TypeError(f"ring elements are made from integers, not {array.dtype}")
        if width <= 64:
            return cls(array.astype(dtype), width)
        words = array.astype(np.int64 if array.dtype.kind == "i" else WORD, copy=False)
        return cls(kernels.recarry(words, dtype), width)

    @property
    def shape(self) -> Shape:
        return self.data.shape

    @property
    def size(self) -> int:
        return self.data.size

    @property
    def layout(self) -> RingLayout:
        return RingLayout(self.width, self.data.shape)

    def __repr__(self) -> str:
        return f"RingArray(shape={self.shape}, width={self.width})"

    def _operand(self, other: RingArray | int) -> Array:
        if isinstance(other, RingArray):
            if other.width != self.width:
                raise ValueError(f"cannot combine widths {self.width} and {other.width}")
            return other.data
        return _constant(index(other), self.width)

    def __add__(self, other: RingArray | int) -> RingArray:
        add = np.add if self.width <= 64 else kernels.add_wide
        return RingArray(add(self.data, self._operand(other)), self.width)

    def __sub__(self, other: RingArray | int) -> RingArray:
        subtract = np.subtract if self.width <= 64 else kernels.subtract_wide
        return RingArray(subtract(self.data, self._operand(other)), self.width)

    def __rsub__(self, other: int) -> RingArray:
        subtract = np.subtract if self.width <= 64 else kernels.subtract_wide
        return RingArray(subtract(self._operand(other), self.data), self.width)

    def __mul__(self, other: RingArray | int) -> RingArray:
        multiply = np.multiply if self.width <= 64 else kernels.multiply_wide
        return RingArray(multiply(self.data, self._operand(other)), self.width)

    def __xor__(self, other: RingArray) -> RingArray:
        """Of one shape."""
        a, b = (np.ravel(data).view(BYTE) for data in (self.data, self._operand(other)))
        return RingArray((a ^ b).view(self.data.dtype).reshape(self.shape), self.width)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> RingArray:
        return RingArray(np.negative(self.data), self.width) if self.width <= 64 else 0 - self

    def __matmul__(self, other: RingArray) -> RingArray:
        """(..., m, n) @ (..., n, p), with equal batch dimensions."""
        a, b = self.data, self._operand(other)
        if self.width <= 8:
            product = matmul(a.astype(WORD), b.astype(WORD))
            return RingArray(product.astype(BYTE), self.width)
        return RingArray(matmul(a, b), self.width)

    def __lshift__(self, n: int) -> RingArray:
        if _distance(n) >= self.width:
            return self.layout.zeros()
        if self.width > 64:
            return RingArray(kernels.shift_wide(self.data, n, 0), self.width)
        return RingArray(self.data << _constant(index(n), self.width), self.width)

    def __rshift__(self, n: int) -> RingArray:
        if _distance(n) >= self.width:
            return self.layout.zeros()
        if self.width > 64:
            spare = 8 * self.data.itemsize - self.width
            return RingArray(kernels.shift_wide(self.data, spare, spare + n), self.width)
        return RingArray(self._reduced() >> _constant(index(n), self.width), self.width)

    def shift_signed(self, n: int) -> RingArray:
        """Shift right, copying the sign bit, which also fills the carrier above `width`."""
        data, width = self.data, self.width
        spare = 8 * data.itemsize - width
        right = spare + min(_distance(n), width - 1)
        if width > 64:
            return RingArray(kernels.shift_wide(data, spare, right, signed=True), width)
        raised: Array = (data << spare if spare else data).view(np.int8 if width <= 8 else np.int64)
        return RingArray((raised >> right).view(data.dtype), width)

    def bit(self, i: int) -> RingArray:
        """Bit i of each element, at width 1."""
        if not 0 <= i < self.width:
            raise ValueError(f"width {self.width} has no bit {i}")
        word = self.data if self.width <= 64 else _limbs(self.data)[..., i // 64]
        return RingArray((word >> index(i) % 64).astype(BYTE), 1)

    def resize(self, width: int) -> RingArray:
        """Drop high bits, or extend with zeros."""
        dtype = carrier(width)
        data = self._reduced() if width > self.width else self.data
        if data.dtype != dtype:
            is_wide = max(width, self.width) > 64
            data = kernels.recarry(data, dtype) if is_wide else data.astype(dtype)
        return RingArray(data, width)

    def raised(self, width: int) -> RingArray:
        """These bits as the top ones of a wider ring. The shift drops whatever lay above them."""
        lazy = (
            RingArray(self.data, width)
            if self.data.dtype is CARRIERS[width]
            else self.resize(width)
        )
        return lazy << width - self.width

    def _reduced(self) -> Array:
        spare = 8 * self.data.itemsize - self.width
        if not spare:
            return self.data
        if self.width > 64:
            return kernels.shift_wide(self.data, spare, spare)
        return self.data & _constant(-1, self.width)

    def sum(self, axis: int) -> RingArray:
        if self.width <= 8:
            return RingArray(self.data.sum(axis, dtype=BYTE), self.width)
        return RingArray(kernels.sum_axis(self.data, axis), self.width)

    def cumsum(self, axis: int) -> RingArray:
        if self.width <= 8:
            return RingArray(self.data.cumsum(axis, BYTE), self.width)
        return RingArray(kernels.running_sums(self.data, axis), self.width)

    def reshape(self, shape: Shape | int) -> RingArray:
        return RingArray(self.data.reshape(shape), self.width)

    def __getitem__(self, key: Any) -> RingArray:
        return RingArray(self.data[key], self.width)

    def rearrange(self, fn: Callable[[Array], Array]) -> RingArray:
        """Apply a numpy function that moves or repeats elements without looking at them."""
        data: Any = self.data
        return RingArray(data.moved(fn) if isinstance(data, Traced) else fn(data), self.width)

    def pack(self) -> Array:
        """Bytes for the wire: `width` bits an element, low bit first, and spare bits zero."""
        if self.width == 1:
            return kernels.pack_bits(self.data.ravel())
        return kernels.pack_rows(self.data, self.data.itemsize, self.width)


class RingLayout(NamedTuple):
    """All that is public about a RingArray: enough to receive one, or to draw one at random."""

    width: int
    shape: Shape

    @property
    def nbytes(self) -> int:
        return (prod(self.shape) * self.width + 7) // 8

    @property
    def storage(self) -> tuple[np.dtype[Any], Shape]:
        """The dtype and shape of the data."""
        return carrier(self.width), self.shape

    def holding(self, data: Any) -> RingArray:
        return RingArray(data, self.width)

    def unpack(self, buffer: Any) -> RingArray:
        """Undo `pack`. The result may be a view of the buffer, which must then never change."""
        dtype, size = carrier(self.width), prod(self.shape)
        if self.width == 1:
            data = kernels.unpack_bits(kernels.packed_bytes(buffer, size), size)
        else:
            data = kernels.unpack_rows(buffer, size, dtype.itemsize, self.width).view(dtype)
        if not data.flags.aligned:  # numpy would otherwise copy it for every operation
            data = data.copy()
        return RingArray(data.reshape(self.shape), self.width)

    def expand(self, seed: bytes) -> RingArray:
        """Uniform elements, each from one carrier's worth of the seed's stream."""
        dtype = carrier(self.width)
        return RingArray(prg.fill(seed, np.empty(self.shape, dtype)), self.width)

    def zeros(self) -> RingArray:
        return RingArray(np.zeros(self.shape, carrier(self.width)), self.width)


def concatenate(arrays: Sequence[RingArray], axis: int = 0) -> RingArray:
    width = common_width(arrays)
    return RingArray(np.concatenate([x.data for x in arrays], axis), width)


def common_width(arrays: Sequence[RingArray]) -> int:
    if not arrays:
        raise ValueError("at least one array is needed")
    width = arrays[0].width
    for x in arrays:
        if x.width != width:
            raise ValueError(f"cannot combine widths {width} and {x.width}")
    return width


def _distance(n: int) -> int:
    if n < 0:
        raise ValueError(f"cannot shift by {n} bits")
    return index(n)


@lru_cache(maxsize=1024)
def _constant(value: int, width: int) -> Array:
    """Read-only, since it is shared."""
    dtype = carrier(width)
    return np.ndarray((), dtype, (value % (1 << width)).to_bytes(dtype.itemsize, "little"))


def _limbs(wide: Array) -> Array:
    """A view of wide words with one more axis, lowest limb first."""
    return wide[..., np.newaxis].view(WORD)
