"""Compute each node on its part alone, and put the result back among zeros."""

from collections.abc import Hashable, Mapping, Sequence
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from engine.compiler.sparsity.demand import Part
from engine.compiler.sparsity.facts import REDUCTIONS, Facts
from engine.compiler.sparsity.patterns import Box, hull
from engine.graph.dtypes import NUMPY, Array
from engine.graph.ir import Graph, Node, Shape, TensorType
from engine.graph.operations import result_types
from engine.graph.pruning import prune


def rewritten(graph: Graph, facts: Sequence[Facts], parts: Mapping[int, Part]) -> Graph:
    writer, new = _Writer(graph), list(range(len(graph.parameters)))
    for node, results in graph.numbered():
        moved = node.reading(new[value] for value in node.operands)
        if results[0] in parts:
            new.append(writer.in_part(moved, parts[results[0]]))
        else:
            new += writer.append(moved)
        if (value := facts[results[0]].constant) is not None:
            writer.constants[new[-1]] = value
    results_now = tuple(new[value] for value in graph.results)
    return prune(Graph(graph.parameters, tuple(writer.nodes), results_now))


class _Writer:
    def __init__(self, graph: Graph) -> None:
        self.nodes: list[Node] = []
        self.constants: dict[int, Array] = {}
        self._types = list(graph.parameters)
        self._pieces: dict[Hashable, int] = {}
        """The parts of values that are at hand, so that a chain of operations stays small."""

    def append(self, node: Node) -> range:
        self.nodes.append(node)
        self._types += node.results
        return range(len(self._types) - len(node.results), len(self._types))

    def in_part(self, node: Node, part: Part) -> int:
        self._node, shape = node, node.results[0].shape
        if part.chooses:
            whole = self._emit("where", self._constant(part.kept), *node.operands)
            return self._emit("add", whole, self._marks()) if part.with_marks else whole
        if not part.kept.any():
            rest = self._marks() if part.with_marks else self._zeros(())
            return self._shaped("broadcast", rest, shape)
        if part.operands:
            whole, piece, key = self._in_box(part)
        else:
            whole, piece, key = self._scattered(part.kept)
        if part.with_marks and part.is_shorter:
            return self._emit("add", whole, self._marks())
        if part.with_marks:
            whole = self._emit("where", self._constant(part.kept), whole, self._marks())
        self._pieces[whole, key] = piece
        return whole

    def _in_box(self, part: Part) -> tuple[int, int, Hashable]:
        node, shape = self._node, self._node.results[0].shape
        operands, attrs = list(map(self._cut, node.operands, part.operands)), dict(node.attrs)
        if node.op == "convolve":
            attrs["groups"] = self._shape(operands[0])[1] // self._shape(operands[1])[1]
        whole = piece = self._emit(node.op, *operands, **attrs)
        box = hull(part.kept, shape)
        for axis, indices in box.items():
            whole = self._spread(whole, axis, indices, shape[axis])
        return whole, piece, _key(box)

    def _scattered(self, kept: Array) -> tuple[int, int, Hashable]:
        """The axes along which the pattern varies become one, from which elements are taken."""
        node, shape = self._node, self._node.results[0].shape
        varying = [axis for axis, length in enumerate(kept.shape) if length > 1]
        first, end = varying[0], varying[-1] + 1
        spanned = np.broadcast_to(kept.reshape(kept.shape[first:end]), shape[first:end])
        indices = np.flatnonzero(spanned)
        key = (shape, first, end, indices.tobytes())

        def piece_of(x: int) -> int:
            own = (1,) * (len(shape) - len(self._shape(x))) + self._shape(x)
            before, after = own[:first], own[end:]
            if prod(own[first:end]) == 1:
                return self._shaped("reshape", x, (*before, 1, *after)) if self._shape(x) else x
            x = self._shaped("broadcast", x, (*before, *spanned.shape, *after))
            x = self._shaped("reshape", x, (*before, spanned.size, *after))
            return self._cut(x, {first: indices})

        for x in node.operands:
            if (x, key) not in self._pieces:
                self._pieces[x, key] = piece_of(x)
        piece = self._emit(node.op, *(self._pieces[x, key] for x in node.operands), **node.attrs)
        whole = self._spread(piece, first, indices, spanned.size)
        return self._shaped("reshape", whole, shape), piece, key

    def _cut(self, x: int, box: Box) -> int:
        key = x, _key(box)
        if key not in self._pieces:
            for axis, indices in box.items():
                if x in self.constants:
                    x = self._constant(np.take(self.constants[x], indices, axis))
                else:
                    x = self._emit("take", x, axis=axis, indices=indices)
            self._pieces[key] = x
        return self._pieces[key]

    def _spread(self, x: int, axis: int, indices: Array, length: int) -> int:
        shape = self._shape(x)
        zeros = self._shaped("broadcast", self._zeros(()), (*shape[:axis], 1, *shape[axis + 1 :]))
        sources = np.full(length, len(indices))
        sources[indices] = np.arange(len(indices))
        padded = self._emit("concatenate", x, zeros, axis=axis)
        return self._emit("take", padded, axis=axis, indices=sources)

    def _marks(self) -> int:
        """Zeros with the marks that the node's result would have."""
        node, shape = self._node, self._node.results[0].shape
        blanks = [self._emit("multiply", x, self._zeros(())) for x in node.operands]
        if node.op == "windows":
            return self._emit("windows", *blanks, **node.attrs)
        if node.op in REDUCTIONS:
            return self._emit("sum", *blanks, axis=node.attrs["axis"])
        if node.op == "matmul":
            blanks = [self._total(x, len(shape) - 1 - at) for at, x in enumerate(blanks)]
        if node.op == "convolve":
            (x, w), groups = blanks, node.attrs["groups"]
            (batch, channels, *image), kernel = self._shape(x), self._shape(w)[2:]
            x = self._shaped("reshape", x, (batch, groups, channels // groups, *image))
            x = self._emit("sum", x, axis=2)
            x = self._emit("convolve", x, self._zeros((groups, 1, *kernel)), **node.attrs)
            x = self._cut(x, {1: np.arange(groups).repeat(shape[1] // groups)})
            w = self._shaped("reshape", w, (shape[1], prod(self._shape(w)[1:])))
            w = self._shaped("reshape", self._total(w, 1), (shape[1], *[1] * len(image)))
            blanks = [x, w]
        return reduce(lambda a, b: self._emit("add", a, b), blanks)

    def _total(self, x: int, axis: int) -> int:
        shape = self._shape(x)
        total = self._emit("sum", x, axis=axis)
        return self._shaped("reshape", total, (*shape[:axis], 1, *shape[axis + 1 :]))

    def _shape(self, x: int) -> Shape:
        return self._types[x].shape

    def _zeros(self, shape: Shape) -> int:
        return self._constant(np.zeros(shape, NUMPY[self._node.results[0].dtype]))

    def _constant(self, value: Array) -> int:
        number = self._emit("constant", value=value)
        self.constants[number] = value
        return number

    def _shaped(self, op: str, x: int, shape: Shape) -> int:
        if shape == self._shape(x):
            return x
        result = TensorType(shape, self._types[x].dtype)
        return self.append(Node(op, (x,), (result,), {}, self._node.scope, self._node.line))[0]

    def _emit(self, op: str, *operands: int, **attrs: Any) -> int:
        node, types = self._node, [self._types[x] for x in operands]
        results = result_types(op, types, attrs, node.results[0])
        return self.append(Node(op, operands, results, attrs, node.scope, node.line))[0]


def _key(box: Box) -> Hashable:
    return tuple((axis, box[axis].tobytes()) for axis in sorted(box))
