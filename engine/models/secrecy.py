"""Which of a model's constants are weights.

Nothing in ONNX tells a learned scalar from a literal in the source, so we doubt in favour of
secrecy. After folding, a constant is a weight wherever it is stored, unless it is

- structural: it feeds, directly or through shape arithmetic, an input that shapes the computation,
  such as Reshape's shape or Slice's bounds, or it is an exponent such as 2 or 0.5;
- an index or a condition: int32, int64 or boolean, not computed from other kinds of number, and
  neither a layer's parameter nor a table that is read at a secret index;
- an epsilon: a positive number so small that it could vanish, which only keeps a divisor, a root
  or a logarithm away from 0; or
- a mask: at most -1e9, or at least 1e30, and no layer's parameter. No secret could hold it.
"""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from engine.graph.dtypes import Array
from engine.models.network import Network, OnnxNode, redirect, to_single, widened
from engine.models.operators.elementwise import BOOLEAN, DOUBLE, INT64, WHOLE
from engine.models.registry import OPERATORS

_TAKE_WHOLE_REALS = ("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLSTM")

_LARGEST_EPSILON = 2.0**-18
"""The last place of ring 64. A larger one does as well as a weight."""
_WANT_EPSILONS = {"Div": 1, "Sqrt": 0, "Log": 0, "Reciprocal": 0}
_TAKE_EPSILONS = {"Add": slice(2), "Max": slice(None), "Clip": slice(1, 2)}
_PASS_EPSILONS = {"Mul", "Min", "Expand", "Reshape", "Squeeze", "Unsqueeze", "Transpose"}


def data_dependent(network: Network, others: Iterable[str] = ()) -> set[str]:
    """The values that depend on the elements of an input or of `others`, and not just on shapes."""
    found = {*network.inputs, *others}
    for node in network.nodes:
        if found.intersection(_read(node)):
            found.update(filter(None, node.outputs))
    return found


def _read(node: OnnxNode) -> Iterator[str]:
    unread = OPERATORS[node.op].shape_only if node.op in OPERATORS else ()
    return (name for at, name in enumerate(node.inputs) if name and at not in unread)


def _structural(network: Network, others: Iterable[str] = ()) -> set[str]:
    found = set(others)
    for node in reversed(network.nodes):
        found.update(n for at, n in enumerate(node.inputs) if at in OPERATORS[node.op].structural)
        if found.intersection(filter(None, node.outputs)):
            found.update(_read(node))
        if node.op == "Pow" and node.inputs[1] in network.constants:
            exponent = widened(network.constants[node.inputs[1]])
            if exponent.size == 1 and (2 * exponent % 1 == 0).all():
                found.add(node.inputs[1])
    return found


def single_precision(network: Network) -> set[str]:
    """The values to round to float32, as the model does, since a shape or an index depends on them.

    A last bit decides there whether 10 * 0.7 makes 7 or 6. They come from shapes and constants.
    """
    wide = data_dependent(network, network.weight_shapes)
    found = _structural(network, [n.inputs[0] for n in network.nodes if _rounds(n, wide)])
    for name in found & network.constants.keys():
        value = network.constants[name]
        if value.dtype == np.float64 and not np.array_equal(value, to_single(value), True):
            wide.add(name)
    for node in network.nodes:
        if node.attributes["to"] == DOUBLE if node.op == "Cast" else wide & {*_read(node)}:
            wide.update(node.outputs)
    return found - wide


def _rounds(node: OnnxNode, secret: set[str]) -> bool:
    is_whole = node.op == "Cast" and node.attributes["to"] in WHOLE
    return (is_whole or node.op in ("Floor", "Ceil", "Round")) and node.inputs[0] not in secret


def _parameters(network: Network) -> set[str]:
    found: set[str] = set()
    secret = data_dependent(network)
    for node in network.nodes:
        found.update(n for at, n in enumerate(node.inputs) if at in OPERATORS[node.op].learned)
        if node.op in ("Gather", "GatherElements") and node.inputs[1] in secret:
            found.add(node.inputs[0])
    return found


def _epsilons(network: Network) -> set[str]:
    """As a weight one would be rounded to 0. Public, it counts as at least one last place."""
    guarded, taken, otherwise = set[str](), set[str](), set(network.outputs)
    for node in reversed(network.nodes):
        is_guarded = not guarded.isdisjoint(node.outputs)
        if is_guarded and node.op in (*_TAKE_EPSILONS, *_PASS_EPSILONS):
            guarded.update(filter(None, node.inputs))
        if node.op in _WANT_EPSILONS:
            guarded.add(node.inputs[_WANT_EPSILONS[node.op]])
        exponent = network.constants.get(node.inputs[1]) if node.op == "Pow" else None
        if exponent is not None and exponent.size == 1 and exponent.item() in (-1, -0.5, 0.5):
            guarded.add(node.inputs[0])
        takes = node.inputs[_TAKE_EPSILONS.get(node.op, slice(0))] if is_guarded else []
        taken.update(takes)
        otherwise.update(set(node.inputs).difference(takes))
    values = {
        n: widened(network.constants[n]) for n in network.constants.keys() & taken - otherwise
    }
    return {n for n, x in values.items() if x.size == 1 and 0 < x.item() < _LARGEST_EPSILON}


def has_epsilon(network: Network) -> bool:
    """Whether any public number is so small that it could vanish."""
    bounds = [node.attributes.get("min") or 0 for node in network.nodes if node.op == "Clip"]
    numbers = [x.item() for x in network.constants.values() if x.size == 1 and x.dtype.kind == "f"]
    return any(0 < x < _LARGEST_EPSILON for x in (*bounds, *numbers))


def take_weights(network: Network, origins: Mapping[str, str]) -> dict[str, Array]:
    """Move the weights out of the network, each named after the constant that it came from."""
    public = _structural(network) | _epsilons(network)
    parameters, readers = _parameters(network), network.readers()
    in_order = [*(name for node in network.nodes for name in node.inputs), *network.outputs]
    found = {n: network.constants[n] for n in in_order if n in network.constants}
    weights: dict[str, Array] = {}
    literals, network.literals = network.literals, set()
    for name, value in found.items():
        value = network.constants[name] = widened(value)
        is_real = value.dtype == np.float64
        if name in public or not (is_real or name in origins or name in parameters):
            continue
        is_mask = is_real and name not in parameters and (value <= -1e9) | (value >= 1e30)
        if np.any(is_mask) and np.all(is_mask | (value == 0)):
            continue

        key = origins.get(name, name)
        if key != name or np.any(is_mask) or not is_real:
            key = network.unused_name(key)
        del network.constants[name]
        if np.any(is_mask):
            mask = network.add_constant(f"{name}.mask", np.where(is_mask, value, 0.0))
            network.nodes.insert(0, OnnxNode("Add", [key, mask], [name]))
            value = np.where(is_mask, 0.0, value)
        elif not is_real and {r.op for r in readers[name]}.isdisjoint(_TAKE_WHOLE_REALS):
            to = BOOLEAN if value.dtype == bool else INT64
            network.nodes.insert(0, OnnxNode("Cast", [key], [name], {"to": to}))
        elif name in network.outputs:
            key = name
        else:
            redirect(readers[name], name, key)
        weights[key] = np.array(value, np.float64, order="C")
        network.weight_shapes[key] = value.shape
        if origins.get(name, name) in literals and name not in parameters:
            network.literals.add(key)
    return weights
