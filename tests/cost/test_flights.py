"""The forecast knows what goes over each link."""

from collections import Counter

import numpy as np
import pytest

import engine
from engine.compiler.compile import program_of, schedule_of
from engine.compiler.schedule import Call
from engine.compiler.variants import first_and_later
from engine.config.settings import Settings
from engine.cost.flights import flights
from engine.protocols.registry import PROTOCOLS
from engine.runtime.roster import target_of
from engine.testing import loopback
from tests.protocols.running import plan_for, run
from tests.protocols.test_tapes import ROSTERS, arguments, cut_finely, long, varied


def compiled(plan, protocol, **settings):
    names = ROSTERS[protocol]
    settings = Settings.resolve({"protocol": protocol, **settings}, len(names))
    return schedule_of(plan, target_of(settings, names, program_of(plan)))


def by_link(compiled, protocol):
    total = Counter()
    for step, repeats in compiled.steps:
        for number in range(len(step.slices)) if isinstance(step, Call) and step.rounds else ():
            found = flights(step, number, len(ROSTERS[protocol]), PROTOCOLS[protocol].parts)
            assert sum(map(Counter.total, found)) == step.slice_costs[number].bytes, step.name
            for flight in found * repeats:
                total += flight
    return total


@pytest.mark.parametrize("protocol", ["3pc", "2pc-dealer", "clear"])
@pytest.mark.parametrize(("function", "shape"), [(varied, (3, 7)), (long, (229,))])
async def test_each_link_carries_what_the_tapes_say(protocol, function, shape, monkeypatch):
    if function is long:
        cut_finely(monkeypatch)
    names, given, seen = ROSTERS[protocol], arguments(shape), Counter()
    plan, settings = (
        plan_for(function, names, given, None),
        {"ring": 64, "checks": function is varied},
    )
    async with loopback(names, protocol=protocol, **settings) as parties:
        records = [parties.record(name) for name in names]
        await run(parties, plan, given)
    for me, record in enumerate(records):
        for frame in record:
            if frame.kind == "online":
                seen[names.index(frame.peer), me] += frame.size
    assert by_link(compiled(plan, protocol, **settings), protocol) == seen


def test_a_large_product_is_recorded_without_its_memory():
    x, w = engine.Input("alice", (40_000, 3000)), engine.Input("bob", (3000, 10_000))
    plan = engine.trace(lambda x, w: x @ w, {"x": x, "w": w}, engine.SHARED)
    steps = compiled(plan, "2pc", ring=64, checks=False).steps
    (product,) = (step for step, _ in steps if step.name == "multiply")
    assert flights(product, 0, 2, 1) == [{(0, 1): 8 * 40_000 * 3000, (1, 0): 8 * 3000 * 10_000}]


def test_a_service_with_masked_weights():
    x, w = engine.Input("alice", (2, 30)), engine.Input(engine.SHARED, (30, 40))
    plan = engine.trace(lambda x, w: np.maximum(x @ w, 0), {"x": x, "w": w}, "alice")
    first, later = (by_link(each, "2pc") for each in first_and_later(compiled(plan, "2pc")))
    assert first[1, 0] >= later[1, 0] + 32 * 30 * 40


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_shuffles_and_sorts_have_a_forecast(protocol):
    def reorder(x, y):
        return engine.random.permutation(x + y), np.sort(x + y), np.argsort(x > y)

    inputs = {"x": engine.Input("alice", (50,)), "y": engine.Input("bob", (50,))}
    plan, names = engine.trace(reorder, inputs, "alice"), ROSTERS[protocol]
    slow, quick = (plan.cost(parties=names, protocol=protocol, network=n) for n in ("wan", "lan"))
    assert slow.online.seconds > quick.online.seconds > 0
