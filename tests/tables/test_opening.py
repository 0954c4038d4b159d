"""What a table's receiver gets: no padding, no small group, and no fault of a row left out."""

import asyncio

import numpy as np
import pandas as pd
import pytest

import engine
from engine.compiler.compile import program_of
from engine.runtime import running
from engine.tables import group_by
from tests.tables.clinic import CLAIMS, assert_like_pandas, plan_of, tables
from tests.tables.idioms import joined
from tests.tables.test_idioms import run

SALES = pd.DataFrame(
    {
        "shop": [1, 1, 1, 2, 3, 3, 3, 4, 4, 4],
        "amount": [1, 2, 3, 900, 4, 5, 6, 70, np.nan, np.nan],
    }
)


def sales(function, min_group, outputs="alice", **shop):
    columns = {"shop": {"dtype": int, **shop}, "amount": {"missing": True}}
    table = engine.tables.Input("bob", 12, columns)
    return engine.trace(function, {"t": table}, outputs, min_group=min_group)


def totals(t):
    return t.groupby("shop").amount.sum()


SHOPS = pd.DataFrame({"shop": [1, 2, 3, 4]})
RANKED = {
    "a filter": lambda t: totals(t).loc[lambda x: x > 65],
    "members": lambda t: t[t.shop.isin(totals(t).loc[lambda x: x > 65].index)].shop,
    "an order": lambda t: totals(t).sort_values().reset_index().shop,
    "partners": lambda t: (
        pd.merge(SHOPS, totals(t).reset_index().loc[lambda x: x.amount > 65]).shop
    ),
    "the first": lambda t: totals(t).nlargest(2).reset_index().shop,
}
OPENING = RANKED | {
    "the end": lambda t: totals(t).quantile(1),
    "all": totals,
    "counts": lambda t: t.shop.value_counts(),
    "arithmetic": lambda t: totals(t).pipe(lambda x: x / x.sum()),
    "keys alone": lambda t: totals(t).reset_index().shop,
    "the largest": lambda t: totals(t).max(),
    "its label": lambda t: totals(t).idxmax(),
    "one by label": lambda t: totals(t)[2],
    "one by place": lambda t: totals(t).iloc[1],
    "merged back": lambda t: t.merge(totals(t).reset_index(), on="shop").amount_y,
    "transform": lambda t: t.groupby("shop").amount.transform("sum"),
    "stacked": lambda t: pd.concat([totals(t), totals(t) + 1]),
    "filled": lambda t: totals(t).fillna(0).clip(0).round(),
}


@pytest.mark.parametrize("shop", [{}, {"range": (1, 4)}])
@pytest.mark.parametrize("name", OPENING)
def test_opened_groups_need_min_group_and_then_no_small_one_shows(name, shop):
    with pytest.raises(engine.TraceError, match=r"(?s)test_opening.py:\d+: .*min_group"):
        sales(OPENING[name], None, **shop)
    assert_like_pandas(sales(OPENING[name], 1, **shop)(SALES), OPENING[name](SALES))
    other = SALES.assign(amount=SALES.amount.replace({900: 8 if name in RANKED else 800, 70: 60}))
    plan = sales(OPENING[name], 3, **shop)
    assert_like_pandas(plan(SALES), plan(other))


def test_a_small_group_looks_like_none():
    def function(t):
        rows = pd.merge(SHOPS, totals(t).reset_index(), how="left", indicator=True)
        return rows.fillna({"amount": 0}), rows.shop.map(totals(t))

    plan = sales(function, 3)
    for small, absent in zip(plan(SALES), plan(SALES[SALES.shop != 2]), strict=True):
        assert_like_pandas(small, absent)


def test_a_small_group_that_is_picked_is_missing_and_no_other_takes_its_place():
    found = sales(lambda t: [totals(t).idxmax(), totals(t).max(), totals(t).idxmin()], 3)(SALES)
    np.testing.assert_equal(found, [np.nan, np.nan, 1])


def test_rows_never_come_in_the_order_of_their_digests():
    def function(p, c):
        groups = c.groupby("id", as_index=False)["items"].sum()
        return groups["items"].sort_values() + groups["items"]

    nodes = program_of(plan_of(function)).graph.nodes
    assert any(node.op == "random" and "public" not in node.attrs for node in nodes)


def test_a_result_says_what_was_left_out():
    found = sales(lambda t: t.groupby("shop").amount.agg(["size", "count", "mean"]), 3)(SALES)
    assert found.fillna(-1).to_dict("list") == {
        "size": [3] * 3,
        "count": [3, 3, 1],
        "mean": [2, 5, -1],
    }
    assert found.index.tolist() == [1, 3, 4]
    assert "fewer than 3 rows were left out" in found.attrs["note"]
    assert not sales(lambda t: t.amount.head(), 3)(SALES).attrs


def test_small_groups_take_no_place_among_the_largest_unless_those_are_only_summed():
    assert sales(lambda t: totals(t).nlargest(2), 3)(SALES).index.tolist() == [3, 1]
    assert sales(lambda t: totals(t).nlargest(2).sum(), 3)(SALES) == 970


