"""Outputs from which a receiver can plainly work out an input that is not its own.

The graph is run once for each receiver, on a code for each element in place of its value:

- ZERO, or KNOWN: it follows from public values and the receiver's own inputs.
- A serial number: it is one foreign element, changed only by what the receiver knows.
- MIXED: anything else, such as a sum of two foreign elements, a comparison, or noise.

Public arrays are also computed, so that masks, weights and indices count as what they are. This
finds plain disclosures and proves nothing: terms that cancel each other look MIXED.
The work is bounded, and what lies beyond the bound is reported as not examined.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from engine.errors import RangeError
from engine.graph.dtypes import Array
from engine.graph.inputs import PUBLIC, SHARED
from engine.graph.ir import DType, Graph, Node, Shape, TensorType
from engine.graph.operations import Family, carried, evaluate, family
from engine.graph.program import Program
from engine.graph.pruning import prune

_ZERO, _KNOWN, _MIXED, _FIRST_SERIAL = range(4)

_LARGEST_ARRAY = 2**25
_ELEMENTS = 2**29
"""The work for one receiver. It also keeps serial numbers within 32 bits."""
_LOOP_NODES = 2**15
_RECEIVERS = 16
_PRODUCTS_PER_ELEMENT = 64
_ELEMENTS_PER_BLOCK = 16
_FAINT = 1e-3
"""Weights are nearly one-hot if all the others come to less than this part of the largest."""
_ORDER_STATISTICS = 10
"""So many of a sorted row count as its statistics, such as quartiles, and more as a copy."""
_ANY = _ELEMENTS

_COMPARISONS = {"less", "less_equal", "equal", "isnan"}
_NONZERO_AT_ZERO = {"not", "exp", "log", "cos", "sigmoid", *_COMPARISONS}
_NONZERO_AT_ZERO |= {"exp2", "log2", "log10", "power", "arccosh"}


class Exposure(NamedTuple):
    output: int
    receiver: str
    input: int | None
    """None if the output is too much work to examine."""
    elements: Array | None = None
    """Flat positions in the input, unless they depend on secrets or on the receiver's values."""


class _Value(NamedTuple):
    codes: Array
    """Of the value's shape, or without axes if all are the same."""
    public: Array | None = None
    is_bit: bool = False


class _Block(NamedTuple):
    """A run of serial numbers."""

    start: int
    size: int
    inputs: frozenset[int]
    in_order: bool
    allowed: int
    """How many of them may be opened as statistics."""


class _TooMuchError(Exception):
    pass


def exposures(program: Program, public: Mapping[int, Array]) -> Iterator[Exposure]:
    received = defaultdict(list)
    for at, slot in enumerate(program.outputs):
        for receiver in slot.receivers:
            received[receiver].append(at)
    received.pop(SHARED, None)
    for number, (receiver, outputs) in enumerate(received.items()):
        if number >= _RECEIVERS:
            yield from (Exposure(at, receiver, None) for at in outputs)
            continue
        view = _View(program, public, receiver, drops_faint=False)
        found = list(view.findings(outputs))
        if view.has_faint:
            clean = set(outputs) - {each.output for each in found}
            more = _View(program, public, receiver, drops_faint=True).findings(outputs)
            found += [each for each in more if each.output in clean]
        yield from found


