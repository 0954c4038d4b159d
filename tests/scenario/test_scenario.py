"""Loading, reading and planning: everything that happens before a party connects."""

import sys

import numpy as np
import pytest

from engine.errors import ConfigError, InputError, TraceError
from engine.scenario.check import check_scenario
from engine.scenario.party import prepare
from engine.scenario.schema import Options, load_scenario
from engine.scenario.work import Work
from tests.cli.command import MEAN, PROGRAM, SCENARIO, write_payroll

FROM_PLAN = SCENARIO.replace("payroll.py:payroll", "p.plan")


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def load(scenario=SCENARIO, program=PROGRAM, inputs=None, approve=None):
        file = write_payroll(tmp_path, scenario, program)
        return load_scenario(Options(str(file), {}, inputs or {}, approve))

    return load


def plan_of(scenario, save=None):
    return check_scenario(scenario, save).workflow.plan


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("inputs:", "input:", "s.yaml:3: .*Did you mean 'inputs'"),
        ("column:", "colum:", "s.yaml:4: .*Did you mean 'column'"),
        ("owner: bob", "owner: Bob", "s.yaml:5: .*Did you mean 'bob'"),
        ("owner: bob", "owner: pubic", "s.yaml:5: .*Did you mean 'public'"),
        ("owner: bob, ", "", "s.yaml:5: `owner` of grades must be"),
        ("owner: carol", "owner: shared", "s.yaml:6: .*takes no `value`"),
        ("[0, 1e7]", "[0, 10,000]", "s.yaml:4: `range` of salaries must be"),
        ("[0, 1e7]", "[9, 1]", "s.yaml:4: .*holds no real value"),
        ("1200.5", "1,200.5", "s.yaml:6: .*without commas"),
        ("1200.5", "1, dtype: float", "s.yaml:6: .*float32, integer or boolean"),
        ("1200.5", "1, file: c.csv", "s.yaml:6: .*not both"),
        ("bob.csv", "absent.csv", "s.yaml:5: .*absent.csv does not exist.*`shape:`"),
        ("senior: alice", "senior: alise", "s.yaml:7: .*Did you mean 'alice'"),
        ("senior: alice", "senior: [alice, shared]", "s.yaml:7: .*no other receiver"),
        ("senior:", "seniors:", "s.yaml:7: .*Did you mean 'senior'"),
        (", senior: alice", "", "s.yaml:7: .*who receives senior"),
        ("outputs:", "# outputs:", "s.yaml: `outputs` must say"),
        ("bonus:", "bonuss:", "s.yaml:3: .*Did you mean 'bonus'"),
        (":payroll", ":payrol", "s.yaml:2: .*Did you mean 'payroll'"),
        (":payroll", "", "s.yaml:2: Name the function"),
        ("payroll.py", "payrol.py", "s.yaml:2: .*Did you mean 'payroll.py'"),
        ("payroll.py:payroll", "bob.csv", "s.yaml:2: .*bob.csv"),
    ],
)
def test_a_faulty_scenario_gets_file_line_and_cause(load, old, new, message):
    with pytest.raises(ConfigError, match=message):
        plan_of(load(SCENARIO.replace(old, new)))


