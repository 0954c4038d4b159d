"""Linear systems against numpy: raw columns keep their digits, and singular ones are faults."""

from fractions import Fraction

import numpy as np
import pytest
from statsmodels.datasets import longley

import engine
from tests.library.functions.array_oracle import (
    assert_like_numpy,
    evaluator,
    in_float64,
    lines,
    sample,
)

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


@pytest.mark.long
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


@pytest.mark.long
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


@pytest.mark.long
def test_a_pivot_is_found_among_entries_of_one_size_and_either_sign():
    a = np.random.default_rng(7).choice([-1.0, 0, 1], (12, 9, 9))
    np.testing.assert_allclose(clear(np.linalg.det, a), np.linalg.det(a), 0, 1e-9)


def test_longley_s_nearly_dependent_columns():
    data = longley.load()
    x, y = np.column_stack([np.ones(16), data.exog]), np.asarray(data.endog)
    fitted = clear(lambda x, y: np.linalg.lstsq(x, y)[0], x, y)
    np.testing.assert_allclose(fitted, np.linalg.lstsq(x, y)[0], 1e-6)


def test_raw_columns_in_ring_64():
    x, y = regression(3, [100, 1000])
    fitted = clear(lambda x, y: np.linalg.lstsq(x, y)[0], x, y, ring=64)
    np.testing.assert_allclose(fitted, np.linalg.lstsq(x, y)[0], 1e-4)


def solved_exactly(a, b):
    rows = [[*map(Fraction, row), Fraction(right)] for row, right in zip(a, b, strict=True)]
    for at in range(len(rows)):
        rows[at:] = sorted(rows[at:], key=lambda row: not row[at])
        rows[at] = lead = [entry / rows[at][at] for entry in rows[at]]
        rows = [
            row if row is lead else [x - row[at] * y for x, y in zip(row, lead, strict=True)]
            for row in rows
        ]
    return [float(row[-1]) for row in rows]


def fitted_exactly(x, y):
    x, y = (np.vectorize(Fraction, [object])(each) for each in (x, y))
    return solved_exactly(x.T @ x, x.T @ y)


@pytest.mark.parametrize(
    ("points", "degree"),
    [(np.linspace(3, 9, 40), 11), (np.arange(2001.0, 2026), 4), (np.linspace(2e4, 3e5, 30), 2)],
)
def test_an_ill_conditioned_fit_is_that_of_exact_arithmetic(points, degree):
    x = np.vander(points, degree + 1)
    y = np.random.default_rng(degree).normal(5e4, 1e4, len(x))
    fitted = clear(lambda x, y: np.linalg.lstsq(x, y)[0], x, y)
    np.testing.assert_allclose(fitted, fitted_exactly(x, y), 1e-14)


def test_so_is_the_solution_of_hilbert_s_system():
    a, b = 1 / (np.arange(10) + np.arange(1, 11)[:, None]), np.cos(np.arange(10))
    np.testing.assert_allclose(clear(np.linalg.solve, a, b), solved_exactly(a, b), 1e-14)


@pytest.mark.long
@pytest.mark.parametrize("size", [2.0**-26, 2.0**26])
def test_the_size_of_the_entries_costs_no_digits(size):
    a, b = system(3)["a"][0] * size, np.arange(3) * size
    calls = "la.solve(a, b); la.lstsq(a, b)[0]; la.slogdet(a)[1]; la.cholesky(a @ a.T) / a.max()"
    assert_like_numpy(lines(calls), {"a": a, "b": b}, 1e-13, protocol="clear")


def singular_matrices():
    rng = np.random.default_rng(4)
    factors = rng.normal(size=(30, 4, 3)) * 10.0 ** rng.integers(-2, 2, (30, 1, 1))
    general, symmetric = factors @ rng.normal(size=(30, 3, 4)), factors @ factors.mT
    tenths = np.arange(1, 17).reshape(4, 4) / 10
    return np.concatenate([[np.zeros((4, 4)), np.ones((4, 4)), tenths], symmetric, general])


