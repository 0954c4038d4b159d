"""What a party does in each kind of trial. Every result is compared with numpy's."""

import asyncio
import random
import resource
import sys
from collections.abc import Awaitable, Callable
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

import engine
from soak.cluster import Figures

AT_ONCE = 100
_TICK_SECONDS = 0.01
_PERIOD = 1021  # A prime, so that a slice in the wrong place shows.
_OWNERS = {"x": "alice", "y": "bob"}


async def many_jobs(party: engine.Party, count: int) -> Figures:
    """Batches of small jobs, which each party starts in an order of its own."""
    plan = _plan(lambda x, y: np.maximum(x * y, 0), (8,), ["alice", "bob"])
    shuffler = random.Random(party.name)

    async def job(number: int) -> None:
        data = {"x": _data("x", 8) + number % 89 / 16, "y": _data("y", 8) + number % 97 / 16}
        result = await party.run(plan, _own(party, data.__getitem__), job=f"job {number}")
        _expect(result, plan(**data) if party.name in _OWNERS.values() else None)

    peaks, began = [], perf_counter()
    for first in range(0, count, AT_ONCE):
        async with asyncio.TaskGroup() as batch:
            for number in shuffler.sample(range(first, first + AT_ONCE), AT_ONCE):
                batch.create_task(job(number))
                await asyncio.sleep(0)
        peaks.append(_peak_memory())
    settled = peaks[len(peaks) // 4]
    return {"seconds": perf_counter() - began, "memory": peaks[-1], "growth": peaks[-1] - settled}


async def swap(party: engine.Party, count: int) -> Figures:
    """Alice and Bob send each other a tensor at the same time."""
    plan = _plan(lambda x, y: {"x": x, "y": y}, (count,), {"x": "bob", "y": "alice"})
    results, figures = await _measured(party, plan, (count,))
    for name, receiver in (("x", "bob"), ("y", "alice")):
        if party.name == receiver:
            await asyncio.to_thread(_expect_data, results[name], name, count)
    return figures


async def elementwise(party: engine.Party, count: int) -> Figures:
    """A product, a truncation and a comparison for each element. The time is the best of two."""
    plan = _plan(lambda x, y: np.maximum(x * y, 0).sum(), (count,), "alice")
    _, first = await _measured(party, plan, (count,))
    result, second = await _measured(party, plan, (count,))
    await _expect_clear(party, result, plan, (count,))
    return first | {"seconds": min(first["seconds"], second["seconds"])}


async def mixed(party: engine.Party, side: int) -> Figures:
    """Steps that go through in slices, and those that cannot: a matrix product and a sort."""

    def function(x: Any, y: Any) -> Any:
        return np.sort((np.maximum(x * y, 0) @ (x + y)[:, : side // 8]).sum(axis=1))

    plan = _plan(function, (side, side), "alice")
    result, figures = await _measured(party, plan, (side, side))
    await _expect_clear(party, result, plan, (side, side))
    return figures


LOADS: dict[str, Callable[[engine.Party, int], Awaitable[Figures]]] = {
    load.__name__: load for load in (many_jobs, swap, elementwise, mixed)
}


async def _measured(
    party: engine.Party, plan: engine.Plan, shape: tuple[int, ...]
) -> tuple[Any, Figures]:
    """Run a job beside a ticker. Memory is counted from before the party has its data."""
    idle, late = _peak_memory(), 0.0
    inputs = await asyncio.to_thread(_own, party, lambda name: _data(name, *shape))
    await party.run(_plan(lambda x, y: x + y, (1,), "alice"), _own(party, lambda _: [0.0]))
    began = perf_counter()  # The small job has brought the parties into step.
    job = asyncio.create_task(party.run(plan, inputs))
    while not job.done():
        due = perf_counter() + _TICK_SECONDS
        await asyncio.sleep(_TICK_SECONDS)
        late = max(late, perf_counter() - due)
    seconds = perf_counter() - began
    return job.result(), {"seconds": seconds, "memory": _peak_memory() - idle, "late": late}


def _plan(function: Callable[..., Any], shape: tuple[int, ...], outputs: Any) -> engine.Plan:
    inputs = {name: engine.Input(owner, shape, range=(-8, 8)) for name, owner in _OWNERS.items()}
    return engine.trace(function, inputs, outputs)


def _own(party: engine.Party, value_of: Callable[[str], Any]) -> dict[str, Any]:
    return {name: value_of(name) for name, owner in _OWNERS.items() if owner == party.name}


def _data(name: str, *shape: int) -> NDArray[np.float64]:
    """Multiples of 1/256, which fixed point holds exactly, in a pattern that repeats."""
    pattern = np.random.default_rng(ord(name)).integers(-256, 256, _PERIOD) / 256
    count = int(np.prod(shape))
    return np.tile(pattern, -(-count // _PERIOD))[:count].reshape(shape)


def _expect(result: Any, expected: Any) -> None:
    if expected is None:
        np.testing.assert_equal(result, None)
    else:
        np.testing.assert_allclose(result, expected, rtol=1e-6, atol=1e-6)


async def _expect_clear(
    party: engine.Party, result: Any, plan: engine.Plan, shape: tuple[int, ...]
) -> None:
    def clear() -> Any:
        return plan(**{name: _data(name, *shape) for name in _OWNERS})

    _expect(result, await asyncio.to_thread(clear) if party.name == "alice" else None)


def _expect_data(result: NDArray[np.float64], name: str, count: int) -> None:
    if not np.array_equal(result, _data(name, count)):
        raise AssertionError(f"{name} did not arrive as it was sent")


def _peak_memory() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024
