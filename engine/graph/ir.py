"""The graph: a static list of a few operations on typed tensors.

Values are numbered: a graph's parameters come first, then each node's results, in order.
A graph knows nothing of rings, shares or parties.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property, lru_cache
from typing import Any, Final, NamedTuple

import numpy as np

Shape = tuple[int, ...]


@lru_cache(maxsize=1024)
def broadcast_shapes(*shapes: Shape) -> Shape:
    """numpy's makes an array for each shape, which takes longer than emitting a step."""
    return np.broadcast_shapes(*shapes)


class DType(StrEnum):
    BOOLEAN = "boolean"
    INTEGER = "integer"
    REAL = "real"


class TensorType(NamedTuple):
    shape: Shape
    dtype: DType


class Line(NamedTuple):
    """The user's line that made a node."""

    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}" if self.number else self.file


@dataclass(slots=True)  # A frozen one takes four times as long to make.
class Node:
    op: Final[str]
    operands: Final[tuple[int, ...]]
    results: Final[tuple[TensorType, ...]]
    attrs: Final[Mapping[str, Any]] = field(default_factory=dict)
    scope: Final[str] = ""
    line: Final[Line] = Line("<unknown>", 0)  # noqa: RUF009

    def reading(self, operands: Iterable[int]) -> "Node":
        """The same node on other values."""
        return Node(self.op, tuple(operands), self.results, self.attrs, self.scope, self.line)


@dataclass(frozen=True)
class Graph:
    parameters: tuple[TensorType, ...]
    nodes: tuple[Node, ...]
    results: tuple[int, ...]

    def types(self) -> list[TensorType]:
        """The type of every value, by number."""
        return [*self.parameters, *(result for node in self.nodes for result in node.results)]

    def backwards(self) -> Iterator[tuple[Node, range]]:
        """Each node from the last, with the numbers of its results."""
        count = len(self.parameters) + sum(len(node.results) for node in self.nodes)
        for node in reversed(self.nodes):
            yield node, range(count - len(node.results), count)
            count -= len(node.results)

    def numbered(self) -> list[tuple[Node, range]]:
        """Likewise from the first."""
        return list(self.backwards())[::-1]

    @cached_property
    def spent(self) -> list[list[int]]:
        """For each node, the values that it is the last to read, and that are no results."""
        needed, spent = set(self.results), []
        for node in reversed(self.nodes):
            spent.append([value for value in set(node.operands) if value not in needed])
            needed.update(node.operands)
        return spent[::-1]

    def all_nodes(self) -> Iterator[Node]:
        """Also those in the bodies of loops."""
        for node in self.nodes:
            yield node
            if node.op == "scan":
                yield from node.attrs["body"].all_nodes()
