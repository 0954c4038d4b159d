"""The two trainings that ship, each run on a copy and then used by a later run."""

import runpy
import shutil

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from engine.scenario.schema import Options, load_scenario
from tests.cli.command import ROOT, run_json, start

pytestmark = pytest.mark.long


def trained_outputs(name, directory):
    ignore = shutil.ignore_patterns("checkpoints")
    shutil.copytree(ROOT / "scenarios" / name, directory, ignore=ignore, dirs_exist_ok=True)
    training = start("run", directory / "train.yaml")
    try:
        stdout, stderr = training.communicate(timeout=600)
    finally:
        training.kill()
    assert training.returncode == 0, stderr
    assert "Results" not in stdout  # Nothing was opened.
    print(stdout)
    return run_json(directory / "predict.yaml")["outputs"]


def test_logistic_regression_has_the_auc_of_scikit_learn(tmp_path):
    outputs = trained_outputs("train_logistic", tmp_path)
    assert outputs["lab"] == {}
    features, benign = load_breast_cancer(return_X_y=True)
    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    expected = model.fit(features[:400], 1 - benign[:400]).decision_function(features[400:])
    ours, theirs = (
        roc_auc_score(1 - benign[400:], risk) for risk in (outputs["clinic"]["risk"], expected)
    )
    print(f"AUC {ours:.4f} in secret, and {theirs:.4f} from scikit-learn")
    assert abs(ours - theirs) < 0.01


def test_the_cnn_is_as_accurate_as_in_the_clear(tmp_path):
    outputs = trained_outputs("train_digits", tmp_path)
    assert outputs["alice"] == outputs["bob"] == {}
    *tables, new = (
        np.loadtxt(tmp_path / f"{name}.csv", delimiter=",", skiprows=1)
        for name in ("alice", "bob", "carol", "new")
    )
    labels = {x.tobytes(): y for x, y in zip(*load_digits(return_X_y=True), strict=True)}
    truth = np.array([labels[row.tobytes()] for row in new])
    cnn, clear = runpy.run_path(str(tmp_path / "cnn.py")), []
    for _ in range(4):
        model = cnn["initial"]()
        for _ in range(load_scenario(Options(str(tmp_path / "train.yaml"), {}, {})).repeat):
            model = cnn["epoch"](model, *tables)["model"]
        clear.append(np.mean(cnn["predict"](model["weights"], new)["digits"] == truth))
    secret = np.mean(outputs["carol"]["digits"] == truth)
    print(f"Accuracy {secret:.4f} in secret, and {np.round(clear, 4)} in the clear")
    assert np.mean(clear) > 0.97
    assert abs(secret - np.mean(clear)) < 0.01
