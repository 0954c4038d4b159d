"""Comparisons without the margin that computed reals get by default."""

from typing import Any

from engine.graph.tracer import Tracer, emit
from engine.library.functions.scaling import positive


def is_less(x: Any, y: Any) -> Any:
    """x < y, to the last place."""
    x, y = (emit("exact", side) if isinstance(side, Tracer) else side for side in (x, y))
    return x < y


def is_below(x: Any, edge: Any) -> Any:
    """x < edge, by more than a few last places.

    An edge is one row's value, and its equals in a computed column may have been rounded down.
    """
    if isinstance(edge, Tracer):
        edge = -emit("tolerance", positive(positive(-edge)))
    return is_less(x, edge)
