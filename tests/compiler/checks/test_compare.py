"""`compare` judges what the user's lines get back, and not the steps inside a routine."""

import inspect
from pathlib import Path

import numpy as np
import pytest

import engine
from engine import nn
from engine.compiler.compile import program_of
from engine.graph.dtypes import NUMPY

A = np.array([[4.1, 1.3, 0.7], [1.3, 3.3, 0.2], [0.7, 0.2, 5.9]])
B = np.array([1.0, -2.0, 0.3])
ROUTINES = {
    "solve": np.linalg.solve,
    "inv": lambda a, b: np.linalg.inv(a),
    "det": lambda a, b: np.linalg.det(a),
    "slogdet": lambda a, b: np.linalg.slogdet(a)[1],
    "lstsq": lambda a, b: np.linalg.lstsq(a[:, :2], b)[0],
    "cholesky": lambda a, b: np.linalg.cholesky(a),
    "norm": lambda a, b: np.linalg.norm(a * [0, 1, 1], axis=0),
    "corrcoef": lambda a, b: np.corrcoef(a),
    "hypot": lambda a, b: np.hypot(a * 0, b * [0, 1, 1]),
    "in a loop": lambda a, b: engine.scan(lambda x, _: (np.linalg.solve(a, x), x), b, length=2)[1],
}


def place(fn, offset):
    return f"test_compare.py:{inspect.getsourcelines(fn)[1] + offset}"


def saved(fn, tmp_path, **inputs):
    specs = {name: engine.Input("alice", np.shape(x)) for name, x in inputs.items()}
    engine.trace(fn, specs, "bob").save(tmp_path / "plan")
    return engine.Plan.load(tmp_path / "plan")


@pytest.mark.parametrize("name", ROUTINES)
@pytest.mark.long
def test_a_correct_routine_agrees_also_from_a_file(name, tmp_path):
    def fn(a, b):
        found = ROUTINES[name](a, b)
        return found + 1

    assert engine.compare(fn, A, B).line is None
    assert engine.compare(saved(fn, tmp_path, a=A, b=B), {"a": A, "b": B}, ring=64).line is None


@pytest.mark.long
def test_a_wrong_solve_parts_at_its_own_line(tmp_path):
    def fn(a, b):
        x = np.linalg.solve(a, b)
        return np.clip(x, -0.1, 0.1)

    a, b = np.array([[1, 1], [1, 1.0003]]), np.array([1, 1.0006])
    assert abs(engine.simulate(np.linalg.solve, a, b, ring=64).value - [-1, 2]).max() > 2e-3
    for plan, args in [(fn, (a, b)), (saved(fn, tmp_path, a=a, b=b), [{"a": a, "b": b}])]:
        found = engine.compare(plan, *args, ring=64)
        assert found.line.endswith(place(fn, 1)) and "off by" in found.cause
        assert engine.compare(plan, *args).line is None


def test_an_overflow_inside_a_line_is_named_with_its_headroom():
    def fn(x):
        mean = (x * x).mean() / 1e6
        return mean + 1

    found = engine.compare(fn, [1e5, 2.0], ring=64)
    assert found.line.endswith(place(fn, 1)) and "overflows" in found.cause
    assert min(scope.headroom for scope in found.scopes.values()) < 0


def test_a_carry_is_judged_at_the_line_that_made_it():
    def step(x, _):
        return x * x * 300, None

    def fn(x):
        return engine.scan(step, x, length=2)[0]

    assert engine.compare(fn, [3e-3], ring=64).line.endswith(place(step, 1))


def test_gradients_are_judged_and_the_way_back_is_not():
    def loss(b, a):
        def step(x, _):
            x = np.linalg.solve(a, x)
            return nn.sigmoid(x), None

        x, _ = engine.scan(step, b, length=2)
        return np.sum(x * x)

    def lossy(x):
        y = x * 1e5
        return np.sum(y * 1e-5)

    assert engine.compare(engine.grad(loss), B, A).line is None
    slope = engine.grad(lambda x: lossy(x * x))
    assert engine.compare(slope, [1.0, 2.0]).line is None
    assert "off by" in engine.compare(slope, [1.0, 2.0], ring=64).cause


def test_a_released_plan_is_judged_by_its_lines():
    plan = engine.Plan.load(Path(__file__).parents[2] / "samples" / "version-1.training.plan")
    program = program_of(plan)
    inputs = program.argument_structure.build(
        np.ones(s.shape, NUMPY[s.dtype]) for s in program.specs
    )
    assert engine.compare(plan, inputs).line is None
