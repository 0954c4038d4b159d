"""A scenario's joins: each owner's table as a plan declares it and as it is read from its file."""

from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import Any

from engine.errors import InputError
from engine.files.read import Column, Dialect, read_columns
from engine.graph.inputs import Input
from engine.graph.ir import Line
from engine.graph.source_lines import standing_at
from engine.scenario.entries import DIALECT_KEYS, InputEntry, Side, Typed
from engine.scenario.schema import Scenario
from engine.tables.joining import join
from engine.tables.keys import COLUMNS, REPEATING, UNIQUE, hash_keys, keyed_input

KeyedTable = dict[str, Any]
"""As `engine.tables.keyed` gives it, or with an `Input` in place of each array."""


def key_of(table: KeyedTable) -> Any:
    return table[REPEATING if REPEATING in table else UNIQUE]


def declare_table(scenario: Scenario, name: str, side: Side, rows: int) -> KeyedTable:
    table = keyed_input(side.owner, rows, [], side.repeats)
    for column, entry in side.table.items():
        location = (*scenario.location(name), "columns", column)
        with scenario.document.blaming(location, lead=f"Column {column!r}. "):
            spec = Input(side.owner, (rows,), entry.plan_dtype, entry.plan_range, entry.missing)
        table[COLUMNS][column] = spec
    return table


def read_table(scenario: Scenario, name: str, side: Side, file: Path) -> KeyedTable:
    wanted = [Column(header, "text") for header in side.key] + [
        Column(entry.header or column, entry.cell_dtype, entry.missing, entry.categories or ())
        for column, entry in side.table.items()
    ]
    read = read_columns(file, wanted, dialect_of(side))
    hashes = hash_keys(read.values[: len(side.key)], side.repeats, read.place)
    columns = {column: read.with_nan(at) for at, column in enumerate(side.table, len(side.key))}
    for column, spec in declare_table(scenario, name, side, len(hashes))[COLUMNS].items():
        for low, high in spec.range or ():
            if (outside := (columns[column] < low) | (columns[column] > high)).any():
                place = read.place(int(outside.argmax()))
                raise InputError(
                    f"In {place}, {column!r} is outside the declared range "
                    f"[{low}, {high}].{date_advice(side.table[column])}"
                )
        spec.checked(columns[column], column)
    return {REPEATING if side.repeats else UNIQUE: hashes, COLUMNS: columns}


def by_parameter(scenario: Scenario, by_input: Mapping[str, Any]) -> dict[str, Any]:
    """With the tables of each join gathered in a dict, as the plan takes them."""
    arguments: dict[str, Any] = {}
    for name, given in by_input.items():
        if isinstance(side := scenario.inputs[name], Side):
            arguments.setdefault(side.join, {})[side.label] = given
        else:
            arguments[name] = given
    return arguments


def joining_first(scenario: Scenario, function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, given the joined table wherever the plan takes a dict of tables."""

    def joined(argument: Any, *name: str) -> Any:
        if not isinstance(argument, dict):
            return argument
        file, _, number = (place := scenario.document.where(("inputs", *name))).rpartition(":")
        with standing_at(Line(file, int(number)) if number.isdecimal() else place):
            return join(*argument.values())

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*map(joined, args), **{name: joined(x, name) for name, x in kwargs.items()})

    has_join = any(isinstance(entry, Side) for entry in scenario.inputs.values())
    return call if has_join else function


def dialect_of(entry: InputEntry) -> Dialect:
    return Dialect(**{key: getattr(entry, key) for key in DIALECT_KEYS})


def date_advice(entry: Typed) -> str:
    if entry.dtype != "date":
        return ""
    return " Dates count in days since 1970-01-01. Set `range`, as in [1850-01-01, 9999-12-31]."
