"""A pay survey of ever more contributors, held against pandas.

Run it on an idle machine: python -m benchmarks.contributors
"""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.report import markdown
from benchmarks.scenario import run_scenario

ROWS = 100
_PROGRAM = 'def medians(staff):\n    return staff.groupby("grade", observed=True)["pay"].median()\n'
_GRADES = ["a", "b", "c", "d", "e"]


def run(count: int, directory: Path) -> dict[str, str]:
    rng, names = np.random.default_rng(0), [f"firm{n}" for n in range(count)]
    staff = pd.DataFrame({"pay": rng.lognormal(10.5, 0.4, count * ROWS).round(2)})
    staff["grade"] = rng.choice(_GRADES, len(staff))
    for at, name in enumerate(names):
        staff[at::count].to_csv(directory / f"{name}.csv", index=False)
    (directory / "survey.py").write_text(_PROGRAM)
    table = {"pay": {"range": [0, 1e6]}, "grade": {"categories": _GRADES}}
    entry = {"owner": "contributors", "file": "{contributor}.csv", "rows": ROWS, "table": table}
    scenario = {"parties": ["alice", "bob", "carol"], "contributors": names, "outputs": "bob"}
    began = time.perf_counter()
    printed, figures = run_scenario(
        scenario | {"program": "survey.py:medians", "inputs": {"staff": entry}, "min_group": 10},
        directory,
    )
    whole = time.perf_counter() - began
    found = printed["outputs"]["bob"]["result"]["pay"]
    np.testing.assert_allclose(found, staff.groupby("grade")["pay"].median(), rtol=1e-12)
    return {"contributors": f"{count:,}", **figures, "whole command, s": f"{whole:.1f}"}


def report(counts: Sequence[int] = (100, 300, 1000)) -> str:
    with tempfile.TemporaryDirectory() as directory:
        return markdown([run(count, Path(directory)) for count in counts])


if __name__ == "__main__":
    print(report())
