"""The lowering context. It checks an unproved range in secret, or without `checks` trusts it.

Every rule states here what it needs, and never asks which of the two will happen. A check yields a
bit for each element, which `lowering` turns into a fault mark on the result. That of a product
yields evidence against the whole result; see `overflow`.
"""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from engine.compiler.builder import Builder, Wire
from engine.compiler.interval import DEFAULT_FORMATS, Format, Interval
from engine.compiler.marks import Blame, Flags
from engine.compiler.number import Constant, Number, Operand
from engine.compiler.pooling import Pool
from engine.compiler.residues import Modular
from engine.graph.epsilons import Epsilons
from engine.graph.ir import Line, Node

_T = TypeVar("_T")


class Lowering:
    """The context that every rule works in, as `ctx`."""

    def __init__(
        self, builder: Builder, format: Format, checks: bool, significant_bits: int = 53
    ) -> None:
        self.builder = builder
        self.format = format
        self.working_bits = (format.ring - 4) // 2
        """The working scale: the finest at which two numbers up to 2 can be multiplied."""
        self.input_bits = self.significant_bits = significant_bits
        """Of the plan's real inputs, and of the current operation's operands."""
        self.conceals_rounding = format == DEFAULT_FORMATS[significant_bits]
        """Whether an opened real keeps only its significant bits, and products their low words."""
        self.ties = format in DEFAULT_FORMATS.values()
        """Whether computed reals are compared with a margin. Other formats may be too coarse."""
        self.trusting = not checks
        self.checking = checks or not builder.protocol.hides
        """`clear` checks even what the user promised, to name the line that breaks it."""
        self.faults = Flags(builder) if builder.protocol.hides else Blame(builder)
        self.nans = Flags(builder)
        self.modular = Modular(builder)
        self.pool = Pool(builder, self.modular)

        self._of_scalars: dict[object, Any] = {}

        self.line = Line("<input>", 0)
        self.checked: dict[Line, bool] = {}
        self.causes: dict[int, str] = {}
        """See `Schedule.causes`."""
        self.epsilons = Epsilons(set(), set())
        self.may_vanish = False
        """Whether the current node's result is one of `Epsilons.terms`."""
        self.probe: Callable[[Node, int, Number], None] | None = None
        """Is shown each result of each node."""
        self.operands: list[Operand] = []
        """Of the current node, as they came."""
        self.new_faults: list[Wire] = []
        self.new_nan: Wire | None = None
        self.evidence: list[Wire] = []

    def once_for(self, x: Constant, facts: Hashable, work: Callable[[], _T]) -> _T:
        """`work()`, which follows from x and the facts. A Python loop gives x anew at each turn."""
        if x.shape:
            return work()
        tail = None if x.tail is None else x.tail.tobytes()
        key = (x.value.tobytes(), x.value.dtype, tail, x.dtype, x.line, facts)
        if key not in self._of_scalars:
            self._of_scalars[key] = work()
        known: _T = self._of_scalars[key]
        return known

    def must_check(self, proved: bool) -> bool:
        self.checked[self.line] = self.checked.get(self.line, False) or not proved
        return self.checking and not proved

    def contain(self, x: Number, limit: Interval | None = None) -> Number:
        """Keep a result within capacity. If it may not be, hold it to `limit` or the format's."""
        if x.range <= self.format.capacity(x.scale):
            self.must_check(proved=True)
            return x
        limit = limit or self.format.limit(x.dtype, x.scale)
        if self.must_check(proved=False):
            self.new_faults.append(self.outside(x, limit))
        return x.but(range=x.range.clip(limit))

    def confine(self, x: Number, limit: Interval) -> Number:
        """Hold an operand to `limit`. The fault goes into its own marks."""
        if x.range <= limit:
            return x
        marks = x.marks
        if self.must_check(proved=False):
            fault = self.raised(self.outside(x, limit), marks.nan)
            marks = marks._replace(fault=self.faults.either(marks.fault, fault))
        return x.but(range=x.range.clip(limit), marks=marks, columns=())

    def raised(self, failed: Wire, nan: Wire | None) -> Wire:
        """The fault mark for a failed check. What lies beneath a NaN cannot fail."""
        return self.faults.raised(failed if nan is None else failed & ~nan, self.line)

    def outside(self, x: Number, limit: Interval) -> Wire:
        # x may fill the ring. A difference then wraps only if x is outside, and one sign shows it.
        width = (x.range - limit).width + 1
        sides = [x.wire - limit.low] * (x.range.low < limit.low)
        sides += [limit.high - x.wire] * (x.range.high > limit.high)
        signs = [self.builder.sign(side, width) for side in sides]
        return signs[0] | signs[-1]
