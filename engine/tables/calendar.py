"""The fields of dates, timestamps and their differences, as in pandas' `.dt`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from engine.tables import types
from engine.tables.arithmetic import in_microseconds
from engine.tables.column import Column, column
from engine.tables.types import DAY, MOMENTS, SPANS

_SECOND = 1_000_000
_MARCH_OF_YEAR_0 = 719_468
"""Days before 1970. Counting from March puts each leap day last."""


def civil(days: Any) -> tuple[Any, Any, Any]:
    """Year, month and day, by the divisions of Neri and Schneider (2023). Any year from 1 on."""
    century, rest = _divmod(4 * (days + _MARCH_OF_YEAR_0) + 3, 146_097)
    year, rest = _divmod(rest // 4 * 4 + 3, 1461)
    month, rest = _divmod(5 * (rest // 4) + 461, 153)
    is_next_year = (month > 12).astype(int)
    return 100 * century + year + is_next_year, month - 12 * is_next_year, rest // 5 + 1


def _divmod(x: Any, divisor: int) -> tuple[Any, Any]:
    return x // divisor, x % divisor


def _day_of_year(days: Any) -> Any:
    years = civil(days)[0] - 1
    return days - (365 * years + years // 4 - years // 100 + years // 400) + 719_163


def _days(x: Column) -> Column:
    """Whole days, rounded down."""
    if x.type in (types.DATE, types.DAYS):
        return replace(x, type=types.INTEGER)
    bounds = x.bounds and (x.bounds[0] // DAY, x.bounds[1] // DAY)
    return column(x.values // DAY, x.missing, bounds=bounds).after(x)


def _of_days(field: Callable[[Any], Any], *bounds: int) -> Callable[[Column], Column]:
    """Without bounds, the field never falls as the days rise."""

    def compute(x: Column) -> Column:
        days = _days(x)
        ends = bounds or (days.bounds and field(np.array(days.bounds)).tolist())
        return column(field(days.values), x.missing, bounds=ends and tuple(ends)).after(x)

    return compute


def _of_the_day(unit: int, count: int) -> Callable[[Column], Column]:
    def compute(x: Column) -> Column:
        values = in_microseconds(x).values % (unit * count) // unit
        return column(values, x.missing, bounds=(0, count - 1)).after(x)

    return compute


def period(x: Column, freq: str) -> Column:
    months = {"M": 1, "Q": 3, "Y": 12}.get(freq)
    if months is None:
        raise ValueError('a period is "M", "Q" or "Y"')

    def ordinal(days: Any) -> Any:
        year, month, _ = civil(days)
        return (year - 1970) * (12 // months) + (month - 1) // months

    return replace(_of_days(ordinal)(x), type=types.Type(types.PERIOD, (), freq))


def floor(x: Column, step: Column) -> Column:
    """To a multiple of the constant `step`."""
    if step.type == types.DAYS:
        days = _days(x)
        whole = days.values - days.values % step.values if step.values > 1 else days.values
        type = types.DATE if x.type in MOMENTS else types.DAYS
        return column(
            whole, x.missing, type, bounds=days.bounds if step.values == 1 else None
        ).after(x)
    ticks = in_microseconds(x).values
    type = types.TIMESTAMP if x.type in MOMENTS else types.DURATION
    return column(ticks - ticks % step.values, x.missing, type).after(x)


def total_seconds(x: Column) -> Column:
    return column(in_microseconds(x).values / _SECOND, x.missing, may_be_nan=False).after(x)


_OF_MOMENTS: Mapping[str, Callable[[Column], Column]] = {
    "year": _of_days(lambda days: civil(days)[0]),
    "quarter": _of_days(lambda days: (civil(days)[1] + 2) // 3, 1, 4),
    "month": _of_days(lambda days: civil(days)[1], 1, 12),
    "day": _of_days(lambda days: civil(days)[2], 1, 31),
    **dict.fromkeys(
        ("dayofweek", "day_of_week", "weekday"), _of_days(lambda days: (days + 3) % 7, 0, 6)
    ),
    **dict.fromkeys(("dayofyear", "day_of_year"), _of_days(_day_of_year, 1, 366)),
    "hour": _of_the_day(3600 * _SECOND, 24),
    "minute": _of_the_day(60 * _SECOND, 60),
    "second": _of_the_day(_SECOND, 60),
    "date": lambda x: replace(_days(x), type=types.DATE),
}
_OF_SPANS: Mapping[str, Callable[[Column], Column]] = {
    "days": _days,
    "seconds": _of_the_day(_SECOND, 86_400),
}


def fields_of(x: Column) -> Mapping[str, Callable[[Column], Column]]:
    if x.type not in MOMENTS + SPANS:
        raise TypeError(f"it takes dates, timestamps or their differences, not {x.type}")
    return _OF_MOMENTS if x.type in MOMENTS else _OF_SPANS
