"""Linear and non-linear parts, modules, the reports and the predicted time."""

import csv
import json
from xml.etree import ElementTree

import numpy as np
import pytest

import engine
from engine.cost import report
from engine.protocols.registry import PROTOCOLS

FAST = {"ring": 64, "checks": False}
PHASES = ("online", "offline")
X, W = np.random.default_rng(0).normal(size=(2, 8, 8))


def network(x, w):
    with engine.scope("block"):
        with engine.scope("dense"):
            x = x @ w / 3
        with engine.scope("sigmoid"):
            x = engine.nn.sigmoid(x)
        x = np.maximum(x * x, 0.25)
    return x * w


def plan_of(fn=network, shape=(8, 8)):
    inputs = {"x": engine.Input("alice", shape), "w": engine.Input("bob", shape)}
    return engine.trace(fn, inputs, "alice")


@pytest.fixture(scope="module")
def measured():
    return engine.simulate(network, X, W, protocol="2pc-dealer", **FAST).profile


def test_the_parts_add_up_to_each_row(measured):
    for profile in measured, plan_of().cost(protocol="2pc", network="wan"):
        for row in *profile.as_dict()["scopes"].values(), *profile.as_dict()["modules"].values():
            for phase in PHASES:
                for measure, whole in row[phase].items():
                    parts = [row[part][phase][measure] for part in ("linear", "nonlinear")]
                    assert sum(parts) == pytest.approx(whole) and min(parts) >= 0


def test_work_is_linear_by_its_operation(measured):
    dense, sigmoid, both = (measured.scopes[f"block{end}"] for end in ("/dense", "/sigmoid", ""))
    for phase in PHASES:
        assert getattr(dense.linear, phase).bytes == getattr(dense, phase).bytes > 0
        assert getattr(sigmoid.nonlinear, phase).bytes == getattr(sigmoid, phase).bytes > 0
        assert getattr(both.linear, phase).bytes > 0 < getattr(both.nonlinear, phase).bytes


def test_the_check_of_products_is_linear_but_for_its_verdict():
    plan = plan_of(lambda x, w: x * w * w * x)
    checked, unchecked = (plan.cost(ring=128, checks=on).scopes for on in (True, False))
    products = checked["(no scope)"]
    assert products.linear.online.bytes == products.online.bytes
    assert products.online.bytes > unchecked["(no scope)"].online.bytes
    assert checked["outputs"].nonlinear.online.bytes > 0
    assert unchecked["outputs"].nonlinear.online.bytes == 0


def test_a_module_holds_its_layers(measured):
    assert list(measured.modules) == ["block"]
    layers = [row for name, row in measured.scopes.items() if name.startswith("block")]
    module = measured.modules["block"]
    assert module.offline.bytes == sum(row.offline.bytes for row in layers)
    assert module.online.rounds == sum(row.online.rounds for row in layers)


def test_in_every_report_the_layers_add_up(measured, tmp_path):
    for suffix in "csv", "json", "txt":
        measured.save(tmp_path / f"p.{suffix}")
    assert json.loads((tmp_path / "p.json").read_text()) == measured.as_dict()
    *rows, total = csv.DictReader((tmp_path / "p.csv").read_text().splitlines())
    assert int(total["online_bytes"]) == measured.online.bytes
    for column in (name for name in total if name.endswith("bytes")):
        assert sum(int(r[column]) for r in rows if r["kind"] == "layer") == int(total[column])
    assert (tmp_path / "p.txt").read_text() == f"{measured}\n"
    cells = [line.split()[-9] for line in str(measured).splitlines()[1:-1]]
    *layers, whole = (int(cell.replace(",", "")) for cell in cells if "(" not in cell)
    assert sum(layers) == whole == measured.online.bytes


