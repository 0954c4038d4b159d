"""Input and opening."""

from collections.abc import Sequence
from typing import Any

from engine.protocols.primitive import Context, Exchange, Rounds, costs, flight, local
from engine.protocols.share import Additive, Plain, Share, V


def other(ctx: Context) -> int:
    return 1 - ctx.me


def public(ctx: Context, value: V) -> Share[Any, V]:
    return Share(value if ctx.me == 0 else value.layout.zeros())


@local
def share_input(ctx: Context, x: Plain | None, owner: int, parties: int) -> Additive:
    """Nothing is sent. The other's share could be 0, but truncation needs it to be uniform."""
    filler = ctx.common("input filler", ctx.layout)
    return Share(filler if x is None else x.only - filler)


@costs(lambda count, width, receivers: flight(*[count * width] * len(receivers)))
def open_to(ctx: Context, x: Additive, receivers: Sequence[int]) -> Rounds[Plain | None]:
    """The share that a receiver is sent follows from its own and the result."""
    received = yield Exchange(
        send=[(other(ctx), x.only)] if other(ctx) in receivers else [],
        expect=[(other(ctx), x.layout)] if ctx.me in receivers else [],
    )
    return Share(x.only + received[0]) if received else None


@local
def uniform(ctx: Context) -> Additive:
    return Share(ctx.private("random", ctx.layout))
