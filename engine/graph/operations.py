"""The graph's few operations: for each, a rule for its types and a rule for its values.

The first is from `type_rules`. The second takes arrays and the node's attributes, and is the
meaning of the operation: what every protocol must approach. To add an operation, add a line to
`OPERATIONS`.
"""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from engine.graph import hashing, matrices, reference, type_rules, whitening
from engine.graph.dtypes import NUMPY, Array
from engine.graph.ir import DType, Graph, Node, TensorType
from engine.graph.type_rules import (
    ANY,
    BOOLEANS,
    NUMBERS,
    REALS,
    Ranges,
    around,
    check_shape,
    common_dtype,
    common_shape,
    require,
)
from engine.ring import windows

MAX_LOOP_DEPTH = 16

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


def _rule(node: Node) -> Callable[..., Any]:
    operation = OPERATIONS[node.op]
    target = {"to": node.results[0]} if operation.takes_result_type else {}
    return partial(operation.evaluate, **node.attrs, **target)


def _elementwise(
    ufunc: np.ufunc, allowed: Sequence[DType], gives: DType | None = None
) -> Operation:
    def infer(*operands: TensorType) -> TensorType:
        require(len(operands) == ufunc.nin, f"{ufunc.__name__} takes {ufunc.nin} operands")
        dtype = common_dtype(operands, allowed)
        return TensorType(common_shape(*operands), gives or dtype)

    return Operation(infer, ufunc, Family.ELEMENTWISE)


def _convolve(x: Array, w: Array, **attrs: Any) -> Array:
    return reference.convolve(x, w, reference.convolution_of(x.shape, w.shape, **attrs))


def _reduction(
    function: Callable[..., Any], allowed: Sequence[DType], gives: DType | None = None
) -> Operation:
    def infer(x: TensorType, /, *, axis: int) -> TensorType:
        before, after = around(x, axis)
        require(function is np.sum or x.shape[axis] > 0, "an empty axis has no such value")
        dtype = common_dtype([x], allowed)
        return TensorType(before + after, gives or dtype)

    return Operation(infer, function, Family.REDUCTION)


def _along_axis(function: Callable[..., Any], allowed: Sequence[DType]) -> Operation:
    def infer(x: TensorType, /, *, axis: int) -> TensorType:
        around(x, axis)
        return TensorType(x.shape, common_dtype([x], allowed))

    return Operation(infer, function)


def _one_of(attr: str, variants: Mapping[Any, Callable[..., Any]], like: Operation) -> Operation:
    """An operation with the types of another, whose one attribute chooses its meaning."""

    def infer(*operands: TensorType, **attrs: Any) -> Any:
        known = any(attrs == {attr: name} and type(attrs[attr]) is type(name) for name in variants)
        require(known, f"{attr} must be one of {list(variants)}")
        return like.infer(*operands)

    return Operation(
        infer, lambda *operands, **attrs: variants[attrs[attr]](*operands), like.family
    )


def _slice(x: Array, *, ranges: Ranges) -> Array:
    # A negative stop would count from the far end.
    ends = ((start, start + count * step, step) for start, count, step in ranges)
    key = [slice(start, stop if stop >= 0 else None, step) for start, stop, step in ends]
    return np.asarray(x)[(*key, ...)]


def _windows(x: Array, *, repeat: bool, **sliding: Any) -> Array:
    return windows.gather(x, reference.sliding_axes(x.shape, **sliding), repeat)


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


_move = partial(Operation, family=Family.MOVE)

