"""Choose where a job's material comes from: the store if there is one, else the dealer or OT."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, closing
from functools import partial

from engine.config.cluster import Cluster
from engine.config.protocols import TRAITS
from engine.net.identity import Identity, fingerprint
from engine.preprocessing import generator
from engine.preprocessing.base_ots import BaseOts
from engine.preprocessing.dealer import dealing
from engine.preprocessing.dealer.client import DealerClient, DealerSource
from engine.preprocessing.dealer.server import endpoint_for
from engine.preprocessing.store.reserve import reserve
from engine.preprocessing.store.store import Store
from engine.preprocessing.supply import Source
from engine.protocols.material import Bill, Kind, MaskKeys
from engine.runtime.jobs.job import Job

Maker = Callable[[Job, Bill], Source]
"""Stands in for the dealer and OT, where another process of this party does the work."""


def estimate(protocol: str, bill: Bill) -> dict[Kind, int]:
    """The bytes that it takes to make each kind."""
    return dealing.estimate(bill) if TRAITS[protocol].has_dealer else generator.estimate(bill)


class Offline:
    """What one party keeps between jobs for the offline phase."""

    def __init__(self, store: Store | None, dealer: DealerClient | None) -> None:
        self.store = store
        self.dealer = dealer
        self._bases = BaseOts()

    @asynccontextmanager
    async def source(
        self, job: Job, bill: Bill, maker: Maker | None = None, keys: MaskKeys | None = None
    ) -> AsyncIterator[Source]:
        if self.store is None:
            async with self.making(job, maker, keys or {}) as make:
                yield make(bill)
        else:
            with closing(await reserve(self.store, job.offline_channel, bill)) as reserved:
                yield reserved

    @asynccontextmanager
    async def making(
        self, job: Job, maker: Maker | None, keys: MaskKeys
    ) -> AsyncIterator[Callable[[Bill], Source]]:
        """Gives sources of new material, which last until the block ends."""
        if maker is not None:
            yield partial(maker, job)
        elif self.dealer is None:
            yield lambda bill: generator.OtSource(job.offline_channel, bill, self._bases, keys)
        else:
            link = await job.race(self.dealer.link())
            job.line.setdefault("peers", {})[link.peer] = fingerprint(link.certificate)
            order = partial(DealerSource, self.dealer, link, job)
            with ExitStack() as stack:
                yield lambda bill: stack.enter_context(closing(order(bill, keys)))


@asynccontextmanager
async def open_offline(
    cluster: Cluster, me: str, identity: Identity, path: str | os.PathLike[str] | None
) -> AsyncIterator[Offline]:
    """Protocols without an offline phase leave the store's path alone."""
    settings, store, dealer = cluster.settings, None, None
    with ExitStack() as stack:
        if cluster.dealer is not None:
            dealer = DealerClient(endpoint_for(cluster, me, identity), settings.wait)
            stack.callback(dealer.close)
        if path is not None and settings.traits.has_offline_phase:
            roster = tuple(sorted(member.name for member in cluster.parties))
            path = os.path.expanduser(path)
            store = await asyncio.to_thread(Store.open, path, me, roster, settings.protocol)
            stack.callback(store.close)
        yield Offline(store, dealer)
