"""Secrets that pass from one run of a workflow to the next carry the verdict of its checks."""

import asyncio

import numpy as np
import pytest

import engine
from engine import SHARED, Input
from engine.cost.profile import add_up
from engine.preprocessing.store.summary import summary
from engine.runtime.party import session_of
from engine.testing import loopback
from engine.workflows import Shards, Training
from tests.workflows.together import run

NAMES = ["alice", "bob", "carol"]
X = np.array([1.5, -2, 3, 0.5])
ROWS = {"x": Input("alice", 4), "y": Input("bob", 4)}
GIVEN = {"alice": {"x": X}, "bob": {"y": X}}


def products():
    return Shards(
        lambda x, y: x * y, ROWS, "carol", count=3, split=["x", "y"], combine="concatenate"
    )


def epoch(state, x, y):
    """The verdict takes one epoch to reach `new`, and another to reach `old`."""
    return {"state": {"old": state["new"], "new": x * y}, "seen": state["old"]}


def training(directory, repeat):
    inputs = {"state": {"new": Input(SHARED, 4), "old": Input(SHARED, 4)}, **ROWS}
    plan = engine.trace(epoch, inputs, {"state": SHARED, "seen": "carol"})
    options = {"state": "state", "repeat": repeat, "checkpoints": directory / "{party}"}
    return Training(plan, lambda: {"new": X, "old": X}, **options)


@pytest.mark.parametrize("epochs", [None, 1, 2, 5])
async def test_the_foreseen_cost_is_the_measured_one(tmp_path, epochs):
    runnable, profile = training(tmp_path, epochs) if epochs else products(), engine.Profile()
    async with loopback(NAMES) as parties:
        await run(runnable, parties, GIVEN, profile=profile)
        session = session_of(parties["alice"])
    whole = runnable.under(session.settings, NAMES).foresee(session.target_for, {})
    cost = add_up((r.plan.cost(parties=NAMES, secrets=r.arguments), r.times) for r in whole).online
    assert (cost.bytes, cost.rounds) == (profile.online.bytes, profile.online.rounds)


async def test_a_store_for_shards_holds_what_their_verdicts_need_and_no_more(tmp_path):
    shards = Shards(lambda x, y: x * y, ROWS, "bob", count=2, split=["x", "y"], combine="sum")
    async with loopback(NAMES[:2], protocol="2pc-dealer", store=tmp_path) as parties:
        await asyncio.gather(*map(shards.preprocess, parties.values()))
        results = await run(shards, parties, GIVEN)
    np.testing.assert_allclose(results["bob"], X[:2] ** 2 + X[2:] ** 2, atol=1e-6)
    assert not any(summary(tmp_path / "bob").items.values())


async def test_an_overflow_in_one_shard_reaches_only_the_receiver_of_the_whole():
    large = X * [1, 1, 1, 2.0**50]
    async with loopback(NAMES) as parties:
        results = await run(products(), parties, {"alice": {"x": large}, "bob": {"y": large}})
    assert results["alice"] is None and results["bob"] is None
    assert isinstance(results["carol"], engine.RangeError)
