"""One column of a secret table, as pandas' Series."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from engine.graph.dispatch import blaming
from engine.tables import types
from engine.tables.accessors import Categories, Texts, Times
from engine.tables.column import MISSING, Column, blank, column
from engine.tables.conversion import listed, relabelled
from engine.tables.faces import (
    FRAME,
    SERIES,
    Face,
    blamed,
    column_for,
    face,
    scalar_of,
    series,
    unknown,
)
from engine.tables.groupby import name_of, value_counts
from engine.tables.merging import Side, look_up
from engine.tables.methods import Methods
from engine.tables.reductions import described, labelled, reduced
from engine.tables.relation import Rows, duplicated
from engine.tables.types import Label


def _reduction(name: str) -> Callable[..., Any]:
    def method(self: "Series", skipna: bool = True) -> Any:
        return self._reduced(name, skipna)

    return method


@blamed
class Series(Methods):
    FORM = SERIES

    @property
    def column(self) -> Column:
        return next(iter(self.relation.columns.values()))

    @property
    def name(self) -> Label:
        return next(iter(self.relation.columns))

    @name.setter
    def name(self, label: Label) -> None:
        self.relation = self.rename(label).relation

    @property
    def size(self) -> Any:
        return self.shape[0]

    @property
    def dt(self) -> Times:
        return Times(self.relation)

    @property
    def cat(self) -> Categories:
        with blaming(".cat"):
            return Categories(self.relation)

    def __getattr__(self, name: str) -> Any:
        if name != "str":  # As a property, it would hide the type from the annotations here.
            unknown(name)
        with blaming(".str"):
            return Texts(self.relation)

    def __getitem__(self, key: Any) -> Any:
        return self.iloc[key] if isinstance(key, slice) else self.loc[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self.loc[key] = value

    def rename(self, index: Label) -> Self:
        if callable(index) or isinstance(index, Mapping):
            raise TypeError("it takes the column's new name")
        return type(self)(self.relation.with_columns([(index, self.column)]))

    def to_frame(self, name: Label = None) -> Any:
        return face(
            FRAME, self.rename(next(x for x in (name, self.name, 0) if x is not None)).relation
        )

    def between(self, left: Any, right: Any, inclusive: str = "both") -> Any:
        if inclusive not in ("both", "neither", "left", "right"):
            raise ValueError('inclusive is "both", "neither", "left" or "right"')
        above = self >= left if inclusive in ("both", "left") else self > left
        return above & (self <= right if inclusive in ("both", "right") else self < right)

    def map(self, func: Any) -> Any:
        """By a dict or a series. A function gets each category, or else the whole column."""
        table, x = self.relation, self.column
        if isinstance(func, Face):
            other = func.relation
            entries = Side(other.rows, [func.index.column], [column_for(other, func)])  # type: ignore[attr-defined]
        elif x.type.name == types.CATEGORIES:
            return series(
                table, self.name, relabelled(x, func if callable(func) else dict(func).get)
            )
        elif callable(func):
            return series(table, self.name, column_for(table, func(self)))
        else:
            keys, values = (listed(part) for part in zip(*dict(func).items(), strict=True))
            entries = Side(Rows(np.ones(len(func), bool)), [keys], [values])
        found, _, (values,) = look_up(Side(table.rows, [x]), entries, 1)
        return series(table, self.name, values.flagged(MISSING, ~found.values).after(values, x))

    apply = map

    def dropna(self) -> Any:
        return self[self.notna()]

    def duplicated(self, keep: object = "first") -> Any:
        bits = duplicated(self.relation.rows, [self.column], keep)
        return series(self.relation, self.name, column(bits).after(self.column))

    def drop_duplicates(self, keep: object = "first") -> Any:
        return self[~self.duplicated(keep)]

    def unique(self) -> Any:
        return self.drop_duplicates().reset_index(drop=True)

    def sort_values(
        self,
        *,
        ascending: bool = True,
        kind: str = "",
        na_position: str = "last",
        ignore_index: bool = False,
    ) -> Self:
        """Always stable."""
        table = self.relation.sorted_by([self.column], [ascending], na_position)
        return type(self)(table.renumbered() if ignore_index else table)

    def nlargest(self, n: int = 5) -> Self:
        return self.sort_values(ascending=False).head(n)

    def nsmallest(self, n: int = 5) -> Self:
        return self.sort_values().head(n)

    def idxmax(self) -> Any:
        return self.dropna().nlargest(1).index.iloc[0]

    def idxmin(self) -> Any:
        return self.dropna().nsmallest(1).index.iloc[0]

    def value_counts(
        self,
        normalize: bool = False,
        sort: bool = True,
        ascending: bool = False,
        dropna: bool = True,
    ) -> Any:
        return value_counts(self.relation, [self.name], normalize, sort, ascending, dropna)

    # Statistics.

    sum, mean, min, max = (_reduction(name) for name in ("sum", "mean", "min", "max"))
    count, median, any, all = (_reduction(name) for name in ("count", "median", "any", "all"))

    def _reduced(self, name: str, skipna: bool = True, **options: Any) -> Any:
        rows, x = self.relation.rows, self.column
        found = reduced(name, rows, x, **options)
        if not (skipna or x.missing is None):
            found = found.flagged(MISSING, blank(rows.valid, x.missing).any())
        return scalar_of(found)

    def var(self, skipna: bool = True, ddof: int = 1) -> Any:
        return self._reduced("var", skipna, ddof=ddof)

    def std(self, skipna: bool = True, ddof: int = 1) -> Any:
        return self._reduced("std", skipna, ddof=ddof)

    def nunique(self, dropna: bool = True) -> Any:
        return self._reduced("nunique") + (0 if dropna else self.isna().any())

    def quantile(self, q: Any = 0.5, *, skipna: bool = True) -> Any:
        if not np.ndim(q):
            return self._reduced("quantile", skipna, q=q)
        cells = {
            x: column_for(self.relation, self.quantile(x, skipna=skipna)) for x in map(float, q)
        }
        return Series(labelled({self.name: cells}, list(cells)))

    def agg(self, func: Any) -> Any:
        if not isinstance(func, list):
            return self._reduced(name_of(func))
        cells = {name_of(f): reduced(name_of(f), self.relation.rows, self.column) for f in func}
        return Series(labelled({self.name: cells}, list(cells)))

    aggregate = agg

    def describe(self, percentiles: Any = None) -> "Series":
        return Series(described(self.relation.rows, self.relation.columns, percentiles))

    def cov(self, other: "Series", ddof: int = 1) -> Any:
        x, y = self._paired(other)
        return ((x - x.mean()) * (y - y.mean())).sum() / np.where(
            x.count() > ddof, x.count() - ddof, np.nan
        )

    def corr(self, other: "Series") -> Any:
        x, y = (
            (z - z.mean()) / np.where(z.std() > 0, z.std(), np.nan) for z in self._paired(other)
        )
        return np.clip(x.cov(y), -1, 1)

    def _paired(self, other: "Series") -> tuple[Any, Any]:
        both = (self + other).notna()
        return self.where(both), other.where(both)
