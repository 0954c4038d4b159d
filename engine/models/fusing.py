"""Recognising functions that exporters spell out in small steps."""

import math

from engine.models.fusing_norms import fuse_divisions, fuse_roots
from engine.models.network import Network, OnnxNode
from engine.models.operators.elementwise import INT64
from engine.models.patterns import Matcher, become

_CUBES = [("Pow", "x", 3), ("Mul", "x", ("Mul", "x", "x"))]
_TWICE_THE_GATE = [
    ("none", ("Add", 1, ("Erf", ("Div", "x", math.sqrt(2))))),
    ("none", ("Add", 1, ("Erf", ("Mul", "x", math.sqrt(0.5))))),
    *(
        ("tanh", ("Add", 1, ("Tanh", ("Mul", 0.7978845608, ("Add", "x", ("Mul", 0.044715, cube))))))
        for cube in _CUBES
    ),
]
_GELUS = [
    (approximate, ("Mul", a, ("Mul", b, c)))
    for approximate, gate in _TWICE_THE_GATE
    for a, b, c in (("x", 0.5, gate), (0.5, "x", gate), (gate, "x", 0.5))
]


def fuse(network: Network) -> None:
    fuser = _Fuser(network)
    by_last_step = {"Mul": fuser.gelu, "Where": fuser.guarded_softmax}
    for node in network.nodes:
        if node.op in by_last_step:
            by_last_step[node.op](node)
    fuse_roots(network)
    fuse_divisions(network)


def cast_levels(network: Network) -> None:
    """QuantizeLinear gives whole reals. Anything but DequantizeLinear gets them as integers."""
    readers = network.readers()
    for node in [node for node in network.nodes if node.op == "QuantizeLinear"]:
        name = node.outputs[0]
        if name in network.outputs or any(r.op != "DequantizeLinear" for r in readers[name]):
            node.outputs = [network.unused_name(name)]
            cast = OnnxNode("Cast", [*node.outputs], [name], {"to": INT64}, node.module)
            network.nodes.insert(network.nodes.index(node) + 1, cast)


class _Fuser(Matcher):
    def gelu(self, node: OnnxNode) -> None:
        for approximate, pattern in _GELUS:
            for found in self.matches(pattern, node.outputs[0], {}):
                become(node, "Gelu", [found["x"]], approximate=approximate)
                return

    def guarded_softmax(self, node: OnnxNode) -> None:
        """A wholly masked row gives NaN, which exporters turn to 0. On secrets it is a fault."""
        for found in self.matches(("Where", ("IsNaN", "p"), 0, "p"), node.outputs[0], {}):
            for sum in self.matches(("Softmax", ("Add", "scores", "mask")), found["p"], {}):
                product = self.makers.get(sum["scores"])
                is_last_axis = self.makers[found["p"]].attributes.get("axis") == -1
                if product and product.op == "MatMul" and is_last_axis:
                    node.name = self.makers[found["p"]].name
                    become(node, "MaskedSoftmax", [sum["scores"], sum["mask"]])
                    return
