"""The scenarios that ship, run as three processes and held against outside oracles."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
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


@pytest.mark.long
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


@pytest.mark.long
def test_breast_cancer_equals_scikit_learn():
    features, benign = load_breast_cancer(return_X_y=True)
    model = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-10, max_iter=1000))
    expected = model.fit(features[:469], benign[:469] == 0).predict(features[469:])
    assert run_json("scenarios/breast_cancer/scenario.yaml")["outputs"] == {
        "lab": {},
        "hospital": {"malignant": expected.tolist(), "malignant_count": expected.sum()},
        "helper": {},
    }


@pytest.mark.long
def test_survey_equals_pandas_and_statsmodels_on_the_matched_rows():
    folder = ROOT / "scenarios/survey"
    registry = pd.read_csv(folder / "registry.csv", sep=";", decimal=",", dtype={"ID": str})
    pollster = pd.read_csv(folder / "pollster.csv", dtype={"Respondent": str})
    people = registry.merge(pollster, left_on="ID", right_on="Respondent")
    assert (len(registry), len(pollster), len(people)) == (400, 350, 250)
    outputs = run_json(folder / "scenario.yaml")["outputs"]
    assert outputs["helper"] == {}
    assert outputs["registry"] == outputs["pollster"]
    result = outputs["registry"]

    levels = "grade school,some high school,high school,some college,college,master,PhD"
    groups = people.groupby("Education").agg(
        count=("Age", "size"),
        mean_age=("Age", "mean"),
        mean_news=("TV news", "mean"),
        leftmost=("Left-right", "min"),
        rightmost=("Left-right", "max"),
    )
    assert 0 < groups["count"].min() < 10  # so some group is withheld
    groups = groups[groups["count"] >= 10].reindex(levels.split(","), fill_value=0)
    table = pd.DataFrame(result["by_education"]).set_index("education")
    np.testing.assert_allclose(table[groups.columns], groups, atol=1e-7)

    x = sm.add_constant(people[["Left-right", "Age", "Town (millions)"]])
    fit = sm.OLS(people["Party"], x).fit()
    np.testing.assert_allclose(list(result["coefficients"].values()), fit.params, atol=1e-6)
    np.testing.assert_allclose(list(result["standard_errors"].values()), fit.bse, atol=1e-6)
    np.testing.assert_allclose(result["r_squared"], fit.rsquared, atol=1e-7)


def test_the_script_writes_the_committed_data(tmp_path):
    subprocess.run([sys.executable, ROOT / "scenarios/make_data.py", tmp_path], check=True)
    files = sorted((ROOT / "scenarios").glob("*/*.csv"))
    assert len(files) == 25
    for file in files:
        if file.parent.name == "survey":
            assert (tmp_path / "survey" / file.name).read_bytes() == file.read_bytes()
            continue
        written = pd.read_csv(tmp_path / file.parent.name / file.name)
        pd.testing.assert_frame_equal(written, pd.read_csv(file))
