"""The benchmark, at a tiny size. Nothing here depends on how long it takes."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pytest

import engine
from benchmarks.measure import Comparison, Measurement, compare
from benchmarks.report import table
from benchmarks.suite import publish, ratios_on
from benchmarks.worker import BenchmarkError
from benchmarks.workloads import WORKLOADS

pytestmark = pytest.mark.long

ROOT = Path(__file__).parents[2]
SETTINGS = {"protocol": "3pc", "ring": 64, "fraction_bits": 18, "checks": False}


def bench(*arguments):
    command = [sys.executable, "-m", "benchmarks", "--size", "8", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=200)


def test_the_join_is_right():
    """It starts from its owners' tables, so only the parties' processes can run it."""
    assert compare("join", 8, SETTINGS, runs=1, spu_python=None).hushring.error == 0


@pytest.mark.parametrize("name", [name for name in WORKLOADS if name != "join"])
def test_every_workload_on_shares_is_right(name):
    workload = WORKLOADS[name]
    function, operands = partial(workload.function, np, 8), workload.operands(8, 18)
    answer = engine.simulate(function, *operands, **SETTINGS).value
    np.testing.assert_allclose(answer, function(*operands), 0, workload.last_places / 2**18)


def test_the_command_times_workloads_in_processes():
    done = bench("mul", "sort", "--json", "--runs", "3")
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert report["settings"] == SETTINGS
    assert [result["workload"] for result in report["results"]] == ["mul", "sort"]
    for result in report["results"]:
        ours = result["hushring"]
        assert len(ours["runs"]) == 3
        assert ours["seconds"] == median(ours["runs"])
        assert min(ours["bytes"], ours["rounds"], ours["peak_memory"]) > 0
        assert result["spu"] is result["ratio"] is None


@pytest.mark.parametrize("protocol", ["2pc", "2pc-dealer"])
def test_the_two_party_rows_count_the_offline_phase(protocol):
    done = bench("less", "--json", "--runs", "1", "--size", "4096", "--protocol", protocol)
    assert done.returncode == 0, done.stderr
    operand = engine.Input(engine.SHARED, 4096)
    plan = engine.trace(lambda x, y: x < y, {"x": operand, "y": operand}, engine.SHARED)
    cost = plan.cost(**SETTINGS | {"protocol": protocol})
    sent = json.loads(done.stdout)["results"][0]["hushring"]["bytes"]
    assert sent - cost.online.bytes == pytest.approx(cost.offline.bytes, rel=0.1)


def test_settings_reach_the_parties():
    done = bench("mul", "--json", "--set", "ring=128")
    assert json.loads(done.stdout)["results"][0]["hushring"]["error"] <= 2**-32


def test_the_dealer_and_the_parties_run_on_another_path():
    done = bench("matmul", "--path", "portable", "--protocol", "2pc-dealer", "--runs", "1")
    assert done.returncode == 0, done.stderr
    assert "kernels held to portable" in done.stdout


def test_a_wrong_answer_fails_the_benchmark(monkeypatch):
    # Only this process sees the change, so the parties still multiply.
    monkeypatch.setitem(
        WORKLOADS, "mul", replace(WORKLOADS["mul"], function=lambda xp, n, x, y: x + y)
    )
    with pytest.raises(BenchmarkError, match="mul is off by"):
        compare("mul", 8, SETTINGS, runs=1, spu_python=None)


def test_a_worker_that_dies_ends_the_benchmark():
    with pytest.raises(BenchmarkError, match="worker ended during 'prepare'"):
        compare("mul", 8, SETTINGS, runs=1, spu_python=shutil.which("false"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["matmull"], "Did you mean 'matmul'?"),
        (["--set", "ring=32"], "ring must be 64, 128 or 256"),
        (["--spu-python", "no/such/python"], "There is no program"),
        (["--set", "network=wan", "--spu-python", sys.executable], "only Hushring's links"),
    ],
)
def test_bad_arguments_are_explained(arguments, message):
    done = bench(*arguments)
    assert done.returncode == 2
    assert message in done.stderr


def test_the_table_pairs_the_two_systems():
    ours = Measurement(0.5, [0.5], 2_000_000, 2, 100_000_000, 0.0)
    theirs = Measurement(2.0, [2.0], 5_000_000, 3, 300_000_000, 0.25)
    heading, _, row = (
        [cell.strip() for cell in line.strip("|").split("|")]
        for line in table([Comparison("mul", 1000, ours, theirs, 4.0)]).splitlines()
    )
    assert dict(zip(heading, row, strict=True)) == {
        "workload": "mul: 1,000 products",
        "ratio": "4.0",
        "seconds": "0.500 / 2.000",
        "MB sent": "2.00 / 5.00",
        "rounds": "2 / 3",
        "peak MB": "100 / 300",
        "error": "0 / 2.5e-01",
        "runs": "1 / 1",
    }


def test_the_page_of_figures_holds_one_machines(tmp_path):
    page, titles = tmp_path / "figures.md", ["First", "Second"]
    publish(page, "one", titles, {"Second": "2 s"})
    publish(page, "one", titles, {"First": "1 s"})
    assert "## First\n\n1 s\n\n## Second\n\n2 s\n\n## Method" in page.read_text()
    publish(page, "another", titles, {"First": "3 s"})
    assert "## First\n\n3 s\n\n## Method" in page.read_text()


def test_the_chart_reads_the_ratios_of_one_table():
    ours = Measurement(0.5, [0.5], 2_000_000, 2, 100_000_000, 0.0, 0.7)
    rows = [Comparison("mul", 8, ours, ours, 4.0, 3.0), Comparison("sort", 8, ours, None, None)]
    page = f"## First\n\n{table(rows)}\n\n## Second\n\n{table([replace(rows[0], ratio=9)])}"
    assert ratios_on(page, "First") == {"mul": 4.0} and ratios_on(page, "Second") == {"mul": 9.0}
