"""A column's `.dt`, `.str` and `.cat`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from engine.graph.dispatch import blaming
from engine.tables import calendar, types
from engine.tables.column import Column
from engine.tables.conversion import constant, filled, listed, looked_up
from engine.tables.faces import FRAME, blamed, face, series, unknown
from engine.tables.libraries import pandas
from engine.tables.relation import Relation


class _Accessor:
    def __init__(self, table: Relation) -> None:
        self._table = table
        ((self._label, self._column),) = table.columns.items()

    def _series(self, x: Column) -> Any:
        return series(self._table, self._label, x)


@blamed
class Times(_Accessor):
    def __getattr__(self, name: str) -> Any:
        with blaming(".dt"):
            fields = {} if name.startswith("_") else calendar.fields_of(self._column)
        return (
            self._series(fields[name](self._column)) if name in fields else unknown(name, [*fields])
        )

    def total_seconds(self) -> Any:
        self.days  # noqa: B018  Only a span has them.
        return self._series(calendar.total_seconds(self._column))

    def floor(self, freq: str) -> Any:
        calendar.fields_of(self._column)
        step = pandas().Timedelta(freq if freq[:1].isdigit() else f"1{freq}")
        return self._series(calendar.floor(self._column, constant(step)))

    def normalize(self) -> Any:
        return self.date

    def to_period(self, freq: str) -> Any:
        self.year  # noqa: B018  Only a moment has one.
        return self._series(calendar.period(self._column, freq))

    def day_name(self) -> Any:
        return self._series(looked_up(self.dayofweek.column, listed(_DAYS)))

    def month_name(self) -> Any:
        return self._series(looked_up((self.month - 1).column, listed(_MONTHS)))


_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTHS: tuple[str, ...] = ("January", "February", "March", "April", "May", "June", "July")
_MONTHS += ("August", "September", "October", "November", "December")


class _OfCategories(_Accessor):
    def __init__(self, table: Relation) -> None:
        super().__init__(table)
        if self._column.type.name != types.CATEGORIES:
            raise TypeError(
                f"it takes categories, not {self._column.type}. Text is held as a digest, so let "
                "its owner work on it first, or declare its categories"
            )


class Texts(_OfCategories):
    """pandas works on the public list of categories, and each cell looks its result up."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_") or not hasattr(pandas().Series.str, name):
            unknown(name)

        def method(*args: Any, **kwargs: Any) -> Any:
            with blaming(name):
                known = pandas().Series(self._column.type.categories)
                results = getattr(known.str, name)(*args, **kwargs)
                if np.ndim(results) == 2:
                    columns = [(k, self._cells(results[k], 0)) for k in results]
                    return face(FRAME, self._table.with_columns(columns))
                return self._series(self._cells(results, False if results.dtype == bool else None))

        return method

    def __getitem__(self, key: Any) -> Any:
        return (
            self.slice(key.start, key.stop, key.step) if isinstance(key, slice) else self.get(key)
        )

    def _cells(self, results: Any, if_missing: Any) -> Column:
        found = looked_up(self._column, listed(results.tolist()))
        return (
            found
            if if_missing is None or not found.type.is_number
            else filled(found, constant(if_missing))
        )


class Categories(_OfCategories):
    @property
    def categories(self) -> list[Any]:
        return list(self._column.type.categories)

    @property
    def codes(self) -> Any:
        x = self._column
        codes = replace(x, type=types.INTEGER, bounds=(0, len(x.type.categories) - 1))
        return series(self._table, None, filled(codes, constant(-1)))

    def __getattr__(self, name: str) -> Any:
        unknown(name)
