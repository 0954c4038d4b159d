"""Moments, products and constants at the ends of a format: right, or loud."""

import numpy as np
import pytest

import engine
from engine import nn, train
from tests.library.functions.array_oracle import assert_like_numpy, lines


def clear(function, *arrays, **settings):
    arrays = [np.asarray(x) for x in arrays]
    return engine.simulate(function, *arrays, **{"protocol": "clear", **settings}).value


@pytest.mark.parametrize(
    ("x", "weights", "ring", "tolerance"),
    [
        ([2e10, 5e10], [3e8, 1.4e9], 128, 1e-15),
        ([2e17, -5e17], [3e17, 1.4e18], 128, 1e-15),
        ([2e-4, 3e-4], [2.0**-10, 2.0**-9], 128, 3e-6),
        ([2e-4, 3e-4], [1e-7, 2e-7], 256, 1e-15),
        ([2e-9, 3e-9], [2.0**-50, 2.0**-49], 256, 2e-15),
        ([2e27, 3e27], [1e27, 2e27], 256, 1e-15),
        ([2e4, 5e4], [3e4, 1.4e5], 64, 1e-7),
    ],
)
def test_an_average_holds_for_weights_of_any_size(x, weights, ring, tolerance):
    def both(x, w):
        return np.average(x, weights=w), np.average(x, weights=np.array(weights) * 1e-30)

    got = clear(both, x, weights, ring=ring, protocol="3pc")
    np.testing.assert_allclose(got, np.average(x, weights=weights), tolerance)


@pytest.mark.parametrize(("ring", "size"), [(64, 6e4), (128, 1.5e10), (256, 1e15)])
@pytest.mark.parametrize("protocol", ["clear", "3pc"])
def test_only_a_variance_itself_must_be_in_range(ring, size, protocol):
    x = np.random.default_rng(0).integers(-99, 99, (2, 200)) / 4
    x[:, 0] = size, -size
    arrays = {"x": x, "y": np.where(x == x[0, 5], np.nan, x)}
    calls = "x.var(1); x.var(1, ddof=1); np.cov(x); np.nanvar(y, 1); x.var(where=x != 1)"
    assert_like_numpy(
        lines(calls), arrays, 1e-7 if ring == 64 else 1e-14, ring=ring, protocol=protocol
    )


def test_a_variance_of_many_rows_outgrows_the_spare_bits():
    x = np.random.default_rng(1).choice([-8000.25, 8000.5], 300_000)
    assert clear(np.var, x, ring=64) == pytest.approx(x.var(), rel=1e-11)


@pytest.mark.parametrize(
    ("ring", "bits", "tolerance"), [(64, 12, 1e-5), (128, 20, 1e-9), (256, 50, 1e-14)]
)
def test_partial_products_may_leave_the_format(ring, bits, tolerance):
    x = np.repeat([2.0**-bits, -(2.0**bits)], 35) * np.tile([1.25, 0.75], 35)
    got = clear(lambda x: (x.prod(), np.nanprod(x[::-1])), x, ring=ring, protocol="3pc")
    np.testing.assert_allclose(
        got, -(0.9375**35), tolerance, 2.0 ** -{64: 18, 128: 32, 256: 80}[ring]
    )


def test_a_running_product_recovers_from_a_dip():
    x = np.array([2.0**-60, 3 * 2.0**-60, 2.0**70, 2.0**50, 0, 5])
    assert clear(lambda x: x.cumprod()[2:], x).tolist() == x.cumprod()[2:].tolist()


@pytest.mark.parametrize("function", [np.prod, np.nanprod, np.cumprod])
@pytest.mark.parametrize("settings", [{}, {"protocol": "3pc", "ring": 128}])
def test_a_product_under_the_last_place_is_a_fault(function, settings):
    with pytest.raises(engine.RangeError, match="Add logarithms"):
        clear(function, np.full(30, 0.1), **settings)


@pytest.mark.parametrize("function", [np.prod, np.cumprod])
@pytest.mark.parametrize(("dtype", "kept", "lost"), [("f8", 0.04, 0.011), ("f4", 0.4, 0.2)])
def test_so_is_one_that_would_keep_few_digits(function, dtype, kept, lost):
    x = np.full(12, kept, dtype)
    np.testing.assert_allclose(clear(function, x), function(x), 1e-4 if dtype == "f4" else 1e-6)
    with pytest.raises(engine.RangeError, match="too small to keep its digits"):
        clear(function, np.full(12, lost, dtype))


