"""Material that two parties make between themselves, as it is fetched.

`recipes` says which kinds come from RLWE encryption, and which from oblivious transfer. A job sets
up only the COTs and the keys that its bill needs.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import ceil

from engine.errors import PreprocessingError
from engine.preprocessing.base_ots import BaseOts
from engine.preprocessing.offline_channel import OfflineChannel
from engine.preprocessing.ot import base, iknp, pool
from engine.preprocessing.ot.pool import Pool, Pools
from engine.preprocessing.recipes import OT_BYTE_WORK, Recipe, distance, recipes_for
from engine.preprocessing.rlwe.keys import KeyName, Keys
from engine.preprocessing.rlwe.parameters import MAX_DISTANCE
from engine.protocols.material import KEPT, Bill, Kind, MaskKeys, Material, join
from engine.protocols.primitive import Rounds, together

_CHUNK_BYTES = 2 << 20


class OtSource:
    """A `Source` for one job. One fetch runs at a time, and none follows a failed one."""

    def __init__(
        self, offline: OfflineChannel, bill: Bill, bases: BaseOts, masks: MaskKeys | None = None
    ) -> None:
        self._recipes = recipes_for(bill)
        _check_distance(distance(bill, self._recipes))
        self._masks = masks or {}
        self._offline = offline
        self._bases = bases
        self._left = dict(bill)
        self._demand = _demand(bill, self._recipes)
        self._pools: Pools = {}
        self._keys = Keys()
        self._missing_keys = _key_payers(bill, self._recipes)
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
        offline, recipe = self._offline, self._recipes[kind]
        rounds = offline.rounds
        if recipe.senders and self._demand and not self._pools:
            self._pools = await self._set_up()
        batch_bytes = max(1, *(kind.triple.nbytes(party, recipe.batch) for party in (0, 1)))
        count = min(self._left[kind], recipe.batch * max(1, _CHUNK_BYTES // batch_bytes))
        self._left[kind] -= count
        await self._exchange_keys(recipe.keys)
        before, means = self._unpooled_bytes(), self._keys if recipe.keys else self._pools
        mask = [self._masks[kind.mask.number]] if kind.name == KEPT else []
        chunk = await offline.drive(_chunk(recipe, offline.me, means, kind, count, *mask))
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

    async def _exchange_keys(self, names: Sequence[KeyName]) -> None:
        me = self._offline.me
        payers = {key: self._missing_keys.pop(key) for key in names if key in self._missing_keys}
        if payers:
            await self._offline.drive(self._keys.exchange(me, payers))
        for (holder, parameters), kind in payers.items():
            self._own_bytes[kind] += parameters.key_bytes * (holder == me)

    def _unpooled_bytes(self) -> int:
        return self._offline.bytes_sent - sum(cots.sent for cots in self._pools.values())


def estimate(bill: Bill) -> dict[Kind, int]:
    """Both parties' payload by kind, in a connection's first job. Later ones skip the curve."""
    recipes = recipes_for(bill)
    demand = _demand(bill, recipes)
    setup = base.TRAFFIC + iknp.traffic(base.COUNT)
    total = _spread(setup * len(demand), sum(demand.values(), Counter()))
    for cots in demand.values():
        total += _spread(pool.traffic(cots.total()), cots)
    for (_, parameters), kind in _key_payers(bill, recipes).items():
        total[kind] += parameters.key_bytes
    for kind, recipe in recipes.items():
        total[kind] += recipe.over(bill[kind], recipe.traffic)
    return {kind: total[kind] for kind in bill}


def work(bill: Bill, traffic: Mapping[Kind, int]) -> dict[Kind, float]:
    """About the seconds of computing that it takes to make each kind, which sends so many bytes."""
    return {
        # With a key each, the parties work at the same time.
        kind: 1e-9 * recipe.over(bill[kind], recipe.work) / len(recipe.keys)
        if recipe.keys
        else 1e-9 * traffic[kind] * OT_BYTE_WORK
        for kind, recipe in recipes_for(bill).items()
    }


def _chunk(
    recipe: Recipe, me: int, means: Pools | Keys, kind: Kind, count: int, *mask: bytes
) -> Rounds[Material]:
    pieces = []
    for done in range(0, count, recipe.batch):
        size = min(recipe.batch, count - done)
        pieces.append((yield from recipe.make(me, means, kind, size, *mask)))
    return join(pieces)


def _check_distance(needed: float) -> None:
    """Flooding hides only so many results. Both parties see that from the bill, and send none."""
    if needed > MAX_DISTANCE:
        raise PreprocessingError(
            "This job needs more matrix and convolution triples than RLWE encryption can make "
            "within a statistical distance of 2^-40. Split it into at least "
            f"{ceil(needed / MAX_DISTANCE)} jobs, whose distances add up."
        )


def _demand(bill: Bill, recipes: Mapping[Kind, Recipe]) -> dict[int, Counter[Kind]]:
    """The COTs that each kind needs, for each party that has any to send."""
    demand: dict[int, Counter[Kind]] = {0: Counter(), 1: Counter()}
    for kind, count in bill.items():
        recipe = recipes[kind]
        for sender in recipe.senders:
            demand[sender][kind] = recipe.cots * count
    return {sender: +cots for sender, cots in demand.items() if cots.total()}


def _key_payers(bill: Bill, recipes: Mapping[Kind, Recipe]) -> dict[KeyName, Kind]:
    """The keys that a bill needs, each with the one kind to which its bytes are booked."""
    return {name: kind for kind in sorted(bill) if bill[kind] for name in recipes[kind].keys}


def _spread(amount: int, weights: Mapping[Kind, int]) -> Counter[Kind]:
    """Whole shares in proportion to positive weights, which add up to the amount."""
    shares: Counter[Kind] = Counter()
    whole, reached, given = sum(weights.values()), 0, 0
    for kind, weight in weights.items():
        reached += weight
        shares[kind] = amount * reached // whole - given
        given += shares[kind]
    return shares
