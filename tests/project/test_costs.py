"""The benchmark's bytes and rounds, which do not vary. Change a figure here only on purpose."""

import asyncio
from functools import cache, partial

import numpy as np
import pytest

import engine
from benchmarks.workloads import WORKLOADS
from engine.compiler import compile

COSTS = {
    # Online bytes and rounds under 3pc and for two parties, then the dealer's bytes.
    "mul": (30_750_000, 2, 34_375_000, 2, 10_250_000),
    "less": (31_250_000, 6, 46_125_000, 6, 7_250_000),
    "relu": (63_250_000, 8, 62_375_000, 7, 23_250_000),
    "matmul": (8_060_928, 2, 9_011_200, 2, 2_686_976),
    "div": (57_287_500, 25, 60_212_500, 22, 19_975_000),
    "exp": (35_637_500, 14, 32_000_000, 12, 12_000_000),
    "softmax": (5_884_112, 70, 5_462_896, 63, 1_868_640),
    "sort": (223_213_627, 614, 306_385_485, 611, 53_322_822),
    "chain": (33_000, 2_000, 36_000, 2_000, 10_250),
    "logreg": (4_505_046, 2_730, 35_682_036, 2_184, 1_481_259),
    "mlp": (3_119_552, 22, 6_142_944, 20, 1_110_848),
    "cnn": (37_732_352, 20, 33_593_344, 18, 13_447_168),
    "resnet50": (1_062_918_686, 528, 1_321_834_951, 473, 377_437_706),
}

CHECKED = {
    # What the checks may add under 3pc: bytes for each product, or each element of a matrix.
    "mul": 64 * 1_000_000,
    "chain": 64 * 1000,
    "matmul": 8 * 3 * 512**2,
    "mlp": 8 * (2 * 128 * 784 + 5 * 128**2 + 2 * 1280),
}


@cache
def plan_of(name):
    workload = WORKLOADS[name]
    function = partial(workload.function, np, workload.size)
    specs = [
        engine.Input(engine.SHARED, x.shape, x.dtype) for x in workload.operands(workload.size, 18)
    ]
    return engine.trace(lambda x: function(*x), {"x": specs}, engine.SHARED)


def costs_of(name):
    cost = partial(plan_of(name).cost, ring=64, checks=False)
    three, two = cost(protocol="3pc").online, cost(protocol="2pc-dealer")
    return three.bytes, three.rounds, two.online.bytes, two.online.rounds, two.offline.bytes


@pytest.mark.parametrize("name", [name for name in WORKLOADS if name != "join"])
def test_a_workload_costs_what_it_did(name):
    assert costs_of(name) == COSTS[name]


@pytest.mark.parametrize(
    ("function", "shapes", "rounds"),
    [
        (np.divide, [(9,), (9,)], (28, 29)),
        (np.sqrt, [(9,)], (30, 33)),
        (engine.nn.softmax, [(128,)], (78, 82)),
        (partial(engine.nn.layer_norm, normalized_shape=768), [(768,)], (47, 51)),
        pytest.param(np.linalg.solve, [(7, 7), (7,)], (628, 506), marks=pytest.mark.long),
    ],
)
def test_the_rounds_with_nothing_set(function, shapes, rounds):
    for dtype, most in zip((np.float32, np.float64), rounds, strict=True):
        specs = [engine.Input(engine.SHARED, shape, dtype) for shape in shapes]
        plan = engine.trace(lambda x: function(*x), {"x": specs}, engine.SHARED)
        assert plan.cost(protocol="3pc").online.rounds <= most


@pytest.mark.parametrize("ring", [64, 128])
@pytest.mark.parametrize("name", CHECKED)
def test_the_checks_stay_within_their_budget(name, ring):
    cost = partial(plan_of(name).cost, protocol="3pc", ring=ring)
    checked, unchecked = cost().online, cost(checks=False).online
    assert checked.bytes - unchecked.bytes <= CHECKED[name]
    assert checked.rounds - unchecked.rounds <= 16


def test_a_convolution_is_checked_for_8_bytes_an_element():
    shapes = {"x": (1, 64, 56, 56), "w": (64, 64, 3, 3)}
    inputs = {name: engine.Input(engine.SHARED, shape) for name, shape in shapes.items()}
    plan = engine.trace(lambda x, w: engine.nn.conv2d(x, w, padding=1), inputs, engine.SHARED)
    checked, unchecked = (plan.cost(protocol="3pc", checks=c).online.bytes for c in (True, False))
    assert checked - unchecked <= 8 * (2 * 64 * 56**2 + 9 * 64**2)


@pytest.mark.parametrize(("ring", "most"), [(64, 1.45e9), (128, 2.6e9)])
def test_resnet50_is_checked_for_little(ring, most):
    cost = partial(plan_of("resnet50").cost, protocol="3pc", ring=ring)
    assert cost().online.bytes <= most
    assert cost().online.rounds - cost(checks=False).online.rounds <= 16


async def test_a_repeated_run_compiles_nothing(monkeypatch):
    compiled, original = [], compile.compile_program
    monkeypatch.setattr(compile, "compile_program", lambda *a: compiled.append(a) or original(*a))
    plan = engine.trace(np.exp, {"x": engine.Input(engine.PUBLIC, ())}, "alice")
    for _ in range(2):
        async with engine.testing.loopback(["alice", "bob"]) as parties:
            await asyncio.gather(*(party.run(plan, {"x": 1}) for party in parties.values()))
    assert len(compiled) == 1
