"""The function that runs on DataFrames runs on secret tables, with the same result."""

import asyncio

import numpy as np
import pandas as pd
import pytest

import engine
from tests.tables.clinic import assert_like_pandas, plan_of, tables
from tests.tables.idioms import FAMILIES, IDIOMS, study


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", IDIOMS)
def test_a_plan_computes_what_pandas_does(name):
    plan = plan_of(IDIOMS[name])
    for seed in range(4):
        assert_like_pandas(plan(*tables(seed)), IDIOMS[name](*tables(seed)))


async def run(plan, given, names=("alice", "bob", "carol"), **settings):
    own = {"alice": {"p": given[0]}, "bob": {"c": given[1]}}
    async with engine.testing.loopback(names, **settings) as parties:
        return (await asyncio.gather(*(x.run(plan, own.get(me)) for me, x in parties.items())))[0]


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("is_shared", [False, True])
async def test_so_does_a_run(family, is_shared):
    """With each table at its owner, and with all of them shared at once, as `simulate` has it."""

    def function(p, c):
        return {name: idiom(p.copy(), c.copy()) for name, idiom in FAMILIES[family].items()}

    given = tables()
    found = (
        engine.simulate(function, *given).value
        if is_shared
        else await run(plan_of(function), given)
    )
    for name, expected in function(*given).items():
        try:
            assert_like_pandas(found[name], expected)
        except AssertionError as error:
            raise AssertionError(name) from error


@pytest.mark.parametrize("protocol", ["3pc", "2pc", "2pc-dealer", "clear"])
async def test_a_study_runs_under_every_protocol(protocol):
    names = ["alice", "bob", "carol"][: 2 if protocol.startswith("2pc") else 3]
    found = await run(plan_of(study), tables(), names, protocol=protocol)
    assert len(found) > 2
    assert_like_pandas(found, study(*tables()))


def test_the_calendar_is_right_on_every_day():
    days = np.arange("1600-01-01", "2401-01-01", dtype="M8[D]")
    year, month, day = engine.tables.calendar.civil(days.astype(int))
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    assert (months == days.astype("M8[M]")).all() and (
        months + (day - 1).astype("m8[D]") == days
    ).all()


def test_pandas_nullable_types_keep_their_logic():
    t = pd.DataFrame(
        {
            "k": pd.array([1, 2, None] * 3, "Int64"),
            "s": pd.array(["a", None, "b"] * 3, "string"),
            "b": pd.array([True, False, None], "boolean").repeat(3),
        }
    )

    def function(t):
        conditions = [t.k != 1, t.s != "a", ~t.b, ~(t.k > 1), t.b | (t.k > 1), t.b & (t.k > 1)]
        conditions += [t.k.isin([1, None]), t.k.notna()]
        return [[t[x].shape[0], t[~x].shape[0], x.count()] for x in conditions]

    assert engine.simulate(function, t).value == function(t)
