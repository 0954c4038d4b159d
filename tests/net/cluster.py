"""Parties on loopback, for the tests of the network layer."""

import asyncio
import dataclasses
import socket

from engine.net.address import Address, Member
from engine.net.endpoint import Endpoint, Listener, dial
from engine.net.identity import read_certificate, write_identity
from engine.net.mesh import open_mesh, withdraw
from tests.net.forwarder import Forwarder

NAMES = ("alice", "bob", "carol")


class Cluster:
    def __init__(self, directory):
        self.directory = directory
        self.identities = {name: write_identity(name, directory) for name in NAMES}
        self.sockets = {name: bound_socket() for name in NAMES}
        self.members = {
            name: Member(
                name,
                Address(*self.sockets[name].getsockname()),
                (read_certificate(self.identities[name].certificate),),
            )
            for name in NAMES
        }
        self._links, self._closables, self._tasks = [], [], []

    def roster(self, names=NAMES, **changes):
        """The members, with some fields changed: roster(bob={"address": None})."""
        return [dataclasses.replace(self.members[name], **changes.get(name, {})) for name in names]

    def endpoint(self, me, members=None, identity=None, **options):
        options = {"hello": {"from": me}, "timeout": 20, **options}
        return Endpoint(me, members or self.roster(), identity or self.identities[me], **options)

    async def listen(self, me, **options):
        """Start a listener, and return the queue of its links."""
        links = asyncio.Queue()

        def on_link(link):
            self._links.append(link)
            links.put_nowait(link)

        listener = Listener(self.endpoint(me, **options), on_link)
        self._closables.append(listener)
        await listener.open(self.sockets[me])
        return links

    async def dial(self, me, peer, **options):
        link = await dial(self.endpoint(me, **options), peer)
        self._links.append(link)
        return link

    async def pair(self, alice=None, bob=None, **both):
        """Alice's link to bob, and bob's link to alice."""
        answered = await self.listen("bob", **both, **(bob or {}))
        return await self.dial("alice", "bob", **both, **(alice or {})), await answered.get()

    async def forward(self, name):
        """From now on `name` is dialled through a forwarder."""
        forwarder = await Forwarder(self.members[name].address).up()
        self.members[name] = dataclasses.replace(self.members[name], address=forwarder.address)
        self._closables.append(forwarder)
        return forwarder

    def start(self, me, members=None, identity=None, wait=20, **options):
        """A task that opens a party's mesh."""
        members = members or self.roster()
        options = {"hello": {"ring": 64}, **options}
        if any(m.name == me and m.address for m in members) and self.sockets[me].fileno() >= 0:
            options.setdefault("listen", self.sockets[me])

        async def run():
            listen = options.pop("listen", None)
            endpoint = self.endpoint(me, members, identity, **options)
            mesh = await open_mesh(endpoint, wait=wait, listen=listen)
            self._links.extend(mesh.links.values())
            self._closables.append(mesh)
            return mesh

        self._tasks.append(asyncio.create_task(run()))
        return self._tasks[-1]

    def withdraw(self, me, cause):
        self.sockets[me].close()
        leaving = withdraw(me, self.roster(), self.identities[me], cause, wait=20)
        self._tasks.append(asyncio.create_task(leaving))
        return self._tasks[-1]

    async def close(self):
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        for link in self._links:
            link.abort()
        for closable in self._closables:
            await closable.close()
        for link in self._links:
            await link.wait_closed()
        for sock in self.sockets.values():
            sock.close()


class Inbox:
    """Starts a link, and queues its messages and then its loss."""

    def __init__(self, link):
        self.events = asyncio.Queue()
        link.start(self.events.put_nowait, self.events.put_nowait)

    async def next(self):
        return await asyncio.wait_for(self.events.get(), 20)


def bound_socket():
    sock = socket.socket()
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    sock.bind(("127.0.0.1", 0))
    return sock


def channels(one, other):
    """The two ends of a new channel."""
    here, there = one.channel(), other.channel()
    here.connect(there.number)
    there.connect(here.number)
    return here, there


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.005)
