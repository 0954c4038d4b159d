"""Filling and spending, when nothing is wrong with the files."""

import asyncio
import random
import shutil
import threading
import tracemalloc
from pathlib import Path

import pytest

from engine.errors import InputError, PeerError, PreprocessingError
from engine.preprocessing.store.ledger import Ledger
from engine.preprocessing.store.material_files import MaterialFile
from engine.preprocessing.store.reserve import reserve
from engine.preprocessing.store.summary import summary
from engine.protocols.material import TRIPLE, Kind
from tests.net.cluster import until
from tests.preprocessing.store.pair import (
    EVERY,
    GATES,
    SMALL,
    WORDS,
    Pair,
    SeededSource,
    filling,
    taking,
)


def on_disk(path):
    return b"".join(file.read_bytes() for file in path.glob("*.lot"))


def words(taken):
    return [word.tobytes() for array in taken[WORDS] for word in array.data]


async def test_every_kind_comes_back_matching_and_once(pair):
    await pair.fill(EVERY, 4)
    await pair.run(EVERY)
    await pair.open().fill(EVERY, 2)
    assert pair.runs() == [5, 5]
    assert await pair.drain(EVERY) == 5
    assert [on_disk(path) for path in pair.paths] == [b"", b""]


async def test_material_of_ring_256_comes_back_matching_and_once(pair):
    bill = {Kind(TRIPLE, 256, (0, 1)): 3, Kind(TRIPLE, 256, (1,), (2, 3, 4)): 1}
    bill[Kind(TRIPLE, 176, (0,))] = 5
    await pair.fill(bill, 2)
    assert await pair.open().drain(bill) == 2


