"""What a connection remembers of the work on weights, and how its parties agree to use it.

A run that works on a group of Secrets leaves a *memory* at each party, under one public token. A
later run recalls it only if every party offers that token. Otherwise it does the work again, under
new masks. So a party may forget at any time, and a failed job leaves nothing to repair.
"""

import weakref
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from engine.compiler.schedule import Group
from engine.errors import PeerError
from engine.protocols.share import Words
from engine.runtime.jobs.job import Job
from engine.runtime.secret import Secret, part_of

_MOST = 8
"""Of the sets of Secrets that one plan remembers for one group, and of the plans for one set."""
_AGE_BYTES, _TOKEN_BYTES = 6, 18
_NOTHING = bytes(_TOKEN_BYTES)


class Mask(NamedTuple):
    key: bytes
    family: int
    """Its name in the store, or 0 without one."""


class Memory(NamedTuple):
    token: bytes
    """It is greater than any that was offered to the job that made it."""
    mask: Mask | None
    registers: Sequence[Words | None]


class _Shelf:
    """For one group of one schedule, on one set of Secrets."""

    def __init__(self, watches: object) -> None:
        self._watches = watches
        self.settled: Memory | None = None
        """The last that was recalled. First runs that are still under way cannot displace it."""
        self.newest: Memory | None = None


class Kept:
    """One connection's memories. Each goes with any of its Secrets."""

    def __init__(self) -> None:
        self._shelves: dict[tuple[object, int, tuple[str, ...]], _Shelf] = {}

    def shelves(
        self, schedule: object, groups: Sequence[Group], given: Mapping[int, Secret]
    ) -> list[_Shelf]:
        found, grown = [], False
        for number, group in enumerate(groups):
            secrets = [given[at] for at in group.secrets]
            place = schedule, number, tuple(secret.id for secret in secrets)
            if (shelf := self._shelves.pop(place, None)) is None:
                shelf, grown = _Shelf([self._watch(secret, place) for secret in secrets]), True
            self._shelves[place] = shelf
            found.append(shelf)
        if grown:
            self._trim()
        return found

    def families(self) -> set[int]:
        shelves = self._shelves.copy().values()
        return {m.mask.family for s in shelves for m in (s.settled, s.newest) if m and m.mask}

    def clear(self) -> None:
        self._shelves.clear()

    def _watch(self, secret: Secret, place: Any) -> object:
        # This may fire in any thread and between any two statements, hence the copies here.
        return weakref.ref(part_of(secret), lambda _: self._shelves.pop(place, None))

    def _trim(self) -> None:
        sets, plans = Counter[object](), defaultdict[object, set[object]](set)
        for place in reversed(self._shelves.copy()):
            schedule, group, ids = place
            sets[schedule, group] += 1
            plans[ids].add(schedule)
            if max(sets[schedule, group], len(plans[ids])) > _MOST:
                self._shelves.pop(place, None)


class Recall:
    """One job's use of the memories."""

    def __init__(self, shelves: Sequence[_Shelf]) -> None:
        self._shelves = shelves
        self._held: list[list[Memory | None]] = []
        self.common: dict[int, Memory] = {}
        """By group: what every party holds."""
        self._tokens: list[bytes] = []

    def offer(self) -> bytes:
        self._held = [[shelf.settled, shelf.newest] for shelf in self._shelves]
        return b"".join(m.token if m else _NOTHING for pair in self._held for m in pair)

    async def agree(self, job: Job, me: str, offers: Mapping[str, Any]) -> None:
        """`offers` came with the joins. One may have waited long, so they are renewed on a miss."""
        if self._compare(job, offers):
            ours, peers = self.offer(), [name for name in offers if name != me]
            for peer in peers:
                job.send(peer, ours)
            theirs = {peer: bytes(await job.receive(peer, len(ours))) for peer in peers}
            self._compare(job, {me: ours, **theirs})
        for group, memory in self.common.items():
            shelf = self._shelves[group]
            shelf.settled = memory
            if shelf.newest and shelf.newest.token <= memory.token:
                shelf.newest = None
        self._held = []

    def remember(self, group: int, mask: Mask | None, registers: Sequence[Words | None]) -> None:
        """Before this party says that it is done, so that the next run finds it everywhere."""
        shelf, token = self._shelves[group], self._tokens[group]
        if all(m is None or m.token < token for m in (shelf.settled, shelf.newest)):
            shelf.newest = Memory(token, mask, registers)

    def _compare(self, job: Job, offers: Mapping[str, Any]) -> bool:
        """Whether some group has memories, but none that all hold."""
        size, missed = 2 * _TOKEN_BYTES, False
        for name, offer in offers.items():
            if not isinstance(offer, bytes) or len(offer) != size * len(self._shelves):
                raise PeerError(name, f"{name} sent a malformed list of kept weights.")
        self.common, self._tokens = {}, []
        for group, held in enumerate(self._held):
            pairs = [offer[group * size : (group + 1) * size] for offer in offers.values()]
            tokens = [{pair[:_TOKEN_BYTES], pair[_TOKEN_BYTES:]} for pair in pairs]
            greatest = max(map(max, tokens))
            if shared := [m for m in held if m and all(m.token in each for each in tokens)]:
                self.common[group] = max(shared, key=lambda memory: memory.token)
            missed |= not shared and greatest != _NOTHING
            age = (int.from_bytes(greatest[:_AGE_BYTES]) + 1) % 256**_AGE_BYTES
            self._tokens.append((age.to_bytes(_AGE_BYTES) + job.id)[:_TOKEN_BYTES])
        return missed
