import asyncio
import gc
import logging

import numpy as np
import pytest

import engine
from engine import Input
from engine.net.channel import Channel
from engine.runtime.jobs import table
from engine.runtime.party import session_of
from tests.runtime.trio import (
    GIVEN,
    NAMES,
    PRODUCT,
    X,
    Y,
    assert_blamed,
    assert_working,
    outcomes,
    plan_of,
    run_all,
    start,
    under_way,
)


async def test_each_party_gets_its_part_of_the_result(parties, caplog):
    caplog.set_level(logging.INFO, "engine.job")
    plan = plan_of(lambda x, y: {"sum": x + y, "less": x < y}, {"sum": NAMES[:2], "less": "bob"})
    alice, bob, carol = await run_all(parties, plan, job="parts")
    assert alice["less"] is None and carol == {"sum": None, "less": None}
    assert alice["sum"].tolist() == bob["sum"].tolist() == (X + Y).tolist()
    assert bob["less"].tolist() == (X < Y).tolist()
    assert f"Job 'parts': plan {plan.digest}, for alice, bob" in caplog.text


async def test_named_jobs_find_each_other_in_any_order(parties):
    rng, tasks = np.random.default_rng(0), {}
    for at in rng.permutation(60):
        number, name = at // 3, NAMES[at % 3]
        given = {"alice": {"x": X * number}, "bob": {"y": Y}}.get(name)
        tasks[name, number] = asyncio.create_task(parties[name].run(PRODUCT, given, f"j{number}"))
        await asyncio.sleep(0)
    await asyncio.gather(*tasks.values())
    for number in range(20):
        np.testing.assert_allclose(tasks["carol", number].result(), X * number * Y, atol=1e-6)


async def test_a_number_is_taken_at_the_call_and_used_up_by_a_failure(parties):
    bad, one, two = (parties["alice"].run(PRODUCT, {"x": x}) for x in ("text", X, 2 * X))
    others = [start(parties, name) for name in NAMES[1:] for _ in range(3)]
    await two
    await one
    with pytest.raises(engine.InputError):
        await bad
    *_, failed, first, second = await outcomes(*others)
    assert_blamed([failed], "alice", "'#1'")
    np.testing.assert_allclose([first, second], [X * Y, 2 * X * Y], atol=1e-6)


async def test_an_open_name_is_refused_and_its_job_goes_on(parties):
    first = start(parties, "carol", job="a")
    await asyncio.sleep(0)
    with pytest.raises(engine.InputError, match="still open"):
        await parties["carol"].run(PRODUCT, job="a")
    await asyncio.gather(start(parties, "alice", job="a"), start(parties, "bob", job="a"))
    np.testing.assert_allclose(await first, X * Y, atol=1e-6)
    await assert_working(parties, "a")


async def test_a_retry_never_pairs_with_an_earlier_attempt(parties):
    with pytest.raises(engine.InputError):
        await parties["alice"].run(PRODUCT, {}, "a")
    retry = start(parties, "alice", job="a")
    assert_blamed(await outcomes(*(start(parties, n, job="a") for n in NAMES[1:])), "alice")
    *_, value = await asyncio.gather(retry, *(start(parties, n, job="a") for n in NAMES[1:]))
    np.testing.assert_allclose(value, X * Y, atol=1e-6)


@pytest.mark.parametrize("turns", [0, 3])
async def test_cancelling_before_the_others_join(parties, turns):
    task = start(parties, "alice")
    for _ in range(turns):
        await asyncio.sleep(0)
    task.cancel()
    _, *errors = await outcomes(task, start(parties, "bob"), start(parties, "carol"))
    assert task.cancelled()
    assert_blamed(errors, "alice", "cancelled")
    await assert_working(parties)


async def test_cancelling_a_running_job_spares_the_others(parties):
    doomed, spared = await under_way(parties, "doomed"), await under_way(parties, "spared")
    doomed[1].cancel()
    assert_blamed(await outcomes(doomed[0], doomed[2]), "bob", "cancelled")
    await assert_working(parties, "doomed")
    assert not any(task.done() for task in spared)
    spared[0].cancel()
    await outcomes(*spared)


@pytest.mark.parametrize(
    "given", [{"x": [7777.0, np.nan, 1]}, {"x": [7777.0]}, {"x": [7777e30] * 3}, {"y": Y}, [X]]
)
async def test_an_owner_withdraws_without_showing_its_data(parties, given):
    own, *errors = await run_all(parties, given={**GIVEN, "alice": given})
    assert isinstance(own, engine.InputError) and "7777" not in str(own)
    assert_blamed(errors, "alice", "withdrew")
    await assert_working(parties)


async def test_bad_arguments_are_named(parties):
    for name in ("", 17, "a\nb", "n" * 300):
        with pytest.raises(engine.InputError, match="job's name"):
            parties["carol"].run(PRODUCT, job=name)
    for option in ("profile", "progress"):
        *errors, own = await run_all(parties, **{option: True})
        assert isinstance(own, engine.InputError) and option in str(own)
        assert_blamed(errors, "carol")
    for plan, text in [(np.add, "engine.trace"), (plan_of(np.add, "carl"), "'carol'")]:
        for error in await run_all(parties, plan):
            assert isinstance(error, engine.InputError | engine.PeerError)
        with pytest.raises(engine.InputError, match=text):
            await parties["carol"].run(plan, job="alone")


async def test_a_fault_is_raised_only_at_its_receiver(parties):
    given = {"alice": {"x": X * 1e17}, "bob": {"y": Y * 1e17}}
    alice, bob, carol = await run_all(parties, given=given)
    assert alice is None and bob is None and isinstance(carol, engine.RangeError)


