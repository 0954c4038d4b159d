"""The plan that combines the shards' results, which stay shared. It alone has receivers."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from engine.api.plan import Plan, trace
from engine.compiler.compile import program_of, schedule_of
from engine.compiler.target import Target
from engine.config.document import unknown_key
from engine.errors import InputError
from engine.graph.inputs import SHARED, Input
from engine.graph.ir import DType
from engine.graph.nests import Kind, flatten
from engine.graph.precision import SINGLE_BITS
from engine.graph.program import Program
from engine.graph.scopes import scope
from engine.graph.source_lines import standing_at

Combine = str | Mapping[str, str] | Plan | Callable[..., Any]

_SUM, _CONCATENATE, _STACK = "sum", "concatenate", "stack"
WAYS = (_SUM, _CONCATENATE)
_JOIN: Mapping[str, Callable[[list[Any]], Any]] = {
    _SUM: lambda parts: np.stack(parts).sum(axis=0),
    _CONCATENATE: np.concatenate,
    _STACK: np.stack,
}


def combining_plan(
    plans: Sequence[Plan],
    split: Collection[str],
    combine: Combine,
    outputs: Any,
    target: Target | None,
) -> Plan:
    """Its one input, `shards`, has for each shard the list of its arrays.

    The `target` decides which may be missing. Without one, the plan shows only that all else fits.
    """
    ways, structure = _ways(plans, combine), program_of(plans[0]).result_structure
    _require_rows_in_sums(program_of(plans[0]), split, ways)
    partials = {plan: _partials(plan, target) for plan in dict.fromkeys(plans)}
    inputs = {"shards": [partials[plan] for plan in plans]}
    if isinstance(combine, Plan):
        saved = program_of(combine)
        if flatten(inputs) != (list(saved.specs), saved.argument_structure):
            message = (
                "This plan does not take what the shards give. Save the plans again, together."
            )
            raise InputError(message, "combine")
        return combine

    def combined(shards: Sequence[Sequence[Any]]) -> Any:
        with scope("combine"):
            columns = zip(ways, zip(*shards, strict=True), strict=True)
            result = structure.build(_JOIN[way](list(x)) for way, x in columns)
            if not callable(combine):
                return result
            return combine(**result) if isinstance(result, dict) else combine(result)

    # Where no line of the user's makes this plan, messages name the argument in its place.
    with nullcontext() if callable(combine) else standing_at("`combine`"):
        try:
            plan = trace(combined, inputs, outputs)
        except InputError as error:
            raise InputError(str(error), "outputs") from None
    pinned = program_of(plans[0]).pinned
    return Plan(replace(program_of(plan), pinned=pinned)) if pinned else plan


def _ways(plans: Sequence[Plan], combine: Combine) -> list[str]:
    """How each array of the result is combined, if it can be."""
    programs = [program_of(plan) for plan in dict.fromkeys(plans)]
    structure = programs[0].result_structure
    if any(program.result_structure != structure for program in programs):
        raise InputError("The program's outputs must not depend on the number of rows.", "combine")
    if programs[0].has_tables:
        raise InputError("A plan of tables needs all its rows at once, and has no shards.", "split")
    if isinstance(combine, Plan):
        return []
    keys = [str(path[0]) if structure.kind == Kind.DICT else "result" for path in structure.paths()]
    if not isinstance(combine, Mapping):
        combine = dict.fromkeys(keys, _STACK if callable(combine) else combine)
    for key in (key for key in combine if key not in keys):
        raise InputError(unknown_key(key, dict.fromkeys(keys)), "combine", key)
    for key in (key for key in keys if key not in combine):
        raise InputError(f"`combine` lacks the output {key!r}.", "combine")
    for at, key in enumerate(keys):
        _require_fit(combine[key], programs, at)
    return [combine[key] for key in keys]


def _require_fit(way: str, programs: Sequence[Program], at: int) -> None:
    shapes = list(dict.fromkeys(program.outputs[at].type.shape for program in programs))
    if way == _CONCATENATE:
        fits = all(shapes) and len({shape[1:] for shape in shapes}) == 1
    else:
        fits = len(shapes) == 1
    if not fits:
        shown = " and ".join(str(list(shape)) for shape in shapes)
        raise InputError(
            f"Cannot {way} the shards' {programs[0].outputs[at].name}, of shape {shown}. "
            f"To combine outputs in different ways, write {{OUTPUT: {_SUM} or {_CONCATENATE}}}.",
            "combine",
        )


def _require_rows_in_sums(program: Program, split: Collection[str], ways: Sequence[str]) -> None:
    """Labels, such as a `group_by`'s keys, must not be added up. One number may count the rows."""
    varying = {at for at, slot in enumerate(program.inputs) if slot.name in split}
    for node, results in program.graph.numbered():
        if not varying.isdisjoint(node.operands):
            varying.update(results)
    for way, slot, result in zip(ways, program.outputs, program.graph.results, strict=False):
        if way == _SUM and slot.type.shape and result not in varying:
            raise InputError(
                f"Cannot sum the shards' {slot.name}, which does not come from their rows. Combine "
                "them with a function that returns the first shard's, or leave that output out.",
                "combine",
            )


def _partials(plan: Plan, target: Target | None) -> list[Input]:
    ports = schedule_of(plan, target).outputs if target else []
    marked = {at for at, port in enumerate(ports) if "nan" in port.registers}
    single = program_of(plan).precision.significant_bits == SINGLE_BITS
    return [
        Input(SHARED, *kind, missing=at in marked and kind.dtype is DType.REAL, single=single)
        for at, kind in enumerate(slot.type for slot in program_of(plan).outputs)
    ]
