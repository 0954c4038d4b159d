"""The arguments of a statistic as vectors, and what a test gives back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from engine.graph.tracer import holds_secret
from engine.library.ties import exact
from engine.stats.arithmetic import kept, reals, refusing
from engine.tables.design import Variable, observe
from engine.tables.types import Label


@dataclass(frozen=True)
class Test:
    """It unpacks as scipy's does."""

    __test__ = False  # pytest would take it for tests.
    statistic: Any
    pvalue: Any

    def __iter__(self) -> Iterator[Any]:
        return iter((self.statistic, self.pvalue))

    def __getitem__(self, at: int) -> Any:
        return [*self][at]


@dataclass(frozen=True)
class TestWithDf(Test):
    df: Any


def only(name: str, variables: Sequence[Variable]) -> Variable:
    if len(variables) != 1 or variables[0].values.ndim != 1:
        raise ValueError(f"{name} must be one column, or a vector")
    return variables[0]


def numbers(name: str, variables: Sequence[Variable], keep: Any, ranked: bool = False) -> Any:
    """With 0 in the rows that are left out. Categories can only be `ranked`, in their order."""
    x = only(name, variables)
    if x.categories and not ranked:
        raise TypeError(f"{name} holds categories. Pass numbers, or a condition such as x == 'yes'")
    return kept(keep, x.values.astype(np.int64) if x.values.dtype == bool else x.values)


def paired(ranked: bool = False, **arguments: Any) -> tuple[Any, list[Any]]:
    """Which rows count, and each argument's numbers."""
    seen = observe(**arguments)
    keep, named = seen.complete, zip(arguments, seen.arguments, strict=True)
    return keep, [numbers(name, x, keep, ranked) for name, x in named]


def binary(x: Any) -> tuple[Any, Any]:
    """Where it is 1, and a real 0 that is faulty if it is anything but 0 or 1."""
    is_one = x == 1
    return is_one, refusing(~is_one & (x != 0), reals(0.0), "not binary")


def members(group: Variable, keep: Any, groups: Any) -> tuple[Any, list[Label], Any]:
    """A matrix of who is in which group, the groups' labels, and a 0 that is faulty for a stray.

    Which numbers a secret holds is not public, so without `groups` it has two: least and largest.
    """
    values, labels = group.values, None if groups is None else list(groups)
    if group.categories:
        labels = list(group.categories) if labels is None else labels
        for stranger in (label for label in labels if label not in group.categories):
            raise ValueError(f"{stranger!r} is none of the categories {list(group.categories)}")
        codes = np.array([*map(group.categories.index, labels)])
    elif labels is None and values.dtype == bool:
        codes = np.array(labels := [False, True])
    elif labels is None and holds_secret(values):
        values = kept(keep, values)
        low, high = (extreme(exact(values), where=keep, initial=end) for extreme, end in _ENDS)
        is_low = values == low
        table = np.stack([is_low, ~is_low & (values == high)], 1) & keep[:, None]
        return table, [0, 1], refusing(keep & ~table.any(1), reals(0.0), "groups")
    else:
        codes = np.array(labels := np.unique(values[keep]).tolist() if labels is None else labels)
    if len({*labels}) < max(len(labels), 1):
        raise ValueError("groups lists different values")
    table = kept(keep, values[:, None] == codes)
    return table, labels, refusing(keep & ~table.any(1), reals(0.0), "groups")


_ENDS = (np.min, 2**61), (np.max, -(2**61))
