"""One attempt at a job at one party, from joining it to its end.

No share moves before a party has every peer's join and has found its terms equal to its own.

A job succeeds exactly when every party has said done, which cannot be taken back. A party that is
lost may have said it to only one of two peers. So whoever succeeds relays what it heard, and
whoever lacks a done waits until the other peer has relayed it or given up. The two then end alike.
"""

import asyncio
import logging
import os
from collections import deque
from collections.abc import Awaitable, Callable, Generator, Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import permutations
from typing import Any, TypeVar

import numpy as np

from engine.errors import Error, MismatchError, PeerError
from engine.net.channel import Channel
from engine.net.link import Link
from engine.preprocessing.offline_channel import OfflineChannel
from engine.protocols.equality import Blinded, Points
from engine.protocols.randomness import Streams
from engine.ring.threads import Pool
from engine.runtime.audit import CANCELLED, FAILED, PEER_LOST, REFUSED, Line, ending_of
from engine.runtime.jobs.messages import KEY_BYTES, WITHDREW, Message, explained, parting
from engine.runtime.jobs.terms import Agreed, Terms, digest_of, first_difference

T = TypeVar("T")

_log = logging.getLogger("engine.job")
_OWN_FAULT_SECONDS = 0.75
_REMINDER_SECONDS = 2.0
_BY_CHOICE = REFUSED, FAILED, CANCELLED


@dataclass
class Offer:
    """A peer's attempt at a job: its join, and what it has said since."""

    peer: str
    join: Message
    topic: str | bytes
    """In the clear, or as a blinded point."""
    flights: deque[Points]
    """Of the test of the terms, yet to be read."""
    guesses: dict[bytes, str] = field(default_factory=dict)
    """The plans that we have asked about, by the answer that would mean yes."""
    test: Generator[Points, Points, str | None] | None = None
    agrees: bool | None = None
    done: Message | None = None
    relay: Message | None = None
    leave: Message | None = None
    job: "Job | None" = None

    def hear(self, message: Message) -> None:
        if message["type"] == "compare":
            if len(self.flights) > 1:  # A peer is at most one flight ahead of ours.
                raise ValueError("a flight too many")
            self.flights.append(message["points"])
        elif message["type"] == "answer":
            self.topic = self.guesses.get(message["points"][0], self.topic)
        else:
            setattr(self, message["type"], message)


