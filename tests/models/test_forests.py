"""Tree ensembles and the pipelines around them, against onnxruntime."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, preprocessing, tree
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import engine

skl2onnx = pytest.importorskip("skl2onnx")

from onnx import helper  # noqa: E402

from tests.models.building import build, node, oracle, plan_of  # noqa: E402

long = pytest.mark.long


def data(rows=200, seed=0, missing=False):
    """Incomes, tiny fractions, counts and signed values, and a target that needs them all."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(rows, 4))
    X = np.c_[5e4 * np.exp(z[:, 0]), 1e-6 * np.exp(z[:, 1]), np.rint(3 * z[:, 2]), z[:, 3]]
    X[rng.random(X.shape) < 0.1 * missing] = np.nan
    return X.astype(np.float32), z.sum(1) + rng.normal(size=rows)


def exported(estimator, X, y, classes):
    estimator.fit(X, np.digitize(y, [0, 1.5][: classes - 1]) if classes else y)
    if type(estimator).__name__.startswith("XGB"):
        from onnxmltools import convert_xgboost
        from onnxmltools.convert.common.data_types import FloatTensorType

        return convert_xgboost(estimator, initial_types=[("X", FloatTensorType([None, 4]))])
    return skl2onnx.to_onnx(estimator, X[:1], options={"zipmap": False} if classes else None)


def on_the_edges(proto, X):
    """Rows whose values are thresholds, or the float32 beside one."""
    (trees,) = (n for n in proto.graph.node if n.op_type.startswith("Tree"))
    given = {a.name: np.array(helper.get_attribute_value(a)) for a in trees.attribute}
    values, rng, X = given["nodes_values"].astype(np.float32), np.random.default_rng(0), X.copy()
    for at in range(X.shape[1]):
        own = (given["nodes_featureids"] == at) & (given["nodes_modes"] != b"LEAF")
        if (own := values[own & (np.abs(values) < 1e30) & (values != 0)]).size:
            edges = rng.choice(own, len(X))
            X[:, at] = np.nextafter(edges, edges * rng.choice(np.float32([0, 1, 2]), len(X)))
    return X


def hold(found, expected):
    for ours, theirs in zip(found if isinstance(found, tuple) else [found], expected, strict=True):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=2e-6)


def xgboost(name):
    pytest.importorskip("onnxmltools")
    return getattr(pytest.importorskip("xgboost"), name)(n_estimators=4, n_jobs=1)


FEW = {"n_estimators": 5, "random_state": 0}
KINDS = {
    "tree": lambda kind: getattr(tree, f"DecisionTree{kind}")(random_state=0),
    "forest": lambda kind: getattr(ensemble, f"RandomForest{kind}")(**FEW),
    "extra": lambda kind: getattr(ensemble, f"ExtraTrees{kind}")(**FEW),
    "boosting": lambda kind: getattr(ensemble, f"GradientBoosting{kind}")(**FEW),
    "hist": lambda kind: getattr(ensemble, f"HistGradientBoosting{kind}")(max_iter=4),
    "xgboost": lambda kind: xgboost(f"XGB{kind}"),
}


@pytest.mark.parametrize("secret", [False, pytest.param(True, marks=long)])
@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_ensembles(kind, classes, secret):
    X, y = data(missing=kind != "boosting")
    proto = exported(KINDS[kind]("Classifier" if classes else "Regressor"), X, y, classes)
    rows = 10 if secret else 200
    Z = np.r_[data(rows, 1, missing=True)[0], on_the_edges(proto, X[:rows])]
    model = engine.from_onnx(proto)
    found = engine.simulate(model, model.weights, Z).value if secret else model(model.weights, Z)
    hold(found, oracle(proto, Z))


def stumps(modes, missing, threshold):
    """A tree for each mode, with a target of its own that is 1 where the split holds."""
    count = len(modes)
    trees = node(
        "TreeEnsembleRegressor",
        "x",
        domain="ai.onnx.ml",
        n_targets=count,
        nodes_treeids=np.repeat(range(count), 3).tolist(),
        nodes_nodeids=[0, 1, 2] * count,
        nodes_featureids=[0, 0, 0] * count,
        nodes_modes=[name for mode in modes for name in (f"BRANCH_{mode}", "LEAF", "LEAF")],
        nodes_values=[threshold, 0.0, 0.0] * count,
        nodes_missing_value_tracks_true=np.repeat(missing, 3).tolist(),
        nodes_truenodeids=[1, 0, 0] * count,
        nodes_falsenodeids=[2, 0, 0] * count,
        target_treeids=[*range(count)],
        target_nodeids=[1] * count,
        target_ids=[*range(count)],
        target_weights=[1.0] * count,
    )
    proto = build([trees], {"x": np.zeros((1, 1))})
    proto.opset_import.append(helper.make_opsetid("ai.onnx.ml", 3))
    return proto


@pytest.mark.parametrize("threshold", [1e-9, pytest.param(-123456.7, marks=long)])
def test_every_mode_at_its_threshold(threshold):
    proto = stumps(["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"] * 2, [0] * 6 + [1] * 6, threshold)
    beside = np.nextafter(np.float32(threshold), np.float32([-np.inf, np.inf]))
    x = np.r_[threshold, np.float32(threshold), beside, 0, np.nan][:, None]  # in float64
    model = engine.from_onnx(proto)
    hold(model(model.weights, x), oracle(proto, x))
    hold(engine.simulate(model, model.weights, x).value, oracle(proto, x))


