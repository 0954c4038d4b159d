"""Cells to numbers, and to keys, which may be numbers written as floats.

1,234 is about one in Paris and over a thousand in London. So the decimal mark is chosen once for
all the cells: a cell that reads only one way settles it, and where none does the user must.
"""

import re
from collections.abc import Iterator, Sequence

import numpy as np
from numpy import strings

from engine.files.cells import ABSENT, FRACTION, NA, TEXT, Cells, Vector, alike, digits, parsed
from engine.files.dates import is_date

BOOLEANS = dict.fromkeys(("true", "yes", "t", "y", "1", "1.0", "1,0"), True)
BOOLEANS |= dict.fromkeys(("false", "no", "f", "n", "0", "0.0", "0,0"), False)
LOST_DIGITS = "A number that is stored so may have lost digits. Store it as text."
_UNITS = "$€£¥₹%"
_SIGNS = {"": 1, "+": 1, "-": -1, "\u2212": -1, "()": -1}
_NUMBER = {
    mark: re.compile(
        rf"(?P<before>[-+\u2212( $€£¥₹]*)(?=[{mark}]?[0-9])(?P<whole>[0-9]*"
        rf"|[1-9][0-9]{{0,2}}(?:[{other} '\u2019\u2009\u202f][0-9]{{3}})+"
        rf"|[1-9][0-9]?(?:[{other}][0-9]{{2}})+[{other}][0-9]{{3}})"  # India groups as 12,34,567.
        rf"(?P<part>[{mark}][0-9]*|)(?:[eE](?P<sign>[-+]?)(?P<power>[0-9]{{1,3}}))?"
        rf"(?P<after>[-) \u2009\u202f{_UNITS}]*)"
    )
    for mark, other in (".,", ",.")
}
_NIL = re.compile(r"[$€£¥₹] *-|- *[$€£¥₹]")  # An accountant's zero.
_NOT_FINITE = "The cell is not a finite number. A column of words needs `categories`."
_NOT_WHOLE = "The cell is a number with a fraction, where a whole one is needed."
_ROUNDS = "A real would round this whole number. Set `dtype: integer`."
_TOO_LARGE = "The number does not fit in 64 bits."
_IDS = (
    "A key such as 7.0 or 1e+05 may be a whole number, or one whose digits are lost. "
    "Set `ids: numbers` to read it as 7 or 100000, or `ids: text` to keep it."
)


def marks(text: str) -> str:
    """The decimal marks under which the text is a number."""
    return "".join(mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(text))


def marked(values: Vector, kinds: Vector) -> Iterator[tuple[int, str, str]]:
    """From the top, a row for each pattern of numbers that have a mark, with its `marks`."""
    for at in range(0, len(values) if values.dtype == TEXT else 0, step := 1 << 14):
        part = values[at : at + step]
        has_mark = (strings.find(part, ".") >= 0) | (strings.find(part, ",") >= 0)
        rows = np.flatnonzero(has_mark & (kinds[at : at + step] < FRACTION))
        yield from sorted((at + rows[x[0]], text, marks(text)) for text, x, _ in alike(part[rows]))


def decimal_mark(columns: Sequence[Cells]) -> str:
    doubts: dict[bool, tuple[Cells, int]] = {}
    for cells in columns:
        for row, text, possible in marked(cells.values, cells.kinds):
            if len(possible) == 1:
                return possible
            if possible:
                doubts.setdefault("," in text, (cells, row))
    for has_comma, (cells, row) in doubts.items():
        if has_comma or cells.table.points_may_group():
            advice = 'Set `decimal: "."` or `decimal: ","`.'
            cells.refuse([row], f"This number's mark may separate decimals or thousands. {advice}")
    return "."


