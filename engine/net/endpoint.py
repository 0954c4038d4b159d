"""Making links: `dial` calls one peer, and a `Listener` answers any number of calls.

After the TLS handshake the caller says hello, and the listener answers with its own hello or
with a refusal. The answer matters: under TLS 1.3 a caller's handshake succeeds before the
listener has looked at its certificate.

Where links may heal, each hello holds a fresh random half of the link's id. A later call resumes
the link by naming that id under the same certificate. Only the two processes know it, and only in
memory, so one that has restarted can neither ask for the link nor answer for it.
"""

import asyncio
import contextlib
import logging
import secrets
import socket
import ssl
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from errno import EADDRINUSE
from functools import partial
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from engine.errors import ConfigError, PeerError
from engine.net import frames
from engine.net.address import Address, Member, host_to_bind, is_numeric, resolve
from engine.net.frames import Malformed, Message
from engine.net.healing import Refused as Refused
from engine.net.identity import Identity, fingerprint, warn_if_ending
from engine.net.link import Link
from engine.net.shaping import Shaping
from engine.net.tls import Connection, explain, pinned_context

log = logging.getLogger("engine.net")
T = TypeVar("T")

WIRE_VERSION = 2
HANDSHAKE_SECONDS = 10.0
MAX_HANDSHAKES = 64  # At once. One more pushes out the least promising.
_HALF_ID_BYTES = 16
_REPEAT_SECONDS = 10.0  # How long the same complaint stays out of the log.
_HTTP_ANSWER = (
    b"HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n"
    b"This port is not for HTTP. It speaks TLS 1.3, to parties whose certificates it lists.\n"
)
_VERIFY_FAULTS = {  # By OpenSSL's X509_V_ERR codes.
    9: "is not valid yet, or a clock is wrong",
    10: "has expired",
    26: "does not allow this use: a party's needs both serverAuth and clientAuth",
    **dict.fromkeys((2, 7, 18, 19, 20, 21), "is not listed here"),
}


class AddressInUse(ConfigError):
    """Another process of this party may be listening there, so this one must not speak for it."""


class _Unwelcome(Exception):
    """The other side passed TLS, but is not who it should be. The text says why."""


class _PutOff(_Unwelcome):
    """The caller is who it should be, and will call again."""


