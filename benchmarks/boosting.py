"""Boosted trees on columns that two parties hold, held against the same trees in the clear.

Run it on an idle machine: python -m benchmarks.boosting
"""

import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from benchmarks.report import markdown
from benchmarks.scenario import run_scenario
from engine.trees import boost, predict

ROWS, COLUMNS = 50_000, 20
TREES = {"3pc": 10, "2pc-dealer": 2, "2pc": 1}
"""Two parties get fewer, so a tree of theirs bears more of the work that is done once."""

_CHECKED = 100
_PROGRAM = """
import numpy as np
from engine.trees import boost, predict

def fit(a, b, y):
    X = np.hstack([a, b])
    return predict(boost(X, y, trees={trees}, depth=4, bins=32), X[:{checked}])
"""


def run(protocol: str, trees: int, rows: int, directory: Path) -> dict[str, str]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, COLUMNS)).astype(np.float32)
    y = X @ rng.normal(size=COLUMNS) + 2 * X[:, 0] * X[:, -1] + rng.logistic(size=rows) > 0
    a, b = np.split(X, 2, 1)
    inputs = {}
    for name, owner, values in ("a", "alice", a), ("b", "bob", b), ("y", "alice", y):
        np.save(directory / f"{name}.npy", values.astype(np.float32))
        inputs[name] = {"owner": owner, "file": f"{name}.npy", "dtype": "float32"}
    (directory / "fit.py").write_text(_PROGRAM.format(trees=trees, checked=_CHECKED))
    parties = ["alice", "bob", "carol"][: 3 if protocol == "3pc" else 2]
    scenario = {"parties": parties, "protocol": protocol, "program": "fit.py:fit"}
    printed, figures = run_scenario(scenario | {"inputs": inputs, "outputs": "bob"}, directory)
    expected = predict(boost(X, y, trees=trees), X[:_CHECKED])
    np.testing.assert_allclose(printed["outputs"]["bob"]["result"], expected, atol=1e-4)
    phases = [printed["profile"][name] for name in ("online", "offline")]
    return {
        "protocol": f"`{protocol}`",
        "trees": str(trees),
        "seconds a tree": f"{sum(x['seconds'] for x in phases) / trees:.1f}",
        "MB a tree": f"{sum(x['bytes'] for x in phases) / trees / 1e6:,.0f}",
        "peak MB": figures["peak MB"],
    }


def report(rows: int = ROWS, trees: Mapping[str, int] = TREES) -> str:
    with tempfile.TemporaryDirectory() as directory:
        return markdown([run(*each, rows, Path(directory)) for each in trees.items()])


if __name__ == "__main__":
    print(report())
