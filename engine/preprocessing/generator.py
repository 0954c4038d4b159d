"""Material that two parties make between themselves, as it is fetched.

Large matrix and convolution triples come from RLWE encryption, and all else from oblivious
transfer. A job sets up only the COTs and the keys that its bill needs.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from math import ceil
from typing import NamedTuple

from engine.errors import PreprocessingError
from engine.preprocessing import kept_triples
from engine.preprocessing.base_ots import BaseOts
from engine.preprocessing.offline_channel import OfflineChannel
from engine.preprocessing.ot import base, correlations, iknp, pool, switching, triples
from engine.preprocessing.ot.pool import Pool, Pools
from engine.preprocessing.rlwe import triples as rlwe
from engine.preprocessing.rlwe.parameters import MAX_DISTANCE
from engine.preprocessing.rlwe.planning import BYTE_PRICE
from engine.protocols.material import (
    AND,
    CHOICE,
    KEPT,
    OT,
    PERMUTATION,
    Bill,
    Kind,
    MaskKeys,
    Material,
    join,
)
from engine.protocols.primitive import Rounds, together
from engine.ring.digits import DIGIT_BITS

_CHUNK_BYTES = 2 << 20
_OT_BYTE_WORK = 8
"""About the nanoseconds of computing behind a byte that OT sends."""
_COT_WORK = 20


class _Recipe(NamedTuple):
    make: Callable[..., Rounds[Material]]
    """(me, means, kind, count), and for a kept triple its mask's key. The means are the RLWE keys
    if the recipe names any, and otherwise the pools."""
    senders: Sequence[int]
    cots: int
    """For one item, from each sender."""
    batch: int
    """The most items for one call of `make`."""
    traffic: Callable[[Kind, int], int] = lambda kind, count: 0
    """Both parties' bytes in one call, without the COTs and the keys."""
    keys: Sequence[rlwe.KeyName] = ()


