"""Folding, fusing, old opsets, and the files and calls that must be refused."""

import pickle
import sys

import numpy as np
import pytest

import engine

onnx = pytest.importorskip("onnx")

from tests.models.building import build, node, operators_in, oracle, plan_of  # noqa: E402

X = np.linspace(-2, 2, 24).reshape(2, 3, 4)


def checked(proto, *inputs):
    model = engine.from_onnx(proto)
    found = engine.simulate(model, model.weights, *inputs, protocol="clear").value
    np.testing.assert_allclose(found, oracle(proto, *inputs)[0], atol=1e-5)
    return model


def linear():
    return build([node("MatMul", "x w")], {"x": X}, {"w": np.arange(8.0).reshape(4, 2)})


def test_shape_arithmetic_is_no_weight():
    nodes = [
        node("Shape", "x", "shape"),
        node("Gather", "shape first", "batch"),
        node("Concat", "batch rest", "flat", axis=0),
        node("Reshape", "x flat"),
    ]
    assert checked(build(nodes, {"x": X}, {"first": [0], "rest": [-1]}), X).weights == {}


@pytest.mark.parametrize(
    ("opset", "step"),
    [
        (7, node("Upsample", "x", scales=[1.0, 1.0, 2.0])),
        (9, node("Slice", "x", starts=[1], ends=[3], axes=[2])),
        (9, node("Pad", "x", pads=[0, 0, 1, 0, 1, 0], value=1.5)),
        (9, node("Clip", "x", min=0.0, max=1.0)),
        (11, node("Softmax", "x")),
        (11, node("Unsqueeze", "x", axes=[0, -1])),
        (11, node("Split", "x", "y z", axis=1, split=[2, 1])),
        (11, node("ReduceSum", "x", axes=[1], keepdims=0)),
    ],
)
def test_old_opsets(opset, step):
    checked(build([step], {"x": X}, opset=opset), X)


def test_batch_norm_does_not_change_a_layer_that_others_read(rng):
    constants = {"w": rng.normal(size=(3, 3, 1)), **{n: rng.uniform(1, 2, 3) for n in "sbmv"}}
    nodes = [
        node("Conv", "x w", "c"),
        node("BatchNormalization", "c s b m v", "n"),
        node("Conv", "n w", "d"),
        node("BatchNormalization", "d s b m v", "o"),
        node("Add", "o c"),
    ]
    model = checked(build(nodes, {"x": X}, constants), X)
    assert operators_in(model) == ["Conv", "ChannelAffine", "Conv", "Add"]


@pytest.mark.parametrize(("half", "fused"), [(0.5, True), (0.6, False)])
def test_gelu_is_recognised_only_where_it_is_one(half, fused):
    nodes = [
        node("Div", "x root", "a"),
        node("Erf", "a", "b"),
        node("Add", "b one", "c"),
        node("Mul", "half x", "d"),
        node("Mul", "c d"),
    ]
    model = checked(build(nodes, {"x": X}, {"root": 2**0.5, "one": 1.0, "half": half}), X)
    assert (operators_in(model) == ["Gelu"]) == fused


@pytest.mark.filterwarnings("error")
def test_layer_norm_of_a_constant_row_with_an_epsilon_below_the_last_place():
    x, norm = (
        np.array([[2.0, 2, 2, 2], [1, 2, 3, 5]]),
        node("LayerNormalization", "x s", epsilon=1e-12),
    )
    proto = build([norm], {"x": x}, {"s": np.ones(4)})
    model = engine.from_onnx(proto)
    found = engine.simulate(model, model.weights, x, ring=64).value
    np.testing.assert_allclose(found, oracle(proto, x)[0], atol=1e-4)


@pytest.mark.parametrize("ring", [64, 128])
def test_a_secret_mask_times_the_least_float(ring):
    keep = np.array([[[1.0, 1, 0, 1]], [[1, 0, 0, 0]]])
    nodes = [
        node("Sub", "one keep", "drop"),
        node("Mul", "drop least", "mask"),
        node("Add", "x mask", "scores"),
        node("Softmax", "scores"),
    ]
    proto = build(nodes, {"x": X, "keep": keep}, {"one": 1.0, "least": -3.4e38})
    model = engine.from_onnx(proto)
    found = engine.simulate(model, model.weights, X, keep, ring=ring).value
    np.testing.assert_allclose(found, oracle(proto, X, keep)[0], atol=1e-4)


def test_nodes_without_names_get_scopes_of_their_own():
    model = engine.from_onnx(build([node("Relu", "x", "a"), node("Relu", "a")], {"x": X}))
    assert {"Relu", "Relu_1"} <= plan_of(model, X).cost().scopes.keys()


