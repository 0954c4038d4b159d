"""All parties on one machine."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from engine.release import RELEASE
from tests.cli.command import (
    MEAN,
    PROGRAM,
    ROOT,
    SCENARIO,
    SENIOR,
    finish,
    hushring,
    run_json,
    start,
    write_payroll,
)

# Each child notes its process id beside the program, and then never finishes.
STUCK = """\
import os, pathlib, time
pathlib.Path(__file__).with_name(f"{os.getpid()}.pid").touch()
time.sleep(600)
"""


def test_version_and_help_load_no_heavy_library():
    assert hushring("--version").stdout == f"hushring {RELEASE}\n"
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "engine", "run", "--help"],
        capture_output=True,
        text=True,
        cwd=ROOT,
    )
    assert "--party NAME" in done.stdout
    assert not [name for name in ("numpy", "ruamel", "cryptography") if name in done.stderr]


def test_a_run_shows_results_receivers_and_the_cost_that_check_foretold(tmp_path):
    file = write_payroll(tmp_path, program=PROGRAM + "print('chatter')")
    checked = hushring("check", file, "--save-plan", tmp_path / "p.plan").stdout
    digest = checked.split()[-1]
    done = hushring("run", file, "--approve", digest, "--profile", "--out", tmp_path / "out")
    lines = [line.split() for line in done.stdout.splitlines()]
    for line in ["mean", str(MEAN)], ["alice", "mean,", "senior"], ["carol", "nothing"]:
        assert line in lines
    online = next(line for line in lines if line[:1] == ["online"])
    assert online[:5] in [line.split() for line in checked.splitlines()]
    assert "chatter" in done.stderr
    assert "chatter" not in done.stdout
    written = {
        str(path.relative_to(tmp_path / "out")): np.load(path).item()
        for path in (tmp_path / "out").glob("*/*")
    }
    expected = {"alice/mean.npy": MEAN, "alice/senior.npy": SENIOR, "bob/mean.npy": MEAN}
    assert written == pytest.approx(expected, abs=1e-5)


@pytest.mark.long
def test_json_from_a_plan_file_under_another_setting(tmp_path):
    hushring("check", write_payroll(tmp_path), "--save-plan", tmp_path / "p.plan")
    file = write_payroll(tmp_path, SCENARIO.replace("payroll.py:payroll", "p.plan"), "")
    printed = run_json(file, "--set", "protocol=clear")
    assert printed["outputs"]["bob"] == {"mean": pytest.approx(MEAN, abs=1e-5)}
    assert printed["outputs"]["carol"] == {}
    assert set(printed["profile"]["online"]) == {"bytes", "rounds", "seconds"}


@pytest.mark.long
def test_a_shared_output_feeds_a_later_scenario(tmp_path):
    file = write_payroll(tmp_path, SCENARIO.replace("senior: alice", "senior: shared"))
    assert "--out DIR" in hushring("run", file, status=2).stderr
    outputs = run_json(file, "--out", tmp_path / "kept")["outputs"]
    assert outputs["carol"] == {"senior": {"secret": f"{tmp_path}/kept/carol/senior.secret"}}
    assert "earlier share" in hushring("run", file, "--out", tmp_path / "kept", status=2).stderr
    later = """
        parties: [carol, bob, alice]
        program: payroll.py:halves
        inputs: {total: {owner: shared, file: "kept/{party}/senior.secret"}}
        outputs: bob"""
    file = write_payroll(tmp_path, later, "def halves(total): return total / 2, total > 0")
    assert run_json(file)["outputs"]["bob"] == {"result": [pytest.approx(SENIOR / 2), True]}


@pytest.mark.parametrize(
    ("scenario", "program", "status", "message"),
    [
        (SCENARIO.replace("1e7", "45000"), PROGRAM, 2, "salaries[1] is outside"),
        (SCENARIO, PROGRAM.replace("+ bonus", "+ 1 / 0"), 2, "payroll.py:2: ZeroDivisionError"),
        (SCENARIO, PROGRAM.replace("(pay *", "(pay * pay * pay * pay * pay * pay *"), 1, "senior"),
    ],
    ids=["input", "program", "overflow"],
)
@pytest.mark.long
def test_a_failed_run_names_the_cause_and_writes_nothing(
    tmp_path, scenario, program, status, message
):
    file = write_payroll(tmp_path, scenario, program)
    done = hushring("run", file, "--out", tmp_path / "new/out", status=status)
    assert message in done.stderr.partition("Error: ")[2]
    assert "withdrew" not in done.stderr
    assert done.stdout == ""
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--set", "rnig=64"], "Did you mean 'ring'"),
        (["--set", "ring"], "KEY=VALUE"),
        (["--key", "a.key"], "Add --party"),
    ],
)
def test_a_wrong_flag_is_named(flags, message):
    done = hushring("run", "scenarios/millionaires/scenario.yaml", *flags, status=2)
    assert message in done.stderr


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] in ("", "Z")


@pytest.mark.parametrize(
    ("victim", "number", "status", "message"),
    [
        ("parent", signal.SIGINT, 130, "Interrupted.\n"),
        ("parent", signal.SIGTERM, 143, "Interrupted.\n"),
        ("parent", signal.SIGKILL, -9, ""),
        ("child", signal.SIGKILL, 1, "process ended by signal 9"),
    ],
)
@pytest.mark.long
def test_a_signal_ends_every_process_and_leaves_nothing(tmp_path, victim, number, status, message):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    parent = start(
        *("run", write_payroll(tmp_path, program=STUCK), "--out", scratch),
        env={**os.environ, "TMPDIR": str(scratch)},
    )
    try:
        eventually(lambda: len(list(tmp_path.glob("*.pid"))) == 3)
        children = [int(file.stem) for file in tmp_path.glob("*.pid")]
        assert len(list(scratch.iterdir())) == 2  # the keys, and the unfinished results
        os.kill(parent.pid if victim == "parent" else children[0], number)
        done = finish(parent)
    finally:
        parent.kill()
    assert done.returncode == status
    assert message in done.stderr
    assert len(done.stderr.splitlines()) == bool(message)
    eventually(lambda: all(map(has_ended, children)))
    assert list(scratch.iterdir()) == []
