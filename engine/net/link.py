"""One authenticated stream to one peer, shared by control messages and channels.

Sending: control frames go first, and then the channels take turns, a frame each. So messages
keep their order, and so does each channel, but a message may overtake channel data.

Ending: a link is lost (`error` is set and `on_loss` is called, once), or we close it (neither).
One that heals outlives its connection, and its users notice only a delay.
"""

import asyncio
import contextlib
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import Any

from engine.errors import PeerError
from engine.net import frames
from engine.net.channel import Channel, Pieces
from engine.net.frames import Malformed, Message
from engine.net.healing import Healer
from engine.net.stream import Stream
from engine.net.tls import Connection, explain

MAX_HELD_BYTES = 64 << 20  # Of messages that wait for `start`.
_HELD_OVERHEAD = 512  # What even an empty message costs to hold.
_BYTES_A_TURN = 1 << 20  # After so much writing, the rest of the event loop gets a turn.
_ACKNOWLEDGE_EVERY = 1 << 20  # Bytes, besides with each heartbeat.
_BEATS_A_TIMEOUT = 10
_BLAME_SECONDS = 1.0
_SUSPECT_SECONDS = 3.0  # Of silence, or a third of `timeout`: then a link that heals dials again.
_OF_A_CHANNEL = frozenset((frames.DATA, frames.CREDIT, frames.EXTENT))


