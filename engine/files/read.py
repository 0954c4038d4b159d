"""The one door from a user's file to arrays.

Nothing is guessed where a guess could be wrong, and what is skipped is logged. An error names the
file, row and column, and never quotes a cell.
"""

import io
import logging
import warnings
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from engine.errors import InputError, os_errors_as
from engine.files import arrays, cells
from engine.files.cells import TEXT, Cells, Table, Vector, to_codes
from engine.files.cells import Dialect as Dialect
from engine.files.dates import to_times
from engine.files.delimited import read_delimited
from engine.files.json_file import from_values, read_json
from engine.files.layout import Column as Column
from engine.files.layout import read_rows
from engine.files.numerals import BOOLEANS, LOST_DIGITS, decimal_mark, to_numbers, to_text
from engine.files.text import UNFIT, decode
from engine.files.totals import without_totals
from engine.files.workbook import read_sheet

_log = logging.getLogger("engine.files")
_UNKNOWN = "is damaged, has a password, or is in a format such as .xls. Save it as CSV or xlsx."
_ZIPPED = "an xlsx or .npz file. Save it as CSV"
_EMPTY = "The cell is empty or NA. If that is meant, set `missing: true`."
_NO_KEY = f"{_EMPTY} A join's key cannot be missing. If a word such as NA is one, set `na: text`."
_FLAWS = {
    cells.FRACTION: "The cell is a number with a fraction, where text is needed.",
    cells.FORMATTED: "The cell's format shows other text than its digits. Store it as text.",
    cells.ROUNDED: f"{LOST_DIGITS} A spreadsheet keeps 15 digits.",
    cells.NESTED: "The cell is not a single number, boolean, date or text.",
    cells.ERROR: "The cell holds a spreadsheet error.",
    cells.NOT_COMPUTED: "The cell is a formula without a saved result. Save it in a spreadsheet.",
}


class Columns(NamedTuple):
    values: list[Vector]
    """float64, bool, StringDType, or else int64. A missing cell is NaN, false, "" or 0."""
    missing: list[Vector]
    place: Callable[[int], str]
    """From a row's position to words such as "line 12 of patients.csv"."""

    def with_nan(self, at: int) -> Vector:
        """A column as a plain array holds it: as reals, if some of its cells are missing."""
        values, missing = self.values[at], self.missing[at]
        if not missing.any():
            return values
        if values.dtype.kind == "i" and (large := abs(values) > 2**53).any():
            where = self.place(int(large.argmax()))
            raise InputError(f"In {where}: Beside missing values, an integer must be under 2^53.")
        return np.where(missing, np.nan, values)


_REALS, _NO_KEYS = Column(""), Dialect()


def read_columns(file: Path, columns: Sequence[Column], dialect: Dialect) -> Columns:
    names = [column.header for column in columns]
    table = _open(file, names, Column("", missing=all(x.missing for x in columns)), dialect)
    if not isinstance(table, Table):
        raise InputError(f"{file} is an array, which has no named columns.")
    return _read(table, columns, dialect)


def read_array(
    file: Path, names: str | Sequence[str] = (), like: Column = _REALS, dialect: Dialect = _NO_KEYS
) -> Vector:
    """One column as a vector, else several or all as a matrix. Each is read as `like` says."""
    if isinstance(names, str):
        return read_columns(file, [like._replace(header=names)], dialect).with_nan(0)
    if names:
        read = read_columns(file, [like._replace(header=name) for name in names], dialect)
        return np.stack([read.with_nan(at) for at in range(len(names))], 1)
    found = _open(file, (), like, dialect)
    if isinstance(found, np.ndarray):
        may_round = like.dtype == "real" and found.dtype.kind in "iu" and found.itemsize > 4
        is_plain = like.numeric or like.dtype == "boolean"
        if is_plain and found.dtype.kind in "biuf" and not may_round:
            _log.info("Read %s: an array of shape %s.", file, list(found.shape))
            return found  # Without a copy. Its input checks the values.
        flat = found.ravel()
        column = from_values(flat) if flat.dtype == object else arrays.from_array(flat, str(file))
        found = Table(str(file), "entry", [""], np.arange(found.size), [column], found.shape)
    read = _read(found, [like] * len(found.names), dialect)
    matrix = np.stack([read.with_nan(at) for at in range(len(found.names))], 1)
    return matrix if found.shape is None else matrix.reshape(found.shape)


