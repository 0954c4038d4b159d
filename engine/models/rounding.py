"""float32's rounding, for the arithmetic that prepares a forest's features.

A threshold is often the very value that a scaled feature took in training. Then the last bit of
the scaling decides the branch, and so it must be the bit that the model's runtime computes.
"""

from engine.models.network import Network, OnnxNode
from engine.models.secrecy import data_dependent

_ARITHMETIC = {"Add", "Div", "Mul", "Scaler", "Sub"}
_MOVES = {"ArrayFeatureExtractor", "Cast", "Clip", "Concat", "Gather", "Identity", "Imputer"}
_MOVES |= {"Reshape", "Slice"}


def round_steps_to(features: set[str], network: Network) -> None:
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
