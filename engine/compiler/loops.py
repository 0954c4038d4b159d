"""A loop is one step, and its body is compiled for every turn at once.

So what is known of a carry has to hold at every turn: who can see it, its range and its kinds of
mark. The body is compiled under a guess, which widens until the body's results fit it. A range
that keeps growing widens to the format's, and is then checked at each turn.

The evidence of the body's checks adds up in further carries, so no turn waits for a verdict.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import NamedTuple

from engine.compiler.algebra import Algebra
from engine.compiler.builder import Wire, joint_holder
from engine.compiler.context import Lowering
from engine.compiler.doubts import doubt_of
from engine.compiler.fixed_point import as_number, rescale, too_large
from engine.compiler.interval import Interval
from engine.compiler.lowering import Lowers, lower
from engine.compiler.number import EXACT, Doubt, Huge, Marks, Noise, Number, Operand
from engine.compiler.overflow import can_hold, hold
from engine.compiler.schedule import Loop
from engine.compiler.tally import Tally
from engine.compiler.timeline import arrange
from engine.graph.ir import DType, Node, Shape

_TRIES_BEFORE_WIDENING = 2


class _Guess(NamedTuple):
    holders: tuple[int | None, ...]
    """Of the value and of each kind of mark; None for a mark that it never has."""
    range: Interval
    huge: Huge | None
    checked: bool = False
    """Whether it is confined to that range at the end of each turn."""
    held: bool = False
    """Whether it is checked as a turn begins instead, beside the turn's own work."""

    @classmethod
    def of(cls, x: Number) -> "_Guess":
        huge = x.huge and x.huge._replace(certain=False)  # It may be only the first turn's.
        return cls(tuple(wire and wire.holder for wire in _wires(x)), x.range, huge)

    def join(self, other: "_Guess") -> "_Guess":
        holders = tuple(
            b if a is None else a if b is None else joint_holder(a, b)
            for a, b in zip(self.holders, other.holders, strict=True)
        )
        huge = self.huge or other.huge
        return self._replace(holders=holders, range=self.range | other.range, huge=huge)


@Lowers("scan", algebra=Algebra.DENSE, bare=True, nests=True)
def scan(ctx: Lowering, node: Node, *operands: Operand) -> list[Number]:
    builder, length = ctx.builder, node.attrs["length"]
    carries, end = node.attrs["carries"], node.attrs["carries"] + node.attrs["sliced"]
    firsts = [_carried(ctx, x) for x in operands[:carries]]
    xs = [_spread(as_number(ctx, x)) for x in operands[carries:end]]
    rows = [
        EXACT if not isinstance(x, Number) or x.noise.exact else Noise()
        for x in operands[carries:end]
    ]
    if not length:
        firsts = [replace(x, doubt=_doubt(operands[at])) for at, x in enumerate(firsts)]
        return firsts + [_empty(ctx, y.shape, y.dtype) for y in node.results[carries:]]

    guesses = [_Guess.of(x) for x in firsts]
    tags = [Doubt() for _ in operands]  # They stand for the operands' doubts, within the body.
    for attempt in count():
        starts = [_fit(ctx, x, guess) for x, guess in zip(firsts, guesses, strict=True)]
        builder.blocks.append([])
        parameters = [_like(x, x.shape) for x in starts] + [
            replace(_like(x, x.shape[1:]), noise=noise) for x, noise in zip(xs, rows, strict=True)
        ]
        ctx.line = node.line
        arguments = [
            replace(x, doubt=tag) if isinstance(x, Number) else x
            for x, tag in zip([*parameters, *operands[end:]], tags, strict=True)
        ]
        arguments[:carries] = map(partial(_held, ctx), arguments, guesses)
        results = lower(ctx, node.attrs["body"], arguments)
        ctx.line = node.line
        nexts = [
            _fit(ctx, _carried(ctx, x), guess) for x, guess in zip(results, guesses, strict=False)
        ]
        ys = [_spread(as_number(ctx, y)) for y in results[carries:]]
        tally = Tally(ctx, [_doubt(x) for x in results], tags)
        steps = builder.blocks.pop()
        better = [
            _widen(ctx, guess.join(_Guess.of(first)), x, attempt)
            for guess, first, x in zip(guesses, starts, nexts, strict=True)
        ]
        if better == guesses:
            break
        guesses = better

    inside = (*tally.parameters, *_registers(parameters))
    outside = (*tally.results, *_registers(nexts + ys))
    defined = {*inside, *(register for step in steps for register in step.results)}
    used = [*(register for step in steps for register in step.operands), *outside]
    captured = sorted(set(used) - defined)
    zeros, totals, doubts = tally.close([_doubt(x) for x in operands], carries)
    finals = [_like(x, x.shape) for x in nexts] + [_like(y, (length, *y.shape)) for y in ys]
    builder.blocks[-1].append(
        Loop(
            name="loop",
            operands=(*zeros, *_registers(starts + xs), *captured),
            results=(*totals, *_registers(finals)),
            body=arrange([*inside, *captured], steps, outside),
            length=length,
            carries=len(zeros) + len(_registers(starts)),
            sliced=len(_registers(xs)),
            unbatched=steps,
        )
    )
    finals = [replace(x, doubt=doubt) for x, doubt in zip(finals, doubts, strict=True)]
    finals[:carries] = map(partial(_held, ctx), finals, guesses)
    return finals


