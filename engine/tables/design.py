"""Between tables and the matrices of a model: secret tables, DataFrames and arrays alike."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from engine.graph.tracer import as_array, holds_secret, lift
from engine.tables import types
from engine.tables.column import Column, blank, column, either
from engine.tables.conversion import listed
from engine.tables.faces import FRAME, SERIES, Face, face
from engine.tables.frame import Table  # noqa: F401  Its import registers the faces.
from engine.tables.libraries import pandas
from engine.tables.merging import reindexed
from engine.tables.reductions import withheld
from engine.tables.relation import Relation, Rows
from engine.tables.study import current_study
from engine.tables.types import CATEGORIES, DAY, Label


class Variable(NamedTuple):
    """A vector or a matrix, with a row for each observation."""

    label: Label
    values: Any
    """Numbers or booleans, with 0 for what is missing. Times are in days."""
    missing: Any
    """Shaped alike, or None."""
    categories: tuple[Label, ...] = ()
    """If there are any, `values` has positions among them."""


class Observations(NamedTuple):
    arguments: list[list[Variable]]
    """A table has a variable for each column. An array is one."""
    valid: Any
    """Which rows pass the tables' filter."""
    is_labelled: bool

    @property
    def complete(self) -> Any:
        """The valid rows in which nothing is missing."""
        gaps = [x.missing for each in self.arguments for x in each if x.missing is not None]
        lacking = either(*(x if x.ndim == 1 else x.any(1) for x in gaps))
        return self.valid if lacking is None else blank(self.valid, ~lacking)


def observe(**arguments: Any) -> Observations:
    """Line the arguments up, row by row. Raises ValueError or TypeError with the name of one."""
    faces = {name: x for name, x in arguments.items() if isinstance(x, Face)}
    if not faces:
        _require_one_index(arguments)
        found = {name: _variables(name, x) for name, x in arguments.items()}
        lengths = {name: len(each[0].values) for name, each in found.items()}
        if len({*lengths.values()}) > 1 or 0 in lengths.values():
            raise ValueError(f"they need equally many rows, and at least one, but have {lengths}")
        valid: Any = np.ones(max(lengths.values()), bool)
        if holds_secret([x.values for each in found.values() for x in each]):
            lifted = [[x._replace(values=lift(x.values)) for x in each] for each in found.values()]
            return Observations(lifted, lift(valid), False)
        return Observations([*found.values()], valid, any(map(_is_pandas, arguments.values())))
    if stranger := next((name for name in arguments if name not in faces), None):
        raise TypeError(f"{stranger} must come from the secret table too, or its rows could differ")
    like = next(iter(faces.values())).relation
    tables = [x.relation for x in faces.values()]
    if any(map(_picks_rows, tables)):
        tables = [x.map(withheld) for x in tables]
    aligned = [[*map(_of_column, x.columns, reindexed(x, like))] for x in tables]
    if not all(aligned):
        raise ValueError("a table has no columns")
    return Observations(aligned, lift(like.rows.valid), True)


def _picks_rows(table: Relation) -> bool:
    """Whether each row has a category to itself. A model then shows rows, and does not sum them."""
    keys = (x for x in table.columns.values() if x in table.rows.unique)
    return any(x.type.name in (CATEGORIES, types.BOOLEAN.name) for x in keys)


def _of_column(label: Label, x: Column) -> Variable:
    if x.type.name in (types.TEXT.name, types.PERIOD):
        raise TypeError(f"the column {label!r} is {x.type}. Declare its categories, or drop it")
    values: Any = lift(x.values)
    missing = x.missing
    if x.may_be_nan:  # The compiler knows that this very selection leaves no NaN.
        values = np.where(np.isnan(values), 0.0, values)
    if x.type in (types.TIMESTAMP, types.DURATION):
        values = values / DAY
    values = values if missing is None else blank(~missing, values)
    return Variable(label, values, missing, x.type.categories if x.type.name == CATEGORIES else ())


def _is_pandas(x: Any) -> bool:
    return type(x).__module__.partition(".")[0] == "pandas" and hasattr(x, "iloc")