@pytest.mark.long
@pytest.mark.parametrize(("dtype", "size"), [("f8", 6e10), ("f4", 1e4)])
def test_so_are_an_inverse_and_a_determinant(dtype, size):
    x = np.column_stack([np.ones(4), np.array([1, 2, 4, 5]) * size]).astype(dtype)
    with pytest.raises(engine.RangeError, match="solve or lstsq, float64"):
        clear(lambda x: np.linalg.inv(x.T @ x) @ x.T, x, protocol="3pc")
    with pytest.raises(engine.RangeError, match="solve or lstsq"):
        clear(np.linalg.inv, np.array([[0, size**2], [size**2, 0]], dtype))
    with pytest.raises(engine.RangeError, match="slogdet"):
        clear(np.linalg.det, (np.eye(2) / size).astype(dtype))


def test_a_zero_or_a_missing_factor_is_no_fault():
    x = np.full((3, 40), 0.1)
    x[0, 39], x[1, 20], x[2] = 0, np.nan, 1.5
    assert_like_numpy(["x.prod(1)", "x[2].prod(initial=-2)"], {"x": x}, 1e-14, protocol="clear")


@pytest.mark.parametrize(
    "function",
    [lambda x: x + 1e-9, lambda x: x > 1e-9, lambda x: 1e-9 / x, lambda x: np.log(x - 1e-9)],
)
def test_a_constant_that_would_vanish_is_refused_with_its_line(function):
    with pytest.raises(engine.TraceError, match=r"test_magnitudes.py:\d+.*1e-09 is too small"):
        clear(function, 1.0, ring=64)


@pytest.mark.parametrize(
    "function",
    [
        lambda p, c: np.log(np.clip(p, c, 1)),
        lambda p, c: np.log2(p + c),
        lambda p, c: np.log10(np.where(p > 0, p, c)),
        lambda p, c: engine.value_and_grad(lambda p: np.log(p + c))(p)[0],
        lambda p, c: (np.log(q := p + c) + 1 / q) - 1 / q,
    ],
)
@pytest.mark.parametrize(("dtype", "tiny", "least"), [("f8", 1e-300, 1e-24), ("f4", 1e-12, 1e-9)])
def test_a_logarithm_takes_no_epsilon(function, dtype, tiny, least):
    p = np.array(0.5, dtype)
    with pytest.raises(engine.TraceError, match=f"{least:g} or more would do"):
        clear(lambda p: function(p, tiny), p)
    assert clear(lambda p: function(p, least), p) == pytest.approx(function(p, least), 1e-6)


def in_a_loop(x, epsilon):
    return engine.scan(lambda carry, _: (x + epsilon, 1 / carry), 1.0, length=2)[1]


@pytest.mark.parametrize(
    "function",
    [
        lambda x, epsilon: 1 / (np.sqrt(x) + epsilon),
        lambda x, epsilon: 1 / np.clip(x, epsilon, 1),
        lambda x, epsilon: (x + epsilon) ** -0.5,
        lambda x, epsilon: 1 / (2 * np.maximum(epsilon, x[None].T)),
        lambda x, epsilon: 1 / np.where(x == 0, epsilon, x),
        in_a_loop,
    ],
)
def test_an_epsilon_counts_as_one_last_place(function):
    got = clear(lambda x: function(x, 1e-12), 0.0, ring=64)
    np.testing.assert_allclose(got, function(np.array(0.0), 2.0**-18), 3e-3)


def test_so_do_the_library_s_own():
    def all_of_them(x):
        adam, near = train.Adam(), np.isclose(x, x + 2.0**-18, rtol=1e-30)
        return near, nn.layer_norm(x, 2, eps=1e-30), adam.step(x, x, adam.init(x))[0]

    near, normal, weights = clear(all_of_them, [0.0, 0.0], ring=64, ranges=[(-1, 1)])
    assert near.all()
    np.testing.assert_allclose([normal, weights], 0, atol=1e-5)
