"""Linear systems against numpy: raw columns keep six digits, and singular ones give no number."""

import numpy as np
import pytest
from statsmodels.datasets import longley

import engine
from tests.library.functions.array_oracle import assert_like_numpy, in_float64, lines, sample

CALLS = lines("""
    la.solve(a, b); la.solve(a, b[0, :, 0]); la.solve(a[0], b); la.inv(a); la.det(a)
    tuple(la.slogdet(a)); la.cholesky(a @ a.mT); la.cholesky(np.triu(a[0] @ a[0].T), upper=True)
    la.lstsq(np.vstack(a), np.vstack(b))[:3]; la.lstsq(np.hstack(a), b[0, :, 0])[:3]
    la.matrix_power(a, -2)
""")


def clear(function, *arrays, **settings):
    return engine.simulate(function, *arrays, protocol="clear", **settings).value


def system(size, seed=0):
    """The diagonal is small or zero, so elimination must pivot."""
    rng = np.random.default_rng([size, seed])
    a = sample(rng, (2, size, size), size=1) * (1 - np.eye(size)) + 3 * np.roll(np.eye(size), 1, 0)
    return {"a": a * rng.choice([-1, 1], (2, size, 1)), "b": sample(rng, (2, size, 2))}


def regression(seed, sizes, rows=60):
    rng = np.random.default_rng(seed)
    x = np.round(rng.normal(3, 1, (rows, len(sizes))) * sizes * 16) / 16
    x = np.column_stack([np.ones(rows), x])
    y = x @ (rng.uniform(1, 2, x.shape[1]) * 300 / x.mean(0)) + rng.normal(0, 5, rows)
    return x, np.round(y * 16) / 16


@pytest.mark.parametrize("size", [1, 2, 5])
def test_in_float64(size):
    assert_like_numpy(CALLS, system(size), 1e-10)


@pytest.mark.parametrize(("ring", "tolerance"), [(128, 1e-8), (64, 1e-4)])
def test_in_fixed_point(ring, tolerance):
    calls = ["la.inv(a)", "la.det(a)", "la.cholesky(a @ a.mT)", "la.lstsq(a[0, 1:], b[0, 1:])[0]"]
    assert_like_numpy(calls, system(3), tolerance, protocol="clear", ring=ring)


def test_empty_systems():
    arrays = {"a": np.zeros((0, 0)), "b": np.zeros(0), "c": np.zeros((0, 2, 2))}
    calls = "la.solve(a, b); la.inv(c); la.det(a); la.cholesky(a); la.lstsq(a, b)[:3]"
    assert_like_numpy(lines(calls), arrays, protocol="clear")


def test_normal_equations_with_a_dealer():
    x, y = regression(0, [100, 4000])
    run = engine.simulate(
        lambda x, y: np.linalg.solve(x.T @ x, x.T @ y), x, y, protocol="2pc-dealer"
    )
    np.testing.assert_allclose(run.value, np.linalg.lstsq(x, y)[0], 1e-7)


def test_raw_columns_keep_six_digits():
    x, y = regression(1, [1, 30, 100, 500, 1000, 2000, 3000, 5, 200])
    calls = "la.solve(x.T @ x, x.T @ y); la.lstsq(x, y)[0]; la.cholesky(x.T @ x)"
    results = clear(
        lambda x, y: [eval(c, {"la": np.linalg, "x": x, "y": y}) for c in lines(calls)], x, y
    )
    np.testing.assert_allclose(results[0], np.linalg.lstsq(x, y)[0], 1e-7)
    np.testing.assert_allclose(results[1], np.linalg.lstsq(x, y)[0], 1e-7)
    np.testing.assert_allclose(results[2], np.linalg.cholesky(x.T @ x), 1e-7, 1e-7)


