"""What docs/numbers.md allows of each element, in exact fractions and without the compiler."""

from dataclasses import dataclass, replace
from fractions import Fraction
from functools import reduce
from math import isnan


@dataclass(frozen=True)
class Cell:
    """An element that is not faulty lies from `low` to `high`, or is NaN. Booleans are 0 and 1."""

    low: Fraction = Fraction(0)
    high: Fraction = Fraction(0)
    nan: bool = False
    may_fail: bool = False
    """It depends on a value that may be out of range."""
    must_fail: bool = False
    """It depends on a division by zero."""
    unknown: bool = False
    """Rounding decides whether it is a number at all, so nothing is claimed of it."""

    @property
    def size(self):
        return 0 if self.nan else max(-self.low, self.high)

    def holds(self, value):
        return self.low <= value <= self.high


def exactly(value):
    return Cell(nan=True) if isnan(value) else Cell(Fraction(value), Fraction(value))


def between(ends, *operands, **marks):
    """The cell that spans `ends`, with every mark of the operands."""
    for name in ("nan", "may_fail", "must_fail", "unknown"):
        marks.setdefault(name, any(getattr(x, name) for x in operands))
    return Cell(Fraction(min(ends)), Fraction(max(ends)), **marks)


def truth(possible, certain, *operands):
    if any(x.nan for x in operands):
        possible = certain = False
    return between([certain, possible], *operands, nan=False)


def less(a, b):
    return truth(a.low < b.high, a.high < b.low, a, b)


def less_equal(a, b):
    return truth(a.low <= b.high, a.high <= b.low, a, b)


def equal(a, b):
    return truth(a.low <= b.high and b.low <= a.high, a.low == a.high == b.low == b.high, a, b)


def invert(a):
    return between([1 - a.low, 1 - a.high], a)


def negative(a):
    return between([-a.low, -a.high], a)


def maximum(a, b):
    return between([max(a.low, b.low), max(a.high, b.high)], a, b)


def minimum(a, b):
    return between([min(a.low, b.low), min(a.high, b.high)], a, b)


def is_nan(a):
    return between([a.nan], a, nan=False)


def where(condition, a, b):
    chosen = [x for x, bit in ((a, 1), (b, 0)) if condition.holds(bit)]
    return between(
        [end for x in chosen for end in (x.low, x.high)],
        condition,
        *chosen,
        must_fail=condition.must_fail or all(x.must_fail for x in chosen),
        unknown=any(x.unknown for x in (condition, *chosen)) or chosen[0].nan != chosen[-1].nan,
    )


def argmax(row):
    winners = [at for at, x in enumerate(row) if x.nan][:1] or [
        at
        for at, x in enumerate(row)
        if all(x.high > y.low for y in row[:at]) and all(x.high >= y.low for y in row[at:])
    ]
    return between(winners, *row, nan=False)


class Arithmetic:
    """The operations that can round or overflow, for reals or for integers."""

    def __init__(self, ring, bits, real):
        self.place = Fraction(real, 2**bits)
        self.limit = 2 ** (ring - 2 - 2 * bits if real else 62)
        self.factor_error = Fraction(1, 2 ** min(bits + 13, 51))
        self.quotient_error = Fraction(1, 2 ** {64: 26, 128: 54, 256: 56}[ring])
        self.in_doubt = False
        """A product may have overflowed, which no selection undoes."""

    def watch(self, x, size=0):
        return replace(x, may_fail=True) if max(x.size, size) >= self.limit else x

    def checked(self, x):
        self.in_doubt |= x.unknown or x.size >= self.limit
        return x

    def rounded(self, x, places, relative=0):
        error = max(places * self.place, relative * x.size)
        return self.watch(replace(x, low=x.low - error, high=x.high + error))

    def constant(self, value):
        if isnan(value) or not self.place:
            return self.watch(exactly(value))
        return self.watch(exactly(round(Fraction(value) / self.place) * self.place))

    def add(self, a, b):
        return self.watch(between([a.low + b.low, a.high + b.high], a, b))

    def subtract(self, a, b):
        return self.add(a, negative(b))

    def multiply(self, a, b):
        return self.checked(self.rounded(_product(a, b), 1))

    def scale(self, a, factor):
        exact = _product(a, self.watch(exactly(factor)))
        return self.checked(self.rounded(exact, 2, self.factor_error))

    def divide(self, a, b):
        if a.nan or b.nan:
            return between([0], a, b)
        if not b.holds(0):
            ends = [n / d for n in (a.low, a.high) for d in (b.low, b.high)]
            quotient = self.rounded(between(ends, a, b), 2, self.quotient_error)
            return self.watch(quotient, 16 * max(x.size for x in (a, b, quotient)))
        if b.size or (a.size and a.holds(0)):
            return between([0], a, b, unknown=True)
        if a.size:
            return between([0], a, b, may_fail=True, must_fail=True)
        return between([0], a, b, nan=True)

    def total(self, row):
        return self.watch(reduce(self.add, row), sum(x.size for x in row))

    def mean(self, row):
        return self.scale(self.total(row), Fraction(1, len(row)))

    def dot(self, row, column):
        terms = list(map(_product, row, column))
        ends = [sum(x.low for x in terms), sum(x.high for x in terms)]
        self.checked(self.rounded(between(ends), 1))  # Also where some terms are NaN.
        return self.checked(self.rounded(between(ends, *terms), 1))


def _product(a, b):
    return between([x * y for x in (a.low, a.high) for y in (b.low, b.high)], a, b)