def _widen(ctx: Lowering, guess: _Guess, x: Number, attempt: int) -> _Guess:
    joined, format = guess.join(_Guess.of(x)), ctx.format
    if joined.range == guess.range or attempt < _TRIES_BEFORE_WIDENING:
        return joined
    if not can_hold(ctx, x):
        return joined._replace(range=format.limit(x.dtype, x.scale), checked=True)
    kept = format.kept(x.dtype, x.scale)
    if joined.range <= kept:
        return joined._replace(range=kept)
    return joined._replace(range=joined.range | format.capacity(x.scale), held=True)


def _held(ctx: Lowering, x: Operand, guess: _Guess) -> Number:
    assert isinstance(x, Number)
    ctx.evidence = []
    return replace(hold(ctx, x), doubt=doubt_of(ctx.evidence, [x.doubt])) if guess.held else x


def _doubt(x: Operand) -> Doubt | None:
    return x.doubt if isinstance(x, Number) else None


def _carried(ctx: Lowering, x: Operand) -> Number:
    return rescale(ctx, as_number(ctx, x), ctx.format.scale(x.dtype))


def _fit(ctx: Lowering, x: Number, guess: _Guess) -> Number:
    """x, in the guessed form as far as it has no wider one of its own."""
    if guess.checked:
        x = ctx.confine(x, guess.range)
    holders, range, huge, *_ = guess.join(_Guess.of(x))
    if x.huge and huge and x.huge.least < huge.least:
        raise too_large(ctx, x.huge.line, x.huge.least, x.dtype)  # It would shrink every turn.
    full = [x.wire, ctx.faults.full(x.marks.fault, x.shape)]
    full += [ctx.nans.full(mark, x.shape) for mark in x.marks[1:]]
    wire, *marks = (
        None if holder is None else ctx.builder.hand_to(wire, holder)
        for wire, holder in zip(full, holders, strict=True)
    )
    assert wire is not None
    return Number(wire, x.dtype, x.scale, range, Marks(*marks), huge)


def _wires(x: Number) -> tuple[Wire | None, ...]:
    return (x.wire, *x.marks)


def _registers(numbers: Sequence[Number]) -> tuple[int, ...]:
    return tuple(wire.register for x in numbers for wire in _wires(x) if wire)


def _spread(x: Number) -> Number:
    return replace(x, marks=Marks(*(mark and mark.broadcast(x.shape) for mark in x.marks)))


def _like(x: Number, shape: Shape) -> Number:
    """A number of x's kind in new registers."""

    def fresh(wire: Wire) -> Wire:
        return wire.builder.parameter(shape, wire.width, wire.holder)

    marks = Marks(*(mark and fresh(mark) for mark in x.marks))
    columns = x.columns if shape[-1:] == (len(x.columns),) else ()
    return Number(fresh(x.wire), x.dtype, x.scale, x.range, marks, x.huge, columns=columns)


def _empty(ctx: Lowering, shape: Shape, dtype: DType) -> Number:
    zero = ctx.builder.integer(0, 1 if dtype is DType.BOOLEAN else ctx.format.ring)
    return Number(zero.broadcast(shape), dtype, ctx.format.scale(dtype), Interval(0, 0))
