"""Products with real constants, which keep a scale of their own.

x * c is worked out at the finest scale at which the result fits the ring. Where c needs more
digits than that leaves, it is cut into limbs, c = c0 + c1 / 2^d + c2 / 2^2d + ..., and limb j
multiplies x / 2^jd. So x / 7, or a mean over a million rows, is as exact as its result's last
place. All of this is exact in floating point, so every machine derives the same integers.
"""

from fractions import Fraction
from math import frexp

import numpy as np

from engine.compiler.fixed_point import as_number, report_vanishing, shift_right, span, too_large
from engine.compiler.guards import Guards
from engine.compiler.interval import Interval
from engine.compiler.number import Constant, Number, Operand
from engine.compiler.wire import Wire
from engine.graph.dtypes import Array
from engine.graph.ir import DType
from engine.protocols.bilinear import Bilinear
from engine.ring.encoding import encode

_GUARD_BITS = 3
"""Each limb is right to a sixteenth of the result's last place."""


def times_constant(guards: Guards, x: Number, factor: Constant) -> Number:
    value, scale = _finite(guards, factor), _scale(guards, x, factor, terms=1)
    scaled = _scaled(guards, factor, value, scale - x.scale)
    limb_bits = max(scale - guards.format.fraction_bits - _GUARD_BITS, 1)
    limbs, error = _limbs(guards, x, scaled, limb_bits)
    report_vanishing(guards, factor.line, value, np.stack(limbs), guards.format.fraction_bits)
    wire = x.wire * _constant(guards, limbs[0])
    for position, limb in enumerate(limbs[1:], 1):
        wire += shift_right(guards, x, position * limb_bits) * _constant(guards, limb)

    ends = (scaled.min(initial=np.inf), scaled.max(initial=-np.inf)) if scaled.size else (0, 0)
    derived = x.range.times(Fraction(ends[0])) | x.range.times(Fraction(ends[1]))
    derived += Interval.within(error)
    if derived <= guards.format.capacity(scale):
        guards.must_check(proved=True)
        return x.holding(wire, derived, scale)
    limit = guards.format.limit(DType.REAL, scale)
    if (
        abs(value).max() >= 2.0**guards.format.whole_bits
    ):  # A mask such as -1e9 needs the spare bits.
        limit = guards.format.capacity(scale).times(Fraction(1, 2))
    if guards.must_check(proved=False):
        # The margin covers the limbs' error, which is relative where it is not tiny.
        with np.errstate(divide="ignore", over="ignore"):
            largest = np.floor(limit.high * (1 - 2.0**-18) / abs(scaled))
        threshold = _constant(guards, np.minimum(largest, 2.0 ** (x.range.width - 1)))
        guards.new_faults.append(guards.beyond(x, threshold))
    return x.holding(wire, derived.clip(limit), scale)


def with_constant_operand(guards: Guards, form: Bilinear, left: Operand, right: Operand) -> Number:
    """A matrix product or a convolution. One limb, encoded at least as finely as an input."""
    on_left = isinstance(left, Constant)
    factor, x = (left, as_number(guards, right)) if on_left else (right, as_number(guards, left))
    assert isinstance(factor, Constant)
    value = _finite(guards, factor)
    scale = _scale(guards, x, factor, form.terms, least_bits=guards.format.fraction_bits)
    whole = np.rint(_scaled(guards, factor, value, scale - x.scale))
    report_vanishing(guards, factor.line, value, whole, scale - x.scale)
    encoded = Number(_constant(guards, whole), DType.REAL, scale - x.scale, span(whole))
    a, b = (encoded, x) if on_left else (x, encoded)
    return guards.sum_of_products(a, b, form)


def _finite(guards: Guards, factor: Constant) -> Array:
    if np.isinf(factor.value).any():
        raise too_large(guards, factor.line, np.nanmax(abs(factor.value)))
    return np.nan_to_num(factor.value)  # NaN is in the marks.


def _scale(guards: Guards, x: Number, factor: Constant, terms: int, least_bits: int = 0) -> int:
    """The scale of the product: the coarsest that is exact, or else the finest that fits."""
    ring, f = guards.format.ring, guards.format.fraction_bits
    value = np.nan_to_num(factor.value)
    whole_bits = (
        (x.range.bound * terms).bit_length() - x.scale + frexp(abs(value).max(initial=0))[1]
    )
    finest = min(ring - 3 - whole_bits, f + ring - 4)
    if finest < max(2 * f - 4, f + 2 * _GUARD_BITS, x.scale + least_bits):
        finest = 2 * f  # The result may be out of range, and is checked.
    for scale in (x.scale, *range(max(f, x.scale + 1), finest)):
        if not np.modf(np.ldexp(value, scale - x.scale))[0].any():
            return scale
    return finest


def _scaled(guards: Guards, factor: Constant, value: Array, shift: int) -> Array:
    if abs(value).max(initial=0) >= 2.0 ** (guards.format.ring - 2 - shift):
        raise too_large(guards, factor.line, np.nanmax(abs(factor.value)))
    return np.asarray(np.ldexp(value, shift))


def _limbs(guards: Guards, x: Number, scaled: Array, limb_bits: int) -> tuple[list[Array], int]:
    """The limbs, and a bound on the error of their products' sum."""
    precision = 2.0 ** -min(max(guards.format.fraction_bits + 14, 30), 52)
    limbs = [np.rint(scaled)]
    rest, error = scaled - limbs[0], 0
    while True:
        shift = limb_bits * (len(limbs) - 1)
        ignored = abs(rest) * (x.range.bound / 2**shift)
        small = (ignored <= 2.0 ** (limb_bits - 1)) | (
            abs(rest) <= abs(scaled) * 2**shift * precision
        )
        if small.all():
            worst = Fraction(abs(rest).max(initial=0)) * x.range.bound / 2**shift
            return limbs, error + Interval.spanning(worst).high
        rest = np.ldexp(rest, limb_bits)
        limbs.append(np.rint(rest))
        rest, error = rest - limbs[-1], error + span(limbs[-1]).bound


def _constant(guards: Guards, whole: Array) -> Wire:
    return guards.builder.constant(encode(whole, 0, guards.format.ring))
