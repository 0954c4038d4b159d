"""Classical models, as scikit-learn exports them: their format, and the tables of their encoders.

They work in the data's own units, so a weight may be as small as a feature is large.
"""

from graphlib import TopologicalSorter
from typing import Any

import numpy as np

from engine.models.network import Network, OnnxNode, widened
from engine.models.operators.elementwise import INT64

ML_DOMAIN = "ai.onnx.ml"
_SKL2ONNX = "skl2onnx"
_IN_OLDER_SKELETONS = {"ArrayFeatureExtractor", "LinearClassifier", "LinearRegressor"}
_IN_OLDER_SKELETONS |= {"Normalizer", "Scaler", "ZipMap"}
_MATCHES_NAN = 4
"""The opset of ai.onnx.ml from which a key of NaN matches."""


def is_classical(proto: Any) -> bool:
    """A scaler and a perceptron may export to ordinary operators alone."""
    nodes = [*proto.graph.node, *(node for function in proto.functions for node in function.node)]
    return proto.producer_name == _SKL2ONNX or any(
        node.domain == ML_DOMAIN or node.op_type in _IN_OLDER_SKELETONS for node in nodes
    )


def declare_double(network: Network) -> None:
    """Only float64's format tells all float32 values apart, down to 1e-17."""
    network.has_double_weights = True
    for name, (shape, dtype) in network.inputs.items():
        network.inputs[name] = shape, np.dtype(float) if dtype.kind == "f" else dtype


def separate_constants(network: Network, proto: Any) -> None:
    """skl2onnx stores equal constants once, which would show. Each reader gets its own."""
    stored = {x.name for x in proto.graph.initializer} if proto.producer_name == _SKL2ONNX else ()
    for node in network.nodes:
        for at, name in enumerate(node.inputs):
            if name in stored:
                node.inputs[at] = f"{node.name or node.outputs[0]}.{at}"
                network.constants[node.inputs[at]] = network.constants[name]


def order_by_name(network: Network) -> None:
    """The exporter's order depends on which constants were equal."""
    makers, by_name = network.makers(), sorted(network.nodes, key=lambda node: node.outputs)
    earlier = {node: [makers[x] for x in node.inputs if x in makers] for node in by_name}
    network.nodes = [*TopologicalSorter(earlier).static_order()]
    network.constants = dict(sorted(network.constants.items()))


def hide_feature_subsets(network: Network) -> None:
    """Bagging draws features, and a selector learns them, though it looks like any other choice of
    columns. Indices that come from reals are weights."""
    for node in list(network.nodes):
        is_drawn = node.op == "Gather" and node.name.startswith("GatherBG")
        # A discretiser's `column` is each in turn, which tells nothing.
        is_chosen = node.op == "ArrayFeatureExtractor" and not node.outputs[0].startswith("column")
        if (is_drawn or is_chosen) and node.inputs[1] in network.constants:
            indices = network.constants[node.inputs[1]].astype(float)
            reals = network.add_constant(f"{node.name}.features", indices)
            node.inputs[1] = network.unused_name(reals)
            network.nodes.insert(0, OnnxNode("Cast", [reals], [node.inputs[1]], {"to": INT64}))


def settle_encoder(node: OnnxNode, opset: int) -> None:
    """Give a `LabelEncoder` its `defaults`, for an unknown value and for NaN, and no key of NaN."""
    given = node.attributes
    kind = "floats" if "values_floats" in given else "int64s"
    whole, real = given.pop("default_int64", -1), given.pop("default_float", 0.0)
    unknown = missing = real if kind == "floats" else whole
    keys = np.array(given.get("keys_floats", []))
    if (is_nan := np.isnan(keys)).any() and f"values_{kind}" in given:
        values = widened(given[f"values_{kind}"])
        missing = values[is_nan][0] if opset >= _MATCHES_NAN else unknown
        # The values of equal keys are summed, so a repeated key with 0 changes nothing.
        values[is_nan], keys[is_nan] = 0, np.r_[keys[~is_nan], 0][0]
        if is_nan.all():
            values[0] = unknown
        given["keys_floats"], given[f"values_{kind}"] = keys, values
    defaults = np.array([unknown, missing])
    if np.isnan(defaults).any():  # No weight is NaN.
        given["gives_nan"] = np.isnan(defaults).astype(int).tolist()
    given["defaults"] = np.nan_to_num(defaults)


def pad_encoder(node: OnnxNode, length: int, network: Network) -> None:
    """Lengthen a `LabelEncoder`'s table to a multiple of `length`, with repeated keys."""
    for at, name in enumerate(node.inputs[1:5], 1):
        if name:
            table = network.constants[name]
            mode: Any = "edge" if at <= 2 else "constant"
            network.constants[name] = np.pad(table, (0, -len(table) % length), mode)
