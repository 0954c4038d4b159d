"""TLS 1.3 on a plain asyncio transport.

We drive OpenSSL through memory buffers instead of using the event loop's own TLS. That way the
socket's back-pressure reaches the writer, every byte on the wire is counted and can be shaped,
and a refused peer gets the alert that tells it why.
"""

import asyncio
import contextlib
import os
import socket
import ssl
import time
from collections.abc import Callable, Iterable
from typing import cast

from engine.errors import ConfigError
from engine.net import frames
from engine.net.frames import FrameParser, Malformed, Message, allocate
from engine.net.identity import Identity
from engine.net.passphrase import for_key
from engine.net.shaping import DelayLine, Shaping

_RECEIVE_BYTES = 256 << 10


def pinned_context(identity: Identity, trusted: Iterable[bytes], *, server: bool) -> ssl.SSLContext:
    """A context that shows our certificate and demands one of the trusted ones.

    OpenSSL would also accept a certificate that a trusted one has signed, so the caller must
    still look the peer up by its exact bytes.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = False
    context.verify_mode = ssl.CERT_REQUIRED
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # Whoever issued a pinned certificate.
    if server:
        context.num_tickets = 0  # No resumption: every connection shows its certificate.
    try:
        # It is called only for an encrypted key. Without it, OpenSSL would prompt.
        context.load_cert_chain(identity.certificate, identity.key, lambda: for_key(identity.key))
    except OSError as error:
        raise ConfigError(f"TLS cannot use {identity.certificate}: {explain(error)}.") from None
    try:
        for certificate in trusted:
            context.load_verify_locations(cadata=certificate)
    except (OSError, ValueError):
        raise ConfigError("One of the parties' certificates is damaged.") from None
    return context


def explain(error: BaseException) -> str:
    """An error of the socket or of TLS, in a few plain words."""
    if isinstance(error, ssl.SSLError):
        return (error.reason or "unknown error").lower().replace("_", " ")
    if isinstance(error, OSError) and error.errno is not None and error.errno > 0:
        return os.strerror(error.errno).lower()  # The event loops each add words of their own.
    return (getattr(error, "strerror", None) or str(error)).lower()


class Connection(asyncio.BufferedProtocol):
    """Frames in, bytes out.

    Its owner sets `on_readable`, which is also called when the connection ends, and
    `on_writable`. Until then the coroutines `handshake` and `receive_hello` do the waiting.
    """

    def __init__(
        self, context: ssl.SSLContext, on_made: Callable[["Connection"], None] | None = None
    ) -> None:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        server = context.protocol == ssl.PROTOCOL_TLS_SERVER
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=server)
        self.parser = FrameParser(self.decrypt_into)
        self._buffer = allocate(_RECEIVE_BYTES)
        self._transport: asyncio.Transport
        self.shaping: Shaping | None = None
        self._delay_line: DelayLine | None = None
        self._socket_full = False
        self._listening = True
        self._activity = asyncio.Event()
        self._on_made = on_made
        self.on_readable: Callable[[], None] = self._activity.set
        self.on_writable: Callable[[], None] = lambda: None
        self.closed = asyncio.Event()
        self.remote_host = "an unknown host"
        self.certificate = b""  # The peer's, after the handshake.
        self.opened_at = time.monotonic()
        self.bytes_sent = 0
        self.bytes_received = 0
        self.bytes_decrypted = 0
        self.fault: ssl.SSLError | None = None  # Why nothing more can be decrypted.
        self.peer_hung_up = False  # It ended TLS, which nobody in between can feign.

    async def handshake(self) -> bytes:
        """Set TLS up, and return the peer's certificate as DER."""
        while True:
            try:
                self._tls.do_handshake()
                self.certificate = self._tls.getpeercert(binary_form=True) or b""
                return self.certificate
            except ssl.SSLWantReadError:
                pass
            finally:
                self.write()  # After a failure this sends the alert.
            await self._more()

    def send_hello(self, message: Message) -> None:
        self.write(frames.pack_frame(frames.HELLO, frames.pack_message(message)))

    async def receive_hello(self) -> Message:
        """Raises Malformed or OSError."""
        while (frame := self.parser.next_frame()) is None:
            if self.fault is not None:
                raise self.fault
            await self._more()
        kind, _, payload = frame
        if kind != frames.HELLO:
            raise Malformed("something other than a hello")
        return frames.unpack_message(payload)

    def decrypt_into(self, buffer: memoryview) -> int:
        """It never raises, so that a parser keeps its place when a record is damaged."""
        if self.fault is not None or not (self._incoming.pending or self._tls.pending()):
            return 0  # Much cheaper than the exception below.
        try:
            count: int = self._tls.read(len(buffer), buffer)  # type: ignore[assignment]
        except ssl.SSLWantReadError:
            return 0
        except ssl.SSLError as error:
            self.fault = error
            return 0
        if not count:
            self.peer_hung_up = True
            self.abort()
        self.bytes_decrypted += count
        return count

    @property
    def writable(self) -> bool:
        if self._socket_full or self._transport.is_closing():
            return False
        return self._delay_line is None or not self._delay_line.full

    def write(self, *pieces: bytes | memoryview) -> None:
        """Each piece starts a record of TLS, and all go to the socket together."""
        for piece in pieces:
            self._tls.write(piece)
        records = self._outgoing.read()
        if self._delay_line is None:
            self.transmit(records)
        else:
            self._delay_line.write(records)

    def transmit(self, records: bytes | memoryview) -> None:
        """Put what TLS has made on the socket. Anything else there breaks the connection."""
        if records and not self._transport.is_closing():
            self.bytes_sent += len(records)
            self._transport.write(records)

    def shape(self, shaping: Shaping) -> None:
        self.shaping = shaping
        self._delay_line = DelayLine(shaping, self._send_delayed)

    async def turn_away(self, plain_text: bytes = b"") -> None:
        """End our side and wait for the peer's: a reset could wipe out our last words."""
        self._listening = False
        self.transmit(plain_text)
        if not self._transport.is_closing():
            with contextlib.suppress(OSError):
                self._transport.write_eof()
        await self.closed.wait()

    def hang_up(self) -> None:
        """Abort, but first end TLS if the socket takes it, so that the peer expects no return."""
        self.on_writable = lambda: None
        with contextlib.suppress(ssl.SSLError):  # It would wait for the peer to do the same.
            self._tls.unwrap()
        self.write()
        if self._delay_line is not None:
            self._delay_line.flush()
        self.abort()

    def abort(self) -> None:
        self._listening = False
        if not self.closed.is_set():
            self._transport.abort()

    # What the event loop calls.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        # The kernel's buffer is enough. With any other limit, uvloop would also put small writes
        # off until the end of the loop's turn.
        self._transport.set_write_buffer_limits(0)
        # asyncio does this itself, but not for a listening socket that it was handed. Without it,
        # a small frame can wait 40 ms for the peer's delayed acknowledgement.
        with contextlib.suppress(OSError):
            transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if remote := transport.get_extra_info("peername"):
            self.remote_host = remote[0]
        if self._on_made is not None:
            self._on_made(self)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        self.bytes_received += nbytes
        if self._listening:
            self._incoming.write(self._buffer[:nbytes])
            self.on_readable()

    def eof_received(self) -> None:
        self.abort()  # A plain close would wait for a peer that may never read again.

    def connection_lost(self, exc: Exception | None) -> None:
        if self._delay_line is not None:
            self._delay_line.discard()
        self.closed.set()
        self.on_readable()

    def pause_writing(self) -> None:
        self._socket_full = True

    def resume_writing(self) -> None:
        self._socket_full = False
        # Not from inside the transport's own write, which does not expect to be entered again.
        asyncio.get_running_loop().call_soon(self.on_writable)

    async def _more(self) -> None:
        if self.closed.is_set():
            raise ConnectionResetError("the connection was closed")
        self._activity.clear()
        await self._activity.wait()

    def _send_delayed(self, records: memoryview) -> None:
        self.transmit(records)
        self.on_writable()
