"""One digest pins what is computed and who learns it, and every party's copy gives the same."""

import re
import sys
from dataclasses import replace

import numpy as np
import pytest

import engine
from engine import PUBLIC, ConfigError, Input
from engine.cli.report import of_check, of_run
from engine.compiler.compile import program_of
from engine.cost.profile import Phase, Profile
from engine.graph.precision import EARLIER
from engine.scenario.check import check_scenario
from engine.scenario.party import prepare
from engine.scenario.schema import Options, load_scenario
from engine.scenario.work import Outcome, Work
from tests.cli.command import JOIN, hushring, run_json, write_join
from tests.launch import sales

PROGRAM = """\
import numpy as np

def even():
    return np.full(3, 1 / 3)

def first():
    return np.array([1.0, 0, 0])

def epoch(weights, pay, scale, region, day):
    return {"weights": weights, "mean": (weights * pay).sum() * scale + region + day}
"""
TRAINING = """\
parties: [alice, bob, carol]
program: m.py:epoch
repeat: 2
inputs:
  weights: {owner: shared, start: m.py:even, file: "saved/{party}"}
  pay: {owner: alice, value: [1, 2, 3], shape: [3]}
  scale: {owner: public, value: 1.25}
  region: {owner: bob, value: north, categories: [north, south], shape: []}
  day: {owner: bob, value: 2024-01-01, dtype: date, shape: []}
outputs: {weights: shared, mean: bob}
"""
SAVED = TRAINING.replace("m.py:epoch", "p.plan").replace("m.py:even", "p.start.plan")
PICK = """\
parties: [alice, bob, carol]
program: pick.plan
roles: {owner: alice, analyst: bob}
inputs:
  pay: {owner: alice, value: [1, 2, 3]}
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "m.py").write_text(PROGRAM)
    inputs = {"pay": Input("owner", (3,)), "w": Input(PUBLIC, (3,))}
    pick = engine.trace(lambda pay, w: pay @ w, inputs, "analyst", state={"w": np.full(3, 0.25)})
    pick.save(tmp_path / "pick.plan")

    def load(text, approve=None, settings=None, inputs=None):
        (tmp_path / "s.yaml").write_text(text)
        return load_scenario(
            Options(str(tmp_path / "s.yaml"), settings or {}, inputs or {}, approve)
        )

    return load


def digest_of(scenario, save=None):
    return check_scenario(scenario, save).approval.digest


def assert_refused(scenario, work=None):
    with pytest.raises(ConfigError, match="not the approved plan"):
        prepare(scenario, "alice", work or Work())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("m.py:even", "m.py:first"),
        ("repeat: 2", "repeat: 3"),
        ("1.25", "1.5"),
        ("[north, south]", "[south, north]"),
        ("2024-01-01, dtype: date", "1, dtype: integer, range: [-25567, 84005]"),
        ("carol", "rival"),
        ("repeat", "ring: 64\nrepeat"),
        ("repeat", "checks: false\nrepeat"),
        ("repeat", "fraction_bits: 8\nrepeat"),
        ("repeat", "protocol: clear\nrepeat"),
        ("repeat", "network: wan\nrepeat"),
        ("repeat", "shards: {count: 2}\nrepeat"),
    ],
)
def test_a_change_beside_the_plan_is_refused(load, old, new):
    approved = check_scenario(load(TRAINING), None)
    changed = load(TRAINING.replace(old, new), approved.approval.digest)
    assert prepare(load(TRAINING.replace(old, new)), "alice", Work()).workflow.digest == (
        approved.workflow.digest
    )
    assert_refused(changed)
    assert_refused(changed, Work(preprocess_runs=1))


def test_each_party_gets_the_digest_from_its_own_copy(load, tmp_path):
    digest = digest_of(load(TRAINING), tmp_path / "p.plan")
    np.save(tmp_path / "scale.npy", np.float32(1.25))
    head, *inputs, outputs = re.split(r"(?m)^(?=  \w|outputs)", SAVED)
    copies = {
        "alice": re.sub("value: (north|2024-01-01), ", "", TRAINING).replace("1, 2, 3", "4, 5, 6"),
        "bob": "timeout: 5\nwait: 9\nring: 256\n" + SAVED.replace("value: 1.25", "file: scale.npy"),
        "carol": "".join([head, *reversed(inputs), outputs])
        .replace("[alice, bob, carol]", '{carol: {}, bob: {address: "b.example:1"}, alice: {}}')
        .replace("saved/", "elsewhere/"),
    }
    for party, text in copies.items():
        assert digest_of(load(text)) == digest
        for work in Work(), Work(preprocess_runs=1):
            assert prepare(load(text, digest), party, work).workflow


def test_roles_and_overrides_are_covered(load, tmp_path):
    digest = digest_of(load(PICK))
    assert_refused(load(PICK.replace("analyst: bob", "analyst: carol"), digest))
    assert_refused(load(PICK + "  w: {owner: public, value: [1, 0, 0]}", digest))
    stated = PICK + "  w: {owner: public, value: [0.25, 0.25, 0.25]}"
    assert prepare(load(stated, digest), "alice", Work()).workflow
    np.save(tmp_path / "w.npy", [0, 1, 0])
    assert_refused(load(stated, digest, inputs={"w": str(tmp_path / "w.npy")}))
    assert_refused(load(stated, digest, settings={"checks": False}))


def test_a_public_value_that_cannot_be_read_gives_no_digest(load):
    absent = PICK + "  w: {owner: public, file: absent.npy}"
    text = of_check(check_scenario(load(absent), None), by_scope=False)
    assert "no digest to approve until 'w'" in text
    assert "0.25" not in text and not re.search("[0-9a-f]{64}", text)
    with pytest.raises(ConfigError, match="covers the input 'w'"):
        prepare(load(absent, digest_of(load(PICK))), "alice", Work(preprocess_runs=1))
    assert prepare(load(absent), "alice", Work(preprocess_runs=1)).workflow


def test_the_number_of_key_columns_is_covered(load, tmp_path):
    write_join(tmp_path)
    wider = JOIN.replace("key: id", "key: [id, age]").replace("key: member", "key: [member, cost]")
    one, two = (check_scenario(load(text), None) for text in (JOIN, wider))
    assert one.workflow.digest == two.workflow.digest
    assert one.approval.digest != two.approval.digest


@pytest.mark.long
def test_the_saved_secret_is_covered(load, tmp_path):
    (tmp_path / "k.py").write_text("def keep(x):\n    return {'pair': (x.sum(), x[0])}")
    (tmp_path / "o.py").write_text("def show(x):\n    return x")
    head = "parties: [alice, bob, carol]\n"
    load(head + "program: k.py:keep\ninputs: {x: {owner: alice, value: [1, 2]}}\noutputs: shared")
    hushring("run", tmp_path / "s.yaml", "--out", tmp_path / "out")
    text = head + (
        "program: o.py:show\noutputs: bob\n"
        "inputs: {x: {owner: shared, file: 'out/{party}/pair.nest', array: '[0]'}}"
    )
    digest = digest_of(load(text))
    assert run_json(tmp_path / "s.yaml", "--approve", digest)["outputs"]["bob"] == {"result": 3}
    assert_refused(load(text.replace("[0]", "[1]"), digest))
    unsaved = text.replace("pair.nest', array: '[0]'", "later.secret', shape: []")
    assert digest_of(load(unsaved)) is None


def test_no_code_runs_beside_a_plan_file(load, tmp_path):
    digest_of(load(TRAINING), tmp_path / "p.plan")
    digest_of(load(sales.write_sales(tmp_path, sales.BY_FUNCTION).read_text()), tmp_path / "q.plan")
    for file in "m.py", "sales.py":
        (tmp_path / file).write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    for key, text in {
        "start": TRAINING.replace("m.py:epoch", "p.plan"),
        "combine": sales.BY_FUNCTION.replace("sales.py:moments", "q.plan"),
    }.items():
        with pytest.raises(ConfigError, match=f"`{key}` must be a plan file"):
            check_scenario(load(text), None)
    with pytest.raises(ConfigError, match="`start` must be a plan file"):
        prepare(load(TRAINING.replace("m.py:epoch", "p.plan")), "alice", Work())
    assert not (tmp_path / "ran").exists()


def saved_sales(load, tmp_path):
    sales.write_sales(tmp_path)
    digest = digest_of(load(sales.BY_FUNCTION), tmp_path / "q.plan")
    text = sales.BY_FUNCTION.replace("sales.py:moments", "q.plan")
    (tmp_path / "sales.py").unlink()
    return text.replace("sales.py:overall", "q.combine.plan"), digest


def test_shards_are_covered_and_can_be_plan_files(load, tmp_path):
    sales.write_sales(tmp_path)
    texts = [sales.SCENARIO, sales.BY_FUNCTION, sales.SCENARIO.replace("count: 3", "count: 2")]
    texts.append(sales.SCENARIO.replace("total: alice", "total: bob"))
    digests = [digest_of(load(text), tmp_path / f"{n}.plan") for n, text in enumerate(texts)]
    assert len(set(digests)) == len(texts)
    assert digest_of(load(sales.SCENARIO.replace("sales.py:sales", "0.plan"))) == digests[0]
    text, digest = saved_sales(load, tmp_path)
    assert digest_of(load(text)) == digest_of(load(text.replace("outputs: bob", ""))) == digest
    renamed = text.replace("bob", "carol").replace("{party}", "alice") + "roles: {bob: carol}"
    assert program_of(check_scenario(load(renamed), None).workflow.combining).parties == ("carol",)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("outputs: bob", "outputs: alice", "In the plan, mean goes to bob"),
        (
            "count: 3",
            "count: 2",
            r"not this scenario's plan for a shard with amount of shape \[6\]",
        ),
        ("q.combine.plan", "q.plan", "does not take what the shards give"),
        ("program: q.plan", "program: opens.plan", "opens an output"),
        ("program: q.plan", "program: alone.workflow", r"differ in size.*alone\.2\.plan"),
    ],
)
def test_plan_files_must_fit_the_shards(load, tmp_path, old, new, message):
    text, _ = saved_sales(load, tmp_path)
    (tmp_path / "alone.workflow").write_bytes((tmp_path / "q.plan").read_bytes())
    inputs = dict(program_of(engine.Plan.load(tmp_path / "q.plan")).inputs)
    engine.trace(lambda price, amount, tax: price, inputs, "bob").save(tmp_path / "opens.plan")
    with pytest.raises(ConfigError, match=message):
        check_scenario(load(text.replace(old, new)), None)


@pytest.mark.long
def test_approved_shards_run_from_plan_files(load, tmp_path):
    pytest.importorskip("ray")
    text, digest = saved_sales(load, tmp_path)
    load("protocol: 2pc\n" + text)
    outputs = run_json(tmp_path / "s.yaml", "--approve", digest)["outputs"]
    assert outputs["bob"] == pytest.approx({"mean": sales.PAID.mean(), "most": sales.PAID.max()})


def test_check_shows_what_its_one_digest_covers(load, tmp_path):
    load(TRAINING)
    done = hushring("check", tmp_path / "s.yaml", "--save-plan", tmp_path / "p.plan")
    assert re.findall("[0-9a-f]{64}", done.stdout + done.stderr) == [digest_of(load(SAVED))]
    shown = " ".join(done.stdout.split())
    for term in "repeat 2", "ring 256", "checks true", "public scale 1.25", '["north", "south"]':
        assert term in shown
    assert "0.333" in shown.partition("The plan of `start`")[2].partition("each epoch")[0]


def test_check_shows_public_dates_and_categories_as_they_are_written(load):
    text = TRAINING.replace("region: {owner: bob", "region: {owner: public")
    text = text.replace("day: {owner: bob", "day: {owner: public")
    shown = " ".join(of_check(check_scenario(load(text), None), False).split())
    assert 'public region "north"' in shown and "public day 2024-01-01" in shown


def test_check_names_only_the_users_own_lines(tmp_path):
    scenario = write_join(tmp_path)
    (tmp_path / "rows.py").write_text("def rows(people):\n    return people, 12345\n")
    shown = hushring("check", scenario).stdout
    assert re.search("rows.py:1 +integer +12345", shown)
    assert "s.yaml:4" in shown and "?" not in shown


def test_who_learned_what_tells_a_dotted_key_from_a_nest(load):
    pay = np.array(1.0)
    outputs = {"alice": {"a.b": pay}, "bob": {"a": {"b": pay}}}
    cost = Profile(Phase(seconds=0.0), Phase(seconds=0.0))
    outcomes = {party: Outcome(received, cost, (256, 80)) for party, received in outputs.items()}
    shown = " ".join(of_run(load(TRAINING), outcomes, None, False).split())
    assert "alice ['a.b'] bob a " in shown


def test_check_says_which_format_was_chosen_and_the_digest_covers_it(tmp_path):
    def check(file):
        scenario = tmp_path / "old.yaml"
        scenario.write_text(
            f"parties: [alice, bob, carol]\nprogram: {file}\n"
            "inputs: {x: {owner: alice, value: [1, 2]}}\n"
        )
        return check_scenario(load_scenario(Options(str(scenario), {}, {})), None)

    plan = engine.trace(lambda x: x.sum(), {"x": Input("alice", 2)}, "bob")
    plan.save(tmp_path / "new.plan")
    engine.Plan(replace(program_of(plan), pinned=EARLIER)).save(tmp_path / "old.plan")
    new, old = check("new.plan"), check("old.plan")
    assert new.workflow.digest == old.workflow.digest
    assert new.approval.digest != old.approval.digest
    assert "ring 256 with 80 fraction bits, because input x is float64" in of_check(new, False)
    assert "ring 128 with 32 fraction bits, because the plan's file" in of_check(old, False)


def test_a_small_result_is_not_printed_as_0(load):
    outputs = {"one": np.array(3.25e-11), "many": np.array([2.5, -6e-12, 1e-24])}
    outcomes = {"bob": Outcome(outputs, Profile(Phase(seconds=0), Phase(seconds=0)), (256, 80))}
    shown = of_run(load(TRAINING), outcomes, None, False)
    assert "3.25e-11" in shown and "[2.5 -6e-12 0.0]" in shown


@pytest.mark.parametrize(
    ("format", "text"), [((256, 80), "[0.000123457 2.1e-09]"), ((128, 32), "[0.000123457 2e-09]")]
)
def test_a_small_result_shows_the_digits_that_its_format_holds(load, format, text):
    outputs, profile = {"x": np.array([1.234567e-4, 2.1e-9])}, Profile(*[Phase(seconds=0)] * 2)
    assert text in of_run(load(TRAINING), {"bob": Outcome(outputs, profile, format)}, None, False)
