"""The benchmark's bytes and rounds, which do not vary. Change a figure here only on purpose."""

import asyncio
from functools import partial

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
    "div": (92_575_000, 39, 77_175_000, 32, 34_137_500),
    "exp": (54_450_000, 26, 38_687_500, 17, 19_675_000),
    "softmax": (9_278_688, 116, 7_152_272, 96, 3_381_520),
    "sort": (223_214_998, 638, 306_387_498, 635, 53_323_140),
    "chain": (33_000, 2_000, 36_000, 2_000, 10_250),
    "logreg": (5_966_454, 2_652, 37_039_860, 2_106, 1_990_443),
    "mlp": (3_119_552, 22, 6_142_944, 20, 1_110_848),
    "cnn": (37_732_352, 20, 33_593_344, 18, 13_447_168),
    "resnet50": (1_062_918_686, 528, 1_321_834_951, 473, 377_437_706),
}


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


async def test_a_repeated_run_compiles_nothing(monkeypatch):
    compiled, original = [], compile.compile_program
    monkeypatch.setattr(compile, "compile_program", lambda *a: compiled.append(a) or original(*a))
    plan = engine.trace(np.exp, {"x": engine.Input(engine.PUBLIC, ())}, "alice")
    for _ in range(2):
        async with engine.testing.loopback(["alice", "bob"]) as parties:
            await asyncio.gather(*(party.run(plan, {"x": 1}) for party in parties.values()))
    assert len(compiled) == 1
