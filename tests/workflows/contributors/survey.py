"""A small pay survey on loopback, with real certificates."""

import asyncio
import socket
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager

import numpy as np
import pandas as pd

import engine
from engine.config.cluster import load_cluster, with_contributors
from engine.net.identity import write_identity
from engine.preprocessing.dealer.server import open_dealer
from engine.workflows.contributors.submitting import submit

FIRMS = ["acme", "birch", "cedar", "delta"]
COLUMNS = {
    "pay": {"range": (10, 1e6), "missing": True},
    "years": {"dtype": "integer", "range": (1, 60)},
    "sex": {"categories": ["f", "m"]},
}
ROWS = 6


def totals(staff):
    return staff.groupby("contributor", observed=True).agg(
        n=("sex", "size"), pay=("pay", "sum"), years=("years", "max")
    )


def staff_of(firm, seed=0):
    chance = np.random.default_rng([FIRMS.index(firm), seed])
    n = 3 + FIRMS.index(firm)
    pay = np.append(np.nan, chance.uniform(2e4, 9e4, n - 1).round(2))
    return pd.DataFrame(
        {"pay": pay, "years": chance.integers(1, 40, n), "sex": chance.choice(["f", "m"], n)}
    )


def pooled(tables):
    table = pd.concat([x.assign(contributor=firm) for firm, x in sorted(tables.items())])
    return table.astype({"contributor": pd.CategoricalDtype(FIRMS)})


def assert_totals(result, tables):
    if not isinstance(tables, dict):
        tables = {firm: staff_of(firm) for firm in tables}
    pd.testing.assert_frame_equal(result, totals(pooled(tables)), rtol=1e-14)


def free_addresses(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [f"127.0.0.1:{each.getsockname()[1]}" for each in sockets]


class Survey:
    def __init__(self, directory, protocol="3pc", fn=totals, more=None, **options):
        self.directory = directory
        self.parties = ["north", "south", "west"][: 3 if protocol == "3pc" else 2]
        certificates = {
            name: str(write_identity(name, directory).certificate)
            for name in [*self.parties, "dealer", *FIRMS]
        }
        *listed, dealer = (
            {"address": address, "certificate": certificates[name]}
            for name, address in zip([*self.parties, "dealer"], free_addresses(4), strict=False)
        )
        self.config = {
            "protocol": protocol,
            "wait": 20,
            "parties": dict(zip(self.parties, listed, strict=True)),
            "dealer": dealer,
            "contributors": {firm: certificates[firm] for firm in FIRMS},
        }
        self.study = self.another(fn, more, **options)

    def another(self, fn=totals, more=None, **options):
        inputs = {"staff": engine.tables.Input("contributors", ROWS, COLUMNS), **(more or {})}
        options = {"min_group": 1, "inbox": self.directory / "{party}.inbox", **options}
        return engine.workflows.Study(fn, inputs, "north", contributors=FIRMS, **options)

    def inbox(self, party):
        return self.directory / f"{party}.inbox"

    @asynccontextmanager
    async def collecting(self, *parties):
        async with AsyncExitStack() as stack:
            for party in parties or self.parties:
                await stack.enter_async_context(self.study.collect(self.config, party))
            yield

    async def submit(self, firm, table=None, **options):
        inputs = {"staff": staff_of(firm) if table is None else table}
        return await self.study.submit(self.config, firm, inputs, **options)

    async def gather(self, firms=FIRMS):
        async with self.collecting():
            await asyncio.gather(*map(self.submit, firms))

    async def cheat(self, firm, change):
        """Submit ring elements that have passed no check."""
        cluster = with_contributors(load_cluster(self.config, {}), self.config, [firm])
        run = self.study.under(cluster.settings, self.parties)
        target = run.target(cluster.settings, self.parties)
        arrays = run.form.encoded({"staff": staff_of(firm)}, target)
        named = dict(zip(["pay", "pay is NaN", "sex", "years", "rows"], arrays, strict=True))
        changed = list((named | change(named)).values())
        await submit(cluster, firm, cluster.identity(firm), self.study.digest(self.config), changed)

    async def together(self, work, **options):
        """What `work(party)` gives or raises at each party."""

        async def take_part(me):
            own = {key: str(x).format(party=me) for key, x in options.items()}
            async with engine.connect(self.config, me, **own) as party:
                return await work(party)

        async with AsyncExitStack() as stack:
            if (cluster := load_cluster(self.config, {})).dealer:
                await stack.enter_async_context(open_dealer(cluster, cluster.identity("dealer")))
            return await asyncio.gather(*map(take_part, self.parties), return_exceptions=True)

    async def ends(self, own=None, **options):
        own = own or {}
        return await self.together(lambda x: self.study.run(x, own.get(x.name)), **options)

    async def run(self, own=None, **options):
        result, *others = await self.ends(own, **options)
        assert others == [None] * len(others), (result, others)
        return result
