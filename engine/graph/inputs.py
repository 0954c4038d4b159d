"""What a plan knows of an input, and the check of real data against that.

The data is its owner's secret, so an error names an element's position and never its value.
"""

import math
import numbers
import operator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from engine.errors import InputError
from engine.graph.dtypes import NUMPY, Array, dtype_of, is_single
from engine.graph.ir import DType, Shape, TensorType
from engine.graph.type_rules import MAX_RANK, check_shape
from engine.graph.unsigned import width_of

SHARED = "shared"
PUBLIC = "public"

Range = tuple[tuple[float, float], ...]


def is_party_name(name: object) -> bool:
    return (
        isinstance(name, str)
        and name.isprintable()
        and name == name.strip()
        and name not in ("", SHARED, PUBLIC, "dealer")
    )


@dataclass(frozen=True, init=False)
class Input:
    """An argument of a plan: who holds it, and what everyone may know about it.

    `owner` is a party's name, `SHARED` for a secret kept from an earlier run, or `PUBLIC`.
    `dtype` is real, integer or boolean, under that name or as a Python or numpy type. A real
    is float64 unless that type is float32 or narrower, which sets `single`.
    `range` is one (low, high) pair, or one for each column of the last axis. Both ends are
    allowed values, and an infinite end sets no limit. With `missing`, a real input may hold NaN.
    """

    owner: str
    shape: Shape
    dtype: DType
    range: Range | None
    missing: bool
    single: bool
    is_weight: bool = field(compare=False)
    """Of a model, so it may be tiny. Tracing notes that in `Program.weights`."""
    unsigned: int = field(compare=False, repr=False)
    """The bits of an unsigned dtype. Only tracing needs them, for `~`."""

    def __init__(
        self,
        owner: str,
        shape: Any,
        dtype: Any = float,
        range: Any = None,
        missing: bool = False,
        *,
        single: bool = False,
        is_weight: bool = False,
        unsigned: int = 0,
    ) -> None:
        if not isinstance(owner, str) or not (owner in (SHARED, PUBLIC) or is_party_name(owner)):
            raise InputError(f"An input's owner is a party, SHARED or PUBLIC, not {owner!r}.")
        try:
            given = dtype
            shape, dtype, single = _shape(shape), dtype_of(dtype), is_single(dtype) or single
            range = None if range is None else _range(range, shape, dtype)
        except ValueError as error:
            raise InputError(f"An input of {owner}: {error}.") from None
        if not isinstance(missing, bool | np.bool_):
            raise InputError(f"An input of {owner}: missing is True or False, not {missing!r}.")
        if missing and dtype != DType.REAL:
            raise InputError(f"An input of {owner}: only a real input can have missing values.")
        vars(self).update(
            owner=str(owner), shape=shape, dtype=dtype, range=range, is_weight=is_weight
        )
        vars(self).update(missing=bool(missing), single=bool(single) and dtype is DType.REAL)
        vars(self).update(unsigned=width_of(given) or unsigned * (dtype is DType.INTEGER))

    @property
    def dtype_name(self) -> str:
        return "float32" if self.single else self.dtype.value

    @property
    def type(self) -> TensorType:
        return TensorType(self.shape, self.dtype)

    def accept(self, value: Any, name: str) -> Array:
        """A private float64, int64 or bool copy of `value`, or an InputError that says why not."""
        return self.checked(value, name).copy()

    def checked(self, value: Any, name: str) -> Array:
        """Like `accept`, but the result may be the caller's own array."""
        array = numeric_array(value, name, exact=self.dtype != DType.REAL)
        if array.shape != self.shape:
            raise InputError(
                f"Input {name} has shape {array.shape}, not the declared {self.shape}."
            )
        with np.errstate(all="ignore"):
            if array.dtype.kind in "fO":
                if not self.missing:
                    advice = " Fill it in, or declare the input real with missing=True"
                    _refuse(array != array, name, f"is NaN.{advice}")
                largest = np.finfo(np.float64).max.item()
                _refuse((array > largest) | (array < -largest), name, "is infinite")
            if self.dtype == DType.BOOLEAN and array.dtype != bool:
                _refuse((array != 0) & (array != 1), name, "is neither 0 nor 1, as booleans are")
            if self.dtype == DType.INTEGER and array.dtype.kind in "ufO":
                _refuse(array % 1 != 0, name, "is not whole, and the input is declared integer")
                _refuse((array < -(2**63)) | (array >= 2**63), name, "does not fit 64 bits")
        accepted = np.asarray(array, NUMPY[self.dtype], order="C")
        self._check_range(accepted, name)
        return accepted

    def _check_range(self, array: Array, name: str) -> None:
        if self.range is None:
            return
        if self.dtype == DType.BOOLEAN:
            array = array.astype(np.int64)
        outside = np.zeros(self.shape, bool)
        for column, (low, high) in enumerate(self.range):
            if self.dtype != DType.REAL:  # Against a float, numpy would round a large integer.
                low = math.ceil(low) if math.isfinite(low) else low
                high = math.floor(high) if math.isfinite(high) else high
            key: Any = (..., column) if len(self.range) > 1 else ...
            outside[key] = (array[key] < low) | (array[key] > high)
        if outside.any():
            low, high = self.range[np.argwhere(outside)[0][-1] if len(self.range) > 1 else 0]
            _refuse(outside, name, f"is outside the declared range [{low}, {high}]")


