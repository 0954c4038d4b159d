"""Split, deal, rejoin: the pattern behind everything that is not linear.

Split x as c + u. Two *evaluators*, roles 0 and 1, both know c = x1. The *helper*, role 2, knows
u = x0 + x2. Either addend alone is uniform. The helper deals any function of u to the evaluators
in two halves. They combine the halves linearly, with coefficients that depend on c, and rejoin the
result into a replicated sharing.

The helper receives nothing. Whatever an evaluator receives is masked by the key that the other
evaluator shares with the helper.
"""

from typing import Any

from engine.protocols.primitive import IDLE, Context, Exchange, Rounds
from engine.protocols.replicated.sharing import following, preceding
from engine.protocols.share import Layout, ReplicatedOf, Share, V

HELPER = 2


def role(ctx: Context) -> int:
    return (ctx.me - ctx.turn) % 3


def helper(ctx: Context) -> int:
    return (HELPER + ctx.turn) % 3


def other_evaluator(ctx: Context) -> int:
    return following(ctx) if role(ctx) == 0 else preceding(ctx)


def addend(ctx: Context, x: ReplicatedOf[V]) -> V:
    """u at the helper, and c at the evaluators."""
    first, second = x.parts
    if role(ctx) == HELPER:
        return first + second
    return second if role(ctx) == 0 else first


def deal(ctx: Context, value: V | None, layout: Layout, name: str) -> Rounds[Share[Any, Any]]:
    """Split the helper's value as v0 + v2. Each evaluator gets its half, and the helper both."""
    if value is not None:
        v0 = ctx.pair(following(ctx), name, layout)
        v2 = value - v0
        yield Exchange(send=[(preceding(ctx), v2)])
        return Share(v2, v0)
    if role(ctx) == 0:
        yield IDLE
        return Share(ctx.pair(preceding(ctx), name, layout))
    (v2,) = yield Exchange(expect=[(following(ctx), layout)])
    return Share(v2)


def replicate(ctx: Context, dealt: Share[Any, V], common: V) -> ReplicatedOf[V]:
    """A replicated sharing of a dealt value plus one that both evaluators know."""
    if role(ctx) == HELPER:
        return dealt
    return Share(dealt.only, common) if role(ctx) == 0 else Share(common, dealt.only)


def rejoin(ctx: Context, half: V | None, layout: Layout, name: str) -> Rounds[ReplicatedOf[Any]]:
    """A replicated sharing of the sum of the evaluators' halves."""
    if half is None:
        yield IDLE
        return Share(ctx.pair(preceding(ctx), name, layout), ctx.pair(following(ctx), name, layout))
    outer = ctx.pair(helper(ctx), name, layout)
    mine, partner = half - outer, other_evaluator(ctx)
    del half
    (theirs,) = yield Exchange([(partner, mine)], [(partner, layout)])
    return replicate(ctx, Share(outer), mine + theirs)
