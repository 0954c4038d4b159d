"""What each of the graph's operations is in PyTorch. Importing this file imports torch.

A rule takes a `TorchCall`, the operands and the node's attributes. It reads the graph's shapes and
never branches on a tensor, so what a tracer records for one input is right for all.
"""

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from engine.errors import RangeError
from engine.graph.causes import CAUSES
from engine.graph.dtypes import Array
from engine.graph.hashing import shorten
from engine.graph.ir import DType, Graph, Node, Shape, TensorType
from engine.graph.tracer import apply
from engine.graph.type_rules import Ranges
from engine.models import torch_matrices

TorchRule = Callable[..., Any]


class TorchStep(NamedTuple):
    node: Node
    shapes: list[Shape]  # of the operands
    table: int | None  # the position of the node's `_table` among the context's
    body: "Routine | None"
    spent: list[int]  # the values that no later step needs


class Routine(NamedTuple):
    steps: list[TorchStep]
    results: tuple[int, ...]


class TorchContext(NamedTuple):
    """What follows the module through `.float()` and `.to(device)`."""

    real: torch.dtype
    device: torch.device
    tables: Sequence[Tensor]

    def dtype(self, dtype: DType) -> torch.dtype:
        return {DType.REAL: self.real, DType.INTEGER: torch.int64, DType.BOOLEAN: torch.bool}[dtype]


class TorchCall(NamedTuple):
    step: TorchStep
    context: TorchContext

    @property
    def result(self) -> TensorType:
        return self.step.node.results[0]

    @property
    def table(self) -> Tensor:
        assert self.step.table is not None
        return self.context.tables[self.step.table]


def prepare(graph: Graph, keep: Callable[[Array], int]) -> Routine:
    """`keep` adds an array to the tables, and gives its position."""
    types = graph.types()
    steps = []
    for node, spent in zip(graph.nodes, graph.spent, strict=True):
        shapes = [types[value].shape for value in node.operands]
        table = _table(node, shapes)
        body = prepare(node.attrs["body"], keep) if node.op == "scan" else None
        steps.append(TorchStep(node, shapes, None if table is None else keep(table), body, spent))
    return Routine(steps, graph.results)


def run(routine: Routine, arguments: Sequence[Tensor], context: TorchContext) -> list[Tensor]:
    values = dict(enumerate(arguments))
    count = len(arguments)
    for step in routine.steps:
        node = step.node
        operands = [values[value] for value in node.operands]
        results = RULES[node.op](TorchCall(step, context), *operands, **node.attrs)
        values.update(enumerate(results if isinstance(results, list) else [results], count))
        count += len(node.results)
        for value in step.spent:
            del values[value]
    return [values[value] for value in routine.results]


def _table(node: Node, shapes: Sequence[Shape]) -> Array | None:
    """The fixed array that a node needs, if any."""
    attrs = node.attrs
    if node.op in ("constant", "take"):
        return np.asarray(attrs["value" if node.op == "constant" else "indices"])
    if node.op == "windows" or (node.op == "convolve" and node.results[0].dtype != DType.REAL):
        shape, repeat = shapes[0], attrs.get("repeat", False)
        kernel = attrs["kernel"] if node.op == "windows" else shapes[1][2:]
        sliding = {name: attrs[name] for name in ("strides", "pads", "dilations")}
        # The pixel that each tap reads, counted from 1, since padding reads as 0.
        pixels = np.arange(1, prod(shape[2:]) + 1).reshape(1, 1, *shape[2:])
        return np.ravel(apply("windows", pixels, kernel=kernel, repeat=repeat, **sliding))
    return None


def _plain(function: TorchRule) -> TorchRule:
    """An attribute, such as `axis`, follows the operands."""
    return lambda call, *operands, **attrs: function(*operands, *attrs.values())


def _cast(call: TorchCall, x: Tensor) -> Tensor:
    return x.to(call.context.dtype(call.result.dtype))


