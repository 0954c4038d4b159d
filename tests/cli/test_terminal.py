"""Names from a scenario, a plan or a peer reach the terminal as text."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.cli.command import ROOT, hushring

PROGRAM = r"""
def f(x):
    print("printed \x1b[2J")
    return {"out\x1b]0;title\x07\x9b2J\u202e\nforged": x * x}
"""
SCENARIO = r"""
parties: [alice, bob, carol]
program: f.py:f
inputs:
  x: {owner: alice, value: a, categories: [a, "b\e[2J\x9b\u202e\nforged"]}
outputs: bob
"""
BAR = r"""
import logging, sys
from engine.cli import terminal

sys.stderr = terminal.text_only(sys.stderr)
terminal._BAR_AFTER = 0
with terminal.session(), terminal.progress_bar("Running") as progress:
    progress(0.5, "[/red] :smile: \x1b]0;stage\x07")
    logging.getLogger("engine").info("[bold]peer\x1b]0;log\x07")
"""


def write(directory, scenario=SCENARIO, program=PROGRAM):
    (directory / "f.py").write_text(program)
    (directory / "s.yaml").write_text(scenario)
    return directory / "s.yaml"


def assert_text(done):
    assert not re.search("[\x1b\x07\x9b\u202e]|\nforged", done.stdout + done.stderr)


@pytest.mark.long
def test_check_and_its_errors(tmp_path):
    done = hushring("check", write(tmp_path), "--profile")
    assert_text(done)
    assert r"b\u001b[2J\x9b" in done.stdout and r"printed \x1b[2J" in done.stderr
    done = hushring("check", write(tmp_path, SCENARIO.replace("f.py:f", r'"\e[2J.plan"')), status=2)
    assert_text(done)
    assert r"\x1b[2J.plan" in done.stderr


@pytest.mark.long
def test_results(tmp_path):
    done = hushring("run", write(tmp_path, program=PROGRAM.replace("print", "str")), "--profile")
    assert_text(done)
    assert r"out\x1b]0;title" in done.stdout


def test_the_progress_bar_and_the_logs_above_it():
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen([sys.executable, "-c", BAR], stderr=theirs, cwd=ROOT, env=environment):
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # Linux's way to say that the other end is closed.
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert rb"[/red] :smile: \x1b]0;stage\x07" in shown
    assert rb"[bold]peer\x1b]0;log\x07" in shown
    assert b"\x1b]" not in shown
