"""One party's inputs: read from its own files, and checked before anything is sent."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.api.plan import Plan
from engine.compiler.compile import program_of
from engine.errors import Error, InputError
from engine.files.read import Column, read_array
from engine.graph.dtypes import dtype_of
from engine.graph.inputs import SHARED, Input
from engine.graph.ir import DType, Shape
from engine.graph.nests import Kind, Structure
from engine.runtime.saved_nests import SUFFIX, Nest, load_nest
from engine.runtime.secret import Secret
from engine.scenario.entries import InputEntry, Side, TableEntry, days
from engine.scenario.joins import (
    by_parameter,
    date_advice,
    declare_table,
    dialect_of,
    key_of,
    read_table,
)
from engine.scenario.program import blaming_the_program, load_program
from engine.scenario.schema import Scenario
from engine.scenario.tables import declare_in_plan, read_secret_table
from engine.tables.schema import ROWS
from engine.workflows.checkpoints import trained_state
from engine.workflows.training import start_plan

_Kind = tuple[Shape, Any]
"""The shape and the dtype of one array of a nest."""


class ReadInput(NamedTuple):
    """An input that was read and checked, whatever its kind."""

    data: Any
    """As a run takes it. None for a state, which `start` is yet to make."""
    shape: Shape
    """For a table its number of rows, and for a nest its number of arrays."""
    spec: Any
    """As a plan declares it."""
    secrets: Sequence[str] = ()
    """The ids of the saved Secrets that it stands for."""
    start: Plan | None = None


def declare(scenario: Scenario, name: str, shape: Shape, dtype: Any = None) -> Any:
    """The input as a plan describes it. A Secret has a public dtype; data never suggests one."""
    entry = scenario.inputs[name]
    if isinstance(entry, Side):
        return declare_table(scenario, name, entry, shape[0])
    if isinstance(entry, TableEntry):
        return declare_in_plan(scenario, name, entry, shape[0])
    if dtype is None or "dtype" in entry.model_fields_set:
        dtype = entry.plan_dtype
    with scenario.document.blaming(("inputs", name), InputError):
        return Input(entry.owner, shape, dtype, entry.plan_range, entry.missing)


def _nest(scenario: Scenario, name: str, structure: Structure, parts: Sequence[_Kind]) -> ReadInput:
    entry = scenario.inputs[name]
    shape = _declared(entry, parts[0][0] if structure.kind == Kind.LEAF else (len(parts),))
    with scenario.document.blaming(("inputs", name), InputError):
        return ReadInput(None, shape, structure.build(_declare_part(entry, *x) for x in parts))


def _declare_part(entry: InputEntry, shape: Shape, dtype: Any) -> Input:
    """A nest's `range`, `missing` and `dtype: float32` are those of its reals."""
    if dtype_of(dtype) is not DType.REAL:
        return Input(SHARED, shape, dtype)
    single = entry.dtype == "float32"
    return Input(SHARED, shape, dtype, entry.plan_range, entry.missing, single=single)


def read_input(scenario: Scenario, name: str, party: str) -> ReadInput:
    try:
        return _read(scenario, name, party)
    except InputError as error:
        where = scenario.document.where(scenario.location(name))
        raise InputError(f"{where}: {party} cannot supply the input {name!r}.\n{error}") from None


def arguments_of(scenario: Scenario, plan: Plan, data: Mapping[str, Any]) -> dict[str, Any]:
    """A plan file may take nested arguments, whose arrays a scenario names as `weights.w1`."""
    program, others = program_of(plan), dict(data)
    nested = program.argument_structure.build([others.pop(x.name, None) for x in program.inputs])
    return {**nested, **by_parameter(scenario, others)}


def secrets_of(
    scenario: Scenario, plan: Plan, values: Mapping[str, ReadInput]
) -> dict[str, Any] | None:
    """The plan's shared arguments, if all of them are saved and were read."""
    saved = {name: value.data for name, value in values.items() if value.secrets}
    shared = {name for name, entry in scenario.inputs.items() if entry.owner == SHARED}
    return arguments_of(scenario, plan, saved) if saved and saved.keys() == shared else None


