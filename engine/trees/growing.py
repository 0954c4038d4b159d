"""One tree, a level at a time.

A level lists the left children of the level before, and then the right ones. A node that does not
split sends all its rows to the right.
"""

from typing import Any, NamedTuple

import numpy as np

from engine.graph.scopes import scope
from engine.trees.binning import Bins
from engine.trees.comparing import is_less
from engine.trees.splitting import Candidates, best


class Options(NamedTuple):
    depth: int
    learning_rate: float
    reg_lambda: float
    min_child_weight: float


class Tree(NamedTuple):
    """The first three have an element for each inner node, level by level."""

    columns: Any
    """A bit for each column, of which at most one is set."""
    thresholds: Any
    missing_left: Any
    leaves: Any


def children(members: Any, goes_left: Any) -> Any:
    """Which rows are in each node of the next level."""
    left = members & goes_left
    return np.concatenate([left, members ^ left])


def grow(bins: Bins, derivatives: Any, options: Options) -> tuple[Tree, Any]:
    """The tree, and its value for each row. `derivatives` stacks the gradients and the hessians."""
    candidates, rows = Candidates.of(bins.widths), derivatives.shape[1]
    members, levels = np.ones((1, rows), bool), []
    factors = members.astype(int)  # The same as numbers, of which only left children's cost any.
    totals, histograms = derivatives.sum(1)[:, None], _histograms(bins, derivatives[:, None])
    for level in range(options.depth):
        if level:  # A right child has what its parent has, less its sibling's.
            with scope("histograms"):
                in_left = factors[: len(factors) // 2] * derivatives[:, None]
            of_left = _histograms(bins, in_left)
            histograms = np.concatenate([of_left, histograms - of_left], 1)
        with scope("splits"):
            sums = candidates.left_sums(histograms)
            chosen = best(sums, totals, rows, options.reg_lambda, options.min_child_weight)
            counts = chosen.astype(int)
            left = (sums[..., None, :] @ counts[..., None])[..., 0, 0]
            totals = np.concatenate([left, totals - left], 1)
            starts = np.searchsorted(candidates.column, np.arange(len(bins.widths) + 1))
            columns = _by_column(counts, starts) > 0
            missing_left = counts @ candidates.missing_left > 0
            levels.append((columns, counts @ bins.edges[candidates.edge], missing_left))
        with scope("rows"):
            least_code = np.clip(counts @ candidates.least_code, 1, max(bins.widths))
            members = children(members, _goes_left(bins, columns, least_code, missing_left))
            to_left = members[: len(factors)].astype(int)
            factors = np.concatenate([to_left, factors - to_left])
    with scope("leaves"):
        leaves = totals[0] / (totals[1] + options.reg_lambda) * -options.learning_rate
        values = leaves @ factors
    inner = (np.concatenate(part) for part in zip(*levels, strict=True))
    return Tree._make([*inner, leaves]), values


def _histograms(bins: Bins, derivatives: Any) -> Any:
    """From (2, nodes, rows) to (2, nodes, edges)."""
    with scope("histograms"):
        flat = derivatives.reshape(-1, derivatives.shape[2])
        sums = np.concatenate([flat @ table for table in bins.tables], 1)
        return sums.reshape(*derivatives.shape[:2], -1)


def _by_column(counts: Any, starts: Any) -> Any:
    running = np.pad(np.cumsum(counts, 1), ((0, 0), (1, 0)))
    return np.diff(running[:, starts], axis=1)


def _goes_left(bins: Bins, columns: Any, least_code: Any, missing_left: Any) -> Any:
    """For each node and row. Codes are short, so they compare for far less than the values do."""
    missing = (columns & missing_left[:, None]).astype(float) * max(bins.widths)
    codes = np.concatenate([columns.astype(float), missing], 1) @ bins.codes
    return is_less(least_code[:, None] - 1, codes)
