"""float32's rounding, for the arithmetic that prepares features and compares them.

A threshold is often the very value that a scaled feature took in training. Then the last bit of
the scaling decides the branch, and so it must be the bit that the model's runtime computes.
"""

import numpy as np

from engine.models.network import Network, OnnxNode
from engine.models.operators.elementwise import FLOAT
from engine.models.secrecy import data_dependent

_ARITHMETIC = {"Add", "Div", "Mul", "Scaler", "Sub"}
_MOVES = {"ArrayFeatureExtractor", "Cast", "Clip", "Concat", "Gather", "Identity", "Imputer"}
_MOVES |= {"Reshape", "Slice", "ToSingle"}
_COMPARISONS = {"Binarizer", "Equal", "Greater", "GreaterOrEqual", "LabelEncoder", "Less"}
_COMPARISONS |= {"LessOrEqual"}
_FORESTS = ("Forest", "ForestClassifier")


def is_single(name: str, network: Network) -> bool:
    """Whether the model's runtime holds this value, if it is real, in float32."""
    if network.is_single:
        return True
    maker = network.makers().get(name)
    return maker is not None and maker.op == "Cast" and maker.attributes["to"] == FLOAT


def round_features(network: Network) -> None:
    """Round each feature that is compared. A forest has that last rounding in its thresholds."""
    varying, features = data_dependent(network), set(network.inputs)
    decisive = {node.inputs[0] for node in network.nodes if node.op in _FORESTS}
    for node in list(network.nodes):
        for at, x in enumerate(node.inputs if _compares(node) else ()):
            if x in features and is_single(x, network):
                decisive.add(x)
                node.inputs[at] = name = network.unused_name(f"{x}:single")
                rounding = OnnxNode("ToSingle", [x], [name], {}, node.module, node.name)
                network.nodes.insert(network.nodes.index(node), rounding)
                features.add(name)
        if node.op in _ARITHMETIC | _MOVES and features & {*node.inputs}:
            features.update(varying.intersection(node.outputs))
    if network.is_single:
        _round_steps_to(decisive, network)


def _compares(node: OnnxNode) -> bool:
    if node.op == "Imputer":  # A whole number, or NaN, is the same in every format.
        return bool(np.nan_to_num(node.attributes.get("replaced_value_float", 0)) % 1)
    return node.op in _COMPARISONS


def _round_steps_to(features: set[str], network: Network) -> None:
    """Round the operands and results of the elementwise steps that lead to these values."""
    varying, wanted, steps = data_dependent(network), set(features), set()
    for node in reversed(network.nodes):
        if node.op in _ARITHMETIC | _MOVES and wanted & varying & {*node.outputs}:
            wanted.update(node.inputs)
            steps.add(node)
    nodes, rounded = list[OnnxNode](), set[str]()

    def add(like: OnnxNode, op: str, inputs: list[str], name: str = "") -> str:
        name = name or f"{like.outputs[0]}:single{len(nodes)}"
        nodes.append(OnnxNode(op, inputs, [name], {}, like.module, like.name))
        return name

    for node in network.nodes:
        if node not in steps or node.op not in _ARITHMETIC or node.attributes:
            nodes.append(node)
            continue
        given = [add(node, "ToSingle", [x]) if x in varying - rounded else x for x in node.inputs]
        if node.op == "Scaler":
            x, offset, scale = given
            given = [add(node, "ToSingle", [add(node, "Scaler", [x, offset, ""])]), "", scale]
        rounded.add(add(node, "ToSingle", [add(node, node.op, given)], node.outputs[0]))
    network.nodes = nodes
