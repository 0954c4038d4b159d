"""Cells of text to numbers.

1,234 is about one in Paris and over a thousand in London. So the decimal mark is chosen once for
all the cells: a cell that reads only one way settles it, and where none does the user must.
"""

import math
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.errors import InputError
from engine.graph.ir import DType

_MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none"})
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_OTHER_MARK = {".": ",", ",": "."}
_SPACERS = " '\u2019\u00a0\u202f"
_TO_PYTHON = {
    mark: str.maketrans(mark + "\u2212", ".-", other + _SPACERS)
    for mark, other in _OTHER_MARK.items()
}
_NUMBER = {
    mark: re.compile(
        rf"[-+\u2212]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other}{_SPACERS}]\d{{3}})+)(?:[{mark}]\d*)?"
        rf"|[{mark}]\d+)(?:[eE][-+]?\d{{1,3}})?",
        re.ASCII,
    )
    for mark, other in _OTHER_MARK.items()
}


class Table(NamedTuple):
    file: str
    delimiter: str
    names: list[str]
    lines: list[int]
    columns: list[list[str]]

    def cells(self) -> Iterator[tuple[int, int, str]]:
        for column, cells in enumerate(self.columns):
            for row, cell in enumerate(cells):
                yield row, column, cell

    def error(self, row: int, column: int, message: str) -> InputError:
        return InputError(f"{self.file}:{self.lines[row]}, column {self.names[column]}: {message}")


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _NUMBER.values())


def to_array(table: Table, dtype: DType, missing: bool, decimal: str | None) -> NDArray[Any]:
    """The table as a matrix, with NaN for a missing value."""
    mark = decimal or _decimal_mark(table)
    parse: Callable[[str, str], float] = _PARSERS[dtype]
    values = []
    for row, column, cell in table.cells():
        try:
            values.append(parse(cell, mark))
        except ValueError as error:
            if not is_missing(cell):
                raise table.error(row, column, str(error)) from None
            if not missing:
                message = "The cell is empty or NA. If that is meant, set `missing: true`."
                raise table.error(row, column, message) from None
            values.append(math.nan)
    return np.array(values).reshape(len(table.columns), -1).T


def _decimal_mark(table: Table) -> str:
    ambiguous = None
    for row, column, cell in table.cells():
        if "." not in cell and "," not in cell:
            continue
        marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
        if len(marks) == 1:
            return marks[0]
        # Semicolons hint at a country where 1.234 is over a thousand.
        if marks and ("," in cell or table.delimiter == ";"):
            ambiguous = ambiguous or (row, column)
    if ambiguous:
        raise table.error(
            *ambiguous,
            "The mark in this number may separate decimals or thousands. "
            'Set `decimal: "."` or `decimal: ","`.',
        )
    return "."


def _plain(cell: str, mark: str) -> str:
    if _NUMBER[mark].fullmatch(cell):
        return cell.translate(_TO_PYTHON[mark])
    if is_number(cell):
        raise ValueError(f"The cell does not use {mark!r} as its decimal mark, unlike the rest.")
    raise ValueError("The cell is not a finite number.")


def _real(cell: str, mark: str) -> float:
    value = float(_plain(cell, mark))
    if math.isinf(value):
        raise ValueError("The cell is not a finite number.")
    return value


def _integer(cell: str, mark: str) -> int:
    value = Decimal(_plain(cell, mark))
    if not -(2**63) < value < 2**63:
        raise ValueError("The number does not fit in 64 bits.")
    if value != int(value):
        raise ValueError("The cell is not a whole number, as `dtype: integer` requires.")
    return int(value)


def _boolean(cell: str, mark: str) -> bool:
    try:
        return _BOOLEANS[cell.lower().removesuffix(f"{mark}0")]
    except KeyError:
        raise ValueError("The cell is none of true, false, yes, no, 1 and 0.") from None


_PARSERS = {DType.REAL: _real, DType.INTEGER: _integer, DType.BOOLEAN: _boolean}
