"""How two parties make each kind of material on a bill: by oblivious transfer, or by RLWE.

The choice rests on the bill and on fixed prices alone, so both parties arrive at the same.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from engine.preprocessing import kept_triples
from engine.preprocessing.ot import correlations, pool, switching, triples
from engine.preprocessing.rlwe import slot_triples
from engine.preprocessing.rlwe import triples as rlwe
from engine.preprocessing.rlwe.keys import KeyName
from engine.preprocessing.rlwe.parameters import MAX_DISTANCE
from engine.preprocessing.rlwe.planning import BYTE_PRICE
from engine.protocols.material import AND, CHOICE, KEPT, OT, PERMUTATION, Bill, Kind, Material
from engine.protocols.primitive import Rounds
from engine.ring.digits import DIGIT_BITS

OT_BYTE_WORK = 8
"""About the nanoseconds of computing behind a byte that OT sends."""
_COT_WORK = 20

Amount = TypeVar("Amount", int, float)


class Recipe(NamedTuple):
    make: Callable[..., Rounds[Material]]
    """(me, means, kind, count), and for a kept triple its mask's key. The means are the RLWE keys
    if the recipe names any, and otherwise the pools."""
    senders: Sequence[int]
    cots: int
    """For one item, from each sender."""
    batch: int
    """The most items for one call of `make`."""
    traffic: Callable[[int], int] = lambda count: 0
    """Both parties' bytes in one call, without the COTs and the keys."""
    keys: Sequence[KeyName] = ()
    work: Callable[[int], int] = lambda count: 0
    """About the nanoseconds that RLWE takes in one call, at both parties together."""
    distance: Callable[..., float] = lambda count, party: 0.0
    """The statistical distance that one call adds to a party's view."""

    def over(self, count: int, each_call: Callable[[int], Amount]) -> Amount:
        """A sum over the calls that make so many items."""
        batches, rest = divmod(count, self.batch)
        return batches * each_call(self.batch) + each_call(rest)

    def price(self, count: int) -> int:
        """In the RLWE planner's units."""
        sent = self.over(count, self.traffic)
        if not self.keys:
            cots = count * self.cots * len(self.senders)
            return (BYTE_PRICE + OT_BYTE_WORK) * sent + _COT_WORK * cots
        keys = sum(parameters.key_bytes for _, parameters in self.keys)
        return BYTE_PRICE * (sent + keys) + self.over(count, self.work)


def recipes_for(bill: Bill) -> dict[Kind, Recipe]:
    plain = {kind: _recipe(kind) for kind in bill}
    cheapest = plain | {
        kind: min(plain[kind], _by_slots(kind, count), key=lambda recipe: recipe.price(count))
        for kind, count in bill.items()
        if count and slot_triples.can_make(kind.triple)
    }
    # OT adds no distance, so the slots are never why a job is refused.
    return cheapest if distance(bill, cheapest) <= MAX_DISTANCE else plain


def distance(bill: Bill, recipes: dict[Kind, Recipe]) -> float:
    """From perfect hiding, for whichever party is returned more."""
    return max(
        sum(
            recipe.over(bill[kind], partial(recipe.distance, party=party))
            for kind, recipe in sorted(recipes.items())  # Both parties must round alike.
        )
        for party in (0, 1)
    )


def _recipe(kind: Kind) -> Recipe:
    """The way that does not depend on the number of items."""
    if kind.name == KEPT:
        return _kept(kind, _recipe(kind.triple))
    batch = pool.BATCH // -(-kind.width // 32) // 32 * 32  # fewer at once if their pads are long
    if kind.name == OT:
        return Recipe(correlations.transfers, kind.sides, 1, batch)
    if kind.name == AND:
        return Recipe(correlations.and_triples, (0, 1), 1, batch)
    if kind.name == CHOICE:
        return Recipe(correlations.choices, (0,), DIGIT_BITS, batch // 4)
    if kind.name == PERMUTATION:
        sizes = switching.cots(kind), switching.batch(kind), partial(switching.traffic, kind)
        return Recipe(switching.permutations, (1 - kind.sides[0],), *sizes)
    sizes = triples.cots(kind), triples.batch(kind), partial(triples.traffic, kind)
    by_ot = Recipe(triples.triples, triples.senders(kind), *sizes)
    if not (kind.dims and rlwe.is_cheaper(kind, by_ot.price(1))):
        return by_ot
    return Recipe(
        rlwe.triples,
        senders=(),
        cots=0,
        batch=rlwe.batch(kind),
        traffic=partial(rlwe.traffic, kind),
        keys=rlwe.key_names(kind),
        work=lambda count: count * rlwe.work(kind),
        distance=lambda count, party: count * rlwe.distance(kind, party),
    )


def _by_slots(kind: Kind, count: int) -> Recipe:
    triple = kind.triple
    batch = _whole_granules(kind, slot_triples.batch(triple))
    recipe = Recipe(
        slot_triples.triples,
        senders=(),
        cots=0,
        batch=batch,
        traffic=partial(slot_triples.traffic, triple),
        keys=slot_triples.key_names(triple, min(count, batch)),
        work=partial(slot_triples.work, triple),
        distance=partial(slot_triples.distance, triple),
    )
    return _kept(kind, recipe) if kind.name == KEPT else recipe


def _kept(kind: Kind, whole: Recipe) -> Recipe:
    whole = whole._replace(batch=_whole_granules(kind, whole.batch))
    if whole.keys:
        return whole._replace(make=partial(kept_triples.by_encryption, whole.make))
    traffic = partial(kept_triples.transfer_traffic, kind)
    return whole._replace(make=kept_triples.by_transfer, traffic=traffic)


def _whole_granules(kind: Kind, batch: int) -> int:
    return max(batch // kind.granule, 1) * kind.granule