async def test_material_is_kept_by_kind_and_any_bill_may_cut_it(pair):
    bill = {kind: count * 3000 for kind, count in EVERY.items()}
    await pair.fill(bill, 1)
    rng, left = random.Random(1), dict(bill)
    for _ in range(6):
        part = {k: rng.randint(1, n // k.granule // 3) * k.granule for k, n in left.items()}
        await pair.run(part)
        left = {kind: left[kind] - part[kind] for kind in left}
    assert summary(pair.paths[1]).items == left
    await pair.open().run(left)
    assert pair.runs() == [0, 0]


async def test_an_item_larger_than_a_batch_and_an_empty_bill(pair, small_batches):
    bill = {Kind(TRIPLE, 128, (0, 1), (40, 40, 40)): 2, GATES: 8}
    await pair.fill(bill, 2)
    await pair.fill({WORDS: 0}, 3)
    assert await pair.run({}) == [{}, {}]
    assert await pair.drain(bill) == 2


async def test_a_short_store_says_what_is_missing_and_burns_nothing(pair):
    await pair.fill(SMALL, 2)
    for error in await pair.job(taking({WORDS: 13, GATES: 64})):
        assert isinstance(error, PreprocessingError)
        assert "64-bit triple: 3 of the 13 needed" in str(error)
        assert "hushring preprocess FILE --runs N --store DIR" in str(error)
        assert "AND" not in str(error)
    assert await pair.drain(SMALL) == 2


async def test_parties_that_ask_for_different_things_are_refused(pair):
    await pair.fill(SMALL, 2)
    errors = await pair.job(filling(SMALL, 2), filling(SMALL, 3))
    errors += await pair.job(taking(SMALL), taking({WORDS: 5}))
    assert all(isinstance(e, PreprocessingError) and "different" in str(e) for e in errors)
    assert all(isinstance(error, InputError) for error in await pair.job(filling(SMALL, 0)))


@pytest.mark.parametrize(
    "message",
    [
        {},
        {"step": "agreed"},
        {"step": "allotment", "bill": "", "spans": {"ab": [1]}},
        {"step": "allotment", "bill": "", "spans": {"ab": [-8, 8]}},
    ],
)
async def test_a_malformed_message_is_blamed_on_the_peer(pair, message):
    async def babble(store, talk):
        talk.tell(message)

    _, error = await pair.job(babble, taking(SMALL))
    assert isinstance(error, PeerError) and error.peer == "alice"


@pytest.mark.parametrize("scale", [1, 7], ids=["runs to a batch", "batches to a run"])
async def test_an_interrupted_fill_keeps_whole_runs_and_resumes(pair, small_batches, scale):
    bill = {kind: count * scale for kind, count in SMALL.items()}
    sources, fractions = [], []

    def interrupt(fraction):
        if fraction > 0.55:
            raise InterruptedError

    def source(talk, rest):
        sources.append((rest, SeededSource(talk, rest)))
        return sources[-1][1]

    await pair.job(filling(bill, 10), filling(bill, 10, progress=interrupt))
    held = summary(pair.paths[0]).items
    assert pair.runs()[0] in (5, 6)
    await pair.open().run(bill)
    first = filling(bill, 10, source=source, progress=fractions.append)
    assert await pair.job(first, filling(bill, 10)) == [None, None]
    [(asked, used)] = sources
    assert asked == {kind: 10 * count - held[kind] for kind, count in bill.items()}
    assert not any(used.left.values())
    assert fractions == sorted(fractions) and fractions[0] > 0.55 and fractions[-1] == 1
    await pair.fill(bill, 10)
    assert await pair.drain(bill) == 19


async def test_a_fill_holds_a_few_batches_at_most(pair, monkeypatch):
    monkeypatch.setattr("engine.preprocessing.store.fill.BATCH_BYTES", 1 << 19)
    tracemalloc.start()
    try:
        await pair.fill({WORDS: 10**6}, 1, source=lambda *both: SeededSource(*both, chunk=10**4))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert summary(pair.paths[0]).bytes == {WORDS: 24 * 10**6}
    assert peak < 10**7


def jittered(part, rng):
    """Delay a party at random around each piece of disk work."""

    async def in_thread(work):
        await asyncio.sleep(rng.random() * 0.01)
        result = await asyncio.to_thread(work)
        await asyncio.sleep(rng.random() * 0.01)
        return result

    def play(store, talk):
        talk.in_thread = in_thread
        return part(store, talk)

    return play


@pytest.mark.parametrize("seed", range(3))
async def test_jobs_and_fills_overlap_in_any_order_and_waste_nothing(pair, small_batches, seed):
    rng = random.Random(seed)
    await pair.fill(SMALL, 30)
    pair.open()

    async def later(part):
        await asyncio.sleep(rng.random() * 0.3)
        return await pair.job(jittered(part, rng), jittered(part, rng))

    parts = [taking(SMALL)] * 30 + [filling(SMALL, 8)] * 3 + [taking({WORDS: 9999})] * 8
    outcomes = await asyncio.gather(*map(later, parts))
    for taken in outcomes[:30]:
        pair.record(SMALL, taken)
    assert outcomes[30:33] == [[None, None]] * 3
    assert all("is short" in str(error) for errors in outcomes[33:] for error in errors)
    assert pair.runs() == [24, 24]
    assert await pair.drain(SMALL) == 24


async def test_the_second_party_may_take_jobs_in_reverse(pair):
    await pair.fill(SMALL, 4)
    turns = [asyncio.Event() for _ in range(5)]

    def in_turn(number):
        async def take(store, talk):
            await turns[number + 1].wait()
            taken = await taking(SMALL)(store, talk)
            turns[number].set()
            return taken

        return take

    jobs = []
    for number in range(4):
        jobs.append(asyncio.create_task(pair.run(SMALL, second=in_turn(number))))
        await until(lambda number=number: pair.runs()[0] == 3 - number)
    turns[4].set()
    await asyncio.gather(*jobs)
    assert on_disk(pair.paths[1]) == b""


async def test_a_small_job_is_one_commit_and_one_message_a_party(pair, monkeypatch):
    await pair.fill(EVERY, 2)
    commits, commit = [], Ledger._commit
    monkeypatch.setattr(Ledger, "_commit", lambda *both: commits.append(commit(*both)))
    told = []

    def take(store, talk):
        tell = talk.tell
        talk.tell = lambda message: (told.append(talk.me), tell(message))
        return taking(EVERY)(store, talk)

    await pair.run(EVERY, take, take)
    assert (len(commits), told) == (2, [0, 1])
    pragma = pair.stores[0]._ledger._database.execute
    names = "journal_mode", "synchronous", "fullfsync"
    assert [pragma(f"PRAGMA {name}").fetchone()[0] for name in names] == ["wal", 3, 1]  # 3 is EXTRA


@pytest.mark.parametrize("count", [5, 3000])
async def test_spent_items_are_erased_and_the_rest_are_kept(pair, count):
    await pair.fill({WORDS: count}, 3)
    before = [on_disk(path) for path in pair.paths]
    taken = await pair.run({WORDS: count})
    for path, old, half in zip(pair.paths, before, taken, strict=True):
        sample, now = words(half)[:: 1 + count // 50], on_disk(path)
        assert all(word in old and word not in now for word in sample)
    assert await pair.drain({WORDS: count}) == 2


async def test_items_that_a_failed_job_never_fetched_are_erased(pair):
    bill = {WORDS: 60_000}
    await pair.fill(bill, 1)

    async def give_up(store, talk):
        (await reserve(store, talk, bill)).close()

    assert await pair.job(give_up) == [None, None]
    await until(lambda: not any(list(path.glob("*.lot")) for path in pair.paths))
    assert pair.runs() == [0, 0]


async def test_an_allotment_that_never_arrived_is_burnt_at_both(pair):
    await pair.fill(SMALL, 3)

    async def leave(store, talk):
        await talk.hear()
        raise InterruptedError

    await pair.job(taking(SMALL), leave)
    await pair.run(SMALL)
    assert pair.runs() == [1, 1]
    assert all(stock.erased == stock.cursor for stock in pair.stores[1]._stocks.values())


async def test_a_thread_may_run_on_after_its_store_is_closed(pair, monkeypatch):
    writing, closed, write = threading.Event(), threading.Event(), MaterialFile.write

    def slow_write(*arguments):
        writing.set()
        closed.wait(20)
        write(*arguments)

    monkeypatch.setattr(MaterialFile, "write", slow_write)
    job = asyncio.create_task(pair.job(filling(SMALL, 2)))
    await until(writing.is_set)
    pair.stores[1].close()
    closed.set()
    assert [str(error) for error in await job] == ["Cannot use bob's store: it is closed."] * 2
    assert on_disk(pair.paths[1]) == b""
    await pair.open().fill(SMALL, 2)
    assert await pair.drain(SMALL) == 2


async def test_a_summary_works_beside_a_service_and_changes_nothing(pair):
    await pair.fill(SMALL, 3, "both")
    await pair.fill({WORDS: 2}, 1, "words")
    held = summary(pair.paths[1])
    assert (held.party, held.roster, held.protocol) == ("bob", ("alice", "bob"), "2pc")
    assert held.items == {WORDS: 17, GATES: 192}
    assert held.bytes == {WORDS: 17 * 24, GATES: 192 * 5 // 8}
    assert held.runs == {"both": 3, "words": 8}
    pair.close()
    before = {file: file.read_bytes() for file in pair.paths[1].iterdir()}
    assert summary(pair.paths[1]) == held
    assert {file: file.read_bytes() for file in pair.paths[1].iterdir()} == before


async def test_a_version_1_store_still_works(links, tmp_path):
    sample = Path(__file__).parents[2] / "samples" / "version-1.stores"
    pair = Pair(links, shutil.copytree(sample, tmp_path / "copy")).open()
    assert pair.runs("sample") == [2, 2]
    await pair.fill(EVERY, 1)
    assert await pair.drain(EVERY) == 3
    pair.close()
