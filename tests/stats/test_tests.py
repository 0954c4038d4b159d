"""Hypothesis tests and survival curves against scipy, statsmodels and scikit-learn."""

import runpy

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats as scipy
from sklearn.metrics import roc_auc_score
from statsmodels.duration.survfunc import survdiff

import engine
from engine import stats
from tests.cli.command import run_json
from tests.stats.running import BOTH, ROOT, assert_six_digits, lung, on_shares, plain

CHANCE = np.random.default_rng(4)
PAY = CHANCE.lognormal(10.6, 0.4, 90).round(-3)
OTHERS = CHANCE.lognormal(11.07, 0.3, 70).round(-3)
HOURS = PAY / 2e3 + CHANCE.normal(0, 9, 90)
STAMPS = 1.7e9 + CHANCE.normal(0, 0.01, 90)
FEW, MORE = CHANCE.normal(0, 1, 6), CHANCE.normal(2, 1, 14)

CASES = {
    "Student": ("ttest_ind", PAY, OTHERS, {}),
    "Welch": ("ttest_ind", PAY * 1e9, OTHERS * 1e9, {"equal_var": False, "alternative": "less"}),
    "tiny units": ("ttest_ind", FEW / 1e11, MORE / 1e11, {"alternative": "greater"}),
    "anova": ("f_oneway", PAY[:40], OTHERS, PAY[40:], {}),
    "Pearson": ("pearsonr", PAY, HOURS, {}),
    "far from 0": ("pearsonr", STAMPS, HOURS, {"alternative": "less"}),
    "Spearman": ("spearmanr", PAY, HOURS.round(), {"alternative": "greater"}),
    "U with ties": ("mannwhitneyu", PAY, OTHERS, {}),
    "U exactly": ("mannwhitneyu", MORE, FEW, {}),
    "U, one side": ("mannwhitneyu", MORE, FEW, {"alternative": "less"}),
    "U, few with ties": ("mannwhitneyu", FEW.round(), MORE.round(), {"use_continuity": False}),
    "Yates": ("chi2_contingency", np.array([[12, 5], [9, 31]]), {}),
    "counts": ("chi2_contingency", np.array([[105, 50, 7], [90, 160, 21], [3, 4, 9]]), {}),
}


@BOTH
@pytest.mark.parametrize("case", CASES)
def test_equal_to_scipy(run, case):
    name, *data, options = CASES[case]
    found = run(lambda data: getattr(stats, name)(*data, **options), data)
    expected = getattr(scipy, name)(*data, **options)
    assert expected.pvalue > 1e-19
    for ours, theirs in zip(found, expected, strict=True):
        assert_six_digits(ours, theirs)
    assert_six_digits(getattr(found, "df", 0), getattr(expected, "df", 0))


@BOTH
def test_what_is_undefined_is_nan_and_no_fault(run):
    def tests(x, same, none):
        return [
            *stats.ttest_ind(same, same[:3]),
            *stats.ttest_ind(x, none, equal_var=False),
            *stats.f_oneway(same, same),
            *stats.f_oneway(*(np.full(n, 697.76) + 0 * same[0] for n in (91, 199))),
            *stats.pearsonr(x, same),
            *stats.spearmanr(x, none),
            *stats.mannwhitneyu(x, none),
            *stats.logrank(x, same * 0, x > 0),
            stats.roc_auc(same * 0, x),
            stats.chi2_contingency(np.outer(same, same) * 0).pvalue,
        ]

    assert np.isnan(run(tests, FEW, np.full(6, 0.1), FEW + np.nan)).all()


@BOTH
@pytest.mark.filterwarnings("ignore")  # scipy's, of its infinite statistics
def test_constants_that_differ_have_scipys_pvalues(run):
    def pvalues(low, high, module=stats):
        found = [
            module.ttest_ind(low, high),
            module.ttest_ind(low, high, equal_var=False, alternative="greater"),
            module.ttest_ind(low[:1], high[:1]),
            module.ttest_ind(low[:1], high, equal_var=False),
            module.f_oneway(low, low[:2], high),
        ]
        return [x.pvalue for x in found]

    low, high = np.full(6, 3.0), np.full(4, 5.0)
    np.testing.assert_array_equal(run(pvalues, low, high), pvalues(low, high, scipy))


@pytest.mark.parametrize("run", [plain, on_shares])
@pytest.mark.long
def test_a_tables_filter_and_missing_cells(run):
    def tests(table):
        table = table[table["age"] > 50]
        men, women = (table.loc[table["sex"] == x, "weight_loss"] for x in ("male", "female"))
        crossed = stats.chi2_contingency(table.assign(dead=table["died"] == 1)[["sex", "dead"]])
        ranked = stats.spearmanr(table["ecog"], table["weight_loss"])
        found = [stats.ttest_ind(men, women), stats.mannwhitneyu(men, women), ranked, crossed]
        return [x.pvalue for x in found], stats.roc_auc(table["died"], table["ecog"])

    table = lung().query("age > 50")
    men, women = (x.dropna() for _, x in table.groupby("sex", observed=True)["weight_loss"])
    both, graded = table.dropna(), table.dropna(subset="ecog")
    expected = [
        scipy.ttest_ind(men, women),
        scipy.mannwhitneyu(men, women),
        scipy.spearmanr(both["ecog"], both["weight_loss"]),
        scipy.chi2_contingency(pd.crosstab(table["sex"], table["died"])),
    ]
    pvalues, auc = run(tests, lung())
    assert_six_digits(pvalues, [x.pvalue for x in expected])
    assert_six_digits(auc, roc_auc_score(graded["died"], graded["ecog"]))


