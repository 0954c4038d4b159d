"""Whether arrays, or their elements, match."""

from typing import Any

import numpy as np

from engine.graph.dispatch import implements
from engine.graph.ir import DType
from engine.graph.tracer import emit, lift, promote
from engine.library.functions.ordering import match
from engine.library.functions.shapes import ravel

_COMPARISONS_IN_A_SORT = 50
"""Roughly, for an element."""


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    """The tolerance is rounded to the last place, but `atol` never down to 0."""
    a, b = promote(a, b, at_least=DType.REAL)
    close = abs(a - b) <= emit("tolerance", lift(atol + rtol * abs(b)))
    return close | (np.isnan(a) & np.isnan(b)) if equal_nan else close


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return np.all(isclose(a, b, rtol, atol, equal_nan))


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    a, b = promote(a1, a2)
    if a.shape != b.shape:
        return lift(False)
    return np.all((a == b) | (np.isnan(a) & np.isnan(b)) if equal_nan else a == b)


@implements(np.isin)
def isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False
) -> Any:
    """One comparison for each pair, or one sort of both if they are long."""
    element, candidates = promote(element, test_elements)
    rows = element.size + candidates.size
    if element.size * candidates.size > rows * _COMPARISONS_IN_A_SORT:
        keys: Any = np.concatenate([ravel(candidates), ravel(element)])
        found = match(~np.isnan(keys), [keys], candidates.size).found.reshape(element.shape).copy()
    else:
        found = np.any(element[..., None] == ravel(candidates), -1)
    return ~found if invert else found
