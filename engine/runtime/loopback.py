"""A whole cluster in this process: real sockets on 127.0.0.1, and throwaway certificates."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Any

from engine.config.cluster import DEALER, name_fault
from engine.config.settings import Settings
from engine.config.throwaway import cluster_from, on_loopback
from engine.errors import ConfigError
from engine.net.identity import Identity
from engine.preprocessing.dealer.server import Dealer, open_dealer
from engine.runtime.audit import Audit
from engine.runtime.party import Party
from engine.runtime.session import open_session


@asynccontextmanager
async def open_loopback(
    names: Iterable[str],
    store: str | os.PathLike[str] | None,
    settings: Mapping[str, Any],
    audit: str | os.PathLike[str] | None = None,
) -> AsyncIterator[tuple[dict[str, Party], Dealer | None]]:
    """Connect a party for each name over mutual TLS, with a dealer if the protocol has one."""
    names = _checked(names)
    resolved = Settings.resolve(settings, len(names))
    audits = {name: Audit(audit, name) for name in names}
    everyone = names + [DEALER] * resolved.traits.has_dealer
    # Forming costs little but TLS handshakes. The first party only dials, which saves two.
    with on_loopback(everyone, listening=everyone[1:]) as (contacts, keys, sockets):
        cluster = cluster_from(contacts, resolved)
        identities = {name: Identity.named(name, keys) for name in everyone}
        opening: list[AbstractAsyncContextManager[Any]] = [
            open_session(
                cluster,
                name,
                identities[name],
                listen=sockets.get(name),
                store=None if store is None else Path(store, name),
                audit=audits[name],
            )
            for name in names
        ]
        if cluster.dealer:
            opening.append(open_dealer(cluster, identities[DEALER], listen=sockets[DEALER]))
        async with _all_at_once(opening) as opened:
            parties = {session.name: Party(session) for session in opened[: len(names)]}
            yield parties, opened[-1] if cluster.dealer else None


@asynccontextmanager
async def loopback(
    names: Iterable[str], *, store: str | os.PathLike[str] | None = None, **settings: Any
) -> AsyncIterator[dict[str, Party]]:
    """Just the parties, for those who leave the dealer alone."""
    async with open_loopback(names, store, settings) as (parties, _):
        yield parties


def _checked(names: Iterable[str]) -> list[str]:
    if isinstance(names, str):
        raise ConfigError(f"Pass the parties as a list of names, not as the text {names!r}.")
    names = list(names)
    for name in names:
        if fault := name_fault(name):
            raise ConfigError(fault)
        if names.count(name) > 1:
            raise ConfigError(f"The party {name!r} is listed twice.")
    return names


@asynccontextmanager
async def _all_at_once(
    managers: Sequence[AbstractAsyncContextManager[Any]],
) -> AsyncIterator[list[Any]]:
    """Enter and leave contexts that wait for each other."""
    entering = [asyncio.ensure_future(manager.__aenter__()) for manager in managers]
    try:
        yield await asyncio.gather(*entering)
    finally:
        for task in entering:
            task.cancel()
        outcomes = await asyncio.gather(*entering, return_exceptions=True)
        await asyncio.gather(
            *(
                manager.__aexit__(None, None, None)
                for manager, outcome in zip(managers, outcomes, strict=True)
                if not isinstance(outcome, BaseException)
            )
        )
