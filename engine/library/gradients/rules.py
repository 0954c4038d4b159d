"""For each operation with one real result, how a gradient passes back to each operand.

A rule takes the result's gradient `g`, the result, the operands and the attributes. Constants come
as plain arrays, so that a factor such as 1 / n stays exact until the compiler gives it a scale.

At a tie, `maximum` passes the gradient to its second operand and `minimum` to its first, as if the
first were a little smaller. So relu has slope 0 at 0, and a smooth function that is written with
both is right there too. `max` and `min` pass it to the first of the tied elements.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from engine.graph.source_lines import mistake
from engine.graph.tracer import apply, holds_secret, lift
from engine.library.functions.elementary import LN_2, LN_10
from engine.library.functions.ordering import sorted_by
from engine.library.functions.powers import public_log
from engine.library.functions.scaling import exponent, ldexp
from engine.library.gradients import matrices, scattering
from engine.library.layers import gelu, sigmoid, softmax
from engine.library.ties import exact

Rule = Callable[..., Any]

_FLAT_BEYOND = 8.0
"""Past this, gelu's slope is 0 or 1 to within 1e-13."""
_BELL_ENDS = 28.0
"""Past this, exp(-x²) is 0 even in float64."""
_CUBIC, _STEEPNESS = 0.044715, math.sqrt(8 / math.pi)
_PEAK_DENSITY = 1 / math.sqrt(2 * math.pi)


def _spread(g: Any, x: Any, axis: int) -> Any:
    return np.broadcast_to(lift(np.expand_dims(g, axis)), x.shape)


def _of_extreme(position: Callable[..., Any]) -> Rule:
    def rule(g: Any, out: Any, x: Any, axis: int) -> Any:
        positions = np.arange(x.shape[axis]).reshape(-1, *[1] * (x.ndim - axis - 1))
        is_chosen = np.expand_dims(position(exact(x), axis), axis) == positions
        return np.where(is_chosen, np.expand_dims(g, axis), 0.0)

    return rule


def _if_second_is_less(g: Any, out: Any, x: Any, y: Any) -> Any:
    """The compiler finds this comparison in the forward pass, and so makes it only once."""
    return np.where(exact(y) < exact(x), g, 0.0)


def _unless_second_is_less(g: Any, out: Any, x: Any, y: Any) -> Any:
    return np.where(exact(y) < exact(x), 0.0, g)


def _of_gelu(g: Any, out: Any, x: Any, approximated: bool) -> Any:
    x = np.clip(x, -_FLAT_BEYOND, _FLAT_BEYOND)
    if approximated:
        share = sigmoid(x * _STEEPNESS * (1 + x * x * _CUBIC))
        return g * (share + share * (1 - share) * x * _STEEPNESS * (1 + x * x * (3 * _CUBIC)))
    # The distribution function is gelu(x) / x, and near 0 its series.
    near, series = abs(x) < 1, 0.0
    far, small = np.where(near, 1.0, x), np.where(near, x, 0.0)
    for n in reversed(range(11)):
        series = series * (small * small) * (-1 / (2 * n + 2)) + 1 / (2 * n + 1)
    share = np.where(near, 0.5 + small * series * _PEAK_DENSITY, gelu(far) / far)
    return g * (share + x * np.exp(x * x * -0.5) * _PEAK_DENSITY)


def _of_erfc(g: Any, out: Any, x: Any) -> Any:
    x = np.clip(x, -_BELL_ENDS, _BELL_ENDS)
    return g * (np.exp(-(x * x)) * (-2 / math.sqrt(math.pi)))


def _of_norm(g: Any, out: Any, x: Any, axis: int, count: int, **attrs: Any) -> Any:
    return np.expand_dims(g / count, axis) * apply("normalise", x, axis=axis, count=count, **attrs)


def _of_normalise(g: Any, out: Any, x: Any, axis: int, count: int, **attrs: Any) -> Any:
    if count == x.shape[axis]:  # A mean is in range where a sum may not be.
        along = out * np.mean(g * out, axis, keepdims=True)
    else:
        along = out * (np.sum(g * out, axis, keepdims=True) / count)
    across = g - along - np.mean(g, axis, keepdims=True) if attrs["centred"] else g - along
    return across / np.expand_dims(apply("norm", x, axis=axis, count=count, **attrs), axis)


def _log(x: Any) -> Any:
    return np.log(x) if holds_secret(x) else public_log(x)


def _over(x: Any, length: Any) -> Any:
    """A side over the hypotenuse, and 0 at the origin."""
    return x / np.where(length > 0, length, 1)


def _of_angle(g: Any, side: Any, length: Any) -> Any:
    """Two divisions, since the square of the length may vanish or overflow."""
    return _over(g * _over(side, length), length)


def _same(g: Any, *_: Any) -> Any:
    return g


def _negated(g: Any, *_: Any) -> Any:
    return -g