@pytest.mark.parametrize("secret", [False, pytest.param(True, marks=long)])
@pytest.mark.parametrize("scaler", [preprocessing.StandardScaler, preprocessing.MinMaxScaler])
def test_scaled_features_meet_their_thresholds_as_in_float32(scaler, secret):
    regressor = xgboost("XGBRegressor")  # Its thresholds are values that it was trained on.
    from onnxmltools.convert.xgboost.operator_converters.XGBoost import convert_xgboost
    from skl2onnx.common.shape_calculator import calculate_linear_regressor_output_shapes as shapes

    skl2onnx.update_registered_converter(type(regressor), "XGBRegressor", shapes, convert_xgboost)
    Z, y = data(80, missing=True)
    steps = make_pipeline(SimpleImputer(), scaler(), regressor).fit(Z, y)
    proto = skl2onnx.to_onnx(steps, Z[:1], target_opset={"": 17, "ai.onnx.ml": 3})
    model = engine.from_onnx(proto)
    found = engine.simulate(model, model.weights, Z).value if secret else model(model.weights, Z)
    hold(found, oracle(proto, Z))


def test_a_tied_vote_goes_to_the_first_class():
    X, y = data()
    forest = ensemble.RandomForestClassifier(10, random_state=0)
    model, Z = engine.from_onnx(exported(forest, X, y, 2)), data(seed=1)[0]
    assert (forest.predict_proba(Z) == 0.5).any()
    assert (model(model.weights, Z)[0] == forest.predict(Z)).all()


def test_forests_of_one_size_have_one_skeleton(tmp_path):
    path, contents, digests = tmp_path / "skeleton.onnx", set(), set()
    for seed, depth in ((1, 5), (2, 8)):
        X, y = data(100 * seed, seed, missing=seed == 2)
        proto = exported(ensemble.RandomForestClassifier(3, max_depth=depth), X, y, 3)
        model = engine.from_onnx(proto)
        model.save_skeleton(path)
        contents.add(path.read_bytes())
        skeleton = engine.from_onnx(path)
        digests |= {plan_of(each, X[:2]).digest for each in (model, skeleton)}
        hold(skeleton(model.weights, X)[1], oracle(proto, X)[1:])
    assert len(contents) == len(digests) == 1


def test_a_saved_skeleton_still_fits_the_tables():
    proto, x = stumps(["LT", "NEQ"], [1, 0], 2.0), np.array([[1], [2], [3], [np.nan]])
    skeleton = engine.from_onnx(Path(__file__).parent / "samples/forest_skeleton_v1.onnx")
    hold(skeleton(engine.from_onnx(proto).weights, x), oracle(proto, x))


@long
def test_rows_go_in_blocks(monkeypatch):
    monkeypatch.setattr("engine.models.operators.forests._AT_ONCE", 500)
    X, y = data(missing=True)
    proto = exported(KINDS["forest"]("Regressor"), X, y, 0)
    model = engine.from_onnx(proto)
    hold(model(model.weights, X[:11]), oracle(proto, X[:11]))
    hold(engine.simulate(model, model.weights, X[:11]).value, oracle(proto, X[:11]))


def test_what_is_too_large_is_refused(monkeypatch):
    X = np.arange(300, dtype=np.float32)[:, None]
    with pytest.raises(engine.TraceError, match="more than 128 levels"):
        engine.from_onnx(exported(tree.DecisionTreeRegressor(), X, np.arange(300) % 2, 0))
    monkeypatch.setattr("engine.models.forests.MOST_WEIGHTS", 100)
    with pytest.raises(engine.TraceError, match="limit is 100"):
        engine.from_onnx(stumps(["LT"], [0], 1.0))


def pipeline(seed, unknown="ignore"):
    X, _ = data(seed=seed, missing=True)
    kinds = np.random.default_rng(seed).integers(3, size=len(X)) * 7 + seed
    table = pd.DataFrame({"income": X[:, 0], "change": X[:, 3], "kind": kinds})
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), preprocessing.StandardScaler()), ["income", "change"]),
        (make_pipeline(SimpleImputer(), preprocessing.Binarizer(threshold=seed)), ["change"]),
        (preprocessing.OneHotEncoder(handle_unknown=unknown), ["kind"]),
        (preprocessing.OrdinalEncoder(), ["kind"]),
    )
    proto = skl2onnx.to_onnx(columns.fit(table), table[:1])
    return proto, [table[[name]].to_numpy(copy=True)[:20] for name in table]


def test_imputed_values_and_categories_are_weights(tmp_path):
    for seed in (1, 2):
        proto, inputs = pipeline(seed)
        inputs[2][0] = 99
        model = engine.from_onnx(proto)
        model.save_skeleton(tmp_path / str(seed))
        hold(model(model.weights, *inputs), oracle(proto, *inputs))
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()
    found = engine.simulate(engine.from_onnx(tmp_path / "1"), model.weights, *inputs).value
    np.testing.assert_allclose(found, oracle(proto, *inputs)[0], atol=1e-4)


def test_an_unknown_category_is_an_error_where_the_model_says_so():
    proto, inputs = pipeline(1, "error")
    model = engine.from_onnx(proto)
    found = engine.simulate(model, model.weights, *inputs, protocol="clear").value
    np.testing.assert_allclose(found, oracle(proto, *inputs)[0], atol=1e-4)
    inputs[2][0] = 99
    with pytest.raises(engine.TraceError, match="none of its categories"):
        model(model.weights, *inputs)
    with pytest.raises(engine.RangeError):
        engine.simulate(model, model.weights, *inputs, protocol="clear")


def test_text_categories_ask_for_numbers():
    table = pd.DataFrame({"kind": ["a", "b"]})
    with pytest.raises(engine.InputError, match="number for each category"):
        engine.from_onnx(skl2onnx.to_onnx(preprocessing.OneHotEncoder().fit(table), table))
