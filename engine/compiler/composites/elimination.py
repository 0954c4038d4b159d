"""Gaussian elimination with complete pivoting, whose steps do not depend on the data.

The matrix comes scaled to peak at the unit. Each step pivots on the largest entry that is left,
which keeps all others near that size. No row is swapped: the pivot's place is a secret one-hot
matrix, which selects its row and column. So the steps make one loop, and each costs a search for
the pivot, a division of a row and a column, and 3 n^2 products. The last has nothing left to do.

Step k also finds the mix of rows l and the mix of columns r for which the pivot is l A r. So noise
E in the matrix moves that pivot by l E r, and the matrix counts as singular if that could be
anywhere near all of it. The inverse is the sum of r l / pivot.
"""

from functools import cached_property, partial, reduce
from operator import xor
from typing import Any

import numpy as np

from engine.compiler.composites.champions import farthest_from_0, peak
from engine.compiler.composites.expansion import Arithmetic, guarded
from engine.graph.loops import scan
from engine.graph.tracer import lift
from engine.library.functions.scaling import exponent, wide_inner

_MATRIX = (-2, -1)

_ROUNDINGS = 4
"""How many last places a step may add to an entry."""

_QUOTIENT_ERROR = 2.0**-110
"""Of `_quotient`, in the widest ring."""

_DIVISION_BITS = {64: 26, 128: 57}
"""How many bits one division finds in the other rings."""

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
        least = rounding * _MARGIN * size
        state, found = scan(partial(_step, on, least, semidefinite), start, length=size - 1)
        self._places, last = _last_step(on, least, semidefinite, state)
        # A row for each step.
        self.pivots, sound, self._left, self._right = (
            np.moveaxis(np.concatenate([x, y[None]]), 0, -2)
            for x, y in zip(found, last, strict=True)
        )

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
        least = -peak(-exponent(self.pivots), -2) - 1
        scale = np.where(self.is_regular, guarded("ldexp", 1.0, least + bits), 0)
        weights = _quotient(self._on, scale, self.pivots)
        weighted = self._right * weights / self._mix
        return wide_inner(weighted.mT, self._left.mT) / self._mix, -least - bits

    def solve(self, b: Any, shifts: Any) -> tuple[Any, Any]:
        """x and e, for which a @ (x 2^e) is b 2^shifts. Each column has its own e."""
        inverse, common = self.inverse
        top = peak(exponent(b) + shifts, -2)
        scaled = guarded("ldexp", b, shifts - top + self._on.unit_bits)
        return wide_inner(inverse, scaled.mT) / self._on.unit, common + top


def _quotient(on: Arithmetic, a: Any, b: Any) -> Any:
    """One that is at most about the unit, with all its digits. Two divisions share a reciprocal."""
    rough = guarded("divide", a, b, finest=True)
    if on.unit_bits + on.fraction_bits <= _DIVISION_BITS.get(on.ring, np.inf):
        return rough
    return rough + guarded("divide", a - rough * b, b, finest=True)


def _lines(places: Any) -> tuple[Any, Any]:
    """Which rows and which columns hold a place. None holds two, so this takes no round."""
    rows, columns = (reduce(xor, np.moveaxis(places, axis, 0)) for axis in (-1, -2))
    return rows[..., :, None], columns[..., None, :]


def _record(on: Arithmetic, least: float, pivot: Any, lines: Any, left: Any, right: Any) -> Any:
    """What a step leaves: its pivot, whether that is sound, and its two mixes."""
    in_row, in_column = lines
    is_sound = (pivot > least) ^ (pivot < -least)
    return (
        np.where(is_sound, pivot, on.unit),
        is_sound,
        np.sum(np.where(in_row, left, 0), -2),
        np.sum(np.where(in_column, right, 0), -1),
    )


def _step(on: Arithmetic, least: float, semidefinite: bool, state: Any, _: None) -> tuple[Any, Any]:
    """Set a row and a column to exactly 0. `places` marks the pivots so far.

    Only if all that is left is 0 may a place come twice, and the matrix is singular then.
    """
    matrix, left, right, places = state
    unit, batch = on.unit, matrix.shape[:-2]
    if semidefinite:
        pivot, place = farthest_from_0(np.linalg.diagonal(matrix))
        place = place[..., None] & np.eye(matrix.shape[-1], dtype=bool)
    else:
        pivot, place = farthest_from_0(matrix.reshape(*batch, -1))
        place = place.reshape(matrix.shape)
    in_row, in_column = lines = _lines(place)
    _, is_sound, of_rows, of_columns = found = _record(
        on, least, pivot[..., None], lines, left, right
    )
    pivot, is_sound = pivot[..., None, None], is_sound[..., None]

    whole_row, rest_of_column = np.where(in_row, matrix, 0), np.where(in_column ^ place, matrix, 0)
    row = np.where(is_sound & ~in_column, np.sum(whole_row, -2, keepdims=True), 0)
    column = np.sum(rest_of_column, -1, keepdims=True)
    across = _quotient(on, row * unit, pivot)
    down = across.mT if semidefinite else _quotient(on, np.where(is_sound, column, 0) * unit, pivot)
    state = (
        matrix - whole_row - rest_of_column - column * across / unit,
        left - down * of_rows[..., None, :] / unit,
        right - of_columns[..., None] * across / unit,
        places ^ place,
    )
    return state, found


def _last_step(on: Arithmetic, least: float, semidefinite: bool, state: Any) -> tuple[Any, Any]:
    """All places, and the record of the one entry that is left."""
    matrix, left, right, places = state
    in_row, in_column = lines = [~used for used in _lines(places)]
    pivot = np.sum(np.linalg.diagonal(matrix), -1) if semidefinite else np.sum(matrix, _MATRIX)
    return places ^ (in_row & in_column), _record(on, least, pivot[..., None], lines, left, right)
