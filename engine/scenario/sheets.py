"""From what pandas holds to plain columns, for the terminal and for files."""

from datetime import datetime, time, timedelta
from itertools import count
from typing import Any

import numpy as np

from engine.scenario.formats import Sheet
from engine.tables.libraries import pandas
from engine.tables.results import NOTE


def is_labelled(leaf: Any) -> bool:
    """Whether a part of a result is a DataFrame, a Series or one cell that is no number."""
    return isinstance(leaf, str) or type(leaf).__module__.startswith("pandas")


def sheet_of(leaf: Any, name: str) -> Sheet:
    pd = pandas()
    if not isinstance(leaf, pd.DataFrame | pd.Series):
        return Sheet({name: _cells([leaf])}, is_single=True)
    table = leaf if leaf.ndim == 2 else leaf.to_frame(name if leaf.name is None else leaf.name)
    levels = () if isinstance(table.index, pd.RangeIndex) else enumerate(table.index.names)
    pairs = [("index" if x is None else x, table.index.get_level_values(at)) for at, x in levels]
    columns: dict[str, list[Any]] = {}
    for label, cells in [*pairs, *table.items()]:
        header = " ".join(filter(None, map(str, label))) if isinstance(label, tuple) else str(label)
        others = (f"{header}~{n}" for n in count(2))
        free = header if header not in columns else next(x for x in others if x not in columns)
        columns[free] = _cells(cells.tolist())
    return Sheet(columns, leaf.attrs.get(NOTE, ""))


def _cells(values: list[Any]) -> list[Any]:
    """Moments are dates, if none of them has a time of day."""
    missing = pandas().isna(np.fromiter(values, object, len(values)))
    cells = [None if is_missing else x for x, is_missing in zip(values, missing, strict=True)]
    are_dates = all(x.time() == time() for x in cells if isinstance(x, datetime))

    def plain(x: Any) -> Any:
        if isinstance(x, datetime):
            return x.date().isoformat() if are_dates else x.isoformat(" ")
        if isinstance(x, timedelta):
            return str(x).removesuffix(" 00:00:00").removesuffix(" +00:00:00")
        return x if x is None or isinstance(x, int | float) else str(x)

    return list(map(plain, cells))
