"""Results as files, read back by other programs' readers."""

import csv
import json
import stat

import numpy as np
import pandas as pd
import pytest

from engine.scenario.outcome import staged
from engine.scenario.results import keep_results
from engine.scenario.work import Work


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
