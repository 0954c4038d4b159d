"""The stand-in for a secret array. It has a shape and a dtype, and records what is done to it.

numpy hands every call that involves a tracer to `__array_ufunc__` or `__array_function__`, and
those look up a rule in engine.library.functions.

The graph's values never change, but numpy's arrays do. So a tracer is a handle, and `x += y`
points it at a new value, which every name for x then sees. Views are harder. A write through a
slice is passed on to its base, and a slice is read afresh after a write. Whether a reshape shares
memory depends on a layout that we cannot know, so after a write any other view refuses to be read.
"""

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from engine.graph import dispatch
from engine.graph.dtypes import NUMPY, dtype_of, widest
from engine.graph.ir import DType, Shape, TensorType
from engine.graph.methods import ArrayMethods
from engine.graph.operations import OPERATIONS, result_types
from engine.graph.recording import Recording, TracedValue, current_recording
from engine.graph.source_lines import mistake


@dataclass
class _Memory:
    """What an array and its views would share in numpy."""

    recording: Recording
    writes: int = 0


class Form(NamedTuple):
    """How a value was made, kept where that may be the start of an idiom, as "exp" is."""

    name: str
    argument: TracedValue


class Overriding:
    """What stands for secrets in a way of its own, and so takes every call that it is part of."""


def _in_place(ufunc: np.ufunc) -> Callable[..., Any]:
    def method(self: "Tracer", other: Any) -> Any:
        result = ufunc(self, other)
        if self.is_scalar:
            return result
        if result.type.dtype != self.type.dtype or result.shape != self.shape:
            raise mistake(f"in place, {self!r} cannot hold {result!r}. Write x = x + y for x += y.")
        self.write(result)
        self.form = None if self._slice_of else result.form
        return self

    return method


