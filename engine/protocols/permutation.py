"""Uniform permutations, each the order of a row of uniform 128-bit keys."""

import numpy as np
from numpy.typing import NDArray

from engine.ring.array import RingArray
from engine.ring.kernels import Array
from engine.ring.traced import in_python

KEY_WIDTH = 128
Positions = NDArray[np.intp]


def order_of(*keys: RingArray) -> Positions:
    """The stable order of each row, by unsigned keys of shape (rows, n). The last key leads."""
    words = [(key >> shift).resize(64).data for key in keys for shift in range(0, key.width, 64)]
    order: Positions = in_python(_order, words, np.intp, words[0].shape)
    return order


def permute(table: RingArray, order: Positions) -> RingArray:
    """Entry j of each row of the result, of shape (rows, n, columns), is its entry order[j]."""
    return RingArray(in_python(_take, [table.data, order], *table.layout.storage), table.width)


def _order(*words: Array) -> Positions:
    # One word nearly always decides for random keys, and sorts many times faster.
    order = np.argsort(words[-1], axis=-1)
    ranked = np.take_along_axis(words[-1], order, -1)
    return np.lexsort(words) if (ranked[:, 1:] == ranked[:, :-1]).any() else order


def _take(table: Array, order: Positions) -> Array:
    rows, length, columns = table.shape
    flat = (order + length * np.arange(rows)[:, None]).ravel()
    taken: Array = table.reshape(rows * length, columns).take(flat, axis=0)
    return taken.reshape(table.shape)
