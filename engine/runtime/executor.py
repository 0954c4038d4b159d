"""Step every running primitive once a round, from one coroutine.

All parties step the same primitives in the same order, so a channel needs no labels: the bytes
that a primitive expects are the next to arrive. Each run here has an `advance`, which does one
round, and returns the results at the end.
"""

from collections.abc import Sequence
from functools import partial
from time import perf_counter
from typing import Any

from engine.compiler.schedule import Block, Local, Loop, Step
from engine.protocols.primitive import SLICE, Context, Exchange, resume
from engine.protocols.randomness import StepAddress
from engine.protocols.share import Share
from engine.protocols.tape import Playing, Tape, form_of
from engine.ring import replay
from engine.ring.memory import expect_large_arrays
from engine.runtime import execution as limits
from engine.runtime.calls import CallRun
from engine.runtime.execution import Execution
from engine.runtime.segments import Segment, record_segment
from engine.runtime.steps import Register, flat_operands, part_by_part, room, shaped_results

_LONG_STRETCH = 1 << 26
"""Bytes written, beyond which a segment's round would hold up the loop."""


async def execute(execution: Execution, arguments: Sequence[Register]) -> list[Register]:
    expect_large_arrays()
    main = _BlockRun(execution, execution.schedule.main, arguments, (), 1)
    del arguments  # Or the inputs would outlive their last use.
    channels = list(execution.job.channels.values())
    overdue = before = [0] * len(channels)
    while (results := await main.advance()) is None:
        execution.end_round()
        # A party that only sends must not run ahead without bound. It waits for its peers to
        # take what is two rounds old, which they can do without hearing more from it.
        for channel, mark in zip(channels, overdue, strict=True):
            if channel.backlogged:
                await channel.drain(mark)
        overdue, before = before, [channel.sent for channel in channels]
    execution.finish()
    return results


class _BlockRun:
    def __init__(
        self,
        execution: Execution,
        block: Block,
        arguments: Sequence[Register],
        address: StepAddress,
        repeats: int,
    ) -> None:
        self._execution = execution
        self._block = block
        self._address = address
        self._repeats = repeats
        self._segments = execution.tapes.segments(block, repeats)
        self._registers = dict(zip(block.parameters, arguments, strict=True))
        self._running: list[tuple[Step | Segment, Any]] = []
        self._round = self._started = 0

    async def advance(self) -> list[Register] | None:
        execution, steps, registers = self._execution, self._block.steps, self._registers
        running, self._running = self._running, []
        for step, run in running:
            self._note(step, run, await run.advance())
        while self._started < len(steps) and (step := steps[self._started]).start == self._round:
            segment, tape = self._segments.get(self._started), None
            if segment and (tape := segment.tape or await self._offer(segment)):
                step = segment
            self._started += len(segment.steps) if segment and tape else 1
            operands = [registers[register] for register in step.operands]
            for register in step.frees:
                del registers[register]
            if isinstance(step, Segment):
                assert tape
                run = _SegmentRun(execution, step, tape, operands, self._address)
            elif step.is_immediate:
                began = perf_counter()
                if step.work > SLICE:
                    execution.catch_up()
                if step.work > limits.HEAVY:
                    result = await execution.in_thread(partial(self._apply, step, operands))
                else:
                    result = self._apply(step, operands)
                for register in step.results:  # A probe has none.
                    registers[register] = result
                execution.seconds[step.number] += (now := perf_counter()) - began
                if now > execution.breathe_at:
                    await execution.breathe()
                continue
            else:
                kind: Any = _LoopRun if isinstance(step, Loop) else CallRun
                run = kind(execution, step, operands, (*self._address, step.number))
            self._note(step, run, await run.advance())
        if self._round == self._block.rounds:
            return [registers[register] for register in self._block.results]
        self._round += 1
        return None

    async def _offer(self, segment: Segment) -> Tape | None:
        execution, depth = self._execution, len(self._address) + 1
        forms = tuple([form_of(self._registers[register]) for register in segment.operands])
        key, uses = (segment.pattern, forms, depth), self._repeats * segment.pattern.count
        recording = partial(record_segment, segment, forms)
        segment.tape = await execution.tapes.offer(execution.job, key, uses, depth, recording)
        return segment.tape

    def _apply(self, step: Any, operands: list[Register]) -> Register:
        job = self._execution.job
        if isinstance(step, Local):
            return part_by_part(step.function_for(job.streams), operands)
        self._execution.elements_stepped += step.count
        if step.plain and None in operands:
            return None
        address = (*self._address, step.number, 0, 0)
        ctx = Context(job.me, step.count, step.width, job.streams, address)
        result = resume(
            step.primitive.run(ctx, *flat_operands(step, operands), **step.options), None
        )
        if isinstance(result, Exchange):
            raise RuntimeError(f"{step.name} does not take the 0 rounds it declares")
        return shaped_results(step, result)[0]

    def _note(self, step: Any, run: Any, results: list[Register] | None) -> None:
        is_due = self._round == step.start + step.rounds
        if (results is not None) != is_due and (is_due or not getattr(step, "bounded", False)):
            raise RuntimeError(f"{step.name} does not take the {step.rounds} rounds it declares")
        if results is None:
            self._running.append((step, run))
        else:
            self._registers.update(zip(step.results, results, strict=True))


