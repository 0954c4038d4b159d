"""One party's inputs: read from its own files, and checked before anything is sent."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.errors import Error, InputError
from engine.graph.inputs import SHARED, Input
from engine.graph.ir import DType
from engine.runtime.secret import Secret
from engine.scenario.schema import Scenario
from engine.tables.read import Reading, read_array

Value = NDArray[Any] | Secret


def declare(scenario: Scenario, name: str, shape: Sequence[int], value: Value | None) -> Input:
    """The input as a plan describes it. A Secret has a public dtype; data never suggests one."""
    entry = scenario.inputs[name]
    dtype: Any = entry.dtype
    if isinstance(value, Secret) and "dtype" not in entry.model_fields_set:
        dtype = value.dtype
    try:
        return Input(entry.owner, tuple(shape), dtype, entry.range, entry.missing)
    except Error as error:
        raise scenario.document.error(("inputs", name), str(error)) from None


def read_input(scenario: Scenario, name: str, party: str) -> Value:
    try:
        return _checked(scenario, name, _read(scenario, name, party))
    except InputError as error:
        where = scenario.document.where(("inputs", name))
        raise InputError(f"{where}: {party} cannot supply the input {name!r}.\n{error}") from None


def unknown_shape(scenario: Scenario, name: str, file: Path | None) -> Error:
    return scenario.document.error(
        ("inputs", name),
        f"The shape of {name!r} is unknown, because {absence(file)}. If another party holds it, "
        "or it is yet to come, add `shape:`, as in [100, 3], or [] for one number.",
    )


def absence(file: Path | None) -> str:
    return "it has no `file` or `value`" if file is None else f"{file} cannot be read"


def _read(scenario: Scenario, name: str, party: str) -> Value:
    entry = scenario.inputs[name]
    file = scenario.file_of(name, party)
    if file is None:
        if entry.value is None:
            raise InputError(f"It has no `file` or `value`. Add one, or use --input {name}=PATH.")
        return _literal(entry.value)
    if entry.owner == SHARED:
        return Secret.load(file)
    columns = tuple(entry.columns or ())
    return read_array(
        file, Reading(entry.column, columns, DType(entry.dtype), entry.missing, entry.decimal)
    )


def _literal(value: object) -> NDArray[Any]:
    try:
        array = np.array(value)
    except ValueError:
        raise InputError("The rows of its `value` differ in length.") from None
    if array.dtype.kind not in "biuf":
        raise InputError("Its `value` must be a number, true, false, or a list of those, unquoted.")
    return array


def _checked(scenario: Scenario, name: str, value: Value) -> Value:
    shape = scenario.inputs[name].shape
    if shape is not None and tuple(shape) != value.shape:
        raise InputError(f"Its shape is {list(value.shape)}, where {shape} is declared.")
    if not isinstance(value, Secret):
        declare(scenario, name, value.shape, value).accept(value, name)
    return value
