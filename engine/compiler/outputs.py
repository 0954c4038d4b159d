"""How results leave a schedule: as Secrets, or opened to their receivers.

A receiver learns one bit of all the checks behind its outputs, and with a fault nothing of any that
may be faulty. So those are opened under a *veil*: each part is masked by a stream from that part of
a shared key. The receiver lacks one of those parts, and gets it only if the verdict is clear. That
costs nothing for each element, and the others cannot tell what happened.

In a default format, a computed real is first rounded to the significant bits of its float. The bits
below those would tell of the terms of an exact sum, or of how a product was rounded.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial, reduce
from operator import xor
from typing import NamedTuple

from engine.compiler.builder import EVERYONE, NOBODY, Builder, Wire
from engine.compiler.context import Lowering
from engine.compiler.doubts import doubt_of, evidence_of, expand, verdict
from engine.compiler.fixed_point import as_number, in_range, rescale
from engine.compiler.infinities import finite
from engine.compiler.interval import Interval
from engine.compiler.number import Number, Operand
from engine.compiler.overflow import can_hold, hold
from engine.compiler.schedule import Port
from engine.compiler.target import Target
from engine.graph.inputs import SHARED
from engine.graph.ir import DType, Line
from engine.graph.program import OutputSlot
from engine.protocols.primitive import local
from engine.protocols.share import Share
from engine.ring.array import RingArray
from engine.ring.fused import signed_sum

_OWN_PART = local(lambda ctx, x, number: Share(x.parts[number]))
_WHICHEVER = local(lambda ctx, *copies, groups: _own(ctx.me, copies, groups))


class _Result(NamedTuple):
    x: Number
    evidence: tuple[Wire, ...]
    receivers: tuple[int, ...]
    """None, if it stays shared."""
    computed: bool
    digits: Wire | None = None
    """A rounded real whose parts combine by XOR, which is opened in the value's place."""


def deliver(
    ctx: Lowering,
    target: Target,
    slots: Sequence[OutputSlot],
    operands: Sequence[Operand],
    lines: Sequence[Line],
) -> tuple[Port, ...]:
    results = [_finished(ctx, target, *each) for each in zip(slots, operands, lines, strict=True)]
    ctx.pool.check(wire for result in results for wire in result.evidence)
    verdict_on = cache(lambda evidence: verdict(ctx, evidence))
    veils = _veils(ctx, results) if ctx.builder.protocol.hides else {}
    ports = []
    for at, (x, evidence, receivers, computed, digits) in enumerate(results):
        builder, wires = ctx.builder, {"value": digits or x.wire, "nan": x.marks.nan}
        if not receivers:
            marks = {"fault": x.marks.fault, "verdict": verdict_on(evidence) if evidence else None}
            wires |= {name: mark and ctx.faults.is_set(mark) for name, mark in marks.items()}
            wires = {name: wire and builder.share(wire) for name, wire in wires.items()}
        elif at in veils:
            wires = _open_veiled(builder, at, wires, veils[at], digits)
        else:
            wires["verdict"] = verdict_on(evidence) if evidence else None
            wires = {
                name: wire
                and (builder.open_rounded if wire is digits else builder.open)(wire, receivers)
                for name, wire in wires.items()
            }
        if (opened := wires["value"]) and opened.width < x.wire.width:
            extend = partial(_sign_extended, width=x.wire.width)
            wires["value"] = builder.local("extend sign", extend, [opened], width=x.wire.width)
        registers = {name: wire.register for name, wire in wires.items() if wire}
        ports.append(Port(registers, x.scale, x.range, computed))
    return tuple(ports)


