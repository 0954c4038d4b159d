"""A link between every two parties, whatever the order in which they start.

Everyone dials everyone who has an address, so the last party to start is linked at once, and
one open direction is enough for a pair. A new link then goes through three steps:

1. Compare. The two hellos must be equal.
2. Join. Two calls may cross, so the party whose name sorts first picks the link that counts.
3. Ready. A party that has joined all its peers tells them so.

The mesh stands when every peer is ready. Until then a lost link is made again, if its
peer is back within a moment. After a mismatch or a withdrawal, a `notice` goes to every peer.
Once the mesh stands, its links heal.
"""

import asyncio
import contextlib
import itertools
import logging
import socket
import ssl
from collections.abc import Coroutine, Iterable, Sequence
from typing import Any

from engine.errors import ConfigError, PeerError
from engine.net.address import Address, Member
from engine.net.endpoint import AddressInUse, Endpoint, Listener, Refused, dial
from engine.net.frames import Message
from engine.net.healing import pauses
from engine.net.identity import Identity
from engine.net.link import Link
from engine.net.notice import GONE, Notice, Telling

log = logging.getLogger("engine.net")

RETURN_SECONDS = 1.0  # For a peer that vanishes while the mesh forms.
_WITHDRAWN_TIMEOUT = 30.0  # Not our own setting, which a hello shows and which may be the fault.
_JOIN = {"mesh": "join"}
_READY = {"mesh": "ready"}


class Mesh:
    """Our link to each peer, by name. None has been started yet."""

    def __init__(self, links: dict[str, Link], listener: Listener) -> None:
        self.links = links
        self._listener = listener

    async def close(self, blame: str | None = None) -> None:
        """Close every link as `Link.close` does. The blamed party gets no goodbye."""
        try:
            if blame in self.links:
                self.links[blame].abort()
            goodbyes = [link.close(blame) for link in self.links.values()]
            await asyncio.gather(*goodbyes)  # A link may have to heal to deliver its last bytes.
        finally:
            for link in self.links.values():
                link.abort()
            await self._listener.close()


async def open_mesh(
    endpoint: Endpoint, *, wait: float, listen: Address | socket.socket | None = None
) -> Mesh:
    """Link the endpoint to every other member within `wait` seconds.

    We listen on `listen`, or else on our own address, until the mesh is closed. A socket given
    as `listen` is closed with the mesh, or when this fails.
    """
    me, members = endpoint.me, endpoint.members.values()
    try:
        hidden = [m.name for m in members if m.address is None and not (m.name == me and listen)]
        if len(hidden) > 1:
            raise ConfigError(
                f"Neither {hidden[0]} nor {hidden[1]} has an address, so neither can dial the "
                "other. Give one of them an address."
            )
        return await _Formation(endpoint).run(listen or endpoint.members[me].address, wait)
    except BaseException:
        if isinstance(listen, socket.socket):
            listen.close()
        raise


async def withdraw(
    me: str,
    members: Sequence[Member],
    identity: Identity,
    cause: BaseException,
    *,
    wait: float,
    listen: Address | None = None,
) -> None:
    """Tell every other member within `wait` seconds that `me` stays out. `cause` is only logged."""
    endpoint = Endpoint(me, members, identity, hello=GONE, timeout=_WITHDRAWN_TIMEOUT)
    telling = Telling(endpoint, Notice(me, "", set()))
    listener = Listener(endpoint, telling.answer)
    try:
        try:
            if where := listen or endpoint.members[me].address:
                await listener.open(where, quiet=True)  # The cause comes first.
        except AddressInUse:
            return
        except ConfigError:  # We can still dial.
            pass
        await telling.run(cause, asyncio.get_running_loop().time() + wait)
    finally:
        await listener.close()


