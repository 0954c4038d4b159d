"""From the evidence of all checks that a result depends on, to one bit: its *verdict*.

*Evidence* is a wire that is 0 unless a check has failed: a residue, shared bits, a bit that its
holder sees, or under `clear` a mark that names a line. Evidence of one kind is condensed without a
message, so only the verdict takes rounds, and nothing but the outputs waits for it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from hashlib import blake2b
from operator import or_

import numpy as np

from engine.compiler.builder import NOBODY, Wire
from engine.compiler.context import Lowering
from engine.compiler.folds import merged
from engine.compiler.number import Doubt
from engine.ring.array import RingArray, RingLayout
from engine.ring.field import WIDTH
from engine.ring.prg import SEED_BYTES

_PARITIES = 64
"""Of random subsets of shared bits. All are 0 with a chance of 2^-64, if any bit is set."""


def suspect(ctx: Lowering, failed: Wire) -> None:
    """Make the result of the current operation faulty if any of these bits is set."""
    if failed.holder != NOBODY or not ctx.builder.protocol.hides:
        failed = _greatest(failed)
    ctx.evidence.append(ctx.faults.raised(failed, ctx.line))


def doubt_of(evidence: Iterable[Wire], earlier: Iterable[Doubt | None]) -> Doubt | None:
    own, others = tuple(evidence), tuple(filter(None, earlier))
    if len(others) > 1:
        others = tuple(dict.fromkeys(others))
    if own or len(others) > 1:
        return Doubt(own, others)
    return others[0] if others else None


def behind(doubts: Iterable[Doubt | None]) -> Iterator[Doubt]:
    """These doubts and all earlier ones, once each."""
    waiting = list(dict.fromkeys(filter(None, doubts)))
    seen = set(waiting)
    while waiting:
        yield (doubt := waiting.pop())
        waiting += [earlier for earlier in doubt.earlier if earlier not in seen]
        seen.update(doubt.earlier)


def evidence_of(doubts: Iterable[Doubt | None]) -> list[Wire]:
    found = {wire for doubt in behind(doubts) for wire in doubt.evidence}
    return sorted(found, key=lambda wire: wire.register)


def condensed(ctx: Lowering, evidence: Sequence[Wire]) -> list[Wire]:
    """One small wire for each kind, which `accumulate` takes."""
    return [_condense(ctx, wires) for wires in _by_kind(evidence)]


def accumulate(ctx: Lowering, so_far: Wire, more: Wire) -> Wire:
    if more.width == WIDTH:
        return ctx.modular.sum([so_far, more])
    return so_far + more if more.shape else ctx.faults.merge(so_far, more)


def nothing_like(ctx: Lowering, evidence: Wire) -> Wire:
    """Evidence of this kind that nothing has failed."""
    zero = ctx.builder.integer(0, evidence.width).broadcast(evidence.shape)
    return ctx.modular.addend(zero) if evidence.raw else ctx.builder.hand_to(zero, evidence.holder)


def verdict(ctx: Lowering, evidence: Sequence[Wire]) -> Wire:
    """One fault mark, which is set if any of the evidence is."""
    builder, bits = ctx.builder, []
    if not builder.protocol.hides:
        return reduce(ctx.faults.merge, condensed(ctx, evidence))
    residue = None
    for wires in _by_kind(evidence):
        if wires[0].width == WIDTH:
            residue = _condense(ctx, wires)
        elif wires[0].holder == NOBODY and sum(wire.size for wire in wires) <= _PARITIES:
            bits += wires
        else:
            bits.append(_condense(ctx, wires))
    verdicts = [] if residue is None else [~ctx.modular.is_zero(residue)]
    if bits:
        row = builder.concatenate([wire.reshape((wire.size,)) for wire in bits], 0)
        verdicts.append(merged(row, 0, or_))
    return reduce(or_, verdicts)


def expand(key: RingArray, use: object, layout: RingLayout) -> RingArray:
    """Pseudorandom elements, which differ for each use of the key."""
    seed = blake2b(repr(use).encode(), key=key.pack().tobytes(), digest_size=SEED_BYTES)
    return layout.expand(seed.digest())


def _by_kind(evidence: Sequence[Wire]) -> list[list[Wire]]:
    kinds = defaultdict(list)
    for wire in evidence:
        kinds[wire.width, wire.holder].append(wire)
    return list(kinds.values())


def _condense(ctx: Lowering, wires: list[Wire]) -> Wire:
    if wires[0].width == WIDTH:
        return ctx.modular.mix(ctx.pool.residues(wires))
    if wires[0].holder == NOBODY and ctx.builder.protocol.hides:
        return reduce(ctx.builder.add, map(_parities, wires))
    return _greatest(*wires)


def _parities(bits: Wire) -> Wire:
    def parities(key: RingArray, part: RingArray) -> RingArray:
        subsets = expand(key, "subsets", RingLayout(_PARITIES, part.shape))
        word = np.bitwise_xor.reduce((subsets * part.resize(_PARITIES)).data, axis=None)
        return RingLayout(1, (_PARITIES,)).unpack(word.tobytes())

    key = bits.builder.common((4,), 64)
    return bits.builder.local("parities", parities, [key, bits], None, (_PARITIES,), 1)


def _greatest(*marks: Wire) -> Wire:
    """Of marks that one holder sees."""
    width = marks[0].width

    def greatest(*parts: RingArray) -> RingArray:
        return RingArray.from_ints(int(max(x.resize(64).data.max(initial=0) for x in parts)), width)

    return marks[0].builder.local("greatest", greatest, marks, shape=())
