"""CSV and TSV text to named columns of cells: the delimiter, the header and the rows."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import islice

from engine.errors import InputError, suggestion
from engine.tables.cells import Table, is_missing, is_number

_DELIMITERS = "\t;,|"
_HEADER_WITHIN = 50  # lines; above the header there may be a title
_EXCEL_HINT = re.compile(r'\A"?sep=(.)"?(?=\n)')
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)

Row = tuple[int, list[str]]
"""A line's number and its cells."""


def read_table(text: str, file: str, names: Sequence[str], missing: bool) -> Table:
    """The columns called `names`, or every column if there are no names."""
    text = _EXCEL_HINT.sub("", text)
    if not text.strip():
        raise InputError(f"{file} is empty.")
    delimiter, (start, header) = _find_header(text, file, names)
    while header and not header[-1]:
        header.pop()
    if names:
        chosen = [_position(name, header, f"{file}:{start}") for name in names]
    else:
        chosen = list(range(len(header)))
        if _is_data(header, f"{file}:{start}"):
            start, header = start - 1, [str(index + 1) for index in chosen]
    table = Table(file, delimiter, [header[index] for index in chosen], [], [[] for _ in chosen])
    body = (row for row in _rows(text, file, delimiter) if row[0] > start)
    for line, cells in _data_rows(body, file, len(header), missing):
        table.lines.append(line)
        for column, index in zip(table.columns, chosen, strict=True):
            column.append(cells[index])
    if not table.lines:
        raise InputError(f"{file} has a header but no rows.")
    return table


def _rows(text: str, file: str, delimiter: str) -> Iterator[Row]:
    """Rows of stripped cells. A blank line has none, unlike `""`, which is one empty cell."""
    text = re.sub(r"(?m)^ +$", "", text)
    text = re.sub(rf'" +(?={re.escape(delimiter)}|\n|\Z)', '"', text)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    start = 1
    try:
        for cells in reader:
            yield start, [cell.strip() for cell in cells]
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{file}:{start}: Check the quotes in this row: {error}.") from None


def _find_header(text: str, file: str, names: Sequence[str]) -> tuple[str, Row]:
    """The first row that has the most of `names`, under the delimiter that splits it most."""
    wanted = set(map(_folded, names))
    top = "".join(islice(io.StringIO(text.lstrip("\n")), _HEADER_WITHIN))
    skipped = len(text) - len(text.lstrip("\n"))
    candidates = []
    for delimiter in _DELIMITERS:
        # Not strict: under the wrong delimiter, good quotes look like bad ones.
        reader = csv.reader(io.StringIO(top), delimiter=delimiter, skipinitialspace=True)
        try:
            for row in reader:
                cells = [cell.strip() for cell in row]
                if any(cells):
                    found = len(wanted.intersection(map(_folded, cells)))
                    rank = (found, -reader.line_num, len(cells))
                    candidates.append((rank, delimiter, (skipped + reader.line_num, cells)))
        except csv.Error:
            continue
    if not candidates:
        raise InputError(f"{file} has no header in its first {_HEADER_WITHIN} lines.")
    _, delimiter, header = max(candidates, key=lambda candidate: candidate[0])
    return delimiter, header


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def _position(name: str, header: list[str], where: str) -> int:
    exact = [index for index, title in enumerate(header) if title == name]
    found = exact or [at for at, title in enumerate(header) if _folded(title) == _folded(name)]
    if len(found) > 1:
        raise InputError(f"{where}: More than one column is called {name!r}.")
    if found:
        return found[0]
    hint = suggestion(name, header)
    if not hint and any(map(is_number, header)):
        hint = " This line holds numbers. Is the header missing?"
    hint = hint or f" The columns are {', '.join(header[:20])}."
    raise InputError(f"{where}: There is no column {name!r}.{hint}")


def _is_data(first: list[str], where: str) -> bool:
    """Whether the first row of a table that is read whole is data rather than a header."""
    filled = [cell for cell in first if not is_missing(cell)]
    if len(filled) == len(first) and not any(map(is_number, first)):
        if {cell.lower() for cell in first}.isdisjoint({"true", "false", "yes", "no"}):
            return False
    # Whole numbers may well be names: years, or the 0, 1, 2 that pandas writes.
    elif all(map(is_number, filled)) and any("." in cell for cell in filled):
        return True
    raise InputError(
        f"{where}: This line may be a header or data. "
        "Give every column a name there, or choose among them with `columns:`."
    )


def _data_rows(rows: Iterator[Row], file: str, width: int, missing: bool) -> Iterator[Row]:
    empty_row = None
    last: Row | None = None
    for line, cells in rows:
        if not any(cells) and (len(cells), width) != (1, 1):
            if missing and max(len(cells), 1) >= width:
                empty_row = empty_row or line
            continue
        if empty_row:
            break
        if len(cells) < width or any(cells[width:]):
            raise InputError(
                f"{file}:{line}: This row has {len(cells)} cells, and the header has {width}."
            )
        last = line, cells
        yield last
    else:
        if last and any(map(_TOTAL.fullmatch, last[1])):
            raise InputError(f"{file}:{last[0]}: This last row looks like a total. Remove it.")
        return
    raise InputError(
        f"{file}:{empty_row}: This empty row may be missing values or a gap. "
        "Write NA in its cells, or remove it."
    )
