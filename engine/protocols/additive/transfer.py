"""One party's bit times the other's value, by oblivious transfer, and what is built on that.

The sender has a random OT's (m0, m1), and the chooser has c and m_c. The chooser sends its bit
XOR c. The sender sends its value minus (m1 - m0), of which the chooser knows only one term. So
neither learns anything, and it takes one round.
"""

from dataclasses import replace

from engine.protocols.additive.residues import read, reading
from engine.protocols.additive.sharing import other
from engine.protocols.material import OT, Kind
from engine.protocols.one_hot import Exponents, power_addend
from engine.protocols.primitive import Context, Cost, Exchange, Rounds, costs, flight, together
from engine.protocols.share import Additive, Share
from engine.protocols.wrapping import dither, split_offset, weigh
from engine.ring.array import RingArray, RingLayout
from engine.ring.planes import slice_bits


def _cost(count: int, width: int, senders: tuple[int, ...] = (0,)) -> Cost:
    material = {Kind(OT, width, (sender,)): count for sender in senders}
    return flight(*[count, count * width] * len(senders), material=material)


def _offer(ctx: Context, value: RingArray) -> Rounds[RingArray]:
    """The sender's share of bit * value."""
    m0, m1 = ctx.take(Kind(OT, value.width, (ctx.me,)), ctx.count)
    (flipped,) = yield Exchange(
        [(other(ctx), value - (m1 - m0))], [(other(ctx), RingLayout(1, value.shape))]
    )
    share: RingArray = flipped.resize(value.width) * (m1 + m0) - m0
    return share


def _choose(ctx: Context, bit: RingArray, width: int) -> Rounds[RingArray]:
    """The chooser's share of bit * value."""
    c, m_c = ctx.take(Kind(OT, width, (other(ctx),)), ctx.count)
    flipped = bit + c
    (masked,) = yield Exchange(
        [(other(ctx), flipped)], [(other(ctx), RingLayout(width, bit.shape))]
    )
    share: RingArray = bit.resize(width) * masked + m_c - flipped.resize(width) * (m_c << 1)
    return share


def _truncation_cost(count: int, width: int, shift: int, reads: bool = False) -> Cost:
    both = _cost(count, shift) + (read.cost(count, width) if reads else Cost())
    return replace(both, rounds=1)


@costs(_truncation_cost)
def truncate(ctx: Context, x: Additive, shift: int, reads: bool = False) -> Rounds[Additive]:
    dithered = Share(dither(ctx, x.only, is_c=ctx.me == 0))
    return (yield from truncate_product.run(ctx, dithered, shift, reads))


@costs(_truncation_cost)
def truncate_product(
    ctx: Context, x: Additive, shift: int, reads: bool = False
) -> Rounds[Additive]:
    """The shares are the addends of `engine.protocols.wrapping`: c at party 0, and u at party 1."""
    if ctx.me == 0:
        high, top_clear = split_offset(x.only, shift)
        transfer = _offer(ctx, top_clear)
    else:
        high = x.only >> shift
        transfer = _choose(ctx, x.only.bit(ctx.width - 1), shift)
    wrap, *residue = yield from together(transfer, *[reading(ctx, x.only, shift)] * reads)
    return Share(high - weigh(wrap, ctx.width), *residue)


@costs(_cost, linear=False)
def lift(ctx: Context, bit: Additive) -> Rounds[Additive]:
    """b0 XOR b1 = b0 + b1 (1 - 2 b0)."""
    if ctx.me == 1:
        return Share((yield from _choose(ctx, bit.only, ctx.width)))
    mine = bit.only.resize(ctx.width)
    return Share(mine + (yield from _offer(ctx, 1 - (mine << 1))))


@costs(lambda count, width: _cost(count, width, senders=(0, 1)), linear=False)
def select(ctx: Context, bit: Additive, x: Additive) -> Rounds[Additive]:
    """For each share, (b_i XOR b_j) x_i = b_i x_i + b_j (1 - 2 b_i) x_i."""
    own = bit.only.resize(ctx.width) * x.only
    halves = [_offer(ctx, x.only - (own << 1)), _choose(ctx, bit.only, ctx.width)]
    first, second = yield from together(*(halves if ctx.me == 0 else halves[::-1]))
    return Share(own + first + second)


@costs(lambda count, width, exponents, signed: select.cost(count, width), linear=False)
def power(ctx: Context, word: Additive, exponents: Exponents, signed: bool) -> Rounds[Additive]:
    """Each party finds its share of plus or minus the power, and of that sign, by itself."""
    is_first = ctx.me == 0
    negative, element = power_addend(slice_bits(word.only), exponents, signed, ctx.width, is_first)
    mine = element if is_first else -element
    excess = yield from select.run(ctx, Share(negative), Share(mine))
    return Share(mine - (excess.only << 1))