# At a tie, torch's own maximum and minimum halve the gradient. These pass it as engine.grad does.
def _maximum(x: Tensor, y: Tensor) -> Tensor:
    return torch.where((y < x) | x.isnan(), x, y)


def _minimum(x: Tensor, y: Tensor) -> Tensor:
    return torch.where((y < x) | y.isnan(), y, x)


# At the origin, torch's own gradients of these two are NaN, and those of engine.grad are 0.
def _hypot(x: Tensor, y: Tensor) -> Tensor:
    origin = (x == 0) & (y == 0)
    return torch.hypot(x.masked_fill(origin, 1), y).masked_fill(origin, 0)


def _arctan2(y: Tensor, x: Tensor) -> Tensor:
    origin = (x == 0) & (y == 0)
    return torch.where(origin, torch.atan2(y, x).detach(), torch.atan2(y, x.masked_fill(origin, 1)))


def _power(x: Tensor, y: Tensor) -> Tensor:
    return torch.where((x >= 0) & ~y.isnan(), x.abs() ** y, torch.nan)


def _cbrt(x: Tensor) -> Tensor:
    return torch.copysign(x.abs() ** (1 / 3), x)


def _safe_divisor(y: Tensor) -> Tensor:
    """numpy has an answer for a zero divisor and for -2^63 // -1, where torch has none."""
    return y.masked_fill((y == 0) | (y == -1), 1)


def _floor_divide(call: TorchCall, x: Tensor, y: Tensor) -> Tensor:
    if call.result.dtype == DType.REAL:
        return torch.div(x, y, rounding_mode="floor")
    divisor = _safe_divisor(y)
    return torch.where(divisor == y, torch.div(x, divisor, rounding_mode="floor"), x * y)


def _remainder(call: TorchCall, x: Tensor, y: Tensor) -> Tensor:
    return torch.remainder(x, y if call.result.dtype == DType.REAL else _safe_divisor(y))


def _taps(call: TorchCall, x: Tensor) -> Tensor:
    """(batch, channels, each tap of each window)"""
    return functional.pad(x.flatten(2), (1, 0)).index_select(2, call.table)


