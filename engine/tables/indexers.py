"""`.loc` and `.iloc`."""

from typing import Any

import numpy as np

from engine.tables import types
from engine.tables.arithmetic import compute
from engine.tables.column import column
from engine.tables.conversion import chosen, constant
from engine.tables.faces import FRAME, SERIES, Face, as_column, blamed, column_for, face, scalar_of
from engine.tables.reductions import labelled, picked
from engine.tables.relation import Relation


class _Indexer:
    def __init__(self, owner: Face) -> None:
        self._owner: Any = owner

    def _split(self, key: Any) -> tuple[Any, Any]:
        """The rows and the columns. A slice of all stands for what is not given."""
        has_columns = self._owner.FORM == FRAME and isinstance(key, tuple) and len(key) == 2
        rows, columns = key if has_columns else (key, slice(None))
        return rows(self._owner) if callable(rows) else rows, columns

    def _one_row(self, table: Relation, form: str, name: Any = None) -> Any:
        cells = {label: picked(table.rows, x) for label, x in table.columns.items()}
        if form == SERIES:
            return scalar_of(*cells.values())
        if not all(x.type.is_number for x in cells.values()):
            raise TypeError("a row is taken from numbers only. Choose a column, or use head")
        return face(SERIES, labelled({name: cells}, list(cells)))


def _is_all(key: Any) -> bool:
    return isinstance(key, slice) and key == slice(None)


@blamed
class ByLabel(_Indexer):
    def __getitem__(self, key: Any) -> Any:
        rows, columns = self._split(key)
        part = self._owner if _is_all(columns) else self._owner[columns]
        table = part.relation
        if _is_all(rows) or isinstance(rows, Face):
            return face(part.FORM, table if _is_all(rows) else table.where(column_for(table, rows)))
        labels = rows if isinstance(rows, tuple) else (rows,)
        is_unique = table.rows.unique and table.rows.unique <= {*table.levels}
        if isinstance(rows, list | slice) or len(labels) != len(table.index) or not is_unique:
            raise ValueError("rows are chosen by a condition, or by the label of one group")
        for level, label in zip(table.levels, labels, strict=True):
            is_plain = isinstance(label, str | int | float)
            if (
                is_plain
                and level.type.name == types.CATEGORIES
                and label not in level.type.categories
            ):
                raise ValueError(f"there is no row {label!r}, only {list(level.type.categories)}")
            table = table.where(compute(np.equal, [level, as_column(label)], np.True_))
        return self._one_row(table, part.FORM, rows if isinstance(rows, str | int) else None)

    def __setitem__(self, key: Any, value: Any) -> None:
        (rows, columns), table = self._split(key), self._owner.relation
        if not (_is_all(rows) or isinstance(rows, Face)):
            raise ValueError("rows are chosen by a condition")
        labels = list(table.columns) if _is_all(columns) else columns
        condition = constant(True) if _is_all(rows) else column_for(table, rows)
        new = {
            label: chosen(
                condition, column_for(table, value), table.columns.get(label) or constant(None)
            )
            for label in (labels if isinstance(labels, list) else [labels])
        }
        vars(self._owner)["relation"] = table.with_columns({**table.columns, **new}.items())


@blamed
class ByPosition(_Indexer):
    def __getitem__(self, key: Any) -> Any:
        rows, columns = self._split(key)
        part = self._owner
        if not _is_all(columns):
            chosen = np.array([*part.relation.columns, None], object)[:-1][columns]
            part = part[chosen.tolist() if isinstance(chosen, np.ndarray) else chosen]
        if _is_all(rows):
            return part.copy()
        if isinstance(rows, slice) and not (rows.start or rows.step) and rows.stop >= 0:
            return part.head(rows.stop)
        if type(rows) is not int:
            raise ValueError("rows are chosen by one position, or by [:n]")
        table = part.relation.head(rows + 1) if rows >= 0 else part.relation.head(-rows, True)
        at = rows if rows >= 0 else len(table.rows) + rows
        return self._one_row(table.where(column(np.arange(len(table.rows)) == at)), part.FORM)
