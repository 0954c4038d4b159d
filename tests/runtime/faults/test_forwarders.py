"""Real jobs, whose links to the peers and to the dealer all go through failing forwarders."""

import asyncio
import random
from contextlib import AsyncExitStack, asynccontextmanager

import numpy as np
import pytest

import engine
from engine.config.cluster import load_cluster
from engine.net.address import Address
from engine.preprocessing.dealer.server import open_dealer
from tests.net.forwarder import Forwarder
from tests.runtime.faults.drills import PROTOCOLS, Drill, configure

SIZE = 3000
X, Y = np.random.default_rng(0).integers(-1000, 1000, (2, SIZE))


def function(x, y):
    return np.maximum(x * y, x + y)


PLAN = engine.trace(
    function,
    {
        name: engine.Input(owner, (SIZE,), int, range=(-1000, 1000))
        for name, owner in (("x", "alice"), ("y", "bob"))
    },
    "alice",
)


@asynccontextmanager
async def forwarded(protocol, directory, **settings):
    """The forwarders, and a function that runs one job and checks it."""
    async with AsyncExitStack() as stack:
        config = configure(Drill(protocol, "cut"), directory, stack) | settings
        entries = config["parties"] | ({"dealer": config["dealer"]} if "dealer" in config else {})
        forwarders, listen = {}, {name: entry["address"] for name, entry in entries.items()}
        for name, entry in entries.items():
            forwarders[name] = await Forwarder(Address.parse(listen[name])).up()
            stack.push_async_callback(forwarders[name].close)
            entry["address"] = str(forwarders[name].address)
        if "dealer" in config:
            cluster, where = load_cluster(config, {}), Address.parse(listen["dealer"])
            dealer = open_dealer(cluster, cluster.identity("dealer"), listen=where)
            await stack.enter_async_context(dealer)
        entering = (engine.connect(config, me, listen=listen[me]) for me in config["parties"])
        parties = await asyncio.gather(*map(stack.enter_async_context, entering))

        async def run():
            inputs = {"x": X}, {"y": Y}, {}
            runs = (party.run(PLAN, own) for party, own in zip(parties, inputs, strict=False))
            np.testing.assert_array_equal((await asyncio.gather(*runs))[0], function(X, Y))

        yield forwarders, run


async def run_until_struck(protocol, directory, faults, count, **settings):
    rng = random.Random(protocol)
    async with forwarded(protocol, directory, **settings) as (forwarders, run):
        for forwarder in forwarders.values():
            for _ in range(count):
                gap = rng.randint(1, rng.choice([5000, 200_000]))
                forwarder.faults.append((gap, getattr(forwarder, rng.choice(faults))))
        dealer = forwarders.get("dealer")
        while sum(f.struck for f in forwarders.values()) < count or (dealer and not dealer.struck):
            await run()


@pytest.mark.parametrize("protocol", ["3pc", "2pc-dealer"])
async def test_with_nothing_set_jobs_outlive_cuts(protocol, tmp_path):
    await run_until_struck(protocol, tmp_path, ["cut"], 6)


@pytest.mark.long
@pytest.mark.parametrize(
    ("protocol", "network"), [("3pc", None), ("2pc", None), ("2pc-dealer", "lan")]
)
async def test_jobs_outlive_every_fault(protocol, network, tmp_path):
    faults = ["cut", "damage"] * 5 + ["cut_callers", "swallow"]
    settings = {"timeout": 2, "reconnect": 10, "network": network}
    await run_until_struck(protocol, tmp_path, faults, 12, **settings)


@pytest.mark.long
async def test_with_reconnect_10_a_job_outlives_forwarders_that_are_down_for_5_s(tmp_path):
    async def outlive(protocol):
        directory = tmp_path / protocol
        async with forwarded(protocol, directory, reconnect=10, timeout=3) as (forwarders, run):

            def all_down():
                for forwarder in forwarders.values():
                    forwarder.faults.clear()
                    forwarder.down(5)

            for forwarder in forwarders.values():
                forwarder.faults.append((30_000, all_down))
            await run()
            assert sum(forwarder.struck for forwarder in forwarders.values()) == 1

    await asyncio.gather(*map(outlive, PROTOCOLS))
