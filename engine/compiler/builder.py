"""Emit steps, each where it is cheapest.

Work on public values is done by everyone, and work on one party's values by that party, both in
`clear`'s arithmetic. A value is shared only when it meets another party's. A step that is asked
for twice is emitted once, and a step that does not depend on a loop is emitted before it.
"""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from hashlib import sha256
from itertools import count
from math import prod
from typing import Any, Final, final

import numpy as np
from numpy.typing import NDArray

from engine.compiler.schedule import Call, Local, Operand, Payer, Step
from engine.graph.ir import Shape, broadcast_shapes
from engine.protocols.bilinear import ELEMENTWISE, Bilinear
from engine.protocols.circuits import Circuits
from engine.protocols.clear import CLEAR
from engine.protocols.permutation import order_of, permute
from engine.protocols.primitive import Primitive, local
from engine.protocols.protocol import Protocol
from engine.protocols.share import Share
from engine.protocols.sorting import Sorter
from engine.ring.array import RingArray, concatenate

INPUTS, OUTPUTS = "inputs", "outputs"
_PASSES_OVER_A_TABLE = 8  # Roughly, in the longest round of a shuffle or a sort.

_KEPT_BY_HOLDER = local(lambda ctx, x, keeper: x if ctx.me == keeper else None)
"""The others must forget a value: primitives know its holder by who has it."""

_FIRST_PART = local(lambda ctx, x: Share(x.parts[0]))
"""The parties' first parts add up to the value, as those of a raw product do."""

_COMMON = local(lambda ctx: Share(ctx.common("public random", ctx.layout)))

_HOLDER, _IS_RAW = operator.attrgetter("holder"), operator.attrgetter("raw")

EVERYONE = -1
"""The holder of a public value. A party's own value has that party's number as its holder."""

NOBODY = -2
"""The holder of a shared value."""


def joint_holder(*holders: int) -> int:
    """Who can compute on values with these holders in plain."""
    joint = EVERYONE
    for holder in holders:
        if holder != EVERYONE and holder != joint:
            joint = holder if joint == EVERYONE else NOBODY
    return joint


# A long program has a step for each of a million wires, and the garbage collector walks all that
# they hold again and again. So equal steps share their functions and their payers.
_method = lru_cache(maxsize=1024)(operator.methodcaller)


@lru_cache(maxsize=1024)
def _broadcasting(shape: Shape) -> Callable[[RingArray], RingArray]:
    return lambda x: x.rearrange(lambda data: np.broadcast_to(data, shape))


@lru_cache(maxsize=1024)
def _concatenating(axis: int) -> Callable[..., RingArray]:
    return lambda *xs: concatenate(xs, axis)


@lru_cache(maxsize=1024)
def _indexing(
    shape: Shape, axis: int, part: int | tuple[int | None, ...]
) -> tuple[Callable[[RingArray], RingArray], str, Shape]:
    """The function, its key and its result's shape. A slice cannot be hashed, but its ends can."""
    picked: int | slice
    # In Python's integers: numpy's would find the same entry, and print otherwise in a digest.
    if isinstance(part, tuple):
        picked = slice(*(None if end is None else int(end) for end in part))
        kept = [len(range(shape[axis])[picked])]
    else:
        picked, kept = int(part), []
    index = (slice(None),) * axis + (picked,)
    result = tuple(map(int, (*shape[:axis], *kept, *shape[axis + 1 :])))
    return operator.itemgetter(index), repr(index), result


