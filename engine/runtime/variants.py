"""A plan's schedule depends on what is public of the Secrets that it is given."""

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

from engine.compiler.inputs import declared_ranges, whole_range
from engine.compiler.interval import DEFAULT_FORMATS, Format, Interval
from engine.compiler.target import Target
from engine.graph.inputs import SHARED
from engine.graph.ir import DType
from engine.graph.program import Program
from engine.runtime.secret import Secret, part_of


class Foreseen(NamedTuple):
    """All that is public of a Secret, which an earlier run may be yet to make."""

    format: Format
    range: Interval
    marks: frozenset[str]
    computed: bool = False


def fitted(target: Target, program: Program, given: Mapping[int, Any]) -> Target:
    """The target for these Secrets. One that is not given may have any range, and is taken to
    have the plan's format and no mark, which is what a prediction wants. A store needs
    `with_all_marks` too."""
    unproved, marks, sources, oversized = set(), set[tuple[int, str]](), set(), set()
    for at, spec in enumerate(program.specs):
        if spec.owner != SHARED:
            continue
        whole, secret = whole_range(target.format, spec, target.checks), given.get(at)
        if isinstance(secret, Secret):
            part = part_of(secret)
            secret = Foreseen(
                part.format, part.range, frozenset(part.shares) - {"value"}, part.computed
            )
        elif not isinstance(secret, Foreseen):
            secret = Foreseen(target.format, whole, frozenset())
        format = secret.format if target.converts else target.format
        marks |= {(at, name) for name in (*secret.marks, *["computed"] * secret.computed)}
        if not all(secret.range <= each for each in declared_ranges(format, spec, target.checks)):
            unproved.add(at)
        if format != target.format and spec.dtype is not DType.BOOLEAN:
            sources.add((at, format))
            added = target.format.scale(spec.dtype) - format.scale(spec.dtype)
            if not secret.range.times(Fraction(2) ** added) <= whole:
                oversized.add(at)
    return replace(
        target,
        unproved=frozenset(unproved),
        marks=frozenset(marks),
        sources=frozenset(sources),
        oversized=frozenset(oversized),
    )


def with_all_marks(target: Target, program: Program) -> Target:
    """The target for Secrets that carry every mark that their inputs admit."""
    marks = {
        (at, name)
        for at, spec in enumerate(program.specs)
        if spec.owner == SHARED and target.checks
        for name in ("fault", "verdict", *["nan"] * (spec.dtype is DType.REAL))
    }
    reals = [at for at, x in enumerate(program.specs) if (x.owner, x.dtype) == (SHARED, DType.REAL)]
    marks |= {(at, "computed") for at in reals if target.format in DEFAULT_FORMATS.values()}
    return replace(target, marks=target.marks | marks)


def secrets_in(program: Program, inputs: Mapping[str, Any] | None) -> dict[int, Any]:
    """The shared inputs of a run that is only planned, by position, if they are at hand."""
    return {} if inputs is None else program.gather(inputs, lambda slot: slot.spec.owner == SHARED)
