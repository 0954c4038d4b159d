"""Results as JSON, and as CSV that a spreadsheet may open."""

import math
import re
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any

from engine.files.spreadsheet import marked, text_cell

_MOMENT = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d+)?)?", re.ASCII)

CsvTable = Mapping[str, Any]
"""Vectors of one length, by their headers."""


class Sheet:
    """An opened table without pandas: its index and its columns, each a list under a header.

    Cells are numbers, booleans, texts or None. If `is_single`, it stands for its one cell.
    """

    def __init__(self, columns: dict[str, list[Any]], note: str = "", is_single: bool = False):
        self.columns, self.note, self.is_single = columns, note, is_single


def jsonable(tree: Any) -> Any:
    if isinstance(tree, Sheet):
        return next(iter(tree.columns.values()))[0] if tree.is_single else tree.columns
    if isinstance(tree, dict):
        return {key: jsonable(branch) for key, branch in tree.items()}
    if isinstance(tree, list):
        return [jsonable(branch) for branch in tree]
    if isinstance(tree, Path):
        return {"secret": str(tree)}
    if tree is None:
        return None
    values = tree.astype(object)
    values[~(abs(tree) < math.inf)] = None  # JSON has no NaN.
    return values.tolist()


def tables(tree: Any, path: tuple[str | int, ...] = ()) -> Iterator[tuple[Any, CsvTable]]:
    """Every opened array, in tables, each with its path in the tree."""
    if isinstance(tree, Sheet):
        yield path, tree.columns
    if isinstance(tree, dict):
        shapes = {getattr(branch, "shape", None) for branch in tree.values()}
        if len(shapes) == 1 and (shape := shapes.pop()) is not None and len(shape) < 2:
            yield path, {key: column.reshape(-1) for key, column in tree.items()}
            return
    if isinstance(tree, dict | list):
        for key, branch in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from tables(branch, (*path, key))
    elif hasattr(tree, "shape"):
        name = next(key for key in reversed(path) if isinstance(key, str))
        if tree.ndim < 2:
            yield path, {name: tree.reshape(-1)}
        else:
            indices = product(*map(range, tree.shape[1:]))
            yield path, {f"{name}{list(at)}": tree[(slice(None), *at)] for at in indices}


def csv_lines(table: CsvTable) -> Iterator[str]:
    yield marked(",".join(map(text_cell, table))) + "\r\n"
    for row in zip(
        *(x if isinstance(x, list) else x.tolist() for x in table.values()), strict=True
    ):
        yield ",".join(map(_cell, row)) + "\r\n"


def notes(tree: Any, path: tuple[str | int, ...] = ()) -> Iterator[tuple[Any, str]]:
    """What was left out of each table, by its path."""
    if isinstance(tree, Sheet) and tree.note:
        yield path, tree.note
    elif isinstance(tree, dict | list):
        for key, branch in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from notes(branch, (*path, key))


def _cell(value: float | str | None) -> str:
    if isinstance(value, str):
        return value if _MOMENT.fullmatch(value) else text_cell(value)
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    return "NaN" if value is None or value != value else repr(value)
