"""From a DataFrame to the arrays of a declared table. Its columns are taken by name."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from engine.errors import InputError, suggestion
from engine.graph.nests import KeyPath, Kind, PackedTable, Structure, path_name, rebuilt, take_apart
from engine.graph.program import Program
from engine.tables import types
from engine.tables.declaring import Cells, Input, packed
from engine.tables.libraries import pandas
from engine.tables.schema import ROWS, schema_of
from engine.tables.types import CATEGORIES, DAY, Type

_EXACT_IN_A_FLOAT = 2**53


def is_frame(value: Any) -> bool:
    """Of pandas, or of a library that speaks Arrow."""
    kind = type(value)
    return hasattr(kind, "columns") and (
        hasattr(kind, "iloc") or hasattr(kind, "__arrow_c_stream__")
    )


def _frame(value: Any) -> Any:
    if isinstance(value, pandas().DataFrame):
        return value
    if is_frame(value):
        return __import__("pyarrow").table(value).to_pandas()
    if not isinstance(value, Mapping):
        raise InputError(f"Pass a DataFrame, or a dict of columns, not a {type(value).__name__}.")
    if len({np.shape(x) for x in value.values()}) > 1:
        raise InputError("Its columns differ in length.")
    return pandas().DataFrame(dict(value))


def with_tables_packed(program: Program, arguments: Any) -> Any:
    """The arguments of a run, with arrays in place of each DataFrame."""

    def walk(structure: Structure, declared: Any, value: Any, at: KeyPath) -> Any:
        kind, parts = take_apart(value)
        if value is None or not structure.tables():
            return value
        if structure.kind == Kind.TABLE:
            try:
                return _packed(declared, value)
            except InputError as error:
                raise InputError(f"Input {path_name(at)}: {error}") from None
        specs = take_apart(declared)[1]
        for key in parts.keys() & specs.keys():
            parts[key] = walk(structure.children[key], specs[key], parts[key], (*at, key))
        return value if kind == Kind.LEAF else rebuilt(value, parts)

    structure = program.argument_structure
    return (
        walk(structure, structure.build(program.specs), arguments, ())
        if program.has_tables
        else arguments
    )


def _packed(declared: PackedTable, value: Any) -> PackedTable:
    schema = schema_of(declared.schema)
    if isinstance(value, PackedTable):
        return value if value.schema == declared.schema else _kept(declared, value)
    frame, cells = _frame(value), []
    for label, type in schema.fields:
        found = [at for at, name in enumerate(frame.columns) if name == label]
        if len(found) != 1:
            hint = " Make its index a column, with reset_index()." * (label in frame.index.names)
            hint = hint if hint or found else suggestion(label, map(str, frame.columns))
            raise InputError(f"It has {len(found) or 'no'} columns {label!r}.{hint}")
        try:
            cells.append(_cells(frame.iloc[:, found[0]], type))
        except InputError as error:
            raise InputError(f"The column {label!r} is declared as {type}, but {error}.") from None
    return packed(declared, cells)


def _kept(declared: PackedTable, value: PackedTable) -> PackedTable:
    """A table that is packed already, as one that an earlier job left shared."""

    def outline(table: PackedTable) -> dict[Any, Any]:
        schema, columns = schema_of(table.schema), {}
        for (label, type), (_, missing) in zip(schema.fields, schema.cells(table), strict=True):
            own = {"categories": list(type.categories)} if type.categories else {"dtype": type.name}
            columns[label] = own | ({} if missing is None else {"missing": True})
        return columns

    found, wanted, kept = outline(value), outline(declared), schema_of(value.schema)
    if any(found.get(label) != wanted[label] for label in wanted):
        raise InputError(f"It was kept with other columns. Declare some of {found}.")
    cells = dict(zip(found, kept.cells(value), strict=True))
    return schema_of(declared.schema).pack(value.parts[ROWS], [cells[label] for label in wanted])


def _cells(series: Any, type: Type) -> Cells:
    """Errors name a row by its position, from 0."""
    missing = series.isna().to_numpy(bool)

    def refuse(faulty: Any, problem: str) -> None:
        if (faulty := faulty & ~missing).any():
            raise InputError(f"row {faulty.argmax()} {problem}")

    if type.name == CATEGORIES:
        codes = pandas().Index(type.categories, tupleize_cols=False).get_indexer(_labels(series))
        refuse(codes < 0, "holds none of them")
        return codes, missing
    series = (
        series.astype(object) if isinstance(series.dtype, pandas().CategoricalDtype) else series
    )
    found = _type_of(series)
    if missing.all():
        return np.zeros(len(series), object if type == types.TEXT else int), missing
    if type == types.TEXT and found.is_number and found != types.BOOLEAN:
        return _cells(series, types.INTEGER)[0].astype(np.dtypes.StringDType()), missing
    families = (types.NUMBERS, types.MOMENTS, (type,))
    if not any(type in family and found in family for family in families):
        raise InputError(f"it holds {found}")
    if type == types.TEXT:
        return series.to_numpy(object), missing
    if not type.is_number:
        ticks = _ticks(series, found)
        refuse(ticks % DAY != 0 if type == types.DATE else missing, "has a time of day")
        return ticks // DAY if type == types.DATE else ticks, missing
    values = np.zeros(len(series), np.float64 if found == types.REAL else np.int64)
    try:
        values[~missing] = series[~missing].to_numpy(object if series.dtype == np.uint64 else None)
    except OverflowError:
        raise InputError("it holds a number that does not fit 64 bits") from None
    if type != types.REAL and found == types.REAL:
        exact = 2**24 if str(series.dtype).lower() == "float32" else _EXACT_IN_A_FLOAT
        refuse(~(np.abs(values) < exact), "is a float that may have lost digits")
        refuse(values % 1 != 0, "is not whole")
    if type == types.BOOLEAN:
        refuse((values != 0) & (values != 1), "is neither 0 nor 1")
    return values if type == types.REAL else values.astype(np.int64), missing


def _labels(values: Any) -> Any:
    """With intervals as `Type` has them."""
    if not isinstance(getattr(values.dtype, "categories", values), pandas().IntervalIndex):
        return values.astype(object)
    cells = [(x.left, x.right, x.closed) if x == x else None for x in values.astype(object)]
    return pandas().Index(cells, tupleize_cols=False)


def _ticks(series: Any, type: Type) -> Any:
    """Microseconds, and 0 where a time is missing."""
    times = (
        pandas().to_timedelta(series) if type == types.DURATION else pandas().to_datetime(series)
    )
    if getattr(times.dt, "tz", None):
        raise InputError("it has a time zone. Convert it to UTC, with .dt.tz_convert(None)")
    try:
        ticks = times.array.as_unit("us", round_ok=False).to_numpy().view(np.int64)
    except ValueError:
        raise InputError('it is finer than a microsecond. Round it, with .dt.round("us")') from None
    return np.where(times.isna(), 0, ticks)


_INFERRED = {
    **dict.fromkeys(("floating", "mixed-integer-float", "decimal", "empty"), types.REAL),
    **dict.fromkeys(("datetime64", "datetime", "date"), types.TIMESTAMP),
    **dict.fromkeys(("timedelta64", "timedelta"), types.DURATION),
    "integer": types.INTEGER,
    "boolean": types.BOOLEAN,
    "string": types.TEXT,
}


def _type_of(series: Any) -> Type:
    kind = pandas().api.types.infer_dtype(series.dropna())
    return _INFERRED.get(kind, Type(f"{kind} values"))


def declared_like(owner: str, value: Any, ranges: Mapping[str, Any] | None) -> Input:
    """With the DataFrame's own types, and no padding."""
    frame, columns = _frame(value), {}
    for label in (ranges or {}).keys() - {*frame.columns}:
        raise InputError(f"ranges names {label!r}, which is no column.")
    if any(name is not None for name in frame.index.names):
        raise InputError(
            "The table has labels in its index. Make them columns, with reset_index()."
        )
    if not frame.columns.is_unique:
        raise InputError("The table has two columns of one name.")
    for label, series in frame.items():
        given: dict[str, Any] = {"missing": bool(series.hasnans)}
        given["nullable"] = getattr(series.dtype, "na_value", None) is pandas().NA
        if isinstance(series.dtype, pandas().CategoricalDtype):
            given |= {
                "categories": list(_labels(series.cat.categories)),
                "ordered": series.cat.ordered,
            }
        elif (type := _type_of(series)) not in _INFERRED.values():
            raise InputError(f"The column {label!r} holds {type}. Give it one type, or drop it.")
        elif type == types.TIMESTAMP:
            try:
                ticks = _ticks(series, type)
            except InputError as error:
                raise InputError(f"The column {label!r} cannot be taken: {error}.") from None
            unit = 1 if (ticks % DAY).any() else DAY
            given["dtype"] = "timestamp" if unit == 1 else "date"
            if not np.all((ticks > -25_567 * DAY) & (ticks < 84_006 * DAY)):  # The usual years.
                given["range"] = int(ticks.min() // unit), int(ticks.max() // unit)
        else:
            given["dtype"] = "float32" if str(series.dtype).lower() == "float32" else type.name
        columns[label] = given | ({"range": ranges[label]} if ranges and label in ranges else {})
    return Input(owner, max(len(frame), 1), columns)
