"""pandas' `groupby`, on secret tables."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from engine.graph.scopes import scope
from engine.graph.source_lines import mistake
from engine.tables import types
from engine.tables.column import MISSING, WITHHELD, Column, column
from engine.tables.conversion import constant
from engine.tables.faces import FRAME, SERIES, blamed, face, unknown
from engine.tables.groups import groups_of
from engine.tables.merging import concatenated
from engine.tables.relation import Relation, Rows
from engine.tables.statistics import statistic
from engine.tables.study import Grouping, current_study
from engine.tables.types import Label

_NAMES = {"len": "size", "amin": "min", "amax": "max"}


def name_of(function: Any) -> str:
    """Of a statistic that is given by its name, or as numpy's or Python's function."""
    if isinstance(function, str):
        return function
    if function in (len, sum, min, max, np.sum, np.mean, np.min, np.max, np.median):
        return _NAMES.get(function.__name__, str(function.__name__))
    raise TypeError(
        'name the statistic, as in "mean". For a function of the rows, assign a column first'
    )


def with_index_reset(table: Relation) -> Relation:
    depth = max([len(x) for x in table.columns if isinstance(x, tuple)], default=0)
    levels = [
        (label if label is not None else "index" if len(table.index) == 1 else f"level_{at}", x)
        for at, (label, x) in enumerate(table.index)
    ]
    levels = [((label, *[""] * (depth - 1)) if depth else label, x) for label, x in levels]
    return table.with_columns([*levels, *table.columns.items()]).renumbered()


def _named(name: str) -> Callable[..., Any]:
    def method(self: "GroupBy", numeric_only: bool = False) -> Any:
        return self._each(name, numeric_only)

    return method


@blamed
class GroupBy:
    def __init__(
        self,
        table: Relation,
        keys: Sequence[tuple[Label, Column]],
        form: str,
        chosen: Sequence[Label],
        options: Mapping[str, bool],
    ) -> None:
        if not keys:
            raise ValueError("it needs at least one key")
        self._table, self._keys, self._options = table, keys, options
        self._form, self._chosen = form, {label: table[label] for label in chosen}
        self._least = current_study().min_group or 1
        with scope("groupby"):
            columns = [key for _, key in keys]
            self._groups = groups_of(table.rows, columns, options["dropna"], options["observed"])

    def __getitem__(self, labels: Any) -> "GroupBy":
        form, chosen = (FRAME, labels) if isinstance(labels, list) else (SERIES, [labels])
        return GroupBy(self._table, self._keys, form, chosen, self._options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._table.columns:
            unknown(name)
        return self[name]

    def __iter__(self) -> Any:
        raise mistake("which groups there are is secret, so Python cannot loop over them. Use agg.")

    count, nunique, sum, mean = map(_named, ("count", "nunique", "sum", "mean"))
    min, max, median = map(_named, ("min", "max", "median"))
    first, last, any, all = map(_named, ("first", "last", "any", "all"))

    def var(self, ddof: int = 1, numeric_only: bool = False) -> Any:
        return self._each("var", numeric_only, ddof=ddof)

    def std(self, ddof: int = 1, numeric_only: bool = False) -> Any:
        return self._each("std", numeric_only, ddof=ddof)

    def quantile(self, q: Any = 0.5, numeric_only: bool = False) -> Any:
        if not np.ndim(q):
            return self._each("quantile", numeric_only, q=q)
        chosen = [(k, x) for k, x in self._chosen.items() if x.type.is_number or not numeric_only]
        tables = []
        for share in q:
            table = self._relation(
                [(k, self._statistic("quantile", x, q=share)) for k, x in chosen]
            )
            level = table.with_columns([(None, constant(float(share)))]).columns[None]
            tables.append(replace(table, index=(*table.index, (None, level))))
        table = concatenated(tables, True)
        rows = table.rows.sorted_by(table.levels[:-1])
        return self._shaped(self._form, replace(table, rows=rows))

    def size(self) -> Any:
        own = next(iter(self._chosen)) if self._form == SERIES else None
        label = own if self._options["as_index"] else "size"
        return self._result(SERIES, [(label, self._statistic("size", self._keys[0][1]))])

    def describe(self) -> Any:
        """Of one column of numbers."""
        x = self._only()
        cells = {name: self._statistic(name, x) for name in ("count", "mean", "std", "min")}
        cells |= {f"{q}%": self._statistic("quantile", x, q=q / 100) for q in (25, 50, 75)}
        cells["max"] = self._statistic("max", x)
        reals = [(k, column(y.values.astype(float), y.missing).after(y)) for k, y in cells.items()]
        return self._result(FRAME, reals)

    def agg(self, func: Any = None, **named: Any) -> Any:
        wanted: list[tuple[Label, Column, Any]]
        if func is None:
            wanted = [(label, *self._source(given)) for label, given in named.items()]
        elif isinstance(func, Mapping):
            is_nested = any(isinstance(given, list | tuple) for given in func.values())
            wanted = [
                ((label, name_of(f)) if is_nested else label, self._table[label], f)
                for label, given in func.items()
                for f in (given if isinstance(given, list | tuple) else [given])
            ]
        elif isinstance(func, list | tuple):
            wanted = [
                (name_of(f) if self._form == SERIES else (label, name_of(f)), x, f)
                for label, x in self._chosen.items()
                for f in func
            ]
        else:
            return self.size() if name_of(func) == "size" else self._each(name_of(func))
        return self._result(FRAME, [(k, self._statistic(name_of(f), x)) for k, x, f in wanted])

    aggregate = agg

    def transform(self, func: Any) -> Any:
        """Each row gets its group's statistic."""

        def for_each_row(x: Column) -> Column:
            found = self._guarded(self._statistic(name_of(func), x), current_study().grouping())
            with scope("groupby"):
                found = self._groups.spread(found)
            rows = self._groups.rows
            return found if rows is self._table.rows else found.flagged(MISSING, ~rows.valid)

        columns = [(label, for_each_row(x)) for label, x in self._chosen.items()]
        return face(self._form, self._table.with_columns(columns))

    def _only(self) -> Column:
        if self._form != SERIES:
            raise TypeError('choose one column first, as in groupby("kind")["cost"]')
        return next(iter(self._chosen.values()))

    def _source(self, given: Any) -> tuple[Column, Any]:
        if hasattr(given, "aggfunc"):
            return self._table[given.column], given.aggfunc
        return (
            (self._table[given[0]], given[1]) if isinstance(given, tuple) else (self._only(), given)
        )

    def _each(self, name: str, numeric_only: bool = False, **options: Any) -> Any:
        chosen = [(k, x) for k, x in self._chosen.items() if x.type.is_number or not numeric_only]
        results = []
        for label, x in chosen:
            try:
                results.append((label, self._statistic(name, x, **options)))
            except TypeError as error:
                raise TypeError(f"the column {label!r}: {error}") from None
        return self._result(self._form, results)

    def _statistic(self, name: str, x: Column, **options: Any) -> Column:
        with scope("groupby"):
            return statistic(name, self._groups, x, self._least, **options)

    def _guarded(self, x: Column, grouping: Grouping) -> Column:
        """If the groups are opened, what rests on too few rows is missing from the start."""
        x = replace(x, grouped_at=frozenset([grouping]))
        x = x.flagged(WITHHELD, self._groups.size < self._least if self._least > 1 else None)
        if current_study().least_for(grouping) == 1:
            return x
        return x.without(WITHHELD).flagged(MISSING, x.parts[WITHHELD])

    def _result(self, form: str, columns: Sequence[tuple[Label, Column]]) -> Any:
        return self._shaped(form, self._relation(columns))

    def _shaped(self, form: str, table: Relation) -> Any:
        if self._options["as_index"]:
            return face(form, table)
        return face(FRAME, with_index_reset(table))

    def _relation(self, columns: Sequence[tuple[Label, Column]]) -> Relation:
        grouping, made = current_study().grouping(), self._table.rows.groupings
        if (asked := (self._groups, self._options["sort"])) not in made:
            with scope("groupby"):
                made[asked] = self._rows()
        rows = made[asked]
        if current_study().least_for(grouping) > 1:
            rows = rows.where(self._groups.size >= self._least)
        keys = [self._guarded(label, grouping) for label in self._groups.labels]
        rows = replace(rows, unique=frozenset(keys), grouped_at=frozenset([grouping]))
        index = tuple(zip((label for label, _ in self._keys), keys, strict=True))
        cells = [(label, self._guarded(x, grouping)) for label, x in columns]
        return Relation(rows, {}, index).with_columns(cells)

    def _rows(self) -> Rows:
        groups = self._groups
        is_sure = not (groups.may_be_empty and self._options["observed"])
        rows = Rows(groups.exists if is_sure else groups.size > 0)
        if not (self._options["sort"] or groups.rows.is_arbitrary):
            return rows.sorted_by([statistic("min", groups, column(groups.rows.ranks()), 1)])
        if any(x.type == types.TEXT for x in groups.labels):
            return rows.sorted_by(groups.labels)
        return replace(rows, is_arbitrary=not self._options["sort"])


def value_counts(
    table: Relation,
    keys: Sequence[Label],
    normalize: bool,
    sort: bool,
    ascending: bool,
    dropna: bool,
) -> Any:
    """Equal counts come in the order of their first rows, or of their categories."""
    pairs = [(label, table[label]) for label in keys]
    is_declared = all(
        x.type.name == types.CATEGORIES and x.type.detail != types.LABELS for _, x in pairs
    )
    options = {"as_index": True, "sort": is_declared, "observed": not is_declared, "dropna": dropna}
    counts = GroupBy(table, pairs, FRAME, [], options).size()
    counts = counts.sort_values(ascending=ascending) if sort else counts
    if not normalize:
        return counts.rename("count")
    total = GroupBy(table, pairs, FRAME, [], options).size().sum()  # With the small groups.
    return (counts / total).rename("proportion")
