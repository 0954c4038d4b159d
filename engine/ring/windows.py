"""Windows that slide over images: their geometry, and the checked door to their kernels.

Images have shape (batch, channels, *spatial), with one to three spatial axes. A window's *taps* are
the positions that it reads. A convolution is a matrix product of the filters with the *patches*,
which hold a column of taps for each window. The kernel makes them a tile at a time.
"""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

from engine.ring._native import lib
from engine.ring.array import RingArray, common_width
from engine.ring.kernels import (
    Array,
    Shape,
    checked_input,
    current_path,
    native,
    new_output,
    word_for,
)
from engine.ring.matrices import LEAST_PIECE
from engine.ring.threads import pieces_for, spread

_MAX_AXES = 3
_MAX_LENGTH = 2**40
"""Positions then stay far from the end of C's 64-bit integers."""


class Axis(NamedTuple):
    """How windows slide along one spatial axis, which is padded `before` and `after`."""

    size: int
    kernel: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def slack(self) -> int:
        """How far a window can move."""
        return self.before + self.size + self.after - self.span

    @property
    def windows(self) -> int:
        return self.slack // self.stride + 1

    def position(self, window: Any, tap: Any) -> Any:
        """What a tap reads. Padding lies below 0, and from `size` on."""
        return window * self.stride + tap * self.dilation - self.before

    def check(self) -> None:
        """Raise ValueError unless each number is valid by itself."""
        names = "an image's size", "a kernel's size", "a stride", "a dilation", "padding", "padding"
        for name, number in zip(names, self, strict=True):
            _check_count(name, number, least=int(name != "padding"))


def _check_count(name: str, number: int, least: int) -> None:
    if type(number) is not int or not least <= number <= _MAX_LENGTH:
        raise ValueError(f"{name} is a whole number from {least} to 2^40, not {number!r:.40}")


def check_axes(axes: Sequence[Axis]) -> None:
    if not 1 <= len(axes) <= _MAX_AXES:
        raise ValueError(f"windows slide along 1 to {_MAX_AXES} axes, not {len(axes)}")
    for axis in axes:
        axis.check()
        if axis.slack < 0:
            raise ValueError(
                f"a window that spans {axis.span} does not fit an axis of {axis.size}, "
                f"padded by {axis.before} and {axis.after}"
            )


def windows_shape(shape: Shape, axes: Sequence[Axis]) -> Shape:
    """(batch, channels, taps, *windows)"""
    return (*shape[:2], prod(a.kernel for a in axes), *(a.windows for a in axes))


class Convolution(NamedTuple):
    """The geometry of a convolution. `channels` and `filters` count those of one group."""

    batch: int
    groups: int
    channels: int
    filters: int
    axes: tuple[Axis, ...]

    @classmethod
    def from_dims(cls, dims: Sequence[int]) -> "Convolution":
        """Undo `dims`. Raises ValueError for integers that are no convolution's."""
        each = len(Axis._fields)
        if len(dims) % each != 4:
            raise ValueError(f"no convolution is described by {len(dims)} integers")
        batch, groups, channels, filters = dims[:4]
        axes = tuple(Axis(*dims[at : at + each]) for at in range(4, len(dims), each))
        convolution = cls(batch, groups, channels, filters, axes)
        convolution.check()
        return convolution

    @property
    def dims(self) -> tuple[int, ...]:
        """Stores name triples by these, so their order never changes."""
        return (*self[:4], *(number for axis in self.axes for number in axis))

    @property
    def shapes(self) -> tuple[Shape, Shape, Shape]:
        """Those of the images, the weights and the result."""
        return (
            (self.batch, self.groups * self.channels, *(a.size for a in self.axes)),
            (self.groups * self.filters, self.channels, *(a.kernel for a in self.axes)),
            (self.batch, self.groups * self.filters, *(a.windows for a in self.axes)),
        )

    @property
    def terms(self) -> int:
        """The products that make one element of the result."""
        return self.channels * prod(a.kernel for a in self.axes)

    def check(self) -> None:
        _check_count("the number of images", self.batch, least=0)
        for name in ("groups", "channels", "filters"):
            _check_count(f"the number of {name}", getattr(self, name), least=1)
        check_axes(self.axes)


def _native_axes(axes: Sequence[Axis]) -> list[tuple[int, ...]]:
    padded = [Axis(1, 1)] * (_MAX_AXES - len(axes)) + list(axes)
    return [(a.size, a.kernel, a.stride, a.dilation, a.before, a.windows) for a in padded]


def gather(x: Array, axes: Sequence[Axis], repeat: bool = False) -> Array:
    """Every window of x, in `windows_shape`, for plain numbers and for a ring's carriers.

    Padding reads as 0, or with `repeat` as another tap of its window, which no maximum notices.
    """
    check_axes(axes)
    if x.dtype.hasobject:
        raise ValueError("windows hold numbers, not objects")
    source = checked_input(x, x.dtype, (*x.shape[:2], *(axis.size for axis in axes)))
    result, out = new_output(x.dtype, windows_shape(x.shape, axes))
    lib.hr_gather_windows(out, source, x.itemsize, prod(x.shape[:2]), _native_axes(axes), repeat)
    return result


def convolve(
    images: RingArray, weights: RingArray, convolution: Convolution, low_bits: bool = False
) -> RingArray:
    """Further axes in front, the same for both operands, count separate convolutions.

    With `low_bits`, each weight stands for its lowest bit, which takes no multiplication.
    """
    convolution.check()
    width = common_width((images, weights))
    if width <= 8:
        return convolve(images.resize(64), weights.resize(64), convolution, low_bits).resize(width)
    dtype, items = word_for(width), images.shape[: -2 - len(convolution.axes)]
    left, right, shape = (items + shape for shape in convolution.shapes)
    operands = checked_input(images.data, dtype, left), checked_input(weights.data, dtype, right)
    result, out = new_output(dtype, shape)
    geometry = prod(items), *convolution[:4], _native_axes(convolution.axes)
    arguments = current_path(), dtype.itemsize, out, *operands, *geometry, low_bits
    pieces = pieces_for(result.size * convolution.terms, LEAST_PIECE)
    if not all(spread(lambda k: native().hr_convolve(*arguments, k, pieces), pieces)):
        raise MemoryError("no memory for the patches of a convolution")
    return RingArray(result, width)
