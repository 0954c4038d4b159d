"""The types of a table's columns. All are held as numbers, and this says what those stand for."""

from collections.abc import Iterable
from typing import Any, NamedTuple

Label = Any
"""Of a column, an index or a category: text, a number, a tuple of those, or None."""

DAY = 86_400_000_000
"""In microseconds, the finest unit of time here."""


class Type(NamedTuple):
    name: str
    categories: tuple[Label, ...] = ()
    """A cell holds its position among these. An interval is (left, right, closed)."""
    detail: str = ""
    """For categories, `ORDERED` or `LABELS`. For a period, its frequency."""

    def __str__(self) -> str:
        return self.name

    @property
    def is_number(self) -> bool:
        return self in NUMBERS


BOOLEAN, INTEGER, REAL = NUMBERS = Type("boolean"), Type("integer"), Type("real")
DATE, TIMESTAMP = MOMENTS = Type("date"), Type("timestamp")
"""Days, and microseconds, since 1970."""
DAYS, DURATION = SPANS = Type("days"), Type("duration")
TEXT = Type("text")
"""Held as a digest; see `keys`."""
NULL = Type("null")
"""Of a constant that is missing, and so fits every column."""

CATEGORIES, PERIOD = "categories", "period"
ORDERED = "ordered"
LABELS = "labels"
"""Values from a public list, which pandas would hold as they are, and not as a Categorical."""
DESCRIBED = "described"
"""A column of times in `describe`, whose first row is a count."""


def labels(values: Iterable[Label]) -> Type:
    """Sorted, so that positions compare as the values do."""
    distinct = dict.fromkeys(values)
    return Type(CATEGORIES, tuple(sorted(distinct, key=lambda x: (isinstance(x, str), x))), LABELS)
