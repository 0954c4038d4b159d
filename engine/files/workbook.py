"""A sheet of an xlsx file to a grid of cells."""

import io
import re
from array import array
from collections.abc import Iterator
from datetime import date
from itertools import repeat
from typing import Any
from zipfile import ZipFile

import numpy as np

from engine.files import cells
from engine.files.layout import Grid

_STRICT = re.compile(rb"http://purl\.oclc\.org/ooxml/(\w+)/")
_ESCAPES = re.compile(rb"(?:_x[0-9A-Fa-f]{4}_)+")
_CELL_BYTES = 32  # about what a cell takes in a grid


def read_sheet(archive: ZipFile, file: str, name: str | None) -> tuple[str, Grid]:
    from openpyxl import load_workbook

    # openpyxl finds no sheet under Strict's namespaces, and leaves escapes such as _x000D_ in text.
    copy, has_formulas = io.BytesIO(), False
    with ZipFile(copy, "w") as usual:
        for part in (x for x in archive.namelist() if x.endswith((".xml", ".rels"))):
            xml = _STRICT.sub(rb"http://schemas.openxmlformats.org/\1/2006/", archive.read(part))
            usual.writestr(part, _ESCAPES.sub(_unescaped, xml))
            has_formulas |= bool(re.search(rb"[<:]f[\s/>]", xml))
    book = load_workbook(copy, read_only=True, data_only=True)
    filled = (x for x in book.worksheets if any(c.value is not None for r in _rows(x) for c in r))
    sheets = list(filled) if name is None else book.worksheets
    sheet = sheets[cells.choose([sheet.title for sheet in sheets], name, file, "sheet")]
    # openpyxl gives either formulas or their results, so formulas take a second pass.
    sources = _rows(load_workbook(copy, True)[sheet.title]) if has_formulas else repeat(())
    # A writer that leaves formulas to whoever opens the file saves 0 for each.
    stale = bool(re.search(rb'fullCalcOnLoad="(1|true)"', archive.read("xl/workbook.xml")))
    data, ends, kinds, firsts = bytearray(), array("q", [0]), bytearray(), array("q", [0])
    for row, source in zip(_rows(sheet), sources, strict=False):
        for at, cell in enumerate(row or [None]):
            text, kind = _cell(cell, bool(source) and source[at].data_type == "f", stale)
            data += text.encode()
            ends.append(len(data))
            kinds.append(kind)
        firsts.append(len(kinds))
        cells.limit_unpacked(len(data) + _CELL_BYTES * len(kinds), b"", file)
    edges, numbers = np.array(ends), np.arange(1, len(firsts))
    tally = np.append(0, np.cumsum(np.diff(edges) > 0))
    grid = Grid(data, edges[:-1], edges[1:], np.array(kinds), tally, np.array(firsts), numbers)
    return sheet.title, grid


def _unescaped(found: re.Match[bytes]) -> bytes:
    text = bytes.fromhex(re.sub("[_x]", "", found[0].decode())).decode("utf-16-be", "replace")
    return b"".join(b"&#%d;" % ord(x) for x in text if x >= " " or x in "\t\n\r")


def _rows(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # Some programs record too small a size, which would drop cells.
    yield from sheet.iter_rows()


def _cell(cell: Any, is_formula: bool, stale: bool) -> tuple[str, int]:
    value = cell and cell.value
    if is_formula and ((value is None and cell.data_type != "str") or (stale and value == 0)):
        return "?", cells.NOT_COMPUTED
    if value is not None and cell.data_type == "e":
        return ("", cells.ABSENT) if value == "#N/A" else (value, cells.ERROR)
    if isinstance(value, date):
        return value.isoformat().removesuffix("T00:00:00"), cells.PLAIN
    text, kind = cells.stored(value)
    if type(value) not in (int, float) or kind == cells.FRACTION:
        return text, kind
    if abs(value) >= 10**15:  # A spreadsheet keeps 15 digits.
        return text, cells.ROUNDED
    if (shown := cell.number_format) in ("General", "@"):
        return text, kind
    return (text, cells.FORMATTED) if shown.strip("0") else (text.zfill(len(shown)), kind)
