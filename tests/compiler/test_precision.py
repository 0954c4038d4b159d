"""Errors in last places, measured from inputs that the format holds exactly."""

from fractions import Fraction

import numpy as np
import pytest

import engine

FORMATS = [(64, 8), (64, 18), (64, 24), (128, 8), (128, 32), (128, 48)]
formats = pytest.mark.parametrize(("ring", "bits"), FORMATS)
exact = np.vectorize(Fraction, otypes=[object])


def spread(seed, count, ring, bits):
    """Both signs and every magnitude of the format."""
    random = np.random.default_rng(seed)
    sizes = 2.0 ** random.uniform(-bits, ring - 2 - 2 * bits - 0.01, count)
    return np.ldexp(np.ceil(np.ldexp(sizes, bits)), -bits) * random.choice([-1, 1], count)


def assert_near(got, wanted, bits, places, relative=0):
    relative = max(relative, 2.0**-52)  # The result comes back as a float.
    allowed = np.maximum(places * 2.0**-bits, relative * abs(wanted))
    assert (abs(exact(got) - wanted) <= allowed).all()


@formats
def test_a_product_is_within_one_last_place(ring, bits):
    x, y = spread(0, 2000, ring, bits), spread(1, 2000, ring, bits)
    keep = abs(x * y) < 2.0 ** (ring - 4 - 2 * bits)
    got = engine.simulate(np.multiply, x[keep], y[keep], ring=ring, fraction_bits=bits).value
    assert_near(got, exact(x[keep]) * exact(y[keep]), bits, 1)


@formats
@pytest.mark.parametrize("checks", [True, False])
def test_division_holds_over_the_whole_range(ring, bits, checks):
    x, y = spread(2, 600, ring, bits), spread(3, 600, ring, bits)
    keep = abs(x / y) < 2.0 ** (ring - 2 - 2 * bits)
    x, y = x[keep], y[keep]
    got = engine.simulate(np.divide, x, y, ring=ring, fraction_bits=bits, checks=checks).value
    assert_near(got, exact(x) / exact(y), bits, 2, 2.0**-26 if ring == 64 else 0)


@formats
def test_a_constant_factor_keeps_its_digits(ring, bits):
    factors = np.array([1 / 7, -0.1, 1e-9, 1.5, -3.0, np.pi * 100])
    x = spread(4, 300, ring, bits)
    xs = [x[abs(x * factor) < 0.99 * 2.0 ** (ring - 2 - 2 * bits)] for factor in factors]
    got = engine.simulate(
        lambda xs: [x * c for x, c in zip(xs, factors, strict=True)],
        xs,
        ring=ring,
        fraction_bits=bits,
    ).value
    for x, factor, product in zip(xs, factors, got, strict=True):
        assert_near(product, exact(x) * Fraction(factor), bits, 2, 2.0 ** -(bits + 13))


@pytest.mark.parametrize("checks", [True, False])
def test_a_mean_loses_nothing_where_its_sum_would_not_fit_the_ring(checks):
    x = np.random.default_rng(5).integers(6e7, 6.7e7, 600_000) + 0.25
    got = engine.simulate(np.mean, x, ring=64, checks=checks).value
    assert got == pytest.approx(x.mean(), rel=1e-9)


@pytest.mark.parametrize("ring", [64, 128])
def test_integers_are_exact_to_the_end_of_their_range(ring):
    x, y = np.array([2**62 - 1, -(2**62) + 1, 2**53 + 1]), np.array([-1, 1, 2**53])
    got = engine.simulate(lambda x, y: (x + y, x < y, x == y, x.max()), x, y, ring=ring).value
    for ours, theirs in zip(got, (x + y, x < y, x == y, x.max()), strict=True):
        assert ours.dtype == theirs.dtype
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("fn", [lambda x: x + 1e60, lambda x: x * np.inf, lambda x: x * 1e80])
def test_a_huge_constant_is_refused_with_its_line(fn):
    with pytest.raises(engine.TraceError, match=r"test_precision.py:\d+.*too large"):
        engine.simulate(fn, 1.0)
