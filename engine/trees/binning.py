"""From columns to bits: whether each value lies below each of its column's edges.

A column's first edge is its minimum. Nothing lies below that, so its bit says instead whether the
value is missing. One product with these bits then gives all the sums that a split needs.

An owner bins its own block alone. A shared block costs a sort, and a comparison for each bit.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from engine.trees.comparing import is_below
from engine.trees.edges import edges_of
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
        own = np.tile([0.0, 1.0], (columns, 1)) if block.is_binary else edges_of(block.values, bins)
        missing = np.isnan(block.values).T[..., None]
        below = is_below(block.values.T[..., None], own[:, 1:])
        bits = np.concatenate([missing, below], 2).astype(float)
        tables.append(bits.reshape(rows, -1))
        edges.append(own.ravel())
        widths += [own.shape[1]] * columns
        codes.append(bits[..., 1:].sum(2).T)
        gaps.append(bits[..., 0].T)
    return Bins(tables, np.concatenate(edges), widths, np.concatenate(codes + gaps))
