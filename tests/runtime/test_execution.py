import asyncio
import itertools

import numpy as np
import pytest

import engine
from engine import Input
from engine.compiler import schedule, timeline
from engine.runtime import calls
from tests.runtime.trio import NAMES, X, Y, chain, outcomes, plan_of, run_all, under_way


def layered(x, y):
    with engine.scope("outer"):
        product = x * y
        with engine.scope("inner"):
            return np.maximum(product, y)


def assert_as_planned(profile, cost):
    assert (profile.online.bytes, profile.online.rounds) == (cost.online.bytes, cost.online.rounds)
    sizes = {name: scope.online.bytes for name, scope in profile.scopes.items()}
    assert sizes == {name: scope.online.bytes for name, scope in cost.scopes.items()}
    assert sum(sizes.values()) == profile.online.bytes


async def test_the_profile_equals_the_cost_scope_by_scope(parties):
    plan, profile = plan_of(layered), engine.Profile()
    for _ in range(2):
        await run_all(parties, plan, profile=profile)
        assert_as_planned(profile, plan.cost())
    for name in ("inputs", "outer", "outer/inner", "outputs"):
        assert profile.scopes[name].online.bytes > 0 and profile.scopes[name].online.seconds > 0
    assert profile.wire_bytes > 0 and profile.offline.bytes == 0
    assert plan.cost().online.seconds is None


async def test_progress_rises_to_one(parties):
    seen = []
    await run_all(parties, chain(30), progress=seen.append)
    assert seen == sorted(seen) and 0 <= seen[0] < 1 and seen[-1] == 1


@pytest.mark.parametrize("size", [64, 65, 300])
async def test_many_slices_and_waves(parties, size, monkeypatch):
    whole = plan_of(layered, shape=size).cost()
    monkeypatch.setattr(schedule, "SLICE", 16)
    monkeypatch.setattr(timeline, "SLICE", 16)
    monkeypatch.setattr(timeline, "_SMALL", 2)
    monkeypatch.setattr(schedule, "WAVE", 4)
    monkeypatch.setattr(calls, "WAVE", 4)
    x, y = np.random.default_rng(size).normal(size=(2, size))
    plan, profile = plan_of(layered, shape=size), engine.Profile()
    *_, value = await run_all(parties, plan, {"alice": {"x": x}, "bob": {"y": y}}, profile=profile)
    np.testing.assert_allclose(value, layered(x, y), atol=1e-6)
    assert_as_planned(profile, plan.cost())
    assert size == 64 or profile.online.rounds > whole.online.rounds


@pytest.mark.parametrize("shape", [(), (0,), (2, 0)])
async def test_empty_and_0d_arrays(parties, shape):
    x, y = np.full(shape, 1.5), np.full(shape, -2.0)
    plan = plan_of(lambda x, y: (layered(x, y), x < y, np.sum(x * y)), shape=shape)
    *_, values = await run_all(parties, plan, {"alice": {"x": x}, "bob": {"y": y}})
    for value, expected in zip(values, plan(x, y), strict=True):
        np.testing.assert_allclose(value, expected, atol=1e-6, strict=True)


async def test_a_slow_network_adds_about_half_a_round_trip_a_round():
    profile = engine.Profile()
    async with engine.testing.loopback(NAMES, network={"rtt_ms": 40, "mbit": 1000}) as parties:
        *_, value = await run_all(parties, chain(2), profile=profile)
    np.testing.assert_allclose(value, np.minimum(X, Y), atol=1e-6)
    assert 0.6 < profile.online.seconds / (profile.online.rounds * 0.02) < 1.9


async def test_the_loop_stays_live_during_work_that_needs_no_messages(parties):
    def count_up(x):
        return engine.scan(lambda c, _: (c + 1, None), x, length=3000)[0]

    plan, turns = engine.trace(count_up, {"x": Input("carol", ())}, "carol"), itertools.count()
    seen = []
    job = asyncio.create_task(
        run_all(parties, plan, {"carol": {"x": 0}}, progress=lambda _: seen.append(turn))
    )
    while not job.done():
        turn = next(turns)
        await asyncio.sleep(0)
    assert job.result()[2] == 3000 and len(set(seen)) > 3


async def test_a_failing_callback_tells_the_peers_nothing(parties):
    def fail(_):
        raise ValueError("private words")

    *errors, own = await run_all(parties, chain(30), progress=fail)
    assert isinstance(own, ValueError)
    assert [str(error) for error in errors] == ["carol withdrew from job '#1'."] * 2


async def test_a_timeout_around_a_run_works(parties):
    tasks = await under_way(parties, "long")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(tasks[0], 0.01)
    assert all(isinstance(error, engine.PeerError) for error in await outcomes(*tasks[1:]))


def test_a_printed_plan_shows_owners_receivers_marks_and_constants():
    plan = engine.trace(
        lambda x, y: {"risky": x * x * 1.25, "gappy": y, "safe": x > 0},
        {"x": Input("alice", 3), "y": Input("bob", 3, missing=True)},
        "carol",
    )
    rows = {line.split()[0]: line for line in str(plan).splitlines()}
    assert "from alice" in rows["x"] and "1.25" in str(plan)
    assert rows["risky"].endswith("may be faulty") and rows["gappy"].endswith("may be NaN")
    assert rows["safe"].endswith("to carol")
