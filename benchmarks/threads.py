"""What a second thread gives one party: its large kernels on pools of one and of two, in turns."""

import asyncio
import os
from collections.abc import Callable
from contextlib import closing
from functools import partial
from operator import matmul, methodcaller
from statistics import median
from time import perf_counter
from types import SimpleNamespace
from typing import Any

import uvloop

import engine
from engine.compiler.compile import program_of, schedule_of
from engine.config.settings import Settings
from engine.protocols.randomness import Streams
from engine.protocols.share import Share
from engine.ring.array import RingArray, RingLayout
from engine.ring.threads import Pool
from engine.ring.windows import Axis, Convolution, convolve
from engine.runtime.execution import Execution
from engine.runtime.executor import execute
from engine.runtime.roster import target_of
from engine.runtime.tapes import Tapes

RUNS = 15
_RINGS = (64, 128, 256)
Kernel = Callable[[Pool], object]


def _drawn(ring: int, *shapes: tuple[int, ...]) -> list[RingArray]:
    return [RingLayout(ring, shape).expand(bytes([n]) * 16) for n, shape in enumerate(shapes)]


def matrix_product(ring: int) -> Kernel:
    return methodcaller("call", partial(matmul, *_drawn(ring, (512, 512), (512, 512))))


def convolution(ring: int) -> Kernel:
    geometry = Convolution(1, 1, 64, 64, (Axis(56, 3, before=1, after=1),) * 2)
    images, weights = _drawn(ring, *geometry.shapes[:2])
    return methodcaller("call", partial(convolve, images, weights, geometry))


class _Silence:
    """Stands in for a channel. It gives zeros at once, and drops what is sent."""

    sent, backlogged = 0, False
    _zeros = memoryview(bytes(1 << 22))

    def send(self, buffers: object) -> None:
        pass

    async def read(self, size: int) -> memoryview:
        return self._zeros[:size]


def comparison(ring: int) -> Kernel:
    """The executor's part in it, for one of three parties."""
    operand, names = engine.Input(engine.SHARED, 2_000_000), ["alice", "bob", "carol"]
    plan = engine.trace(lambda x: x < 0, {"x": operand}, engine.SHARED)
    settings = Settings.resolve({"ring": ring, "checks": False}, len(names))
    schedule = schedule_of(plan, target_of(settings, names, program_of(plan)))
    share, tapes, key = Share(*_drawn(ring, operand.shape, operand.shape)), Tapes(), os.urandom(32)

    def run(pool: Pool) -> object:
        job: Any = SimpleNamespace(me=0, pool=pool, channels={1: _Silence(), 2: _Silence()})
        job.streams, job.check = Streams(key, {1: key, 2: key}, key), lambda: None
        job.race, job.in_thread = lambda work: work, asyncio.to_thread
        return uvloop.run(execute(Execution(schedule, job, tapes), [share]))

    return run


KERNELS: dict[str, Callable[[int], Kernel]] = {
    "matrix product, 512 x 512 x 512": matrix_product,
    "convolution, 64 x 56 x 56 by 64 filters of 3 x 3": convolution,
    "2,000,000 comparisons": comparison,
}


def in_turns(*kernels: Callable[[], object]) -> list[float]:
    """The median seconds of each, after one run to warm up."""

    def seconds(kernel: Callable[[], object]) -> float:
        began = perf_counter()
        kernel()
        return perf_counter() - began

    turns = [[seconds(kernel) for kernel in kernels] for _ in range(RUNS + 1)]
    return [median(times) for times in zip(*turns[1:], strict=True)]


def _row(title: str, ring: int) -> str:
    kernel = KERNELS[title](ring)
    with closing(Pool(2)) as pool:
        one, two = in_turns(partial(kernel, Pool(1)), partial(kernel, pool))
    return f"| {title} | {ring} | {one / two:.2f} | {1000 * one:.1f} | {1000 * two:.1f} |"


def report() -> str:
    rows = [_row(title, ring) for title in KERNELS for ring in _RINGS]
    heading = "| kernel | ring | time ratio | ms on one thread | ms on two |"
    return "\n".join([heading, "|---|--:|--:|--:|--:|", *rows])


if __name__ == "__main__":
    print(report())
