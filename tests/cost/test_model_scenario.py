"""A scenario with a model, through the real commands, held against onnxruntime."""

import json
import runpy
import shutil

import numpy as np
import pytest

import engine
from engine.scenario.check import check_scenario
from engine.scenario.party import prepare
from engine.scenario.schema import Options, load_scenario
from engine.scenario.work import Work
from tests.cli.command import ROOT, hushring, run_json

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

DIGITS = ROOT / "scenarios/digits_cnn"


@pytest.fixture
def labels():
    session = onnxruntime.InferenceSession(DIGITS / "digits.onnx")
    return session.run(None, {"images": np.load(DIGITS / "images.npy")})[0].tolist()


@pytest.fixture
def file(tmp_path):
    return shutil.copytree(DIGITS, tmp_path / "digits") / "scenario.yaml"


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def load(file):
    return load_scenario(Options(str(file), {}, {}))


@pytest.mark.long
def test_the_shipped_cnn_equals_onnxruntime_and_its_prediction(labels, tmp_path):
    printed = run_json(DIGITS / "scenario.yaml", "--report", tmp_path / "run.json")
    assert printed["outputs"] == {"vendor": {}, "client": {"result": labels}, "helper": {}}
    assert json.loads((tmp_path / "run.json").read_text()) == printed["profile"]
    flags = "--set", "network=wan", "--report", tmp_path / "check.json"
    shown = hushring("check", DIGITS / "scenario.yaml", *flags).stdout
    assert "predicted" in shown and "block1/" in shown
    assert "block1.conv" in shown and ".py:" not in shown
    predicted = json.loads((tmp_path / "check.json").read_text())
    assert list(predicted["modules"]) == ["block1", "block2", "head"]
    for name, row in printed["profile"]["scopes"].items():
        for part in "linear", "nonlinear":
            assert (
                row[part]["online"]["bytes"] == predicted["scopes"][name][part]["online"]["bytes"]
            )


def test_the_others_need_only_the_skeleton(file):
    whole = check_scenario(load(file), None)[0]
    model = file.with_name("digits.onnx")
    hushring("model", "skeleton", model)
    refused = hushring("model", "skeleton", model, "--out", model, status=2)
    assert "is no skeleton" in refused.stderr
    edit(file, "owner: vendor", "owner: vendor, skeleton: digits.skeleton.onnx")
    assert prepare(load(file), "vendor", Work()).weights
    model.unlink()
    assert check_scenario(load(file), None)[0].digest == whole.digest
    assert prepare(load(file), "client", Work()).workflow.digest == whole.digest
    with pytest.raises(engine.InputError, match="vendor cannot supply the weights"):
        prepare(load(file), "vendor", Work())


@pytest.mark.long
def test_compare_preprocess_and_run_from_a_store(file, labels):
    edit(file, ", helper]", "]\nprotocol: 2pc-dealer\nring: 64\nchecks: false")
    assert "block1/conv" in hushring("compare", file).stdout
    hushring("preprocess", file, "--store", file.with_name("store"))
    printed = run_json(file, "--store", file.with_name("store"))
    assert printed["outputs"]["client"] == {"result": labels}


@pytest.mark.long
def test_several_outputs_keep_their_names_and_inputs_take_the_models_dtype(tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        lookup (int64[N] weights) => (float[N] found, float[N] negated)
        <float[3] table = {1.5, 2.5, 3.5}> {found = Gather(table, weights) negated = Neg(found)}
    """)
    onnx.save(model, tmp_path / "m.onnx")
    (tmp_path / "s.yaml").write_text(
        "parties: [a, b, c]\nmodel: {file: m.onnx, owner: a}\n"
        "inputs: {weights: {owner: b, value: [2, 0]}}\noutputs: {found: b, negated: c}"
    )
    outputs = run_json(tmp_path / "s.yaml")["outputs"]
    assert outputs == {"a": {}, "b": {"found": [3.5, 1.5]}, "c": {"negated": [-3.5, -1.5]}}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("inputs:", "program: a.py:f\ninputs:", "not both"),
        ("owner: vendor", "owner: vendr", "no party 'vendr'"),
        ("owner: vendor, ", "", "`owner` of model must be"),
        ("digits.onnx", "gone.onnx", "There is no file"),
        ("digits.onnx", "images.npy", "scenario.yaml:4"),
        ("[-4, 4]", "[0, 0.1]", "cannot supply the weights"),
        ("  images:", "  image:", "no input 'image'"),
        ("file: images.npy", "value: [0, 1]", r"shape \[any, 1, 8, 8\], not \[2\]"),
        ("outputs: client", "", "`outputs` must say"),
    ],
)
def test_a_mistake_is_named(file, old, new, cause):
    edit(file, old, new)
    with pytest.raises((engine.ConfigError, engine.InputError), match=cause):
        check_scenario(load(file), None)


def test_a_bad_report_name_stops_the_run_before_it_starts():
    done = hushring("run", DIGITS / "scenario.yaml", "--report", "costs.pdf", status=2)
    assert ".png" in done.stderr and not done.stdout


def test_the_example_saves_in_the_activations_alone(capsys):
    runpy.run_path(str(ROOT / "examples/cheaper_activation.py"), run_name="__main__")
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if "%" in line]
    saving = {name for name, _, _, saved, _ in rows if int(saved.rstrip("%")) > 25}
    assert saving == {"block1/act", "block2/act", "head/act", "total"}
