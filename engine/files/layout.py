"""Rows as people lay them out in a CSV file or a sheet: a title, a header, data and gaps."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy import strings

from engine.errors import InputError
from engine.files.cells import (
    NA,
    QUOTED,
    Dialect,
    NoRowsError,
    Table,
    Vector,
    folded,
    locate,
    position,
    texts,
)
from engine.files.dates import is_date
from engine.files.numerals import BOOLEANS, marked, marks
from engine.files.text import clean

HEADER_WITHIN = 50  # rows; above the header there may be a title
_Row = tuple[int, list[str]]
_HEADER_OR_DATA = (
    "This row may be a header or data. Set `header_row` to the header's number, "
    "or to 0 if there is none, or choose among the columns with `columns:`."
)
_GAP = "This empty row may be a gap or data. Set `empty_rows: skip` or `empty_rows: data`."


class Column(NamedTuple):
    """A column to take. Its `dtype` is real, integer, boolean, date, timestamp or text."""

    header: str
    dtype: str = "real"
    missing: bool = False
    categories: Sequence[str] = ()

    @property
    def numeric(self) -> bool:
        return self.dtype in ("real", "integer") and not self.categories


class Grid(NamedTuple):
    """Rows of any length, whose cells are slices of one run of UTF-8."""

    data: bytes | bytearray
    starts: Vector
    ends: Vector
    kinds: Vector
    tally: Vector  # How many cells are filled before each cell, and in all.
    firsts: Vector  # Each row's first cell, and the number of cells.
    numbers: Vector
    delimiter: str | None = None  # A sheet has none.

    def row(self, at: int) -> list[str]:
        cells = slice(*self.firsts[at : at + 2])
        spans = zip(self.starts[cells], self.ends[cells], self.kinds[cells] == QUOTED, strict=True)
        found = ((clean(self.data[a:b].decode()).strip(), quoted) for a, b, quoted in spans)
        return [text.replace('""', '"') if quoted else text for text, quoted in found]

    def top(self, file: str, dialect: Dialect) -> list[_Row]:
        """The rows that may be the header."""
        given = dialect.header_row
        rows = np.flatnonzero(np.diff(self.tally[self.firsts]) * (self.numbers >= (given or 0)))
        if not len(rows):
            raise InputError(f"{file} is empty{' from `header_row` on' * bool(given)}.")
        return [(at, self.row(at)) for at in rows[: HEADER_WITHIN if given is None else 1].tolist()]

    def column(self, rows: Vector, at: int) -> tuple[Vector, Vector]:
        there = self.firsts[rows] + at < self.firsts[rows + 1]
        cells = (self.firsts[rows] + at) * there
        starts, kinds = self.starts[cells], self.kinds[cells] * there
        values = texts(self.data, starts, (self.ends[cells] - starts) * there)
        doubled = (kinds == QUOTED) & (strings.find(values, '"') >= 0)
        values[doubled] = strings.replace(values[doubled], '""', '"')
        # ="007" is how exports keep a spreadsheet from reading 007 as 7.
        guarded = strings.startswith(values, '="') & strings.endswith(values, '"')
        values[guarded] = strings.strip(strings.lstrip(values[guarded], "="), '" ')
        return values, kinds


def find_header(top: Sequence[_Row], names: Sequence[str]) -> tuple[tuple[int, ...], _Row]:
    """The likeliest header among a file's first filled rows, with a rank of how likely it is."""
    if wanted := set(map(folded, names)):
        ranks = [(len(wanted & {*map(folded, x)}), _filled(x) > 1, -at, len(x)) for at, x in top]
        return max(zip(ranks, top, strict=True))
    widest = 1
    for (at, cells), (_, below) in pairwise(top):
        filled = list(filter(None, cells))
        if all(map(_is_value, filled)):
            break
        if widest < len(filled) <= len(below) and not any(map(_is_value, filled)):
            return (1, _filled(below) == len(filled), -at), (at, cells)
        widest = max(widest, len(filled) if at > top[0][0] else 1)
    return (0, -top[0][0], len(top[0][1])), top[0]


