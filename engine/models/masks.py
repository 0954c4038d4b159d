"""Keep a boolean mask in sight, which folding would turn into secret reals.

Only public booleans and the numbers of the model's source make a mask. No weight's value is read,
so a mask of reals stays secret, and so does a weight that happens to be 0. Of a weight's mask,
only the whole channels, rows and columns that it removes come back. Other zeros save nothing.
"""

from collections.abc import Mapping

import numpy as np

from engine.graph.dtypes import Array
from engine.models.network import Network, OnnxNode, redirect
from engine.models.operators.elementwise import DOUBLE
from engine.models.registry import OPERATORS, evaluate
from engine.models.secrecy import data_dependent

_KEEP_VALUES = ("Cast", "CastLike", "Identity")
_MOVES = ("Expand", "Flatten", "Reshape", "Squeeze", "Transpose", "Unsqueeze")


class Masks:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._kept: dict[str, Array] = {}
        """For a constant, the public pattern outside which it is 0."""
        self._plain: set[str] = set()
        """Those of them that are 1 within it."""
        self._origins: Mapping[str, str] = {}

    def follow(self, node: OnnxNode, origins: Mapping[str, str]) -> None:
        """Take note of a node that was just folded."""
        self._origins, result, kept = origins, node.outputs[0], None
        if not (result and node.inputs):
            return
        constants, (first, *others) = self._network.constants, node.inputs
        patterns, is_plain = list(map(self._pattern, node.inputs)), False
        if node.op in _KEEP_VALUES:
            kept, is_plain = patterns[0], self._is_plain(first)
        elif node.op in _MOVES and patterns[0] is not None:
            values = {name: constants[name] for name in others if name} | {first: patterns[0]}
            kept, is_plain = evaluate(node, values)[result], self._is_plain(first)
        elif node.op == "Mul" and (known := [x for x in patterns if x is not None]):
            kept = known[0] & known[-1]
            is_plain = all(self._is_plain(x) or self._is_literal(x, 1) for x in node.inputs)
        elif node.op == "Sub" and self._is_literal(first, 1) and self._is_plain(others[0]):
            kept, is_plain = constants[others[0]] == 0, True
        elif node.op == "Where" and self._is_plain(first):
            if self._is_literal(others[1], 0):
                kept = constants[first] != 0
            elif self._is_literal(others[0], 0):
                kept = constants[first] == 0
        if kept is not None:
            self._kept[result] = np.broadcast_to(kept, constants[result].shape)
            self._plain.update([result] if is_plain else ())

    def scaled(self, old: str, new: str) -> None:
        if old in self._kept:
            self._kept[new] = self._kept[old]

    def restore(self) -> None:
        """Put each mask back into the graph, as a boolean constant."""
        network, readers = self._network, self._network.readers()
        for name, kept in self._kept.items():
            nodes, value = readers[name], network.constants.get(name)
            if value is None or value.dtype.kind != "f" or name in network.outputs:
                continue
            if name in self._plain and all(node.op == "Mul" for node in nodes):
                redirect(nodes, name, self._as_reals(name, kept, nodes[0]))
            elif all(_is_parameter(name, node) for node in nodes):
                if (slices := _whole_slices(kept)).all():
                    continue
                factor = self._as_reals(name, slices, nodes[0])
                redirect(nodes, name, self._put_before(nodes[0], "Mul", [name, factor]))
        secret = data_dependent(network, self._origins)
        for node in [node for node in network.nodes if node.op == "Where"]:
            for at in () if node.inputs[0] in secret else (1, 2):
                name = node.inputs[at]
                if self._is_literal(name, 0) and network.constants[name].dtype.kind == "f":
                    node.inputs[at] = self._as_reals(name, network.constants[name] != 0, node)
        network.prune()

    def _pattern(self, name: str) -> Array | None:
        value = self._network.constants.get(name)
        is_public = value is not None and value.dtype == bool and name not in self._origins
        return value if is_public else self._kept.get(name)

    def _is_plain(self, name: str) -> bool:
        if name in self._kept:
            return name in self._plain
        return self._pattern(name) is not None

    def _is_literal(self, name: str, number: int) -> bool:
        value = self._network.constants.get(name)
        is_written = name not in self._origins or self._origins[name] in self._network.literals
        return value is not None and is_written and bool((value == number).all())

    def _as_reals(self, name: str, kept: Array, reader: OnnxNode) -> str:
        mask = self._network.add_constant(f"{name}.kept", np.array(kept))
        return self._put_before(reader, "Cast", [mask], to=DOUBLE)

    def _put_before(self, reader: OnnxNode, op: str, inputs: list[str], **attributes: int) -> str:
        """Outside the reader's module, whose only node goes on by the module's name."""
        name, nodes = self._network.unused_name(inputs[0]), self._network.nodes
        nodes.insert(nodes.index(reader), OnnxNode(op, inputs, [name], attributes))
        return name


def _is_parameter(name: str, node: OnnxNode) -> bool:
    return all(at in OPERATORS[node.op].learned for at, x in enumerate(node.inputs) if x == name)


def _whole_slices(kept: Array) -> Array:
    """False on each slice that is removed whole, with length 1 on the axes that lose none."""
    found = np.ones((1,) * kept.ndim, bool)
    if not kept.any():
        return ~found
    for axis in range(kept.ndim):
        used = kept.any(tuple(at for at in range(kept.ndim) if at != axis), keepdims=True)
        found = found if used.all() else found & used
    return found
