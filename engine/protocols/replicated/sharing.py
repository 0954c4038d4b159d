"""Input, opening and products, in which the three parties have equal roles."""

from collections.abc import Sequence
from typing import Any

from engine.protocols.bilinear import Bilinear
from engine.protocols.primitive import IDLE, Context, Exchange, Rounds, costs, flight, local
from engine.protocols.share import Plain, Raw, Replicated, ReplicatedOf, ReplicatedPlanes, Share, V


def following(ctx: Context) -> int:
    """The party that also holds our second part."""
    return (ctx.me + 1) % 3


def preceding(ctx: Context) -> int:
    """The party that also holds our first part."""
    return (ctx.me - 1) % 3


def public(ctx: Context, value: V) -> ReplicatedOf[V]:
    """(x0, x1, x2) = (value, 0, 0)."""
    zero = value.layout.zeros()
    return Share(value if ctx.me == 0 else zero, value if ctx.me == 2 else zero)


@costs(lambda count, width, owner, parties: flight(count * width))
def share_input(ctx: Context, x: Plain | None, owner: int, parties: int) -> Rounds[Replicated]:
    """The owner i sends x_i+1 = x - x_i - x_i+2 to party i+1, which lacks the key behind x_i."""
    last = ctx.common("input filler", ctx.layout)
    if x is not None:
        first = ctx.pair(preceding(ctx), "input", ctx.layout)
        second = x.only - first - last
        yield Exchange(send=[(following(ctx), second)])
        return Share(first, second)
    if preceding(ctx) == owner:
        (second,) = yield Exchange(expect=[(owner, ctx.layout)])
        return Share(second, last)
    yield IDLE
    return Share(last, ctx.pair(owner, "input", ctx.layout))


@local
def uniform(ctx: Context) -> Replicated:
    """Each part comes from its two holders' key, so every party lacks one."""
    return Share(*[ctx.pair(peer(ctx), "random", ctx.layout) for peer in (preceding, following)])


@costs(lambda count, width, receivers: flight(*[count * width] * len(receivers)))
def open_to(ctx: Context, x: Replicated, receivers: Sequence[int]) -> Rounds[Plain | None]:
    """Each receiver, and nobody else, is sent the one part that it lacks."""
    first, second = x.parts
    received = yield Exchange(
        send=[(preceding(ctx), second)] if preceding(ctx) in receivers else [],
        expect=[(following(ctx), x.layout)] if ctx.me in receivers else [],
    )
    return Share(first + second + received[0]) if received else None


@local
def multiply(ctx: Context, x: Replicated, y: Replicated, form: Bilinear, holders: Any) -> Raw:
    """Each party sums three of the nine terms x_i y_j. That sum must be masked before it moves.

    For large matrices, `Bilinear.addend` shares the terms out so that they take fewer products.
    """
    return Share(form.addend(ctx.me, x.parts, y.parts))


def _mask(ctx: Context, z: V, name: str) -> V:
    """Add our part of a fresh sharing of zero. Each peer lacks one of the two keys behind it."""
    first: V = ctx.pair(preceding(ctx), name, z.layout)
    second: V = ctx.pair(following(ctx), name, z.layout)
    return z + first - second


def _pass_on(ctx: Context, z: V, name: str) -> Rounds[ReplicatedOf[V]]:
    mine = _mask(ctx, z, name)
    (theirs,) = yield Exchange([(preceding(ctx), mine)], [(following(ctx), mine.layout)])
    return Share(mine, theirs)


@costs(lambda count, width: flight(*[count * width] * 3))
def reshare(ctx: Context, z: Raw) -> Rounds[Replicated]:
    """From one part each to two: everyone passes its masked part to the party before it."""
    return (yield from _pass_on(ctx, z.only, "product"))


@costs(lambda count, planes, fan: flight(*[count * planes * fan] * 3))
def conjoin(
    ctx: Context, x: ReplicatedPlanes, y: ReplicatedPlanes, name: str
) -> Rounds[ReplicatedPlanes]:
    """The same product, on bits."""
    (x0, x1), (y0, y1) = x.parts, y.parts
    return (yield from _pass_on(ctx, x0 * (y0 + y1) + x1 * y0, name))
