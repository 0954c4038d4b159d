"""What the steps of one run share: the channels, the material, the tapes and the measurements.

A round's small messages leave as one frame a peer. A slice's large ones leave at once, and travel
while the next slice is computed. A party that only sends gathers a few rounds into one frame,
but never by the clock, so that frames show no more than the schedule does.
"""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from time import perf_counter
from typing import Any, TypeVar

from engine.compiler.schedule import Call, Schedule, Step
from engine.preprocessing.supply import Supply
from engine.protocols.material import Bill, Kind, Material
from engine.protocols.primitive import Exchange
from engine.protocols.tape import Tape
from engine.runtime.jobs.job import Job
from engine.runtime.segments import Segment
from engine.runtime.tapes import Tapes

T = TypeVar("T")

HEAVY = 1 << 21
"""Work beyond this goes to a thread. Below it, the hop would cost more than it is worth."""
LONG = 1 << 22
"""Bytes of one message, beyond which it is packed and unpacked in a thread."""
_SEND_AT_ONCE = 1 << 16
_BREATH_SECONDS = 0.004
_GATHERED_ROUNDS = 8


class Execution:
    """One party's run of a schedule, and what it measured."""

    def __init__(
        self,
        schedule: Schedule,
        job: Job,
        tapes: Tapes,
        supply: Supply | None = None,
        progress: Callable[[float], None] | None = None,
    ) -> None:
        self.schedule, self.job, self.tapes, self.supply = schedule, job, tapes, supply
        self.rounds = 0
        self.sent = [0] * len(schedule.steps)
        self.seconds = [0.0] * len(schedule.steps)
        self.offline_seconds = [0.0] * len(schedule.steps)
        self.elements_stepped = 0
        self.replays: dict[tuple[Segment, Tape], list[float]] = defaultdict(lambda: [0, 0.0])
        """How often each segment was replayed, and in how many seconds."""
        self.is_busy = False
        """Rounds that a sort has not needed pass at once, and do not count."""
        self.breathe_at = perf_counter() + _BREATH_SECONDS
        self._progress = progress
        self._elements = progress and sum(
            repeats * step.count * (step.slice_costs[0].rounds + 1)
            for step, repeats in schedule.steps
            if isinstance(step, Call)
        )
        self._channels = job.channels
        self._outboxes: dict[int, list[Any]] = {peer: [] for peer in job.channels}
        self._unsent = 0
        self._has_read = False
        self._gathered = 0
        """The rounds that have ended since the last flush."""
        tapes.begin(job)

    def clock(self) -> float:
        """Online seconds: it stands still while material is fetched."""
        return perf_counter() - self.supply.seconds if self.supply else perf_counter()

    def read(self, peer: int, nbytes: int) -> Awaitable[memoryview]:
        self.catch_up()
        self._has_read = True
        return self._channels[peer].read(nbytes)

    def send(self, messages: Iterable[tuple[int, Any]]) -> int:
        """Queue packed messages, and return their size."""
        size, self.is_busy = 0, True
        for peer, packed in messages:
            self._outboxes[peer].append(packed)
            size += packed.nbytes
        self._unsent += size
        if self._unsent >= _SEND_AT_ONCE:
            self._flush()
        return size

    async def post(self, step: Step, exchange: Exchange) -> None:
        messages = []
        for peer, value in exchange.send:
            is_long = step.work > HEAVY and value.layout.nbytes > LONG
            messages.append((peer, await self.in_thread(value.pack) if is_long else value.pack()))
        self.sent[step.number] += self.send(messages)

    def end_round(self) -> None:
        self.rounds += self.is_busy
        self._gathered += 1
        if self._has_read or self._gathered == _GATHERED_ROUNDS:
            self._flush()
        self.is_busy = self._has_read = False

    def catch_up(self) -> None:
        """Send what is left of earlier rounds, before a wait or long work."""
        if self._gathered:
            self._flush()

    def _flush(self) -> None:
        for peer, outbox in self._outboxes.items():
            if outbox:
                self._channels[peer].send(outbox)
                outbox.clear()
        self._unsent = self._gathered = 0

    def in_thread(self, work: Callable[[], T]) -> Awaitable[T]:
        self.catch_up()
        return self.job.in_thread(work)

    async def material(self, payer: int, bill: Bill) -> dict[Kind, Material]:
        """The time that this takes is booked as offline, to the step of this number."""
        if self.supply is None or not bill:
            return {}
        self.catch_up()  # The peer may have to get this far, to make material with us.
        before = self.supply.seconds
        material = await self.supply.take(bill)
        self.offline_seconds[payer] += self.supply.seconds - before
        return material

    async def breathe(self) -> None:
        """Let the event loop run, and with it our own sockets."""
        await asyncio.sleep(0)
        self.job.check()
        if self._progress and self._elements:
            self._progress(min(self.elements_stepped / self._elements, 1.0))
        self.breathe_at = perf_counter() + _BREATH_SECONDS

    def finish(self) -> None:
        self._flush()
        for (segment, tape), (times, seconds) in self.replays.items():
            for payer, size in tape.sent.items():
                self.sent[segment.steps[payer].number] += size * int(times)
            # A replay is timed whole. Its steps share that by their work and their rounds.
            weights = [(1 + x.work / 1000) * (x.rounds + 1) + 50 * x.rounds for x in segment.steps]
            total = sum(weights)
            for step, weight in zip(segment.steps, weights, strict=True):
                self.seconds[step.number] += seconds * weight / total
        if self._progress:
            self._progress(1.0)
