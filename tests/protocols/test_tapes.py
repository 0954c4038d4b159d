"""A tape sends and computes exactly what its generators do."""

import logging
from collections import Counter, defaultdict
from hashlib import sha256
from itertools import cycle
from types import SimpleNamespace

import numpy as np
import pytest

import engine
from engine.compiler import schedule, timeline
from engine.protocols.randomness import Stream, Streams
from engine.protocols.tape import Playing
from engine.runtime import calls, running, tapes
from engine.testing import loopback
from tests.protocols.running import plan_for, run
from tests.ring.paths import PATHS, use_path

ROSTERS = {"3pc": ["alice", "bob", "carol"], "2pc-dealer": ["alice", "bob"]}
ROSTERS |= {"2pc": ROSTERS["2pc-dealer"], "clear": ROSTERS["3pc"]}


def varied(x, y):
    looped, rows = engine.scan(lambda z, row: (np.maximum(z * row, x[0]), z), x[1], y)
    image = engine.nn.conv2d(x[None, None], y[None, None, :2, :2])
    whole = (3 * x + y).astype(int)
    mixed = engine.random.permutation(x + y).sum(0)
    moves = (x * y)[[2, 0, 0]].T[::-1], np.cumsum(x - y, 1), (x > y).any(0)
    return looped, rows, image, whole & 5, mixed, *moves, x @ y.T, np.exp(x) / (1 + y * y), x == y


def unrolled(x, y):
    z = x
    for turn in range(120):  # Alike, but for one constant and one index.
        z = z * y + (0.25 if turn == 70 else 0.5) * x[:: -1 if turn == 90 else 1]
    return z


def long(x, y):
    return np.where(x < y, x * y, y / (2 + x))


def arguments(shape):
    return tuple(np.random.default_rng(0).uniform(-1, 1, (2, *shape)))


def cut_finely(monkeypatch):
    for name, value in {"SLICE": 64, "STRIP_BYTES": 128, "WAVE": 4}.items():
        monkeypatch.setattr(schedule, name, value)
    monkeypatch.setattr(calls, "WAVE", 4)
    monkeypatch.setattr(timeline, "SLICE", 64)
    monkeypatch.setattr(timeline, "_SMALL", 8)


class Rig:
    """Gives every connection the same keys, and keeps all that each party sees and computes."""

    def __init__(self, monkeypatch):
        self.replayed, self.taped = Counter(), set()
        execute, repays, play = running.execute, tapes.Tapes._repays, Playing.calls
        begin, owners = tapes.Tapes.begin, {}

        def keys(common, pairs, lasting):
            (me,) = set(range(len(pairs) + 1)) - pairs.keys()

            def key(*name):
                return sha256(repr(name).encode()).digest()

            streams = Streams(key(), {peer: key(*sorted([me, peer])) for peer in pairs}, key(-1))
            streams.private = Stream(key(me))
            return streams

        async def executing(execution, registers):
            results = await execute(execution, registers)
            parts = [part.pack().tobytes() for x in results if x for part in x.parts]
            self.registers[execution.job.me] = parts
            return results

        def beginning(own, job):
            owners[own] = job.me
            begin(own, job)

        def playing(each):
            self.replayed[each.strips] += 1
            return play(each)

        monkeypatch.setattr("engine.runtime.jobs.job.Streams", keys)
        seeds = cycle([b"0" * 32, b"1" * 32])
        dealers_os = SimpleNamespace(urandom=lambda _: next(seeds))
        monkeypatch.setattr("engine.preprocessing.dealer.server.os", dealers_os)
        monkeypatch.setattr(running, "execute", executing)
        monkeypatch.setattr(Playing, "calls", playing)
        monkeypatch.setattr(tapes.Tapes, "begin", beginning)
        monkeypatch.setattr(
            tapes.Tapes,
            "_repays",
            lambda own, uses: owners[own] in self.taped and repays(own, uses),
        )

    async def run(self, function, given, protocol, taped, **settings):
        names, self.registers, self.taped = ROSTERS[protocol], {}, taped
        self.replayed.clear()
        plan = plan_for(function, names, given, None)
        async with loopback(names, protocol=protocol, **settings) as parties:
            records = [parties.record(name) for name in names]
            results, profiles = await run(parties, plan, given)
        streams = defaultdict(bytes)
        for name, record in zip(names, records, strict=True):
            for frame in record:
                streams[name, frame.peer] += frame.data * (frame.kind == "online")
        sent = {name: scope.online.bytes for name, scope in profiles[0].scopes.items()}
        assert profiles[0].online.bytes == sum(map(len, streams.values()))
        self.value = results[-1]
        return streams, self.registers, sent, profiles[0].online.rounds


