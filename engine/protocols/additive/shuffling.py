"""Permute rows by an order that nobody knows: each party applies one of its own in turn.

The permuting party has p and p(a) - b, and the other has a and b. The other sends its share minus
a, and keeps b as its new share.

A dealer knows both those orders. So last, both parties apply one from the job's common stream,
which the dealer lacks. It is drawn as the job runs, whenever the material was made.
"""

from engine.protocols.additive.sharing import other
from engine.protocols.material import PERMUTATION, Kind
from engine.protocols.permutation import KEY_WIDTH, order_of, permute
from engine.protocols.primitive import Context, Cost, Exchange, Rounds, costs, flight
from engine.protocols.share import Additive, Share
from engine.ring.array import RingLayout


def _cost(count: int, width: int, length: int, columns: int) -> Cost:
    first, second = (
        flight(
            count * length * columns * width,
            material={Kind(PERMUTATION, width, (side,), (length, columns)): count},
        )
        for side in (0, 1)
    )
    return first + second


@costs(_cost, linear=False)
def shuffle(ctx: Context, x: Additive, length: int, columns: int) -> Rounds[Additive]:
    mine = x.only
    for side in (0, 1):
        held = ctx.take(Kind(PERMUTATION, ctx.width, (side,), (length, columns)), ctx.count)
        if ctx.me == side:
            keys, offset = held
            (masked,) = yield Exchange(expect=[(other(ctx), mine.layout)])
            mine = permute(mine + masked, order_of(keys)) + offset
        else:
            a, b = held
            yield Exchange(send=[(other(ctx), mine - a)])
            mine = b
    keys = ctx.common("order", RingLayout(KEY_WIDTH, (ctx.count, length)))
    return Share(permute(mine, order_of(keys)))