def unknown_shape(scenario: Scenario, name: str, file: Path | None) -> Error:
    if scenario.inputs[name].owner == SHARED and file and file.suffix != ".secret":
        message = f"{name!r} is unknown, because {absence(file)}. First run what saves it."
        return scenario.document.error(scenario.location(name), message)
    if isinstance(scenario.inputs[name], TableEntry):
        message = f"The size of {name!r} is unknown, because {absence(file)}. State its `rows`."
        return scenario.document.error(scenario.location(name), message)
    is_side = isinstance(scenario.inputs[name], Side)
    example = "with its number of rows" if is_side else "as in [100, 3], or [] for one number"
    return scenario.document.error(
        scenario.location(name),
        f"The shape of {name!r} is unknown, because {absence(file)}. If another party holds it, "
        f"or it is yet to come, add `shape:`, {example}.",
    )


def absence(file: Path | None) -> str:
    if file is None:
        return "it has no `file` or `value`"
    return f"{file} cannot be read" if os.path.exists(file) else f"{file} does not exist"


def _read(scenario: Scenario, name: str, party: str) -> ReadInput:
    entry = scenario.inputs[name]
    file = scenario.file_of(name, party)
    if isinstance(entry, Side | TableEntry):
        if file is None:
            raise InputError(f"It has no `file`. Add one, or use --input {name}=PATH.")
        if isinstance(entry, TableEntry):
            arrays, spec = read_secret_table(scenario, name, entry, file)
            return ReadInput(arrays, spec.parts[ROWS].shape, spec)
        table = read_table(scenario, name, entry, file)
        shape = _declared(entry, (len(key_of(table)),))
        return ReadInput(table, shape, declare(scenario, name, shape))
    if entry.start:
        at = ("inputs", name, "start")
        function = load_program(scenario, at)
        with scenario.document.blaming(at, InputError), blaming_the_program(scenario, at):
            made = program_of(start := start_plan(function))
        types = [slot.type for slot in made.outputs]
        return _nest(scenario, name, made.result_structure, types)._replace(start=start)
    if file is None:
        if entry.value is None:
            raise InputError(f"It has no `file` or `value`. Add one, or use --input {name}=PATH.")
        return _array(scenario, name, _literal(_numbered(entry.value, entry)))
    if entry.owner == SHARED:
        saved = _saved(file).part(entry.array)
        if isinstance(saved, Secret):
            spec = declare(scenario, name, _declared(entry, saved.shape), saved.dtype)
            return ReadInput(saved, saved.shape, spec, [saved.id])
        value = _nest(scenario, name, saved.structure, [(x.shape, x.dtype) for x in saved.secrets])
        return value._replace(data=saved.tree(), secrets=[secret.id for secret in saved.secrets])
    like = Column("", entry.cell_dtype, entry.missing, entry.categories or ())
    names = entry.column if entry.column is not None else entry.columns or ()
    return _array(scenario, name, read_array(file, names, like, dialect_of(entry)))


def _saved(path: Path) -> Nest:
    if os.path.isdir(path):
        return trained_state(path)
    if path.suffix == SUFFIX:
        return load_nest(path)
    if not path.suffix and not os.path.lexists(path):
        raise InputError(f"There is no {path}. First run what saves it.")
    return Nest.of(Secret.load(path))


def _numbered(value: object, entry: InputEntry) -> object:
    """A `value` with numbers for its dates or categories."""
    if isinstance(value, list):
        return [_numbered(item, entry) for item in value]
    if entry.categories:
        if value not in entry.categories:
            raise InputError("Its `value` is none of its `categories`.")
        return entry.categories.index(value)
    if entry.dtype == "date":
        try:
            return days(value if isinstance(value, str) else "")
        except ValueError:
            raise InputError("Its `value` must be a date, as in 2024-12-31, or a list.") from None
    return value


def _literal(value: object) -> NDArray[Any]:
    try:
        array = np.array(value)
    except ValueError:
        raise InputError("The rows of its `value` differ in length.") from None
    if array.dtype.kind not in "biuf":
        raise InputError("Its `value` must be a number, true, false, or a list of those, unquoted.")
    return array


def _array(scenario: Scenario, name: str, array: NDArray[Any]) -> ReadInput:
    entry = scenario.inputs[name]
    spec = declare(scenario, name, _declared(entry, array.shape))
    try:
        return ReadInput(spec.checked(array, name), array.shape, spec)
    except InputError as error:
        raise InputError(f"{error}{date_advice(entry)}") from None


def _declared(entry: InputEntry, shape: Shape) -> Shape:
    if entry.shape is not None and tuple(entry.shape) != shape:
        raise InputError(f"Its shape is {list(shape)}, where {entry.shape} is declared.")
    return shape
