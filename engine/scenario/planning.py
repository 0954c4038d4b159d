"""From a scenario and its inputs' shapes to the plan that its party runs."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from engine.api.plan import Plan, trace
from engine.compiler.compile import program_of
from engine.errors import InputError, TraceError
from engine.graph.inputs import Input
from engine.graph.ir import Line
from engine.scenario.entries import TableEntry
from engine.scenario.inputs import ReadInput, declare
from engine.scenario.joins import by_parameter, joining_first
from engine.scenario.model import ModelProgram, with_model
from engine.scenario.plan_file import bound, completed_by
from engine.scenario.program import blaming_the_program, load_program
from engine.scenario.schema import PUBLIC, Scenario

Plannable = Plan | ModelProgram | Callable[..., Any]
Shapes = Mapping[str, tuple[int, ...]]


def with_program(scenario: Scenario, party: str | None = None) -> tuple[Scenario, Plannable]:
    """The program, and the scenario completed with what a plan or a model says of its inputs."""
    program: Plannable
    if scenario.model:
        scenario, program = with_model(scenario, scenario.model, party)
    else:
        program = load_program(scenario)
    if not isinstance(program, Plan):
        if scenario.roles:
            raise scenario.document.error(("roles",), "`roles` is for a plan file as `program`.")
        if not scenario.is_split:  # There, `combine` may be a plan file that says it.
            require_outputs(scenario)
        _require_stated_shapes(scenario)
        return scenario, program
    program = bound(scenario, program)
    return completed_by(scenario, program), program


def _require_stated_shapes(scenario: Scenario) -> None:
    for name, entry in scenario.inputs.items() if scenario.contributors else ():
        if entry.shape is None and entry.owner != PUBLIC:
            size = "`rows`" if isinstance(entry, TableEntry) else "`shape`, as in [100, 3] or []"
            message = f"Contributors approve the whole plan, so state {name}'s {size}."
            raise scenario.document.error(scenario.location(name), message)


def require_outputs(scenario: Scenario) -> None:
    if scenario.outputs is None:
        raise scenario.document.error(
            ("outputs",), "`outputs` must say who learns the result, as in [alice, bob]."
        )


def known_shapes(scenario: Scenario, values: Mapping[str, ReadInput]) -> dict[str, tuple[int, ...]]:
    declared = {name: entry.shape for name, entry in scenario.inputs.items()}
    shapes = {name: tuple(shape) for name, shape in declared.items() if shape is not None}
    return shapes | {name: value.shape for name, value in values.items()}


def make_plan(
    scenario: Scenario, program: Plannable, shapes: Shapes, values: Mapping[str, ReadInput]
) -> Plan:
    if isinstance(program, Plan):
        return program
    specs = {
        name: values[name].spec if name in values else declare(scenario, name, shapes[name])
        for name in scenario.inputs
    }
    try:
        if isinstance(program, ModelProgram):
            return _trace_network(scenario, program, specs)
        function = joining_first(scenario, program)
        with blaming_the_program(scenario):
            return trace(
                function,
                by_parameter(scenario, specs),
                scenario.outputs,
                min_group=scenario.min_group,
            )
    except InputError as error:  # The function does not fit `inputs` or `outputs`.
        raise scenario.document.error(error.at or ("inputs",), str(error)) from None


def _trace_network(scenario: Scenario, network: ModelProgram, specs: Mapping[str, Input]) -> Plan:
    """A model has no lines of code, so messages name its layers in their place."""
    try:
        program = program_of(trace(network.function, network.specs(specs), scenario.outputs))
    except TraceError as error:
        raise scenario.document.error(("model",), error.reason or str(error)) from None
    nodes = tuple(
        replace(node, line=Line(node.scope.replace("/", ".") or "the model", 0))
        for node in program.graph.nodes
    )
    return Plan(replace(program, graph=replace(program.graph, nodes=nodes)))


def weights_of(program: Plannable, party: str) -> dict[str, Any]:
    return program.weights(party) if isinstance(program, ModelProgram) else {}
