"""Fixed point: the real r is the ring element round(r * 2^fraction_bits), in two's complement."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from engine.ring import kernels
from engine.ring.array import RingArray


def encode(values: ArrayLike, fraction_bits: int, width: int) -> RingArray:
    """Round to the nearest element, ties to even, within -2^(width-1) to 2^(width-1) - 1."""
    reals = np.asarray(values, np.float64)
    words = kernels.encode(reals, 2.0**fraction_bits, width)
    if words is None:
        if not np.isfinite(reals).all():
            raise ValueError("a value is not finite")
        raise ValueError(
            f"a value is too large: {width} bits with {fraction_bits} fraction bits"
            f" hold magnitudes below 2^{width - 1 - fraction_bits}"
        )
    return RingArray(words.astype(kernels.carrier(width), copy=False), width)


def decode(x: RingArray, fraction_bits: int) -> NDArray[np.float64]:
    """The nearest float to each element, read as signed."""
    words = x.data.astype(kernels.WORD) if x.width <= 8 else x.data
    return kernels.decode(words, 2.0**fraction_bits, x.width)


def to_int64(x: RingArray) -> NDArray[np.int64]:
    """Each element, read as signed. One that needs more than 64 bits wraps around."""
    if x.width > 64:
        return x.resize(64).data.view(np.int64)
    extended = x.shift_signed(0).data
    return extended.view(np.int8 if x.width <= 8 else np.int64).astype(np.int64, copy=False)
