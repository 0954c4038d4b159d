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
}


def plan_of(name):
    workload = WORKLOADS[name]
    function = partial(workload.function, np, workload.size)
    specs = [engine.Input(engine.SHARED, x.shape, x.dtype) for x in workload.operands(workload.size, 18)]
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
