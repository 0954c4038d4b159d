"""pandas' own functions, such as pd.concat, on secret tables.

pandas has no way to hand such a call to another type, as numpy has. So while a function of tables
is traced, each of these names is a wrapper, which passes all other calls on unchanged.
"""

import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any

import numpy as np

from engine.graph.dispatch import blaming
from engine.tables import types
from engine.tables.column import column
from engine.tables.faces import Face, beside, series
from engine.tables.frame import Table, as_relation
from engine.tables.libraries import pandas
from engine.tables.merging import concatenated
from engine.tables.series import Series


def concat(tables: Sequence[Any], *, axis: Any = 0, ignore_index: bool = False) -> Any:
    """Stack tables by their columns' names, or with `axis=1` put them side by side.

    A column that a table lacks is missing in its rows. DataFrames go to pandas.
    """
    with blaming("concat"):
        if isinstance(tables, Face | Mapping) or not (tables := list(tables)):
            raise TypeError("it takes a list of tables")
        if not any(isinstance(x, Face) for x in tables):
            return pandas().concat(tables, axis=axis, ignore_index=ignore_index)
        if axis in (1, "columns"):
            return Table(beside(list(map(as_relation, tables))))
        if not all(isinstance(x, Series) for x in tables):
            return Table(concatenated(list(map(as_relation, tables)), not ignore_index))
        name = tables[0].name if len({x.name for x in tables}) == 1 else None
        return Series(concatenated([x.rename(name).relation for x in tables], not ignore_index))


def _get_dummies(
    data: Any,
    prefix: Any = None,
    prefix_sep: str = "_",
    dummy_na: bool = False,
    *,
    columns: Any = None,
    drop_first: bool = False,
    dtype: Any = bool,
) -> Table:
    if isinstance(data, Series):
        table, prefixes = data.to_frame(0), {0: prefix}
    else:
        kinds = {label: x.type for label, x in data.relation.columns.items()}
        coded = columns or [
            k for k, kind in kinds.items() if kind.name in (types.CATEGORIES, "text")
        ]
        given = prefix if isinstance(prefix, list) else [prefix] * len(coded)
        table, prefixes = (
            data,
            {k: k if x is None else x for k, x in zip(coded, given, strict=True)},
        )
    result: Table = table.drop(columns=list(prefixes))
    for label, start in prefixes.items():
        for category in table[label].cat.categories[int(drop_first) :]:
            name = category if start is None else f"{start}{prefix_sep}{category}"
            result[name] = table[label].isin([category]).astype(dtype)
        if dummy_na:
            name = "nan" if start is None else f"{start}{prefix_sep}nan"
            result[name] = table[label].isna().astype(dtype)
    return result


def _cut(
    x: Series, bins: Any, right: bool = True, labels: Any = None, *, include_lowest: bool = False
) -> Any:
    if not np.ndim(bins):
        raise ValueError("the edges must be public: give them as a list")
    edges = list(bins)
    named = None if labels is False else labels
    known = pandas().cut(edges[:1], edges, right, named, include_lowest=include_lowest).categories

    def passed(edge: float, strictly: bool) -> Any:
        return x.notna() & (edge < 0) if np.isinf(edge) else x > edge if strictly else x >= edge

    inside = passed(edges[0], right and not include_lowest) & ~passed(edges[-1], right)
    codes = sum((passed(edge, right).astype(int) for edge in edges[1:-1]), inside.astype(int) * 0)
    if labels is False:
        return codes.where(inside).rename(x.name)
    categories = [(k.left, k.right, k.closed) for k in known] if labels is None else known.tolist()
    kind = types.Type(types.CATEGORIES, tuple(categories), types.ORDERED)
    cells = column(codes.column.values, ~inside.column.values, kind).after(x.column)
    return series(x.relation, x.name, cells)


def _to_datetime(arg: Series, **options: Any) -> Series:
    if arg.column.type not in types.MOMENTS:
        raise TypeError("a column is not parsed in secret. Declare it as a date or a timestamp")
    return arg


_FUNCTIONS: Mapping[str, Callable[..., Any]] = {
    "concat": lambda objs, **options: concat(objs, **options),
    "merge": lambda left, *args, **options: Table(as_relation(left)).merge(*args, **options),
    "get_dummies": _get_dummies,
    "cut": _cut,
    "to_datetime": _to_datetime,
    "to_timedelta": lambda arg, unit: arg * pandas().Timedelta(1, unit),
    **dict.fromkeys(("isna", "isnull"), lambda obj: obj.isna()),
    **dict.fromkeys(("notna", "notnull"), lambda obj: obj.notna()),
}
_lock = threading.Lock()
_originals: dict[str, Any] = {}
_traces = 0


def _wrapped(name: str, original: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        given = [*args, *kwargs.values()]
        given += (
            given[0] if name == "concat" and given and isinstance(given[0], list | tuple) else []
        )
        if not any(isinstance(x, Face) for x in given):
            return original(*args, **kwargs)
        with blaming(f"pd.{name}"):
            return _FUNCTIONS[name](*args, **kwargs)

    return call


@contextmanager
def taking_pandas_calls() -> Iterator[None]:
    """The last trace to end puts pandas' own functions back."""
    global _traces
    with _lock:
        _traces += 1
        if (module := sys.modules.get("pandas")) and not _originals:
            _originals.update({name: getattr(module, name) for name in _FUNCTIONS})
            vars(module).update({name: _wrapped(name, f) for name, f in _originals.items()})
    try:
        yield
    finally:
        with _lock:
            _traces -= 1
            if not _traces and _originals:
                vars(sys.modules["pandas"]).update(_originals)
                _originals.clear()
