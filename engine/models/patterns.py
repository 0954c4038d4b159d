"""Finding patterns of nodes in a network, and replacing them.

A pattern is a tuple of an operator and the patterns of its inputs, a number for a constant of that
value, or a name for any value, the same one wherever the name stands.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from engine.models.network import Network, OnnxNode, widened

Found = dict[str, str]


class Matcher:
    def __init__(self, network: Network) -> None:
        self.network, self.makers = network, network.makers()

    def first(self, patterns: Iterable[Any], name: str) -> Found | None:
        return next((found for each in patterns for found in self.matches(each, name, {})), None)

    def put_before(self, node: OnnxNode, op: str, inputs: list[str], **attributes: Any) -> str:
        """Add a node in the same module, and give its result."""
        name = self.network.unused_name(node.outputs[0])
        self.makers[name] = OnnxNode(op, inputs, [name], attributes, node.module)
        self.network.nodes.insert(self.network.nodes.index(node), self.makers[name])
        return name

    def scalar(self, name: str) -> float:
        maker = self.makers.get(name)
        x = self.network.constants.get(
            maker.inputs[0] if maker and maker.op == "CastLike" else name
        )
        return widened(x).item() if x is not None and x.size == 1 and x.ndim < 2 else math.nan

    def matches(self, pattern: Any, name: str, found: Found) -> Iterator[Found]:
        if isinstance(pattern, str):
            if found.get(pattern, name) == name:
                yield {**found, pattern: name}
        elif not isinstance(pattern, tuple):
            if math.isclose(self.scalar(name), pattern, rel_tol=1e-6):
                yield found
        elif (node := self.makers.get(name)) and node.op == pattern[0]:
            yield from self._all_match(pattern[1:], node.inputs, found)
            if node.op in ("Add", "Mul"):
                yield from self._all_match(pattern[1:], node.inputs[::-1], found)

    def _all_match(
        self, patterns: Sequence[Any], names: Sequence[str], found: Found
    ) -> Iterator[Found]:
        if not patterns:
            yield found
            return
        for more in self.matches(patterns[0], names[0], found):
            yield from self._all_match(patterns[1:], names[1:], more)


def become(node: OnnxNode, op: str, inputs: list[str], **attributes: Any) -> None:
    node.name = node.name.replace(node.op, op)
    node.op, node.inputs, node.attributes = op, inputs, attributes
