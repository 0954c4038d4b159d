"""What every format is read into: a table whose columns are vectors of numbers or of text."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from engine.errors import InputError, needs_extra, suggestion
from engine.files.text import UNFIT, clean

Vector = NDArray[Any]
TEXT = np.dtypes.StringDType()
ZERO = ord("0")
MAX_UNPACKED = 1 << 30
NA = ("", ".", "na", "n/a", "#n/a", "nan", "nat", "<na>", "null", "none", "\\n")
SET_ENCODING = "Set `encoding` to the file's, as in `encoding: windows-1252`."
_AT_ONCE = 1 << 16  # rows
_MOST_FAULTS = 1000

# A cell's kind is what its file says beside its text. Later kinds are fit for fewer types.
PLAIN, QUOTED, ABSENT, FRACTION, FORMATTED, ROUNDED, NESTED, ERROR, NOT_COMPUTED = range(9)


class NoRowsError(InputError):
    """The file has the columns, and nothing in them."""


class Dialect(NamedTuple):
    """The scenario keys that settle what a file leaves open."""

    decimal: str | None = None
    dates: str | None = None
    sheet: str | None = None
    array: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quotes: bool | None = None
    header_row: int | None = None
    row_names: bool | None = None
    empty_rows: str | None = None
    totals: str | None = None
    ids: str | None = None
    na: str | None = None
    first_year: int | None = None


@dataclass
class Table:
    file: str
    unit: str  # What the file's rows are called: line, row or record.
    names: list[str]
    numbers: Vector
    columns: list[tuple[Vector, Vector]]  # values and kinds
    shape: tuple[int, ...] | None = None  # of an array, whose entries are the one column
    row: Callable[[int], list[str]] | None = None  # All its cells, where people lay rows out.
    points_may_group: Callable[[], bool] = bool  # Whether 1.234 may well be over a thousand.
    subtotals: Vector | bool = False  # The rows that call themselves so.
    skipped: dict[str, Vector] = field(default_factory=dict)
    faults: list[tuple[Vector, str, str | None]] = field(default_factory=list)

    def refuse(self, rows: Vector, message: str, column: str | None = None) -> None:
        """A fault waits for `raise_first`, because its row may prove to be a total."""
        if len(rows):
            self.faults.append((rows, message, column))
        if len(self.faults) > _MOST_FAULTS:
            self.raise_first(np.ones(len(self.numbers), bool))

    def raise_first(self, kept: Vector) -> None:
        found = [(int(r[kept[r]].min()), x, y) for r, x, y in self.faults if kept[r].any()]
        if found:
            row, message, column = min(found, key=lambda fault: fault[0])
            where = locate(self.file, self.unit, self.numbers[row])
            where = where if column is None else f"{where}, column {column}"
            where = where if self.shape is None else entry(self.file, self.shape, row)
            raise InputError(f"{where}: {message}")


class Cells(NamedTuple):
    """A column, or some of its cells."""

    table: Table
    name: str
    rows: Vector
    values: Vector
    kinds: Vector

    def refuse(self, which: Any, message: str) -> None:
        self.table.refuse(self.rows[which], message, self.name)


def locate(file: str, unit: str, number: int) -> str:
    return f"{file}:{number}" if unit == "line" else f"{file}, {unit} {number}"


def entry(file: str, shape: Sequence[int], at: int) -> str:
    return f"{file}, entry {list(map(int, np.unravel_index(at, shape)))}" if shape else file


@contextmanager
def unpacking(file: str, kind: str) -> Iterator[None]:
    """Libraries raise errors of any class for a damaged file, and their messages quote cells."""
    try:
        yield
    except ImportError:
        raise InputError(needs_extra(file, "tables")) from None
    except InputError:
        raise
    except Exception:
        raise InputError(f"{file} is damaged, or is not {kind}.") from None


def limit_unpacked(size: int, raw: bytes, file: str) -> None:
    if size > len(raw) + MAX_UNPACKED:
        raise InputError(f"{file} unpacks to over 1 GiB more than its size. Use CSV or .npy.")


def groups(keys: Vector) -> Iterator[Vector]:
    """The positions of equal keys, in rising order and in parts of bounded size."""
    order = np.argsort(keys, kind="stable")
    for group in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        yield from (group[at : at + _AT_ONCE] for at in range(0, len(group), _AT_ONCE))


def texts(data: Any, starts: Vector, sizes: Vector) -> Vector:
    """Slices of UTF-8, as clean text. Those of one size are a matrix, and are copied at once."""
    found = np.zeros(len(starts), TEXT)
    for rows in groups(sizes):
        if size := sizes[rows[0]]:
            block = sliding_window_view(np.frombuffer(data, np.uint8), size)[starts[rows]]
            joined = np.insert(block, size, ord("\t"), 1).tobytes().decode(errors="replace")
            cells = block.view(f"S{size}")[:, 0]
            if UNFIT in joined or clean(joined) != joined:
                cells = np.array([clean(cell.decode(errors="replace")) for cell in cells], TEXT)
            found[rows] = np.strings.strip(cells.astype(TEXT))
    return found


def alike(values: Vector, exactly: bool = False) -> Iterator[tuple[str, Vector, Vector]]:
    """Each pattern, or each text, with its cells' positions and their matrix of code points.

    A million cells have few patterns: 1,234.50 and 9,870.00 are both 1,111.11. A regular
    expression reads one once, and numpy takes its cells' digits from the places that it found.
    """
    for rows in groups(np.strings.str_len(values)):
        fixed = f"U{len(values[rows[0]]) or 1}"
        masked = codes = values[rows].astype(fixed).view(np.uint32).reshape(len(rows), -1)
        if not exactly:  # A leading zero stays, since 0,123 reads only one way.
            digit = codes - ZERO < 10
            masked = np.where(digit & ((codes != ZERO) | (digit.cumsum(1) > 1)), ZERO + 1, codes)
        distinct, which = np.unique(masked.view(fixed)[:, 0], return_inverse=True)
        yield from ((str(distinct[which[x[0]]]), rows[x], codes[x]) for x in groups(which))


def parsed(
    cells: Cells, dtype: Any, parse: Callable[[str, Vector, Cells], Any], exactly: bool = False
) -> tuple[Vector, Vector]:
    """The values, and which are missing. `parse` raises ValueError to refuse a whole pattern."""
    values, missing = np.zeros(len(cells.rows), dtype), np.zeros(len(cells.rows), bool)
    for text, rows, codes in alike(cells.values, exactly):
        try:
            values[rows] = parse(text, codes, cells._replace(rows=cells.rows[rows]))
        except ValueError as error:
            missing[rows] = True
            if text.lower() not in NA:
                cells.refuse(rows, str(error))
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

    return parsed(cells, np.asarray([*codes.values()]).dtype, parse, exactly=True)


def digits(codes: Vector, start: int, end: int) -> Vector:
    """The number at these places in each cell, or 0 if there are none."""
    return np.asarray((codes[:, start:end] - ZERO) @ 10 ** np.arange(end - start)[::-1])


def stored(value: object) -> tuple[str, int]:
    """The text and kind of a value that its file stores with a type."""
    if isinstance(value, str):
        return clean(value.encode(errors="surrogatepass").decode(errors="replace")).strip(), PLAIN
    if value is None or value != value:
        return "", ABSENT
    if not isinstance(value, int | float):
        return "?", NESTED
    if isinstance(value, float) and (abs(value) >= 2**53 or value % 1):
        return repr(value), ROUNDED if abs(value) >= 2**53 else FRACTION
    return str(value if isinstance(value, int) else int(value)), PLAIN


def folded(name: str) -> str:
    return " ".join(clean(name).casefold().split())


def position(name: str, titles: Sequence[str], where: str, kind: str = "column") -> int:
    """Which title is `name`. A message shows only a title near it: the others may be data."""
    found = [at for at, title in enumerate(titles) if title.strip() == name]
    found = found or [at for at, title in enumerate(titles) if folded(title) == folded(name)]
    if len(found) > 1:
        raise InputError(f"{where}: More than one {kind} is called {name!r}. Rename one.")
    if not found:
        hint = f" {SET_ENCODING}" if UNFIT in "".join(titles) else suggestion(name, titles)
        raise InputError(f"{where}: There is no {kind} {name!r}.{hint}")
    return found[0]


def choose(titles: Sequence[str], name: str | None, file: str, kind: str) -> int:
    """The only sheet or array, or the one that the option `kind` names."""
    if name is not None:
        return position(name, titles, file, kind)
    if not titles:
        raise InputError(f"{file} is empty.")
    if len(titles) > 1:
        listed = ", ".join(titles[:20])
        raise InputError(f"{file} has {len(titles)} {kind}s: {listed}. Choose one with `{kind}:`.")
    return 0


def named_table(
    file: str, unit: str, titles: Sequence[str], names: Sequence[str], take: Callable[[str], Any]
) -> Table:
    """From a format that stores its columns by name: those in `names`, or else all."""
    chosen = [titles[position(name, titles, file)] for name in names] or list(titles)
    columns = [take(title) for title in chosen]
    lengths = sorted({len(values) for values, _ in columns})
    if len(lengths) > 1:
        raise InputError(f"{file}: The columns differ in length: {lengths}.")
    if not any(lengths):
        raise NoRowsError(f"{file} has no rows.")
    return Table(file, unit, chosen, np.arange(lengths[0]) + 1, columns)
