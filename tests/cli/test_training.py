"""Training through the real command. The state counts its epochs, so a lost one shows."""

import json
import re
import shutil
import signal
import socket
import stat
from contextlib import ExitStack

import pytest

from tests.cli.command import finish, hushring, run_json, start

pytestmark = pytest.mark.long

PROGRAM = """\
import engine

def initial():
    chance = engine.random.uniform(1, 2, 2)
    return {"count": 0, "pair": (chance, chance)}

def epoch(model, step):
    first, moved = model["pair"]
    model = {"count": model["count"] + 1, "pair": (first, moved + step * step)}
    return {"model": model, "count": model["count"]}

def serve(pair):
    return {"moved": pair[1] - pair[0], "kept": {"again": pair}}
"""
TRAIN = """\
parties: %s
program: m.py:epoch
repeat: %d
inputs:
  model: {owner: shared, start: m.py:initial, file: "saved/{party}"}
  step: {owner: alice, value: 2, range: [0, 4], shape: []}
outputs: {model: shared, count: bob}
"""
SERVE = """\
parties: %s
program: m.py:serve
inputs:
  pair: {owner: shared, file: "%s", array: %s}
outputs: {moved: alice, kept: shared}
"""
THREE, TWO = "[alice, bob, carol]", "[alice, bob]"


def write(directory, repeat, parties=THREE):
    (directory / "m.py").write_text(PROGRAM)
    (directory / "t.yaml").write_text(TRAIN % (parties, repeat))
    return directory / "t.yaml"


def moved(directory, out, file="saved/{party}", part="pair", parties=THREE):
    (directory / "s.yaml").write_text(SERVE % (parties, file, part))
    return run_json(directory / "s.yaml", "--out", directory / out)["outputs"]["alice"]["moved"]


def files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_a_training_finishes_continues_and_serves(tmp_path):
    saved = tmp_path / "saved"
    done = hushring("run", write(tmp_path, 2), "--json")
    assert "epoch 2 of 2" in done.stderr
    assert json.loads(done.stdout)["outputs"]["bob"] == {
        "model": {"secret": str(saved / "bob/epoch-2")},
        "count": 2,
    }
    before = files(saved)
    assert {path.parent.name for path in before} == {"epoch-2"}
    assert {stat.S_IMODE(path.stat().st_mode) for path in before} == {0o600}
    assert "is finished" in hushring("run", tmp_path / "t.yaml").stderr
    assert files(saved) == before

    # As if carol had been killed while she saved epoch 3, which the others did save.
    shutil.copytree(saved, tmp_path / "earlier")
    hushring("run", write(tmp_path, 3))
    shutil.copytree(tmp_path / "earlier", saved, dirs_exist_ok=True)
    (saved / "carol/epoch-3").rename(saved / "carol/.unfinished-checkpoint")
    assert "Resuming after epoch 2 of 5" in hushring("run", write(tmp_path, 5)).stderr
    assert [path.name for path in saved.glob("*/*")] == ["epoch-5"] * 3
    assert moved(tmp_path, "out") == [20, 20]
    assert moved(tmp_path, "more", "out/{party}/kept.nest", "again") == [20, 20]


def test_checkpoints_that_do_not_belong_are_refused_and_kept(tmp_path):
    saved, scenario = tmp_path / "saved", write(tmp_path, 2)

    def refused(message, *flags, status=1):
        before = files(saved)
        assert message in hushring("run", scenario, *flags, status=status).stderr
        assert files(saved) == before

    hushring("run", scenario, "--input", f"model={tmp_path}/other/{{party}}")
    hushring("run", scenario)
    refused("was made with ring 256, and this run has 64", "--set", "ring=64")
    (tmp_path / "m.py").write_text(PROGRAM.replace("+ 1", "+ 2"))
    refused("was made with plan")
    write(tmp_path, 4)
    shutil.rmtree(saved / "bob")
    refused("alice has epoch 2; bob has none")
    shutil.copytree(saved / "alice", saved / "bob", dirs_exist_ok=True)
    refused("is alice's checkpoint, and this is bob", status=2)
    shutil.copytree(tmp_path / "other/bob", saved / "bob", dirs_exist_ok=True)
    refused("different trainings")


def test_check_and_preprocess_count_every_epoch(tmp_path):
    scenario, store = write(tmp_path, 3, TWO), tmp_path / "store"
    whole = hushring("check", scenario).stdout.partition("`start` and 3 epochs")[2]
    hushring("preprocess", scenario, "--store", store)
    assert not (tmp_path / "saved").exists()
    online = run_json(scenario, "--store", store)["profile"]["online"]
    assert whole.split()[:4] == ["online", f"{online['bytes']:,}", "bytes", f"{online['rounds']:,}"]
    write(tmp_path, 4, TWO)
    assert "hushring preprocess" in hushring("run", scenario, "--store", store, status=1).stderr
    assert moved(tmp_path, "out", parties=TWO) == [12, 12]


