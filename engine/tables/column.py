"""A typed column: a few vectors of one length, and what is publicly known of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice
from operator import or_
from typing import Any

import numpy as np

from engine.graph.tracer import holds_secret, lift
from engine.tables.study import Grouping
from engine.tables.types import BOOLEAN, CATEGORIES, INTEGER, REAL, Type

VALUES, MISSING = "values", "missing"
WITHHELD = "withheld"
"""Bits on what comes from groups: it rests on fewer than `min_group` rows. They change no
computation, and take effect if one such cell is picked."""
FLAGS = (MISSING, WITHHELD)


@dataclass(frozen=True, eq=False)
class Column:
    """Its vectors are secret or plain. A constant's have no axis."""

    type: Type
    parts: Mapping[str, Any]
    may_be_nan: bool = False
    bounds: tuple[int, int] | None = None
    """Of whole numbers, wherever a row counts and the cell is not missing."""
    source: tuple[object, int] | None = None
    """The merge that fetched it, and from how many rows. That limits its number of groups."""
    grouped_at: frozenset[Grouping] = frozenset()
    is_count: bool = False
    is_nullable: bool = False
    """Whether a missing cell is pandas' NA, of which a comparison is missing too."""

    @property
    def values(self) -> Any:
        return self.parts[VALUES]

    @property
    def missing(self) -> Any:
        """Which cells are missing or NaN, or None if none can be."""
        return either(self.parts.get(MISSING), np.isnan(self.values) if self.may_be_nan else None)

    @property
    def numbers(self) -> Any:
        """The values, as reals with NaN if any can be missing."""
        missing = self.parts.get(MISSING)
        return self.values if missing is None else np.where(missing, np.nan, self.values)

    @property
    def domain(self) -> range | None:
        if self.type.name == CATEGORIES:
            return range(len(self.type.categories))
        if self.type == BOOLEAN:
            return range(2)
        return self.bounds and range(self.bounds[0], self.bounds[1] + 1)

    def present(self, valid: Any) -> Any:
        missing = self.missing
        return valid if missing is None else blank(valid, ~missing)

    def map(self, change: Callable[[Any], Any]) -> "Column":
        return replace(self, parts={name: change(part) for name, part in self.parts.items()})

    def flagged(self, flag: str, where: Any) -> "Column":
        if where is None:
            return self
        parts = {**self.parts, flag: either(self.parts.get(flag), where)}
        return replace(self, parts=parts, source=None)

    def without(self, *flags: str) -> "Column":
        return replace(self, parts={k: x for k, x in self.parts.items() if k not in flags})

    def after(self, *sources: "Column") -> "Column":
        """Computed from these, and so withheld wherever one of them is."""
        bits = either(*(x.parts.get(WITHHELD) for x in sources))
        return replace(
            self.without(WITHHELD).flagged(WITHHELD, bits),
            grouped_at=self.grouped_at.union(*(x.grouped_at for x in sources)),
            is_nullable=any(x.is_nullable for x in sources),
        )


def column(values: Any, missing: Any = None, type: Type | None = None, **known: Any) -> Column:
    """Without a `type`, one of numbers."""
    type = type or {"b": BOOLEAN, "f": REAL}.get(values.dtype.kind, INTEGER)
    known = {"may_be_nan": type == REAL} | known
    return Column(type, {VALUES: values}, **known).flagged(MISSING, missing)


def moved(columns: Sequence[Column], move: Callable[[list[Any]], Sequence[Any]]) -> list[Column]:
    """With all their vectors changed in one call."""
    parts = iter(move([part for x in columns for part in x.parts.values()]))
    return [
        replace(x, parts=dict(zip(x.parts, islice(parts, len(x.parts)), strict=True)))
        for x in columns
    ]


def either(*bits: Any) -> Any:
    """None stands for bits that are never set."""
    given = list({id(x): x for x in bits if x is not None}.values())
    return reduce(or_, given) if given else None


def blank(keep: Any, values: Any) -> Any:
    """Zero wherever `keep` is false. Unlike a product, this drops a NaN or a fault there too."""
    return np.where(keep, values, values.dtype.type(0))


def spread(x: Any, like: Any) -> Any:
    """x for each element of `like`. A secret broadcast keeps the copies out of the plan."""
    if np.shape(x) == like.shape:
        return x
    return np.broadcast_to(lift(x) if holds_secret(like) else x, like.shape)


def positions(like: Any) -> Any:
    return np.cumsum(spread(np.int64(1), like)) - 1