class _View:
    """The plan as one receiver sees it. A value is None where it was too much work."""

    def __init__(
        self, program: Program, public: Mapping[int, Array], receiver: str, drops_faint: bool
    ) -> None:
        self.program, self.public, self.receiver = program, public, receiver
        self.drops_faint, self.has_faint = drops_faint, False
        self.blocks: list[_Block] = []
        self.serial, self.elements, self.loop_nodes = _FIRST_SERIAL, _ELEMENTS, _LOOP_NODES

    def argument(self, at: int) -> _Value | None:
        spec = self.program.specs[at]
        is_bit = spec.dtype is DType.BOOLEAN
        if at in self.public:
            return self._public(self.public[at])
        if spec.owner in (PUBLIC, self.receiver):
            return _Value(np.array(_KNOWN), None, is_bit)
        try:
            return _Value(self._serials(spec.shape, frozenset([at]), True, 0), None, is_bit)
        except _TooMuchError:
            return None

    def run(self, graph: Graph, argument: Callable[[int], _Value | None]) -> list[_Value | None]:
        types = graph.types()
        values: dict[int, _Value | None] = {}

        def read(number: int) -> Any:
            if number not in values:  # Late, so that a network's weights are never all held.
                values[number] = argument(number)
            return values[number]

        for (node, numbers), spent in zip(graph.numbered(), graph.spent, strict=True):
            operands = [*map(read, node.operands)]
            try:
                if any(operand is None for operand in operands):
                    raise _TooMuchError
                results = self._step(node, operands, [types[n] for n in node.operands])
            except (_TooMuchError, RangeError):
                results = [None] * len(node.results)
            values.update(zip(numbers, results, strict=True))
            for number in spent:
                del values[number]
        return [*map(read, graph.results)]

    def findings(self, outputs: Sequence[int]) -> Iterator[Exposure]:
        graph = self.program.graph
        needed = prune(replace(graph, results=tuple(graph.results[at] for at in outputs)))
        opened = {}
        for at, value in zip(outputs, self.run(needed, self.argument), strict=True):
            if value is None:
                yield Exposure(at, self.receiver, None)
            else:
                opened[at] = np.unique(value.codes[value.codes >= _FIRST_SERIAL])
        starts = np.array([block.start for block in self.blocks])
        everything = np.unique(np.concatenate([np.zeros(0, int), *opened.values()]))
        counts = np.bincount(self._owners(everything))
        for at, serials in opened.items():
            found: dict[int, Array | None] = {}
            numbers, firsts = np.unique(starts.searchsorted(serials, "right"), return_index=True)
            for number, part in zip(numbers - 1, np.split(serials, firsts)[1:], strict=True):
                block = self.blocks[number]
                for input in block.inputs if counts[number] > block.allowed else ():
                    exact = block.in_order and input not in found
                    found[input] = part - block.start if exact else None
            yield from (Exposure(at, self.receiver, n, found[n]) for n in sorted(found))

    def _public(self, value: Array) -> _Value:
        counted = value != 0
        if value.size > 1 and value.dtype != bool:
            sizes = abs(value.astype(float, copy=False))
            with np.errstate(all="ignore"):
                is_faint = sizes.sum() < (1 + _FAINT) * sizes.max()
            if is_faint and np.count_nonzero(counted) > 1:
                self.has_faint = True
                counted = sizes == sizes.max() if self.drops_faint else counted
        return _Value(_compact(counted), value, value.dtype == bool)

    def _owners(self, serials: Array) -> Array:
        return np.searchsorted([block.start for block in self.blocks], serials, "right") - 1

    def _spend(self, *shapes: Shape, products: int = 0) -> None:
        sizes = [*map(math.prod, shapes)]
        work = sum(sizes) + products // _PRODUCTS_PER_ELEMENT
        if max(sizes, default=0) > _LARGEST_ARRAY or work > self.elements:
            raise _TooMuchError
        self.elements -= work

    def _serials(self, shape: Shape, inputs: frozenset[int], in_order: bool, allowed: int) -> Array:
        self._spend(shape)
        self.blocks.append(_Block(self.serial, math.prod(shape), inputs, in_order, allowed))
        self.serial += math.prod(shape)
        return np.arange(self.blocks[-1].start, self.serial, dtype=np.int32).reshape(shape)

    def _drawn(self, codes: Array, shape: Shape, allowed: int = 0) -> Array:
        """Elements of `codes`, from places that are not known here."""
        serials = codes[codes >= _FIRST_SERIAL]
        if not serials.size:
            return np.array(codes.max(initial=_ZERO))
        counts = self._blocks_of(serials)
        inputs = frozenset().union(*(block.inputs for block in counts))
        # However they are moved about, a few statistics remain a few.
        least = min((b.allowed for b, count in counts.items() if count > b.allowed), default=_ANY)
        return self._serials(shape, inputs, False, max(allowed, least))

    def _chosen(self, result: Array, condition: Array, x: Array, y: Array) -> Array:
        """A choice between two secrets. Repeated, or among sorted ones, it makes a statistic."""
        condition, x, y, result = np.broadcast_arrays(condition, x, y, result)
        torn = (x != y) & (np.minimum(x, y) > _KNOWN) & (condition != _ZERO)
        if not torn.any():
            return result
        serials = np.concatenate([x[torn], y[torn]])
        blocks = self._blocks_of(serials[serials >= _FIRST_SERIAL])
        is_secret = bool(condition.max() > _KNOWN)
        if is_secret and any(block.allowed for block in blocks):
            allowed = _ANY
        else:
            torn &= np.minimum(x, y) >= _FIRST_SERIAL
            allowed = is_secret * min(block.size // 2 for block in blocks)
        inputs = frozenset().union(*(block.inputs for block in blocks))
        return np.where(torn, self._serials(torn.shape, inputs, False, allowed), result)

    def _blocks_of(self, serials: Array) -> dict[_Block, int]:
        """How many of these each block has."""
        self._spend((len(self.blocks), _ELEMENTS_PER_BLOCK))
        counts = np.bincount(self._owners(serials))
        return {self.blocks[n]: counts[n] for n in np.flatnonzero(counts)}

    def _step(self, node: Node, operands: list[_Value], types: list[TensorType]) -> Sequence[Any]:
        op, shapes = node.op, [type.shape for type in (*types, *node.results)]
        if op == "constant":
            return [self._public(node.attrs["value"])]
        if not any(math.prod(result.shape) for result in node.results):
            return [_Value(np.array(_ZERO))] * len(node.results)
        if op == "scan":
            return self._loop(node, operands)
        given = [operand.public for operand in operands if operand.public is not None]
        if operands and len(given) == len(operands) and family(node) is not Family.RANDOM:
            self._spend(*shapes, products=_products(node, types))
            return [*map(self._public, _apply(node, *given))]
        is_bit = all(operand.is_bit for operand in operands) and (_copies(node) or op == "multiply")
        return [
            _Value(_compact(codes), None, is_bit or result.dtype is DType.BOOLEAN)
            for codes, result in zip(self._codes(node, operands, types), node.results, strict=True)
        ]

    def _codes(self, node: Node, operands: list[_Value], types: list[TensorType]) -> list[Array]:
        op, shape, axis = node.op, node.results[0].shape, node.attrs.get("axis", 0)
        codes = [operand.codes for operand in operands]
        uniform = all(each.ndim == 0 for each in codes)
        if family(node) is Family.IDENTITY or (uniform and _copies(node)):
            return codes
        if family(node) is Family.ELEMENTWISE:
            self._spend(() if uniform else shape)
            result = _elementwise(node.attrs.get("gate", op), operands)
            if op == "where" and operands[0].public is None:
                result = self._chosen(result, *codes)
            return [result if uniform else np.broadcast_to(result, shape)]
        if uniform and {each.item() for each in codes} in ({_KNOWN}, {_MIXED}):
            return codes[:1] * len(node.results)
        full = [np.broadcast_to(each, type.shape) for each, type in zip(codes, types, strict=True)]
        if op in ("matmul", "convolve"):
            return [self._product(node, codes, full, types)]
        self._spend(*(type.shape for type in (*types * (not _copies(node)), *node.results)))
        if family(node) is Family.MOVE or op == "concatenate":
            return _apply(node, *full)
        if family(node) is Family.REDUCTION:
            result = _merged(full[0], axis)
            return [np.clip(result, _KNOWN, _MIXED) if op.startswith("arg") else result]
        if op == "cumsum":
            lowest = np.minimum.accumulate(_secrets_first(full[0]), axis)
            totals = _one_or_mixed(lowest, np.maximum.accumulate(full[0], axis))
            # A few running totals are sums. Most of them give the terms, by their differences.
            steps = (totals == _MIXED) & (full[0] >= _FIRST_SERIAL)
            drawn = self._drawn(full[0][steps], shape, math.prod(shape) // 2)
            return [np.where(steps, drawn, totals)]
        if op in ("softmax", "normalise"):
            result = np.maximum(_merged(full[0], axis), _KNOWN)
            return [np.broadcast_to(np.expand_dims(result, axis), shape)]
        if op == "gather":
            if operands[1].public is not None:
                return _apply(node, full[0], operands[1].public)
            if codes[0].max(initial=_ZERO) <= _KNOWN:
                return [np.broadcast_to(np.maximum(full[1], _KNOWN)[..., None], shape)]
            return [self._drawn(codes[0], shape)]
        if op == "shuffle":
            return [self._drawn(each, each.shape) for each in full]
        if op == "match":
            known = all(
                each.max(initial=_ZERO) <= _KNOWN for each in codes[: -carried(node) or None]
            )
            found = [self._drawn(each, shape) for each in full[len(full) - carried(node) :]]
            return [np.array(_KNOWN if known else _MIXED)] * 3 + found
        if op in ("sort", "sort_rows"):
            count = node.attrs["keys"]
            keys = [key.public for key in operands[:count] if key.public is not None]
            if len(keys) == count:
                return _apply(node, *keys, *full[count:])
            ranked = any(key.max(initial=_ZERO) > _KNOWN for key in codes[:count])
            allowed = ranked * math.prod(shape[:-1]) * min(shape[-1] // 2, _ORDER_STATISTICS)
            return [self._drawn(each, shape, allowed) for each in full[count:]]
        known = bool(codes) and all(each.max(initial=_ZERO) <= _KNOWN for each in codes)
        return [np.array(_KNOWN if known else _MIXED)] * len(node.results)

    def _product(
        self, node: Node, codes: list[Array], full: list[Array], types: list[TensorType]
    ) -> Array:
        """Counts each result's secret terms, and sums their serial numbers, by the same product."""
        summed = (-1, -2) if node.op == "matmul" else (1, 1)
        if all(each.all() for each in codes) and all(each.size for each in full):
            for each, axis in zip(codes, summed, strict=True):
                whole = node.attrs.get("groups", 1) == 1 or each is codes[1]
                if whole and ((_merged(each, axis) if each.ndim else each) == _MIXED).all():
                    return np.array(_MIXED)
        shape = node.results[0].shape
        self._spend(*(each.shape for each in full), shape, products=8 * _products(node, types))
        x, y = full

        def times(a: Array, b: Array) -> Any:
            wanted = a.any() and b.any()
            return _apply(node, a.astype(float), b.astype(float))[0] if wanted else np.zeros(shape)

        def total(label: Callable[[Array], Array]) -> Any:
            a, b = (np.where(each >= _FIRST_SERIAL, label(each), 0) for each in full)
            return times(a, y == _KNOWN) + times(x == _KNOWN, b)

        def check(serials: Array) -> Any:
            return serials.astype(np.int64) ** 2 % 1_000_003 + 1

        terms = times(x > _KNOWN, y > _ZERO) + times(x == _KNOWN, y > _KNOWN)
        mean = (total(np.asarray) // np.maximum(terms, 1)).astype(np.int32)
        # A mean of different serial numbers does not have the mean of their checks.
        single = (mean >= _FIRST_SERIAL) & (total(check) == terms * check(mean))
        known = times(x == _KNOWN, y == _KNOWN) > 0
        return np.where(terms > 0, np.where(single, mean, _MIXED), known)

    def _loop(self, node: Node, operands: list[_Value]) -> list[_Value]:
        """Step by step, until a step changes nothing and the later ones are given the like."""
        body, length, carries = (node.attrs[name] for name in ("body", "length", "carries"))
        end = carries + node.attrs["sliced"]
        carry, xs, captured = operands[:carries], operands[carries:end], operands[end:]
        self._spend(*(x.codes.shape for x in xs))
        alike = all(map(_is_alike_throughout, xs))
        steps: list[list[_Value]] = []
        for step in range(length):
            self.loop_nodes -= len(body.nodes) + len(body.parameters) + len(body.results)
            if self.loop_nodes < 0 and step:
                raise _TooMuchError
            given = [*carry, *(self._row(step, x) for x in xs), *captured]
            results = [each for each in self.run(body, given.__getitem__) if each is not None]
            if len(results) < len(body.results):
                raise _TooMuchError
            before, carry = carry, results[:carries]
            steps.append(results[carries:])
            if alike and all(map(_is_same, before, carry)):
                break
        stacks = [
            self._stacked([step[at] for step in steps], type.shape)
            for at, type in enumerate(node.results[carries:])
        ]
        return carry + stacks

    def _row(self, step: int, x: _Value) -> _Value:
        codes = _compact(x.codes[step]) if x.codes.ndim else x.codes
        return _Value(codes, None if x.public is None else x.public[step, ...], x.is_bit)

    def _stacked(self, rows: list[_Value], shape: Shape) -> _Value:
        """The last of the rows stands for those of the steps that were left out."""
        if not rows or all(row.codes.ndim == 0 and row.codes == _MIXED for row in rows):
            return _Value(np.array(_MIXED))
        self._spend(shape)
        order = np.minimum(np.arange(shape[0]), len(rows) - 1)
        if len(known := [row.public for row in rows if row.public is not None]) == len(rows):
            return self._public(np.stack(known)[order])
        codes = np.stack([np.broadcast_to(row.codes, shape[1:]) for row in rows])[order]
        rest = codes[len(rows) :]
        rest[...] = np.where(rest >= _FIRST_SERIAL, self._drawn(rest, rest.shape), rest)
        return _Value(_compact(codes), None, all(row.is_bit for row in rows))


def _copies(node: Node) -> bool:
    """Whether each element of the result is one of the operand's, and none is padding."""
    return family(node) in (Family.IDENTITY, Family.MOVE) and "pads" not in node.attrs


def _compact(codes: Any) -> Array:
    codes = np.asarray(codes)
    if not codes.size:
        return np.array(_ZERO)
    same = (codes == codes.flat[0]).all()
    return np.array(codes.flat[0], np.int32) if same else codes.astype(np.int32, copy=False)


def _apply(node: Node, *arrays: Array) -> list[Array]:
    count = len(arrays)
    alone = replace(node, operands=tuple(range(count)))
    return evaluate(Graph((), (alone,), tuple(range(count, count + len(node.results)))), arrays)


def _products(node: Node, types: Sequence[TensorType]) -> int:
    size = math.prod(node.results[0].shape)
    if node.op == "convolve":
        return size * math.prod(types[1].shape[1:])
    return size * types[0].shape[-1] if node.op == "matmul" else 0


def _secrets_first(codes: Array) -> Array:
    return np.where(codes > _KNOWN, codes, np.iinfo(np.int32).max)


def _one_or_mixed(lowest_secret: Any, highest: Any) -> Array:
    return np.where(lowest_secret < highest, _MIXED, highest)


def _merged(codes: Array, axis: int) -> Array:
    lowest = _secrets_first(codes).min(axis, initial=np.iinfo(np.int32).max)
    return _one_or_mixed(lowest, codes.max(axis, initial=_ZERO))


def _joined(x: Array, y: Array) -> Array:
    return np.where((x > _KNOWN) & (y > _KNOWN) & (x != y), _MIXED, np.maximum(x, y))


def _elementwise(op: str, operands: Sequence[_Value]) -> Array:
    codes = [operand.codes for operand in operands]
    if op == "where":
        condition, x, y = codes
        if operands[0].public is not None:
            return np.where(condition, x, y)
        either = np.maximum(x, y)  # Whoever chooses, an element may come through.
        chosen = np.where(either == _KNOWN, np.maximum(condition, _KNOWN), either)
        return np.where(condition == _ZERO, y, chosen)
    result = reduce(_joined, codes)
    if op in _COMPARISONS and not any(operand.is_bit for operand in operands):
        result = np.minimum(result, _MIXED)
    if op in ("multiply", "and"):
        for mask, other in (operands, operands[::-1]):
            if mask.is_bit and not other.is_bit:  # As `where(mask, other, 0)`.
                result = np.where(other.codes >= _FIRST_SERIAL, other.codes, result)
        return np.where((codes[0] == _ZERO) | (codes[1] == _ZERO), _ZERO, result)
    if op == "or":
        for each in operands:
            if each.public is not None and each.is_bit:
                result = np.where(each.public, _KNOWN, result)
    if op == "divide":
        return np.where(codes[0] == _ZERO, _ZERO, result)
    return np.maximum(result, _KNOWN) if op in _NONZERO_AT_ZERO else result


def _is_alike_throughout(x: _Value) -> bool:
    kinds = np.minimum(x.codes, _FIRST_SERIAL) if x.public is None else x.public
    return kinds.ndim == 0 or bool((kinds == kinds[:1]).all())


def _is_same(x: _Value, y: _Value) -> bool:
    if x.public is None or y.public is None:
        return x.public is y.public and np.array_equal(x.codes, y.codes)
    return np.array_equal(x.public, y.public)
