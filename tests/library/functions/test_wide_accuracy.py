"""In ring 256, each function holds to 2^-56 of its result or 4 last places, against mpmath."""

import math

import numpy as np
import pytest

import engine
from engine import nn
from tests.library.functions.claims import (
    CLAIMS,
    MP,
    WIDE_FORMATS,
    Format,
    share_of_wide_bound,
    spread,
    varied_rows,
)
from tests.library.functions.exact import EXACT, centred, root_of_squares

DEFAULT = Format(256, 80)
QUICK = ["divide", "exp", "log", "sqrt", "sin", "arctan2", "nn.sigmoid"]


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


every_format = pytest.mark.parametrize(
    "format", [f if f == DEFAULT else long(f) for f in WIDE_FORMATS], ids=str
)


def assert_holds(name, format, protocol, count):
    arguments, expected = CLAIMS[name].sample(format, count)
    assert expected.size > count // 8
    assert share_of_wide_bound(format, CLAIMS[name].function, EXACT[name], arguments, protocol) <= 1


@pytest.mark.parametrize("name", [name if name in QUICK else long(name) for name in CLAIMS])
def test_the_bound_holds_in_secret(name):
    assert_holds(name, DEFAULT, "3pc", 100)


@pytest.mark.long
@pytest.mark.parametrize("name", CLAIMS)
def test_the_bound_holds_at_any_fraction_bits(name):
    for bits in (8, 56, 112):
        assert_holds(name, Format(256, bits), "clear", 200)


@pytest.mark.long
@pytest.mark.parametrize("name", ["divide", "power", "tanh"])
def test_the_bound_holds_between_two(name):
    assert_holds(name, DEFAULT, "2pc-dealer", 40)


def test_the_measure_sees_what_float64_cannot():
    x = np.array([1.0, 3.0])
    assert share_of_wide_bound(DEFAULT, lambda x: x * math.pi, lambda x: x * MP.pi, [x]) > 2


@every_format
def test_tan_at_its_poles(format):
    near = [float((2 * n + 1) * MP.pi / 2) for n in (0, 1, 14, -8, 10**6)]
    near += [x for exponent in (-47, 0, 40, 150) for x in _near_poles(exponent)]
    x = format.encoded([each for each in near if abs(each) < format.limit])
    x = x[abs(np.tan(x)) < format.limit]
    assert x.size
    assert share_of_wide_bound(format, np.tan, EXACT["tan"], [np.r_[x, 1]]) <= 1


def _near_poles(exponent):
    """Multiples of 2^exponent that are near multiples of pi / 2, by a continued fraction."""
    rest, (before, last) = MP.frac(MP.ldexp(2 / MP.pi, exponent)), (0, 1)
    while last < 2**53:
        yield last * 2.0**exponent
        before, last, rest = last, int(1 / rest) * last + before, MP.frac(1 / rest)


@every_format
def test_a_base_near_1_to_a_vast_power(format):
    step = 2.0 ** -np.arange(1, min(format.fraction_bits, math.log2(format.limit) - 5, 52) + 1)
    x, y = np.r_[1 + step, 1 - step, 0.5, 3], np.r_[15 / step, -7.25 / step, [format.limit / 2] * 2]
    y[-1] *= -1
    assert share_of_wide_bound(format, np.power, EXACT["power"], [x, y]) <= 1


@every_format
def test_powers_with_a_public_side(format):
    x = spread(format, np.random.default_rng(1), 60)
    bases, exponents = np.array([0.001, 2, 10.5, 1 + 2**-40]), np.array([-70, 1 / 3, 1.5, 65])
    for raised, inside in (
        (lambda x, f=np.power: f(bases, x), x),
        (
            lambda x, f=np.power: f(x, exponents),
            abs(x),
        ),
    ):
        with np.errstate(all="ignore"):
            given = inside[(raised(inside[:, None]) < format.limit).all(1), None]
        assert given.size > 5
        share = share_of_wide_bound(
            format, raised, lambda x, r=raised: r(x, EXACT["power"]), [given]
        )
        assert share <= 1


@pytest.mark.long
@pytest.mark.parametrize("exponent", [-64, -3, 7, 64])
@pytest.mark.parametrize("format", [Format(256, 64), DEFAULT], ids=str)
def test_whole_powers(format, exponent):
    x = format.encoded(2.0 ** np.linspace(-90 / abs(exponent), 90 / abs(exponent), 300))
    assert share_of_wide_bound(format, lambda x: x**exponent, lambda x: x**exponent, [x]) <= 1


