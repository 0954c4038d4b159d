"""Pipelines on awkward data: right on secrets, and with nothing learned in their skeletons."""

import numpy as np
import pytest
from sklearn import ensemble, preprocessing
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

import engine

skl2onnx = pytest.importorskip("skl2onnx")

import onnx  # noqa: E402

from tests.models.building import build, node, oracle  # noqa: E402

pytestmark = [
    pytest.mark.long,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]


def exported(estimator, x, y=None):
    opsets = {"": 17, "ai.onnx.ml": 3}
    return skl2onnx.to_onnx(estimator.fit(x, y), x[:1].astype(np.float32), target_opset=opsets)


def hold(proto, x, path):
    """The skeleton, on plain arrays and in fixed point, against onnxruntime. Gives its bytes."""
    model = engine.from_onnx(proto)
    model.save_skeleton(path / "skeleton")
    skeleton, expected = engine.from_onnx(path / "skeleton"), oracle(proto, x)[-1]
    assert not any(np.isnan(w).any() for w in model.weights.values())
    secret = engine.simulate(skeleton, model.weights, x, protocol="clear").value
    for found in (skeleton(model.weights, x), secret):
        last = found[-1] if isinstance(found, tuple) else found
        np.testing.assert_allclose(last, expected, atol=1e-4)
    return (path / "skeleton").read_bytes()


@pytest.mark.parametrize("last", [LinearRegression(), MLPRegressor(max_iter=5, random_state=0)])
def test_features_in_large_units(last, rng, tmp_path):
    shares = rng.random((20, 2))
    x = (shares * [90, 1e12]).astype(np.float32)
    hold(exported(make_pipeline(preprocessing.MinMaxScaler(), last), x, shares[:, 1]), x, tmp_path)


def test_a_skeleton_that_declares_float32_takes_the_wide_format(rng, tmp_path):
    x = rng.random((20, 2)) * [90, 1e12]
    proto = exported(LinearRegression(), x, x[:, 1] / 1e12)
    model, older = engine.from_onnx(proto), onnx.load_from_string(hold(proto, x, tmp_path))
    older.graph.input[0].type.tensor_type.elem_type, older.graph.doc_string = 1, ""
    found = engine.simulate(engine.from_onnx(older), model.weights, x).value
    np.testing.assert_allclose(found, oracle(proto, x)[0], atol=1e-4)


@pytest.mark.parametrize(
    "step",
    [
        preprocessing.Binarizer(threshold=0.7),
        preprocessing.KBinsDiscretizer(10, encode="ordinal", strategy="uniform"),
        make_pipeline(preprocessing.MaxAbsScaler(), preprocessing.Binarizer(threshold=0.7)),
    ],
)
def test_a_value_on_a_threshold(step, tmp_path):
    x = np.arange(11)[:, None] / 10
    hold(exported(step, x), x, tmp_path)


def test_a_category_that_is_missing(tmp_path):
    x = np.array([[1], [8], [np.nan], [15]], np.float32)
    hold(exported(preprocessing.OrdinalEncoder(encoded_missing_value=-1), x), x, tmp_path)


@pytest.mark.parametrize("opset", [2, 4])
@pytest.mark.parametrize("default", [2.5, np.nan])
def test_a_key_of_nan_follows_the_opset(opset, default, tmp_path):
    x = np.array([0.1, np.nan, 3])
    table = {"keys_floats": [np.nan, 0.1], "values_floats": [5.0, 6.0], "default_float": default}
    proto = build([node("LabelEncoder", "x", domain="ai.onnx.ml", **table)], {"x": x})
    proto.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", opset))
    hold(proto, x, tmp_path)


@pytest.mark.parametrize(
    "estimator",
    [
        preprocessing.TargetEncoder(target_type="continuous"),
        ensemble.IsolationForest(n_estimators=2, max_samples=16),
        ensemble.BaggingRegressor(DecisionTreeRegressor(max_depth=3), 3, max_features=2),
        ensemble.BaggingRegressor(LinearRegression(), 2, max_features=3),
    ],
)
def test_retraining_leaves_the_skeleton(estimator, tmp_path):
    skeletons = set()
    for seed in (1, 2, 3):
        x = np.random.default_rng(seed).integers(0, 4, (60, 6)).astype(np.float32)
        proto = exported(estimator.set_params(random_state=seed), x, x.sum(1) + seed)
        skeletons.add(hold(proto, x[:5] + np.eye(5, 6, dtype=np.float32), tmp_path))
    assert len(skeletons) == 1


@pytest.mark.parametrize("member", [DecisionTreeRegressor(max_depth=2), MLPRegressor(max_iter=2)])
def test_equal_subsets_of_features_do_not_show(member, rng, tmp_path):
    x, skeletons = rng.normal(size=(30, 4)).astype(np.float32), set()
    bag = ensemble.BaggingRegressor(member, 2, max_features=2, random_state=0).fit(x, x.sum(1))
    for subsets in [[0, 1], [2, 3]], [[0, 1], [0, 1]]:
        bag.estimators_features_ = [*np.array(subsets)]
        skeletons.add(hold(skl2onnx.to_onnx(bag, x[:1]), x[:3], tmp_path))
    assert len(skeletons) == 1


@pytest.mark.parametrize(
    "steps",
    [
        [SelectKBest(k=2), LogisticRegression()],
        [preprocessing.KBinsDiscretizer(3, encode="ordinal", strategy="uniform")],
        [preprocessing.MinMaxScaler(), preprocessing.MinMaxScaler()],
    ],
)
def test_neither_chosen_features_nor_equal_weights_show(steps, rng, tmp_path):
    plain, skeletons = rng.random((60, 3)).astype(np.float32), set()
    alike = np.r_[np.zeros((1, 3)), np.ones((1, 3)), plain[2:]].astype(np.float32)
    for x, telling in (plain, [1, 2]), (alike, [0, 1]):
        pipeline = make_pipeline(*steps).fit(x, (x[:, telling].sum(1) > 1).astype(int))
        options = {LogisticRegression: {"zipmap": False}}
        skeletons.add(hold(skl2onnx.to_onnx(pipeline, x[:1], options=options), x[2:9], tmp_path))
    assert len(skeletons) == 1


def test_boosted_trees_have_one_bound(rng, tmp_path):
    x = rng.normal(size=(120, 4)).astype(np.float32)
    boosted = ensemble.AdaBoostRegressor(n_estimators=2, random_state=0).fit(x, x.sum(1))
    boosted.estimators_[0] = DecisionTreeRegressor(max_depth=6).fit(x, x.sum(1))
    proto = skl2onnx.to_onnx(boosted, x[:1])
    hold(proto, x[:3], tmp_path)
    shapes = engine.from_onnx(proto).weight_shapes
    first, second = (shape for name, shape in shapes.items() if "splits" in name)
    assert first == second
