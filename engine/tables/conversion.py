"""Constants as columns, and columns of different types brought to one."""

import datetime as dt
from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from engine.graph.tracer import Tracer, emit, holds_secret, lift
from engine.tables import types
from engine.tables.column import FLAGS, MISSING, VALUES, Column, column, either, spread
from engine.tables.keys import digests
from engine.tables.libraries import pandas
from engine.tables.study import current_study
from engine.tables.types import CATEGORIES, DAY, LABELS, NULL, TEXT, Label, Type

LOW, DIGEST = "low", "digest"
"""Parts of a text beside its values, which are the high limb of its shortened digest."""


class Whole(Tracer):
    """A whole number that may be missing: a real in arithmetic, and exact when it is opened."""

    def __init__(self, exact: Column) -> None:
        vars(self).update(vars(lift(exact.numbers)))
        self.exact = exact


def is_null(value: Any) -> bool:
    if isinstance(value, Real | np.datetime64 | np.timedelta64):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def constant(value: Any) -> Column:
    """One value for all rows. It may be secret, as a mean is."""
    if isinstance(value, Whole):
        return value.exact
    if isinstance(value, Tracer) and not value.shape:
        return column(value)
    if is_null(value):
        return column(np.int64(0), np.True_, NULL)
    if isinstance(value, str):
        return column(np.int64(0), None, types.labels([str(value)]))
    if isinstance(value, dt.date | np.datetime64):
        return _time(pandas().Timestamp(value), types.MOMENTS)
    if isinstance(value, dt.timedelta | np.timedelta64):
        return _time(pandas().Timedelta(value), types.SPANS)
    if isinstance(value, Real | np.bool_):
        bounds = (int(value), int(value)) if isinstance(value, int | np.integer) else None
        return column(np.asarray(value)[()], may_be_nan=False, bounds=bounds)
    raise TypeError(
        f"a {type(value).__name__} cannot be lined up with a table's secret rows. Use a column of "
        "the same table, or one value"
    )


