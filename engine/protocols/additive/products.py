"""Products by Beaver's method (CRYPTO 1991), in one round.

Each party can multiply its own shares. That leaves the cross terms x_i y_j, with one factor at each
party. Party i sends d = x_i - a and party j sends e = y_j - b, which a and b hide. Then

    x_i y_j = x_i e + d b + a b

where party i knows the first term, party j the second, and the third was shared beforehand. An
operand that one party holds in plain is its share alone, which removes one cross term.
"""

from math import prod
from typing import Any

from engine.protocols.additive.sharing import other
from engine.protocols.bilinear import Bilinear
from engine.protocols.material import AND, TRIPLE, Kind, padded
from engine.protocols.primitive import Context, Cost, Exchange, Rounds, costs, flight, local
from engine.protocols.share import Additive, AdditivePlanes, Share

Holders = tuple[int | None, int | None]


def _triple(width: int, form: Bilinear, holders: Holders) -> Kind:
    left, right = holders
    sides = tuple(i for i in (0, 1) if left in (None, i) and right in (None, 1 - i))
    return Kind(TRIPLE, width, sides, form.dims)


def _multiply_cost(count: int, width: int, form: Bilinear, holders: Holders) -> Cost:
    kind = _triple(width, form, holders)
    operands = [width * prod(layout.shape) for layout in form.layouts(count, width)[:2]]
    return flight(*operands * len(kind.sides), material={kind: count})


@costs(_multiply_cost)
def multiply(
    ctx: Context, x: Additive | None, y: Additive | None, form: Bilinear, holders: Holders
) -> Rounds[Additive]:
    kind, peer = _triple(ctx.width, form, holders), other(ctx)
    left, right, _ = form.layouts(ctx.count, ctx.width)
    *masks, z = ctx.take(kind, ctx.count)
    mine = [x] * (ctx.me in kind.sides) + [y] * (peer in kind.sides)
    theirs = [left] * (peer in kind.sides) + [right] * (ctx.me in kind.sides)
    masked = yield Exchange(
        send=[(peer, v.only - mask) for v, mask in zip(mine, masks, strict=True) if v],
        expect=[(peer, layout) for layout in theirs],
    )
    with_x: list[Any] = ([y.only] if y else []) + masked[-1:] * (ctx.me in kind.sides)
    if x and with_x:
        z += form.apply(x.only, sum(with_x[1:], with_x[0]))
    if peer in kind.sides:
        z += form.apply(masked[0], masks[-1])
    return Share(z)


@local
def reshare(ctx: Context, z: Additive) -> Additive:
    """A product is an additive sharing already."""
    return z


def _conjoin_cost(count: int, planes: int, fan: int) -> Cost:
    messages = [count * planes, count * planes * fan] * 2
    return flight(*messages, material={Kind(AND, fan): planes * padded(count)})


@costs(_conjoin_cost)
def conjoin(
    ctx: Context, x: AdditivePlanes, y: AdditivePlanes, name: str
) -> Rounds[AdditivePlanes]:
    """Open d = x XOR a and e = y XOR b. One opening of x serves every output."""
    a, b, c = ctx.take_planes(Kind(AND, len(y.only)), len(x.only))
    my_d, my_e, peer = x.only ^ a[0], y.only ^ b, other(ctx)
    d, e = yield Exchange([(peer, my_d), (peer, my_e)], [(peer, my_d.layout), (peer, my_e.layout)])
    d, e = d ^ my_d, e ^ my_e
    return Share(c ^ (a & e) ^ (d & (b ^ e if ctx.me == 0 else b)))
