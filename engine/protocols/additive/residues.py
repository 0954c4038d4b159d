"""Residues between two parties; `engine.protocols.wrapping` has the formula.

To read a value, the product of the shares' top bits is taken by `transfer`'s method, modulo the
prime. Residues are multiplied as integers, in a ring with room for that, and the product is read
in turn. So the material does not depend on the prime, and can be made before it is drawn.
"""

from engine.protocols.additive import products
from engine.protocols.additive.sharing import other
from engine.protocols.bilinear import ELEMENTWISE
from engine.protocols.material import OT, Kind
from engine.protocols.primitive import Context, Cost, Exchange, Rounds, costs, flight, local
from engine.protocols.protocol import Residues
from engine.protocols.share import Additive, Share
from engine.protocols.wrapping import offset, wrap_where_set
from engine.ring.array import RingArray, RingLayout
from engine.ring.field import RANDOM_WIDTH, WIDTH

_PADS = Kind(OT, RANDOM_WIDTH, (0,))
_ROOMY = 128
"""A sum of two addends is below 2^53, so a product of such sums can be read in this ring."""


def reading(ctx: Context, mine: RingArray, shift: int = 0) -> Rounds[RingArray]:
    """This party's addend of the residue, from c at party 0 or u at party 1."""
    field, peer = ctx.field, other(ctx)
    if ctx.me == 0:
        moved = offset(mine.width, shift)
        c, (m0, m1) = mine + moved, map(field.uniform, ctx.take(_PADS, ctx.count))
        masked = field.sum([wrap_where_set(ctx, c), m0], [m1])
        (flipped,) = yield Exchange([(peer, masked)], [(peer, RingLayout(1, c.shape))])
        plus, minus = field.where_negative(flipped, m1), field.where_negative(flipped + 1, m0)
        return field.sum([field.reduce(c, moved), plus], [minus])
    choice, pad = ctx.take(_PADS, ctx.count)
    flipped, m_c = mine.bit(mine.width - 1) + choice, field.uniform(pad)
    (masked,) = yield Exchange([(peer, flipped)], [(peer, RingLayout(WIDTH, mine.shape))])
    minus = field.where_negative(flipped, m_c)
    return field.sum([field.reduce(mine), field.where_negative(mine, masked), m_c], [minus] * 2)


@costs(lambda count, width: flight(count, count * WIDTH, material={_PADS: count}))
def read(ctx: Context, x: Additive) -> Rounds[Additive]:
    return Share((yield from reading(ctx, x.only)))


@local
def share(ctx: Context, x: Additive, owner: None) -> Additive:
    """Addends are an additive sharing already, and an owner multiplies its own as they are."""
    return x


def _product_cost(count: int, holders: products.Holders) -> Cost:
    return products.multiply.cost(count, _ROOMY, form=ELEMENTWISE, holders=holders)


@costs(lambda count, width, holders: _product_cost(count, holders) + read.cost(count, _ROOMY))
def multiply(
    ctx: Context, x: Additive | None, y: Additive | None, holders: products.Holders
) -> Rounds[Additive]:
    bill = _product_cost(ctx.count, holders).material
    roomy = ctx.child(0, ctx.count, _ROOMY, {kind: ctx.take(kind, n) for kind, n in bill.items()})
    x, y = (v and v.map(lambda part: part.resize(_ROOMY)) for v in (x, y))
    product = yield from products.multiply.run(roomy, x, y, ELEMENTWISE, holders)
    return Share((yield from reading(ctx, product.only)))


RESIDUES = Residues(read=read, share=share, multiply=multiply)
