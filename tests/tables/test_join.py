"""Joins against pandas, and what their receivers and their traffic may not show."""

import asyncio

import numpy as np
import pandas as pd
import pytest

import engine
from engine.tables import join, keyed, keyed_input
from tests.protocols.distinguishers import THRESHOLD
from tests.protocols.test_sorting import bias

NAMES = ["alice", "bob", "carol"]
KINDS = {
    "age": {"dtype": int, "range": (0, 120)},
    "cost": {"missing": True},
    "smokes": {"dtype": bool},
}


def frames(sizes, repeating=None, seed=0):
    rng = np.random.default_rng(seed)
    made = []
    for at, (size, name) in enumerate(zip(sizes, KINDS, strict=False)):
        ids = rng.choice(max(sizes) + 4, size, replace=at == repeating)
        cost = np.where(rng.random(size) < 0.2, np.nan, rng.integers(1, 999, size) / 4)
        values = {"age": rng.integers(1, 120, size), "cost": cost, "smokes": rng.random(size) < 0.5}
        made.append(pd.DataFrame({"id": [f"{n:03}" for n in ids], name: values[name]}))
    return made


def tables_of(given, repeating):
    return [keyed(f["id"], f.drop(columns="id"), at == repeating) for at, f in enumerate(given)]


def plan_of(given, repeating, owners):
    specs = [
        keyed_input(owner, len(f), {f.columns[1]: KINDS[f.columns[1]]}, at == repeating)
        for at, (f, owner) in enumerate(zip(given, owners, strict=False))
    ]
    return engine.trace(lambda tables: join(*tables), {"tables": specs}, "alice")


async def run(parties, plan, tables, owners, **options):
    def own(me):
        return {"tables": [t if o == me else None for t, o in zip(tables, owners, strict=False)]}

    return (await asyncio.gather(*(p.run(plan, own(me), **options) for me, p in parties.items())))[
        0
    ]


def assert_is_the_join(found, given, rows):
    expected = given[0]
    for other in given[1:]:
        expected = expected.merge(other, on="id")
    expected, found = expected.drop(columns="id"), pd.DataFrame(found)
    assert len(found) == rows and list(found) == [*expected, "matched"]
    assert not found[~found["matched"]].to_numpy(float).any()
    got, wanted = (
        f[list(expected)].sort_values(list(expected)).reset_index(drop=True)
        for f in (found[found["matched"]], expected)
    )
    pd.testing.assert_frame_equal(got, wanted, check_exact=True)


@pytest.mark.parametrize("count", [2, 3])
def test_plain_tables_of_any_size_join_as_in_pandas(count):
    for seed in range(60):
        rng = np.random.default_rng(seed)
        sizes, repeating = rng.integers(0, 12, count).tolist(), [None, *range(count)][seed % 3]
        given = frames(sizes, repeating, seed)
        rows = min(sizes) if repeating is None else sizes[repeating]
        assert_is_the_join(join(*tables_of(given, repeating)), given, rows)


@pytest.mark.parametrize("protocol", ["3pc", "2pc", "2pc-dealer", "clear"])
@pytest.mark.parametrize("ring", [64, 128])
async def test_secret_tables_join_as_in_pandas(protocol, ring):
    names = NAMES[:2] if protocol.startswith("2pc") else NAMES
    owners = (names * 2)[:3]
    async with engine.testing.loopback(names, protocol=protocol, ring=ring) as parties:
        for sizes, repeating in [
            ((9, 14), None),
            ((15, 6), 0),
            ((9, 8, 10), None),
            ((7, 13, 8), 1),
        ]:
            given = frames(sizes, repeating)
            plan = plan_of(given, repeating, owners)
            found = await run(parties, plan, tables_of(given, repeating), owners)
            assert found["matched"].any() and not found["matched"].all()
            assert_is_the_join(found, given, min(sizes) if repeating is None else sizes[repeating])


@pytest.mark.parametrize("sizes", [(0, 3), (3, 0), (0, 0), (1, 1)])
@pytest.mark.parametrize("repeating", [None, 1])
async def test_the_smallest_secret_tables_join(sizes, repeating):
    given = frames(sizes, repeating)
    async with engine.testing.loopback(NAMES) as parties:
        plan = plan_of(given, repeating, NAMES)
        found = await run(parties, plan, tables_of(given, repeating), NAMES)
    assert_is_the_join(found, given, min(sizes) if repeating is None else sizes[1])