class Link:
    """Made by `dial` or a `Listener`, once both sides have said hello and it has been checked."""

    def __init__(
        self, connection: Connection, greeting: Message, timeout: float, id: bytes = b""
    ) -> None:
        self.id = id  # Drawn by both ends for this link alone. Empty unless both can resume it.
        self.peer: str = greeting["name"]
        self.hello: Message = greeting["hello"]
        self.certificate: bytes = connection.certificate  # The peer's, as DER.
        self.error: PeerError | None = None
        self.left_in_order = False  # The peer said goodbye, and blamed nobody.
        self.healer: Healer | None = None
        self._stream = Stream(
            connection, resumable=bool(id), on_readable=self._read, on_writable=self._write
        )
        self._acknowledge_at = _ACKNOWLEDGE_EVERY if id else math.inf
        self._loop = asyncio.get_running_loop()
        self._closing = False  # By our own choice.
        self._ended: PeerError | None = None  # What channels raise, however the link ended.
        self._over = asyncio.Event()

        self._on_message: Callable[[Message], None] | None = None
        self._on_loss: Callable[[PeerError], None] | None = None
        self._held: deque[memoryview] = deque()
        self._held_bytes = 0
        self._news = asyncio.Event()

        self._channels: dict[int, Channel] = {}
        self._channels_made = 0
        self._control: deque[bytes | memoryview] = deque()
        self._turns: dict[Channel, None] = {}  # An ordered set.
        self._next_write: asyncio.Handle | None = None

        self._timeout = timeout
        shorter = min(timeout, greeting["timeout"])
        self._beat_seconds = min(max(shorter / _BEATS_A_TIMEOUT, 0.005), 0.5)
        self._last_beat = time.monotonic()
        self._heard = connection, 0
        self._silent_seconds = 0.0
        self._timer = self._loop.call_later(self._beat_seconds, self._beat)

        connection.parser.room_for_data = self._room_for_data
        self._loop.call_soon(self._read)  # Frames may have come right behind the hello.

    @property
    def connection(self) -> Connection:
        """The latest."""
        return self._stream.connection

    @property
    def ended(self) -> bool:
        return self._ended is not None

    @property
    def wire_bytes(self) -> int:
        """What the socket carried both ways, with TLS records, handshake and heartbeats."""
        return self._stream.wire_bytes

    def heal(
        self, me: str, seconds: float, redial: Callable[[], Awaitable[Connection]] | None
    ) -> None:
        """For `Endpoint.keep`, which also brings the peer's calls to the `healer`."""
        self.healer = Healer(
            self._stream, me, self.peer, seconds=seconds, redial=redial, give_up=self._lose
        )

    async def settle(self) -> None:
        """If the connection is broken, wait until the link has healed or ended."""
        if self.healer is not None:
            await self.healer.settled.wait()

    def start(
        self, on_message: Callable[[Message], None], on_loss: Callable[[PeerError], None]
    ) -> None:
        """Deliver what has happened so far, before returning, and from now on what happens."""
        self._on_message = on_message
        while self._held and not self._closing:
            self._deliver(on_message, self._take_held())
        self._on_loss = on_loss
        self._report_loss()

    async def receive(self) -> Message:
        """Before `start`: take the next message, or raise why none will come."""
        while not self._held:
            if self._ended is not None:
                raise self._ended
            self._news.clear()
            await self._news.wait()
        taken: list[Message] = []
        self._deliver(taken.append, self._take_held())
        return taken[0] if taken else await self.receive()

    def post(self, message: Mapping[str, Any]) -> None:
        """Send a control message, whose maps have text keys. A dead link drops it."""
        self._send_control(frames.pack_frame(frames.MESSAGE, frames.pack_message(message)))

    def channel(self) -> Channel:
        """A new channel. Numbers are never used twice, so late data cannot go astray."""
        self._channels_made += 1
        channel = Channel(
            self._channels_made,
            write_if_idle=self._write_if_idle,
            request_turn=self._request_turn,
            send_control=self._send_control,
            forget=self._forget,
        )
        self._channels[channel.number] = channel
        if self._ended is not None:
            channel.lose(self._ended)
        return channel

    def close(self, blame: str | None = None) -> Coroutine[None, None, None]:
        """Send what is queued, say goodbye, and wait until the peer has heard it.

        That takes at most `timeout`, or `reconnect` if that is longer. With `blame`, the party
        whose loss makes us leave, queued channel data is dropped and it takes at most a second.
        Cancelling it aborts the link.
        """
        first = not self._closing
        self._closing = True  # Callbacks stop at this call, even if it is awaited in a new task.
        return self._close(blame, first)

    async def _close(self, blame: str | None, first: bool) -> None:
        seconds = max(self._timeout, self.healer.seconds if self.healer else 0)
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds if blame is None else _BLAME_SECONDS):
                    if first:
                        await self._say_goodbye(blame)
                    await self.wait_closed()
        finally:
            self.abort()
        await self.wait_closed()

    def abort(self) -> None:
        """Drop the connection now, without a goodbye."""
        self._closing = True
        self._end(self._closed_by_us())

    async def wait_closed(self) -> None:
        await self._over.wait()
        await self.connection.closed.wait()
        if self.healer is not None:
            await self.healer.wait_stopped()

    # Sending.

    def _send_control(self, frame: bytes) -> None:
        if self._ended is not None:
            return
        if len(frame) <= frames.MAX_DATA:
            self._control.append(frame)
        else:
            starts = range(0, len(frame), frames.MAX_DATA)
            self._control.extend(memoryview(frame)[at : at + frames.MAX_DATA] for at in starts)
        self._write()

    def _write_if_idle(self, frame: bytes) -> bool:
        return not (self._control or self._turns) and self._stream.write_if_free(frame)

    def _request_turn(self, channel: Channel) -> None:
        if channel.backlogged:
            self._turns[channel] = None
            self._write()

    def _forget(self, channel: Channel) -> None:
        self._channels.pop(channel.number, None)
        self._turns.pop(channel, None)

    def _write(self) -> None:
        if self._next_write is not None:
            return
        written, stream = 0, self._stream
        while (self._control or (self._turns and stream.has_room)) and stream.writable:
            if written >= _BYTES_A_TURN:
                self._next_write = self._loop.call_soon(self._write_on)
                return
            if pieces := [self._control.popleft()] if self._control else self._take_turn():
                stream.write(*pieces)
                written += sum(map(len, pieces))

    def _write_on(self) -> None:
        self._next_write = None
        self._write()

    def _take_turn(self) -> Pieces | None:
        channel = next(iter(self._turns))
        del self._turns[channel]
        frame = channel.next_frame()
        if frame is not None and channel.backlogged:  # Without credit, it asks again later.
            self._turns[channel] = None
        return frame

    # Receiving.

    def _read(self) -> None:
        stream = self._stream
        try:
            while self._ended is None and (frame := stream.parser.next_frame()) is not None:
                self.dispatch(*frame)
        except Malformed as error:
            self._lose(f"{self.peer} sent {error}.")
        connection = stream.connection
        if connection.fault is not None:
            self._break(f"The link to {self.peer} broke: {explain(connection.fault)}.")
        elif connection.closed.is_set():
            self._break(f"Lost {self.peer}: the connection ended without a goodbye.")
        elif stream.received >= self._acknowledge_at:
            self._acknowledge_at = stream.received + _ACKNOWLEDGE_EVERY
            self._send_heartbeat()

    def _room_for_data(self, number: int, length: int) -> memoryview:
        channel = self._channels.get(number)
        return frames.allocate(length) if channel is None else channel.room_for(length)

    def dispatch(self, kind: int, number: int, payload: memoryview) -> None:
        """Act on a frame that has come. Raises Malformed."""
        if kind in _OF_A_CHANNEL:
            channel = self._channels.get(number)
            if channel is None:
                if not 0 < number <= self._channels_made:
                    raise Malformed("a frame for a channel that was never opened")
            elif kind == frames.DATA:
                channel.accept_data(payload)
            elif kind == frames.CREDIT:
                channel.accept_credit(payload)
            else:
                channel.accept_extent(payload)
        elif kind == frames.MESSAGE:
            self._accept_message(payload)
        elif kind == frames.GOODBYE:
            blame = frames.unpack_message(payload).get("blame")
            if isinstance(blame, str):
                self._lose(f"{self.peer} left because it lost {blame}.", blame)
            else:
                self.left_in_order = True
                self._lose(f"{self.peer} closed the connection.")
        elif kind != frames.HEARTBEAT:
            raise Malformed("a second hello")
        elif self._stream.resumable:
            self._stream.acknowledge(number)
            self._write()

    def _accept_message(self, payload: memoryview) -> None:
        if self._closing:
            return
        if self._on_message is not None:
            self._deliver(self._on_message, payload)
            return
        self._held_bytes += len(payload) + _HELD_OVERHEAD
        if self._held_bytes > MAX_HELD_BYTES:
            raise Malformed(f"over {MAX_HELD_BYTES >> 20} MiB of messages before we were ready")
        self._held.append(payload)
        self._news.set()

    def _take_held(self) -> memoryview:
        self._held_bytes -= len(self._held[0]) + _HELD_OVERHEAD
        return self._held.popleft()

    def _deliver(self, handler: Callable[[Message], None], payload: memoryview) -> None:
        try:
            handler(frames.unpack_message(payload))
        except Exception as cause:
            # Another exception's text might quote the message.
            what = cause if isinstance(cause, Malformed) else "a malformed message"
            self._held.clear()
            self.error = PeerError(self.peer, f"{self.peer} sent {what}.")
            self.error.__cause__ = cause
            self._end(self.error)
            self._report_loss()

    # Liveness and the end.

    def _beat(self) -> None:
        now = time.monotonic()
        # A late beat means that we were stalled ourselves, and could not have heard the peer.
        listened = min(now - self._last_beat, 2 * self._beat_seconds)
        heard = self.connection, self.connection.bytes_received
        if heard != self._heard:
            self._silent_seconds = 0
        elif self.healer is None or not self.healer.down:  # Or else `reconnect` is the limit.
            self._silent_seconds += listened
        self._last_beat, self._heard = now, heard
        if self._silent_seconds >= self._timeout:
            self._lose(f"Lost {self.peer}: it was silent for {self._timeout:g} s (`timeout`).")
            return
        self._timer = self._loop.call_later(self._beat_seconds, self._beat)
        if self.healer is not None:
            suspect = min(self._timeout / 3, _SUSPECT_SECONDS)
            self.healer.note_silence(self._silent_seconds >= suspect)
        if not self._control:
            self._send_heartbeat()

    def _send_heartbeat(self) -> None:
        self._send_control(frames.pack_frame(frames.HEARTBEAT, number=self._stream.received))

    def _break(self, reason: str) -> None:
        if self.healer is None or self.connection.peer_hung_up:
            self._lose(reason)
        elif self._stream.flowing:
            self.healer.note_break(reason)

    async def _say_goodbye(self, blame: str | None) -> None:
        if blame is None:
            for channel in list(self._channels.values()):
                with contextlib.suppress(Exception):  # A failed channel has nothing to send.
                    await channel.drain(channel.sent)
        for channel in self._channels.values():
            channel.lose(self._closed_by_us())
        self._send_control(frames.pack_frame(frames.GOODBYE, frames.pack_message({"blame": blame})))

    def _closed_by_us(self) -> PeerError:
        return PeerError(self.peer, f"We have closed the link to {self.peer}.")

    def _lose(self, reason: str, blame: str | None = None) -> None:
        if self._ended is not None:
            return
        if self._closing:
            self.abort()
            return
        self.error = PeerError(blame or self.peer, reason)
        self._end(self.error)
        self._report_loss()

    def _end(self, error: PeerError) -> None:
        if self._ended is not None:
            return
        self._ended = error
        self._timer.cancel()
        self._control.clear()
        self._turns.clear()
        self._stream.end()
        if self.healer is not None:
            self.healer.stop()
        self._over.set()
        self._news.set()
        for channel in self._channels.values():
            channel.lose(error)

    def _report_loss(self) -> None:
        if self.error is not None and self._on_loss is not None and not self._closing:
            on_loss, self._on_loss = self._on_loss, None
            on_loss(self.error)
