"""Sorting in n log n: shuffle, then quicksort with the comparisons opened.

After Hamada, Kikuchi, Ikarashi, Chida and Takahashi (ICISC 2012). The keys must be distinct and
truly within their widths; the compiler sees to both. Their ranks after a secret shuffle are then a
uniform permutation, whatever the data, and those ranks are all that the opened bits show.
Pivots are medians of samples, and 100,000 keys take about 17 comparisons each, in 22 levels.

The cost is random, and is declared as a bound on the levels and one on the comparisons. A sort that
would pass either stops with an error. The chance of that does not depend on the data, and each
bound says how far it is shown to be below 2^-41.
"""

from fractions import Fraction
from functools import lru_cache
from itertools import starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.errors import Error
from engine.protocols.circuits import Circuits
from engine.protocols.material import padded
from engine.protocols.permutation import order_of, permute
from engine.protocols.primitive import SLICE, Context, Cost, Exchange, Primitive, Rounds, together
from engine.protocols.protocol import Protocol
from engine.protocols.share import Words
from engine.ring.partition import Partition

Answers = NDArray[np.bool_]

_LN_2 = Fraction(6932, 10000)  # rounded up
_OPENING = 3  # A shuffle uses the tags below it.
_SPARE_COMPARISONS = 12
"""For each element of one row, beyond 2 ln(length) for each element of every row."""
_LAST_LEVEL = 1 << 13
"""So many comparisons cost less than another level would."""


