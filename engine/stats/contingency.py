"""Pearson's test of independence."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from engine.library.ties import exact
from engine.stats.arithmetic import defined, finite, kept, reals, refusing, statistic
from engine.stats.samples import Test, members
from engine.stats.tails import chi2_tail
from engine.tables.design import in_place_of, observe, with_labels
from engine.tables.study import current_study


@dataclass(frozen=True)
class Independence(Test):
    dof: Any
    expected_freq: Any

    def __iter__(self) -> Iterator[Any]:
        return iter((self.statistic, self.pvalue, self.dof, self.expected_freq))


@statistic
def chi2_contingency(observed: Any, correction: bool = True) -> Independence:
    """Of counts, or of a table with two columns of categories or booleans, which it counts.

    Rows and columns that are empty play no part. Yates' `correction` is for one degree of freedom.
    """
    counts, labels = _counts(observed)
    counts = refusing(counts < 0, counts, "negative")
    rows, columns, total = counts.sum(1), counts.sum(0), counts.sum()
    has_rows, has_columns, has_any = (exact(x) > 0 for x in (rows, columns, total))
    dof = np.maximum(has_rows.sum() - 1, 0) * np.maximum(has_columns.sum() - 1, 0)
    expected = rows[:, None] * finite(columns / np.where(has_any, total, 1.0))
    gaps = abs(counts - expected)
    if correction:
        gaps = np.where(dof == 1, np.maximum(gaps - 0.5, 0), gaps)
    shares = finite(gaps / np.where(has_rows[:, None] & has_columns, expected, 1.0))
    chi2 = np.where(dof > 0, np.sum(gaps * shares), 0.0)
    pvalue = np.where(dof > 0, chi2_tail(chi2, reals(np.maximum(dof, 1))), 1.0)
    if labels:  # The expected counts give the categories' sizes away.
        least = (current_study().min_group or 1) - 0.5
        is_shown = [(exact(x) > least) | ~y for x, y in ((rows, has_rows), (columns, has_columns))]
        expected = defined(is_shown[0][:, None] & is_shown[1], expected)
        expected = with_labels(expected, *labels, of_groups=True)
    else:
        expected = in_place_of(observed, expected)
    return Independence(defined(has_any, chi2), defined(has_any, pvalue), dof, expected)


def _counts(observed: Any) -> tuple[Any, list[Any]]:
    seen = observe(observed=observed)
    keep, (variables,) = seen.complete, seen.arguments
    if seen.is_labelled and any(x.categories or x.values.dtype == bool for x in variables):
        if len(variables) != 2 or not all(
            x.categories or x.values.dtype == bool for x in variables
        ):
            raise ValueError("it takes counts, or two columns of categories or booleans")
        (down, rows, _), (across, columns, _) = (members(x, keep, None) for x in variables)
        return reals(down.T.astype(np.int64) @ across.astype(np.int64)), [rows, columns]
    counts = np.column_stack([x.values for x in variables])
    if counts.shape[1] < 2 and variables[0].values.ndim < 2:
        raise ValueError("it takes a matrix of counts")
    return reals(kept(keep, counts)), []
