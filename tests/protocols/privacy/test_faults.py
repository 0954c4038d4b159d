"""What each party sees of a plan with checks. Its view here includes all that it has computed,
since a curious party need not throw a faulty output away as the runtime does."""

from math import prod

import numpy as np
import pytest

import engine
from engine.compiler import outputs
from engine.compiler.builder import Builder
from engine.compiler.schedule import SLICE
from engine.ring.array import RingArray
from engine.ring.planes import BitPlanes
from tests.protocols.distinguishers import THRESHOLD, modular_score, relation_score
from tests.protocols.privacy.watching import loops, plan_of, planes_of

pytestmark = pytest.mark.parametrize(
    "cluster", ["3pc", "2pc-dealer", pytest.param("2pc", marks=pytest.mark.long)], indirect=True
)
COUNT = 8192
ODD, HUGE = 1 + 2.0**-18, 2.0**25
"""Their encodings differ in the lowest bit, and only the second overflows times `FACTOR`."""
FACTOR = np.full(COUNT, 1024.0)
CHECKED = {
    "product": lambda x, y: x * y + x,
    "product of shares": lambda x, y: (x + y) * (y + 2 - x + x) + x,
    "matrix product": lambda x, y: (x[:, None] @ y[:1, None])[:, 0] + x,
    "loop": lambda x, y: loops(lambda z, y: z * y)(x, y / 256) + x,
}


