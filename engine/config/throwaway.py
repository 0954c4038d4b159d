"""A cluster for one use, whose certificates are made for it and passed around as bytes."""

import socket
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from engine.config.cluster import DEALER, Cluster
from engine.config.settings import Settings
from engine.net.address import Address, Member
from engine.net.identity import read_certificate, write_identity

Contact = tuple[str, tuple[str, int] | None, bytes]
"""A member's name, its address if it listens, and its certificate as DER."""


def cluster_from(
    contacts: Iterable[Contact], settings: Settings, contributors: Iterable[str] = ()
) -> Cluster:
    members = {
        name: Member(name, Address(*address) if address else None, (certificate,))
        for name, address, certificate in contacts
    }
    dealer, others = members.pop(DEALER, None), tuple(map(members.pop, contributors))
    return Cluster(tuple(members.values()), dealer, settings, contributors=others)


@contextmanager
def on_loopback(
    names: Sequence[str], listening: Sequence[str]
) -> Iterator[tuple[list[Contact], Path, dict[str, socket.socket]]]:
    """Everyone's contact, the directory of their keys, and a socket for each that listens.

    The sockets are bound already, so no port can be taken in between.
    """
    with ExitStack() as stack:
        keys = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hushring-")))
        sockets = {
            name: stack.enter_context(socket.create_server(("127.0.0.1", 0))) for name in listening
        }
        contacts: list[Contact] = []
        for name in names:
            certificate = read_certificate(write_identity(name, keys).certificate)
            address = sockets[name].getsockname() if name in sockets else None
            contacts.append((name, address, certificate))
        yield contacts, keys, sockets
