"""How marks follow the data, apart from its arithmetic.

A mark is a bit for each element, as secret as the value that it came from. Whether a value carries
marks depends on the plan alone, so the messages say nothing of them.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import methodcaller
from typing import NamedTuple

import numpy as np

from engine.compiler.builder import Builder, Wire
from engine.compiler.folds import merged
from engine.compiler.number import Number
from engine.graph.ir import Line, Node, Shape
from engine.graph.operations import rearrangement
from engine.ring.array import RingArray


class Marked(NamedTuple):
    """An operand, with one kind of its marks."""

    wire: Wire
    shape: Shape
    mark: Wire | None


MarkRule = Callable[..., Wire | None]
"""Takes the `Flags`, the node and each operand as `Marked`, and gives the result's mark."""


def mover(node: Node) -> Callable[[Wire], Wire]:
    attrs = [v.tobytes() if isinstance(v, np.ndarray) else v for _, v in sorted(node.attrs.items())]
    shape = node.results[0].shape
    key = (node.op, shape, *attrs)

    def move(wire: Wire) -> Wire:
        moves, kind = wire.builder.moves, (key, wire.shape)
        if kind not in moves:
            moves[kind] = methodcaller("rearrange", rearrangement(node))
        return wire.map("move", moves[kind], key, shape)

    return move


class Flags:
    """Marks as bits."""

    width = 1

    def __init__(self, builder: Builder) -> None:
        self.builder = builder

    def raised(self, bit: Wire, line: Line) -> Wire:
        return bit

    def is_set(self, mark: Wire) -> Wire:
        return mark

    def merge(self, a: Wire, b: Wire) -> Wire:
        return a | b

    def either(self, *marks: Wire | None) -> Wire | None:
        present = [mark for mark in marks if mark is not None]
        return reduce(self.merge, present) if present else None

    def full(self, mark: Wire | None, shape: Shape) -> Wire:
        return (mark or self.builder.integer(0, self.width)).broadcast(shape)

    def any(self, mark: Wire | None, shape: Shape, axis: int) -> Wire | None:
        if mark is None or not shape[axis]:
            return None
        return merged(self.full(mark, shape), axis, self.merge)

    def follow(
        self, rule: MarkRule, node: Node, operands: Sequence[Number], marks: Sequence[Wire | None]
    ) -> Wire | None:
        """The mark of the node's result, from that of each operand."""
        if not any(marks):
            return None
        pairs = zip(operands, marks, strict=True)
        return rule(self, node, *(Marked(x.wire, x.shape, mark) for x, mark in pairs))


class Blame(Flags):
    """Fault marks under `clear`, where each can name the first line that went wrong.

    A mark is 0, or the complement of the line's position in `lines`. The greater is the earlier.
    """

    width = 64

    def __init__(self, builder: Builder) -> None:
        super().__init__(builder)
        self.lines: list[Line] = []

    def raised(self, bit: Wire, line: Line) -> Wire:
        self.lines.append(line)
        return self.builder.lift(bit, self.width) * -len(self.lines)

    def is_set(self, mark: Wire) -> Wire:
        return self.builder.sign(mark, self.width)

    def merge(self, a: Wire, b: Wire) -> Wire:
        def earlier(x: RingArray, y: RingArray) -> RingArray:
            return RingArray(np.maximum(x.data, y.data), self.width)

        return self.builder.combine("earlier", earlier, a, b)


def elementwise(flags: Flags, node: Node, *operands: Marked) -> Wire | None:
    return flags.either(*(x.mark for x in operands))


def moved(flags: Flags, node: Node, x: Marked) -> Wire:
    return mover(node)(flags.full(x.mark, x.shape))


def reduced(flags: Flags, node: Node, x: Marked) -> Wire | None:
    return flags.any(x.mark, x.shape, node.attrs["axis"])
