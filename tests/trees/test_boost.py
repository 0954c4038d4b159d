"""Boosted trees, against XGBoost on plain data, and in secret against the plain ones."""

import asyncio

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.metrics import roc_auc_score
from statsmodels.datasets import anes96, fair, randhie

import engine
from engine.testing import loopback
from engine.trees import boost, predict

SMALL = {"trees": 2, "depth": 2, "bins": 6}
PARTIES = ["alice", "bob", "carol"]


def oracle(X, y, Z, objective="binary", trees=10, depth=4, bins=32, **options):
    xgboost = pytest.importorskip("xgboost")
    loss = {"binary": "binary:logistic", "squared": "reg:squarederror"}[objective]
    settings = {"objective": loss, "max_depth": depth, "max_bin": bins, "tree_method": "hist"}
    model = xgboost.train(settings | options | {"nthread": 1}, xgboost.DMatrix(X, y), trees)
    return model.predict(xgboost.DMatrix(Z))


def sample(rows=120, columns=3):
    rng = np.random.default_rng(rows)
    X = rng.normal(size=(rows, columns)).astype(np.float32).astype(float)
    signal = X[:, 0] * X[:, 1] + X[:, -1] + rng.normal(size=rows) / 4
    return X, signal


def real_data(name):
    if name == "cancer":
        return load_breast_cancer(return_X_y=True)
    module, label, least = {
        "vote": (anes96, "vote", 0),
        "affairs": (fair, "affairs", 0),
        "visits": (randhie, "mdvis", 2),
    }[name]
    table = module.load_pandas().data
    return table.drop(columns=label).to_numpy(), table[label].to_numpy() > least


@pytest.mark.parametrize("name", ["cancer", "vote", "affairs", "visits"])
def test_held_out_auc_is_xgboosts(name):
    X, y = real_data(name)
    held = np.arange(len(y)) % 4 == 0
    ours, theirs = predict(boost(X[~held], y[~held]), X[held]), oracle(X[~held], y[~held], X[held])
    assert abs(roc_auc_score(y[held], ours) - roc_auc_score(y[held], theirs)) < 0.005


@pytest.mark.parametrize("objective", ["binary", "squared"])
@pytest.mark.parametrize(
    "options", [{}, {"learning_rate": 0.1, "reg_lambda": 7.0, "min_child_weight": 5.5}]
)
def test_predictions_are_xgboosts_with_missing_values(objective, options):
    X, y = sample(900, 4)
    X = np.clip(np.round(X * 4), -12, 12)
    X[y > 1.5, 0] = X[y < -1, 1] = X[::7, 2] = np.nan
    y = y > 0.3 if objective == "binary" else y
    expected = oracle(X, y, X, objective, **options)
    np.testing.assert_allclose(predict(boost(X, y, objective, **options), X), expected, atol=1e-5)


def test_squared_loss_on_real_data_is_xgboosts():
    X, y = load_diabetes(return_X_y=True)
    ours, theirs = predict(boost(X, y, "squared"), X), oracle(X, y, X, "squared")
    assert np.std(ours - y) == pytest.approx(np.std(theirs - y), rel=0.01)


@pytest.mark.parametrize(
    ("objective", "dtype", "unit", "protocol"),
    [
        ("binary", np.float32, 1, "3pc"),
        pytest.param("binary", np.float64, 1, "3pc", marks=pytest.mark.long),
        pytest.param("binary", np.float32, 1, "2pc-dealer", marks=pytest.mark.long),
        pytest.param("squared", np.float32, 1e12, "2pc", marks=pytest.mark.long),
        pytest.param("squared", np.float32, 1e-4, "3pc", marks=pytest.mark.long),
        pytest.param("squared", np.float64, 1e-9, "3pc", marks=pytest.mark.long),
    ],
)
def test_shared_rows_in_raw_units_give_the_plain_model(objective, dtype, unit, protocol):
    X, y = sample()
    X[y > 1, 0] = np.nan
    X = (X * [1e7, 1e-2, 1] + [3e7, 0, 0]).astype(dtype)
    y = (y > 0 if objective == "binary" else y * unit).astype(dtype)
    y[::9] = np.nan

    def fitted(north, south, y):
        X = np.concatenate([north, south])
        return predict(boost(X, y, objective, **SMALL), X)

    found = engine.simulate(fitted, X[:50], X[50:], y, protocol=protocol).value
    np.testing.assert_allclose(found / unit, fitted(X[:50], X[50:], y) / unit, atol=2e-5)


