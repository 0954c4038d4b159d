"""How a step meets its registers, whether it is being run or recorded."""

from collections.abc import Callable
from itertools import accumulate, pairwise
from math import prod

import numpy as np

from engine.compiler.schedule import Call
from engine.protocols.share import Share, Words, combine
from engine.ring.array import RingArray, RingLayout, concatenate

Register = Words | None


def part_by_part(function: Callable[..., RingArray], operands: list[Register]) -> Register:
    if None in operands:
        return None
    parts = [operand.parts for operand in operands if operand]
    if (most := max(map(len, parts), default=1)) == 1:
        return Share(function(*[only for (only,) in parts]))
    # A public factor has one part, which meets every part of the other operand.
    return Share(*map(function, *[p if p[1:] else p * most for p in parts]))


def flat_operands(step: Call, operands: list[Register]) -> list[Register]:
    """Give each operand one axis of elements, along which a batch's members follow in turn."""
    shapes = step.shapes
    if len(shapes) == 1:
        return [x and _flatten(x, len(shapes[0])) for x in operands]
    arity = len(operands) // len(shapes)
    members = [x and _flatten(x, len(shapes[at // arity])) for at, x in enumerate(operands)]
    return [_join(members[i::arity]) for i in range(arity)]


def shaped_results(step: Call, flat: Register) -> list[Register]:
    if len(step.shapes) == 1:
        return [flat and _reshape(flat, step.shapes[0] + step.item)]
    ends = pairwise(accumulate(map(prod, step.shapes), initial=0))
    return [
        flat and _reshape(flat[start:stop], shape + step.item)
        for (start, stop), shape in zip(ends, step.shapes, strict=True)
    ]


def room(layout: RingLayout, *rows: int) -> RingArray:
    """To be filled. `rows` are further axes in front."""
    dtype, shape = layout.storage
    return RingArray(np.empty(rows + shape, dtype), layout.width)


def _flatten(x: Words, axes: int) -> Words:
    shape = x.parts[0].shape
    return x if axes == 1 else _reshape(x, (prod(shape[:axes]), *shape[axes:]))


def _reshape(x: Words, shape: tuple[int, ...]) -> Words:
    return x if x.parts[0].shape == shape else x.map(lambda part: part.reshape(shape))


def _join(pieces: list[Register]) -> Register:
    if len(pieces) == 1 or pieces[0] is None:
        return pieces[0]
    return combine(concatenate, [piece for piece in pieces if piece])
