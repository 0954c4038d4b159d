"""What each party sees of a whole plan. tests/protocols does the same for each primitive."""

from collections import defaultdict
from itertools import pairwise

import numpy as np
import pytest

import engine
from engine.compiler.schedule import SLICE
from engine.graph.hashing import salt_shape
from engine.graph.tracer import emit
from engine.ring import blocks
from engine.ring.planes import BitPlanes
from tests.protocols.distinguishers import THRESHOLD, relation_score
from tests.protocols.privacy.watching import Cluster, loops, plan_of, planes_of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


async def test_sizes_and_order_show_neither_values_nor_marks(cluster):
    nested = loops(lambda z, y: np.maximum(z * y, y))
    plan = plan_of(lambda x, y: (nested(x[:3], y[:3]), x < y), SLICE + 8, "bob")
    traces, results = [], []
    await cluster.run(plan, *np.ones((2, SLICE + 8)))  # A plan's first job has a blinded topic.
    for x, y in [(0.0, 0.0), (np.nan, -1.5), (1e6, 1e6)]:
        results.append((await cluster.run(plan, np.full(SLICE + 8, x), np.full(SLICE + 8, y)))[1])
        traces.append((cluster.sizes, cluster.control))
    assert not results[0][0].any() and np.isnan(results[1][0]).all()
    assert isinstance(results[2], engine.RangeError)
    assert len(cluster.sizes) == len(cluster.names) and cluster.control
    assert traces[0] == traces[1] == traces[2]


async def test_the_traffic_of_a_sort_is_alike_for_ties_marks_and_any_order(cluster):
    """Quicksort on equal or ordered keys would take far longer than on shuffled ones."""
    plan = plan_of(lambda x, y: np.sort(x + y), 24, engine.SHARED, range=(0, 24))
    samples = []
    for x in [np.random.default_rng(0).permutation(24), np.arange(24), np.tile([0, np.nan], 12)]:
        samples.append([])
        for _ in range(5):
            await cluster.run(plan, x, np.zeros(24))
            samples[-1].append([cluster.received(1)])
    samples = np.array(samples, float)
    spread = np.sqrt(samples.var(axis=1, ddof=1).mean(axis=0) * 2 / 5)
    assert (np.ptp(samples.mean(axis=1), axis=0) <= 12 * spread).all()


async def test_a_view_tells_secrets_apart_only_at_their_receiver(cluster):
    """The view is all messages, masks and material. Half of the elements have each secret."""
    count, everyone = 4096, range(len(cluster.names))

    def function(x, y):
        return loops(lambda z, y: np.where(y > 0, -z, y))(x, y) * y, x < y

    async def scores(outputs, x, y):
        await cluster.run(plan_of(function, count, outputs, range=(-1, 1)), x, y)
        return lambda me: relation_score(planes_of(cluster.views[me], count))

    fixed = np.full(count, 0.5)
    varied = np.concatenate([np.full(count // 2, 0.75), np.tile([-0.25, np.nan], count // 4)])
    score = await scores("alice", varied, fixed)
    assert all(score(me) < THRESHOLD for me in everyone[1:])
    score = await scores("bob", fixed, varied)
    assert score(0) < THRESHOLD
    score = await scores(["alice", "bob"], fixed, varied)
    assert score(0) > THRESHOLD


async def test_a_party_without_an_output_is_sent_no_part_of_one(cluster):
    """It is sent less than a receiver by just the missing share of the value and of its mark."""
    x = np.linspace(0, 1, 64)

    async def received(outputs):
        await cluster.run(plan_of(lambda x, y: x * y, 64, outputs, range=(0, 1)), x, x)
        return np.array([cluster.received(me) for me in range(len(cluster.names))])

    by_all = await received(cluster.names)
    for receiver in cluster.names:
        withheld = [(64 * 8 + 64 // 8) * (name != receiver) for name in cluster.names]
        assert list(by_all - await received(receiver)) == withheld


async def test_no_tweak_is_used_twice_by_jobs_of_one_name(monkeypatch):
    hash_blocks, spans = blocks.hash_blocks, defaultdict(list)

    def noting(key, index, cots, offsets, nbytes):
        spans[bytes(key), len(offsets)].append((index, index + len(cots)))  # Each end hashes once.
        return hash_blocks(key, index, cots, offsets, nbytes)

    monkeypatch.setattr(blocks, "hash_blocks", noting)
    plan = plan_of(loops(lambda z, y: np.sort(z * y)), 4, "bob", range=(-1, 1))
    async with engine.testing.loopback(["alice", "bob"], protocol="2pc", ring=64) as parties:
        for _ in range(2):
            await Cluster(parties, monkeypatch).run(plan, np.ones(4), np.ones(4))
    assert spans
    for used in map(sorted, spans.values()):
        assert all(before[1] <= after[0] for before, after in pairwise(used))


async def test_shortening_shared_keys_shows_nothing_of_them(cluster):
    """Half of the rows have each key. No party but their owner can tell which."""
    count = 4096

    def function(x, y):
        salt = emit("random", shape=salt_shape(1), bits=32, public=True)
        return emit("hash", (x + y)[:, None], salt)

    x, y = (engine.Input(name, count, int, (0, 2**47)) for name in ("alice", "bob"))
    plan = engine.trace(function, {"x": x, "y": y}, "alice")
    await cluster.run(plan, np.repeat([0, 2**47 - 1], count // 2), np.full(count, 5))
    for me in range(1, len(cluster.names)):
        # The salt is the same for all rows. The rest has an entry for each of a row's six pieces.
        view = [value for value in cluster.views[me] if value.layout.nbytes >= count // 8]
        pieces = [x for x in view if isinstance(x, BitPlanes) or x.shape[0] == 6 * count]
        assert len(pieces) > 20 and relation_score(planes_of(pieces, 6 * count)) < THRESHOLD
