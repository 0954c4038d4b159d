"""What a statistic must not show, and which rows must not spoil it."""

import numpy as np
import pandas as pd
import pytest

import engine
from engine import stats
from engine.trees import boost

ALONE = 777.25
STAFF = pd.DataFrame(
    {
        "team": pd.Categorical([*"aaaaabbbbbc"]),
        "left": np.arange(11) % 2 == 0,
        "pay": [*np.arange(10.0), ALONE],
    }
)


def opened(fn, *args, **settings):
    return engine.simulate(fn, *args, protocol="clear", **settings).value


def test_a_fit_does_not_pick_out_a_small_group():
    def fit(staff):
        means = staff.groupby("team", observed=True)["pay"].mean().reset_index().assign(const=1)
        return stats.ols(means["pay"], means[["const", "team"]]).params

    np.testing.assert_allclose(opened(fit, STAFF, min_group=1), [2, 5, ALONE - 2])
    np.testing.assert_allclose(opened(fit, STAFF, min_group=5), [2, 5, np.nan])


def test_expected_counts_leave_out_a_small_category():
    def expected(staff):
        return stats.chi2_contingency(staff[["team", "left"]]).expected_freq

    assert [*opened(expected, STAFF, min_group=5).dropna().index] == ["a", "b"]


def test_expected_counts_of_grouped_counts_leave_out_a_small_group():
    def expected(staff):
        both = staff.assign(stayed=~staff["left"]).groupby("team", observed=True)
        return stats.chi2_contingency(both[["left", "stayed"]].sum()).expected_freq

    pd.testing.assert_frame_equal(opened(expected, STAFF), expected(STAFF))
    assert [*opened(expected, STAFF, min_group=5).index] == ["a", "b"]


def test_expected_counts_need_min_group_and_the_pvalue_does_not():
    columns = {"team": {"categories": [*"abc"]}, "left": {"dtype": "boolean"}}
    inputs = {"staff": engine.tables.Input("alice", 11, columns)}

    def plan(part):
        return engine.trace(lambda staff: part(stats.chi2_contingency(staff)), inputs, "bob")

    plan(lambda test: test.pvalue)
    for part in lambda test: test.expected_freq, lambda test: test.expected_freq.min():
        with pytest.raises(engine.TraceError, match="min_group"):
            plan(part)


def test_curves_of_arrays_need_min_group():
    with pytest.raises(engine.TraceError, match="min_group"):
        engine.trace(
            lambda x: stats.kaplan_meier(x, x > 1, [1.0], x > 2).n_risk,
            {"x": engine.Input("alice", (9,))},
            "bob",
        )


def test_a_perfect_fit_has_no_t():
    x = np.arange(9.0)
    X = np.stack([x**0, x], 1)
    assert np.isnan(opened(lambda y, X: stats.ols(y, X).tvalues, 3 * x + 1, X)).all()


def test_a_model_holds_nobodys_outcome():
    pay = STAFF["pay"].to_numpy()
    assert set(boost(pay[:, None] % 3, pay, "squared")) - set(boost(pay[:, None], pay > 4)) == {
        "mean"
    }


@pytest.mark.long
def test_a_row_that_is_filtered_out_is_in_no_group():
    def test(table):
        table = table.assign(q=table["k"] / table["z"])[table["z"] != 0]
        return stats.logrank(table["days"], table["days"] > 0, table["q"]).pvalue

    table = pd.DataFrame({"days": np.arange(9.0), "k": np.arange(9.0) % 2, "z": [1.0] * 8 + [0]})
    assert engine.simulate(test, table).value == pytest.approx(test(table))


@pytest.mark.long
@pytest.mark.parametrize("field", ["llf", "converged"])
def test_events_coded_1_and_2_spoil_all_of_a_cox_model(field):
    days = np.arange(12.0)
    with pytest.raises(engine.RangeError):
        engine.simulate(
            lambda *x: getattr(stats.coxph(*x, maxiter=6), field), days, days % 2 + 1, days % 5
        )