def _recipe(kind: Kind) -> _Recipe:
    """The one place that says how each kind is made."""
    if kind.name == KEPT:
        whole = _recipe(kind.triple)
        whole = whole._replace(batch=max(whole.batch // kind.granule, 1) * kind.granule)
        if whole.keys:
            return whole._replace(
                make=kept_triples.by_encryption, traffic=lambda k, n: rlwe.traffic(k.triple, n)
            )
        return whole._replace(make=kept_triples.by_transfer, traffic=kept_triples.transfer_traffic)
    batch = pool.BATCH // -(-kind.width // 32) // 32 * 32  # fewer at once if their pads are long
    if kind.name == OT:
        return _Recipe(correlations.transfers, kind.sides, 1, batch)
    if kind.name == AND:
        return _Recipe(correlations.and_triples, (0, 1), 1, batch)
    if kind.name == CHOICE:
        return _Recipe(correlations.choices, (0,), DIGIT_BITS, batch // 4)
    if kind.name == PERMUTATION:
        sizes = switching.cots(kind), switching.batch(kind)
        return _Recipe(switching.permutations, (1 - kind.sides[0],), *sizes, switching.traffic)
    senders, cots = triples.senders(kind), triples.cots(kind)
    if kind.dims:
        by_ot = (BYTE_PRICE + _OT_BYTE_WORK) * triples.traffic(kind, 1)
        if rlwe.is_cheaper(kind, by_ot + _COT_WORK * cots * len(senders)):
            keys = rlwe.key_names(kind)
            return _Recipe(rlwe.triples, (), 0, rlwe.batch(kind), rlwe.traffic, keys)
    return _Recipe(triples.triples, senders, cots, triples.batch(kind), triples.traffic)


class OtSource:
    """A `Source` for one job. One fetch runs at a time, and none follows a failed one."""

    def __init__(
        self, offline: OfflineChannel, bill: Bill, bases: BaseOts, masks: MaskKeys | None = None
    ) -> None:
        _check_distance(bill)
        self._masks = masks or {}
        self._offline = offline
        self._bases = bases
        self._left = dict(bill)
        self._demand = _demand(bill)
        self._pools: Pools = {}
        self._keys = rlwe.Keys()
        self._missing_keys = _key_payers(bill)
        self.rounds = 0
        self._setup_bytes = 0
        self._own_bytes: Counter[Kind] = Counter()

    @property
    def traffic(self) -> Counter[Kind]:
        """The bytes spent on COTs are spread over the kinds, by how many the bill gives each."""
        traffic = self._own_bytes + _spread(
            self._setup_bytes, sum(self._demand.values(), Counter())
        )
        for sender, cots in self._pools.items():
            traffic += _spread(cots.sent, self._demand[sender])
        return traffic

    async def fetch(self, kind: Kind) -> Material:
        if not self._left.get(kind):
            raise RuntimeError(f"a job fetches more of {kind} than its bill holds")
        offline, recipe = self._offline, _recipe(kind)
        rounds = offline.rounds
        if recipe.senders and self._demand and not self._pools:
            self._pools = await self._set_up()
        batch_bytes = max(1, *(kind.triple.nbytes(party, recipe.batch) for party in (0, 1)))
        count = min(self._left[kind], recipe.batch * max(1, _CHUNK_BYTES // batch_bytes))
        self._left[kind] -= count
        await self._exchange_keys(recipe.keys)
        before, means = self._unpooled_bytes(), self._keys if recipe.keys else self._pools
        mask = [self._masks[kind.mask.number]] if kind.name == KEPT else []
        chunk = await offline.drive(_chunk(offline.me, means, kind, count, *mask))
        self._own_bytes[kind] += self._unpooled_bytes() - before
        self.rounds += offline.rounds - rounds
        return chunk

    async def _set_up(self) -> Pools:
        offline = self._offline
        before = offline.bytes_sent
        agreed = await self._bases.agree(offline, list(self._demand))
        self._setup_bytes = offline.bytes_sent - before
        self.rounds += 1  # The offline channel does not count the greeting.
        pools = {
            sender: Pool(1 - offline.me, keys, nonce, self._demand[sender].total())
            for sender, (keys, nonce) in agreed.items()
        }
        await offline.drive(together(*[cots.start() for cots in pools.values()]))
        return pools

    async def _exchange_keys(self, names: Sequence[rlwe.KeyName]) -> None:
        me = self._offline.me
        payers = {key: self._missing_keys.pop(key) for key in names if key in self._missing_keys}
        if payers:
            await self._offline.drive(self._keys.exchange(me, payers))
        for (holder, width), kind in payers.items():
            self._own_bytes[kind] += rlwe.key_bytes(width) * (holder == me)

    def _unpooled_bytes(self) -> int:
        return self._offline.bytes_sent - sum(cots.sent for cots in self._pools.values())


def estimate(bill: Bill) -> dict[Kind, int]:
    """Both parties' payload by kind, in a connection's first job. Later ones skip the curve."""
    demand = _demand(bill)
    setup = base.TRAFFIC + iknp.traffic(base.COUNT)
    total = _spread(setup * len(demand), sum(demand.values(), Counter()))
    for cots in demand.values():
        total += _spread(pool.traffic(cots.total()), cots)
    for (_, width), kind in _key_payers(bill).items():
        total[kind] += rlwe.key_bytes(width)
    for kind, count in bill.items():
        recipe = _recipe(kind)
        batches, rest = divmod(count, recipe.batch)
        total[kind] += batches * recipe.traffic(kind, recipe.batch) + recipe.traffic(kind, rest)
    return {kind: total[kind] for kind in bill}


def work(kind: Kind, count: int, traffic: float) -> float:
    """About the seconds of computing that it takes to make items that send so many bytes."""
    if _recipe(kind).keys:  # The parties work on two cross terms at once.
        return 1e-9 * count * rlwe.work(kind.triple) / len(kind.sides)
    return 1e-9 * traffic * _OT_BYTE_WORK


def _chunk(
    me: int, means: Pools | rlwe.Keys, kind: Kind, count: int, *mask: bytes
) -> Rounds[Material]:
    recipe, pieces = _recipe(kind), []
    for done in range(0, count, recipe.batch):
        size = min(recipe.batch, count - done)
        pieces.append((yield from recipe.make(me, means, kind, size, *mask)))
    return join(pieces)


def _check_distance(bill: Bill) -> None:
    """Flooding hides only so many results. Both parties see that from the bill, and send none."""
    kinds = [kind for kind in bill if _recipe(kind).keys]
    distance = max(
        sum(bill[kind] * rlwe.distance(kind.triple, p) for kind in kinds) for p in (0, 1)
    )
    if distance > MAX_DISTANCE:
        raise PreprocessingError(
            "This job needs more matrix and convolution triples than RLWE encryption can make "
            "within a statistical distance of 2^-40. Split it into at least "
            f"{ceil(distance / MAX_DISTANCE)} jobs, whose distances add up."
        )


def _demand(bill: Bill) -> dict[int, Counter[Kind]]:
    """The COTs that each kind needs, for each party that has any to send."""
    demand: dict[int, Counter[Kind]] = {0: Counter(), 1: Counter()}
    for kind, count in bill.items():
        recipe = _recipe(kind)
        for sender in recipe.senders:
            demand[sender][kind] = recipe.cots * count
    return {sender: +cots for sender, cots in demand.items() if cots.total()}


def _key_payers(bill: Bill) -> dict[rlwe.KeyName, Kind]:
    """The keys that a bill needs, each with the one kind to which its bytes are booked."""
    return {name: kind for kind in sorted(bill) if bill[kind] for name in _recipe(kind).keys}


def _spread(amount: int, weights: Mapping[Kind, int]) -> Counter[Kind]:
    """Whole shares in proportion to positive weights, which add up to the amount."""
    shares: Counter[Kind] = Counter()
    whole, reached, given = sum(weights.values()), 0, 0
    for kind, weight in weights.items():
        reached += weight
        shares[kind] = amount * reached // whole - given
        given += shares[kind]
    return shares