@pytest.mark.parametrize("count", [2, 3])
async def test_a_key_repeated_by_hand_cannot_stand_in_for_another_table(count):
    """Bob holds "a" twice, and the last other table lacks it. That table's "b" matches."""
    bob = keyed(["a", "a", "b"], {}, repeats=True)
    bob["key"] = bob.pop("repeating_key")
    alice = keyed(["a" if count == 3 else "c", "b", "d"], {"age": [1, 2, 3]})
    tables = [alice, bob, keyed(["b", "e", "f"], {})][:count]
    specs = [keyed_input(n, 3, list(t["columns"])) for n, t in zip(NAMES, tables, strict=False)]
    plan = engine.trace(lambda tables: join(*tables), {"tables": specs}, "alice")
    async with engine.testing.loopback(NAMES) as parties:
        found = await run(parties, plan, tables, NAMES)
    assert found["age"][found["matched"]].tolist() == [2]


@pytest.mark.long
async def test_the_order_of_the_rows_tells_nothing():
    """Two matches and a row left over. Without the shuffle, they would always come in one order."""
    left, right = keyed(["a", "b", "c"], {"age": [1, 2, 3]}), keyed(["b", "a", "d"], {})
    specs = [keyed_input("alice", 3, {"age": KINDS["age"]}), keyed_input("bob", 3, [])]

    def repeatedly(tables):
        return engine.scan(lambda carry, _: (carry, join(*tables)["age"]), 0, length=120)[1]

    plan = engine.trace(repeatedly, {"tables": specs}, "alice")
    async with engine.testing.loopback(NAMES, ring=64) as parties:
        assert bias(await run(parties, plan, [left, right], NAMES)) < THRESHOLD


async def test_the_traffic_is_alike_whether_all_match_or_none():
    plan = plan_of(frames((40, 40)), None, NAMES)
    ids, samples = np.arange(40), []
    async with engine.testing.loopback(NAMES, ring=64) as parties:
        received = parties.record("carol")
        for offset in (0, 40):
            tables = [keyed(ids, {"age": ids}), keyed(ids + offset, {"cost": ids})]
            for _ in range(8):
                received.clear()
                assert (await run(parties, plan, tables, NAMES))["matched"].sum() == 40 - offset
                samples.append(sum(frame.size for frame in received if frame.kind == "online"))
    samples = np.reshape(samples, (2, 8))
    assert np.ptp(samples.mean(1)) < 8 * np.sqrt(samples.var(1, ddof=1).sum() / 8)


@pytest.mark.parametrize(
    ("left", "right", "matches"),
    [
        (["007"], ["7"], False),
        (["7"], [7], True),
        ([" ann "], ["ann"], True),
        (["Ann"], ["ann"], False),
        (["Zoe\u0301"], ["Zo\u00e9"], True),
        ({"a": ["ab"], "b": ["c"]}, {"x": ["a"], "y": ["bc"]}, False),
        ({"a": ["ab"], "b": [3]}, {"x": ["ab"], "y": ["3"]}, True),
    ],
)
def test_keys_are_text(left, right, matches):
    assert join(keyed(left, {}), keyed(right, {}))["matched"].tolist() == [matches]


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (["s3cret", "b", "s3cret "], "row 2 repeats that in row 0.*`repeats`"),
        (["s3cret", " "], "row 1 is empty"),
        (["s3cret", None], "row 1 is empty"),
        (["s3cret", np.nan], "row 1 is empty"),
        ([1.0], "row 0 is a float"),
        ("s3cret", "A key is a column"),
        ({"a": ["s3cret"], "b": []}, "differ in length"),
    ],
)
def test_the_owner_is_told_of_bad_keys_without_their_text(key, message):
    with pytest.raises(engine.InputError, match=message) as caught:
        keyed(key, {})
    assert "s3cret" not in str(caught.value)


def test_a_table_whose_keys_may_repeat_cannot_pass_for_one_whose_keys_do_not():
    given = frames((3, 3))
    with pytest.raises(engine.InputError, match="repeating_key"):
        plan_of(given, None, NAMES)(tables_of(given, 0))


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ([keyed(["a"], {})], "two or three tables"),
        ([keyed(["a"], {}, True)] * 2, "only one table's keys may repeat"),
        ([keyed(["a"], {"x": [1]})] * 2, "two columns 'x'"),
        ([keyed(["a"], {"matched": [1]}), keyed(["a"], {})], "two columns 'matched'"),
        ([{"id": [1]}] * 2, "keyed_input"),
    ],
)
def test_tables_that_cannot_be_joined_are_refused(tables, message):
    with pytest.raises(engine.TraceError, match=message):
        join(*tables)