class Tracer(ArrayMethods):
    def __init__(self, value: TracedValue, *, is_array: bool = False) -> None:
        self.type = value.type
        # Like numpy, most operations give an immutable scalar where there are no axes.
        self.is_scalar = not (is_array or value.type.shape)
        self.is_read_only = False
        self.form: Form | None = None
        self._value = value
        self._memory = _Memory(current_recording())
        self._writes_seen = 0
        self._slice_of: tuple[Tracer, Any] | None = None

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return NUMPY[self.type.dtype]

    def __repr__(self) -> str:
        return f"<secret {self.type.dtype} {self.shape}>"

    def read(self) -> TracedValue:
        """The value that this array holds now."""
        if self._writes_seen == self._memory.writes:
            return self._value
        if self._slice_of is None:
            raise mistake(
                "this array may share memory with one that was since changed in place. "
                "Write x = x + y for x += y, or change a .copy()."
            )
        base, key = self._slice_of
        return base[key].read()

    def write(self, new: "Tracer") -> None:
        """Change this array in place, to another of its type."""
        if self.is_scalar or self.is_read_only:
            raise mistake("a scalar or a broadcast array cannot be changed. Change np.copy(x).")
        if self._memory.recording is not current_recording():
            raise mistake("a loop's body cannot change an array from outside. Make it a carry.")
        if self._slice_of is not None:
            base, key = self._slice_of
            base[key] = new
        else:
            self._value, self.form = new.read(), None
            self._memory.writes += 1
            self._writes_seen = self._memory.writes

    def sort(self, axis: int = -1, *args: Any, **kwargs: Any) -> None:
        with dispatch.blaming("sort"):
            self.write(dispatch.call(np.sort, (self, operator.index(axis), *args), kwargs))

    def view(self, result: "Tracer", key: Any = None) -> "Tracer":
        """`result` as a view of this array: with a key, the slice `self[key]`."""
        view = Tracer(result.read(), is_array=not self.is_scalar)
        view.is_read_only = self.is_read_only or result.is_read_only
        if not self.is_scalar:
            view._memory, view._writes_seen = self._memory, self._memory.writes
            view._slice_of = None if key is None else (self, key)
        return view

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if any(isinstance(x, Overriding) for x in args):
            return NotImplemented
        if method != "__call__":
            raise mistake(
                f"np.{ufunc.__name__}.{method} is not supported on secrets. "
                "Use np.sum, np.max, np.min, np.any, np.all, broadcasting or engine.scan."
            )
        if any(out is args[0] and isinstance(out, np.ndarray) for out in kwargs.get("out", ())):
            raise mistake(
                "a plain array cannot take in a secret, by += or out=. Write total = total + x, "
                "or start from total = 0 or np.zeros_like(x)."
            )
        result = dispatch.call(ufunc, args, kwargs)
        return _detached(result) if ufunc.nout == 1 else tuple(map(_detached, result))

    def __array_function__(
        self, function: Any, types: Sequence[type], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        if any(issubclass(kind, Overriding) for kind in types):
            return NotImplemented
        result = dispatch.call(function, args, kwargs)
        return self.view(result) if dispatch.RULES[function].gives_view else result

    def __getitem__(self, key: Any) -> "Tracer":
        with dispatch.blaming("indexing"):
            result: Tracer = dispatch.RULES[operator.getitem].function(self, key)
        return result

    def __setitem__(self, key: Any, value: Any) -> None:
        with dispatch.blaming("assignment"):
            self.write(dispatch.RULES[operator.setitem].function(self, key, value))

    def __len__(self) -> int:
        if not self.shape:
            raise mistake("a scalar has no length and no elements. Give it an axis with x[None].")
        return self.shape[0]

    def __iter__(self) -> Iterator["Tracer"]:
        return (self[at] for at in range(len(self)))

    __iadd__ = _in_place(np.add)
    __isub__ = _in_place(np.subtract)
    __imul__ = _in_place(np.multiply)
    __itruediv__ = _in_place(np.divide)
    __ifloordiv__ = _in_place(np.floor_divide)
    __imod__ = _in_place(np.remainder)
    __ilshift__ = _in_place(np.left_shift)
    __irshift__ = _in_place(np.right_shift)
    __imatmul__ = _in_place(np.matmul)
    __ipow__ = _in_place(np.power)
    __iand__ = _in_place(np.bitwise_and)
    __ior__ = _in_place(np.bitwise_or)
    __ixor__ = _in_place(np.bitwise_xor)


def fresh(x: Tracer) -> Tracer:
    """The same value in an array of its own, for where numpy gives a copy."""
    return Tracer(x.read())


def _detached(x: Tracer) -> Tracer:
    copy = fresh(x)
    copy.form = x.form
    return copy


def emit(op: str, *operands: Tracer, to: TensorType | None = None, **attrs: Any) -> Tracer:
    """Record an operation that has one result."""
    values = [operand.read() for operand in operands]
    return Tracer(current_recording().add(op, values, attrs, to)[0])


def apply(op: str, *operands: Any, **attrs: Any) -> Any:
    """Like `emit`, but an operation on plain arrays is carried out at once."""
    if holds_secret(operands):
        return emit(op, *operands, **attrs)
    result_types(op, [TensorType(x.shape, operand_dtype(x)) for x in operands], attrs)
    return np.asarray(OPERATIONS[op].evaluate(*operands, **attrs))[()]


def conceal(x: Any) -> Tracer:
    """The same value, which the compiler must hold as shares even if someone knows it."""
    return emit("conceal", lift(x))


def with_width(x: Tracer, unsigned: int) -> Tracer:
    """The same integers, to be taken as unsigned with so many bits, or for 0 as signed."""
    if x.read().unsigned == unsigned:
        return x
    return Tracer(current_recording().add("reshape", [x.read()], {}, x.type, unsigned)[0])


def lift(x: Any, dtype: DType | None = None) -> Tracer:
    """A tracer for a secret, a public value or a list of both, converted to `dtype` if given."""
    if isinstance(x, list | tuple) and holds_secret(x):
        x = np.stack([lift(item, dtype) for item in x])
    if not isinstance(x, Tracer):
        return _constant(x, dtype)
    if dtype is None or dtype == x.type.dtype:
        return x
    node = x.read().node
    if node is not None and node.op == "constant":
        return _constant(node.attrs["value"], dtype)
    if dtype == DType.BOOLEAN:
        return emit("not", emit("equal", x, _constant(0, x.type.dtype)))
    if x.type.dtype == DType.REAL:
        return emit("to_integer", x)
    return emit("cast", x, to=TensorType(x.shape, dtype))


def as_array(x: Any, dtype: DType | None = None) -> Any:
    """Like `lift`, for functions that also work on plain arrays: those stay plain."""
    operand_dtype(x)  # which refuses whatever is no number
    return lift(x, dtype) if holds_secret(x) else np.asarray(x, dtype and NUMPY[dtype])


def promote(*operands: Any, at_least: DType = DType.BOOLEAN) -> list[Tracer]:
    """The operands in the one dtype that numpy would compute in."""
    dtype = widest(at_least, *map(operand_dtype, operands))
    return [lift(operand, dtype) for operand in operands]


def operand_dtype(x: Any) -> DType:
    if isinstance(x, Tracer):
        return x.type.dtype
    if isinstance(x, list | tuple) and holds_secret(x):
        return widest(*map(operand_dtype, x))
    if isinstance(x, np.ma.MaskedArray | np.matrix):
        raise TypeError(f"a {type(x).__name__} has rules of its own. Pass a plain array")
    if type(x) is int:  # It may be too long for numpy, and still fit a real.
        return DType.INTEGER
    dtype = np.asarray(x).dtype
    if dtype.kind not in "biuf":
        found = f"an array of {dtype}" if np.ndim(x) else type(x).__name__
        raise TypeError(f"expected reals, 64-bit integers or booleans, not {found}")
    return dtype_of(dtype)


def holds_secret(x: Any) -> bool:
    return isinstance(x, Tracer) or (isinstance(x, list | tuple) and any(map(holds_secret, x)))


def _constant(x: Any, dtype: DType | None) -> Tracer:
    own_dtype = operand_dtype(x)  # This also refuses whatever is no number.
    dtype = dtype or own_dtype
    given = np.asarray(x)
    if dtype == DType.INTEGER and given.dtype.kind in "ufO":
        number = given.astype(np.float64) if given.dtype.kind == "f" else given
        if not np.all((number >= -(2**63)) & (number < 2**63)):
            raise ValueError("a constant does not fit a 64-bit integer. Compute in reals")
    value = np.array(given, NUMPY[dtype], order="C")
    if dtype == DType.REAL:
        value[np.isnan(value)] = np.nan  # Processors differ in a NaN's bits, and digests must not.
    value.flags.writeable = False
    return emit("constant", value=value)
