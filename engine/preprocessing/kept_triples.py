"""Kept triples between two parties: triples of which one operand is a given, lasting mask."""

from collections.abc import Callable

from engine.preprocessing.ot import triples as ot
from engine.preprocessing.ot.pool import Pools
from engine.preprocessing.rlwe.keys import Keys
from engine.protocols.material import Kind, Material
from engine.protocols.primitive import Exchange, Rounds


def by_encryption(
    triples: Callable[..., Rounds[Material]],
    me: int,
    keys: Keys,
    kind: Kind,
    count: int,
    key: bytes,
) -> Rounds[Material]:
    """`triples` is either of RLWE's ways, which both take an operand as given."""
    at = kind.mask_at(me)
    given = None if at is None else (kind.mask.side, kind.masks(key, count))
    arrays = yield from triples(me, keys, kind.triple, count, given)
    return tuple(x for position, x in enumerate(arrays) if position != at)


def by_transfer(me: int, pools: Pools, kind: Kind, count: int, key: bytes) -> Rounds[Material]:
    """OT chooses the operands itself. Each party then says how far its own is from its mask.

    That operand is uniform and is dropped, so the difference says nothing of the mask.
    """
    arrays = list((yield from ot.triples(me, pools, kind.triple, count)))
    peer, at, layout = 1 - me, kind.mask_at(me), kind.mask.layout(count, kind.width)
    received = yield Exchange(
        send=[] if at is None else [(peer, kind.masks(key, count) - arrays.pop(at))],
        expect=[(peer, layout)] * (kind.mask_at(peer) is not None),
    )
    if received:
        arrays[-1] += kind.mask.apply(arrays[0], received[0])
    return tuple(arrays)


def transfer_traffic(kind: Kind, count: int) -> int:
    differences = len(kind.sides) * kind.mask.layout(count, kind.width).nbytes
    return ot.traffic(kind.triple, count) + differences
