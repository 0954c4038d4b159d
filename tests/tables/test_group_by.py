"""Grouped statistics against pandas, and what padding and withheld groups may not show."""

import numpy as np
import pandas as pd
import pytest

import engine
from engine.tables import group_by

KINDS = ("count", "sum", "mean", "min", "max")


def sample(rows, seed=0):
    rng = np.random.default_rng(seed)
    cost = np.where(rng.random(rows) < 0.3, np.nan, rng.integers(-400, 400, rows) / 8)
    return {
        "region": rng.integers(-2, 4, rows),
        "smokes": rng.random(rows) < 0.5,
        "cost": cost,
        "visits": rng.integers(-9, 9, rows),
        "keep": rng.random(rows) < 0.8,
    }


def report(keys, **options):
    def function(table):
        wanted = {f"{c} {kind}": (table[c], kind) for c in ("cost", "visits") for kind in KINDS}
        return group_by({key: table[key] for key in keys}, wanted, table["keep"], **options)

    return function


def expected(table, keys, min_size=1):
    frame = pd.DataFrame(table)
    groups = frame[frame["keep"]].groupby(keys, dropna=False)
    result = pd.DataFrame({"count": groups.size()})
    for column in ("cost", "visits"):
        for kind in KINDS:
            values = groups[column].agg(kind)
            if kind != "count" and min_size > 1:
                values = values.where(groups[column].count() >= min_size)
            result[f"{column} {kind}"] = values
    return result[result["count"] >= min_size].reset_index()


def assert_groups(found, wanted, public=(), tolerance=1e-12):
    found = pd.DataFrame(found)
    shown = found["count"] > 0
    assert list(found) == list(wanted)
    assert not found[~shown].drop(columns=list(public)).to_numpy(float).any()
    assert public or shown.is_monotonic_decreasing
    np.testing.assert_allclose(found[shown].to_numpy(float), wanted.to_numpy(float), atol=tolerance)


@pytest.mark.parametrize("keys", [["region"], ["smokes", "region"], ["cost"]])
def test_plain_tables_of_any_size_group_as_in_pandas(keys):
    for rows in range(1, 24):
        table, min_size = sample(rows, rows), 1 + rows % 3
        found = report(keys, min_size=min_size)(table)
        assert len(found["count"]) == rows // min_size
        assert_groups(found, expected(table, keys, min_size))


@pytest.mark.parametrize("protocol", ["3pc", "2pc", "2pc-dealer"])
def test_secret_keys_group_as_in_pandas(protocol):
    table, keys = sample(21), ["smokes", "region"]
    run = engine.simulate(report(keys, min_size=2), table, protocol=protocol)
    assert_groups(run.value, expected(table, keys, 2), tolerance=1e-7)


def test_missing_keys_are_a_group_of_their_own():
    found = engine.simulate(group_by, np.array([np.nan, 2.5, np.nan, -1, 2.5, np.nan])).value
    np.testing.assert_array_equal(found["key"], [-1, 2.5, np.nan, 0, 0, 0])
    assert found["count"].tolist() == [1, 2, 3, 0, 0, 0]


@pytest.mark.parametrize("ring", [64, 128])
def test_public_categories_group_as_in_pandas(ring):
    table, keys = sample(40), ["smokes", "region"]
    categories = {"region": range(-2, 5), "smokes": [False, True]}
    function = report(keys, categories=categories, min_size=3)
    found = engine.simulate(function, table, ring=ring).value
    assert found["region"].tolist() == [*range(-2, 5)] * 2
    assert_groups(found, expected(table, keys, 3), keys, tolerance=1e-4)
    assert_groups(function(table), expected(table, keys, 3), keys)


@pytest.mark.parametrize("categories", [None, [1, 2, 3]])
def test_tables_with_equal_results_open_equal_arrays(categories):
    """They differ in order, within groups, in withheld groups, and in rows that take no part.
    Even a NaN or a fault there must not show."""

    def function(key, x, keep):
        wanted = {kind: (np.where(x < 0, x // 0, x * x), kind) for kind in ("sum", "min", "max")}
        return group_by(key, wanted, keep, categories, min_size=3)

    tables = [
        ([1, 1, 1, 1, 2, 2, 9], [0, 3, 4, 6, 1, 2, 3], [1, 1, 1, 1, 1, 1, 0]),
        ([3, 1, 1, 1, 1, 1, 2], [-1, 6, 5, -1, 0, 0, np.nan], [1, 1, 1, 0, 1, 1, 1]),
    ]
    first, second = (
        engine.simulate(function, np.array(k), np.array(x, float), np.array(m, bool), ring=64).value
        for k, x, m in tables
    )
    assert first["sum"][0] == 61
    np.testing.assert_equal(first, second)


@pytest.mark.parametrize("categories", [None, [1, 4]])
def test_a_faulty_key_is_an_error_only_in_a_row_that_takes_part(categories):
    def counts(keep):
        def function(key, keep):
            return group_by(4 // key, where=keep, categories=categories)["count"]

        return engine.simulate(function, np.array([4, 4, 0]), np.array(keep), ring=64).value

    assert counts([True, True, False])[:2].tolist() == [2, 0]
    with pytest.raises(engine.RangeError):
        counts([True, True, True])


def test_a_product_must_be_blanked_before_it_overflows():
    def total(x, keep, blanked):
        squares = np.square(np.where(keep, x, 0) if blanked else x)
        return group_by(x * 0, {"total": (squares, "sum")}, keep, [0])["total"]

    x, keep = np.array([3, 4, 2**40]), np.array([True, True, False])
    assert engine.simulate(lambda *a: total(*a, True), x, keep, ring=64).value == [25]
    with pytest.raises(engine.RangeError):
        engine.simulate(lambda *a: total(*a, False), x, keep, ring=64)


def test_an_overflow_in_a_shown_group_is_an_error():
    with pytest.raises(engine.RangeError):
        engine.simulate(
            lambda key, x: group_by(key, {"total": (x, "sum")}), np.ones(3), np.full(3, 2**61)
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"statistics": {"m": ([1, 2], "meen")}}, "Did you mean 'mean'"),
        ({"statistics": {"count": ([1, 2], "sum")}}, "already has a column 'count'"),
        ({"statistics": {"m": [1, 2]}}, "a column and a statistic"),
        ({"statistics": {"m": ([1, 2, 3], "sum")}}, "one length"),
        ({"where": [1, 0]}, "booleans"),
        ({"min_size": 0}, "min_size"),
        ({"categories": [1, 1]}, "must all differ"),
        ({"categories": ["north"]}, "expected reals"),
        ({"categories": {"other": [1]}}, "a list for each"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(engine.TraceError, match=message):
        group_by([1, 2], **options)
