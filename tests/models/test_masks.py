"""Masks in ONNX files: booleans are public and save work, and reals stay weights."""

import numpy as np
import pytest

import engine

pytest.importorskip("onnx")

from tests.models.building import build, node, oracle, plan_of

KEPT = np.arange(20) % 10 == 3
AS_REALS = node("Cast", "kept", "m", to=1)


def cost(nodes, x, constants):
    proto = build(nodes, {"x": x}, constants)
    model = engine.from_onnx(proto)
    found = engine.simulate(model, model.weights, x, protocol="clear").value
    np.testing.assert_allclose(found, oracle(proto, x)[0], atol=1e-5)
    return plan_of(model, x).cost(ring=64).online.bytes


@pytest.mark.parametrize(
    "nodes",
    [
        [node("MatMul", "x w", "h"), node("Relu", "h", "r"), AS_REALS, node("Mul", "r m")],
        [AS_REALS, node("Mul", "w m", "v"), node("MatMul", "x v", "h"), node("Relu", "h")],
    ],
)
def test_pruned_columns_cost_nothing(nodes, rng):
    x, w = rng.normal(size=(50, 4)), rng.normal(size=(4, 20))
    smaller = cost([node("MatMul", "x w", "h"), node("Relu", "h")], x, {"w": w[:, KEPT]})
    opening = 50 * 18 * 16  # The zeros are still opened.
    assert cost(nodes, x, {"w": w, "kept": KEPT}) <= smaller + opening


def test_where_skips_activations(rng):
    x = rng.normal(size=(50, 20))
    first = [node("MatMul", "x w", "h"), node("Relu", "h", "r")]
    none, tenth, every = (
        cost([*first, node("Where", "kept r h")], x, {"kept": kept, "w": np.eye(20)})
        for kept in (KEPT & False, KEPT, KEPT | True)
    )
    assert 0 < tenth - none < 0.11 * (every - none)


def test_a_mask_that_comes_from_reals_stays_out_of_the_skeleton(tmp_path, rng):
    nodes = [
        node("Greater", "scores half", "kept"),
        AS_REALS,
        node("Mul", "w m", "v"),
        node("MatMul", "x v"),
    ]
    for name in "ab":
        constants = {"scores": rng.random(20), "half": 0.5, "w": np.ones((4, 20))}
        model = engine.from_onnx(build(nodes, {"x": np.ones((1, 4))}, constants))
        model.save_skeleton(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


@pytest.mark.long
@pytest.mark.parametrize("columns", [KEPT, KEPT | True])
def test_scattered_zeros_of_a_weight_stay_out_of_the_skeleton(columns, tmp_path, rng):
    nodes = [AS_REALS, node("Mul", "w m", "v"), node("MatMul", "x v")]
    x, w = rng.normal(size=(3, 8)), rng.normal(size=(8, 20))
    for shift in (0, 1):
        kept = columns & ((np.arange(8)[:, None] + np.arange(20) // 10 + shift) % 2 == 0)
        proto = build(nodes, {"x": x}, {"w": w, "kept": kept})
        model = engine.from_onnx(proto)
        model.save_skeleton(tmp_path / str(shift))
        np.testing.assert_allclose(model(model.weights, x), oracle(proto, x)[0], atol=1e-5)
    assert (tmp_path / "0").read_bytes() == (tmp_path / "1").read_bytes()
