"""Comparisons without the margin that computed reals get by default; see `compiler.ties`."""

from typing import Any

from engine.graph.tracer import Tracer, emit


def exact(x: Any) -> Any:
    """To be compared to its last place, which costs about half."""
    return emit("exact", x) if isinstance(x, Tracer) and x.dtype.kind == "f" else x
