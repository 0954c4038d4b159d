"""Elementwise triples in bulk, from the slots of RLWE ciphertexts.

One party encrypts its operands of both cross terms, so one reply carries their sum. The parties
take turns at that, a block of slots each, and so they work at the same time and in the same rounds.

Matrices too small to fill polynomials of their own come this way too, with a slot for each
multiplication. `slots` holds for any operands, so it does no harm that those repeat.
"""

from math import prod

import numpy as np

from engine.preprocessing.ot.messages import receive, runs, send
from engine.preprocessing.rlwe import slots
from engine.preprocessing.rlwe.keys import KeyName, Keys
from engine.preprocessing.rlwe.slots import PARAMETERS, SLOTS
from engine.preprocessing.rlwe.tiling import pieces
from engine.protocols.bilinear import Bilinear
from engine.protocols.material import TRIPLE, Kind, Material
from engine.protocols.primitive import Rounds, together
from engine.ring import prg
from engine.ring.array import RingArray, RingLayout, concatenate

_FLIGHT_PRIMES = 12
"""Over all the blocks that one party encrypts for a message, which is then up to 5 MB."""

# About the nanoseconds of both parties' computing, for a slot and a prime.
_OPERAND_PRICE = 110
_REPLY_PRICE = 60


def can_make(kind: Kind) -> bool:
    return kind.name == TRIPLE and len(kind.dims) in (0, 3) and 0 < prod(kind.dims) <= SLOTS


def batch(kind: Kind) -> int:
    """The items that share their flights."""
    return _abreast(kind) * SLOTS // prod(kind.dims)


def key_names(kind: Kind, count: int) -> list[KeyName]:
    """Those that it takes to make so many items together."""
    return [(holder, PARAMETERS) for holder in range(min(2, _blocks(kind, count)))]


def traffic(kind: Kind, count: int) -> int:
    """Both parties' bytes, without the keys."""
    block = slots.request_bytes(kind.width, len(kind.sides)) + slots.reply_bytes(kind.width)
    return _blocks(kind, count) * block


def work(kind: Kind, count: int) -> int:
    """About the nanoseconds that the two parties together compute."""
    price = len(kind.sides) * _OPERAND_PRICE + _REPLY_PRICE
    return _blocks(kind, count) * SLOTS * len(slots.primes_for(kind.width)) * price


def distance(kind: Kind, count: int, party: int) -> float:
    """The statistical distance that is added to this party's view."""
    return len(range(party, _blocks(kind, count), 2)) * slots.distance(kind.width)


def triples(
    me: int, keys: Keys, kind: Kind, count: int, given: tuple[int, RingArray] | None = None
) -> Rounds[Material]:
    """`given` is an operand of ours that is not to be drawn: its side, and its value."""
    width, blocks, (m, n, p) = kind.width, _blocks(kind, count), kind.dims or (1, 1, 1)
    *layouts, result = Bilinear(kind.dims).layouts(count, width)
    held = {
        side: given[1] if given and given[0] == side else layout.expand(prg.private_seed())
        for side, layout in enumerate(layouts)
        if (1 - me if side else me) in kind.sides
    }

    def spread(side: int) -> RingArray:
        x = held[side].reshape((count, 1, n, p) if side else (count, m, n, 1))
        padded = RingLayout(width, (blocks * SLOTS,)).zeros()
        np.copyto(padded.data[: count * m * n * p].reshape(count, m, n, p), x.data)
        return padded.reshape((blocks, SLOTS))

    # In the order of the cross terms, so that each meets the peer's other operand.
    operands = [spread(int(owner != me)) for owner in kind.sides]
    shares: list[RingArray] = []
    for run in runs(range(blocks), _abreast(kind)):
        shares += yield from together(
            *[_block(me, keys, at % 2, [x[at] for x in operands]) for at in run]
        )
    terms = concatenate(shares)[: count * m * n * p].reshape((count, m, n, p))
    return *held.values(), terms.sum(2).reshape(result.shape)


def _block(me: int, keys: Keys, holder: int, operands: list[RingArray]) -> Rounds[RingArray]:
    peer, width = 1 - me, operands[0].width
    if holder == me:
        yield from send(peer, slots.encrypt(keys.ours[PARAMETERS], operands))
        reply = yield from receive(peer, slots.reply_bytes(width))
        return slots.decrypt(keys.ours[PARAMETERS], reply, width)
    request = yield from receive(peer, slots.request_bytes(width, len(operands)))
    reply, share = slots.evaluate(keys.theirs[PARAMETERS], request, operands)
    yield from send(peer, reply)
    return share


def _blocks(kind: Kind, count: int) -> int:
    return pieces(count * prod(kind.dims), SLOTS)


def _abreast(kind: Kind) -> int:
    """An even number of blocks."""
    return 2 * (_FLIGHT_PRIMES // len(slots.primes_for(kind.width)))
