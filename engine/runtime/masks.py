"""Where a run's lasting masks come from: its memories, new keys, or the store's families."""

import os
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from hashlib import sha256
from typing import Any, Self

from engine.compiler.schedule import Schedule, Weights
from engine.compiler.variants import variant_of
from engine.errors import PeerError
from engine.graph.program import Program
from engine.preprocessing.store.families import Family, Wish, in_family
from engine.preprocessing.store.store import Store
from engine.protocols.material import KEPT, MASK_KEY_BYTES, Bill, Kind, MaskKeys
from engine.release import RELEASE
from engine.runtime.jobs.job import Job
from engine.runtime.jobs.terms import Terms
from engine.runtime.kept import Mask, Memory
from engine.runtime.secret import Secret
from engine.runtime.session import Session


def own_masks(weights: Weights, common: Mapping[int, Memory]) -> dict[int, Mask]:
    """Without a store, each masking has a key of its own, which is never written down."""
    return {
        group: (group in common and common[group].mask) or Mask(os.urandom(MASK_KEY_BYTES), 0)
        for group in weights.maskable
    }


def keys_of(weights: Weights, masks: Mapping[int, Mask]) -> MaskKeys:
    return {n: masks[group].key for n, group in weights.group_of_mask.items() if group in masks}


async def agree_on_fill(
    session: Session,
    job: Job,
    terms: Terms,
    program: Program,
    schedule: Schedule,
    given: Mapping[int, Any],
    keeps: bool,
) -> tuple[Bill, MaskKeys]:
    """Agree on the job. The result has the kept triples to add for each run, and their keys."""
    store, weights = session.offline.store, schedule.weights
    if not (keeps and store and weights):
        await job.agree(terms)
        return {}, {}
    stored = await StoredMasks.of(job, program, schedule, given)
    families = await job.prepare(partial(stored.promising, store, session.kept.families()))
    # Only the random names go out before the terms are agreed: a use is a hash of the plan.
    offers = await job.agree(terms, sorted(family.name for family in families.values()))
    names = stored.new_names(job, families, offers)
    families |= await job.in_thread(partial(store.begin_families, names))
    return stored.bill(families), keys_of(weights, stored.granted(families))


class StoredMasks:
    """The uses that one schedule has for a store's families."""

    def __init__(self, program: Program, schedule: Schedule, given: Mapping[int, Any]) -> None:
        self._digest = schedule.digest
        self._groups: dict[str, int] = {}
        self._bills: defaultdict[str, dict[Kind, int]] = defaultdict(dict)
        self._secrets: dict[str, str] = {}
        self._repeatable: set[str] = set()
        if not (weights := schedule.weights) or not weights.maskable:
            return
        for kind, count in variant_of(
            schedule, weights.maskable, frozenset()
        ).schedule.bill.items():
            number = weights.group_of_mask[kind.mask.number] if kind.name == KEPT else None
            if number is not None and (group := weights.groups[number]).worth_storing:
                use = _hash(program.digest, group.secrets, kind.width)
                self._groups[use], self._bills[use][kind] = number, count
                secrets = [given.get(at) for at in group.secrets]
                if all(isinstance(secret, Secret) for secret in secrets):
                    self._secrets[use] = _hash([getattr(secret, "id", "") for secret in secrets])
                if group.repeatable:
                    self._repeatable.add(use)

    @classmethod
    async def of(
        cls, job: Job, program: Program, schedule: Schedule, given: Mapping[int, Any]
    ) -> Self:
        return await job.in_thread(partial(cls, program, schedule, given))

    def wishes(self, job: Job, common: Mapping[int, Memory]) -> dict[str, Wish]:
        """Weights that are rounded on their way differ between runs, so one job may mask them."""
        wishes = {}
        for use, group in self._groups.items():
            way = _hash(RELEASE, self._digest) if use in self._repeatable else job.id.hex()
            mask = common[group].mask if group in common else None
            held = mask.family if mask else None
            wishes[use] = Wish(self._bills[use], f"{self._secrets[use]} {way}", held)
        return wishes

    def granted(self, families: Mapping[str, Family]) -> dict[int, Mask]:
        return {self._groups[use]: Mask(f.key, f.name) for use, f in families.items()}

    def promising(self, store: Store, live: set[int]) -> dict[str, Family]:
        """The families that a fill should add to. `live` are those that memories rest on."""

        def is_promising(use: str, family: Family) -> bool:
            if not family.binding:
                return True
            if not family.binding.startswith(self._secrets.get(use, "")):
                return False
            is_wanted = use in self._secrets or store.holds(
                in_family(self._bills[use], family.name)
            )
            return family.name in live or (use in self._repeatable and is_wanted)

        found = store.families.by_use
        return {u: found[u] for u in self._groups if u in found and is_promising(u, found[u])}

    def new_names(
        self, job: Job, ours: Mapping[str, Family], offers: Mapping[str, Any]
    ) -> dict[str, int]:
        """For each use that has no family which all parties would add to."""
        for name, offer in offers.items():
            if not isinstance(offer, list):
                raise PeerError(name, f"{name} sent a malformed list of masks.")
        return {
            use: int(_hash(job.id, use)[:15], 16) | 1
            for use in self._groups
            if use not in ours or any(ours[use].name not in offer for offer in offers.values())
        }

    def bill(self, families: Mapping[str, Family]) -> Bill:
        bills = (in_family(self._bills[use], family.name) for use, family in families.items())
        return {kind: count for bill in bills for kind, count in bill.items()}


def _hash(*facts: object) -> str:
    return sha256(repr(facts).encode()).hexdigest()[:32]
