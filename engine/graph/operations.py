"""The graph's few operations: for each, a rule for its types and a rule for its values.

A type rule takes the operands' types and the node's attributes. It returns the result's type, or
raises ValueError. It trusts nothing, because it also vets the nodes of a plan from a file.
An evaluation rule takes arrays and the same attributes, and is the meaning of the operation:
what every protocol must approach. To add an operation, add a line to `OPERATIONS`.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from engine.graph import hashing, matrices, reference, whitening
from engine.graph.causes import CAUSES
from engine.graph.dtypes import NUMPY, Array, dtype_of, widest
from engine.graph.ir import DType, Graph, Node, Shape, TensorType, broadcast_shapes
from engine.ring import windows

MAX_RANK = 32
MAX_ELEMENTS = 2**40
MAX_LOOP_DEPTH = 16

_BOOLEANS = (DType.BOOLEAN,)
_REALS = (DType.REAL,)
_NUMBERS = (DType.INTEGER, DType.REAL)
_ANY = tuple(DType)

Ranges = tuple[tuple[int, int, int], ...]
Watch = Callable[[Node, int, Array], None]


class Family(Enum):
    """How the elements of a result come from those of the operands."""

    IDENTITY = auto()  # No value changes.
    ELEMENTWISE = auto()
    MOVE = auto()  # Those of one operand are rearranged, and perhaps padded.
    REDUCTION = auto()  # over the attribute `axis`
    RANDOM = auto()  # It gives another result each time.
    LOOP = auto()  # over the attribute `body`
    OTHER = auto()


class Operation(NamedTuple):
    infer: Callable[..., TensorType | list[TensorType]]
    evaluate: Callable[..., Any]
    family: Family = Family.OTHER
    # A cast or a reshape has no attribute: both its rules get the result's type, as `to`.
    takes_result_type: bool = False
    # After its keys come columns, each of which gives one of its last results and nothing else.
    carries: bool = False


def family(node: Node) -> Family:
    return OPERATIONS[node.op].family


def carried(node: Node) -> int:
    """How many columns the node carries."""
    if not OPERATIONS[node.op].carries:
        return 0
    return int(len(node.operands) - node.attrs["keys"] - ("entries" in node.attrs))


def result_types(
    op: str, operands: Sequence[TensorType], attrs: Mapping[str, Any], to: TensorType | None = None
) -> tuple[TensorType, ...]:
    """Apply an operation's type rule. `to` is the type asked of a cast, reshape or broadcast."""
    operation = OPERATIONS[op]
    target = {"to": to} if operation.takes_result_type else {}
    inferred = operation.infer(*operands, **attrs, **target)
    results = tuple(inferred) if isinstance(inferred, list) else (inferred,)
    for result in results:
        check_shape(result.shape)
    return _shared(results)


@lru_cache(maxsize=1024)
def _shared(types: tuple[TensorType, ...]) -> tuple[TensorType, ...]:
    """One object for equal types, of which a long program would otherwise hold very many."""
    return types


def check_shape(shape: Shape) -> None:
    elements = 1
    for length in shape[: MAX_RANK + 1]:
        if not _is_count(length):
            raise ValueError(f"shape {shape} needs whole numbers, none negative")
        elements *= length or 1
    if len(shape) > MAX_RANK:
        raise ValueError(f"an array has at most {MAX_RANK} axes")
    if elements > MAX_ELEMENTS:
        raise ValueError(f"shape {shape} has more than 2^40 elements")


def evaluate(graph: Graph, arguments: Sequence[Array], watch: Watch | None = None) -> list[Array]:
    """Run a graph in the clear, in float64, int64 and bool. Results may share memory.

    `watch` is shown each node, with the number and the value of each of its results.
    """
    values = dict(enumerate(arguments))
    count = len(arguments)
    with np.errstate(all="ignore"):
        for node, spent in zip(graph.nodes, graph.spent, strict=True):
            rule = partial(_rule(node), watch=watch) if node.op == "scan" else _rule(node)
            results = rule(*(values[operand] for operand in node.operands))
            for number, result in enumerate(results if isinstance(results, list) else [results]):
                values[count] = np.asarray(result)
                if watch:
                    watch(node, number, values[count])
                count += 1
            for operand in spent:
                del values[operand]
    return [values[result] for result in graph.results]


