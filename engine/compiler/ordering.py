"""Operations that move elements by secret amounts: sorting, shuffling, reading at an index.

An element's marks travel with it as more columns. A marked index marks what it reads, and a faulty
key marks its whole row.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from math import inf, prod

import numpy as np

from engine.compiler.algebra import Algebra
from engine.compiler.builder import EVERYONE, NOBODY, Builder, Wire, joint_holder
from engine.compiler.context import Lowering
from engine.compiler.fixed_point import as_number, is_less, point, with_headroom
from engine.compiler.infinities import beyond, finite, materialise
from engine.compiler.integers import EXTENSION_BITS, extend
from engine.compiler.interval import Interval
from engine.compiler.lowering import Lowers
from engine.compiler.number import EXACT, Marks, Noise, Number, Operand, Term
from engine.compiler.ties import Margin
from engine.graph.ir import DType, Node, Shape
from engine.ring.array import RingArray

_LIMB_BITS = 127
"""Or as many as the payloads' wider ring holds."""


@Lowers("sort", algebra=Algebra.ORDER, bare=True)
def sort(ctx: Lowering, node: Node, *operands: Operand) -> list[Number]:
    numbers, count = [as_number(ctx, x) for x in operands], node.attrs["keys"]
    keys, payloads = [with_headroom(ctx, x) for x in numbers[:count]], numbers[count:]
    # Finite values beyond the ring have an order that their marks lack.
    keys = [finite(ctx, x) if x.huge and x.huge.least < inf else x for x in keys]
    shape = keys[0].shape
    if not prod(shape):
        return payloads
    rows, axis = (prod(shape[:-1]), shape[-1]), len(shape) - 1
    noises = [x.noise if isinstance(x, Number) else EXACT for x in operands]
    ranked = [(wire.reshape(rows), range) for wire, range in map(partial(_rankable, ctx), keys)]
    if ctx.ties and shape[-1] > 1 and len({id(x.wire) for x in numbers}) > 1:
        for at, (key, noise) in enumerate(zip(keys, noises, strict=False)):
            if not (noise.exact or noise.waived):
                ranked[at] = _ranks(
                    ctx, replace(key, wire=ranked[at][0], range=ranked[at][1]), noise, shape
                )
    # A key is often compared with its neighbours afterwards, which takes its terms.
    keyed = [any(x.wire is key.wire for key in numbers[:count]) for x in payloads]
    noises = [replace(n, terms=n.terms * k) for n, k in zip(noises[count:], keyed, strict=True)]
    sizes = [_size(ctx, term, shape) for noise in noises for term in noise.terms]
    columns = [wire for x in payloads for wire in _carried(x)] + sizes
    moved = sort_wires(ctx.builder, ranked, [wire.reshape((*rows, 1)) for wire in columns])
    unsound = ctx.faults.either(*(ctx.faults.any(k.marks.fault, shape, axis) for k in keys))
    wires = iter([wire.reshape(shape) for wire in moved])
    fault = unsound and unsound.reshape((*shape[:-1], 1))
    results = [_rebuilt(ctx, x, wires, fault) for x in payloads]
    noises = [replace(n, terms=tuple(t.on(next(wires)) for t in n.terms)) for n in noises]
    return [replace(x, noise=noise) for x, noise in zip(results, noises, strict=True)]


def _size(ctx: Lowering, term: Term, shape: Shape) -> Wire:
    return ctx.builder.truncate(term.size.wire, 0).broadcast(shape)


def _ranks(ctx: Lowering, key: Number, noise: Noise, shape: Shape) -> tuple[Wire, Interval]:
    """For each element of a row, how many smaller values it has, where those that tie are one.

    Rounding the keys to a grid would not do: equal ones could lie on both sides of a grid's line.
    Nor would neighbours alone: among dense keys, a run of them that tie can span any distance. So
    what no longer ties with the first of its run is ranked exactly.
    """
    builder, (rows, length) = ctx.builder, key.shape
    bits = max((length - 1).bit_length(), 2)
    origins = builder.constant(RingArray.from_ints(np.arange(length), bits)).broadcast(key.shape)
    sizes = [_size(ctx, term, shape) for term in noise.terms]
    if nan := key.marks.nan:
        sizes = [builder.select(~nan, size) for size in sizes]
    columns = [origins, key.wire, *sizes]
    columns = [wire.reshape((rows, length, 1)) for wire in columns]
    origins, *columns = sort_wires(builder, [(key.wire, key.range)], columns)
    if key.marks.nan:  # It lies just beyond the range, like an infinity.
        noise = replace(noise, places=Noise().places)

    def is_below(*sides: list[Wire]) -> Wire:
        x, y = (key.holding(side[0], key.range) for side in sides)
        noises = [replace(noise, terms=tuple(map(Term.on, noise.terms, s[1:]))) for s in sides]
        return Margin.of(ctx, y, key, *noises).is_less(x, y)

    before, after = ([wire.along(1, at) for wire in columns] for at in (slice(-1), slice(1, None)))
    starts = is_below(before, after)
    if length > 2:
        firsts = [wire.along(1, slice(1, None)) for wire in _firsts(builder, starts, columns)]
        differs = is_less(ctx, *(key.holding(side[0], key.range) for side in (before, after)))
        starts |= differs & is_below(firsts, after)
    rises = builder.lift(starts, bits)
    zero = builder.integer(0, bits).broadcast((rows, 1, 1))
    ranks = builder.concatenate([zero, rises], 1).cumsum(1)
    if ranks.holder == NOBODY:
        _, ranks = _as_table([origins, ranks], lambda table: builder.place(table, bits))
    else:
        (ranks,) = sort_wires(
            builder, [(origins.reshape(key.shape), Interval(0, length - 1))], [ranks]
        )
    return ranks.reshape(key.shape), Interval(0, length - 1)


