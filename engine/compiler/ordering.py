"""Operations that move elements by secret amounts: sorting, shuffling, reading at an index.

An element's marks travel with it as more columns. A marked index marks what it reads, and a faulty
key marks its whole row.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import inf, prod

import numpy as np

from engine.compiler.algebra import Algebra
from engine.compiler.builder import EVERYONE, NOBODY, Builder, Wire, joint_holder
from engine.compiler.context import Lowering
from engine.compiler.fixed_point import as_number, is_less, point, with_headroom
from engine.compiler.infinities import beyond, finite, materialise
from engine.compiler.interval import Interval
from engine.compiler.lowering import Lowers
from engine.compiler.number import Marks, Noise, Number, Operand, Term
from engine.compiler.sorting import Key, Ordering, as_table, firsts_of_runs, sort_wires
from engine.compiler.ties import Margin, own_noise
from engine.graph.ir import DType, Node, Shape
from engine.ring.array import RingArray


@Lowers("sort", algebra=Algebra.ORDER, bare=True)
def sort(ctx: Lowering, node: Node, *operands: Operand) -> list[Number]:
    numbers, count = [as_number(ctx, x) for x in operands], node.attrs["keys"]
    if not prod(shape := numbers[0].shape):
        return numbers[count:]
    keys, ranked = ranked_keys(ctx, operands[:count], len({id(x.wire) for x in numbers}) > 1)

    def move(wires: list[Wire]) -> list[Wire]:
        columns = [wire.reshape((*ranked[0][0].shape, 1)) for wire in wires]
        return [wire.reshape(shape) for wire in sort_wires(ctx.builder, ranked, columns)]

    payloads = _moved(ctx, operands[count:], numbers[:count], move)
    axis = len(shape) - 1
    unsound = ctx.faults.either(*(ctx.faults.any(k.marks.fault, shape, axis) for k in keys))
    return [_faulty(ctx, x, unsound and unsound.reshape((*shape[:-1], 1))) for x in payloads]


@Lowers("sort_rows", algebra=Algebra.ORDER, bare=True)
def sort_rows(ctx: Lowering, node: Node, *operands: Operand) -> list[Number]:
    """The keys are sorted alone, so that all nodes with the same keys share that work."""
    numbers, count = [as_number(ctx, x) for x in operands], node.attrs["keys"]
    if not prod(numbers[0].shape):
        return numbers[count:]
    keys, ranked = ranked_keys(ctx, operands[:count], True)
    ctx.evidence += [key.marks.fault for key in keys if key.marks.fault]
    return _moved(ctx, operands[count:], numbers[:count], Ordering(ranked).forth)


def ranked_keys(
    ctx: Lowering, operands: Sequence[Operand], with_ties: bool
) -> tuple[list[Number], list[Key]]:
    """The keys, and for each a matrix of integers in their order, with a row for each sort."""
    keys = [with_headroom(ctx, as_number(ctx, x)) for x in operands]
    # Finite values beyond the ring have an order that their marks lack.
    keys = [finite(ctx, x) if x.huge and x.huge.least < inf else x for x in keys]
    shape, ranked = keys[0].shape, []
    for key, noise in zip(keys, map(own_noise, operands), strict=True):
        wire, range = _rankable(ctx, key)
        wire = wire.reshape((prod(shape[:-1]), shape[-1]))
        if ctx.ties and with_ties and shape[-1] > 1 and not (noise.exact or noise.waived):
            wire, range = _ranks(ctx, replace(key, wire=wire, range=range), noise, shape)
        ranked.append((wire, range))
    return keys, ranked


def _moved(
    ctx: Lowering,
    operands: Sequence[Operand],
    keys: Sequence[Number],
    move: Callable[[list[Wire]], list[Wire]],
) -> list[Number]:
    payloads = [as_number(ctx, x) for x in operands]
    # A key is often compared with its neighbours afterwards, which takes its terms.
    keyed = [any(x.wire is key.wire for key in keys) for x in payloads]
    noises = map(own_noise, operands)
    kept = [replace(n, terms=n.terms * k) for n, k in zip(noises, keyed, strict=True)]
    sizes = [_size(ctx, term, keys[0].shape) for noise in kept for term in noise.terms]
    wires = iter(move([wire for x in payloads for wire in carried(x)] + sizes))
    results = [rebuilt(x, wires) for x in payloads]
    kept = [replace(n, terms=tuple(t.on(next(wires)) for t in n.terms)) for n in kept]
    return [replace(x, noise=noise) for x, noise in zip(results, kept, strict=True)]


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
        firsts = [wire.along(1, slice(1, None)) for wire in firsts_of_runs(starts, columns)]
        differs = is_less(ctx, *(key.holding(side[0], key.range) for side in (before, after)))
        starts |= differs & is_below(firsts, after)
    rises = builder.lift(starts, bits)
    zero = builder.integer(0, bits).broadcast((rows, 1, 1))
    ranks = builder.concatenate([zero, rises], 1).cumsum(1)
    if ranks.holder == NOBODY:
        _, ranks = as_table([origins, ranks], lambda table: builder.place(table, bits))
    else:
        (ranks,) = sort_wires(
            builder, [(origins.reshape(key.shape), Interval(0, length - 1))], [ranks]
        )
    return ranks.reshape(key.shape), Interval(0, length - 1)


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


@Lowers("shuffle", algebra=Algebra.ORDER, bare=True)
def shuffle(ctx: Lowering, node: Node, *operands: Operand) -> list[Number]:
    numbers = [as_number(ctx, x) for x in operands]
    builder, wires = ctx.builder, [wire for x in numbers for wire in carried(x)]
    if not any(wire.size for wire in wires):
        return numbers
    columns = [builder.share(w).reshape((1, w.shape[0], prod(w.shape[1:]))) for w in wires]
    moved = as_table(columns, builder.shuffle)
    restored = iter([new.reshape(old.shape) for new, old in zip(moved, wires, strict=True)])
    return [rebuilt(x, restored) for x in numbers]


@Lowers("gather", algebra=Algebra.ORDER, bare=True)
def gather(ctx: Lowering, node: Node, *operands: Operand) -> list[Number]:
    """table[b, index[b, j], :], for a table of shape (batch, n, d) and indices of (batch, m)."""
    (table, index), builder = (as_number(ctx, x) for x in operands), ctx.builder
    (batch, length, depth), reads = table.shape, index.shape[1]
    index = ctx.confine(index, Interval(-length, length - 1))
    from_end = is_less(ctx, index, point(ctx, index, 0))
    position = index.wire + builder.lift(from_end, index.wire.width) * length
    columns = carried(table)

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
    return [_faulty(ctx, rebuilt(table, iter(found)), fault)]


def _read_in_plain(builder: Builder, table: Wire, position: Wire) -> Wire:
    def read(rows: RingArray, at: RingArray) -> RingArray:
        indices = (at.resize(64).data % np.uint64(table.shape[1])).astype(np.intp)
        return rows[np.arange(table.shape[0])[:, None], indices]

    return builder.local("read", read, [table, position], shape=(*position.shape, table.shape[2]))


def _one_hot(builder: Builder, position: Wire, length: int) -> Wire:
    count = max((length - 1).bit_length(), 1)
    digits = builder.bits(position, max(count, 2))

    def decoded(start: int, stop: int) -> Wire:
        """By halves, so in logarithmic depth."""
        if stop - start == 1:
            digit = digits.along(2, slice(start, stop))
            return builder.concatenate([~digit, digit], 2)
        low, high = decoded(start, (start + stop) // 2), decoded((start + stop) // 2, stop)
        high = high.along(2, slice(-(-length // low.shape[2]))) if stop - start == count else high
        pairs = high.reshape((*high.shape, 1)) & low.reshape((*position.shape, 1, low.shape[2]))
        return pairs.reshape((*position.shape, high.shape[2] * low.shape[2]))

    return decoded(0, count).along(2, slice(length))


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


def carried(x: Number) -> list[Wire]:
    return [wire.broadcast(x.shape) for wire in (x.wire, *x.marks) if wire]


def rebuilt(x: Number, wires: Iterator[Wire]) -> Number:
    """The inverse of `carried`."""
    wire = next(wires)
    marks = Marks(*(mark and next(wires) for mark in x.marks))
    huge = x.huge and x.huge._replace(certain=False)  # What is taken from the result may hold none.
    return Number(wire, x.dtype, x.scale, x.range, marks, huge, noise=replace(x.noise, terms=()))


def _faulty(ctx: Lowering, x: Number, fault: Wire | None) -> Number:
    return x.but(marks=x.marks._replace(fault=ctx.faults.either(x.marks.fault, fault)))
