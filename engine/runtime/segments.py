"""Find the runs of small steps that one tape can stand for, and record them.

A *segment* is consecutive steps of a block. Its operands are ready when its first step starts, and
no later step starts before its last has ended. So it can be run as one step. Its messages keep
their order, and each party decides for itself whether to do so.

A Python loop leaves the same steps again and again. Segments end where their content says, so that
they repeat too, and those of one *pattern* share a tape.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

from engine.compiler.schedule import Block, Call, Local, Step, strip_length
from engine.protocols.primitive import SLICE
from engine.protocols.share import Words
from engine.protocols.tape import Form, Recording, Tape
from engine.ring.array import RingArray, RingLayout
from engine.ring.recorder import recording_on
from engine.ring.traced import Traced, in_python
from engine.runtime.steps import Register, flat_operands, part_by_part, shaped_results

FEWEST, _ENOUGH, _MOST = 32, 160, 4000
"""Steps. A long run is cut between the first two lengths, or else at its first chance."""
_MOST_SINGULAR = 16


@dataclass(eq=False)
class Pattern:
    count: int = 0
    """Of its segments in their block."""


@dataclass(eq=False)
class Segment:
    steps: Sequence[Step]
    pattern: Pattern
    start: int
    rounds: int
    elements: int
    """Those that its primitives step, for the progress."""
    operands: tuple[int, ...]
    results: tuple[int, ...]
    frees: tuple[int, ...]
    tape: Tape | None = None


def segments_of(block: Block) -> dict[int, Segment]:
    """By the position of its first step."""
    steps, found, first = block.steps, {}, 0
    ready = {register: step.start + step.rounds for step in steps for register in step.results}
    patterns: dict[Hashable, Pattern] = defaultdict(Pattern)
    singular = _singular(steps)
    while first < len(steps):
        stops, at = _stops(steps, first, ready, singular)
        if not stops:
            first = max(at, first + 1)
            continue
        stop = stops[-1]
        if stop >= first + _ENOUGH and stop < len(steps):
            choices = [each for each in reversed(stops) if each >= first + FEWEST]
            stop = min(choices, key=lambda each: _rank(steps[each : each + 4]))
        if stop > first + 1:
            found[first] = _segment(steps[first:stop], patterns)
        first = stop
    return found


def _singular(steps: Sequence[Step]) -> set[int]:
    """Where calls differ at each turn, as those with masks do. No segment with one would recur."""
    calls = {at: (step.name, step.key) for at, step in enumerate(steps) if isinstance(step, Call)}
    counts = Counter(calls.values())
    once = {at: call[0] for at, call in calls.items() if counts[call] == 1}
    names = Counter(once.values())
    return {at for at, name in once.items() if names[name] > _MOST_SINGULAR}


def _stops(
    steps: Sequence[Step], first: int, ready: Mapping[int, int], singular: set[int]
) -> tuple[list[int], int]:
    """Where a segment from `first` may stop, and how far the search went."""
    made: set[int] = set()
    stops: list[int] = []
    start = end = steps[first].start
    for at in range(first, min(len(steps), first + _MOST)):
        step = steps[at]
        is_late = any(x not in made and ready.get(x, 0) > start for x in step.operands)
        fits = _is_small(step) and at not in singular
        if is_late or not fits or (stops and stops[-1] >= first + _ENOUGH):
            return stops, at
        made.update(step.results)
        end = max(end, step.start + step.rounds)
        if at + 1 == len(steps) or steps[at + 1].start >= end:
            stops.append(at + 1)
    return stops, at + 1


def _rank(steps: Sequence[Step]) -> int:
    """Arbitrary, but the same wherever these steps recur."""
    return hash(tuple([(len(step.name), step.work, len(step.operands)) for step in steps]))


def _is_small(step: Step) -> bool:
    if not (step.results and 0 < step.work <= SLICE):
        return False
    if isinstance(step, Call):
        return not step.bounded and step.count <= strip_length(step)
    return isinstance(step, Local)


def _segment(steps: Sequence[Step], patterns: Mapping[Hashable, Pattern]) -> Segment:
    made = dict.fromkeys(x for step in steps for x in step.results)
    operands = tuple(dict.fromkeys(x for step in steps for x in step.operands if x not in made))
    freed = {x for step in steps for x in step.frees}
    results, frees = tuple(x for x in made if x not in freed), tuple(freed - made.keys())
    start, end = steps[0].start, max(step.start + step.rounds for step in steps)
    elements = sum(x.count * (x.rounds + 1) for x in steps if isinstance(x, Call))

    renamed = {register: at for at, register in enumerate((*operands, *made))}.__getitem__
    course = [(_work_of(x), x.start - start, *map(renamed, x.operands)) for x in steps]
    pattern = patterns[*course, *map(renamed, results)]
    pattern.count += 1
    return Segment(steps, pattern, start, end - start, elements, operands, results, frees)


def _work_of(step: Any) -> Hashable:
    """With its operands' layouts, this says all that a step does."""
    if isinstance(step, Local):
        return step.name, step.key, step.shape, step.width
    return step.primitive.run, step.key, step.shapes, step.item, step.width, step.plain


def record_segment(segment: Segment, operands: Sequence[Form], recording: Recording) -> Tape:
    """The steps go in the executor's order: in each round, those that are running come first."""
    starting = {at: list(steps) for at, steps in groupby(segment.steps, lambda step: step.start)}
    first = segment.steps[0].number
    with recording.running():
        registers = dict(zip(segment.operands, map(recording.operand, operands), strict=True))
        running: list[Iterator[None]] = []
        for at in range(segment.start, segment.start + segment.rounds + 1):
            if at > segment.start:
                recording.end_round()
            for step in starting.get(at, ()):
                running.append(_record(step, step.number - first, registers, recording))
            running = [run for run in running if next(run, "over") is None]
        return recording.finish([registers[register] for register in segment.results])


def _record(
    step: Any, offset: int, registers: dict[int, Register], recording: Recording
) -> Iterator[None]:
    operands = [registers[register] for register in step.operands]
    if isinstance(step, Local):
        function = step.function_for(recording.streams)
        results = [
            part_by_part(partial(_on_tape, function, RingLayout(step.width, step.shape)), operands)
        ]
    else:
        flat: Words | None = None
        if not (step.plain and None in operands):
            call = step.primitive, step.count, step.width, step.options
            address, operands = (offset, 0, 0), flat_operands(step, operands)
            flat = yield from recording.call(*call, operands, address)
        results = shaped_results(step, flat)
    registers.update(zip(step.results, results, strict=True))


def _on_tape(
    function: Callable[..., RingArray], layout: RingLayout, *parts: RingArray
) -> RingArray:
    """Constants are worked out now. A function that looks at its operands is left to Python."""
    if not any(isinstance(part.data, Traced) for part in parts):
        with recording_on(None):
            return function(*parts)
    with suppress(TypeError):
        return function(*parts)
    widths = [part.width for part in parts]

    def on_data(*data: Any) -> Any:
        return function(*map(RingArray, data, widths)).data

    return layout.holding(in_python(on_data, [part.data for part in parts], *layout.storage))
