"""NaN beside padding, empty operands, unsigned integers and epsilons give what numpy gives."""

from itertools import product

import numpy as np
import pytest

import engine


def assert_is_numpys(fn, *arguments):
    found = engine.simulate(fn, *arguments, protocol="clear").value
    for ours, right in zip(found, fn(*arguments), strict=True):
        assert np.shape(ours) == np.shape(right)
        np.testing.assert_allclose(ours, right, atol=1e-9)


@pytest.mark.long
@pytest.mark.parametrize("length", [1, 2, 3, 4, 5])
def test_a_nan_does_not_meet_a_convolutions_padding(length):
    a = np.arange(1.0, 5)
    holed = list(np.where(np.eye(length), np.nan, np.arange(2.0, length + 2)))

    def fn(a, secret):
        cases = product((np.convolve, np.correlate), ("full", "same", "valid"), secret + holed)
        return [f(*pair, mode) for f, mode, v in cases for pair in ((a, v), (v, a))]

    assert_is_numpys(fn, a, holed)


@pytest.mark.parametrize("x", [1.5, 3, np.array([[1.5], [np.nan]])])
def test_an_empty_operand_gives_an_empty_result(x):
    def fn(x, secret):
        functions = (np.multiply, np.divide, np.power, np.add, np.remainder, np.hypot, np.arctan2)
        pairs = [pair for empty in (secret, np.zeros(0)) for pair in ((x, empty), (empty, x))]
        return [f(*pair) for f in (*functions, np.outer) for pair in pairs]

    assert_is_numpys(fn, x, np.zeros(0))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32])
def test_unsigned_integers_are_inverted_in_their_width(dtype):
    def fn(a, i):
        chosen = [
            a,
            a[::-1],
            a.copy(),
            a.max(),
            np.sort(a),
            a[i],
            a ^ a[0],
            np.where(i > 0, a, a[0]),
        ]
        converted = [a.astype(int), (a > 9).astype(dtype), (a + 1).astype(np.uint8), i - 3]
        return [~x for x in (*chosen, *converted, ~a, a + i, a > 9, a.argmax())] + [a & ~a[0]]

    assert_is_numpys(fn, np.array([1, 200, 255], dtype), np.array([2, 0, 1]))


def test_a_declared_unsigned_input_is_inverted_also_in_a_loop():
    def fn(a):
        return engine.scan(lambda total, row: (total + ~row, ()), 0, a)[0]

    plan = engine.trace(fn, {"a": engine.Input("alice", (2,), np.uint8)}, "alice")
    assert plan(np.array([1, 200], np.uint8)) == 254 + 55


@pytest.mark.parametrize("made", [lambda a: a + 1, np.sum, lambda a: a.astype(np.uint64)])
def test_an_unknown_or_too_great_width_is_refused(made):
    with pytest.raises(engine.TraceError, match=r"unsigned.*astype"):
        engine.simulate(lambda a: ~made(a), np.array([1, 200], np.uint8))


def test_arcsinh_rises_at_0():
    slope = engine.grad(lambda x: np.arcsinh(x).sum())(np.zeros(1))
    assert slope == pytest.approx(1)


def test_every_power_and_divisor_takes_an_epsilon():
    def fn(x):
        return [(x + 3e-30) ** -0.25, np.arctan2(1, x + 4e-30), 1 / np.hypot(x, 5e-30)]

    assert_is_numpys(fn, np.array([0.5, 3]))
