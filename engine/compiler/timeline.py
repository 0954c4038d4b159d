"""Put steps into rounds: drop what nothing needs, start each step as early as it can, batch small
calls of one kind, and free each register after its last use."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256

from engine.compiler.schedule import Block, Call, Loop, Payer, Step
from engine.protocols.primitive import SLICE

_SMALL = SLICE // 8


def arrange(parameters: Sequence[int], steps: Sequence[Step], results: Sequence[int]) -> Block:
    steps = needed(steps, results)
    ready: dict[int, int] = {}
    for step in steps:
        step.start = max((ready.get(register, 0) for register in step.operands), default=0)
        ready.update(dict.fromkeys(step.results, step.start + step.rounds))
    # Within a round, local steps come first: they may feed the calls that start in it.
    ordered = sorted(_batched(steps), key=lambda step: (step.start, step.rounds > 0))
    used_later = set(results)
    for step in reversed(ordered):
        step.frees = tuple(set(step.operands) - used_later)
        used_later.update(step.operands)
    return Block(tuple(parameters), tuple(ordered), tuple(results), max(ready.values(), default=0))


def needed(steps: Sequence[Step], results: Sequence[int]) -> list[Step]:
    wanted, kept = set(results), []
    for step in reversed(steps):
        if not step.results or wanted.intersection(step.results):
            wanted.update(step.operands)
            kept.append(step)
    return kept[::-1]


def _batched(steps: Sequence[Step]) -> list[Step]:
    alone: list[Step] = []
    groups: dict[object, list[list[Call]]] = defaultdict(lambda: [[]])
    sizes: Counter[object] = Counter()
    for step in steps:
        if not (
            isinstance(step, Call)
            and step.elementwise
            and step.rounds
            and step.count <= _SMALL
            and len(step.shapes) == 1  # A loop's body may be arranged again.
        ):
            alone.append(step)
            continue
        kind = (step.start, step.name, step.key, step.width)
        if sizes[kind] + step.count > SLICE:  # a batch stays one slice, so its rounds stay the same
            groups[kind].append([])
            sizes[kind] = 0
        groups[kind][-1].append(step)
        sizes[kind] += step.count
    return alone + [_merge(batch) for batches in groups.values() for batch in batches]


def _merge(calls: Sequence[Call]) -> Call:
    if len(calls) == 1:
        return calls[0]
    scopes: Counter[Payer] = Counter()
    for call in calls:
        scopes.update(call.scopes)
    return replace(
        calls[0],
        operands=tuple(register for call in calls for register in call.operands),
        results=tuple(call.results[0] for call in calls),
        shapes=tuple(call.shapes[0] for call in calls),
        scopes=dict(scopes),
        work=sum(call.work for call in calls),
    )


def seal(main: Block) -> bytes:
    """Number the steps, and digest all that the parties must agree on."""
    digest = sha256(repr((main.parameters, main.results)).encode())
    for number, (step, repeats) in enumerate(main.walk()):
        step.number = number
        facts: list[object] = [step.name, step.key, step.operands, step.results, repeats]
        if isinstance(step, Call):
            facts += [step.width, step.shapes, step.plain]
        elif isinstance(step, Loop):
            facts += [step.body.parameters, step.body.results, step.carries, step.sliced]
        digest.update(repr(facts).encode())
    return digest.digest()
