"""The scenarios that ship, run as three processes and held against outside oracles."""

import subprocess
import sys

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.datasets import randhie

from tests.cli.command import ROOT, hushring, run_json


def test_health_equals_pandas_on_the_pooled_table():
    table = randhie.load_pandas().data[["mdvis", "disea", "lncoins", "hlthp"]]
    outputs = run_json("scenarios/health/scenario.yaml")["outputs"]
    for site in outputs.values():
        np.testing.assert_allclose(list(site["mean"].values()), table.mean(), atol=1e-7)
        np.testing.assert_allclose(site["covariance"], table.cov(), atol=1e-6)
    assert outputs["north"]["most_visits"] == table.mdvis.max()
    assert outputs["south"]["frequent_visitors"] == (table.mdvis > 10).sum()
    assert set(outputs["south"]) == {"mean", "covariance", "frequent_visitors"}
    assert set(outputs["west"]) == {"mean", "covariance"}


def test_health_shares_sums_and_not_rows(tmp_path):
    pd.read_csv(ROOT / "scenarios/health/north.csv")[:8].to_csv(tmp_path / "few.csv", index=False)
    few = hushring(
        "check", "scenarios/health/scenario.yaml", "--input", f"north={tmp_path}/few.csv"
    )
    many = hushring("check", "scenarios/health/scenario.yaml")
    few_bytes, many_bytes = (
        int(done.stdout.partition("  online")[2].split()[0].replace(",", ""))
        for done in (few, many)
    )
    assert many_bytes < few_bytes + 8000 - 8  # under a byte for each further row


def test_millionaires_learn_only_who_is_richest():
    outputs = run_json("scenarios/millionaires/scenario.yaml")["outputs"]
    assert outputs == {name: {"result": 1} for name in ("alice", "bob", "carol")}


def test_breast_cancer_equals_scikit_learn():
    features, benign = load_breast_cancer(return_X_y=True)
    model = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-10, max_iter=1000))
    expected = model.fit(features[:469], benign[:469] == 0).predict(features[469:])
    assert run_json("scenarios/breast_cancer/scenario.yaml")["outputs"] == {
        "lab": {},
        "hospital": {"malignant": expected.tolist(), "malignant_count": expected.sum()},
        "helper": {},
    }


def test_the_script_writes_the_committed_data(tmp_path):
    subprocess.run([sys.executable, ROOT / "scenarios/make_data.py", tmp_path], check=True)
    files = sorted((ROOT / "scenarios").glob("*/*.csv"))
    assert len(files) == 10
    for file in files:
        written = pd.read_csv(tmp_path / file.parent.name / file.name)
        pd.testing.assert_frame_equal(written, pd.read_csv(file))
