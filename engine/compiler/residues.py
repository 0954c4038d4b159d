"""Steps on residues: wires of integers modulo the connection's prime.

A residue is its holder's in plain, or `raw`: each party has an addend. Only `factor` gives a
sharing. The ring's operators mean nothing on any of them, but moves do.
"""

from collections.abc import Callable, Sequence
from functools import cache, cached_property, reduce
from typing import Any

import numpy as np

from engine.compiler.builder import EVERYONE, NOBODY, Builder, Wire, joint_holder
from engine.graph.ir import Shape
from engine.protocols.primitive import Context, Primitive, Rounds, local
from engine.protocols.protocol import Residues
from engine.protocols.share import Share, Words
from engine.ring.array import RingArray, RingLayout, concatenate
from engine.ring.field import WIDTH, Field

_ROW = 4096

_PRIME = local(lambda ctx: Share(ctx.layout.zeros() + ctx.field.prime))
_WEIGHTS = local(lambda ctx, use, size: Share(ctx.lasting(use, ctx.layout)))
_PARTS = local(lambda ctx, x, start, stop: Share(*x.parts[start:stop]))


@local
def _addend(ctx: Context, x: Words | None, adder: int) -> Words:
    return x if x and ctx.me == adder else Share(ctx.layout.zeros())


