"""Truncation that never wraps; `engine.protocols.wrapping` has the formula.

The helper deals u >> shift and u's top bit, and the evaluators rejoin the wrap term. The messages
say nothing. Both forms take two rounds.
"""

from functools import partial
from typing import Any

from engine.protocols.primitive import (
    IDLE,
    Context,
    Cost,
    Exchange,
    Rounds,
    costs,
    flight,
    together,
)
from engine.protocols.replicated.dealing import (
    HELPER,
    addend,
    deal,
    helper,
    other_evaluator,
    rejoin,
    replicate,
    role,
)
from engine.protocols.replicated.residues import deal_wrap, reading
from engine.protocols.replicated.sharing import following, preceding
from engine.protocols.share import Raw, Replicated, Share, Words
from engine.protocols.wrapping import dither, split_offset, top_bit, weigh
from engine.ring.array import RingArray, RingLayout
from engine.ring.field import WIDTH
from engine.ring.fused import signed_sum


def _cost(count: int, width: int, shift: int, reads: bool = False, swaps: int = 0) -> Cost:
    wraps = count * shift
    first = flight(*[count * width] * (1 + swaps), wraps, count * WIDTH * reads)
    return first + flight(wraps, wraps)


@costs(_cost)
def truncate(ctx: Context, x: Replicated, shift: int, reads: bool = False) -> Rounds[Replicated]:
    mine = dither(ctx, addend(ctx, x), is_c=role(ctx) != HELPER)
    dealt = yield from together(*_dealings(ctx, mine, shift, reads))
    return (yield from _correct(ctx, mine, shift, *dealt))


@costs(partial(_cost, swaps=2))
def truncate_product(ctx: Context, z: Raw, shift: int, reads: bool = False) -> Rounds[Replicated]:
    """The helper's masked part is u. The evaluators swap theirs for c while it deals."""
    part = _masked(ctx, z.only)
    *dealt, mine = yield from together(*_dealings(ctx, part, shift, reads), _swap(ctx, part))
    return (yield from _correct(ctx, mine, shift, *dealt))


def _masked(ctx: Context, z: RingArray) -> RingArray:
    """Each evaluator adds a mask that the other lacks, and the helper takes both off."""
    if role(ctx) != HELPER:
        mask: RingArray = ctx.pair(helper(ctx), "product", ctx.layout)
        return z + mask
    first, second = (ctx.pair(peer(ctx), "product", ctx.layout) for peer in (preceding, following))
    return signed_sum([z], [first, second])


def _swap(ctx: Context, part: RingArray) -> Rounds[RingArray]:
    if role(ctx) == HELPER:
        yield IDLE
        return part
    partner = other_evaluator(ctx)
    (theirs,) = yield Exchange([(partner, part)], [(partner, ctx.layout)])
    c: RingArray = part + theirs
    return c


def _dealings(ctx: Context, u: RingArray, shift: int, reads: bool) -> list[Rounds[Any]]:
    helping = role(ctx) == HELPER
    return [
        deal(ctx, u >> shift if helping else None, ctx.layout, "high bits"),
        deal(ctx, top_bit(u, shift) if helping else None, RingLayout(shift, u.shape), "top bit"),
        *([deal_wrap(ctx, u)] if reads else []),
    ]


def _correct(
    ctx: Context, c: RingArray, shift: int, high: Words, top: Words, *to_read: RingArray | None
) -> Rounds[Replicated]:
    half, residue = None, [reading(ctx, c, dealt, shift) for dealt in to_read]
    if role(ctx) != HELPER:
        common, top_clear = split_offset(c, shift)
        high, half = replicate(ctx, high, common), top_clear * top.only
    wrap = yield from rejoin(ctx, half, top.layout, "wrap")
    result = high - wrap.map(lambda part: weigh(part, ctx.width))
    return Share(*result.parts, *residue)