class Endpoint:
    """Our side of every link: who we are, whom we trust, and what we say in the hello."""

    def __init__(
        self,
        me: str,
        members: Sequence[Member],
        identity: Identity,
        *,
        hello: Mapping[str, Any],
        timeout: float,
        shaping: Shaping | None = None,
        reconnect: float = 0,
        put_off: Mapping[str, str] | None = None,
    ) -> None:
        """`put_off` names the members who are to call again later, with the reason for each."""
        self._put_off = put_off or {}
        self.me = me
        self.members = {member.name: member for member in members}
        self._owners = _owners_of_certificates(members)
        own = identity.check()
        if (owner := self._owners.get(own)) != me:
            raise ConfigError(
                f"{identity.certificate} is not a certificate listed for {me}. "
                + (f"It is {owner}'s." if owner else f"Its fingerprint is {fingerprint(own)}.")
            )
        warn_if_ending(me, own)
        # As a peer will see it, with lists for tuples.
        self.hello = frames.unpack_message(frames.pack_message(dict(hello)))
        self._timeout = timeout
        self._shaping = shaping
        self._reconnect = reconnect
        self._kept: WeakValueDictionary[tuple[bytes, bytes], Link] = WeakValueDictionary()
        self.client_context = pinned_context(identity, self._owners, server=False)
        self.server_context = pinned_context(identity, self._owners, server=True)

    def keep(self, link: Link, *, redial: bool = True) -> None:
        """Let one of our links heal from now on, if both ends have a `reconnect` above 0.

        With `redial` we call the peer's address, if it has one. Our `Listener` takes its calls.
        """
        if link.id and not link.ended:
            self._kept[link.certificate, link.id] = link
            dials = redial and self.members[link.peer].address is not None
            again = partial(_reach, self, link.peer, partial(self._call_again, link))
            link.heal(self.me, self._reconnect, again if dials else None)

    async def call(self, connection: Connection, peer: str) -> Link:
        ours = self._half_id()
        answer = await self._introduce(connection, peer, link=ours)
        return self._link(connection, answer, ours, answer.get("link"))

    async def _call_again(self, link: Link, connection: Connection) -> Connection:
        answer = await self._introduce(connection, link.peer, resume=link.id)
        if (connection.certificate, answer.get("resume")) != (link.certificate, link.id):
            raise Refused(link.peer, f"another process answered as {link.peer}.")
        return connection

    async def _introduce(self, connection: Connection, peer: str, **ids: bytes) -> Message:
        owner = await self._authenticate(connection)
        if owner != peer:
            raise _Unwelcome(f"it showed {owner}'s certificate")
        try:
            self._greet(connection, **ids)
            answer = await connection.receive_hello()
        except ssl.SSLError as error:
            if _is_about_our_certificate(error):
                raise Refused(peer, f"{peer} turned us away: {_cause(error)}.") from None
            raise
        if "refusal" in answer:
            raise Refused(peer, f"{peer} turned us away: {answer['refusal']}.")
        if "later" in answer:
            raise _Unwelcome(str(answer["later"]))
        _check_greeting(answer, peer)
        return answer

    async def answer(self, connection: Connection) -> Link | None:
        """A new link, or None if the call resumes one."""
        try:
            peer = await self._authenticate(connection)
            if peer == self.me:
                raise _Unwelcome(f"the caller showed {peer}'s own certificate")
            greeting = await connection.receive_hello()
            _check_greeting(greeting, peer)
            if "resume" in greeting:
                self._resume(connection, greeting["resume"])
                return None
        except _Unwelcome as refusal:
            connection.send_hello({"refusal": str(refusal)})
            raise
        if peer in self._put_off:
            connection.send_hello({"later": self._put_off[peer]})
            raise _PutOff
        self._greet(connection, link=(ours := self._half_id()))
        return self._link(connection, greeting, greeting.get("link"), ours)

    def _resume(self, connection: Connection, id: object) -> None:
        link = self._kept.get((connection.certificate, id)) if isinstance(id, bytes) else None
        if link is None or link.healer is None or link.ended:
            raise _Unwelcome(f"{self.me} has restarted, or has given that link up")
        self._greet(connection, resume=link.id)
        link.healer.adopt(connection)

    async def _authenticate(self, connection: Connection) -> str:
        owner = self._owners.get(await connection.handshake())
        if owner is None:
            raise _Unwelcome("the certificate shown is not listed")
        warn_if_ending(owner, connection.certificate)
        return owner

    def _half_id(self) -> bytes:
        return secrets.token_bytes(_HALF_ID_BYTES) if self._reconnect else b""

    def _greet(self, connection: Connection, **ids: bytes) -> None:
        greeting = {"wire": WIRE_VERSION, "name": self.me, "timeout": self._timeout}
        connection.send_hello({**greeting, "hello": self.hello, **ids})

    def _link(self, connection: Connection, greeting: Message, *halves: Any) -> Link:
        if self._shaping is not None:
            connection.shape(self._shaping)
        resumable = all(isinstance(half, bytes) and len(half) == _HALF_ID_BYTES for half in halves)
        return Link(connection, greeting, self._timeout, b"".join(halves) if resumable else b"")


async def dial(endpoint: Endpoint, peer: str) -> Link:
    """Call `peer` once. Raises PeerError with the cause: Refused, if a retry is pointless."""
    return await _reach(endpoint, peer, partial(endpoint.call, peer=peer))


