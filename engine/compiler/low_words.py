"""Keep what a product's rounding drops, where a later product would magnify it.

Truncation rounds up or down by chance. If price * rate is then multiplied by a quantity, two runs
differ by exactly that many last places, which tells their receiver the quantity. So such a value
gets a *low word*: what it lacks, at a finer scale. The low word follows it through sums and moves,
and is multiplied too, like the tail of a double-double.

That takes about three times the bytes, so it is done only on the way to an opened output. A matrix
product, a convolution or a loop ends that way.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial, reduce

from engine.compiler.context import Lowering
from engine.compiler.fixed_point import GUARD_BITS, as_number, settle, shift_right
from engine.compiler.interval import Interval
from engine.compiler.number import Number, Operand
from engine.graph.ir import DType, Graph, Node
from engine.graph.operations import Family, family

_PRODUCTS = {"multiply", "divide"}
_LINEAR = {"add", "subtract", "negative", "sum", "where", "concatenate", "conceal", "detach"}
_ENDS = {"matmul", "convolve", "scan"}
_ROOM = 8
"""A low word has this many bits fewer than a fraction, so that its product with a sum fits."""


def wanted(graph: Graph, opened: Iterable[int]) -> set[int]:
    """The values that should have a low word, if they are rounded."""
    types, found = graph.types(), set[int]()
    shown = set(opened)
    for node, numbers in reversed(graph.numbered()):
        if node.op in _ENDS or not any(
            n in shown and types[n].dtype is DType.REAL for n in numbers
        ):
            continue
        shown.update(node.operands)
        if node.op in _PRODUCTS:
            found.update(node.operands[: 1 if node.op == "divide" else 2])
        elif _is_linear(node) and numbers[0] in found:
            found.update(node.operands)
    return found


def refine(
    ctx: Lowering,
    node: Node,
    rule: Callable[..., Number],
    operands: Sequence[Operand],
    x: Number,
    is_wanted: bool,
) -> Number:
    """x, the result of this rule, with what its operands' low words add. It may get its own."""
    lows = [each.low if isinstance(each, Number) else None for each in operands]
    if x.dtype is not DType.REAL or x.huge or not (is_wanted or any(lows)):
        return x
    if node.op not in _PRODUCTS:
        if not (is_wanted and any(lows) and _is_linear(node)):
            return x
        return replace(x, low=_follow(ctx, node, rule, operands, lows))

    high, extras = settle(ctx, x), []
    for at, low in enumerate(lows[: 1 if node.op == "divide" else 2]):
        if low:
            other = operands[1 - at]
            low = _fitting(ctx, low, other) if node.op == "multiply" else low
            extras.append(rule(ctx, node, *((other, low) if at else (low, other))))
    rest = []
    if is_wanted and node.op == "divide" and isinstance(operands[1], Number):
        divide = partial(rule, ctx, node)
        extras.append(_remainder_over(ctx, divide, as_number(ctx, operands[0]), operands[1], high))
    elif is_wanted and (z := x.unrounded or x).scale > high.scale:
        rest.append(_rest(ctx, z, high))
    for extra in extras:
        carry = _at(ctx, extra, ctx.format.fraction_bits)
        high = replace(high, wire=high.wire + carry.wire, range=high.range + carry.range)
        rest.append(_rest(ctx, extra, carry))
    return replace(high, low=reduce(_add, rest) if is_wanted and rest else None)


def _is_linear(node: Node) -> bool:
    return node.op in _LINEAR or family(node) is Family.MOVE


def _fine(ctx: Lowering) -> int:
    return 2 * ctx.format.fraction_bits - _ROOM


def _follow(
    ctx: Lowering,
    node: Node,
    rule: Callable[..., Number],
    operands: Sequence[Operand],
    lows: Sequence[Number | None],
) -> Number | None:
    if node.op == "detach":
        return lows[0]
    parts = []
    for x, low in zip(operands, lows, strict=True):
        zero = ctx.builder.integer(0, ctx.format.ring).broadcast(x.shape)
        nothing = Number(zero, DType.REAL, _fine(ctx), Interval(0, 0))
        parts.append(low or (nothing if x.dtype is DType.REAL else as_number(ctx, x)))
    return rule(ctx, node, *parts)


def _at(ctx: Lowering, x: Number, scale: int) -> Number:
    shift = x.scale - scale
    wire = shift_right(ctx, x, shift) if shift > 0 else ctx.builder.truncate(x.wire, 0) << -shift
    return x.holding(wire, x.range.times(Fraction(2) ** -shift), scale)


def _rest(ctx: Lowering, x: Number, rounded: Number) -> Number:
    """x less its rounding. Either may wrap at the finer scale, but not their difference."""
    shift = _fine(ctx) - rounded.scale
    wire = _at(ctx, x, _fine(ctx)).wire - (rounded.wire << shift)
    return x.holding(wire, Interval.within((1 << shift) + 1), _fine(ctx))


def _add(x: Number, y: Number) -> Number:
    return x.holding(x.wire + y.wire, x.range + y.range)


def _fitting(ctx: Lowering, low: Number, factor: Operand) -> Number:
    """With as many of its bits as leave room for this factor."""
    if not isinstance(factor, Number):
        return low
    excess = low.range.width + factor.range.width - ctx.format.ring + 1
    return _at(ctx, low, low.scale - excess) if excess > 0 else low


def _remainder_over(
    ctx: Lowering, divide: Callable[..., Number], a: Number, b: Number, quotient: Number
) -> Number:
    """(a - quotient * b) / b, which is what the quotient lacks."""
    scale, bits = quotient.scale + b.scale, 50  # A division is right to at least so many.
    product = ctx.builder.truncate(quotient.wire * b.wire, 0)
    size = 4 * b.range.bound + (a.range.bound << scale - a.scale >> bits)
    finer = _fine(ctx) - quotient.scale - GUARD_BITS  # `divide` takes it for so much larger.
    left = a.holding((a.wire << scale - a.scale) - product, Interval.within(size), scale - finer)
    lack = Interval.within(4 + (quotient.range.bound >> bits) << _fine(ctx) - quotient.scale)
    return a.holding(divide(left, b).wire, lack, _fine(ctx))
