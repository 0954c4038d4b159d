"""A model's graph in plain Python: nodes in order, joined by the names of their values."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from engine.graph.dtypes import Array

Signature = tuple[tuple[int | None, ...], np.dtype[Any]]


@dataclass(eq=False)
class OnnxNode:
    op: str
    inputs: list[str]  # "" stands for an optional input that is left out
    outputs: list[str]
    attributes: dict[str, Any] = field(default_factory=dict)
    module: str = ""
    name: str = ""
    call: str = ""
    """The function of PyTorch's that it came from, if the exporter says."""

    @property
    def scope(self) -> str:
        return "/".join(filter(None, (self.module, self.name))) or self.op

    def __str__(self) -> str:
        return f"{self.scope} ({self.op})"


@dataclass
class Network:
    inputs: dict[str, Signature]
    outputs: list[str]
    nodes: list[OnnxNode]
    constants: dict[str, Array]
    weight_shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    literals: set[str] = field(default_factory=set)
    """The single numbers that were written in the model's source, and that training must leave."""
    has_double_weights: bool = False

    @property
    def is_single(self) -> bool:
        """Whether it is float32 or narrower: by its real inputs, or without any by its weights."""
        reals = [dtype for _, dtype in self.inputs.values() if dtype.kind == "f"]
        return np.dtype(np.float64) not in reals if reals else not self.has_double_weights

    def makers(self) -> dict[str, OnnxNode]:
        return {name: node for node in self.nodes for name in node.outputs if name}

    def readers(self) -> dict[str, list[OnnxNode]]:
        readers = defaultdict(list)
        for node in self.nodes:
            for name in node.inputs:
                readers[name].append(node)
        return readers

    def add_constant(self, wish: str, value: Array) -> str:
        name = self.unused_name(wish)
        self.constants[name] = value
        return name

    def unused_name(self, wish: str) -> str:
        taken = {*self.constants, *self.inputs, *self.makers(), *self.weight_shapes}
        while wish in taken:
            wish += "'"
        return wish

    def prune(self) -> None:
        """Drop the nodes and constants that no output needs, and the results that nothing reads."""
        needed, kept = set(self.outputs), []
        for node in reversed(self.nodes):
            if needed.intersection(node.outputs):
                node.outputs = [name if name in needed else "" for name in node.outputs]
                needed.update(filter(None, node.inputs))
                kept.append(node)
        self.nodes = kept[::-1]
        self.constants = {name: x for name, x in self.constants.items() if name in needed}

    def name_nodes(self) -> None:
        """Give each node a scope of its own. A module's only node goes by the module's name."""
        within = Counter(
            "/".join(levels[:n])
            for levels in (node.module.split("/") for node in self.nodes)
            for n in range(1, len(levels) + 1)
        )
        taken = set(within)
        for node in self.nodes:
            if node.module and within[node.module] == 1:
                node.name = ""
                continue
            stem, count = node.name or node.op, 0
            node.name = stem
            while node.scope in taken:
                count += 1
                node.name = f"{stem}_{count}"
            taken.add(node.scope)


def redirect(readers: Iterable[OnnxNode], old: str, new: str) -> None:
    for node in readers:
        node.inputs = [new if name == old else name for name in node.inputs]


def widened(x: Any) -> Array:
    """As float64, int64 or bool: a model is computed in these, whatever widths it names."""
    array = np.asarray(x)
    kind = "i" if "int" in array.dtype.name else array.dtype.kind  # int4 has no kind of numpy's
    return array.astype({"b": bool, "i": np.int64}.get(kind, np.float64), copy=False)


def to_single(x: Any) -> Any:
    """Plain reals with float32's digits, and anything else as it is."""
    if not isinstance(x, np.ndarray) or x.dtype != np.float64:
        return x
    with np.errstate(over="ignore"):
        return x.astype(np.float32).astype(np.float64)
