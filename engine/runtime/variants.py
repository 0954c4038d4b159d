"""A plan's schedule depends on what is public of the Secrets that it is given."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from engine.compiler.inputs import declared_ranges
from engine.compiler.schedule import Port
from engine.compiler.target import Target
from engine.graph.inputs import SHARED
from engine.graph.ir import DType
from engine.graph.program import Program
from engine.runtime.secret import Secret, part_of


def fitted(target: Target, program: Program, given: Mapping[int, Any]) -> Target:
    """The target for these Secrets. One that is not given may have any range, and is taken
    to have no mark, which is what a prediction wants. A store needs `with_all_marks` too."""
    format, unproved, marks = target.format, set(), set()
    for at, spec in enumerate(program.specs):
        if spec.owner != SHARED:
            continue
        (known,) = declared_ranges(format, replace(spec, range=None), target.checks)
        if isinstance(secret := given.get(at), Secret):
            known = part_of(secret).range
            marks |= {(at, name) for name in part_of(secret).shares if name != "value"}
        elif isinstance(secret, Port):  # One that an earlier run is yet to make.
            known = secret.range
            marks |= {(at, name) for name in secret.registers if name != "value"}
        if not all(known <= declared for declared in declared_ranges(format, spec, target.checks)):
            unproved.add(at)
    return replace(target, unproved=frozenset(unproved), marks=frozenset(marks))


def with_all_marks(target: Target, program: Program) -> Target:
    """The target for Secrets that carry every mark that their inputs admit."""
    marks = {
        (at, name)
        for at, spec in enumerate(program.specs)
        if spec.owner == SHARED and target.checks
        for name in ("fault", "verdict", *["nan"] * (spec.dtype is DType.REAL))
    }
    return replace(target, marks=target.marks | marks)


def secrets_in(program: Program, inputs: Mapping[str, Any] | None) -> dict[int, Any]:
    """The shared inputs of a run that is only planned, by position, if they are at hand."""
    return {} if inputs is None else program.gather(inputs, lambda slot: slot.spec.owner == SHARED)
