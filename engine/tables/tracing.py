"""Tracing a function of tables: arrays become tables on the way in, and arrays on the way out.

What leaves is all that its receivers learn. So the rows that count move to the front, in pandas'
order, and every other row, and whatever lies beneath a missing cell, is set to zero.
"""

import traceback
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from engine.errors import Error, InputError
from engine.graph.dispatch import blaming
from engine.graph.hashing import DIGEST_LIMBS, SALT_BITS, salt_shape
from engine.graph.inputs import SHARED
from engine.graph.ir import Line
from engine.graph.nests import KeyPath, PackedTable, leaves, map_leaves, path_name
from engine.graph.piecewise import piecewise
from engine.graph.program import Program, definition, trace_program
from engine.graph.scopes import scope
from engine.graph.source_lines import is_library, mistake, standing_at
from engine.graph.tracer import emit, lift
from engine.tables import numpy_functions, types
from engine.tables.column import Column, blank, column
from engine.tables.conversion import DIGEST, Whole, converted, text
from engine.tables.declaring import Input
from engine.tables.disclosure import opened_groups
from engine.tables.faces import SCALAR, Face, Scalar, face, scalar_of
from engine.tables.pandas_functions import taking_pandas_calls
from engine.tables.relation import Relation, Rows
from engine.tables.schema import ROWS, Field, Schema, is_packed, schema_of
from engine.tables.study import Grouping, Study, current_study, studying


def trace_study(
    fn: Callable[..., Any],
    inputs: Mapping[str, Any],
    outputs: Any,
    state: Mapping[str, Any] | None,
    min_group: int | None,
    prepare: Callable[[Any], Any] | None = None,
) -> Program:
    """As `trace_program`. `prepare` is applied to each array of the arguments."""
    if min_group is not None and (type(min_group) is not int or min_group < 1):
        raise InputError(f"min_group is a whole number from 1 up, not {min_group!r}.", "min_group")
    if any(isinstance(x, Input) for _, x in leaves(inputs)):
        inputs = map_leaves(lambda _, x: x.packed if isinstance(x, Input) else x, inputs)
    declared = {path: x for path, x in leaves(inputs, is_packed) if is_packed(x)}

    def caller(call: Callable[[Mapping[str, Any]], Any], arguments: Mapping[str, Any]) -> Any:
        if prepare:
            arguments = map_leaves(lambda _, x: prepare(x), arguments)
        if not declared:
            return call(arguments)
        numpy_functions.register()
        shape = salt_shape(DIGEST_LIMBS)
        current_study().salt = emit("random", shape=shape, bits=SALT_BITS, public=True)
        tables = map_leaves(
            lambda at, x: _table(x, declared[at]) if at in declared else x, arguments, is_packed
        )
        with taking_pandas_calls():
            result = _blaming_the_user(call, tables)
        with standing_at(definition(fn)), scope("results"):
            return map_leaves(partial(_leaving, outputs), result)

    opening: frozenset[Grouping | Line] = frozenset()
    while True:
        with studying(study := Study(min_group, opening=opening)):
            program = trace_program(fn, inputs, outputs, state, caller)
        if min_group == 1:
            break
        found = study.opened | opened_groups(program, min_group is not None)
        if found <= opening:
            break
        opening |= found
    owners = [spec.owner for spec in program.specs]
    return replace(program, graph=piecewise(program.graph, owners)) if declared else program


def _blaming_the_user(call: Callable[[Any], Any], arguments: Any) -> Any:
    """pandas refuses a secret table in words of its own, from deep inside."""
    try:
        return call(arguments)
    except (TypeError, ValueError, LookupError, AttributeError) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [at for at, frame in enumerate(frames) if not is_library(frame.filename)]
        if isinstance(error, Error) or not own or own[-1] == len(frames) - 1:
            raise
        frame, inner = frames[own[-1]], frames[own[-1] + 1]
        message = f"{inner.name} is not supported on secret tables in this way: {error}"
        raise mistake(message, Line(frame.filename, frame.lineno or 0)) from None


def _table(given: PackedTable, declared: PackedTable) -> Any:
    schema, columns = schema_of(given.schema), []
    for field, (values, missing), (spec, _) in zip(
        schema.fields, schema.cells(given), schema.cells(declared), strict=True
    ):
        if field.type == types.TEXT:
            x = text(values, missing)
        elif field.type == types.REAL:
            x = column(values, may_be_nan=spec.missing or spec.owner == SHARED)
        else:
            ends = spec.range[0] if spec.range else [np.inf]
            bounds = (
                (int(np.ceil(ends[0])), int(ends[1] // 1))
                if np.isfinite(np.array(ends, float)).all()
                else None
            )
            x = column(values, missing, field.type, bounds=bounds)
        columns.append((field.label, replace(x, is_nullable=field.label in schema.nullable)))
    if schema.form == SCALAR:
        return scalar_of(columns[0][1].map(lambda part: part[0]))
    # Contributors' rows lie where each one's room begins.
    rows = Rows(given.parts[ROWS], is_front=declared.parts[ROWS].owner != SHARED)
    return face(
        schema.form, Relation(rows, dict(columns[schema.levels :]), tuple(columns[: schema.levels]))
    )


def _leaving(outputs: Any, path: KeyPath, value: Any) -> Any:
    for key in path or ("result",):
        outputs = outputs.get(key) if isinstance(outputs, Mapping) else outputs
    stays_shared = outputs in (SHARED, [SHARED], (SHARED,))
    with blaming(path_name(path) or "the result"):
        if isinstance(value, Scalar) or (isinstance(value, Whole) and not stays_shared):
            rows = Rows(lift(np.ones(1, bool)), is_front=True)
            return _packed(
                Relation(rows, {}).with_columns([(None, value.exact)]), SCALAR, stays_shared
            )
        return (
            _packed(value.relation, value.FORM, stays_shared) if isinstance(value, Face) else value
        )


def _packed(table: Relation, form: str, stays_shared: bool) -> PackedTable:
    study, groupings = (
        current_study(),
        table.rows.after(*table.levels, *table.columns.values()).grouped_at,
    )
    study.require_min_group(groupings)
    study.opened |= groupings
    table = table.in_order()
    pairs = [*table.index, *table.columns.items()]
    pairs = [(k, converted(x, types.REAL) if x.type == types.NULL else x) for k, x in pairs]
    for label, x in pairs:
        if x.type == types.TEXT and not stays_shared:
            raise TypeError(
                f"{label!r} is text, of which only a digest is held, and cannot be opened. Leave "
                'it out, or declare its `categories`. In simulate, use .astype("category")'
            )
    least = (study.min_group or 1) if groupings else 1
    schema = Schema(tuple(Field(k, x.type) for k, x in pairs), len(table.index), form, least)
    return schema.pack(table.rows.valid, [_cells(table.rows.valid, x) for _, x in pairs])


def _cells(valid: Any, x: Column) -> tuple[Any, Any]:
    if x.type == types.REAL:
        return blank(valid, x.numbers), None
    present, values = x.present(valid), x.values
    missing = None if x.missing is None else blank(valid, x.missing)
    if x.type == types.TEXT:
        limbs = [x.parts.get(f"{DIGEST} {at}", values * 0) for at in range(DIGEST_LIMBS)]
        return blank(present[:, None], np.stack(limbs, 1)), missing
    return blank(present, values), missing