def _convolve(
    call: TorchCall,
    x: Tensor,
    w: Tensor,
    *,
    groups: int,
    strides: Shape,
    pads: Sequence[Shape],
    dilations: Shape,
) -> Tensor:
    if call.result.dtype == DType.REAL:
        convolution = (functional.conv1d, functional.conv2d, functional.conv3d)[len(pads) - 1]
        padded = functional.pad(x, [n for pair in reversed(pads) for n in pair])
        return convolution(padded, w, None, strides, 0, dilations, groups)
    # Not all of torch's convolutions take integers.
    batch, filters, *spatial = call.result.shape
    terms = prod(call.step.shapes[1][1:])
    patches = _taps(call, x).reshape(batch, groups, terms, prod(spatial))
    return (w.reshape(groups, filters // groups, terms) @ patches).reshape(call.result.shape)


def _norm(
    call: TorchCall, x: Tensor, *, axis: int, count: int, centred: bool, epsilon: float
) -> Tensor:
    return torch.sqrt((_centred(x, axis) if centred else x).square().sum(axis) / count + epsilon)


def _normalise(call: TorchCall, x: Tensor, *, axis: int, centred: bool, **attrs: Any) -> Tensor:
    x = _centred(x, axis) if centred else x
    return x / _norm(call, x, axis=axis, centred=False, **attrs).unsqueeze(axis)


def _centred(x: Tensor, axis: int) -> Tensor:
    x = x - x.narrow(axis, 0, 1)  # A constant row becomes exactly 0.
    return x - x.mean(axis, keepdim=True)


def _sort(call: TorchCall, *operands: Tensor, keys: int) -> list[Tensor]:
    """Stable sorts by each key, the leading one last."""
    order = torch.sort(operands[keys - 1], dim=-1, stable=True).indices
    for key in reversed(operands[: keys - 1]):
        order = order.gather(-1, torch.sort(key.gather(-1, order), dim=-1, stable=True).indices)
    return [x.gather(-1, order) for x in operands[keys:]]


def _match(
    call: TorchCall, present: Tensor, *operands: Tensor, keys: int, entries: int, unique: int
) -> list[Tensor]:
    rows, codes = call.step.shapes[0][0], (~present).long()
    for key in operands[:keys]:
        for part in (key.isnan(), key.nan_to_num()) if key.is_floating_point() else (key,):
            ranks = torch.unique(part, return_inverse=True)[1]
            codes = torch.unique(codes * rows + ranks, return_inverse=True)[1]
    positions = torch.arange(rows, device=call.context.device)
    sided = 2 * codes + (positions < entries)
    first = positions.new_full((2 * rows,), rows).scatter_reduce(0, sided, positions, "amin")
    last = positions.new_full((2 * rows,), -1).scatter_reduce(0, sided, positions, "amax")
    repeated = present & (first[sided] < positions)
    if unique and repeated[: (entries, rows)[unique - 1]].any():
        raise RangeError(f"The result is faulty: {CAUSES['repeated keys']}.")
    other = torch.where(present, last[sided ^ 1], -1)
    columns = [torch.cat([x, x.new_zeros(1)])[other[entries:]] for x in operands[keys:]]
    return [other[entries:] >= 0, other[:entries] >= 0, repeated, *columns]


def _random(call: TorchCall, *, shape: Shape, bits: int, public: bool = False) -> Tensor:
    return torch.randint(0, 2**bits, shape, device=call.context.device)


def _shuffle(call: TorchCall, *operands: Tensor) -> list[Tensor]:
    order = torch.randperm(call.step.shapes[0][0], device=call.context.device)
    return [x.index_select(0, order) for x in operands]


def _gather(call: TorchCall, table: Tensor, index: Tensor) -> Tensor:
    batch, length, _ = call.step.shapes[0]
    try:
        return table[torch.arange(batch, device=call.context.device).unsqueeze(1), index]
    except IndexError:
        raise RangeError(f"An index is out of bounds for an axis of length {length}.") from None


def _slice(call: TorchCall, x: Tensor, *, ranges: Ranges) -> Tensor:
    """torch has no negative steps, so those go forwards and are then flipped."""
    key = []
    for start, count, step in ranges:
        low, high = sorted((start, start + (count - 1) * step))
        key.append(slice(low, high + 1, abs(step) if count > 1 else 1) if count else slice(0, 0))
    backwards = [axis for axis, (_, _, step) in enumerate(ranges) if step < 0]
    return x[tuple(key)].flip(backwards) if backwards else x[tuple(key)]


def _scan(
    call: TorchCall, *operands: Tensor, body: Graph, length: int, carries: int, sliced: int
) -> list[Tensor]:
    routine, context = call.step.body, call.context
    assert routine is not None
    carry, captured = list(operands[:carries]), operands[carries + sliced :]
    if not length:
        return carry + [
            torch.zeros(y.shape, dtype=context.dtype(y.dtype), device=context.device)
            for y in call.step.node.results[carries:]
        ]
    xs = [x.unbind() for x in operands[carries : carries + sliced]]
    ys = []
    for at in range(length):
        results = run(routine, [*carry, *(x[at] for x in xs), *captured], context)
        carry = results[:carries]
        ys.append(results[carries:])
    return carry + [torch.stack(column) for column in zip(*ys, strict=True)]


_ROUNDINGS = {"floor": torch.floor, "ceil": torch.ceil, "trunc": torch.trunc, "even": torch.round}
_GATES = {"and": torch.bitwise_and, "or": torch.bitwise_or, "xor": torch.bitwise_xor}
# The operations that torch has under the same name.
_FUNCTIONS: tuple[str, ...] = ("exp", "log", "sqrt", "sin", "cos", "tanh", "sigmoid", "isnan")
_FUNCTIONS += ("exp2", "log2", "log10", "tan", "arccosh")
_ALONG_AN_AXIS = ("sum", "mean", "argmax", "argmin", "cumsum", "softmax", "logsumexp")

RULES: Mapping[str, TorchRule] = {
    **{op: _plain(getattr(torch, op)) for op in ("add", "where", "matmul", *_FUNCTIONS)},
    **{op: _plain(getattr(torch, f"logical_{op}")) for op in ("and", "or", "xor", "not")},
    **{op: _plain(getattr(torch, op)) for op in _ALONG_AN_AXIS},
    "constant": lambda call, value: call.table,
    "cast": _cast,
    "conceal": lambda call, x: x,
    **dict.fromkeys(("exact", "finite", "wide"), lambda call, x: x),
    "factor": lambda call, x, terms: x,
    "whiten": lambda call, gram, bits: torch_matrices.whiten(gram, bits),
    "detach": lambda call, x: x.detach(),
    "tolerance": lambda call, x: x,
    "wide_inner": lambda call, x, y: x @ y.mT,
    "solve": _plain(torch_matrices.solve),
    "inverse": _plain(torch_matrices.inverse),
    **{op: _plain(getattr(torch_matrices, op)) for op in ("eigh", "svd", "qr", "pseudoinverse")},
    "cholesky": _plain(torch_matrices.cholesky),
    "determinant": _plain(torch.linalg.det),
    "log_determinant": lambda call, a: list(torch.linalg.slogdet(a)),
    "least_squares": lambda call, a, b: torch_matrices.least_squares(a, b, *call.step.shapes[0]),
    "product": lambda call, x, axis: torch.prod(x, axis),
    "running_product": lambda call, x, axis: torch.cumprod(x, axis),
    "exponent": lambda call, x: torch.frexp(x).exponent.long(),
    "mantissa": lambda call, x, bits: torch_matrices.ldexp(x, bits - torch.frexp(x).exponent),
    "ldexp": _plain(torch_matrices.ldexp),
    "fault": lambda call, failed, x, cause: torch.where(failed, torch.nan, x),
    "subtract": _plain(torch.sub),
    "multiply": _plain(torch.mul),
    "negative": _plain(torch.neg),
    "divide": _plain(torch.div),
    "power": _plain(_power),
    "cbrt": _plain(_cbrt),
    "hypot": _plain(_hypot),
    "arctan2": _plain(_arctan2),
    "radians": _plain(torch.deg2rad),
    "degrees": _plain(torch.rad2deg),
    "maximum": _plain(_maximum),
    "minimum": _plain(_minimum),
    "less": _plain(torch.lt),
    "less_equal": _plain(torch.le),
    "equal": _plain(torch.eq),
    "convolve": _convolve,
    "max": lambda call, x, axis: torch.max(x, axis).values,
    "min": lambda call, x, axis: torch.min(x, axis).values,
    "norm": _norm,
    "normalise": _normalise,
    "erfc": _plain(torch.erfc),
    "gelu": lambda call, x, approximated: functional.gelu(
        x, approximate="tanh" if approximated else "none"
    ),
    "round": lambda call, x, mode: _ROUNDINGS[mode](x),
    "to_integer": _cast,
    "floor_divide": _floor_divide,
    "remainder": _remainder,
    "bitwise": lambda call, x, y, gate: _GATES[gate](x, y),
    "sort": _sort,
    "sort_rows": _sort,
    "match": _match,
    "random": _random,
    "hash": lambda call, digests, salt: shorten(digests, salt),
    "shuffle": _shuffle,
    "gather": _gather,
    "reshape": lambda call, x: x.reshape(call.result.shape),
    "broadcast": lambda call, x: x.expand(call.result.shape),
    "transpose": lambda call, x, axes: x.permute(axes),
    "slice": _slice,
    "take": lambda call, x, axis, indices: x.index_select(axis, call.table),
    "windows": lambda call, x, **sliding: _taps(call, x).reshape(call.result.shape),
    "concatenate": lambda call, *parts, axis: torch.cat(parts, axis),
    "scan": _scan,
}
