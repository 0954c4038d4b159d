"""The parties agree on what they remember, whatever befalls a run, and they forget it in time."""

import asyncio
import gc
import weakref
from contextlib import suppress

import numpy as np
import pytest

import engine
from engine.runtime import kept
from engine.runtime.party import session_of
from tests.preprocessing.weights.service import first_and_later, layer, normal, plan_of, serving

X, W, OTHER = normal(1, 6), normal(6, 5), normal(6, 5, seed=1)
PLAN = plan_of(layer, X, W)


@pytest.fixture(params=["3pc", "2pc-dealer"])
def protocol(request):
    return request.param


@pytest.fixture
async def service(protocol):
    async with serving(protocol) as service:
        yield service


@pytest.fixture
async def secrets(service):
    return await service.share(W)


@pytest.fixture
def costs(protocol, secrets):
    return first_and_later(PLAN, protocol, secrets)


async def test_each_secret_has_a_first_request_of_its_own(service, secrets, costs):
    others = await service.share(OTHER)
    for expected in costs:
        assert await service.sent(PLAN, X, W, secrets) == expected
        assert await service.sent(PLAN, X, OTHER, others) == expected


async def test_only_the_layer_whose_weights_change_is_paid_for_again(service, protocol):
    shared = engine.Input(engine.SHARED, (6, 6))
    inputs = {"x": engine.Input("bob", X.shape), "w": [shared, shared]}
    plan = engine.trace(lambda x, w: x @ w[0] @ w[1], inputs, "bob")
    values = [normal(6, 6, seed=n) for n in range(3)]
    parts = [await service.share(w) for w in values]

    async def sent(i, j):
        pair = {name: [parts[i][name], parts[j][name]] for name in service.parties}
        result, profile = await service.ask(plan, X, pair)
        assert np.allclose(result, X @ values[i] @ values[j], atol=1e-3)
        return profile.online.bytes

    assert await sent(0, 1) > await sent(0, 2) > await sent(0, 1) == await sent(0, 2)


@pytest.mark.parametrize("name", ["alice", "bob"])
async def test_if_one_party_forgets_all_start_again(service, secrets, costs, name):
    for _ in range(2):
        assert tuple([await service.sent(PLAN, X, W, secrets) for _ in costs]) == costs
        session_of(service.parties[name]).kept.clear()


async def test_concurrent_requests_are_right_and_leave_one_memory(service, secrets, costs):
    async def wave(name):
        asking = (service.sent(PLAN, X * n, W, secrets, f"{name} {n}") for n in range(6))
        return set(await asyncio.gather(*asking))

    assert await wave("first") <= set(costs)
    assert await wave("later") == {costs[1]}


async def test_a_request_that_waited_through_the_first_is_a_later_one(service, secrets, costs):
    *early, late = service.parties.values()
    waiting = [asyncio.create_task(service.join(p, PLAN, X, secrets, "slow")) for p in early]
    assert await service.sent(PLAN, X, W, secrets, "quick") == costs[0]
    profile = engine.Profile()
    results = await asyncio.gather(
        *waiting, service.join(late, PLAN, X, secrets, "slow", profile=profile)
    )
    assert np.allclose(results[1], X @ W, atol=1e-3)
    assert profile.online.bytes == costs[1]


@pytest.mark.long
@pytest.mark.parametrize("name", ["alice", "bob"])
async def test_a_first_request_may_be_cancelled_at_any_moment(service, costs, name):
    for turns in range(10_000):
        secrets = await service.share(W)
        tasks = {
            party.name: asyncio.create_task(service.join(party, PLAN, X, secrets, f"cut {turns}"))
            for party in service.parties.values()
        }
        for _ in range(1 + 2 * turns):
            await asyncio.sleep(0)
        was_running = tasks[name].cancel()
        for task in tasks.values():
            with suppress(asyncio.CancelledError, engine.PeerError):
                await task
        assert await service.sent(PLAN, X, W, secrets, f"retry {turns}") in costs
        assert await service.sent(PLAN, X, W, secrets, f"later {turns}") == costs[1]
        if not was_running:
            break
    assert turns > 5


async def test_a_failed_request_loses_nothing(service, secrets, costs):
    await service.sent(PLAN, X, W, secrets)
    joins = [service.join(p, PLAN, X[:, :2], secrets, "bad") for p in service.parties.values()]
    errors = await asyncio.gather(*joins, return_exceptions=True)
    assert all(isinstance(error, engine.Error) for error in errors)
    assert await service.sent(PLAN, X, W, secrets) == costs[1]


async def test_what_is_kept_goes_with_the_secret(service, monkeypatch):
    arrays, remember = [], kept.Recall.remember

    def noting(recall, group, mask, registers):
        arrays.extend(weakref.ref(part.data) for share in registers for part in share.parts)
        remember(recall, group, mask, registers)

    monkeypatch.setattr(kept.Recall, "remember", noting)
    secrets = await service.share(W)
    await service.sent(PLAN, X, W, secrets)
    gc.collect()
    assert arrays and all(array() is not None for array in arrays)
    del secrets
    await asyncio.sleep(0)  # The loop still holds the last task's result.
    gc.collect()
    assert all(array() is None for array in arrays)


async def test_a_plan_remembers_only_its_latest_secrets(service, secrets, costs, monkeypatch):
    monkeypatch.setattr(kept, "_MOST", 2)
    oldest, second, third = secrets, await service.share(W), await service.share(W)
    for each in oldest, second, third:
        assert await service.sent(PLAN, X, W, each) == costs[0]
    assert await service.sent(PLAN, X, W, second) == costs[1]
    assert await service.sent(PLAN, X, W, oldest) == costs[0]


async def test_a_secret_is_remembered_only_for_its_latest_plans(
    service, secrets, costs, monkeypatch
):
    monkeypatch.setattr(kept, "_MOST", 2)
    await service.sent(PLAN, X, W, secrets)
    for rows in 2, 3:
        await service.sent(plan_of(layer, normal(rows, 6), W), normal(rows, 6), W, secrets)
    assert await service.sent(PLAN, X, W, secrets) == costs[0]
