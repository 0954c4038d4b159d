"""Checking a scenario without connecting: the plan and its cost, from what can be read here."""

import logging
import os
from functools import partial
from pathlib import Path

from engine.api.plan import Plan
from engine.config.cluster import cluster_of, read_parties
from engine.errors import ConfigError
from engine.runtime.profile import Profile
from engine.scenario.inputs import Value, absence, read_input, unknown_shape
from engine.scenario.model import Network, is_skeleton
from engine.scenario.planning import known_shapes, make_plan, start_of, with_program
from engine.scenario.schema import Scenario
from engine.scenario.shards.batch import Batch, make_batch

_log = logging.getLogger("engine.scenario")


def check_scenario(
    scenario: Scenario, save_plan: Path | None
) -> tuple[Plan | Batch, dict[Plan, Profile], Profile | None]:
    """The plan, the cost of one run of it or of each of its parts, and that of any `start`."""
    if save_plan and scenario.is_split:
        raise ConfigError("--save-plan writes one plan, and a scenario with `split` has several.")
    scenario, program = with_program(scenario)
    values = {
        name: value for name in scenario.inputs if (value := _readable(scenario, name)) is not None
    }
    make = make_batch if scenario.is_split else make_plan
    plan = make(scenario, program, known_shapes(scenario, values), values)
    if isinstance(program, Network):
        if is_skeleton(program.model):
            _log.info("The weights are not checked, because only a skeleton is here.")
        else:
            program.weights(program.entry.owner)
    settings = scenario.settings
    cost = partial(
        Plan.cost,
        protocol=settings.protocol,
        ring=settings.ring,
        fraction_bits=settings.fraction_bits,
        checks=settings.checks,
        network=settings.network,
        parties=list(scenario.parties),
    )
    if any(entry.address or entry.certificates for entry in read_parties(scenario.document)):
        try:
            cluster_of(scenario.document, scenario.options.settings)
        except ConfigError as error:  # A run on one machine needs none of this.
            _log.warning("A run with --party would fail. %s", error)
    if isinstance(plan, Batch):
        return plan, {each: cost(each) for each in [*plan.uses, plan.combining]}, None
    if save_plan:
        _save(plan, save_plan)
    start = start_of(values)
    return plan, {plan: cost(plan)}, cost(start) if start else None


def _readable(scenario: Scenario, name: str) -> Value | None:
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


def _save(plan: Plan, file: Path) -> None:
    if file.suffix.lower() in (".py", ".yaml", ".yml", ".csv", ".npy", ".onnx", ".key", ".secret"):
        raise ConfigError(f"{file} is no name for a plan. Try {file.with_suffix('.plan')}.")
    try:
        plan.save(file)
    except OSError as error:
        raise ConfigError(f"Cannot write {file}: {error.strerror}.") from None