def test_a_row_without_y_affects_nothing():
    X, y = sample()
    y[:40] = np.nan
    X[:40] *= 100
    with_them, without = (boost(X[at:], y[at:], "squared", **SMALL) for at in (0, 40))
    for key, expected in without.items():
        np.testing.assert_allclose(with_them[key], expected, atol=1e-12)


def loans():
    X, signal = sample(100)
    table = pd.DataFrame({"income": (X[:, 0] * 1e6).round(), "owner": X[:, 1] > 0})
    table["job"] = pd.Categorical.from_codes(np.arange(100) % 4 - 1, ["fixed", "free", "none"])
    table["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta((X[:, 2] * 99).round(), "D")
    table.loc[::8, ["income", "day"]] = None
    return table.assign(bad=signal + 2 * (table["job"] == "free") > 0.5, age=np.arange(100))


@pytest.mark.long
def test_a_table_gives_what_its_filtered_frame_does():
    def fitted(t):
        t = t.assign(ratio=1 / (t["age"] // 30))  # It is faulty where the rows do not count.
        t = t[t["age"] >= 30]
        model = boost(t[["income", "owner", "job", "day", "ratio"]], t["bad"], depth=3, trees=2)
        return t.assign(risk=predict(model, t))[["age", "risk"]]

    found, expected = engine.simulate(fitted, loans()).value, fitted(loans())
    assert expected["risk"].nunique() > 4
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_categories_are_dummies_found_by_name():
    table = loans().dropna()
    model = boost(table[["job", "income"]], table["bad"], **SMALL)
    matrix = pd.get_dummies(table["job"]).assign(income=table["income"]).to_numpy(float)
    found = predict(model, table[["age", "income", "job"]])
    assert found.index.equals(table.index)
    np.testing.assert_allclose(found, predict(boost(matrix, table["bad"], **SMALL), matrix))
    with pytest.raises(engine.TraceError, match=r"lacks its columns \['income'\]"):
        predict(model, table[["job"]])


def test_a_model_shows_nothing_of_a_small_group():
    def fit(t):
        groups = t.groupby("shop").agg(size=("area", "mean"), pay=("pay", "mean"))
        return boost(groups[["size"]], groups["pay"], "squared", trees=1, depth=1, bins=4)

    inputs = {"t": engine.tables.Input("alice", 7, {"shop": {"dtype": int}, "area": {}, "pay": {}})}
    with pytest.raises(engine.TraceError, match="min_group"):
        engine.trace(fit, inputs, "bob")
    shops = np.array([0, 0, 1, 1, 2, 2, 3])
    table = pd.DataFrame({"shop": shops, "area": shops * 10.0, "pay": 10.0**shops})
    model = engine.trace(fit, inputs, "bob", min_group=2)(table)
    assert (model["mean"], model["thresholds"].item()) == (pytest.approx(37), 20)


def by_column(fit, rows, columns=10):
    shapes = {
        "a": ("alice", (rows, columns)),
        "b": ("bob", (rows, columns)),
        "y": ("alice", (rows,)),
    }
    inputs = {name: engine.Input(*where, np.float32) for name, where in shapes.items()}
    return engine.trace(fit, inputs, engine.SHARED)


@pytest.mark.long
def test_fifty_thousand_rows_split_by_column_send_under_three_gigabytes():
    plan = by_column(lambda a, b, y: boost(np.concatenate([a, b], axis=1), y), 50_000)
    assert plan.cost(parties=PARTIES).online.bytes <= 3e9


@pytest.mark.parametrize(
    "join",
    [
        lambda a, b: [a[:80], b[:80]],
        lambda a, b: np.hstack([a, b])[:80],
        lambda a, b: np.column_stack([a[:, 0], b])[np.arange(80)[::-1] ** 2 % 97],
    ],
)
def test_owners_bin_their_own_columns(join):
    plan = by_column(lambda a, b, y: boost(join(a, b), y[:80], trees=1, depth=1), 100, 2)
    assert plan.cost(parties=PARTIES).scopes["binning"].online.bytes == 0


@pytest.mark.long
@pytest.mark.parametrize("names", [PARTIES, PARTIES[:2]])
async def test_a_shared_model_is_saved_and_serves_a_later_job(tmp_path, names):
    X, y = sample(150, 4)
    y = (y > 0).astype(float)
    given = {"alice": {"a": X[:, :2], "y": y}, "bob": {"b": X[:, 2:]}, "carol": {}}
    training = by_column(lambda a, b, y: boost(np.hstack([a, b]), y, **SMALL), 150, 2)
    async with loopback(names) as parties:
        models = await asyncio.gather(*(p.run(training, given[n]) for n, p in parties.items()))
    for name, model in zip(names, models, strict=True):
        for key, secret in model.items():
            secret.save(tmp_path / f"{name}.{key}")
    declared = {key: engine.Input(engine.SHARED, x.shape, x.dtype) for key, x in model.items()}
    scoring = engine.trace(predict, {"model": declared, "Z": engine.Input("bob", X.shape)}, "bob")

    def inputs(name):
        loaded = {key: engine.Secret.load(tmp_path / f"{name}.{key}") for key in declared}
        return {"model": loaded} | ({"Z": X} if name == "bob" else {})

    async with loopback(names) as parties:
        _, found, *_ = await asyncio.gather(
            *(p.run(scoring, inputs(n)) for n, p in parties.items())
        )
    np.testing.assert_allclose(found, predict(boost(X, y, **SMALL), X), atol=1e-6)


@pytest.mark.parametrize("rows", [1, 2, 9])
def test_data_without_a_split_gives_its_mean(rows):
    X = np.stack([np.ones(rows), np.full(rows, np.nan)], 1)
    y = np.arange(rows) + 5.0
    model = boost(X, y, "squared", bins=4, reg_lambda=0, min_child_weight=0)
    np.testing.assert_allclose(predict(model, X), y.mean())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"objective": "poisson"}, "objective is"),
        ({"trees": 0}, "trees is a public whole number"),
        ({"bins": 2.5}, "bins is a public whole number"),
        ({"depth": 30}, "depth is at most"),
        ({"reg_lambda": -1}, "reg_lambda is a public number"),
        ({"y": np.arange(4)}, "from 0 to 1"),
        ({"y": np.ones(3)}, "equally many rows"),
        ({"y": np.full(4, np.nan)}, "missing in every row"),
        ({"X": np.ones(4)}, "must be a matrix"),
        ({"X": np.full((4, 1), np.inf)}, "infinite"),
        ({"X": pd.DataFrame({"name": list("abcd")})}, "'name' is no number"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(engine.TraceError, match=message):
        boost(**{"X": np.eye(4), "y": np.arange(4) % 2} | change)


def test_a_secret_y_out_of_range_is_a_fault():
    with pytest.raises(engine.RangeError, match="0 to 1"):
        engine.simulate(
            lambda X, y: boost(X, y, trees=1, depth=1), np.eye(3), np.arange(3), protocol="clear"
        )


def test_predict_passes_over_text_that_the_model_does_not_read():
    table = pd.DataFrame({"age": np.arange(20.0)})
    model = boost(table, table["age"] > 9, trees=1)
    assert predict(model, table.assign(name="x")).equals(predict(model, table))