def test_charts(measured, tmp_path):
    pytest.importorskip("matplotlib")
    measured.save(tmp_path / "p.png")
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
    for profile in engine.Profile(), plan_of().cost():
        profile.save(tmp_path / "p.svg")
        assert ElementTree.parse(tmp_path / "p.svg").getroot().tag.endswith("svg")
    assert "block/sigmoid" in (tmp_path / "p.svg").read_text()


def test_a_report_that_cannot_be_written_says_why(measured, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "find_spec", lambda name: None)
    (tmp_path / "taken.csv").mkdir()
    cases = {"p.xlsx": "ends in one of", "no/p.csv": "no directory", "p.png": "extra `plot`"}
    for name, cause in (cases | {"taken.csv": "Cannot write"}).items():
        with pytest.raises(engine.ConfigError, match=cause):
            measured.save(tmp_path / name)


def everything(x, w):
    looped, _ = engine.scan(lambda carry, row: (carry * row, None), x[0], w)
    image = engine.nn.conv2d(x[None, None], w[None, None, :2, :2])
    whole = (x + w).astype(int)
    return network(x, w), np.sort(x + w), (x == w) & (x > 0), 1 / (x + w), looped, image, whole & 5


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_scopes_predicted_seconds_add_up(protocol):
    plan = plan_of(everything)
    cost = plan.cost(protocol=protocol, network="lan")
    for phase in PHASES:
        seconds = sum(getattr(row, phase).seconds for row in cost.scopes.values())
        assert seconds == pytest.approx(getattr(cost, phase).seconds)


def test_the_prediction_follows_latency_and_bandwidth():
    def chain(x, w):
        return engine.scan(lambda carry, _: (carry * carry, None), x + w, length=50)[0]

    slow = plan_of(chain).cost(protocol="2pc-dealer", network={"rtt_ms": 2000, "mbit": 1e3}, **FAST)
    assert slow.online.seconds == pytest.approx(slow.online.rounds, rel=0.05)
    # Each party sends its masked factor, both at once; then one of them sends for the truncation.
    plan = plan_of(lambda x, w: x * w, (100_000,))
    thin = plan.cost(protocol="2pc-dealer", network={"rtt_ms": 0, "mbit": 8e-3}, **FAST)
    assert 0.4 < thin.online.seconds / (thin.online.bytes / 1000) < 0.8
    assert plan.cost().online.seconds is None


RISKY = ["=1+1", "@x", "007", "$\\nonsense$", "größe;=1", 'a,"b"']


def risky_cost():
    def fn(x, y):
        for name in RISKY:
            with engine.scope(name):
                x = x * y
        return x

    return engine.trace(fn, {"x": engine.Input("a", 2), "y": engine.Input("b", 2)}, "a").cost()


def test_scopes_stay_text_in_a_spreadsheet(tmp_path):
    risky_cost().save(tmp_path / "p.csv")
    text = (tmp_path / "p.csv").read_text(encoding="utf-8")
    assert text.startswith("\ufeff") and '"größe;=1"' in text
    names = {row[0] for row in csv.reader(text.splitlines())}
    assert names >= {"'=1+1", "'@x", "'007", "'$\\nonsense$", "größe;=1", 'a,"b"'}


def test_scopes_stay_text_in_a_chart(tmp_path):
    pytest.importorskip("matplotlib")
    risky_cost().save(tmp_path / "p.svg")  # As mathematics, the name would not parse.
    assert "$\\nonsense$" in (tmp_path / "p.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["(no scope)", "(no scope)/inner"])
def test_a_scope_named_as_the_unnamed_row_loses_no_bytes(name):
    def both(x, w):
        with engine.scope(name):
            x = np.maximum(x, w)
        return np.maximum(x * w, w)

    profile = plan_of(both).cost()
    layers = [row for row in report.rows(profile.as_dict()) if row.kind == "layer"]
    assert sum(row.costs["online"]["bytes"] for row in layers) == profile.online.bytes
    for module, row in profile.modules.items():
        inside = [r for n, r in profile.scopes.items() if n.startswith(module)]
        assert row.online.bytes == sum(r.online.bytes for r in inside)
