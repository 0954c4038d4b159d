"""One attempt at a job at one party, from joining it to its end.

Each party sends each peer three kinds of message:

- join: the job's name, what it will run, and fresh randomness for the job's keys;
- done: it has its results. A job succeeds only when everyone is done;
- leave: it gives up, with a reason from a fixed list. No detail of its data goes along.

No share moves before a party has every peer's join and has found its terms equal to its own.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, TypeVar

from engine.errors import Error, InputError, MismatchError, PeerError, PreprocessingError
from engine.net.channel import Channel
from engine.net.link import Link
from engine.preprocessing.conversation import Conversation
from engine.protocols.randomness import Streams

T = TypeVar("T")
Message = Mapping[str, Any]

_KEY_BYTES = 32
_OWN_FAULT_SECONDS = 0.75
_REASONS = {
    "input": "withdrew from job {} because of a problem with its own input",
    "declined": "declined job {}",
    "cancelled": "cancelled job {}",
    "busy": "has too many jobs waiting to take job {}",
    "failed": "failed in job {}",
}


@dataclass
class Offer:
    """A peer's attempt at a job: its join, and what it has said since."""

    peer: str
    join: Message
    done: Message | None = None
    leave: Message | None = None
    job: "Job | None" = None


class Job:
    def __init__(self, name: str, topic: str, me: str, links: Mapping[str, Link]) -> None:
        self.name = name
        self._topic = topic
        self.offers: dict[str, Offer] = {}
        self._roster = sorted([me, *links])
        self._name_of_me = me
        self._links = links
        self._ends = {peer: link.channel() for peer, link in links.items()}
        self._offline_ends = {peer: link.channel() for peer, link in links.items()}
        self._nonce = os.urandom(_KEY_BYTES)
        self._secrets = {peer: os.urandom(_KEY_BYTES) for peer in links}
        self._terms: Mapping[str, str] | None = None
        self._error: Error | None = None
        self._news = asyncio.Event()

        self.me = self._roster.index(me)
        self.channels: Mapping[int, Channel] = {
            self._roster.index(peer): channel for peer, channel in self._ends.items()
        }
        self.id = b""
        """Public, and fresh for each attempt whatever its name."""
        self.streams: Streams
        self.conversation: Conversation
        """With the other of two parties."""

    async def join(self, terms: Mapping[str, str], wait: float, facts: Any = None) -> None:
        """Wait for everyone, compare `terms`, and derive the keys."""
        self.check()
        self._announce(terms, facts)
        for offer in self.offers.values():
            self.review(offer)
        try:
            async with asyncio.timeout(wait):
                await self._until(lambda: len(self.offers) == len(self._links))
        except TimeoutError:
            absent = self.awaited
            text = f"did not join job {self.name!r} within {wait:g} s (`wait`)."
            raise PeerError(absent[0], f"{' and '.join(absent)} {text}") from None
        self._derive_keys()
        for peer, offer in self.offers.items():
            self._ends[peer].connect(offer.join["number"])
            channel = self._offline_ends[peer]
            channel.connect(offer.join["offline"])
            self.conversation = Conversation(self.me, peer, self.id, channel, self.in_thread)

    async def finish(self, report: Message) -> dict[str, Message]:
        """Say that we are done, and return the peers' reports once they are too."""
        self.check()
        self._tell({"type": "done", **report})
        await self._until(lambda: all(offer.done for offer in self.offers.values()))
        return {peer: offer.done for peer, offer in self.offers.items() if offer.done}

    def leave(self, cause: BaseException | str) -> None:
        """Give up, because of an exception or for one of the listed reasons."""
        if self._terms is None:
            self._announce({}, None, leave=_parting(cause))
        else:
            self._tell({"type": "leave", **_parting(cause)})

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
        return await self.race(asyncio.get_running_loop().run_in_executor(None, work))

    async def prepare(self, work: Callable[[], T]) -> T:
        """As `in_thread`, but with a head start: a fault of our own says more than a peer's."""
        future = asyncio.ensure_future(asyncio.to_thread(work))
        try:
            await asyncio.wait([future], timeout=_OWN_FAULT_SECONDS)
            return future.result() if future.done() else await self.race(future)
        finally:
            if not future.cancel() and not future.cancelled():
                future.exception()

    async def race(self, work: Awaitable[T]) -> T:
        """Wait for something, unless the job fails first."""
        future = asyncio.ensure_future(work)
        future.add_done_callback(lambda _: self._news.set())
        try:
            await self._until(future.done)
            return future.result()
        finally:
            if not future.cancel() and not future.cancelled():
                future.exception()

    def review(self, offer: Offer) -> None:
        """Take note of what a peer has said."""
        if self._terms and (theirs := offer.join["terms"]):
            for what in [*self._terms, *theirs]:
                if (ours := self._terms.get(what)) != (other := theirs.get(what)):
                    self.fail(
                        MismatchError(
                            f"In job {self.name!r}, {self._name_of_me} and {offer.peer} differ in "
                            f"{what}: {self._name_of_me} has {ours or 'none'}, and {offer.peer} "
                            f"has {other or 'none'}. No share has moved."
                        )
                    )
        if offer.leave is not None:
            self.fail(self._explain(offer.peer, offer.leave))
        self._news.set()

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

    def _announce(self, terms: Mapping[str, str], facts: Any, **more: Any) -> None:
        join = {"type": "join", "name": self.name, "topic": self._topic, "terms": terms}
        join |= {"facts": facts, **more}
        for peer in self._links:
            ours = {"secret": self._secrets[peer], "offline": self._offline_ends[peer].number}
            self._post(peer, {**join, "nonce": self._nonce, **ours})
        self._terms = terms

    def _tell(self, message: Message) -> None:
        for peer in self._links:
            self._post(peer, message)

    def _post(self, peer: str, message: Message) -> None:
        self._links[peer].post({**message, "number": self._ends[peer].number})

    def _derive_keys(self) -> None:
        """Each key has fresh randomness from all its holders, and a pair's from no one else."""
        nonces = {peer: offer.join["nonce"] for peer, offer in self.offers.items()}
        nonces[self._name_of_me] = self._nonce
        everyone = [nonces[name] for name in self._roster]
        pairs = {
            self._roster.index(peer): _derive(
                b"pair", sorted([self._secrets[peer], offer.join["secret"]])
            )
            for peer, offer in self.offers.items()
        }
        self.id = _derive(b"id", everyone)
        self.streams = Streams(_derive(b"common", everyone), pairs)

    def _explain(self, peer: str, leave: Message) -> Error:
        if leave["reason"] == "store":
            return PreprocessingError(leave["text"])
        if leave["reason"] == "mismatch":
            return MismatchError(leave["text"])
        if leave["reason"] == "peer" and leave["blame"] != self._name_of_me:
            return PeerError(leave["blame"], f"{peer} left job {self.name!r}: {leave['text']}")
        if leave["reason"] == "peer":
            return PeerError(peer, f"{peer} gave up on job {self.name!r}: {leave['text']}")
        reason = _REASONS.get(leave["reason"], _REASONS["failed"])
        return PeerError(peer, f"{peer} {reason.format(repr(self.name))}.")


