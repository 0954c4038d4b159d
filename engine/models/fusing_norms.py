"""Recognising norms that are spelled out. Step by step, squares overflow and inverses vanish.

A root of squares becomes a `Deviation`, and a division of x by its own deviation a `Normalise`.
"""

from typing import Any

import numpy as np

from engine.models.network import Network, OnnxNode
from engine.models.patterns import Matcher, become

_LARGEST_EPSILON = 1.001e-3
"""A larger addend may have been learned, and must stay secret."""

_LARGEST_FLOOR = 1.001e-8
"""A norm that is held above this is as good as one that has its square added."""

_SQUARES = [("Pow", "x", 2), ("Mul", "x", "x")]
_UNBIASED = ("Div", ("Mul", "mean", "count"), "fewer")
_INVERSES = [("Reciprocal", "root"), ("Div", 1, "root")]
_FLOORED = [("Clip", "norm", "floor"), ("Max", "norm", "floor")]


def fuse_roots(network: Network) -> None:
    fuser = _Fuser(network)
    for node in [node for node in network.nodes if node.op in ("Sqrt", "Pow")]:
        power = 0.5 if node.op == "Sqrt" else fuser.scalar(node.inputs[1])
        if abs(power) == 0.5:
            fuser.root(node, inverted=power < 0)


def fuse_divisions(network: Network) -> None:
    """It reads no weight's value, so it gives the same for a skeleton as for its model."""
    fuser = _Fuser(network)
    by_step = {"Deviation": fuser.centring, "Mul": fuser.product, "Div": fuser.quotient}
    for node in [node for node in network.nodes if node.op in by_step]:
        by_step[node.op](node)
    network.prune()


class _Fuser(Matcher):
    def root(self, node: OnnxNode, inverted: bool) -> None:
        """The root of epsilon + Reshape(mean(x²) n / (n - 1)). Only the squares must be there."""
        name, epsilon, count = node.inputs[0], 0.0, []
        for found in self.matches(("Add", "rest", "epsilon"), name, {}):
            if 0 <= (addend := self.scalar(found["epsilon"])) <= _LARGEST_EPSILON:
                name, epsilon = found["rest"], float(np.float32(addend))
        if reshaped := self._made_by(name, "Reshape"):
            name = reshaped.inputs[0]
        for found in self.matches(_UNBIASED, name, {}):
            if self._counts_down(found["count"], found["fewer"]):
                name, count = found["mean"], [found["count"]]
        total = self._made_by(name, "ReduceMean", "ReduceSum")
        square = total and self.first(_SQUARES, total.inputs[0])
        if not (total and square and self._axes(total)):
            return
        op, inputs = "Deviation", [square["x"], *count]
        options: dict[str, Any] = {"axes": self._axes(total), "epsilon": epsilon}
        options |= {"mean": 0} if total.op == "ReduceSum" else {}
        options |= {} if _keeps_axes(total) else {"keepdims": 0}
        if reshaped:
            inputs = [self.put_before(node, op, inputs, **options), *reshaped.inputs[1:]]
            op, options = "Reshape", reshaped.attributes
        if inverted:
            op, inputs, options = "Reciprocal", [self.put_before(node, op, inputs, **options)], {}
        become(node, op, inputs, **options)

    def centring(self, node: OnnxNode) -> None:
        if not node.attributes.get("centred") and (x := self._uncentred(node.inputs[0], node)):
            node.inputs[0], node.attributes["centred"] = x, 1

    def product(self, node: OnnxNode) -> None:
        """x * (1 / root) becomes a quotient, and x * (scale / root) a quotient times the scale."""
        for x, factor in (node.inputs, node.inputs[::-1]):
            if (found := self.first(_INVERSES, factor)) and self._is_root(found["root"]):
                become(node, "Div", [x, found["root"]])
                self.quotient(node)
                return
            found = self.first([("Div", "scale", "root")], factor)
            if found and (root := self._deviation_of(x, found["root"])):
                normalised = self.put_before(node, "Normalise", [*root.inputs], **root.attributes)
                node.inputs = [normalised, found["scale"]]
                return

    def quotient(self, node: OnnxNode) -> None:
        x, divisor = node.inputs
        if root := self._deviation_of(x, divisor):
            become(node, "Normalise", [*root.inputs], **root.attributes)
            return
        # PyTorch's `normalize`: x over its Euclidean norm, held above a floor and expanded.
        expanded = self._made_by(divisor, "Expand")
        divisor = expanded.inputs[0] if expanded else divisor
        found = self.first(_FLOORED, divisor)
        if not found or any(self.makers[divisor].inputs[2:]):
            return
        norm, floor = self._made_by(found["norm"], "ReduceL2"), self.scalar(found["floor"])
        is_own = norm and norm.inputs[0] == x and _keeps_axes(norm) and self._axes(norm)
        if norm and is_own and 0 <= floor <= _LARGEST_FLOOR:
            options = {"axes": self._axes(norm), "epsilon": float(np.float32(floor**2)), "mean": 0}
            if expanded:
                normalised = self.put_before(node, "Normalise", [x], **options)
                become(node, "Expand", [normalised, expanded.inputs[1]])
            else:
                become(node, "Normalise", [x], **options)

    def _is_root(self, name: str) -> bool:
        reshaped = self._made_by(name, "Reshape")
        return bool(self._made_by(reshaped.inputs[0] if reshaped else name, "Deviation"))

    def _deviation_of(self, x: str, name: str) -> OnnxNode | None:
        root = self._made_by(name, "Deviation")
        if not (root and _keeps_axes(root)):
            return None
        own = self._uncentred(x, root) if root.attributes.get("centred") else x
        return root if own == root.inputs[0] else None

    def _uncentred(self, name: str, root: OnnxNode) -> str | None:
        """x, if the value is x minus its mean over the root's axes."""
        found = self.first([("Sub", "x", ("ReduceMean", "x"))], name)
        mean = found and self.makers[self.makers[name].inputs[1]]
        fits = mean and _keeps_axes(mean) and self._axes(mean) == self._axes(root)
        return found["x"] if found and fits else None

    def _counts_down(self, count: str, fewer: str) -> bool:
        """Whether these are a number of elements and one less."""
        of_shape = ("Cast", ("ReduceProd", ("Gather", ("Shape", "x"))))
        if self.first([of_shape], count):
            return any(self.matches(("Sub", "count", 1), fewer, {"count": count}))
        number = self.scalar(count)
        return number > 1 and number % 1 == 0 and self.scalar(fewer) == number - 1

    def _made_by(self, name: str, *ops: str) -> OnnxNode | None:
        node = self.makers.get(name)
        return node if node and node.op in ops else None

    def _axes(self, node: OnnxNode) -> list[int]:
        """Empty unless they are named, and by a constant."""
        named = node.attributes.get("axes", self.network.constants.get(node.inputs[-1], []))
        is_named = "axes" in node.attributes or len(node.inputs) > 1
        return [*map(int, np.ravel(named))] if is_named else []


def _keeps_axes(node: OnnxNode) -> bool:
    return bool(node.attributes.get("keepdims", 1))
