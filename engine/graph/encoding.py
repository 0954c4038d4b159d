"""Graphs, structures and inputs as plain data for msgpack, and back.

One form serves the file and the digest. The digest's leaves out the `notes`: lines, scopes, class
names and the order of dicts. Decoding trusts nothing, and raises ValueError, TypeError or
LookupError for data that no trace could have made.
"""

import math
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import numpy as np

from engine.graph.dtypes import NUMPY, Array, dtype_of
from engine.graph.inputs import Input
from engine.graph.ir import DType, Graph, Line, Node, TensorType
from engine.graph.nests import MAX_DEPTH, Kind, Structure, stand_in_class
from engine.graph.operations import MAX_LOOP_DEPTH, OPERATIONS, result_types
from engine.graph.type_rules import check_shape, require


def encode_graph(graph: Graph, notes: bool) -> Any:
    nodes = []
    for node in graph.nodes:
        attrs = {name: _encode_attr(node.attrs[name], notes) for name in sorted(node.attrs)}
        fields: list[Any] = [node.op, node.operands, node.results, attrs]
        if notes:
            file = "".join(c if c.isprintable() else "?" for c in PurePath(node.line.file).name)
            fields += [node.scope, file, node.line.number or 0]
        nodes.append(fields)
    return [graph.parameters, nodes, graph.results]


def decode_graph(data: Any, depth: int = 0) -> Graph:
    require(depth <= MAX_LOOP_DEPTH, "loops nest too deep")
    parameters, encoded_nodes, results = data
    parameters = tuple(map(_decode_type, parameters))
    types, nodes = list(parameters), []
    for op, operands, stored, attrs, scope, file, number in encoded_nodes:
        require(op in OPERATIONS, f"this release has no operation {op!r:.40}")
        require(_is_text(scope) and _is_text(file) and type(number) is int, "a note is malformed")
        require(type(attrs) is dict, "a node's attributes are malformed")
        attrs = {name: _decode_attr(value, depth) for name, value in attrs.items()}
        stored = tuple(map(_decode_type, stored))
        _check_numbers(operands, len(types))
        derived = result_types(op, [types[operand] for operand in operands], attrs, stored[0])
        require(derived == stored, f"the type of a {op} does not follow from its operands")
        nodes.append(Node(op, operands, derived, attrs, scope, Line(file, number)))
        types += derived
    _check_numbers(results, len(types))
    return Graph(parameters, tuple(nodes), results)


def encode_structure(structure: Structure, notes: bool) -> Any:
    children = structure.children.items() if notes else structure.ordered()
    name = structure.record_class.__name__ if notes and structure.record_class else ""
    parts = [[key, encode_structure(part, notes)] for key, part in children]
    return [structure.kind.value, structure.schema or name, parts]


def decode_structure(data: Any, depth: int = 0) -> Structure:
    require(depth <= MAX_DEPTH, "containers nest too deep")
    kind, name, parts = data
    kind = Kind(kind)
    children = {key: decode_structure(part, depth + 1) for key, part in parts}
    keys = tuple(children)
    require(len(keys) == len(parts) and {*map(type, keys)} <= {str, int}, "a key is malformed")
    if kind in (Kind.NAMEDTUPLE, Kind.DATACLASS):
        require(all(map(_is_text, (name, *keys))), "a record is malformed")
        return Structure(kind, children, stand_in_class(kind, name, keys))
    if kind == Kind.TABLE:
        require(all(map(_is_text, (name, *keys))), "a table is malformed")
        return Structure(kind, children, schema=name)
    if kind != Kind.DICT:
        count = len(keys) if kind in (Kind.LIST, Kind.TUPLE) else 0
        require(keys == tuple(range(count)), "a list is malformed")
    return Structure(kind, children)


def encode_input(spec: Input) -> Any:
    ranges = spec.range and [[_encode_bound(end) for end in pair] for pair in spec.range]
    return [spec.owner, spec.shape, spec.dtype_name, ranges, spec.missing]


def decode_input(data: Any) -> Input:
    owner, shape, dtype, ranges, missing = data
    if ranges is not None:
        ranges = [[int(end) if type(end) is str else end for end in pair] for pair in ranges]
    return Input(owner, shape, dtype if dtype == "float32" else DType(dtype), ranges, missing)


def encode_state(state: Mapping[int, Array]) -> Any:
    return [[at, _encode_array(state[at])] for at in sorted(state)]


def decode_state(data: Any) -> dict[int, Array]:
    state = {at: _decode_array(array) for at, array in data}
    require(len(state) == len(data) and {*map(type, state)} <= {int}, "its state is malformed")
    return state


def _encode_bound(bound: float) -> str | float:
    """Whole numbers go as text: msgpack's stop at 64 bits, and 10 must equal 10.0."""
    return str(int(bound)) if math.isfinite(bound) and bound == int(bound) else bound


def _encode_attr(value: Any, notes: bool) -> Any:
    if isinstance(value, Graph):
        return {"graph": encode_graph(value, notes)}
    if isinstance(value, np.ndarray):
        return {"array": _encode_array(value)}
    return value


def _encode_array(array: Array) -> Any:
    little_endian = array.astype(array.dtype.newbyteorder("<"), copy=False)
    return [(array.shape, dtype_of(array.dtype)), little_endian.tobytes()]


def _decode_attr(data: Any, depth: int) -> Any:
    if not isinstance(data, dict):
        require(type(data) in (int, bool, float, str, tuple), "an attribute is malformed")
        return data
    if "graph" in data:
        return decode_graph(data["graph"], depth + 1)
    return _decode_array(data["array"])


def _decode_array(data: Any) -> Array:
    encoded_type, content = data
    shape, dtype = _decode_type(encoded_type)
    require(
        dtype != DType.BOOLEAN or not bytes.translate(content, None, b"\0\1"), "a bit is no bit"
    )
    array = np.frombuffer(content, NUMPY[dtype].newbyteorder("<")).astype(NUMPY[dtype])
    array.flags.writeable = False
    return array.reshape(shape)


def _decode_type(data: Any) -> TensorType:
    shape, dtype = data
    require(type(shape) is tuple, "a shape is malformed")
    check_shape(shape)
    return TensorType(shape, DType(dtype))


def _check_numbers(values: Any, count: int) -> None:
    known = type(values) is tuple and all(type(v) is int and 0 <= v < count for v in values)
    require(known, "a value is used before it is made")


def _is_text(data: Any) -> bool:
    return type(data) is str and data.isprintable()
