"""A scenario whose program is a plan file, which has the last word on inputs and receivers."""

from dataclasses import replace
from typing import Any, TypeVar

from engine.api.plan import Plan
from engine.compiler.compile import program_of
from engine.config.document import Location
from engine.errors import suggestion
from engine.graph.inputs import SHARED, Input
from engine.graph.nests import Kind, PackedTable, flatten
from engine.graph.program import InputSlot, receivers_of
from engine.scenario.entries import ColumnEntry, InputEntry, Side, TableEntry, Typed
from engine.scenario.join_inputs import column_of
from engine.scenario.joins import KeyedTable, key_of
from engine.scenario.schema import Outputs, Scenario
from engine.scenario.tables import declare_in_plan
from engine.tables.keys import COLUMNS, REPEATING, UNIQUE
from engine.tables.schema import ROWS, schema_of

_Typed = TypeVar("_Typed", bound=Typed)


def bound(scenario: Scenario, plan: Plan) -> Plan:
    roles = scenario.roles
    if scenario.is_split:  # A role may have a part in the shards alone, or in combining them.
        roles = {role: party for role, party in roles.items() if role in program_of(plan).parties}
    with scenario.document.blaming(("roles",)):
        return plan.bind(roles) if roles else plan


def completed_by(scenario: Scenario, plan: Plan) -> Scenario:
    """The scenario with what the plan says of its inputs, which it must not contradict."""
    require_receivers(scenario, plan, None if scenario.is_split else scenario.outputs)
    specs, program = planned_inputs(plan), program_of(plan)
    for at in program.state:
        if program.inputs[at].name not in scenario.inputs:
            del specs[program.inputs[at].name]
    nests: dict[str, InputEntry] = {}
    for name, table in program.argument_structure.build(program.specs).items():
        if isinstance(entry := scenario.inputs.get(name), TableEntry):
            nests[name] = _completed_table(scenario, name, entry, table)
            specs = {key: spec for key, spec in specs.items() if not key.startswith(f"{name}.")}
    _require_min_group(scenario, plan)
    for name, argument in program.argument_structure.build(range(len(program.inputs))).items():
        slots = [program.inputs[at] for at in flatten(argument)[0]]
        is_nest = name not in specs and {slot.spec.owner for slot in slots} == {SHARED}
        if is_nest and name in scenario.inputs and name not in nests:
            entry = scenario.inputs[name]
            nests[name] = _held_to(scenario, ("inputs", name), name, entry, {"owner": SHARED})
            for slot in slots:
                del specs[slot.name]
    for name in scenario.inputs:
        if name not in specs and name not in nests:
            message = f"The plan has no input {name!r}.{suggestion(name, specs)}"
            raise scenario.document.error(scenario.location(name), message)
    inputs = {name: _completed(scenario, name, spec) for name, spec in specs.items()}
    return replace(scenario, inputs=inputs | nests)


def planned_inputs(plan: Plan) -> dict[str, Input | KeyedTable]:
    """By the names that a scenario gives them."""
    program = program_of(plan)
    specs: dict[str, Input | KeyedTable] = dict(program.inputs)
    arguments = program.argument_structure.build(program.inputs)
    for join, tables in arguments.items():
        for label, table in tables.items() if isinstance(tables, dict) else ():
            if _is_table(table):
                key = REPEATING if REPEATING in table else UNIQUE
                columns = {name: specs.pop(slot.name) for name, slot in table[COLUMNS].items()}
                specs[f"{join}.{label}"] = {key: specs.pop(table[key].name), COLUMNS: columns}
    return specs


def _is_table(part: Any) -> bool:
    return (
        isinstance(part, dict)
        and part.keys() in ({UNIQUE, COLUMNS}, {REPEATING, COLUMNS})
        and isinstance(part[COLUMNS], dict)
        and all(isinstance(slot, InputSlot) for slot in [key_of(part), *part[COLUMNS].values()])
        and len(key_of(part).spec.shape) == 2
        and all(slot.spec.owner == key_of(part).spec.owner for slot in part[COLUMNS].values())
    )


