"""A training with checkpoints, from Python."""

import asyncio

import numpy as np
import pytest

import engine
from engine import SHARED, Input, InputError, PeerError, PreprocessingError
from engine.runtime.party import session_of
from engine.testing import loopback
from engine.workflows import Training
from tests.workflows.together import run

THREE = ["alice", "bob", "carol"]
X = np.arange(10.0)
GIVEN = {"alice": {"x": X}}


def epoch(mean, x):
    mean = mean + 0.5 * (x.mean() - mean)
    return {"mean": mean, "estimate": mean}


PLAN = engine.trace(
    epoch,
    {"mean": Input(SHARED, ()), "x": Input("alice", (10,))},
    {"mean": SHARED, "estimate": "bob"},
)


def training(directory, program=PLAN, start=lambda: 0.0, **changes):
    usual = {"state": "mean", "repeat": 4, "checkpoints": directory / "{party}"}
    return Training(program, start, **usual | changes)


def after(epochs):
    return pytest.approx(X.mean() * (1 - 0.5**epochs), abs=1e-6)


async def test_a_training_resumes_after_a_party_is_lost(tmp_path):
    async with loopback(THREE) as parties:

        def kill_in_the_third(done, stage):
            if stage == "Epoch 3 of 4":
                parties.kill("carol")

        errors = await run(training(tmp_path), parties, GIVEN, progress=kill_in_the_third)
    assert all(isinstance(error, PeerError) for error in errors.values())
    stages = set()
    async with loopback(THREE) as parties:
        results = await run(training(tmp_path), parties, GIVEN, progress=lambda _, x: stages.add(x))
        states = (parties[name].reveal(results[name]["mean"], "carol") for name in THREE)
        assert (await asyncio.gather(*states))[2] == after(4)
    assert stages == {"Epoch 3 of 4", "Epoch 4 of 4"}
    assert [results[name]["estimate"] for name in THREE] == [None, after(4), None]
    assert [path.name for path in (tmp_path / "bob").iterdir()] == ["epoch-4"]


async def test_a_finished_training_gives_its_result_again_and_can_be_continued(tmp_path):
    profile = engine.Profile()
    async with loopback(THREE) as parties:
        await run(training(tmp_path, repeat=2), parties, GIVEN)
        again = await run(training(tmp_path, repeat=2), parties, GIVEN, profile=profile)
        further = await run(training(tmp_path, repeat=3), parties, GIVEN)
    assert again["bob"]["estimate"] == after(2) and profile.online.bytes == 0
    assert further["bob"]["estimate"] == after(3)


async def test_preprocessing_covers_every_epoch_and_no_more(tmp_path):
    async with loopback(THREE[:2], protocol="2pc-dealer", store=tmp_path / "stores") as parties:
        await asyncio.gather(*map(training(tmp_path).preprocess, parties.values()))
        assert (await run(training(tmp_path), parties, GIVEN))["bob"]["estimate"] == after(4)
        errors = await run(training(tmp_path, repeat=5), parties, GIVEN)
    assert all(isinstance(error, PreprocessingError) for error in errors.values())


async def test_a_state_among_the_inputs_is_refused(tmp_path):
    async with loopback(THREE, wait=30) as parties:
        errors = await run(training(tmp_path), parties, GIVEN | {"bob": {"mean": 1.0}})
    assert "without the state mean" in str(errors["bob"]) and isinstance(errors["alice"], PeerError)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"program": epoch}, "program is a Plan"),
        ({"start": lambda x: x}, "`start` takes no input"),
        ({"start": lambda: np.zeros(2)}, r"`start` makes real of shape \[2\]"),
        ({"state": "model"}, "must return the next state"),
        ({"state": "estimate"}, "must go to `shared`"),
        ({"repeat": 0}, "repeat must be a whole number"),
        ({"checkpoints": None}, "checkpoints is a directory"),
    ],
)
def test_a_bad_argument_is_named(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        training(tmp_path, **changes)


@pytest.mark.parametrize("factor", [2.0, 2.0**50])
async def test_a_checkpoint_keeps_the_verdict_on_its_state(tmp_path, factor):
    """Only the first epoch can overflow, and the second starts from its files."""
    inputs = {"mean": Input(SHARED, ()), "x": Input("alice", ())}
    outputs = {"mean": SHARED, "estimate": "bob"}
    plan = engine.trace(lambda mean, x: {"mean": mean * x, "estimate": mean}, inputs, outputs)
    for repeat, x in (1, factor), (2, 0.0):
        async with loopback(THREE) as parties:
            work = training(tmp_path, plan, lambda: 2.0**50, repeat=repeat)
            results = await run(work, parties, {"alice": {"x": x}})
        if repeat == 1:
            assert results["bob"]["estimate"] == 2**50
    assert results["alice"]["estimate"] is None and results["carol"]["estimate"] is None
    if factor == 2:
        assert results["bob"]["estimate"] == 2**51
    else:
        assert isinstance(results["bob"], engine.RangeError)


async def test_only_a_checkpoint_of_an_earlier_release_may_name_another_plan(
    tmp_path, monkeypatch, caplog
):
    def other(factor):
        def step(mean, x):
            return epoch(mean * factor / factor, x)

        inputs = {"mean": Input(SHARED, ()), "x": Input("alice", (10,))}
        return engine.trace(step, inputs, {"mean": SHARED, "estimate": "bob"})

    async with loopback(THREE) as parties:
        with monkeypatch.context() as patch:
            patch.setattr(engine.workflows.training, "TRACING", 1)
            await run(training(tmp_path, repeat=1), parties, GIVEN)
        resumed = await run(training(tmp_path, other(2), repeat=2), parties, GIVEN)
        again = await run(training(tmp_path, other(2), repeat=3), parties, GIVEN)
        refused = await run(training(tmp_path, other(4)), parties, GIVEN)
    assert (resumed["bob"]["estimate"], again["bob"]["estimate"]) == (after(2), after(3))
    assert caplog.text.count("from an earlier release") == len(THREE)
    assert "was made with plan" in str(refused["bob"])


async def test_a_checkpoint_in_the_earlier_default_format_goes_on_in_it(tmp_path):
    async with loopback(THREE, ring=128) as parties:
        await run(training(tmp_path, repeat=2), parties, GIVEN)
    async with loopback(THREE) as parties:
        resumed = await run(training(tmp_path), parties, GIVEN)
        fresh = await run(training(tmp_path / "new"), parties, GIVEN)
    assert resumed["bob"]["estimate"] == after(4)
    assert [each["bob"]["mean"].settings["ring"] for each in (resumed, fresh)] == [128, 256]


async def test_the_start_of_a_float32_training_is_float32(tmp_path):
    inputs = {"mean": Input(SHARED, (), np.float32), "x": Input("alice", 10, np.float32)}
    plan = engine.trace(epoch, inputs, {"mean": SHARED, "estimate": "bob"})
    async with loopback(THREE) as parties:
        alone = training(tmp_path, plan)
        (start, *_) = alone.foresee(session_of(parties["bob"]).target_for, {})
        (made,) = start.outputs(session_of(parties["bob"]).target_for)
        results = await run(alone, parties, GIVEN)
    assert made.format.ring == 128 and results["bob"]["mean"].dtype == np.float32
