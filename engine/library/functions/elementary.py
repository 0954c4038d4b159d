"""Exponentials, logarithms and trigonometry, written on the graph's operations of that kind.

Fixed point has an absolute error, so these formulas are not floating point's. Cancellation costs
nothing, and exp(x) - 1 is as good as expm1 can be. But a small value has few digits, and a square
soon leaves the range, so no formula squares a raw argument. Each has the range and the cost of the
operations that it calls; see `compiler.elementary`.
"""

from typing import Any

import numpy as np

from engine.graph.dispatch import implements
from engine.graph.ir import DType
from engine.graph.tracer import Form, Tracer, emit, promote
from engine.library.functions.reductions import reals
from engine.library.ties import exact

# Written out, since a maths library's last place must not reach a digest.
LN_2 = 0.6931471805599453
LN_10 = 2.302585092994046


@implements(np.log, given=["log"])
@implements(np.sqrt, given=["sqrt"])
@implements(np.sin, given=["sin"])
@implements(np.cos, given=["cos"])
@implements(np.tanh, given=["tanh"])
@implements(np.log2, given=["log2"])
@implements(np.log10, given=["log10"])
@implements(np.cbrt, given=["cbrt"])
@implements(np.hypot, given=["hypot"])
@implements(np.tan, given=["tan"])
@implements(np.arctan2, given=["arctan2"])
@implements(np.arccosh, given=["arccosh"])
@implements(np.deg2rad, np.radians, given=["radians"])
@implements(np.rad2deg, np.degrees, given=["degrees"])
def operation(op: str, *operands: Any) -> Tracer:
    return emit(op, *map(reals, operands))


def known_as_exp(result: Tracer, exponent: Any) -> Tracer:
    """The result, which a division by 1 plus it may turn into a sigmoid of the exponent."""
    result.form = Form("exp", exponent.read())
    return result


@implements(np.exp)
def exp(x: Any) -> Tracer:
    x = reals(x)
    return known_as_exp(emit("exp", x), x)


@implements(np.expm1)
def expm1(x: Tracer) -> Any:
    return exp(x) - 1


@implements(np.exp2)
def exp2(x: Tracer) -> Any:
    return known_as_exp(emit("exp2", reals(x)), x * LN_2)


@implements(np.log1p)
def log1p(x: Any) -> Any:
    return np.log(reals(x) + 1)


@implements(np.logaddexp)
def logaddexp(x: Any, y: Any) -> Any:
    x, y = promote(x, y, at_least=DType.REAL)
    low, high = np.minimum(x, y), np.maximum(x, y)
    return high + log1p(exp(low - high))


@implements(np.sinh, given=[np.subtract])
@implements(np.cosh, given=[np.add])
def hyperbolic(combine: np.ufunc, x: Tracer) -> Any:
    return combine(exp(x), exp(-reals(x))) / 2


@implements(np.arcsinh)
def arcsinh(x: Tracer) -> Any:
    size = np.fabs(x)
    result = np.log(size + np.hypot(size, 1))
    return np.where(exact(reals(x)) > 0, result, -result)  # At 0, as fabs' gradient has it.


@implements(np.arctanh)
def arctanh(x: Tracer) -> Any:
    return (log1p(x) - log1p(-reals(x))) / 2


@implements(np.arctan)
def arctan(x: Tracer) -> Any:
    return np.arctan2(x, 1)


def _other_leg(x: Tracer) -> Any:
    return np.sqrt(1 - reals(x)) * np.sqrt(1 + reals(x))


@implements(np.arcsin)
def arcsin(x: Tracer) -> Any:
    return np.arctan2(x, _other_leg(x))


@implements(np.arccos)
def arccos(x: Tracer) -> Any:
    return np.arctan2(_other_leg(x), x)
