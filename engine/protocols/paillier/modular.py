"""Arithmetic on long integers.

Loops over elements are Python's, not numpy's, so that other threads get their turns at the GIL.
"""

import secrets
from collections.abc import Iterable
from typing import Any, TypeAlias

from engine.errors import ConfigError, needs_extra

Long: TypeAlias = Any
"""A gmpy2.mpz."""

_FEW_POWERS = 8


def gmp() -> Any:
    try:
        import gmpy2
    except ImportError:
        raise ConfigError(needs_extra("Paillier encryption", "he")) from None
    return gmpy2


def secret_power(base: Long, exponent: Long, modulus: Long) -> Long:
    """By GMP's routine whose time does not depend on the exponent's bits."""
    with gmp().context(allow_release_gil=True):
        return gmp().powmod_sec(base, exponent, modulus)


def random_prime(low: int, high: int) -> Long:
    """Uniform among the primes in [low, high) that are 3 modulo 4."""
    while True:
        candidate = gmp().mpz(low + secrets.randbelow(high - low)) | 3
        if candidate < high and gmp().is_prime(candidate, 32):
            return candidate


def product(factors: Iterable[Long], modulus: Long) -> Long:
    result = gmp().mpz(1)
    for factor in factors:
        result = result * factor % modulus
    return result


def product_of_powers(bases: Iterable[Long], exponents: Iterable[int], modulus: Long) -> Long:
    """The exponents have signs, and all negative ones share one inverse."""
    powers = list(zip(bases, exponents, strict=True))
    above = _positive_powers([(base, e) for base, e in powers if e > 0], modulus)
    below = _positive_powers([(base, -e) for base, e in powers if e < 0], modulus)
    return above * gmp().invert(below, modulus) % modulus


def _positive_powers(powers: list[tuple[Long, int]], modulus: Long) -> Long:
    """Pippenger's method: the bases share their squarings, and are grouped by each digit."""
    if len(powers) < _FEW_POWERS:
        return product((pow(base, e, modulus) for base, e in powers), modulus)
    window, result = max(2, len(powers).bit_length() - 3), gmp().mpz(1)
    radix = 1 << window
    for shift in reversed(range(0, max(e for _, e in powers).bit_length(), window)):
        by_digit = [1] * radix
        for base, e in powers:
            if digit := (e >> shift) % radix:
                by_digit[digit] = by_digit[digit] * base % modulus
        result, running = pow(result, radix, modulus), 1
        for group in reversed(by_digit[1:]):  # Group d stays in `running` for d turns.
            running = running * group % modulus
            result = result * running % modulus
    return result


class FixedBase:
    """Powers of one base, at one multiplication for each `window` bits of the exponent."""

    def __init__(self, base: Long, modulus: Long, window: int) -> None:
        self._base, self._modulus, self._window = base, modulus, window
        self._table: list[list[Long]] = []
        """Row i, column d is base^(d * 2^(window * i)). It grows on demand."""

    def power(self, exponent: int, bits: int) -> Long:
        """For 0 <= exponent < 2^bits."""
        result, modulus, window = 1, self._modulus, self._window
        last = (1 << window) - 1
        for row in self._rows(-(-bits // window)):
            result = result * row[exponent & last] % modulus
            exponent >>= window
        return result

    def _rows(self, count: int) -> list[list[Long]]:
        rows = self._table[:count]
        if len(rows) < count:
            while len(rows) < count:
                step = rows[-1][-1] * rows[-1][1] % self._modulus if rows else self._base
                row = [gmp().mpz(1)]
                for _ in range(1, 1 << self._window):
                    row.append(row[-1] * step % self._modulus)
                rows.append(row)
            self._table = rows  # Replaced whole, since threads may share a key.
        return rows
