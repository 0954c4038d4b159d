"""x^y for x > 0, as exp(y log x). The error of the logarithm grows y times.

So in the wide ring the logarithm has every bit of the working scale, and so has the product. The
other rings have no room for that, and round each step to the format.
"""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np

from engine.compiler.context import Lowering
from engine.compiler.elementary import log
from engine.compiler.fixed_point import is_less, point, settle, shift_right, span, too_large
from engine.compiler.interval import Interval
from engine.compiler.lowering import Lowers, lower_node
from engine.compiler.number import Constant, Number, Operand
from engine.compiler.polynomials import fixed, nearest_float
from engine.graph.dtypes import Array
from engine.graph.ir import DType, Node, TensorType
from engine.ring.array import RingArray

_EXPONENT_BITS = 116
"""Of y, before the point and after it. Times the logarithm of any float, they fit the ring."""


@Lowers("power", bare=True)
def power(ctx: Lowering, node: Node, x: Operand, y: Operand) -> list[Operand]:
    wide = ctx.format.is_wide

    def step(op: str, *operands: Operand, rule: Callable[..., Number] | None = None) -> Number:
        kind = TensorType(np.broadcast_shapes(*(each.shape for each in operands)), DType.REAL)
        inner = replace(node, op=op, results=(kind,))
        (result,) = lower_node(ctx, inner, [*operands], rule if wide else None)
        assert isinstance(result, Number)
        return result if wide else settle(ctx, result)

    logarithm: Operand
    if isinstance(x, Constant) and ((x.value > 0) & np.isfinite(x.value)).all():
        logs = np.vectorize(lambda base: nearest_float(lambda mp: mp.log(float(base))), "d")
        logarithm = Constant(logs(x.value), x.dtype, x.line)
    else:
        logarithm = step("log", x, rule=partial(log, finest=True))
    return [step("exp", step("multiply", y, logarithm, rule=partial(_times_log, base=x)))]


def _times_log(ctx: Lowering, node: Node, y: Operand, logarithm: Operand, base: Operand) -> Number:
    """At the working scale. y is cut at the point, so that neither part's product wraps."""
    working = ctx.working_bits
    if isinstance(logarithm, Constant):
        assert isinstance(base, Constant)
        logs = np.vectorize(lambda each: fixed(lambda mp: mp.log(float(each)), working), "O")
        logarithm = _encoded(ctx, logs(base.value), working)
    whole, part = _cut_constant(ctx, y) if isinstance(y, Constant) else _cut(ctx, y)
    wire = ctx.builder.truncate(whole.wire * logarithm.wire, 0)
    if part.range.bound:
        wire += ctx.builder.truncate(part.wire * logarithm.wire, part.scale)
    sizes = whole.range + part.range.times(Fraction(1, 1 << part.scale))
    return logarithm.holding(wire, sizes * logarithm.range)


def _cut(ctx: Lowering, y: Number) -> tuple[Number, Number]:
    """Beyond _EXPONENT_BITS, the power of any base but 1 has vanished or overflowed already."""
    limit, wire = Interval.within(1 << _EXPONENT_BITS + y.scale), y.wire
    if not y.range <= limit:
        low, high = point(ctx, y, limit.low), point(ctx, y, limit.high)
        wire += ctx.builder.select(is_less(ctx, y, low), low.wire - y.wire)
        wire += ctx.builder.select(is_less(ctx, high, y), high.wire - y.wire)
    y = y.holding(wire, y.range.clip(limit))
    whole = y.holding(shift_right(ctx, y, y.scale), y.range.times(Fraction(1, 1 << y.scale)), 0)
    return whole, y.holding(wire - (whole.wire << y.scale), Interval.within((1 << y.scale) - 1))


def _cut_constant(ctx: Lowering, y: Constant) -> tuple[Number, Number]:
    if np.isinf(y.value).any():
        raise too_large(ctx, y.line, np.inf)
    value = np.clip(np.nan_to_num(y.value), -(2.0**_EXPONENT_BITS), 2.0**_EXPONENT_BITS)
    whole, integers = np.rint(value), np.vectorize(int, "O")
    part = integers(np.ldexp(value - whole, _EXPONENT_BITS))
    return _encoded(ctx, integers(whole), 0), _encoded(ctx, part, _EXPONENT_BITS)


def _encoded(ctx: Lowering, integers: Array, scale: int) -> Number:
    wire = ctx.builder.constant(RingArray.from_ints(integers, ctx.format.ring))
    return Number(wire, DType.REAL, scale, span(integers))
