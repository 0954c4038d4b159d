"""cumsum. The first running sum to leave the ring's capacity is caught, and marks all after it."""

from operator import or_

from engine.compiler.guards import Guards
from engine.compiler.number import Number
from engine.compiler.wire import prefixes
from engine.graph.ir import Node


def cumsum(guards: Guards, node: Node, x: Number) -> Number:
    axis = node.attrs["axis"]
    sums = x.holding(x.wire.cumsum(axis), x.range | x.range.times(x.shape[axis]))
    sums = guards.contain(sums, guards.format.capacity(x.scale))
    guards.new_faults = [prefixes(failed, axis, or_) for failed in guards.new_faults]
    return sums
