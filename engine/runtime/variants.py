"""A plan's schedule depends on what is public of the Secrets that it is given."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from engine.compiler.inputs import declared_ranges
from engine.compiler.target import Target
from engine.graph.inputs import SHARED
from engine.graph.program import Program
from engine.runtime.secret import Secret, part_of


def fitted(target: Target, program: Program, given: Mapping[int, Any]) -> Target:
    """The target for these Secrets. One that is not given has no mark, and may have any range."""
    format, unproved, marks = target.format, set(), set()
    for at, spec in enumerate(program.specs):
        if spec.owner != SHARED:
            continue
        (known,) = declared_ranges(format, replace(spec, range=None), target.checks)
        if isinstance(secret := given.get(at), Secret):
            known = part_of(secret).range
            marks |= {(at, name) for name in part_of(secret).shares if name != "value"}
        if not all(known <= declared for declared in declared_ranges(format, spec, target.checks)):
            unproved.add(at)
    return replace(target, unproved=frozenset(unproved), marks=frozenset(marks))


def secrets_in(program: Program, inputs: Mapping[str, Any] | None) -> dict[int, Any]:
    """The shared inputs of a run that is only planned, by position, if they are at hand."""
    return {} if inputs is None else program.gather(inputs, lambda slot: slot.spec.owner == SHARED)
