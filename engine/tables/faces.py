"""What a secret table, a column and a single value have in common: operators, lined up by label,
and errors that name the user's line."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce, wraps
from typing import Any, ClassVar, NoReturn, TypeVar

import numpy as np

from engine.errors import suggestion
from engine.graph.dispatch import blaming
from engine.graph.methods import NoSuchAttribute, refusal
from engine.graph.source_lines import explain
from engine.graph.tracer import Overriding, lift
from engine.tables import types
from engine.tables.arithmetic import compute
from engine.tables.calendar import fields_of
from engine.tables.column import Column
from engine.tables.conversion import Whole, constant, truth
from engine.tables.merging import reindexed, united
from engine.tables.relation import Relation
from engine.tables.types import Label

FRAME, SERIES, SCALAR = "frame", "series", "scalar"
_Class = TypeVar("_Class", bound=type)
_BLAMED = ("__getitem__", "__setitem__", "__delitem__")

FUNCTIONS: dict[object, Callable[..., Any]] = {}
"""numpy's functions, other than the elementwise ones; see `numpy_functions`."""


def blamed(cls: _Class) -> _Class:
    """Its methods raise ValueError or TypeError, and the user gets a TraceError."""

    def checked(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def call(self: Any, *args: Any, inplace: bool = False, **kwargs: Any) -> Any:
            with blaming(name):
                try:
                    inspect.signature(method).bind(self, *args, **kwargs)
                except TypeError as error:
                    raise TypeError(f"on secret tables it {error}".replace("got", "has")) from None
                result = method(self, *args, **kwargs)
            if not inplace:
                return result
            vars(self)["relation"] = result.relation
            return None

        return call

    for name, member in list(vars(cls).items()):
        if inspect.isfunction(member) and (name in _BLAMED or not name.startswith("_")):
            setattr(cls, name, checked("indexing" if name in _BLAMED else name, member))
    return cls


def unknown(name: str, others: Sequence[str] = ()) -> NoReturn:
    if name.startswith("_"):
        raise AttributeError(name)
    hint = suggestion(name, others) or " docs/tables.md lists what there is."
    raise NoSuchAttribute(explain(f".{name} is not supported on secret tables.{hint}"))


def _operator(ufunc: np.ufunc, step: int = 1) -> Callable[..., Any]:
    return lambda *operands: operands[0].__array_ufunc__(ufunc, "__call__", *operands[::step])


class Operand(Overriding):
    __pandas_priority__ = __array_priority__ = 10_000  # So their operators leave the work to ours.

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        with blaming(f"np.{ufunc.__name__}"):
            if method != "__call__" or kwargs:
                raise TypeError("on secret tables it takes its operands, and nothing else")
            return across(lambda valid, *columns: compute(ufunc, columns, valid), *args)

    def __array_function__(
        self, function: Any, kinds: object, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        with blaming(f"np.{function.__name__}"):
            if function not in FUNCTIONS:
                raise TypeError(
                    "it is not supported on a table's columns, as it would count the rows that "
                    "were filtered out. docs/tables.md lists what there is"
                )
            return FUNCTIONS[function](*args, **kwargs)

    __add__, __radd__ = _operator(np.add), _operator(np.add, -1)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, -1)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, -1)
    __truediv__, __rtruediv__ = _operator(np.divide), _operator(np.divide, -1)
    __floordiv__, __rfloordiv__ = _operator(np.floor_divide), _operator(np.floor_divide, -1)
    __mod__, __rmod__ = _operator(np.remainder), _operator(np.remainder, -1)
    __pow__, __rpow__ = _operator(np.power), _operator(np.power, -1)
    __and__, __rand__ = _operator(np.bitwise_and), _operator(np.bitwise_and, -1)
    __or__, __ror__ = _operator(np.bitwise_or), _operator(np.bitwise_or, -1)
    __xor__, __rxor__ = _operator(np.bitwise_xor), _operator(np.bitwise_xor, -1)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)
    __neg__, __pos__ = _operator(np.negative), _operator(np.positive)
    __abs__, __invert__ = _operator(np.absolute), _operator(np.invert)

    __bool__ = refusal(
        "a secret cannot decide what Python does next, as in if, and, or, not or in. Write & | ~, "
        "isin, or np.where(condition, x, y)."
    )
    __len__ = refusal(
        "the number of rows is secret, and len() must give a plain one: write table.shape[0]. "
        "Most of pandas' own functions and its constructors need it too: use the table's methods."
    )
    __iter__ = __array__ = __float__ = __int__ = __index__ = __hash__ = refusal(
        "a secret table's cells cannot become plain values, or go into a pandas object. Use its "
        "own methods: add columns with assign, and return several results in a dict."
    )


