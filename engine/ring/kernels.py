"""The checked door to the kernels of ring arithmetic, and the checks that all doors to C use.

cffi hands C any buffer, whatever its type and length, and the kernels trust what they get. So each
function here checks its operands' dtypes and sizes, makes them contiguous, and allocates the result
itself. Alignment needs no check, because the kernels declare every word unaligned.

The kernels keep nothing between calls and release the GIL, so threads may call them freely.
While a tape is recorded, the same doors note their calls in place of making them.
"""

from collections.abc import Callable
from math import prod
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from engine.ring import traced
from engine.ring._native import ffi, lib
from engine.ring.recorder import RECORDER
from engine.ring.traced import Traced

Array = NDArray[Any]
Shape = tuple[int, ...]

BYTE = np.dtype(np.uint8)
WORD = np.dtype(np.uint64)
WIDE = np.dtype("V16")  # opaque to numpy, which can still move, index and reshape it
WIDEST = np.dtype("V32")
REAL = np.dtype(np.float64)

MAX_WIDTH = 256
CARRIERS = {
    width: next(dtype for dtype in (BYTE, WORD, WIDE, WIDEST) if width <= 8 * dtype.itemsize)
    for width in range(1, MAX_WIDTH + 1)
}
_WORDS = frozenset((WORD, WIDE, WIDEST))

_path: int = lib.hr_best_path()

# Looked up once, because every call needs them for every operand.
_BYTES = ffi.typeof("char[]")
_from_buffer = ffi.from_buffer


def current_path() -> int:
    """The fastest that this processor can run, as kernels.h numbers them."""
    return _path


def native() -> Any:
    """The kernels, or their recorder. A door that goes to `lib` itself has no place on a tape."""
    return RECORDER.get() or lib


def carrier(width: int) -> np.dtype[Any]:
    """The dtype whose items hold elements of Z_2^width."""
    try:
        return CARRIERS[width]
    except KeyError:
        raise ValueError(f"a ring's width is 1 to {MAX_WIDTH} bits, not {width}") from None


def word_for(width: int) -> np.dtype[Any]:
    """The carrier, for the kernels that have no word narrower than 64 bits."""
    return WORD if carrier(width) is BYTE else carrier(width)


def word_bytes(dtype: np.dtype[Any]) -> int:
    if dtype not in _WORDS:
        raise ValueError(f"this kernel takes 64-, 128- or 256-bit words, not {dtype}")
    return dtype.itemsize


def sized(name: str, dtype: np.dtype[Any]) -> Any:
    """The kernel of this name for words of this type."""
    return getattr(native(), f"{name}{8 * word_bytes(dtype)}")


def checked_input(array: Array, dtype: np.dtype[Any], shape: Shape) -> Any:
    if array.dtype != dtype or array.shape != shape:
        raise ValueError(f"expected {dtype} of shape {shape}, not {array.dtype} of {array.shape}")
    if isinstance(array, Traced):
        return array.contiguous().pointer()
    return _from_buffer(_BYTES, np.ascontiguousarray(array))


def new_output(dtype: np.dtype[Any], shape: Shape) -> tuple[Array, Any]:
    if RECORDER.get():
        result: Any = traced.empty(dtype, shape)
        return result, result.pointer(writes=True)
    array = np.empty(shape, dtype)
    return array, _from_buffer(_BYTES, array)


def in_place(array: Array) -> Any:
    if not array.flags.carray:
        raise ValueError("only contiguous, writable arrays can change in place")
    return _from_buffer(_BYTES, array)


def checked_target(array: Array, dtype: np.dtype[Any], shape: Shape) -> Any:
    if array.dtype != dtype or array.shape != shape:
        raise ValueError(f"expected {dtype} of shape {shape}, not {array.dtype} of {array.shape}")
    return in_place(array)


def _wide_type(x: Array) -> np.dtype[Any]:
    """The only one that x can have, which `checked_input` then demands."""
    return WIDEST if x.itemsize == 32 else WIDE


def _broadcast_input(array: Array, dtype: np.dtype[Any], shape: Shape) -> tuple[Any, int]:
    if array.shape == shape:
        return checked_input(array, dtype, shape), 1
    if array.size == 1:
        return checked_input(array, dtype, array.shape), 0
    spread, _ = new_output(array.dtype, shape)
    spread[...] = array
    return checked_input(spread, dtype, shape), 1


def _wide_operator(name: str) -> Callable[[Array, Array], Array]:
    def apply(a: Array, b: Array) -> Array:
        dtype, shape = _wide_type(a), a.shape or b.shape
        if b.shape not in (shape, ()):
            shape = np.broadcast_shapes(shape, b.shape)
        left, left_step = _broadcast_input(a, dtype, shape)
        right, right_step = _broadcast_input(b, dtype, shape)
        result, out = new_output(dtype, shape)
        sized(name, dtype)(_path, out, left, left_step, right, right_step, result.size)
        return result

    return apply


add_wide = _wide_operator("hr_add")
subtract_wide = _wide_operator("hr_subtract")
multiply_wide = _wide_operator("hr_multiply")


