"""The exact distribution of Mann and Whitney's U, for secret sizes m <= 8 and n.

The orders with U = u are counted by q^u in the product of (1 - q^(n+i)) / (1 - q^i), for i up to m.
Sorted by the powers of q^n, those with U <= u number T(m, k, u - k n), summed over k. T is public,
and does not depend on n. It is read from a table, and past that from the polynomial it tends to.
"""

from functools import cache, reduce
from itertools import combinations
from math import factorial
from typing import Any

import numpy as np

from engine.library.ties import exact
from engine.stats.arithmetic import inverse, reals

FEW = 8
"""scipy's p-value is exact if the smaller sample is no larger."""

_TERMS = FEW // 2
"""The lower half of the distribution needs no more."""
_TABULATED = 4096
"""From there on, the polynomial is off by less than 1e-7 of T."""


def at_most(u: Any, m: Any, n: Any, longest: int) -> Any:
    """The chance that U <= u, with m <= n <= longest. It means nothing if m > FEW."""
    is_upper = exact(2 * u - m * n) > 0
    u = np.where(exact(m) > FEW, 0.0, np.where(is_upper, m * n - u - 1, u))
    t = u - n * np.arange(_TERMS)
    length = min(_TERMS * longest + 1, _TABULATED)
    size, points = reals(exact(m) == np.arange(FEW + 1)), exact(t)[:, None] == np.arange(length)
    near = size @ (_table(length) * reals(points)).sum(-1)
    steps, far = np.maximum(t + 1, 1), np.zeros(_TERMS)
    if length == _TABULATED:
        point, terms = inverse(steps), np.tensordot(size, _polynomials(), 1).T
        far = reduce(lambda total, term: total * point + term, terms[::-1])
    scaled = np.where(exact(t) >= length, far, near)
    counts = np.arange(1, FEW + 1)[:, None]
    ratios = np.where(counts <= exact(m), steps * inverse(n + counts), 1.0)
    while len(ratios) > 2:
        ratios = ratios[::2] * ratios[1::2]
    lower = np.sum(scaled * ratios[0] * ratios[1])  # In this order, a tiny chance keeps its digits.
    return np.where(is_upper, 1 - lower, lower)


def _shifts(m: int, k: int) -> list[int]:
    return [sum(chosen) for chosen in combinations(range(1, m + 1), k)]


@cache
def _table(length: int) -> Any:
    """T m! / (t + 1)^m by m, k and t. So scaled, it stays near 1."""
    table, partitions = np.zeros((FEW + 1, _TERMS, length)), np.ones(length)
    for m in range(1, FEW + 1):
        for start in range(m):
            partitions[start::m] = partitions[start::m].cumsum()
        for k in range(min(m + 1, _TERMS)):
            counts = np.convolve(partitions, np.bincount(_shifts(m, k)))[:length]
            table[m, k] = (-1) ** k * counts * factorial(m) / np.arange(1.0, length + 1) ** m
    return table


@cache
def _polynomials() -> Any:
    """The same as coefficients of 1 / (t + 1): the residue of T's generating function at q = 1."""
    orders = np.arange(FEW + 1)
    factorials = np.array([*map(factorial, orders.tolist())], float)
    bernoulli = np.array([1, 1 / 2, 1 / 6, 0, -1 / 30, 0, 1 / 42, 0, -1 / 30]) / factorials
    found, series = np.zeros((FEW + 1, _TERMS, FEW + 1)), bernoulli
    for m in range(1, FEW + 1):
        series = np.convolve(series, bernoulli * float(m) ** orders)[: FEW + 1]
        for k in range(min(m + 1, _TERMS)):
            shifted = np.sum((-1.0 - np.c_[_shifts(m, k)]) ** orders / factorials, 0)
            terms = np.convolve(series, shifted)[: m + 1] / factorials[m::-1]
            found[m, k, : m + 1] = (-1) ** k * terms
    return found