def _open(path: Path, names: Sequence[str], like: Column, dialect: Dialect) -> Table | Vector:
    """The format shows in the first bytes. The name counts only where those are not enough."""
    file, suffix = str(path), path.suffix.lower()
    with os_errors_as(InputError, f"Cannot read {file}"):
        raw = path.read_bytes()
    if raw.startswith(np.lib.format.MAGIC_PREFIX) or suffix == ".npy":
        return arrays.select(arrays.read_npy(raw, file), file, names, None)
    if raw[:4] == raw[-4:] == b"PAR1" or suffix == ".parquet":
        return arrays.read_parquet(raw, file, names)
    if raw[4:9] == b"\0\0\0\0{" or suffix == ".safetensors":
        return arrays.select(arrays.read_safetensors(raw, file), file, names, dialect.array)
    if raw.startswith(b"PK\x03\x04") or suffix == ".npz":
        with cells.unpacking(file, _ZIPPED), warnings.catch_warnings(action="ignore"):
            archive = zipfile.ZipFile(io.BytesIO(raw))
            cells.limit_unpacked(sum(part.file_size for part in archive.infolist()), raw, file)
            if all(name.endswith(".npy") for name in archive.namelist()):
                # numpy gives a damaged member as bytes, which have no `view`.
                npz = np.load(io.BytesIO(raw), allow_pickle=False)
                members = npz.files, lambda title: npz[title].view()
                return arrays.select(members, file, names, dialect.array)
            title, grid = read_sheet(archive, file, dialect.sheet)
        return read_rows(grid, f"{file} (sheet {title})", names, like, dialect)
    if "\0" in (text := decode(raw, dialect.encoding)):
        raise InputError(f"{file} {_UNKNOWN} If it is UTF-16, set `encoding: utf-16le`.")
    bracketed = text[:100].lstrip().startswith(("[", "{"))
    if suffix in (".json", ".jsonl") or (bracketed and suffix not in (".csv", ".tsv")):
        return read_json(text, file, names)
    return read_rows(read_delimited(text, file, names, dialect), file, names, like, dialect)


def _read(table: Table, columns: Sequence[Column], dialect: Dialect) -> Columns:
    rows, numeric = np.arange(len(table.numbers)), [x for x, y in enumerate(columns) if y.numeric]
    sources = [Cells(table, x, rows, *table.columns[at]) for at, x in enumerate(table.names)]
    mark = dialect.decimal or decimal_mark([sources[at] for at in numeric])
    found = [_converted(*pair, mark, dialect) for pair in zip(sources, columns, strict=True)]
    for source, column, (_, absent) in zip(sources, columns, found, strict=True):
        source.refuse(absent & (not column.missing), _NO_KEY if column.dtype == "text" else _EMPTY)
    kept = without_totals(table, [found[at] for at in numeric], dialect.totals)
    table.raise_first(kept)
    numbers, unit, file = table.numbers[kept], table.unit, table.file
    _log.info("%s", f"Read {file}: {_summary(table, len(numbers))}.".replace("\n", r"\n"))
    missing = [absent[kept] for _, absent in found]
    values = [x if kept.all() else x[kept] for x, _ in found]
    for vector, absent in zip(values, missing, strict=True):
        vector[absent] = np.nan if vector.dtype.kind == "f" else np.zeros((), vector.dtype)
    return Columns(values, missing, lambda row: f"{unit} {numbers[row]} of {file}")


def _converted(source: Cells, column: Column, mark: str, dialect: Dialect) -> tuple[Vector, Vector]:
    dtype, kind = "text" if column.categories else column.dtype, source.values.dtype.kind
    least = {"text": cells.FRACTION, "integer": cells.ROUNDED}.get(dtype, cells.NESTED)
    for flaw in range(least, int(source.kinds.max(initial=0)) + 1):
        source.refuse(source.kinds == flaw, _FLAWS[flaw])
    if kind == "T":
        unfit = np.strings.find(source.values, UNFIT) >= 0
        source.refuse(unfit, f"The cell has a byte that is not valid text. {cells.SET_ENCODING}")
    elif kind == "b" or not column.numeric:
        whole, absent = to_numbers(source, True, mark)
        words = np.array(["False", "True"], TEXT)[whole] if kind == "b" else whole.astype(TEXT)
        source = source._replace(values=np.where(absent, "", words))
    if column.categories:
        codes = {name: at for at, name in enumerate(column.categories)}
        return to_codes(source, codes, "The cell is not one of the `categories`.")
    if dtype in ("date", "timestamp"):
        return to_times(source, dialect, dtype == "timestamp")
    if dtype == "boolean":
        return to_codes(source, BOOLEANS, "The cell is none of true, false, yes, no, 1 and 0.")
    if dtype == "text":
        return to_text(source, dialect.ids, dialect.na, dialect.decimal or ".")
    return to_numbers(source, dtype == "integer", mark)


def _summary(table: Table, rows: int) -> str:
    if table.shape is not None:
        return f"an array of shape {list(table.shape)}"
    parts = [f"{rows:,} row{'s' * (rows != 1)} of {_some([repr(x) for x in table.names])}"]
    for what, numbers in table.skipped.items():
        if len(numbers):
            parts.append(f"skipped {what} {table.unit}{'s' * (len(numbers) > 1)} {_some(numbers)}")
    return "; ".join(parts)


def _some(items: Sequence[str] | Vector) -> str:
    return ", ".join(map(str, items[:8])) + f" and {len(items) - 8:,} more" * (len(items) > 8)
