"""A scenario's secret tables: as a plan declares them, and as their owners read them."""

from pathlib import Path
from typing import Any

import numpy as np

from engine.errors import InputError
from engine.files.cells import NoRowsError
from engine.files.read import Column, Columns, read_columns
from engine.graph.nests import PackedTable
from engine.scenario.entries import TableEntry
from engine.scenario.joins import dialect_of
from engine.scenario.schema import Scenario
from engine.tables.declaring import Input, packed
from engine.workflows.contributors.form import pooled


def _columns(entry: TableEntry) -> dict[str, Any]:
    assert isinstance(entry.table, dict)
    return entry.table


def declare_secret_table(
    scenario: Scenario, name: str, entry: TableEntry, rows: int
) -> PackedTable:
    columns = {
        label: column.model_dump(exclude_unset=True, exclude={"header"})
        for label, column in _columns(entry).items()
    }
    with scenario.document.blaming(("inputs", name, "table"), InputError):
        return Input(entry.owner, rows, columns).packed


def declare_in_plan(scenario: Scenario, name: str, entry: TableEntry, rows: int) -> PackedTable:
    """Contributors' tables are one there."""
    table = declare_secret_table(scenario, name, entry, rows)
    with scenario.document.blaming(("inputs", name, "table"), InputError):
        return pooled(table, scenario.contributors) if name in scenario.contributed else table


def read_secret_table(
    scenario: Scenario, name: str, entry: TableEntry, file: Path
) -> tuple[PackedTable, PackedTable]:
    """Its arrays and their declaration. Without `rows`, it has as many as the file."""
    declared = declare_secret_table(scenario, name, entry, entry.rows or 1)
    read = _read(entry, file)
    if not entry.rows:
        declared = declare_secret_table(scenario, name, entry, max(len(read.values[0]), 1))
    return packed(declared, list(zip(read.values, read.missing, strict=True)), read.place), declared


def _read(entry: TableEntry, file: Path) -> Columns:
    wanted = [
        Column(
            column.header or label,
            "real" if column.dtype == "float32" else column.dtype,
            column.missing,
            [*map(str, column.categories or ())],
        )
        for label, column in _columns(entry).items()
    ]
    try:
        return read_columns(file, wanted, dialect_of(entry))
    except NoRowsError:
        if not entry.rows:  # With a capacity, an owner without cases looks like any other.
            raise
        return Columns([np.zeros(0, int)] * len(wanted), [np.zeros(0, bool)] * len(wanted), str)
