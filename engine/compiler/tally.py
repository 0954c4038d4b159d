"""How the evidence of a loop's checks gets out of its body, and which results it counts against."""

from collections.abc import Sequence
from dataclasses import replace

from engine.compiler.builder import Wire
from engine.compiler.context import Lowering
from engine.compiler.doubts import (
    accumulate,
    behind,
    condensed,
    doubt_of,
    evidence_of,
    nothing_like,
)
from engine.compiler.number import Doubt

Registers = tuple[int, ...]


class Tally:
    """Made at the end of the body, from the doubts of its results. In those, `tags` stand for the
    doubts of the loop's operands. Each result's evidence is added to carries of its own."""

    def __init__(self, ctx: Lowering, doubts: Sequence[Doubt | None], tags: list[Doubt]) -> None:
        self._ctx = ctx
        depth, positions = len(ctx.builder.blocks) - 1, {tag: at for at, tag in enumerate(tags)}
        self._reads = [{positions[d] for d in behind([one]) if d in positions} for one in doubts]
        found = [evidence_of([doubt]) for doubt in doubts]
        self._hoisted = [[wire for wire in each if wire.depth < depth] for each in found]
        self._inner = [tuple(wire for wire in each if wire.depth == depth) for each in found]
        ctx.pool.check(wire for inner in self._inner for wire in inner)
        self._turn = {inner: condensed(ctx, inner) for inner in dict.fromkeys(self._inner)}
        self._wires = [wire for wires in self._turn.values() for wire in wires]

        so_far = [self._like(wire) for wire in self._wires]
        self.parameters = _registers(so_far)
        pairs = zip(so_far, self._wires, strict=True)
        self.results = _registers([accumulate(ctx, *pair) for pair in pairs])

    def close(
        self, outer: Sequence[Doubt | None], carries: int
    ) -> tuple[Registers, Registers, list[Doubt | None]]:
        """After the body: its carries' first and last values, and the doubts of the results."""
        totals = {each: [*map(self._like, wires)] for each, wires in self._turn.items()}
        own = [
            doubt_of([*hoisted, *totals[inner]], ())
            for hoisted, inner in zip(self._hoisted, self._inner, strict=True)
        ]
        doubts = []
        for at, reads in enumerate(self._reads):
            # A carry is its operand in the first turn, and then what the last turn made of it.
            read = set(reads)
            waiting = list(read)
            while waiting:
                if (operand := waiting.pop()) < carries:
                    waiting += self._reads[operand] - read
                    read |= self._reads[operand]
            earlier = [own[n] for n in sorted(read) if n < carries]
            doubts.append(doubt_of((), [own[at], *earlier, *(outer[n] for n in sorted(read))]))
        zeros = [nothing_like(self._ctx, wire) for wire in self._wires]
        return _registers(zeros), _registers([w for each in totals.values() for w in each]), doubts

    def _like(self, wire: Wire) -> Wire:
        fresh = self._ctx.builder.parameter(wire.shape, wire.width, wire.holder)
        return replace(fresh, raw=wire.raw)


def _registers(wires: Sequence[Wire]) -> Registers:
    return tuple(wire.register for wire in wires)