async def _reach(endpoint: Endpoint, peer: str, talk: Callable[[Connection], Awaitable[T]]) -> T:
    address = endpoint.members[peer].address
    if address is None:
        raise ConfigError(f"{peer} has no address to dial.")
    hosts, failures = [address.host], list[Exception]()
    if not is_numeric(address.host):
        try:
            hosts = await asyncio.to_thread(resolve, address.host)
        except OSError as error:
            hosts, failures = [], [error]
    for host in hosts:
        try:
            return await _call(endpoint, Address(host, address.port), talk)
        except (OSError, Malformed, _Unwelcome) as error:
            failures.append(error)
    # An address that answered says more than one that did not.
    cause = min(failures, key=lambda e: isinstance(e, OSError) and not isinstance(e, ssl.SSLError))
    raise PeerError(peer, f"Cannot reach {peer} at {address}: {_cause(cause)}.") from cause


async def _call(
    endpoint: Endpoint, address: Address, talk: Callable[[Connection], Awaitable[T]]
) -> T:
    """Each of a name's addresses has its own time limit, since one may drop every packet."""
    connection = None
    try:
        async with asyncio.timeout(HANDSHAKE_SECONDS):
            _, connection = await asyncio.get_running_loop().create_connection(
                lambda: Connection(endpoint.client_context), *address
            )
            outcome = await talk(connection)
        connection = None  # It is the link's now.
        return outcome
    finally:
        if connection is not None:
            connection.abort()


class Listener:
    """Hands each authenticated link to `on_link`, and turns everyone else away."""

    def __init__(self, endpoint: Endpoint, on_link: Callable[[Link], None]) -> None:
        self._endpoint = endpoint
        self._on_link = on_link
        self._server: asyncio.Server | None = None
        self._closed = False
        self._handshakes: dict[Connection, asyncio.Task[None]] = {}
        self._logged_at: dict[str, float] = {}
        self.last_refusal: str | None = None

    async def open(self, where: Address | socket.socket, *, quiet: bool = False) -> None:
        """Start listening. A socket must be bound, and is ours to close from now on."""

        def accept() -> Connection:
            return Connection(self._endpoint.server_context, self._admit)

        loop = asyncio.get_running_loop()
        try:
            if isinstance(where, socket.socket):
                self._server = await loop.create_server(accept, sock=where, start_serving=False)
            else:
                host, port = where
                if not is_numeric(host):
                    host = await asyncio.to_thread(host_to_bind, host)
                self._server = await loop.create_server(accept, host, port, start_serving=False)
            await self._server.start_serving()
        except OSError as error:
            raise (AddressInUse if error.errno == EADDRINUSE else ConfigError)(
                f"{self._endpoint.me} cannot listen on {where}: {explain(error)}. "
                "Set `listen` to bind another address than the one that peers dial."
            ) from None
        if isinstance(where, Address) and not quiet:
            bound = (str(Address(*each.getsockname()[:2])) for each in self._server.sockets)
            log.info("%s listens on %s.", self._endpoint.me, " and ".join(bound))

    async def close(self) -> None:
        """Stop listening. Links that were handed over stay open."""
        self._closed = True
        handshakes = dict(self._handshakes)
        for connection in handshakes:
            self._complain_if_idle(connection)
            self._drop(connection)
        if self._server is not None:
            try:
                # asyncio leaks a socket that it has accepted but not yet wrapped when its server
                # closes. A task woken by a timer runs after the wrapping, before the next accept.
                await asyncio.sleep(0.001)
            finally:
                self._server.close()
        await asyncio.gather(*handshakes.values(), return_exceptions=True)

    def _admit(self, connection: Connection) -> None:
        if self._closed:
            connection.abort()
            return
        if len(self._handshakes) >= MAX_HANDSHAKES:
            # The oldest that has said nothing, or else the oldest.
            idlest = min(self._handshakes, key=lambda other: other.bytes_received > 0)
            self._complain(idlest, "too many connections were waiting without a hello")
            self._drop(idlest)
        self._handshakes[connection] = asyncio.create_task(self._answer(connection))

    def _drop(self, connection: Connection) -> None:
        self._handshakes.pop(connection).cancel()
        connection.abort()

    async def _answer(self, connection: Connection) -> None:
        try:
            async with asyncio.timeout(HANDSHAKE_SECONDS):
                link = await self._endpoint.answer(connection)
        except (OSError, Malformed, _Unwelcome) as error:
            if isinstance(error, ConnectionError):
                self._complain_if_idle(connection)
            elif not isinstance(error, _PutOff):
                self._complain(connection, _cause(error))
            spoke_http = isinstance(error, ssl.SSLError) and error.reason == "HTTP_REQUEST"
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await connection.turn_away(_HTTP_ANSWER if spoke_http else b"")
            connection.abort()
            del self._handshakes[connection]
        else:
            del self._handshakes[connection]
            if link is not None:
                self._on_link(link)

    def _complain_if_idle(self, connection: Connection) -> None:
        # A call that just breaks off is no news: when two parties' calls cross, one is dropped.
        if not connection.bytes_received and time.monotonic() - connection.opened_at > 0.5:
            self._complain(connection, "it said nothing")

    def _complain(self, connection: Connection, cause: str) -> None:
        complaint = f"A call from {connection.remote_host} was turned away: {cause}."
        self.last_refusal = complaint
        now = time.monotonic()
        recent = {text: at for text, at in self._logged_at.items() if now - at < _REPEAT_SECONDS}
        if complaint not in recent and len(recent) < 100:
            recent[complaint] = now
            log.warning("%s: %s", self._endpoint.me, complaint)
        self._logged_at = recent


