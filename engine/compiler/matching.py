"""Matching queries with entries by their keys: the join that all of `tables` rests on.

Entries and queries are sorted together, so equal keys form runs, in which the entries come first.
Neighbours' keys then tell which rows have a partner. To deliver the columns, each entry holds its
difference from the entry before it, each query 0, and a running sum gives every query the last
entry above it. Those sums go back to the queries' own order, so no column of theirs ever moves.

All that is opened is a sort's comparisons and `Ordering`'s places, which are uniformly random. No
step depends on a match. It costs one sort of the keys, and under three shuffles of each column.
"""

from dataclasses import replace

import numpy as np

from engine.compiler.algebra import Algebra
from engine.compiler.builder import Wire
from engine.compiler.context import Lowering
from engine.compiler.doubts import suspect
from engine.compiler.faults import name_cause
from engine.compiler.fixed_point import as_number
from engine.compiler.interval import BIT, Interval
from engine.compiler.lowering import Lowers
from engine.compiler.number import Number, Operand, boolean
from engine.compiler.ordering import carried, ranked_keys, rebuilt
from engine.compiler.sorting import Ordering, firsts_of_runs, placed
from engine.graph.ir import Node
from engine.ring.array import RingArray


@Lowers("match", algebra=Algebra.ORDER, bare=True)
def match(ctx: Lowering, node: Node, given: Operand, *operands: Operand) -> list[Number]:
    builder, count, entries = ctx.builder, node.attrs["keys"], node.attrs["entries"]
    present, columns = as_number(ctx, given), [as_number(ctx, x) for x in operands[count:]]
    (length,), queries = present.shape, slice(entries, None)
    if length < 2:
        bits, wires = [builder.integer(0, 1).broadcast((length,))] * 2, None
    else:
        keys, ranked = ranked_keys(ctx, operands[:count], True)
        faults = [key.marks.fault and builder.select(present.wire, key.marks.fault) for key in keys]
        ctx.evidence += filter(None, [present.marks.fault, *faults])
        order = Ordering([(~present.wire.reshape((1, length)), BIT), *ranked])
        sides = builder.constant(RingArray.from_ints(np.arange(length) < entries, 1))
        (is_entry,) = order.forth([sides])
        bits = [order.back([bit])[0] & present.wire for bit in _partners(order, is_entry)]
        wires = None
        if 0 < entries < length:
            wires = _delivered(order, is_entry, entries, [w for x in columns for w in carried(x)])
    matched, repeated = bits
    if unique := (0, entries, length)[node.attrs["unique"]]:
        ctx.must_check(proved=False)
        suspect(ctx, repeated.along(0, slice(unique)))
        name_cause(ctx, "repeated keys")
    found = matched.along(0, queries)
    if wires is None:
        wires = [builder.integer(0, w.width) for x in columns for w in carried(x)]
    selected = iter([builder.select(found, wire) for wire in wires])
    results = [rebuilt(replace(x, range=x.range | Interval(0, 0)), selected) for x in columns]
    return [*map(boolean, (found, matched.along(0, slice(entries)), repeated)), *results]


def _partners(order: Ordering, is_entry: Wire) -> list[Wire]:
    """In sorted order: whether a row's run has both sides, and whether it repeats its own side."""
    builder, same = is_entry.builder, order.repeats()

    def at_the_start(step: int) -> Wire:
        """Of each row's run, when read in this direction: whether an entry stands there."""
        starts, sides = (x.along(0, slice(None, None, step)) for x in (~same, is_entry))
        (first,) = firsts_of_runs(
            starts.reshape((1, same.size, 1)), [sides.reshape((1, sides.size, 1))]
        )
        return first.reshape(sides.shape).along(0, slice(None, None, step))

    turns = is_entry.along(0, slice(1, None)) + is_entry.along(0, slice(-1))
    repeated = builder.concatenate([builder.integer(0, 1).broadcast((1,)), same & ~turns], 0)
    return [at_the_start(1) + at_the_start(-1), repeated]


def _delivered(order: Ordering, is_entry: Wire, entries: int, columns: list[Wire]) -> list[Wire]:
    """For each query, the columns of the last entry above it."""
    builder, queries = is_entry.builder, slice(entries, None)

    def steps(wire: Wire) -> Wire:
        changes = wire.along(0, slice(1, None)) - wire.along(0, slice(-1))
        zeros = builder.integer(0, wire.width).broadcast((is_entry.size - entries,))
        return builder.concatenate([wire.along(0, slice(1)), changes, zeros], 0)

    (among_entries,) = order.back([builder.lift(is_entry, order.bits).cumsum(0) - 1])
    own = [wire.along(0, slice(entries)) for wire in (among_entries, order.ranks)]
    ranks, *in_order = placed(own[0], [own[1], *columns])
    places = builder.concatenate([ranks, order.ranks.along(0, queries)], 0)
    sums = [wire.cumsum(0) for wire in placed(places, [*map(steps, in_order)])]
    return [wire.along(0, queries) for wire in order.back(sums)]
