"""Special functions, as in scipy.special. Each works on secrets and on plain arrays."""

from typing import Any

from engine.graph.tracer import apply
from engine.library.layers import as_reals


def erfc(x: Any) -> Any:
    """1 - erf(x). The tail keeps its digits, down to the last place."""
    return apply("erfc", as_reals(x))
