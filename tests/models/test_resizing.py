"""Shapes and indices that come from reals, against onnxruntime and torch."""

import itertools

import numpy as np
import pytest

import engine

pytest.importorskip("onnx")

from onnx import TensorProto, helper

from tests.models.building import build, node, oracle, plan_of

SCALES = [0.3, 1 / 3, 0.6, 0.7, 1.05, 1.1, 1.2, 1.3, 5 / 3, 2, 2.05, 2.3]
ROUNDINGS = ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]
TRANSFORMS = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=float).reshape(shape) / shape[-1]


def assert_like_onnxruntime(proto, x):
    model, (expected,) = engine.from_onnx(proto), oracle(proto, x)
    got = model(model.weights, x)
    assert got.shape == expected.shape
    np.testing.assert_allclose(got, expected, atol=1e-4)
    return model


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("rounding", [None, *ROUNDINGS])
def test_resize_equals_onnxruntime(rounding, transform):
    options = {"nearest_mode": rounding} if rounding else {"mode": "linear"}
    for n, scale in itertools.product((7, 10, 30), SCALES):
        x = ramp(1, 1, 2, n)
        for gaps, last in [([""], float(scale)), (["", ""], int(n * scale))]:
            resize = helper.make_node(
                "Resize",
                ["x", *gaps, "s"],
                ["y"],
                coordinate_transformation_mode=transform,
                **options,
            )
            assert_like_onnxruntime(build([resize], {"x": x}, {"s": [1, 1, len(gaps), last]}), x)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_the_resize_of_opset_10_equals_onnxruntime(mode):
    x = ramp(1, 1, 2, 10)
    for scale in SCALES:
        scales = {"s": [1.0, 1, 1, scale]}
        assert_like_onnxruntime(build([node("Resize", "x s", mode=mode)], {"x": x}, scales, 10), x)


@pytest.mark.parametrize(("kind", "rows"), [(TensorProto.FLOAT, 7), (TensorProto.DOUBLE, 6)])
@pytest.mark.parametrize("is_folded", [False, True])
def test_a_length_is_computed_in_the_models_own_precision(kind, rows, is_folded, tmp_path):
    nodes = [
        node("Identity", "ten", "n") if is_folded else node("Shape", "x", "n"),
        node("Cast", "n", "real", to=kind),
        node("Cast", "part", "scale", to=kind),
        node("Mul", "real scale", "product"),
        node("Cast", "product", "end", to=TensorProto.INT64),
        node("Slice", "x start end"),
    ]
    x = ramp(10)
    proto = build(nodes, {"x": x}, {"ten": [10], "part": [0.7], "start": [0]})
    assert_like_onnxruntime(proto, x).save_skeleton(tmp_path / "skeleton")
    assert len(plan_of(engine.from_onnx(tmp_path / "skeleton"), x)({}, x)) == rows


def test_folded_indices_equal_onnxruntime():
    nodes = [
        node("Mul", "steps scale", "places"),
        node("Cast", "places", "indices", to=TensorProto.INT64),
        node("Gather", "x indices"),
    ]
    x = ramp(30)
    assert_like_onnxruntime(build(nodes, {"x": x}, {"steps": np.arange(40.0), "scale": 0.7}), x)


def hold_against_torch(options, x, tmp_path):
    """All in one module, since an export takes seconds."""
    torch = pytest.importorskip("torch")

    class Every(torch.nn.ModuleList):
        def forward(self, x):
            return [part(x) for part in self]

    module = Every(torch.nn.Upsample(**each) for each in options)
    engine.from_torch(module, x).save_skeleton(tmp_path / "skeleton")
    found = engine.from_onnx(tmp_path / "skeleton")({}, x)
    expected = module(torch.tensor(x, dtype=torch.float32))
    differing = [
        each
        for each, ours, theirs in zip(options, found, expected, strict=True)
        if ours.shape != theirs.shape or not np.allclose(ours, theirs.numpy(), atol=1e-4)
    ]
    assert not differing, str(differing)


@pytest.mark.long
@pytest.mark.parametrize(
    "shape", [(10,), (90,), (10, 10), (7, 30), (10, 90), (10, 130), (4, 7, 10)]
)
def test_from_torch_equals_torch(shape, tmp_path):
    linear = ["linear", "bilinear", "trilinear"][len(shape) - 1]
    kinds = [{"mode": "nearest"}, {"mode": linear}, {"mode": linear, "align_corners": True}]
    options = [
        how | kind
        for scale, kind in itertools.product(SCALES, kinds)
        for how in ({"scale_factor": scale}, {"size": tuple(int(n * scale) for n in shape)})
    ]
    hold_against_torch(options, ramp(1, 2, *shape), tmp_path)


@pytest.mark.long
def test_a_recomputed_scale_gives_torchs_size(tmp_path):
    options = [
        {"scale_factor": scale, "mode": mode, "recompute_scale_factor": True}
        for scale, mode in itertools.product([0.7, (2.3, 0.7), 2], ["nearest", "bilinear"])
    ]
    hold_against_torch(options, ramp(1, 2, 50, 90), tmp_path)
