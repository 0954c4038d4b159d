"""The command must end at once, and write nothing, while one of its threads is still at work."""

import json
import signal
import time
from contextlib import ExitStack

import pytest

from tests.cli.command import finish, start
from tests.runtime.faults.drills import Drill, configure

BUSY = """\
import pathlib, time
from engine.compiler import compile

def stall(*_):
    pathlib.Path(__file__).with_name("busy").touch()
    time.sleep(100)

compile.compile_program = stall

def f(x, y):
    if {tracing}:
        stall()
    return x + y
"""


@pytest.mark.parametrize(
    ("work", "fault"), [("tracing", "kill"), ("compiling", "kill"), ("compiling", "ctrl-c")]
)
@pytest.mark.long
def test_a_busy_party_ends_at_once(tmp_path, work, fault):
    programs = {"alice": BUSY.format(tracing=work == "tracing"), "bob": "f = lambda x, y: x + y"}
    with ExitStack() as stack:
        scenario = configure(Drill("2pc", fault), tmp_path, stack) | {"outputs": ["alice"]}
        processes = []
        for name, program in programs.items():
            inputs = {"x": {"owner": "alice"}, "y": {"owner": "bob"}}
            for entry in inputs.values():
                entry.update({"value": 1} if entry["owner"] == name else {"file": "theirs.npy"})
            (tmp_path / f"{name}.py").write_text(program)
            file = tmp_path / f"{name}.yaml"
            file.write_text(json.dumps({**scenario, "inputs": inputs, "program": f"{name}.py:f"}))
            processes.append(start("run", file, "--party", name, "--out", tmp_path / name))
            stack.callback(processes[-1].kill)
        alice, bob = processes
        deadline = time.monotonic() + 40
        while not (tmp_path / "busy").exists():
            assert alice.poll() is None and time.monotonic() < deadline, finish(alice).stderr
            time.sleep(0.02)
        began = time.monotonic()
        bob.kill() if fault == "kill" else alice.send_signal(signal.SIGINT)
        done = finish(alice)
        seconds = time.monotonic() - began
        other = finish(bob)
    print(f"{work}, {fault}: {seconds:.2f} s")
    assert seconds < 10 and not done.stdout and not (tmp_path / "alice").exists()
    if fault == "kill":
        assert done.returncode == 1 and "Error: Lost bob" in done.stderr
    else:
        assert done.returncode == 130 and done.stderr.splitlines()[-1] == "Interrupted."
        assert other.returncode == 1 and "alice" in other.stderr.partition("Error: ")[2]
        assert not (tmp_path / "bob").exists()
