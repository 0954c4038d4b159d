"""Run one trial: a process for each party and the dealer, on loopback, under a deadline."""

import json
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from engine.config.cluster import DEALER
from engine.net.identity import write_identity

Figures = dict[str, float]


class TrialError(Exception):
    """A process failed, or the trial ran out of time."""


@dataclass(frozen=True)
class Trial:
    load: str
    size: int
    protocol: str
    ring: int = 128
    loop: str = "uvloop"


def run(trial: Trial, seconds: float) -> Figures:
    """Each figure that the parties report, at its worst among them."""
    parties = ["alice", "bob", "carol"][: 3 if trial.protocol == "3pc" else 2]
    everyone = parties + [DEALER] * (trial.protocol == "2pc-dealer")
    with ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="hushring-soak-"))
        sockets = {
            name: stack.enter_context(socket.create_server(("127.0.0.1", 0))) for name in everyone
        }
        members = {
            name: {
                "address": f"127.0.0.1:{bound.getsockname()[1]}",
                "certificate": str(write_identity(name, directory).certificate),
            }
            for name, bound in sockets.items()
        }
        config: dict[str, Any] = {"protocol": trial.protocol, "ring": trial.ring}
        config["parties"] = {name: members.pop(name) for name in parties}
        config |= members
        children = {}
        for name, bound in sockets.items():
            orders = json.dumps([name, bound.fileno(), config, asdict(trial)])
            children[name] = stack.enter_context(
                subprocess.Popen(
                    [sys.executable, "-m", "soak.member", orders],
                    cwd=Path(__file__).parent.parent,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    pass_fds=[bound.fileno()],
                    start_new_session=True,
                )
            )
            stack.callback(children[name].kill)
        deadline = time.monotonic() + seconds
        while any(children[name].poll() != 0 for name in parties):
            for name, child in children.items():
                if child.poll():
                    raise TrialError(f"{name} ended with status {child.returncode}")
            if time.monotonic() > deadline:
                raise TrialError(f"not finished after {seconds:g} s")
            time.sleep(0.05)
        reports = [json.load(out) for name in parties if (out := children[name].stdout)]
    return {figure: max(report[figure] for report in reports) for figure in reports[0]}
