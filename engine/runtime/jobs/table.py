"""Pair each local attempt at a job with each peer's.

The nth use of a name here meets the nth use of it there, whoever starts first and however the
earlier ones ended. Nothing is remembered of a name once both counts are level.
"""

import asyncio
import os
import re
from collections import Counter, deque
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import TypeVar

from engine.errors import InputError, PeerError
from engine.net.link import Link
from engine.protocols.equality import Blinded
from engine.ring.threads import Pool
from engine.runtime.audit import Audit
from engine.runtime.jobs.job import Job, Offer
from engine.runtime.jobs.messages import KEY_BYTES, WITHDREW, Message, check_message
from engine.runtime.jobs.terms import Agreed

T = TypeVar("T")

MAX_OPEN_JOBS = 10_000
MAX_UNCLAIMED = 20_000
"""Peers' attempts that wait for ours. Past it, abandoned ones go, and then new ones."""
_NO_PLAN = "withdrawal"  # No job has this topic, so it is blinded as a plan's would be.
_KINDS = "reveal", "preprocess", "material", "announce"
_is_digest = re.compile("[0-9a-f]{64}").fullmatch


class JobTable:
    def __init__(
        self, me: str, links: Mapping[str, Link], wait: float, pool: Pool, audit: Audit
    ) -> None:
        self.wait = wait
        self.failure: PeerError | None = None
        self.ended_in_order = False
        """Whether `failure` is only a goodbye, a peer's or our own."""
        self.running: dict[str, Job] = {}
        self._me = me
        self._pool = pool
        self._audit = audit
        self._links = links
        self._offers: dict[tuple[str, int], Offer] = {}
        self._unclaimed: dict[str, deque[Offer]] = {}
        self._unclaimed_count = 0
        self._owed: Counter[tuple[str, str]] = Counter()
        """Our attempts that ended before the peer's came."""
        self._requested: set[str] = set()
        self._agreed = Agreed()
        self._lasting = os.urandom(KEY_BYTES)
        self._news = asyncio.Event()
        for peer, link in links.items():
            link.start(partial(self._receive, peer), partial(self._lose, link))

    @asynccontextmanager
    async def open(self, name: str, topic: str) -> AsyncIterator[Job]:
        """A job, which is finished on leaving the block. An exception ends it at every party.

        `topic` is its plan's digest or other purpose, or empty if unknown. By it, a peer tells
        whether the job is for its `requests`. It is blinded until all have agreed to it once.
        """
        try:
            with self._attempt(name, topic) as job, self._pool.as_current():
                await self._audit.catch_up()
                yield job
                await job.finish()
        except Exception:
            await self._audit.written()
            raise
        self._audit.end(job.line | {"id": job.id.hex()}, None)
        await self._audit.written()

    @contextmanager
    def or_withdraw(self, name: str, topic: str = _NO_PLAN) -> Iterator[None]:
        """Around what comes before a job. If that fails, the peers must not wait for us."""
        try:
            yield
        except Exception as error:
            self.refuse(name, WITHDREW, topic, error)
            raise

    @contextmanager
    def _attempt(self, name: str, topic: str) -> Iterator[Job]:
        if name in self.running:
            raise InputError(f"Job {name!r} is still open. Give each concurrent job its own name.")
        job = Job(
            name, topic, self._me, self._links, self._agreed, self.wait, self._lasting, self._pool
        )
        job.line = self._audit.begin(name, topic if topic in _KINDS else None)
        if _is_digest(topic):
            job.line |= {"kind": "run", "plan": topic}
        self.running[name] = job
        try:
            self._claim(job)
            if len(self.running) > MAX_OPEN_JOBS:
                raise InputError(f"A party can have at most {MAX_OPEN_JOBS:,} jobs open at once.")
            if self.failure is not None:
                job.fail(PeerError(self.failure.peer, f"{self.failure} Connect again."))
            yield job
        except BaseException as error:
            job.leave(error)
            self._audit.end(job.line | {"id": job.id.hex() or None}, error, job.ending(error))
            raise
        finally:
            self._close(job)

    def refuse(
        self,
        name: str,
        reason: str = WITHDREW,
        topic: str = _NO_PLAN,
        cause: Exception | None = None,
    ) -> None:
        """Use up an attempt at a job without running it, unless one is under way."""
        if name not in self.running:
            with self._attempt(name, topic) as job:
                job.leave(reason)
            self._audit.end(job.line, cause, job.ending(cause or reason))

    def decline(self, name: str) -> None:
        """Refuse a job that `next_request` returned, unless it was joined or refused since."""
        if name in self._requested:
            self.refuse(name, "declined", topic="")

    async def next_request(self, plan: str) -> tuple[str, str] | None:
        """The name of a job on this plan that we have not joined, and who started it.

        None once a peer has said goodbye. Each attempt is returned once.
        """
        while self.failure is None:
            for name, offers in self._unclaimed.items():
                if name in self.running or name in self._requested:
                    continue
                first = offers[0]
                for offer in offers:
                    self._ask(offer, plan)
                # One that has ended can no longer be asked. Its retry, or another peer's, can.
                topics = [o.topic for o in offers] if isinstance(first.topic, bytes) else []
                if first.leave is not None and (first.topic in (plan, "") or plan in topics):
                    self.refuse(name, "declined", plan if first.topic else "")  # to stay level
                    break
                if first.topic == plan:
                    self._requested.add(name)
                    return name, first.peer
            else:
                self._news.clear()
                await self._news.wait()
        if self.ended_in_order:
            return None
        raise PeerError(self.failure.peer, str(self.failure))

    async def unless_lost(self, work: asyncio.Future[T]) -> T:
        """Wait for work that belongs to no job, unless a peer is lost first."""
        work.add_done_callback(lambda _: self._news.set())
        try:
            while not work.done():
                if self.failure is not None and not self.ended_in_order:
                    raise PeerError(self.failure.peer, str(self.failure))
                self._news.clear()
                await self._news.wait()
            return work.result()
        finally:
            work.cancel()

    def shut(self) -> None:
        error = PeerError(self._me, f"{self._me} has closed its connection.")
        self._stop(error, in_order=True)
        for job in self.running.values():
            job.fail(error)

    def _ask(self, offer: Offer, plan: str) -> None:
        if (
            isinstance(offer.topic, bytes)
            and not offer.leave
            and plan not in offer.guesses.values()
        ):
            guess = Blinded([plan.encode()])
            with suppress(ValueError):  # What is no point is no plan.
                offer.guesses[guess.blind([offer.topic])[0]] = plan
                about = {"name": offer.join["name"], "number": offer.join["number"]}
                self._links[offer.peer].post({"type": "ask", "points": guess.points, **about})

    def _claim(self, job: Job) -> None:
        self._requested.discard(job.name)
        for offer in self._unclaimed.pop(job.name, ()):
            self._unclaimed_count -= 1
            self._place(offer)

    def _place(self, offer: Offer) -> None:
        name = offer.join["name"]
        job = self.running.get(name)
        if job is not None and offer.peer not in job.offers:
            offer.job, job.offers[offer.peer] = job, offer
            job.review(offer)
        else:
            self._unclaimed.setdefault(name, deque()).append(offer)
            self._unclaimed_count += 1
            self._news.set()

    def _close(self, job: Job) -> None:
        del self.running[job.name]
        job.close()
        self._owed.update((peer, job.name) for peer in job.awaited)
        for offer in job.offers.values():
            offer.job = None
            del self._offers[offer.peer, offer.join["number"]]
        if job.name in self._unclaimed:
            self._news.set()

    def _receive(self, peer: str, message: Message) -> None:
        check_message(message)
        if message["type"] == "join":
            leave = message.get("leave")
            flights = deque([] if leave else [message["points"]])
            self._receive_join(Offer(peer, message, message["topic"], flights, leave=leave))
        elif message["type"] == "ask":
            if job := self.running.get(message["name"]):
                job.answer(peer, message)
        elif (offer := self._offers.get((peer, message["number"]))) is not None:
            offer.hear(message)
            if offer.job is None:
                self._news.set()
            else:
                offer.job.review(offer)

    def _receive_join(self, offer: Offer) -> None:
        name, number = offer.join["name"], (offer.peer, offer.join["number"])
        if number in self._offers:
            raise ValueError("a job's number was used twice")
        if (debt := (offer.peer, name)) in self._owed:
            self._owed[debt] -= 1
            if not self._owed[debt]:
                del self._owed[debt]
            return
        self._offers[number] = offer
        self._place(offer)
        if self._unclaimed_count > MAX_UNCLAIMED:
            dead = (
                n for n, them in self._unclaimed.items() if them[0].leave and n not in self.running
            )
            self.refuse(next(dead, name), "busy", topic="")

    def _lose(self, link: Link, error: PeerError) -> None:
        self._stop(error, link.left_in_order)
        for job in self.running.values():
            job.lose(link.peer, PeerError(error.peer, str(error)))

    def _stop(self, error: PeerError, in_order: bool) -> None:
        if self.failure is None:
            self.failure, self.ended_in_order = error, in_order
            self._news.set()