def _finished(ctx: Lowering, target: Target, slot: OutputSlot, x: Operand, line: Line) -> _Result:
    ctx.line, ctx.evidence, stays_shared = line, [], slot.receivers == (SHARED,)
    given, x = x, as_number(ctx, x)
    earlier, is_computed = x.doubt, isinstance(given, Number) and not given.noise.exact
    kept, x = 53 if x.from_integers else ctx.input_bits, finite(ctx, x)
    if stays_shared or x.dtype is DType.INTEGER:
        x = rescale(ctx, x, ctx.format.scale(x.dtype))
        x = hold(ctx, x) if x.dtype is DType.REAL and can_hold(ctx, x) else in_range(ctx, x)
    evidence = evidence_of([doubt_of(ctx.evidence, [earlier])])
    fault, nan = (mark and mark.broadcast(x.shape) for mark in x.marks[:2])
    if stays_shared:
        x = replace(x, marks=x.marks._replace(fault=fault, nan=nan))
        return _Result(x, (*evidence,), (), is_computed)
    if x.marks.fault and x.wire.size:
        evidence.append(x.marks.fault)
    if nan:  # What lies beneath it would say more than NaN.
        x = replace(x, wire=ctx.builder.select(~nan, x.wire), marks=x.marks._replace(nan=nan))
    receivers = tuple(map(target.parties.index, slot.receivers))
    is_news = x.wire.holder != EVERYONE and receivers != (x.wire.holder,)
    is_long = (is_computed or (isinstance(given, Number) and given.noise.long)) and (
        x.range.width > kept + 1
    )
    if not (ctx.conceals_rounding and is_long and is_news):
        return _Result(x, (*evidence,), receivers, is_computed)
    x = replace(x, range=x.range + Interval.within((x.range.bound >> kept) + 1))
    rounded = ctx.builder.rounded(x.wire, x.range.width, kept)
    if rounded.holder == NOBODY:
        return _Result(x, (*evidence,), receivers, is_computed, rounded)
    extend = partial(_sign_extended, width=x.wire.width)
    wire = ctx.builder.local("extend sign", extend, [rounded], width=x.wire.width)
    return _Result(replace(x, wire=wire), (*evidence,), receivers, is_computed)


def _sign_extended(x: RingArray, width: int) -> RingArray:
    return (x.resize(width) << width - x.width).shift_signed(width - x.width)


class _Veil:
    """For the receivers that have the same outputs in doubt."""

    def __init__(self, builder: Builder, receivers: tuple[int, ...], failed: Wire) -> None:
        self.receivers = receivers
        self.failed = builder.open(failed, receivers)
        self._builder = builder
        self._key = builder.uniform((2,), 128)
        self._released = builder.open(builder.select(~failed, self._key), receivers)

    def open(self, x: Wire, use: object, by_xor: bool) -> Wire:
        """x at the receivers, or noise if it is faulty."""
        builder, key = self._builder, self._key
        if x.holder == EVERYONE or self.receivers == (x.holder,):
            return x

        def veil(part: RingArray, key_part: RingArray) -> RingArray:
            stream = expand(key_part, use, part.layout)
            return part ^ stream if by_xor else part + stream

        def unveil(veiled: RingArray, released: RingArray, *held: RingArray) -> RingArray:
            keys = [*held, signed_sum([released], held)]
            streams = [expand(part, use, veiled.layout) for part in keys]
            return reduce(xor, streams, veiled) if by_xor else signed_sum([veiled], streams)

        masked = builder.local("veil", veil, [builder.share(x), key], (use, by_xor))
        veiled = (builder.open_rounded if by_xor else builder.open)(masked, self.receivers)
        held = [
            builder.call("own part", _OWN_PART, [key], key.shape, key.width, number=number)
            for number in range(builder.protocol.parts)
        ]
        return builder.local("unveil", unveil, [veiled, self._released, *held], (use, by_xor))


def _veils(ctx: Lowering, results: Sequence[_Result]) -> dict[int, list[_Veil]]:
    """For each output that may be faulty, the veils of its receivers."""
    in_doubt, groups, veils = defaultdict(list), defaultdict(list), defaultdict(list)
    for at, result in enumerate(results):
        for receiver in result.receivers if result.evidence else ():
            in_doubt[receiver].append(at)
    for receiver in sorted(in_doubt):
        groups[tuple(in_doubt[receiver])].append(receiver)
    for outputs, receivers in groups.items():
        evidence = dict.fromkeys(wire for at in outputs for wire in results[at].evidence)
        veil = _Veil(ctx.builder, tuple(receivers), verdict(ctx, list(evidence)))
        for at in outputs:
            veils[at].append(veil)
    return veils


def _open_veiled(
    builder: Builder,
    at: int,
    wires: dict[str, Wire | None],
    veils: list[_Veil],
    digits: Wire | None,
) -> dict[str, Wire | None]:
    groups = tuple(veil.receivers for veil in veils)

    def whichever(copies: list[Wire]) -> Wire:
        shape, width = copies[0].shape, copies[0].width
        if len(copies) == 1:
            return copies[0]
        return builder.call("whichever", _WHICHEVER, copies, shape, width, groups=groups)

    opened = {
        n: [veil.open(w, (at, n), w is digits) for veil in veils] for n, w in wires.items() if w
    }
    opened["verdict"] = [veil.failed for veil in veils]
    return {name: whichever(copies) for name, copies in opened.items()}


def _own(me: int, copies: Sequence[object], groups: Sequence[tuple[int, ...]]) -> object:
    return next((copy for copy, group in zip(copies, groups, strict=True) if me in group), None)
