"""Matrix products and convolutions as products of polynomials (Huang et al., Cheetah, 2022).

A coefficient of a product of polynomials is a sum of products. With m x n numbers of the left
operand and n x p of the right at well chosen degrees, m x p coefficients are the matrix product:

    left[i, j] at j m + i,   right[j, l] at (l n + n - 1 - j) m,   result at (l n + n - 1) m + i

The right operand is then a polynomial in X^m, whose transform is as short as m is large. That suits
the plaintexts, which far outnumber the ciphertexts. If they are on the left, i and l swap places.

A convolution is the same product with a *cell* of coefficients in place of each number: a piece
of an image on the left, a reversed piece of a kernel on the right, and windows in the result. Its
rows are the pieces of all images, its columns the filters, and its inner indices the pieces of all
channels' kernels. A matrix product is then a convolution along no axes.
"""

from collections.abc import Sequence
from math import gcd, prod
from typing import NamedTuple

import numpy as np

from engine.protocols.bilinear import Bilinear
from engine.ring.array import RingArray, RingLayout
from engine.ring.kernels import Array
from engine.ring.windows import Axis, Convolution


def pieces(size: int, step: int) -> int:
    return -(-size // step)


def as_convolution(form: Bilinear) -> Convolution:
    if convolution := form.convolution:
        return convolution
    m, n, p = form.dims
    return Convolution(m, 1, n, p, ())


class Cut(NamedTuple):
    """One axis, in pieces of so many windows and taps that have neither stride nor dilation.

    A piece takes every `window_step`th window and every `tap_step`th tap. Those steps move equally
    far in the image, so window w and tap t of a piece read its element w + t. Pieces of one tap are
    the patches, so every geometry has a cut that fits a polynomial.
    """

    axis: Axis
    windows: int
    taps: int

    @classmethod
    def whole(cls, axis: Axis) -> "Cut":
        steps = cls(axis, 1, 1)
        return cls(
            axis, pieces(axis.windows, steps.window_step), pieces(axis.kernel, steps.tap_step)
        )

    @property
    def window_step(self) -> int:
        return self.axis.dilation // gcd(self.axis.stride, self.axis.dilation)

    @property
    def tap_step(self) -> int:
        return self.axis.stride // gcd(self.axis.stride, self.axis.dilation)

    @property
    def size(self) -> int:
        """The elements of the image in a piece. Neighbouring pieces overlap."""
        return self.windows + self.taps - 1

    @property
    def window_pieces(self) -> int:
        return _count(self.axis.windows, self.window_step, self.windows)

    @property
    def tap_pieces(self) -> int:
        return _count(self.axis.kernel, self.tap_step, self.taps)

    def window(self, piece: Array, offset: Array | int) -> Array:
        return _member(self.axis.windows, self.window_step, self.windows, piece, offset)

    def tap(self, piece: Array, offset: Array | int) -> Array:
        return _member(self.axis.kernel, self.tap_step, self.taps, piece, offset)


def _count(total: int, step: int, length: int) -> int:
    return min(step, total) * pieces(total, step * length)


def _member(total: int, step: int, length: int, piece: Array, offset: Array | int) -> Array:
    run, phase = np.divmod(piece, min(step, total))
    member: Array = (run * length + offset) * step + phase
    return member


class Tiling(NamedTuple):
    """One group of a convolution, as a product of two matrices of polynomials.

    Images are (batch, channels, *size), weights (filters, channels, *kernel), and the result is
    (batch, filters, *windows). Ranges number polynomials, and what lies past an edge is zero.
    """

    convolution: Convolution
    cuts: tuple[Cut, ...]
    tile: tuple[int, int, int]
    """The rows, inner indices and columns in one product of polynomials."""
    encrypts_left: bool = True

    @property
    def cell(self) -> int:
        return prod(cut.size for cut in self.cuts)

    @property
    def extent(self) -> tuple[int, int, int]:
        """All rows, inner indices and columns."""
        return prod(self._row_shape), prod(self._inner_shape), self.convolution.filters

    @property
    def spacing(self) -> int:
        """A power of two that divides every degree in a plaintext."""
        interleaved = self.tile[0 if self.encrypts_left else 2]
        return interleaved & -interleaved

    @property
    def _row_shape(self) -> tuple[int, ...]:
        return self.convolution.batch, *(cut.window_pieces for cut in self.cuts)

    @property
    def _inner_shape(self) -> tuple[int, ...]:
        return self.convolution.channels, *(cut.tap_pieces for cut in self.cuts)

    def left(
        self, images: RingArray, rows: range, inner: range, degree: int, step: int = 1
    ) -> RingArray:
        """Polynomials in X^step, of shape (rows, inner, degree / step)."""
        m, n, _ = self.tile
        sizes = [cut.size for cut in self.cuts]
        row, column, i, j, *offsets = _grid(rows, inner, m, n, *sizes)
        image, *window_pieces = _digits(row * m + i, self._row_shape)
        channel, *tap_pieces = _digits(column * n + j, self._inner_shape)
        positions = [
            cut.axis.position(cut.window(windows, offset), cut.tap(taps, 0))
            for cut, windows, taps, offset in zip(
                self.cuts, window_pieces, tap_pieces, offsets, strict=True
            )
        ]
        degrees = self._degrees(i, j, 0, offsets) // step
        return _polynomials(images, [image, channel, *positions], degrees, degree // step)

    def right(
        self, weights: RingArray, inner: range, columns: range, degree: int, step: int = 1
    ) -> RingArray:
        """Polynomials in X^step, of shape (inner, columns, degree / step)."""
        _, n, p = self.tile
        row, column, j, k, *offsets = _grid(inner, columns, n, p, *(cut.taps for cut in self.cuts))
        channel, *tap_pieces = _digits(row * n + j, self._inner_shape)
        taps = list(map(Cut.tap, self.cuts, tap_pieces, offsets))
        backwards = [cut.taps - 1 - at for cut, at in zip(self.cuts, offsets, strict=True)]
        degrees = self._degrees(0, n - 1 - j, k, backwards) // step
        return _polynomials(weights, [column * p + k, channel, *taps], degrees, degree // step)

    def positions(self) -> Array:
        """The degrees at which a product holds results."""
        m, n, p = self.tile
        i, k, *offsets = _grid(m, p, *(cut.windows for cut in self.cuts))
        shifted = [cut.taps - 1 + at for cut, at in zip(self.cuts, offsets, strict=True)]
        return self._degrees(i, n - 1, k, shifted).ravel()

    def add(self, result: RingArray, rows: range, columns: range, kept: RingArray) -> None:
        """Add coefficients of shape (rows, columns, positions) to the result, in place."""
        m, _, p = self.tile
        counts = [cut.windows for cut in self.cuts]
        row, column, i, k, *offsets = _grid(rows, columns, m, p, *counts)
        image, *window_pieces = _digits(row * m + i, self._row_shape)
        index = [image, column * p + k, *map(Cut.window, self.cuts, window_pieces, offsets)]
        inside = _inside(index, result.shape)
        places = tuple(np.broadcast_to(each, inside.shape)[inside] for each in index)
        result.data[places] = (result[places] + kept.reshape(inside.shape)[inside]).data

    def _degrees(
        self, row: Array | int, inner: Array | int, column: Array | int, offsets: Sequence[Array]
    ) -> Array:
        m, n, p = self.tile
        high, low, radix = (column, row, m) if self.encrypts_left else (row, column, p)
        cells = high * n + inner
        for cut, offset in zip(self.cuts, offsets, strict=True):
            cells = cells * cut.size + offset
        return np.asarray(cells * radix + low)


def _grid(*spans: range | int) -> tuple[Array, ...]:
    """Indices that broadcast against each other, with an axis for each span."""
    ranges = (span if isinstance(span, range) else range(span) for span in spans)
    return np.ix_(*(np.arange(span.start, span.stop, dtype=np.int64) for span in ranges))


def _digits(number: Array, shape: Sequence[int]) -> list[Array]:
    """As `np.unravel_index`, but the first index may run past its end."""
    digits: list[Array] = []
    for size in reversed(shape[1:]):
        number, digit = np.divmod(number, size)
        digits.insert(0, digit)
    return [number, *digits]


def _inside(index: Sequence[Array], shape: Sequence[int]) -> Array:
    inside: Array = np.array(True)
    for each, size in zip(index, shape, strict=True):
        inside = inside & ((each >= 0) & (each < size))
    return inside


def _polynomials(x: RingArray, index: Sequence[Array], degrees: Array, degree: int) -> RingArray:
    """The first two axes of the index count polynomials, and the others their coefficients."""
    values = x.data[tuple(each.clip(0, n - 1) for each, n in zip(index, x.shape, strict=True))]
    values[~_inside(index, x.shape)] = np.zeros((), values.dtype)
    polynomials = RingLayout(x.width, (*values.shape[:2], degree)).zeros()
    polynomials.data[..., degrees.ravel()] = values.reshape(*values.shape[:2], -1)
    return polynomials
