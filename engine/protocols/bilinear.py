"""Bilinear maps. A protocol multiplies secrets with one routine, whatever the map."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from engine.ring.array import RingArray, RingLayout
from engine.ring.fused import cross_terms, signed_sum
from engine.ring.kernels import Shape
from engine.ring.matrices import LEAST_PIECE, matmul
from engine.ring.windows import Convolution, convolve

_LEAST_USES = 32
"""The products that each element of the operands must enter, to repay a further pass over them."""


class Bilinear(NamedTuple):
    """An elementwise product, or with `dims` (m, n, p) the product of m x n and n x p matrices.

    Any other `dims` are those of a `Convolution`, of images on the left with weights on the right.
    Its operands keep their own shapes, so an element is masked once, however many windows hold it.
    """

    dims: tuple[int, ...] = ()

    @property
    def convolution(self) -> Convolution | None:
        return None if len(self.dims) in (0, 3) else Convolution.from_dims(self.dims)

    @property
    def shapes(self) -> tuple[Shape, Shape, Shape]:
        """Those of the left operand, the right operand and the result, for one product."""
        if not self.dims:
            return (), (), ()
        if convolution := self.convolution:
            return convolution.shapes
        m, n, p = self.dims
        return (m, n), (n, p), (m, p)

    @property
    def terms(self) -> int:
        """The products of numbers that make one element of the result."""
        if convolution := self.convolution:
            return convolution.terms
        return self.dims[1] if self.dims else 1

    def batch_of(self, left: Shape) -> Shape:
        """The axes of a left operand that count separate products."""
        return left[: len(left) - len(self.shapes[0])]

    def layouts(self, count: int, width: int) -> tuple[RingLayout, RingLayout, RingLayout]:
        """Those of the left operand, the right operand and the result, for `count` products."""
        left, right, result = (RingLayout(width, (count, *shape)) for shape in self.shapes)
        return left, right, result

    def apply(self, x: RingArray, y: RingArray) -> RingArray:
        if convolution := self.convolution:
            return convolve(x, y, convolution)
        return x @ y if self.dims else x * y

    def cross_terms(self, x0: RingArray, x1: RingArray, y0: RingArray, y1: RingArray) -> RingArray:
        """x0 y0 + x0 y1 + x1 y0, in two products. The smaller operand's parts are added."""
        if self.dims and x0.size < y0.size:
            return self.apply(x0 + x1, y0) + self.apply(x0, y1)
        if self.dims:
            return self.apply(x0, y0 + y1) + self.apply(x1, y0)
        return cross_terms(x0, x1, y0, y1)

    def addend(self, party: int, x: Sequence[RingArray], y: Sequence[RingArray]) -> RingArray:
        """Party i's addend of x y, from parts i and i + 1 of three. It must be masked to move.

        A large map takes one product where `cross_terms` takes two. Shamir's shares allow that,
        but their weights need a division by 2, which this ring lacks. So x2 is written 2 h + l,
        with bits l that are cheap to multiply by. Then x y is the sum of

            party 0:  (x0 - x1) (y1 - y0)
            party 1:  (x1 + h) (2 y1 + y2) + l (y1 + y2)
            party 2:  (x0 + h) (2 y0 + y2) + l y0
        """
        if not self._is_large or x[0].width <= 8:
            return self.cross_terms(*x, *y)
        if party == 0:
            return self.apply(x[0] - x[1], y[1] - y[0])
        if self.convolution:  # Its kernel takes the weights as the left operand.
            x, y = y, x
        (own_x, x2), (own_y, y2) = (x, y) if party == 1 else (x[::-1], y[::-1])
        doubled = signed_sum([own_y, own_y, y2], [])
        product = self._in_kernel_order(own_x + (x2 >> 1), doubled, low_bits=False)
        product += self._in_kernel_order(x2, own_y + y2 if party == 1 else own_y, low_bits=True)
        return product

    @property
    def _is_large(self) -> bool:
        """By `dims` alone, since all parties must answer alike."""
        left, right, result = map(prod, self.shapes)
        return result * self.terms >= max(LEAST_PIECE, _LEAST_USES * max(left, right))

    def _in_kernel_order(self, a: RingArray, b: RingArray, low_bits: bool) -> RingArray:
        if convolution := self.convolution:
            return convolve(b, a, convolution, low_bits)
        return RingArray(matmul(a.data, b.data, low_bits), a.width)


ELEMENTWISE = Bilinear()