class Scalar(Operand):
    """One secret time or category, such as the first of some dates."""

    def __init__(self, exact: Column) -> None:
        self.exact = exact

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or self.exact.type not in types.MOMENTS + types.SPANS:
            unknown(name)
        fields = fields_of(self.exact)
        return scalar_of(fields[name](self.exact)) if name in fields else unknown(name, [*fields])


def scalar_of(x: Column) -> Any:
    """A number is a secret like any other."""
    if x.type == types.INTEGER and x.missing is not None:
        return Whole(x)
    if x.type == types.BOOLEAN:
        return lift(truth(x))
    return lift(x.numbers) if x.type.is_number else Scalar(x)


def as_column(value: Any) -> Column:
    return value.exact if isinstance(value, Scalar) else constant(value)


class Face(Operand):
    """A relation under pandas' names. A series is one with a single column."""

    FORMS: ClassVar[dict[str, type["Face"]]] = {}
    FORM: ClassVar[str]
    relation: Relation

    def __init_subclass__(cls) -> None:
        if "FORM" in vars(cls):
            Face.FORMS[cls.FORM] = cls

    def __init__(self, relation: Relation) -> None:
        vars(self)["relation"] = relation

    def __repr__(self) -> str:
        columns = ", ".join(f"{label}: {x.type}" for label, x in self.relation.columns.items())
        return f"<secret {self.FORM} of up to {len(self.relation.rows)} rows ({columns})>"


def face(form: str, relation: Relation) -> Any:
    return Face.FORMS[form](relation)


def series(like: Relation, label: Label, x: Column) -> Any:
    return face(SERIES, like.with_columns([(label, x)]))


def column_for(like: Relation, value: Any) -> Column:
    """A series lined up with these rows, or one value."""
    if not isinstance(value, Face):
        return as_column(value)
    if value.FORM == FRAME:
        raise TypeError("it takes one column here, not a table")
    return reindexed(value.relation, like)[0]


def beside(tables: Sequence[Relation]) -> Relation:
    """All their columns, in the rows that any has."""
    like = reduce(united, tables)
    return like.with_columns(
        pair for x in tables for pair in zip(x.columns, reindexed(x, like), strict=True)
    )


def across(function: Callable[..., Column], *operands: Any, by_row: bool = False) -> Any:
    """`function(valid, *columns)`, cell by cell. Beside a table, a series has a cell for each of
    its columns, or with `by_row` for each of its rows."""
    faces = [x for x in operands if isinstance(x, Face)]
    if frames := [x.relation for x in faces if x.FORM == FRAME]:
        if any(x.columns.keys() != frames[0].columns.keys() for x in frames):
            raise ValueError("the tables need the same columns")

        def part(label: Label, x: Any) -> Any:
            return x[label] if isinstance(x, Face) and not (by_row and x.FORM == SERIES) else x  # type: ignore[index]

        parts = {k: across(function, *map(partial(part, k), operands)) for k in frames[0].columns}
        named = [replace(x.relation, columns={k: x.column}) for k, x in parts.items()]
        return face(FRAME, beside(named or frames))
    if not faces:
        return scalar_of(function(np.True_, *map(as_column, operands)))
    like = reduce(united, [x.relation for x in faces])
    names = {label for x in faces for label in x.relation.columns}
    result = function(like.rows.valid, *(column_for(like, x) for x in operands))
    return series(like, names.pop() if len(names) == 1 else None, result)
