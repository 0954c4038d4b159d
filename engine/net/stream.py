"""A link's bytes in each direction, which can move from one connection to the next.

Each side counts the bytes that it has decrypted, and keeps what it has written until the peer
acknowledges it. It keeps the writer's own buffers, so nothing is copied. The parser outlives a
connection, so a frame that was cut goes on in the middle.
"""

from collections import deque
from collections.abc import Callable

from engine.net.frames import Malformed
from engine.net.tls import Connection

MAX_UNACKNOWLEDGED = 32 << 20  # Then channels wait. Control frames go on: they acknowledge.


class Stream:
    """Starts after the hellos. Unless it is `resumable`, it keeps nothing."""

    def __init__(
        self,
        connection: Connection,
        *,
        resumable: bool,
        on_readable: Callable[[], None],
        on_writable: Callable[[], None],
    ) -> None:
        self.connection = connection
        self.parser = connection.parser
        self.resumable = resumable
        self.flowing = True  # False from `suspend` to `resume`.
        self._on_readable, self._on_writable = on_readable, on_writable
        self._earlier_wire_bytes = 0
        self._received_offset = self.parser.read_ahead - connection.bytes_decrypted
        self._acknowledged = 0  # Where `_kept` starts.
        self._kept: deque[bytes | memoryview] = deque()
        self._kept_bytes = 0
        self._replay: deque[bytes | memoryview] = deque()
        connection.on_readable, connection.on_writable = on_readable, on_writable

    @property
    def received(self) -> int:
        return self._received_offset + self.connection.bytes_decrypted

    @property
    def wire_bytes(self) -> int:
        now = self.connection
        return self._earlier_wire_bytes + now.bytes_sent + now.bytes_received

    @property
    def writable(self) -> bool:
        return self.flowing and not self._replay and self.connection.writable

    @property
    def has_room(self) -> bool:
        return self._kept_bytes < MAX_UNACKNOWLEDGED

    def write(self, *pieces: bytes | memoryview) -> None:
        self.connection.write(*pieces)
        if self.resumable:
            for piece in pieces:
                self._kept.append(piece)
                self._kept_bytes += len(piece)

    def write_if_free(self, frame: bytes) -> bool:
        """`writable`, `has_room` and `write` in one call, since most rounds take this way."""
        if self._replay or self._kept_bytes >= MAX_UNACKNOWLEDGED:
            return False
        if not (self.flowing and self.connection.writable):
            return False
        self.connection.write(frame)
        if self.resumable:
            self._kept.append(frame)
            self._kept_bytes += len(frame)
        return True

    def acknowledge(self, received: int) -> None:
        """Forget what the peer has. A count that was replayed may be out of date."""
        count, kept = received - self._acknowledged, self._kept
        if count > self._kept_bytes:
            raise Malformed("an acknowledgement of more than we had sent")
        if count <= 0:
            return
        self._acknowledged = received
        self._kept_bytes -= count
        while count > 0:
            count -= len(piece := kept.popleft())
        if count:
            kept.appendleft(memoryview(piece)[count:])

    def suspend(self) -> None:
        """Neither read nor write, so that `received` stands still."""
        self.flowing = False
        self.parser.read_into = lambda _: 0
        self.connection.on_readable = self.connection.on_writable = lambda: None
        self._replay.clear()

    def resume(self, connection: Connection, peer_received: int) -> None:
        """Go on over a new connection. Raises Malformed."""
        if peer_received < self._acknowledged or connection.parser.read_ahead:
            raise Malformed("a resumption at the wrong byte")
        self.acknowledge(peer_received)
        old = self.connection
        old.abort()
        if old.shaping is not None:
            connection.shape(old.shaping)
        self._earlier_wire_bytes = self.wire_bytes
        self._received_offset = self.received - connection.bytes_decrypted
        self.connection, self.flowing = connection, True
        self.parser.read_into = connection.decrypt_into
        connection.on_readable, connection.on_writable = self._on_readable, self._write_again
        self._replay = self._kept.copy()
        self._write_again()

    def end(self) -> None:
        self.connection.hang_up()
        self.suspend()
        self._kept.clear()

    def _write_again(self) -> None:
        while self._replay and self.connection.writable:
            self.connection.write(self._replay.popleft())
        self._on_writable()
