"""Products with weights that are masked once, however many products follow.

Beaver's cross term of a factor x_i and weights w_j is x_i (w_j - b) + (x_i - a) b + a b. Only a and
the shares of a b have to be fresh. So party j sends w_j - b once, under a *lasting mask* b, and
each product sends x_i - a alone. The weights may be either operand.

A lasting mask hides one value. With two, it would reveal their difference.
"""

from math import prod

from engine.protocols.additive.sharing import other
from engine.protocols.material import LastingMask
from engine.protocols.primitive import (
    Context,
    Cost,
    Exchange,
    Rounds,
    costs,
    flight,
    local,
)
from engine.protocols.protocol import Kept
from engine.protocols.share import Additive, Share

Holder = int | None
"""The one party whose part of the factor meets the other's part of the weights, if only one does:
it has the factor in plain, or the other has the weights in plain."""


def _holders(holder: Holder) -> tuple[int, ...]:
    return (0, 1) if holder is None else (holder,)


def _messages(count: int, width: int, mask: LastingMask, operand: int, holder: Holder) -> list[int]:
    return [count * width * prod(mask.form.shapes[operand])] * len(_holders(holder))


@costs(lambda count, width, mask, holder: flight(*_messages(count, width, mask, mask.side, holder)))
def mask_weights(
    ctx: Context, w: Additive | None, mask: LastingMask, holder: Holder
) -> Rounds[Additive]:
    """What this party's part of a factor is to be multiplied by: w_i + (w_j - b)."""
    peer, layout = other(ctx), mask.layout(ctx.count, ctx.width)
    send = (
        [(peer, w.only - ctx.kept(mask.number, layout))] if w and peer in _holders(holder) else []
    )
    received = yield Exchange(send, [(peer, layout)] * (ctx.me in _holders(holder)))
    parts = ([w.only] if w else []) + list(received)
    return Share(sum(parts[1:], parts[0]))


def _factor_cost(count: int, width: int, mask: LastingMask, holder: Holder) -> Cost:
    kind = mask.kind(count, width, _holders(holder))
    return flight(*_messages(count, width, mask, 1 - mask.side, holder), material={kind: count})


@costs(_factor_cost)
def mask_factor(
    ctx: Context, x: Additive | None, mask: LastingMask, holder: Holder
) -> Rounds[Additive]:
    """A share of x times the lasting mask, as far as they are at different parties."""
    peer, layout = other(ctx), mask.form.layouts(ctx.count, ctx.width)[1 - mask.side]
    *fresh, z = ctx.take(mask.kind(ctx.count, ctx.width, _holders(holder)), ctx.count)
    received = yield Exchange(
        send=[(peer, x.only - fresh[0])] if x and ctx.me in _holders(holder) else [],
        expect=[(peer, layout)] * (peer in _holders(holder)),
    )
    if received:
        z += mask.apply(received[0], ctx.kept(mask.number, mask.layout(ctx.count, ctx.width)))
    return Share(z)


@local
def finish_product(
    ctx: Context, x: Additive | None, weights: Additive, z: Additive, mask: LastingMask
) -> Additive:
    return Share(z.only + mask.apply(x.only, weights.only)) if x else z


KEPT = Kept(mask_weights, mask_factor, finish_product)
