"""An array without values, on which numpy code records kernel calls.

It has the part of numpy's interface that ring arrays and bit planes use. Whatever else is asked of
it raises `Untraceable`, so a tape cannot depend on a value. A real array is a constant.

numpy itself works out the views, on a stand-in that is never written.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from engine.ring._native import lib
from engine.ring.recorder import RECORDER, Buffer, Pointer, Recorder, Untraceable

Shape = tuple[int, ...]

_OPERATORS = {
    np.add: lib.HR_ADD,
    np.subtract: lib.HR_SUBTRACT,
    np.multiply: lib.HR_MULTIPLY,
    np.bitwise_and: lib.HR_AND,
    np.bitwise_xor: lib.HR_XOR,
    np.left_shift: lib.HR_LEFT,
    np.right_shift: lib.HR_RIGHT,
}
_INTEGERS = frozenset(map(np.dtype, (np.uint8, np.int8, np.uint64, np.int64)))
_FACTS = frozenset(["flags", "itemsize", "nbytes", "ndim", "size", "strides"])


class Traced(NDArrayOperatorsMixin):
    __slots__ = ("_origin", "_view", "buffer", "dtype", "shape")

    def __init__(self, buffer: Buffer, view: NDArray[Any], origin: NDArray[Any]) -> None:
        self.buffer, self._view, self._origin = buffer, view, origin
        self.dtype, self.shape = view.dtype, view.shape

    def __getattr__(self, name: str) -> Any:
        if name in _FACTS:
            return getattr(self._view, name)
        if name in ("T", "mT"):
            return self._like(getattr(self._view, name))
        raise Untraceable(f"a traced array has no {name}")

    def __len__(self) -> int:
        return len(self._view)

    def __bool__(self) -> bool:
        raise Untraceable("a traced array has no values")

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise Untraceable("a traced array has no values")

    def pointer(self, writes: bool = False) -> Pointer:
        view, origin = self._view, self._origin
        is_whole = view is origin or (view.nbytes == origin.nbytes and view.flags.c_contiguous)
        return Pointer(self.buffer, 0 if is_whole else _address(view) - _address(origin), writes)

    # Views.

    def _like(self, view: NDArray[Any]) -> Any:
        return Traced(self.buffer, view, self._origin) if view.size else view.copy()

    def _is_view(self, array: Any) -> bool:
        return isinstance(array, np.ndarray) and (
            not array.size or np.may_share_memory(array, self._origin)
        )

    def view(self, dtype: Any) -> Any:
        return self._like(self._view.view(dtype))

    def swapaxes(self, first: int, second: int) -> Any:
        return self._like(self._view.swapaxes(first, second))

    def reshape(self, *shape: Any) -> Any:
        view = self._view.reshape(*shape)
        return self._like(view) if self._is_view(view) else self.copy().reshape(*shape)

    def ravel(self) -> Any:
        return self.contiguous().reshape(-1)

    def __getitem__(self, key: Any) -> Any:
        key = key if isinstance(key, tuple) else (key,)
        keeps_rows = bool(key) and isinstance(key[-1], slice) and key[-1] == slice(None)
        if not any(each is Ellipsis for each in key):
            key = (*key, Ellipsis)  # Or numpy would read a single element.
        return self.moved(lambda x: x[key], keeps_rows)

    def moved(self, move: Callable[[NDArray[Any]], Any], keeps_rows: bool = False) -> Any:
        """For a function that moves or repeats elements, or whole rows if it `keeps_rows`."""
        if self._is_view(view := move(self._view)):
            return self._like(view)
        source, result = self.contiguous(), empty(self.dtype, np.shape(view))
        shape = (*self.shape[:-1], 1) if keeps_rows else self.shape
        row_bytes = self.nbytes // prod(shape)
        places = np.asarray(move(np.arange(1, prod(shape) + 1).reshape(shape)))
        if not places.all():
            raise Untraceable("a move brought in an element of its own")
        offsets = (places.ravel() - 1) * row_bytes
        _recorder().hr_gather(
            result.pointer(True), source.pointer(), offsets, places.size, row_bytes
        )
        return result

    # Copies.

    def copy(self) -> Traced:
        result = empty(self.dtype, self.shape)
        result[...] = self
        return result

    def contiguous(self) -> Traced:
        return self if self.flags.c_contiguous else self.copy()

    def __setitem__(self, key: Any, source: Any) -> None:
        if (target := self if key is Ellipsis else self[key]).size:
            if getattr(source, "dtype", None) != self.dtype:
                raise Untraceable("a copy keeps its dtype")
            axes = _axes(target, source, source)
            pointers = target.pointer(True), _pointer(source)
            _recorder().hr_copy(self.itemsize, *pointers, axes, len(axes))

    def astype(self, dtype: Any) -> Traced:
        if not {self.dtype, np.dtype(dtype)} <= _INTEGERS:
            raise Untraceable(f"no kernel turns {self.dtype} into {dtype}")
        recorder, source, result = _recorder(), self.contiguous(), empty(dtype, self.shape)
        sides = result.pointer(True), result.itemsize, source.pointer(), self.itemsize
        recorder.hr_recarry(recorder.path, *sides, self.dtype.kind == "i", self.size)
        return result

    # Arithmetic.

    def sum(self, axis: int, dtype: Any) -> Any:
        return _reduce(np.add, self.astype(dtype), axis)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        if method == "reduce" and ufunc is np.bitwise_xor and list(options) == ["axis"]:
            return _reduce(ufunc, self, options["axis"])
        if method != "__call__" or options or self.dtype not in _INTEGERS:
            raise Untraceable(f"no kernel does this {ufunc.__name__}")
        if ufunc is np.negative:
            return _operate(np.subtract, np.zeros((), self.dtype), self)
        if ufunc is np.invert:
            return _operate(np.bitwise_xor, self, np.asarray(~np.zeros((), self.dtype)))
        if ufunc not in _OPERATORS:
            raise Untraceable(f"no kernel does {ufunc.__name__}")
        return _operate(
            ufunc, *(np.array(x, self.dtype) if type(x) is int else x for x in operands)
        )

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        if function is np.concatenate:
            return _concatenate(*arguments, **options)
        if function is np.ravel and len(arguments) == 1 and not options:
            return self.ravel()
        raise Untraceable(f"no kernel does {function.__name__}")


def empty(dtype: Any, shape: Shape, buffer: Buffer | None = None) -> Traced:
    stand_in = np.empty(shape, dtype)
    return Traced(buffer or Buffer(stand_in.nbytes), stand_in, stand_in)


def put(array: Any, buffer: Buffer, offset: int) -> None:
    """Have an array's bytes be at this place. If it can, the array is computed there."""
    own = array.buffer if isinstance(array, Traced) else None
    is_free = own is not None and own.home is None and own.slot is None
    if not (own and is_free and own.nbytes == array.nbytes and array.flags.c_contiguous):
        copy = empty(array.dtype, array.shape)
        copy[...], own = array, copy.buffer
    own.home, own.offset = buffer, offset