@lru_cache(maxsize=1024)
def _in_equal_parts(payers: tuple[Payer, ...], size: int) -> Mapping[Payer, int]:
    return dict.fromkeys(payers, max(size // len(payers), 1))


@lru_cache(maxsize=1024)
def _operand_types(*types: tuple[int, Shape, int, bool]) -> tuple[Operand, ...]:
    return tuple(map(Operand._make, types))


@final
@dataclass(eq=False, slots=True)  # A frozen one takes four times as long to make.
class Wire:
    """A tensor of ring elements at compile time. Its operators emit steps."""

    builder: Final["Builder"]
    register: Final[int]
    shape: Final[Shape]
    size: Final[int]
    width: Final[int]
    holder: Final[int]
    depth: Final[int]
    """How many loops enclose the step that computes it."""
    raw: Final[bool]
    """Whether it is a product that has yet to be reshared or truncated."""

    def __add__(self, other: "Wire | int") -> "Wire":
        return self.builder.add(self, self._wire(other))

    def __sub__(self, other: "Wire | int") -> "Wire":
        return self.builder.subtract(self, self._wire(other))

    def __rsub__(self, other: int) -> "Wire":
        return self._wire(other) - self

    def __neg__(self) -> "Wire":
        return self.map("negate", operator.neg)

    def __mul__(self, other: "Wire | int") -> "Wire":
        return self.builder.multiply(self, self._wire(other))

    def __matmul__(self, other: "Wire") -> "Wire":
        return self.builder.bilinear(self, other, Bilinear((*self.shape[-2:], other.shape[-1])))

    def __lshift__(self, shift: int) -> "Wire":
        return self.map("shift", _method("__lshift__", shift), shift) if shift else self

    def __invert__(self) -> "Wire":
        return self + 1

    def __and__(self, other: "Wire") -> "Wire":
        return self.builder.both(self, other)

    def __or__(self, other: "Wire") -> "Wire":
        return self if self is other else self + other + (self & other)

    def narrow(self, width: int) -> "Wire":
        """The same value in a smaller ring, which shares can enter without a message."""
        if width >= self.width:
            return self
        return self.builder.local("narrow", _method("resize", width), [self], width, width=width)

    def widen(self, width: int) -> "Wire":
        """Put each part in a larger ring. Their sum is then right in its old, low bits only."""
        if width == self.width:
            return self
        x = self.builder.truncate(self, 0)
        return self.builder.local("widen", _method("resize", width), [x], width, width=width)

    def cumsum(self, axis: int) -> "Wire":
        return self.map("cumsum", _method("cumsum", axis), axis)

    def sum(self, axis: int) -> "Wire":
        shape = self.shape[:axis] + self.shape[axis + 1 :]
        return self.map("sum", _method("sum", axis), axis, shape)

    def reshape(self, shape: Shape) -> "Wire":
        if shape == self.shape:
            return self
        return self.map("reshape", _method("reshape", shape), shape, shape)

    def broadcast(self, shape: Shape) -> "Wire":
        if shape == self.shape:
            return self
        return self.map("move", _broadcasting(shape), ("broadcast", shape), shape)

    def along(self, axis: int, part: slice | int) -> "Wire":
        """Index one axis."""
        ends = (part.start, part.stop, part.step) if isinstance(part, slice) else part
        return self.map("index", *_indexing(self.shape, axis, ends))

    def move(self, move: Callable[[NDArray[Any]], NDArray[Any]], key: Any, shape: Shape) -> "Wire":
        return self.map("move", operator.methodcaller("rearrange", move), key, shape)

    def map(
        self, name: str, linear: Callable[..., Any], key: Any = None, shape: Shape | None = None
    ) -> "Wire":
        return self.builder.local(name, linear, [self], key, shape)

    def _wire(self, other: "Wire | int") -> "Wire":
        return other if isinstance(other, Wire) else self.builder.integer(other, self.width)


class Builder:
    def __init__(self, protocol: Protocol, parties: int) -> None:
        self.protocol = protocol
        self.scopes: tuple[Payer, ...] = (Payer(""),)
        """Who pays for the steps emitted now."""
        self.blocks: list[list[Step]] = [[]]
        """The steps of the main block, then of each loop being compiled."""
        self.worth_keeping: set[int] = set()
        """The registers given to `keep`."""
        self.moves: dict[object, Callable[[RingArray], RingArray]] = {}
        """The functions that equal moves share, by their key and their operand's shape."""
        self._parties = parties
        self._circuits = {False: Circuits(protocol), True: Circuits(CLEAR)}
        self._publish = local(lambda ctx, x: protocol.public(ctx, x.only))
        self._registers = count()
        self._emitted: dict[Any, Wire] = {}
        self._forms: dict[Any, tuple[Any, Mapping[str, Any]]] = {}  # Equal products share these.
        self._entered: dict[Wire, Wire] = {}
        self._zeros: set[Wire] = set()

    @contextmanager
    def charging(self, *scopes: Payer) -> Iterator[None]:
        outer, self.scopes = self.scopes, scopes
        try:
            yield
        finally:
            self.scopes = outer

    def parameter(self, shape: Shape, width: int, holder: int) -> Wire:
        """A register that is filled from outside the current block."""
        depth = len(self.blocks) - 1
        return Wire(self, next(self._registers), shape, prod(shape), width, holder, depth, False)

    def spare(self) -> int:
        """A number above that of every register so far."""
        return next(self._registers)

    def keep(self, x: Wire) -> Wire:
        """x, which a later run takes from memory if it follows from Secrets that come again."""
        self.worth_keeping.add(x.register)
        return x

    def finish(self) -> list[Step]:
        """The main block's steps. Wires refer to their builder, so it must let go of them."""
        self._emitted.clear()
        return self.blocks.pop()

    # Steps that send nothing.

    def constant(self, value: RingArray) -> Wire:
        packed = value.pack()
        key = (value.shape, value.width, sha256(packed.data).digest())
        wire = self.local("constant", lambda: value, [], key, value.shape, value.width)
        if not value.shape and not packed.any():
            self._zeros.add(wire)
        return wire

    def integer(self, value: int, width: int) -> Wire:
        known = self._emitted.get((value, width))
        if known is None:
            known = self._emitted[value, width] = self.constant(RingArray.from_ints(value, width))
        return known

    def uniform(self, shape: Shape, width: int) -> Wire:
        return self.call("uniform", self.protocol.uniform, [], shape, width, by_chance=True)

    def common(self, shape: Shape, width: int) -> Wire:
        """Uniform elements that all parties know, and none could foresee before the job."""
        return self.call("common", _COMMON, [], shape, width, EVERYONE, by_chance=True)

    def local(
        self,
        name: str,
        function: Callable[..., RingArray],
        operands: Sequence[Wire],
        key: Any = None,
        shape: Shape | None = None,
        width: int | None = None,
        work: int = 0,
        is_modular: bool = False,
    ) -> Wire:
        """Apply a function part by part. The result is like the first operand unless told."""
        shape = operands[0].shape if shape is None else shape
        holder, raw = operands[0].holder if operands else EVERYONE, False
        if (size := prod(shape)) > work:
            work = size
        for wire in operands:
            if wire.holder != holder:
                holder = joint_holder(holder, wire.holder)
            if wire.size > work:
                work = wire.size
            raw = raw or wire.raw
        step = Local(name=name, key=key, work=work, function=function, is_modular=is_modular)
        step.shape, step.width = shape, width or operands[0].width
        return self._emit(step, operands, shape, step.width, holder, raw)

    def add(self, x: Wire, y: Wire) -> Wire:
        if self._zeros.isdisjoint((x, y)) or x.raw or y.raw:
            return self.combine("add", operator.add, x, y)
        return y if x in self._zeros else x

    def subtract(self, x: Wire, y: Wire) -> Wire:
        if self._zeros.isdisjoint((x, y)) or x.raw or y.raw:
            return self.combine("subtract", operator.sub, x, y)
        return x if y in self._zeros else -y

    def combine(self, name: str, function: Callable[..., RingArray], x: Wire, y: Wire) -> Wire:
        shape = x.shape if x.shape == y.shape else broadcast_shapes(x.shape, y.shape)
        are_alike = x.holder == y.holder and x.raw == y.raw
        return self.local(name, function, (x, y) if are_alike else self.alike([x, y]), None, shape)

    def concatenate(self, wires: Sequence[Wire], axis: int) -> Wire:
        shape = list(wires[0].shape)
        shape[axis] = sum(wire.shape[axis] for wire in wires)
        return self.local(
            "concatenate", _concatenating(axis), self.alike(wires), axis, tuple(shape)
        )

    # Changes of visibility.

    def alike(self, wires: Sequence[Wire]) -> list[Wire]:
        """The same values, in a form in which they can be added."""
        if all(map(_IS_RAW, wires)) or joint_holder(*map(_HOLDER, wires)) != NOBODY:
            return list(wires)
        return list(map(self.share, wires))

    def share(self, x: Wire) -> Wire:
        if x.raw:
            return self._shared("reshare", self.protocol.reshare, x)
        if x.holder == NOBODY:
            return x
        if x not in self._entered:
            self._entered[x] = self._enter(x)
        return self._entered[x]

    def _enter(self, x: Wire) -> Wire:
        if x.holder == EVERYONE:
            return self._shared("publish", self._publish, x)
        with self.charging(Payer(INPUTS)):
            return self._shared(
                "input", self.protocol.input, x, owner=x.holder, parties=self._parties
            )

    def hand_to(self, x: Wire, holder: int) -> Wire:
        """x with another holder: a party that already knows it, or nobody."""
        if holder == NOBODY:
            return self.share(x)
        if holder == x.holder:
            return x
        return self.call("confine", _KEPT_BY_HOLDER, [x], x.shape, x.width, holder, keeper=holder)

    def open(self, x: Wire, receivers: tuple[int, ...]) -> Wire:
        """The wire on which the receivers find x."""
        if x.holder == EVERYONE or receivers == (x.holder,):
            return x
        return self._shared("open", self.protocol.open, self.share(x), receivers=receivers)

    # Products.

    def multiply(self, x: Wire, y: Wire) -> Wire:
        shape = broadcast_shapes(x.shape, y.shape)
        if self._is_linear(x, y):
            return self.local("scale", operator.mul, [x, y], shape=shape)
        factors = [self._factor(wire).broadcast(shape) for wire in (x, y)]
        return self._product(factors, ELEMENTWISE, shape)

    def bilinear(self, x: Wire, y: Wire, form: Bilinear) -> Wire:
        """A matrix product or a convolution."""
        batch = form.batch_of(x.shape)
        if self._is_linear(x, y):
            shape = batch + form.shapes[2]
            work = prod(shape) * form.terms
            return self.local("bilinear", form.apply, [x, y], form, shape, work=work)
        return self._product([self._factor(x), self._factor(y)], form, batch)

    def add_to_product(self, product: Wire, x: Wire) -> Wire:
        """Their sum, left raw if the product is, which saves resharing it before a truncation."""
        if not product.raw or x.raw:
            return product + x
        first = self.call("first part", _FIRST_PART, [self.share(x)], x.shape, x.width, raw=True)
        return product + first

    def truncate(self, x: Wire, shift: int) -> Wire:
        """x / 2^shift, rounded either way; see `Protocol.truncate` for its range."""
        if shift == 0:
            return self.share(x) if x.raw else x
        if x.raw:
            return self._shared("truncate product", self.protocol.truncate_product, x, shift=shift)
        return self._elementwise("truncate", [x], shift=shift)

    def _is_linear(self, x: Wire, y: Wire) -> bool:
        return EVERYONE in (x.holder, y.holder) or joint_holder(x.holder, y.holder) != NOBODY

    def _factor(self, x: Wire) -> Wire:
        return x if x.holder >= 0 and self.protocol.multiplies_private else self.share(x)

    def _product(self, factors: list[Wire], form: Bilinear, shape: Shape) -> Wire:
        holders = tuple(wire.holder if wire.holder >= 0 else None for wire in factors)
        options = {"form": form, "holders": holders}
        step = _call("multiply", self.protocol.multiply, options, factors[0].width, shape)
        step.key, step.options = self._forms.setdefault(step.key, (step.key, options))
        step.item, step.elementwise = form.shapes[2], not form.dims
        step.work *= prod(step.item) * form.terms
        return self._emit(step, factors, shape + step.item, step.width, NOBODY, self.protocol.hides)

    # Bits.

    def both(self, x: Wire, y: Wire) -> Wire:
        return x * y if self._is_linear(x, y) else self._elementwise("both", [x, y])

    def sign(self, x: Wire, width: int) -> Wire:
        """[x < 0], where x fits `width` bits."""
        return self._elementwise("sign", [x.narrow(width)], result_width=1)

    def is_zero(self, x: Wire, width: int) -> Wire:
        return self._elementwise("is_zero", [x.narrow(width)], result_width=1)

    def measure(self, x: Wire, width: int) -> Wire:
        """See `Circuits.measure`. Like that of `decode`, the result is for a `Choice`."""
        return self._elementwise("measure", [x.narrow(width)])

    def lift(self, bit: Wire, width: int) -> Wire:
        return self._elementwise("lift", [bit], result_width=width)

    def bits(self, x: Wire, width: int) -> Wire:
        """The low bits of x, at least two, along a new last axis."""
        return self._elementwise("bits", [x.narrow(width)], 1, (width,))

    def rounded(self, x: Wire, width: int, kept: int) -> Wire:
        """See `Circuits.rounded`. The result must fit the width too."""
        return self._elementwise("rounded", [x.narrow(width)], kept=kept)

    def open_rounded(self, x: Wire, receivers: tuple[int, ...]) -> Wire:
        primitive = self._circuits[False].open_rounded
        return self._shared("open rounded", primitive, x, receivers=receivers)

    def weigh(self, bits: Wire, weights: Sequence[int], width: int) -> Wire:
        """The sum of the bits along the last axis, each times its weight."""
        weighted = self.lift(bits, width) * self.constant(RingArray.from_ints(weights, width))
        return weighted.sum(len(bits.shape) - 1)

    def select(self, bit: Wire, x: Wire) -> Wire:
        """bit * x."""
        if x.width == 1:
            return bit & x
        if self._is_linear(bit, x):
            return self.lift(bit, x.width) * x
        return self._elementwise("select", [bit, x])

    def where(self, bit: Wire, if_set: Wire, otherwise: Wire) -> Wire:
        return otherwise + self.select(bit, if_set - otherwise)

    def decode(self, digits: Sequence[Wire], entries: int) -> Wire:
        return self._elementwise("decode", digits, entries, digits=len(digits))

    def power(self, word: Wire, exponents: tuple[int | None, ...], signed: bool, ring: int) -> Wire:
        return self._elementwise("power", [word], ring, exponents=exponents, signed=signed)

    # Tables, of shape (count, length, columns).

    def sort(self, table: Wire, limbs: tuple[int, ...]) -> Wire:
        """See `Sorter`."""
        plain = table.holder != NOBODY
        sorter = Sorter(CLEAR if plain else self.protocol, self._parties)
        step = _table_call("sort", sorter.sort, table, limbs=limbs)
        step.plain, step.bounded = plain, True
        return self._emit(step, [table], table.shape, table.width, table.holder)

    def place(self, table: Wire, bits: int) -> Wire:
        if table.holder != NOBODY:
            work = table.size * _PASSES_OVER_A_TABLE
            return self.local("place", partial(_place, bits=bits), [table], bits, work=work)
        step = _table_call("place", Sorter(self.protocol, self._parties).place, table, bits=bits)
        return self._emit(step, [table], table.shape, table.width, NOBODY)

    def shuffle(self, table: Wire) -> Wire:
        step = _table_call("shuffle", self.protocol.shuffle, table)
        return self._emit(step, [table], table.shape, table.width, NOBODY, by_chance=True)

    # Emission.

    def call(
        self,
        name: str,
        primitive: Primitive[Any],
        operands: Sequence[Wire],
        shape: Shape,
        width: int,
        holder: int = NOBODY,
        raw: bool = False,
        by_chance: bool = False,
        **options: Any,
    ) -> Wire:
        """Any primitive on elements of this shape, in the widest ring that it meets."""
        step = _call(name, primitive, options, _widest(width, operands), shape)
        return self._emit(step, operands, shape, width, holder, raw, by_chance)

    def _elementwise(
        self,
        name: str,
        operands: Sequence[Wire],
        result_width: int | None = None,
        item: Shape = (),
        **options: Any,
    ) -> Wire:
        """The protocol's primitive of this name, or `clear`'s if someone holds the operands."""
        holder, shape = operands[0].holder, operands[0].shape
        for wire in operands[1:]:
            holder, shape = joint_holder(holder, wire.holder), broadcast_shapes(shape, wire.shape)
        plain = holder != NOBODY
        circuits, protocol = self._circuits[plain], CLEAR if plain else self.protocol
        primitive = getattr(circuits if hasattr(circuits, name) else protocol, name)
        operands = [(x if plain else self.share(x)).broadcast(shape) for x in operands]
        step = _call(name, primitive, options, _widest(result_width or 1, operands), shape)
        step.item, step.plain = item, plain
        return self._emit(step, operands, shape + item, result_width or step.width, holder)

    def _shared(self, name: str, primitive: Primitive[Any], x: Wire, **options: Any) -> Wire:
        """A primitive of the protocol whose result is shaped like its operand."""
        step = _call(name, primitive, options, x.width, x.shape)
        return self._emit(step, [x], x.shape, x.width, NOBODY)

    def _emit(
        self,
        step: Step,
        operands: Sequence[Wire],
        shape: Shape,
        width: int,
        holder: int,
        raw: bool = False,
        by_chance: bool = False,
    ) -> Wire:
        """A step whose result is left to chance runs anew each time, and at each turn of a loop."""
        registers, depth = [], len(self.blocks) - 1 if by_chance else 0
        for operand in operands:
            registers.append(operand.register)
            if operand.depth > depth:
                depth = operand.depth
        step.operands = tuple(registers)
        identity = (step.name, step.key, step.operands, width)
        wire = None if by_chance else self._emitted.get(identity)
        if wire is None:
            wire = Wire(self, next(self._registers), shape, prod(shape), width, holder, depth, raw)
            step.results, step.by_chance = (wire.register,), by_chance
            step.scopes = _in_equal_parts(self.scopes, wire.size)
            if type(step) is Call and step.rounds:
                axes = len(step.shapes[0])
                types = [(x.width, x.shape[axes:], x.holder, x.raw) for x in operands]
                step.operand_types = _operand_types(*types)
            self.blocks[depth].append(step)
            self._emitted[identity] = wire
        return wire


def _place(table: RingArray, bits: int) -> RingArray:
    return permute(table, order_of(table[..., 0].resize(bits)))


def _widest(width: int, operands: Sequence[Wire]) -> int:
    for wire in operands:
        if wire.width > width:
            width = wire.width
    return width


def _table_call(name: str, primitive: Primitive[Any], table: Wire, **options: Any) -> Call:
    count, length, columns = table.shape
    options = {"length": length, "columns": columns, **options}
    step = _call(name, primitive, options, table.width, (count,))
    step.item, step.elementwise = (length, columns), False
    step.work *= length * columns * _PASSES_OVER_A_TABLE
    return step


def _call(
    name: str, primitive: Primitive[Any], options: dict[str, Any], width: int, shape: Shape
) -> Call:
    key = tuple(options.items())
    return Call(
        name=name,
        key=key,
        work=prod(shape),
        primitive=primitive,
        options=options,
        width=width,
        shapes=(shape,),
    )
