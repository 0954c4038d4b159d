"""The methods that pandas has on both a DataFrame and a Series."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from engine.graph.source_lines import mistake
from engine.graph.tracer import Tracer
from engine.tables import types
from engine.tables.arithmetic import compute, is_missing
from engine.tables.column import Column, column
from engine.tables.conversion import chosen, constant, filled, is_null, listed, relabelled, truth
from engine.tables.faces import (
    FRAME,
    SERIES,
    Face,
    across,
    as_column,
    blamed,
    column_for,
    face,
    series,
)
from engine.tables.groupby import GroupBy, with_index_reset
from engine.tables.indexers import ByLabel, ByPosition
from engine.tables.merging import Side, look_up
from engine.tables.relation import Relation, Rows
from engine.tables.types import CATEGORIES, Label

_FEW_VALUES = 16
"""So many comparisons a row cost less than a sort."""


def as_list(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given]


def _arithmetic(ufunc: np.ufunc) -> Callable[..., Any]:
    def method(self: Face, other: Any, axis: Any = 1, fill_value: Any = None) -> Any:
        def function(valid: Any, x: Column, y: Column) -> Column:
            if fill_value is not None:  # Where both are missing, the result is too.
                fill = as_column(fill_value)
                x, y = filled(x, chosen(is_missing(y), y, fill)), filled(y, fill)
            return compute(ufunc, [x, y], valid)

        return across(function, self, other, by_row=axis in (0, "index"))

    return method


@blamed
class Methods(Face):
    add, sub, mul, div = map(_arithmetic, (np.add, np.subtract, np.multiply, np.divide))
    eq, ne, lt = map(_arithmetic, (np.equal, np.not_equal, np.less))
    le, gt, ge = map(_arithmetic, (np.less_equal, np.greater, np.greater_equal))

    @property
    def loc(self) -> ByLabel:
        return ByLabel(self)

    @property
    def iloc(self) -> ByPosition:
        return ByPosition(self)

    def _like(self, relation: Relation) -> Self:
        return type(self)(relation)

    def _map(self, change: Callable[[Column], Column]) -> Self:
        return self._like(self.relation.map(change))

    def _by_column(self, given: Any, change: Callable[[Any, Any], Any]) -> Self:
        """`change(series, value)`, where a table's `given` may have a value for each column."""
        if self.FORM == SERIES:
            return self._like(change(self, given).relation)
        table, labels = self.relation, list(self.relation.columns)
        if isinstance(given, Face) and given.FORM == SERIES and given.relation.index:
            known = given.relation.levels[0].type.categories
            given = {label: given[label] for label in labels if label in known}  # type: ignore[index]
        values = given if isinstance(given, Mapping) else dict.fromkeys(labels, given)
        new = {
            k: change(series(table, k, table[k]), x).column
            for k, x in values.items()
            if k in labels
        }
        return self._like(table.with_columns({**table.columns, **new}.items()))

    @property
    def shape(self) -> tuple[Any, ...]:
        """The number of rows is secret."""
        columns = (len(self.relation.columns),) * (self.FORM == FRAME)
        return self.relation.rows.valid.sum(), *columns

    @property
    def index(self) -> Any:
        """Its one level of labels, as a column."""
        if len(self.relation.index) != 1:
            raise mistake(
                "this needs one level of labels: use set_index, or take the row with nlargest."
            )
        return series(self.relation, *self.relation.index[0])

    def copy(self, deep: bool = True) -> Self:
        return self._like(self.relation)

    def pipe(self, func: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return func(self, *args, **kwargs)

    # Cells.

    def isna(self) -> Self:
        return self._map(is_missing)

    def notna(self) -> Any:
        return ~self.isna()

    isnull, notnull = isna, notna

    def fillna(self, value: Any) -> Self:
        return self._by_column(
            value, lambda x, given: x._map(lambda own: filled(own, column_for(x.relation, given)))
        )

    def where(self, cond: Any, other: Any = None) -> Any:
        cond = cond(self) if callable(cond) else cond
        if self.FORM == FRAME:
            return across(lambda _, *columns: chosen(*columns), cond, self, other, by_row=True)
        operands = [column_for(self.relation, x) for x in (cond, other)]
        return self._map(lambda own: chosen(operands[0], own, operands[1]))

    def mask(self, cond: Any, other: Any = None) -> Any:
        return self.where(~(cond(self) if callable(cond) else cond), other)

    def clip(self, lower: Any = None, upper: Any = None) -> Any:
        def limited(ufunc: np.ufunc, valid: Any, x: Column, limit: Column) -> Column:
            return compute(ufunc, [x, filled(limit, x)], valid)

        result = self
        for ufunc, limit in (np.maximum, lower), (np.minimum, upper):
            result = result if limit is None else across(partial(limited, ufunc), result, limit)
        return result.rename(self.name) if self.FORM == SERIES else result  # type: ignore[attr-defined]

    def abs(self) -> Any:
        return abs(self)

    def round(self, decimals: Any = 0) -> Self:
        def rounded(places: int, x: Column) -> Column:
            if x.type != types.REAL and (x.type != types.INTEGER or places >= 0):
                return x
            return replace(x, parts={**x.parts, "values": np.round(x.values, places)}, bounds=None)

        return self._by_column(decimals, lambda x, places: x._map(partial(rounded, places)))

    __round__ = round

    def astype(self, dtype: Any) -> Self:
        return self._by_column(dtype, lambda x, given: x._map(partial(_as_type, given)))

    def isin(self, values: Any) -> Self:
        """Against a secret column it costs one sort."""
        if isinstance(values, Face) and self.FORM == FRAME:
            raise TypeError("choose one column first")
        return self._map(lambda x: _is_in(self.relation.rows, x, values).after(x))

    def replace(self, to_replace: Any, value: Any = None) -> Self:
        by_column = isinstance(to_replace, Mapping) and self.FORM == FRAME
        if by_column and (value is not None or {*map(type, to_replace.values())} == {dict}):
            return self._by_column(to_replace, lambda x, given: x.replace(given, value))
        if not isinstance(to_replace, Mapping):
            old = as_list(to_replace)
            new = value if isinstance(value, list) else [value] * len(old)
            to_replace = dict(zip(old, new, strict=True))
        return self._map(partial(_replaced, to_replace))

    # Rows.

    def head(self, n: int = 5) -> Self:
        return self._like(self.relation.head(n))

    def tail(self, n: int = 5) -> Self:
        return self._like(self.relation.head(n, from_end=True))

    def sort_index(self, ascending: bool = True) -> Self:
        table = self.relation
        if not table.index:
            raise ValueError("these rows have no labels. Use sort_values")
        return self._like(table.sorted_by(table.levels, [ascending] * len(table.index), "last"))

    def reset_index(self, drop: bool = False, name: Label = None) -> Any:
        table = self.relation
        if drop:
            return self._like(table.renumbered())
        if not table.index:
            raise ValueError("row numbers would tell of the rows that are left out. Pass drop=True")
        if self.FORM == SERIES:
            (own, x), *_ = table.columns.items()
            table = table.with_columns([(next(k for k in (name, own, 0) if k is not None), x)])
        return face(FRAME, with_index_reset(table))

    def groupby(
        self,
        by: Any = None,
        *,
        level: Any = None,
        as_index: bool = True,
        sort: bool = True,
        observed: bool = True,
        dropna: bool = True,
    ) -> GroupBy:
        table = self.relation
        if level is not None:
            keys = [table.index[x] if type(x) is int else (x, table[x]) for x in as_list(level)]
        else:
            keys = [
                (x.name, column_for(table, x)) if isinstance(x, Face) else (x, table[x])  # type: ignore[attr-defined]
                for x in as_list(by)
            ]
        columns = [key for _, key in keys]
        chosen = [k for k, x in table.columns.items() if self.FORM == SERIES or x not in columns]
        options = {"as_index": as_index, "sort": sort, "observed": observed, "dropna": dropna}
        return GroupBy(table, keys, self.FORM, chosen, options)


def _as_type(dtype: Any, x: Column) -> Column:
    name = str(getattr(dtype, "__name__", dtype)).lower()
    if name == "category" and x.type.name == CATEGORIES:
        return replace(x, type=x.type._replace(detail="")) if x.type.detail == types.LABELS else x
    if name in ("str", "string", "object") and x.type.name == CATEGORIES:
        return relabelled(x, str)
    if name in ("str", "string", "object") and x.type == types.TEXT:
        return x
    if name.startswith("datetime64") and x.type in types.MOMENTS:
        return x
    target = next((t for t in (bool, int, float) if name.lstrip("u").startswith(t.__name__)), None)
    if target and x.type.name == CATEGORIES:
        return _as_type(dtype, relabelled(x, target))
    if not (target and x.type.is_number):
        raise TypeError(f"{x.type} cannot become {name} in secret. Declare the column so instead")
    if target is int and x.type != types.REAL:
        bounds = x.domain and (x.domain[0], x.domain[-1])
        return column(x.values.astype(int), x.missing, bounds=bounds or None).after(x)
    may_be_nan = target is float and x.missing is not None
    return column(x.numbers.astype(target), may_be_nan=may_be_nan).after(x)


def _is_in(rows: Rows, x: Column, values: Any) -> Column:
    if isinstance(values, Face):
        entries = Side(values.relation.rows, [column_for(values.relation, values)])
    elif isinstance(values, Tracer):
        entries = Side(Rows(np.ones(values.size, bool)), [column(values.ravel())])
    elif isinstance(values, str):
        raise TypeError("it takes a list of values")
    else:
        values = list(values)
        nulls = [v for v in values if is_null(v) and not (v is None and x.type.is_number)]
        takes_missing = constant(bool(nulls))
        if x.type.name == CATEGORIES:
            wanted = set(values)
            return filled(relabelled(x, wanted.__contains__), takes_missing)
        if len(values) <= _FEW_VALUES:
            found = compute(np.logical_and, [is_missing(x), takes_missing], rows.valid)
            for value in values:
                same = column(truth(compute(np.equal, [x, as_column(value)], rows.valid)))
                found = compute(np.logical_or, [found, same], rows.valid)
            return found
        entries = Side(Rows(np.ones(len(values), bool)), [listed(values)])
    return look_up(Side(rows, [x]), entries).found


def _replaced(changes: Mapping[Any, Any], x: Column) -> Column:
    result = x
    if x.type.name == CATEGORIES and not changes.keys().isdisjoint(x.type.categories):
        result = relabelled(x, lambda label: changes.get(label, label))
    for old, new in changes.items():
        fits = isinstance(old, str) == (x.type == types.TEXT) and old not in (np.inf, -np.inf)
        if is_null(old):
            result = chosen(is_missing(x), as_column(new), result)
        elif fits and (x.type.is_number or x.type == types.TEXT):
            result = chosen(compute(np.equal, [x, constant(old)], np.True_), as_column(new), result)
    return result