class _SegmentRun:
    def __init__(
        self,
        execution: Execution,
        segment: Segment,
        tape: Tape,
        operands: list[Register],
        address: StepAddress,
    ) -> None:
        self._execution = execution
        self._first = segment.steps[0].number
        self._tally = execution.replays[segment, tape]
        self._tally[0] += 1
        self._results: list[Register] = [Share(*map(room, x)) if x else None for x in tape.results]
        data = (
            [part.data for x in xs if x for part in x.parts] for xs in (operands, self._results)
        )
        self._playing = Playing(tape, execution.job.streams, [(*address, self._first)], *data)
        execution.elements_stepped += segment.elements

    async def advance(self) -> list[Register] | None:
        execution, playing, began = self._execution, self._playing, self._execution.clock()
        this = playing.round
        for message in this.reads:
            playing.receive(message, await execution.read(message.peer, message.nbytes))
        for need in this.needs:
            playing.supply(need, await execution.material(self._first + need.payer, need.bill))
        if this.stretch.work > _LONG_STRETCH:
            await execution.in_thread(partial(replay.run, playing.calls()))
        else:
            replay.run(playing.calls())
        messages = playing.end_round()
        if not this.is_last:
            execution.send(messages)
        self._tally[1] += execution.clock() - began
        if perf_counter() > execution.breathe_at:
            await execution.breathe()
        return self._results if this.is_last else None


class _LoopRun:
    def __init__(
        self, execution: Execution, step: Loop, operands: list[Register], address: StepAddress
    ) -> None:
        self._execution = execution
        self._step = step
        self._address = address
        self._repeats = execution.schedule.steps[step.number][1] * step.length
        end = step.carries + step.sliced
        self._xs, self._captured = operands[step.carries : end], operands[end:]
        self._ys: list[Register] = [None] * (len(step.results) - step.carries)
        self._turn = 0
        if not step.rounds:
            execution.catch_up()
        self._body = self._begin(operands[: step.carries])

    async def advance(self) -> list[Register] | None:
        step = self._step
        while (results := await self._body.advance()) is not None:
            self._keep(results[step.carries :])
            self._turn += 1
            if self._turn == step.length:
                return results[: step.carries] + self._ys
            self._body = self._begin(results[: step.carries])
            if perf_counter() > self._execution.breathe_at:
                await self._execution.breathe()
        return None

    def _begin(self, carries: list[Register]) -> _BlockRun:
        arguments = carries + [x and x[self._turn] for x in self._xs] + self._captured
        address = (*self._address, self._turn)
        return _BlockRun(self._execution, self._step.body, arguments, address, self._repeats)

    def _keep(self, ys: list[Register]) -> None:
        for at, y in enumerate(ys):
            if y is not None:
                stacked = self._ys[at] or y.map(lambda row: room(row.layout, self._step.length))
                self._ys[at] = stacked
                for whole, row in zip(stacked.parts, y.parts, strict=True):
                    whole.data[self._turn] = row.data
