"""The one table that all the others are spellings of: columns, and which of their rows count.

A filter changes a secret bit of each row, and a sort only notes its keys. So the vectors stay
where they are, and with their owner, until a step needs the rows in order.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from engine.errors import suggestion
from engine.library.functions.ordering import match
from engine.library.sampling import random_integers
from engine.tables.column import Column, blank, column, moved, positions, spread
from engine.tables.conversion import truth
from engine.tables.steps import keys_of, sort_rows
from engine.tables.study import Grouping
from engine.tables.types import TEXT, Label

_RANDOM_BITS = 40


@dataclass(frozen=True, eq=False)
class Rows:
    valid: Any
    """Which rows count. The others may hold anything, even faults."""
    layout: object = field(default_factory=object)
    """Where two tables have the same, rows in the same place have the same label in pandas."""
    order: tuple[Any, ...] = ()
    """Keys by which the rows are yet to be sorted. Ties stay as they lie."""
    is_arbitrary: bool = False
    """Whether pandas would have sorted them by text, which has no order here."""
    is_front: bool = False
    """Whether those that count lie first."""
    within: tuple[Any, ...] = ()
    """Bits that are set wherever `valid` is."""
    unique: frozenset[Column] = frozenset()
    """Columns in which, together, no two rows agree."""
    grouped_at: frozenset[Grouping] = frozenset()
    """The groups that had a say in which rows count, or in their order."""
    numbering: "Rows | None" = None
    """The rows in the order of their numbers, unless that is their own."""
    groupings: dict[Any, Any] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.valid)

    def where(self, condition: Any) -> "Rows":
        valid, within = blank(self.valid, condition), (*self.within, self.valid)
        return replace(self, valid=valid, is_front=False, within=within)

    def after(self, *sources: "Rows | Column") -> "Rows":
        return replace(self, grouped_at=self.grouped_at.union(*(x.grouped_at for x in sources)))

    def is_within(self, other: "Rows") -> bool:
        return any(bits is other.valid for bits in (self.valid, *self.within))

    def sorted_by(self, keys: Sequence[Column]) -> "Rows":
        """Rising. From the first text on the order is random, so that it tells nothing."""
        vectors, rows = [], replace(self.after(*keys), numbering=self.numbering or self)
        for key in keys:
            if key.type == TEXT:
                vectors.append(random_integers(len(self), _RANDOM_BITS))
                return replace(rows, order=tuple(vectors), is_arbitrary=True)
            vectors += keys_of(key, len(self))
        return replace(rows, order=(*vectors, *self.order), is_arbitrary=False)

    def sort(self, vectors: Sequence[Any], last: bool = False) -> list[Any]:
        """In pandas' order, before the rows that do not count, or with `last` after them."""
        if self.is_front and not (self.order or last):
            return list(vectors)
        keys = [blank(self.valid, key) for key in self.order]
        return sort_rows([self.valid if last else ~self.valid, *keys], vectors)

    def ranks(self) -> Any:
        """Numbers that rise in pandas' order."""
        self.require_order()
        places = positions(self.valid)
        return sort_rows(self.sort([places]), [places])[0] if self.order else places

    def require_order(self) -> None:
        if self.is_arbitrary:
            raise ValueError(
                "pandas has these rows in the order of a text, which has none here. Call "
                "sort_values first, or declare the text as categories"
            )


