"""Tidy what PyTorch exports without its optimiser. Nothing here reads a weight's value."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np

from engine.models.extras import extra


def translations() -> dict[Any, Any]:
    """Where the exporter's own spelling would overflow, or would make weights of public numbers."""
    aten, op = extra("torch").ops.aten, extra("onnxscript").opset20

    def variance(  # The exporter reads the annotations, and takes those of numbers as attributes.
        x: Any, dim: Sequence[int] = (), correction: float = 1.0, keepdim: bool = False
    ) -> Any:
        axes = op.Constant(value_ints=list(dim or range(len(x.shape))))
        centred = op.Sub(x, op.ReduceMean(x, axes))
        mean = op.ReduceMean(op.Mul(centred, centred), axes, keepdims=int(keepdim))
        if correction == 0:
            return mean
        count = op.Cast(op.ReduceProd(op.Gather(op.Shape(x), axes), keepdims=0), to=x.dtype)
        lost = op.CastLike(op.Constant(value_float=float(correction or 1)), x)
        return op.Div(op.Mul(mean, count), op.Sub(count, lost))

    def stretch(
        x: Any, size: Sequence[int] = (), align_corners: bool = False, scales: Sequence[float] = ()
    ) -> Any:
        factors = None if size else op.Constant(value_floats=list(scales))
        sizes = op.Constant(value_ints=list(size)) if size else None
        how = "align_corners" if align_corners else "half_pixel"
        options = {"axes": [2], "mode": "linear", "coordinate_transformation_mode": how}
        return op.Resize(x, None, factors, sizes, **options)

    return {aten.var.correction: variance, aten.upsample_linear1d.vec: stretch}


def tidied(exported: Any) -> Any:
    """The ModelProto of an `ONNXProgram`, without sequences and steps that change nothing."""
    import_module("onnxscript.optimizer").fold_constants(
        exported.model, onnx_shape_inference=True, should_fold=_is_shape_arithmetic
    )
    proto = exported.model_proto
    _drop_absent_biases(proto.graph)
    _lay_out_parameters(proto.graph)
    for node in proto.graph.node:
        node.name = ""  # Its scope then goes by its operator, as `Relu` and not `node_relu_7`.
        if node.op_type == "Resize":
            node.attribute.append(extra("onnx").helper.make_attribute("like_torch", 1))
    return proto


def _is_shape_arithmetic(node: Any) -> bool:
    """Whether it gives integers or booleans from the exporter's own numbers alone."""
    given = [x for x in node.inputs if x is not None]
    is_own = any("pkg.torch.onnx.original_node_name" in x.metadata_props for x in given)
    judged = node.outputs if node.op_type == "Cast" else [*given, *node.outputs]
    is_whole = all(x.dtype and x.dtype.numpy().kind in "biu" for x in judged)
    return is_whole and not is_own


def _drop_absent_biases(graph: Any) -> None:
    """The exporter spells out zeros for a layer without a bias. They must not become weights."""
    to_array = import_module("onnx.numpy_helper").to_array
    zeros: set[str] = set()
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name in ("value", "value_float"):
            value = node.attribute[0]
            if not np.any(to_array(value.t) if value.name == "value" else value.f):
                zeros.update(node.output)
        elif node.op_type in ("Cast", "CastLike", "Expand", "Identity") and node.input[0] in zeros:
            zeros.update(node.output)
        elif node.op_type in ("Conv", "ConvTranspose") and zeros.intersection(node.input[2:]):
            del node.input[2:]


def _lay_out_parameters(graph: Any) -> None:
    """Stored Secrets hold a matrix without a bias transposed, and slopes without a batch axis."""
    make_node, nodes = extra("onnx").helper.make_node, []
    reshaped = {node.output[0] for node in graph.node if node.op_type == "Reshape"}
    for node in graph.node:
        name, changed = f"{node.output[0]}.parameter", {a.name: a for a in node.attribute}
        is_linear = node.op_type == "Gemm" and "transB" in changed and changed["transB"].i
        if is_linear and not any(node.input[2:]):
            nodes.append(make_node("Transpose", [node.input[1]], [name]))
            node.op_type, node.input[:] = "MatMul", [node.input[0], name]
            del node.attribute[:]
        elif node.op_type == "PRelu" and node.input[1] in reshaped:
            nodes.append(make_node("Constant", [], [f"{name}.axis"], value_ints=[0]))
            nodes.append(make_node("Squeeze", [node.input[1], f"{name}.axis"], [name]))
            node.input[1] = name
        nodes.append(node)
    del graph.node[:]
    graph.node.extend(nodes)
