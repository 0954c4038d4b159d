"""A party's life: open its store, link it to its peers, and part from them in order."""

import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from engine.config.cluster import Cluster
from engine.net.address import Address
from engine.net.identity import Identity
from engine.net.mesh import open_mesh
from engine.release import RELEASE
from engine.runtime.offline import open_offline
from engine.runtime.party import Party
from engine.runtime.roster import target_of


@asynccontextmanager
async def open_party(
    cluster: Cluster,
    me: str,
    identity: Identity,
    *,
    listen: Address | socket.socket | None = None,
    store: str | os.PathLike[str] | None = None,
) -> AsyncIterator[Party]:
    settings = cluster.settings
    roster = sorted(member.name for member in cluster.parties)
    async with open_offline(cluster, me, identity, store) as offline:
        mesh = await open_mesh(
            me,
            cluster.parties,
            identity,
            hello={"release": RELEASE, "parties": roster, **settings.agreed()},
            timeout=settings.timeout,
            wait=settings.wait,
            shaping=settings.network,
            listen=listen,
        )
        party = Party(me, settings, target_of(settings, roster), mesh.links, offline)
        board = party._board
        try:
            yield party
        except BaseException as error:
            if not isinstance(error, Exception):  # Cancelled or interrupted: wait for nobody.
                for link in mesh.links.values():
                    link.abort()
            raise
        finally:
            lost = board.failure.peer if board.failure and not board.ended_in_order else None
            board.shut()
            await mesh.close(blame=lost)
