"""Join a real cluster."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, NamedTuple

from engine.config.cluster import Cluster, Config, bare_cluster, load_cluster, unknown_party
from engine.errors import ConfigError, PreprocessingError
from engine.net.address import Address
from engine.net.identity import Identity
from engine.net.mesh import withdraw
from engine.runtime.audit import REFUSED, Audit
from engine.runtime.party import Party
from engine.runtime.session import open_session


class Connector(NamedTuple):
    """How one party reaches the others: to connect, or else to tell them that it stays out."""

    config: Config
    overrides: Mapping[str, Any]
    me: str
    key: str | os.PathLike[str] | None
    listen: str | None
    audit: str | os.PathLike[str] | None = None

    @asynccontextmanager
    async def connect(
        self,
        cluster: Cluster,
        identity: Identity,
        address: Address | None,
        store: str | os.PathLike[str] | None,
    ) -> AsyncIterator[Party]:
        try:
            audit = await asyncio.to_thread(Audit, self.audit, self.me)
        except ConfigError as error:
            await self._withdraw(error)
            raise
        opening = open_session(cluster, self.me, identity, listen=address, store=store, audit=audit)
        async with AsyncExitStack() as stack:
            try:
                session = await stack.enter_async_context(opening)
            except PreprocessingError as error:  # Our store would not open.
                await self._withdraw(error)
                raise
            yield Party(session)

    async def stay_out(self, cause: Exception) -> None:
        """Log why we cannot take part, and tell each peer that we withdrew, but not why."""
        with suppress(ConfigError):  # `cause` is the error to show.
            audit = await asyncio.to_thread(Audit, self.audit, str(self.me))
            audit.end(audit.begin(None, "connect"), cause, REFUSED)
            await audit.written()
        await self._withdraw(cause)

    async def _withdraw(self, cause: Exception) -> None:
        address = None
        with suppress(ConfigError):
            address = Address.parse(str(self.listen)) if self.listen else None
        with suppress(ConfigError):  # Without certificates and our key, nobody would believe us.
            cluster = bare_cluster(self.config, self.overrides)
            identity, wait = cluster.identity(self.me, self.key), cluster.settings.wait
            await withdraw(self.me, cluster.parties, identity, cause, wait=wait, listen=address)


@asynccontextmanager
async def connect(
    config: str | os.PathLike[str] | Mapping[str, Any],
    me: str,
    key: str | os.PathLike[str] | None = None,
    listen: str | None = None,
    store: str | os.PathLike[str] | None = None,
    audit: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> AsyncIterator[Party]:
    """Link the party `me` to the others in a cluster file, or in a mapping with the same keys.

    `key` is the private key's path, if it does not lie beside the certificate. `listen` is a
    "host:port" to bind in place of our address. `store` is a directory of preprocessed material,
    from which runs then take all that they need. `audit` is a file that gets a line of JSON for
    each job. Other keywords override the file's settings.

    If it cannot connect, it logs why at once, and raises once the other parties have been told.
    """
    connector = Connector(config, settings, me, key, listen, audit)
    try:
        cluster = load_cluster(config, settings)
        if not cluster.settings.traits.hides:
            raise ConfigError(
                f"Protocol {cluster.settings.protocol} shows every input to every party, so "
                "connect refuses it. Use it with simulate, testing.loopback or a local "
                "`hushring run`."
            )
        if me not in (names := [member.name for member in cluster.parties]):
            raise ConfigError(unknown_party(me, names))
        address = None if listen is None else Address.parse(str(listen))
        identity = cluster.identity(me, key)
    except ConfigError as error:
        await connector.stay_out(error)
        raise
    async with connector.connect(cluster, identity, address, store) as party:
        yield party
