"""What a user waits for besides the protocol: compiling, and starting the command."""

import gc
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from timeit import repeat, timeit
from typing import Any

import numpy as np

import engine
from benchmarks.report import markdown
from benchmarks.workloads import WORKLOADS
from engine.compiler.compile import program_of, schedule_of
from engine.config.settings import Settings
from engine.runtime.roster import target_of

_MILLIONAIRES = Path(__file__).parents[1] / "scenarios/millionaires/scenario.yaml"

LOOPS: dict[str, Callable[[Any, Any, Any], Any]] = {
    "x * a + b": lambda x, a, b: x * a + b,
    "np.clip(x * a + b, -1, 1)": lambda x, a, b: np.clip(x * a + b, -1, 1),
    "np.where(x > b, x - a, x + b)": lambda x, a, b: np.where(x > b, x - a, x + b),
    "x - 0.1 * a.T @ (a @ x - b)": lambda x, a, b: x - 0.1 * a.T @ (a @ x - b),
}
"""The bodies of Python loops, over two parties' small arrays."""
_TURNS = 10_000


def trace_loop(body: str, turns: int) -> engine.Plan:
    def loop(a: Any, b: Any) -> Any:
        x = b
        for _ in range(turns):
            x = LOOPS[body](x, a, b)
        return x

    inputs = {"a": engine.Input("alice", (8, 8)), "b": engine.Input("bob", (8,))}
    return engine.trace(loop, inputs, "alice")


def _compile_loop(body: str) -> None:
    plan = trace_loop(body, _TURNS)
    parties = ["alice", "bob"]
    schedule_of(plan, target_of(Settings.resolve({}, len(parties)), parties, program_of(plan)))
    assert plan.digest


def _command(*arguments: Any) -> None:
    command = [Path(sys.executable).with_name("hushring"), *arguments]
    subprocess.run(command, check=True, capture_output=True)


def report() -> str:
    resnet = WORKLOADS["resnet50"]
    inputs = {
        "x": [
            engine.Input(engine.SHARED, x.shape, np.float32)
            for x in resnet.operands(resnet.size, 18)
        ]
    }

    def compile_resnet(**settings: Any) -> None:
        plan = engine.trace(lambda x: resnet.function(np, resnet.size, *x), inputs, engine.SHARED)
        plan.cost(protocol="3pc", **settings)

    tasks: dict[str, Callable[[], None]] = {
        "tracing and compiling `resnet50`": partial(compile_resnet, ring=64, checks=False),
        "the same with the default settings": compile_resnet,
        "`hushring --help`": partial(_command, "--help"),
        "`hushring run` on the millionaires": partial(_command, "run", _MILLIONAIRES),
    }
    # `timeit` would turn the garbage collector off, for which a user waits too.
    times = {
        name: median(repeat(task, gc.enable, number=1, repeat=3)) for name, task in tasks.items()
    }
    for body in LOOPS:
        name = f"tracing and compiling {_TURNS:,} turns of `x = {body}`"
        times[name] = timeit(partial(_compile_loop, body), gc.enable, number=1)
    return markdown([{"what": name, "seconds": f"{time:.2f}"} for name, time in times.items()])


if __name__ == "__main__":
    print(report())
