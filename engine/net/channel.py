"""An ordered byte stream inside a link, with its own flow control.

A link never stops reading its socket, or one slow job would block the others, and two parties
that both write first would deadlock. Memory is bounded by credit instead: a sender may be at
most WINDOW bytes ahead of what the receiver has read or is waiting to read.

Each call of `send` starts a new frame, and frames are cut only at multiples of MAX_DATA. A read
is therefore aligned to 8 bytes if it starts a multiple of 8 bytes into what one call sent.

A call of several frames, up to MAX_EXTENT bytes, announces its size. The receiver then decrypts the
frames into one buffer, and a read within that call copies nothing.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from engine.net import frames
from engine.net.frames import DATA, HEADER, MAX_DATA, Malformed

WINDOW = 8 << 20
_CREDIT_STEP = WINDOW // 4  # Less is not worth a frame. The rest of the window must fit a frame.
MAX_EXTENT = WINDOW // 2
_WORTH_A_RECORD = 16 << 10  # Shorter buffers are cheaper to join than to encrypt one by one.

Pieces = list[bytes | memoryview]


class Channel:
    """Made by `Link.channel`. One task at a time may read; any may send and drain."""

    def __init__(
        self,
        number: int,
        *,
        write_if_idle: Callable[[bytes], bool],
        request_turn: Callable[["Channel"], None],
        send_control: Callable[[bytes], None],
        forget: Callable[["Channel"], None],
    ) -> None:
        self.number = number
        self._remote: int | None = None
        self._write_if_idle = write_if_idle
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
        # Each frame's size and parts, and the extent that it begins or else 0.
        self._queue: deque[tuple[int, list[memoryview], int]] = deque()
        self._drains: dict[asyncio.Future[None], int] = {}

        # Each count is an offset into the incoming stream.
        self._arrived = 0
        self._consumed = 0
        self._may_arrive = WINDOW
        self._inbox: deque[memoryview] = deque()
        self._extent: memoryview | None = None  # Until its last frame has come.
        self._extent_filled = 0
        self._reader: asyncio.Future[None] | None = None
        self._wake_at = 0

    def connect(self, remote_number: int) -> None:
        """Name the peer's end of this channel."""
        if not (isinstance(remote_number, int) and 0 <= remote_number < 1 << 64):
            raise ValueError("That is not a channel's number.")
        self._remote = remote_number
        self._request_turn(self)

    def send(self, buffers: Sequence[Any]) -> None:
        """Queue contiguous buffers, which must not change from now on."""
        size = 0
        for buffer in buffers:
            size += memoryview(buffer).nbytes
        if (
            0 < size < _WORTH_A_RECORD
            and not self._queue
            and self._loss is None
            and self._remote is not None
            and self._departed + size <= self._may_send
            and self._write_if_idle(b"".join((HEADER.pack(DATA, self._remote, size), *buffers)))
        ):
            self._departed += size
        elif self._loss is None:
            self._queue.extend(_cut_into_frames(buffers, size))
            self._request_turn(self)
        self.sent += size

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
        inbox = self._inbox
        while not inbox:
            await self._arrival(1)
        if len(inbox[0]) == size:
            data = inbox.popleft()
        elif len(inbox[0]) > size:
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
            self._extent = None
            self._arrived = self._consumed
            self.lose(error)

    def close(self) -> None:
        """Forget this channel, with whatever it has not sent yet."""
        self.fail(RuntimeError("The channel is closed."))
        self._forget(self)

    # What the link calls.

    def next_frame(self) -> Pieces | None:
        """Take a frame off the queue, if there is one and the receiver has room for it."""
        if not self._queue or self._remote is None:
            return None
        size, parts, extent = self._queue[0]
        if self._departed + size > self._may_send:
            return None
        self._queue.popleft()
        self._departed += size
        for departure, upto in self._drains.items():
            if upto <= self._departed:
                _wake(departure)
        head = HEADER.pack(DATA, self._remote, size)
        if extent:
            head = frames.pack_frame(frames.EXTENT, frames.OFFSET.pack(extent), self._remote) + head
        if size < _WORTH_A_RECORD * len(parts):
            return [b"".join([head, *parts])]
        return [head, *parts]

    @property
    def backlogged(self) -> bool:
        return bool(self._queue)

    def accept_extent(self, payload: memoryview) -> None:
        size = frames.OFFSET.unpack(payload)[0] if len(payload) == frames.OFFSET.size else 0
        if not 0 < size <= MAX_EXTENT or self._extent is not None:
            raise Malformed("a malformed extent")
        if self._failure is None:
            self._extent, self._extent_filled = frames.allocate(size), 0

    def room_for(self, length: int) -> memoryview:
        """Where the next frame's payload is to be when `accept_data` gets it."""
        if self._extent is None:
            return frames.allocate(length)
        if self._extent_filled + length > len(self._extent):
            raise Malformed("more data than it had announced")
        return self._extent[self._extent_filled : self._extent_filled + length]

    def accept_data(self, payload: memoryview) -> None:
        if self._failure is not None or not payload:
            return
        if self._arrived + len(payload) > self._may_arrive:
            raise Malformed("more data than it had credit for")
        self._arrived += len(payload)
        if (extent := self._extent) is not None:
            start = self._extent_filled
            stop = self._extent_filled = start + len(payload)
            if self._inbox and self._inbox[-1].obj is extent.obj:
                payload = extent[start - len(self._inbox.pop()) : stop]
            if stop == len(extent):
                self._extent = None
        self._inbox.append(payload)
        if self._arrived >= self._wake_at:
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

    def _arrival(self, more: int) -> asyncio.Future[None]:
        if self._loss is not None:
            raise self._loss
        if self._reader is not None and not self._reader.done():
            raise RuntimeError("Another task is already reading from this channel.")
        self._reader, self._wake_at = self._loop.create_future(), self._arrived + more
        return self._reader

    def _take(self, most: int) -> memoryview:
        first = self._inbox[0]
        if len(first) <= most:
            return self._inbox.popleft()
        self._inbox[0] = first[most:]
        return first[:most]

    async def _gather(self, size: int) -> memoryview:
        """Copy frames together as they come, so that a long read needs its memory only once."""
        while (extent := self._extent) is not None and self._inbox[0].obj is extent.obj:
            if not 0 < (missing := size - len(self._inbox[0])) <= len(extent) - self._extent_filled:
                break
            await self._arrival(missing)
        if self._failure is not None:
            raise self._failure
        if len(self._inbox[0]) >= size:  # They lie together already.
            return self._take(size)
        whole = frames.allocate(size)
        filled = 0
        try:
            while filled < size:
                while not self._inbox:
                    await self._arrival(1)
                part = self._take(size - filled)
                whole[filled : filled + len(part)] = part
                filled += len(part)
        except BaseException:
            if self._failure is None:
                self._inbox.appendleft(whole[:filled])
            raise
        return whole


def _cut_into_frames(buffers: Sequence[Any], total: int) -> list[tuple[int, list[memoryview], int]]:
    cut = []
    size, extent = 0, total if MAX_DATA < total <= MAX_EXTENT else 0
    parts: list[memoryview] = []
    for buffer in buffers:
        view = memoryview(buffer)
        if not view.nbytes:
            continue
        view = view.cast("B")
        while size + len(view) > MAX_DATA:
            room = MAX_DATA - size
            cut.append((MAX_DATA, [*parts, view[:room]], extent))
            view, size, parts, extent = view[room:], 0, [], 0
        parts.append(view)
        size += len(view)
    if size:
        cut.append((size, parts, 0))
    return cut


def _wake(waiter: asyncio.Future[None] | None) -> None:
    if waiter is not None and not waiter.done():
        waiter.set_result(None)
