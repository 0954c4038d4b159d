"""Cholesky's factor, column by column, of a matrix scaled to one size on its diagonal."""

from functools import partial
from typing import Any

import numpy as np

from engine.compiler.composites.expansion import (
    FLOAT_ROUNDING,
    Arithmetic,
    composite,
    guarded,
    without_nan,
)
from engine.graph.loops import scan
from engine.graph.tracer import lift
from engine.library.faults import faulty
from engine.library.functions.scaling import UNIT

_over = partial(guarded, "divide")


@composite("cholesky")
def cholesky(on: Arithmetic, a: Any) -> Any:
    size, unit, last_place = a.shape[-1], min(on.unit, UNIT), on.last_place
    lower = np.tri(size, dtype=bool)
    a, nan = without_nan(np.where(lower, a, a.mT), (-2, -1))
    diagonal = np.linalg.diagonal(a)[..., None]
    scale = np.sqrt(abs(diagonal)) / unit + 2 * last_place
    roots = scale * unit
    # The diagonal becomes the unit squared. Any larger entry shows as well as another that the
    # matrix is indefinite, so take one that is in range.
    is_wild = abs(a) > roots / 2 * roots.mT * 4
    matrix = np.where(is_wild, 2 * unit**2, _over(_over(a, scale), scale.mT))
    rounding = last_place * 4 * unit * size + 4 * unit**2 * FLOAT_ROUNDING
    noise = (np.where(diagonal > 0, _over(_over(last_place, scale), scale), 0) + rounding).mT

    def step(table: Any, is_current: Any) -> tuple[Any, Any]:
        # The table is [matrix | identity], whose right half tells how far noise has been magnified.
        row = np.sum(np.where(is_current[:, None], table, 0), -2, keepdims=True)
        pivot = np.sum(np.where(is_current, row[..., :size], 0), -1, keepdims=True)
        magnified = np.sum(row[..., size:] * noise * row[..., size:], -1, keepdims=True)
        is_sound = pivot > size * magnified
        root = guarded("sqrt", pivot)
        # These hold for every definite matrix. Going on with another would overflow.
        is_bounded = abs(row[..., :size]) <= root * (2 * unit)
        is_bounded &= np.linalg.diagonal(table)[..., None, :] > -(unit**2)
        is_sound &= np.all(is_bounded, -1, keepdims=True)
        row = np.where(is_sound, row, 0)
        column = _over(row[..., :size], root).mT
        update = np.concatenate([column * column.mT, _over(column * row[..., size:], root)], -1)
        return table - update, (column[..., 0], is_sound)

    table = np.concatenate([matrix, np.broadcast_to(lift(np.eye(size)), a.shape)], -1)
    _, (columns, sound) = scan(step, table, np.eye(size, dtype=bool))
    factor = np.where(lower, np.moveaxis(columns, 0, -1), 0) * scale
    return faulty(~np.all(sound, 0), factor + nan, "indefinite")