def test_rows_and_columns_of_any_size():
    rng = np.random.default_rng(2)
    rows, columns = 2.0 ** rng.integers(-4, 14, (2, 20, 6, 1))
    a = sample(rng, (20, 6, 6)) * rows * columns.mT
    x = rng.integers(1, 9, (20, 6, 1)) * 1024 / columns
    np.testing.assert_allclose(clear(np.linalg.solve, a, a @ x), x, 1e-7)


def test_longley_s_nearly_dependent_columns():
    data = longley.load()
    x, y = np.column_stack([np.ones(16), data.exog]), np.asarray(data.endog)
    fitted = clear(lambda x, y: np.linalg.lstsq(x, y)[0], x, y)
    np.testing.assert_allclose(fitted, np.linalg.lstsq(x, y)[0], 1e-6)


def test_raw_columns_in_ring_64():
    x, y = regression(3, [100, 1000])
    fitted = clear(lambda x, y: np.linalg.lstsq(x, y)[0], x, y, ring=64)
    np.testing.assert_allclose(fitted, np.linalg.lstsq(x, y)[0], 1e-4)


@pytest.mark.parametrize("settings", [{}, {"ring": 64}, {"ring": 64, "checks": False}])
def test_a_singular_matrix_gives_nan_and_leaves_its_batch_alone(settings):
    rng = np.random.default_rng(4)
    factors = rng.normal(size=(30, 4, 3)) * 10.0 ** rng.integers(-2, 2, (30, 1, 1))
    general, symmetric = factors @ rng.normal(size=(30, 3, 4)), factors @ factors.mT
    a = np.concatenate([[np.eye(4), np.zeros((4, 4)), np.ones((4, 4))], symmetric, general])
    x, det, factor = clear(
        lambda a: (np.linalg.solve(a, np.ones(4)), np.linalg.det(a), np.linalg.cholesky(a[:33])),
        a,
        **settings,
    )
    assert np.isnan(x[1:]).all()
    assert np.isnan(factor[1:]).all()
    assert not det[1:].any()
    np.testing.assert_allclose([*x[0], det[0], *np.diag(factor[0])], 1, 1e-4)


def test_an_indefinite_matrix_has_no_cholesky_factor():
    a = np.array([[[1, 2], [2, 1]], [[-1, 0], [0, 1]], [[1, 0], [0, -0.001]]])
    assert np.isnan(clear(np.linalg.cholesky, a)).all()


@pytest.mark.parametrize("size", [2, 3, 20])
def test_nor_does_it_overflow_however_wild_it_is(size):
    rng, shape = np.random.default_rng(size), (120 // size, size, size)
    a = rng.choice([-1, 0, 1], shape) * 10 ** rng.uniform(-3, 7.8, shape)
    a[::2] = rng.uniform(-1, 1, a[::2].shape) + np.eye(size)
    a[:, -1, -1] = -abs(a[:, -1, -1])
    assert np.isnan(clear(np.linalg.cholesky, a, ring=64)).all()


@pytest.mark.parametrize("ring", [64, 128])
def test_dependent_columns_give_nan_and_a_lower_rank(ring):
    x, y = regression(5, [10, 100])
    x = np.column_stack([x, x[:, 1] / 3 + x[:, 2] / 7])
    fitted, residuals, rank = clear(lambda x, y: np.linalg.lstsq(x, y)[:3], x, y, ring=ring)
    assert np.isnan([*fitted, *residuals]).all()
    assert rank == 3


def test_a_missing_entry_spoils_the_result():
    a = np.array([[2, np.nan], [np.nan, 3]])
    results = clear(lambda a: [np.linalg.inv(a), np.linalg.det(a), np.linalg.cholesky(a)], a)
    assert all(np.isnan(result).all() for result in results)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("la.inv(b)", "no square matrix"),
        ("la.solve(a, b.mT)", "does not fit"),
        ("la.lstsq(a[0], b[0])[3] + 1", "no singular values"),
        ("la.lstsq(a[0], b[0], 0.1)", "leave rcond out"),
    ],
)
def test_refusals_say_what_to_do(text, advice):
    with pytest.raises(engine.TraceError, match=advice):
        in_float64([text], system(3))