def shift_wide(x: Array, left: int, right: int, signed: bool = False) -> Array:
    """(x << left) >> right on 128- or 256-bit words."""
    dtype = _wide_type(x)
    bits = 8 * dtype.itemsize
    if not (0 <= left < bits and 0 <= right < bits):
        raise ValueError(f"cannot shift a {bits}-bit word by {left} and {right}")
    result, out = new_output(dtype, x.shape)
    source = checked_input(x, dtype, x.shape)
    sized("hr_shift", dtype)(_path, out, source, left, right, signed, x.size)
    return result


def recarry(x: Array, dtype: np.dtype[Any]) -> Array:
    """Drop high bytes, or extend with zeros, or with the sign of a signed integer."""
    if dtype not in (BYTE, *_WORDS) or x.dtype not in (BYTE, *_WORDS, np.int8, np.int64):
        raise ValueError(f"cannot carry {x.dtype} in {dtype}")
    source = checked_input(x, x.dtype, x.shape)
    result, out = new_output(dtype, x.shape)
    native().hr_recarry(_path, out, dtype.itemsize, source, x.itemsize, x.dtype.kind == "i", x.size)
    return result


def sum_axis(x: Array, axis: int) -> Array:
    kernel = sized("hr_sum_axis", x.dtype)
    axis = np.lib.array_utils.normalize_axis_index(axis, x.ndim)
    outer, inner = x.shape[:axis], x.shape[axis + 1 :]
    result, out = new_output(x.dtype, outer + inner)
    kernel(_path, out, checked_input(x, x.dtype, x.shape), prod(outer), x.shape[axis], prod(inner))
    return result


def running_sums(x: Array, axis: int) -> Array:
    kernel = sized("hr_running_sums", x.dtype)
    axis = np.lib.array_utils.normalize_axis_index(axis, x.ndim)
    sizes = prod(x.shape[:axis]), x.shape[axis], prod(x.shape[axis + 1 :])
    result, out = new_output(x.dtype, x.shape)
    kernel(out, checked_input(x, x.dtype, x.shape), *sizes)
    return result


def _check_row(row_bytes: int, bits: int) -> None:
    if not 0 < bits <= 8 * row_bytes:
        raise ValueError(f"a {row_bytes}-byte row has no {bits} bits to pack")


def pack_rows(data: Array, row_bytes: int, bits: int) -> Array:
    """The low `bits` of every `row_bytes` bytes, end to end. No copy if that is all of them."""
    flat = data.ravel().view(BYTE)
    if bits == 8 * row_bytes:
        return flat
    _check_row(row_bytes, bits)
    count = flat.size // row_bytes
    result, out = new_output(BYTE, ((count * bits + 7) // 8,))
    native().hr_pack_rows(
        out, checked_input(flat, BYTE, (count * row_bytes,)), count, row_bytes, bits
    )
    return result


def packed_bytes(buffer: Any, bits: int) -> Array:
    """A buffer as bytes, once it is known to be just long enough for `bits`."""
    packed: Any = buffer if isinstance(buffer, Traced) else np.frombuffer(buffer, BYTE)
    if packed.size != (bits + 7) // 8:
        raise ValueError(f"expected {(bits + 7) // 8} packed bytes, not {packed.size}")
    return cast(Array, packed)


def unpack_rows(buffer: Any, count: int, row_bytes: int, bits: int) -> Array:
    """Undo `pack_rows`: flat bytes, with garbage in each row above its `bits`."""
    packed = packed_bytes(buffer, count * bits)
    if bits == 8 * row_bytes:
        return packed
    _check_row(row_bytes, bits)
    result, out = new_output(BYTE, (count * row_bytes,))
    native().hr_unpack_rows(out, checked_input(packed, BYTE, packed.shape), count, row_bytes, bits)
    return result


def pack_bits(bits: Array) -> Array:
    """The low bit of each byte, eight to a byte along the last axis."""
    *rows, count = bits.shape
    source = checked_input(bits, BYTE, bits.shape)
    result, out = new_output(BYTE, (*rows, (count + 7) // 8))
    native().hr_pack_bits(out, source, prod(rows), count)
    return result


def unpack_bits(packed: Array, count: int) -> Array:
    rows = packed.shape[:-1]
    source = checked_input(packed, BYTE, (*rows, (count + 7) // 8))
    result, out = new_output(BYTE, (*rows, count))
    native().hr_unpack_bits(out, source, prod(rows), count)
    return result


def aes_ctr(key: bytes, array: Array, counter: int) -> bool:
    """Fill an array with the key stream. False, on a path without AES instructions."""
    if len(key) != 16:
        raise ValueError(f"a seed has 16 bytes, or 32 with its start, not {len(key)}")
    if not 0 <= counter < 1 << 128:
        raise ValueError("a block's number is from 0 to 2^128 - 1")
    out = _from_buffer(_BYTES, array, True)  # which refuses what is not contiguous and writable
    return bool(lib.hr_aes_ctr(_path, out, len(out), key, *divmod(counter, 1 << 64)))