class _Formation:
    """A mesh while it forms."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._peers = [name for name in endpoint.members if name != endpoint.me]
        self._listener = Listener(endpoint, self._answered)
        self._tasks: set[asyncio.Task[None]] = set()
        self._over = False
        self._changed = asyncio.Event()
        self._failure: BaseException | None = None
        self._notice: Notice | None = None  # What the peers are to hear of the failure.
        self._telling: Telling | None = None

        self._open: set[Link] = set()  # Joined or not.
        self._joined: dict[str, Link] = {}
        self._told_ready: set[Link] = set()
        self._heard_ready: set[Link] = set()
        self._met: set[str] = set()
        self._obstacles: dict[str, str] = {}

    async def run(self, listen: Address | socket.socket | None, wait: float) -> Mesh:
        deadline = asyncio.get_running_loop().time() + wait
        try:
            await self._start(listen)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    while self._failure is None and self._awaited():
                        await self._change()
            if self._failure is not None:
                raise self._failure
            if self._awaited():
                raise self._absence(wait)
            links = {peer: self._joined[peer] for peer in self._peers}
            for link in links.values():
                self._endpoint.keep(link)
            await self._stop(keep=links.values())
            return Mesh(links, self._listener)
        except BaseException as error:
            try:
                if self._notice is not None and error is self._failure:
                    await self._stop(keep=self._open)
                    self._telling = Telling(self._endpoint, self._notice)
                    await self._telling.run(error, deadline, self._open)
                elif isinstance(error, PeerError):  # Or the others would blame us.
                    await self._stop(keep=self._joined.values())
                    await Mesh(self._joined, self._listener).close(blame=error.peer)
            finally:
                await asyncio.gather(self._stop(keep=()), self._listener.close())
            raise

    async def _start(self, listen: Address | socket.socket | None) -> None:
        try:
            if listen is not None:
                await self._listener.open(listen)
        except AddressInUse:
            raise
        except ConfigError as error:
            self._fail(error, Notice(self._endpoint.me, "", set()))
            return
        for peer in self._peers:
            if self._endpoint.members[peer].address is not None:
                self._spawn(self._keep_dialling(peer))
        self._spawn(self._log_who_is_awaited())

    async def _stop(self, keep: Iterable[Link]) -> None:
        self._over = True
        for link in self._open - set(keep):
            link.abort()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    # One link's way into the mesh.

    async def _keep_dialling(self, peer: str) -> None:
        for pause in pauses():
            while peer in self._joined:
                await self._change()
            try:
                link = await dial(self._endpoint, peer)
            except Refused as refusal:
                self._fail(refusal, Notice(self._endpoint.me, "", set()))
                return
            except PeerError as error:
                self._note_obstacle(peer, error)
            else:
                self._open.add(link)
                await self._attend(link)
            await asyncio.sleep(pause)

    def _answered(self, link: Link) -> None:
        if self._telling is not None:
            self._telling.answer(link)
        elif self._over:
            link.abort()  # A peer that has restarted keeps calling until we connect again.
        else:
            self._open.add(link)
            self._spawn(self._attend(link))

    async def _attend(self, link: Link) -> None:
        """Take a link through the three steps, and watch it until the mesh stands."""
        try:
            if link.hello == GONE:
                await _expect(link, None)
            elif self._compare(link) and await self._join(link):
                await _expect(link, _READY)
                self._heard_ready.add(link)
                self._changed.set()
                await link.wait_closed()
                if link in self._told_ready and self._joined.get(link.peer) is link:
                    return  # Its mesh may have stood, so its last messages are for our caller.
        except _Noticed as noticed:
            self._heed(link.peer, noticed.args[0])
        except PeerError as error:
            if link.peer not in self._joined:
                self._obstacles[link.peer] = f"{link.peer} said hello and hung up: is it in a run?"
            elif self._joined[link.peer] is link and link in self._told_ready and self._heard_ready:
                self._fail(error)  # A ready peer may have gone ahead, and cannot take it back.
        if self._notice is not None:
            return  # The link is for our notice.
        link.abort()
        for links in (self._open, self._told_ready, self._heard_ready):
            links.discard(link)
        if self._joined.get(link.peer) is link:
            del self._joined[link.peer]
            self._obstacles[link.peer] = f"{link.peer} was here, but left."
            self._changed.set()
            if link.error is not None and link.error.peer == link.peer:
                self._spawn(self._expect_back(link.error))

    def _heed(self, peer: str, notice: Notice) -> None:
        if self._notice is not None:
            self._notice.informed |= notice.informed
        elif self._endpoint.me in notice.informed:  # It ended an earlier start of ours.
            text = f"{peer} gave up on an earlier run, and must start again: {notice.error()}"
            self._note_obstacle(peer, PeerError(peer, text))
        else:
            self._fail(notice.error(), notice)

    async def _expect_back(self, loss: PeerError) -> None:
        try:
            async with asyncio.timeout(RETURN_SECONDS):
                while loss.peer not in self._joined:
                    await self._change()
        except TimeoutError:
            self._fail(loss)

    def _compare(self, link: Link) -> bool:
        self._met.add(link.peer)
        self._changed.set()
        me, ours, theirs = self._endpoint.me, self._endpoint.hello, link.hello
        differences = [
            f"{key} is {_show(ours, key)} at {me} but {_show(theirs, key)} at {link.peer}"
            for key in {**ours, **theirs}
            if key not in ours or key not in theirs or ours[key] != theirs[key]
        ]
        if differences:
            notice = Notice(
                me, f"{me} and {link.peer} disagree: {'; '.join(differences)}.", {link.peer}
            )
            self._fail(notice.error(), notice)
        return not differences

    async def _join(self, link: Link) -> bool:
        if self._endpoint.me < link.peer:
            await _expect(link, _JOIN)
            if link.peer in self._joined:
                return False
            link.post(_JOIN)
        else:
            link.post(_JOIN)
            await _expect(link, _JOIN)
            if (stale := self._joined.get(link.peer)) is not None:
                stale.abort()
        self._joined[link.peer] = link
        self._obstacles.pop(link.peer, None)
        if len(self._joined) == len(self._peers) and self._failure is None:
            for untold in set(self._joined.values()) - self._told_ready:
                untold.post(_READY)
                self._told_ready.add(untold)
        self._changed.set()
        return True

    # Who is missing, and why.

    def _awaited(self) -> list[str]:
        """Who is not linked to us (first who never was), or else who is not ready."""
        absent = [peer for peer in self._peers if peer not in self._joined]
        unready = [peer for peer, link in self._joined.items() if link not in self._heard_ready]
        return sorted(absent, key=self._met.__contains__) or unready

    def _absence(self, wait: float) -> PeerError:
        awaited = self._awaited()
        sentences = [f"Gave up on {' and '.join(awaited)} after {wait:g} s (`wait`)."]
        for peer in awaited:
            if peer in self._joined:
                sentences.append(f"{peer} is linked to us, but not to all the others.")
            else:
                sentences.append(self._obstacles.get(peer, f"{peer} never called."))
        if self._listener.last_refusal is not None:
            sentences.append(self._listener.last_refusal)
        return PeerError(awaited[0], " ".join(sentences))

    def _note_obstacle(self, peer: str, error: PeerError) -> None:
        cause = error.__cause__
        if isinstance(cause, OSError) and not isinstance(cause, ssl.SSLError):
            self._obstacles.setdefault(peer, str(error))  # Whatever we saw before says more.
        elif self._obstacles.get(peer) != str(error):
            self._obstacles[peer] = str(error)
            log.warning("%s: %s", self._endpoint.me, error)

    async def _log_who_is_awaited(self) -> None:
        for pause in itertools.chain([1, 4], itertools.repeat(10)):
            await asyncio.sleep(pause)
            if self._failure is None and (awaited := self._awaited()):
                log.info("%s is waiting for %s.", self._endpoint.me, " and ".join(awaited))

    # Tasks.

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()) is not None:
            self._fail(error)

    def _fail(self, error: BaseException, notice: Notice | None = None) -> None:
        if self._failure is None:
            self._failure, self._notice = error, notice
        self._changed.set()

    async def _change(self) -> None:
        self._changed.clear()
        await self._changed.wait()


class _Noticed(Exception):
    """A peer sent its `Notice` in place of the next step."""


async def _expect(link: Link, expected: Message | None) -> None:
    message = await link.receive()
    if notice := Notice.read(message):
        raise _Noticed(notice)
    if message != expected:
        raise PeerError(link.peer, f"{link.peer} sent a malformed message.")


def _show(hello: Message, key: str) -> str:
    return repr(hello[key])[:200] if hello.get(key) is not None else "not set"
