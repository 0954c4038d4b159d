"""Finding a new connection for a link whose own has broken, or has gone silent.

Whoever can dial does, so calls may cross. The party whose name sorts first *leads*: it moves to
each new connection, and says there how many bytes it has received. It numbers these moves. The
other follows the latest, and answers with its own count. Each then sends what the other lacks.

A silent connection is kept until there is a new one, since the peer may only be busy. And the
leader closes an old one only after the answer, or the follower would see a break and dial again.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from typing import Any

from engine.errors import PeerError
from engine.net.frames import Malformed
from engine.net.stream import Stream
from engine.net.tls import Connection

log = logging.getLogger("engine.net")

_MOVE_SECONDS = 10.0  # How long a follower keeps a connection to which the leader has not moved.
_PATIENCE_SECONDS = 0.25, 2.0  # With a call that hangs, before another joins it: first and most.


class Refused(PeerError):
    """The peer proved who it is, and then turned us away. Calling again will not help."""


def pauses() -> Iterator[float]:
    """The seconds between calls, which grow with the time that a peer has been away."""
    started = time.monotonic()
    while True:
        yield min(0.005 + (time.monotonic() - started) / 20, 0.5)


class Healer:
    """Keeps one stream flowing, or calls `give_up` with the reason."""

    def __init__(
        self,
        stream: Stream,
        me: str,
        peer: str,
        *,
        seconds: float,
        redial: Callable[[], Awaitable[Connection]] | None,
        give_up: Callable[[str], None],
    ) -> None:
        self.seconds = seconds
        self.redial = redial  # None if only the peer can dial.
        self.settled = asyncio.Event()  # The stream flows, or never will again.
        self.settled.set()
        self._stream, self._me, self._peer, self._give_up = stream, me, peer, give_up
        self._moves = 0
        self._candidates: set[Connection] = set()  # On which we wait for the peer's count.
        self._passed_over: set[Connection] = set()
        self._silent = False
        self._cause = f"Lost {peer}: the connection ended without a goodbye."
        self._down_seconds = 0.0
        self._mending: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    @property
    def down(self) -> bool:
        """There is no connection at all. Only then do the `seconds` run."""
        return not (self._stream.flowing or self._candidates)

    def note_break(self, cause: str) -> None:
        self._cause = cause
        self._suspend()
        self._stream.connection.abort()
        self._start_mending()

    def note_silence(self, silent: bool) -> None:
        self._silent = silent
        if silent:
            self._start_mending()

    def adopt(self, connection: Connection) -> asyncio.Task[None]:
        """Take a connection whose hellos have shown that it is this link's."""
        if self._me < self._peer:
            self._suspend()
            self._passed_over |= self._candidates
            self._candidates.clear()
            self._moves += 1
            self._send_count(connection)
        self._candidates.add(connection)
        return self._spawn(self._move_to(connection))

    def stop(self) -> None:
        for connection in self._candidates | self._passed_over:
            connection.abort()
        for task in self._tasks:
            task.cancel()
        self.settled.set()

    async def wait_stopped(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks)

    async def _move_to(self, connection: Connection) -> None:
        leads = self._me < self._peer
        try:
            async with asyncio.timeout(None if leads else _MOVE_SECONDS):
                move, received = _read_count(await connection.receive_hello())
            if leads and connection in self._candidates:
                self._resume(connection, received)
            elif not leads and move > self._moves:
                self._moves = move
                self._suspend()
                self._send_count(connection)
                self._resume(connection, received)
        except Malformed as error:
            self._give_up(f"{self._peer} sent {error}.")
        except OSError:
            pass
        finally:
            self._candidates.discard(connection)
            if connection is not self._stream.connection and connection not in self._passed_over:
                connection.abort()
        if self.down and not self.settled.is_set():
            self._drop_passed_over()
            self.note_break(self._cause)

    def _send_count(self, connection: Connection) -> None:
        connection.send_hello({"move": self._moves, "received": self._stream.received})

    def _suspend(self) -> None:
        self._stream.suspend()
        self.settled.clear()

    def _resume(self, connection: Connection, received: int) -> None:
        self._stream.resume(connection, received)
        self._drop_passed_over()
        if self._mending is not None:
            self._mending.cancel()
            log.info("%s is linked to %s again.", self._me, self._peer)
        self._mending, self._silent, self._down_seconds = None, False, 0.0
        self.settled.set()
        asyncio.get_running_loop().call_soon(connection.on_readable)  # For what came with it.

    def _drop_passed_over(self) -> None:
        while self._passed_over:
            self._passed_over.pop().abort()

    def _start_mending(self) -> None:
        if self._mending is None or self._mending.done():
            self._mending = self._spawn(self._mend())

    async def _mend(self) -> None:
        """Calls are left to finish: the leader may have moved to one that seems needless."""
        call, called_at, patience = None, 0.0, _PATIENCE_SECONDS[0]
        for pause in pauses():
            if not (self.down or self._silent):
                return
            now = time.monotonic()
            if hangs := call is not None and not call.done() and now - called_at > patience:
                patience = min(2 * patience, _PATIENCE_SECONDS[1])
            if self.redial is not None and (call is None or call.done() or hangs):
                call, called_at = self._spawn(self._call(self.redial)), now
            await asyncio.sleep(min(pause, self.seconds - self._down_seconds))
            if self.down:
                # If we wake late we were stalled ourselves, and could take no call.
                self._down_seconds += min(time.monotonic() - now, pause + 0.2)
                if self._down_seconds >= self.seconds:
                    late = f"It was not back within {self.seconds:g} s (`reconnect`)."
                    self._give_up(f"{self._cause} {late}")
                    return

    async def _call(self, redial: Callable[[], Awaitable[Connection]]) -> None:
        try:
            await self.adopt(await redial())
        except Refused as refusal:
            if self.down or self._silent:
                self._give_up(f"Lost {self._peer}: the connection broke, and then {refusal}")
        except PeerError as error:
            log.debug("%s: %s", self._me, error)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task


def _read_count(message: dict[str, Any]) -> tuple[int, int]:
    match message:
        case {"move": int(move), "received": int(received)}:
            return move, received
    raise Malformed("a malformed resumption")