def to_numbers(cells: Cells, whole: bool, mark: str) -> tuple[Vector, Vector]:
    if cells.values.dtype != TEXT:
        return _from_stored(cells, whole), cells.kinds == ABSENT
    if mark != "." and (stored := cells.kinds >= FRACTION).any():
        cells.values[stored] = strings.replace(cells.values[stored], ".", mark)
    units: list[tuple[int, str]] = []

    def parse(text: str, codes: Vector, these: Cells) -> Vector | int:
        if _NIL.fullmatch(text):
            return 0
        found = _NUMBER[mark].fullmatch(text)
        around = "".join((found["before"] + found["after"]).split()) if found else ""
        unit = "".join(x for x in around if x in _UNITS)
        if not found or len(unit) > 1 or (sign := around.replace(unit, "")) not in _SIGNS:
            raise ValueError(_why_not(text, mark))
        units.append((these.rows[0], unit))
        places = [at for at in range(found.start("whole"), found.end("part")) if text[at].isdigit()]
        power = digits(codes, *found.span("power")) * (-1 if found["sign"] == "-" else 1)
        if whole and "E+" in text:
            lost = "A spreadsheet has shortened this number, and its digits are lost."
            these.refuse(power >= len(places), f"{lost} Export the column again, as text.")
        power -= len(found["part"][1:]) + 2 * (unit == "%")
        if whole:
            return _SIGNS[sign] * _integers(codes[:, places] - ord("0"), power, these)
        figures = np.ascontiguousarray(codes[:, places], np.uint8).view(f"S{len(places)}")[:, 0]
        powers, which = np.unique(power, return_inverse=True)
        with np.errstate(over="ignore"):
            reals = strings.add(figures, strings.mod(b"e%d", powers)[which]).astype(float)
        these.refuse(np.isinf(reals), _NOT_FINITE)
        if len(places) > 15 and not (found["part"] or found["power"] or unit == "%"):
            exact = strings.mod(b"%%0%d.0f" % len(places), reals)
            these.refuse(exact != figures, _ROUNDS)
        return np.asarray(_SIGNS[sign] * reals)

    result = parsed(cells, np.int64 if whole else np.float64, parse)
    seen: set[str] = set()
    for row, unit in sorted(units):
        seen.add(unit)
        # A bare number may be in the column's currency, but 5 beside 7% may be 5% or 500%.
        if len(seen) > 1 and ("%" in seen or len(seen - {""}) > 1):
            message = "The cell differs from those above in its currency or percent sign."
            cells.table.refuse(np.array([row]), message, cells.name)
            seen.remove(unit)
    return result


def to_text(cells: Cells, ids: str | None, na: str | None, mark: str) -> tuple[Vector, Vector]:
    values, sizes = cells.values, strings.str_len(cells.values)
    missing, short = sizes == 0, (sizes <= max(map(len, NA))) & (na != "text")
    codes = values[short].astype("U4").view(np.uint32)
    missing[short] = np.isin(np.where(codes - ord("A") < 26, codes + 32, codes).view("U4"), NA)
    rest = strings.lstrip(values, "-0123456789")
    tail = strings.rstrip(rest, "0")
    floats = ((tail == ".") | (tail == ",")) & (tail != rest)
    power = strings.strip(rest, ".,0123456789")
    floats = (floats | (power == "e+") | (power == "E+")) & (rest != values)
    if ids == "numbers" and floats.any():
        these = Cells(*cells[:2], cells.rows[floats], values[floats], cells.kinds[floats])
        whole, _ = to_numbers(these, True, mark)
        these.refuse(abs(whole) >= 2**53, LOST_DIGITS)
        values[floats] = whole.astype(TEXT)
    cells.refuse(floats & (ids is None), _IDS)
    return values, missing


def _integers(figures: Vector, power: Vector, cells: Cells) -> Vector:
    powers = power[:, None] + np.arange(figures.shape[1])[::-1]
    cells.refuse(((powers < 0) & (figures > 0)).any(1), _NOT_WHOLE)
    values = (figures * (10 ** np.arange(19, dtype=np.uint64))[powers.clip(0, 18)]).sum(1)
    cells.refuse(((powers > 18) & (figures > 0)).any(1) | (values >= 2**63), _TOO_LARGE)
    return np.asarray(values.astype(np.int64))


def _from_stored(cells: Cells, whole: bool) -> Vector:
    values = np.where(cells.kinds == ABSENT, False, cells.values)
    with np.errstate(invalid="ignore"):
        result = values.astype(np.int64 if whole else np.float64)
        if values.dtype.kind != "f":
            cells.refuse(result.astype(values.dtype) != values, _ROUNDS)
            cells.refuse((result < 0) & (values > 0), _TOO_LARGE)
            return result
        cells.refuse(np.isinf(values), _NOT_FINITE)
        if whole:
            cells.refuse(abs(values) >= 2 ** (np.finfo(values.dtype).nmant + 1), LOST_DIGITS)
            cells.refuse(result != values, _NOT_WHOLE)
    return result


def _why_not(text: str, mark: str) -> str:
    if marks(text) and mark not in marks(text):
        return f"The cell does not use {mark!r} as its decimal mark, unlike the rest."
    if len(text) > 1 and text.lower() in BOOLEANS:
        return "The cell is a boolean. Set `dtype: boolean`."
    return "The cell is a date. Set `dtype: date`." if is_date(text) else _NOT_FINITE
