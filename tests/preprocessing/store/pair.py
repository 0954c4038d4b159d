"""Two parties with a store each, over real TLS, and a source whose items can be told apart."""

import asyncio
import os
import shutil
from collections import Counter
from hashlib import blake2b

from engine.errors import PeerError
from engine.preprocessing.offline_channel import OfflineChannel
from engine.preprocessing.store.fill import fill
from engine.preprocessing.store.reserve import reserve
from engine.preprocessing.store.store import Store
from engine.preprocessing.store.summary import summary
from engine.preprocessing.supply import Supply
from engine.protocols.material import AND, CHOICE, OT, TRIPLE, Kind, count_of, cut
from tests.net.cluster import channels

ROSTER = ("alice", "bob")
WORDS, GATES = Kind(TRIPLE, 64, (0, 1)), Kind(AND, 2)
SMALL = {WORDS: 5, GATES: 64}
EVERY = {
    **SMALL,
    Kind(OT, 1, (0,)): 13,
    Kind(OT, 18, (1,)): 7,
    Kind(TRIPLE, 128, (1,)): 3,
    Kind(TRIPLE, 64, (0, 1), (2, 3, 4)): 1,
    Kind(CHOICE, 2): 24,
}


class SeededSource:
    """Both parties make both halves from the job's id, and keep their own."""

    rounds = 0

    def __init__(self, offline, bill, chunk=1000):
        self.traffic = Counter()
        self.left = dict(bill)
        self._me, self._seed, self._chunk = offline.me, offline.job_id, chunk

    async def fetch(self, kind):
        count = min(self.left[kind], self._chunk)
        assert count, "The source was asked for more than its bill."
        self.left[kind] -= count
        halves = [[self._draw(layout) for layout in kind.layouts(party, count)] for party in (0, 1)]
        halves[kind.completed_by][-1] = kind.completion(*halves)
        return tuple(halves[self._me])

    def _draw(self, layout):
        self._seed = blake2b(self._seed, digest_size=16).digest()
        return layout.expand(self._seed)


def check_match(bill, first, second):
    for kind, count in bill.items():
        halves = first[kind], second[kind]
        assert [count_of(half) for half in halves] == [count, count]
        assert bytes(kind.completion(*halves).pack()) == bytes(halves[kind.completed_by][-1].pack())


def fingerprints(taken):
    """A value for each word triple and each eight gates, too long to repeat by chance."""
    return [
        b"".join(bytes(array.pack()) for array in cut(taken[kind], start, start + kind.granule))
        for kind in (WORDS, GATES)
        if kind in taken
        for start in range(0, count_of(taken[kind]), kind.granule)
    ]


def filling(bill, runs, label="plan", source=SeededSource, progress=None):
    async def add(store, talk):
        await fill(store, talk, bill, runs, lambda rest: source(talk, rest), label, progress)

    return add


def taking(bill):
    async def take(store, talk):
        source = await reserve(store, talk, bill)
        try:
            assert (source.traffic, source.rounds) == ({}, 0)
            return await Supply(source).take(bill)
        finally:
            source.close()

    return take


class Pair:
    def __init__(self, links, directory):
        self.links = links
        self.paths = [directory / name for name in ROSTER]
        self.stores = []
        self.seen = set()

    def open(self):
        self.close()
        for path, name in zip(self.paths, ROSTER, strict=True):
            self.stores.append(Store.open(path, name, ROSTER, "2pc"))
        return self

    def close(self):
        while self.stores:
            self.stores.pop().close()

    def save(self, party, to):
        self.close()
        shutil.copytree(self.paths[party], to)
        self.open()

    def restore(self, party, backup):
        self.close()
        shutil.rmtree(self.paths[party])
        shutil.copytree(backup, self.paths[party])

    def runs(self, label="plan"):
        return [summary(path).runs.get(label, 0) for path in self.paths]

    async def job(self, first, second=None):
        """Each party's result or error. As in a real job, a failure cuts the other off at once."""
        ends, job_id = channels(*self.links), os.urandom(32)

        async def play(me, part):
            talk = OfflineChannel(me, ROSTER[1 - me], job_id, ends[me], asyncio.to_thread)
            try:
                return await part(self.stores[me], talk)
            except BaseException:
                ends[1 - me].fail(PeerError(ROSTER[me], f"{ROSTER[me]} failed."))
                raise

        try:
            async with asyncio.timeout(60):
                parts = play(0, first), play(1, second or first)
                return await asyncio.gather(*parts, return_exceptions=True)
        finally:
            for end in ends:
                end.close()

    async def fill(self, *arguments, **options):
        assert await self.job(filling(*arguments, **options)) == [None, None]

    async def run(self, bill, first=None, second=None):
        taken = await self.job(first or taking(bill), second or taking(bill))
        for outcome in taken:
            if isinstance(outcome, BaseException):
                raise outcome
        self.record(bill, taken)
        return taken

    def record(self, bill, taken):
        """Check that the halves match, and that no item was handed out before."""
        check_match(bill, *taken)
        for party, half in enumerate(taken):
            self.note(party, fingerprints(half))

    def note(self, party, marks):
        for mark in marks:
            assert (party, mark) not in self.seen, "An item was handed out twice."
            self.seen.add((party, mark))

    async def drain(self, bill):
        """Run until both parties say that the store is short, and count the runs."""
        for count in range(1000):
            taken = await self.job(taking(bill))
            if isinstance(taken[0], Exception):
                assert all("is short" in str(error) for error in taken), taken
                return count
            self.record(bill, taken)
        raise AssertionError("The store never ran short.")
