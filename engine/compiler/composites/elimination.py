"""Gaussian elimination with complete pivoting, whose steps do not depend on the data.

The matrix comes scaled to peak at the unit. Each step pivots on the largest entry that is left,
which keeps all others near that size. No row is swapped: the pivot's place is a secret one-hot
matrix, which selects its row and column. So the n steps make one loop, and each costs an argmax,
a division of a row and a column, and 3 n^2 products.

Step k also finds the mix of rows l and the mix of columns r for which the pivot is l A r. So noise
E in the matrix moves that pivot by l E r, and the matrix counts as singular if that could be
anywhere near all of it. The inverse is the sum of r l / pivot.
"""

from functools import cached_property, partial
from typing import Any

import numpy as np

from engine.compiler.composites.expansion import Arithmetic
from engine.graph.loops import scan
from engine.graph.tracer import lift
from engine.library.functions.scaling import exponent, ldexp, wide_inner

_MATRIX = (-2, -1)

_ROUNDINGS = 4
"""How many last places a step may add to an entry."""

_QUOTIENT_ERROR = 2.0**-110
"""Of `_quotient`, in the widest ring."""

_MARGIN = 4
"""A pivot must be so many times its noise."""

_MIX = 1 / 4
"""The unit of a mix, as a part of the matrix's. Mixes grow more."""


class Elimination:
    """Of a batch of square matrices, whose entries are uncertain by `noise`.

    The largest entry of a `semidefinite` one is on its diagonal, which shortens the search.
    """

    def __init__(self, on: Arithmetic, a: Any, noise: Any, semidefinite: bool = False) -> None:
        self._on, size = on, a.shape[-1]
        self._mix = on.unit * _MIX
        rounding = max(on.last_place, on.unit * _QUOTIENT_ERROR) * _ROUNDINGS * size
        identity: Any = np.broadcast_to(lift(np.eye(size) * self._mix), a.shape)
        start = a, identity, identity, lift(np.zeros(a.shape, bool))
        step = partial(_step, on.unit, rounding * _MARGIN * size, semidefinite)
        (*_, self._places), found = scan(step, start, length=size)
        # A row for each step.
        self.pivots, sound, self._left, self._right = (np.moveaxis(x, 0, -2) for x in found)

        left, right = (abs(x) / self._mix for x in (self._left, self._right))
        moved = wide_inner(right[..., None, :], (left @ (noise + rounding))[..., None, :])[..., 0]
        self._stands = sound & (moved < abs(self.pivots) / _MARGIN)
        self.is_regular = np.all(self._stands, -2, keepdims=True)
        """With two axes of length 1 in place of the matrix's."""

    @property
    def rank(self) -> Any:
        return np.sum(self._stands, _MATRIX)

    @property
    def is_odd(self) -> Any:
        """Whether the determinant is minus the product of the pivots."""
        order = np.sum(np.where(self._places, np.arange(self._places.shape[-1]), 0), -1)
        return np.sum(np.triu(order[..., :, None] > order[..., None, :]), _MATRIX) % 2 == 1

    @cached_property
    def inverse(self) -> tuple[Any, Any]:
        """Numbers near the unit, and the exponent that they all share. It is 0 if singular."""
        bits = self._on.unit_bits
        least = np.min(exponent(self.pivots), -2, keepdims=True) - 1
        weights = _quotient(ldexp(np.where(self.is_regular, 1.0, 0), least + bits), self.pivots)
        weighted = self._right * weights / self._mix
        return wide_inner(weighted.mT, self._left.mT) / self._mix, -least - bits

    def solve(self, b: Any, shifts: Any) -> tuple[Any, Any]:
        """x and e, for which a @ (x 2^e) is b 2^shifts. Each column has its own e."""
        inverse, common = self.inverse
        top = np.max(exponent(b) + shifts, -2, keepdims=True)
        scaled = ldexp(b, shifts - top + self._on.unit_bits)
        return wide_inner(inverse, scaled.mT) / self._on.unit, common + top


def _quotient(a: Any, b: Any) -> Any:
    """With twice a division's digits. Both divisions share one reciprocal."""
    rough = a / b
    return rough + (a - rough * b) / b


def _step(unit: float, least: float, semidefinite: bool, state: Any, _: None) -> tuple[Any, Any]:
    """Clear a row and a column. `places` marks the pivots so far."""
    matrix, left, right, places = state
    size = places.shape[-1]
    used = np.any(places, -1, keepdims=True) | np.any(places, -2, keepdims=True)
    if semidefinite:
        candidates = np.linalg.diagonal(np.where(used, -unit, matrix))
        numbers = np.where(np.eye(size), np.arange(size), -1)
    else:
        candidates = np.where(used, -1, abs(matrix)).reshape(*places.shape[:-2], -1)
        numbers = np.arange(size * size).reshape(size, size)
    place = np.argmax(candidates, -1)[..., None, None] == numbers
    in_row, in_column = np.any(place, -1, keepdims=True), np.any(place, -2, keepdims=True)

    row, of_rows = (np.sum(np.where(in_row, x, 0), -2, keepdims=True) for x in (matrix, left))
    column, of_columns = (
        np.sum(np.where(in_column, x, 0), -1, keepdims=True) for x in (matrix, right)
    )
    pivot = np.sum(np.where(place, matrix, 0), _MATRIX, keepdims=True)
    is_sound = (pivot > least) | (pivot < -least)
    pivot = np.where(is_sound, pivot, unit)
    across = _quotient(row * unit, pivot)
    down = across.mT if semidefinite else _quotient(column * unit, pivot)
    state = (
        matrix - column * across / unit,
        left - down * of_rows / unit,
        right - of_columns * across / unit,
        places | place,
    )
    return state, (pivot[..., 0], is_sound[..., 0], of_rows[..., 0, :], of_columns[..., 0])
