"""Small ONNX models for tests, and the oracles to hold them against."""

import io
import warnings

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import engine


def node(op, inputs, outputs="y", **attributes):
    return helper.make_node(op, inputs.split(), outputs.split(), **attributes)


def constant(name, value):
    return node("Constant", "", name, value=numpy_helper.from_array(narrow(value)))


def narrow(value):
    array = np.asarray(value)
    return array.astype(np.float32) if array.dtype == np.float64 else array


def build(nodes, inputs, constants=(), opset=17, outputs="y"):
    """`inputs` maps names to examples, whose first axis becomes dynamic."""
    declared = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(narrow(x).dtype), ["batch", *x.shape[1:]]
        )
        for name, x in inputs.items()
    ]
    tensors = [numpy_helper.from_array(narrow(x), name) for name, x in dict(constants).items()]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs.split()]
    graph = helper.make_graph(nodes, "test", declared, results, tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def oracle(proto, *inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    names = [x.name for x in session.get_inputs()]
    return session.run(None, dict(zip(names, map(narrow, inputs), strict=True)))


def exported(module, example, **options):
    import torch

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if options.get("dynamo"):
            return torch.onnx.export(module.eval(), example, verbose=False, **options).model_proto
        file = io.BytesIO()
        torch.onnx.export(module.eval(), example, file, dynamo=False, **options)
        return onnx.load_from_string(file.getvalue())


def plan_of(model, *inputs):
    weights = {name: engine.Input("alice", shape) for name, shape in model.weight_shapes.items()}
    others = {
        name: engine.Input("bob", x.shape, x.dtype)
        for name, x in zip(model.inputs, inputs, strict=True)
    }
    return engine.trace(model, {"weights": weights, **others}, "bob")


def operators_in(model):
    return [node.op for node in model._network.nodes]