def check_message(message: Message) -> None:
    """Raise ValueError unless a peer's message has the fields of its type."""
    fields: dict[str, type] = {"number": int}
    if message["type"] == "join":
        fields |= {"name": str, "topic": str, "terms": dict, "offline": int}
        fields |= {"nonce": bytes, "secret": bytes}
        if len(message["nonce"]) != _KEY_BYTES or len(message["secret"]) != _KEY_BYTES:
            raise ValueError("a key of the wrong size")
        if "leave" in message:
            check_message({**message["leave"], "type": "leave", "number": 0})
    elif message["type"] == "leave":
        fields |= {"reason": str, "blame": str, "text": str}
    elif message["type"] != "done":
        raise ValueError("an unknown type")
    if not all(isinstance(message[name], kind) for name, kind in fields.items()):
        raise ValueError("a field of the wrong type")


def _parting(cause: BaseException | str) -> Message:
    """Only our own texts about peers, terms and stores may travel: any other could quote data."""
    reason, blame, text = "failed", "", ""
    if isinstance(cause, str):
        reason = cause
    elif isinstance(cause, PeerError):
        reason, blame, text = "peer", cause.peer, str(cause)
    elif isinstance(cause, MismatchError):
        reason, text = "mismatch", str(cause)
    elif isinstance(cause, PreprocessingError):
        reason, text = "store", str(cause)
    elif isinstance(cause, InputError):
        reason = "input"
    elif not isinstance(cause, Exception):
        reason = "cancelled"
    return {"reason": reason, "blame": blame, "text": text}


def _derive(purpose: bytes, contributions: list[bytes]) -> bytes:
    return blake2b(b"".join(contributions), digest_size=_KEY_BYTES, person=purpose).digest()
