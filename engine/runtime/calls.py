"""Take one primitive through its rounds, on a tensor of any size.

A tensor goes through in *slices*, among which the parties' roles turn, and a slice in *strips* that
fit the cache. Each strip is one execution of the primitive. A slice's equal strips are one *piece*,
which a tape replays in one call of C, on a thread of the pool if that pays.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

from engine.compiler.schedule import WAVE, Call, strip_length
from engine.protocols.material import Bill, Kind, Material, cut
from engine.protocols.primitive import Context, Exchange, Rounds, resume
from engine.protocols.randomness import StepAddress
from engine.protocols.share import Share
from engine.protocols.tape import Playing, Tape, form_of, record
from engine.ring import replay
from engine.ring.array import RingLayout
from engine.runtime import execution as limits
from engine.runtime.execution import Execution
from engine.runtime.steps import Register, flat_operands, room, shaped_results

WORTH_A_THREAD = 1 << 23
"""Bytes that a round of some pieces writes."""


class _Suspended(NamedTuple):
    """A strip's generator, between two rounds."""

    generator: Rounds[Register]
    exchange: Exchange
    rows: slice


class CallRun:
    """`advance` does one round, and returns the results at the end."""

    def __init__(
        self, execution: Execution, step: Call, operands: list[Register], address: StepAddress
    ) -> None:
        self._execution = execution
        self._step = step
        self._address = address
        self._operands = operands
        self._waiting: list[_Suspended | Playing] = []
        self._replaying: deque[tuple[list[Playing], Future[None]]] = deque()
        self._gathered: list[Playing] = []
        self._whole: Register = None
        self._slices_begun = 0
        self._bills: dict[int, Bill] = {len(step.slices[0]): step.slice_costs[0].material}

    async def advance(self) -> list[Register] | None:
        execution, step, began = self._execution, self._step, self._execution.clock()
        if not self._slices_begun:
            if step.plain and None in self._operands:
                execution.elements_stepped += step.count
                return [None] * len(step.results)
            flat = partial(flat_operands, step, self._operands)
            is_large = step.count > limits.HEAVY
            self._operands = await execution.in_thread(flat) if is_large else flat()
        waiting, self._waiting = self._waiting, []
        for each in waiting:
            if isinstance(each, Playing):
                for message in each.round.reads:
                    size = message.nbytes * each.strips
                    each.receive(message, await execution.read(message.peer, size))
                await self._play(each)
            else:
                received = [await self._read(*expected) for expected in each.exchange.expect]
                await self._resume(each.generator, received, each.rows)
        while not self._waiting and (first := self._slices_begun) < len(step.slices):
            self._slices_begun = min(first + WAVE, len(step.slices))
            for number in range(first, self._slices_begun):
                part, length = step.slices[number], strip_length(step)
                strips, rest = divmod(len(part), length)
                if strips:
                    await self._begin(number, part.start, length, strips)
                if rest or not strips:
                    await self._begin(number, part.stop - rest, rest, 1)
        if self._gathered or self._replaying:
            await self._settle()
        results = None if self._waiting else shaped_results(step, self._whole)
        execution.seconds[step.number] += execution.clock() - began
        return results

    async def _begin(self, number: int, start: int, count: int, strips: int) -> None:
        """A piece of this slice, with strips of `count` elements."""
        execution, step, job = self._execution, self._step, self._execution.job
        if count not in self._bills:
            self._bills[count] = step.primitive.cost(count, step.width, **step.options).material
        bill = {} if step.bounded else {kind: n for kind, n in self._bills[count].items() if n}
        whole_bill = {kind: n * strips for kind, n in bill.items()}
        material = await execution.material(step.number, whole_bill) if bill else {}
        turn = number % (len(job.channels) + 1)
        starts = [start + count * strip for strip in range(strips)]
        if tape := await self._tape(count, turn, strips):
            await self._play(self._playing(tape, starts, count, material))
            return
        run: Callable[..., Rounds[Register]] = step.primitive.run
        for strip, first in enumerate(starts):
            rows, given, own = slice(first, first + count), self._operands, material
            if count < step.count:
                given = [x and x[rows] for x in given]
            if strips > 1:
                own = {k: cut(material[k], strip * n, (strip + 1) * n) for k, n in bill.items()}
            address = (*self._address, first, turn)
            ctx = Context(job.me, count, step.width, job.streams, address, own)
            await self._resume(run(ctx, *given, **step.options), None, rows)

    # By its tape.

    async def _tape(self, count: int, turn: int, strips: int) -> Tape | None:
        execution, step = self._execution, self._step
        is_light = step.elementwise or step.work <= limits.HEAVY
        if step.bounded or not (step.rounds and count and is_light):
            return None
        depth = len(self._address) + 1
        forms = tuple([form_of(x, count) for x in self._operands])
        key, tapes = (
            (step.primitive.run, step.key, step.width, count, forms, turn, depth),
            execution.tapes,
        )
        if tape := tapes.find(key):
            return tape
        tapes.uses[key] += strips * execution.schedule.steps[step.number][1]
        recording = partial(record, step.primitive, count, step.width, step.options, forms, turn)
        return await tapes.offer(execution.job, key, tapes.uses[key], depth, recording)

    def _playing(
        self, tape: Tape, starts: list[int], count: int, material: dict[Kind, Material]
    ) -> Playing:
        execution, rows = self._execution, slice(starts[0], starts[-1] + count)
        self._whole = self._whole or self._room(tape.results[0])
        operands = [part.data[rows] for x in self._operands if x for part in x.parts]
        results = [part.data[rows] for part in self._whole.parts] if self._whole else []
        addresses = [(*self._address, first) for first in starts]
        playing = Playing(tape, execution.job.streams, addresses, operands, results)
        for need in playing.round.needs:
            playing.supply(need, material)
        execution.elements_stepped += count * len(starts) * len(tape.rounds)
        return playing

    async def _play(self, playing: Playing) -> None:
        """With a pool, pieces gather until they are worth a thread."""
        execution, pool = self._execution, self._execution.job.pool
        if not playing.round.is_last:
            self._waiting.append(playing)
        self._gathered.append(playing)
        if pool.size == 1 or len(self._step.slices) == 1:
            await self._settle()
        elif sum(x.round.stretch.work * x.strips for x in self._gathered) > WORTH_A_THREAD:
            pieces, self._gathered = self._gathered, []
            calls = [call for piece in pieces for call in piece.calls()]
            self._replaying.append((pieces, pool.submit(partial(replay.run, calls))))
            await self._collect(2 * pool.size)
        if perf_counter() > execution.breathe_at:
            await execution.breathe()

    async def _settle(self) -> None:
        """Finish the round of every piece so far."""
        pieces, self._gathered = self._gathered, []
        replay.run([call for piece in pieces for call in piece.calls()])
        if self._replaying:
            await self._collect(0)
        self._send(pieces)

    async def _collect(self, most: int) -> None:
        """Send what the threads have finished, in order, until they have at most so many tasks."""
        while self._replaying and (len(self._replaying) > most or self._replaying[0][1].done()):
            pieces, future = self._replaying.popleft()
            if not future.done():
                await self._execution.job.race(asyncio.wrap_future(future))
            future.result()
            self._send(pieces)

    def _send(self, pieces: list[Playing]) -> None:
        for playing in pieces:
            is_last, messages = playing.round.is_last, playing.end_round()
            if not is_last:
                self._execution.sent[self._step.number] += self._execution.send(messages)

    # By its generator.

    async def _read(self, peer: int, layout: Any) -> Any:
        data = await self._execution.read(peer, layout.nbytes)
        if len(data) > limits.LONG:
            return await self._execution.in_thread(partial(layout.unpack, data))
        return layout.unpack(data)

    async def _resume(self, generator: Rounds[Register], received: Any, rows: slice) -> None:
        execution, step = self._execution, self._step
        while True:
            if step.work > limits.HEAVY and rows.stop - rows.start == step.count:
                outcome = await execution.in_thread(partial(resume, generator, received))
            else:
                outcome = resume(generator, received)
            if not isinstance(outcome, Exchange) or outcome.needs is None:
                break
            received = [await execution.material(step.number, outcome.needs)]
        if isinstance(outcome, Exchange):
            if self._gathered or self._replaying:
                await self._settle()
            await execution.post(step, outcome)
            self._waiting.append(_Suspended(generator, outcome, rows))
        else:
            self._keep(outcome, rows)
        execution.elements_stepped += rows.stop - rows.start
        if perf_counter() > execution.breathe_at:
            await execution.breathe()

    def _keep(self, piece: Register, rows: slice) -> None:
        """Each strip is copied to its place while it is still in the cache."""
        if piece is None or rows.stop - rows.start == self._step.count:
            self._whole = piece
            return
        self._whole = self._whole or self._room(form_of(piece))
        assert self._whole
        for whole, x in zip(self._whole.parts, piece.parts, strict=True):
            whole.data[rows] = x.data

    def _room(self, strip: tuple[RingLayout, ...] | None) -> Register:
        count = self._step.count
        parts = [room(RingLayout(x.width, x.shape[1:]), count) for x in strip or ()]
        return Share(*parts) if parts else None
