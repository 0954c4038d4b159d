"""Secrets that pass from one run of a workflow to the next carry the verdict of its checks."""

import numpy as np
import pytest

import engine
from engine import SHARED, Input
from engine.cost.profile import add_up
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
    whole = runnable.under(session.settings, NAMES).foresee(session.target, {})
    cost = add_up((runs.cost({"parties": NAMES}), runs.times) for runs in whole).online
    assert (cost.bytes, cost.rounds) == (profile.online.bytes, profile.online.rounds)


async def test_an_overflow_in_one_shard_reaches_only_the_receiver_of_the_whole():
    large = X * [1, 1, 1, 2.0**50]
    async with loopback(NAMES) as parties:
        results = await run(products(), parties, {"alice": {"x": large}, "bob": {"y": large}})
    assert results["alice"] is None and results["bob"] is None
    assert isinstance(results["carol"], engine.RangeError)
