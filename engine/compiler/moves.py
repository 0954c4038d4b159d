"""Operations that rearrange elements. On shares they are local, part by part."""

from functools import reduce
from operator import or_

import numpy as np

from engine.compiler.guards import Guards
from engine.compiler.interval import Interval
from engine.compiler.marks import mover
from engine.compiler.number import Number
from engine.graph.ir import Node
from engine.graph.operations import rearrangement


def move(guards: Guards, node: Node, x: Number) -> Number:
    apply = mover(node)
    wire = apply(x.wire)
    columns, range = _columns(node, x)
    if node.op == "windows" and any(map(any, node.attrs["pads"])):
        range |= Interval(0, 0)  # Padding may be 0 in every part, which is a sharing of 0.
    # Measuring all of x for the sake of a part would cost more than it saves.
    source = (x, apply) if wire.size >= x.wire.size else None
    bit = x.bit and apply(x.bit)
    return Number(wire, x.dtype, x.scale, range, columns=columns, bit=bit, source=source)


def concatenate(guards: Guards, node: Node, *parts: Number) -> Number:
    wire = guards.builder.concatenate([x.wire for x in parts], node.attrs["axis"])
    return parts[0].holding(wire, reduce(or_, (x.range for x in parts)))


def _columns(node: Node, x: Number) -> tuple[tuple[Interval, ...], Interval]:
    """Picking some of an input's columns narrows the range to theirs."""
    shape = node.results[0].shape
    if not x.columns or node.op not in ("slice", "take") or 0 in shape:
        return (), x.range
    numbers = np.broadcast_to(np.arange(len(x.columns), dtype=np.int32), x.shape)
    picked = rearrangement(node)(numbers)[(0,) * (len(shape) - 1)]
    columns = tuple(x.columns[number] for number in picked)
    return columns, reduce(or_, columns)
