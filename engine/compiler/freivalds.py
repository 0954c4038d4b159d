"""Test a matrix product or a convolution without repeating it (Freivalds, 1977).

If Z = X Y, then r Z s = (r X) (Y s) for all vectors r and s. If not, random ones almost surely show
it. Their weights are public, so folding an operand sends nothing, and what is left to multiply is
one short inner product. A convolution is the same, with its windows for rows and its filters for
columns. There r is a product of one vector for the images and one for each axis.
"""

import numpy as np

from engine.compiler.builder import Wire
from engine.compiler.residues import Modular
from engine.protocols.bilinear import Bilinear
from engine.ring.array import RingArray
from engine.ring.field import WIDTH, Field
from engine.ring.windows import Axis


def fold_left(modular: Modular, form: Bilinear, x: Wire) -> Wire:
    """r X for each matrix or group, with the terms of a sum along the last axis."""
    if (convolution := form.convolution) is None:
        return modular.fold(x, len(x.shape) - 2, "rows")
    x = modular.fold(x, 0, "images")
    for number, axis in enumerate(convolution.axes):
        x = _fold_windows(modular, x, number, axis)
    return x.reshape((convolution.groups, form.terms))


def fold_right(modular: Modular, form: Bilinear, y: Wire) -> Wire:
    """Y s, in the same shape."""
    if (convolution := form.convolution) is None:
        return modular.fold(y, len(y.shape) - 1, "columns")
    filters = y.reshape((convolution.groups, convolution.filters, form.terms))
    return modular.fold(filters, 1, "columns")


def fold_result(modular: Modular, form: Bilinear, z: Wire) -> Wire:
    """r Z s for each matrix or group."""
    if (convolution := form.convolution) is None:
        return fold_right(modular, form, fold_left(modular, form, z))
    z = modular.fold(z, 0, "images")
    for number in range(len(convolution.axes)):
        z = modular.fold(z, 1, f"axis {number}")
    return modular.fold(z.reshape((convolution.groups, convolution.filters)), 1, "columns")


def _fold_windows(modular: Modular, x: Wire, number: int, axis: Axis) -> Wire:
    """Along one axis, replace the positions by the taps: each sums what it reads in all windows."""
    at = 1 + number

    def taps(field: Field, part: RingArray, weights: RingArray) -> RingArray:
        sums = []
        for tap in range(axis.kernel):
            positions = axis.position(np.arange(axis.windows), tap)
            inside = (positions >= 0) & (positions < axis.size)
            spread = np.zeros(axis.size, weights.data.dtype)
            spread[positions[inside]] = weights.data[inside] if axis.windows > 1 else 1
            sums.append(field.fold(part, RingArray(spread, WIDTH), at).data)
        return RingArray(np.stack(sums, at), WIDTH)

    shape = (*x.shape[:at], axis.kernel, *x.shape[at + 1 :])
    weights = modular.weights(f"axis {number}", axis.windows)
    return modular.local("fold windows", taps, [x, weights], shape, (at, axis))
