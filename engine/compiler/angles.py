"""tan, arctan2, and conversion between degrees and radians.

Each keeps its steps at the working scale, where a formula of other operations would round every
one to the format. tan costs a sine, a cosine and a division, and arctan2 three comparisons, a
division and a series.
"""

from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from engine.compiler.context import Lowering
from engine.compiler.division import approximate_quotient, divide, wide_product
from engine.compiler.elementary import sine
from engine.compiler.fixed_point import in_range, is_less, rescale, settle, with_sign
from engine.compiler.infinities import OnHuge, Use
from engine.compiler.interval import Interval
from engine.compiler.lowering import Lowers
from engine.compiler.number import Constant, Number
from engine.compiler.polynomials import Formula, approximate, fixed, nearest_float
from engine.compiler.products import times_constant
from engine.graph.ir import Node


@Lowers("tan", prepare=in_range)
def tangent(ctx: Lowering, node: Node, x: Number) -> Number:
    """Near a pole, the cosine's last bits are all that it has."""
    wide = ctx.format.is_wide
    sides = [sine(ctx, node, x, cosine, finest=wide) for cosine in (False, True)]
    return divide(ctx, node, *(side if wide else settle(ctx, side) for side in sides))


def _first_octant(mp: Any, u: Any) -> Any:
    return mp.atan((u + 1) / 2)


@Lowers("arctan2")
def arctan2(ctx: Lowering, node: Node, y: Number, x: Number) -> Number:
    """The angle in the first octant, mirrored into the right one."""
    builder, working = ctx.builder, ctx.working_bits
    (below, rise), (behind, run) = with_sign(ctx, y), with_sign(ctx, x)
    steep, either = is_less(ctx, run, rise), rise.range | run.range
    low = builder.where(steep, run.wire, rise.wire)
    high = x.holding(rise.wire + run.wire - low, either)
    # At the origin the dividend is 0, and so is its product with whatever the divisor gives.
    slope = approximate_quotient(ctx, x.holding(low, either), high, working)
    angle = approximate(ctx, _first_octant, (slope << 1) - (1 << working), exact_at=-1)

    # The three mirrors make one sign and one offset, which are ready before the angle is.
    quarter = builder.integer(fixed(lambda mp: mp.pi / 2, working), angle.width)
    offset = builder.where(steep, quarter, builder.select(behind, quarter << 1))
    offset = builder.where(below, -offset, offset)
    wire = offset + builder.where(steep + behind + below, -angle, angle)
    last_place = 1 << working - ctx.format.fraction_bits
    return x.holding(wire, Interval.within(fixed(lambda mp: mp.pi, working) + last_place), working)


def _convertible(ctx: Lowering, x: Number) -> Number:
    """In the wide ring, at the format's scale and with room for a factor of 64."""
    if not ctx.format.is_wide:
        return x
    x = rescale(ctx, x, ctx.format.fraction_bits)
    return ctx.confine(x, ctx.format.capacity(x.scale).inside(6))


_converts = partial(Lowers, linear=True, huge=OnHuge(Use.CARRIED), prepare=_convertible)


@_converts("radians", options={"factor": lambda mp: mp.pi / 180})
@_converts("degrees", options={"factor": lambda mp: 180 / mp.pi})
def converted(ctx: Lowering, node: Node, x: Number, factor: Formula) -> Number:
    if not ctx.format.is_wide:
        return times_constant(ctx, x, Constant(np.array(nearest_float(factor)), x.dtype, node.line))
    working, shift = ctx.working_bits, fixed(factor, 0).bit_length()
    raised = x.holding(x.wire << shift, x.range.times(1 << shift))
    multiplier = fixed(factor, working - shift)
    wire = wide_product(ctx, raised, ctx.builder.integer(multiplier, x.wire.width), working)
    return x.holding(wire, raised.range.times(Fraction(multiplier, 1 << working)))