def curve_at(time, event, times):
    curve = sm.SurvfuncRight(time, event)
    at = np.searchsorted(curve.surv_times, times, "right")
    return np.append(1, curve.surv_prob)[at], np.append(0, curve.surv_prob_se)[at]


@BOTH
def test_curves_and_the_log_rank_test(run):
    table, times = lung().dropna(), [-1, 0, 3, 6.5, 12, 27]
    time, event, grade = table["days"] // 30, table["died"], table["ecog"].astype(int)

    def survival(time, event, grade):
        by_grade = stats.kaplan_meier(time, event, times, grade, groups=[0, 1, 2, 3, 4])
        tests = [
            stats.logrank(time, event, x, groups=y)
            for x, y in [(grade, range(5)), (grade // 2, None)]
        ]
        return stats.kaplan_meier(time, event, times), by_grade, tests

    whole, by_grade, tests = run(survival, *(x.to_numpy() for x in (time, event, grade)))
    assert_six_digits([whole.surv_prob, whole.surv_prob_se], curve_at(time, event, times))
    assert whole.n_risk.tolist() == [(time >= x).sum() for x in times]
    for at in range(4):
        expected = curve_at(time[grade == at], event[grade == at], times)
        assert_six_digits(by_grade.surv_prob[:, at], expected[0], 1e-15)
        assert_six_digits(by_grade.surv_prob_se[:, at], expected[1])
    assert np.isnan(by_grade.surv_prob[:, 4]).all() and [x.df for x in tests] == [3, 1]
    for test, group in zip(tests, [grade, grade // 2], strict=True):
        assert_six_digits([*test], survdiff(time, event, group))


def test_curves_by_group_keep_the_least_size():
    def curves(table):
        return stats.kaplan_meier(table["days"], table["died"], [300], table["sex"]).surv_prob

    table = lung().groupby("sex", observed=True).head(12).iloc[:-1]
    small = table["sex"].value_counts().idxmin()
    assert [*on_shares(curves, table, min_group=12).dropna(axis=1)] == [
        *{"male", "female"} - {small}
    ]
    columns = {"days": {}, "died": {"dtype": "boolean"}, "sex": {"categories": ["m", "f"]}}
    with pytest.raises(engine.TraceError, match="min_group"):
        engine.trace(curves, {"table": engine.tables.Input("alice", 9, columns)}, "bob")


@pytest.mark.long
def test_a_third_group_that_was_not_named_is_an_error():
    with pytest.raises(engine.RangeError, match="over two values"):
        on_shares(lambda *x: stats.logrank(*x).pvalue, FEW, np.ones(6), np.arange(6) % 3)


@pytest.mark.long
def test_the_survival_study(tmp_path):
    pytest.importorskip("matplotlib")
    scenario = ROOT / "scenarios/survival/scenario.yaml"
    found, table = run_json(scenario, "--out", tmp_path)["outputs"]["office"], lung()
    groups = table.groupby("sex", observed=True)
    assert found["baseline"]["patients"] == groups.size().tolist()
    assert_six_digits(found["baseline"]["age_sd"], groups["age"].std().round(2))
    for sex, group in groups:
        expected = curve_at(group["days"], group["died"], found["survival"]["time"])
        assert_six_digits([found["survival"][sex], found["survival_se"][sex]], expected)
    expected = survdiff(table["days"], table["died"], table["sex"].cat.codes)
    assert_six_digits([found["logrank"]["chi2"], found["logrank"]["p"]], expected)
    table = table.dropna().assign(sex=table["sex"] == "female")
    X = table[["age", "sex", "ecog", "weight_loss"]].astype(float)
    fit = sm.PHReg(table["days"], X, table["died"], ties="efron").fit(tol=1e-13)
    wanted = [fit.params, fit.bse, np.exp(fit.params), fit.tvalues, fit.pvalues]
    assert_six_digits([*found["cox"].values()][1:], [*wanted, *np.exp(fit.conf_int()).T])
    assert found["cox_converged"] and found["cox_patients"] == len(table)
    drawn = runpy.run_path(str(scenario.with_name("draw.py")))["draw"](tmp_path / "office")
    assert drawn.read_bytes().startswith(b"\x89PNG")


@BOTH
@pytest.mark.parametrize(("few", "many", "shift"), [(5, 51, 9), (8, 300, 2), (6, 1500, 0.1)])
def test_a_few_against_many_have_an_exact_p_value(run, few, many, shift):
    chance = np.random.default_rng(many)
    x, y = chance.normal(shift, 1, few), chance.normal(0, 1, many)
    for side in ("two-sided", "less") if run is plain else ("two-sided",):
        found = run(lambda x, y, side=side: stats.mannwhitneyu(x, y, alternative=side).pvalue, x, y)
        assert_six_digits(found, scipy.mannwhitneyu(x, y, alternative=side).pvalue)


@pytest.mark.long
def test_principal_components_of_a_table():
    table = pd.DataFrame({"pay": PAY, "hours": HOURS})

    def variances(table):
        return np.linalg.eigh(table[table["hours"] > 15].cov())[0]

    assert_six_digits(on_shares(variances, table), variances(table))
