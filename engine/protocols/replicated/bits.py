"""Between shared bits and shared ring elements, by split, deal and rejoin.

A shared bit splits as beta XOR gamma, which in the ring is beta + (1 - 2 beta) gamma: linear in
the helper's gamma. Nobody learns anything.
"""

from engine.protocols.digits import digit_count, one_hot, split_digits
from engine.protocols.one_hot import Exponents, power_addend
from engine.protocols.primitive import Context, Cost, Rounds, costs, flight, together
from engine.protocols.replicated.dealing import HELPER, addend, deal, rejoin, replicate, role
from engine.protocols.share import Replicated, ReplicatedPlanes, Share
from engine.ring.digits import DIGIT_BITS, RADIX, greater_than, look_up
from engine.ring.planes import BitPlanes, PlaneLayout, join_planes, slice_bits, stack_planes


@costs(lambda count, width: flight(count * width) + flight(*[count * width] * 2), linear=False)
def lift(ctx: Context, bit: Replicated) -> Rounds[Replicated]:
    mine = addend(ctx, bit).resize(ctx.width)
    helping = role(ctx) == HELPER
    gamma = yield from deal(ctx, mine if helping else None, ctx.layout, "gamma")
    half = None
    if not helping:
        half = (1 - (mine << 1)) * gamma.only
        if role(ctx) == 0:
            half += mine
    return (yield from rejoin(ctx, half, ctx.layout, "lifted"))


@costs(
    lambda count, width: flight(*[count * width] * 2) + flight(*[count * width] * 2), linear=False
)
def select(ctx: Context, bit: Replicated, x: Replicated) -> Rounds[Replicated]:
    """bit * x = beta x + (1 - 2 beta) (c gamma + gamma u)."""
    my_bit, my_addend = addend(ctx, bit).resize(ctx.width), addend(ctx, x)
    helping = role(ctx) == HELPER
    gamma, gamma_u = yield from together(
        deal(ctx, my_bit if helping else None, ctx.layout, "gamma"),
        deal(ctx, my_bit * my_addend if helping else None, ctx.layout, "gamma u"),
    )
    half = None
    if not helping:
        half_of_x = x.parts[0] + x.parts[1] if role(ctx) == 0 else x.parts[1]
        gamma_x = my_addend * gamma.only + gamma_u.only
        half = gamma_x + my_bit * (half_of_x - (gamma_x << 1))
    return (yield from rejoin(ctx, half, ctx.layout, "selected"))


@costs(lambda count, width, exponents, signed: select.cost(count, width), linear=False)
def power(ctx: Context, word: Replicated, exponents: Exponents, signed: bool) -> Rounds[Replicated]:
    """With each side's sign s and element v, the power is s_u (s_c v_c) - s_c (s_u v_u)."""
    helping, mine = role(ctx) == HELPER, addend(ctx, word.map(slice_bits))
    negative, element = power_addend(mine, exponents, signed, ctx.width, is_first=not helping)
    sign = 1 - (negative.resize(ctx.width) << 1)
    element *= sign
    helpers_sign, helpers_element = yield from together(
        deal(ctx, sign if helping else None, ctx.layout, "sign"),
        deal(ctx, element if helping else None, ctx.layout, "element"),
    )
    half = None if helping else element * helpers_sign.only - sign * helpers_element.only
    return (yield from rejoin(ctx, half, ctx.layout, "power"))


@costs(lambda count, width: flight(count * width))
def addends(ctx: Context, x: Replicated) -> Rounds[tuple[ReplicatedPlanes, ReplicatedPlanes]]:
    mine = slice_bits(addend(ctx, x))
    zero = mine.layout.zeros()
    if role(ctx) == HELPER:
        return (yield from deal(ctx, mine, mine.layout, "addend")), Share(zero, zero)
    u = yield from deal(ctx, None, mine.layout, "addend")
    return replicate(ctx, u, zero), replicate(ctx, Share(zero), mine)


def _tucked(width: int) -> int:
    """The low bits that go under the first digit, where one digit more would take a round more.

    Their table doubles with each bit, so a narrow number tucks fewer.
    """
    digits = digit_count(width) - 1
    low = width - 1 - digits * DIGIT_BITS
    return low if digits.bit_count() == 1 and 2 << low <= digits else 0


def leaf_count(width: int) -> int:
    return digit_count(width - _tucked(width))


def _leaves_cost(count: int, width: int) -> Cost:
    digits, ties = count * leaf_count(width), count * RADIX * ((1 << _tucked(width)) - 1)
    return flight(count, digits * (RADIX - 1), ties) + flight(2 * digits, 2 * digits)


@costs(_leaves_cost)
def leaves(ctx: Context, x: Replicated) -> Rounds[tuple[ReplicatedPlanes, ReplicatedPlanes]]:
    """For each digit a of u, the helper deals the table T[j] = [a > j].

    The evaluators know b, the digit of NOT c. They read [a > b] = T[b] and [a >= b] = T[b - 1],
    where T[RADIX - 1] = 0 and T[-1] = 1 need no dealing.
    """
    bits, low = slice_bits(addend(ctx, x)), _tucked(ctx.width)
    digits, helping = leaf_count(ctx.width), role(ctx) == HELPER
    table = None
    if helping:
        a = split_digits(bits[low:-1])
        table = greater_than(a, a.layout.zeros())[:-1]
    top, dealt, *tie = yield from together(
        deal(ctx, bits[-1] if helping else None, bits[-1].layout, "top bit"),
        deal(ctx, table, PlaneLayout((RADIX - 1, digits), ctx.count), "table"),
        *([_break_tie(ctx, bits[:low], bits[low : low + DIGIT_BITS])] if low else []),
    )
    half = None
    if not helping:
        b, zero = split_digits(~bits[low:-1]), PlaneLayout((1, digits), ctx.count).zeros()
        padded = join_planes([~zero if role(ctx) == 0 else zero, dealt.only, zero])
        greater, at_least = look_up(padded[1:], b), look_up(padded[:-1], b)
        equal = greater ^ at_least
        if tie:
            greater = join_planes([greater[:1] ^ tie[0], greater[1:]])
        half = stack_planes([greater, equal])
    runs = yield from rejoin(ctx, half, PlaneLayout((2, digits), ctx.count), "leaves")
    return replicate(ctx, top, bits[-1]), runs


def _break_tie(ctx: Context, low: BitPlanes, first: BitPlanes) -> Rounds[BitPlanes | None]:
    """The evaluators' halves of [the first digits are equal, and u's low bits are the greater]."""
    layout = PlaneLayout((RADIX, (1 << len(low)) - 1), ctx.count)
    entries = layout.shape[1]
    if role(ctx) == HELPER:
        a = split_digits(low)
        greater = greater_than(a, a.layout.zeros())[:entries, 0]
        yield from deal(ctx, one_hot(first)[:, None] & greater, layout, "ties")
        return None
    row = look_up((yield from deal(ctx, None, layout, "ties")).only, ~first)
    padded = join_planes([row, PlaneLayout((RADIX - entries,), ctx.count).zeros()])
    return look_up(padded[:, None], split_digits(~low))