class Modular:
    """Emits the steps."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder

    @cached_property
    def prime(self) -> Wire:
        return self._builder.call("lasting prime", _PRIME, [], (), 64, EVERYONE)

    @property
    def _primitives(self) -> Residues:
        assert self._builder.protocol.residues, "a protocol that hides must supply residues"
        return self._builder.protocol.residues

    @cached_property
    def _read_factor(self) -> Primitive[Any]:
        read, share = self._primitives.read, self._primitives.share

        def run(ctx: Context, x: Words) -> Rounds[Words]:
            addends = yield from read.run(ctx, x)
            factor: Words = yield from share.run(ctx, addends, None)
            return factor

        return Primitive(run, lambda n, width: read.cost(n, width) + share.cost(n, WIDTH, None))

    def weights(self, use: str, count: int) -> Wire:
        """Public random numbers that last as long as the connection. Each use has its own."""
        call = self._builder.call
        return call("lasting weights", _WEIGHTS, [], (count,), WIDTH, EVERYONE, use=use, size=count)

    def local(
        self,
        name: str,
        function: Callable[..., RingArray],
        operands: Sequence[Wire],
        shape: Shape,
        key: Any = None,
    ) -> Wire:
        """As `Builder.local`, for a function that first takes the `Field`."""
        return self._builder.local(name, function, operands, key, shape, WIDTH, is_modular=True)

    def read(self, x: Wire) -> Wire:
        """Of a value within the ring's capacity; `protocols.wrapping` says what others give."""
        if x.holder != NOBODY:
            return self.local("reduce", Field.reduce, [x], x.shape)
        shared = self._builder.share(x)
        return self._builder.call("read", self._primitives.read, [shared], x.shape, WIDTH, raw=True)

    def truncate(self, z: Wire, shift: int) -> tuple[Wire, Wire]:
        """As `Builder.truncate`, and the residue of the integer that was in fact divided."""
        call, protocol = self._builder.call, self._builder.protocol
        name, primitive = "truncate", protocol.truncate
        if z.raw:
            name, primitive = "truncate product", protocol.truncate_product
        both = [call(name, primitive, [z], z.shape, z.width, shift=shift, reads=True)]
        return (
            call("parts", _PARTS, both, z.shape, z.width, start=0, stop=-1),
            call("parts", _PARTS, both, z.shape, WIDTH, raw=True, start=-1, stop=None),
        )

    def addend(self, x: Wire) -> Wire:
        if x.raw:
            return x
        adder = max(x.holder, 0)
        return self._builder.call("addend", _addend, [x], x.shape, WIDTH, raw=True, adder=adder)

    def factor(self, x: Wire) -> Wire:
        """x as the protocol takes it, to multiply it by another party's or a shared residue."""
        builder, owner = self._builder, None if x.raw else x.holder
        if owner == NOBODY or (owner is not None and builder.protocol.multiplies_private):
            return x
        return builder.call("factor", self._primitives.share, [x], x.shape, WIDTH, owner=owner)

    def factor_of(self, x: Wire) -> Wire:
        """`factor(read(x))`. As one step, it hands each slice on while that is in the cache."""
        if x.holder != NOBODY or self._builder.protocol.multiplies_private:
            return self.factor(self.read(x))
        shared = self._builder.share(x)
        return self._builder.call("read factor", self._read_factor, [shared], x.shape, WIDTH)

    def multiply(self, x: Wire, y: Wire) -> Wire:
        shape = np.broadcast_shapes(x.shape, y.shape)
        if is_linear(x, y):
            return self.local("times", Field.multiply, [v.broadcast(shape) for v in (x, y)], shape)
        factors = [self.factor(v).broadcast(shape) for v in (x, y)]
        holders = tuple(v.holder if v.holder >= 0 else None for v in factors)
        multiply, call = self._primitives.multiply, self._builder.call
        return call("residue product", multiply, factors, shape, WIDTH, raw=True, holders=holders)

    def fold(self, x: Wire, axis: int, use: str | None) -> Wire:
        """Sum an axis, under the weights of this use if there is one."""
        length, shape = x.shape[axis], x.shape[:axis] + x.shape[axis + 1 :]
        if length == 1:  # A lone weight would multiply both sides of a test alike.
            return x.reshape(shape)
        weights = self.weights(use, length) if use else self._ones(length)
        return self.local("fold", _folding(axis), [x, weights], shape, axis)

    def scale(self, x: Wire, factor: int) -> Wire:
        def scaled(field: Field, v: RingArray) -> RingArray:
            return field.multiply(v, RingLayout(WIDTH, v.shape).zeros() + field.of(factor))

        return self.local("scale residue", scaled, [x], x.shape, factor)

    def sum(self, terms: Sequence[Wire]) -> Wire:
        if len(terms) == 1:
            return terms[0]
        addends = [self.addend(x) for x in terms]
        return self.local("sum residues", lambda f, *xs: f.sum(xs), addends, terms[0].shape)

    def subtract(self, x: Wire, y: Wire) -> Wire:
        addends = [self.addend(x), self.addend(y)]
        return self.local("subtract residues", lambda f, a, b: f.sum([a], [b]), addends, x.shape)

    def difference(self, x: Wire, y: Wire) -> Wire:
        """One residue, which is 0 if x and y agree everywhere, and else almost never."""

        def weighed(field: Field, a: RingArray, b: RingArray, *weights: RingArray) -> RingArray:
            a, b = (_fingerprint(field, v, *weights) if weights else v.reshape(()) for v in (a, b))
            return field.sum([a], [b])

        count = x.size if x.size <= _ROW else _ROW + x.size // _ROW + 1
        weights = [self.weights("elements", count)] if count > 1 else []
        return self.local("difference", weighed, [self.addend(x), self.addend(y), *weights], ())

    def mix(self, residues: Sequence[Wire]) -> Wire:
        """Likewise for residues that should all be 0. These weights are fresh each time."""

        def weighed(field: Field, weights: RingArray, *parts: RingArray) -> RingArray:
            return field.fold(concatenate([x.reshape(-1) for x in parts], 0), weights, 0)

        weights = self._builder.common((sum(x.size for x in residues),), WIDTH)
        return self.local("mix", weighed, [weights, *residues], ())

    def is_zero(self, x: Wire) -> Wire:
        """The addends of 0 add up, as integers, to one of a few multiples of the prime."""
        builder, width = self._builder, WIDTH + 2
        total = builder.share(builder.local("widen", lambda v: v.resize(64), [x], 64, width=64))
        multiples = (self.prime * n for n in range(builder.protocol.parts + 1))
        return reduce(builder.add, (builder.is_zero(total - m, width) for m in multiples))

    def _ones(self, length: int) -> Wire:
        return self._builder.integer(1, WIDTH).broadcast((length,))


@cache
def _folding(axis: int) -> Callable[..., RingArray]:
    return lambda field, x, weights: field.fold(x, weights, axis)


def _fingerprint(field: Field, x: RingArray, weights: RingArray) -> RingArray:
    """A weighted sum. A long x is cut into rows, so that it needs few weights."""
    x, whole = x.reshape(-1), x.size // _ROW * _ROW
    if x.size <= _ROW:
        return field.fold(x, weights, 0)
    rows = field.fold(x[:whole].reshape((-1, _ROW)), weights[:_ROW], 1)
    rest = field.fold(x[whole:], weights[: x.size - whole], 0).reshape((1,))
    return field.fold(concatenate([rows, rest], 0), weights[_ROW:], 0)


def is_linear(x: Wire, y: Wire) -> bool:
    return EVERYONE in (x.holder, y.holder) or joint_holder(x.holder, y.holder) != NOBODY
