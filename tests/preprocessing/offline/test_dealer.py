"""The dealer's life beside two parties: absent, killed, restarted, busy and ill-used."""

import asyncio
import signal
from contextlib import contextmanager

import numpy as np
import pytest

import engine
from engine.config.cluster import load_cluster
from engine.net.endpoint import dial
from engine.preprocessing.dealer.client import DealerSource
from engine.preprocessing.dealer.server import Dealer, endpoint_for, open_dealer
from engine.runtime.party import session_of
from tests.cli.command import finish, start
from tests.preprocessing.offline.duo import (
    GIVEN,
    NAMES,
    PLAN,
    X,
    Y,
    both,
    chain,
    connected,
    run_right,
    until,
)

ENDLESS = chain(1_000_000)


def dealer_here(file):
    cluster = load_cluster(file, {})
    return open_dealer(cluster, cluster.identity("dealer"))


@contextmanager
def dealer_process(file):
    with start("dealer", file) as process:
        try:
            assert "dealer listens on 127.0.0.1:" in process.stderr.readline()
            assert "Serving alice and bob at 127.0.0.1:" in process.stderr.readline()
            yield process
        finally:
            process.kill()


async def under_way(parties, plan, job=None):
    moving = asyncio.Event()
    runs = [parties[n].run(plan, GIVEN[n], job, progress=lambda _: moving.set()) for n in NAMES]
    tasks = list(map(asyncio.create_task, runs))
    await asyncio.wait_for(moving.wait(), 20)
    return tasks


def assert_dealer_blamed(errors):
    for error in errors:
        assert isinstance(error, engine.PeerError) and error.peer == "dealer", repr(error)
        assert "dealer" in str(error)


async def test_a_dealer_that_never_started_is_named_and_may_come_later(cluster):
    async with connected(cluster, wait=1) as parties:
        errors = await asyncio.wait_for(both(parties), 10)
        assert_dealer_blamed(errors)
        assert all("hushring dealer" in str(error) for error in errors)
        async with dealer_here(cluster):
            await run_right(parties)


@pytest.mark.long
async def test_a_killed_dealer_is_named_by_both_and_may_be_restarted(cluster):
    async with connected(cluster) as parties:
        with dealer_process(cluster) as process:
            tasks = await under_way(parties, ENDLESS)
            process.kill()
            assert_dealer_blamed(await asyncio.gather(*tasks, return_exceptions=True))
        clients = [session_of(party).offline.dealer for party in parties.values()]
        for number in signal.SIGINT, signal.SIGTERM:
            # One party may have heard of the loss from the other, before its own link ended.
            await until(lambda: all(client._link.error for client in clients))
            with dealer_process(cluster) as process:
                await run_right(parties)
                process.send_signal(number)
                assert (await asyncio.to_thread(finish, process)).returncode == 128 + number


async def test_the_dealer_may_leave_once_it_has_finished(cluster, monkeypatch):
    left, fetch = asyncio.Event(), DealerSource.fetch

    async def fetch_once_it_has_left(source, *wanted):
        await left.wait()
        return await fetch(source, *wanted)

    monkeypatch.setattr(DealerSource, "fetch", fetch_once_it_has_left)
    async with connected(cluster, network={"rtt_ms": 10, "mbit": 1000}) as parties:
        clients = [session_of(party).offline.dealer for party in parties.values()]

        def seeded():
            return sum(s._seed.done() for client in clients for s in client.sources.values())

        async with dealer_here(cluster) as dealer:
            plan = chain(20)
            tasks = [asyncio.create_task(parties[n].run(plan, GIVEN[n])) for n in NAMES]
            await until(lambda: seeded() == 2 and not dealer._streams)
        await until(lambda: all(client._link.error for client in clients))
        assert not any(task.done() for task in tasks)
        left.set()
        np.testing.assert_allclose((await asyncio.gather(*tasks))[1], np.minimum(X, Y), atol=1e-8)


@pytest.mark.long
async def test_many_jobs_and_connections_leave_nothing_behind(cluster):
    async def cancelled(parties, n):
        tasks = [asyncio.create_task(parties[p].run(ENDLESS, GIVEN[p], f"c{n}")) for p in NAMES]
        await asyncio.sleep(n * 0.01)
        tasks[n % 2].cancel()
        errors = await asyncio.gather(*tasks, return_exceptions=True)
        assert errors[1 - n % 2].peer == NAMES[n % 2]

    async with dealer_here(cluster) as dealer:
        for _ in range(2):
            async with connected(cluster) as parties:
                await asyncio.gather(
                    *(run_right(parties, f"j{n}") for n in range(30)),
                    *(cancelled(parties, n) for n in range(8)),
                )
                for task in (tasks := await under_way(parties, ENDLESS)):
                    task.cancel()
                await asyncio.wait(tasks)
                await until(lambda: not dealer._streams and not dealer._waiting)
                clients = [session_of(party).offline.dealer for party in parties.values()]
                assert not any(client.sources for client in clients)
                links = [*dealer._links, *(client._link for client in clients)]
                assert [len(link._channels) for link in links] == [0] * 4
            await until(lambda: not dealer._links)


@pytest.mark.parametrize(
    "change",
    [
        {"bill": [["gold", 64, [], [], 8]]},
        {"bill": [["and", 1, [], [], -8]]},
        {"bill": [["triple", 64, [0], [1 << 20] * 3, 1]]},
        {"bill": 7},
        {"channels": [1, 2]},
        {"job": "text"},
        {"type": "gift"},
    ],
)
async def test_a_malformed_order_costs_only_its_sender_the_link(change, cluster):
    members = load_cluster(cluster, {})
    order = {"type": "order", "job": b"j" * 16, "bill": [["and", 1, [], [], 8]], "channels": []}
    async with dealer_here(cluster) as dealer, connected(cluster) as parties:
        link = await dial(endpoint_for(members, "alice", members.identity("alice")), "dealer")
        answers = []
        link.start(answers.append, lambda error: None)
        link.post(order | change)
        await until(lambda: link.error)
        assert not answers and not dealer._waiting
        await run_right(parties)


async def test_the_dealer_is_sent_nothing_but_the_bill(cluster, monkeypatch):
    heard, receive = [], Dealer._receive

    def listen(self, link, message):
        heard.append((link.peer, dict(message)))
        receive(self, link, message)

    monkeypatch.setattr(Dealer, "_receive", listen)
    async with dealer_here(cluster) as dealer, connected(cluster) as parties:
        await run_right(parties, "a telling name")
        await until(lambda: len(heard) == 4)
        assert all(set(link.hello) == {"release", "parties"} for link in dealer._links)
    rows = [
        [kind.name, kind.width, list(kind.sides), list(kind.dims), count]
        for kind, count in sorted(PLAN.cost(protocol="2pc-dealer").bill.items())
    ]
    for name in NAMES:
        order, end = (message for peer, message in heard if peer == name)
        job = order["job"]
        assert all(type(number) is int for number in order.pop("channels"))
        assert order == {"type": "order", "job": job, "bill": rows, "keys": []}
        assert end == {"type": "end", "job": job} and b"telling" not in job
