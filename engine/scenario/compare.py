"""Comparing fixed point with floating point on a scenario, whose every input is read here."""

from dataclasses import replace

from engine.api.compare import Comparison, compare
from engine.graph.inputs import SHARED
from engine.graph.nests import map_leaves
from engine.scenario.inputs import ReadInput, arguments_of, declare, read_input
from engine.scenario.planning import known_shapes, make_plan, weights_of, with_program
from engine.scenario.schema import Scenario
from engine.scenario.study import contributors_here, read_contribution
from engine.workflows.contributors.form import stacked


def compare_scenario(scenario: Scenario) -> Comparison:
    if scenario.is_split:
        raise scenario.document.error(
            ("shards",), "compare runs one plan. Use a copy of the scenario without `shards`."
        )
    scenario, program = with_program(scenario)
    for name, entry in scenario.inputs.items():
        if entry.owner == SHARED:
            raise scenario.document.error(
                ("inputs", name),
                f"compare needs sample data in the clear, and {name!r} is shared. In a copy of "
                "the scenario, give it an owner and a file.",
            )
    values = {
        name: read_input(scenario, name, holders[0])
        for name in scenario.inputs
        if (holders := scenario.holders(name))
    }
    if scenario.contributors:
        values |= _contributed(scenario)
    plan = make_plan(scenario, program, known_shapes(scenario, values), values)
    settings = scenario.settings
    weights = weights_of(program, scenario.model.owner) if scenario.model else {}
    arguments = arguments_of(scenario, plan, {name: x.data for name, x in values.items()}) | weights
    return compare(plan, arguments, ring=settings.ring, fraction_bits=settings.fraction_bits)


def _contributed(scenario: Scenario) -> dict[str, ReadInput]:
    """As if the first party owned them all."""
    read = {name: read_contribution(scenario, name) for name in contributors_here(scenario)}
    if not read:
        raise scenario.document.error(("contributors",), "compare needs a contributor's file.")
    values = {}
    for name in scenario.contributed:
        table = stacked({x: read[x][name] if x in read else None for x in scenario.contributors})
        shape = tuple(scenario.inputs[name].shape or ())
        declared = declare(scenario, name, shape)
        spec = map_leaves(lambda _, x: replace(x, owner=scenario.parties[0]), declared)
        values[name] = ReadInput(table, shape, spec)
    return values
