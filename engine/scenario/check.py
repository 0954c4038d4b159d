"""Checking a scenario without connecting: the plan and its cost, from what can be read here."""

import logging
import os
from functools import partial
from pathlib import Path
from typing import NamedTuple

from engine.api.plan import Plan
from engine.compiler.compile import program_of
from engine.config.cluster import cluster_of, read_parties
from engine.cost.profile import Profile, add_up
from engine.errors import ConfigError
from engine.models.model import has_weights
from engine.runtime.roster import target_of
from engine.runtime.variants import secrets_in
from engine.scenario.approval import Approval
from engine.scenario.inputs import ReadInput, absence, read_input, secrets_of, unknown_shape
from engine.scenario.model import ModelProgram
from engine.scenario.planning import known_shapes, with_program
from engine.scenario.program import plan_beside
from engine.scenario.schema import Scenario
from engine.scenario.study import contributors_here, read_contribution
from engine.scenario.workflow import make_workflow
from engine.workflows.workflow import Workflow

_log = logging.getLogger("engine.scenario")


class Check(NamedTuple):
    workflow: Workflow
    approval: Approval
    cost: Profile
    """Of one `workflow.unit`."""
    whole_cost: Profile
    saved: dict[str, Path]
    """The plan files that were written, by what each is for."""


def check_scenario(scenario: Scenario, save_plan: Path | None) -> Check:
    scenario, program = with_program(scenario)
    values = {
        name: value
        for name in scenario.inputs
        if scenario.holders(name) and (value := _readable(scenario, name)) is not None
    }
    if scenario.contributors:
        for contributor in contributors_here(scenario, is_run=False):
            read_contribution(scenario, contributor)
    shapes = known_shapes(scenario, values)
    workflow = make_workflow(scenario, program, shapes, values, scenario.parties[0])
    if isinstance(program, ModelProgram):
        if not has_weights(program.model):
            _log.info("The weights are not checked, because only a skeleton is here.")
        else:
            program.weights(program.entry.owner)
    terms = {"parties": list(scenario.parties), **scenario.settings.agreed()}
    if any(entry.address or entry.certificates for entry in read_parties(scenario.document)):
        try:
            cluster_of(scenario.document, scenario.options.settings)
        except ConfigError as error:  # A run on one machine needs none of this.
            _log.warning("A run with --party would fail. %s", error)
    secrets = secrets_in(program_of(workflow.plan), secrets_of(scenario, workflow.plan, values))
    foreseen = workflow.foresee(partial(target_of, scenario.settings, scenario.parties), secrets)
    unit, whole = (
        add_up((runs.plan.cost(secrets=runs.arguments, **terms), runs.times) for runs in part)
        for part in (workflow.per_unit(foreseen), foreseen)
    )
    saved = {}
    if file := save_plan:
        first, *others = workflow.uses
        saved["program"] = _save(first, file)
        for number, plan in enumerate(others, 2):
            saved[f"size {number} of the shards"] = _save(plan, plan_beside(file, number))
        saved |= {use: _save(plan, plan_beside(file, use)) for use, plan in workflow.once.items()}
    return Check(workflow, Approval(scenario, workflow, values), unit, whole, saved)


def _readable(scenario: Scenario, name: str) -> ReadInput | None:
    entry = scenario.inputs[name]
    if entry.start:
        return read_input(scenario, name, scenario.parties[0])
    files = {party: scenario.file_of(name, party) for party in scenario.holders(name)}
    for party, file in files.items():
        if file is None and entry.value is None:
            continue
        if file is None or name in scenario.options.inputs or os.access(file, os.R_OK):
            return read_input(scenario, name, party)
    if entry.shape is None:
        raise unknown_shape(scenario, name, file)
    _log.info("The data of %r is not checked, because %s.", name, absence(file))
    return None


def _save(plan: Plan, file: Path) -> Path:
    if file.suffix.lower() in (".py", ".yaml", ".yml", ".csv", ".npy", ".onnx", ".key", ".secret"):
        raise ConfigError(f"{file} is no name for a plan. Try {file.with_suffix('.plan')}.")
    plan.save(file)
    return file
