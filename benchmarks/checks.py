"""What the default settings cost: `mlp` and the demo, with and without declared ranges.

The three parties share this process, over loopback TLS, and the settings take turns.
"""

import asyncio
import runpy
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import uvloop

import engine
from benchmarks.workloads import WORKLOADS, Array

NAMES = ("north", "south", "west")
RUNS = 15
_HEALTH = Path(__file__).parent.parent / "scenarios" / "health"
_VARIANTS: dict[str, tuple[dict[str, Any], bool]] = {
    "ring 64, unchecked": ({"ring": 64, "checks": False}, False),
    "defaults, with ranges": ({}, True),
    "defaults, without ranges": ({}, False),
}


class Argument(NamedTuple):
    owner: str
    value: Array
    range: Any


def _mlp() -> tuple[Callable[..., Any], dict[str, Argument]]:
    """One party's rows through another's network."""
    workload = WORKLOADS["mlp"]
    rows, *layers = workload.operands(workload.size, 18)
    arguments = {"rows": Argument("north", rows, (0, 1))}
    arguments |= {f"layer{n}": Argument("south", x, (-1, 1)) for n, x in enumerate(layers)}
    return lambda **named: workload.function(np, 0, *map(named.get, arguments)), arguments


def _demo() -> tuple[Callable[..., Any], dict[str, Argument]]:
    ranges = [(0, 365), (0, 100), (0, 5), (0, 1)]
    arguments = {
        name: Argument(name, np.loadtxt(_HEALTH / f"{name}.csv", delimiter=",", skiprows=1), ranges)
        for name in NAMES
    }
    arguments["many_visits"] = Argument(engine.PUBLIC, np.array(10.0), (0, 365))
    return runpy.run_path(str(_HEALTH / "pooled.py"))["pooled_statistics"], arguments


async def _run(
    parties: dict[str, engine.Party], plan: engine.Plan, arguments: dict[str, Argument]
) -> float:
    def own(me: str) -> dict[str, Array]:
        return {name: x.value for name, x in arguments.items() if x.owner in (me, engine.PUBLIC)}

    began = perf_counter()
    await asyncio.gather(*(party.run(plan, own(me)) for me, party in parties.items()))
    return perf_counter() - began


async def _rows(title: str, fn: Callable[..., Any], arguments: dict[str, Argument]) -> list[str]:
    dtype = np.float32 if "mlp" in title else np.float64
    async with AsyncExitStack() as stack:
        variants = []
        for settings, declared in _VARIANTS.values():
            inputs = {
                name: engine.Input(x.owner, x.value.shape, dtype, x.range if declared else None)
                for name, x in arguments.items()
            }
            parties = await stack.enter_async_context(engine.testing.loopback(NAMES, **settings))
            variants.append((parties, engine.trace(fn, inputs, "north")))
        turns = [[await _run(*variant, arguments) for variant in variants] for _ in range(RUNS + 1)]
    seconds = [median(times) for times in zip(*turns[1:], strict=True)]
    rows = []
    for (name, (settings, _)), (_, plan), taken in zip(
        _VARIANTS.items(), variants, seconds, strict=True
    ):
        cost = plan.cost(protocol="3pc", **settings).online
        cells = f"{taken / seconds[0]:.1f} | {taken:.3f} | {cost.bytes:,} | {cost.rounds}"
        rows.append(f"| {title} | {name} | {cells} |")
    return rows


def report() -> str:
    rows = [*uvloop.run(_rows("`mlp`", *_mlp())), *uvloop.run(_rows("demo", *_demo()))]
    heading = "| workload | settings | time ratio | seconds | bytes | rounds |"
    return "\n".join([heading, "|---|---|--:|--:|--:|--:|", *rows])


if __name__ == "__main__":
    print(report())
