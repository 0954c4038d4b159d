"""Comparisons, logic and selection. Booleans are compared by logic, which costs far less."""

from typing import Any

import numpy as np

from engine.graph.dispatch import implements
from engine.graph.ir import DType
from engine.graph.tracer import Tracer, emit, fresh, lift, promote, with_width
from engine.graph.unsigned import COMPUTED

_GATES = {"less": "and", "less_equal": "or", "minimum": "and", "maximum": "or"}


@implements(np.less, given=["less"])
@implements(np.less_equal, given=["less_equal"])
def less(op: str, x: Any, y: Any) -> Tracer:
    x, y = promote(x, y)
    return emit(_GATES[op], emit("not", x), y) if x.dtype == bool else emit(op, x, y)


@implements(np.greater, given=["less"])
@implements(np.greater_equal, given=["less_equal"])
def greater(op: str, x: Any, y: Any) -> Tracer:
    return less(op, y, x)


@implements(np.equal)
def equal(x: Any, y: Any) -> Tracer:
    x, y = promote(x, y)
    return emit("not", emit("xor", x, y)) if x.dtype == bool else emit("equal", x, y)


@implements(np.not_equal)
def not_equal(x: Any, y: Any) -> Tracer:
    x, y = promote(x, y)
    return emit("xor", x, y) if x.dtype == bool else emit("not", emit("equal", x, y))


@implements(np.logical_and, given=["and"])
@implements(np.logical_or, given=["or"])
@implements(np.logical_xor, given=["xor"])
@implements(np.logical_not, given=["not"])
def on_truth_values(op: str, *operands: Any) -> Tracer:
    return emit(op, *(lift(operand, DType.BOOLEAN) for operand in operands))


@implements(np.bitwise_and, given=["and"])
@implements(np.bitwise_or, given=["or"])
@implements(np.bitwise_xor, given=["xor"])
@implements(np.invert, given=["not"])
def on_bits(op: str, *operands: Any) -> Tracer:
    alike = promote(*operands)
    if alike[0].type.dtype == DType.REAL:
        raise TypeError(
            "& | ^ and ~ take no reals. Put comparisons in brackets, as in "
            f"(x > 0) & (y > 0), or write np.logical_{op}"
        )
    if alike[0].type.dtype == DType.BOOLEAN:
        return emit(op, *alike)
    if op == "not":
        return _inverted(*alike)
    return emit("bitwise", *alike, gate=op)


def _inverted(x: Tracer) -> Tracer:
    width = x.read().unsigned
    if not width:
        return emit("subtract", lift(-1), x)
    if width in (COMPUTED, 64):
        cause = "is beyond the range of integers" if width == 64 else "depends on its width"
        raise TypeError(
            f"~ of this unsigned integer {cause}. Write ~x.astype(np.uint8) with the width that "
            "you mean, up to 32 bits, or ~x.astype(int) for -1 - x"
        )
    low = emit("remainder", x, lift(1 << width))  # `astype` wraps nothing.
    return with_width(emit("subtract", lift((1 << width) - 1), low), width)


@implements(np.where)
def where(condition: Any, x: Any = None, y: Any = None) -> Tracer:
    if x is None or y is None:
        raise ValueError(
            "a list of positions would give the secret away. Write np.where(condition, x, y)"
        )
    chosen = emit("where", lift(condition, DType.BOOLEAN), *promote(x, y))
    return Tracer(chosen.read(), is_array=True)


@implements(np.maximum, given=["maximum"])
@implements(np.minimum, given=["minimum"])
def extreme(op: str, x: Any, y: Any) -> Tracer:
    x, y = promote(x, y)
    return emit(_GATES[op] if x.dtype == bool else op, x, y)


@implements(np.fmax, given=["maximum"])
@implements(np.fmin, given=["minimum"])
def skipping_nan(op: str, x: Any, y: Any) -> Tracer:
    x, y = promote(x, y)  # Each operand stands in for the other's NaN.
    return extreme(op, where(np.isnan(x), y, x), where(np.isnan(y), x, y))


@implements(np.isinf)
def isinf(x: Tracer) -> Any:
    """Only a mask is infinite: an overflow is a fault."""
    return (x == np.inf) | (x == -np.inf) if x.dtype == float else x != x


@implements(np.isfinite)
def isfinite(x: Tracer) -> Any:
    return (x < np.inf) & (x > -np.inf) if x.dtype == float else x == x


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for op, bounds in (("maximum", (a_min, min)), ("minimum", (a_max, max))):
        given = [bound for bound in bounds if bound is not None]
        if len(given) > 1:
            raise ValueError("a bound is given twice")
        a = extreme(op, a, *given) if given else a
    return fresh(lift(a))
