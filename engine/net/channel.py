"""An ordered byte stream inside a link, with its own flow control.

A link never stops reading its socket, or one slow job would block the others, and two parties
that both write first would deadlock. Memory is bounded by credit instead: a sender may be at
most WINDOW bytes ahead of what the receiver has read or is waiting to read.

Each call of `send` starts a new frame, and frames are cut only at multiples of MAX_DATA. A read
is therefore aligned to 8 bytes if it starts a multiple of 8 bytes into what one call sent.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from engine.net import frames
from engine.net.frames import MAX_DATA, Malformed

WINDOW = 8 << 20
_CREDIT_STEP = WINDOW // 4  # Less is not worth a frame. The rest of the window must fit a frame.


class Channel:
    """Made by `Link.channel`. One task at a time may read; any may send and drain."""

    def __init__(
        self,
        number: int,
        *,
        request_turn: Callable[["Channel"], None],
        send_control: Callable[[bytes], None],
        forget: Callable[["Channel"], None],
    ) -> None:
        self.number = number
        self._remote: int | None = None
        self._request_turn = request_turn
        self._send_control = send_control
        self._forget = forget
        self._loop = asyncio.get_running_loop()
        self._failure: BaseException | None = None  # Ends everything.
        self._loss: BaseException | None = None  # Ends whatever would have to wait.

        # Each count is an offset into the outgoing stream.
        self.sent = 0
        self._departed = 0
        self._may_send = WINDOW
        self._queue: deque[tuple[int, list[memoryview]]] = deque()  # Each frame's size and parts.
        self._drains: dict[asyncio.Future[None], int] = {}

        # Each count is an offset into the incoming stream.
        self._arrived = 0
        self._consumed = 0
        self._may_arrive = WINDOW
        self._inbox: deque[memoryview] = deque()
        self._reader: asyncio.Future[None] | None = None

    def connect(self, remote_number: int) -> None:
        """Name the peer's end of this channel."""
        if not (isinstance(remote_number, int) and 0 <= remote_number < 1 << 64):
            raise ValueError("That is not a channel's number.")
        self._remote = remote_number
        self._request_turn(self)

    def send(self, buffers: Iterable[Any]) -> None:
        """Queue contiguous buffers, which must not change from now on."""
        cut = _cut_into_frames(buffers)
        for size, _ in cut:
            self.sent += size
        if self._loss is None:
            self._queue.extend(cut)
            self._request_turn(self)

    async def drain(self, upto: int) -> None:
        """Wait until the first `upto` bytes have left the queue."""
        if self._failure is not None:
            raise self._failure
        while self._departed < upto:
            if self._loss is not None:
                raise self._loss
            departure = self._loop.create_future()
            self._drains[departure] = upto
            try:
                await departure
            finally:
                del self._drains[departure]

    def ready(self, size: int) -> bool:
        """Whether `size` unread bytes are here."""
        return self._arrived - self._consumed >= size

    async def read(self, size: int) -> memoryview:
        """The next `size` bytes, the caller's to keep. A cancelled read consumes nothing."""
        if self._failure is not None:
            raise self._failure
        if not size:
            return frames.allocate(0)
        if self._consumed + size + WINDOW >= self._may_arrive + _CREDIT_STEP:
            self._grant(self._consumed + size + WINDOW)
        while not self._inbox:
            await self._arrival()
        if len(self._inbox[0]) >= size:
            data = self._take(size)
        else:
            data = await self._gather(size)
        self._consumed += size
        return data

    def fail(self, error: BaseException) -> None:
        """Make pending and later reads and drains raise `error`, and drop all data."""
        if self._failure is None:
            self._failure = self._loss = error
            self._inbox.clear()
            self._arrived = self._consumed
            self.lose(error)

    def close(self) -> None:
        """Forget this channel, with whatever it has not sent yet."""
        self.fail(RuntimeError("The channel is closed."))
        self._forget(self)

    # What the link calls.

    def next_frame(self) -> bytes | None:
        """Take a frame off the queue, if there is one and the receiver has room for it."""
        if not self._queue or self._remote is None:
            return None
        size, parts = self._queue[0]
        if self._departed + size > self._may_send:
            return None
        self._queue.popleft()
        self._departed += size
        for departure, upto in self._drains.items():
            if upto <= self._departed:
                _wake(departure)
        return b"".join([frames.HEADER.pack(frames.DATA, self._remote, size), *parts])

    @property
    def backlogged(self) -> bool:
        return bool(self._queue)

    def accept_data(self, payload: memoryview) -> None:
        if self._failure is not None or not payload:
            return
        if self._arrived + len(payload) > self._may_arrive:
            raise Malformed("more data than it had credit for")
        self._arrived += len(payload)
        self._inbox.append(payload)
        _wake(self._reader)

    def accept_credit(self, payload: memoryview) -> None:
        if len(payload) != frames.OFFSET.size:
            raise Malformed("a malformed credit")
        self._may_send = max(self._may_send, *frames.OFFSET.unpack(payload))
        self._request_turn(self)

    def lose(self, error: BaseException) -> None:
        """Nothing more will come or go. What has arrived can still be read."""
        self._loss = self._loss or error
        self._queue.clear()
        for waiter in (self._reader, *self._drains):
            _wake(waiter)

    def _grant(self, upto: int) -> None:
        if self._remote is None:
            raise RuntimeError("Connect the channel before reading from it.")
        self._may_arrive = upto
        self._send_control(frames.pack_frame(frames.CREDIT, frames.OFFSET.pack(upto), self._remote))

    def _arrival(self) -> asyncio.Future[None]:
        if self._loss is not None:
            raise self._loss
        if self._reader is not None and not self._reader.done():
            raise RuntimeError("Another task is already reading from this channel.")
        self._reader = self._loop.create_future()
        return self._reader

    def _take(self, most: int) -> memoryview:
        first = self._inbox[0]
        if len(first) <= most:
            return self._inbox.popleft()
        self._inbox[0] = first[most:]
        return first[:most]

    async def _gather(self, size: int) -> memoryview:
        """Copy frames together as they come, so that a long read needs its memory only once."""
        whole = frames.allocate(size)
        filled = 0
        try:
            while filled < size:
                while not self._inbox:
                    await self._arrival()
                part = self._take(size - filled)
                whole[filled : filled + len(part)] = part
                filled += len(part)
        except BaseException:
            if self._failure is None:
                self._inbox.appendleft(whole[:filled])
            raise
        return whole


def _cut_into_frames(buffers: Iterable[Any]) -> list[tuple[int, list[memoryview]]]:
    cut = []
    size = 0
    parts: list[memoryview] = []
    for buffer in buffers:
        view = memoryview(buffer)
        if not view.nbytes:
            continue
        view = view.cast("B")
        while size + len(view) > MAX_DATA:
            room = MAX_DATA - size
            cut.append((MAX_DATA, [*parts, view[:room]]))
            view, size, parts = view[room:], 0, []
        parts.append(view)
        size += len(view)
    if size:
        cut.append((size, parts))
    return cut


def _wake(waiter: asyncio.Future[None] | None) -> None:
    if waiter is not None and not waiter.done():
        waiter.set_result(None)
