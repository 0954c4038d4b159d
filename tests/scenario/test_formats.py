"""Results as files, read back by other programs' readers."""

import csv
import json
import stat
from unicodedata import normalize

import numpy as np
import pandas as pd
import pytest

from engine.scenario.results import keep_results
from engine.scenario.work import Work, staged
from tests.cli.command import hushring


def write(result, out, format):
    with staged(out) as staging:
        keep_results(result, "alice", Work(out=out, staging=staging, format=format))
    return {file.name: file for file in out.glob("alice/*")}


def read(file):
    return pd.read_csv(file, engine="python")


def test_equally_long_vectors_are_one_table_whose_numbers_come_back_exactly(tmp_path):
    table = {
        "key": np.array([-1, 2**62 - 1, 0]),
        "mean": np.array([-0.1 - 0.2, 2.0**-32, np.nan]),
        "größer": np.array([True, False, True]),
    }
    (file,) = write(table, tmp_path, "csv").values()
    assert (file.name, stat.S_IMODE(file.stat().st_mode)) == ("result.csv", 0o600)
    pd.testing.assert_frame_equal(read(file), pd.DataFrame(table), check_exact=True)


def test_every_other_array_gets_a_file(tmp_path):
    cube = np.arange(12).reshape(2, 3, 2)
    result = {
        "fit": {"a": 1.5, "b": -2},
        "cube": cube,
        "parts": [np.array([np.nan, 1]), 3],
        "x": None,
    }
    files = write(result, tmp_path, "csv")
    assert sorted(files) == ["cube.csv", "fit.csv", "parts[0].csv", "parts[1].csv"]
    assert read(files["fit.csv"]).to_dict("list") == {"a": [1.5], "b": [-2]}
    assert read(files["cube.csv"])["cube[2, 1]"].tolist() == cube[:, 2, 1].tolist()
    np.testing.assert_array_equal(read(files["cube.csv"]), cube.reshape(2, 6))
    np.testing.assert_array_equal(read(files["parts[0].csv"])["parts"], [np.nan, 1])


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    risky = ["=1+1", "-x", "+x", "@x", "\t=1", " =1", "007", "1/2", "TRUE", "MARCH1", "'a", ""]
    plain = ["cost", 'a,"b"\nc', "margin", "_x"]
    files = write({name: np.array([-1]) for name in risky + plain}, tmp_path, "csv")
    with files["result.csv"].open(newline="") as stream:
        header, row = csv.reader(stream)
    assert header == [f"'{name}" for name in risky] + plain
    assert set(row) == {"-1"}


def test_json_has_no_bare_nan(tmp_path):
    files = write({"=a": np.array([np.nan, -0.1, np.inf]), "b": [np.True_]}, tmp_path, "json")
    loaded = json.loads(files["result.json"].read_text(), parse_constant=pytest.fail)
    assert loaded == {"=a": [None, -0.1, None], "b": [True]}


@pytest.mark.parametrize("format", ["csv", "json", "npy"])
def test_a_failed_run_leaves_the_earlier_results(tmp_path, format):
    (file,) = write(np.array([1]), tmp_path, format).values()
    before = file.read_bytes()

    def fail():
        with staged(tmp_path) as staging:
            keep_results(np.array([2]), "alice", Work(out=tmp_path, staging=staging, format=format))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [file]
    assert file.read_bytes() == before
    assert write({"others": None}, tmp_path / "nothing", format) == {}


ALIKE = {1: 1, "1": 2, "1~2": 3, "a.b": 4, "a": {"b": 5, 7: 6, "7": 7}, "x" * 300: 8, "x" * 301: 9}


def numbers_in(files):
    for file in files:
        if file.suffix == ".npy":
            yield np.load(file).item()
        elif file.suffix == ".csv":
            yield from read(file).iloc[0]
        else:
            yield from pd.json_normalize(json.loads(file.read_text()), sep="/").iloc[0]


@pytest.mark.parametrize("format", ["csv", "json", "npy"])
def test_names_that_look_alike_all_survive(tmp_path, format):
    assert sorted(numbers_in(write(ALIKE, tmp_path, format).values())) == [*range(1, 10)]


@pytest.mark.long
def test_names_that_look_alike_all_reach_the_terminal(tmp_path):
    program = "def f(x):\n    return {1: x, '1': x + 1, 'a.b': x + 2, 'a': {'b': x + 3}}\n"
    (tmp_path / "f.py").write_text(program)
    (tmp_path / "s.yaml").write_text(
        "parties: [alice, bob, carol]\nprogram: f.py:f\noutputs: bob\n"
        "inputs: {x: {owner: alice, value: 10}}\n"
    )
    lines = hushring("run", tmp_path / "s.yaml").stdout.splitlines()[1:5]
    shown = {name: float(value) for name, value in map(str.split, lines)}
    assert shown == {"1~2": 10, "1": 11, "['a.b']": 12, "a.b": 13}


@pytest.mark.parametrize("format", ["csv", "npy"])
def test_letter_case_tells_files_apart_only_where_the_file_system_does(tmp_path, format):
    result = {"R": 1, "r": 2, "m": [{"x": 3}], "M": [{"x": 4}], "\u00c5": 5, "\u212b": 6}
    with staged(tmp_path) as staging:
        twin = staging.with_name(staging.name.swapcase())
        if not twin.exists():
            assert f"R.{format}" in write(result, tmp_path / "exact", format)
            twin.symlink_to(staging)  # As on macOS, it answers to both names.
        keep_results(result, "alice", Work(out=tmp_path, staging=staging, format=format))
    files = {normalize("NFD", file.name).casefold(): file for file in tmp_path.glob("alice/*")}
    assert sorted(numbers_in(files.values())) == [*range(1, 7)]