async def test_both_survivors_name_a_lost_peer_and_stay_failed(parties):
    tasks = await under_way(parties, "long")
    for link in session_of(parties["carol"]).links.values():
        link.abort()
    assert_blamed((await outcomes(*tasks))[:2], "carol")
    assert_blamed(await outcomes(start(parties, "alice"), start(parties, "bob")), "carol", "again")
    with pytest.raises(engine.PeerError, match="carol"):
        await anext(parties["alice"].requests(PRODUCT))


async def test_wait_names_who_did_not_join():
    async with engine.testing.loopback(NAMES, wait=1) as parties:
        assert_blamed(await outcomes(start(parties, "alice"), start(parties, "bob")), "carol")
        assert isinstance((await outcomes(start(parties, "carol")))[0], engine.PeerError)
        await assert_working(parties)


async def test_closing_ends_the_open_jobs():
    async with engine.testing.loopback(NAMES) as parties:
        tasks = await under_way(parties, "long")
    for error in await outcomes(*tasks, start(parties, "alice")):
        assert isinstance(error, engine.PeerError)


SCALED = engine.trace(np.multiply, {"x": Input("alice", 3), "k": Input(engine.PUBLIC, ())}, "bob")
MISMATCHES = {
    "the plan": [(PRODUCT, {"x": X}), (PRODUCT, {"y": Y}), (plan_of(np.add), {})],
    "input x": [(PRODUCT, {"x": X}), (PRODUCT, {"y": Y}), (plan_of(np.multiply, shape=4), {})],
    "output result": [(PRODUCT, {"x": X}), (PRODUCT, {"y": Y}), (plan_of(np.multiply, "bob"), {})],
    "public input k": [(SCALED, {"x": X, "k": 2}), (SCALED, {"k": 2}), (SCALED, {"k": 3})],
}


@pytest.mark.parametrize("what", MISMATCHES)
async def test_a_mismatch_stops_everyone_before_any_share_moves(parties, what, monkeypatch):
    runs, sent = dict(zip(NAMES, MISMATCHES[what], strict=True)), []
    with monkeypatch.context() as patch:
        patch.setattr(Channel, "send", sent.append)
        errors = await outcomes(*(parties[name].run(*runs[name]) for name in NAMES))
        # Also for one who comes after the others have given up.
        errors += await outcomes(*(parties[name].run(*runs[name]) for name in NAMES[1:]))
        errors += await outcomes(parties["alice"].run(*runs["alice"]))
    for error in errors:
        assert isinstance(error, engine.MismatchError) and what in str(error)
    assert not sent
    await assert_working(parties)


async def serve(party):
    seen = []
    async for request in party.requests(PRODUCT):
        seen.append((request.name, request.peer))
        if request.name.startswith("no") and party.name == "alice":
            request.decline()
            request.decline()
        else:
            await outcomes(party.run(PRODUCT, GIVEN[party.name], request.name))
    return seen


async def test_requests_are_joined_or_declined_until_the_end():
    async with engine.testing.loopback(NAMES, wait=10) as parties:
        servers = [asyncio.create_task(serve(parties[name])) for name in NAMES[:2]]
        for _ in range(2):
            jobs = (start(parties, "carol", job=job) for job in ("a", "no", "b"))
            a, no, b = await outcomes(*jobs)
            np.testing.assert_allclose([a, b], [X * Y] * 2, atol=1e-6)
            assert_blamed([no], "alice", "declined")
    seen, _ = await asyncio.gather(*servers)
    assert sorted(name for name, _ in seen) == ["a", "a", "b", "b", "no", "no"]
    assert {peer for _, peer in seen} <= {"bob", "carol"}


async def test_serving_one_plan_does_not_swallow_the_failure_of_another(parties):
    server, other = asyncio.create_task(serve(parties["alice"])), plan_of(np.add)
    await outcomes(parties["bob"].run(other, {}, "other"))
    await asyncio.gather(start(parties, "bob", job="a"), start(parties, "carol", job="a"))
    assert_blamed(await outcomes(start(parties, "alice", other, "other")), "bob", "withdrew")
    server.cancel()
    await outcomes(server)


async def test_abandoned_jobs_make_room_for_new_ones(parties, monkeypatch):
    monkeypatch.setattr(table, "MAX_UNCLAIMED", 4)
    for number in range(10):
        await outcomes(parties["bob"].run(PRODUCT, {}, f"bad{number}"))
    early = start(parties, "bob", job="good")
    await asyncio.sleep(0.05)
    await asyncio.gather(early, *(start(parties, n, job="good") for n in ("alice", "carol")))
    assert session_of(parties["alice"]).jobs._unclaimed_count <= 4


@pytest.mark.long
async def test_nothing_is_kept_of_past_jobs(parties):
    servers = [asyncio.create_task(serve(parties[name])) for name in NAMES[:2]]

    async def objects_after(numbers):
        for n in numbers:
            await outcomes(parties["carol"].run(PRODUCT, {"x": X}, f"bad{n}"))
            await outcomes(start(parties, "carol", job=f"no{n}"))
            await start(parties, "carol", job=f"yes{n}")
        await asyncio.sleep(0.05)
        gc.collect()
        # The loop sweeps its cancelled timers when it likes, so those are left out.
        kinds = map(type, gc.get_objects())
        return sum(k in (dict, list, asyncio.Task) or "engine." in repr(k) for k in kinds)

    await start(parties, "carol", job="first")
    before = await objects_after(range(10))
    assert await objects_after(range(10, 90)) < before + 80
    for party in parties.values():
        books = session_of(party).jobs
        assert not (books.running or books._offers or books._unclaimed or books._owed)
        assert not books._requested and not any(
            link._channels for link in session_of(party).links.values()
        )
    for server in servers:
        server.cancel()
    await outcomes(*servers)
