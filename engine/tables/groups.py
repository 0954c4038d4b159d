"""Two ways to gather rows into groups. Neither reveals the members, or which groups there are.

Keys with few possible values need no sort: every row is compared with every value. Other keys are
sorted, each statistic runs down its group, and the group's last row holds the result. Every other
row still holds a running statistic, which would give members away, so it does not count.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from math import prod
from operator import itemgetter
from typing import Any

import numpy as np

from engine.library.reduce import reduce
from engine.tables.column import WITHHELD, Column, blank, column, moved, spread
from engine.tables.merging import Side, look_up
from engine.tables.relation import Rows
from engine.tables.steps import MergeRows, keys_of, run_starts, running, sort_rows

_FEW_GROUPS, _FEW_CELLS = 8, 1 << 16
"""Up to so many groups, or rows times groups, comparing costs less than sorting."""


class Groups(ABC):
    """Vectors are `arranged` once, and then totalled or folded into one entry for each group."""

    labels: list[Column]
    """Each group's keys. They rise, with missing ones last."""
    exists: Any
    """Which entries are groups."""
    may_be_empty: bool

    def __init__(self, rows: Rows, keys: Sequence[Column]) -> None:
        self.rows, self.keys = rows, keys

    @cached_property
    def size(self) -> Any:
        return self.total(self.arranged([self.rows.valid])[0])

    @cached_property
    def sort_keys(self) -> list[Any]:
        """They put the rows in the order of their groups, and those that do not count last."""
        valid = self.rows.valid
        return [~valid, *(blank(valid, x) for key in self.keys for x in keys_of(key, len(valid)))]

    @abstractmethod
    def arranged(self, vectors: Sequence[Any]) -> list[Any]: ...

    @abstractmethod
    def total(self, vector: Any) -> Any: ...

    @abstractmethod
    def fold(self, vectors: Sequence[Any], merge: MergeRows) -> Sequence[Any]:
        """The first vector says which rows take part."""

    @abstractmethod
    def first(self, present: Any, vector: Any) -> Any:
        """For each row that is present, the value in the first such row of its group."""

    @abstractmethod
    def spread(self, x: Column) -> Column:
        """For each of the table's rows, its group's cell."""


class Listed(Groups):
    """A group for each combination of the keys' possible values, even if it has no rows."""

    may_be_empty = True

    def __init__(self, rows: Rows, keys: Sequence[Column], lists: Sequence[Column]) -> None:
        super().__init__(rows, keys)
        self._member = rows.valid[:, None]
        for key, values in zip(keys, lists, strict=True):
            hits = blank(key.present(rows.valid)[:, None], key.values[:, None] == values.values)
            if values.missing is not None:
                hits = np.where(values.missing, blank(rows.valid, key.missing)[:, None], hits)
            both = self._member[:, :, None] & hits[:, None, :]
            self._member = both.reshape(len(rows), both.shape[1] * both.shape[2])
        grid = np.indices([len(values.values) for values in lists]).reshape(
            len(lists), -1 if lists else 1
        )
        self.labels = [x.map(itemgetter(at)) for x, at in zip(lists, grid, strict=True)]
        self.exists = spread(np.True_, self._member[0])

    def arranged(self, vectors: Sequence[Any]) -> list[Any]:
        return list(vectors)

    def total(self, vector: Any) -> Any:
        cells = self._member if vector is self.rows.valid else blank(self._member, vector[:, None])
        return cells.sum(0)

    def fold(self, vectors: Sequence[Any], merge: MergeRows) -> Sequence[Any]:
        present, *others = (x[:, None] for x in vectors)
        return reduce(
            merge, [blank(self._member, present), *(spread(x, self._member) for x in others)]
        )

    def first(self, present: Any, vector: Any) -> Any:
        return self._spread(self.fold([present, vector], _earlier)[1])

    def spread(self, x: Column) -> Column:
        return x.map(self._spread)

    def _spread(self, vector: Any) -> Any:
        cells = blank(self._member, vector)
        return cells.any(1) if vector.dtype == bool else cells.sum(1)


class Sorted(Groups):
    """There is an entry for each row, or for the `most` groups that there can be."""

    may_be_empty = False

    def __init__(self, rows: Rows, keys: Sequence[Column], most: int) -> None:
        super().__init__(rows, keys)
        self._most = most
        absent, *vectors = self.arranged(self.sort_keys)
        self._starts = run_starts([absent, *vectors])
        self._is_last = np.concatenate([self._starts[1:], [True]]) & ~absent
        plain = [replace(key.without(WITHHELD), grouped_at=frozenset()) for key in keys]
        self.labels = moved(plain, lambda parts: self._collected(self.arranged(parts)))
        (self.exists,) = self._collected([self._is_last])

    def arranged(self, vectors: Sequence[Any]) -> list[Any]:
        return sort_rows(self.sort_keys, vectors)

    def total(self, vector: Any) -> Any:
        numbers = vector.astype(int) if vector.dtype == bool else vector
        return self.fold([numbers], lambda above, own: [above[0] + own[0]])[0]

    def fold(self, vectors: Sequence[Any], merge: MergeRows) -> Sequence[Any]:
        return self._collected(running(self._starts, vectors, merge))

    def first(self, present: Any, vector: Any) -> Any:
        return running(self._starts, [present, vector], _earlier)[1]

    def spread(self, x: Column) -> Column:
        return look_up(
            Side(self.rows, self.keys), Side(Rows(self.exists), self.labels, [x])
        ).columns[0]

    def _collected(self, vectors: Sequence[Any]) -> list[Any]:
        if self._most >= len(self.rows):
            return list(vectors)
        return [x[: self._most] for x in sort_rows([~self._is_last], vectors)]


def _earlier(above: Sequence[Any], own: Sequence[Any]) -> list[Any]:
    return [above[0] | own[0], np.where(above[0], above[1], own[1])]


def groups_of(rows: Rows, keys: Sequence[Column], dropna: bool, observed: bool) -> Groups:
    """Asked for twice, they are the same, and so line up without a merge."""
    asked = (*keys, dropna, observed)
    if asked not in rows.groupings:
        counted = rows
        for key in keys if dropna else ():
            counted = counted if key.missing is None else counted.where(~key.missing)
        rows.groupings[asked] = _groups(counted, keys, dropna, observed)
    groups: Groups = rows.groupings[asked]
    return groups


def _groups(rows: Rows, keys: Sequence[Column], dropna: bool, observed: bool) -> Groups:
    has_missing = [not dropna and key.missing is not None for key in keys]
    sizes = [
        key.domain.stop - key.domain.start + more if key.domain else len(rows)
        for key, more in zip(keys, has_missing, strict=True)
    ]
    is_few = prod(sizes) <= max(_FEW_GROUPS, _FEW_CELLS // len(rows))
    if all(key.domain for key in keys) and (is_few or not observed):
        return Listed(rows, keys, list(map(_possible, keys, has_missing)))
    if not observed:
        raise ValueError("with observed=False, all keys need categories or a declared range")
    by_source: dict[Any, int] = {}
    for key, size in zip(keys, sizes, strict=True):
        source = key.source or (key, size)
        by_source[source] = min(by_source.get(source, 1) * size, source[1])
    return Sorted(rows, keys, min(prod(by_source.values()), len(rows)))


def _possible(key: Column, has_missing: bool) -> Column:
    assert key.domain
    values = np.array([*key.domain, *key.domain[:has_missing]], key.values.dtype)
    missing = np.arange(len(values)) == len(key.domain) if has_missing else None
    return column(values, missing, key.type, bounds=key.bounds)
