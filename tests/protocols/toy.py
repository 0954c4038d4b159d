"""A toy protocol for four parties, written against the package as an outsider would.

x = x0 + x1 + x2 + x3, and party i holds (x_i, x_i+1, x_i+2). It adds and multiplies integers, and
has residues. It has no truncation or comparison, so its plans must prove their ranges.
"""

from functools import reduce
from operator import add

from engine.protocols.primitive import Exchange, costs, flight, local, together
from engine.protocols.protocol import Primitives, Residues
from engine.protocols.share import Share
from engine.protocols.wrapping import offset, wrap_where_set
from engine.ring.array import RingLayout
from engine.ring.field import RANDOM_WIDTH, WIDTH

PARTIES = range(4)
TERMS = [(0, 0), (0, 1), (1, 0), (0, 2)]
"""Of a product, party i takes the four terms x_j y_k that follow from turning these by i."""


def held(party):
    return [(party + n) % 4 for n in range(3)]


def public(ctx, value):
    return Share(*[value if n == 0 else value.layout.zeros() for n in held(ctx.me)])


@costs(lambda count, width, owner, parties: flight(*[count * width] * 9))
def share_input(ctx, x, owner, parties):
    if x is None:
        return Share(*(yield Exchange(expect=[(owner, ctx.layout)] * 3)))
    masks = [ctx.private(f"addend {n}", ctx.layout) for n in range(3)]
    return (yield from hand_out(ctx, [*masks, x.only - reduce(add, masks)]))


def hand_out(ctx, addends):
    yield Exchange([(peer, addends[n]) for peer in PARTIES if peer != ctx.me for n in held(peer)])
    return Share(*[addends[n] for n in held(ctx.me)])


@costs(lambda count, width, receivers: flight(*[count * width] * len(receivers)))
def open_to(ctx, x, receivers):
    before, after = (ctx.me - 1) % 4, (ctx.me + 1) % 4
    lacking = yield Exchange(
        [(before, x.parts[2])] * (before in receivers),
        [(after, ctx.layout)] * (ctx.me in receivers),
    )
    return Share(reduce(add, [*x.parts, *lacking])) if lacking else None


@local
def multiply(ctx, x, y, form, holders):
    return Share(reduce(add, [form.apply(x.parts[j], y.parts[k]) for j, k in TERMS]))


@costs(lambda count, width: flight(*[count * width] * 36))
def reshare(ctx, z):
    inputs = [share_input.run(ctx, z if n == ctx.me else None, n, 4) for n in PARTIES]
    return reduce(add, (yield from together(*inputs)))


def deal_residues(ctx, x, owner):
    """As `share_input`, modulo the prime. Only `field.uniform` makes a mask that hides there."""
    if ctx.me != owner:
        return Share(*(yield Exchange(expect=[(owner, RingLayout(WIDTH, (ctx.count,)))] * 3)))
    random = RingLayout(RANDOM_WIDTH, (ctx.count,))
    masks = [ctx.field.uniform(ctx.private(f"residue {n}", random)) for n in range(3)]
    return (yield from hand_out(ctx, [*masks, ctx.field.sum([x], masks)]))


@costs(lambda count, width, owner: flight(*[count * WIDTH] * (36 if owner is None else 9)))
def share_residues(ctx, x, owner):
    owners = PARTIES if owner is None else [owner]
    dealt = yield from together(*(deal_residues(ctx, x and x.only, n) for n in owners))
    return Share(*map(ctx.field.sum, zip(*(share.parts for share in dealt), strict=True)))


@local
def multiply_residues(ctx, x, y, holders):
    return Share(ctx.field.sum([ctx.field.multiply(x.parts[j], y.parts[k]) for j, k in TERMS]))


@costs(lambda count, width: flight(*[count * WIDTH] * 18))
def read(ctx, x):
    """By the formula in `wrapping`, with c = x0 + x1 + x2 at party 0, and u = x3 at party 3."""
    field, moved = ctx.field, offset(ctx.width, 0)
    own, factor = [], None
    if ctx.me == 0:
        c = reduce(add, x.parts) + moved
        own, factor = [field.reduce(c, moved)], field.where_negative(c, field.of(1))
    elif ctx.me == 3:
        own, factor = [field.reduce(x.parts[0])], wrap_where_set(ctx, x.parts[0])
    factors = yield from together(*(deal_residues(ctx, factor, n) for n in (0, 3)))
    wrap = yield from multiply_residues.run(ctx, *factors, (None, None))
    return Share(field.sum([wrap.only, *own]))


TOY = Primitives(
    parts=3,
    public=public,
    input=share_input,
    open=open_to,
    multiply=multiply,
    reshare=reshare,
    residues=Residues(read=read, share=share_residues, multiply=multiply_residues),
    **dict.fromkeys(["truncate", "truncate_product", "lift", "select", "conjoin"]),
    **dict.fromkeys(["power", "addends", "leaves", "shuffle", "uniform"]),
)
