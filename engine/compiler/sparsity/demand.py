"""Backwards: how much of each element is wanted, and so which part of each node is computed.

A selection wants nothing of what it drops. A product with 0 still wants the marks.

Beyond its part a result holds zeros. Moves and sums may read them. Any other operation wants the
true operands of all that it computes, so that no stand-in can make it overflow.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from engine.compiler.lowering import RULES
from engine.compiler.sparsity.facts import REDUCTIONS, SUMS, Facts, passes_marks, zeros_of
from engine.compiler.sparsity.patterns import (
    Box,
    along,
    box_of,
    compact,
    hull,
    inside,
    is_followed,
    reshaped,
)
from engine.graph.dtypes import Array
from engine.graph.ir import DType, Graph, Node, Shape
from engine.graph.operations import Family, family

NOTHING, MARKS, VALUE = np.int8(0), np.int8(1), np.int8(2)


@dataclass
class Part:
    """What is computed of a node."""

    kept: Array
    """A pattern of the result."""
    operands: list[Box] = field(default_factory=list)
    """What it reads. Empty for scattered elements of an elementwise operation."""
    is_shorter: bool = False
    """Whether each of its sums has lost terms."""
    with_marks: bool = False
    """Whether the marks of what is left out are wanted."""
    chooses: bool = False
    """Whether it adds terms that never overlap, of which the first is `kept`. As a selection it
    is no wider than they are, and needs no check."""


def find_parts(graph: Graph, facts: Sequence[Facts]) -> dict[int, Part]:
    """By the number of the node's result. The other nodes are computed whole."""
    return _Demand(graph, facts).parts


class _Demand:
    def __init__(self, graph: Graph, facts: Sequence[Facts]) -> None:
        self.parts: dict[int, Part] = {}
        self._facts, self._types = facts, graph.types()
        self._summed, self._untruncated = _summed_products(graph, facts)
        wanted = {value: np.asarray(VALUE) for value in graph.results}
        for node, results in graph.backwards():
            level = wanted.pop(results[0], np.asarray(VALUE))
            found = self._of_operands(node, results[0], level) if is_followed(node) else None
            for at, value in enumerate(node.operands):
                asked = _folded(found[at], self._types[value].shape) if found else np.asarray(VALUE)
                wanted[value] = np.maximum(wanted.get(value, NOTHING), asked)

    def _of_operands(self, node: Node, result: int, level: Array) -> list[Array] | None:
        """None stands for all of each."""
        own, operands = self._facts[result], [self._facts[value] for value in node.operands]
        shape, shapes = node.results[0].shape, [self._types[x].shape for x in node.operands]
        if own.constant is not None or not operands or not all(map(all, shapes)):
            return None
        level = compact(level if own.marked else level & VALUE, len(shape))
        if not level.any():
            self.parts[result] = Part(level > NOTHING)
            return [np.asarray(NOTHING)] * len(operands)
        if node.op == "where" and (chosen := operands[0].constant) is not None:
            chosen = compact(chosen, len(shape))
            return [level, level * chosen, level * ~chosen]
        if any(x.huge for x in operands):
            return None
        if node.op == "reshape":
            return [reshaped(level, shape, shapes[0])]
        if node.op == "transpose":
            return [level.transpose(np.argsort(node.attrs["axes"]))]
        if self._is_free(node, result, operands):
            a, b = operands[0].zero, operands[-1].zero
            if node.op == "add" and a is not None and b is not None and (a | b).all():
                self.parts[result] = Part(~a, with_marks=own.marked, chooses=True)
            return _beside_zeros(node, operands, [level] * len(operands))

        kept = level > NOTHING
        if passes_marks(node, operands):
            kept = level == VALUE
            if own.zero is not None and not (result in self._summed and node.op == "multiply"):
                kept = kept & ~own.zero
        part = _part(node, compact(kept, len(shape)), operands, shapes)
        if part is None:
            return None
        if part.is_shorter or not part.kept.all():
            is_seen = part.is_shorter or bool(((level > NOTHING) & ~part.kept).any())
            part.with_marks = is_seen and (own.marked or not part.kept.any())
            self.parts[result] = part
        rest = MARKS if part.with_marks else NOTHING
        read = map(inside, part.operands, shapes) if part.operands else [part.kept] * len(shapes)
        return _beside_zeros(node, operands, [np.where(each, VALUE, rest) for each in read])

    def _is_free(self, node: Node, result: int, operands: list[Facts]) -> bool:
        if node.op == "multiply":
            return _selects(operands)
        if node.op == "cast":
            return self._types[node.operands[0]].dtype is not DType.BOOLEAN
        is_plain_sum = node.op in SUMS and result not in self._untruncated
        return is_plain_sum or node.op == "broadcast" or family(node) is Family.IDENTITY