@pytest.fixture
def rig(monkeypatch, caplog):
    with caplog.at_level(logging.DEBUG, "engine.tapes"):
        yield Rig(monkeypatch)
    assert not [x for x in caplog.get_records("call") if x.name == "engine.tapes"]


async def assert_alike(rig, function, given, protocol, **settings):
    expected = await rig.run(function, given, protocol, set(), **settings)
    assert not rig.replayed
    for taped in {1}, {0, 1, 2}:
        assert await rig.run(function, given, protocol, taped, **settings) == expected
        assert rig.replayed


def marked_long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@pytest.mark.parametrize(
    ("protocol", "ring"),
    [
        ("3pc", 64),
        ("2pc-dealer", 128),
        ("clear", 64),
        *(marked_long("3pc", ring) for ring in (128, 256)),
        *(marked_long("2pc-dealer", ring) for ring in (64, 256)),
    ],
)
async def test_every_kind_of_step(rig, protocol, ring, monkeypatch):
    monkeypatch.setattr(tapes, "OFTEN", 0)
    await assert_alike(rig, varied, arguments((3, 7)), protocol, ring=ring)


@pytest.mark.long
@pytest.mark.parametrize("path", PATHS[:-1])
async def test_every_path(rig, path, monkeypatch):
    monkeypatch.setattr(tapes, "OFTEN", 0)
    with use_path(path):
        await assert_alike(rig, varied, arguments((3, 7)), "3pc", ring=128)


@pytest.mark.long
async def test_the_turns_of_a_python_loop_share_tapes_in_its_first_run(rig):
    given = arguments((3,))
    await assert_alike(rig, unrolled, given, "3pc", ring=64)
    np.testing.assert_allclose(rig.value, unrolled(*given), atol=1e-3)
    assert rig.replayed[1] > 3 * 120


@pytest.mark.parametrize("protocol", ["3pc", "2pc-dealer"])
@pytest.mark.parametrize("threads", [marked_long(1), 2])
async def test_slices_strips_and_waves(rig, protocol, threads, monkeypatch):
    cut_finely(monkeypatch)
    monkeypatch.setattr(calls, "WORTH_A_THREAD", 10_000)
    given = arguments((64 * 5 + 37,))
    await assert_alike(rig, long, given, protocol, ring=64, checks=False, threads=threads)
    np.testing.assert_allclose(rig.value, long(*given), atol=1e-4)
    assert rig.replayed[4]


async def test_a_party_that_makes_material_with_its_peer_may_have_tapes_alone(rig, monkeypatch):
    monkeypatch.setattr(tapes, "OFTEN", 0)
    given = arguments((9,))
    await rig.run(long, given, "2pc", {0}, ring=64)
    np.testing.assert_allclose(rig.value, long(*given), atol=1e-4)


async def test_a_later_job_replays_under_its_own_keys():
    names, given, seen = ROSTERS["3pc"], arguments((50,)), []
    plan = plan_for(long, names, given)
    async with loopback(names, ring=64) as parties:
        record = parties.record("bob")
        for _ in range(3):
            record.clear()
            results, _ = await run(parties, plan, given, job="one name")
            np.testing.assert_allclose(results[-1], long(*given), atol=1e-4)
            data = b"".join(x.data for x in record if (x.kind, x.peer) == ("online", "alice"))
            seen.append(np.unpackbits(np.frombuffer(data, np.uint8)))
    for first, second in (0, 1), (1, 2):
        assert 0.49 < (seen[first] == seen[second]).mean() < 0.51