def _owners_of_certificates(members: Sequence[Member]) -> dict[bytes, str]:
    owners: dict[bytes, str] = {}
    for member in members:
        for certificate in member.certificates:
            if (owner := owners.setdefault(certificate, member.name)) != member.name:
                raise ConfigError(f"{owner} and {member.name} have the same certificate.")
    return owners


def _check_greeting(greeting: Message, owner: str) -> None:
    match greeting:
        case {"wire": int(wire)} if wire != WIRE_VERSION:
            raise _Unwelcome(f"the releases differ (wire formats {wire} and {WIRE_VERSION})")
        case {"name": str(name)} if name != owner:
            raise _Unwelcome(f"{owner}'s certificate was shown under the name {name[:64]!r}")
        case {"wire": int(), "name": str(), "hello": dict(), "timeout": int(s) | float(s)} if s > 0:
            return
    raise Malformed("a malformed hello")


def _is_about_our_certificate(error: ssl.SSLError) -> bool:
    reason = error.reason or ""
    return "ALERT" in reason and ("CERTIFICATE" in reason or "UNKNOWN_CA" in reason)


def _cause(error: BaseException) -> str:
    """Why a handshake failed, where "it" is the other side."""
    if isinstance(error, _Unwelcome):
        return str(error)
    if isinstance(error, Malformed):
        return f"it sent {error}"
    if isinstance(error, TimeoutError):
        return f"it said no hello within {HANDSHAKE_SECONDS:g} s"
    if isinstance(error, ssl.SSLCertVerificationError):
        fault = _VERIFY_FAULTS.get(error.verify_code, f"cannot be used ({error.verify_message})")
        return f"its certificate {fault}"
    if isinstance(error, ssl.SSLError):
        if _is_about_our_certificate(error):
            if "EXPIRED" in error.reason:
                return "by its clock, our certificate has expired"
            if "UNSUPPORTED" in error.reason:
                return "our certificate does not allow this use: it needs clientAuth"
            return "it does not accept our certificate, and probably lists another one for us"
        return {
            "PEER_DID_NOT_RETURN_A_CERTIFICATE": "it showed no certificate",
            "HTTP_REQUEST": "it spoke plain HTTP",
            "WRONG_VERSION_NUMBER": "it does not speak TLS",
            "UNSUPPORTED_PROTOCOL": "it does not speak TLS 1.3",
        }.get(error.reason, f"TLS failed ({explain(error)})")
    return explain(error)
