"""Bilinear maps. A protocol multiplies secrets with one routine, whatever the map."""

from typing import NamedTuple

from engine.ring.array import RingArray, RingLayout
from engine.ring.fused import cross_terms


class Bilinear(NamedTuple):
    """An elementwise product, or with `dims` (m, n, p) the product of m x n and n x p matrices."""

    dims: tuple[int, ...] = ()

    def layouts(self, count: int, width: int) -> tuple[RingLayout, RingLayout, RingLayout]:
        """Those of the left operand, the right operand and the result, for `count` products."""
        if not self.dims:
            flat = RingLayout(width, (count,))
            return flat, flat, flat
        m, n, p = self.dims
        return (
            RingLayout(width, (count, m, n)),
            RingLayout(width, (count, n, p)),
            RingLayout(width, (count, m, p)),
        )

    def apply(self, x: RingArray, y: RingArray) -> RingArray:
        return x @ y if self.dims else x * y

    def cross_terms(self, x0: RingArray, x1: RingArray, y0: RingArray, y1: RingArray) -> RingArray:
        """x0 y0 + x0 y1 + x1 y0, in two products."""
        if self.dims:
            return x0 @ (y0 + y1) + x1 @ y0
        return cross_terms(x0, x1, y0, y1)


ELEMENTWISE = Bilinear()
