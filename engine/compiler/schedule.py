"""The schedule: what every party runs, in the same order, on numbered registers.

A register holds a `Share`: of a shared value, or with one part for a plain one. It holds None at a
party that cannot see the value.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from math import prod
from typing import Any, NamedTuple

from engine.compiler.interval import Interval
from engine.graph.ir import Line, Shape
from engine.protocols.material import Bill, Kind, LastingMask
from engine.protocols.primitive import SLICE, Cost, Primitive
from engine.protocols.protocol import Kept
from engine.protocols.randomness import Streams
from engine.ring.array import RingArray
from engine.ring.kernels import carrier

WAVE = 32
"""Slices in flight at once. A larger tensor takes more rounds, not more working memory."""
STRIP_BYTES = 1 << 17
"""Of one array in one execution of a primitive, whose temporaries then stay in the cache."""


class Payer(NamedTuple):
    """Whom the profile charges: a scope, for a linear operation or for another."""

    scope: str
    linear: bool = True


@dataclass(eq=False, kw_only=True, slots=True)
class Step:
    name: str
    key: Any = None
    """What determines the step beside its name and its layouts, for the digest and for tapes."""
    operands: tuple[int, ...] = ()
    results: tuple[int, ...] = ()
    scopes: Mapping[Payer, int] = field(default_factory=dict)
    """The scopes that pay for the step, with their weights."""
    work: int = 0
    """Roughly, operations on elements."""
    by_chance: bool = False
    """Whether its result is drawn anew each time."""

    number: int = 0
    """Unique in its schedule. With `start` and `frees`, it is set by `timeline`."""
    start: int = 0
    frees: tuple[int, ...] = ()

    @property
    def rounds(self) -> int:
        return 0

    @property
    def is_immediate(self) -> bool:
        """Whether it is done in one go, without a message or material."""
        return isinstance(self, Local)


@dataclass(eq=False, kw_only=True, slots=True)
class Local(Step):
    """A function applied part by part. On a shared value it has to be linear."""

    function: Callable[..., RingArray]
    shape: Shape = ()
    width: int = 0
    """Those of its result."""
    is_modular: bool = False
    """Whether it first takes the connection's `Field`."""

    def function_for(self, streams: Streams) -> Callable[..., RingArray]:
        return partial(self.function, streams.field) if self.is_modular else self.function


class Operand(NamedTuple):
    """The type of one element of a call's operand; see `Wire`."""

    width: int
    item: Shape
    holder: int
    raw: bool


class Slicing(NamedTuple):
    """How a call is cut up, and what that costs. Equal calls share one, so nothing changes it."""

    slices: Sequence[range]
    costs: Sequence[Cost]
    bill: Bill
    bytes: int
    rounds: int