def _time(value: Any, kinds: tuple[Type, Type]) -> Column:
    if getattr(value, "tzinfo", None):
        raise ValueError("times have no time zone here. Convert them to UTC, and drop the zone")
    ticks = value.as_unit("us", round_ok=False).asm8.astype(np.int64)
    return column(ticks, None, kinds[1]) if ticks % DAY else column(ticks // DAY, None, kinds[0])


def listed(values: Sequence[Any]) -> Column:
    """Public values, one for each row."""
    known = [value for value in values if not is_null(value)]
    missing = np.array([*map(is_null, values)]) if len(known) < len(values) else None
    if not known or any(isinstance(value, str | tuple) for value in known):
        type = types.labels(known) if known else NULL
        codes = {label: at for at, label in enumerate(type.categories)}
        return column(np.array([codes.get(value, 0) for value in values], np.int64), missing, type)
    cells = unified([constant(known[0] if is_null(value) else value) for value in values])
    numbers = np.array([cell.values for cell in cells])
    return column(numbers, missing, cells[0].type, may_be_nan=False, bounds=_bounds(cells))


def text(digest: Any, missing: Any = None) -> Column:
    """From digests of shape (rows, limbs). They are kept for a table that stays shared."""
    short: Any = emit("hash", lift(digest), current_study().salt)
    limbs = {f"{DIGEST} {at}": limb for at, limb in enumerate(digest.T)}
    return Column(TEXT, {VALUES: short[:, 0], LOW: short[:, 1], **limbs}).flagged(MISSING, missing)


def looked_up(x: Column, table: Column) -> Column:
    """For categories: each cell becomes the row of `table` for its category."""
    read = table.map(lambda part: (lift(part) if holds_secret(x.values) else part)[x.values])
    return read.flagged(MISSING, x.missing).after(x)


def relabelled(x: Column, change: Callable[[Label], Any]) -> Column:
    return looked_up(x, listed([*map(change, x.type.categories)]))


def unified(columns: Sequence[Column]) -> list[Column]:
    """In the one type that holds them all."""
    kinds = list(dict.fromkeys(x.type for x in columns if x.type != NULL))
    target = _common(kinds) if kinds else types.REAL
    return [converted(x, target) for x in columns]


def _common(kinds: list[Type]) -> Type:
    coded = [kind for kind in kinds if kind.name == CATEGORIES]
    others = [kind for kind in kinds if kind not in coded]
    known = [label for kind in coded for label in kind.categories]
    if not others:
        declared = [kind for kind in coded if kind.detail != LABELS]
        if declared and all(set(known) == set(kind.categories) for kind in declared):
            return declared[0]
        return types.labels(known)
    families = [(TEXT,), types.NUMBERS, types.MOMENTS, types.SPANS, (others[0],)]
    family = next(family for family in families if others[0] in family)
    are_texts = {isinstance(label, str) for label in known}
    if set(others) - set(family) or are_texts - {family != types.NUMBERS}:
        raise TypeError(f"{' and '.join(dict.fromkeys(map(str, kinds)))} do not go together")
    if family == types.NUMBERS and any(isinstance(label, float) for label in known):
        return types.REAL
    if coded and family in (types.MOMENTS, types.SPANS):
        others += [_parsed(label, others[0]).type for label in known]
    return max(others, key=family.index)


def _parsed(label: Label, like: Type) -> Column:
    """Text that stands beside times is one, as in pandas."""
    if like.name == types.PERIOD:
        return column(np.int64(pandas().Period(label, like.detail).ordinal), None, like)
    if like in types.MOMENTS + types.SPANS:
        label = pandas().Timestamp(label) if like in types.MOMENTS else pandas().Timedelta(label)
    return constant(label)


def converted(x: Column, target: Type) -> Column:
    """To a type that holds all its values."""
    if x.type == target:
        return x
    if x.type == NULL:
        dtype = {types.REAL: np.float64, types.BOOLEAN: np.bool_}.get(target, np.int64)
        zeros = x.values.astype(dtype)
        parts = {VALUES: zeros, LOW: zeros} if target == TEXT else {VALUES: zeros}
        return replace(x, type=target, parts={**x.parts, **parts})
    if x.type.name == CATEGORIES:
        return looked_up(x, _categories_as(x.type.categories, target))
    if target.is_number:
        dtype = np.float64 if target == types.REAL else np.int64
        parts = {**x.parts, VALUES: x.values.astype(dtype)}
        return replace(x, type=target, parts=parts, bounds=None)
    return replace(x, type=target, parts={**x.parts, VALUES: x.values * DAY}, bounds=None)


def _categories_as(categories: Sequence[Label], target: Type) -> Column:
    if target == TEXT:
        return text(digests(categories))
    if target.name == CATEGORIES:
        codes = {label: at for at, label in enumerate(target.categories)}
        return column(np.array([codes[label] for label in categories]), None, target)
    cells = [converted(_parsed(label, target), target).values for label in categories]
    return column(np.array(cells), None, target, may_be_nan=False)


def combined(columns: Sequence[Column], join: Callable[[list[Any]], Any]) -> Column:
    """Columns made one by a function of their vectors, which only chooses among their cells."""
    columns = unified(columns)
    names = dict.fromkeys(name for x in columns for name in x.parts)

    def part(x: Column, name: str) -> Any:
        return x.parts.get(name, spread(np.False_ if name in FLAGS else np.int64(0), x.values))

    return Column(
        columns[0].type,
        {name: join([part(x, name) for x in columns]) for name in names},
        any(x.may_be_nan for x in columns),
        _bounds(columns),
        None,
        frozenset().union(*(x.grouped_at for x in columns)),
        all(x.is_count for x in columns if x.grouped_at),
        any(x.is_nullable for x in columns),
    )


def stacked(columns: Sequence[Column]) -> Column:
    return combined(columns, np.concatenate)


def chosen(condition: Column, if_true: Column, otherwise: Column) -> Column:
    """A missing condition is false."""
    bits = truth(condition)
    return combined([if_true, otherwise], lambda parts: np.where(bits, *parts)).after(
        condition, if_true, otherwise
    )


def filled(x: Column, value: Column) -> Column:
    if (missing := x.missing) is None:
        return x
    if x.type == types.REAL:  # The compiler knows that this very selection leaves no NaN.
        x = replace(x.without(MISSING), parts={**x.without(MISSING).parts, VALUES: x.numbers})
        missing = np.isnan(x.values)
    return chosen(column(missing), value, replace(x.without(MISSING), may_be_nan=False))


def truth(x: Column) -> Any:
    if x.type != types.BOOLEAN:
        raise TypeError(f"a condition must be boolean, not {x.type}")
    missing = either(x.missing)
    return x.values if missing is None else np.where(missing, False, x.values)


def _bounds(columns: Sequence[Column]) -> tuple[int, int] | None:
    known = [x.bounds for x in columns if x.bounds]
    if len(known) < len(columns):
        return None
    return min(low for low, _ in known), max(high for _, high in known)
