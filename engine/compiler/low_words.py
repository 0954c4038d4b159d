"""Keep what a product's rounding drops, where a later product would magnify it.

Truncation rounds up or down by chance. If price * rate is then multiplied by a quantity, two runs
differ by exactly that many last places, which tells their receiver the quantity. So such a value
gets a *low word*: what it lacks, at a finer scale. The low word follows it through sums, moves and
extremes, and is multiplied too, like the tail of a double-double.

That takes about three times the bytes, so it is done only on the way to an opened output. That way
begins at the last matrix product, convolution or loop.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce

from engine.compiler.algebra import Algebra
from engine.compiler.context import Lowering
from engine.compiler.fixed_point import GUARD_BITS, as_number, settle, shift_right
from engine.compiler.interval import Interval
from engine.compiler.number import Number, Operand
from engine.graph.ir import DType, Graph, Node

_FACTORS = {Algebra.PRODUCT: 2, Algebra.QUOTIENT: 2, Algebra.MEAN: 1, Algebra.DENSE: 0}
"""What rounds, and how many of its operands, from the first, have their low words multiplied."""
_LINEAR = (
    *(Algebra.SAME, Algebra.MOVE, Algebra.JOIN, Algebra.SELECTION),
    *(Algebra.SUM, Algebra.DIFFERENCE, Algebra.TOTAL),
)
_ROOM = 8
"""A low word has this many bits fewer than a fraction, so that its product with a sum fits."""


def wanted(graph: Graph, opened: Iterable[int], algebra: Callable[[Node], Algebra]) -> set[int]:
    """The values that should have a low word, if they are rounded."""
    shown, found = set(opened), set[int]()
    for node, numbers in graph.backwards() if shown else ():
        if (how := algebra(node)) is Algebra.DENSE or shown.isdisjoint(numbers):
            continue
        kinds = zip(numbers, node.results, strict=True)
        if not any(kind.dtype is DType.REAL and n in shown for n, kind in kinds):
            continue
        shown.update(node.operands)
        if how in (*_LINEAR, Algebra.MEAN, Algebra.CHOICE):
            found.update(node.operands if numbers[0] in found else ())
        elif how in _FACTORS:
            found.update(node.operands[: _FACTORS[how]])
    return found


def refine(
    ctx: Lowering,
    rule: Callable[..., Number],
    how: Algebra,
    operands: Sequence[Operand],
    x: Number,
    is_wanted: bool,
) -> Number:
    """x, the result of this rule, with what its operands' low words add. It may get its own."""
    lows = [each.low if isinstance(each, Number) else None for each in operands]
    if x.dtype is not DType.REAL or x.huge or not (is_wanted or any(lows)):
        return x
    if how is Algebra.CHOICE and is_wanted and any(lows):
        return x.but(low=_of_extreme(ctx, rule, operands, x))
    if how not in _FACTORS:
        follows = is_wanted and any(lows) and how in _LINEAR
        return x.but(low=rule(*(_low(ctx, each) for each in operands))) if follows else x

    high, extras, rest = settle(ctx, x), [], []
    for at, low in enumerate(lows[: _FACTORS[how]]):
        if low and at and how is Algebra.QUOTIENT:  # a / (b + low) is about q - q low / b.
            low = _fitting(ctx, low, high)
            lost = x.holding(
                -(high.wire * low.wire), -(high.range * low.range), high.scale + low.scale
            )
            extras.append(rule(_at(ctx, lost, min(lost.scale, _fine(ctx))), operands[1]))
        elif low:
            low = _fitting(ctx, low, operands[1 - at]) if how is Algebra.PRODUCT else low
            extras.append(rule(*operands[:at], low, *operands[at + 1 :]))
    if is_wanted and how is Algebra.QUOTIENT and isinstance(operands[1], Number):
        extras.append(_remainder_over(ctx, rule, as_number(ctx, operands[0]), operands[1], high))
    elif is_wanted and (z := x.unrounded or x).scale > high.scale:
        rest.append(_rest(ctx, z, high))
    for extra in extras:
        carry = _at(ctx, extra, ctx.format.fraction_bits)
        high = high.but(wire=high.wire + carry.wire, range=high.range + carry.range)
        rest.append(_rest(ctx, extra, carry))
    return high.but(low=reduce(_add, rest) if is_wanted and rest else None)


def _fine(ctx: Lowering) -> int:
    return 2 * ctx.format.fraction_bits - _ROOM


def _low(ctx: Lowering, x: Operand) -> Number:
    """In place of an operand of a linear rule. A condition stays as it is."""
    if x.dtype is not DType.REAL:
        return as_number(ctx, x)
    if isinstance(x, Number) and x.low:
        return x.low
    zero = ctx.builder.integer(0, ctx.format.ring).broadcast(x.shape)
    return Number(zero, DType.REAL, _fine(ctx), Interval(0, 0))


def _of_extreme(
    ctx: Lowering, rule: Callable[..., Number], operands: Sequence[Operand], x: Number
) -> Number | None:
    """Choose again among the operands with their low words, if those fit the ring together."""
    fine, wholes, lack = _fine(ctx), [], Interval(0, 0)
    for each in operands:
        high, low = as_number(ctx, each), _low(ctx, each)
        range = high.range.times(1 << fine - high.scale) + low.range
        if high.huge or not range <= ctx.format.capacity(fine):
            return None
        wholes.append(x.holding((high.wire << fine - high.scale) + low.wire, range, fine))
        lack |= low.range
    return x.holding(rule(*wholes).wire - (x.wire << fine - x.scale), lack, fine)


def _at(ctx: Lowering, x: Number, scale: int) -> Number:
    shift = x.scale - scale
    wire = shift_right(ctx, x, shift) if shift > 0 else ctx.builder.truncate(x.wire, 0) << -shift
    return x.holding(wire, x.range.shifted(-shift), scale)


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
