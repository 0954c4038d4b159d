"""numpy's functions on a table's columns. They honour the rows that count, and give what numpy
gives for a pandas Series: np.mean skips NaN, and np.median does not."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from engine.tables.column import Column, blank, column
from engine.tables.conversion import chosen
from engine.tables.faces import FUNCTIONS, across
from engine.tables.reductions import withheld


def _where(condition: Any, x: Any, y: Any) -> Any:
    return across(lambda _, *columns: chosen(*columns), condition, x, y)


def _select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = _where(condition, choice, default)
    return default


def _isclose(a: Any, b: Any, **options: Any) -> Any:
    def close(_: Any, x: Column, y: Column) -> Column:
        return column(np.isclose(x.numbers, y.numbers, **options)).after(x, y)

    return across(close, a, b)


def _average(a: Any, weights: Any = None) -> Any:
    if weights is None:
        return a.mean(skipna=False)
    return (a * weights).sum(skipna=False) / weights.sum(skipna=False)


def _corrcoef(x: Any, y: Any) -> Any:
    r = np.where((x + y).isna().any(), np.nan, x.corr(y))
    return np.where(np.eye(2, dtype=bool), 1.0, r)


def _histogram(a: Any, bins: Any = 10, range: Any = None) -> Any:
    valid = a.column.present(a.relation.rows.valid)
    range = range if range or np.ndim(bins) else (a.min(), a.max())
    return np.histogram(blank(valid, a.column.values), bins, range, weights=valid.astype(int))


def _of_square(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a table such as `cov` and `corr` give. A row that was filtered out is NaN."""

    def call(a: Any, *args: Any, **kwargs: Any) -> Any:
        rows, columns = a.relation.rows, a.relation.columns.values()
        if len(rows) != len(columns) or rows.order:
            raise TypeError("it takes a square table, as .cov() and .corr() give it")
        cells = np.stack([withheld(x).numbers for x in columns], 1)
        return function(np.where(rows.valid[:, None], cells, np.nan), *args, **kwargs)

    return call


def _round(a: Any, *args: Any, **kwargs: Any) -> Any:
    return a.round(*args, **kwargs)


def _statistic(name: str, **fixed: Any) -> Callable[..., Any]:
    """Its options go by keyword, since numpy's second argument is the axis."""
    return lambda a, **kwargs: getattr(a, name)(**fixed | kwargs)


def register() -> None:
    for name in "sum", "mean", "min", "max", "any", "all", "var", "std":
        options = {"ddof": 0} if name in ("var", "std") else {}
        for function in getattr(np, name), getattr(np, f"nan{name}", None):
            FUNCTIONS[function] = _statistic(name, **options)
    for prefix, skipna in ("", False), ("nan", True):
        FUNCTIONS[getattr(np, f"{prefix}median")] = _statistic("median", skipna=skipna)
        for name, whole in ("quantile", 1), ("percentile", 100):
            FUNCTIONS[getattr(np, prefix + name)] = lambda a, q, whole=whole, skipna=skipna: (
                _as_array(a.quantile(np.divide(q, whole), skipna=skipna))
            )
    for function in np.linalg.eigh, np.linalg.eigvalsh, np.linalg.inv:
        FUNCTIONS[function] = _of_square(function)
    FUNCTIONS.update(
        {
            np.amin: _statistic("min"),
            np.amax: _statistic("max"),
            np.count_nonzero: lambda a: a.astype(bool).sum(),
            np.where: _where,
            np.select: _select,
            np.clip: lambda a, a_min=None, a_max=None: a.clip(a_min, a_max),
            np.round: _round,
            np.around: _round,
            np.isin: lambda element, test_elements: element.isin(test_elements),
            np.nan_to_num: lambda x, nan=0.0: x.fillna(nan),
            np.isclose: _isclose,
            np.average: _average,
            np.dot: lambda a, b: (a * b).sum(skipna=False),
            np.corrcoef: _corrcoef,
            np.histogram: _histogram,
        }
    )


def _as_array(x: Any) -> Any:
    """Several quantiles, which all count."""
    return x.column.numbers if hasattr(type(x), "column") else x
