"""One party's part in a scenario, the same on its own host as in a local run.

The party reads and checks its own inputs, connects, announces their shapes, builds the workflow
from everyone's shapes, and runs it or preprocesses for it.
"""

import asyncio
import os
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from functools import partial
from typing import Any

from engine.compiler.compile import program_of
from engine.config.protocols import Origin
from engine.runtime.audit import noting
from engine.runtime.party import Party, session_of
from engine.runtime.threads import Threaded
from engine.scenario.agreement import agreed_shapes, own_shapes, terms_of
from engine.scenario.approval import Approval
from engine.scenario.inputs import ReadInput, arguments_of, read_input, secrets_of, unknown_shape
from engine.scenario.planning import Plannable, Shapes, known_shapes, weights_of, with_program
from engine.scenario.results import keep_results, require_room
from engine.scenario.schema import PUBLIC, SHARED, Scenario
from engine.scenario.work import Outcome, ProgressReport, Work
from engine.scenario.workflow import make_workflow, require_checkpoints
from engine.workflows.contributors.running import StudyRun
from engine.workflows.workers import Workers, require_ray
from engine.workflows.workflow import Context, Workflow

SHAPES_JOB = "shapes"
_RUN_JOB = "scenario"


@dataclass
class Participant:
    """A party that has read its inputs, and has its workflow too if no shape is still to come."""

    scenario: Scenario
    me: str
    work: Work
    program: Plannable
    values: Mapping[str, ReadInput]
    weights: Mapping[str, Any]
    workflow: Workflow | None = None

    def plan(self, shapes: Shapes) -> Workflow:
        workflow = make_workflow(self.scenario, self.program, shapes, self.values, self.me)
        if (approved := self.scenario.options.approve) is not None:
            Approval(self.scenario, workflow, self.values).require(approved)
        if workflow.opening and not self.work.preprocess_runs:
            require_room(workflow.opening, self.me, self.work.out)
        return workflow

    def digest(self, workflow: Workflow | None) -> str | None:
        return Approval(self.scenario, workflow, self.values).digest if workflow else None


def prepare(scenario: Scenario, me: str, work: Work) -> Participant:
    scenario, program = with_program(scenario, me)
    mine = [name for name in scenario.inputs if me in scenario.holders(name)]
    if work.preprocess_runs:
        mine = [name for name in mine if _planning_needs(scenario, name, me)]
        needs_ray = bool(scenario.shards) and scenario.settings.traits.material is Origin.PARTIES
    else:
        require_checkpoints(scenario, me)
        needs_ray = scenario.is_split
    values = {name: read_input(scenario, name, me) for name in mine}
    weights = {} if work.preprocess_runs else weights_of(program, me)
    if needs_ray:
        require_ray()
    part = Participant(scenario, me, work, program, values, weights)
    if len(shapes := known_shapes(scenario, values)) == len(scenario.inputs):
        part.workflow = part.plan(shapes)
    return part


async def take_part(
    part: Participant, party: Party, workers: Workers | None, progress: ProgressReport
) -> Outcome:
    scenario, session = part.scenario, session_of(party)
    purpose = "hushring preprocess" if part.work.preprocess_runs else "hushring run"
    own = own_shapes(scenario, part.me, part.values)
    with noting(approved=part.digest(part.workflow)):
        announced = await session.announce(purpose, own, SHAPES_JOB, terms_of(scenario))
        with session.jobs.or_withdraw(_RUN_JOB):
            shapes = agreed_shapes(scenario, announced)
            workflow = part.workflow
            if workflow is None:
                # Tracing may be slow. Heartbeats must go on, and Ctrl-C must not wait for it.
                planning = asyncio.wrap_future(Threaded(lambda: part.plan(shapes)))
                workflow = await session.jobs.unless_lost(planning)
    with noting(approved=part.digest(workflow)):
        return await _carry_out(part, workflow, Context(party, _RUN_JOB, workers, progress))


async def _carry_out(part: Participant, workflow: Workflow, context: Context) -> Outcome:
    scenario, work, values = part.scenario, part.work, part.values
    format = astuple(session_of(context.party).target_for(program_of(workflow.plan)).format)
    if runs := work.preprocess_runs:
        await workflow.fill(context, runs, secrets_of(scenario, workflow.plan, values))
        return Outcome({}, context.spent, format)
    data = {name: value.data for name, value in values.items()}
    inputs = arguments_of(scenario, workflow.plan, data) | dict(part.weights)
    keep = partial(keep_results, me=part.me, work=work)
    if isinstance(workflow, StudyRun):
        outputs = await workflow.perform(context, inputs, keep)
        return Outcome(outputs, context.spent, format, workflow.attendance(part.me))
    result = await workflow.perform(context, inputs)
    for key in context.saved:
        del result[key]
    return Outcome(context.saved | keep(result), context.spent, format)


def _planning_needs(scenario: Scenario, name: str, me: str) -> bool:
    """Whether to read an input though we only preprocess: for its shape, dtype or approval."""
    entry, file = scenario.inputs[name], scenario.file_of(name, me)
    if entry.start:
        return True
    readable = entry.value is not None if file is None else os.access(file, os.R_OK)
    if entry.shape is None and not readable:
        raise unknown_shape(scenario, name, file)
    is_approved = entry.owner == PUBLIC and scenario.options.approve is not None
    return readable and (entry.shape is None or entry.owner == SHARED or is_approved)
