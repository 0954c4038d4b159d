"""Comparisons without the margin that computed reals get by default."""

from typing import Any

from engine.graph.tracer import Tracer, emit
from engine.library.functions.scaling import positive
from engine.library.ties import exact


def is_less(x: Any, y: Any) -> Any:
    """x < y, to the last place."""
    return exact(x) < exact(y)


def is_below(x: Any, edge: Any) -> Any:
    """x < edge, by more than a few last places.

    An edge is one row's value, and its equals in a computed column may have been rounded down.
    """
    if isinstance(edge, Tracer):
        edge = -emit("tolerance", positive(positive(-edge)))
    return is_less(x, edge)
