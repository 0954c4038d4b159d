"""A model without its weights, as a file.

It is an ONNX file, so viewers open it. Its nodes are the folded ones, in a domain of our own whose
version is the format's. The weights are the graph's last inputs, with shapes and no values. The
file is built afresh from the network, so nothing else of the owner's file can come along.
"""

from typing import Any

import numpy as np

from engine.errors import InputError
from engine.models.extras import extra
from engine.models.network import Network, OnnxNode, widened
from engine.models.reading import OWN_DOMAIN, array_of, attributes_of, signature_of

_VERSION = 1
_WEIGHT, _LITERAL, _DOUBLE = "weight", "literal", "float64 weights"


def is_skeleton(proto: Any) -> bool:
    return any(opset.domain == OWN_DOMAIN for opset in proto.opset_import)


def encode_skeleton(network: Network) -> bytes:
    onnx = extra("onnx")
    make = onnx.helper
    inputs = [
        make.make_tensor_value_info(name, make.np_dtype_to_tensor_dtype(dtype), shape)
        for name, (shape, dtype) in network.inputs.items()
    ]
    for name, shape in network.weight_shapes.items():
        kind = _LITERAL if name in network.literals else _WEIGHT
        inputs.append(make.make_tensor_value_info(name, onnx.TensorProto.DOUBLE, shape, kind))
    nodes = [
        make.make_node(n.op, n.inputs, n.outputs, n.scope, domain=OWN_DOMAIN, **n.attributes)
        for n in network.nodes
    ]
    constants = [
        onnx.numpy_helper.from_array(np.asarray(x), n) for n, x in network.constants.items()
    ]
    outputs = [make.make_empty_tensor_value_info(name) for name in network.outputs]
    note = _DOUBLE if network.has_double_weights else None
    graph = make.make_graph(nodes, "skeleton", inputs, outputs, constants, note)
    opsets = [make.make_opsetid(OWN_DOMAIN, _VERSION)]
    return bytes(make.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString())


def decode_skeleton(proto: Any) -> Network:
    version = max(opset.version for opset in proto.opset_import if opset.domain == OWN_DOMAIN)
    if version != _VERSION:
        raise InputError(f"The skeleton has format {version}. Upgrade Hushring to read it.")
    graph = proto.graph
    weights = [x for x in graph.input if x.doc_string in (_WEIGHT, _LITERAL)]
    return Network(
        {x.name: signature_of(x) for x in graph.input if x.doc_string not in (_WEIGHT, _LITERAL)},
        [x.name for x in graph.output],
        [
            OnnxNode(n.op_type, [*n.input], [*n.output], attributes_of(n), name=n.name)
            for n in graph.node
        ],
        {tensor.name: widened(array_of(tensor)) for tensor in graph.initializer},
        {x.name: tuple(d.dim_value for d in x.type.tensor_type.shape.dim) for x in weights},
        {x.name for x in weights if x.doc_string == _LITERAL},
        graph.doc_string == _DOUBLE,
    )
