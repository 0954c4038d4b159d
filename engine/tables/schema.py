"""What a packed table's arrays mean. As JSON, the schema is part of a plan and of its digest.

The array "rows" says which rows count. Each field has an array of values, and perhaps one of which
cells are missing. A real's are NaN instead.
"""

import json
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from engine.errors import InputError
from engine.graph.hashing import DIGEST_LIMBS
from engine.graph.ir import DType, TensorType
from engine.graph.nests import PackedTable, leaves
from engine.graph.program import Program
from engine.tables import types
from engine.tables.types import Label, Type

ROWS, COLUMNS, MISSING = "rows", "columns", "missing"
_NAMES = {x.name for x in (*types.NUMBERS, *types.MOMENTS, *types.SPANS, types.TEXT)}
_NAMES |= {types.CATEGORIES, types.PERIOD}


class Field(NamedTuple):
    label: Label
    type: Type


class Schema(NamedTuple):
    fields: tuple[Field, ...]
    levels: int = 0
    """So many of the first fields are its index."""
    form: str = "frame"
    min_group: int = 1
    """Groups of fewer rows were left out."""
    nullable: tuple[Label, ...] = ()
    """The fields whose missing cells are pandas' NA."""

    @property
    def keys(self) -> list[str | int]:
        """Of the fields' arrays: their labels, if those will do."""
        labels = [field.label for field in self.fields]
        are_fit = {*map(type, labels)} == {str} and len({*labels}) == len(labels)
        return labels if are_fit else list(range(len(labels)))

    def pack(self, rows: Any, cells: list[tuple[Any, Any]]) -> PackedTable:
        """From each field's values, and its missing cells or None."""
        pairs = list(zip(self.keys, cells, strict=True))
        parts = {ROWS: rows, COLUMNS: {key: values for key, (values, _) in pairs}}
        parts[MISSING] = {key: missing for key, (_, missing) in pairs if missing is not None}
        return PackedTable(json.dumps(self, default=np.generic.item, separators=(",", ":")), parts)

    def cells(self, table: PackedTable) -> list[tuple[Any, Any]]:
        return [(table.parts[COLUMNS][key], table.parts[MISSING].get(key)) for key in self.keys]


@lru_cache(maxsize=256)
def schema_of(text: str) -> Schema:
    """The text may come from a file."""
    try:
        fields, levels, form, min_group, nullable = _tuples(json.loads(text))
        typed = tuple(Field(label, Type(*type)) for label, type in fields)
        schema = Schema(typed, levels, form, min_group, (*nullable,))
        hash(schema)
        is_sound = (
            all(
                x.type.name in _NAMES and isinstance(x.type.categories, tuple)
                for x in schema.fields
            )
            and type(levels) is type(min_group) is int
            and 0 <= levels <= len(fields)
            and (form == "frame" or (form in ("series", "scalar") and len(fields) == levels + 1))
        )
    except (ValueError, TypeError, RecursionError):
        is_sound = False
    if not is_sound:
        raise InputError("A table's schema is malformed.")
    return schema


def require_sound(program: Program, file: object) -> None:
    """That each table of a plan from a file has the arrays that its schema names."""
    for structure, kinds in (
        (program.argument_structure, [spec.type for spec in program.specs]),
        (program.result_structure, [slot.type for slot in program.outputs]),
    ):
        for _, table in leaves(structure.build(kinds), is_packed):
            try:
                is_sound = not is_packed(table) or _fits(table)
            except (InputError, LookupError, AttributeError, TypeError):
                is_sound = False
            if not is_sound:
                raise InputError(f"{file} is no valid plan: a table does not fit its schema.")


def is_packed(part: Any) -> bool:
    return isinstance(part, PackedTable)


def _fits(table: PackedTable) -> bool:
    schema, rows = schema_of(table.schema), table.parts[ROWS]
    cells = [
        (
            TensorType(rows.shape + (DIGEST_LIMBS,) * (x.type == types.TEXT), _dtype(x.type)),
            rows if key in table.parts[MISSING] else None,
        )
        for x, key in zip(schema.fields, schema.keys, strict=True)
    ]
    is_vector = len(rows.shape) == 1 and rows.dtype is DType.BOOLEAN
    return is_vector and schema.pack(rows, cells).parts == table.parts


def _dtype(type: Type) -> DType:
    return DType(type.name) if type.is_number else DType.INTEGER


def _tuples(data: Any) -> Any:
    return tuple(map(_tuples, data)) if isinstance(data, list) else data
