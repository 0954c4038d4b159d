"""Find a schedule's weights, and the work on them that a later run need not repeat.

Weights are operands of matrix products and convolutions that follow from Secrets alone, unless the
plan renews those Secrets, as a training does. Secrets that meet in one operand form a group.

A step is *steady* if it follows from one group and from what is fixed for the connection. Its
result may differ between runs, by rounding or in its shares. So a run takes all that it needs of a
group's steady steps from one earlier run, or else repeats them all.

A large matrix that one job multiplies by again and again is masked once too. Such matrices form a
last group, which has no Secrets. Nothing of it is remembered, so its masks end with the job.
"""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from math import prod
from typing import NamedTuple

from engine.compiler.builder import Builder
from engine.compiler.schedule import Call, Group, Local, Loop, Masking, Port, Step, Weights
from engine.compiler.timeline import needed
from engine.compiler.unrolling import unroll
from engine.graph.inputs import SHARED
from engine.graph.program import Program
from engine.protocols.bilinear import Bilinear
from engine.protocols.material import LastingMask

_MOST_LAYERS = 128
"""A longer loop would take too long to compile if it were unrolled."""

_LARGE, _TIMES_THE_FACTOR, _OFTEN = 1 << 15, 4, 4
"""The elements, the size beside its factors and the uses from which a matrix is masked once."""


class _Origin(NamedTuple):
    """Of a register that follows from Secrets, constants and lasting draws."""

    secrets: frozenset[int]
    exact: bool = True
    """Whether it has the same shares in every run, and takes no message."""
    deep: bool = False
    """Whether a matrix product, a convolution or a loop lies behind it."""


def find_weights(
    builder: Builder, program: Program, inputs: Sequence[Port], outputs: Sequence[Port]
) -> Weights | None:
    """A loop that takes a layer's weights each turn is unrolled in the builder."""
    secrets = {at: inputs[at] for at, spec in enumerate(program.specs) if spec.owner == SHARED}
    if not (builder.protocol.hides and (secrets or builder.protocol.kept)):
        return None
    results = [r for port in outputs for r in port.registers.values()]
    steps = needed(builder.blocks[0], results)
    renewed = _renewed(steps, program, secrets, outputs)
    given = {r: _Origin(frozenset([at])) for at, x in secrets.items() for r in x.registers.values()}
    origins = _origins(steps, given)
    while stacks := [step for step in steps if _is_stack(step, origins, renewed)]:
        unroll(builder, stacks)
        steps = needed(builder.blocks[0], results)
        origins = _origins(steps, given)
    products = [(step, form) for step in _walk(steps) if (form := _form(step))]
    candidates = {step: _candidates(step, form, origins) for step, form in products}
    is_training = any(o.secrets & renewed for found in candidates.values() for o in found.values())
    for step, found in candidates.items():
        candidates[step] = {side: o for side, o in found.items() if not o.secrets & renewed}

    operands = [origin for found in candidates.values() for origin in found.values()]
    members = _joined(origin.secrets for origin in operands)
    group_of = {at: number for number, group in enumerate(members) for at in group}
    deep = {group_of[min(origin.secrets)] for origin in operands if origin.deep}
    steady: dict[int, int] = {}
    for register, origin in origins.items():
        if origin.secrets and (not origin.exact or register in builder.worth_keeping):
            group = group_of.get(min(origin.secrets))
            inside = group is not None and origin.secrets <= members[group]
            if inside and group is not None and (group in deep or not origin.deep):
                steady[register] = group

    maskings: dict[int, Masking] = {}
    numbers: dict[object, int] = {}
    inexact, worth_storing = set(), set()
    for step, form in products if builder.protocol.kept else ():
        if isinstance(step, Call) and candidates[step] and step.results[0] not in steady:
            larger = _larger(form)
            side = larger if larger in candidates[step] else 1 - larger
            if side == 0 and form.convolution:
                continue
            origin, holder = candidates[step][side], step.options["holders"][1 - side]
            group = group_of[min(origin.secrets)]
            number = numbers.setdefault((step.operands[side], holder), len(numbers))
            maskings[step.results[0]] = Masking(group, LastingMask(number, side, form), holder)
            if not origin.exact:
                inexact.add(group)
            if side in (1, larger) and not is_training:
                worth_storing.add(group)
    reused = _reused(steps, maskings, steady) if builder.protocol.kept else []
    for step, form, side, holder in reused:
        number = numbers.setdefault((step.operands[side], holder, side), len(numbers))
        maskings[step.results[0]] = Masking(len(members), LastingMask(number, side, form), holder)
    if not (steady or maskings):
        return None
    groups = tuple(
        Group(tuple(sorted(group)), at not in inexact, at in worth_storing)
        for at, group in enumerate(members)
    )
    groups += (Group((), repeatable=False, worth_storing=False),) * bool(reused)
    return Weights(groups, steady, maskings, builder.protocol.kept, builder.spare())


