"""A party takes submissions. A contributor has one link at a time, and a share has one size."""

import asyncio
import logging
import socket
from collections import defaultdict
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path

from engine.config.cluster import Cluster
from engine.errors import PeerError, StudyError
from engine.net.address import Address
from engine.net.endpoint import Endpoint, Listener
from engine.net.identity import Identity, fingerprint
from engine.net.link import Link
from engine.workflows.contributors.exchange import HELLO, ID_BYTES, is_same_study, require_addresses
from engine.workflows.contributors.inbox import Inbox, Receipt, Stage, open_inbox

_log = logging.getLogger("engine.study")


class _Collector:
    def __init__(self, me: str, inbox: Inbox, digest: str, size: int) -> None:
        self._me, self._inbox, self._digest, self._size = me, inbox, digest, size
        self._links: dict[str, Link] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._writers = ThreadPoolExecutor(4, "hushring inbox")

    def admit(self, link: Link) -> None:
        if earlier := self._links.get(link.peer):
            earlier.abort()
        self._links[link.peer] = link
        self._tasks.add(task := asyncio.create_task(self._serve(link)))
        task.add_done_callback(self._tasks.discard)

    async def close(self) -> None:
        """Writes that have begun end before the inbox is let go."""
        for link in self._links.values():
            link.abort()
        try:
            await asyncio.gather(*self._tasks)
        finally:
            self._writers.shutdown()

    async def _serve(self, link: Link) -> None:
        try:
            async with self._turns[link.peer]:  # So the later of two submissions is written last.
                await self._take(link)
            await link.close()
        except PeerError:
            _log.info("%s: %s broke off, and nothing of it was stored.", self._me, link.peer)
        except (ValueError, TypeError, KeyError):
            _log.warning("%s: %s sent a malformed submission.", self._me, link.peer)
        finally:
            link.abort()
            if self._links.get(link.peer) is link:
                del self._links[link.peer]

    async def _take(self, link: Link) -> None:
        if not await is_same_study(link, self._digest):
            _log.warning("%s: %s submits to another study, and is refused.", self._me, link.peer)
            return
        channel = link.channel()
        link.post({"channel": channel.number})
        offer = await link.receive()
        if not isinstance(id := offer["submission"], bytes) or len(id) != ID_BYTES:
            raise ValueError
        if offer["size"] != self._size:
            link.post({"refusal": f"a share has {self._size:,} bytes in this study"})
            raise ValueError
        channel.connect(offer["channel"])
        share = await channel.read(self._size)
        now = datetime.now(UTC).isoformat(timespec="seconds")
        receipt = Receipt(self._me, link.peer, id.hex(), now, fingerprint(link.certificate))
        loop = asyncio.get_running_loop()
        try:
            await loop.run_in_executor(self._writers, self._inbox.store, receipt, share)
        except OSError as error:
            _log.error("%s cannot store %s's share: %s.", self._me, link.peer, error.strerror)
            link.post({"refusal": f"it cannot store the share: {error.strerror}"})
        else:
            _log.info("%s has stored %s's submission %s.", self._me, link.peer, id.hex())
            link.post({"received": now})


@asynccontextmanager
async def collecting(
    cluster: Cluster,
    me: str,
    identity: Identity,
    directory: Path,
    digest: str,
    size: int,
    listen: Address | socket.socket | None = None,
) -> AsyncIterator[None]:
    """Take shares of `size` bytes for the study with this digest, while the context is open."""
    require_addresses(cluster)
    endpoint = Endpoint(
        me,
        [*cluster.parties, *cluster.contributors],
        identity,
        hello=HELLO,
        timeout=cluster.settings.timeout,
        put_off={party.name: "it is still collecting" for party in cluster.parties},
    )
    where = listen or endpoint.members[me].address
    assert where is not None
    with open_inbox(directory, me, digest, create=True) as inbox:
        inbox.require_unclosed()
        if inbox.stage is not Stage.OPEN:
            raise StudyError(
                "A run of this study has begun, so it takes no more submissions. Run it again."
            )
        collector = _Collector(me, inbox, digest, size)
        listener = Listener(endpoint, collector.admit)
        try:
            await listener.open(where)
            yield
        finally:
            await listener.close()
            await collector.close()
