"""Matrix products. All become one `matmul` with equal batch axes.

A batch against one matrix is folded into a single large product. Broadcasting that matrix
instead would make the protocols mask and send it once for each member of the batch.
"""

import math
from typing import Any

import numpy as np

from engine.graph.dispatch import implements
from engine.graph.functions.arithmetic import multiply
from engine.graph.functions.shapes import broadcast_to, moveaxis, reshape
from engine.graph.ir import DType
from engine.graph.tracer import Tracer, emit, lift, promote


@implements(np.matmul)
def matmul(x: Any, y: Any) -> Tracer:
    x, y = promote(x, y)
    if not x.ndim or not y.ndim:
        raise ValueError("a scalar is no matrix. Multiply with *")
    if y.ndim <= 2 or x.ndim == 1:
        return dot(x, y)
    _check_lengths(x, y, y.ndim - 2)
    try:
        batch = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    except ValueError:
        raise ValueError(f"the batch axes of shapes {x.shape} and {y.shape} differ") from None
    shape = (*batch, x.shape[-2], y.shape[-1])
    if math.prod(y.shape[:-2]) == 1:
        return reshape(dot(x, reshape(y, y.shape[-2:])), shape)
    if math.prod(x.shape[:-2]) == 1:
        return reshape(moveaxis(dot(reshape(x, x.shape[-2:]), y), 0, -2), shape)
    return _product(broadcast_to(x, batch + x.shape[-2:]), broadcast_to(y, batch + y.shape[-2:]))


@implements(np.dot)
def dot(a: Any, b: Any) -> Tracer:
    a, b = promote(a, b)
    return _contract(a, b, max(b.ndim - 2, 0))


@implements(np.inner)
def inner(a: Any, b: Any) -> Tracer:
    a, b = promote(a, b)
    return _contract(a, b, b.ndim - 1)


@implements(np.outer)
def outer(a: Any, b: Any) -> Tracer:
    a, b = promote(a, b)
    return multiply(reshape(a, (a.size, 1)), reshape(b, (1, b.size)))


def _contract(x: Tracer, y: Tracer, axis: int) -> Tracer:
    """Sum products over the last axis of x and `axis` of y."""
    if not x.ndim or not y.ndim:
        return multiply(x, y)
    _check_lengths(x, y, axis)
    y = moveaxis(y, axis, 0)
    rows, length, columns = x.shape[:-1], x.shape[-1], y.shape[1:]
    left, right = reshape(x, (math.prod(rows), length)), reshape(y, (length, math.prod(columns)))
    return reshape(_product(left, right), rows + columns)


def _check_lengths(x: Tracer, y: Tracer, axis: int) -> None:
    if x.shape[-1] != y.shape[axis]:
        raise ValueError(
            f"shapes {x.shape} and {y.shape} do not fit: {x.shape[-1]} is not {y.shape[axis]}. "
            "One of them may need .T"
        )


def _product(x: Tracer, y: Tracer) -> Tracer:
    counts = emit("matmul", *promote(x, y, at_least=DType.INTEGER))
    return lift(counts, x.type.dtype)
