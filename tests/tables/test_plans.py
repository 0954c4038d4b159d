"""Tables in a plan: what they cost, how they are saved, and how mistakes are named."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import engine
from engine.compiler.compile import program_of
from tests.tables.clinic import assert_like_pandas, plan_of, tables
from tests.tables.idioms import joined, study

SAMPLE = Path(__file__).parent.parent / "samples/version-4.plan"
SITE = {"age": {"dtype": int}, "weight": {"missing": True}, "arm": {"categories": ["a", "b"]}}


def sent(function, rows):
    return plan_of(function, "carol", rows=(rows, rows)).cost().online.bytes


def pooled(north, south):
    t = engine.tables.concat([north, south])
    t = t[t.age > 40].assign(ratio=lambda t: t.weight * t.age)
    return t.groupby(["arm", t.arm.map({"a": 1, "b": 2}).rename("code")]).ratio.agg(["mean", "max"])


def sites(rows):
    inputs = {name: engine.tables.Input(name, rows, SITE) for name in ("north", "south")}
    return engine.trace(
        lambda north, south: pooled(north, south)[["mean"]], inputs, "north", min_group=1
    )


def test_one_owners_work_sends_nothing_for_each_row():
    def function(p, c):
        latest = c[c.cost > 5].sort_values("day").drop_duplicates("id")
        return latest.groupby("kind").cost.median(), p.weight.std()

    assert sent(function, 3000) < 1.2 * sent(function, 300) < 20_000


def test_nor_does_it_once_the_rows_are_stacked():
    assert sites(3000).cost().online.bytes < 1.2 * sites(300).cost().online.bytes


def test_sites_pool_by_name_whatever_the_order_of_their_columns():
    north = pd.DataFrame({"age": [50, 30, 70], "weight": [80.5, 60, np.nan], "arm": list("aab")})
    south = pd.DataFrame({"arm": list("ba"), "other": 0, "weight": [90.0, 70], "age": [41, 66]})
    found = sites(4)(north, south)["mean"].tolist()
    assert found == pytest.approx(pooled(north, south)["mean"].tolist())


def test_the_statistics_of_one_grouping_share_its_sort():
    def function(*names):
        return lambda p, c: [getattr(joined(p, c).groupby("number").cost, x)().sum() for x in names]

    merge = sent(lambda p, c: joined(p, c).number.sum(), 2000)
    one, both = (sent(function(*x), 2000) - merge for x in (["count"], ["count", "sum"]))
    assert both < 1.4 * one


def test_isin_costs_a_sort_and_not_a_product():
    def function(p, c):
        return p.id.isin(c.id).sum()

    assert sent(function, 8000) < 5 * sent(function, 2000)


def test_the_schema_is_part_of_the_digest_and_of_the_description():
    def plan(*categories):
        table = engine.tables.Input("alice", 5, {"arm": {"categories": categories}})
        return engine.trace(lambda t: t.arm.count(), {"t": table}, "bob")

    assert plan("a", "b").digest == plan("a", "b").digest != plan("b", "a").digest
    assert "categories ['b', 'a']" in str(plan("b", "a"))


def test_a_saved_plan_gives_the_same_table(tmp_path):
    plan = plan_of(study, min_group=2)
    plan.save(tmp_path / "study.plan")
    assert engine.Plan.load(tmp_path / "study.plan").digest == plan.digest
    sizes = study(*tables())["n"]
    for file in tmp_path / "study.plan", SAMPLE:
        found = engine.Plan.load(file)(*tables())
        assert_like_pandas(found["n"], sizes[sizes >= 2])
        assert len(found) and found.attrs["min_group"] == 2


@pytest.mark.parametrize("change", [('"real"', '"text"'), ('"mean"', '"most"'), ("[[[", "[[")])
def test_a_file_whose_schema_does_not_fit_is_refused(tmp_path, change):
    plan = plan_of(study)
    structure = program_of(plan).result_structure
    vars(structure)["schema"] = structure.schema.replace(*change)
    plan.save(tmp_path / "odd.plan")
    with pytest.raises(engine.InputError, match="does not fit its schema"):
        engine.Plan.load(tmp_path / "odd.plan")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda p, c: p.merge(c, on="id"), "validate="),
        (lambda p, c: p.merge(c, on="id", validate="m:m"), "repeat on both"),
        (
            lambda p, c: p.merge(c, left_on="id", right_on="patient", validate="1:m"),
            "do not go together",
        ),
        (lambda p, c: p["wieght"], "Did you mean 'weight'"),
        (lambda p, c: p.pivot_table(index="age"), "not supported"),
        (lambda p, c: p.age.rolling(3), "not supported"),
        (lambda p, c: p.age.mean(level=2), "keyword argument 'level'"),
        (lambda p, c: len(p), r"shape\[0\]"),
        (lambda p, c: p.age + c.cost, "different tables"),
        (lambda p, c: p.age + np.arange(17), "lined up"),
        (lambda p, c: p[p.age > 3 and p.smokes], "cannot decide"),
        (lambda p, c: p.sort_values("id"), "text has no order"),
        (lambda p, c: p.id.str.upper(), "digest"),
        (lambda p, c: c.groupby("id").size().head(), "sort_values first"),
        (lambda p, c: p[["id"]], "'id' is text"),
        (lambda p, c: np.cumsum(p.age), "filtered out"),
        (lambda p, c: pd.crosstab(p.age, p.smokes), "secret"),
        (lambda p, c: pd.qcut(p.age, 4), "secret"),
        (lambda p, c: pd.DataFrame({"age": p.age}), "secret"),
        (lambda p, c: p.groupby("smokes").age.agg(lambda x: x.max()), "name the statistic"),
        (lambda p, c: p.groupby("smokes").sum(), "'id'.*no sum"),
    ],
)
def test_what_is_missing_is_an_error_at_the_users_line(function, message):
    with pytest.raises(
        engine.TraceError, match=rf"test_plans.py:{function.__code__.co_firstlineno}: .*{message}"
    ):
        plan_of(function)


def test_pandas_is_left_as_it_was():
    before = dict(vars(pd))
    plan_of(lambda p, c: pd.concat([p.age, p.age]).sum() + len(pd.concat([pd.Series([1])] * 2)))
    with pytest.raises(engine.TraceError):
        plan_of(lambda p, c: len(p))
    assert all(vars(pd)[name] is before[name] for name in before)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda p: pd.concat([p, p]), "28 rows, and the plan's `rows` allows 17"),
        (lambda p: p.rename(columns={"age": "Age"}), "no columns 'age'. Did you mean 'Age'"),
        (lambda p: p.assign(age=777), r"row 0, 'age' is outside the declared range \[0, 120\]"),
        (lambda p: p.assign(age=77.7), "'age'.*row 0 is not whole"),
        (lambda p: p.assign(age="777"), "'age'.*holds text"),
        (lambda p: p.assign(id=None), "row 0, 'id' is missing"),
        (lambda p: p.assign(number=np.float32(77777777)), "lost digits"),
        (lambda p: p.assign(weight=np.inf), "'weight' is infinite"),
        (lambda p: p.assign(region="777"), "'region'.*none of them"),
        (lambda p: p.assign(born=p.born + pd.Timedelta(hours=7)), "time of day"),
        (lambda p: p.assign(born=p.born.dt.tz_localize("UTC")), "time zone"),
        (lambda p: p.to_numpy(), "Pass a DataFrame"),
    ],
)
def test_an_owner_is_told_of_a_bad_table_without_its_cells(change, message):
    p, c = tables()
    with pytest.raises(engine.InputError, match=f"Input p: .*{message}") as caught:
        plan_of(study)(change(p), c)
    assert "77" not in str(caught.value)


@pytest.mark.parametrize(
    ("rows", "columns", "message"),
    [
        (0, ["x"], "capacity"),
        (3, "x", "list of different names"),
        (3, {"x": {"dtpye": int}}, "Did you mean 'dtype'"),
        (3, {"x": {"dtype": "money"}}, "its dtype is"),
        (3, {"x": {"categories": ["a", "a"]}}, "different texts"),
        (3, {"x": {"dtype": "text", "range": (0, 1)}}, "no range"),
    ],
)
def test_a_bad_declaration_is_named(rows, columns, message):
    with pytest.raises(engine.InputError, match=message):
        engine.tables.Input("alice", rows, columns)
