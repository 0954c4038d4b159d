"""Telling every peer, however late it starts, that the mesh will not form.

A party that knows stays reachable. On each link it sends a notice, and a peer that hears one
answers with its own. A notice names the parties that know already, so that nobody waits long for
one that has left, and so that a party's next start is not ended by news of its last one.
"""

import asyncio
import contextlib
import logging
from collections.abc import Iterable
from dataclasses import dataclass

from engine.errors import Error, MismatchError, PeerError
from engine.net.endpoint import Endpoint, Refused, dial
from engine.net.frames import Message
from engine.net.healing import pauses
from engine.net.link import Link

log = logging.getLogger("engine.net")

GONE = {"gone": True}
"""The hello of a party that has only a notice to give. It is the same whatever the cause."""
GRACE_SECONDS = 2.0  # For a peer that knows already, and may itself be waiting to tell us.
_QUIET_SECONDS = 0.25  # If all are told by then, the error that is raised says enough.


@dataclass
class Notice:
    origin: str
    """The party that withdrew, or that found the difference."""
    difference: str
    """Empty for a withdrawal, which never says why."""
    informed: set[str]

    @classmethod
    def read(cls, message: Message) -> "Notice | None":
        match message:
            case {
                "mesh": "over",
                "origin": str(origin),
                "difference": str(text),
                "informed": list(names),
            }:
                if (origin + text).isprintable():
                    return cls(origin, text, set(map(str, names)))
        return None

    def message(self) -> Message:
        return {"mesh": "over", **vars(self), "informed": sorted(self.informed)}

    def error(self) -> Error:
        if self.difference:
            return MismatchError(self.difference)
        return PeerError(self.origin, f"{self.origin} withdrew before the parties were connected.")


class Telling:
    """Gives one notice to each peer that calls, or that we can dial."""

    def __init__(self, endpoint: Endpoint, notice: Notice) -> None:
        endpoint.hello = GONE
        notice.informed.add(endpoint.me)
        self._endpoint, self._notice = endpoint, notice
        self._unmet = set(endpoint.members) - {endpoint.me}
        self._links: set[Link] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._changed = asyncio.Event()
        self._over = False

    def answer(self, link: Link) -> None:
        if self._over:
            link.abort()
        else:
            self._links.add(link)
            self._tasks.add(task := asyncio.create_task(self._tell(link)))
            task.add_done_callback(self._tasks.discard)

    async def run(self, cause: BaseException, deadline: float, links: Iterable[Link] = ()) -> None:
        """Log our own `cause`, and return when all are told, or at the loop's time `deadline`."""
        for link in links:
            self.answer(link)
        for peer in self._unmet:
            if self._endpoint.members[peer].address is not None:
                self._tasks.add(asyncio.create_task(self._keep_dialling(peer)))
        showing = asyncio.get_running_loop().call_later(_QUIET_SECONDS, self._show, cause, deadline)
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    while self._unmet - self._notice.informed:
                        await self._change()
                    async with asyncio.timeout(GRACE_SECONDS):
                        while self._unmet:
                            await self._change()
        finally:
            self._over = True
            showing.cancel()
            for link in self._links:
                link.abort()
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _keep_dialling(self, peer: str) -> None:
        for pause in pauses():
            if peer not in self._unmet:
                return
            try:
                await self._tell(await dial(self._endpoint, peer))
            except Refused:  # It will hear nothing from us.
                self._met(peer)
            except PeerError:
                pass
            await asyncio.sleep(pause)

    async def _tell(self, link: Link) -> None:
        self._links.add(link)
        link.post(self._notice.message())
        with contextlib.suppress(PeerError, TimeoutError):
            async with asyncio.timeout(GRACE_SECONDS):
                while (theirs := Notice.read(await link.receive())) is None:
                    pass
            self._notice.informed |= theirs.informed
        await link.close()
        self._links.discard(link)
        if link.peer in self._notice.informed:
            self._met(link.peer)

    def _met(self, peer: str) -> None:
        self._unmet.discard(peer)
        self._changed.set()

    async def _change(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    def _show(self, cause: BaseException, deadline: float) -> None:
        text = str(cause) if isinstance(cause, Error) else repr(cause)
        if untold := " and ".join(sorted(self._unmet - self._notice.informed)):
            seconds = deadline - asyncio.get_running_loop().time()
            text += (
                f"\n{self._endpoint.me} stays for up to {seconds:.0f} s (`wait`), only to tell "
                f"{untold} that the run is off. Ctrl-C is fine: stop it before you start again."
            )
        log.error("%s", text)
