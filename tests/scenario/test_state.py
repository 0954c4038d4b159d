"""State and checkpoints, without starting a process."""

import shutil
from itertools import product

import pytest

import engine
from engine.errors import ConfigError, InputError, MismatchError
from engine.scenario.check import check_scenario
from engine.scenario.schema import Options, load_scenario
from engine.workflows.checkpoints import Checkpoints, trained_state
from engine.workflows.training import common_epoch
from tests.cli.command import ROOT
from tests.cli.test_training import write

SAMPLE = ROOT / "tests/samples/version-1.checkpoints"


def held(*epochs):
    return {f"p{at}": {n: ("training", f"id{n}") for n in own} for at, own in enumerate(epochs)}


def test_every_moment_of_an_epoch_resumes_from_what_all_have():
    before_saving, saved, pruned = (3, 4), (3, 4, 5), (4, 5)
    for moment in product([before_saving, saved, pruned], repeat=3):
        assert common_epoch(held(*moment)) == (4 if before_saving in moment else 5)
    for moment in product([(), (0,)], repeat=3):
        assert common_epoch(held(*moment)) == (None if () in moment else 0)


@pytest.mark.parametrize("epochs", [[(0, 1), ()], [(5,), (4,)], [(3, 4, 5), (3,)]])
def test_a_loss_is_not_taken_for_an_interruption(epochs):
    with pytest.raises(MismatchError, match="missing"):
        common_epoch(held(*epochs))


def test_two_runs_of_one_epoch_are_not_combined():
    forked = held((4, 5), (4, 5))
    forked["p1"][5] = ("training", "another")
    with pytest.raises(MismatchError, match="different runs"):
        common_epoch(forked)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("t.yaml", "repeat: 2", "repeat: 0", "whole number"),
        ("t.yaml", "repeat: 2", "repeat: true", "whole number"),
        ("t.yaml", "start: m.py:initial, ", "", "needs a state"),
        ("t.yaml", "owner: shared", "owner: bob", "Only a shared input"),
        ("t.yaml", "m.py:initial", "m.py:initail", "no function 'initail'"),
        ("t.yaml", "m.py:initial", "m.py:serve", "`start` takes no input"),
        ("t.yaml", "model: shared", "model: bob", "must go to `shared`"),
        ("t.yaml", "count: bob", "count: shared", "Only the state"),
        ("t.yaml", "repeat: 2", "roles: {dave: bob}", "for a plan file"),
        ("t.yaml", "repeat: 2", "roles: {bob: dave}", "dave"),
        ("m.py", "+ 1", "+ 0.5", "model.count, `start` makes integer .* returns real"),
        ("m.py", "(first, moved + step * step)", "[first, moved]", "other containers"),
    ],
)
def test_mistakes_are_named(tmp_path, file, old, new, message):
    scenario = write(tmp_path, 2)
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    with pytest.raises(ConfigError, match=message):
        check_scenario(load_scenario(Options(str(scenario), {}, {})), None)


def test_the_sample_of_version_1_loads():
    alice, bob = (Checkpoints(SAMPLE / name).load(2) for name in ("alice", "bob"))
    assert alice.notes == bob.notes
    assert (alice.notes.epoch, alice.notes.repeat) == (2, 2)
    assert [secret.shape for secret in alice.state.part("pair").tree()] == [(2,), (2,)]
    assert isinstance(bob.state.part("pair[1]"), engine.Secret)
    with pytest.raises(InputError, match="no part 'pairs'"):
        bob.state.part("pairs")


def test_damage_and_later_versions_are_told_apart(tmp_path, caplog):
    shutil.copytree(SAMPLE / "alice", tmp_path, dirs_exist_ok=True)
    index = tmp_path / "epoch-2/state.nest"
    text = index.read_text()
    for old, new, message in [
        ('"version": 1', '"version": 3', "later release"),
        ("}}", "", "damaged"),
        ('"0.secret"', '"../0.secret"', "damaged"),
        ('"1.secret"', '"2.secret"', "not the Secret that was saved"),
        ('"epoch": 2', '"epoch": 1', "renamed"),
    ]:
        index.write_text(text.replace(old, new))
        with pytest.raises(InputError, match=message):
            trained_state(tmp_path)
    index.write_text(text.replace('"repeat": 2', '"repeat": 9'))
    trained_state(tmp_path)
    assert "unfinished: this is epoch 2 of 9" in caplog.text


def test_one_process_trains_in_a_directory(tmp_path):
    first, second = Checkpoints(tmp_path).locked(), Checkpoints(tmp_path).locked()
    with first, pytest.raises(ConfigError, match="Another process"), second:
        pass


def test_the_sample_of_opened_outputs_still_opens(tmp_path):
    checkpoints, sample = Checkpoints(tmp_path), SAMPLE.parent
    checkpoints.path(2).mkdir()
    assert checkpoints.opened(2) is None
    content = (sample / "version-1.opened.npz").read_bytes()
    (checkpoints.path(2) / "opened.npz").write_bytes(content)
    (vector, count), fault = checkpoints.opened(2)
    assert (vector.tolist(), count, fault) == ([1.5, -2.0], 3, "")
    (checkpoints.path(2) / "opened.npz").write_bytes(content.replace(b"\xf8?", b"\xf9?"))
    with pytest.raises(InputError, match="damaged"):
        checkpoints.opened(2)
