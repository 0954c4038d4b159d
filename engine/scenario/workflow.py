"""The one place that knows which kind of workflow a scenario is."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from itertools import count
from typing import Any

from engine.api.plan import Plan
from engine.compiler.compile import program_of
from engine.errors import InputError
from engine.graph.encoding import encode_state
from engine.graph.inputs import SHARED
from engine.runtime.roster import target_of
from engine.scenario.approval import meanings_by_label, public_values
from engine.scenario.inputs import ReadInput
from engine.scenario.plan_file import bound, require_receivers
from engine.scenario.planning import Plannable, Shapes, make_plan, require_outputs
from engine.scenario.program import COMBINE, blaming_the_program, load_program, plan_beside
from engine.scenario.schema import Scenario
from engine.workflows.contributors.running import StudyRun
from engine.workflows.shards.combining import WAYS, Combine, combining_plan
from engine.workflows.shards.running import ShardedRun
from engine.workflows.shards.tracing import cut_rows
from engine.workflows.training import Training
from engine.workflows.workflow import OneRun, Workflow


def make_workflow(
    scenario: Scenario, program: Plannable, shapes: Shapes, values: Mapping[str, ReadInput], me: str
) -> Workflow:
    try:
        if scenario.is_split:
            return _sharded(scenario, program, shapes, values)
        plan = make_plan(scenario, program, shapes, values)
        if (state := scenario.state) and (start := values[state].start):
            # Only a run needs the directory, and it has made sure of one.
            directory = scenario.file_of(state, me) or "."
            repeat, holders = scenario.repeat, [me, *scenario.parties]
            training = Training(plan, start, state=state, repeat=repeat, checkpoints=directory)
            return training.resuming(filter(None, (scenario.file_of(state, x) for x in holders)))
        if names := scenario.contributors:
            terms = public_values(scenario, plan, values), meanings_by_label(scenario)
            return StudyRun(plan, names, scenario.min_contributors, scenario.options.inbox, *terms)
        return OneRun(plan)
    except InputError as error:
        if not (at := error.at):
            raise
        # A workflow's arguments have the names of a scenario's keys.
        location = ("shards", *at) if at[0] in ("split", "combine") else at
        raise scenario.document.error(location, str(error)) from None


def require_checkpoints(scenario: Scenario, me: str) -> None:
    if (name := scenario.state) and scenario.file_of(name, me) is None:
        raise scenario.document.error(
            ("inputs", name),
            f'{name} needs a directory for its checkpoints, as in `file: "checkpoints/{{party}}"`.',
        )


def _sharded(
    scenario: Scenario, program: Plannable, shapes: Shapes, values: Mapping[str, ReadInput]
) -> ShardedRun:
    shards, numbers = scenario.shards, count(1)
    assert shards is not None

    def plan_for(cut: Shapes) -> Plan:
        if isinstance(program, Plan):
            return _saved_shard(scenario, program, next(numbers), cut)
        whole = {name: value for name, value in values.items() if name not in cut}
        return make_plan(replace(scenario, outputs=[SHARED]), program, {**shapes, **cut}, whole)

    rows, plans = cut_rows({name: shapes[name] for name in shards.split}, shards.count, plan_for)
    combine: Combine = shards.combine
    if isinstance(combine, str) and combine not in WAYS:
        combine = load_program(scenario, COMBINE)
    if isinstance(combine, Plan):
        combine = bound(scenario, combine)
    else:
        require_outputs(scenario)
    target = target_of(scenario.settings, scenario.parties, program_of(plans[0]))
    with blaming_the_program(scenario, COMBINE) if callable(combine) else nullcontext():
        combining = combining_plan(plans, rows, combine, scenario.outputs, target)
    if combining is combine:
        require_receivers(scenario, combining, scenario.outputs)
    return ShardedRun(rows, plans, combining)


def _saved_shard(scenario: Scenario, first: Plan, number: int, cut: Shapes) -> Plan:
    """A plan file has fixed shapes, so each further size of shard has a file of its own."""
    document, plan = scenario.document, first
    file = document.path(scenario.program.strip())
    if number > 1:
        file = plan_beside(file, number)
        with document.blaming(("program",), lead="The shards differ in size. "):
            plan = Plan.load(file)
        plan = bound(scenario, plan)
    if any(slot.receivers != (SHARED,) for slot in program_of(plan).outputs):
        raise document.error(
            ("program",), f"{file} opens an output. With `split`, each must stay shared."
        )
    fits = all(cut.get(name, spec.shape) == spec.shape for name, spec in program_of(plan).inputs)
    if not fits or _but_for_rows(plan, cut) != _but_for_rows(first, cut):
        shown = " and ".join(f"{name} of shape {list(shape)}" for name, shape in cut.items())
        raise document.error(
            ("program",), f"{file} is not this scenario's plan for a shard with {shown}."
        )
    return plan


def _but_for_rows(plan: Plan, cut: Shapes) -> list[Any]:
    """What the shards' plans must have in common."""
    program = program_of(plan)
    inputs = [(n, vars(spec) | {"shape": cut.get(n, spec.shape)}) for n, spec in program.inputs]
    return [program.argument_structure, inputs, encode_state(program.state)]
