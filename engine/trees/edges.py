"""The edges of a column's bins: its distinct values if they fit, and else its quantiles.

A held-out AUC moves by 0.01 when edges move by a few rows, so they are chosen as XGBoost chooses
them. It takes quantiles of the values between the extremes, so that a heap of zeros fills one bin.
And it first thins a long column to eight values a bin, of which an edge is the nearest in rank.
Only its further thinning of a stream is not followed, which depends on the order of the rows.
"""

import math
from typing import Any

import numpy as np

from engine.graph.tracer import apply, holds_secret, lift
from engine.trees.comparing import is_below

_KEPT_FOR_A_BIN = 8


def edges_of(values: Any, bins: int) -> Any:
    """From (columns, rows) to (columns, edges). They start at the minimum, and never fall."""
    columns, rows = values.shape
    ordered = np.sort(values, 1)
    count = np.sum(~np.isnan(ordered), 1, keepdims=True)
    rises = is_below(ordered[:, :-1], ordered[:, 1:])
    ranks = np.cumsum(np.concatenate([np.zeros((columns, 1), bool), rises], 1), 1)
    top = ranks[:, -1:]
    # Each distinct value, and the place at which it starts.
    starts = np.argsort(np.concatenate([np.zeros((columns, 1), bool), ~rises], 1), 1, stable=True)
    distinct = np.take_along_axis(np.nan_to_num(ordered), starts, 1)
    chosen = np.minimum(np.arange(max(min(bins, rows), 2)), top)
    if rows > bins:
        chosen = np.where(top <= bins, chosen, _quantiles(ranks, starts, count, bins))
    return _read(distinct, chosen)


def _quantiles(ranks: Any, starts: Any, count: Any, bins: int) -> Any:
    """Their ranks among the distinct values."""
    top, steps, kept = ranks[:, -1:], np.arange(1, bins), _KEPT_FOR_A_BIN * bins - 1
    first, last = np.split(_read(starts, np.concatenate([np.ones_like(top), top], 1)), 2, 1)
    span = last - first
    is_thinned = (top > kept) & (count > 2 * (kept + 2))
    around = np.concatenate([steps * kept // bins + side for side in (0, 1)])
    places = np.where(is_thinned, around * span // kept, np.tile(steps, 2) * span // bins)
    lower, upper = np.split(_read(ranks, first + places), 2, 1)
    end, start = np.split(_read(starts, np.concatenate([lower + 1, upper], 1)), 2, 1)
    nearest = np.where(2 * (first * bins + steps * span) < (end + start) * bins, lower, upper)
    found = np.concatenate([np.zeros_like(top), nearest], 1)
    spare = found[:, 1:] == found[:, :-1]
    return np.sort(np.concatenate([found[:, :1], np.where(spare, top, nearest)], 1), 1)


def _read(table: Any, places: Any) -> Any:
    """Each row of the table at its own places, or at the nearest end.

    A secret read costs as much as there are places to choose from. So it picks a stretch of about
    the root of the length, and then an element of that.
    """
    (columns, length), reads = table.shape, places.shape[1]
    places = np.clip(places, 0, length - 1)
    if holds_secret([table, places]):
        table, places = lift(table), lift(places)
    width = 1 << int(math.log2(length) / 2)
    stretches = np.pad(table, ((0, 0), (0, -length % width))).reshape(columns, -1, width)
    picked = apply("gather", stretches, places // width).reshape(columns * reads, width, 1)
    return apply("gather", picked, (places % width).reshape(-1, 1)).reshape(columns, reads)
