"""Follows a page of the docs as its reader would. CONTRIBUTING.md has the conventions."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from ruamel.yaml import YAML

from engine.scenario.schema import Options, load_scenario

ROOT = Path(__file__).parents[2]
PATIENCE = 240


class Block(NamedTuple):
    language: str
    text: str
    file: str


def blocks(page):
    found = re.findall(r"(?:`([\w.]+\.\w+)`:\n\n)?^```(\w*)\n(.*?)^```", page, re.M | re.S)
    return [Block(language, text, file) for file, language, text in found]


def only_named(line):
    """Whether a line installs, downloads, tests or benchmarks. What it names must then exist."""
    if target := re.match(r"make ([\w-]+)", line):
        assert f"\n{target[1]}:" in (ROOT / "Makefile").read_text(), line
    elif module := re.match(r"python -m ((?:benchmarks|examples|soak)\S*)", line):
        assert find_spec(module[1]), line
    elif tests := re.search(r"\bpytest (\S+)", line):
        assert (ROOT / tests[1]).exists(), line
    else:
        return line.startswith(". .venv/")
    return True


class Reader:
    def __init__(self, directory):
        self.directory = directory
        self.printed = ""
        self.script = ""

    def follow(self, page):
        if "scenarios/" in page:
            leftovers = shutil.ignore_patterns("checkpoints", "__pycache__")
            shutil.copytree(ROOT / "scenarios", self.directory / "scenarios", ignore=leftovers)
        expected = []
        for language, text, file in blocks(on_loopback(page)):
            if file:
                (self.directory / file).write_text(text)
            if language == "yaml":
                self.hold_to_schema(text)
            elif language == "sh":
                self.shell(text)
            elif language == "text":
                expected += text.splitlines()
            elif not file:
                assert language == "python", f"Nothing tests this block:\n{text}"
                self.script += text
        if self.script:
            (self.directory / "example.py").write_text(self.script)
            assert self.together(["python example.py"]) == ""
        printed = [line.split() for line in self.printed.splitlines()]
        for line in filter(None, expected):
            assert line.split() in printed, self.printed

    def hold_to_schema(self, text):
        yaml = YAML(typ="safe")
        given = yaml.load(text)
        rest = {"parties": ["alice", "bob", "carol"], "inputs": {"x": {"owner": "public"}}}
        if "model" not in given:
            rest["program"] = "program.py:function"
        whole = self.directory / "whole.yaml"
        yaml.dump(rest | given, whole)
        load_scenario(Options(str(whole), {}, {}))

    def shell(self, text):
        waiting = []
        for line in text.splitlines():
            if only_named(line):
                continue
            if "DIGEST" in line:
                line = line.replace("DIGEST", re.findall(r"--approve (\w{64})", self.printed)[-1])
            waiting.append(line)
            if not (line.endswith("&") or "--party" in line):
                self.together(waiting)
                waiting = []
        self.together(waiting)

    def together(self, lines):
        """Runs the lines side by side, and returns what they logged. A dealer is stopped last."""
        logged = ""
        with ExitStack() as stack:
            started = [(line, *self.start(line, stack)) for line in lines]
            for line, process, out, err in sorted(started, key=lambda s: is_dealer(s[0])):
                if is_dealer(line):
                    assert process.poll() is None, read(err)
                    continue
                assert process.wait(PATIENCE) == 0, f"{line}\n{read(err)}"
                self.printed += read(out)
                logged += read(err)
        return logged

    def start(self, line, stack):
        host = re.search(r"# at (\w+)$", line)
        out, err = (stack.enter_context(tempfile.TemporaryFile("w+")) for _ in range(2))  # noqa: SIM115
        commands = 'python() { "$0" "$@"; }; hushring() { python -m engine "$@"; }; '
        process = subprocess.Popen(
            ["bash", "-ec", commands + line.removesuffix("&"), sys.executable],
            cwd=self.directory / (host[1] if host else ""),
            env=os.environ | {"PYTHONPATH": str(ROOT)},
            stdout=out,
            stderr=err,
            start_new_session=True,
        )
        stack.callback(stop, process)
        return process, out, err


def on_loopback(page):
    """The page with a free loopback port in place of each example host."""
    with ExitStack() as stack:
        for address in set(re.findall(r"\w+\.example:\d+", page)):
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            page = page.replace(address, f"127.0.0.1:{listener.getsockname()[1]}")
    return page


def is_dealer(line):
    return line.startswith("hushring dealer")


def read(file):
    file.seek(0)
    return file.read()


def stop(process):
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
        process.wait()
