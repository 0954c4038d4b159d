"""What the operations that numpy lacks mean, on plain arrays."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from engine.errors import RangeError
from engine.graph.dtypes import Array

_erfc = np.vectorize(math.erfc, otypes=[float])


def sigmoid(x: Array) -> Any:
    small = np.exp(-abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


def softmax(x: Array, axis: int) -> Any:
    weights = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return weights / weights.sum(axis, keepdims=True)


def sort(*operands: Array, keys: int) -> list[Array]:
    """The other operands, each row in the stable order of the keys, of which the first leads."""
    order = np.lexsort(operands[:keys][::-1])
    return [np.take_along_axis(x, order, -1) for x in operands[keys:]]


def gather(table: Array, index: Array) -> Any:
    """table[b, index[b, j], :]. A negative index counts from the end."""
    if ((index < -table.shape[1]) | (index >= table.shape[1])).any():
        raise RangeError(f"An index is out of bounds for an axis of length {table.shape[1]}.")
    return table[np.arange(len(table))[:, None], index]


GELUS: dict[bool, Callable[[Array], Any]] = {
    False: lambda x: x * _erfc(-x / math.sqrt(2)) / 2,
    True: lambda x: x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)),
}
ROUNDINGS = {"floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "even": np.rint}
GATES = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
