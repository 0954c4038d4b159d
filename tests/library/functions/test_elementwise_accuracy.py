"""Each function keeps its stated error over its whole range, and marks what lies outside."""

import numpy as np
import pytest

import engine
from engine import nn
from tests.library.functions.claims import CLAIMS, FORMATS, WIDE_FORMATS, Format, spread


def clear(fn, *arguments, **settings):
    return engine.simulate(fn, *arguments, protocol="clear", **settings).value


def assert_claims_hold(names, format, protocol, count):
    samples = {name: CLAIMS[name].sample(format, count) for name in names}
    arguments = {name: sample[0] for name, sample in samples.items()}
    got = engine.simulate(
        lambda given: {name: CLAIMS[name].function(*given[name]) for name in names},
        arguments,
        protocol=protocol,
        **format._asdict(),
    ).value
    for name, (given, expected) in samples.items():
        assert expected.size > count // 8, name
        assert CLAIMS[name].share_of_bound(format, got[name], expected, given) <= 1, name


@pytest.mark.parametrize("format", FORMATS, ids=str)
def test_every_stated_error_holds(format):
    assert_claims_hold(list(CLAIMS), format, "clear", 400)


@pytest.mark.parametrize(("protocol", "format"), [("3pc", FORMATS[4]), ("2pc-dealer", FORMATS[1])])
def test_a_sample_holds_in_secret(protocol, format):
    assert_claims_hold(["expm1", "log2", "sin", "hypot", "nn.softmax"], format, protocol, 40)


@pytest.mark.parametrize("format", [Format(64, 18), Format(128, 32)], ids=str)
def test_powers_with_a_public_side(format):
    x = spread(format, np.random.default_rng(1), 300)
    with np.errstate(all="ignore"):
        exponents = [-70, -3, -0.5, 0, 0.5, 1.5, 7, 64, 65]
        inside = [x[abs(x**y) < format.limit / 4] for y in exponents]
        bases = [0.001, 2, 10.5]
        small = [x[(base**x < format.limit) & (abs(x) < 1e6)] for base in bases]

    def powers(inside, small):
        raised = [x**y for x, y in zip(inside, exponents, strict=True)]
        return raised + [base**y for base, y in zip(bases, small, strict=True)]

    got = clear(powers, inside, small, **format._asdict())
    for ours, right, y in zip(got, powers(inside, small), exponents + [0] * 3, strict=True):
        assert CLAIMS["power"].share_of_bound(format, ours, right, (None, y)) <= 1, y


@pytest.mark.parametrize("length", [1, 2, 8, 9, 37, 131])
def test_softmax_finds_its_maximum_anywhere_and_among_ties(length):
    x = 40.0 * np.r_[np.eye(length), np.tri(length)[::7], -np.eye(length)[::7]]
    weights = np.exp(x - x.max(-1, keepdims=True))
    found = clear(nn.softmax, x, ring=64)
    np.testing.assert_allclose(found, weights / weights.sum(-1, keepdims=True), 0, 2.0**-16)


@pytest.mark.parametrize("protocol", ["3pc", "2pc-dealer"])
def test_exp_is_right_on_both_sides_of_where_it_vanishes(protocol):
    x = np.arange(-18, -11, 2.0**-7)
    found = engine.simulate(np.exp, x, protocol=protocol, ring=64).value
    np.testing.assert_allclose(found, np.exp(x), 0, 2.0**-17)


@pytest.mark.parametrize("ring", [64, 128, 256])
def test_a_quotient_passes_in_range_and_is_a_fault_at_twice_that(ring):
    top = Format(ring, {64: 18, 128: 32, 256: 80}[ring]).limit
    b = np.array([1, -1, 1.5, -1.5, 2 - 2**-8, 2**-8 - 2]) / 16
    for sign in (1, -1):
        inside = sign * top * (1 - 2.0**-10)
        np.testing.assert_allclose(clear(np.divide, inside * b, b, ring=ring), inside, 1e-7)
    for divisor in b:
        with pytest.raises(engine.RangeError):
            clear(np.divide, 2.001 * top * abs(divisor), divisor, ring=ring)


def in_place_sigmoid(x):
    denominator = np.exp(-x)
    denominator += 1
    return 1 / denominator


@pytest.mark.parametrize("ring", [64, 128, 256])
def test_the_sigmoid_idiom_never_overflows(ring):
    def spellings(x):
        e = np.exp(x)
        return [
            *(1 / (1 + np.exp(-x)), 1.0 / (np.exp(-x) + 1.0), np.reciprocal(1 + np.exp(-x))),
            *((1 + np.exp(-x)) ** -1, 0.5 / (1 + np.exp(-x)) * 2, e / (1 + e), 1 - 1 / (1 + e)),
            *(in_place_sigmoid(x), 1 / (1 + np.e**-x), 1 / (1 + np.exp2(-x / np.log(2)))),
        ]

    x = np.array([-6e7, -800, -50, -3.5, 0, 0.25, 50, 6e7])
    for got in clear(spellings, x, ring=ring):
        np.testing.assert_allclose(got, np.exp(-np.logaddexp(0, -x)), rtol=0, atol=2.0**-16)


def test_a_changed_denominator_is_no_sigmoid():
    def fn(x):
        first, second, third = 1 + np.exp(x), np.exp(x), 1 + np.exp(x)
        first[0] = 4
        second[1:] *= 2
        third += 1
        return 1 / first, 1 / (1 + second), 1 / third, 1 / (2 + np.exp(x))

    x = np.array([0.5, -1.0])
    np.testing.assert_allclose(clear(fn, x), fn(x), atol=1e-8)


