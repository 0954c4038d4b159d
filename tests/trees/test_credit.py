"""The credit scenario, run as three processes and held against XGBoost."""

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tests.cli.command import ROOT, run_json


@pytest.mark.long
def test_the_held_out_auc_is_xgboosts():
    xgboost = pytest.importorskip("xgboost")
    loans, people = (
        pd.read_csv(ROOT / f"scenarios/credit/data/{name}.csv") for name in ("lender", "bureau")
    )
    rows = loans.merge(people, on="id").drop(columns="id")
    y, held = rows.pop("bad"), rows.pop("held_out") == 1
    X = pd.get_dummies(rows, dtype=float)
    for name in "home", "job":
        X.loc[rows[name].isna(), X.columns.str.startswith(name)] = None
    model = xgboost.XGBClassifier(
        n_estimators=10, max_depth=4, max_bin=32, tree_method="hist", n_jobs=1
    )
    expected = roc_auc_score(y[held], model.fit(X[~held], y[~held]).predict_proba(X[held])[:, 1])

    outputs = run_json("scenarios/credit/scenario.yaml")["outputs"]
    assert outputs["helper"] == {}
    assert outputs["lender"] == outputs["bureau"]
    assert outputs["lender"]["auc"] == pytest.approx(expected, abs=0.005)
