"""Ranges, as exact bounds on the integers that encode a value, and the limits of a format."""

from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from math import ceil, floor, isinf
from typing import Final

from engine.graph.ir import DType
from engine.graph.precision import DOUBLE_BITS, NARROW, SINGLE_BITS, WIDE


@dataclass(slots=True, unsafe_hash=True)  # A frozen one takes twice as long to make.
class Interval:
    low: Final[int]
    high: Final[int]

    @classmethod
    def within(cls, bound: int) -> "Interval":
        return cls(-bound, bound)

    @classmethod
    def spanning(cls, *values: int | Fraction) -> "Interval":
        return cls(floor(min(values)), ceil(max(values)))

    @property
    def bound(self) -> int:
        return max(-self.low, self.high)

    @property
    def width(self) -> int:
        """The bits that hold every value in two's complement."""
        return max(self.high, ~self.low, 1).bit_length() + 1

    def __add__(self, other: "Interval") -> "Interval":
        return Interval(self.low + other.low, self.high + other.high)

    def __neg__(self) -> "Interval":
        return Interval(-self.high, -self.low)

    def __sub__(self, other: "Interval") -> "Interval":
        return Interval(self.low - other.high, self.high - other.low)

    def __mul__(self, other: "Interval") -> "Interval":
        low, high = other.low, other.high
        corners = (self.low * low, self.low * high, self.high * low, self.high * high)
        return Interval(min(corners), max(corners))

    def __or__(self, other: "Interval") -> "Interval":
        return Interval(min(self.low, other.low), max(self.high, other.high))

    def __le__(self, other: "Interval") -> bool:
        return other.low <= self.low and self.high <= other.high

    def __contains__(self, value: int) -> bool:
        return self.low <= value <= self.high

    def clip(self, limits: "Interval") -> "Interval":
        low, high = limits.low, limits.high
        return Interval(min(max(self.low, low), high), min(max(self.high, low), high))

    def times(self, factor: int | Fraction) -> "Interval":
        """Rounded outwards, so it also bounds a truncation."""
        above, below = factor.numerator, factor.denominator
        low, high = (self.low, self.high) if above >= 0 else (self.high, self.low)
        return Interval(low * above // below, -(-high * above // below))

    def shifted(self, bits: int) -> "Interval":
        """`times` 2^bits, for bits of either sign."""
        if bits >= 0:
            return Interval(self.low << bits, self.high << bits)
        return Interval(self.low >> -bits, -(-self.high >> -bits))

    def inside(self, bits: int) -> "Interval":
        """The values that can be shifted left by so many bits, and stay in this."""
        return Interval(-(-self.low >> bits), self.high >> bits)

    def squared(self) -> "Interval":
        least = 0 if 0 in self else min(abs(self.low), abs(self.high))
        return Interval(least**2, self.bound**2)


BIT = Interval(0, 1)


@dataclass(frozen=True)
class Format:
    """Fixed point in a ring. A value of scale s is held as the integer value * 2^s."""

    ring: int
    fraction_bits: int

    @property
    def whole_bits(self) -> int:
        """Reals are in range below 2^whole_bits: a product of two then leaves two bits free."""
        return self.ring - 2 - 2 * self.fraction_bits

    @property
    def is_wide(self) -> bool:
        """Whether functions must give all of float64's digits."""
        return self.ring > 128

    def scale(self, dtype: DType) -> int:
        return self.fraction_bits if dtype is DType.REAL else 0

    def limit(self, dtype: DType, scale: int) -> Interval:
        """The range that users are promised."""
        if dtype is DType.BOOLEAN:
            return BIT
        if dtype is DType.INTEGER:
            return Interval.within((1 << 62) - 1)
        return Interval.within((1 << self.whole_bits + scale) - self._last_place(scale))

    def kept(self, dtype: DType, scale: int) -> Interval:
        """The range of a carry or a Secret: a checked product's, and an input's added to that."""
        return self.limit(dtype, scale).times(4) + Interval.within(3)

    def capacity(self, scale: int) -> Interval:
        """The range that any value may use: it can be truncated, and two can be subtracted."""
        return _capacity(self.ring, scale - self.fraction_bits)

    def declared(self, dtype: DType, low: float, high: float, kept: bool = False) -> Interval:
        """The encodings of the values from low to high that are in range, or that may be `kept`."""
        scale = self.scale(dtype)
        limit = (self.kept if kept else self.limit)(dtype, scale)
        first = limit.low if isinf(low) else round(Fraction(low) * 2**scale)
        last = limit.high if isinf(high) else round(Fraction(high) * 2**scale)
        return Interval(first, last).clip(limit)

    def _last_place(self, scale: int) -> int:
        return 1 << max(scale - self.fraction_bits, 0)


@lru_cache(maxsize=1024, typed=True)
def _capacity(ring: int, extra_bits: int) -> Interval:
    return Interval.within((1 << ring - 2) - (1 << max(extra_bits, 0)))


DEFAULT_FORMATS = {SINGLE_BITS: Format(*NARROW), DOUBLE_BITS: Format(*WIDE)}
"""By the significant bits of a plan's reals."""
