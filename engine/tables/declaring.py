"""A table as an input of a plan, and its owner's cells as that input's arrays."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from engine.errors import InputError, suggestion
from engine.graph import inputs
from engine.graph.dtypes import Array, dtype_of, is_single
from engine.graph.hashing import DIGEST_LIMBS, LIMB_BITS
from engine.graph.nests import PackedTable
from engine.tables import types
from engine.tables.keys import digests
from engine.tables.schema import ROWS, Field, Schema, schema_of
from engine.tables.types import CATEGORIES, Type

Cells = tuple[Any, Array]
"""A column's values, and which of them are missing. A category is its position in the list."""

USUAL_DATES = ("1900-01-01", "2199-12-31T23:59:59.999999")
_KEYS = ("dtype", "range", "missing", "categories", "ordered", "nullable")
_NAMED = {x.name: x for x in (*types.MOMENTS, types.DURATION, types.TEXT)}
_UNITS = {types.DATE: "M8[D]", types.TIMESTAMP: "M8[us]", types.DURATION: "m8[us]"}


class Input:
    """A table that is an argument of a plan: who holds it, and what everyone may know about it.

    `rows` is its capacity. The owner pads it in secret, so its true number of rows stays hidden.
    `columns` lists the names of reals, or maps each name to a dict of `dtype`, `range`, `missing`,
    `categories`, `ordered` and `nullable`.
    """

    def __init__(self, owner: str, rows: int, columns: Mapping[str, Any] | Sequence[str]) -> None:
        if not isinstance(rows, int | np.integer) or isinstance(rows, bool) or rows < 1:
            raise InputError(
                f"A table's rows is its capacity, a whole number from 1, not {rows!r}."
            )
        if isinstance(columns, str) or not len(columns) or len({*columns}) < len(columns):
            raise InputError("A table's columns is a list of different names, or a dict by name.")
        fields, specs, nullable = [], [], []
        for label in columns:
            given = columns[label] if isinstance(columns, Mapping) else None
            try:
                type, values, is_optional = _declared(owner, int(rows), given or {})
            except (ValueError, TypeError, InputError) as error:
                raise InputError(f"The column {label!r}: {str(error).rstrip('.')}.") from None
            nullable += [label] * bool(given and given.get("nullable"))
            fields.append(Field(label, type))
            specs.append((values, inputs.Input(owner, rows, bool) if is_optional else None))
        self.packed = Schema(tuple(fields), nullable=tuple(nullable)).pack(
            inputs.Input(owner, rows, bool), specs
        )


def _declared(owner: str, rows: int, given: Any) -> tuple[Type, inputs.Input, bool]:
    """The type, the input for its values, and whether it has one for its missing cells."""
    if not isinstance(given, Mapping):
        raise TypeError('describe it by a dict, as in {"dtype": "integer"}')
    for key in given.keys() - _KEYS:
        raise ValueError(f"{key!r} is none of {', '.join(_KEYS)}.{suggestion(key, _KEYS)}")
    dtype, range, missing = (
        given.get("dtype", float),
        given.get("range"),
        given.get("missing", False),
    )
    if not isinstance(missing, bool | np.bool_):
        raise TypeError("missing is True or False")
    if "categories" in given:
        labels = [x.item() if isinstance(x, np.generic) else x for x in given["categories"]]
        are_plain = all(isinstance(x, str | int | float | tuple) and x == x for x in labels)
        if (
            isinstance(given["categories"], str)
            or not (labels and are_plain)
            or len({*labels}) < len(labels)
        ):
            raise ValueError("categories is a list of different texts or numbers")
        if range is not None or "dtype" in given:
            raise ValueError("categories settle its dtype and range. Leave those out")
        type = Type(CATEGORIES, tuple(labels), types.ORDERED * bool(given.get("ordered")))
        return type, inputs.Input(owner, rows, int, (0, len(labels) - 1)), bool(missing)
    if dtype is str or (isinstance(dtype, str) and dtype in _NAMED):
        type = _NAMED.get(str(dtype), types.TEXT)
        if type == types.TEXT:
            if range is not None:
                raise ValueError("text has no range")
            limbs = inputs.Input(owner, (rows, DIGEST_LIMBS), int, (0, (1 << LIMB_BITS) - 1))
            return type, limbs, bool(missing)
        range = USUAL_DATES if range is None and type in types.MOMENTS else range
        range = range and [
            np.array(end, _UNITS[type][:2]).astype(_UNITS[type]).astype(int).item()
            if not isinstance(end, int)
            else end
            for end in range
        ]
        return type, inputs.Input(owner, rows, int, range), bool(missing)
    try:
        type = Type(dtype_of(dtype).value)
    except ValueError:
        raise ValueError(
            f"its dtype is real, float32, integer, boolean, {', '.join(_NAMED)}"
        ) from None
    is_real = type == types.REAL
    spec = inputs.Input(
        owner, rows, type.name, range, bool(missing) and is_real, single=is_single(dtype)
    )
    return type, spec, bool(missing) and not is_real


def packed(
    declared: PackedTable, cells: Sequence[Cells], place: Callable[[int], str] = "row {}".format
) -> PackedTable:
    """Checked, and padded to the capacity. An error names a cell's place, and never its value."""
    schema, capacity, count = (
        schema_of(declared.schema),
        declared.parts[ROWS].shape[0],
        len(cells[0][1]),
    )
    if count > capacity:
        raise InputError(f"It has {count:,} rows, and the plan's `rows` allows {capacity:,}.")
    arrays = []
    for (label, type), (values, missing), (spec, optional) in zip(
        schema.fields, cells, schema.cells(declared), strict=True
    ):
        if missing.any() and not (optional or spec.missing):
            raise InputError(
                f"In {place(int(missing.argmax()))}, {label!r} is missing. Fill it in, or declare "
                "the column with `missing`."
            )
        low, high = spec.range[0] if spec.range else (-np.inf, np.inf)
        filler = (
            min(max(0, low), high) if type == types.REAL else int(np.ceil(min(max(0, low), high)))
        )
        padded = np.full(
            spec.shape, filler, np.dtype({"real": float, "boolean": bool}.get(type.name, int))
        )
        known = padded[:count]
        known[~missing] = digests(values[~missing]) if type == types.TEXT else values[~missing]
        if (
            type != types.TEXT
            and (outside := (known < low) | (known > high) | np.isinf(known)).any()
        ):
            ends = [
                np.array(end).astype(_UNITS[type]) if type in _UNITS else end for end in (low, high)
            ]
            problem = (
                f"outside the declared range [{ends[0]}, {ends[1]}]" if spec.range else "infinite"
            )
            raise InputError(f"In {place(int(outside.argmax()))}, {label!r} is {problem}.")
        if spec.missing:
            known[missing] = np.nan
        arrays.append((padded, optional and np.pad(missing, (0, capacity - count))))
    return schema.pack(np.arange(capacity) < count, arrays)
