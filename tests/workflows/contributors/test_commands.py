"""Contributors from scenarios, with the real commands."""

import asyncio
import itertools
import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import engine
from engine.scenario.party import prepare, take_part
from engine.scenario.schema import Options, load_scenario
from engine.scenario.work import Work
from tests.cli.command import ROOT, finish, hushring, run_json, start
from tests.workflows.contributors.survey import FIRMS, Survey, assert_totals, staff_of

SAMPLE = Path(__file__).with_name("version1")
PROGRAM = """\
def totals(staff):
    return staff.groupby("contributor", observed=True).agg(
        n=("sex", "size"), pay=("pay", "sum"), years=("years", "max")
    )
"""
COMPUTATION = """\
program: totals.py:totals
min_group: 1
outputs: north
inputs:
  staff:
    owner: contributors
    file: "{contributor}.csv"
    rows: 6
    table:
      pay: {range: [10, 1e6], missing: true}
      years: {dtype: integer, range: [1, 60]}
      sex: {categories: [f, m]}
"""
LOCAL = f"parties: [north, south, west]\ncontributors: {FIRMS}\n{COMPUTATION}"


def write(directory, text=LOCAL, firms=FIRMS):
    (directory / "totals.py").write_text(PROGRAM)
    for firm in firms:
        staff_of(firm).to_csv(directory / f"{firm}.csv", index=False)
    (directory / "s.yaml").write_text(text)
    return directory / "s.yaml"


def deployed(survey):
    lines = (f"{key}: {json.dumps(value)}\n" for key, value in survey.config.items())
    return write(survey.directory, "".join(lines) + COMPUTATION)


def assert_sums(result, firms):
    assert result["contributor"] == firms
    np.testing.assert_allclose(result["pay"], [staff_of(x)["pay"].sum() for x in firms], 1e-14)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("    rows: 6\n", "", "the most `rows` of each"),
        ("contributors: [", "repeat: 1\n#", "List the `contributors`"),
        ("'acme'", "'North'", "North is a party"),
        ("'acme'", "'Birch'", "contributor 'birch' is listed twice"),
        ("min_group: 1", "min_contributors: 5", "only 4 are listed"),
        ("owner: contributors", "owner: north", "No input has `owner: contributors`"),
        ("inputs:", "inputs:\n  old: {owner: shared, file: x.secret}", "no shared input"),
        (str(FIRMS), "acme", "must list their names"),
        (str(FIRMS), "{acme: {address: 'a:1'}}", "only dials"),
    ],
)
def test_an_unsound_scenario_is_refused(tmp_path, old, new, message):
    file = write(tmp_path, LOCAL.replace(old, new), [])
    with pytest.raises(engine.ConfigError, match=message):
        load_scenario(Options(str(file), {}, {}))


def test_a_party_may_still_be_named_contributors(tmp_path):
    text = "parties: [contributors, b]\nprogram: p.py:f\ninputs: {x: {owner: contributors}}\n"
    scenario = load_scenario(Options(str(write(tmp_path, text, [])), {}, {}))
    assert scenario.holders("x") == ("contributors",)


@pytest.mark.long
@pytest.mark.parametrize("protocol", ["3pc", "2pc", "2pc-dealer", "clear"])
def test_a_local_run_includes_the_contributors(tmp_path, protocol):
    text = LOCAL if protocol == "3pc" else LOCAL.replace(", west", "")
    printed = run_json(write(tmp_path, text, FIRMS[:3]), "--set", f"protocol={protocol}")
    assert_sums(printed["outputs"]["north"]["result"], FIRMS[:3])
    left_out = {"delta": "it submitted nothing"}
    assert printed["contributors"] == {"included": FIRMS[:3], "left_out": left_out}


