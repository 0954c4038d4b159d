"""Two tables as an analyst has them, and pandas as the oracle for any function of them."""

import numpy as np
import pandas as pd

import engine

REGIONS, KINDS = ["north", "south", "east"], ["stay", "drug"]
PATIENTS = {
    "id": {"dtype": "text"},
    "number": {"dtype": "integer"},
    "age": {"dtype": "integer", "range": (0, 120)},
    "weight": {"missing": True},
    "region": {"categories": REGIONS},
    "born": {"dtype": "date"},
    "smokes": {"dtype": "boolean"},
}
CLAIMS = {
    "id": {"dtype": "text"},
    "patient": {"dtype": "integer"},
    "cost": {"missing": True},
    "items": {"dtype": "integer"},
    "day": {"dtype": "date"},
    "paid": {"dtype": "timestamp", "missing": True},
    "kind": {"categories": KINDS, "missing": True},
}


def tables(seed=0, people=14, rows=30):
    rng = np.random.default_rng(seed)

    def with_gaps(values):
        return pd.Series(values).mask(rng.random(len(values)) < 0.2)

    numbers, claimants = rng.permutation(people + 4)[:people], rng.integers(3, people + 6, rows)
    patients = {
        "id": [f"p{n:03}" for n in numbers],
        "number": numbers,
        "age": rng.integers(18, 95, people),
        "weight": with_gaps(rng.normal(80, 15, people).round(1)),
        "region": pd.Categorical(rng.choice(REGIONS[:2], people), REGIONS),
        "born": rng.integers(-12_000, 12_000, people).astype("M8[D]").astype("M8[us]"),
        "smokes": rng.random(people) < 0.4,
    }
    days = rng.integers(19_300, 20_200, rows).astype("M8[D]").astype("M8[us]")
    claims = {
        "id": [f"p{n:03}" for n in claimants],
        "patient": claimants,
        "cost": with_gaps(rng.gamma(2, 400, rows).round(2)),
        "items": rng.integers(0, 4, rows),
        "day": days,
        "paid": with_gaps(days + rng.integers(0, 9_000_000, rows).astype("m8[s]")),
        "kind": with_gaps(pd.Categorical(rng.choice(KINDS, rows), KINDS)),
    }
    return pd.DataFrame(patients), pd.DataFrame(claims)


def plan_of(function, outputs="alice", min_group=1, rows=(17, 35)):
    inputs = {
        "p": engine.tables.Input("alice", rows[0], PATIENTS),
        "c": engine.tables.Input("bob", rows[1], CLAIMS),
    }
    return engine.trace(function, inputs, outputs, min_group=min_group)


def assert_like_pandas(found, expected, rtol=1e-9):
    """But for row numbers, which are never opened, and for integers that pandas holds as floats."""
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        for key in expected:
            assert_like_pandas(found[key], expected[key], rtol)
    elif isinstance(expected, pd.DataFrame | pd.Series):
        assert type(found) is type(expected)
        if expected.index.names == [None] and isinstance(found.index, pd.RangeIndex):
            expected = expected.reset_index(drop=True)
        found, expected = (_comparable(x) for x in (found, expected))
        pd.testing.assert_frame_equal(
            found, expected, check_dtype=False, check_column_type=False, rtol=rtol, atol=rtol
        )
    elif isinstance(expected, pd.Timestamp | pd.Timedelta):
        assert abs(found - expected) <= pd.Timedelta(2, "us")
    elif isinstance(expected, str):
        assert found == expected
    else:
        np.testing.assert_allclose(found, expected, rtol=rtol, atol=rtol)


def _comparable(table):
    """With its labels as columns, and times as seconds: a mean's last microsecond may differ."""
    table = table.to_frame(("series", table.name)) if isinstance(table, pd.Series) else table
    names = enumerate(table.index.names)
    levels = pd.DataFrame({f"level {at} {x}": table.index.get_level_values(at) for at, x in names})
    table = pd.concat(
        [levels, table.reset_index(drop=True).set_axis(map(repr, table.columns), axis=1)], axis=1
    )
    for label, cells in table.items():
        if cells.dtype.kind in "mM":
            since = cells - pd.Timestamp("2024") if cells.dtype.kind == "M" else cells
            table[f"{label} in {cells.dtype.kind}"] = since.dt.total_seconds().round(3)
            del table[label]
    return table