def halves(first, second):
    return np.repeat([first, second], COUNT // 2)


def whole_view(cluster, me):
    return cluster.views[me] + cluster.computed[me]


def score(cluster, me):
    """How well this party tells the first half of the elements from the second."""

    def is_by_element(x):
        length = x.count if isinstance(x, BitPlanes) else x.shape[0] if x.shape else 0
        return length > 0 and length % COUNT == 0

    return relation_score(planes_of(filter(is_by_element, whole_view(cluster, me)), COUNT))


def faulty(results):
    return [me for me, result in enumerate(results) if isinstance(result, engine.RangeError)]


@pytest.mark.parametrize("name", CHECKED)
async def test_a_faulty_run_shows_neither_values_nor_which_element_failed(cluster, name):
    """All parties receive. The second sample has one faulty element, and good ones that differ."""
    plan, others = plan_of(CHECKED[name], COUNT, cluster.names), range(1, len(cluster.names))
    for x in halves(ODD, HUGE), np.append(halves(ODD, 2.0)[:-1], HUGE):
        assert faulty(await cluster.run(plan, x, FACTOR)) == [0, *others]
        assert all(score(cluster, me) < THRESHOLD for me in others)
    assert not faulty(await cluster.run(plan, halves(ODD, 2.0), FACTOR))
    assert all(score(cluster, me) > THRESHOLD for me in others)


async def test_nor_does_it_show_which_elements_were_marked_or_missing(cluster):
    x, y = (engine.Input(name, COUNT, int) for name in ("alice", "bob"))
    plan = engine.trace(lambda x, y: x + y, {"x": x, "y": y}, "bob")
    assert faulty(await cluster.run(plan, halves(0, 2**62 - 1), np.full(COUNT, 2**61))) == [1]
    assert score(cluster, 1) < THRESHOLD
    plan = plan_of(CHECKED["product"], COUNT, "bob")
    assert faulty(await cluster.run(plan, halves(np.nan, HUGE), FACTOR)) == [1]
    assert score(cluster, 1) < THRESHOLD


async def test_another_partys_good_output_lifts_no_veil(cluster):
    """Both get the first output. Only bob gets the second, which is faulty."""
    receivers = {"good": ["alice", "bob"], "bad": "bob"}
    plan = plan_of(lambda x, y: {"good": x * (y / 1024), "bad": x * y}, COUNT, receivers)
    assert faulty(await cluster.run(plan, halves(ODD, 2.0**20), FACTOR)) == [1]
    assert score(cluster, 1) < THRESHOLD


@pytest.mark.parametrize("name", CHECKED)
async def test_checks_show_nothing_to_a_party_without_an_output(cluster, name):
    plan = plan_of(CHECKED[name], COUNT, "alice")
    for second, failing in (2.0, []), (HUGE, [0]):
        assert faulty(await cluster.run(plan, halves(ODD, second), FACTOR)) == failing
        assert all(score(cluster, me) < THRESHOLD for me in range(1, len(cluster.names)))


def no_stream(patch):
    patch.setattr(outputs, "expand", lambda key, use, layout: layout.zeros())


def key_of_zeros(patch):
    uniform = Builder.uniform
    patch.setattr(Builder, "uniform", lambda *arguments: uniform(*arguments) * 0)


def key_always_released(patch):
    select = Builder.select
    patch.setattr(Builder, "select", lambda b, bit, x: x if x.shape == (2,) else select(b, bit, x))


@pytest.mark.parametrize("spoil", [no_stream, key_of_zeros, key_always_released])
async def test_a_spoiled_veil_is_caught(cluster, monkeypatch, spoil):
    spoil(monkeypatch)
    plan = plan_of(CHECKED["product"], COUNT, "bob")
    assert faulty(await cluster.run(plan, halves(ODD, HUGE), FACTOR)) == [1]
    assert score(cluster, 1) > THRESHOLD


async def test_no_part_of_a_veil_is_used_twice(cluster, monkeypatch):
    """Not by two slices, two outputs, a value and its NaN marks, two receivers or two runs."""
    expand, streams = outputs.expand, {}

    def noting(key, use, layout):
        streams[key.pack().tobytes(), use] = stream = expand(key, use, layout)
        return stream

    monkeypatch.setattr(outputs, "expand", noting)
    size, both = SLICE + 64, ["alice", "bob"]
    receivers = {"a": both, "b": both, "c": "bob"}
    plan = plan_of(lambda x, y: {"a": x * y, "b": x * y + 1, "c": x * y + 2}, size, receivers)
    for _ in range(2):
        assert not faulty(await cluster.run(plan, np.ones(size), np.ones(size)))
    # In each run, alice's key veils two outputs and bob's three, each with its marks.
    assert len(streams) == 2 * (2 + 3) * 2 * len(cluster.names)
    words = np.concatenate([stream.pack().view(np.uint64) for stream in streams.values()])
    assert (np.diff(np.sort(words)) != 0).all()


@pytest.mark.long
async def test_only_a_receiver_can_tell_a_faulty_run_from_a_good_one(cluster):
    """Here a run is one sample. No bit of a view leans either way, and its lone bits, among which
    are the shares of the verdict, have no relation that holds for one kind of run alone."""
    runs, plan = 112, plan_of(np.multiply, (), "alice")
    bits, lone_bits = ([[] for _ in cluster.names] for _ in range(2))
    for x in [ODD] * runs + [HUGE] * runs:
        assert faulty(await cluster.run(plan, x, 1024.0)) == [0] * (x == HUGE)
        for me in range(len(cluster.names)):
            view = whole_view(cluster, me)
            bits[me].append(np.unpackbits(np.concatenate([value.pack() for value in view])))
            lone = [v for v in view if isinstance(v, RingArray) and prod(v.shape) * v.width == 1]
            lone_bits[me].append([int(value.pack()[0]) for value in lone])

    def leaning(me):
        good, bad = np.reshape(bits[me], (2, runs, -1)).mean(axis=1)
        mean = (good + bad) / 2
        return (abs(good - bad) / np.sqrt(2 * mean * (1 - mean) / runs + 1e-12)).max()

    def related(me):
        return modular_score(np.unique(np.transpose(lone_bits[me]), axis=0).tolist(), 2)

    assert leaning(0) > THRESHOLD and related(0) > THRESHOLD
    for me in range(1, len(cluster.names)):
        assert leaning(me) < THRESHOLD + 1 and related(me) < THRESHOLD