OPERATIONS: Mapping[str, Operation] = {
    "constant": Operation(type_rules.constant_type, lambda value: value),
    "cast": Operation(
        type_rules.cast_type, lambda x, to: x.astype(NUMPY[to.dtype]), Family.IDENTITY, True
    ),
    "conceal": Operation(lambda x, /: x, lambda x: x, Family.IDENTITY),
    "detach": Operation(lambda x, /: x, lambda x: x, Family.IDENTITY),
    "exact": Operation(lambda x, /: x, lambda x: x, Family.IDENTITY),  # See `compiler.ties`.
    "tolerance": Operation(lambda x, /: x, lambda x: x, Family.IDENTITY),
    "finite": Operation(lambda x, /: x, lambda x: x, Family.IDENTITY),  # See `compiler.faults`.
    "factor": Operation(type_rules.factor_type, lambda x, terms: x, Family.IDENTITY),
    "wide": Operation(lambda x, /: x, lambda x: x, Family.IDENTITY),  # See `graph.precision`.
    "add": _elementwise(np.add, NUMBERS),
    "subtract": _elementwise(np.subtract, NUMBERS),
    "multiply": _elementwise(np.multiply, NUMBERS),
    "negative": _elementwise(np.negative, NUMBERS),
    "divide": _elementwise(np.divide, REALS),
    "maximum": _elementwise(np.maximum, NUMBERS),
    "minimum": _elementwise(np.minimum, NUMBERS),
    "less": _elementwise(np.less, NUMBERS, DType.BOOLEAN),
    "less_equal": _elementwise(np.less_equal, NUMBERS, DType.BOOLEAN),
    "equal": _elementwise(np.equal, NUMBERS, DType.BOOLEAN),
    "isnan": _elementwise(np.isnan, REALS, DType.BOOLEAN),
    "and": _elementwise(np.logical_and, BOOLEANS),
    "or": _elementwise(np.logical_or, BOOLEANS),
    "xor": _elementwise(np.logical_xor, BOOLEANS),
    "not": _elementwise(np.logical_not, BOOLEANS),
    "where": Operation(type_rules.where_type, np.where, Family.ELEMENTWISE),
    "matmul": Operation(type_rules.matmul_type, np.matmul),
    "wide_inner": Operation(type_rules.wide_inner_type, lambda x, y: x @ y.mT),
    "solve": Operation(type_rules.solve_type, matrices.solve),
    "inverse": Operation(type_rules.square_type, matrices.inverse),
    "eigh": Operation(type_rules.eigh_type, matrices.eigh),
    "svd": Operation(type_rules.svd_type, matrices.svd),
    "qr": Operation(type_rules.qr_type, matrices.qr),
    "pseudoinverse": Operation(type_rules.pseudoinverse_type, matrices.pseudoinverse),
    "cholesky": Operation(type_rules.square_type, matrices.cholesky),
    "whiten": Operation(type_rules.whiten_type, whitening.whiten),
    "determinant": Operation(type_rules.determinant_type, np.linalg.det),
    "log_determinant": Operation(
        lambda a, /: [type_rules.determinant_type(a)] * 2, matrices.slogdet
    ),
    "least_squares": Operation(type_rules.least_squares_type, matrices.least_squares),
    "product": _reduction(np.prod, REALS),
    "running_product": _along_axis(np.cumprod, REALS),
    "exponent": _elementwise(np.exp, REALS, DType.INTEGER)._replace(evaluate=reference.exponent),
    "mantissa": Operation(
        type_rules.mantissa_type, lambda x, bits: np.ldexp(np.frexp(x)[0], bits), Family.ELEMENTWISE
    ),
    "ldexp": Operation(type_rules.ldexp_type, np.ldexp, Family.ELEMENTWISE),
    "fault": Operation(
        type_rules.fault_type,
        lambda failed, x, cause: np.where(failed, np.nan, x),
        Family.ELEMENTWISE,
    ),
    "convolve": Operation(type_rules.convolve_type, _convolve),
    "sum": _reduction(np.sum, NUMBERS),
    "mean": _reduction(np.mean, REALS),
    "max": _reduction(np.max, ANY),
    "min": _reduction(np.min, ANY),
    "argmax": _reduction(np.argmax, NUMBERS, DType.INTEGER),
    "argmin": _reduction(np.argmin, NUMBERS, DType.INTEGER),
    "cumsum": _along_axis(np.cumsum, NUMBERS),
    "softmax": _along_axis(reference.softmax, REALS),
    "logsumexp": _reduction(reference.logsumexp, REALS),
    "norm": Operation(type_rules.norm_type, reference.norm, Family.REDUCTION),
    "normalise": Operation(type_rules.normalise_type, reference.normalise),
    "exp": _elementwise(np.exp, REALS),
    "log": _elementwise(np.log, REALS),
    "sqrt": _elementwise(np.sqrt, REALS),
    "sin": _elementwise(np.sin, REALS),
    "cos": _elementwise(np.cos, REALS),
    "tanh": _elementwise(np.tanh, REALS),
    "exp2": _elementwise(np.exp2, REALS),
    "log2": _elementwise(np.log2, REALS),
    "log10": _elementwise(np.log10, REALS),
    "cbrt": _elementwise(np.cbrt, REALS),
    "hypot": _elementwise(np.hypot, REALS),
    "tan": _elementwise(np.tan, REALS),
    "arctan2": _elementwise(np.arctan2, REALS),
    "arccosh": _elementwise(np.arccosh, REALS),
    "radians": _elementwise(np.radians, REALS),
    "degrees": _elementwise(np.degrees, REALS),
    "power": _elementwise(np.power, REALS)._replace(evaluate=reference.power),
    "sigmoid": _elementwise(np.exp, REALS)._replace(evaluate=reference.sigmoid),
    "erfc": _elementwise(np.exp, REALS)._replace(evaluate=reference.erfc),
    "gelu": _one_of("approximated", reference.GELUS, _elementwise(np.exp, REALS)),
    "round": _one_of("mode", reference.ROUNDINGS, _elementwise(np.rint, REALS)),
    "to_integer": _elementwise(np.trunc, REALS, DType.INTEGER)._replace(
        evaluate=lambda x: x.astype(np.int64)
    ),
    "floor_divide": _elementwise(np.floor_divide, NUMBERS),
    "remainder": _elementwise(np.remainder, NUMBERS),
    "bitwise": _one_of("gate", reference.GATES, _elementwise(np.bitwise_and, (DType.INTEGER,))),
    "sort": Operation(type_rules.sort_type, reference.sort),
    "sort_rows": Operation(type_rules.sort_rows_type, reference.sort, carries=True),
    "match": Operation(type_rules.match_type, reference.match, carries=True),
    "random": Operation(type_rules.random_type, reference.draw, Family.RANDOM),
    "hash": Operation(type_rules.hash_type, hashing.shorten),
    "shuffle": Operation(type_rules.shuffle_type, reference.shuffle, Family.RANDOM),
    "gather": Operation(type_rules.gather_type, reference.gather),
    "reshape": _move(
        type_rules.reshape_type,
        lambda x, to: np.asarray(x).reshape(to.shape),
        takes_result_type=True,
    ),
    "broadcast": _move(
        type_rules.broadcast_type,
        lambda x, to: np.broadcast_to(x, to.shape),
        takes_result_type=True,
    ),
    "transpose": _move(type_rules.transpose_type, lambda x, axes: np.asarray(x).transpose(axes)),
    "slice": _move(type_rules.slice_type, _slice),
    "take": _move(type_rules.take_type, lambda x, axis, indices: np.take(x, indices, axis)),
    "windows": _move(type_rules.windows_type, _windows),
    "concatenate": Operation(
        type_rules.concatenate_type, lambda *parts, axis: np.concatenate(parts, axis)
    ),
    "scan": Operation(type_rules.scan_type, _scan, Family.LOOP),
}