def in_python(
    function: Callable[..., NDArray[Any]], operands: Sequence[Any], dtype: Any, shape: Shape
) -> Any:
    """`function(*operands)`, whose result has this type. A tape leaves C to call it."""
    if not any(isinstance(x, Traced) for x in operands):
        return function(*operands)
    result = empty(dtype, shape)
    traced = [x.copy() for x in operands if isinstance(x, Traced)]
    constants = [None if isinstance(x, Traced) else x for x in operands]
    types = [(x.shape, x.dtype) for x in (result, *traced)]

    def call(*memory: memoryview) -> None:
        out, *arrays = (np.ndarray(*each, view) for each, view in zip(types, memory, strict=True))
        value = function(*[arrays.pop(0) if x is None else x for x in constants])
        if (value.shape, value.dtype) != types[0]:
            raise RuntimeError(f"a step gives {value.dtype} of shape {value.shape}, not {types[0]}")
        out[...] = value

    _recorder().note(call, result.pointer(True), *(x.pointer() for x in traced))
    return result


def _recorder() -> Recorder:
    recorder = RECORDER.get()
    if recorder is None:
        raise Untraceable("a traced array has outlived its tape")
    return recorder


def _address(array: NDArray[Any]) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


def _pointer(array: Any) -> Any:
    """A constant goes as itself, which keeps it alive."""
    return array.pointer() if isinstance(array, Traced) else np.asarray(array)


