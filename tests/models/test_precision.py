"""A model's dtype chooses its plans' format, and its weights may be tiny."""

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

import engine
from engine.api.simulate import HOST, run_plan
from tests.models.building import build, node, plan_of

TABLE, IDS, ROWS = np.arange(6.0).reshape(3, 2), np.array([2, 0]), np.ones((2, 3))


@pytest.mark.parametrize("double", [False, True])
@pytest.mark.parametrize("x", [IDS, ROWS])
def test_a_model_and_its_skeleton_keep_their_dtype_whatever_they_are_given(x, double, tmp_path):
    step = node("Gather", "w x") if x is IDS else node("MatMul", "x w")
    proto = build([step], {"x": x}, {"w": TABLE})
    if double:
        proto.graph.initializer[0].CopyFrom(numpy_helper.from_array(TABLE, "w"))
    if double and x is ROWS:
        proto.graph.input[0].type.tensor_type.elem_type = TensorProto.DOUBLE
    model = engine.from_onnx(proto)
    model.save_skeleton(tmp_path / "skeleton.onnx")
    for each in (model, engine.from_onnx(tmp_path / "skeleton.onnx")):
        plan_of(each, x).save(tmp_path / "a.plan")
        sharing = engine.trace(lambda w: w, {"w": each.weight_inputs("alice")}, engine.SHARED)
        for plan in (plan_of(each, x), engine.Plan.load(tmp_path / "a.plan"), sharing):
            assert f"Format: ring {256 if double else 128}" in str(plan)


def test_tiny_weights_are_taken_and_a_tiny_input_is_not():
    steps = [node("MatMul", "x w", "h"), node("Add", "h b")]
    model = engine.from_onnx(build(steps, {"x": ROWS}, {"w": TABLE, "b": np.full(2, 1e-9)}))
    found = engine.simulate(model, model.weights, ROWS, protocol="clear").value
    np.testing.assert_allclose(found, ROWS @ TABLE, atol=1e-6)
    sharing = engine.trace(lambda w: w, {"w": model.weight_inputs(HOST)}, engine.SHARED)
    assert run_plan(sharing, {"w": model.weights}, {}).value["b"].dtype == np.float32
    with pytest.raises(engine.InputError, match=r"too small.*ring 256"):
        engine.simulate(model, model.weights, ROWS * 1e-9, protocol="clear")
