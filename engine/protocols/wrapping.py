"""The arithmetic of safe truncation, for any protocol that holds x as two addends c + u.

Shifting each addend is wrong by 2^(width - shift) whenever their sum wraps around the ring. An
offset makes x non-negative with a clear top bit, and then the sum wraps exactly when either addend
has its top bit set. With mc and mu for those bits:

    x / 2^shift = (c >> shift) + (u >> shift) - 2^(width - shift) (mu (1 - mc) + mc) - offset

The carry out of the dropped bits is lost, so the result rounds down or up. With 2^shift - 1 in the
offset and uniform addends, it rounds up with probability equal to the dropped fraction. Whoever
holds an addend and also receives the result learns on which side of a threshold that fraction lay.

So the addends are *read* as one integer. With C for c + offset and U for u, in two's complement:

    read(x) = U + C + 2^width mu mc - offset

That is x itself if x is in range. Otherwise it is some integer that equals x in the ring, within
three quarters of the ring's size on either side of 0. Only mu mc takes a message, so the residue of
read(x) modulo a prime costs one product of two parties' bits.
"""

from engine.protocols.primitive import Context
from engine.ring.array import RingArray


def dither(ctx: Context, addend: RingArray, is_c: bool) -> RingArray:
    """Move a random amount from u to c. A shift left leaves their low bits 0, and so biased."""
    amount: RingArray = ctx.common("dither", ctx.layout)
    return addend + amount if is_c else addend - amount


def offset(width: int, shift: int) -> int:
    return (1 << width - 2) + (1 << shift) - 1


def wrap_where_set(ctx: Context, addend: RingArray) -> RingArray:
    """The residue of 2^width times the top bit."""
    return ctx.field.where_negative(addend, ctx.field.of(1 << addend.width))


def split_offset(c: RingArray, shift: int) -> tuple[RingArray, RingArray]:
    """The terms above that depend on c alone, and 1 - mc, which matters only modulo 2^shift."""
    quarter = 1 << c.width - 2
    c = c + offset(c.width, shift)
    # An arithmetic shift is the logical one minus 2^(width - shift) mc.
    return c.shift_signed(shift) - (quarter >> shift), 1 - top_bit(c, shift)


def top_bit(addend: RingArray, shift: int) -> RingArray:
    return (addend >> addend.width - 1).resize(shift)


def weigh(wrap: RingArray, width: int) -> RingArray:
    """2^(width - shift) times a share of mu (1 - mc) modulo 2^shift."""
    return wrap.raised(width)
