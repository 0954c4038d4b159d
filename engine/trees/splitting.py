"""The best split of each node, from its histogram.

Let G and H be a node's sums of gradients and hessians, L the gradients' sum on the left, and a and
b the hessians' sums on the two sides, each plus λ. XGBoost's gain is

    L²/a + (G - L)²/b - G²/(H + λ)  =  (L - a m)² / (a b / (a + b)) - λ m G / (H + λ)

with m = G / (a + b). Now a + b = H + 2λ is the same for all of a node's candidates. So they are
ranked by the one fraction, and fractions are compared by cross-multiplying, with no division.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from engine.library.reduce import reduce
from engine.trees.comparing import is_less

LEAST = 1e-6
"""What stands for a gain, a `reg_lambda` or a `min_child_weight` of 0."""

_BETTER = 1 + 2.0**-20
"""A later candidate must win by this factor, so that rounding does not decide between equals."""


class Candidates(NamedTuple):
    """Public vectors, with an element for each possible split."""

    column: Any
    edge: Any
    """Its place among all columns' edges. Values below it go left."""
    first_edge: Any
    """That of its column."""
    least_code: Any
    """A value goes left if so many edges lie above it."""
    missing_left: Any

    @classmethod
    def of(cls, widths: Sequence[int]) -> "Candidates":
        """In the order in which XGBoost tries them, since the first of equals wins."""
        found, first = [], 0
        for column, width in enumerate(widths):
            up = [(at, 0) for at in range(1, width)]
            down = [(at, 1) for at in reversed(range(width))]
            found += [(column, first + at, first, width - at, left) for at, left in up + down]
            first += width
        return cls(*np.array(found).T)

    def left_sums(self, histograms: Any) -> Any:
        """From the sums over each bit of `binning`, along the last axis."""
        padded = np.concatenate([histograms, np.zeros((*histograms.shape[:-1], 1))], -1)
        below = np.where(self.edge == self.first_edge, -1, self.edge)
        missing = np.where(self.missing_left, self.first_edge, -1)
        return padded[..., below] + padded[..., missing]


def best(left: Any, totals: Any, rows: int, reg_lambda: float, min_child_weight: float) -> Any:
    """A bit for each node and candidate. At most one of a node's is set, and none if none gains.

    `left` has the shape (2, nodes, candidates), and `totals` (2, nodes): gradients, then hessians.
    """
    # The cross products reach rows³ unit² / 4, and the range for float32 is 2^62.
    unit = 2.0 ** min(math.floor(30 - 1.5 * math.log2(rows + 2 * reg_lambda)), 12)
    gradient, hessian = totals[0, :, None] * unit, totals[1, :, None]
    sides = np.stack([left[1], hessian - left[1]])
    is_light = is_less(sides, min_child_weight - LEAST / 2).any(0)
    a, b = sides + reg_lambda
    both = hessian + 2 * reg_lambda
    mean = gradient / both
    top = np.square(np.where(is_light, 0.0, left[0] * unit - a * mean))
    bottom = np.where(is_light, 1.0, a * b * (1 / both))

    numbers = np.arange(left.shape[2])
    top, bottom, winner = reduce(
        _better, [top, bottom, np.broadcast_to(numbers, top.shape)], axis=1
    )
    penalty = mean * (gradient / (hessian + reg_lambda) * reg_lambda)
    gains = is_less(bottom * (penalty[:, 0] + LEAST), top)
    return np.where(gains, winner, -1)[:, None] == numbers


def _better(first: Sequence[Any], second: Sequence[Any]) -> list[Any]:
    wins = is_less(first[0] * second[1] * _BETTER, second[0] * first[1])
    return [np.where(wins, y, x) for x, y in zip(first, second, strict=True)]