def rearrangement(node: Node) -> Callable[[Array], Array]:
    """What a move does, for any dtype. The result may be a view, and even a read-only one."""
    return _rule(node)


def require(condition: bool, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _rule(node: Node) -> Callable[..., Any]:
    operation = OPERATIONS[node.op]
    target = {"to": node.results[0]} if operation.takes_result_type else {}
    return partial(operation.evaluate, **node.attrs, **target)


def _is_count(number: object) -> bool:
    return type(number) is int and number >= 0


def _dtype(operands: Sequence[TensorType], allowed: Sequence[DType]) -> DType:
    dtypes = {operand.dtype for operand in operands}
    require(len(dtypes) == 1, "the operands need one dtype")
    if (dtype := dtypes.pop()) not in allowed:
        raise ValueError(f"the operands must be {' or '.join(allowed)}")
    return dtype


def _broadcast(*operands: TensorType) -> Shape:
    shapes = [operand.shape for operand in operands]
    try:
        return broadcast_shapes(*shapes)
    except ValueError:
        raise ValueError(
            f"shapes {' and '.join(map(str, shapes))} do not broadcast together. "
            "Line their axes up with reshape or x[:, None]"
        ) from None


def _around(x: TensorType, axis: int) -> tuple[Shape, Shape]:
    """The axes before and after `axis`."""
    require(_is_count(axis) and axis < len(x.shape), f"shape {x.shape} has no axis {axis!r}")
    return x.shape[:axis], x.shape[axis + 1 :]


def _constant_type(*, value: Array) -> TensorType:
    require(isinstance(value, np.ndarray), "a constant is an array")
    return TensorType(value.shape, dtype_of(value.dtype))


def _cast_type(x: TensorType, /, *, to: TensorType) -> TensorType:
    require(x.dtype != to.dtype == widest(x.dtype, to.dtype), "a cast must widen")
    return TensorType(x.shape, to.dtype)


def _elementwise(
    ufunc: np.ufunc, allowed: Sequence[DType], gives: DType | None = None
) -> Operation:
    def infer(*operands: TensorType) -> TensorType:
        require(len(operands) == ufunc.nin, f"{ufunc.__name__} takes {ufunc.nin} operands")
        dtype = _dtype(operands, allowed)
        return TensorType(_broadcast(*operands), gives or dtype)

    return Operation(infer, ufunc, Family.ELEMENTWISE)


def _where_type(condition: TensorType, x: TensorType, y: TensorType, /) -> TensorType:
    _dtype([condition], _BOOLEANS)
    return TensorType(_broadcast(condition, x, y), _dtype([x, y], _ANY))


def _matmul_type(x: TensorType, y: TensorType, /) -> TensorType:
    require(
        len(x.shape) == len(y.shape) >= 2
        and x.shape[:-2] == y.shape[:-2]
        and x.shape[-1] == y.shape[-2],
        f"shapes {x.shape} and {y.shape} do not multiply as matrices",
    )
    return TensorType((*x.shape[:-1], y.shape[-1]), _dtype([x, y], _NUMBERS))


def _wide_inner_type(x: TensorType, y: TensorType, /) -> TensorType:
    """x @ y.mT."""
    _dtype([x, y], _REALS)
    return _matmul_type(x, y._replace(shape=y.shape[:-2] + y.shape[:-3:-1]))


def _square_type(a: TensorType, /) -> TensorType:
    is_square = len(a.shape) >= 2 and a.shape[-1] == a.shape[-2] and 0 not in a.shape
    require(is_square, f"shape {a.shape} is no square matrix, or batch of them")
    return TensorType(a.shape, _dtype([a], _REALS))


def _determinant_type(a: TensorType, /) -> TensorType:
    return _square_type(a)._replace(shape=a.shape[:-2])


def _solve_type(a: TensorType, b: TensorType, /) -> TensorType:
    """The batch of matrices broadcasts to that of the right sides."""
    fits = len(a.shape) == len(b.shape) and _square_type(a).shape[-1] == b.shape[-2]
    batches = [x._replace(shape=x.shape[:-2]) for x in (a, b)]
    fits = fits and 0 not in b.shape and _broadcast(*batches) == b.shape[:-2]
    require(fits, f"a right side of shape {b.shape} does not fit a matrix of {a.shape}")
    return TensorType(b.shape, _dtype([a, b], _REALS))


def _least_squares_type(a: TensorType, b: TensorType, /) -> list[TensorType]:
    """The solution and the rank."""
    fits = len(a.shape) == len(b.shape) == 2 and a.shape[0] == b.shape[0]
    fits = fits and 0 not in a.shape + b.shape
    require(fits, f"a right side of shape {b.shape} does not fit a matrix of {a.shape}")
    solution = TensorType((a.shape[1], b.shape[1]), _dtype([a, b], _REALS))
    return [solution, TensorType((), DType.INTEGER)]


def _whiten_type(gram: TensorType, /, *, bits: int) -> list[TensorType]:
    """The matrix that whitens, and whether the given one is regular."""
    require(len(gram.shape) == 2, "it takes one matrix")
    require(_is_count(bits) and 0 < bits <= whitening.MOST_BITS, "bits is from 1 to 60")
    return [_square_type(gram), TensorType((), DType.BOOLEAN)]


def _eigh_type(a: TensorType, /) -> list[TensorType]:
    return [_square_type(a)._replace(shape=a.shape[:-1]), a]


def _qr_type(a: TensorType, /, *, complete: bool) -> list[TensorType]:
    require(len(a.shape) >= 2 and 0 not in a.shape, f"shape {a.shape} is no matrix, or batch")
    require(type(complete) is bool, "complete must be true or false")
    *batch, rows, columns = a.shape
    inner, dtype = rows if complete else min(rows, columns), _dtype([a], _REALS)
    return [TensorType((*batch, *shape), dtype) for shape in ((rows, inner), (inner, columns))]


def _svd_type(a: TensorType, /, *, complete: bool) -> list[TensorType]:
    u, _ = _qr_type(a, complete=complete)
    *batch, rows, size = a.shape
    require(rows >= size, f"shape {a.shape} has more columns than rows")
    return [u, a._replace(shape=(*batch, size)), a._replace(shape=(*batch, size, size))]


def _pseudoinverse_type(a: TensorType, /, *, cutoff: float) -> TensorType:
    _svd_type(a, complete=False)
    require(type(cutoff) is float and 0 <= cutoff <= 1, "a cutoff is from 0 to 1")
    return a._replace(shape=a.shape[:-2] + a.shape[:-3:-1])


def _mantissa_type(x: TensorType, /, *, bits: int) -> TensorType:
    """x 2^(bits - exponent(x))."""
    require(_is_count(bits) and bits < 128, "a mantissa has from 0 to 127 whole bits")
    return TensorType(x.shape, _dtype([x], _REALS))


def _ldexp_type(x: TensorType, n: TensorType, /) -> TensorType:
    _dtype([n], (DType.INTEGER,))
    return TensorType(_broadcast(x, n), _dtype([x], _REALS))


def _fault_type(failed: TensorType, x: TensorType, /, *, cause: str) -> TensorType:
    require(type(cause) is str and cause in CAUSES, f"cause must be one of {list(CAUSES)}")
    _dtype([x], _REALS)
    return _where_type(failed, x, x)


def _convolve_type(x: TensorType, w: TensorType, /, **attrs: Any) -> TensorType:
    convolution = reference.convolution_of(x.shape, w.shape, **attrs)
    return TensorType(convolution.shapes[2], _dtype([x, w], _NUMBERS))


def _convolve(x: Array, w: Array, **attrs: Any) -> Array:
    return reference.convolve(x, w, reference.convolution_of(x.shape, w.shape, **attrs))


def _reduction(
    function: Callable[..., Any], allowed: Sequence[DType], gives: DType | None = None
) -> Operation:
    def infer(x: TensorType, /, *, axis: int) -> TensorType:
        before, after = _around(x, axis)
        require(function is np.sum or x.shape[axis] > 0, "an empty axis has no such value")
        dtype = _dtype([x], allowed)
        return TensorType(before + after, gives or dtype)

    return Operation(infer, function, Family.REDUCTION)


def _along_axis(function: Callable[..., Any], allowed: Sequence[DType]) -> Operation:
    def infer(x: TensorType, /, *, axis: int) -> TensorType:
        _around(x, axis)
        return TensorType(x.shape, _dtype([x], allowed))

    return Operation(infer, function)


def _norm_type(
    x: TensorType, /, *, axis: int, count: int, centred: bool, epsilon: float
) -> TensorType:
    """sqrt(sum(x²) / count + epsilon) along the axis, of x minus its mean if `centred`."""
    before, after = _around(x, axis)
    require(x.shape[axis] > 0, "an empty axis has no such value")
    require(_is_count(count) and 0 < count <= MAX_ELEMENTS, "a count is from 1 to 2^40")
    require(type(centred) is bool, "centred must be true or false")
    require(type(epsilon) is float and 0 <= epsilon < math.inf, "epsilon is a number from 0 up")
    return TensorType(before + after, _dtype([x], _REALS))


def _normalise_type(x: TensorType, /, **attrs: Any) -> TensorType:
    """x, centred likewise, divided by its norm."""
    return TensorType(x.shape, _norm_type(x, **attrs).dtype)


def _one_of(attr: str, variants: Mapping[Any, Callable[..., Any]], like: Operation) -> Operation:
    """An operation with the types of another, whose one attribute chooses its meaning."""

    def infer(*operands: TensorType, **attrs: Any) -> Any:
        known = any(attrs == {attr: name} and type(attrs[attr]) is type(name) for name in variants)
        require(known, f"{attr} must be one of {list(variants)}")
        return like.infer(*operands)

    return Operation(
        infer, lambda *operands, **attrs: variants[attrs[attr]](*operands), like.family
    )


def _sort_type(*operands: TensorType, keys: int) -> list[TensorType]:
    require(
        _is_count(keys) and 0 < keys < len(operands), "a sort needs keys, and something to sort"
    )
    shapes = {operand.shape for operand in operands}
    require(len(shapes) == 1 and () not in shapes, "keys and values need one shape, with an axis")
    return list(operands[keys:])


def _sort_rows_type(*operands: TensorType, keys: int) -> list[TensorType]:
    require(all(len(x.shape) == 1 for x in operands), "a table's columns are vectors")
    return _sort_type(*operands, keys=keys)


def _match_type(
    present: TensorType, /, *operands: TensorType, keys: int, entries: int, unique: int
) -> list[TensorType]:
    """See `reference.match`."""
    _dtype([present], _BOOLEANS)
    fits = all(map(_is_count, (keys, entries, unique))) and len(present.shape) == 1
    fits = fits and 0 < keys <= len(operands) and entries <= present.shape[0] and unique <= 2
    require(fits, "a match needs keys, for its entries and then its queries")
    shapes = [present.shape] * keys + [(entries,)] * (len(operands) - keys)
    require([x.shape for x in operands] == shapes, "a match's keys or columns differ in length")
    queries = (present.shape[0] - entries,)
    bits = [TensorType(shape, DType.BOOLEAN) for shape in (queries, (entries,), present.shape)]
    return bits + [x._replace(shape=queries) for x in operands[keys:]]


def _random_type(*, shape: Shape, bits: int, public: bool = False) -> TensorType:
    """No party knows the numbers, or with `public` all do, once the job has begun."""
    require(type(public) is bool, "public must be true or false")
    require(type(shape) is tuple, "a shape is a tuple")
    require(_is_count(bits) and 2 <= bits <= 48, "a random integer has from 2 to 48 bits")
    return TensorType(shape, DType.INTEGER)


def _hash_type(digests: TensorType, salt: TensorType, /) -> TensorType:
    fits = len(digests.shape) == 2 and salt.shape == hashing.salt_shape(digests.shape[1])
    require(fits, f"a salt of shape {salt.shape} does not fit digests of {digests.shape}")
    return TensorType((digests.shape[0], 2), _dtype([digests, salt], (DType.INTEGER,)))


def _shuffle_type(*operands: TensorType) -> list[TensorType]:
    lengths = {operand.shape[:1] for operand in operands}
    require(len(lengths) == 1 and () not in lengths, "the arrays need a first axis, of one length")
    return list(operands)


def _gather_type(table: TensorType, index: TensorType, /) -> TensorType:
    _dtype([index], (DType.INTEGER,))
    fits = (len(table.shape), len(index.shape)) == (3, 2) and table.shape[0] == index.shape[0]
    require(fits, f"indices of shape {index.shape} do not fit a table of {table.shape}")
    require(table.shape[1] > 0, "an empty axis cannot be indexed")
    return TensorType((*index.shape, table.shape[2]), table.dtype)


def _reshape_type(x: TensorType, /, *, to: TensorType) -> TensorType:
    require(math.prod(x.shape) == math.prod(to.shape), f"shape {x.shape} cannot become {to.shape}")
    return TensorType(to.shape, x.dtype)


def _broadcast_type(x: TensorType, /, *, to: TensorType) -> TensorType:
    require(_broadcast(x, to) == to.shape, f"shape {x.shape} does not broadcast to {to.shape}")
    return TensorType(to.shape, x.dtype)


def _transpose_type(x: TensorType, /, *, axes: tuple[int, ...]) -> TensorType:
    require(
        all(map(_is_count, axes)) and sorted(axes) == list(range(len(x.shape))),
        f"axes {axes} are no order of the axes of shape {x.shape}",
    )
    return TensorType(tuple(x.shape[axis] for axis in axes), x.dtype)


def _slice_type(x: TensorType, /, *, ranges: Ranges) -> TensorType:
    require(len(ranges) == len(x.shape), "a slice has one range for each axis")
    for length, (start, count, step) in zip(x.shape, ranges, strict=True):
        require(_is_count(start) and type(step) is int and step != 0, "a range is malformed")
        inside = start < length and 0 <= start + (count - 1) * step < length
        require(inside if count else (start, step) == (0, 1), "a range leaves its axis")
    return TensorType(tuple(count for _, count, _ in ranges), x.dtype)


def _slice(x: Array, *, ranges: Ranges) -> Array:
    # A negative stop would count from the far end.
    ends = ((start, start + count * step, step) for start, count, step in ranges)
    key = [slice(start, stop if stop >= 0 else None, step) for start, stop, step in ends]
    return np.asarray(x)[(*key, ...)]


def _take_type(x: TensorType, /, *, axis: int, indices: Array) -> TensorType:
    before, after = _around(x, axis)
    require(
        isinstance(indices, np.ndarray) and indices.dtype == np.int64 and indices.ndim == 1,
        "indices are a vector of integers",
    )
    require(bool(np.all((indices >= 0) & (indices < x.shape[axis]))), "an index leaves its axis")
    return TensorType((*before, len(indices), *after), x.dtype)


def _windows_type(x: TensorType, /, *, repeat: bool, **sliding: Any) -> TensorType:
    require(type(repeat) is bool, "repeat must be true or false")
    axes = reference.sliding_axes(x.shape, **sliding)
    windows.check_axes(axes)
    return TensorType(windows.windows_shape(x.shape, axes), x.dtype)


def _windows(x: Array, *, repeat: bool, **sliding: Any) -> Array:
    return windows.gather(x, reference.sliding_axes(x.shape, **sliding), repeat)


def _concatenate_type(*parts: TensorType, axis: int) -> TensorType:
    dtype = _dtype(parts, _ANY)
    before, after = _around(parts[0], axis)
    for part in parts:
        require(
            len(part.shape) == len(parts[0].shape) and _around(part, axis) == (before, after),
            f"shapes {parts[0].shape} and {part.shape} must match on every axis but {axis}",
        )
    return TensorType((*before, sum(part.shape[axis] for part in parts), *after), dtype)


def _scan_type(
    *operands: TensorType, body: Graph, length: int, carries: int, sliced: int
) -> list[TensorType]:
    require(isinstance(body, Graph), "a loop's body is a graph")
    require(all(map(_is_count, (length, carries, sliced))), "a loop's counts are whole numbers")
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


def _scan(
    *operands: Array, body: Graph, length: int, carries: int, sliced: int, watch: Watch | None
) -> list[Array]:
    carry = list(operands[:carries])
    xs, captured = operands[carries : carries + sliced], operands[carries + sliced :]
    types = body.types()
    ys = [
        np.empty((length, *types[y].shape), NUMPY[types[y].dtype]) for y in body.results[carries:]
    ]
    for step in range(length):
        results = evaluate(body, [*carry, *(x[step, ...] for x in xs), *captured], watch)
        carry = results[:carries]
        for stacked, y in zip(ys, results[carries:], strict=True):
            stacked[step] = y
    return carry + ys


def _factor_type(x: TensorType, /, terms: int) -> TensorType:
    """See `compiler.faults`."""
    if x.dtype is not DType.REAL or type(terms) is not int or terms < 1:
        raise ValueError("it takes reals, and a number of terms from 1 up")
    return x


_move = partial(Operation, family=Family.MOVE)

OPERATIONS: Mapping[str, Operation] = {
    "constant": Operation(_constant_type, lambda value: value),
    "cast": Operation(_cast_type, lambda x, to: x.astype(NUMPY[to.dtype]), Family.IDENTITY, True),
    "conceal": Operation(lambda x, /: x, lambda x: x, Family.IDENTITY),
    "detach": Operation(lambda x, /: x, lambda x: x, Family.IDENTITY),
    "exact": Operation(lambda x, /: x, lambda x: x, Family.IDENTITY),  # See `compiler.ties`.
    "tolerance": Operation(lambda x, /: x, lambda x: x, Family.IDENTITY),
    "finite": Operation(lambda x, /: x, lambda x: x, Family.IDENTITY),  # See `compiler.faults`.
    "factor": Operation(_factor_type, lambda x, terms: x, Family.IDENTITY),
    "wide": Operation(lambda x, /: x, lambda x: x, Family.IDENTITY),  # See `graph.precision`.
    "add": _elementwise(np.add, _NUMBERS),
    "subtract": _elementwise(np.subtract, _NUMBERS),
    "multiply": _elementwise(np.multiply, _NUMBERS),
    "negative": _elementwise(np.negative, _NUMBERS),
    "divide": _elementwise(np.divide, _REALS),
    "maximum": _elementwise(np.maximum, _NUMBERS),
    "minimum": _elementwise(np.minimum, _NUMBERS),
    "less": _elementwise(np.less, _NUMBERS, DType.BOOLEAN),
    "less_equal": _elementwise(np.less_equal, _NUMBERS, DType.BOOLEAN),
    "equal": _elementwise(np.equal, _NUMBERS, DType.BOOLEAN),
    "isnan": _elementwise(np.isnan, _REALS, DType.BOOLEAN),
    "and": _elementwise(np.logical_and, _BOOLEANS),
    "or": _elementwise(np.logical_or, _BOOLEANS),
    "xor": _elementwise(np.logical_xor, _BOOLEANS),
    "not": _elementwise(np.logical_not, _BOOLEANS),
    "where": Operation(_where_type, np.where, Family.ELEMENTWISE),
    "matmul": Operation(_matmul_type, np.matmul),
    "wide_inner": Operation(_wide_inner_type, lambda x, y: x @ y.mT),
    "solve": Operation(_solve_type, matrices.solve),
    "inverse": Operation(_square_type, matrices.inverse),
    "eigh": Operation(_eigh_type, matrices.eigh),
    "svd": Operation(_svd_type, matrices.svd),
    "qr": Operation(_qr_type, matrices.qr),
    "pseudoinverse": Operation(_pseudoinverse_type, matrices.pseudoinverse),
    "cholesky": Operation(_square_type, matrices.cholesky),
    "whiten": Operation(_whiten_type, whitening.whiten),
    "determinant": Operation(_determinant_type, np.linalg.det),
    "log_determinant": Operation(lambda a, /: [_determinant_type(a)] * 2, matrices.slogdet),
    "least_squares": Operation(_least_squares_type, matrices.least_squares),
    "product": _reduction(np.prod, _REALS),
    "running_product": _along_axis(np.cumprod, _REALS),
    "exponent": _elementwise(np.exp, _REALS, DType.INTEGER)._replace(evaluate=reference.exponent),
    "mantissa": Operation(
        _mantissa_type, lambda x, bits: np.ldexp(np.frexp(x)[0], bits), Family.ELEMENTWISE
    ),
    "ldexp": Operation(_ldexp_type, np.ldexp, Family.ELEMENTWISE),
    "fault": Operation(
        _fault_type, lambda failed, x, cause: np.where(failed, np.nan, x), Family.ELEMENTWISE
    ),
    "convolve": Operation(_convolve_type, _convolve),
    "sum": _reduction(np.sum, _NUMBERS),
    "mean": _reduction(np.mean, _REALS),
    "max": _reduction(np.max, _ANY),
    "min": _reduction(np.min, _ANY),
    "argmax": _reduction(np.argmax, _NUMBERS, DType.INTEGER),
    "argmin": _reduction(np.argmin, _NUMBERS, DType.INTEGER),
    "cumsum": _along_axis(np.cumsum, _NUMBERS),
    "softmax": _along_axis(reference.softmax, _REALS),
    "logsumexp": _reduction(reference.logsumexp, _REALS),
    "norm": Operation(_norm_type, reference.norm, Family.REDUCTION),
    "normalise": Operation(_normalise_type, reference.normalise),
    "exp": _elementwise(np.exp, _REALS),
    "log": _elementwise(np.log, _REALS),
    "sqrt": _elementwise(np.sqrt, _REALS),
    "sin": _elementwise(np.sin, _REALS),
    "cos": _elementwise(np.cos, _REALS),
    "tanh": _elementwise(np.tanh, _REALS),
    "exp2": _elementwise(np.exp2, _REALS),
    "log2": _elementwise(np.log2, _REALS),
    "log10": _elementwise(np.log10, _REALS),
    "cbrt": _elementwise(np.cbrt, _REALS),
    "hypot": _elementwise(np.hypot, _REALS),
    "tan": _elementwise(np.tan, _REALS),
    "arctan2": _elementwise(np.arctan2, _REALS),
    "arccosh": _elementwise(np.arccosh, _REALS),
    "radians": _elementwise(np.radians, _REALS),
    "degrees": _elementwise(np.degrees, _REALS),
    "power": _elementwise(np.power, _REALS)._replace(evaluate=reference.power),
    "sigmoid": _elementwise(np.exp, _REALS)._replace(evaluate=reference.sigmoid),
    "erfc": _elementwise(np.exp, _REALS)._replace(evaluate=reference.erfc),
    "gelu": _one_of("approximated", reference.GELUS, _elementwise(np.exp, _REALS)),
    "round": _one_of("mode", reference.ROUNDINGS, _elementwise(np.rint, _REALS)),
    "to_integer": _elementwise(np.trunc, _REALS, DType.INTEGER)._replace(
        evaluate=lambda x: x.astype(np.int64)
    ),
    "floor_divide": _elementwise(np.floor_divide, _NUMBERS),
    "remainder": _elementwise(np.remainder, _NUMBERS),
    "bitwise": _one_of("gate", reference.GATES, _elementwise(np.bitwise_and, (DType.INTEGER,))),
    "sort": Operation(_sort_type, reference.sort),
    "sort_rows": Operation(_sort_rows_type, reference.sort, carries=True),
    "match": Operation(_match_type, reference.match, carries=True),
    "random": Operation(_random_type, reference.draw, Family.RANDOM),
    "hash": Operation(_hash_type, hashing.shorten),
    "shuffle": Operation(_shuffle_type, reference.shuffle, Family.RANDOM),
    "gather": Operation(_gather_type, reference.gather),
    "reshape": _move(
        _reshape_type, lambda x, to: np.asarray(x).reshape(to.shape), takes_result_type=True
    ),
    "broadcast": _move(
        _broadcast_type, lambda x, to: np.broadcast_to(x, to.shape), takes_result_type=True
    ),
    "transpose": _move(_transpose_type, lambda x, axes: np.asarray(x).transpose(axes)),
    "slice": _move(_slice_type, _slice),
    "take": _move(_take_type, lambda x, axis, indices: np.take(x, indices, axis)),
    "windows": _move(_windows_type, _windows),
    "concatenate": Operation(_concatenate_type, lambda *parts, axis: np.concatenate(parts, axis)),
    "scan": Operation(_scan_type, _scan, Family.LOOP),
}
