"""`clear`: the same ring arithmetic with no secrecy.

Everyone learns every input. It serves for debugging, and every protocol uses it for the steps on
public values and on one party's own. Truncation rounds to the nearest, with ties to even, so all
parties get the same bits.
"""

from collections.abc import Sequence
from typing import Any

from engine.protocols.bilinear import Bilinear
from engine.protocols.digits import digit_count
from engine.protocols.one_hot import Exponents, power_addend
from engine.protocols.permutation import KEY_WIDTH, order_of, permute
from engine.protocols.primitive import Context, Cost, Exchange, Rounds, costs, flight, local
from engine.protocols.protocol import Primitives
from engine.protocols.share import Plain, PlainPlanes, Share
from engine.ring.array import RingLayout
from engine.ring.planes import PlaneLayout, from_bits, slice_bits


def _input_cost(count: int, width: int, owner: int, parties: int) -> Cost:
    return flight(*[count * width] * (parties - 1))


@costs(_input_cost)
def broadcast(ctx: Context, x: Plain | None, owner: int, parties: int) -> Rounds[Plain]:
    if x is None:
        (value,) = yield Exchange(expect=[(owner, ctx.layout)])
        return Share(value)
    yield Exchange(send=[(peer, x.only) for peer in range(parties) if peer != owner])
    return x


@local
def open_to(ctx: Context, x: Plain, receivers: Sequence[int]) -> Plain | None:
    return x if ctx.me in receivers else None


@local
def multiply(ctx: Context, x: Plain, y: Plain, form: Bilinear, holders: Any) -> Plain:
    return Share(form.apply(x.only, y.only))


@local
def unchanged(ctx: Context, z: Plain) -> Plain:
    return z


@local
def truncate(ctx: Context, x: Plain, shift: int, reads: bool = False) -> Plain:
    odd = x.only.bit(shift).resize(ctx.width)
    return Share((x.only + odd + ((1 << shift - 1) - 1)).shift_signed(shift))


def lift(ctx: Context, bit: Plain) -> Plain:
    return Share(bit.only.resize(ctx.width))


def select(ctx: Context, bit: Plain, x: Plain) -> Plain:
    return Share(bit.only.resize(ctx.width) * x.only)


def power(ctx: Context, word: Plain, exponents: Exponents, signed: bool) -> Plain:
    negative, size = power_addend(slice_bits(word.only), exponents, signed, ctx.width, True)
    return Share(size - (negative.resize(ctx.width) * size << 1))


@costs(lambda count, planes, fan: Cost())
def conjoin(ctx: Context, x: PlainPlanes, y: PlainPlanes, name: str) -> Rounds[PlainPlanes]:
    yield from ()
    return Share(x.only & y.only)


@local
def addends(ctx: Context, x: Plain) -> tuple[PlainPlanes, PlainPlanes]:
    bits = x.map(slice_bits)
    return bits, Share(bits.only.layout.zeros())


@local
def leaves(ctx: Context, x: Plain) -> tuple[PlainPlanes, PlainPlanes]:
    """With 0 as the other addend, nothing carries."""
    no_carry = PlaneLayout((2, digit_count(ctx.width)), ctx.count).zeros()
    return Share(from_bits(x.only.bit(ctx.width - 1))), Share(no_carry)


def shuffle(ctx: Context, x: Plain, length: int, columns: int) -> Plain:
    keys = ctx.common("order", RingLayout(KEY_WIDTH, (ctx.count, length)))
    return Share(permute(x.only, order_of(keys)))


CLEAR = Primitives(
    parts=1,
    public=lambda ctx, value: Share(value),
    input=broadcast,
    open=open_to,
    multiply=multiply,
    reshare=unchanged,
    truncate_product=truncate,
    truncate=truncate,
    lift=local(lift, linear=False),
    select=local(select, linear=False),
    power=local(power, linear=False),
    conjoin=conjoin,
    addends=addends,
    leaves=leaves,
    shuffle=local(shuffle, linear=False),
    uniform=local(lambda ctx: Share(ctx.common("random", ctx.layout))),
    hides=False,
)
