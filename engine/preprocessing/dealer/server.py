"""The dealer's side: pair the two parties' orders for a job, and serve them once."""

import asyncio
import logging
import os
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise

from engine.config.cluster import DEALER, Cluster
from engine.errors import ConfigError, PeerError
from engine.net.address import Address
from engine.net.channel import Channel
from engine.net.endpoint import Endpoint, Listener
from engine.net.frames import Message
from engine.net.identity import Identity
from engine.net.link import Link
from engine.preprocessing.dealer import dealing
from engine.preprocessing.dealer.dealing import SEED_BYTES, read_bill, read_keys
from engine.protocols.material import Kind, MaskKeys
from engine.release import RELEASE
from engine.ring.memory import expect_large_arrays

_log = logging.getLogger("engine.dealer")
_MAX_ORDERS = 20_000
# Bytes of material that take about a millisecond to make.
_LONG_MATRICES = 64 << 10
_LONG_ELEMENTWISE = 4 << 20


def endpoint_for(cluster: Cluster, me: str, identity: Identity) -> Endpoint:
    """Either end of a link between a party and the dealer."""
    if cluster.dealer is None or cluster.dealer.address is None:
        raise ConfigError("Protocol 2pc-dealer needs a `dealer` entry with an address.")
    members = [member for member in cluster.parties if me in (member.name, DEALER)]
    return Endpoint(
        me,
        [*members, cluster.dealer],
        identity,
        hello={"release": RELEASE, "parties": sorted(member.name for member in cluster.parties)},
        timeout=cluster.settings.timeout,
        shaping=cluster.settings.network,
        reconnect=cluster.settings.reconnect,
    )


@dataclass
class _Order:
    link: Link
    bill: dict[Kind, int]
    channels: list[int]
    """The party's, one for each kind whose correction it gets."""
    keys: MaskKeys


class Dealer:
    def __init__(self, roster: list[str]) -> None:
        self._roster = roster
        self._links: set[Link] = set()
        self._waiting: dict[tuple[bytes, str], _Order] = {}
        self._streams: dict[tuple[bytes, Link], asyncio.Task[None]] = {}
        self.on_link: Callable[[Link], None] = lambda _: None

    def admit(self, link: Link) -> None:
        self._links.add(link)
        link.start(partial(self._receive, link), partial(self._lose, link))
        self.on_link(link)

    async def close(self) -> None:
        """Leave. A party that has all its corrections can finish without us."""
        for task in self._streams.values():
            task.cancel()
        await asyncio.gather(*self._streams.values(), return_exceptions=True)
        await asyncio.gather(*(link.close() for link in list(self._links)))

    def _receive(self, link: Link, message: Message) -> None:
        job = message["job"]
        if not isinstance(job, bytes) or message["type"] not in ("order", "end"):
            raise ValueError("a malformed order")
        if message["type"] == "end":
            self._waiting.pop((job, link.peer), None)
            if task := self._streams.get((job, link)):
                task.cancel()
            return
        bill = read_bill(message["bill"])
        order = _Order(link, bill, list(message["channels"]), read_keys(message["keys"], bill))
        mine = [kind for kind in order.bill if self._roster[kind.completed_by] == link.peer]
        if len(mine) != len(order.channels) or not all(type(n) is int for n in order.channels):
            raise ValueError("an order without its channels")
        if (job, link) in self._streams or len(self._waiting) >= _MAX_ORDERS:
            raise ValueError("an order too many")
        self._waiting[job, link.peer] = order
        if all((job, name) in self._waiting for name in self._roster):
            self._serve(job, [self._waiting.pop((job, name)) for name in self._roster])

    def _serve(self, job: bytes, orders: list[_Order]) -> None:
        if orders[0].bill != orders[1].bill:
            for order in orders:
                order.link.post({"job": job, "refusal": "the two parties' bills differ"})
            return
        _log.info("Dealing for job %s: %d kinds of material", job.hex()[:12], len(orders[0].bill))
        seeds = [os.urandom(SEED_BYTES) for _ in orders]
        for party, order in enumerate(orders):
            key = (job, order.link)
            supplying = _supply(job, party, order, seeds, [each.keys for each in orders])
            task = self._streams[key] = asyncio.create_task(supplying)
            task.add_done_callback(partial(self._finish, key))

    def _finish(self, key: tuple[bytes, Link], task: asyncio.Task[None]) -> None:
        del self._streams[key]
        if not task.cancelled() and (error := task.exception()):
            _log.error("Could not deal for job %s: %s", key[0].hex()[:12], type(error).__name__)
            key[1].post({"job": key[0], "refusal": "it failed to make the material"})

    def _lose(self, link: Link, error: PeerError) -> None:
        self._links.discard(link)
        self._waiting = {key: o for key, o in self._waiting.items() if o.link is not link}
        for (_, served), task in self._streams.items():
            if served is link:
                task.cancel()


async def _supply(
    job: bytes, party: int, order: _Order, seeds: list[bytes], keys: list[MaskKeys]
) -> None:
    """Each kind has its own channel, so the party may use them in any order."""
    channels = {kind: order.link.channel() for kind in order.bill if kind.completed_by == party}
    try:
        numbers = [channel.number for channel in channels.values()]
        order.link.post({"job": job, "seed": seeds[party], "channels": numbers})
        async with asyncio.TaskGroup() as group:
            for (kind, channel), number in zip(channels.items(), order.channels, strict=True):
                channel.connect(number)
                group.create_task(_stream(channel, kind, order.bill[kind], seeds, keys))
    finally:
        for channel in channels.values():
            channel.close()


async def _stream(
    channel: Channel, kind: Kind, total: int, seeds: list[bytes], keys: list[MaskKeys]
) -> None:
    expect_large_arrays()
    worth_a_thread = _LONG_MATRICES if kind.triple.dims else _LONG_ELEMENTWISE
    with suppress(PeerError):  # The party has gone, and needs no more.
        for start, stop in pairwise(accumulate(dealing.chunks(kind, total), initial=0)):
            items = range(start, stop)
            make = partial(dealing.correction, seeds, kind, items, keys)
            is_long = len(items) * dealing.item_bytes(kind) >= worth_a_thread
            channel.send([await asyncio.to_thread(make) if is_long else make()])
            await channel.drain(channel.sent)
            await asyncio.sleep(0)


@asynccontextmanager
async def open_dealer(
    cluster: Cluster, identity: Identity, *, listen: Address | socket.socket | None = None
) -> AsyncIterator[Dealer]:
    """Serve any number of jobs and connections while the context is open."""
    endpoint = endpoint_for(cluster, DEALER, identity)
    dealer = Dealer(sorted(member.name for member in cluster.parties))

    def admit(link: Link) -> None:
        endpoint.keep(link, redial=False)  # A party's address is for its peers.
        dealer.admit(link)

    listener = Listener(endpoint, admit)
    where = listen or endpoint.members[DEALER].address
    assert where is not None
    await listener.open(where)
    try:
        yield dealer
    finally:
        await listener.close()
        await dealer.close()
