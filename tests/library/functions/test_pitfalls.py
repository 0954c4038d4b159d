"""Small programs on which fixed point commonly goes wrong, under 3pc and the default settings."""

import numpy as np
import pytest

import engine
from engine import RangeError, TraceError

CASES = [
    (
        lambda a, b: a / b,
        [[91.5, 91.5], [730.25, 2900.5]],
        [0.12529955494693598, 0.03154628512325461],
    ),
    (
        lambda a, b: a / b,
        [[180000.5, 950000.5], [420000.5, 3800000.5]],
        [0.42857210884272756, 0.25000009868419754],
    ),
    (lambda a, b: a / b, [[3.5, 0.0], [0.0, 0.0]], RangeError),
    (lambda a: a / 7, [[21000.0, -6300.0]], [3000.0, -900.0]),
    (lambda a, b: a / b, [[7, -22], [2, 8]], [3.5, -2.75]),
    (lambda a, b: a // b, [[7, -7, 7, -7, 42], [2, 2, -2, -2, 6]], [3, -4, -4, 3, 7]),
    (lambda a: a % 5, [[-13, 13, 1999999999]], [2, 3, 4]),
    (lambda a, b: a * b, [[3, -40], [0.25, 1.5]], [0.75, -60.0]),
    (
        lambda a, b: a * b,
        [[48000.5, -65000.5], [52000.5, 31000.5]],
        [2496050000.25, -2015048000.25],
    ),
    (lambda a, b: (a * a * a * b * b) > 0, [[0.03], [0.04]], [True]),
    (lambda a, b: a * b, [[0.3141593], [0.2718282]], [0.08539735703226]),
    (
        lambda a, b: np.sum(np.abs(a * b - 9003000.25) > 1),
        [np.full(4000, 3000.5), np.full(4000, 3000.5)],
        0,
    ),
    (lambda a: np.var(a), [[31000.5, 54000.5, 87000.5, 120000.5, 46000.5]], 1022640000.0),
    (lambda a: np.mean(a), [np.full(140000, 2.5)], 2.5),
    (
        lambda a, b: np.corrcoef(a, b)[0, 1],
        [[152.5, 168.5, 175.5, 181.5, 190.5], [2100.5, 3900.5, 3100.5, 5200.5, 4800.5]],
        0.8576023676685381,
    ),
    (lambda a: np.median(a), [[9.5, 1.5, 4.5, 4.5, 7.5, 2.5]], 4.5),
    (lambda a: np.max(a), [[19.99, 4.07]], 19.99),
    (lambda a: np.nanmean(a), [np.array([2.5, np.nan, 4.5])], 3.5),
    (lambda a: np.sum(a), [np.array([2.5, np.nan, 4.5])], np.nan),
    (lambda a, b: a + b, [[300000000000000.0], [1.5]], [300000000000001.5]),
    (
        lambda a: np.exp(a),
        [[4.5, 9.5, 15.5]],
        [90.01713130052181, 13359.726829661873, 5389698.476283012],
    ),
    (
        lambda a: np.exp(a - np.max(a)) / np.sum(np.exp(a - np.max(a))),
        [[2.5, 1.5, -10000.0]],
        [0.7310585786300049, 0.2689414213699951, 0.0],
    ),
    (
        lambda a: 1 / (1 + np.exp(-a)),
        [[-25.5, -14.5, -6.5, 0.5, 25.5]],
        [
            8.423463754397692e-12,
            5.043474082014517e-07,
            0.0015011822567369917,
            0.6224593312018546,
            0.9999999999915765,
        ],
    ),
    (
        lambda a: 0.5 * a * (1 + np.tanh(0.7978845608 * (a + 0.044715 * a**3))),
        [[-9.5, -2.5, 2.5, 9.5]],
        [-0.0, -0.015084266090273357, 2.4849157339097268, 9.5],
    ),
    (
        lambda a: np.log(a),
        [[0.003, 900.5, 20000.5]],
        [-5.809142990314028, 6.802950164616011, 9.903512552223633],
    ),
    (lambda a: np.log(a), [[0.0, -2.5]], RangeError),
    (lambda a: np.sqrt(a), [[0.0, 400.5, 20000.5]], [0.0, 20.0124960961895, 141.42312399321406]),
    (lambda a: 1 / np.sqrt(a + 1e-6), [[0.0, 0.0001]], [1000.0, 99.50371902099891]),
    (lambda a: np.argmax(a), [[1.5, 6.5, 6.5, 0.5, 6.5]], 1),
    (lambda a, i: a[i[0], i[1]], [[[10.5, 20.5, 30.5]], [0, 2]], 30.5),
    (lambda a, i: a[i[0]], [[10.5, 20.5, 30.5], [7]], RangeError),
    (lambda a, g: np.mean(a[g == 1]), [[1.5, 2.5, 6.5, 8.5], [1, 0, 1, 0]], TraceError),
    (
        lambda x, y: np.linalg.solve(x.T @ x, x.T @ y),
        [[[1.0, 34.5], [1.0, 51.5], [1.0, 62.5], [1.0, 45.5]], [118.5, 131.5, 142.5, 125.5]],
        [87.62439024390244, 0.8634146341463417],
    ),
    (lambda a, b: np.where(b != 0, a / b, 0.0), [[3.5, 1.0], [0.0, 4.0]], [0.0, 0.25]),
    (lambda a: (a * a * a) > 0, [[3e10]], RangeError),
]


@pytest.mark.parametrize(("fn", "inputs", "expected"), CASES)
def test_the_result_is_right_or_refused(fn, inputs, expected):
    arguments = list(map(np.array, inputs))
    if isinstance(expected, type):
        with pytest.raises(expected):
            engine.simulate(fn, *arguments)
        return
    got, expected = np.asarray(engine.simulate(fn, *arguments).value), np.array(expected)
    if expected.dtype == float:
        np.testing.assert_allclose(got, expected, rtol=2e-4, atol=1e-6, strict=True)
    else:
        np.testing.assert_array_equal(got, expected, strict=True)