@pytest.mark.parametrize("min_group", [None, 3])
def test_groups_that_are_not_opened_all_count(min_group):
    def function(t):
        return {
            "sum": totals(t).sum(),
            "median": totals(t).median(),
            "most": t.groupby("shop").size().max(),
        }

    assert_like_pandas(sales(function, min_group)(SALES), function(SALES))


def test_groups_that_stay_shared_need_it_too():
    with pytest.raises(engine.TraceError, match="min_group"):
        sales(totals, None, engine.SHARED)


def test_min_group_stands_in_for_the_min_size_of_a_group_by_that_is_opened():
    def function(key):
        inner = group_by(key)
        return {"opened": group_by(key)["count"], "groups": (inner["count"] > 0).sum()}

    plan = engine.trace(function, {"key": engine.Input("bob", 10, int)}, "alice", min_group=3)
    found = plan(SALES.shop.to_numpy())
    assert found["opened"].tolist() == [3, 3, 3] and found["groups"] == 4


async def test_tables_with_equal_results_open_equal_arrays(monkeypatch):
    """They differ in their number of rows, in rows that are filtered out or have no partner, in
    small groups, and in what lies beneath a missing cell."""
    monkeypatch.setattr(running, "with_tables_unpacked", lambda program, result: result)

    def function(p, c):
        t = joined(p, c)
        t = t[t["items"] > 0]
        rows = t[t.age == 50].assign(hidden=t["items"].where(t.cost < 0), share=t.cost / t["items"])
        return rows[["age", "share", "hidden"]], t.groupby("age").cost.agg(["sum", "min"])

    p, c = tables()
    p, c = p.head(4).assign(id=list("abcd")), c.head(8)
    first = (
        p.assign(age=[50, 60, 70, 80]),
        c.assign(
            id=list("aabacxxd"), items=[1, 2, 1, 0, 1, 1, 1, 0], cost=[2.0, 8, 5, 6, 7, 8, 9, 1]
        ),
    )
    second = (
        p.assign(age=[33, 50, 44, 50])[::-1],
        c.head(4).assign(id=list("abzb"), items=[3, 1, 1, 2], cost=[77.0, 2, 3, 8]),
    )
    found = [await run(plan_of(function, min_group=2), given) for given in (first, second)]
    assert found[0][1].parts["columns"]["sum"][:2].tolist() == [10, 0]
    np.testing.assert_equal(*([x.parts for x in each] for each in found))


@pytest.mark.parametrize("protocol", ["3pc", "clear"])
@pytest.mark.parametrize(("validate", "side"), [("1:m", 0), ("1:1", 1), ("m:1", 1)])
async def test_keys_that_repeat_against_validate_are_an_error(protocol, validate, side):
    plan = plan_of(lambda p, c: p.merge(c, on="id", validate=validate).cost.sum())
    given = [x.drop_duplicates("id") for x in tables()]
    assert await run(plan, given, protocol=protocol) == pytest.approx(plan(*given))
    given[side] = pd.concat([given[side], given[side].tail(1)])
    with pytest.raises(engine.RangeError, match="validate"):
        plan(*given)
    with pytest.raises(engine.RangeError, match="validate"):
        await run(plan, given, protocol=protocol)


@pytest.mark.parametrize("function", [lambda x: 1 / (x - 1e20), lambda x: x * x, lambda x: x**3])
def test_a_fault_counts_only_if_its_row_does(function):
    t = pd.DataFrame({"x": [2.0, 3, 1e20], "k": [1, 1, 2]})

    def total(t):
        return function(t.x).sum()

    assert engine.simulate(lambda t: total(t[t.x < 9]), t).value == pytest.approx(total(t[t.x < 9]))
    with pytest.raises(engine.RangeError):
        engine.simulate(total, t)


async def test_a_table_that_stays_shared_is_merged_by_a_later_job():
    columns = {name: CLAIMS[name] for name in ("id", "cost", "kind")}
    keep = plan_of(lambda p, c: c[c["items"] > 0][list(columns)], engine.SHARED)

    def later(ids, kept):
        return kept[kept.id.isin(ids.id)].groupby("kind").cost.sum()

    inputs = {"ids": engine.tables.Input("carol", 20, {"id": {"dtype": "text"}})}
    inputs["kept"] = engine.tables.Input(engine.SHARED, 35, columns)
    plan, (p, c) = engine.trace(later, inputs, "alice", min_group=1), tables()
    async with engine.testing.loopback(["alice", "bob", "carol"]) as parties:
        own = {"alice": {"p": p}, "bob": {"c": c}}
        kept = await asyncio.gather(*(x.run(keep, own.get(me)) for me, x in parties.items()))
        given = [{"kept": part} for part in kept]
        given[2]["ids"] = p
        found, *_ = await asyncio.gather(
            *(x.run(plan, y) for x, y in zip(parties.values(), given, strict=True))
        )
    assert_like_pandas(found, later(p, c[c["items"] > 0]))
