"""Find the runs of small steps that one tape can stand for, and record them.

A *segment* is consecutive steps of a block. Its operands are ready when its first step starts, and
no later step starts before its last has ended. So it can be run as one step. Its messages keep
their order, and each party decides for itself whether to do so.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

from engine.compiler.schedule import Block, Call, Local, Step, strip_length
from engine.protocols.primitive import SLICE
from engine.protocols.share import Words
from engine.protocols.tape import Form, Recording, Tape
from engine.ring.array import RingArray
from engine.ring.recorder import recording_on
from engine.ring.traced import Traced, in_python
from engine.runtime.steps import Register, flat_operands, part_by_part, shaped_results

_ENOUGH_STEPS, _MOST_STEPS = 400, 4000
"""A segment ends at its first chance after the former, which keeps each recording short."""


@dataclass(frozen=True, eq=False)
class Segment:
    steps: Sequence[Step]
    start: int
    rounds: int
    elements: int
    """Those that its primitives step, for the progress."""
    operands: tuple[int, ...]
    results: tuple[int, ...]
    frees: tuple[int, ...]


def segments_of(block: Block) -> dict[int, Segment]:
    """By the position of its first step."""
    steps, found, first = block.steps, {}, 0
    ready = {register: step.start + step.rounds for step in steps for register in step.results}
    while first < len(steps):
        made: set[int] = set()
        start = end = steps[first].start
        at = stop = first
        while at < min(len(steps), first + _MOST_STEPS) and stop < first + _ENOUGH_STEPS:
            step = steps[at]
            is_late = any(ready.get(x, 0) > start and x not in made for x in step.operands)
            if is_late or not _is_small(step):
                break
            made.update(step.results)
            at, end = at + 1, max(end, step.start + step.rounds)
            if at == len(steps) or steps[at].start >= end:
                stop = at
        if stop > first + 1:
            found[first] = _segment(steps[first:stop])
        first = stop if stop > first else max(at, first + 1)
    return found


def _is_small(step: Step) -> bool:
    if not (step.results and 0 < step.work <= SLICE):
        return False
    if isinstance(step, Call):
        return not step.bounded and step.count <= strip_length(step)
    return isinstance(step, Local)


def _segment(steps: Sequence[Step]) -> Segment:
    made = dict.fromkeys(x for step in steps for x in step.results)
    operands = dict.fromkeys(x for step in steps for x in step.operands if x not in made)
    freed = {x for step in steps for x in step.frees}
    start, end = steps[0].start, max(step.start + step.rounds for step in steps)
    elements = sum(x.count * (x.rounds + 1) for x in steps if isinstance(x, Call))
    results = tuple(x for x in made if x not in freed)
    frees = tuple(freed - made.keys())
    return Segment(steps, start, end - start, elements, tuple(operands), results, frees)


def record_segment(segment: Segment, operands: Sequence[Form], recording: Recording) -> Tape:
    """The steps go in the executor's order: in each round, those that are running come first."""
    starting = {at: list(steps) for at, steps in groupby(segment.steps, lambda step: step.start)}
    with recording.running():
        registers = dict(zip(segment.operands, map(recording.operand, operands), strict=True))
        running: list[Iterator[None]] = []
        for at in range(segment.start, segment.start + segment.rounds + 1):
            if at > segment.start:
                recording.end_round()
            running += [_record(step, registers, recording) for step in starting.get(at, ())]
            running = [run for run in running if next(run, "over") is None]
        return recording.finish([registers[register] for register in segment.results])


def _record(step: Any, registers: dict[int, Register], recording: Recording) -> Iterator[None]:
    operands = [registers[register] for register in step.operands]
    if isinstance(step, Local):
        function = step.function_for(recording.streams)
        results = [part_by_part(partial(_on_tape, function), operands)]
    else:
        flat: Words | None = None
        if not (step.plain and None in operands):
            call = step.primitive, step.count, step.width, step.options
            address, operands = (step.number, 0, 0), flat_operands(step, operands)
            flat = yield from recording.call(*call, operands, address, step.number)
        results = shaped_results(step, flat)
    registers.update(zip(step.results, results, strict=True))


def _on_tape(function: Callable[..., RingArray], *parts: RingArray) -> RingArray:
    """Constants are worked out now. A function that looks at its operands is left to Python."""
    is_constant = not any(isinstance(part.data, Traced) for part in parts)
    if not is_constant:
        try:
            return function(*parts)
        except TypeError:
            pass
    with recording_on(None):
        if is_constant:
            return function(*parts)
        layout = function(*[part.layout.zeros() for part in parts]).layout
    widths = [part.width for part in parts]

    def on_data(*data: Any) -> Any:
        return function(*map(RingArray, data, widths)).data

    return layout.holding(in_python(on_data, [part.data for part in parts], *layout.storage))
