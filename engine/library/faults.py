"""Faults that a function raises itself."""

from typing import Any

from engine.graph.ir import DType
from engine.graph.tracer import emit, lift


def faulty(failed: Any, x: Any, cause: str) -> Any:
    """Reals x, with a fault wherever `failed` is true and x is not NaN. See `graph.causes`."""
    return emit("fault", lift(failed), lift(x, DType.REAL), cause=cause)
