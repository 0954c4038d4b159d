"""Put steps into rounds: drop what nothing needs, start each step as early as it can, batch small
calls of one kind, and free each register after its last use."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from hashlib import sha256
from math import prod
from operator import attrgetter

from engine.compiler.schedule import Block, Call, Loop, Payer, Step
from engine.protocols.primitive import SLICE

_SMALL = SLICE // 8


def arrange(parameters: Sequence[int], steps: Sequence[Step], results: Sequence[int]) -> Block:
    ready: dict[int, int] = {}
    silent: list[Step] = []
    talking: list[Step] = []
    for step in needed(steps, results):
        start, rounds = 0, step.rounds
        for register in step.operands:
            if ready.get(register, 0) > start:
                start = ready[register]
        step.start = start
        for register in step.results:
            ready[register] = start + rounds
        (talking if rounds else silent).append(step)
    # Within a round, local steps come first: they may feed the calls that start in it.
    ordered = sorted(silent + _batched(talking), key=attrgetter("start"))
    used_later = set(results)
    for step in reversed(ordered):
        frees = []
        for register in step.operands:
            if register not in used_later:
                used_later.add(register)
                frees.append(register)
        step.frees = step.operands if len(frees) == len(step.operands) else tuple(frees)
    return Block(tuple(parameters), tuple(ordered), tuple(results), max(ready.values(), default=0))


def needed(steps: Sequence[Step], results: Sequence[int]) -> list[Step]:
    wanted, kept = set(results), []
    for step in reversed(steps):
        if not step.results or not wanted.isdisjoint(step.results):
            wanted.update(step.operands)
            kept.append(step)
    return kept[::-1]


def _batched(steps: Sequence[Step]) -> list[Step]:
    """Of steps that take rounds."""
    alone: list[Step] = []
    groups: dict[object, list[Call]] = defaultdict(list)
    for step in steps:
        if (
            isinstance(step, Call)
            and step.elementwise
            and len(step.shapes) == 1  # A loop's body may be arranged again.
            and prod(step.shapes[0]) <= _SMALL
        ):
            groups[step.start, step.name, step.key, step.width].append(step)
        else:
            alone.append(step)
    return alone + [merged for calls in groups.values() for merged in _batches(calls)]


def _batches(calls: Sequence[Call]) -> Sequence[Call]:
    """A batch stays one slice, so its rounds stay the same."""
    if len(calls) == 1:
        return calls
    batches: list[list[Call]] = [[]]
    size = 0
    for call in calls:
        count = prod(call.shapes[0])
        if size + count > SLICE:
            batches.append([])
            size = 0
        batches[-1].append(call)
        size += count
    return list(map(_merge, batches))


def _merge(calls: Sequence[Call]) -> Call:
    if len(calls) == 1:
        return calls[0]
    scopes: dict[Payer, int] = {}
    for call in calls:
        for payer, weight in call.scopes.items():
            scopes[payer] = scopes.get(payer, 0) + weight
    return replace(
        calls[0],
        operands=tuple([register for call in calls for register in call.operands]),
        results=tuple([call.results[0] for call in calls]),
        shapes=tuple([call.shapes[0] for call in calls]),
        scopes=scopes,
        work=sum(call.work for call in calls),
    )


def seal(main: Block) -> bytes:
    """Number the steps, and digest all that the parties must agree on."""
    digest = sha256(repr((main.parameters, main.results)).encode())
    shown = cache(_shown)  # Most steps differ from some other in their registers alone.
    for number, (step, repeats) in enumerate(main.walk()):
        step.number = number
        if isinstance(step, Call):
            more = shown(repeats, step.width, step.shapes, step.plain)
        elif isinstance(step, Loop):
            body = step.body
            more = shown(repeats, body.parameters, body.results, step.carries, step.sliced)
        else:
            more = str(repeats)
        facts = f"[{shown(step.name, step.key)}, {step.operands}, {step.results}, {more}]"
        digest.update(facts.encode())
    return digest.digest()


def _shown(*facts: object) -> str:
    return ", ".join(map(repr, facts))
