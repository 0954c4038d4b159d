"""A party's life: open its store, link it to its peers, and part from them in order."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from engine.compiler.schedule import Block
from engine.config.cluster import Cluster
from engine.config.cores import threads_for
from engine.config.settings import Settings
from engine.net.address import Address
from engine.net.endpoint import Endpoint
from engine.net.identity import Identity, read_certificate
from engine.net.link import Link
from engine.net.mesh import open_mesh
from engine.release import RELEASE
from engine.ring.threads import Pool
from engine.runtime.audit import FAILED, REFUSED, Audit, ending_of
from engine.runtime.jobs.table import JobTable
from engine.runtime.jobs.terms import Terms
from engine.runtime.kept import Kept
from engine.runtime.offline import Offline, open_offline
from engine.runtime.roster import TargetFor, target_of
from engine.runtime.tapes import Tapes


class Session:
    """One party's end of the mesh, as the engine uses it. Users hold it inside a `Party`."""

    def __init__(
        self,
        name: str,
        settings: Settings,
        links: Mapping[str, Link],
        offline: Offline,
        pool: Pool,
        audit: Audit,
    ) -> None:
        self.name = name
        self.settings = settings
        self.links = links
        self.offline = offline
        self.pool = pool
        self.audit = audit
        self.parties = tuple(sorted([name, *links]))
        self.target_for: TargetFor = partial(target_of, settings, self.parties)
        self.jobs = JobTable(name, links, settings.wait, pool, audit)
        self.kept = Kept()
        self.tapes: WeakKeyDictionary[Block, Tapes] = WeakKeyDictionary()
        """By the main block of a schedule, with which they go."""
        self.finishing: set[asyncio.Task[None]] = set()
        """Work whose early end would tell the peers something. The links stay open for it."""

    @property
    def wire_bytes(self) -> int:
        dealer = self.offline.dealer.wire_bytes if self.offline.dealer else 0
        return dealer + sum(link.wire_bytes for link in self.links.values())

    async def announce(
        self, purpose: str, facts: Any, job: str, terms: Terms | None = None
    ) -> dict[str, Any]:
        """Swap public facts with every party, in a job of its own."""
        async with self.jobs.open(job, "announce") as attempt:
            return await attempt.agree({"the purpose": purpose, **(terms or {})}, facts)


@asynccontextmanager
async def open_session(
    cluster: Cluster,
    me: str,
    identity: Identity,
    *,
    listen: Address | socket.socket | None = None,
    store: str | os.PathLike[str] | None = None,
    audit: Audit | None = None,
) -> AsyncIterator[Session]:
    audit = audit or Audit(None, me)
    line = audit.begin(None, "connect")
    async with AsyncExitStack() as stack:
        stack.push_async_callback(audit.written)
        try:
            session = await stack.enter_async_context(
                _linked(cluster, me, identity, listen, store, audit)
            )
        except BaseException as error:
            audit.end(line, error, REFUSED if ending_of(error) == FAILED else None)
            raise
        yield session


@asynccontextmanager
async def _linked(
    cluster: Cluster,
    me: str,
    identity: Identity,
    listen: Address | socket.socket | None,
    store: str | os.PathLike[str] | None,
    audit: Audit,
) -> AsyncIterator[Session]:
    settings, members = cluster.settings, cluster.parties
    roster = sorted(member.name for member in members)
    async with open_offline(cluster, me, identity, store) as offline:
        hello = {"release": RELEASE, "parties": roster, **settings.agreed()}
        endpoint = Endpoint(
            me,
            members,
            identity,
            hello=hello,
            timeout=settings.timeout,
            shaping=settings.network,
            reconnect=settings.reconnect,
        )
        certificate = read_certificate(identity.certificate)
        mesh = await open_mesh(endpoint, wait=settings.wait, listen=listen)
        audit.connected(certificate, mesh.links)
        session = Session(me, settings, mesh.links, offline, Pool(threads_for(cluster, me)), audit)
        jobs = session.jobs
        try:
            try:
                yield session
            except Exception:
                await asyncio.gather(*session.finishing, return_exceptions=True)
                raise
            await asyncio.gather(*session.finishing, return_exceptions=True)
        except BaseException as error:
            if not isinstance(error, Exception):  # Cancelled or interrupted: wait for nobody.
                for link in mesh.links.values():
                    link.abort()
            raise
        finally:
            lost = jobs.failure.peer if jobs.failure and not jobs.ended_in_order else None
            jobs.shut()
            session.pool.close()
            session.kept.clear()
            await mesh.close(blame=lost)