def _require_one_index(arguments: Mapping[str, Any]) -> None:
    indexes = {name: x.index for name, x in arguments.items() if _is_pandas(x)}
    first = next(iter(indexes), "")
    for name, index in indexes.items():
        if not index.equals(indexes[first]):
            raise ValueError(f"{first} and {name} have different rows. Take both from one table")


def _variables(name: str, x: Any) -> list[Variable]:
    if _is_pandas(x):
        columns = [*x.items()] if x.ndim == 2 else [(x.name, x)]
        if not columns:
            raise ValueError(f"{name} has no columns")
        return [_of_series(*pair) for pair in columns]
    if isinstance(x, list | tuple) and any(isinstance(each, Face) for each in x):
        raise TypeError(f"give {name} as one table, as in table[['age', 'sex']]")
    values = as_array(x)
    if values.ndim not in (1, 2):
        raise ValueError(f"{name} must be a vector or a matrix, and has the shape {values.shape}")
    return [_of_numbers(None, values)]


def _of_numbers(label: Label, values: Any) -> Variable:
    if values.dtype.kind != "f":
        return Variable(label, values, None)
    missing = np.isnan(values)
    return Variable(label, np.where(missing, 0.0, values).astype(float), missing)


def _of_series(label: Label, series: Any) -> Variable:
    pd, missing = pandas(), series.isna().to_numpy(bool)
    if isinstance(series.dtype, pd.CategoricalDtype):
        codes = np.maximum(series.cat.codes.to_numpy(np.int64), 0)
        return Variable(label, codes, missing, tuple(series.cat.categories))
    if series.dtype.kind == "b":
        return Variable(label, series.to_numpy(bool, na_value=False), missing)
    if series.dtype.kind in "Mm":
        series = (series - pd.Timestamp(0) if series.dtype.kind == "M" else series) / pd.Timedelta(
            days=1
        )
    if series.dtype.kind not in "iuf":
        raise TypeError(f'the column {label!r} is no number. Use .astype("category"), or drop it')
    return _of_numbers(label, series.to_numpy(float, na_value=np.nan))


def with_labels(
    values: Any,
    index: Sequence[Label],
    columns: Any = None,
    name: Label = None,
    *,
    of_groups: bool = False,
) -> Any:
    """A series or, with `columns`, a table: secret if the values are. `name` is the index's.

    A plan that opens values `of_groups` must state `min_group`.
    """
    if not holds_secret(values):
        rows = pandas().Index(index, name=name, tupleize_cols=False)
        if columns is None:
            return pandas().Series(values, rows)
        return pandas().DataFrame(values, rows, columns)
    level, grouped_at = listed(index), frozenset([current_study().grouping()] if of_groups else [])
    cells = {None: values} if columns is None else dict(zip(columns, values.T, strict=True))
    table = Relation(
        Rows(lift(np.ones(len(index), bool)), is_front=True, unique=frozenset([level])),
        {label: column(x, grouped_at=grouped_at) for label, x in cells.items()},
        ((name, level),),
    )
    return face(SERIES if columns is None else FRAME, table)


def in_place_of(table: Any, values: Any) -> Any:
    """A matrix that tells of a table's cells. It takes its labels, and its rules for groups."""
    if _is_pandas(table):
        return pandas().DataFrame(values, table.index, table.columns)
    if not isinstance(table, Face):
        return values
    own = table.relation.columns
    cells = (column(x).after(*own.values()) for x in values.T)
    return face(FRAME, table.relation.with_columns(zip(own, cells, strict=True)))


def without_labels(series: Any) -> tuple[Any, list[Label] | None]:
    """The inverse of `with_labels` for a series, if it made one."""
    if isinstance(series, Face):
        (level,), (cells,) = series.relation.levels, series.relation.columns.values()
        known = level.type.categories
        return cells.numbers, [known[x] if known else x for x in level.values.tolist()]
    return (series.to_numpy(), [*series.index]) if _is_pandas(series) else (series, None)
