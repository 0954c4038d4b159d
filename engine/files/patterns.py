"""Parsing a column by its patterns, of which a million cells have few.

1,234.50 and 9,870.00 both have the pattern 1,111.11. A regular expression reads the pattern once,
and numpy takes the digits of all its cells from the places that it found.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from engine.files.cells import NA, Cells, Vector, groups

ZERO = ord("0")


def alike(values: Vector, exactly: bool = False) -> Iterator[tuple[str, Vector, Vector]]:
    """Each pattern, or each text, with its cells' positions and their matrix of code points."""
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


def digits(codes: Vector, start: int, end: int) -> Vector:
    """The number at these places in each cell, or 0 if there are none."""
    return np.asarray((codes[:, start:end] - ZERO) @ 10 ** np.arange(end - start)[::-1])