def _selects(factors: list[Facts]) -> bool:
    constants = [x.constant for x in factors if x.constant is not None]
    return any(((x == 0) | (x == 1)).all() for x in constants)


def _summed_products(graph: Graph, facts: Sequence[Facts]) -> tuple[set[int], set[int]]:
    """The values that only a sum reads, and the products and their sums.

    These share one truncation, and so must be cut to the same part.
    """
    reads = Counter(value for node in graph.nodes for value in node.operands)
    reads.update(graph.results)
    summed, untruncated = set[int](), set[int]()
    for node, results in graph.numbered():
        alone = {x for x in node.operands if reads[x] == 1 and RULES[node.op][0].sums}
        summed |= alone
        rounds = node.op == "multiply" and not _selects([facts[x] for x in node.operands])
        if rounds or (node.op in SUMS and alone & untruncated):
            untruncated.add(results[0])
    return summed, untruncated


def _folded(level: Array, shape: Shape) -> Array:
    """The most that is wanted of each element of an operand that was broadcast."""
    level = np.asarray(level.max(tuple(range(level.ndim - len(shape)))))
    single = tuple(axis for axis in range(-level.ndim, 0) if shape[axis] == 1)
    return np.asarray(level.max(single, keepdims=True))


def _beside_zeros(node: Node, operands: list[Facts], levels: list[Array]) -> list[Array]:
    """Only the marks are wanted of what meets a constant 0 in a product."""
    for at, other in enumerate(operands[::-1] if node.op == "multiply" else ()):
        if other.constant is not None and other.zero is not None:
            levels[at] = np.minimum(levels[at], np.where(other.zero, MARKS, VALUE))
    return levels


def _part(node: Node, kept: Array, operands: list[Facts], shapes: list[Shape]) -> Part | None:
    """The least that the operation can compute to give what is kept, or None for all."""
    shape, box = node.results[0].shape, hull(kept, node.results[0].shape)
    if family(node) is Family.ELEMENTWISE or node.op == "cast":
        if not (inside(box, shape) == kept).all():
            return Part(kept)
        return Part(kept, [_aligned(box, len(shape), each) for each in shapes])
    if node.op in REDUCTIONS:
        axis = node.attrs["axis"]
        return Part(inside(box, shape), [{at + (at >= axis): x for at, x in box.items()}])
    if node.op == "windows":
        box = {at: x for at, x in box.items() if at < len(shapes[0]) - len(node.attrs["strides"])}
        return Part(inside(box, shape), [box])
    if node.op not in ("matmul", "convolve"):
        return None
    x, y = (~zeros_of(*each) for each in zip(operands, shapes, strict=True))
    if not kept.any():
        return Part(kept)
    if node.op == "convolve":
        return _of_convolution(node, box, kept, x, y, shapes)
    rows, columns, length = len(shape) - 2, len(shape) - 1, shapes[0][-1]
    terms = along(x, columns, length) & along(y, rows, length)
    left = {at: each for at, each in box.items() if at != columns} | box_of({columns: terms})
    right = {at: each for at, each in box.items() if at != rows} | box_of({rows: terms})
    return Part(inside(box, shape) & terms.any(), [left, right], not terms.all())


def _aligned(box: Box, rank: int, shape: Shape) -> Box:
    lacking = rank - len(shape)
    return {at - lacking: x for at, x in box.items() if at >= lacking and shape[at - lacking] > 1}


def _of_convolution(
    node: Node, box: Box, kept: Array, x: Array, w: Array, shapes: list[Shape]
) -> Part:
    """It loses images, filters and channels. With several groups it loses only whole ones."""
    shape, groups, channels = node.results[0].shape, node.attrs["groups"], shapes[1][1]
    images, filters = {at: each for at, each in box.items() if at == 0}, along(kept, 1, shape[1])
    if groups > 1:
        live = filters.reshape(groups, -1).any(1)
        filters, read = live.repeat(shape[1] // groups), live.repeat(channels)
        terms = np.ones(channels, bool)
    else:
        read = terms = along(x, 1, channels) & along(w, 1, channels)
    operands = [images | box_of({1: read}), box_of({0: filters, 1: terms})]
    kept = inside(images | box_of({1: filters}), shape) & terms.any()
    return Part(kept, operands, not terms.all())
