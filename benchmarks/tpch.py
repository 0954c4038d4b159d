"""Time TPC-H queries as scenarios with nothing set, and hold their results against pandas.

Run it on an idle machine: python -m benchmarks.tpch [--scale 0.1] [q1 q3 ...]
"""

import argparse
import inspect
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import tpch_queries
from benchmarks.report import markdown
from benchmarks.scenario import run_scenario
from benchmarks.tpch_queries import QUERIES

OWNERS = {"customer": "alice", "orders": "bob", "early": "alice", "late": "carol"}
OWNERS |= {"patients": "alice", "claims": "bob"}
_WHOLE, _DATE = {"dtype": "integer"}, {"dtype": "date"}
_ITEMS: dict[str, dict[str, Any]] = {
    "l_orderkey": _WHOLE,
    **{name: {} for name in ("l_quantity", "l_extendedprice", "l_discount", "l_tax")},
    **dict.fromkeys(("l_shipdate", "l_commitdate", "l_receiptdate"), _DATE),
    "l_returnflag": {"categories": ["A", "N", "R"]},
    "l_linestatus": {"categories": ["F", "O"]},
    "l_shipmode": {"categories": ["AIR", "FOB", "MAIL", "RAIL", "REG AIR", "SHIP", "TRUCK"]},
}
COLUMNS: dict[str, dict[str, dict[str, Any]]] = {
    "customer": {
        "c_custkey": _WHOLE,
        "c_mktsegment": {
            "categories": ["AUTOMOBILE", "BUILDING", "FURNITURE", "HOUSEHOLD", "MACHINERY"]
        },
    },
    "orders": {
        **dict.fromkeys(("o_orderkey", "o_custkey", "o_shippriority"), _WHOLE),
        "o_orderdate": _DATE,
        "o_orderpriority": {
            "categories": ["1-URGENT", "2-HIGH", "3-MEDIUM", "4-NOT SPECIFIED", "5-LOW"]
        },
        "has_special_requests": {"dtype": "boolean"},
    },
    "early": _ITEMS,
    "late": _ITEMS,
    "patients": {"id": {"dtype": "text"}, "age": _WHOLE, "weight": {"missing": True}},
    "claims": {"id": {"dtype": "text"}, "cost": {}},
}


def generate(scale: float, directory: Path) -> dict[str, Any]:
    """The owners' tables, as DataFrames."""
    command = [
        str(Path(sys.executable).with_name("tpchgen-cli")),
        "parquet",
        f"--scale-factor={scale}",
    ]
    command += ["--tables=customer,orders,lineitem", f"--output-dir={directory}"]
    subprocess.run(command, check=True, capture_output=True)
    customer, orders, items = (
        pd.read_parquet(directory / f"{x}.parquet") for x in ("customer", "orders", "lineitem")
    )
    orders["has_special_requests"] = orders.o_comment.str.contains("special.*requests")
    half = len(items) // 2
    tables = {"customer": customer, "orders": orders, "early": items[:half], "late": items[half:]}
    return {
        name: table[list(COLUMNS[name])].astype({k: _dtype(x) for k, x in COLUMNS[name].items()})
        for name, table in tables.items()
    }


def _dtype(column: Mapping[str, Any]) -> Any:
    if "categories" in column:
        return pd.CategoricalDtype(column["categories"])
    return {"integer": int, "boolean": bool, "date": "M8[us]"}.get(column.get("dtype", ""), float)


def run(query: Callable[..., Any], tables: Mapping[str, Any], directory: Path) -> dict[str, str]:
    """A row of figures, if the result is pandas'. Each party is a process."""
    used = list(inspect.signature(query).parameters)
    for table in used:
        tables[table].to_parquet(directory / f"own-{table}.parquet", index=False)
    scenario = {
        "parties": ["alice", "bob", "carol"],
        "program": f"{tpch_queries.__file__}:{query.__name__}",
        "inputs": {
            x: {"owner": OWNERS[x], "file": f"own-{x}.parquet", "table": COLUMNS[x]} for x in used
        },
        "outputs": "bob",
        "min_group": 1,
    }
    printed, figures = run_scenario(scenario, directory)
    found, expected = printed["outputs"]["bob"]["result"], query(*(tables[x] for x in used))
    if isinstance(expected, pd.DataFrame):
        found = pd.DataFrame(found).astype(expected.dtypes)
        pd.testing.assert_frame_equal(found, expected.reset_index(drop=True), rtol=1e-12)
    else:
        np.testing.assert_allclose(found, expected, rtol=1e-12)
    return {"query": query.__name__, "rows": f"{sum(len(tables[x]) for x in used):,}", **figures}


def large_join(rows: int = 1_000_000) -> dict[str, Any]:
    """Two tables, of which half the claims have a patient."""
    rng = np.random.default_rng(0)
    patients = {"id": rng.permutation(rows).astype(str), "age": rng.integers(0, 99, rows)}
    patients["weight"] = rng.normal(80, 9, rows)
    claims = {"id": rng.integers(0, 2 * rows, rows).astype(str), "cost": rng.gamma(2, 400, rows)}
    return {"patients": pd.DataFrame(patients), "claims": pd.DataFrame(claims)}


def report(names: Sequence[str] = tuple(QUERIES), scale: float = 0.1) -> str:
    with tempfile.TemporaryDirectory() as directory:
        tables = generate(scale, Path(directory)) | large_join(round(scale * 1e7))
        return markdown([run(QUERIES[name], tables, Path(directory)) for name in names])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("queries", nargs="*", default=list(QUERIES))
    parser.add_argument("--scale", type=float, default=0.1)
    options = parser.parse_args()
    print(report(options.queries, options.scale))


if __name__ == "__main__":
    main()
