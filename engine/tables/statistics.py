"""A column's statistics for each group, with pandas' meaning: missing cells are skipped."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from engine.errors import suggestion
from engine.graph.tracer import lift
from engine.library.ties import exact
from engine.tables import types
from engine.tables.arithmetic import in_microseconds, ordered, time_from
from engine.tables.column import FLAGS, MISSING, WITHHELD, Column, blank, column, moved
from engine.tables.groups import Groups, Listed
from engine.tables.relation import Rows, repeated
from engine.tables.steps import sort_rows
from engine.tables.types import MOMENTS, SPANS

COUNTS = ("size", "count", "nunique")


class Sample:
    """One column's cells, by group."""

    def __init__(self, groups: Groups, x: Column) -> None:
        self.groups, self.column = groups, x
        self.present = x.present(groups.rows.valid)
        self.is_complete = self.present is groups.rows.valid
        (self.arranged,) = groups.arranged([self.present])
        self.count = groups.size if self.is_complete else groups.total(self.arranged)

    def values(self) -> Any:
        """Arranged, with 0 for what is missing."""
        values = self.column.values
        return self.groups.arranged([values if self.is_complete else blank(self.present, values)])[
            0
        ]

    def result(self, values: Any, least: int = 1, type: types.Type | None = None) -> Column:
        """Missing where it has fewer values than it needs."""
        is_sure = least == 1 and self.is_complete and not self.groups.may_be_empty
        return column(values, None if is_sure else self.count < least, type, may_be_nan=False)


def statistic(name: str, groups: Groups, x: Column, least: int, **options: Any) -> Column:
    """Where it rests on fewer than `least` values, it is `WITHHELD`."""
    if name not in _STATISTICS:
        known = suggestion(name, _STATISTICS) or f" There are {', '.join(_STATISTICS)}"
        raise ValueError(f"there is no statistic {name!r} on secret tables.{known}")
    sample = Sample(groups, x)
    result = replace(_STATISTICS[name](sample, **options), is_count=name in COUNTS)
    is_safe = name in COUNTS or least == 1 or sample.is_complete
    return result if is_safe else result.flagged(WITHHELD, sample.count < least)


def overall(name: str, rows: Rows, x: Column, **options: Any) -> Column:
    """Of all the rows, as a constant."""
    if name in ("var", "std") and x.type.is_number:  # The library's are scaled inside.
        spread = getattr(np, name)(
            lift(x.values), where=x.present(rows.valid), **{"ddof": 1} | options
        )
        return column(spread)
    return statistic(name, Listed(rows, [], []), x, 1, **options).map(lambda part: part[0])


def _sum(sample: Sample) -> Column:
    type = sample.column.type
    if not (type.is_number or type in SPANS):
        raise TypeError(f"{type} has no sum")
    total = sample.groups.total(sample.values())
    return column(total, None, type if type in SPANS else None, may_be_nan=False)


def _in_reals(measure: Callable[..., Column], of_times: str = "same") -> Callable[..., Column]:
    """A statistic of numbers. That of times is rounded to a microsecond."""

    def compute(sample: Sample, **options: Any) -> Column:
        x = sample.column
        if x.type.is_number:
            return measure(sample, **options)
        if x.type not in MOMENTS + SPANS or not of_times:
            raise TypeError(f"it takes numbers, not {x.type}")
        unit = types.DAY if x.type in (types.DATE, types.DAYS) else 1
        counted = replace(x, type=types.INTEGER) if unit > 1 else in_microseconds(x)
        reals = column(counted.values.astype(float), x.missing, may_be_nan=False)
        found = measure(Sample(sample.groups, reals), **options)
        is_moment = x.type in MOMENTS and of_times == "same"
        found = column(found.values * unit, found.missing, may_be_nan=False)
        return time_from(found, types.TIMESTAMP if is_moment else types.DURATION)

    return compute


def _mean(sample: Sample) -> Column:
    return sample.result(sample.groups.total(sample.values()) / np.maximum(sample.count, 1))