def test_all_unsupported_nodes_are_listed_at_once():
    nodes = [
        node("NonZero", "x", "a", name="/head/find"),
        node("Det", "a", "b", name="first"),
        node("Det", "b", "c", name="second"),
        node("Resize", "c", "d", mode="cubic"),
        node("Relu", "d", "e", domain="com.example"),
        node("Reshape", "x e"),
    ]
    with pytest.raises(engine.TraceError) as caught:
        engine.from_onnx(build(nodes, {"x": X}))
    for part in ("NonZero: head/find", "first, second", "cubic", "com.example.Relu", "on the data"):
        assert part in str(caught.value)


def test_a_shape_that_is_an_input_cannot_be_secret():
    shape = np.array([4, 6])
    model = engine.from_onnx(build([node("Reshape", "x shape")], {"x": X, "shape": shape}))
    assert model({}, X, shape).shape == (4, 6)
    with pytest.raises(engine.TraceError, match="plain array"):
        plan_of(model, X, shape)


def test_external_data_is_read_only_from_the_models_folder(tmp_path):
    (folder := tmp_path / "model").mkdir()
    path = folder / "net.onnx"
    onnx.save(linear(), path, save_as_external_data=True, location="data", size_threshold=0)
    assert engine.from_onnx(path).weights["w"].sum() == 28
    proto = onnx.load(path, load_external_data=False)
    with pytest.raises(engine.InputError, match="Pass the model's path"):
        engine.from_onnx(proto)

    (folder / "data").rename(tmp_path / "outside")
    (folder / "link").symlink_to(tmp_path / "outside")
    (folder / "short").write_bytes(b"1234")
    for location in ("data", "../outside", str(tmp_path / "outside"), "link", "short"):
        proto.graph.initializer[0].external_data[0].value = location
        path.write_bytes(proto.SerializeToString())
        with pytest.raises(engine.InputError, match=r"model's folder|too short"):
            engine.from_onnx(path)


@pytest.mark.parametrize("shared", ["", "net.onnx", "data", "net.onnx data"])
def test_external_data_is_read_from_hugging_faces_cache_and_no_further(shared, tmp_path):
    blobs, snapshot = tmp_path / "hub/repo/blobs", tmp_path / "hub/repo/snapshots/main"
    blobs.mkdir(parents=True)
    snapshot.mkdir(parents=True)
    path = snapshot / "net.onnx"
    onnx.save(linear(), path, save_as_external_data=True, location="data", size_threshold=0)
    for name in ("net.onnx", "data"):
        (snapshot / name).rename(blobs / name)
        (snapshot / name).symlink_to(f"../../blobs/{name}")
        if name in shared.split():
            (tmp_path / "hub/blobs" / name[:2]).mkdir(parents=True)
            (blobs / name).rename(tmp_path / "hub/blobs" / name[:2] / name)
            (blobs / name).symlink_to(f"../../blobs/{name[:2]}/{name}")
    assert engine.from_onnx(path).weights["w"].sum() == 28

    (tmp_path / "hub/outside").write_bytes((snapshot / "data").read_bytes())
    (blobs / "stray").symlink_to("../../outside")
    (snapshot / "stray").symlink_to("../../blobs/stray")
    proto = onnx.load(path, load_external_data=False)
    for location in ("stray", "../../blobs/data", str(blobs / "data"), "../../../outside"):
        proto.graph.initializer[0].external_data[0].value = location
        path.write_bytes(proto.SerializeToString())
        with pytest.raises(engine.InputError, match="model's folder"):
            engine.from_onnx(path)


@pytest.mark.parametrize("content", [b"", b"PK\3\4", pickle.dumps({"w": [1.0]}), None])
def test_other_files_are_refused(content, tmp_path):
    if content is not None:
        (tmp_path / "net.pt").write_bytes(content)
    with pytest.raises(engine.InputError, match=r"net\.pt"):
        engine.from_onnx(tmp_path / "net.pt")


def test_damaged_models_give_our_errors(rng):
    content, refused = linear().SerializeToString(), 0
    for at in range(len(content)):
        damaged = bytearray(content)
        damaged[at] ^= 1 << rng.integers(8)
        try:
            proto = onnx.ModelProto.FromString(bytes(damaged))
        except Exception:
            continue
        try:
            model = engine.from_onnx(proto)
            model(model.weights, X)
        except engine.Error:
            refused += 1
    assert refused


def test_calls_that_do_not_fit():
    model = engine.from_onnx(linear())
    for arguments, message in [
        ((X,), "weights first"),
        ((model.weights,), "given 0 inputs"),
        (({}, X), "Missing weights: w"),
        (({"w": np.ones(3)}, X), r"weight w has the shape \(4, 2\)"),
        ((model.weights, X[0]), r"input x has the shape \(None, 3, 4\)"),
    ]:
        with pytest.raises(engine.InputError, match=message):
            model(*arguments)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(engine.ConfigError, match=r"pip install -e '\.\[onnx\]'"):
        engine.from_onnx("net.onnx")
