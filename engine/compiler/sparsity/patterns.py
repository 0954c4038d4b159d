"""A pattern says something of each element of a value, and has length 1 where it is uniform."""

from functools import reduce
from math import prod

import numpy as np

from engine.graph.dtypes import Array
from engine.graph.ir import Node, Shape

Box = dict[int, Array]
"""The indices that are kept, for each axis that loses some."""

MOST_ELEMENTS = 2**26
"""No pattern is followed through a larger value."""


def compact(pattern: Array, rank: int) -> Array:
    pattern = np.reshape(pattern, (1,) * (rank - np.ndim(pattern)) + np.shape(pattern))
    for axis in range(rank):
        first = pattern[(slice(None),) * axis + (slice(1),)]
        if pattern.shape[axis] > 1 and (pattern == first).all():
            pattern = first.copy()
    return pattern


def is_followed(node: Node) -> bool:
    return len(node.results) == 1 and 0 < prod(node.results[0].shape) <= MOST_ELEMENTS


def reshaped(pattern: Array, old: Shape, new: Shape) -> Array:
    if pattern.size == 1:
        return pattern.reshape((1,) * len(new))
    return np.broadcast_to(pattern, old).reshape(new)


def along(pattern: Array, axis: int, length: int) -> Array:
    """For each index of the axis, whether any element is set."""
    others = tuple(at for at in range(pattern.ndim) if at != axis)
    return np.broadcast_to(pattern.any(others), length)


def box_of(kept: dict[int, Array]) -> Box:
    return {axis: np.flatnonzero(each) for axis, each in kept.items() if not each.all()}


def hull(pattern: Array, shape: Shape) -> Box:
    return box_of({axis: along(pattern, axis, length) for axis, length in enumerate(shape)})


def inside(box: Box, shape: Shape) -> Array:
    sides = [np.ones((1,) * len(shape), bool)]
    for axis, indices in box.items():
        side = np.zeros(shape[axis], bool)
        side[indices] = True
        sides.append(side.reshape([-1 if at == axis else 1 for at in range(len(shape))]))
    return reduce(np.logical_and, sides)
