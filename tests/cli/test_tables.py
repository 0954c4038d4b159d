"""Scenarios of secret tables, from their files to labelled results."""

import csv
import json
import shutil

import pytest

from tests.cli.command import ROOT, hushring

PROGRAM = """\
def study(patients, claims):
    t = patients.merge(claims, on="id", validate="one_to_many")
    groups = t.groupby("region").agg(n=("cost", "size"), mean=("cost", "mean"), last=("day", "max"))
    return {"groups": groups, "first": t.paid.min()}

def keep(patients, claims):
    return {"rows": patients.merge(claims, on="id", validate="one_to_many")}

def later(rows):
    return rows.groupby("id").cost.sum().sum() + rows.id.nunique()
"""
SCENARIO = """\
parties: [alice, bob, carol]
program: study.py:study
inputs:
  patients:
    owner: alice
    file: patients.csv
    rows: 9
    table: {id: {dtype: text}, region: {categories: ["=north", south]}}
  claims:
    owner: bob
    file: claims.csv
    table:
      id: {dtype: text, header: Member}
      cost: {missing: true, range: [0, 1000]}
      day: {dtype: date, range: [2020-01-01, 2029-12-31]}
      paid: {dtype: timestamp}
outputs: alice
min_group: 2
"""
CLAIMS = """\
Claims of 2026

Day;Cost;Member;Paid
31.01.2026;10,5;a;2026-02-01 09:30
02.03.2026;20;b;2026-03-05 10:00
15.01.2026;NA;a;2026-02-02 11:00
20.01.2026;99;c;2026-02-03 12:00
21.01.2026;7;x;2026-01-21 13:00
"""
GROUPS = {"region": ["=north"], "n": [3], "mean": [15.25], "last": ["2026-03-02"]}


@pytest.fixture
def write(tmp_path):
    (tmp_path / "study.py").write_text(PROGRAM)
    (tmp_path / "patients.csv").write_text("region,id\n=north,a\n=North,b\nsouth,c\n")
    (tmp_path / "claims.csv").write_text(CLAIMS)

    def write(text=SCENARIO):
        (tmp_path / "s.yaml").write_text(text)
        return tmp_path / "s.yaml"

    return write


@pytest.mark.long
def test_results_have_their_labels_and_say_what_was_left_out(write, tmp_path):
    done = hushring("run", write(), "--out", tmp_path / "out", "--format", "csv")
    words = " ".join(done.stdout.split())
    assert "region n mean last =north 3 15.25 2026-03-02 Groups of fewer than 2 rows" in words
    assert "first 2026-02-01 09:30:00" in words and "south" not in words
    assert "claims.csv" in done.stderr and "5 rows" in done.stderr
    lines = (tmp_path / "out/alice/groups.csv").read_text("utf-8-sig").splitlines()
    assert next(csv.reader(lines)) == ["region", "n", "mean", "last"]
    assert [*csv.reader(lines)][1:] == [["'=north", "3", "15.25", "2026-03-02"]]
    assert lines[1].endswith(",2026-03-02")
    assert "groups: Groups of fewer than 2" in (tmp_path / "out/alice/notes.txt").read_text()


@pytest.mark.long
def test_an_owner_without_rows_takes_part_and_no_old_note_or_empty_line_is_left(write, tmp_path):
    hushring("run", write(), "--out", tmp_path / "out")
    (tmp_path / "patients.csv").write_text("region,id\n")
    hushring(
        "run", write(SCENARIO.replace("min_group: 2", "min_group: 1")), "--out", tmp_path / "out"
    )
    assert (tmp_path / "out/alice/notes.txt").read_text() == ""
    assert (tmp_path / "out/alice/first.csv").read_text("utf-8-sig").split() == ['"first"', "NaN"]


@pytest.mark.long
def test_a_saved_plan_runs_and_is_held_to_the_scenario(write, tmp_path):
    checked = hushring("check", write(), "--save-plan", tmp_path / "study.plan")
    assert "categories ['=north', 'south']" in checked.stdout
    saved = SCENARIO.replace("study.py:study", "study.plan")
    printed = json.loads(hushring("run", write(saved), "--json").stdout)
    assert printed["outputs"]["alice"] == {"groups": GROUPS, "first": "2026-02-01 09:30:00"}
    assert "left out" in printed["notes"]["groups"]
    for change, message in [
        (('["=north", south]', '[south, "=north"]'), "other columns"),
        (("min_group: 2", "min_group: 5"), "its own `min_group`"),
    ]:
        assert message in hushring("check", write(saved.replace(*change)), status=2).stderr


@pytest.mark.long
def test_a_table_that_stays_shared_is_taken_by_a_later_scenario(write, tmp_path):
    keeping = SCENARIO.replace(":study", ":keep").replace("outputs: alice", "outputs: shared")
    hushring("run", write(keeping), "--out", tmp_path / "kept")
    later = "parties: [alice, bob, carol]\nprogram: study.py:later\noutputs: bob\n"
    shutil.copytree(ROOT / "tests/samples/version-2.table.nests", tmp_path / "sample")
    for kept in "kept", "sample":
        inputs = f'inputs: {{rows: {{owner: shared, file: "{kept}/{{party}}/rows.nest"}}}}'
        printed = json.loads(hushring("run", write(later + inputs), "--json").stdout)
        assert printed["outputs"]["bob"]["result"] == 129.5 + 3


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("min_group: 2", "", "study.py:3: the plan opens these groups"),
        ("rows: 9", "rows: 2", "It has 3 rows, and the plan's `rows` allows 2"),
        ("[0, 1000]", "[0, 50]", "line 7 of"),
        ("rows: 9", "shape: [9]", "A table takes no `shape`"),
        ("{dtype: timestamp}", "{dtype: time}", "timestamp or text"),
    ],
)
def test_mistakes_are_named(write, old, new, message):
    assert message in " ".join(
        hushring("check", write(SCENARIO.replace(old, new)), status=2).stderr.split()
    )