def most_levels(rows: int, length: int) -> int:
    """Passed with a chance below 2^-41, at any size.

    A uniform pivot shrinks the expected sum of the segments' sizes to the power p by 2 / (p + 1).
    A sample's median splits more evenly, and so does no worse. The sum starts at rows length^p and
    is at least 2^p while a segment is left, so Markov's inequality gives a bound for every p.
    """

    def is_enough(depth: int) -> bool:
        best = 3 * depth // (2 * length.bit_length())  # p + 1 is best near depth / ln(length / 2).
        powers = range(max(best - 1, 1), best + best // 2 + 2)
        return any(rows * length**p << depth + 41 < (p + 1) ** depth << p for p in powers)

    depth = length.bit_length()
    while depth < length - 1 and not is_enough(depth):
        depth += 1
    return max(min(depth, length - 1), 0)


def most_comparisons(rows: int, length: int) -> int:
    """Passed with a chance below 2^-41 for any number of rows, at the lengths where it is computed.

    If one row's count C has E exp(2.4 (C / n - 2 ln n)) <= 1, then so has a sum of rows, and
    Markov's inequality leaves exp(-2.4 * 12). The exact recurrence gives under 0.12 for every n up
    to 512, and falls on the powers of two up to 4,096. The rest is extrapolation.
    """
    logarithm = _LN_2 * Fraction((length**8).bit_length(), 8)
    likely = int(length * (2 * logarithm * rows + _SPARE_COMPARISONS))
    return min(likely, rows * length * (length - 1) // 2)


class Sorter:
    """`sort` takes tables of shape (count, length, columns), and orders the rows of each.

    The first columns are the limbs of the key, least significant first. Limb i is non-negative and
    has `limbs[i]` bits.

    `place` moves each row to the position in the low `bits` of its first column. The compiler sees
    to it that these are a permutation. After a shuffle they are a uniform one, and are opened.
    """

    def __init__(self, protocol: Protocol, parties: int) -> None:
        self._protocol = protocol
        self._sign = Circuits(protocol).sign
        self._everyone = tuple(range(parties))
        self.sort = Primitive(self._sort, self._cost, linear=False, circuit=True)
        self.place = Primitive(self._place, self._place_cost, linear=False)

    def _place(self, ctx: Context, x: Words, length: int, columns: int, bits: int) -> Rounds[Words]:
        shuffled = yield from self._protocol.shuffle.run(ctx, x, length, columns)
        places = shuffled.map(lambda part: part[..., 0].reshape(-1).resize(bits))
        opening = ctx.child(_OPENING, ctx.count * length, bits)
        opened: Any = yield from self._protocol.open.run(opening, places, self._everyone)
        order = order_of(opened.only.reshape((ctx.count, length)))
        return shuffled.map(lambda part: permute(part, order))

    def _place_cost(self, count: int, width: int, length: int, columns: int, bits: int) -> Cost:
        opening = self._protocol.open.cost(count * length, bits, receivers=self._everyone)
        return self._protocol.shuffle.cost(count, width, length=length, columns=columns) + opening

    def _sort(
        self, ctx: Context, x: Words, length: int, columns: int, limbs: tuple[int, ...]
    ) -> Rounds[Words]:
        if not self._protocol.hides:
            order = order_of(*(x.only[..., at].resize(bits) for at, bits in enumerate(limbs)))
            return x.map(lambda part: permute(part, order))
        shuffled: Words = yield from _call(
            ctx, 0, self._protocol.shuffle, ctx.count, ctx.width, x, length=length, columns=columns
        )
        keys = [_limb(shuffled[..., at], bits) for at, bits in enumerate(limbs)]
        partition = Partition(ctx.count, length)
        budget = most_comparisons(ctx.count, length)
        for level in range(1, most_levels(ctx.count, length) + 1):
            partition.finish_within(min(budget, _LAST_LEVEL))  # which cannot pass either bound
            budget -= partition.questions
            if not partition.questions or budget < 0:
                break
            comparing = ctx.child(level, partition.questions, 1)
            partition.split((yield from self._compare(comparing, keys, partition)))
        if partition.questions:
            raise Error("A sort ran past its bound, by a very rare chance. Run the job again.")
        order = partition.order.reshape(ctx.count, length) % max(length, 1)
        return shuffled.map(lambda part: permute(part, order))

    def _compare(self, ctx: Context, keys: list[Words], partition: Partition) -> Rounds[Answers]:
        """In equal slices, among which the parties' roles turn. A remainder is not worth one."""
        size = padded(-(-ctx.count // max(ctx.count // SLICE, 1)))

        def one(number: int, start: int) -> Rounds[Answers]:
            count = min(size, ctx.count - start)
            gaps = [key.map(lambda part: partition.gaps(part, start, count)) for key in keys]
            return (yield from self._below(ctx.child(ctx.turn + number, count, 1), gaps))

        slices = starmap(one, enumerate(range(0, ctx.count, size)))
        return np.concatenate((yield from together(*slices)))

    def _below(self, ctx: Context, gaps: list[Words]) -> Rounds[Answers]:
        """Open the sign of a difference in limbs. Each limb borrows from the next."""
        protocol, count, borrow = self._protocol, ctx.count, None
        for at, gap in enumerate(gaps):
            width = gap.parts[0].width
            if borrow is not None:
                gap -= yield from _call(ctx, 2 * at - 1, protocol.lift, count, width, borrow)
            borrow = yield from _call(ctx, 2 * at, self._sign, count, width, gap)
        opened = yield from _call(
            ctx, 2 * len(gaps), protocol.open, count, 1, borrow, receivers=self._everyone
        )
        return np.asarray(opened.only.data & 1, bool)

    def _cost(
        self, count: int, width: int, length: int, columns: int, limbs: tuple[int, ...]
    ) -> Cost:
        if not self._protocol.hides:
            return Cost()
        protocol, levels = self._protocol, most_levels(count, length)
        compared = most_comparisons(count, length) + 8 * levels  # Each level is padded to bytes.
        steps = [self._sign.cost(compared, bits + 1) for bits in limbs]
        steps += [protocol.lift.cost(compared, bits + 1) for bits in limbs[1:]]
        every = sum(steps, protocol.open.cost(compared, 1, self._everyone))
        comparing = Cost(every.bytes, every.rounds * levels, every.material)
        return protocol.shuffle.cost(count, width, length, columns) + comparing


def _limb(column: Words, bits: int) -> Words:
    """Flat and contiguous, in a ring that holds the difference of two."""
    return column.map(lambda part: part.rearrange(np.ravel).resize(bits + 1))


@lru_cache(maxsize=256)
def _takes_material(primitive: Primitive[Any], width: int, **options: Any) -> bool:
    return bool(primitive.cost(1, width, **options).material)


def _call(
    ctx: Context,
    tag: int,
    primitive: Primitive[Any],
    count: int,
    width: int,
    *operands: Any,
    **options: Any,
) -> Rounds[Any]:
    """Run a primitive at an address of its own, asking for its material as it starts."""
    material = None
    if _takes_material(primitive, width, **options):
        (material,) = yield Exchange(needs=primitive.cost(count, width, **options).material)
    child = ctx.child(tag, count, width).child(ctx.turn, count, width, material)
    return (yield from primitive.run(child, *operands, **options))
