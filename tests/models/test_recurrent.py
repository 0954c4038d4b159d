"""LSTM and GRU against onnxruntime and PyTorch."""

import numpy as np
import pytest

import engine

pytest.importorskip("onnx")

from tests.models.building import build, exported, node, oracle, plan_of

long = pytest.mark.long


def layer(op, steps=4, **attributes):
    """A node with every optional input, and the inputs that are no weights."""
    rng, ways = np.random.default_rng(0), 2 if attributes["direction"] == "bidirectional" else 1
    rows, states = (12, "h c") if op == "LSTM" else (9, "h")
    inputs = {"x": rng.normal(size=(steps, 3, 2)), "lengths": np.int32([steps, 2, 0])}
    inputs |= {name: rng.normal(size=(ways, 3, 3)) for name in states.split()}
    shapes = {"w": (rows, 2), "r": (rows, 3), "b": (2 * rows,), "p": (9,)}
    weights = {name: rng.normal(size=(ways, *shape)) for name, shape in shapes.items()}
    outputs = "y last memory" if op == "LSTM" else "y last"
    names = f"x w r b lengths {states}" + " p" * (op == "LSTM")
    proto = build(
        [node(op, names, outputs, hidden_size=3, **attributes)], inputs, weights, 17, outputs
    )
    for declared in proto.graph.input:
        for axis in declared.type.tensor_type.shape.dim:
            axis.Clear()
    return proto, list(inputs.values())


def hold(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("secret", [False, pytest.param(True, marks=long)])
@pytest.mark.parametrize(
    ("op", "direction", "attributes"),
    [
        ("LSTM", "forward", {"input_forget": 1}),
        ("LSTM", "reverse", {"activations": ["HardSigmoid", "Softsign", "Relu"],
                             "activation_alpha": [0.3], "activation_beta": [0.4]}),
        ("LSTM", "bidirectional", {"clip": 0.7}),
        ("GRU", "forward", {}),
        ("GRU", "reverse", {"clip": 0.7}),
        ("GRU", "bidirectional", {"linear_before_reset": 1, "clip": 1.5}),
    ],
)  # fmt: skip
def test_options(op, direction, attributes, secret, tmp_path):
    proto, inputs = layer(op, direction=direction, **attributes)
    model = engine.from_onnx(proto)
    model.save_skeleton(tmp_path / "skeleton.onnx")
    skeleton, given = engine.from_onnx(tmp_path / "skeleton.onnx"), (model.weights, *inputs)
    hold(
        engine.simulate(skeleton, *given).value if secret else skeleton(*given),
        oracle(proto, *inputs),
    )


@pytest.mark.parametrize("op", ["LSTM", "GRU"])
def test_the_batch_may_come_first(op):
    proto, inputs = layer(op, direction="bidirectional")
    model = engine.from_onnx(layer(op, direction="bidirectional", layout=1)[0])
    y, *last = model(model.weights, *(x.swapaxes(0, 1) if x.ndim > 1 else x for x in inputs))
    hold([y.transpose(1, 2, 0, 3), *(x.swapaxes(0, 1) for x in last)], oracle(proto, *inputs))


def test_the_plan_does_not_grow_with_the_sequence(tmp_path):
    sizes = []
    for steps in (4, 400):
        proto, inputs = layer("GRU", steps, direction="forward")
        plan_of(engine.from_onnx(proto), *inputs).save(tmp_path / str(steps))
        sizes.append((tmp_path / str(steps)).stat().st_size)
    assert sizes[1] - sizes[0] < 20 * 400  # the steps' numbers, which meet the lengths


@long
@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("op", ["LSTM", "GRU"])
def test_as_torch_exports_them(op, dynamo):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    module, x = (
        getattr(torch.nn, op)(2, 3, 2, batch_first=True, bidirectional=True),
        torch.randn(2, 4, 2),
    )
    model = engine.from_onnx(exported(module, (x,), **{"dynamo": True} if dynamo else {}))
    y, last = module(x)
    expected = [part.detach().numpy() for part in (y, *(last if op == "LSTM" else [last]))]
    hold(engine.simulate(model, model.weights, x.numpy()).value, expected)
