"""A join through the real commands."""

import json
import subprocess
import sys

import pandas as pd
import pytest

from tests.cli.command import JOIN, JOINED, ROOT, hushring, rows_of, run_json, write_join


@pytest.mark.long
def test_a_join_runs_and_its_table_is_written_as_csv(tmp_path):
    file = write_join(tmp_path)
    (tmp_path / "claims.csv").rename(tmp_path / "export.csv")
    moved = f"--input=people.bob={tmp_path}/export.csv"
    hushring("run", file, moved, "--out", tmp_path / "out", "--format", "csv")
    assert rows_of(pd.read_csv(tmp_path / "out/alice/result.csv")) == JOINED
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["alice"]


@pytest.mark.long
@pytest.mark.parametrize("protocol", ["2pc", "2pc-dealer", "clear"])
def test_an_approved_plan_file_joins_from_a_store(tmp_path, protocol):
    text = f"protocol: {protocol}\n" + JOIN.replace(", carol", "")
    file = write_join(tmp_path, text)
    shown = hushring("check", file, "--save-plan", tmp_path / "p.plan").stdout
    assert "The join people reveals the tables' sizes" in shown
    assert "s.yaml:5" in shown  # as the place of the join's steps
    assert "people.bob    5 rows" in shown
    file.write_text(text.replace("rows.py:rows", "p.plan"))
    flags = ["--approve", shown.split()[-1], "--store", tmp_path / "store"]
    hushring("preprocess", file, *flags)
    assert rows_of(run_json(file, *flags)["outputs"]["alice"]) == JOINED


@pytest.mark.long
def test_a_shared_output_stays_a_secret_file_in_every_format(tmp_path):
    outputs = "outputs: {age: shared, region: alice, cost: alice, matched: alice}"
    file = write_join(tmp_path, JOIN.replace("outputs: alice", outputs))
    for format in "json", "csv":
        hushring("run", file, "--out", tmp_path / format, "--format", format)
        assert (tmp_path / format / "bob/age.secret").is_file()
    written = json.loads((tmp_path / "json/alice/result.json").read_text())
    assert written["age"] == {"secret": str(tmp_path / "json/alice/age.secret")}
    assert sum(written["cost"]) == pd.read_csv(tmp_path / "csv/alice/cost.csv").cost.sum() == 7
    assert "Add --out" in hushring("run", file, "--format", "csv", status=2).stderr


def test_a_local_run_s_parent_starts_its_children_without_numpy(tmp_path):
    code = (
        "import sys, engine.cli.commands as c, engine.cli.report, engine.launch.local;"
        f"c._Request({str(write_join(tmp_path))!r}, None, None).load();"
        "sys.exit('numpy' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