def _axes(*arrays: Any) -> list[tuple[int, ...]]:
    """For each axis of the first array, its length and every array's stride, with as few axes
    as will do. The others are broadcast."""
    shape, axes = arrays[0].shape, list[tuple[int, ...]]()
    if all(x.shape == shape and x.flags.c_contiguous for x in arrays):
        return [(prod(shape), *[arrays[0].itemsize] * len(arrays))]
    columns = []
    for array in arrays:
        if array.shape not in (shape, ()) and np.broadcast_shapes(shape, array.shape) != shape:
            raise ValueError(f"cannot broadcast {array.shape} to {shape}")
        strides = [stride * (n > 1) for n, stride in zip(array.shape, array.strides, strict=True)]
        columns.append([0] * (len(shape) - len(strides)) + strides)
    for length, *strides in zip(shape, *columns, strict=True):
        if axes and list(axes[-1][1:]) == [length * stride for stride in strides]:
            axes[-1] = (axes[-1][0] * length, *strides)
        elif length > 1:
            axes.append((length, *strides))
    return axes or [(1, 0, 0, 0)]


def _operate(ufunc: Any, a: Any, b: Any) -> Any:
    operation = _OPERATORS[ufunc]
    if getattr(a, "dtype", None) != getattr(b, "dtype", None):
        raise Untraceable("no kernel mixes dtypes")
    if operation in (lib.HR_LEFT, lib.HR_RIGHT):
        if isinstance(b, Traced) or not np.all((b >= 0) & (b < 8 * b.itemsize)):
            raise Untraceable("a shift is by a constant, within the word")
        if operation == lib.HR_RIGHT and a.dtype.kind == "i":
            operation = lib.HR_SIGNED_RIGHT
    result = empty(
        a.dtype, a.shape if a.shape == b.shape else np.broadcast_shapes(a.shape, b.shape)
    )
    if result.size:
        recorder, axes = _recorder(), _axes(result, a, b)
        pointers = result.pointer(True), _pointer(a), _pointer(b)
        recorder.hr_operate(recorder.path, operation, a.itemsize, *pointers, axes, len(axes))
    return result


def _reduce(ufunc: Any, x: Traced, axis: int | None) -> Any:
    rows = x.ravel() if axis is None else x.moved(lambda each: np.moveaxis(each, axis, 0))
    odd = []
    while len(rows) > 1:
        half = len(rows) // 2
        odd += [rows[-1]] * (len(rows) % 2)
        rows = ufunc(rows[:half], rows[half : 2 * half])
    total = rows[0] if len(rows) else np.zeros(rows.shape[1:], x.dtype)
    for row in odd:
        total = ufunc(total, row)
    return total


def _concatenate(arrays: Sequence[Any], axis: int = 0) -> Traced:
    axis = np.lib.array_utils.normalize_axis_index(axis, arrays[0].ndim)
    if len({(x.dtype, x.shape[:axis], x.shape[axis + 1 :]) for x in arrays}) > 1:
        raise Untraceable("only arrays of one dtype and cross-section are joined")
    before, after = arrays[0].shape[:axis], arrays[0].shape[axis + 1 :]
    result = empty(arrays[0].dtype, (*before, sum(x.shape[axis] for x in arrays), *after))
    start = 0
    for x in arrays:
        key = (*[slice(None)] * axis, slice(start, start + x.shape[axis]))
        start += x.shape[axis]
        if x.size and prod(before) == 1:
            put(x, result.buffer, result[key].pointer().offset)
        else:
            result[key] = x
    return result