@pytest.mark.long
def test_a_plan_file_check_compare_and_a_store(tmp_path):
    file = write(tmp_path, LOCAL.replace(", west", ""))
    digest = hushring("check", file, "--save-plan", tmp_path / "s.plan").stdout.split()[-1]
    hushring("compare", file)
    file.write_text(file.read_text().replace("totals.py:totals", "s.plan"))
    hushring("preprocess", file, "--store", tmp_path / "store")
    printed = run_json(file, "--approve", digest, "--store", tmp_path / "store")
    assert_sums(printed["outputs"]["north"]["result"], FIRMS)
    (tmp_path / "birch.csv").write_text("pay,years,sex\n5,1,f\n")
    for command in "check", "run":
        assert "birch cannot supply" in hushring(command, file, status=2).stderr


@pytest.mark.long
def test_collect_submit_and_run(tmp_path):
    survey = Survey(tmp_path)
    file = deployed(survey)
    digest = hushring("check", file).stdout.split()[-1]
    assert digest == survey.study.digest(survey.config)
    seats = [(file, "--party", x, "--inbox", survey.inbox(x)) for x in survey.parties]
    collectors = [start("collect", *seat) for seat in seats]
    try:
        for firm in FIRMS[:3]:
            done = hushring("submit", file, "--contributor", firm, "--approve", digest)
            assert f"Receipt for {firm}" in done.stdout and done.stdout.count("stored its") == 3
    finally:
        for collector in collectors:
            collector.send_signal(signal.SIGINT)
    assert all("has stored cedar's" in finish(x).stderr for x in collectors)
    audit = tmp_path / "audit"
    north, *others = map(finish, [start("run", *x, "--json", "--audit", audit) for x in seats])
    assert_sums(json.loads(north.stdout)["outputs"]["north"]["result"], FIRMS[:3])
    assert all("Left out: delta: it submitted nothing" in x.stderr for x in others)
    assert {json.loads(line)["approved"] for line in audit.read_text().splitlines()} == {digest}
    for again in map(finish, [start("run", *seat) for seat in seats]):
        assert again.returncode == 1 and "The study is closed" in again.stderr


def dying(step, *arguments):
    script = Path(__file__).with_name("dying.py")
    command = [sys.executable, script, step, *arguments]
    return subprocess.Popen([*map(str, command)], cwd=ROOT, stderr=subprocess.DEVNULL)


@pytest.mark.long
async def test_a_collector_killed_at_each_write_keeps_what_it_receipted(tmp_path):
    survey = Survey(tmp_path, "2pc-dealer")
    seat = "collect", deployed(survey), "--party", "south", "--inbox", survey.inbox("south")
    later, endings = staff_of("acme", seed=1), set()
    for step in itertools.count(1):
        for party in survey.parties:
            shutil.rmtree(survey.inbox(party), ignore_errors=True)
        collector, receipted = dying(step, *seat), []

        async def submit_twice(receipted=receipted):
            for table in staff_of("acme"), later:
                receipted.append((await survey.submit("acme", table))[1])

        try:
            async with survey.collecting("north"):
                submitting = asyncio.create_task(submit_twice())
                while collector.poll() is None and not submitting.done():
                    await asyncio.sleep(0.01)
                submitting.cancel()
                await asyncio.wait([submitting])
        finally:
            collector.kill()
            collector.wait()
        await survey.gather(FIRMS[1:])
        assert not list(survey.inbox("south").glob(".*"))
        share = survey.inbox("south") / "acme.share"
        assert share.exists() or not receipted
        result = await survey.run()
        reason = survey.study.attendance("south").left_out.get("acme", "")
        assert "damaged" not in reason
        tables = {firm: staff_of(firm) for firm in FIRMS[bool(reason) :]}
        if (
            not reason
            and receipted
            and result["pay"].iloc[0] != pytest.approx(tables["acme"].pay.sum())
        ):
            tables["acme"] = later
        assert_totals(result, tables)
        endings.add((len(receipted), reason))
        if len(receipted) == 2:
            assert tables["acme"] is later
            break
    assert {count for count, _ in endings} == {0, 1, 2}


