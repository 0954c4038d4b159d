"""Rows that add up other rows, which a computation would count twice."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from engine.files.cells import Table, Vector, folded

_WORDS = re.compile(r"(grand |sub)?totals?|sum|summe|gesamt|average|mean")
_LEAST_ABOVE = 3
_FOOT = 50  # rows, of totals and notes


def find_totals(table: Table, columns: Sequence[Vector], blank: Vector) -> tuple[Vector, Vector]:
    """The totals, and the notes below the last. `blank` marks the rows without a number."""
    row, totals = table.row, np.zeros(len(blank), bool) | table.subtotals
    assert row

    def label(at: int) -> str:
        return folded(next(filter(None, row(at)), "")).removesuffix(":")

    def stands_out(at: int) -> bool:
        return bool(_WORDS.search(label(at))) or row(at).count("") > row(at - 1).count("")

    last = -1  # The last row with numbers, but for those that call themselves totals.
    for at in range(len(blank))[::-1][:_FOOT]:
        totals[at] |= len(row(at)) > 1 and bool(_WORDS.fullmatch(label(at)))
        if not totals[at] and not blank[at]:
            last = at
            break
    for values in columns:
        # Amid small or round numbers a sum may be chance, unless sums go on to the end.
        sums = _sums(values, lambda at, _: True)
        if len(sums) < 2 or sums[-1] < last - 1:
            sums = _sums(values, lambda at, x: (x > 1000 and x % 100 > 0) or stands_out(at))
        totals[sums] = True
    for values in columns if last >= _LEAST_ABOVE else ():
        parts = values[:last][~totals[:last]]
        # The parts may be rounded as a sheet shows them.
        if (
            np.count_nonzero(parts) > 1
            and abs(parts.sum() - values[last]) < abs(values[last]) / 1e3
        ):
            totals[last] = True
    foot = np.logical_and.accumulate((totals | blank)[::-1])[::-1]
    return totals, foot & ~totals & np.logical_or.accumulate(totals & foot) & bool(columns)


def _sums(values: Vector, is_likely: Callable[[int, float], bool]) -> list[int]:
    """The rows that equal the sum of those since the one before, and exceed each of them."""
    found: list[int] = []
    start, size = 0, 64
    while True:
        part = values[start : start + size]
        sums = np.isclose(part[1:], part[:-1].cumsum(), 1e-6, 0)
        sums &= abs(part[1:]) > np.maximum.accumulate(abs(part[:-1]))
        rows = (at for at in (start + 1 + np.flatnonzero(sums)).tolist() if at >= _LEAST_ABOVE)
        if at := next((at for at in rows if is_likely(at, abs(values[at]))), 0):
            found.append(at)
            start, size = at + 1, 64
        elif start + size >= len(values):
            return found
        else:
            size *= 16
