"""Jacobi's rotations and Householder's reflections (Golub and Van Loan, sections 8.5 and 5.2).

Both keep lengths. So a matrix that comes scaled to a length of `Scales.matrix` stays in range, with
nearly all of the ring's bits. A rotation or a reflection is held times `Scales.factor`.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from engine.compiler.composites.expansion import Arithmetic
from engine.graph.loops import scan
from engine.graph.tracer import emit, lift
from engine.library.normalising import norm

NEGLIGIBLE = 16
"""An entry of fewer last places is rounding noise, and is left as it is."""

_START, _START_BITS = (0.1103, -0.3125, 0.7047), 7.5
"""A parabola near 1 / sqrt(2 + 2 x) from 0 to 1, and how many of its bits are right."""


class Scales(NamedTuple):
    on: Arithmetic

    @property
    def factor_bits(self) -> int:
        return min(self.on.whole_bits // 4, 20)

    @property
    def matrix_bits(self) -> int:
        """Even, so that a Gram matrix can have it."""
        return (self.on.whole_bits - self.factor_bits - 2) // 2 * 2

    @property
    def factor(self) -> float:
        return 2.0**self.factor_bits

    @property
    def matrix(self) -> float:
        return 2.0**self.matrix_bits


def _sweeps(size: int, bits: int) -> int:
    """To take what is off the diagonal under 2^-bits. Found by experiment, with about two to spare.

    The slowest matrices have eigenvalues of every magnitude down to that, and random vectors.
    """
    return 2 if size == 2 else math.ceil(math.log2(size) * (1.6 + bits / 40)) + 2


def diagonalised(scales: Scales, a: Any, bits: int) -> tuple[Any, Any]:
    """Vᵀ a V and V, for a symmetric a. V is times the factor.

    A step turns each row with its mirror image, and then moves the rows on, as players move in a
    round-robin tournament. In a sweep every two rows meet, and all come back to their places.
    """
    size = a.shape[-1]
    half, fixed = size // 2, 1 - size % 2
    moved = np.concatenate([np.arange(fixed), np.roll(np.arange(fixed, size), 1)])

    def turned(x: Any, cosine: Any, sine: Any) -> Any:
        upper, lower = x[..., :half, :], x[..., : -half - 1 : -1, :]
        upper, lower = cosine * upper - sine * lower, sine * upper + cosine * lower
        rows = upper / scales.factor, x[..., half:-half, :], lower[..., ::-1, :] / scales.factor
        return np.concatenate(rows, -2)[..., moved, :]

    def step(table: Any, _: None) -> tuple[Any, None]:
        matrix = table[..., :size]
        along, across = np.linalg.diagonal(matrix), np.linalg.diagonal(matrix[..., ::-1])
        gap, coupling = along[..., ::-1] - along, across[..., ::-1] + across
        rotation = _rotation(scales, gap[..., :half, None], coupling[..., :half, None])
        table = turned(table, *rotation)
        matrix = turned(table[..., :size].mT, *rotation)
        return np.concatenate([matrix, table[..., size:]], -1), None

    table = np.concatenate([a, np.broadcast_to(lift(np.eye(size) * scales.matrix), a.shape)], -1)
    if half:
        table, _ = scan(step, table, length=_sweeps(size, bits) * (size - fixed))
    return table[..., :size], table[..., size:].mT / (scales.matrix / scales.factor)


def _rotation(scales: Scales, gap: Any, coupling: Any) -> tuple[Any, Any]:
    """The cosine and sine of the small angle whose double has the tangent coupling / gap."""
    on, one = scales.on, scales.factor
    least = NEGLIGIBLE * on.last_place
    doubled = _direction(scales, np.concatenate([gap, coupling], -1), -1)
    doubled = np.where(gap < 0, -doubled, doubled)
    doubled = np.where((coupling < least) ^ (coupling < -least), [one, 0.0], doubled)
    # Adding (1, 0) halves the angle. Newton's steps then bring the length back to 1.
    x = doubled[..., :1] / one
    pair = (doubled + np.array([one, 0])) * ((_START[0] * x + _START[1]) * x + _START[2])
    bits = _START_BITS
    while bits < min(on.fraction_bits + scales.factor_bits, 64):
        squared = np.sum(pair * pair, -1, keepdims=True) / one
        pair, bits = pair * (3 * one - squared) / (2 * one), 2 * bits - 0.6
    return pair[..., :1], pair[..., 1:]


def _direction(scales: Scales, x: Any, axis: int) -> Any:
    """x at the length of the factor, or 0 if it has none."""
    count = 1 << 2 * scales.factor_bits
    found = emit("normalise", x, axis=x.ndim + axis, count=count, centred=False, epsilon=0.0)
    return np.where(np.isnan(found), 0, found)


def triangulated(scales: Scales, a: Any, columns: int) -> tuple[Any, Any]:
    """So many columns of Q, and as many rows of R, with LAPACK's signs. Q is not scaled."""
    rows, width = a.shape[-2:]
    steps = min(rows - 1, width)
    q: Any = np.broadcast_to(lift(np.eye(rows, columns) * scales.matrix), (*a.shape[:-1], columns))
    if steps:
        places = np.eye(steps, width, dtype=bool), np.eye(steps, rows, dtype=bool)[..., None]
        below = ~np.tri(steps, rows, dtype=bool)[..., None]
        a, normals = scan(partial(_clear_column, scales), a, (*places, below))
        q, _ = scan(lambda x, normal: (_reflected(scales, x, normal), None), q, normals[::-1])
    return q / scales.matrix, np.triu(a[..., :columns, :])


def _clear_column(scales: Scales, a: Any, masks: Any) -> tuple[Any, Any]:
    in_column, in_row, below = masks
    column = np.sum(np.where(in_column, a, 0), -1, keepdims=True)
    head, tail = np.where(in_row, column, 0), np.where(below, column, 0)
    length = norm(head + tail, -2)
    length = np.where(np.sum(head, -2, keepdims=True) < 0, -length, length)
    is_clear = norm(tail, -2) < NEGLIGIBLE * scales.on.last_place
    normal = _direction(scales, head + tail + np.where(in_row, length, 0), -2)
    normal = np.where(is_clear, 0, normal)
    return _reflected(scales, a, normal), normal


def _reflected(scales: Scales, x: Any, normal: Any) -> Any:
    return x - normal * (normal.mT @ x / scales.factor) / (scales.factor / 2)