@pytest.mark.long
async def test_a_party_killed_at_each_write_never_gives_two_different_results(tmp_path):
    survey = Survey(tmp_path)
    seat = "run", deployed(survey), "--party", "west", "--inbox", survey.inbox("west")
    stages = set()

    async def run_as(me):
        scenario = load_scenario(Options(str(seat[1]), {}, {}, None, me, str(survey.inbox(me))))
        async with engine.connect(survey.config, me, reconnect=0) as party:
            outcome = await take_part(prepare(scenario, me, Work()), party, None, lambda *_: None)
        return outcome.outputs

    for step in itertools.count(1):
        for party in survey.parties:
            shutil.rmtree(survey.inbox(party), ignore_errors=True)
        await survey.gather(FIRMS[1:])
        west = dying(step, *seat)
        runs = [asyncio.create_task(run_as(me)) for me in ("north", "south")]
        try:
            status = await asyncio.to_thread(west.wait, 60)
        finally:
            west.kill()
        for run in (await asyncio.wait(runs, timeout=1))[1]:  # West died before it connected.
            run.cancel()
        first, _ = await asyncio.gather(*runs, return_exceptions=True)
        stages |= {file.stem for file in survey.inbox("west").glob("*.json")}
        try:
            await survey.gather(["acme"])
            firms = FIRMS
        except engine.StudyError:
            firms = FIRMS[1:]
        second = (await survey.ends())[0]
        assert isinstance(first, dict) or isinstance(second, pd.DataFrame), (first, second)
        if isinstance(first, dict):
            assert_sums(first["result"].columns, firms)
        if isinstance(second, pd.DataFrame):
            assert_totals(second, firms)
        if status == 0:
            assert "closed" in str(second)
            break
    assert stages == {"study", "sealed", "begun", "closed"}


async def test_inboxes_and_an_unfinished_submission_of_version_1_go_on(tmp_path):
    """North has acme's share, and south does not. The others' are whole."""
    survey = Survey(tmp_path, "2pc-dealer")
    shutil.copytree(SAMPLE, tmp_path, dirs_exist_ok=True)
    plan = engine.Plan.load(tmp_path / "totals.plan")
    survey.study = engine.workflows.Study(plan, contributors=FIRMS, inbox=survey.inbox("{party}"))
    acme, birch, cedar = (pd.read_csv(tmp_path / f"{firm}.csv") for firm in FIRMS[:3])
    async with survey.collecting("south"):
        await survey.submit("acme", acme)
    assert_totals(await survey.run(), {"acme": acme, "birch": birch, "cedar": cedar})

    file = survey.inbox("north") / "study.json"
    file.write_text(file.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(engine.StudyError, match="later release"):
        survey.study.attendance("north")


@pytest.mark.long
def test_the_five_sites_equal_pandas(monkeypatch):
    monkeypatch.syspath_prepend(directory := ROOT / "scenarios/five_sites")
    table = pd.concat(map(pd.read_csv, sorted(directory.glob("*.csv"))), ignore_index=True)
    outputs = run_json(directory / "scenario.yaml")["outputs"]
    assert len(table) == 442 and outputs["registry"] == {}
    for name, expected in __import__("pooled").pooled(table).items():
        for column in expected:
            np.testing.assert_allclose(outputs["university"][name][column], expected[column], 1e-12)


@pytest.mark.long
def test_the_pay_survey_equals_pandas(monkeypatch):
    monkeypatch.syspath_prepend(directory := ROOT / "scenarios/pay_survey")
    files = sorted(directory.glob("firms/*.csv"))
    table = pd.concat(pd.read_csv(file).assign(contributor=file.stem) for file in files)
    printed = run_json(directory / "scenario.yaml")
    expected = __import__("pay").medians(table).query("people >= 20").reset_index()
    assert len(printed["contributors"]["included"]) == 50 and len(expected) == 11
    result = pd.DataFrame(printed["outputs"]["association"]["result"])
    pd.testing.assert_frame_equal(result, expected, rtol=1e-12)