@dataclass(frozen=True, eq=False)
class Relation:
    rows: Rows
    columns: Mapping[Label, Column]
    index: tuple[tuple[Label, Column], ...] = ()
    """Its levels. Without any, rows have numbers, which are never opened."""

    def __getitem__(self, label: Label) -> Column:
        """A column, or else a level of the index."""
        known = {**dict(self.index), **self.columns}
        if label not in known:
            hint = suggestion(label, map(str, known)) or f" It has {list(known)}"
            raise ValueError(f"the table has no column {label!r}.{hint}")
        return known[label]

    @property
    def levels(self) -> list[Column]:
        return [level for _, level in self.index]

    def with_columns(self, columns: Iterable[tuple[Label, Column]]) -> "Relation":
        """In place of its own. Constants are spread over the rows."""
        new: dict[Label, Column] = {}
        for label, x in columns:
            if label in new:
                raise ValueError(f"the table would have two columns {label!r}. Rename one")
            is_whole = all(np.ndim(part) for part in x.parts.values())
            new[label] = x if is_whole else x.map(lambda part: spread(part, self.rows.valid))
        return replace(self, columns=new)

    def map(self, change: Callable[[Column], Column]) -> "Relation":
        return self.with_columns((label, change(x)) for label, x in self.columns.items())

    def where(self, condition: Column) -> "Relation":
        return replace(self, rows=self.rows.where(truth(condition)).after(condition))

    def renumbered(self, index: Iterable[tuple[Label, Column]] = ()) -> "Relation":
        return replace(
            self, rows=replace(self.rows, layout=object(), numbering=None), index=tuple(index)
        )

    def rearranged(self, move: Callable[[list[Any]], Sequence[Any]], **known: Any) -> "Relation":
        """With all its vectors changed in one call. `known` is of the new rows."""
        old = [*self.levels, *self.columns.values()]
        valid, *new = moved([column(self.rows.valid), *old], move)
        unique = frozenset(y for x, y in zip(old, new, strict=True) if x in self.rows.unique)
        rows = Rows(
            valid.values, unique=unique if self.rows.unique <= {*old} else frozenset(), **known
        )
        rows = rows.after(self.rows)
        labels = [*(label for label, _ in self.index), *self.columns]
        pairs = list(zip(labels, new, strict=True))
        return Relation(rows, dict(pairs[len(self.index) :]), tuple(pairs[: len(self.index)]))

    def in_order(self) -> "Relation":
        return self.rearranged(self.rows.sort, is_front=True)

    def head(self, count: int, from_end: bool = False) -> "Relation":
        if type(count) is not int or count < 0:
            raise ValueError("the number of rows must be public, and not negative")
        self.rows.require_order()
        kept = slice(-max(count, 1), None) if from_end else slice(max(count, 1))
        table = self.rearranged(
            lambda vectors: [x[kept] for x in self.rows.sort(vectors, from_end)],
            is_front=not from_end,
        )
        return table if count else table.where(column(np.False_))

    def sorted_by(self, keys: Sequence[Column], rising: Sequence[bool], nulls: str) -> "Relation":
        if len(rising) != len(keys) or nulls not in ("first", "last"):
            raise ValueError(
                'ascending needs an entry for each key, and na_position is "first" or "last"'
            )
        signed = []
        for key, is_rising in zip(keys, rising, strict=True):
            if key.type == TEXT:
                raise TypeError(
                    "text has no order here, as only its digest is held. Declare categories"
                )
            if nulls == "first" and key.missing is not None:
                signed.append(column(~key.missing))
            falling = ~key.values if key.values.dtype == bool else -key.values
            signed.append(key if is_rising else column(falling, key.missing).after(key))
        return replace(self, rows=self.rows.sorted_by(signed))


def repeated(present: Any, keys: Sequence[Column], backwards: bool = False) -> Any:
    """Which rows have the keys of one that lies before them."""
    step = -1 if backwards else 1
    vectors = [vector[::step] for key in keys for vector in keys_of(key, len(present))]
    return match(present[::step], vectors, 0).repeated[::step]


def duplicated(rows: Rows, keys: Sequence[Column], keep: object) -> Any:
    if keep not in ("first", "last", False):
        raise ValueError('keep is "first", "last" or False')
    if keep is False:
        return repeated(rows.valid, keys) | repeated(rows.valid, keys, True)
    rows.require_order()
    if not rows.order:
        return repeated(rows.valid, keys, keep == "last")
    valid, places, *keys = moved(
        [column(rows.valid), column(positions(rows.valid)), *keys], rows.sort
    )
    return sort_rows([places.values], [repeated(valid.values, keys, keep == "last")])[0]
