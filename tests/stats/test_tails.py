"""p-values and critical values against scipy, far into the tails."""

import numpy as np
import pytest
from scipy import stats

from engine.stats import tails
from tests.stats.running import BOTH

CHANCES = np.array([1e-15, 1e-9, 1e-4, 0.05, 0.3, 0.6, 0.999])


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, 5e-8)


@BOTH
def test_f_t_and_chi_squared(run):
    pairs = np.array([(1, 1), (1, 2.7), (1, 226), (2, 3), (5, 30), (1, 1e7), (300, 8), (999, 1e5)])
    # Rounding the chance that is near 1 would cost the small ones their digits.
    fs = np.array([stats.f.ppf(CHANCES, within, between) ** -1 for between, within in pairs])
    dfs = np.array([1.0, 2, 7, 400])
    xs = stats.chi2.isf(CHANCES, dfs[:, None])

    def chances(log_fs, pairs, xs, dfs):
        of_f = [tails.f_tail(x, *pair) for x, pair in zip(log_fs, pairs, strict=True)]
        return of_f, [tails.chi2_tail(x, df) for x, df in zip(xs, dfs, strict=True)]

    of_f, of_chi2 = run(chances, np.log(fs), pairs, xs, dfs)
    assert_close(of_f, stats.f.sf(fs, *pairs.T[..., None]))
    assert_close(of_chi2, stats.chi2.sf(xs, dfs[:, None]))


@BOTH
def test_the_ends_and_the_normal_tail(run):
    zs = stats.norm.isf(CHANCES / 2)
    found = run(
        lambda z, t: (tails.normal_tails(z), tails.t_tails(t, 9.0)), zs, np.array([0, 1e20])
    )
    assert_close(found[0], CHANCES)
    np.testing.assert_allclose(found[1], [1, 0], 0, 1e-15)


@BOTH
@pytest.mark.parametrize("alpha", [0.05, 1e-6])
def test_critical_values(run, alpha):
    dfs = np.array([1, 1.5, 2, 3, 7, 30, 226, 1e4, 1e9])
    assert_close(run(lambda df: tails.t_critical(alpha, df), dfs), stats.t.isf(alpha / 2, dfs))
