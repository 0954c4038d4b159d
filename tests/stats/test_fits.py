"""Regression against statsmodels, on real data in its own units."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.datasets import load_breast_cancer

import engine
from engine.stats import coxph, glm, ols
from tests.stats.running import BOTH, assert_fit, assert_six_digits, lung, on_shares, plain

long = pytest.mark.long
FAMILIES = sm.families


def dataset(name, rows=None):
    data = getattr(sm.datasets, name).load_pandas()
    return data.endog.to_numpy()[:rows], sm.add_constant(data.exog.to_numpy(float)[:rows])


def tumours(columns):
    features, benign = load_breast_cancer(return_X_y=True)
    return benign, sm.add_constant(features[:, :columns])


def oracle(y, X, family, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return sm.GLM(y, X, family, **options).fit(tol=1e-13, tol_criterion="params")


@BOTH
@pytest.mark.parametrize("case", ["longley", "no constant", "large and tiny units"])
def test_ols(run, case):
    y, X = dataset("longley" if case == "longley" else "stackloss")
    X = X[:, 1:] if case == "no constant" else X
    units = np.array([1, 1e10, 1e-4, 1]) if case.endswith("units") else 1

    def fitted(y, X):
        return (fit := ols(y, X)), fit.conf_int(0.1)

    (found, interval), expected = run(fitted, y * np.max(units), X * units), sm.OLS(y, X).fit()
    back = units / np.max(units)
    assert_six_digits(found.params * back, expected.params)
    assert_six_digits(interval.T * back, expected.conf_int(0.1).T)
    assert_six_digits(found.cov_params() * np.outer(back, back), expected.cov_params())
    assert_six_digits(found.scale / np.max(units) ** 2, expected.scale)
    for name in "pvalues", "rsquared", "rsquared_adj", "fvalue", "f_pvalue", "nobs", "df_resid":
        assert_six_digits(getattr(found, name), getattr(expected, name))


def glm_cases():
    y, X = dataset("randhie", 600)
    X, chance = X[:, [0, 1, 3, 6]], np.random.default_rng(0)
    offset, weights = np.log(chance.uniform(200, 900, 600)), chance.integers(0, 5, 600) * 1e3
    cost, bases = dataset("scotland")
    spread = chance.uniform(0.5, 30, len(cost))
    stars, districts = dataset("star98")
    skewed = chance.gamma(0.7, np.exp(8 + X[:, 3] / 9))
    return {
        "near separation": (*tumours(10), FAMILIES.Binomial(), {}),
        "binomial, offset": (y > 2, X, FAMILIES.Binomial(), {"offset": offset - 6}),
        "shares": (
            stars[:, 0] / stars.sum(1),
            districts[:, :9],
            FAMILIES.Binomial(),
            {"var_weights": stars.sum(1)},
        ),
        "poisson": (y, X, FAMILIES.Poisson(), {"offset": offset, "freq_weights": weights / 1e3}),
        "large counts": (np.round(skewed * 1e4), X, FAMILIES.Poisson(), {}),
        "gaussian": (cost, bases, FAMILIES.Gaussian(), {"var_weights": spread, "offset": spread}),
        "gamma": (cost, bases, FAMILIES.Gamma(), {"var_weights": spread}),
        "gamma, log": (
            skewed,
            X,
            FAMILIES.Gamma(FAMILIES.links.Log()),
            {"offset": offset, "freq_weights": weights},
        ),
    }


@BOTH
@pytest.mark.parametrize("case", glm_cases())
def test_glm(run, case):
    y, X, family, options = glm_cases()[case]
    found = run(lambda y, X, options: glm(y, X, family, **options), y, X, options)
    expected = oracle(y.astype(float), X, family, **options)
    assert_fit(found, expected, "scale", "deviance", "df_resid", "nobs")
    assert_six_digits(found.conf_int(), expected.conf_int())


@BOTH
@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_coxph(run, ties):
    table = lung().dropna()
    months, X = table["days"].to_numpy() // 30, table[["age", "ecog", "weight_loss"]].to_numpy()
    arguments = months, table["died"].to_numpy(), X * [365, 1, 1e-4] + [1e6, 0, 0]
    found = run(lambda *given: coxph(*given, ties=ties), *arguments)
    expected = sm.PHReg(months, X, arguments[1], ties=ties).fit(tol=1e-13)
    assert_six_digits(found.params * [365, 1, 1e-4], expected.params)
    assert_six_digits([*found.pvalues, found.llf], [*expected.pvalues, expected.llf])


@BOTH
def test_a_cox_model_whose_first_step_overshoots(run):
    chance = np.random.default_rng(3)
    X = chance.lognormal(0, 1.4, (150, 1))
    time, event = chance.exponential(np.exp(-0.12 * np.minimum(X[:, 0], 25))), np.ones(150)
    X[time.argmin()] = 90
    found = run(coxph, time, event, X)
    expected = sm.PHReg(time, X, event, ties="efron").fit(start_params=found.params * 0.9)
    assert_fit(found, expected)


def undefined_cases():
    chance = np.random.default_rng(1)
    X = sm.add_constant(chance.normal(50, 9, (60, 2)))
    y, time, rare = chance.integers(0, 2, 60), chance.exponential(9, 60), np.arange(60) < 4
    with_sum, with_rare = (np.column_stack([X, x]) for x in (0.1 * X[:, 1] + X[:, 2], rare))
    return {
        "separation": (glm, X[:, 1] > 50, X, "binomial"),
        "quasi-separation": (glm, y | rare, with_rare, "binomial"),
        "one outcome": (glm, y * 0, X, "binomial"),
        "a group without counts": (glm, y * ~rare, with_rare, "poisson"),
        "no counts": (glm, y * 0, X, "poisson"),
        "collinear, logistic": (glm, y, with_sum, "binomial"),
        "collinear, gamma": (glm, time, with_sum, "gamma"),
        "collinear, linear": (ols, time, with_sum),
        "a column of zeros": (ols, time, X * [1, 0, 1]),
        "more columns than rows": (ols, time[:2], X[:2]),
        "no rows": (glm, y + np.nan, X, "binomial"),
        "a constant in a Cox model": (coxph, time, y, X),
        "monotone likelihood": (coxph, time, y, -time[:, None]),
        "a group without events": (coxph, time, y * ~rare, with_rare[:, 1:]),
        "no events": (coxph, time, y * 0, X[:, 1:]),
    }


@BOTH
@pytest.mark.parametrize("case", undefined_cases())
def test_a_fit_that_does_not_exist_is_nan(run, case):
    fit, *arguments = undefined_cases()[case]
    family = [x for x in arguments if isinstance(x, str)]
    data = arguments[: len(arguments) - len(family)]
    found = run(lambda data: fit(*data, *family), data)
    assert not found.converged
    assert np.isnan([found.params, found.bse, found.pvalues, *found.conf_int().T]).all()


@pytest.mark.parametrize("steps", range(1, 9))
def test_too_few_steps_give_nan_and_never_a_rough_answer(steps):
    y, X = dataset("spector")
    found = glm(y, X, "binomial", maxiter=steps)
    assert found.converged == (steps > 4) != np.isnan(found.params).all()
    if found.converged:
        assert_fit(found, oracle(y, X, FAMILIES.Binomial()))


@pytest.mark.parametrize("run", [plain, on_shares])
def test_a_table_is_filtered_and_its_fit_labelled(run):
    def model(table):
        table = table[table["age"] > 45].assign(const=1, grade=table["grade"])
        fit = glm(table["died"], table[["const", "sex", "grade", "weight_loss"]], "binomial")
        return fit, fit.summary()

    table = lung()
    table["grade"] = pd.Categorical(table["ecog"].clip(0, 2).astype("Int64"), [0, 1, 2, 4])
    found, summary = run(model, table)
    formula = "died ~ sex + C(ecog.clip(0, 2)) + weight_loss"
    expected = smf.glm(formula, table.query("age > 45").dropna(), family=FAMILIES.Binomial()).fit()
    names = ["const", "sex[T.female]", "grade[T.1]", "grade[T.2]", "weight_loss"]
    assert [*found.params.index] == [*summary.index] == [*names[:4], "grade[T.4]", names[4]]
    assert [*summary] == ["coef", "std err", "z", "P>|z|", "[0.025", "0.975]"]
    assert summary.loc["grade[T.4]"].isna().all() and found.df_resid == expected.df_resid
    wanted = [expected.params, expected.bse, expected.tvalues, expected.pvalues]
    assert_six_digits(summary.loc[names], np.column_stack([*wanted, expected.conf_int()]))
    assert_six_digits(found.conf_int().loc[names], expected.conf_int())


@long
@pytest.mark.parametrize(
    "settings", [{"protocol": "2pc"}, {"protocol": "2pc-dealer"}, {"checks": False}], ids=str
)
def test_float32_columns_keep_their_digits_under_every_protocol(settings):
    y, X = (x.astype(np.float32) for x in dataset("spector"))
    found = on_shares(lambda y, X: glm(y, X, "binomial", maxiter=7), y, X, **settings)
    assert_fit(found, oracle(y.astype(float), X.astype(float), FAMILIES.Binomial()))


@long
def test_rounds():
    def rounds(fn, **shapes):
        inputs = {name: engine.Input(engine.SHARED, x, missing=True) for name, x in shapes.items()}
        return engine.trace(fn, inputs, "alice").cost().online.rounds

    assert rounds(lambda y, X: glm(y, X, "binomial").summary(), y=228, X=(228, 7)) <= 3000
    assert rounds(lambda t, e, X: coxph(t, e, X).summary(), t=228, e=228, X=(228, 7)) <= 5000


UNFIT = {
    "outside its family's domain": lambda y, X: glm(y + 1, X, "binomial", maxiter=1).params,
    "neither 0 nor 1": lambda y, X: coxph(X[:, 1], y + 1, X[:, 2], maxiter=1).params,
    "is negative": lambda y, X: glm(y, X, var_weights=y - 0.5).params,
}


@BOTH
@pytest.mark.parametrize("cause", UNFIT)
def test_unfit_data_is_an_error_with_its_cause(run, cause):
    with pytest.raises((engine.InputError, engine.RangeError), match=cause):
        run(UNFIT[cause], *dataset("spector"))


@pytest.mark.parametrize(
    ("fn", "message"),
    [
        (lambda y, X: glm(y, X, "tweedie"), "family is one of"),
        (lambda y, X: glm(y, X, "poisson", link="logit"), "link of the poisson family is log"),
        (lambda y, X: glm(y, X, "poisson", maxiter=y[0]), "maxiter is a public"),
        (lambda y, X: ols(y[1:], X), "equally many rows"),
        (lambda y, X: ols(X, y), "y must be one column"),
    ],
)
def test_a_wrong_call_is_refused(fn, message):
    for run, error in (plain, engine.InputError), (on_shares, engine.TraceError):
        with pytest.raises(error, match=message):
            run(fn, *dataset("spector"))


def test_a_narrow_ring_is_refused():
    with pytest.raises(engine.TraceError, match="needs ring 256"):
        on_shares(lambda y, X: ols(y, X).params, *dataset("spector"), ring=64)


@BOTH
def test_a_subgroup_without_the_first_category_and_with_exposure(run):
    chance = np.random.default_rng(1)
    table = pd.DataFrame({"site": pd.Categorical([*"abc"] * 20), "years": chance.uniform(1, 9, 60)})
    table = table.assign(const=1, cases=chance.poisson(table["years"]))

    def fit(table):
        rest = table[table["site"] != "a"]
        X = rest[["const", "site"]]
        return glm(rest["cases"], X, "poisson", exposure=rest["years"], maxiter=8).params

    rest = table[table["site"] != "a"]
    X = np.stack([rest["const"], rest["site"] == "c"], 1)
    const, c = sm.GLM(rest["cases"], X, sm.families.Poisson(), exposure=rest["years"]).fit().params
    assert_six_digits(run(fit, table), [const, np.nan, c])