RULES: dict[str, tuple[Rule, ...]] = {
    "conceal": (_same,),
    "tolerance": (_same,),
    "exact": (_same,),
    "finite": (_same,),
    "wide": (_same,),
    "factor": (lambda g, *_, terms: g,),
    "add": (_same, _same),
    "subtract": (_same, _negated),
    "negative": (_negated,),
    "multiply": (lambda g, out, x, y: g * y, lambda g, out, x, y: g * x),
    "divide": (lambda g, out, x, y: g / y, lambda g, out, x, y: -(g / y) * out),
    "remainder": (_same, lambda g, out, x, y: -g * (x // y)),
    "maximum": (_if_second_is_less, _unless_second_is_less),
    "minimum": (_unless_second_is_less, _if_second_is_less),
    "where": (
        _same,  # A condition has no gradient.
        lambda g, out, condition, x, y: np.where(condition, g, 0.0),
        lambda g, out, condition, x, y: np.where(condition, 0.0, g),
    ),
    "matmul": (lambda g, out, x, y: g @ y.mT, lambda g, out, x, y: x.mT @ g),
    "wide_inner": (lambda g, out, x, y: g @ y, lambda g, out, x, y: g.mT @ x),
    "inverse": (matrices.of_inverse,),
    "pseudoinverse": (matrices.of_pseudoinverse,),
    "cholesky": (matrices.of_cholesky,),
    "determinant": (matrices.of_determinant,),
    "product": (matrices.of_product,),
    "running_product": (matrices.of_running_product,),
    "mantissa": (lambda g, out, x, bits: ldexp(g, bits - exponent(x)),),
    "ldexp": (lambda g, out, x, n: ldexp(g, n),),
    "fault": (_same, lambda g, out, failed, x, cause: g),
    "convolve": (scattering.of_images, scattering.of_filters),
    "sum": (lambda g, out, x, axis: _spread(g, x, axis),),
    "mean": (lambda g, out, x, axis: _spread(g / x.shape[axis], x, axis),),
    "max": (_of_extreme(np.argmax),),
    "min": (_of_extreme(np.argmin),),
    "cumsum": (lambda g, out, x, axis: np.flip(np.cumsum(np.flip(g, axis), axis), axis),),
    "softmax": (lambda g, out, x, axis: out * (g - np.sum(g * out, axis, keepdims=True)),),
    "logsumexp": (lambda g, out, x, axis: np.expand_dims(g, axis) * softmax(x, axis),),
    "norm": (_of_norm,),
    "normalise": (_of_normalise,),
    "exp": (lambda g, out, x: g * out,),
    "log": (lambda g, out, x: g / x,),
    "sqrt": (lambda g, out, x: g / (out + out),),
    "sin": (lambda g, out, x: g * np.cos(x),),
    "cos": (lambda g, out, x: -g * np.sin(x),),
    "tanh": (lambda g, out, x: g * (1 - out * out),),
    "exp2": (lambda g, out, x: g * out * LN_2,),
    "log2": (lambda g, out, x: g / LN_2 / x,),
    "log10": (lambda g, out, x: g / LN_10 / x,),
    "power": (lambda g, out, x, y: g * out * y / x, lambda g, out, x, y: g * out * _log(x)),
    "cbrt": (lambda g, out, x: g / out / (3 * out),),
    "hypot": (lambda g, out, x, y: g * _over(x, out), lambda g, out, x, y: g * _over(y, out)),
    "tan": (lambda g, out, x: g + g * out * out,),
    "arctan2": (
        lambda g, out, y, x: _of_angle(g, x, np.hypot(y, x)),
        lambda g, out, y, x: _of_angle(g, -y, np.hypot(y, x)),
    ),
    "arccosh": (lambda g, out, x: g / np.sqrt(x - 1) / np.sqrt(x + 1),),
    "radians": (lambda g, out, x: np.radians(g),),
    "degrees": (lambda g, out, x: np.degrees(g),),
    "sigmoid": (lambda g, out, x: g * (out * (1 - out)),),
    "erfc": (_of_erfc,),
    "gelu": (_of_gelu,),
    "gather": (scattering.of_table,),
    "reshape": (lambda g, out, x: np.reshape(g, x.shape),),
    "broadcast": (_same,),
    "transpose": (lambda g, out, x, axes: np.transpose(g, np.argsort(axes).tolist()),),
    "slice": (scattering.of_slice,),
    "take": (lambda g, out, x, axis, indices: scattering.scatter(g, axis, indices, x.shape[axis]),),
    "windows": (scattering.of_windows,),
}

FLAT = frozenset({"round", "floor_divide", "detach"})
"""These have a real operand and a real result, and pass no gradient back."""


# The rules below take a gradient or None for each result, and give one for each operand.


def of_concatenate(gs: list[Any], results: list[Any], parts: list[Any], axis: int) -> list[Any]:
    return list(np.split(gs[0], np.cumsum([x.shape[axis] for x in parts[:-1]], dtype=int), axis))


def of_sort(gs: list[Any], results: list[Any], operands: list[Any], keys: int) -> list[Any]:
    shape = operands[0].shape
    positions: Any = np.broadcast_to(lift(np.arange(shape[-1])), shape)
    origins = sorted_by([lift(key) for key in operands[:keys]], [lift(positions)])
    restored = iter(sorted_by(origins, [lift(g) for g in gs if g is not None]))
    return [None] * keys + [None if g is None else next(restored) for g in gs]


def of_match(gs: list[Any], results: list[Any], operands: list[Any], **attrs: Any) -> list[Any]:
    raise mistake("grad: no gradient passes through a join. Join the tables outside the function.")


def of_whiten(gs: list[Any], results: list[Any], operands: list[Any], bits: int) -> list[Any]:
    raise mistake("grad: no gradient passes through a fit of engine.stats.")


def of_shuffle(gs: list[Any], results: list[Any], operands: list[Any]) -> list[Any]:
    back = np.argsort(results[-1])  # `tape` has added the rows' origins.
    return [None if g is None else lift(g)[back] for g in gs]


def unbroadcast(g: Any, shape: tuple[int, ...]) -> Any:
    """Sum over the axes along which an operand of this shape was repeated."""
    extra = g.ndim - len(shape)
    axes = tuple(at for at, n in enumerate(g.shape) if at < extra or n != shape[at - extra])
    return np.reshape(np.sum(g, axes), shape) if axes else g
