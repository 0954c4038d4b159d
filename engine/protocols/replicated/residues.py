"""Residues among three parties; `engine.protocols.wrapping` has the formula.

To read a value, the helper deals its top bit modulo the prime, which leaves each party an addend.
Factors are then replicated and multiplied as in the ring. Every message is masked by a uniform
residue from a key that its receiver lacks, so nobody learns anything.
"""

from typing import Any

from engine.protocols.primitive import IDLE, Context, Exchange, Rounds, costs, flight, local
from engine.protocols.protocol import Residues
from engine.protocols.replicated.dealing import HELPER, addend, role
from engine.protocols.replicated.sharing import following, preceding
from engine.protocols.share import Raw, Replicated, Share, Words
from engine.protocols.wrapping import offset, wrap_where_set
from engine.ring.array import RingArray, RingLayout
from engine.ring.field import RANDOM_WIDTH, WIDTH


def _mask(ctx: Context, peer: int, name: str) -> RingArray:
    return ctx.field.uniform(ctx.pair(peer, name, RingLayout(RANDOM_WIDTH, (ctx.count,))))


def deal_wrap(ctx: Context, u: RingArray) -> Rounds[RingArray | None]:
    """The evaluators' halves of 2^width mu."""
    if role(ctx) == HELPER:
        mask = _mask(ctx, following(ctx), "residue wrap")
        yield Exchange([(preceding(ctx), ctx.field.sum([wrap_where_set(ctx, u)], [mask]))])
        return None
    if role(ctx) == 0:
        yield IDLE
        return _mask(ctx, preceding(ctx), "residue wrap")
    halves: list[RingArray] = yield Exchange(expect=[(following(ctx), RingLayout(WIDTH, u.shape))])
    return halves[0]


def reading(ctx: Context, mine: RingArray, wrap: RingArray | None, shift: int = 0) -> RingArray:
    """This party's addend of the residue, from u or c and what was dealt."""
    field, moved = ctx.field, offset(ctx.width, shift)
    if wrap is None:
        return field.reduce(mine)
    c = mine + moved
    wrap = field.where_negative(c, wrap)
    return field.sum([field.reduce(c, moved), wrap]) if role(ctx) == 0 else wrap


@costs(lambda count, width: flight(count * WIDTH))
def read(ctx: Context, x: Replicated) -> Rounds[Raw]:
    mine = addend(ctx, x)
    return Share(reading(ctx, mine, (yield from deal_wrap(ctx, mine))))


@costs(lambda count, width, owner: flight(*[count * WIDTH] * (3 if owner is None else 1)))
def share(ctx: Context, x: Words | None, owner: int | None) -> Rounds[Replicated]:
    """As `sharing.reshare`, or for an owner's residues as `sharing.share_input`."""
    if owner is not None:
        return (yield from _share_own(ctx, x, owner))
    assert x is not None
    first, second = (_mask(ctx, peer(ctx), "factor") for peer in (preceding, following))
    mine = ctx.field.sum([x.only, first], [second])
    (theirs,) = yield Exchange([(preceding(ctx), mine)], [(following(ctx), mine.layout)])
    return Share(mine, theirs)


def _share_own(ctx: Context, x: Words | None, owner: int) -> Rounds[Replicated]:
    layout = RingLayout(WIDTH, (ctx.count,))
    if x is not None:
        first = _mask(ctx, preceding(ctx), "own factor")
        second = ctx.field.sum([x.only], [first])
        yield Exchange([(following(ctx), second)])
        return Share(first, second)
    if preceding(ctx) == owner:
        (second,) = yield Exchange(expect=[(owner, layout)])
        return Share(second, layout.zeros())
    yield IDLE
    return Share(layout.zeros(), _mask(ctx, owner, "own factor"))


@local
def multiply(ctx: Context, x: Replicated, y: Replicated, holders: Any) -> Raw:
    return Share(ctx.field.cross_terms(*x.parts, *y.parts))


RESIDUES = Residues(read=read, share=share, multiply=multiply)