@pytest.mark.long
@pytest.mark.parametrize("settings", [{}, {"ring": 128}, {"ring": 64, "checks": False}])
def test_a_singular_matrix_has_determinant_0_and_leaves_its_batch_alone(settings):
    def first_and_all(a):
        x, factor = np.linalg.solve(a, np.ones(4)), np.linalg.cholesky(a[:3])
        return x[0], factor[0], np.linalg.det(a), np.linalg.slogdet(a).sign

    x, factor, det, sign = clear(first_and_all, np.r_[[np.eye(4)], singular_matrices()], **settings)
    assert not det[1:].any()
    assert not sign[1:].any()
    np.testing.assert_allclose([*x, det[0], sign[0], *np.diag(factor)], 1, 1e-4)


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("la.solve(a, a[0])", {"protocol": "3pc"}),
        ("la.solve(a, a[0])", {"protocol": "3pc", "ring": 64, "checks": False}),
        ("la.inv(a)", {"protocol": "clear"}),
        ("la.slogdet(a)[1]", {"protocol": "clear", "ring": 128}),
    ],
)
def test_a_singular_matrix_is_a_fault_that_says_so(text, settings):
    a = np.arange(1, 10).reshape(3, 3) / 10
    with pytest.raises(engine.RangeError, match="a matrix is singular"):
        engine.simulate(evaluator([text], ["a"]), a, **settings)


@pytest.mark.parametrize("a", [[[1, 2], [2, 1]], [[1, 0], [0, -0.001]], [[0.1, 0.3], [0.3, 0.9]]])
def test_a_matrix_that_is_not_definite_has_no_cholesky_factor(a):
    with pytest.raises(engine.RangeError, match="not positive definite"):
        clear(np.linalg.cholesky, np.array(a, float))


@pytest.mark.parametrize("size", [2, 3, 20])
def test_nor_does_it_overflow_and_spoil_its_batch_however_wild_it_is(size):
    rng, shape = np.random.default_rng(size), (120 // size, size, size)
    a = rng.choice([-1, 0, 1], shape) * 10 ** rng.uniform(-3, 7.8, shape)
    a[::2] = rng.uniform(-1, 1, a[::2].shape) + np.eye(size)
    a[:, -1, -1] = -abs(a[:, -1, -1])
    a[0] = np.eye(size)
    first = clear(lambda a: np.linalg.cholesky(a)[0], a, ring=64)
    np.testing.assert_allclose(first, a[0], atol=1e-4)


@pytest.mark.long
@pytest.mark.parametrize("ring", [64, 128, 256])
def test_dependent_columns_are_a_fault_and_have_a_lower_rank(ring):
    x, y = regression(5, [10, 100])
    x = np.column_stack([x, x[:, 1] / 3 + x[:, 2] / 7, y > 1300, y <= 1300])
    assert clear(lambda x, y: np.linalg.lstsq(x, y)[2], x, y, ring=ring) == 4
    with pytest.raises(engine.RangeError, match="depend on each other"):
        clear(lambda x, y: np.linalg.lstsq(x, y)[1], x[:, :4], y, ring=ring)


@pytest.mark.long
def test_a_standard_error_does_not_vanish_quietly():
    x, _ = regression(6, [1e5])
    errors = lambda x: np.sqrt(np.diag(np.linalg.inv(x.T @ x)))  # noqa: E731
    np.testing.assert_allclose(clear(errors, x), errors(x), 1e-11)
    with pytest.raises(engine.RangeError, match="under the last place"):
        clear(errors, x, ring=128)


@pytest.mark.long
def test_a_determinant_keeps_its_digits_or_is_a_fault():
    a = np.diag([2.0**-60, -(2.0**-60), 3 * 2.0**50, 2.0**70])
    assert clear(np.linalg.det, a) == -3
    with pytest.raises(engine.RangeError, match="logarithms"):
        clear(np.linalg.det, a[:2, :2])


@pytest.mark.long
def test_a_missing_entry_spoils_the_result():
    a = np.array([[2, np.nan], [np.nan, 3]])
    results = clear(lambda a: [np.linalg.inv(a), np.linalg.det(a), np.linalg.cholesky(a)], a)
    assert all(np.isnan(result).all() for result in results)


@pytest.mark.long
def test_a_missing_right_side_spoils_only_its_own_column():
    arrays = {"a": system(2)["a"][0], "b": np.array([[1, np.nan], [2, 3]])}
    assert_like_numpy(["la.solve(a, b)"], arrays, protocol="clear")
    fits = clear(
        lambda a, b: [np.linalg.lstsq(a, b)[0], np.linalg.lstsq(b, a)[0]], *arrays.values()
    )
    np.testing.assert_allclose(fits[0], np.linalg.solve(*arrays.values()))
    assert np.isnan(fits[1]).all()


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
