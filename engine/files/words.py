"""Cells to the text of a key, to a boolean, or to a position in a list of categories."""

from collections.abc import Mapping

import numpy as np
from numpy import strings

from engine.files.cells import NA, TEXT, Cells, Dialect, Vector, folded, parsed
from engine.files.numerals import BOOLEANS, LOST_DIGITS, to_numbers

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


def to_codes(cells: Cells, codes: Mapping[str, int], refusal: str) -> tuple[Vector, Vector]:
    """A cell spelled otherwise than in `codes` must be like just one of them."""
    loose: dict[str, list[int]] = {}
    for name, code in codes.items():
        loose.setdefault(folded(name), []).append(code)

    def parse(text: str, *_: object) -> int:
        if len(found := [codes[text]] if text in codes else loose.get(folded(text), [])) != 1:
            raise ValueError(refusal)
        return found[0]

    return parsed(cells, bool if codes is BOOLEANS else np.int64, parse, exactly=True)
