"""The work that the model's owner does once, in the clear: constants and batch norm."""

import numpy as np

from engine.models.masks import Masks
from engine.models.network import Network, OnnxNode, widened
from engine.models.operators.normalisation import batch_norm_terms
from engine.models.operators.reductions import BATCHED_GEMM
from engine.models.registry import OPERATORS, evaluate
from engine.models.secrecy import single_precision


def fold_constants(network: Network, masks: Masks) -> dict[str, str]:
    """Compute each node that has only constant inputs.

    The result says, for each constant that is real or was computed from a real, which that was.
    """
    constants, kept, single = network.constants, [], single_precision(network)
    origins = {name: name for name, x in constants.items() if _may_be_learned(x.dtype)}
    for node in network.nodes:
        if not all(name in constants for name in node.inputs if name):
            kept.append(node)
            continue
        if node.op == "Identity":  # Exporters write a weight that equals another in this way.
            results = {node.outputs[0]: constants[node.inputs[0]]}
        else:
            results = evaluate(node, {n: widened(constants[n]) for n in node.inputs if n}, single)
        constants.update(results)
        masks.follow(node, origins)
        unread = OPERATORS[node.op].shape_only
        sources = [n for at, n in enumerate(node.inputs) if n in origins and at not in unread]
        sources.sort(key=lambda name: origins[name] in network.literals)
        for name in results if sources else ():
            origins[name] = name if node.op == "Identity" else origins[sources[0]]
    network.nodes = kept
    network.prune()
    return origins


def _may_be_learned(dtype: np.dtype[np.generic]) -> bool:
    return dtype not in (np.int64, np.int32, np.bool_)


def fold_batch_norms(network: Network, origins: dict[str, str], masks: Masks) -> None:
    """Merge each batch norm into the layer before it, or else reduce it to a factor and a shift."""
    makers, readers, constants = network.makers(), network.readers(), network.constants
    for node in [node for node in network.nodes if node.op == "BatchNormalization"]:
        x, *parameters = node.inputs
        if not all(name in constants for name in parameters):
            continue
        scale, bias, mean, variance = (widened(constants[name]) for name in parameters)
        epsilon = node.attributes.get("epsilon", 1e-5)
        factor, shift = batch_norm_terms(scale, bias, mean, variance, epsilon)
        layer = makers.get(x)
        is_private = len(readers[x]) == 1 and x not in network.outputs
        if layer and is_private and _can_absorb(layer, network):
            _, w, b, *_ = *layer.inputs, ""
            if b:
                shift = shift + factor * layer.attributes.pop("beta", 1) * widened(constants[b])
            layer.attributes.pop("beta", None)
            if layer.op == "Conv" or layer.attributes.get("transB"):
                factor = factor.reshape(-1, *[1] * (constants[w].ndim - 1))
            folded = [(w, widened(constants[w]) * factor), (b or parameters[1], shift)]
            layer.outputs, makers[node.outputs[0]] = node.outputs, layer
            network.nodes.remove(node)
        else:
            layer, node.op, node.attributes = node, "ChannelAffine", {}
            folded = [(parameters[0], factor), (parameters[1], shift)]
        layer.inputs[1:] = [network.add_constant(name, value) for name, value in folded]
        for new, (old, _) in zip(layer.inputs[1:], folded, strict=True):
            origins[new] = origins.get(old, old)
        masks.scaled(folded[0][0], layer.inputs[1])
    network.prune()


def name_folded_layers(network: Network) -> None:
    """PyTorch's optimiser folds batch norms too, and leaves the layer in the norm's module.

    The weight still has the name of the layer's own.
    """
    for node in network.nodes:
        if node.op in ("Conv", "ConvTranspose", "Gemm") and "batch_norm" in node.call:
            module, _, name = "".join(node.inputs[1:2]).rpartition(".")
            if name.startswith("weight") and module.isprintable():
                node.module = "/".join(filter(None, module.split(".")))


def _can_absorb(layer: OnnxNode, network: Network) -> bool:
    parameters = filter(None, layer.inputs[1:])
    fits = layer.op == "Conv" or (layer.op == "Gemm" and layer.attributes["opset"] < BATCHED_GEMM)
    return fits and all(name in network.constants for name in parameters)