def read_rows(grid: Grid, file: str, names: Sequence[str], like: Column, dialect: Dialect) -> Table:
    unit, may_group = "line" if grid.delimiter else "row", grid.delimiter in (None, ";")
    _, (start, first) = find_header(grid.top(file, dialect), names)
    where, named = locate(file, unit, grid.numbers[start]), [x for x, y in enumerate(first) if y]
    header = first[: max(named, default=0) + 1]
    headless = dialect.header_row == 0
    if dialect.header_row is None and not names:
        headless = _is_data(header[min(named, default=0) :], where, like)
    if headless:
        header = [str(at + 1) for at in range(len(header))]
    shift = int(bool(dialect.row_names))
    header, filled = [""] * shift + header, np.diff(grid.tally[grid.firsts]) > 0
    chosen = [position(x, header, where) for x in names] or [*range(shift, len(header))]
    above = grid.row(start - 1) if start and dialect.header_row is None else []
    if _filled(above) >= _filled(first) and any(map(marks, above[chosen[0] :][:1])):
        advice = "Move it below, or set `header_row` to skip it."
        raise InputError(f"{where}: There seems to be data above this header. {advice}")
    rows, width = np.arange(start + (not headless), len(filled)), len(header)
    counts = np.diff(grid.firsts)[rows]
    empty = ~filled[rows] & ((width > 1) | (grid.kinds[grid.firsts[rows]] != QUOTED))
    gaps = empty & ((counts >= width) | (unit != "line")) & (rows < rows[~empty].max(initial=0))
    kept = ~empty | gaps & (dialect.empty_rows == "data" if dialect.empty_rows else like.missing)
    skipped = {"title": np.flatnonzero(filled[:start]), "empty": rows[~kept]}
    rows, counts = rows[kept], counts[kept]
    if not len(rows):
        raise NoRowsError(f"{file} has a header but no rows.")
    columns = [grid.column(rows, at) for at in chosen]
    while not names and chosen[1:] and not header[chosen[0]]:  # a margin, or row labels
        if dialect.header_row is None and (columns[0][0] != "").any():
            raise InputError(f"{where}: {_HEADER_OR_DATA}")
        del chosen[0], columns[0]
    table = Table(file, unit, [header[at] for at in chosen], grid.numbers[rows], columns)
    table.skipped = {what: grid.numbers[which] for what, which in skipped.items()}
    table.subtotals = grid.column(rows, 0)[0] == "Subtotal" if b"Subtotal" in grid.data else False
    table.row = lambda at: grid.row(rows[at])
    others: Any = (marked(*grid.column(rows, at)) for at in range(width) if at not in chosen)
    table.points_may_group = lambda: may_group or any(x[2] == "," for c in others for x in c)
    table.refuse(np.flatnonzero(gaps[kept] & (dialect.empty_rows is None)), _GAP)
    ends = grid.firsts[rows + 1]
    wrong = grid.tally[ends] > grid.tally[np.minimum(grid.firsts[rows] + width, ends)]
    wrong |= (counts < width) & (unit == "line")
    # R leaves the column of row names out of its header.
    longer = dialect.row_names is None and (counts == len(first) + 1).all() and unit == "line"
    if longer and (wrong.any() or (grid.kinds[ends - 1] == QUOTED).any()):
        advice = "Set `row_names: true` if the first is the row's name, or else `row_names: false`."
        raise InputError(f"{where}: The rows have one more cell than this header. {advice}")
    for count in np.unique(counts[wrong]):
        message = f"This row has {count} cells, and the header has {width}."
        table.refuse(np.flatnonzero(wrong & (counts == count)), message)
    for at in np.flatnonzero((columns[0][0] == header[chosen[0]]) & (not headless)):
        if table.row(int(at))[:width] == header:
            table.refuse(np.array([at]), "This row repeats the header. Remove it.")
    return table


def _filled(cells: Sequence[str]) -> int:
    return sum(map(bool, cells))


def _is_value(cell: str) -> bool:
    return bool(marks(cell)) or cell.lower() in NA or (len(cell) > 1 and cell.lower() in BOOLEANS)


def _is_data(first: list[str], where: str, like: Column) -> bool:
    """Whether the first row of a table that is read whole is data rather than a header."""
    categories = set(map(folded, like.categories))
    if not any(_is_value(x) or is_date(x) or folded(x) in categories for x in first):
        return False
    filled = [cell for cell in first if cell.lower() not in NA]
    # Whole numbers may well be names: years, or the 0, 1, 2 that pandas writes.
    if all(map(marks, filled)) and any("." in cell for cell in filled):
        return True
    raise InputError(f"{where}: {_HEADER_OR_DATA}")
