"""The shapes and dtypes of each operation's results.

A type rule takes the operands' types and the node's attributes. It returns the result's type, or
raises ValueError. It trusts nothing, because it also vets the nodes of a plan from a file.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from engine.graph import hashing, reference, whitening
from engine.graph.causes import CAUSES
from engine.graph.dtypes import Array, dtype_of, widest
from engine.graph.ir import DType, Graph, Shape, TensorType, broadcast_shapes
from engine.ring import windows

MAX_RANK = 32
MAX_ELEMENTS = 2**40

BOOLEANS = (DType.BOOLEAN,)
REALS = (DType.REAL,)
NUMBERS = (DType.INTEGER, DType.REAL)
ANY = tuple(DType)

Ranges = tuple[tuple[int, int, int], ...]


def check_shape(shape: Shape) -> None:
    elements = 1
    for length in shape[: MAX_RANK + 1]:
        if not is_count(length):
            raise ValueError(f"shape {shape} needs whole numbers, none negative")
        elements *= length or 1
    if len(shape) > MAX_RANK:
        raise ValueError(f"an array has at most {MAX_RANK} axes")
    if elements > MAX_ELEMENTS:
        raise ValueError(f"shape {shape} has more than 2^40 elements")


def require(condition: bool, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def is_count(number: object) -> bool:
    return type(number) is int and number >= 0


def common_dtype(operands: Sequence[TensorType], allowed: Sequence[DType]) -> DType:
    dtypes = {operand.dtype for operand in operands}
    require(len(dtypes) == 1, "the operands need one dtype")
    if (dtype := dtypes.pop()) not in allowed:
        raise ValueError(f"the operands must be {' or '.join(allowed)}")
    return dtype


def common_shape(*operands: TensorType) -> Shape:
    shapes = [operand.shape for operand in operands]
    try:
        return broadcast_shapes(*shapes)
    except ValueError:
        raise ValueError(
            f"shapes {' and '.join(map(str, shapes))} do not broadcast together. "
            "Line their axes up with reshape or x[:, None]"
        ) from None


def around(x: TensorType, axis: int) -> tuple[Shape, Shape]:
    """The axes before and after `axis`."""
    require(is_count(axis) and axis < len(x.shape), f"shape {x.shape} has no axis {axis!r}")
    return x.shape[:axis], x.shape[axis + 1 :]


def constant_type(*, value: Array) -> TensorType:
    require(isinstance(value, np.ndarray), "a constant is an array")
    return TensorType(value.shape, dtype_of(value.dtype))


def cast_type(x: TensorType, /, *, to: TensorType) -> TensorType:
    require(x.dtype != to.dtype == widest(x.dtype, to.dtype), "a cast must widen")
    return TensorType(x.shape, to.dtype)


def where_type(condition: TensorType, x: TensorType, y: TensorType, /) -> TensorType:
    common_dtype([condition], BOOLEANS)
    return TensorType(common_shape(condition, x, y), common_dtype([x, y], ANY))


def matmul_type(x: TensorType, y: TensorType, /) -> TensorType:
    require(
        len(x.shape) == len(y.shape) >= 2
        and x.shape[:-2] == y.shape[:-2]
        and x.shape[-1] == y.shape[-2],
        f"shapes {x.shape} and {y.shape} do not multiply as matrices",
    )
    return TensorType((*x.shape[:-1], y.shape[-1]), common_dtype([x, y], NUMBERS))


def wide_inner_type(x: TensorType, y: TensorType, /) -> TensorType:
    """x @ y.mT."""
    common_dtype([x, y], REALS)
    return matmul_type(x, y._replace(shape=y.shape[:-2] + y.shape[:-3:-1]))


def square_type(a: TensorType, /) -> TensorType:
    is_square = len(a.shape) >= 2 and a.shape[-1] == a.shape[-2] and 0 not in a.shape
    require(is_square, f"shape {a.shape} is no square matrix, or batch of them")
    return TensorType(a.shape, common_dtype([a], REALS))


def determinant_type(a: TensorType, /) -> TensorType:
    return square_type(a)._replace(shape=a.shape[:-2])


def solve_type(a: TensorType, b: TensorType, /) -> TensorType:
    """The batch of matrices broadcasts to that of the right sides."""
    fits = len(a.shape) == len(b.shape) and square_type(a).shape[-1] == b.shape[-2]
    batches = [x._replace(shape=x.shape[:-2]) for x in (a, b)]
    fits = fits and 0 not in b.shape and common_shape(*batches) == b.shape[:-2]
    require(fits, f"a right side of shape {b.shape} does not fit a matrix of {a.shape}")
    return TensorType(b.shape, common_dtype([a, b], REALS))


def least_squares_type(a: TensorType, b: TensorType, /) -> list[TensorType]:
    """The solution and the rank."""
    fits = len(a.shape) == len(b.shape) == 2 and a.shape[0] == b.shape[0]
    fits = fits and 0 not in a.shape + b.shape
    require(fits, f"a right side of shape {b.shape} does not fit a matrix of {a.shape}")
    solution = TensorType((a.shape[1], b.shape[1]), common_dtype([a, b], REALS))
    return [solution, TensorType((), DType.INTEGER)]


def whiten_type(gram: TensorType, /, *, bits: int) -> list[TensorType]:
    """The matrix that whitens, and whether the given one is regular."""
    require(len(gram.shape) == 2, "it takes one matrix")
    require(is_count(bits) and 0 < bits <= whitening.MOST_BITS, "bits is from 1 to 60")
    return [square_type(gram), TensorType((), DType.BOOLEAN)]


def eigh_type(a: TensorType, /) -> list[TensorType]:
    return [square_type(a)._replace(shape=a.shape[:-1]), a]


def qr_type(a: TensorType, /, *, complete: bool) -> list[TensorType]:
    require(len(a.shape) >= 2 and 0 not in a.shape, f"shape {a.shape} is no matrix, or batch")
    require(type(complete) is bool, "complete must be true or false")
    *batch, rows, columns = a.shape
    inner, dtype = rows if complete else min(rows, columns), common_dtype([a], REALS)
    return [TensorType((*batch, *shape), dtype) for shape in ((rows, inner), (inner, columns))]


def svd_type(a: TensorType, /, *, complete: bool) -> list[TensorType]:
    u, _ = qr_type(a, complete=complete)
    *batch, rows, size = a.shape
    require(rows >= size, f"shape {a.shape} has more columns than rows")
    return [u, a._replace(shape=(*batch, size)), a._replace(shape=(*batch, size, size))]


def pseudoinverse_type(a: TensorType, /, *, cutoff: float) -> TensorType:
    svd_type(a, complete=False)
    require(type(cutoff) is float and 0 <= cutoff <= 1, "a cutoff is from 0 to 1")
    return a._replace(shape=a.shape[:-2] + a.shape[:-3:-1])


def mantissa_type(x: TensorType, /, *, bits: int) -> TensorType:
    """x 2^(bits - exponent(x))."""
    require(is_count(bits) and bits < 128, "a mantissa has from 0 to 127 whole bits")
    return TensorType(x.shape, common_dtype([x], REALS))


def ldexp_type(x: TensorType, n: TensorType, /) -> TensorType:
    common_dtype([n], (DType.INTEGER,))
    return TensorType(common_shape(x, n), common_dtype([x], REALS))


def fault_type(failed: TensorType, x: TensorType, /, *, cause: str) -> TensorType:
    require(type(cause) is str and cause in CAUSES, f"cause must be one of {list(CAUSES)}")
    common_dtype([x], REALS)
    return where_type(failed, x, x)


def convolve_type(x: TensorType, w: TensorType, /, **attrs: Any) -> TensorType:
    convolution = reference.convolution_of(x.shape, w.shape, **attrs)
    return TensorType(convolution.shapes[2], common_dtype([x, w], NUMBERS))


def norm_type(
    x: TensorType, /, *, axis: int, count: int, centred: bool, epsilon: float
) -> TensorType:
    """sqrt(sum(x²) / count + epsilon) along the axis, of x minus its mean if `centred`."""
    before, after = around(x, axis)
    require(x.shape[axis] > 0, "an empty axis has no such value")
    require(is_count(count) and 0 < count <= MAX_ELEMENTS, "a count is from 1 to 2^40")
    require(type(centred) is bool, "centred must be true or false")
    require(type(epsilon) is float and 0 <= epsilon < math.inf, "epsilon is a number from 0 up")
    return TensorType(before + after, common_dtype([x], REALS))


def normalise_type(x: TensorType, /, **attrs: Any) -> TensorType:
    """x, centred likewise, divided by its norm."""
    return TensorType(x.shape, norm_type(x, **attrs).dtype)


def sort_type(*operands: TensorType, keys: int) -> list[TensorType]:
    require(is_count(keys) and 0 < keys < len(operands), "a sort needs keys, and something to sort")
    shapes = {operand.shape for operand in operands}
    require(len(shapes) == 1 and () not in shapes, "keys and values need one shape, with an axis")
    return list(operands[keys:])


def sort_rows_type(*operands: TensorType, keys: int) -> list[TensorType]:
    require(all(len(x.shape) == 1 for x in operands), "a table's columns are vectors")
    return sort_type(*operands, keys=keys)


def match_type(
    present: TensorType, /, *operands: TensorType, keys: int, entries: int, unique: int
) -> list[TensorType]:
    """See `reference.match`."""
    common_dtype([present], BOOLEANS)
    fits = all(map(is_count, (keys, entries, unique))) and len(present.shape) == 1
    fits = fits and 0 < keys <= len(operands) and entries <= present.shape[0] and unique <= 2
    require(fits, "a match needs keys, for its entries and then its queries")
    shapes = [present.shape] * keys + [(entries,)] * (len(operands) - keys)
    require([x.shape for x in operands] == shapes, "a match's keys or columns differ in length")
    queries = (present.shape[0] - entries,)
    bits = [TensorType(shape, DType.BOOLEAN) for shape in (queries, (entries,), present.shape)]
    return bits + [x._replace(shape=queries) for x in operands[keys:]]


def random_type(*, shape: Shape, bits: int, public: bool = False) -> TensorType:
    """No party knows the numbers, or with `public` all do, once the job has begun."""
    require(type(public) is bool, "public must be true or false")
    require(type(shape) is tuple, "a shape is a tuple")
    require(is_count(bits) and 2 <= bits <= 48, "a random integer has from 2 to 48 bits")
    return TensorType(shape, DType.INTEGER)


def hash_type(digests: TensorType, salt: TensorType, /) -> TensorType:
    fits = len(digests.shape) == 2 and salt.shape == hashing.salt_shape(digests.shape[1])
    require(fits, f"a salt of shape {salt.shape} does not fit digests of {digests.shape}")
    return TensorType((digests.shape[0], 2), common_dtype([digests, salt], (DType.INTEGER,)))


def shuffle_type(*operands: TensorType) -> list[TensorType]:
    lengths = {operand.shape[:1] for operand in operands}
    require(len(lengths) == 1 and () not in lengths, "the arrays need a first axis, of one length")
    return list(operands)


def gather_type(table: TensorType, index: TensorType, /) -> TensorType:
    common_dtype([index], (DType.INTEGER,))
    fits = (len(table.shape), len(index.shape)) == (3, 2) and table.shape[0] == index.shape[0]
    require(fits, f"indices of shape {index.shape} do not fit a table of {table.shape}")
    require(table.shape[1] > 0, "an empty axis cannot be indexed")
    return TensorType((*index.shape, table.shape[2]), table.dtype)


def reshape_type(x: TensorType, /, *, to: TensorType) -> TensorType:
    require(math.prod(x.shape) == math.prod(to.shape), f"shape {x.shape} cannot become {to.shape}")
    return TensorType(to.shape, x.dtype)


def broadcast_type(x: TensorType, /, *, to: TensorType) -> TensorType:
    require(common_shape(x, to) == to.shape, f"shape {x.shape} does not broadcast to {to.shape}")
    return TensorType(to.shape, x.dtype)


def transpose_type(x: TensorType, /, *, axes: tuple[int, ...]) -> TensorType:
    require(
        all(map(is_count, axes)) and sorted(axes) == list(range(len(x.shape))),
        f"axes {axes} are no order of the axes of shape {x.shape}",
    )
    return TensorType(tuple(x.shape[axis] for axis in axes), x.dtype)


def slice_type(x: TensorType, /, *, ranges: Ranges) -> TensorType:
    require(len(ranges) == len(x.shape), "a slice has one range for each axis")
    for length, (start, count, step) in zip(x.shape, ranges, strict=True):
        require(is_count(start) and type(step) is int and step != 0, "a range is malformed")
        inside = start < length and 0 <= start + (count - 1) * step < length
        require(inside if count else (start, step) == (0, 1), "a range leaves its axis")
    return TensorType(tuple(count for _, count, _ in ranges), x.dtype)


def take_type(x: TensorType, /, *, axis: int, indices: Array) -> TensorType:
    before, after = around(x, axis)
    require(
        isinstance(indices, np.ndarray) and indices.dtype == np.int64 and indices.ndim == 1,
        "indices are a vector of integers",
    )
    require(bool(np.all((indices >= 0) & (indices < x.shape[axis]))), "an index leaves its axis")
    return TensorType((*before, len(indices), *after), x.dtype)


def windows_type(x: TensorType, /, *, repeat: bool, **sliding: Any) -> TensorType:
    require(type(repeat) is bool, "repeat must be true or false")
    axes = reference.sliding_axes(x.shape, **sliding)
    windows.check_axes(axes)
    return TensorType(windows.windows_shape(x.shape, axes), x.dtype)


def concatenate_type(*parts: TensorType, axis: int) -> TensorType:
    dtype = common_dtype(parts, ANY)
    before, after = around(parts[0], axis)
    for part in parts:
        require(
            len(part.shape) == len(parts[0].shape) and around(part, axis) == (before, after),
            f"shapes {parts[0].shape} and {part.shape} must match on every axis but {axis}",
        )
    return TensorType((*before, sum(part.shape[axis] for part in parts), *after), dtype)


def scan_type(
    *operands: TensorType, body: Graph, length: int, carries: int, sliced: int
) -> list[TensorType]:
    require(isinstance(body, Graph), "a loop's body is a graph")
    require(all(map(is_count, (length, carries, sliced))), "a loop's counts are whole numbers")
    require(length <= MAX_ELEMENTS, "a loop has at most 2^40 steps")
    require(carries + sliced <= len(body.parameters), "a loop's body has too few parameters")
    expected = list(body.parameters)
    for at in range(carries, carries + sliced):
        expected[at] = TensorType((length, *expected[at].shape), expected[at].dtype)
    require(list(operands) == expected, "a loop's operands must match its body's parameters")
    types = body.types()
    results = [types[result] for result in body.results]
    require(results[:carries] == expected[:carries], "a loop's carries must keep their types")
    return results[:carries] + [TensorType((length, *y.shape), y.dtype) for y in results[carries:]]


def factor_type(x: TensorType, /, terms: int) -> TensorType:
    """See `compiler.faults`."""
    require(is_count(terms) and terms > 0, "terms is a whole number from 1 up")
    return TensorType(x.shape, common_dtype([x], REALS))
