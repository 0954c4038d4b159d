"""The two operations beneath the tables, on shares, against their meaning on plain arrays."""

import asyncio

import numpy as np
import pytest

import engine
from engine.compiler import sorting
from engine.library.functions.ordering import match
from engine.tables.steps import sort_rows


def sample(seed, entries, queries):
    rng, rows = np.random.default_rng(seed), entries + queries
    reals = rng.choice([np.nan, -2.5, 0, 1e9], rows)
    column = np.where(rng.random(entries) < 0.3, np.nan, rng.integers(-99, 99, entries) / 4)
    return (
        rng.random(rows) < 0.8,
        rng.integers(-1, 2, rows),
        reals,
        column,
        rng.random(entries) < 0.5,
    )


def matching(entries):
    return lambda present, a, b, x, y: tuple(match(present, [a, b], entries, [x, y]))


def test_the_plain_match_is_that_of_a_search():
    for seed in range(20):
        present, a, b, x, _ = given = sample(seed, 9, 12)
        found, used, repeated, (fetched, _) = matching(9)(*given)
        keys = [(a[at], str(b[at])) if present[at] else at for at in range(21)]
        last = {key: at for at, key in enumerate(keys[:9])}
        assert found.tolist() == [key in last for key in keys[9:]]
        assert used.tolist() == [key in keys[9:] for key in keys[:9]]
        assert repeated.tolist() == [k in keys[9 * (at >= 9) : at] for at, k in enumerate(keys)]
        np.testing.assert_equal(fetched, [x[last[k]] if k in last else 0 for k in keys[9:]])


@pytest.mark.parametrize("sizes", [(9, 12), (1, 1), (0, 4), (4, 0), (1, 0), (0, 1), (20, 13)])
@pytest.mark.parametrize("settings", [{}, {"ring": 128}, {"protocol": "2pc-dealer"}])
def test_shares_match_alike(sizes, settings):
    given = sample(0, *sizes)
    found = engine.simulate(matching(sizes[0]), *given, **settings).value
    np.testing.assert_equal(found, matching(sizes[0])(*given))


@pytest.mark.long
def test_so_does_torch():
    torch = pytest.importorskip("torch")
    given = sample(1, 9, 12)
    inputs = {
        n: engine.Input("alice", x.shape, x.dtype, missing=x.dtype == float)
        for n, x in zip(["present", *"abxy"], given, strict=True)
    }
    *bits, columns = engine.trace(matching(9), inputs, "bob").to_torch()(*map(torch.tensor, given))
    np.testing.assert_equal(
        [*(x.numpy() for x in bits), [x.numpy() for x in columns]], [*matching(9)(*given)]
    )


def test_columns_that_go_in_turns_match_alike(monkeypatch):
    monkeypatch.setattr(sorting, "_BITS_AT_ONCE", 1)
    given = sample(0, 9, 12)
    np.testing.assert_equal(engine.simulate(matching(9), *given).value, matching(9)(*given))


def test_keys_of_several_limbs_are_told_apart_in_each():
    keys = np.zeros((3, 8))
    keys[:, :3] = np.eye(3)
    keys[:, 4:7] = np.eye(3)[::-1]

    def function(keys):
        return match(keys[0] < 2, list(keys), 4, [np.arange(1, 5)]).columns[0]

    assert engine.simulate(function, keys).value.tolist() == [3, 2, 1, 4]


def cost(function, rows=4096, **settings):
    inputs = {"a": engine.Input("alice", rows, int), "b": engine.Input("bob", rows, int)}
    return engine.trace(function, inputs, "alice").cost(protocol="3pc", **settings).online.bytes


def test_equal_keys_share_one_sort():
    once = cost(lambda a, b: sort_rows([a + b], [a]))
    assert cost(lambda a, b: [sort_rows([a + b], [x]) for x in (a, b)]) < 1.2 * once
    assert cost(lambda a, b: [sort_rows([x + b], [a]) for x in (a, 2 * a)]) > 1.8 * once


def test_a_column_that_nobody_reads_is_not_moved():
    assert cost(lambda a, b: sort_rows([a + b], [a, b])[0]) == cost(
        lambda a, b: sort_rows([a + b], [a])
    )


def test_numpys_isin_costs_a_sort():
    assert cost(lambda a, b: np.isin(a, b), 8192) < 2.5 * cost(lambda a, b: np.isin(a, b))
    a, b = np.random.default_rng(0).integers(0, 300, (2, 2, 100)).astype(float)
    a[0, 0] = b[0, 0] = np.nan
    np.testing.assert_equal(engine.simulate(np.isin, a, b).value, np.isin(a, b))


async def test_the_traffic_is_alike_whichever_keys_repeat_or_match():
    inputs = {"a": engine.Input("alice", 40, int), "b": engine.Input("bob", 40, int)}
    plan = engine.trace(
        lambda a, b: match(np.ones(80, bool), [np.append(a, b)], 40, [a]).columns, inputs, "alice"
    )
    samples = []
    async with engine.testing.loopback(["alice", "bob", "carol"]) as parties:
        received = parties.record("carol")
        for a, b in (np.zeros(40, int), np.zeros(40, int)), (np.arange(40), -np.arange(1, 41)):
            own = {"alice": {"a": a}, "bob": {"b": b}}
            for _ in range(8):
                received.clear()
                await asyncio.gather(*(x.run(plan, own.get(me)) for me, x in parties.items()))
                samples.append(sum(frame.size for frame in received if frame.kind == "online"))
    samples = np.reshape(samples, (2, 8))
    assert np.ptp(samples.mean(1)) <= 8 * np.sqrt(samples.var(1, ddof=1).sum() / 8)
