"""From columns to bits: whether each value lies below each of its column's edges.

A column's first edge is its minimum. Nothing lies below that, so its bit says instead whether the
value is missing. One product with these bits then gives all the sums that a split needs.

An owner bins its own block alone. A shared block costs a sort, and a comparison for each bit.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from engine.trees.comparing import is_below
from engine.trees.features import Block


class Bins(NamedTuple):
    tables: list[Any]
    """The bits of each block, as reals of shape (rows, its edges)."""
    edges: Any
    """Those of all columns, in one vector."""
    widths: list[int]
    """How many edges each column has."""
    codes: Any
    """For each column and row, how many edges lie above the value. Then, for each column and row
    again, whether it is missing."""


def binned(blocks: Sequence[Block], bins: int) -> Bins:
    tables, edges, widths, codes, gaps = [], [], [], [], []
    for block in blocks:
        columns, rows = block.values.shape
        own = np.tile([0.0, 1.0], (columns, 1)) if block.is_binary else _edges(block.values, bins)
        missing = np.isnan(block.values).T[..., None]
        below = is_below(block.values.T[..., None], own[:, 1:])
        bits = np.concatenate([missing, below], 2).astype(float)
        tables.append(bits.reshape(rows, -1))
        edges.append(own.ravel())
        widths += [own.shape[1]] * columns
        codes.append(bits[..., 1:].sum(2).T)
        gaps.append(bits[..., 0].T)
    return Bins(tables, np.concatenate(edges), widths, np.concatenate(codes + gaps))


def _edges(values: Any, bins: int) -> Any:
    """Each column's distinct values if they fit, and else its quantiles. They never fall.

    The quantiles are of the values between the extremes, so that a heap of zeros takes one bin.
    """
    rows, ordered = values.shape[1], np.sort(values, 1)
    if rows == 1:
        return np.nan_to_num(ordered)[:, [0, 0]]
    bins, count = min(bins, rows), np.sum(~np.isnan(ordered), 1, keepdims=True)
    rises = is_below(ordered[:, :-1], ordered[:, 1:])
    rank = np.cumsum(rises, 1)
    last_rank, steps = rank[:, -1:], np.arange(1, bins)

    start = np.sum(rank == 0, 1, keepdims=True) + 1
    stop = np.sum(rank < last_rank, 1, keepdims=True) + 1
    places = np.concatenate([start + steps * (stop - start) // bins, count - 1], 1)
    filled = np.nan_to_num(ordered)
    picked = np.take_along_axis(filled, np.clip(places, 0, rows - 1), 1)
    quantiles, highest = picked[:, :-1], picked[:, -1:]
    is_new = is_below(np.concatenate([filled[:, :1], quantiles[:, :-1]], 1), quantiles)
    quantiles = np.sort(np.where(is_new, quantiles, highest), 1)  # A spare edge goes to the top.

    firsts = np.argsort(~rises, 1, stable=True)[:, : bins - 1]
    distinct = np.where(steps <= last_rank, np.take_along_axis(filled[:, 1:], firsts, 1), highest)
    return np.concatenate([filled[:, :1], np.where(last_rank < bins, distinct, quantiles)], 1)
