"""How to tile a cross term, and which operand to encrypt.

A tile that is long in one direction saves ciphertexts, replies or transforms of plaintexts, and
costs more of the others. The planner prices the candidates and takes the cheapest. Prices are fixed
integers, never measurements, because both parties must arrive at the same plan.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from math import prod
from typing import NamedTuple

from engine.preprocessing.rlwe.parameters import Parameters, parameters_for
from engine.preprocessing.rlwe.tiling import Cut, Tiling, as_convolution, pieces
from engine.protocols.bilinear import Bilinear

BYTE_PRICE = 12
"""Prices are about nanoseconds. This is a link of 670 Mbit/s."""

# For each 64-bit word of an expanded polynomial.
_CIPHERTEXT_PRICE = 26  # to encrypt and to load
_PLAINTEXT_PRICE = 5
_PRODUCT_PRICE = 2
_REPLY_PRICE = 24  # to finish and to decrypt

HELD_BYTES = 128 << 20
"""Of ciphertexts at the evaluating party, which uses each many times."""
FLIGHT_BYTES = 30 << 20
"""Of the ciphertexts or sums behind one message, and of the plaintexts in one multiplication."""
_MAX_COLUMNS = 8
"""In one reply, so that no step takes long."""


class ProductPlan(NamedTuple):
    """A product of `rows` x `inner` ciphertexts with `inner` x `columns` plaintexts.

    If the right operand is encrypted, that is the tiling's product transposed. The evaluating party
    holds a block of ciphertexts at a time, and replies for all columns before it takes the next.
    """

    parameters: Parameters
    tiling: Tiling
    rows: int
    inner: int
    columns: int
    kept: int
    """The coefficients in a reply."""
    terms: int
    """The coefficients in a plaintext that are not always zero."""

    @property
    def encrypts_left(self) -> bool:
        return self.tiling.encrypts_left

    @property
    def flight(self) -> int:
        """The most ciphertexts or replies in a message."""
        return FLIGHT_BYTES // (2 * self.parameters.expanded_bytes)

    @property
    def block(self) -> tuple[int, int]:
        held = HELD_BYTES // (2 * self.parameters.expanded_bytes)
        inner = _even(self.inner, min(held, self.parameters.max_terms // self.terms))
        return _even(self.rows, min(held // inner, pieces(self.flight, 4))), inner

    @property
    def steps(self) -> tuple[int, int]:
        """A block's inner indices in one message, and its columns in one reply."""
        rows, inner = self.block
        columns = _even(self.columns, min(self.flight // rows, _MAX_COLUMNS))
        return _even(inner, min(self.flight // rows, 2 * self.flight // columns)), columns

    @property
    def ciphertexts(self) -> int:
        return self.rows * self.inner

    @property
    def replies(self) -> int:
        return self.rows * self.columns * pieces(self.inner, self.block[1])

    @property
    def traffic(self) -> int:
        sent = self.ciphertexts * self.parameters.ciphertext_bytes
        return sent + self.replies * self.parameters.reply_bytes(self.kept)

    @property
    def distance(self) -> float:
        """Of all the replies from ones that say nothing of the evaluating party's operand."""
        return self.replies * self.kept * self.parameters.distance(self.terms * self.block[1])

    @property
    def work(self) -> int:
        """The price of both parties' computing."""
        plaintexts = self.inner * self.columns * pieces(self.rows, self.block[0])
        return (self.parameters.expanded_bytes // 8) * (
            _CIPHERTEXT_PRICE * self.ciphertexts
            + _PLAINTEXT_PRICE * plaintexts
            + _PRODUCT_PRICE * self.ciphertexts * self.columns
            + _REPLY_PRICE * self.replies
        )

    @property
    def price(self) -> int:
        return BYTE_PRICE * self.traffic + self.work


@lru_cache(maxsize=1024)
def plan_for(width: int, form: Bilinear) -> ProductPlan:
    """For one cross term of one group. No operand may be empty."""
    return min(candidates(parameters_for(width), form), key=lambda plan: plan.price)


def candidates(parameters: Parameters, form: Bilinear) -> Iterator[ProductPlan]:
    convolution = as_convolution(form)
    whole = [Cut.whole(axis) for axis in convolution.axes]
    for windows, taps in product(
        _halvings([cut.windows for cut in whole]), _halvings([cut.taps for cut in whole])
    ):
        cuts = tuple(map(Cut, convolution.axes, windows, taps))
        untiled = Tiling(convolution, cuts, (1, 1, 1))
        cell, extent = untiled.cell, untiled.extent
        for m, n, p in _tiles(extent, parameters.degree // cell):
            tiling, kept = Tiling(convolution, cuts, (m, n, p)), m * p * prod(windows)
            rows, inner, columns = map(pieces, extent, (m, n, p))
            yield ProductPlan(parameters, tiling, rows, inner, columns, kept, n * p * prod(taps))
            turned = tiling._replace(encrypts_left=False)
            yield ProductPlan(parameters, turned, columns, inner, rows, kept, m * n * cell)


def _halvings(sizes: list[int]) -> Iterator[tuple[int, ...]]:
    """From these sizes down to ones, by halving the longest."""
    yield tuple(sizes)
    while (longest := max(sizes, default=1)) > 1:
        sizes[sizes.index(longest)] = pieces(longest, 2)
        yield tuple(sizes)


def _tiles(extent: tuple[int, int, int], room: int) -> Iterator[tuple[int, int, int]]:
    """Tiles of at most `room` cells, with as many inner indices as then fit."""
    rows, inner, columns = extent
    for m in _lengths(rows, room):
        for p in _lengths(columns, room // m):
            yield m, _even(inner, room // (m * p)), p


def _lengths(size: int, most: int) -> list[int]:
    """About a length for each power of two, and the longest."""
    limits = (min(most, 1 << n) for n in range(min(size, most).bit_length() + 1))
    return sorted({_even(size, limit) for limit in limits if limit})


def _even(size: int, most: int) -> int:
    """The shortest step that cuts `size` into as few pieces as `most` does."""
    return pieces(size, pieces(size, most))
