"""Rows that add up other rows, which a computation would count twice."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from engine.files.cells import Table, Vector, folded

_WORDS = re.compile(r"(grand |sub)?totals?|sum|summe|gesamt|average|mean")
_TOTAL = "This row looks like a total. Set `totals: skip` to skip such rows, or `totals: data`."
_LEAST_ABOVE = 3
_FOOT = 50  # rows, of totals and notes


@np.errstate(all="ignore")
def without_totals(table: Table, found: Sequence[tuple[Vector, Vector]], key: str | None) -> Vector:
    """The rows to keep. Totals are refused, or are skipped with the notes below the last."""
    kept = np.ones(len(table.numbers), bool)
    if not (row := table.row) or key == "data":
        return kept
    columns, totals = [values * 1.0 for values, _ in found], kept & table.subtotals
    blank = np.logical_and.reduce([kept, *(missing for _, missing in found)]) & bool(found)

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
        is_sum = abs(parts.sum() - values[last]) < abs(values[last]) / 1e3
        totals[last] |= is_sum and np.count_nonzero(parts) > 1
    foot = np.logical_and.accumulate((totals | blank)[::-1])[::-1]
    notes = foot & ~totals & np.logical_or.accumulate(totals & foot) & bool(columns)
    table.skipped |= {"total": table.numbers[totals], "note": table.numbers[notes]}
    table.faults.insert(0, (np.flatnonzero(totals), _TOTAL, None))
    return ~(totals | notes) if key == "skip" else kept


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
