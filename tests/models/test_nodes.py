"""ONNX's own tests of single nodes, for every operator that we claim."""

import importlib
import re
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import engine

onnx = pytest.importorskip("onnx")

from onnx.backend.test.case import node as suite  # noqa: E402

from engine.models.forests import ENSEMBLES  # noqa: E402
from engine.models.quantised import SPELLED_OUT  # noqa: E402
from engine.models.registry import OPERATORS  # noqa: E402
from tests.models.building import oracle  # noqa: E402

OUR_OWN = {
    "ToSingle",
    "ChannelAffine",
    "Deviation",
    "Forest",
    "ForestClassifier",
    "MaskedSoftmax",
    "Normalise",
}
# ONNX has no node tests for these. test_classical.py holds them against scikit-learn.
UNTESTED_BY_ONNX = {"LinearClassifier", "LinearRegressor", "Normalizer", "Scaler", "ZipMap"}
# Nor for these, or only on text. The tests of their topics hold them against onnxruntime.
UNTESTED_BY_ONNX |= {"Imputer", "LabelEncoder", "OneHotEncoder", "DynamicQuantizeLSTM"}
UNTESTED_BY_ONNX |= {"TreeEnsembleClassifier", "TreeEnsembleRegressor"}
UNTESTED_BY_ONNX |= {op for op in SPELLED_OUT if not onnx.defs.has(op)}
SUPPORTED = {*OPERATORS, *ENSEMBLES, *SPELLED_OUT} - OUR_OWN
CLAIMED = sorted(SUPPORTED - UNTESTED_BY_ONNX)

# Where a model is computed otherwise on purpose, as docs/models.md says.
DIFFERENT = re.compile(
    "fp16|bf16|(?i:bfloat16)|_cast.*(FLOAT[468]|INT[24])"  # Nothing is rounded to a narrow type.
    "|small_log_probability"  # Errors are absolute, and this wants digits of 1e-20.
    "|large_count_include_pad_is_1_ceil_mode_is_True"  # We side with onnxruntime: see below.
)
# What must be refused with an error, and not computed wrongly.
REFUSED = re.compile(
    "attention.*(qk_matmul|padded_kv|nonpad|window)|training_mode|training_dropout(?!_zero)"
    "|equal_string|identity_(sequence|opt)|maxpool_with_argmax|_quantizelinear_(e[45]|float4)"
    "|reduce_(log_sum_exp|max|min)_empty_set|scatternd_(batched_token_add|m|add)"
    "|resize.*(cubic|crop|antialias|not_larger|not_smaller|_symmetric)"
)


@cache
def cases():
    """Importing the module of an operator makes its cases."""
    wanted = {op.lower() for op in CLAIMED}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for path in sorted(Path(suite.__file__).parent.rglob("[a-z]*.py")):
            if path.stem.replace("_", "") in {*wanted, "rangeop"}:
                parts = path.relative_to(Path(suite.__file__).parent).with_suffix("").parts
                importlib.import_module(".".join((suite.__name__, *parts)))
    return [case for case in suite._NodeTestCases if "_expanded" not in case.name]


def as_array(x):
    return onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x)


def prepared(case):
    """The case's model, its inputs and its outputs. Structural inputs become constants."""
    proto = onnx.ModelProto.FromString(case.model.SerializeToString())
    given, expected = case.data_sets[0]
    node, inputs = proto.graph.node[0], []
    structural = OPERATORS[node.op_type].structural if node.op_type in OPERATORS else ()
    fixed = {n for at, n in enumerate(node.input) if at in structural}
    for declared, x in zip(proto.graph.input, map(as_array, given), strict=True):
        if declared.name in fixed:
            proto.graph.initializer.append(onnx.numpy_helper.from_array(x, declared.name))
        else:
            inputs.append(
                x.astype(int if "int" in x.dtype.name else float) if x.dtype.kind == "V" else x
            )
    return proto, inputs, [as_array(y) for y in expected]


def cases_of(op):
    for case in cases():
        if case.model.graph.node[0].op_type == op and not DIFFERENT.search(case.name):
            yield case


def hold(found, expected, case, atol):
    for ours, theirs in zip(found if isinstance(found, tuple) else [found], expected, strict=True):
        assert np.shape(ours) == theirs.shape, case.name
        assert (np.asarray(ours).dtype.kind == "f") == ("float" in theirs.dtype.name), case.name
        np.testing.assert_allclose(ours, theirs.astype(float), case.rtol, atol, err_msg=case.name)


def run_plain(case):
    proto, inputs, expected = prepared(case)
    model = engine.from_onnx(proto)
    return model(model.weights, *inputs), expected


@pytest.mark.parametrize("op", CLAIMED)
def test_the_operator_passes_its_cases(op):
    passed = []
    for case in cases_of(op):
        if REFUSED.search(case.name):
            with pytest.raises((engine.TraceError, engine.InputError)):
                run_plain(case)
        else:
            hold(*run_plain(case), case, case.atol)
            passed.append(case)
    assert passed

    def fits_secrets(case):
        if case.name == "test_dynamicquantizelinear":
            return False  # Its -2.5 is level -127.5 exactly, and only float32's error decides.
        return all(x.size < 20_000 and np.isfinite(x).all() for x in prepared(case)[1])

    # All the cases of these three hold infinities, which no secret can.
    sample = list(filter(fits_secrets, passed))
    assert sample or op in ("Cast", "CastLike", "IsNaN")
    for case in sample[:: max(len(sample) - 1, 1)]:
        proto, inputs, expected = prepared(case)
        model = engine.from_onnx(proto)
        hold(
            engine.simulate(model, model.weights, *inputs, protocol="clear").value,
            expected,
            case,
            1e-6,
        )


def test_the_pool_on_which_onnx_and_onnxruntime_differ():
    (case,) = (c for c in cases() if "large_count_include_pad_is_1_ceil_mode_is_True" in c.name)
    proto, inputs, _ = prepared(case)
    proto.ir_version = 10
    hold(run_plain(case)[0], oracle(proto, *inputs), case, 1e-6)


def test_the_manual_lists_exactly_the_operators():
    page = (Path(__file__).parents[2] / "docs/models.md").read_text()
    table = page.split("## Operators")[1].split("\n\n")[1]
    assert set(re.findall(r"`(\w+)`", table)) == SUPPORTED