def _shape(given: Any) -> Shape:
    try:
        lengths = list(given) if np.iterable(given) else [given]
        if any(isinstance(length, bool) for length in lengths) or isinstance(given, str | bytes):
            raise TypeError
        shape = tuple(int(operator.index(length)) for length in lengths)
    except TypeError:
        raise ValueError("a shape is a tuple of whole numbers, such as (10, 3) or ()") from None
    check_shape(shape)
    return shape


def _range(given: Any, shape: Shape, dtype: DType) -> Range:
    table = np.array(given, dtype=object)
    if table.ndim not in (1, 2) or table.shape[-1] != 2 or not table.size:
        raise ValueError("a range is a pair (low, high), or one such pair for each column")
    pairs = tuple((_bound(low), _bound(high)) for low, high in table.reshape(-1, 2))
    if len(pairs) != 1 and shape[-1:] != (len(pairs),):
        raise ValueError(f"{len(pairs)} ranges do not match the last axis of shape {shape}")
    for low, high in pairs:
        is_empty = low > high or low == math.inf or high == -math.inf
        if is_empty or (dtype != DType.REAL and math.isfinite(low) and math.ceil(low) > high):
            raise ValueError(f"the range [{low}, {high}] holds no {dtype} value")
    return pairs


def _bound(given: Any) -> float:
    if isinstance(given, numbers.Integral | np.bool_):
        if abs(int(given)) >= 2**1023:
            raise ValueError("an end of the range is too large. Use infinity for no limit")
        return int(given)
    if not isinstance(given, numbers.Real) or math.isnan(given):
        raise ValueError(f"the ends of a range are numbers, not {given!r}")
    return float(given)


def numeric_array(value: Any, name: str, exact: bool) -> Array:
    """An array of numpy's or Python's numbers. With `exact`, no integer has been rounded."""
    if is_masked(value):
        raise InputError(f"Input {name} is a masked array. Use .filled() to say what it holds.")
    try:
        array = np.asarray(value)
    except InputError as error:
        raise InputError(f"Input {name}: {error}") from None
    except (ValueError, TypeError):
        array = None  # Raised out here, the error cannot carry numpy's, which may quote the data.
    if array is None:
        raise InputError(f"Input {name} is no array: its rows must all have the same length.")
    if array.dtype.kind == "c":
        raise InputError(f"Input {name} is complex. Pass its real and imaginary parts apart.")
    if exact and array.dtype.kind == "f" and isinstance(value, list | tuple):
        array = np.array(value, dtype=object)
    if array.dtype == object:
        items = [x.item() if isinstance(x, np.generic) else x for x in array.flat]
        strangers = [not isinstance(item, int | float) for item in items]
        _refuse(np.reshape(strangers, array.shape), name, "is not a number")
        return np.array(items, dtype=object).reshape(array.shape)
    if array.dtype.kind not in "biuf":
        found = "text" if array.dtype.kind in "UST" else array.dtype.name
        raise InputError(f"Input {name} must hold numbers, not {found}.")
    if array.dtype.kind == "f":
        return array.astype(np.promote_types(array.dtype, np.float64), copy=False)
    return array


def dtype_holding(array: Array) -> DType:
    """For a `numeric_array`, which may hold Python's own numbers."""
    if array.dtype != object:
        return dtype_of(array.dtype)
    return DType.INTEGER if all(isinstance(item, int) for item in array.flat) else DType.REAL


def holds_single(value: Any) -> bool:
    """For what `numeric_array` accepts, and widens."""
    return is_single(np.asarray(value).dtype)


def with_weak_scalars(values: list[Any]) -> list[Any]:
    """As in numpy, a Python float takes the dtype of the float32 arrays that it comes with."""
    dtypes = [getattr(x, "dtype", None) for x in values]
    reals = [dtype for dtype in dtypes if isinstance(dtype, np.dtype) and dtype.kind == "f"]
    if not (reals and all(map(is_single, reals))):
        return values
    with np.errstate(over="ignore"):
        return [np.float32(x) if type(x) is float else x for x in values]


def is_masked(value: Any, depth: int = 0) -> bool:
    if isinstance(value, list | tuple) and depth < MAX_RANK:
        return any(is_masked(x, depth + 1) for x in value if not isinstance(x, int | float))
    return isinstance(value, np.ma.MaskedArray)


def _refuse(faulty: Any, name: str, problem: str) -> None:
    if np.any(faulty):
        first = np.unravel_index(np.argmax(faulty), np.shape(faulty))
        position = f"[{', '.join(map(str, first))}]" if first else ""
        raise InputError(f"Input {name}{position} {problem}.")