@pytest.mark.parametrize(
    ("owner", "old", "new", "message"),
    [
        ("alice", "1e7", "55000", r"salaries\[2\] is outside"),
        ("alice", "alice.csv", "absent.csv", "Cannot read .*absent.csv"),
        ("bob", "grade]", "grade], shape: [4, 2]", r"shape is \[3, 2\], where \[4, 2\]"),
        ("carol", "1200.5", ".inf", "is infinite"),
        ("carol", "1200.5", "1200.5, dtype: integer", "not whole"),
        ("carol", "1200.5", "[[1], [1, 2]]", "differ in length"),
        ("carol", "1200.5", "lots", "must be a number"),
        ("carol", ", value: 1200.5", "", "--input bonus=PATH"),
    ],
)
def test_only_the_owner_meets_a_faulty_input(load, owner, old, new, message):
    scenario = load(SCENARIO.replace(old, new))
    with pytest.raises(InputError, match=f"(?s){owner} cannot supply.*{message}"):
        prepare(scenario, owner, Work())
    for other in set(scenario.parties) - {owner}:
        (name,) = prepare(scenario, other, Work()).values
        assert scenario.inputs[name].owner == other


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("+ bonus", "+ bonsu", "payroll.py:2: NameError: .*bonsu"),
        ("+ bonus", "+", "payroll.py:2: SyntaxError"),
        ("+ bonus", "if bonus > 0 else 0", "payroll.py:2: "),
        ("def", "import no_such_module\ndef", "payroll.py:1: ModuleNotFoundError"),
        ("def", "raise SystemExit(0)\ndef", "payroll.py:1: SystemExit"),
    ],
)
def test_a_program_that_raises_gets_its_own_line(load, old, new, message):
    with pytest.raises(TraceError, match=message):
        plan_of(load(program=PROGRAM.replace(old, new)))


def test_a_program_without_a_result_is_blamed_in_the_scenario(load):
    with pytest.raises(ConfigError, match=r"s\.yaml:2: the function returns no array"):
        plan_of(load(program=PROGRAM.replace("return ", "")))


def test_a_shape_stands_in_for_an_absent_file(load):
    elsewhere = SCENARIO.replace("bob.csv", "absent.csv, shape: [3, 2]")
    assert plan_of(load(elsewhere)).digest == plan_of(load()).digest


def test_input_names_another_file(load, tmp_path):
    np.save(tmp_path / "bonus.npy", 7.5)
    scenario = load(inputs={"bonus": str(tmp_path / "bonus.npy")})
    assert prepare(scenario, "carol", Work()).values["bonus"].data == 7.5
    with pytest.raises(ConfigError, match="Did you mean 'bonus'"):
        load(inputs={"bonsu": "bonus.npy"})


def test_a_plan_file_runs_no_code_and_completes_the_inputs(load, tmp_path):
    digest = check_scenario(load(), tmp_path / "p.plan").approval.digest
    bare = FROM_PLAN.replace(", range: [0, 1e7]", "").partition("outputs")[0]
    for text in FROM_PLAN, bare:
        part = prepare(load(text, "raise RuntimeError", approve=digest), "alice", Work())
        assert part.scenario.inputs["salaries"].range == [[0, 1e7]]
        assert (
            part.workflow.plan(part.values["salaries"].data, np.zeros((3, 2)), 1200.5)["mean"]
            == MEAN
        )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("senior: alice", "senior: bob", "s.yaml:7: In the plan, senior goes to alice"),
        ("owner: carol", "owner: public", "s.yaml:6: In the plan, `owner` of bonus is carol"),
        ("1e7", "1e6", "s.yaml:4: In the plan, `range`"),
        ("bonus:", "bonuss:", "Did you mean 'bonus'"),
        ("  bonus:", "# bonus:", "needs the input 'bonus'"),
        ("carol", "dave", "needs the party 'carol'"),
    ],
)
def test_a_scenario_cannot_contradict_its_plan_file(load, tmp_path, old, new, message):
    plan_of(load(), tmp_path / "p.plan")
    with pytest.raises(ConfigError, match=message):
        plan_of(load(FROM_PLAN.replace(old, new)))


def test_approval_is_for_one_plan(load, tmp_path):
    digest = check_scenario(load(), None).approval.digest
    leaky = PROGRAM.replace("pay.mean()", "pay")
    with pytest.raises(ConfigError, match="not the approved plan"):
        part = prepare(load(program=leaky, approve=digest), "alice", Work())
        part.plan({"salaries": (3,), "grades": (3, 2), "bonus": ()})
    plan_of(load(program=leaky), tmp_path / "p.plan")
    for approved in digest, "":
        with pytest.raises(ConfigError, match="not the approved plan"):
            prepare(load(FROM_PLAN, approve=approved), "alice", Work())