def _firsts(builder: Builder, starts: Wire, columns: list[Wire]) -> list[Wire]:
    """For each element, the first of its run. `starts` leaves out the first of all."""
    rows, length, _ = columns[0].shape
    found = builder.concatenate([builder.integer(1, 1).broadcast((rows, 1, 1)), starts], 1)
    for level in range((length - 1).bit_length()):
        head, back, own = slice(1 << level), slice(-(1 << level)), slice(1 << level, None)
        near = found.along(1, own)
        tails = [builder.where(near, w.along(1, own), w.along(1, back)) for w in columns]
        found, *columns = (
            builder.concatenate([wire.along(1, head), tail], 1)
            for wire, tail in zip(
                [found, *columns], [near | found.along(1, back), *tails], strict=True
            )
        )
    return columns


def _rankable(ctx: Lowering, key: Number) -> tuple[Wire, Interval]:
    """The key with numbers in place of infinities, and of NaN, which goes last."""
    builder = ctx.builder
    if key.dtype is DType.BOOLEAN:
        return key.wire, key.range
    if key.huge:
        (key,) = materialise(ctx, [key])
    if not key.marks.nan:
        return key.wire, key.range
    last = key.range.high + beyond(ctx, key.range)
    wire = builder.where(key.marks.nan, builder.integer(last, key.wire.width), key.wire)
    return wire, Interval(key.range.low, last)


def sort_wires(
    builder: Builder, keys: Sequence[tuple[Wire, Interval]], payloads: Sequence[Wire]
) -> list[Wire]:
    """Stably sort payloads of shape (rows, n, any) by keys of shape (rows, n), the first first.

    Each key is reduced exactly to the bits of its range, and the position is appended. So the keys
    are distinct and totally ordered even where a range was only promised, or a key is faulty, and
    the comparisons that the sort opens cannot show either.
    """
    rows, length = keys[0][0].shape
    wires = [*(wire for wire, _ in keys), *payloads]
    if len(keys) == wires[0].width == 1 and joint_holder(*(w.holder for w in wires)) == NOBODY:
        return _partition(builder, wires[0], payloads)
    sizes = [max((range.high - range.low).bit_length(), 1) for _, range in keys]
    room = max([_LIMB_BITS, *(wire.width - 1 for wire in payloads)])
    limbs: list[list[int]] = [[]]
    limb_bits = [max((length - 1).bit_length(), 1)]
    for at in reversed(range(len(keys))):
        if limb_bits[-1] + sizes[at] > room:
            limbs.append([])
            limb_bits.append(0)
        limbs[-1].append(at)
        limb_bits[-1] += sizes[at]
    width = max(max(limb_bits) + 1, max(sizes) + EXTENSION_BITS, *(wire.width for wire in payloads))

    positions = builder.constant(RingArray.from_ints(np.arange(length), width))
    columns = []
    for number, (members, free) in enumerate(zip(limbs, limb_bits, strict=True)):
        limb = builder.integer(0, width) if number else positions
        for at in reversed(members):
            wire, bounds = keys[at]
            free -= sizes[at]
            limb += extend(builder, wire - bounds.low, sizes[at], width) << free
        columns.append(limb.broadcast((rows, length)).reshape((rows, length, 1)))
    moved = _as_table([*columns, *payloads], lambda table: builder.sort(table, tuple(limb_bits)))
    return moved[len(columns) :]


def _partition(builder: Builder, bit: Wire, payloads: Sequence[Wire]) -> list[Wire]:
    """Sort by one bit without comparing: a running count tells each row where it belongs."""
    rows, length = bit.shape
    bits = max((length - 1).bit_length(), 2)
    ones = builder.lift(bit, bits).cumsum(1)
    if_clear = builder.constant(RingArray.from_ints(np.arange(length), bits)) - ones
    if_set = ones - ones.along(1, slice(-1, None)) + (length - 1)
    places = builder.where(bit, if_set, if_clear).reshape((rows, length, 1))
    return _as_table([places, *payloads], lambda table: builder.place(table, bits))[1:]


def _as_table(wires: Sequence[Wire], move: Callable[[Wire], Wire]) -> list[Wire]:
    """Move the rows of several wires of shape (tables, n, any) together."""
    builder, width = wires[0].builder, max(wire.width for wire in wires)
    wires = builder.alike(wires)  # shared at their own, narrower widths
    table = move(builder.concatenate([wire.widen(width) for wire in wires], 2))
    ends = pairwise(accumulate((wire.shape[2] for wire in wires), initial=0))
    return [
        table.along(2, slice(*end)).narrow(wire.width)
        for wire, end in zip(wires, ends, strict=True)
    ]


