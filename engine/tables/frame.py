"""A secret table, as pandas' DataFrame."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import combinations_with_replacement
from operator import and_, or_
from typing import Any, Self

import numpy as np

from engine.graph.scopes import scope
from engine.graph.tracer import lift
from engine.tables import merging, types
from engine.tables.column import Column, column
from engine.tables.conversion import listed
from engine.tables.faces import FRAME, Face, blamed, column_for, unknown
from engine.tables.groupby import name_of, value_counts
from engine.tables.methods import Methods, as_list
from engine.tables.reductions import described, labelled, reduced
from engine.tables.relation import Relation, Rows, duplicated
from engine.tables.series import Series
from engine.tables.types import Label

_UNIQUE = {"one_to_one": (True, True), "one_to_many": (True, False), "many_to_one": (False, True)}
_UNIQUE |= dict(zip(("1:1", "1:m", "m:1"), _UNIQUE.values(), strict=True))


class Labels(list[Label]):
    def tolist(self) -> list[Label]:
        return list(self)


def _reduction(name: str) -> Callable[..., Any]:
    def method(self: "Table", axis: Any = 0, numeric_only: bool = False, **options: Any) -> Any:
        labels = [
            k for k, x in self.relation.columns.items() if x.type.is_number or not numeric_only
        ]
        if axis in (1, "columns"):
            return _along_rows(name, [self[label] for label in labels], **options).rename(None)
        cells = {k: column_for(self.relation, getattr(self[k], name)(**options)) for k in labels}
        return Series(labelled({None: cells}, labels))

    return method


def _along_rows(name: str, columns: Sequence[Any]) -> Any:
    if name == "count":
        return sum(x.notna().astype(int) for x in columns)
    if name in ("sum", "mean"):
        total = sum(
            x.astype(int) if x.column.type == types.BOOLEAN else x.fillna(0) for x in columns
        )
        return total / _along_rows("count", columns) if name == "mean" else total
    if name in ("any", "all"):
        return reduce(or_ if name == "any" else and_, [x.astype(bool) for x in columns])
    if name not in ("min", "max"):
        raise ValueError("it works down the columns only")
    extreme = np.minimum if name == "min" else np.maximum
    return reduce(lambda x, y: extreme(x.fillna(y), y.fillna(x)), columns)


@blamed
class Table(Methods):
    FORM = FRAME

    # Columns.

    @property
    def columns(self) -> Labels:
        return Labels(self.relation.columns)

    def __iter__(self) -> Iterator[Label]:  # type: ignore[override]
        return iter(self.columns)

    def __contains__(self, label: Label) -> bool:
        return label in self.relation.columns

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self:
            unknown(name, [str(label) for label in vars(self).get("relation").columns])  # type: ignore[union-attr]
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "columns":
            vars(self)["relation"] = self.set_axis(value, axis=1).relation
        elif name in self:
            self[name] = value
        else:
            unknown(f"{name} = ...")

    def __getitem__(self, key: Any) -> Any:
        table = self.relation
        if isinstance(key, slice):
            return self.iloc[key]
        if isinstance(key, Face) or callable(key):
            return self.loc[key]
        if isinstance(key, list):
            return Table(table.with_columns((label, table[label]) for label in key))
        return Series(table.with_columns([(key, table[key])]))

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, Face):
            self.loc[key] = value
            return
        values = (
            [value[k] for k in value] if isinstance(value, Table) else [value] * len(as_list(key))
        )
        table = self.relation
        new = {k: column_for(table, x) for k, x in zip(as_list(key), values, strict=True)}
        vars(self)["relation"] = table.with_columns({**table.columns, **new}.items())

    def __delitem__(self, label: Label) -> None:
        self.drop(columns=label, inplace=True)  # type: ignore[call-arg]

    def assign(self, **columns: Any) -> Self:
        table = self.copy()
        for label, value in columns.items():
            table[label] = value(table) if callable(value) else value
        return table

    def drop(
        self, labels: Any = None, *, axis: Any = 0, columns: Any = None, errors: str = "raise"
    ) -> Any:
        if columns is None and axis not in (1, "columns"):
            raise ValueError("rows are dropped by a condition, as in table[~condition]")
        dropped = as_list(labels if columns is None else columns)
        if errors == "raise":
            self[dropped]
        return self[[label for label in self if label not in dropped]]

    def rename(self, *, columns: Mapping[Label, Label] | Callable[[Label], Label]) -> "Table":
        new = [columns(k) if callable(columns) else columns.get(k, k) for k in self]
        return self.set_axis(new, axis=1)

    def set_axis(self, labels: Sequence[Label], *, axis: Any) -> "Table":
        if axis not in (1, "columns") or len(labels) != len(self.columns):
            raise ValueError(f"it takes a label for each of the {len(self.columns)} columns")
        return Table(
            self.relation.with_columns(zip(labels, self.relation.columns.values(), strict=True))
        )

    def set_index(self, keys: Any) -> "Table":
        index = [(label, self.relation[label]) for label in as_list(keys)]
        return Table(self.drop(columns=keys).relation.renumbered(index))

    # Rows.

    def dropna(self, *, how: str = "any", thresh: int | None = None, subset: Any = None) -> Any:
        known = (self if subset is None else self[as_list(subset)]).notna()
        if thresh is not None:
            return self[known.sum(axis=1) >= thresh]
        if how not in ("any", "all"):
            raise ValueError('how is "any" or "all"')
        return self[known.all(axis=1) if how == "any" else known.any(axis=1)]

    def duplicated(self, subset: Any = None, keep: object = "first") -> Series:
        keys = self._columns(subset)
        bits = column(duplicated(self.relation.rows, keys, keep)).after(*keys)
        return Series(self.relation.with_columns([(None, bits)]))

    def drop_duplicates(
        self, subset: Any = None, *, keep: object = "first", ignore_index: bool = False
    ) -> "Table":
        table = self[~self.duplicated(subset, keep)].relation
        table = replace(table, rows=replace(table.rows, unique=frozenset(self._columns(subset))))
        return Table(table.renumbered() if ignore_index else table)

    def sort_values(
        self,
        by: Any,
        *,
        ascending: Any = True,
        kind: str = "",
        na_position: str = "last",
        ignore_index: bool = False,
    ) -> "Table":
        """Always stable."""
        keys = self._columns(by)
        rising = ascending if isinstance(ascending, list | tuple) else [ascending] * len(keys)
        table = self.relation.sorted_by(keys, rising, na_position)
        return Table(table.renumbered() if ignore_index else table)

    def nlargest(self, n: int, columns: Any) -> "Table":
        return self.sort_values(columns, ascending=False).head(n)

    def nsmallest(self, n: int, columns: Any) -> "Table":
        return self.sort_values(columns).head(n)

    def _columns(self, labels: Any) -> list[Column]:
        return [self.relation[k] for k in (self.columns if labels is None else as_list(labels))]

    def merge(
        self,
        right: Any,
        how: str = "inner",
        on: Any = None,
        left_on: Any = None,
        right_on: Any = None,
        left_index: bool = False,
        right_index: bool = False,
        sort: bool = False,
        suffixes: Sequence[str | None] = ("_x", "_y"),
        *,
        indicator: bool | str = False,
        validate: str | None = None,
    ) -> "Table":
        tables = self.relation, as_relation(right)
        if on is None and not (left_on or right_on or left_index or right_index):
            on = [label for label in self if label in tables[1].columns]
        names = [
            [label for label, _ in table.index] if by_index else as_list(own or on)
            for table, own, by_index in zip(
                tables, (left_on, right_on), (left_index, right_index), strict=True
            )
        ]
        if how not in merging.HOWS:
            raise ValueError(f"how is one of {', '.join(merging.HOWS)}")
        if not names[0] or len(names[0]) != len(names[1]):
            raise ValueError("both tables need equally many keys, and at least one")
        keys = [[table[label] for label in own] for table, own in zip(tables, names, strict=True)]
        # A key that has one name, or is the other table's index, becomes one column.
        joint = {
            names[1 if left_index and not right_index else 0][at]: at
            for at, (x, y) in enumerate(zip(*names, strict=True))
            if x == y or left_index or right_index
        }
        kept = [[label for label in table.columns if label not in joint] for table in tables]
        sides = [
            merging.Side(table.rows, own, [table[label] for label in labels])
            for table, own, labels in zip(tables, keys, kept, strict=True)
        ]
        with scope("merge"):
            merged = merging.merge(sides[0], sides[1], how, _uniqueness(sides, validate), sort)

        index = [
            (k, merged.keys[at])
            for k, at in joint.items()
            if not any(k in x.columns for x in tables)
        ]
        columns: list[tuple[Label, Column]] = []
        for table, labels, made, suffix in zip(
            tables, kept, (merged.left, merged.right), suffixes, strict=True
        ):
            own = dict(zip(labels, made, strict=True))
            for label in table.columns:
                if label in own:
                    is_twice = suffix and all(label in each for each in kept)
                    columns.append((f"{label}{suffix}" if is_twice else label, own[label]))
                elif label not in dict(columns):
                    columns.append((label, merged.keys[joint[label]]))
        if indicator:
            columns.append(("_merge" if indicator is True else indicator, merged.origin))
        return Table(Relation(merged.rows, {}, tuple(index)).with_columns(columns))

    def join(
        self,
        other: Any,
        on: Any = None,
        how: str = "left",
        lsuffix: str = "",
        rsuffix: str = "",
        validate: str | None = None,
    ) -> "Table":
        options = {"left_on": on, "left_index": on is None, "right_index": True}
        return self.merge(other, how, suffixes=(lsuffix, rsuffix), validate=validate, **options)

    # Statistics.

    sum, mean, min, max = map(_reduction, ("sum", "mean", "min", "max"))
    count, nunique, median, var, std = map(_reduction, ("count", "nunique", "median", "var", "std"))
    any, all = map(_reduction, ("any", "all"))

    def quantile(self, q: Any = 0.5, numeric_only: bool = False) -> Any:
        table = self[[k for k in self if self.relation[k].type.is_number or not numeric_only]]
        if not np.ndim(q):
            return _reduction("quantile")(table, q=q).rename(q)
        cells = {k: {x: column_for(self.relation, self[k].quantile(x)) for x in q} for k in table}
        return Table(labelled(cells, list(q)))

    def agg(self, func: Any) -> Any:
        if not isinstance(func, list):
            return getattr(self, name_of(func))()
        names, table = [name_of(each) for each in func], self.relation
        cells = {k: {n: reduced(n, table.rows, x) for n in names} for k, x in table.columns.items()}
        return Table(labelled(cells, names))

    aggregate = agg

    def corr(self, numeric_only: bool = False) -> "Table":
        return self._of_pairs("corr", numeric_only)

    def cov(self, ddof: int = 1, numeric_only: bool = False) -> "Table":
        return self._of_pairs("cov", numeric_only, ddof)

    def _of_pairs(self, name: str, numeric_only: bool, *options: Any) -> "Table":
        labels = [k for k in self if self.relation[k].type.is_number or not numeric_only]
        pairs = combinations_with_replacement(labels, 2)
        found = {
            frozenset((x, y)): column(getattr(self[x], name)(self[y], *options)) for x, y in pairs
        }
        return Table(
            labelled({x: {y: found[frozenset((x, y))] for y in labels} for x in labels}, labels)
        )

    def describe(self, percentiles: Any = None) -> "Table":
        kinds = (types.INTEGER, types.REAL, *types.MOMENTS, *types.SPANS)
        columns = {label: x for label, x in self.relation.columns.items() if x.type in kinds}
        if not columns:
            raise TypeError("it takes numbers and times. For others, use value_counts or nunique")
        return Table(described(self.relation.rows, columns, percentiles))

    def value_counts(
        self,
        subset: Any = None,
        normalize: bool = False,
        sort: bool = True,
        ascending: bool = False,
        dropna: bool = True,
    ) -> Any:
        keys = self.columns if subset is None else as_list(subset)
        return value_counts(self.relation, keys, normalize, sort, ascending, dropna)


def _uniqueness(sides: Sequence[merging.Side], validate: str | None) -> tuple[bool, bool]:
    """As `validate` says, or as far as a groupby or drop_duplicates has made sure of it."""
    left, right = (bool(x.rows.unique) and x.rows.unique <= {*x.keys} for x in sides)
    if validate is None and (left or right):
        return left, right
    if validate not in _UNIQUE:
        raise ValueError(
            'say on which side the keys are unique, with validate="one_to_one", "one_to_many" or '
            '"many_to_one". If they repeat on both, the size of the result would be secret: group '
            "one table first, or drop its duplicates"
        )
    return _UNIQUE[validate]


def as_relation(given: Any) -> Relation:
    """A secret table or column, or a plain DataFrame, which becomes a constant of the plan."""
    if isinstance(given, Face):
        return (given.to_frame() if isinstance(given, Series) else given).relation
    if not hasattr(given, "columns"):
        raise TypeError(f"it takes a table, not a {type(given).__name__}")
    columns = {label: listed(given[label].tolist()) for label in given.columns}
    return Relation(Rows(lift(np.ones(len(given), bool)), is_front=True), columns)
