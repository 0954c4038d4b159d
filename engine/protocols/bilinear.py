"""Bilinear maps. A protocol multiplies secrets with one routine, whatever the map."""

from typing import NamedTuple

from engine.ring.array import RingArray, RingLayout
from engine.ring.fused import cross_terms
from engine.ring.kernels import Shape
from engine.ring.windows import Convolution, convolve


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
        """x0 y0 + x0 y1 + x1 y0, in two products."""
        if self.dims:
            return self.apply(x0, y0 + y1) + self.apply(x1, y0)
        return cross_terms(x0, x1, y0, y1)


ELEMENTWISE = Bilinear()
