"""numpy's elementwise functions on typed columns, with pandas' meaning."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from engine.tables import types
from engine.tables.column import Column, blank, column, either
from engine.tables.conversion import LOW, converted, truth, unified
from engine.tables.types import BOOLEAN, CATEGORIES, DAY, INTEGER, MOMENTS, NULL, REAL, SPANS

_ORDERS = (np.less, np.less_equal, np.greater, np.greater_equal)
_EXTREMES = (np.minimum, np.maximum)
_EXACT = (np.add, np.subtract, np.multiply, np.negative, np.positive, np.absolute, np.square)
"""They make no NaN."""
_WHOLE = (*_EXACT, *_EXTREMES, np.floor_divide, np.remainder)
_AND, _OR = (np.bitwise_and, np.logical_and), (np.bitwise_or, np.logical_or)
_LOGIC = (*_AND, *_OR, np.bitwise_xor, np.logical_xor, np.invert, np.logical_not)
_PRODUCTS = (np.multiply, np.square, np.power, np.float_power)


def compute(ufunc: np.ufunc, operands: Sequence[Column], valid: Any) -> Column:
    """`valid` says which rows count."""
    return _computed(ufunc, operands, valid).after(*operands)


def is_missing(x: Column) -> Column:
    missing = x.missing
    return replace(column(np.False_ if missing is None else missing).after(x), is_nullable=False)


def _computed(ufunc: np.ufunc, operands: Sequence[Column], valid: Any) -> Column:
    kinds = [x.type for x in operands]
    if ufunc in (np.isnan, np.isnat):
        return is_missing(operands[0])
    if ufunc in (np.equal, np.not_equal):
        same = _equal(*operands)
        return column(same if ufunc is np.equal else ~same, _unknown(operands))
    if ufunc in _ORDERS:
        x, y = map(ordered, unified(operands))
        return column(truth(column(ufunc(x.values, y.values), _missing(x, y))), _unknown(operands))
    if set(kinds) == {BOOLEAN} and ufunc in _LOGIC:
        return _of_booleans(ufunc, operands)
    if any(kind in MOMENTS + SPANS for kind in kinds):
        return _of_times(ufunc, operands, valid)
    if ufunc.nout > 1 or (odd := [k for k in kinds if not k.is_number and k != NULL]):
        raise TypeError("it gives two results" if ufunc.nout > 1 else f"it does not take {odd[0]}")
    return _of_numbers(ufunc, operands, valid)


def _unknown(operands: Sequence[Column]) -> Any:
    return either(*(x.missing for x in operands if x.is_nullable))


def _of_booleans(ufunc: np.ufunc, operands: Sequence[Column]) -> Column:
    """As in Python, the second matters only if the first leaves it open: b != 0 may guard a / b."""
    bits, unknown = list(map(truth, operands)), _unknown(operands)
    if ufunc not in (*_AND, *_OR):
        return column(ufunc(*bits), either(*(x.missing for x in operands)))
    values = blank(*bits) if ufunc in _AND else np.where(bits[0], True, bits[1])
    if unknown is not None and ufunc in _OR:
        unknown = unknown & ~values
    for x, own in zip(operands, bits, strict=True) if unknown is not None and ufunc in _AND else ():
        unknown = unknown & either(own, _unknown([x]))
    return column(values, unknown)


def ordered(x: Column) -> Column:
    """If its values compare as pandas would compare its cells."""
    if x.type == types.TEXT:
        raise TypeError("text has no order here, as only its digest is held. Declare categories")
    if x.type.name == CATEGORIES and not x.type.detail:
        raise TypeError("these categories have no order. Declare them with `ordered`")
    return x


def _missing(*operands: Column) -> Any:
    """Apart from NaN, which the values carry."""
    return either(*(replace(x, may_be_nan=False).missing for x in operands))


def _equal(x: Column, y: Column) -> Any:
    for coded, other in (x, y), (y, x):
        if coded.type.name == CATEGORIES and (known := _literal(other)) is not None:
            code = coded.type.categories.index(known) if known in coded.type.categories else -1
            return truth(column(coded.values == code, coded.missing))
    x, y = unified([x, y])
    same = x.values == y.values
    if x.type == types.TEXT:
        same = same & (x.parts[LOW] == y.parts[LOW])
    return truth(column(same, _missing(x, y)))


def _literal(x: Column) -> Any:
    """The value of a public constant that could be a category."""
    if not isinstance(x.values, np.generic) or x.missing is not None:
        return None
    if x.type.name == CATEGORIES:
        return x.type.categories[int(x.values.item())]
    return x.values.item() if x.type.is_number else None


def _of_numbers(ufunc: np.ufunc, operands: Sequence[Column], valid: Any) -> Column:
    is_whole = ufunc in _WHOLE and all(x.type in (INTEGER, BOOLEAN) for x in operands)
    values = [x.values if is_whole else x.numbers for x in operands]
    varying = [at for at, x in enumerate(values) if np.ndim(x)]
    if ufunc in _PRODUCTS and len(varying) > (ufunc is np.multiply):
        # A product that overflowed in a row that does not count would spoil all the others.
        values[varying[0]] = blank(valid, values[varying[0]])
    if is_whole:
        return column(ufunc(*values), _missing(*operands), bounds=_bounds(ufunc, operands))
    result = column(ufunc(*values))
    is_complete = ufunc in _EXACT + _EXTREMES and all(x.missing is None for x in operands)
    return replace(result, may_be_nan=result.type == REAL and not is_complete)


def _bounds(ufunc: np.ufunc, operands: Sequence[Column]) -> tuple[int, int] | None:
    """Known bounds let a column be grouped without a sort."""
    known = [x.bounds for x in operands if x.bounds]
    if ufunc is np.remainder and (divisor := operands[1].bounds) and divisor[0] > 0:
        return 0, divisor[1] - 1
    if len(known) < 2 or ufunc is np.remainder or (ufunc is np.floor_divide and known[1][0] < 1):
        return None
    corners = [int(ufunc(*np.array(ends, object)[:, None])[0]) for ends in product(*known)]
    return min(corners), max(corners)


def _of_times(ufunc: np.ufunc, operands: Sequence[Column], valid: Any) -> Column:
    if ufunc in _EXTREMES:
        operands = unified(operands)
    kinds = "".join(map(_kind, operands))
    result = _RESULTS.get((ufunc, kinds))
    if result is None:
        raise TypeError(f"it does not take {' and '.join(str(x.type) for x in operands)}")
    is_fine = any(x.type in (types.TIMESTAMP, types.DURATION, REAL) for x in operands)
    is_fine = is_fine or (result == "s" and ufunc in (np.divide, np.floor_divide))
    counts = [_counted(x, is_fine) for x in operands]
    found = _of_numbers(ufunc, counts, valid)
    if result == "n":
        return found
    return time_from(found, (MOMENTS if result == "m" else SPANS)[is_fine])


def time_from(x: Column, type: types.Type) -> Column:
    """From a number of the type's units."""
    if x.type != REAL:
        return replace(x, type=type)
    missing = x.missing
    whole = np.rint(x.values if missing is None else blank(~missing, x.values)).astype(int)
    return column(whole, missing, type).after(x)


def in_microseconds(x: Column) -> Column:
    return _counted(x, True)


def _counted(x: Column, is_fine: bool) -> Column:
    if x.type not in MOMENTS + SPANS:
        return x
    if is_fine and x.type in (types.DATE, types.DAYS):
        return column(x.values * DAY, x.missing).after(x)
    return converted(replace(x, type=INTEGER), INTEGER)


def _kind(x: Column) -> str:
    return (
        "m" if x.type in MOMENTS else "s" if x.type in SPANS else "n" if x.type.is_number else "?"
    )


_RESULTS: dict[tuple[np.ufunc, str], str] = {
    (ufunc, case[:-2]): case[-1]
    for ufunc, cases in {
        np.add: "ms>m sm>m ss>s",
        np.subtract: "mm>s ms>m ss>s",
        np.multiply: "sn>s ns>s",
        np.divide: "ss>n sn>s",
        np.floor_divide: "ss>n sn>s",
        np.remainder: "ss>s",
        np.negative: "s>s",
        np.absolute: "s>s",
        np.minimum: "mm>m ss>s",
        np.maximum: "mm>m ss>s",
    }.items()
    for case in cases.split()
}
"""What a function gives for its operands: a moment, a span or a number."""
