"""The one door from a user's file to an array.

Nothing is guessed where a guess could be wrong, and nothing is dropped but empty rows and a title
above the header. An error names the file, line and column, and never quotes a cell.
"""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.config.text import decode
from engine.errors import InputError
from engine.graph.ir import DType
from engine.tables.cells import to_array
from engine.tables.delimited import read_table


@dataclass(frozen=True)
class Column:
    header: str
    dtype: str = "real"
    missing: bool = False
    categories: tuple[str, ...] = ()


@dataclass(frozen=True)
class Dialect:
    decimal: str | None = None
    dates: str | None = None
    sheet: str | None = None
    array: str | None = None


class Columns(NamedTuple):
    values: list[Any]
    place: Callable[[int], str]


@dataclass(frozen=True)
class Reading:
    """What to take from a table: `column` as a vector, else `columns` or all as a matrix."""

    column: str | None = None
    columns: tuple[str, ...] = ()
    dtype: str = "real"
    missing: bool = False
    categories: tuple[str, ...] = ()
    dialect: Dialect = Dialect()


def read_columns(file: Path, columns: Sequence[Column], dialect: Dialect) -> Columns:
    text = decode(file.read_bytes()) or ""
    table = read_table(text, str(file), [column.header for column in columns], False)
    values = [
        cells
        if column.dtype == "text"
        else to_array(
            table._replace(names=[column.header], columns=[cells]),
            DType(column.dtype),
            column.missing,
            dialect.decimal,
        )[:, 0]
        for column, cells in zip(columns, table.columns, strict=True)
    ]
    return Columns(values, lambda row: f"line {table.lines[row]} of {file}")


def read_array(file: Path, reading: Reading) -> NDArray[Any]:
    try:
        raw = file.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None
    names = reading.columns if reading.column is None else (reading.column,)
    if raw.startswith(np.lib.format.MAGIC_PREFIX) or file.suffix.lower() == ".npy":
        if names:
            raise InputError(f"{file} is an array, which has no named columns.")
        return _npy(file, raw)
    text = decode(raw)
    if text is None:
        raise InputError(f"{file} is neither text nor .npy. Save it as CSV.")
    table = read_table(text, str(file), names, reading.missing)
    matrix = to_array(table, DType(reading.dtype), reading.missing, reading.dialect.decimal)
    return matrix if reading.column is None else matrix[:, 0]


def _npy(file: Path, raw: bytes) -> NDArray[Any]:
    stream = io.BytesIO(raw)
    try:
        array: NDArray[Any] = np.lib.format.read_array(stream, allow_pickle=False)
    except (ValueError, EOFError, MemoryError):
        raise InputError(f"{file} is damaged, or is not a .npy file of numbers.") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{file} holds {array.dtype}, not real numbers, integers or booleans.")
    if stream.read(1):
        raise InputError(f"{file} holds more than one array.")
    return array