def _walk(steps: Iterable[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        if isinstance(step, Loop):
            yield from _walk(step.body.steps)


def _reused(
    steps: Sequence[Step], masked: Container[int], steady: Container[int]
) -> list[tuple[Step, Bilinear, int, int | None]]:
    """The products with such a matrix, its side, and the party that alone needs it masked.

    The matrix must be made outside every loop, so that its mask hides one value.
    """
    inner = [step for step in _walk(steps) if isinstance(step, Loop)]
    changing = {r for loop in inner for step in loop.body.steps for r in step.results}
    for loop in inner:
        changing.update(set(loop.body.parameters) - set(loop.operands))
    found, uses = [], Counter[int]()
    for step, turns in _with_turns(steps, 1):
        form = _form(step)
        if not form or form.convolution or not isinstance(step, Call):
            continue
        side, holders = _larger(form), step.options["holders"]
        size, factor = prod(form.shapes[side]), prod(form.shapes[1 - side])
        matrix, is_taken = (
            step.operands[side],
            step.results[0] in masked or step.results[0] in steady,
        )
        if size >= max(_LARGE, _TIMES_THE_FACTOR * factor) and not (is_taken or matrix in changing):
            holder = holders[1 - side] if holders[side] is None else 1 - holders[side]
            found.append((step, form, side, holder))
            uses[matrix] += turns
    return [each for each in found if uses[each[0].operands[each[2]]] >= _OFTEN]


def _with_turns(steps: Iterable[Step], turns: int) -> Iterator[tuple[Step, int]]:
    for step in steps:
        yield step, turns
        if isinstance(step, Loop):
            yield from _with_turns(step.body.steps, turns * step.length)


def _form(step: Step) -> Bilinear | None:
    """That of a matrix product or a convolution that is not empty."""
    if isinstance(step, Call) and step.name == "multiply":
        form: Bilinear = step.options["form"]
    elif step.name == "bilinear":
        form = step.key
    else:
        return None
    return form if form.dims and step.work else None


def _larger(form: Bilinear) -> int:
    """The operand that is taken for the weights, if both could be."""
    return int(bool(form.convolution) or prod(form.shapes[1]) >= prod(form.shapes[0]))


def _origins(steps: Sequence[Step], given: Mapping[int, _Origin]) -> dict[int, _Origin]:
    origins = dict(given)
    for step in steps:
        sources = [origins[register] for register in step.operands if register in origins]
        if len(sources) < len(step.operands) or any(each.by_chance for each in _walk([step])):
            continue
        behind = frozenset[int]().union(*(source.secrets for source in sources))
        if behind:
            exact = isinstance(step, Local) and all(source.exact for source in sources)
            deep = isinstance(step, Loop) or bool(_form(step)) or any(s.deep for s in sources)
            origins.update(dict.fromkeys(step.results, _Origin(behind, exact, deep)))
        elif not step.rounds and all(each.name != "input" for each in _walk([step])):
            origins.update(dict.fromkeys(step.results, _Origin(behind)))
    return origins


def _candidates(step: Step, form: Bilinear, origins: Mapping[int, _Origin]) -> dict[int, _Origin]:
    """By side. What comes of an earlier product is mostly an activation, unless it is large."""
    found = {}
    for side, register in enumerate(step.operands):
        origin, other = origins.get(register), step.operands[1 - side]
        is_larger = side == _larger(form) and other not in origins
        if origin and origin.secrets and (is_larger or not origin.deep):
            found[side] = origin
    return found


def _is_stack(step: Step, origins: Mapping[int, _Origin], renewed: set[int]) -> bool:
    """Whether it is a loop over layers, and not a training's over batches of its data."""
    if not isinstance(step, Loop) or step.length > _MOST_LAYERS:
        return False
    end = step.carries + step.sliced
    found = [origins.get(register) for register in step.operands]
    has_request = any(o is None or o.secrets for o in found[: step.carries] + found[end:])
    if not has_request or any(o and o.secrets & renewed for o in found):
        return False
    return _weights_in(step, origins, step.carries) > _weights_in(step, origins, end)


def _weights_in(loop: Loop, origins: Mapping[int, _Origin], start: int) -> int:
    """How many factors in the body follow from Secrets among the loop's operands from `start`."""
    pairs = zip(loop.body.parameters[start:], loop.operands[start:], strict=True)
    inner = _origins(loop.unbatched, {p: origins[x] for p, x in pairs if x in origins})
    count = 0
    for step in loop.unbatched:
        if isinstance(step, Loop):
            count += _weights_in(step, inner, step.carries)
        elif form := _form(step):
            count += len(_candidates(step, form, inner))
    return count


def _renewed(
    steps: Sequence[Step], program: Program, secrets: Mapping[int, Port], outputs: Sequence[Port]
) -> set[int]:
    """The Secrets that reach a shared output of their own type, other than through a product."""
    reaching = {port.registers["value"]: frozenset([at]) for at, port in secrets.items()}
    for step in steps:
        operands = step.operands
        if isinstance(step, Loop):
            operands = operands[: step.carries + step.sliced]
        found = [reaching[register] for register in operands if register in reaching]
        if found and not _form(step):
            reaching.update(dict.fromkeys(step.results, frozenset[int]().union(*found)))
    return {
        at
        for slot, port in zip(program.outputs, outputs, strict=True)
        if slot.receivers == (SHARED,)
        for at in reaching.get(port.registers["value"], ())
        if program.specs[at].type == slot.type
    }


def _joined(sets: Iterable[frozenset[int]]) -> list[frozenset[int]]:
    """Merge those that overlap."""
    owner: dict[int, frozenset[int]] = {}
    for each in sets:
        whole = each.union(*(owner.get(at, ()) for at in each))
        owner.update(dict.fromkeys(whole, whole))
    return sorted(set(owner.values()), key=min)
