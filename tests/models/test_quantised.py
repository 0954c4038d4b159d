"""What onnxruntime.quantization writes, against onnxruntime."""

import numpy as np
import pytest

import engine

onnx = pytest.importorskip("onnx")

from onnxruntime import quantization  # noqa: E402

from tests.models.building import build, node, oracle  # noqa: E402


def perceptron(rng):
    nodes = [
        node("MatMul", "x w", "a"),
        node("Add", "a b", "c"),
        node("LeakyRelu", "c", "d", alpha=0.1),
        node("Sigmoid", "c", "e"),
        node("Mul", "d e", "f"),
        node("Where", "odd d e", "h"),
        node("Concat", "f h", "g", axis=1),
        node("Gemm", "g v shift", transB=1),
    ]
    shapes = {"w": (6, 5), "b": (5,), "v": (5, 10), "shift": (5,)}
    weights = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    return nodes, (4, 6), weights | {"odd": np.arange(5) % 2 == 1}


def convolutional(rng):
    nodes = [
        node("Conv", "x w b", "a", pads=[1] * 4),
        node("Relu", "a", "c"),
        node("MaxPool", "c", "d", kernel_shape=[2, 2], strides=[2, 2]),
        node("Conv", "d v", "e"),
        node("Pad", "e pads", "padded"),
        node("AveragePool", "padded", "f", kernel_shape=[3, 3]),
        node("GlobalAveragePool", "f", "g"),
        node("Flatten", "g", "h"),
        node("Softmax", "h"),
    ]
    shapes = {"w": (3, 2, 3, 3), "b": (3,), "v": (4, 3, 1, 1)}
    weights = {name: rng.normal(size=shape) / 3 for name, shape in shapes.items()}
    return nodes, (2, 2, 6, 6), weights | {"pads": np.array([0, 0, 1, 1] * 2)}


def recurrent(rng):
    nodes = [node("LSTM", "x w r b", hidden_size=3, direction="bidirectional", name="lstm")]
    shapes = {"w": (2, 12, 5), "r": (2, 12, 3), "b": (2, 24)}
    return nodes, (3, 2, 5), {name: rng.normal(size=shape) for name, shape in shapes.items()}


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, x):
        self.batches = iter([{"x": x}])

    def get_next(self):
        return next(self.batches, None)


def quantised(network, form, per_channel, folder, seed=0):
    rng = np.random.default_rng(seed)
    nodes, shape, weights = network(rng)
    x, path = rng.normal(size=shape).astype(np.float32), folder / "quantised.onnx"
    proto = build(nodes, {"x": x}, weights)
    proto.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    # With the full range onnxruntime's sums saturate on some processors.
    options = {"per_channel": per_channel, "reduce_range": True}
    if form == "dynamic":
        quantization.quantize_dynamic(proto, path, **options)
    else:
        options |= {"activation_type": quantization.QuantType.QUInt8}
        options |= {"extra_options": {"ForceQuantizeNoInputCheck": True}}
        form = quantization.QuantFormat.QOperator
        quantization.quantize_static(proto, path, Calibration(x), form, **options)
    return onnx.load(path), x


FORMS = [
    (perceptron, "dynamic", {"DynamicQuantizeLinear", "MatMulInteger"}),
    (
        perceptron,
        "static",
        {"QLinearMatMul", "QLinearAdd", "QLinearWhere", "QLinearConcat", "QGemm"},
    ),
    (convolutional, "dynamic", {"ConvInteger"}),
    (convolutional, "static", {"QLinearConv", "QLinearAveragePool", "QLinearSoftmax"}),
    (recurrent, "dynamic", {"DynamicQuantizeLSTM"}),
]


@pytest.mark.parametrize("secret", [False, pytest.param(True, marks=pytest.mark.long)])
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(("network", "form", "operators"), FORMS)
def test_forms(network, form, operators, per_channel, secret, tmp_path):
    proto, x = quantised(network, form, per_channel, tmp_path)
    assert operators <= {n.op_type for n in proto.graph.node}
    model = engine.from_onnx(proto)
    model.save_skeleton(tmp_path / "skeleton.onnx")
    skeleton = engine.from_onnx(tmp_path / "skeleton.onnx")
    found = (
        engine.simulate(skeleton, model.weights, x).value if secret else skeleton(model.weights, x)
    )
    np.testing.assert_allclose(found, oracle(proto, x)[0], atol=2e-5)


@pytest.mark.parametrize(("network", "form"), [each[:2] for each in FORMS])
def test_scales_and_zero_points_are_weights(network, form, tmp_path):
    for seed in (1, 2):
        proto, _ = quantised(network, form, False, tmp_path, seed)
        engine.from_onnx(proto).save_skeleton(tmp_path / str(seed))
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()
