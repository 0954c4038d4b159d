"""What the compiler knows of a value of the graph."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from engine.compiler.builder import Wire
from engine.compiler.interval import BIT, Interval
from engine.compiler.schedule import Payer
from engine.graph.dtypes import Array
from engine.graph.ir import DType, Line, Shape


class Marks(NamedTuple):
    """Which elements are faulty, and which are NaN. None means that none can be.

    Each wire broadcasts to the value's shape. Beneath a mark, the value means nothing.
    """

    fault: Wire | None = None
    nan: Wire | None = None
    below: Wire | None = None
    above: Wire | None = None
    """These two stand for minus and plus infinity; see `infinities`."""


class Huge(NamedTuple):
    """Of the constants behind a value's marks for infinity."""

    line: Line
    least: float
    """In magnitude."""
    certain: bool = True
    """False once a maximum or minimum has most likely dropped them."""

    def join(self, other: "Huge") -> "Huge":
        smaller = self if self.least <= other.least else other
        return smaller._replace(certain=self.certain or other.certain)


@dataclass(frozen=True, eq=False, repr=False)
class Doubt:
    """The checks that a value depends on; see `doubts`. Unlike a mark, nothing drops it."""

    evidence: tuple[Wire, ...] = ()
    earlier: "tuple[Doubt, ...]" = ()


class Term(NamedTuple):
    """A summand, whose rounding a sum has inherited. `share` scales the usual margin."""

    size: "Number"
    share: float

    def on(self, wire: Wire) -> "Term":
        return self._replace(size=self.size.holding(wire, self.size.range | Interval(0, 0)))


@dataclass(frozen=True, eq=False)
class Noise:
    """How far a real may be from what decimal arithmetic would give; see `ties`."""

    exact: bool = False
    """Whether it is an input, or was only chosen from inputs."""
    long: bool = False
    """Whether, though it compares exactly, it may have more significant bits than its float."""
    pair: bool = False
    """Whether it is the sum of two such, and so has the right sign."""
    waived: bool = False
    """Whether the library has asked for plain comparisons."""
    places: float = 4
    terms: tuple[Term, ...] = ()


EXACT = Noise(exact=True, places=0.5)
LONG = Noise(exact=True, long=True, places=0.5)


@dataclass(frozen=True, eq=False)
class Number:
    wire: Wire
    """The integers value * 2^scale. Who can see them is the wire's `holder`."""
    dtype: DType
    scale: int
    range: Interval
    """Holds every unmarked integer on the wire: proved, checked, or without checks promised."""
    marks: Marks = field(default_factory=Marks)
    huge: Huge | None = None
    doubt: Doubt | None = None
    noise: Noise = Noise()
    from_integers: bool = False
    """Whether no real input went into it, so that numpy would hold it in float64."""
    low: "Number | None" = None
    """What it lacks; see `low_words`. `lowering.lower` sets these four, so rules need not."""
    unrounded: "Number | None" = None
    """The product that its check has truncated."""

    columns: tuple[Interval, ...] = ()
    """An input's range for each position on its last axis."""
    bit: Wire | None = None
    """The boolean that this number was cast from. A product with it is a selection."""
    source: "tuple[Number, Callable[[Wire], Wire]] | None" = None
    """The number that this one rearranges, and how, so that both are read at once."""
    unpaid: tuple[Payer, ...] = ()
    """The scopes whose products are in it and still await their truncation."""

    @property
    def shape(self) -> Shape:
        return self.wire.shape

    def holding(self, wire: Wire, range: Interval, scale: int | None = None) -> "Number":
        """Another number of this dtype, without marks."""
        return Number(wire, self.dtype, self.scale if scale is None else scale, range)


def boolean(wire: Wire) -> Number:
    return Number(wire, DType.BOOLEAN, 0, BIT)


@dataclass(frozen=True, eq=False)
class Constant:
    """A constant stays a float until its use says which scale suits it."""

    value: Array
    dtype: DType
    line: Line
    tail: Array | None = None
    """What a factor lacks as a float."""

    @property
    def shape(self) -> Shape:
        return self.value.shape


Operand = Number | Constant