FAULTS = [
    (np.log, 0.0),
    (np.log1p, -1.0),
    (np.exp, 66.0),
    (np.cosh, -70.0),
    (np.reciprocal, 0.0),
    (np.reciprocal, 0),
    (np.arctanh, 1.0),
    (lambda x: x**-1.5, 0.0),
    (lambda x: x**-2, 0.0),
    (lambda x: 7 // x, 0),
    (lambda x: 7.5 % x, 0.0),
    (lambda x: np.sqrt(x).astype(int), -1.0),
    (lambda x: 2**x, -1),
    (lambda x: 2**x, 63),
    (lambda x: 3**x // 3**30, 200),
    (lambda x: 1 << x, 62),
    (lambda x: 1 << x, 64),
    (lambda x: 1 << x, -1),
    (lambda x: 1 >> x, -1),
]


@pytest.mark.parametrize(("fn", "x"), FAULTS)
def test_a_fault_is_raised(fn, x):
    for ring in (64, 128, 256):
        with pytest.raises(engine.RangeError):
            clear(fn, x, ring=ring)


@pytest.mark.parametrize("ring", [128, 256])
def test_nan_arises_and_passes_as_in_numpy(ring):
    def fn(x, y):
        unary = [np.log, np.sqrt, np.arcsin, np.arccosh, np.exp, np.sign, np.floor, np.isfinite]
        unary += [np.log2, np.log10, np.exp2, np.cbrt, np.tan, np.radians, np.arcsinh]
        binary = [np.power, np.fmax, np.fmin, np.hypot, np.logaddexp, np.arctan2, np.remainder]
        return [f(x) for f in unary] + [f(x, y) for f in binary] + [x**0.25, np.isinf(x)]

    x = np.array([-1.5, -1.5, np.nan, np.nan, 0.5, 1, 2])
    y = np.array([0.5, 3, 2, np.nan, np.nan, np.nan, -1.5])
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(clear(fn, x, y, ring=ring), fn(x, y), atol=1e-7)


@pytest.mark.parametrize("mask", [-np.inf, -1e38])
@pytest.mark.parametrize("ring", [64, 128, 256])
def test_masks(mask, ring):
    def fn(x, keep):
        masked, added = np.where(keep, x, mask), x + np.where(keep, 0, mask)
        by_hand = np.exp(added - added.max(-1, keepdims=True))
        return [
            *(nn.softmax(masked), nn.softmax(added), by_hand / by_hand.sum(-1, keepdims=True)),
            *(np.exp(masked), np.maximum(masked, -1), np.logaddexp(masked, x)),
            *(np.exp2(masked), 1.5**masked, 0.5**-masked, np.exp(np.radians(masked))),
            *(np.exp(nn.log_softmax(masked)), x + masked.max(-1, keepdims=True)),
        ]

    x, keep = np.array([[2.5, 1.5, 9], [-3, 4, 0.5]]), np.array([[1, 1, 0], [0, 0, 1]], bool)
    np.testing.assert_allclose(clear(fn, x, keep, ring=ring), fn(x, keep), atol=2.0**-16)


@pytest.mark.parametrize("ring", [64, 128, 256])
def test_integers_are_exact(ring):
    rng = np.random.default_rng(2)
    x, y = rng.integers(-(2**61), 2**61, (2, 200)) >> rng.integers(0, 61, (2, 200))
    y[y == 0] = 7
    count, small = rng.integers(0, 70, 200), rng.integers(-3, 4, 200)

    def fn(x, y, count, small):
        return [
            *(*divmod(x, y), np.fmod(x, y), x // -7, x % 1000, x & y, x | y, x ^ y, ~x, np.sign(x)),
            *(x >> count, x >> 5, x >> 62, x >> 100, (x >> 40) << (count & 31), small << 50),
            *((small * 0) << count, small ** (count & 31), np.sign(small) ** count, small**30),
        ]

    np.testing.assert_array_equal(clear(fn, x, y, count, small, ring=ring), fn(x, y, count, small))


@pytest.mark.parametrize("format", FORMATS + WIDE_FORMATS, ids=str)
def test_rounding_and_signs_are_exact(format):
    x = np.r_[spread(format, np.random.default_rng(3), 100), np.arange(-9, 9) / 2, 150, 250, -350]
    x = x[abs(x) < min(format.limit / 2, 2.0**50)]  # so that x // 0.75 is in range, and exact

    def fn(x):
        rounded = [f(x) for f in (np.floor, np.ceil, np.trunc, np.rint, np.sign, abs, np.signbit)]
        return [*rounded, x.astype(int), x.round(-2), x.clip(-2, 3.5), x // 0.75, x % -0.75]

    np.testing.assert_array_equal(clear(fn, x, **format._asdict()), fn(x))


def test_a_public_divisor_loses_no_digits():
    x = np.array([6e7, -1234567.25, 3.0])
    got = clear(lambda x: (x / 7, x / 1_000_003, x.clip(-9e4, 9e4).round(2)), x, ring=64)
    right = x / 7, x / 1_000_003, x.clip(-9e4, 9e4)
    np.testing.assert_allclose(got, right, rtol=2.0**-30, atol=2.0**-17)


@pytest.mark.parametrize(
    "format", [*FORMATS, *(pytest.param(f, marks=pytest.mark.long) for f in WIDE_FORMATS)], ids=str
)
def test_sigmoid_and_tanh_never_leave_their_ranges(format):
    x, settings = (
        np.linspace(-40, 40, 20_001) * (3 if format.ring == 256 else 1),
        dict(zip(("ring", "fraction_bits"), format, strict=True)),
    )
    found = engine.simulate(lambda x: (engine.nn.sigmoid(x), np.tanh(x)), x, **settings).value
    assert [(y.min(), y.max()) for y in found] == [(0, 1), (-1, 1)]
