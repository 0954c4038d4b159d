"""A Secret of another format changes to the plan's as it enters, in secret.

Fewer fraction bits are reached by exact rounding, so every run sees the same value. A smaller ring
is entered without a message, once the value is known to fit it. A larger one takes `extend`, which
is a truncation and a comparison. A service does this once for its weights; see `weights`.
"""

import math
from dataclasses import replace
from fractions import Fraction

from engine.compiler.builder import Wire
from engine.compiler.context import Lowering
from engine.compiler.digits import owed_digits
from engine.compiler.faults import raised_for
from engine.compiler.integers import extend, floor_shift
from engine.compiler.interval import Format, Interval
from engine.compiler.number import Number

_NOISE = 16
"""So many last places of a computed Secret may stand for 0."""


def marked_if_tiny(ctx: Lowering, x: Number) -> Number:
    """A fault where an owner would be refused: if x, or a column, would keep too few digits."""
    dropped = x.scale - ctx.format.scale(x.dtype)
    if dropped <= 0 or 0 in x.shape:
        return x
    least = 10 ** owed_digits(ctx.format, ctx.input_bits) << dropped
    if not ctx.must_check(proved=x.range.low > least or x.range.high < -least):
        return x
    shape = x.shape if len(x.shape) == 2 and x.shape[0] > 1 else (math.prod(x.shape), 1)

    def reaches(size: int) -> Wire:
        limit = Interval.within(size)
        beyond = ctx.outside(replace(x, range=x.range | Interval.within(size + 1)), limit)
        beyond = beyond if x.marks.nan is None else beyond & ~x.marks.nan
        found = ctx.nans.any(beyond.reshape(shape), shape, 0)
        assert found is not None
        return found.reshape((1, shape[1]))

    is_tiny = reaches(_NOISE) & ~reaches(least)
    raised = raised_for(ctx, is_tiny.broadcast(shape).reshape(x.shape), x.marks.nan, "tiny secret")
    return replace(x, marks=x.marks._replace(fault=ctx.faults.either(x.marks.fault, raised)))


def converted(ctx: Lowering, x: Number, source: Format, limit: Interval, fits: bool) -> Number:
    """x in the plan's format, with its marks. Unless it `fits`, it is held to `limit` there."""
    ring, scale = ctx.format.ring, ctx.format.scale(x.dtype)
    columns = [column.times(Fraction(2) ** (scale - x.scale)).clip(limit) for column in x.columns]
    x = replace(x, columns=())
    if (dropped := x.scale - scale) > 0:
        half = 1 << dropped - 1
        moved = x.holding(x.wire + half, x.range + Interval(half, half))
        wire = floor_shift(Lowering(ctx.builder, source, checks=False), moved, dropped)
        x = replace(x, wire=wire, scale=scale, range=x.range.times(Fraction(1, 1 << dropped)))
    added = scale - x.scale
    room = limit.inside(added)
    x = replace(x, range=x.range.clip(room)) if fits else ctx.confine(x, room)
    wire, low = x.wire.narrow(ring), x.range.low
    if wire.width < ring:
        bits = max((x.range.high - low).bit_length(), 1)
        wire = extend(ctx.builder, wire - low, bits, ring) + low
    range = x.range.times(1 << added)
    return replace(x, wire=wire << added, scale=scale, range=range, columns=tuple(columns))
