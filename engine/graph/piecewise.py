"""Work on rows that were stacked from several owners, done piece by piece.

Stacking two owners' rows would share them. So an elementwise step on a stack becomes a stack of
such steps, each of which one owner takes alone, and a sum becomes a sum of the owners' sums.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from math import prod
from typing import Any, NamedTuple

from engine.graph.inputs import PUBLIC, SHARED
from engine.graph.ir import Graph, Node, Shape, TensorType
from engine.graph.operations import Family, family, result_types
from engine.graph.pruning import prune

_MOST_PIECES = 16
"""Each piece has nodes of its own."""


class _Stack(NamedTuple):
    axis: int
    """Counted from the last, which is -1, as in broadcasting."""
    pieces: tuple[int, ...]


def piecewise(graph: Graph, owners: Sequence[str]) -> Graph:
    """The same function. `owners` has one for each parameter."""
    rewriting = _Rewriting(graph.parameters, owners)
    new = list(range(len(graph.parameters)))
    for node in graph.nodes:
        new += rewriting.take(node.reading(new[value] for value in node.operands))
    results = tuple(new[value] for value in graph.results)
    return prune(Graph(graph.parameters, tuple(rewriting.nodes), results))


class _Rewriting:
    def __init__(self, parameters: Sequence[TensorType], owners: Sequence[str]) -> None:
        self.nodes: list[Node] = []
        self._types, self._owners = list(parameters), list(owners)
        self._stacks: dict[int, _Stack] = {}

    def take(self, node: Node) -> Sequence[int]:
        stacks = [self._stacks[x] for x in node.operands if x in self._stacks]
        if node.op == "concatenate":
            return [
                self._stack(node, node.attrs["axis"] - len(node.results[0].shape), node.operands)
            ]
        if stacks and len(node.results) == 1 and (made := self._by_piece(node, stacks[0])):
            return made
        return self._append(node)

    def _by_piece(self, node: Node, stack: _Stack) -> list[int]:
        """Nothing, if the node does not work piece by piece."""
        before, after = self._types[node.operands[0]].shape, node.results[0].shape
        axis, sizes, kind = stack.axis, self._sizes(stack), family(node)
        if node.op == "conceal":
            return []
        if kind in (Family.ELEMENTWISE, Family.IDENTITY) or node.op == "broadcast":
            columns = [self._pieces_of(node, x, stack) for x in node.operands]
            if not all(columns) or after[axis] != sum(sizes):
                return []
        elif node.op == "reshape":
            fits = [
                n
                for n in range(-len(after), 0)
                if (after[n], prod(after[:n])) == (before[axis], prod(before[:axis]))
            ]
            if not fits:
                return []
            columns, axis = [stack.pieces], fits[0]
        elif node.op == "gather" and axis == -1 and self._owners[node.operands[0]] == PUBLIC:
            columns, axis = [node.operands[:1] * len(sizes), stack.pieces], -2
        elif node.op in ("sum", "max", "min"):
            columns, reduced = [stack.pieces], node.attrs["axis"] - len(before)
            if reduced == axis:
                parts = [self._add(node, node.op, [x], node.attrs) for x in stack.pieces]
                rows = [self._add(node, "reshape", [x], {}, (1, *after)) for x in parts]
                return [
                    self._add(
                        node, node.op, [self._stack(node, -len(before), rows, True)], {"axis": 0}
                    )
                ]
            axis += reduced > axis
        else:
            return []
        at = len(after) + axis
        pieces = [
            self._add(node, node.op, operands, node.attrs, (*after[:at], size, *after[at + 1 :]))
            for size, *operands in zip(sizes, *columns, strict=True)
        ]
        return [self._stack(node, axis, pieces)]

    def _pieces_of(self, node: Node, value: int, like: _Stack) -> Sequence[int]:
        """An operand that lines up with a stack, or is the same for all its rows."""
        own, shape, sizes = self._stacks.get(value), self._types[value].shape, self._sizes(like)
        if own:
            return own.pieces if (own.axis, self._sizes(own)) == (like.axis, sizes) else ()
        if self._owners[value] != PUBLIC:
            return ()
        if len(shape) < -like.axis or shape[like.axis] == 1:
            return (value,) * len(sizes)
        pieces = []
        for start, size in zip(accumulate(sizes, initial=0), sizes, strict=False):
            ranges = [(0, length, 1) for length in shape]
            ranges[like.axis] = start, size, 1
            pieces.append(self._add(node, "slice", [value], {"ranges": tuple(ranges)}))
        return pieces

    def _stack(self, node: Node, axis: int, parts: Sequence[int], is_last: bool = False) -> int:
        """It is noted if it has several owners' pieces, and none that is shared."""
        rank = len(self._types[parts[0]].shape)
        value = self._add(node, "concatenate", parts, {"axis": rank + axis})
        own = [self._stacks.get(x) for x in parts]
        pieces = [
            y
            for x, s in zip(parts, own, strict=True)
            for y in (s.pieces if s and s.axis == axis else [x])
        ]
        are_held = all(self._owners[x] != SHARED and prod(self._types[x].shape) for x in pieces)
        if (
            self._owners[value] == SHARED
            and are_held
            and len(pieces) <= _MOST_PIECES
            and not is_last
        ):
            self._stacks[value] = _Stack(axis, tuple(pieces))
        return value

    def _sizes(self, stack: _Stack) -> list[int]:
        return [self._types[piece].shape[stack.axis] for piece in stack.pieces]

    def _add(
        self, like: Node, op: str, operands: Sequence[int], attrs: Any, shape: Shape = ()
    ) -> int:
        to = TensorType(shape, like.results[0].dtype)
        results = result_types(op, [self._types[x] for x in operands], attrs, to)
        return self._append(
            replace(like, op=op, operands=tuple(operands), results=results, attrs=attrs)
        )[0]

    def _append(self, node: Node) -> range:
        owners = {self._owners[value] for value in node.operands} - {PUBLIC}
        is_secret = family(node) is Family.RANDOM and not node.attrs.get("public")
        is_shared = len(owners) > 1 or is_secret or node.op in ("conceal", "scan")
        self.nodes.append(node)
        self._types += node.results
        self._owners += [SHARED if is_shared else min(owners, default=PUBLIC)] * len(node.results)
        return range(len(self._types) - len(node.results), len(self._types))
