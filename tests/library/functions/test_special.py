"""scipy.special's ufuncs on secrets, against scipy."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import engine

X = np.r_[np.arange(-160, 160) / 16, -1e6, 1e6, np.nan]
P = np.r_[np.arange(1, 64) / 64, 2.0**-10, 1 - 2.0**-10, -1, 2, np.nan]
Z = np.r_[np.arange(-80, 160) / 8 + 1 / 16, 1, 2, 8, 2.0**-16, 1e5, np.nan]
ARGUMENTS = {"expit": X, "erf": X, "erfc": X, "ndtr": X, "logit": P, "ndtri": P, "gammaln": Z}


def each(arguments):
    return {name: getattr(special, name)(x) for name, x in arguments.items()}


@pytest.mark.parametrize(
    ("ring", "protocol", "tolerance"),
    [
        (256, "3pc", 4e-15),
        pytest.param(128, "2pc-dealer", 2e-7, marks=pytest.mark.long),
        pytest.param(64, "clear", 2e-3, marks=pytest.mark.long),
    ],
)
def test_against_scipy(ring, protocol, tolerance):
    found = engine.simulate(each, ARGUMENTS, ring=ring, protocol=protocol).value
    for name, wanted in each(ARGUMENTS).items():
        np.testing.assert_allclose(found[name], wanted, tolerance, tolerance, err_msg=name)


@pytest.mark.long
def test_tails_keep_their_digits():
    p = 2.0 ** -np.arange(2, 51)
    tails = {"ndtri": p, "ndtr": special.ndtri(p), "erfc": special.erfcinv(p)}
    found = engine.simulate(each, tails).value
    for name, wanted in each(tails).items():
        np.testing.assert_allclose(found[name], wanted, 1e-8, err_msg=name)


@pytest.mark.long
@pytest.mark.parametrize(("name", "pole"), [("logit", 1), ("ndtri", 0), ("gammaln", -3)])
def test_a_pole_is_a_fault_of_its_own_element(name, pole):
    function, x = getattr(special, name), np.array([0.25, pole])
    with pytest.raises(engine.RangeError):
        engine.simulate(lambda x: function(x), x, protocol="clear")
    guarded = engine.simulate(lambda x: np.where(x == pole, 0, function(x)), x).value
    np.testing.assert_allclose(guarded, [function(0.25), 0], 1e-14)


def test_gradients():
    def slope(function, x):
        return engine.grad(lambda x: function(x).sum())(x)

    z, p = np.array([-2.5, -0.3, 0.2, 1, 8, 30]), np.array([1e-6, 0.3, 0.5, 0.9])
    np.testing.assert_allclose(slope(special.gammaln, z), special.digamma(z), 1e-12)
    density = np.exp(-(special.ndtri(p) ** 2) / 2) / np.sqrt(2 * np.pi)
    np.testing.assert_allclose(slope(special.ndtri, p), 1 / density, 1e-10)


def test_a_column_of_a_table():
    def total(table):
        return special.logit(table[table.p > 0].p).sum()

    table = pd.DataFrame({"p": [0.2, 0, 0.7, np.nan]})
    assert engine.simulate(total, table).value == pytest.approx(total(table), 1e-14)


def test_another_ufunc_is_refused_by_its_name():
    with pytest.raises(engine.TraceError, match=r"scipy\.special\.j0 is not supported"):
        engine.simulate(lambda x: special.j0(x), 1.0)
