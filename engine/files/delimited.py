"""CSV and TSV text to a grid of cells: the delimiter and the quotes."""

import re
from collections.abc import Sequence

import numpy as np

from engine.errors import InputError
from engine.files.cells import QUOTED, Dialect, Vector, locate
from engine.files.layout import Grid, find_header

_EXCEL_HINT = re.compile(r'\A"?sep=(.)"?(?=\n)')
_END_OF_FILE = "\x1a"  # as DOS marks it
_TOP = 1 << 18  # bytes, in which the delimiter shows
_TAB, _NEWLINE, _SPACE, _QUOTE = b'\t\n "'
_QUOTES = "Check the quotes in this row. Set `quotes: false` if they are part of the text"


def read_delimited(text: str, file: str, names: Sequence[str], dialect: Dialect) -> Grid:
    text = _EXCEL_HINT.sub("", text).removesuffix(_END_OF_FILE).replace("\xa0", " ")
    if dialect.delimiter == " ":
        text = re.sub(r"(?m)^ +| +$|(?<= ) +", "", text)
    raw = text.removesuffix("\n").encode() + b"\n"
    delimiter = ord(dialect.delimiter or _delimiter(raw, file, names, dialect))
    grid, faulty = _split(raw, delimiter, dialect.quotes)
    if len(faulty):
        where = locate(file, "line", raw.count(b"\n", 0, faulty.min()) + 1)
        other = ", or `quotes: true` if a cell spans tabs and lines" * (delimiter == _TAB)
        raise InputError(f"{where}: {_QUOTES}{other}.")
    return grid


def _delimiter(raw: bytes, file: str, names: Sequence[str], dialect: Dialect) -> str:
    """The one under which a row looks most like the header."""
    raw = raw[: raw.find(b"\n", _TOP) + 1 or None]
    candidates = [x for x in "\t;,|" if x == "\t" or x.encode() in raw]
    tops = {x: _split(raw, ord(x), dialect.quotes)[0].top(file, dialect) for x in candidates}
    best = max(tops, key=lambda x: find_header(tops[x], names)[0])
    words = {len(cells[0].split()) if len(cells) == 1 else 1 for _, cells in tops[best][-2:]}
    if 1 not in words and not (names and find_header(tops[best], names)[0][0]):
        advice = 'Set `delimiter: " "`, or `delimiter: "\\t"` for one column.'
        raise InputError(f"{file}: Spaces may separate the columns. {advice}")
    return best


def _split(raw: bytes, delimiter: int, quotes: bool | None) -> tuple[Grid, Vector]:
    """The grid, and the places of the quotes that open faulty cells."""
    data = np.frombuffer(raw, np.uint8)
    ends = np.flatnonzero((data == delimiter) | (data == _NEWLINE))
    opens = closes = faulty = ends[:0]
    solid = data > _SPACE
    if quotes is not False and _QUOTE in raw:
        opens, closes, faulty = _quoted(data, delimiter)
        ends = ends[np.searchsorted(opens, ends, "right") == np.searchsorted(closes, ends, "right")]
        solid[opens] = solid[closes] = False
    solid[ends] = False
    starts = np.concatenate([[0], ends[:-1] + 1])
    firsts = np.concatenate([[0], np.flatnonzero(data[ends] == _NEWLINE) + 1])
    lines = np.flatnonzero(data == _NEWLINE)
    numbers = np.searchsorted(lines, starts[firsts[:-1]]) + 1
    tally = np.concatenate([[0], np.logical_or.reduceat(solid, starts).cumsum()])
    if delimiter == _TAB and quotes is None and len(opens):  # An inch mark may end a stray quote.
        tabs = np.flatnonzero(data == _TAB)
        spans = [np.searchsorted(x, opens) < np.searchsorted(x, closes) for x in (lines, tabs)]
        faulty = np.append(faulty, opens[spans[0] & spans[1]])
    kinds, quoted = np.zeros(len(ends), np.uint8), np.searchsorted(ends, opens)
    kinds[quoted], starts[quoted], ends[quoted] = QUOTED, opens + 1, closes
    return Grid(raw, starts, ends, kinds, tally, firsts, numbers, chr(delimiter)), faulty


def _quoted(data: Vector, delimiter: int) -> tuple[Vector, Vector, Vector]:
    """The opening quotes, the closing ones, and the opening ones that do not end with their cell.

    An even run of quotes changes nothing. An odd run after a delimiter opens a cell, or closes an
    open one. After any other odd run, no cell is open.
    """
    quotes = np.flatnonzero(data == _QUOTE)
    heads = np.flatnonzero(np.diff(quotes, prepend=-2) > 1)
    tails = np.append(heads[1:], len(quotes)) - 1
    packed = data[(data != _SPACE) | (delimiter == _SPACE)]  # Spaces around quotes do not count.
    places = np.flatnonzero(packed == _QUOTE)
    at_start = np.isin(packed[places[heads] - 1], (delimiter, _NEWLINE))
    at_end = np.isin(packed[places[tails] + 1], (delimiter, _NEWLINE))
    odd = (tails - heads) % 2 == 0
    turns = np.cumsum(odd & at_start)
    inside = (turns - np.maximum.accumulate(turns * (odd & ~at_start))) % 2 == 1
    was_inside = np.append(False, inside[:-1])
    opens, closing = quotes[heads[at_start & ~was_inside]], (was_inside | at_start) & ~inside
    closes = quotes[tails[closing]]
    closed = opens[: len(closes)]
    return closed, closes, np.append(closed[~at_end[closing]], opens[len(closes) :])