def _variance(sample: Sample, ddof: int = 1) -> Column:
    """About the group's first value, so that no digits cancel, and equal values give exactly 0."""
    groups, values = sample.groups, sample.values().astype(float)
    offsets = blank(sample.arranged, values - groups.first(sample.arranged, values))
    total = blank(groups.exists, groups.total(offsets))
    squares = groups.total(offsets * offsets) - total * (total / np.maximum(sample.count, 1))
    return sample.result(np.maximum(squares, 0) / np.maximum(sample.count - ddof, 1), ddof + 1)


def _deviation(sample: Sample, ddof: int = 1) -> Column:
    variance = _variance(sample, ddof)
    return column(np.sqrt(np.maximum(variance.values, 0)), variance.missing, may_be_nan=False)


def _quantile(sample: Sample, q: float = 0.5) -> Column:
    """Sort by group and value, and read between the two neighbours at each group's secret place."""
    if not 0 <= q <= 1:
        raise ValueError("q is a number from 0 to 1")
    groups, values = sample.groups, blank(sample.present, sample.column.values).astype(float)
    (values,) = sort_rows([*groups.sort_keys, ~sample.present, exact(values)], [values])
    sizes = blank(groups.exists, groups.size)
    last, part = np.maximum(sample.count - 1, 0), Fraction(q).limit_denominator(1 << 20)
    below = last * part.numerator // part.denominator
    places = np.cumsum(sizes) - sizes + np.stack([below, np.minimum(below + 1, last)])
    low, high = lift(values)[np.minimum(places, len(values) - 1)]
    return sample.result(low + (high - low) * (last * float(q) - below))


def _best(sample: Sample, key: Any, largest: bool) -> Column:
    """The cell whose key is the largest or the smallest. Without a key, that is its value."""

    def merge(above: Sequence[Any], own: Sequence[Any]) -> list[Any]:
        x, y = exact(above[1]), exact(own[1])
        # Selections, since a row that takes no part may hold a fault.
        wins = blank(own[0], np.where(above[0], y > x if largest else y < x, True))
        chosen = (np.where(wins, new, old) for old, new in zip(above[1:], own[1:], strict=True))
        return [above[0] | own[0], *chosen]

    def fold(parts: list[Any]) -> Sequence[Any]:
        keys = [] if key is None else [key]
        vectors = sample.groups.arranged(
            [
                *keys,
                *(
                    blank(sample.present, x)
                    if x.dtype.kind == "f" and not sample.is_complete
                    else x
                    for x in parts
                ),
            ]
        )
        return sample.groups.fold([sample.arranged, *vectors], merge)[1 + len(keys) :]

    x = replace(sample.column.without(*FLAGS), may_be_nan=False, grouped_at=frozenset())
    (found,) = moved([replace(x, source=None)], fold)
    return found.flagged(MISSING, sample.result(found.values).missing)


def _extreme(largest: bool, sample: Sample) -> Column:
    ordered(sample.column)
    return _best(sample, None, largest)


def _hits(sample: Sample) -> Any:
    return sample.groups.total(sample.values().astype(bool))


def _distinct(sample: Sample) -> Column:
    groups = sample.groups
    is_new = sample.present & ~repeated(sample.present, [*groups.keys, sample.column])
    return column(groups.total(groups.arranged([is_new])[0]))


_STATISTICS: Mapping[str, Callable[..., Column]] = {
    "size": lambda sample: column(sample.groups.size),
    "count": lambda sample: column(sample.count),
    "nunique": _distinct,
    "sum": _sum,
    "mean": _in_reals(_mean),
    "var": _in_reals(_variance, ""),
    "std": _in_reals(_deviation, "span"),
    "median": _in_reals(_quantile),
    "quantile": _in_reals(_quantile),
    "min": partial(_extreme, False),
    "max": partial(_extreme, True),
    "first": lambda sample: _best(sample, sample.groups.rows.ranks(), False),
    "last": lambda sample: _best(sample, sample.groups.rows.ranks(), True),
    "any": lambda sample: column(_hits(sample) > 0),
    "all": lambda sample: column(_hits(sample) == sample.count),
}
