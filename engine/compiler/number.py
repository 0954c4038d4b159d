"""What the compiler knows of a value of the graph.

Nothing here changes once it is made. Where that is said by `Final`, a frozen class was too slow.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Any, Final, NamedTuple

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


UNMARKED = Marks()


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
        return Term(self.size.holding(wire, self.size.range | Interval(0, 0)), self.share)


@dataclass(eq=False, slots=True)
class Noise:
    """How far a real may be from what decimal arithmetic would give; see `ties`."""

    exact: Final[bool] = False
    """Whether it is an input, or was only chosen from inputs."""
    long: Final[bool] = False
    """Whether, though it compares exactly, it may have more significant bits than its float."""
    pair: Final[bool] = False
    """Whether it is the sum of two such, and so has the right sign."""
    waived: Final[bool] = False
    """Whether the library has asked for plain comparisons."""
    places: Final[float] = 4
    terms: Final[tuple[Term, ...]] = ()


ROUNDED = Noise()
EXACT = Noise(exact=True, places=0.5)
LONG = Noise(exact=True, long=True, places=0.5)


@dataclass(eq=False, slots=True)
class Number:
    wire: Final[Wire]
    """The integers value * 2^scale. Who can see them is the wire's `holder`."""
    dtype: Final[DType]
    scale: Final[int]
    range: Final[Interval]
    """Holds every unmarked integer on the wire: proved, checked, or without checks promised."""
    marks: Final[Marks] = UNMARKED
    huge: Final[Huge | None] = None
    doubt: Final[Doubt | None] = None
    noise: Final[Noise] = ROUNDED
    from_integers: Final[bool] = False
    """Whether no real input went into it, so that numpy would hold it in float64."""
    low: Final["Number | None"] = None
    """What it lacks; see `low_words`. `lowering.lower` sets these four, so rules need not."""
    unrounded: Final["Number | None"] = None
    """The product that its check has truncated."""

    columns: Final[tuple[Interval, ...]] = ()
    """An input's range for each position on its last axis."""
    bit: Final[Wire | None] = None
    """The boolean that this number was cast from. A product with it is a selection."""
    source: Final["tuple[Number, Callable[[Wire], Wire]] | None"] = None
    """The number that this one rearranges, and how, so that both are read at once."""
    unpaid: Final[tuple[Payer, ...]] = ()
    """The scopes whose products are in it and still await their truncation."""

    @property
    def shape(self) -> Shape:
        return self.wire.shape

    def but(self, **changes: Any) -> "Number":
        """As `dataclasses.replace`, in a third of the time."""
        copy = Number(*_fields_of(self))
        for name, value in changes.items():
            setattr(copy, name, value)
        return copy

    def holding(self, wire: Wire, range: Interval, scale: int | None = None) -> "Number":
        """Another number of this dtype, without marks."""
        return Number(wire, self.dtype, self.scale if scale is None else scale, range)


_fields_of = attrgetter(*(each.name for each in fields(Number)))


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
