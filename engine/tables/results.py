"""From an opened table's arrays to what pandas would have given."""

from typing import Any

import numpy as np

from engine.errors import InputError
from engine.graph.nests import PackedTable, map_leaves
from engine.graph.program import Program
from engine.tables import types
from engine.tables.libraries import pandas
from engine.tables.schema import ROWS, Schema, is_packed, schema_of
from engine.tables.types import DAY, Type

NOTE = "note"


def require_pandas(program: Program, me: str) -> None:
    """Before a run whose result could not be given."""
    tables = [path for path, _ in program.result_structure.tables()]
    for path, slot in zip(program.result_structure.paths(), program.outputs, strict=True):
        if me in slot.receivers and any(path[: len(table)] == table for table in tables):
            pandas()


def with_tables_unpacked(program: Program, result: Any) -> Any:
    """A table that stays shared stays packed, for a later job."""

    def unpack(_: object, leaf: Any) -> Any:
        is_open = isinstance(leaf, PackedTable) and isinstance(leaf.parts[ROWS], np.ndarray)
        try:
            return _unpacked(leaf) if is_open else leaf
        except (ValueError, TypeError, LookupError):
            raise InputError(
                "A table of the result does not fit the plan's schema for it."
            ) from None

    if not program.result_structure.tables():
        return result
    return map_leaves(unpack, result, is_packed)


def _unpacked(table: PackedTable) -> Any:
    pd, schema, kept = pandas(), schema_of(table.schema), table.parts[ROWS]
    labels = [field.label for field in schema.fields]
    arrays = [
        _array(
            field.type,
            values[kept],
            np.zeros(kept.sum(), bool) if missing is None else missing[kept],
        )
        for field, (values, missing) in zip(schema.fields, schema.cells(table), strict=True)
    ]
    if schema.form == "scalar":
        return arrays[0][0]
    index = pd.RangeIndex(kept.sum())
    if schema.levels == 1:
        index = pd.Index(arrays[0], name=labels[0])
    elif schema.levels:
        index = pd.MultiIndex.from_arrays(arrays[: schema.levels], names=labels[: schema.levels])
    if schema.form == "series":
        result = pd.Series(arrays[-1], name=labels[-1]).set_axis(index)
    else:
        result = pd.DataFrame(dict(enumerate(arrays[schema.levels :])), pd.RangeIndex(len(index)))
        result = result.set_axis(index).set_axis(pd.Index(labels[schema.levels :]), axis=1)
    if schema.min_group > 1:
        result.attrs = {"min_group": schema.min_group, NOTE: note_on(schema)}
    return result


def note_on(schema: Schema) -> str:
    return (
        f"Groups of fewer than {schema.min_group} rows were left out, and statistics of fewer "
        "values are missing."
    )


def _array(type: Type, values: Any, missing: Any) -> Any:
    pd = pandas()
    if type.name == types.CATEGORIES:
        known = pd.Index([pd.Interval(*x) if isinstance(x, tuple) else x for x in type.categories])
        cells = pd.Categorical.from_codes(
            np.where(missing, -1, values), known, type.detail == types.ORDERED
        )
        return (
            pd.Series(cells.tolist() if len(cells) else known[:0])
            if type.detail == types.LABELS
            else pd.Series(cells)
        )
    if type.name == types.PERIOD:
        return pd.Series(pd.PeriodIndex.from_ordinals(values, freq=type.detail)).mask(missing)
    if type.is_number:
        series = pd.Series(values)
        is_long = type == types.INTEGER and missing.any() and (abs(values) > 2**53).any()
        return (
            (series.astype("Int64") if is_long else series).mask(missing)
            if missing.any()
            else series
        )
    ticks = values * DAY if type in (types.DATE, types.DAYS) else values
    is_moment = type.name in (types.DATE.name, types.TIMESTAMP.name)
    times = pd.Series(ticks.astype("M8[us]" if is_moment else "m8[us]")).mask(missing)
    if type.detail == types.DESCRIBED:
        return pd.Series([int(values[0]), *times[1:]], dtype=object)
    return times
