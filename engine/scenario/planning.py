"""From a scenario and its inputs' shapes to the plan that its party is willing to run."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from engine.api.plan import Plan, trace
from engine.errors import ConfigError, InputError, TraceError, suggestion
from engine.graph.inputs import Input
from engine.graph.ir import Line
from engine.graph.program import receivers_of
from engine.graph.structure import Kind
from engine.scenario.inputs import Value, declare
from engine.scenario.model import Network, with_model
from engine.scenario.program import blaming_the_program, load_program
from engine.scenario.schema import InputEntry, Scenario

Program = Plan | Network | Callable[..., Any]


def with_program(scenario: Scenario, party: str | None = None) -> tuple[Scenario, Program]:
    """The program, and the scenario completed with what a plan or a model says of its inputs."""
    program: Program
    if scenario.model:
        scenario, program = with_model(scenario, scenario.model, party)
    else:
        program = load_program(scenario)
    if not isinstance(program, Plan):
        if scenario.outputs is None:
            raise scenario.document.error(
                ("outputs",), "`outputs` must say who learns the result, as in [alice, bob]."
            )
        return scenario, program
    _require_approval(scenario, program)
    _require_same_receivers(scenario, program)
    specs = dict(program._program.inputs)
    for name in scenario.inputs:
        if name not in specs:
            message = f"The plan has no input {name!r}.{suggestion(name, specs)}"
            raise scenario.document.error(("inputs", name), message)
    inputs = {name: _completed(scenario, name, spec) for name, spec in specs.items()}
    return replace(scenario, inputs=inputs), program


def known_shapes(scenario: Scenario, values: Mapping[str, Value]) -> dict[str, tuple[int, ...]]:
    declared = {name: entry.shape for name, entry in scenario.inputs.items()}
    shapes = {name: tuple(shape) for name, shape in declared.items() if shape is not None}
    return shapes | {name: value.shape for name, value in values.items()}


def make_plan(
    scenario: Scenario,
    program: Program,
    shapes: Mapping[str, tuple[int, ...]],
    values: Mapping[str, Value],
) -> Plan:
    if isinstance(program, Plan):
        return program
    specs = {
        name: declare(scenario, name, shapes[name], values.get(name)) for name in scenario.inputs
    }
    try:
        if isinstance(program, Network):
            plan = _trace_network(scenario, program, specs)
        else:
            with blaming_the_program(scenario):
                plan = trace(program, specs, scenario.outputs)
    except InputError as error:  # The function does not fit `inputs` or `outputs`.
        key = "outputs" if str(error).startswith("outputs") else "inputs"
        raise scenario.document.error((key,), str(error)) from None
    _require_approval(scenario, plan)
    return plan


def _trace_network(scenario: Scenario, network: Network, specs: Mapping[str, Input]) -> Plan:
    """A model has no lines of code, so messages name its layers in their place."""
    try:
        program = trace(network.function, network.specs(specs), scenario.outputs)._program
    except TraceError as error:
        message = re.sub(r"^.*?\.py:\d+: (.*)(\n    .*)?", r"\1", str(error))
        raise scenario.document.error(("model",), message) from None
    nodes = tuple(
        replace(node, line=Line(node.scope.replace("/", ".") or "the model", 0))
        for node in program.graph.nodes
    )
    return Plan(replace(program, graph=replace(program.graph, nodes=nodes)))


def weights_of(program: Program, party: str) -> dict[str, Any]:
    return program.weights(party) if isinstance(program, Network) else {}


def _require_approval(scenario: Scenario, plan: Plan) -> None:
    approved = scenario.options.approve
    if approved is not None and approved.strip().lower() != plan.digest:
        raise ConfigError(
            "This is not the approved plan. Review it with `hushring check`.\n"
            f"  approved:  {approved}\n  this plan: {plan.digest}"
        )


def _completed(scenario: Scenario, name: str, spec: Input) -> InputEntry:
    if name not in scenario.inputs:
        raise scenario.document.error(
            ("inputs",), f"The plan needs the input {name!r}, with `owner: {spec.owner}`."
        )
    entry = scenario.inputs[name]
    planned = {
        "owner": spec.owner,
        "shape": list(spec.shape),
        "dtype": spec.dtype.value,
        "missing": spec.missing,
        "range": spec.range and [list(pair) for pair in spec.range],
    }
    written = {key: getattr(entry, key) for key in planned if key in entry.model_fields_set}
    if entry.range and not isinstance(entry.range[0], list):
        written["range"] = [entry.range]
    for key, value in written.items():
        if value != planned[key]:
            raise scenario.document.error(
                ("inputs", name, key), f"In the plan, `{key}` of {name} is {planned[key]}."
            )
    return entry.model_copy(update=planned)


def _require_same_receivers(scenario: Scenario, plan: Plan) -> None:
    """A plan file decides who learns what, so the scenario must not suggest otherwise."""
    program, outputs = plan._program, scenario.outputs
    for stranger in sorted(set(program.parties) - set(scenario.parties)):
        raise scenario.document.error(("parties",), f"The plan needs the party {stranger!r}.")
    if outputs is None:
        return
    structure = program.result_structure
    for path, slot in zip(structure.paths(), program.outputs, strict=True):
        key = str(path[0]) if structure.kind == Kind.DICT else "result"
        written = outputs.get(key) if isinstance(outputs, dict) else outputs
        if written is None or receivers_of(written) != slot.receivers:
            raise scenario.document.error(
                ("outputs", key), f"In the plan, {slot.name} goes to {', '.join(slot.receivers)}."
            )
