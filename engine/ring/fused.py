"""The protocols' most common expressions, each in one pass over memory and without temporaries.

Operands have one shape and one width: nothing is broadcast. Bytes are left to numpy.
"""

from collections.abc import Sequence

from engine.ring.array import RingArray, common_width
from engine.ring.kernels import checked_input, current_path, new_output, sized


def cross_terms(x0: RingArray, x1: RingArray, y0: RingArray, y1: RingArray) -> RingArray:
    """x0 * (y0 + y1) + x1 * y0: one party's part of a product of replicated shares."""
    width = common_width((x0, x1, y0, y1))
    if width <= 8:
        _check_shapes((x0, x1, y0, y1))
        return x0 * (y0 + y1) + x1 * y0
    kernel = sized("hr_cross_terms", x0.data.dtype)
    result, out = new_output(x0.data.dtype, x0.shape)
    operands = [checked_input(x.data, result.dtype, result.shape) for x in (x0, x1, y0, y1)]
    kernel(current_path(), out, *operands, result.size)
    return RingArray(result, width)


def signed_sum(plus: Sequence[RingArray], minus: Sequence[RingArray] = ()) -> RingArray:
    """sum(plus) - sum(minus)"""
    terms = (*plus, *minus)
    width = common_width(terms)
    if width > 8:
        kernel = sized("hr_signed_sum", terms[0].data.dtype)
        result, out = new_output(terms[0].data.dtype, terms[0].shape)
        operands = [checked_input(x.data, result.dtype, result.shape) for x in terms]
        kernel(current_path(), out, operands, len(plus), len(terms), result.size)
        return RingArray(result, width)
    _check_shapes(terms)
    total = terms[0] if plus else -terms[0]
    for position, x in enumerate(terms[1:], 1):
        total = total + x if position < len(plus) else total - x
    return total


def _check_shapes(arrays: Sequence[RingArray]) -> None:
    for x in arrays:
        if x.shape != arrays[0].shape:
            raise ValueError(f"expected shape {arrays[0].shape}, not {x.shape}")
