"""The operators on int8, spelled out: dequantise the operands, compute on reals, and quantise.

The owner then folds each matrix with its scale and its zero point, as in a model that was
exported in that form.
"""

from collections.abc import Callable, Mapping
from typing import Any

from engine.models.network import Network, OnnxNode
from engine.models.operators.elementwise import INT64, WHOLE

_BYTES = (2, 3)  # the codes of uint8 and int8


class _Spelling:
    """The nodes that stand for one."""

    def __init__(self, node: OnnxNode, types: Mapping[str, int]) -> None:
        self.node, self.types, self.nodes = node, types, list[OnnxNode]()
        self.attributes = dict(node.attributes)
        if not self.attributes.get("channels_last"):
            self.attributes.pop("channels_last", None)

    def inputs(self, count: int) -> list[str]:
        return self.node.inputs + [""] * (count - len(self.node.inputs))

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"{self.node.outputs[0]}:{len(self.nodes)}"
        node = OnnxNode(op, [*inputs], [name], attributes, self.node.module, self.node.name)
        self.nodes.append(node)
        return name

    def real(self, levels: str, scale: str, zero: str = "", axis: int = 1) -> str:
        return self.add("DequantizeLinear", levels, scale, zero, axis=axis)

    def quantise(self, x: str, scale: str, zero: str, like: str) -> None:
        dtype = self.types.get(zero or like, "unknown")
        self.add("QuantizeLinear", x, scale, zero, output_dtype=dtype)

    def elementwise(self, op: str, count: int) -> None:
        *given, scale, zero = self.inputs(3 * count + 2)
        self.quantise(self.add(op, *self.reals(given), **self.attributes), scale, zero, given[0])

    def reals(self, given: list[str]) -> list[str]:
        triples = zip(given[::3], given[1::3], given[2::3], strict=True)
        return [self.real(*triple) for triple in triples]

    def concat(self) -> None:
        scale, zero, *given = self.node.inputs
        joined = self.add("Concat", *self.reals(given), **self.attributes)
        self.quantise(joined, scale, zero, given[0])

    def where(self) -> None:
        condition, *given, scale, zero = self.inputs(9)
        self.quantise(self.add("Where", condition, *self.reals(given)), scale, zero, given[0])

    def matmul(self) -> None:
        a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = self.inputs(8)
        operands = self.real(a, a_scale, a_zero, -2), self.real(b, b_scale, b_zero, -1)
        self.quantise(self.add("MatMul", *operands), scale, zero, a)

    def conv(self) -> None:
        x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, bias = self.inputs(9)
        operands = self.real(x, x_scale, x_zero), self.real(w, w_scale, w_zero, 0)
        bias = bias and self.real(self.real(bias, x_scale), w_scale, axis=0)
        self.quantise(self.add("Conv", *operands, bias, **self.attributes), scale, zero, x)

    def gemm(self) -> None:
        a, a_scale, a_zero, b, b_scale, b_zero, bias, scale, zero = self.inputs(9)
        axis = 0 if self.attributes.get("transB") else 1
        operands = self.real(a, a_scale, a_zero), self.real(b, b_scale, b_zero, axis)
        bias = bias and self.real(self.real(bias, a_scale), b_scale, axis=-1)
        beta = self.attributes.get("alpha", 1.0)
        y = self.add("Gemm", *operands, bias, beta=beta, **self.attributes)
        if scale:
            self.quantise(y, scale, zero, a)

    def on_levels(self, op: str, axes: tuple[int, int]) -> None:
        a, b, a_zero, b_zero = self.inputs(4)
        operands = self.real(a, "", a_zero, axes[0]), self.real(b, "", b_zero, axes[1])
        self.add("Cast", self.add("Round", self.add(op, *operands, **self.attributes)), to=INT64)

    def pad(self) -> None:
        """Pad's value is public, and here it is a zero point."""
        x, pads, value, axes = self.inputs(4)
        padded = self.add("Pad", self.real(x, "", value), pads, "", axes, **self.attributes)
        self.add("Cast", self.add("Add", padded, self.real(value, "")), to=INT64)


def _elementwise(op: str, count: int) -> Callable[[_Spelling], None]:
    return lambda spelling: spelling.elementwise(op, count)


_UNARY = ("AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax")
SPELLED_OUT: dict[str, Callable[[_Spelling], None]] = {
    "ConvInteger": lambda spelling: spelling.on_levels("Conv", (1, 0)),
    "MatMulInteger": lambda spelling: spelling.on_levels("MatMul", (-2, -1)),
    "QGemm": _Spelling.gemm,
    "QLinearConcat": _Spelling.concat,
    "QLinearConv": _Spelling.conv,
    "QLinearMatMul": _Spelling.matmul,
    "QLinearWhere": _Spelling.where,
    **{f"QLinear{op}": _elementwise(op, 1) for op in _UNARY},
    **{f"QLinear{op}": _elementwise(op, 2) for op in ("Add", "Mul")},
}


def spell_out(node: OnnxNode, types: Mapping[str, int]) -> list[OnnxNode]:
    """The nodes that compute what this one does. Most stand for themselves."""
    spelling = _Spelling(node, types)
    if node.op in SPELLED_OUT:
        SPELLED_OUT[node.op](spelling)
    elif node.op == "Pad" and types.get(spelling.inputs(3)[2]) in _BYTES:
        spelling.pad()
    else:
        return [node]
    spelling.nodes[-1].outputs = node.outputs
    return spelling.nodes


def tidy_dynamic_levels(network: Network) -> None:
    """Keep the levels of dynamic quantisation as whole reals, and apply its scales one by one."""
    makers, readers = network.makers(), network.readers()

    def made_by(name: str, op: str) -> OnnxNode | None:
        return makers[name] if name in makers and makers[name].op == op else None

    def insert(at: OnnxNode, offset: int, op: str, inputs: list[str], name: str, **to: int) -> None:
        new = OnnxNode(op, inputs, [name], to, at.module, at.name)
        network.nodes.insert(network.nodes.index(at) + offset, new)

    for node in list(network.nodes):
        if node.op == "Cast" and node.attributes["to"] not in WHOLE:
            whole = made_by(node.inputs[0], "Cast")
            rounded = whole and made_by(whole.inputs[0], "Round")
            # Only `on_levels` gives such a name, and what it rounds is whole already.
            if whole and rounded and rounded.outputs[0].startswith(f"{whole.outputs[0]}:"):
                node.inputs = [*rounded.inputs]
        elif node.op == "Mul" and (scales := made_by(node.inputs[-1], "Mul")):
            # The product of two scales would keep few digits in fixed point.
            if made_by(scales.inputs[0], "DynamicQuantizeLinear"):
                name = f"{node.outputs[0]}:scaled"
                insert(node, 0, "Mul", [node.inputs[0], scales.inputs[0]], name)
                node.inputs = [name, scales.inputs[1]]
        elif node.op == "DynamicQuantizeLinear":
            for at, name in list(enumerate(node.outputs))[::2]:
                ops = {reader.op for reader in readers[name]} if name else set()
                if name in network.outputs or ops - {"DequantizeLinear"}:
                    node.outputs[at] = f"{name}:real"
                    insert(node, 1, "Cast", [node.outputs[at]], name, to=INT64)