@pytest.mark.long
@pytest.mark.parametrize("format", WIDE_FORMATS, ids=str)
def test_inverses_at_the_ends_of_their_domains(format):
    gaps = 2.0 ** -np.arange(1, min(format.fraction_bits, 52) + 1)
    for name in ("arcsin", "arccos", "arctanh", "arccosh", "log"):
        x = 1 + gaps if name in ("arccosh", "log") else np.r_[1 - gaps, gaps - 1]
        assert share_of_wide_bound(format, getattr(np, name), EXACT[name], [x], "3pc") <= 1, name


def _approximated_gelu(x):
    return x * EXACT["nn.sigmoid"]((x + x**3 * MP.mpf("0.044715")) * MP.sqrt(8 / MP.pi))


OF_ROWS = {
    "norm": (lambda x: np.linalg.norm(x, axis=1, keepdims=True), root_of_squares),
    "std": (lambda x: x.std(1, keepdims=True), lambda x: root_of_squares(centred(x), 8)),
    "gelu by tanh": (lambda x: nn.gelu(x, "tanh"), _approximated_gelu),
}


@pytest.mark.long
@pytest.mark.parametrize("name", OF_ROWS)
@pytest.mark.parametrize("format", WIDE_FORMATS, ids=str)
def test_rows_of_every_magnitude(format, name):
    rng = np.random.default_rng(2)
    x = np.r_[varied_rows(format, rng, 200)[0] / 4, rng.normal(0, 3, (4, 8)), [1e6 + rng.random(8)]]
    assert share_of_wide_bound(format, *OF_ROWS[name], [format.encoded(x)], "3pc") <= 1


N = np.arange(1.0, 100)
EXACT_CASES = {
    "quotients": (np.divide, N[:, None], N[::7]),
    "roots": (lambda x: (np.sqrt(x * x), np.hypot(3 * x, 4 * x), np.sqrt(x), np.sqrt(x * 0)), N),
    "logarithms": (
        lambda x: np.concatenate([np.log10(x[:20]), np.log2(x[20:])]),
        np.r_[10 ** N[:20], 2 ** (N[:90] - 9)],
    ),
    "powers": (lambda x: (2**x, np.exp2(x), (x * 0 + 3) ** x, 10**x), N[:20]),
    "cube roots": (np.cbrt, np.array([-27.0, 0, 1, 8, 0.125, 1000])),
    "at 0": (lambda x: [f(x) for f in (np.sin, np.tan, np.tanh, np.expm1, np.sinh)], N * 0),
    "inverses at 0": (lambda x: [f(x) for f in (np.arctan, np.arcsinh, np.log1p, nn.gelu)], N * 0),
    "at 1": (lambda x: [f(x) for f in (np.log, np.arccos, np.arccosh, np.arctan, np.exp)], N**0),
    "angles": (lambda x: np.radians(x), np.array([0.0, 45, 90, 180, -360])),
}


@pytest.mark.parametrize("name", [n if n == "quotients" else long(n) for n in EXACT_CASES])
def test_exact_cases_are_numpys(name):
    function, *arguments = EXACT_CASES[name]
    found = engine.simulate(function, *arguments, ring=256).value
    np.testing.assert_array_equal(found, function(*arguments))


@pytest.mark.long
@pytest.mark.parametrize("protocol", ["3pc", "2pc-dealer"])
def test_whole_quotients_and_bits_in_secret(protocol):
    rng = np.random.default_rng(4)
    i, j = rng.integers(-(2**61), 2**61, (2, 40)) >> rng.integers(0, 55, (2, 40))
    x, y = rng.normal(0, 1, (2, 40)) * 2.0 ** rng.uniform(-20, [[90], [10]], (2, 40))
    x, y = DEFAULT.encoded([x, y])

    def fn(i, j, x, y):
        return [i // j, i % j, i & j, i ^ j, i >> (j & 63), np.fmod(x, y)]

    found = engine.simulate(fn, i, j, x, y, ring=256, protocol=protocol).value
    for ours, right in zip(found, fn(i, j, x, y), strict=True):
        np.testing.assert_array_equal(ours, right)
