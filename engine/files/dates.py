"""Cells to days, or to microseconds, since 1970-01-01.

01/02/2024 is in February in London and in January in New York. A column has one order: a date
that reads only one way settles it, and where none does the user must.
"""

import re
from typing import Any

import numpy as np

from engine.files.cells import Cells, Dialect, Vector, digits, parsed

# Not from `calendar`, whose names follow the locale.
_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: at for at, name in enumerate(_NAMES.split(), 1) for size in (3, 4, 9)}
_PART, _GAP = r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?", r"[-/., ]{1,3}"
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
    rf"(?:{_PART}{_GAP}{_PART}{_GAP}{_PART}\.?|(\d{{4}})(\d\d)(\d\d)|(\d\d)([a-z]{{3}})(\d{{4}}))"
    r"(?:(?:t|:|,? +)(?P<h>\d\d|\d(?=:))(?::?(?P<m>\d\d)(?::?(?P<s>\d\d)"
    r"(?:[.,](?P<part>\d{1,6})\d{0,6})?)?)?(?:[ \u202f]?(?P<half>[ap]m))? ?"
    r"(?P<zone>z|utc|gmt|(?:utc|gmt)?(?P<sign>[-+])(?P<zh>\d\d?)(?::?(?P<zm>\d\d))?)?)?",
    re.ASCII,
)
_NO_DAY = -(2**31)
_NOT_A_DATE = "The cell is not a date, such as 2024-01-31, 31/01/2024 or 31 Jan 2024."
_SERIAL = "The cell is a number, not a date. If it counts days, format the column as dates."
_CENTURY = "The year has two digits, so its century is unknown. Set `first_year`, as in 1950."
_ORDER = "This date may start with its day or its month. Set `dates: dmy` or `dates: mdy`."
_ZONES = "Some times in this column have a time zone and some have none. Give all one, or none."


def is_date(text: str) -> bool:
    found = _DATE.fullmatch(text.lower())
    parts = [x for x in found.groups()[:9] if x] if found and not text.isdigit() else [""]
    return parts[-1].isdigit() and all(x.isdigit() or x in _MONTHS for x in parts)


def to_times(cells: Cells, dialect: Dialect, timestamp: bool) -> tuple[Vector, Vector]:
    def parse(text: str, codes: Vector, these: Cells) -> Vector:
        if not (found := _DATE.fullmatch(text.lower())):
            raise ValueError(_SERIAL if text.isdigit() else _NOT_A_DATE)
        days = _readings(found, codes, dialect.first_year)
        these.refuse(np.maximum(*days) == _NO_DAY, _NOT_A_DATE)
        hour, minute, second, part, zone_hour, zone_minute = (
            digits(codes, *found.span(name)) for name in ("h", "m", "s", "part", "zh", "zm")
        )
        wrong = (hour > (12 if found["half"] else 23)) | (zone_hour > 23)
        these.refuse(wrong | (np.max([minute, second, zone_minute], 0) > 59), "No such time.")
        if found["half"]:
            hour = hour % 12 + 12 * (found["half"] == "pm")
        part *= 10 ** (6 - len(found["part"] or ""))
        time = ((hour * 60 + minute) * 60 + second) * 10**6 + part
        if not timestamp:
            these.refuse(time != 0, "The cell has a time of day, which a date would lose.")
        time -= (zone_hour * 60 + zone_minute) * 60 * (-(10**6) if found["sign"] == "-" else 10**6)
        return np.stack([*days, time, np.full_like(time, bool(found["zone"]))], 1)

    values, missing = parsed(cells, (np.int64, 4), parse)
    dmy, mdy, time, zoned = values.T
    one_way, order = (dmy == _NO_DAY) != (mdy == _NO_DAY), dialect.dates
    if not order and one_way.any():
        order = "mdy" if dmy[one_way.argmax()] == _NO_DAY else "dmy"
    cells.refuse((dmy != mdy) & (not order), _ORDER)
    days, first = (mdy, "month") if order == "mdy" else (dmy, "day")
    cells.refuse(days == _NO_DAY, f"The date does not have its {first} first, unlike the rest.")
    if not timestamp:
        return days, missing
    cells.refuse(~missing & (zoned != zoned[~missing][:1].sum()), _ZONES)
    return days * 86_400_000_000 + time, missing


def _readings(found: re.Match[str], codes: Vector, first_year: int | None) -> list[Vector]:
    """The days if the day comes first, and if the month does."""
    places = [at for at in range(1, 10) if found[at]]
    words = [found[at] for at in places]
    first, second, third = (
        digits(codes, *found.span(at)) if word.isdigit() else _MONTHS.get(word, 0)
        for at, word in zip(places, words, strict=True)
    )
    named = [word.isalpha() for word in words]
    if named[2] or sum(named) > 1:
        raise ValueError(_NOT_A_DATE)
    if len(words[0]) == 4 and not named[0]:
        return [_days(first, second, third)] * 2
    if len(words[2]) == 2 and first_year:
        third = first_year + (third - first_year) % 100
    elif len(words[2]) != 4:
        raise ValueError(_CENTURY if len(words[2]) == 2 else _NOT_A_DATE)
    dmy, mdy = _days(third, second, first), _days(third, first, second)
    return [mdy if named[0] else dmy, dmy if named[1] else mdy]


def _days(year: Any, month: Any, day: Any) -> Vector:
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    days = months.astype("M8[D]") + (day - 1)
    exists = (year > 0) & (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months)
    return np.where(exists, days.astype(np.int64), _NO_DAY)