@lru_cache(maxsize=4096)
def _slicing(
    cost_of: Callable[..., Cost],
    options: tuple[tuple[str, Any], ...],
    width: int,
    count: int,
    plain: bool,
    most: int | None,
    wave: int,
) -> Slicing:
    # A local step on shares is one pass over memory, which slices would only copy again.
    talks = cost_of(1, width, **dict(options)).rounds
    size = most if most and (talks or plain) else max(count, 1)
    slices = [range(i, min(i + size, count)) for i in range(0, max(count, 1), size)]
    by_length = {n: cost_of(n, width, **dict(options)) for n in set(map(len, slices))}
    costs = [by_length[len(part)] for part in slices]
    bill = sum((Counter(cost.material) for cost in costs), Counter[Kind]())
    rounds = costs[0].rounds * -(-len(slices) // wave)
    return Slicing(slices, costs, bill, sum(cost.bytes for cost in costs), rounds)


@dataclass(eq=False, kw_only=True)
class Call(Step):
    """A primitive. A batch has several results, and the operands of each in turn."""

    primitive: Primitive[Any]
    options: Mapping[str, Any]
    width: int
    shapes: tuple[Shape, ...]
    """The shape of each result's elements. An element may be a matrix, of shape `item`."""
    item: Shape = ()
    operand_types: tuple[Operand, ...] = ()
    """Of one member, if it sends anything."""
    plain: bool = False
    """Whether this is work on plain values, which only those who hold them do."""
    elementwise: bool = True
    bounded: bool = False
    """Whether its cost is only a bound. It then asks for its material, and may finish early."""

    _slicing: Slicing | None = field(default=None, init=False, repr=False)

    @property
    def slicing(self) -> Slicing:
        """Compiling reads only this. A `cached_property` would give each step a dict of its own."""
        if self._slicing is None:
            options, count = tuple(self.options.items()), sum(map(prod, self.shapes))
            most = SLICE if self.elementwise else None
            self._slicing = _slicing(
                self.primitive.cost, options, self.width, count, self.plain, most, WAVE
            )
        return self._slicing

    @property
    def rounds(self) -> int:
        return (self._slicing or self.slicing).rounds

    @cached_property
    def is_immediate(self) -> bool:
        return not (self.rounds or self.bill or self.bounded) and len(self.slices) == 1

    @cached_property
    def count(self) -> int:
        return self.slices[-1].stop

    @cached_property
    def slices(self) -> Sequence[range]:
        return self.slicing.slices

    @cached_property
    def slice_costs(self) -> Sequence[Cost]:
        return self.slicing.costs

    @cached_property
    def bill(self) -> Bill:
        return self.slicing.bill


def strip_length(step: Call) -> int:
    """The elements of a slice that go through the primitive together."""
    if step.elementwise and step.rounds:
        return STRIP_BYTES // carrier(step.width).itemsize
    return max(len(step.slices[0]), 1)


@dataclass(frozen=True, eq=False)
class Block:
    """Steps in the order in which they start."""

    parameters: tuple[int, ...]
    steps: tuple[Step, ...]
    results: tuple[int, ...]
    rounds: int

    def walk(self, repeats: int = 1) -> Iterator[tuple[Step, int]]:
        """Every step, those of loops included, with the number of times that it runs."""
        for step in self.steps:
            yield step, repeats
            if isinstance(step, Loop):
                yield from step.body.walk(repeats * step.length)


@dataclass(eq=False, kw_only=True)
class Loop(Step):
    """Operands: the carries, arrays read a row a turn, then values that the body captures.
    Results: the carries, then each turn's other results, stacked."""

    body: Block
    length: int
    carries: int
    sliced: int
    unbatched: Sequence[Step]
    """The body's steps as they were emitted."""

    @property
    def rounds(self) -> int:
        return self.length * self.body.rounds


@dataclass(frozen=True)
class Port:
    """The registers of an input or an output, and how to read its integers."""

    registers: Mapping[str, int]
    """Of its "value", and of those that it has of these: "fault" and "nan", a mark for each
    element, and "verdict", one fault mark for all. Only a Secret has "fault"."""
    scale: int
    range: Interval
    computed: bool = False
    """Whether it is a real with noise; see `ties`."""


class Group(NamedTuple):
    """Secrets whose work is kept together; see `weights`."""

    secrets: tuple[int, ...]
    """Their positions among the inputs."""
    repeatable: bool
    """Whether all that its lasting masks hide has the same shares in every run."""
    worth_storing: bool
    """Whether a store should hold its kept triples, which it does beside the ordinary ones."""


class Masking(NamedTuple):
    group: int
    mask: LastingMask
    holder: int | None
    """The one party that needs the masked operand, if only one does."""


class Variant(NamedTuple):
    """Its main block also takes what each recalled group kept, and gives what the others keep."""

    schedule: "Schedule"
    given: Mapping[int, int]
    """How many registers each of those others gives, in their order."""


@dataclass(frozen=True)
class Weights:
    groups: tuple[Group, ...]
    steady: Mapping[int, int]
    """The group of each register that a later run may take from memory."""
    maskings: Mapping[int, Masking]
    """By the register of the product."""
    primitives: Kept | None
    spare: int
    """No register has this number or a higher one."""
    variants: dict[tuple[frozenset[int], frozenset[int]], Variant] = field(default_factory=dict)

    @cached_property
    def group_of_mask(self) -> dict[int, int]:
        return {masking.mask.number: masking.group for masking in self.maskings.values()}

    @cached_property
    def maskable(self) -> frozenset[int]:
        return frozenset(self.group_of_mask.values())


@dataclass(frozen=True)
class Schedule:
    main: Block
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    digest: bytes
    scopes: tuple[str, ...]
    checked: Mapping[Line, bool] = field(default_factory=dict)
    """The lines that could overflow, and whether that has to be checked."""
    causes: Mapping[int, str] = field(default_factory=dict)
    """Of the faults that name one. Under `clear`, by their positions among the `culprits`."""
    culprits: tuple[Line, ...] = ()
    """Under `clear`, the lines that fault marks name; see `marks.Blame`."""
    weights: Weights | None = None
    """If it has any, a run follows one of its `variants`."""

    @cached_property
    def steps(self) -> list[tuple[Step, int]]:
        """By number: each step, and how often it runs."""
        return list(self.main.walk())

    @cached_property
    def bill(self) -> Bill:
        """The material for one run."""
        total: Counter[Kind] = Counter()
        for step, repeats in self.steps:
            if isinstance(step, Call):
                for kind, count in step.slicing.bill.items():
                    total[kind] += count * repeats
        return dict(sorted(total.items()))