def _completed(scenario: Scenario, name: str, spec: Input | KeyedTable) -> InputEntry:
    owner = (spec if isinstance(spec, Input) else key_of(spec)).owner
    entry = scenario.inputs.get(name)
    if isinstance(entry, Side) and not isinstance(spec, Input):
        return _completed_side(scenario, name, entry, spec)
    if entry is None or isinstance(entry, Side) or not isinstance(spec, Input):
        kind = "input" if isinstance(spec, Input) else "join's table"
        raise scenario.document.error(
            ("inputs",), f"The plan needs the {kind} {name!r}, with `owner: {owner}`."
        )
    location = scenario.location(name)
    planned: dict[str, Any] = {"owner": owner}
    if not (scenario.shards and name in scenario.shards.split):  # The plan has one shard's rows.
        planned["shape"] = list(spec.shape)
    entry = _held_to(scenario, location, name, entry, planned)
    return _typed_as(scenario, location, name, entry, spec)


def _completed_table(scenario: Scenario, name: str, entry: TableEntry, planned: Any) -> TableEntry:
    location = scenario.location(name)
    if not isinstance(planned, PackedTable):
        raise scenario.document.error(location, f"In the plan, {name} is no table.")
    spec = planned.parts[ROWS]
    if not (is_pooled := name in scenario.contributed):
        facts = {"owner": spec.owner, "rows": spec.shape[0]}
        entry = _held_to(scenario, location, name, entry, facts)
    assert entry.rows
    declared = declare_in_plan(scenario, name, entry, entry.rows)
    if (declared.schema, declared.parts) != (planned.schema, planned.parts):
        others = "contributors, `rows` or columns" if is_pooled else "columns"
        message = f"The plan has other {others} for {name}, or other types or ranges for them."
        raise scenario.document.error((*location, "table"), message)
    return entry.model_copy(update={"shape": [entry.rows]})


def _require_min_group(scenario: Scenario, plan: Plan) -> None:
    """It cannot be applied to a finished plan, so it may only repeat what the plan says."""
    tables = program_of(plan).result_structure.tables()
    planned = max((schema_of(table.schema).min_group for _, table in tables), default=None)
    if scenario.min_group not in (None, planned):
        message = "A plan file has its own `min_group`, or none. Leave this one out."
        raise scenario.document.error(("min_group",), message)


def _completed_side(scenario: Scenario, name: str, side: Side, table: KeyedTable) -> Side:
    location, key, specs = scenario.location(name), key_of(table), table[COLUMNS]
    planned = {"owner": key.owner, "shape": [key.shape[0]], "repeats": REPEATING in table}
    side = _held_to(scenario, location, name, side, planned)
    written = side.table or dict.fromkeys(specs, column_of(side, ColumnEntry.model_validate({})))
    if written.keys() != specs.keys():
        raise scenario.document.error(
            (*location, "columns"), f"In the plan, `columns` of {name} is {list(specs)}."
        )
    columns = {
        column: _typed_as(scenario, (*location, "columns", column), column, entry, specs[column])
        for column, entry in written.items()
    }
    return side.model_copy(update={"table": columns})


def _typed_as(
    scenario: Scenario, location: Location, name: str, entry: _Typed, spec: Input
) -> _Typed:
    entry = _held_to(scenario, location, name, entry, {"missing": spec.missing})
    dtype, pairs = spec.dtype_name, spec.range and [list(pair) for pair in spec.range]
    stated = entry.model_fields_set
    if stated & {"dtype", "categories"} and entry.plan_dtype not in (dtype, spec.dtype):
        raise _contradiction(scenario, location, name, "dtype", dtype)
    if stated & {"range", "categories"} and entry.plan_range != pairs:
        raise _contradiction(scenario, location, name, "range", pairs)
    return entry.model_copy(
        update={"range": pairs, "dtype": "date" if entry.dtype == "date" else dtype}
    )


def _held_to(
    scenario: Scenario, location: Location, name: str, entry: _Typed, planned: dict[str, Any]
) -> _Typed:
    for key, value in planned.items():
        if key in entry.model_fields_set and getattr(entry, key) != value:
            raise _contradiction(scenario, location, name, key, value)
    return entry.model_copy(update=planned)


def _contradiction(
    scenario: Scenario, location: Location, name: str, key: str, planned: object
) -> Exception:
    message = f"In the plan, `{key}` of {name} is {planned}."
    return scenario.document.error((*location, key), message)


def require_receivers(scenario: Scenario, plan: Plan, outputs: Outputs) -> None:
    """A plan file decides who learns what, so the scenario must not suggest otherwise."""
    program = program_of(plan)
    for stranger in sorted(set(program.parties) - set(scenario.parties)):
        advice = f"Add it, or say who plays it, as in `roles: {{{stranger}: PARTY}}`."
        raise scenario.document.error(
            ("parties",), f"The plan needs the party {stranger!r}. {advice}"
        )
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
