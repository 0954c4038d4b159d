"""What the harness fits to one end of a link.

Both replace methods of that one link from outside, so a deployed link has no switch that
would hold its traffic back or copy it.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from engine.net import frames
from engine.net.link import Link


class Valve:
    """Holds back the encrypted bytes on their way to the socket, and keeps their order."""

    def __init__(self, link: Link) -> None:
        self.link = link
        if link.healer is not None:
            link.healer.redial = None  # A new connection would bypass the valve.
        self._send = link.connection.transmit
        self._shut = False
        self._delay = 0.0
        self._held: deque[tuple[float, bytes]] = deque()
        self._timer: asyncio.TimerHandle | None = None

    def set(self, shut: bool, delay: float) -> None:
        self._shut, self._delay = shut, delay
        if shut or delay:
            vars(self.link.connection)["transmit"] = self._hold
        self._release()

    def remove(self) -> None:
        vars(self.link.connection).pop("transmit", None)
        while self._held:
            self._send(self._held.popleft()[1])
        self._release()

    def _hold(self, records: bytes | memoryview) -> None:
        self._held.append((time.monotonic() + self._delay, bytes(records)))
        self._release()

    def _release(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        while self._held and not self._shut:
            if (early := self._held[0][0] - time.monotonic()) > 0:
                self._timer = asyncio.get_running_loop().call_later(early, self._release)
                return
            self._send(self._held.popleft()[1])


@dataclass(frozen=True)
class Received:
    """One frame, decrypted. Its kind is "online", "offline" or "control"."""

    job: str | None
    peer: str
    kind: str
    size: int
    data: bytes = field(repr=False)


class Wiretap:
    """Appends what arrives to each record. Control messages tell it whose a channel is."""

    def __init__(
        self, link: Link, records: list[list[Received]], job_name: Callable[[bytes], str | None]
    ) -> None:
        self._peer = link.peer
        self._records = records
        self._job_name = job_name
        self._our_channels: dict[int, tuple[str | None, str]] = {}
        self._their_jobs: dict[int, str] = {}
        self._post, self._dispatch = link.post, link.dispatch
        vars(link).update(post=self._posting, dispatch=self._arriving)

    def _posting(self, message: Mapping[str, Any]) -> None:
        if message.get("type") == "join":
            self._our_channels[message["number"]] = message["name"], "online"
            self._our_channels[message["offline"]] = message["name"], "offline"
        elif message.get("type") == "order":
            for number in message["channels"]:
                self._our_channels[number] = self._job_name(message["job"]), "offline"
        self._post(message)

    def _arriving(self, kind: int, number: int, payload: memoryview) -> None:
        if kind == frames.DATA:
            self._note(*self._our_channels.get(number, (None, "online")), payload)
        elif kind == frames.MESSAGE:
            self._note(self._job_of(frames.unpack_message(payload)), "control", payload)
        self._dispatch(kind, number, payload)

    def _job_of(self, message: frames.Message) -> str | None:
        if "job" in message:  # To or from the dealer.
            return self._job_name(message["job"])
        if message["type"] == "join":
            self._their_jobs[message["number"]] = message["name"]
        return self._their_jobs.get(message["number"])

    def _note(self, job: str | None, kind: str, payload: memoryview) -> None:
        received = Received(job, self._peer, kind, len(payload), bytes(payload))
        for record in self._records:
            record.append(received)
