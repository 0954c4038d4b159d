"""However a party goes near the end of a job, its two peers end alike."""

import asyncio
from itertools import count

import pytest

import engine
from engine.runtime.jobs.job import Job
from tests.runtime.trio import NAMES, assert_blamed, assert_working, outcomes, plan_of, start


def at_done(monkeypatch, party, act):
    """Calls `act(peer, post)` in place of sending that party's done."""
    post = Job._post

    def posting(job, peer, message):
        if (job._name_of_me, message["type"]) == (party, "done"):
            act(peer, lambda: post(job, peer, message))
        else:
            post(job, peer, message)

    monkeypatch.setattr(Job, "_post", posting)


@pytest.mark.parametrize("slow", NAMES[1:])
async def test_a_cancellation_after_done_fails_neither_peer(parties, monkeypatch, slow):
    await assert_working(parties)
    held = []

    def cancel_once_alice_is_done(peer, post):
        post()
        asyncio.get_running_loop().call_later(0.05, tasks[0].cancel)

    at_done(monkeypatch, "alice", cancel_once_alice_is_done)
    at_done(monkeypatch, slow, lambda peer, post: held.append(post))
    tasks = [start(parties, name) for name in NAMES]
    await outcomes(tasks[0])
    await asyncio.sleep(0.05)
    for post in held:
        post()
    assert tasks[0].cancelled()
    assert not any(isinstance(end, Exception) for end in await outcomes(*tasks[1:]))


async def test_peers_agree_at_whichever_turn_a_job_is_cancelled(parties):
    plan, ends = plan_of(lambda x, y: x + y, NAMES), set()
    for _ in range(3):  # Compiling and recording wait for a thread, for any number of turns.
        await asyncio.gather(*(start(parties, name, plan) for name in NAMES))
    for turns in count():
        if turns >= 40 and (False, False) in ends:  # By now it comes after the job's end.
            break
        assert turns < 1000
        tasks = [start(parties, name, plan) for name in NAMES]
        for _ in range(turns):
            await asyncio.sleep(0)
        tasks.pop(turns % 3).cancel()
        ends.add(tuple(isinstance(end, engine.PeerError) for end in await outcomes(*tasks)))
    assert ends == {(True, True), (False, False)}


@pytest.mark.parametrize("told", [["bob"], ["carol"], []])
async def test_a_party_that_dies_while_it_says_done(parties, monkeypatch, told):
    def die(peer, post):
        if peer in told:
            post()
        asyncio.get_running_loop().call_later(0.05, parties.kill, "alice")

    at_done(monkeypatch, "alice", die)
    _, *ends = await outcomes(*(start(parties, name) for name in NAMES))
    if told:
        assert ends[0] is None and ends[1].shape == (3,)
    else:
        assert_blamed(ends, "alice")
