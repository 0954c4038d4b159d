"""Each statistic runs on plain data and on shares, and is held to six digits of its oracle."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import engine

ROOT = Path(__file__).parents[2]


def plain(fn, *args):
    return fn(*args)


def on_shares(fn, *args, **settings):
    return engine.simulate(fn, *args, **settings).value


BOTH = pytest.mark.parametrize("run", [plain, pytest.param(on_shares, marks=pytest.mark.long)])


def assert_six_digits(found, expected, floor=1e-22):
    np.testing.assert_allclose(np.asarray(found, float), np.asarray(expected, float), 5e-7, floor)


def assert_fit(found, expected, *more):
    assert found.converged
    for name in "params", "bse", "tvalues", "pvalues", *more:
        assert_six_digits(getattr(found, name), getattr(expected, name))


def lung():
    files = sorted((ROOT / "scenarios/survival/sites").glob("*.csv"))
    table = pd.concat(map(pd.read_csv, files), ignore_index=True)
    return table.astype({"sex": pd.CategoricalDtype(["male", "female"])})
