"""No mask is drawn twice, no material is used twice, and each key is known to its holders alone."""

from collections import Counter, defaultdict
from itertools import combinations

import numpy as np
import pytest

import engine
from engine.compiler.schedule import SLICE
from engine.protocols.primitive import Context
from engine.protocols.randomness import Stream, Streams
from engine.ring.array import RingLayout
from engine.testing import loopback
from tests.protocols.running import plan_for, run
from tests.protocols.table import TABLE, every_hiding_phase
from tests.runtime.untaped import untape

BLOCK = RingLayout(128, (1,))
KEY = bytes(range(32))


def probe(stream, address=(), name="probe"):
    """A fingerprint of the stream's key."""
    return bytes(stream.draw(address, name, BLOCK).pack())


def test_each_address_and_name_has_a_stream_of_its_own():
    addresses = [(), (0,), (0, 0), (1, 23), (12, 3), (123,), (1, 2, 3), (23, 1)]
    places = [(address, name) for address in addresses for name in ("", "a", "3", "3)", "a 1")]
    draws = [probe(Stream(KEY), *place) for place in places]
    assert len(set(draws)) == len(places)
    assert draws == [probe(Stream(KEY), *place) for place in places]


def test_the_private_stream_does_not_follow_from_the_shared_keys():
    first, second = (Streams(KEY, {1: KEY[::-1]}, KEY) for _ in range(2))
    assert probe(first.common) == probe(second.common)
    assert probe(first.pairs[1]) == probe(second.pairs[1])
    assert probe(first.private) != probe(second.private)


@pytest.mark.parametrize(("kind", "peer"), [("private", ()), ("common", ()), ("pair", (1,))])
def test_an_execution_refuses_to_draw_a_name_twice(kind, peer):
    draw = getattr(Context(0, 1, 128, Streams(KEY, {1: KEY[::-1]}, KEY), (0, 0)), kind)
    draw(*peer, "mask", BLOCK)
    with pytest.raises(RuntimeError, match="'mask' was drawn twice"):
        draw(*peer, "mask", RingLayout(8, (3,)))


class Logged:
    def __init__(self, stream, log):
        self._stream, self._log = stream, log
        self.key = probe(stream)

    def draw(self, address, name, layout):
        self._log.append((self.key, address, name))
        return self._stream.draw(address, name, layout)


with_and_without_checks = pytest.mark.parametrize(
    "checks", [False, pytest.param(True, marks=pytest.mark.long)]
)


def nested_scans(x, y):
    def inner(carry, _):
        return np.maximum(carry * y, x), None

    def outer(carry, _):
        carry, _ = engine.scan(inner, carry, length=2)
        carry, _ = engine.scan(inner, carry * y, length=2)
        return carry, None

    return engine.scan(outer, x * y, length=2)[0]


@every_hiding_phase
@with_and_without_checks
@pytest.mark.long
async def test_nothing_is_drawn_twice_in_loops_slices_or_jobs_of_one_name(
    entry, checks, monkeypatch
):
    everyone, jobs = set(range(entry.parties)), 2
    draws, holders, meant_for = defaultdict(list), defaultdict(list), {}

    def logged_streams(common, pairs, lasting):
        (me,) = everyone - pairs.keys()

        def logged(stream, parties):
            stream = Logged(stream, draws[me])
            holders[stream.key].append(me)
            meant_for[stream.key] = tuple(sorted(parties))
            return stream

        streams = Streams(common, pairs, lasting)
        streams.private = logged(streams.private, [me])
        streams.common = logged(streams.common, everyone)
        streams.pairs = {peer: logged(stream, [me, peer]) for peer, stream in streams.pairs.items()}
        return streams

    untape(monkeypatch)
    monkeypatch.setattr("engine.runtime.jobs.job.Streams", logged_streams)
    arguments = tuple(np.random.default_rng(0).uniform(-1, 1, (2, 2 * SLICE + 1)))
    plan = plan_for(nested_scans, entry.names, arguments, None if checks else (-1, 1))
    async with loopback(entry.names, protocol=entry.name, ring=64, checks=checks) as parties:
        for _ in range(jobs):
            results, _ = await run(parties, plan, arguments, job="same name")
            np.testing.assert_allclose(results[-1], nested_scans(*arguments), atol=1e-4)

    for me in everyone:
        assert len(set(draws[me])) == len(draws[me])
    # The last slice of the last turn of an inner loop, in the last turn of the outer one.
    assert any(address[1::2] == (1, 1, 2 * SLICE) for _, address, _ in draws[0])
    assert {key: tuple(sorted(found)) for key, found in holders.items()} == meant_for
    groups = [*combinations(everyone, 1), *combinations(everyone, 2), tuple(everyone)]
    assert Counter(meant_for.values()) == Counter(groups * jobs)


@pytest.mark.parametrize("entry", [e for e in TABLE if e.parties == 2], ids=lambda e: e.name)
@with_and_without_checks
@pytest.mark.long
async def test_no_material_repeats_in_loops_slices_jobs_or_parties(entry, checks, monkeypatch):
    """Every 16 bytes of every array are looked at, so that a partial overlap shows too."""
    take, blocks, taken = Context.take, [], [Counter(), Counter()]
    child, children = Context.child, set()

    def logged_child(*arguments):
        children.add(ctx := child(*arguments))
        return ctx

    def logged_take(ctx, kind, count):
        material = take(ctx, kind, count)
        if ctx in children:  # Its parent has taken this for it.
            return material
        taken[ctx.me][kind] += count
        # The array that follows from the others may repeat them: a chooser's pad is the sender's.
        for array in material[: -1 if ctx.me == kind.completed_by else None]:
            packed = bytes(array.pack())
            blocks.append(np.frombuffer(packed, np.uint64, len(packed) // 16 * 2).reshape(-1, 2))
        return material

    def two_turns(x, y):
        return engine.scan(lambda z, _: (np.maximum(z * y, x), None), x * y, length=2)[0]

    untape(monkeypatch)
    monkeypatch.setattr(Context, "take", logged_take)
    monkeypatch.setattr(Context, "child", logged_child)
    arguments = tuple(np.random.default_rng(0).uniform(-1, 1, (2, SLICE + 1)))
    plan, bill = plan_for(two_turns, entry.names, arguments, None if checks else (-1, 1)), Counter()
    async with loopback(entry.names, protocol=entry.name, ring=64, checks=checks) as parties:
        for _ in range(2):
            results, profiles = await run(parties, plan, arguments, job="same name")
            np.testing.assert_allclose(results[-1], two_turns(*arguments), atol=1e-4)
            bill.update(profiles[0].bill)

    assert bill
    assert taken == [bill, bill]
    low, high = np.concatenate(blocks).T
    digests = np.sort(low + high * np.uint64(0x9E3779B97F4A7C15))
    assert (digests[1:] != digests[:-1]).all()
