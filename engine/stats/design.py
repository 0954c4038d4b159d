"""A model's matrix, in coordinates in which its columns are orthonormal.

Each column is scaled to length 1, and the whole is whitened through its Gram matrix. So a fit never
sees the units, and its Hessian is only as badly conditioned as its weights. Columns count as
collinear from a condition number of about 1e9, or 1e7 for plain arrays.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from engine.graph.tracer import holds_secret
from engine.graph.whitening import MOST_BITS
from engine.library.functions.scaling import wide_inner
from engine.library.ties import exact
from engine.stats.arithmetic import inverse, kept, reals, root, whiten
from engine.tables.design import Observations, Variable
from engine.tables.types import Label

HESSIAN_BITS = 30


def unit_scales(x: Any) -> Any:
    """For each column, a factor that takes it to about length 1. Squares use the spare bits."""
    rows = x.T[:, None]
    return inverse(root((wide_inner(rows, rows) if holds_secret(x) else rows @ rows.mT)[:, 0, 0]))


class Design:
    """`matrix` has 0 in the rows that are left out. `basis @ x * scales` takes x back to units."""

    def __init__(
        self, seen: Observations, variables: Sequence[Variable], keep: Any, centred: bool = False
    ) -> None:
        labels, columns, dummies = zip(*_columns(variables, keep), strict=True)
        is_labelled = seen.is_labelled and None not in labels
        self.labels: list[Label] | None = list(labels) if is_labelled else None
        if is_labelled and len({*labels}) < len(labels):
            raise ValueError("X has two columns of one name")
        x = reals(kept(keep, np.column_stack(columns)))
        if not x.shape[1]:
            raise ValueError("X has no columns")
        self.count, self.scales = reals(keep.sum()), unit_scales(x)
        self.is_absent: Any = np.zeros(x.shape[1], bool)
        """Categories that no row has, or that stand in for the first. They get NaN."""
        if any(dummies):
            self.is_absent = np.array(dummies) & (exact(x.sum(0)) < 0.5)
        x = x * self.scales
        if centred:
            x = kept(keep, x - x.sum(0) * inverse(np.maximum(self.count, 1)))
        absent = np.diag(reals(self.is_absent))
        self.basis, self.is_regular = whiten(x.T @ x + absent, MOST_BITS)
        self.matrix = x @ self.basis
        self.padding = self.basis.T @ absent @ self.basis if any(dummies) else 0.0
        """Added to a Hessian, it stands in for the absent categories."""
        self.rank = x.shape[1] - self.is_absent.sum()

    def whitened(self, weights: Any) -> tuple[Any, Any]:
        """A root of the inverse of matrix' diag(weights) matrix, and whether there is one."""
        weighted = self.matrix if weights is None else self.matrix * weights[:, None]
        return whiten(self.matrix.T @ weighted + self.padding, HESSIAN_BITS)


def _columns(variables: Sequence[Variable], keep: Any) -> Iterator[tuple[Label, Any, bool]]:
    """A category is compared with the first that occurs, and named as in statsmodels."""
    for x in variables:
        if not x.categories:
            yield x.label, x.values.astype(float), False
            continue
        members = kept(keep, x.values[:, None] == np.arange(len(x.categories)))
        follows = np.cumsum(members.any(0)) > 1
        for code, category in list(enumerate(x.categories))[1:]:
            yield f"{x.label}[T.{category}]", (members[:, code] & follows[code]).astype(float), True