class Job:
    def __init__(
        self,
        name: str,
        topic: str,
        me: str,
        links: Mapping[str, Link],
        agreed: Agreed,
        wait: float,
        lasting: bytes,
        pool: Pool,
    ) -> None:
        """`lasting` is this party's part of the key that all the connection's jobs share."""
        self.name = name
        self.pool = pool
        self._topic = topic
        self._agreed = agreed
        self._wait = wait
        is_known = not topic or topic.encode() in agreed
        self._hidden_topic = None if is_known else Blinded([topic.encode()])
        self.offers: dict[str, Offer] = {}
        self._roster = sorted([me, *links])
        self._name_of_me = me
        self._links = links
        self._ends = {peer: link.channel() for peer, link in links.items()}
        self._offline_ends = {peer: link.channel() for peer, link in links.items()}
        self._nonces = {"nonce": os.urandom(KEY_BYTES), "lasting": lasting}
        self._secrets = {peer: os.urandom(KEY_BYTES) for peer in links}
        self._terms: Terms = {}
        self._whole: Blinded | None = None
        self._has_joined = self._is_done = self._has_left = False
        self._lost: dict[str, PeerError] = {}
        self._error: Error | None = None
        self._news = asyncio.Event()

        self.me = self._roster.index(me)
        self.channels: Mapping[int, Channel] = {
            self._roster.index(peer): channel for peer, channel in self._ends.items()
        }
        self.id = b""
        """Public, and fresh for each attempt whatever its name."""
        self.counts: list[int] = []
        """What this party has counted, such as its bytes. Finishing adds in the peers' counts."""
        self.line: Line = {}
        """For the audit file, where it goes when the job ends."""
        self.streams: Streams
        self.offline_channel: OfflineChannel
        """With the other of two parties."""

    async def agree(
        self, terms: Terms, facts: Any = None, *, recognisable: bool = True
    ) -> dict[str, Any]:
        """Wait for everyone, compare `terms` in private, derive the keys, and swap public `facts`.

        Terms that all have agreed to before are recognised at once, which saves a flight. Those
        with a user's values must not be `recognisable`, or a refusal would tell which they were.
        """
        self.check()
        digest = digest_of(terms)
        self._terms, self._whole = terms, self._agreed.blinded(digest)
        self._announce(self._whole.points, facts)
        for offer in self.offers.values():
            self.review(offer)
        reminder = asyncio.get_running_loop().call_later(_REMINDER_SECONDS, self._remind)
        try:
            async with asyncio.timeout(self._wait):
                await self._until(lambda: not self._undecided())
        except TimeoutError:
            absent = self.awaited or self._undecided()
            text = f"did not join job {self.name!r} within {self._wait:g} s (`wait`)."
            raise PeerError(absent[0], f"{' and '.join(absent)} {text}") from None
        finally:
            reminder.cancel()
        self._agreed.add(self._topic.encode())
        if recognisable:
            self._agreed.add(digest)
        self._derive_keys()
        for peer, offer in self.offers.items():
            self._ends[peer].connect(offer.join["number"])
            channel = self._offline_ends[peer]
            channel.connect(offer.join["offline"])
            self.offline_channel = OfflineChannel(self.me, peer, self.id, channel, self.in_thread)
        return {self._name_of_me: facts} | {p: o.join["facts"] for p, o in self.offers.items()}

    def send(self, peer: str, data: bytes) -> None:
        self._ends[peer].send([len(data).to_bytes(8, "little"), data])

    async def receive(self, peer: str, most: int) -> memoryview:
        """What the peer passed to `send`, if that is at most so many bytes."""
        size = int.from_bytes(await self._ends[peer].read(8), "little")
        if size > most:
            raise PeerError(peer, f"{peer} sent malformed data.")
        return await self._ends[peer].read(size)

    async def finish(self) -> None:
        """Say that we are done, and wait until the peers are too."""
        total = np.array(self.counts, "<u8")
        for channel in (*self._ends.values(), *self._offline_ends.values()):
            await channel.drain(channel.sent)  # A cancellation would drop what is still queued.
        self.check()
        self._tell({"type": "done", "counts": total.tobytes()})
        self._is_done = True
        await self._until(lambda: len(self._reports()) == len(self._links))
        reports = self._reports()
        for peer, other in permutations(reports, 2):
            self._post(peer, {"type": "relay", "done": reports[other]})
        for peer, report in reports.items():
            if not isinstance(counts := report.get("counts"), bytes) or len(counts) != total.nbytes:
                raise PeerError(peer, f"{peer} sent a malformed report.")
            total += np.frombuffer(counts, "<u8")
        self.counts = total.tolist()

    def leave(self, cause: BaseException | str) -> None:
        """Give up, because of an exception or for one of the listed reasons."""
        leave = dict(parting(cause))
        if isinstance(cause, PeerError):
            leave["ending"] = self.ending(cause)
        if not self._has_joined:
            self._announce([], None, leave=leave)
        elif not self._has_left:
            self._tell({"type": "leave", **leave})
        self._has_left = True

    def ending(self, cause: BaseException | str) -> str:
        """How the job ended, in the audit file's words, given why we leave it."""
        if isinstance(cause, str):
            if cause == "cancelled":
                return CANCELLED
            return FAILED if cause == WITHDREW and self.id else REFUSED
        if isinstance(cause, PeerError):
            if cause.peer == self._name_of_me:  # We closed the connection under it.
                return CANCELLED
            leaves = {peer: offer.leave for peer, offer in self.offers.items() if offer.leave}
            if (own := leaves.get(cause.peer)) and own["reason"] != "peer":
                return self.ending(own["reason"])
            for told in leaves.values():
                if told["blame"] == cause.peer and told.get("ending") in _BY_CHOICE:
                    return str(told["ending"])
            return PEER_LOST
        return self.ending(WITHDREW) if ending_of(cause) == FAILED else ending_of(cause)

    def answer(self, peer: str, ask: Message) -> None:
        """Let a service test whether this job is on one plan."""
        if self._hidden_topic and ask["number"] == self._ends[peer].number:
            self._post(peer, {"type": "answer", "points": self._hidden_topic.blind(ask["points"])})

    def close(self) -> None:
        for channel in (*self._ends.values(), *self._offline_ends.values()):
            channel.close()

    @property
    def awaited(self) -> list[str]:
        return [peer for peer in self._links if peer not in self.offers]

    def check(self) -> None:
        if self._error is not None:
            raise self._error

    async def in_thread(self, work: Callable[[], T]) -> T:
        """Run long work off the loop. A failure of the job does not wait for it."""
        loop = asyncio.get_running_loop()
        return await self.race(loop.run_in_executor(None, self.pool.call, work))

    async def prepare(self, work: Callable[[], T]) -> T:
        """As `in_thread`, but with a head start: a fault of our own says more than a peer's."""
        return await self.race(asyncio.to_thread(work), _OWN_FAULT_SECONDS)

    async def race(self, work: Awaitable[T], head_start: float = 0) -> T:
        """Wait for something, unless the job fails first and the head start is over."""
        future = asyncio.ensure_future(work)
        future.add_done_callback(lambda _: self._news.set())
        try:
            if head_start and (await asyncio.wait([future], timeout=head_start))[0]:
                return future.result()
            await self._until(future.done)
            return future.result()
        finally:
            if not future.cancel() and not future.cancelled():
                future.exception()

    def review(self, offer: Offer) -> None:
        """Take note of what a peer has said."""
        if self._error is None:
            try:
                self._compare(offer)
            except ValueError:
                self.fail(PeerError(offer.peer, f"{offer.peer} sent malformed terms."))
        if offer.leave is not None and offer.done is None:
            self.fail(explained(offer.leave, offer.peer, self._name_of_me, self.name, self._terms))
        self._weigh_losses()
        self._news.set()

    def lose(self, peer: str, error: PeerError) -> None:
        self._lost[peer] = error
        self._weigh_losses()

    def fail(self, error: Error) -> None:
        if self._error is None:
            self._error = error
            for channel in (*self._ends.values(), *self._offline_ends.values()):
                channel.fail(error)
            self._news.set()

    async def _until(self, condition: Callable[[], bool]) -> None:
        while self._error is None and not condition():
            self._news.clear()
            await self._news.wait()
        self.check()

    def _remind(self) -> None:
        if self.awaited:
            _log.info("Job %r is waiting for %s", self.name, " and ".join(self.awaited))

    def _undecided(self) -> list[str]:
        return [p for p in self._links if p not in self.offers or not self.offers[p].agrees]

    def _compare(self, offer: Offer) -> None:
        if self._whole is None or offer.agrees is not None:
            return
        if offer.test is None:
            offer.test = first_difference(self._terms, self._whole)
            next(offer.test)  # The first flight went with our join.
        while offer.flights:
            try:
                points = offer.test.send(offer.flights.popleft())
            except StopIteration as end:
                offer.agrees = end.value is None
                if part := end.value:
                    told = f"In job {self.name!r}, {self._name_of_me} and {offer.peer} differ in "
                    told += f"{part}. No share has moved."
                    self.fail(MismatchError(told, part, self._terms.get(part)))
                return
            else:
                self._post(offer.peer, {"type": "compare", "points": points})

    def _reports(self) -> dict[str, Message]:
        """The done of each peer that has said it, to us or to the other."""
        reports = {peer: offer.done for peer, offer in self.offers.items() if offer.done}
        for offer, other in permutations(self.offers.values(), 2):
            if other.relay:
                reports.setdefault(offer.peer, other.relay["done"])
        return reports

    def _weigh_losses(self) -> None:
        for peer, error in self._lost.items():
            if peer in self._reports():
                continue
            others = (offer for offer in self.offers.values() if offer.peer not in self._lost)
            if self._is_done and any(offer.leave is None for offer in others):
                self.leave(error)  # which says that we cannot relay, and fails nobody
            else:
                self.fail(error)

    def _announce(self, points: Points, facts: Any, **more: Any) -> None:
        topic = self._hidden_topic.points[0] if self._hidden_topic else self._topic
        join = {"type": "join", "name": self.name, "topic": topic, "points": points}
        join |= {"facts": facts, **more}
        for peer in self._links:
            ours = {"secret": self._secrets[peer], "offline": self._offline_ends[peer].number}
            self._post(peer, {**join, **self._nonces, **ours})
        self._has_joined = True

    def _tell(self, message: Message) -> None:
        for peer in self._links:
            self._post(peer, message)

    def _post(self, peer: str, message: Message) -> None:
        self._links[peer].post({**message, "number": self._ends[peer].number})

    def _derive_keys(self) -> None:
        """Each key has fresh randomness from all its holders, and a pair's from no one else."""
        joins = {peer: offer.join for peer, offer in self.offers.items()}
        joins[self._name_of_me] = self._nonces
        everyone, lasting = ([joins[name][key] for name in self._roster] for key in self._nonces)
        pairs = {
            self._roster.index(peer): _derive(
                b"pair", sorted([self._secrets[peer], offer.join["secret"]])
            )
            for peer, offer in self.offers.items()
        }
        self.id = _derive(b"id", everyone)
        self.streams = Streams(_derive(b"common", everyone), pairs, _derive(b"lasting", lasting))


def _derive(purpose: bytes, contributions: list[bytes]) -> bytes:
    return blake2b(b"".join(contributions), digest_size=KEY_BYTES, person=purpose).digest()
