"""scikit-learn's exports against scikit-learn."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

import engine

skl2onnx = pytest.importorskip("skl2onnx")

from tests.models.building import oracle  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X = np.random.default_rng(0).normal(1, 2, (40, 4)).astype(np.float32)
SMALL = {"hidden_layer_sizes": (5,), "max_iter": 20, "random_state": 0}


def imported(estimator, y):
    return engine.from_onnx(skl2onnx.to_onnx(estimator.fit(X, y), X[:1]))


@pytest.mark.parametrize("labels", [[3, 8], [5, 7, 9], ["high", "low", "mid"]])
@pytest.mark.parametrize("estimator", [LogisticRegression(), MLPClassifier(**SMALL)])
def test_classifiers(estimator, labels):
    pipeline = make_pipeline(StandardScaler(), estimator)
    model = imported(pipeline, np.array(labels)[X[:, : len(labels)].argmax(1)])
    for found, scores in (model(model.weights, X), engine.simulate(model, model.weights, X).value):
        names = pipeline.classes_[found] if isinstance(labels[0], str) else found
        assert (names == pipeline.predict(X)).all()
        np.testing.assert_allclose(scores, pipeline.predict_proba(X), atol=1e-5)


def test_a_classifier_without_probabilities():
    estimator = RidgeClassifier()
    model = imported(estimator, (X[:, 0] > 1).astype(int))
    found, _ = engine.simulate(model, model.weights, X, protocol="clear").value
    assert (found == estimator.predict(X)).all()


@pytest.mark.parametrize("norm", ["l1", "l2"])
@pytest.mark.parametrize("estimator", [LinearRegression(), MLPRegressor(**SMALL)])
def test_regressors(estimator, norm):
    pipeline = make_pipeline(Normalizer(norm), estimator)
    model = imported(pipeline, X[:, 0] - X[:, 1])
    found = engine.simulate(model, model.weights, X, protocol="clear").value
    np.testing.assert_allclose(found.ravel(), pipeline.predict(X), atol=1e-4)


def test_the_max_norm_is_signed_as_in_onnxruntime():
    proto = skl2onnx.to_onnx(Normalizer("max").fit(X), X[:1])
    found = engine.simulate(engine.from_onnx(proto), {}, X, protocol="clear").value
    np.testing.assert_allclose(found, oracle(proto, X)[0], atol=1e-4)


def test_coefficients_in_attributes_stay_out_of_the_skeleton(tmp_path):
    for column in (0, 1):
        pipeline = make_pipeline(StandardScaler(), LogisticRegression())
        pipeline.fit(X * (column + 1), (X[:, column] > 1).astype(int))
        engine.from_onnx(skl2onnx.to_onnx(pipeline, X[:1])).save_skeleton(tmp_path / str(column))
    assert (tmp_path / "0").read_bytes() == (tmp_path / "1").read_bytes()
