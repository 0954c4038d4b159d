"""What a user waits for besides the protocol: compiling, and starting the command."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from timeit import repeat
from typing import Any

import numpy as np

import engine
from benchmarks.report import markdown
from benchmarks.workloads import WORKLOADS

_MILLIONAIRES = Path(__file__).parents[1] / "scenarios/millionaires/scenario.yaml"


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
    times = {name: median(repeat(task, number=1, repeat=3)) for name, task in tasks.items()}
    return markdown([{"what": name, "seconds": f"{time:.2f}"} for name, time in times.items()])


if __name__ == "__main__":
    print(report())
