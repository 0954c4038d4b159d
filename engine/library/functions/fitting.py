"""np.polyfit. It fits powers of a centred and scaled x, and then multiplies the result out."""

import operator
from typing import Any

import numpy as np

from engine.graph.dispatch import implements
from engine.graph.tracer import conceal, fresh, lift
from engine.library.faults import faulty
from engine.library.functions.reductions import reals
from engine.library.functions.scaling import exponent, largest, ldexp, wide_inner
from engine.library.normalising import norm


@implements(np.polyfit)
def polyfit(
    x: Any, y: Any, deg: int, rcond: Any = None, full: bool = False, w: Any = None, cov: Any = False
) -> Any:
    """Centred and scaled inside. No `full`.

    Too few distinct points are a fault, and so is a coefficient or a variance that the units of x
    make tiny.
    """
    x, y, order = reals(x), reals(y), operator.index(deg) + 1
    _check(x, y, order, w, full, cov)
    middle = (np.max(x) + np.min(x)) / 2
    spread = exponent(largest(x - middle, 0))
    z, origin = ldexp(x - middle, -spread), ldexp(middle, -spread)
    powers, expanded = [lift(np.ones(len(x)))], [lift(np.eye(order)[-1])]
    for _ in range(order - 1):
        powers.append(powers[-1] * z)
        expanded.append(np.roll(expanded[-1], -1) - origin * expanded[-1])
    # `expansion` takes the coefficients of z to those of x / 2^spread, with the highest first.
    expansion: Any = np.stack(expanded, 1)
    design: Any = np.stack(powers, 1)
    degrees = np.arange(order)[::-1, None]
    columns = targets = y.reshape(len(y), -1)
    heaviest: Any = 0
    if w is not None:
        heaviest = exponent(largest(reals(w), 0))
        weights = ldexp(reals(w), -heaviest)[:, None]
        design, targets = design * weights, columns * weights

    fitted = np.linalg.lstsq(design, targets, rcond)[0]
    coefficients = ldexp(expansion @ fitted, -degrees * spread)
    # A coefficient matters from the size at which its term could reach that of y.
    is_tiny = _become_tiny(largest(columns, 0), -degrees * exponent(largest(x, 0)))
    coefficients = faulty(is_tiny, coefficients, "tiny coefficient").reshape(order, *y.shape[1:])
    if not cov:
        return fresh(coefficients)

    # Row k has what each point adds to coefficient k.
    influence = np.linalg.lstsq(design.T, expansion.T)[0].T[None]
    shifts = -degrees * spread
    if cov == "unscaled":
        shifts = shifts - heaviest
    else:
        deviation = norm(targets - design @ fitted, 0) / np.sqrt(len(x) - order)
        influence = influence * deviation.T[..., None]
    sizes = exponent(norm(influence, -1))
    is_tiny = _is_tiny(2 * (sizes + shifts)) & ~_is_tiny(2 * sizes)
    influence = ldexp(influence, shifts)
    matrices = faulty(is_tiny | is_tiny.mT, wide_inner(influence, influence), "tiny coefficient")
    if y.ndim == 1:
        return fresh(coefficients), fresh(matrices[0])
    return fresh(coefficients), fresh(np.moveaxis(matrices, 0, -1))


def _check(x: Any, y: Any, order: int, w: Any, full: bool, cov: Any) -> None:
    if full:
        raise ValueError("full=True is not supported on secrets. Find the residuals by np.polyval")
    if order < 1:
        raise ValueError("the degree is a whole number from 0 up")
    if x.ndim != 1 or y.ndim not in (1, 2) or len(x) != len(y) or not y.size:
        raise ValueError(f"x must be a vector, with a row of y for each: not {x.shape}, {y.shape}")
    if w is not None and np.shape(w) != x.shape:
        raise ValueError("the weights must have the shape of x")
    if len(x) < (needed := order + bool(cov and cov != "unscaled")):
        raise ValueError(f"this fit needs at least {needed} points, and has {len(x)}")


def _is_tiny(exponents: Any) -> Any:
    """Whether such numbers keep under two fifths of the fraction bits. In float64 none does."""
    lowest = exponent(conceal(0.0))
    return (lowest < 0) & (5 * exponents < 3 * lowest)


def _become_tiny(size: Any, shifts: Any) -> Any:
    return _is_tiny(exponent(size) + shifts) & (shifts < 0) & (size > 0)