@Lowers("shuffle", algebra=Algebra.ORDER, bare=True)
def shuffle(ctx: Lowering, node: Node, *operands: Operand) -> list[Number]:
    numbers = [as_number(ctx, x) for x in operands]
    builder, wires = ctx.builder, [wire for x in numbers for wire in _carried(x)]
    if not any(wire.size for wire in wires):
        return numbers
    columns = [builder.share(w).reshape((1, w.shape[0], prod(w.shape[1:]))) for w in wires]
    moved = _as_table(columns, builder.shuffle)
    restored = iter([new.reshape(old.shape) for new, old in zip(moved, wires, strict=True)])
    return [_rebuilt(ctx, x, restored, None) for x in numbers]


@Lowers("gather", algebra=Algebra.ORDER, bare=True)
def gather(ctx: Lowering, node: Node, *operands: Operand) -> list[Number]:
    """table[b, index[b, j], :], for a table of shape (batch, n, d) and indices of (batch, m)."""
    (table, index), builder = (as_number(ctx, x) for x in operands), ctx.builder
    (batch, length, depth), reads = table.shape, index.shape[1]
    index = ctx.confine(index, Interval(-length, length - 1))
    from_end = is_less(ctx, index, point(ctx, index, 0))
    position = index.wire + builder.lift(from_end, index.wire.width) * length
    columns = _carried(table)

    together = joint_holder(position.holder, *(wire.holder for wire in columns)) != NOBODY
    if position.holder == EVERYONE or together:
        found = [_read_in_plain(builder, wire, position) for wire in columns]
    elif reads * length > (reads + length) * (80 + 4 * depth):  # about where the bytes are equal
        found = _read_by_sorting(builder, columns, position)
    else:
        one_hot = _one_hot(builder, position, length)
        lifted = [builder.lift(one_hot, w.width) if w.width > 1 else one_hot for w in columns]
        found = [builder.truncate(a @ b, 0) for a, b in zip(lifted, columns, strict=True)]
    fault = index.marks.fault and index.marks.fault.broadcast(index.shape).reshape(
        (batch, reads, 1)
    )
    return [_rebuilt(ctx, table, iter(found), fault)]


def _read_in_plain(builder: Builder, table: Wire, position: Wire) -> Wire:
    def read(rows: RingArray, at: RingArray) -> RingArray:
        indices = (at.resize(64).data % np.uint64(table.shape[1])).astype(np.intp)
        return rows[np.arange(table.shape[0])[:, None], indices]

    return builder.local("read", read, [table, position], shape=(*position.shape, table.shape[2]))


def _one_hot(builder: Builder, position: Wire, length: int) -> Wire:
    count = max((length - 1).bit_length(), 1)
    digits = builder.bits(position, max(count, 2))
    table = builder.concatenate([~digits.along(2, slice(1)), digits.along(2, slice(1))], 2)
    for digit in range(1, count):
        upper = table & digits.along(2, slice(digit, digit + 1))
        table = builder.concatenate([table + upper, upper], 2)
    return table.along(2, slice(length))


def _read_by_sorting(builder: Builder, columns: list[Wire], position: Wire) -> list[Wire]:
    """Sort the reads in behind their entries, where a running sum of differences delivers each."""
    (batch, reads), length = position.shape, columns[0].shape[1]

    def counting(count: int) -> Wire:
        numbers = RingArray.from_ints(np.arange(count), position.width)
        return builder.constant(numbers).broadcast((batch, count))

    def steps(wire: Wire) -> Wire:
        changes = wire.along(1, slice(1, None)) - wire.along(1, slice(-1))
        zeros = builder.integer(0, wire.width).broadcast((batch, reads, wire.shape[2]))
        return builder.concatenate([wire.along(1, slice(1)), changes, zeros], 1)

    key = builder.concatenate([counting(length), position], 1)
    origin = counting(length + reads).reshape((batch, length + reads, 1))
    origin, *merged = sort_wires(
        builder, [(key, Interval(0, length - 1))], [origin, *map(steps, columns)]
    )
    back = [(origin.reshape(key.shape), Interval(0, length + reads - 1))]
    restored = sort_wires(builder, back, [wire.cumsum(1) for wire in merged])
    return [wire.along(1, slice(length, None)) for wire in restored]


def _carried(x: Number) -> list[Wire]:
    return [wire.broadcast(x.shape) for wire in (x.wire, *x.marks) if wire]


def _rebuilt(ctx: Lowering, x: Number, wires: Iterator[Wire], fault: Wire | None) -> Number:
    wire = next(wires)
    marks = Marks(*(mark and next(wires) for mark in x.marks))
    marks = marks._replace(fault=ctx.faults.either(marks.fault, fault))
    huge = x.huge and x.huge._replace(certain=False)  # What is taken from the result may hold none.
    return Number(wire, x.dtype, x.scale, x.range, marks, huge, noise=replace(x.noise, terms=()))
