"""The schedules of a first run and of later ones, derived from the one that keeps nothing.

They break up none of its batches, so none needs more of any ordinary kind of material than it does.
"""

from collections import defaultdict
from copy import copy
from dataclasses import replace
from itertools import count
from math import prod
from typing import Any

from engine.compiler.schedule import Call, Loop, Masking, Schedule, Step, Variant, Weights
from engine.compiler.timeline import arrange, seal
from engine.protocols.primitive import Primitive

_REMEMBERED = 6


def variant_of(schedule: Schedule, masked: frozenset[int], recalled: frozenset[int]) -> Variant:
    """`masked` groups meet their factors under lasting masks. `recalled` ones come from memory."""
    assert schedule.weights
    made = schedule.weights.variants
    variant = made.get((masked, recalled)) or _derive(schedule, schedule.weights, masked, recalled)
    made[masked, recalled] = variant
    for old in list(made)[:-_REMEMBERED]:
        made.pop(old, None)
    return variant


def first_and_later(schedule: Schedule) -> tuple[Schedule, Schedule | None]:
    """Of a service that is given the same Secrets each time."""
    if schedule.weights is None:
        return schedule, None
    groups = frozenset(at for at, group in enumerate(schedule.weights.groups) if group.secrets)
    masked = schedule.weights.maskable
    first, later = (variant_of(schedule, masked, each).schedule for each in (frozenset(), groups))
    return first, later if groups else None


def _derive(
    schedule: Schedule, weights: Weights, masked: frozenset[int], recalled: frozenset[int]
) -> Variant:
    rewriting = _Rewriting(weights, masked)
    steps = [each for step in schedule.main.steps for each in rewriting.outermost(step)]
    lasting = {r: group for r, group in rewriting.opened.items() if weights.groups[group].secrets}
    steady = {**weights.steady, **lasting}

    wanted, kept = set(schedule.main.results), defaultdict[int, list[int]](list)
    for step in reversed(steps):
        for operands, results in _members(step):
            if results and results[0] in steady:
                kept[steady[results[0]]] += [r for r in results if r in wanted]
            elif not results or wanted.intersection(results):
                wanted.update(operands)
    skipped = {register for register, group in steady.items() if group in recalled}
    taken = [r for group in sorted(recalled) for r in kept[group]]
    given = {g: tuple(kept[g]) for g in range(len(weights.groups)) if g not in recalled}
    main = arrange(
        [*schedule.main.parameters, *taken],
        [rest for step in steps if (rest := _without(step, skipped))],
        [*schedule.main.results, *(r for registers in given.values() for r in registers)],
    )
    derived = replace(schedule, main=main, digest=seal(main), weights=None)
    return Variant(derived, {group: len(registers) for group, registers in given.items()})


def _members(step: Step) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
    """The operands and the results of each call in a batch, or of any other step."""
    if not isinstance(step, Call):
        return [(step.operands, step.results)]
    arity = len(step.operands) // len(step.results)
    return [(step.operands[i * arity :][:arity], (r,)) for i, r in enumerate(step.results)]


def _without(step: Step, skipped: set[int]) -> Step | None:
    if skipped.isdisjoint(step.results):
        return step
    if skipped.issuperset(step.results) or not isinstance(step, Call):
        return None
    members = zip(_members(step), step.shapes, strict=True)
    left = [(operands, r, shape) for (operands, (r,)), shape in members if r not in skipped]
    operands, results, shapes = zip(*left, strict=True)
    flat = tuple(register for each in operands for register in each)
    return replace(step, operands=flat, results=results, shapes=shapes, work=sum(map(prod, shapes)))


class _Rewriting:
    """Copies steps, with three in place of each product that has a lasting mask."""

    def __init__(self, weights: Weights, masked: frozenset[int]) -> None:
        self.opened: dict[int, int] = {}
        """The group of each register that holds masked weights."""
        self._weights, self._masked = weights, masked
        self._spare = count(weights.spare + len(weights.maskings))
        self._openings: list[Step] = []

    def outermost(self, step: Step) -> list[Step]:
        """Weights are masked before any loop that multiplies by them."""
        self._openings = []
        steps = self._copies(step)
        return self._openings + steps

    def _copies(self, step: Step) -> list[Step]:
        masking = self._weights.maskings.get(step.results[0]) if step.results else None
        if masking and masking.group in self._masked and isinstance(step, Call):
            return self._product(step, masking)
        if not isinstance(step, Loop):
            return [copy(step)]
        inner = [each for old in step.body.steps for each in self._copies(old)]
        captured = sorted({r for each in inner for r in each.operands if r in self.opened})
        body = arrange([*step.body.parameters, *captured], inner, step.body.results)
        return [replace(step, operands=(*step.operands, *captured), body=body)]

    def _product(self, step: Call, masking: Masking) -> list[Step]:
        group, mask, holder = masking
        kept, options = self._weights.primitives, {"mask": mask, "holder": holder}
        assert kept
        w, x = step.operands[mask.side], step.operands[1 - mask.side]
        opened, partial = self._weights.spare + mask.number, next(self._spare)

        def call(name: str, primitive: Primitive[Any], given: dict[str, Any], **more: Any) -> Call:
            key = tuple(given.items())
            return replace(step, name=name, key=key, primitive=primitive, options=given, **more)

        if opened not in self.opened:
            self.opened[opened] = group
            item = mask.form.shapes[mask.side]
            ends = {"operands": (w,), "results": (opened,), "work": step.count * prod(item)}
            ends |= {"item": item, "operand_types": (step.operand_types[mask.side],)}
            self._openings.append(call("mask weights", kept.mask_weights, options, **ends))
        factor = {"operands": (x,), "operand_types": (step.operand_types[1 - mask.side],)}
        return [
            call("mask factor", kept.mask_factor, options, results=(partial,), **factor),
            call("finish", kept.finish_product, {"mask": mask}, operands=(x, opened, partial)),
        ]
