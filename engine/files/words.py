"""Cells to the text of a key, to a boolean, or to a position in a list of categories."""

from collections.abc import Sequence

import numpy as np
from numpy import strings

from engine.files.cells import NA, TEXT, Cells, Dialect, Vector, folded
from engine.files.numerals import BOOLEANS, LOST_DIGITS, to_numbers
from engine.files.patterns import parsed

_IDS = (
    "A key such as 7.0 or 1e+05 may be a whole number, or one whose digits are lost. "
    "Set `ids: numbers` to read it as 7 or 100000, or `ids: text` to keep it."
)


def to_text(cells: Cells, dialect: Dialect) -> tuple[Vector, Vector]:
    values, sizes = cells.values, strings.str_len(cells.values)
    missing, short = sizes == 0, (sizes <= max(map(len, NA))) & (dialect.na != "text")
    codes = values[short].astype("U4").view(np.uint32)
    missing[short] = np.isin(np.where(codes - ord("A") < 26, codes + 32, codes).view("U4"), NA)
    rest = strings.lstrip(values, "-0123456789")
    tail = strings.rstrip(rest, "0")
    floats = ((tail == ".") | (tail == ",")) & (tail != rest)
    power = strings.strip(rest, ".,0123456789")
    floats = (floats | (power == "e+") | (power == "E+")) & (rest != values)
    if dialect.ids == "numbers" and floats.any():
        these = cells.only(floats)
        whole, _ = to_numbers(these, True, dialect.decimal or ".")
        these.refuse(abs(whole) >= 2**53, LOST_DIGITS)
        values[floats] = whole.astype(TEXT)
    cells.refuse(floats & (dialect.ids is None), _IDS)
    return values, missing


def to_booleans(cells: Cells) -> tuple[Vector, Vector]:
    def parse(text: str, *_: object) -> bool:
        if (word := text.lower().replace(",", ".").removesuffix(".0")) not in BOOLEANS:
            raise ValueError("The cell is none of true, false, yes, no, 1 and 0.")
        return BOOLEANS[word]

    return parsed(cells, bool, parse, exactly=True)


def to_positions(cells: Cells, categories: Sequence[str]) -> tuple[Vector, Vector]:
    exact = {name: at for at, name in enumerate(categories)}
    loose: dict[str, list[int]] = {}
    for name, at in exact.items():
        loose.setdefault(folded(name), []).append(at)

    def parse(text: str, *_: object) -> int:
        if len(found := [exact[text]] if text in exact else loose.get(folded(text), [])) != 1:
            raise ValueError("The cell is not one of the `categories`.")
        return found[0]

    return parsed(cells, np.int64, parse, exactly=True)