def test_deployed_parties_resume_however_they_are_stopped(tmp_path):
    names, repeat = ("alice", "bob", "carol"), 60
    roster = {}
    with ExitStack() as stack:
        for name in names:
            hushring("keygen", name, "--out", tmp_path)
            port = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            roster[name] = {"address": f"127.0.0.1:{port}", "certificate": f"{name}.crt"}
    scenario = write(tmp_path, repeat, json.dumps(roster))

    def attempt(victim=None, how=None, *flags):
        with ExitStack() as stack:
            processes = {n: start("run", scenario, "--party", n, "--json", *flags) for n in names}
            for process in processes.values():
                stack.callback(process.kill)
            if victim:
                epochs = (line for line in processes[victim].stderr if "Job 'epoch" in line)
                assert len(list(zip(range(3), epochs, strict=False))) == 3
                processes[victim].send_signal(how)
            return {name: finish(process) for name, process in processes.items()}

    for victim, how in zip(names, [signal.SIGKILL, signal.SIGINT, signal.SIGKILL], strict=True):
        assert all(done.returncode for done in attempt(victim, how, "--set=network=wan").values())
    last = attempt()
    assert [done.returncode for done in last.values()] == [0, 0, 0]
    assert int(re.search(r"Resuming after epoch (\d+)", last["bob"].stderr)[1]) >= 3
    assert json.loads(last["bob"].stdout)["outputs"]["bob"]["count"] == repeat
    assert moved(tmp_path, "out") == [4 * repeat] * 2


def test_plan_files_train_under_other_names_with_their_defaults(tmp_path):
    import engine
    from engine import PUBLIC, SHARED, Input

    def epoch(model, step, rate):
        total = model["total"] + step * rate
        return {"model": {"total": total}, "total": total}

    inputs = {"model": {"total": Input(SHARED, ())}, "step": Input("one", ())}
    inputs["rate"] = Input(PUBLIC, ())
    plan = engine.trace(epoch, inputs, {"model": SHARED, "total": "two"}, state={"rate": 0.5})
    plan.save(tmp_path / "epoch.plan")
    engine.trace(lambda: {"total": 1.0}, {}, SHARED).save(tmp_path / "start.plan")
    (tmp_path / "t.yaml").write_text(
        f"parties: {THREE}\nprogram: epoch.plan\nroles: {{one: alice, two: bob}}\nrepeat: 2\n"
        "inputs:\n  model: {owner: shared, start: start.plan, file: 'saved/{party}'}\n"
        "  step: {owner: alice, value: 3}\n"
    )
    digest = hushring("check", tmp_path / "t.yaml").stdout.split()[-1]
    refusal = hushring("run", tmp_path / "t.yaml", "--approve", plan.digest, status=2)
    assert "digest of the plan alone" in refusal.stderr
    assert run_json(tmp_path / "t.yaml", "--approve", digest)["outputs"]["bob"]["total"] == 4


def test_a_last_output_that_could_not_be_written_is_written_by_the_rerun(tmp_path):
    scenario, out = write(tmp_path, 2), tmp_path / "out"
    (out / "bob/count.npy/in the way").mkdir(parents=True)
    hushring("run", scenario, "--out", out, status=1)
    shutil.rmtree(out)
    assert "is finished" in hushring("run", scenario, "--out", out, "--format=json").stderr
    assert json.loads((out / "bob/result.json").read_text()) == {"count": 2}


@pytest.mark.long
def test_a_finished_training_says_if_its_checkpoint_has_no_outputs(tmp_path):
    hushring("run", write(tmp_path, 1))
    (tmp_path / "saved/bob/epoch-1/opened.npz").unlink()
    assert "holds none of its epoch's outputs" in hushring("run", tmp_path / "t.yaml").stderr


@pytest.mark.parametrize(("faulty", "status"), [(2, 0), (4, 1)])
def test_a_faulty_output_does_not_stop_the_training(tmp_path, faulty, status):
    """Or the others would see in which epoch it came."""
    scenario = write(tmp_path, 4)
    share = f'"count": step / (model["count"] - {faulty})}}'
    (tmp_path / "m.py").write_text(PROGRAM.replace('"count": model["count"]}', share))
    assert "Output count is faulty" in hushring("run", scenario, status=status).stderr
    assert [path.name for path in tmp_path.glob("saved/*/*")] == ["epoch-4"] * 3
    hushring("run", scenario, status=status)
