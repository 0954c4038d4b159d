"""Check many small products as one large one.

A step takes about as long for one element as for a hundred, and nothing but a verdict waits for a
check. So where a block has many small products of shares, one check at its end replaces theirs.
Their own steps are then dropped, like any that nothing needs.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate

import numpy as np

from engine.compiler.builder import Builder, Wire
from engine.compiler.residues import Modular
from engine.ring.array import RingArray, concatenate

_SMALL = 128
_MANY = 16
"""The pool's check takes two rounds after the last product, which fewer would not repay."""


class Pool:
    def __init__(self, builder: Builder, modular: Modular) -> None:
        self._builder, self._modular = builder, modular
        self._offered: dict[Wire, tuple[Wire, Wire, Wire]] = {}
        self._places: dict[Wire, tuple[Wire, range]] = {}

    def offer(self, evidence: Wire, x: Wire, y: Wire, found: Wire) -> None:
        """The evidence is that x * y has the residues `found`."""
        if found.size <= _SMALL:
            x, y = (self._builder.share(v).broadcast(found.shape) for v in (x, y))
            self._offered[evidence] = x, y, found

    def check(self, evidence: Iterable[Wire]) -> None:
        """Pool what was offered of this, which is all the evidence of a block."""
        members = [wire for wire in dict.fromkeys(evidence) if wire in self._offered]
        if len(members) < _MANY:
            return
        modular = self._modular
        xs, ys, found = zip(*map(self._offered.__getitem__, members), strict=True)
        operands, spans = self._joined([*xs, *ys])
        factors = modular.factor_of(operands)
        x, y = (_picked(factors, [spans[wire] for wire in side]) for side in (xs, ys))
        reads, spans = self._joined(found)
        reads = _picked(reads, [spans[wire] for wire in found])
        gaps = modular.subtract(reads, modular.multiply(x, y))
        for wire, span in zip(members, _spans(found), strict=True):
            self._places[wire] = gaps, span

    def residues(self, evidence: Sequence[Wire]) -> list[Wire]:
        """Arrays that are all 0 where this evidence is."""
        pooled = defaultdict(list)
        for gaps, span in (self._places[wire] for wire in evidence if wire in self._places):
            pooled[gaps].append(span)
        alone = [wire for wire in evidence if wire not in self._places]
        return alone + [_picked(gaps, spans) for gaps, spans in pooled.items()]

    def _joined(self, wires: Sequence[Wire]) -> tuple[Wire, dict[Wire, range]]:
        def join(*parts: RingArray) -> RingArray:
            return concatenate([part.reshape(-1) for part in parts], 0)

        once = list(dict.fromkeys(wires))
        spans = _spans(once)
        joined = self._builder.local("pool", join, once, shape=(spans[-1].stop,))
        return joined, dict(zip(once, spans, strict=True))


def _spans(wires: Sequence[Wire]) -> list[range]:
    ends = accumulate(wire.size for wire in wires)
    return [range(end - wire.size, end) for wire, end in zip(wires, ends, strict=True)]


def _picked(x: Wire, spans: Sequence[range]) -> Wire:
    positions = np.concatenate([np.arange(span.start, span.stop) for span in spans])
    return x.move(lambda data: data[positions], tuple(spans), positions.shape)
