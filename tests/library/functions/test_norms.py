"""Norms and softmax, from the last place to the end of the range."""

import numpy as np
import pytest

import engine
from engine import nn
from engine.graph.tracer import holds_secret
from engine.library.normalising import logsumexp, norm, normalised
from tests.library.functions.claims import ERRORS, FORMATS

NARROW = FORMATS[1]


def rows(format, length, scales=12):
    """Of every size: spread out, at both extremes, with one spike, constant, and zero."""
    rng, top = np.random.default_rng(length), np.nextafter(format.limit, 0)
    sizes = np.minimum(np.geomspace(4 * format.place, top, scales), top)[:, None]
    spike = np.where(np.arange(length), -1, 1)
    kinds = [rng.uniform(-1, 1, length), rng.choice([-1, 1], length), np.eye(1, length), spike, 1]
    x = np.concatenate([np.broadcast_to(kind, (1, length)) * sizes for kind in kinds])
    return format.encoded(np.r_[x, np.zeros((1, length))])


def run(fn, *arguments, format=NARROW, **settings):
    settings = {"protocol": "clear", **format._asdict(), **settings}
    return engine.simulate(fn, *arguments, **settings).value


def assert_standard(format, got, expected, more=0):
    assert (abs(got - expected) <= ERRORS["standard"](format, expected) + more).all()


def assert_norms_hold(format, x, **settings):
    def norms(x):
        return {
            "rms": norm(x, 1, mean=True, epsilon=1e-5),
            "by rms": normalised(x, 1, mean=True, epsilon=1e-5),
            "unit": normalised(x, 1, epsilon=1e-37),
            "std": (x if holds_secret(x) else x - x[:, :1]).std(1, keepdims=True),  # numpy rounds.
            "layer": nn.layer_norm(x, x.shape[1]),
        }

    got, expected = run(norms, x, format=format, **settings), norms(x)
    of_the_mean = format.place / 2 / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    for name in expected:
        assert_standard(format, got[name], expected[name], of_the_mean * (name == "layer"))


@pytest.mark.parametrize("length", [5, 3000])
@pytest.mark.parametrize("format", FORMATS, ids=str)
def test_rows_of_every_size(format, length):
    assert_norms_hold(format, rows(format, length, 40 if length < 100 else 6))


@pytest.mark.parametrize("protocol", ["3pc", "2pc-dealer"])
def test_rows_of_every_size_in_secret(protocol):
    assert_norms_hold(NARROW, rows(NARROW, 24), protocol=protocol)


@pytest.mark.parametrize("format", FORMATS, ids=str)
def test_sums_that_use_the_spare_bits(format):
    """Their range takes several levels of leading bits, and each size meets another."""
    x = rows(format, 700, 8)

    def doubling(x):
        for _ in range(format.fraction_bits - 6):
            x = x + x
        return normalised(x, 1, epsilon=1e-37)

    assert_standard(format, run(doubling, x, format=format), doubling(x))


def test_a_small_spread_around_a_large_mean():
    x = NARROW.encoded(6e7 + np.random.default_rng(0).normal(size=(4, 77)))
    assert_standard(NARROW, run(lambda x: nn.layer_norm(x, 77), x), nn.layer_norm(x, 77), 2**-18)


def test_a_constant_row():
    x = np.array([[0.1] * 7, [-6e7] * 7, [0] * 7])
    assert not run(lambda x: nn.layer_norm(x, 7, eps=1e-12), x, protocol="3pc").any()
    assert np.isnan(run(lambda x: nn.layer_norm(x, 7, eps=0), x)).all()
    assert not run(lambda x: x.std(1), x).any()


def test_marks_cover_their_row_alone():
    x = np.array([[1, np.nan, 3], [1, 2, 4], [1, 0, 2]])

    def function(x):
        return nn.layer_norm(1 / x, 3), np.linalg.norm(1 / x, axis=1), nn.log_softmax(1 / x)

    got = run(lambda x: [y[:2] for y in function(x)], x)
    for ours, expected in zip(got, function(x[:2]), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-4)
    for at in range(3):
        with pytest.raises(engine.RangeError):
            run(lambda x, at=at: function(x)[at][2], x)


def test_a_norm_beyond_the_ring_is_a_fault():
    format = FORMATS[0]
    x = np.full((2, 40000), format.limit * 0.99) * [[1], [2.0**-8]]
    x = format.encoded(x)
    got = run(lambda x: np.linalg.norm(x, axis=1)[1], x, format=format)
    assert_standard(format, got, np.linalg.norm(x[1]))
    with pytest.raises(engine.RangeError):
        run(lambda x: np.linalg.norm(x, axis=1)[0], x, format=format)


@pytest.mark.parametrize("format", FORMATS, ids=str)
def test_softmax_over_the_whole_range(format):
    x = format.encoded(rows(format, 6) / 2)

    def function(x):
        return nn.softmax(x + x), nn.log_softmax(x), logsumexp(x, 1)

    for ours, expected in zip(run(function, x, format=format), function(x), strict=True):
        assert_standard(format, ours, expected)


def test_log_softmax_counts_terms_below_the_last_place():
    x = np.r_[0, np.full(20000, -15.0)]
    np.testing.assert_allclose(run(nn.log_softmax, x), nn.log_softmax(x), atol=2e-5)


@pytest.mark.parametrize("size", [0.05, 1, 3e4, 6e7])
def test_gradients_at_every_size(size):
    rng = np.random.default_rng(0)
    x = NARROW.encoded(rng.uniform(-size, size, (3, 50)))
    weights = NARROW.encoded(rng.normal(size=x.shape))
    functions = [
        lambda x: nn.layer_norm(x, 50) * weights * min(size, 1e4),
        lambda x: normalised(x, 1, mean=True, epsilon=1e-6) * weights * min(size, 1e4),
        lambda x: np.linalg.norm(x[:, :2] / 2, axis=1),
        lambda x: nn.softmax(x) * weights,
        lambda x: nn.cross_entropy(x / 4, np.arange(3)),
    ]

    def slopes(x):
        return [engine.grad(lambda x, fn=fn: fn(x).sum())(x) for fn in functions]

    np.testing.assert_allclose(run(slopes, x), slopes(x), atol=1e-3)


@pytest.mark.parametrize("ring", [64, 128])
def test_checks_are_free_and_ranges_spare_the_shift(ring):
    def cost(range, checks):
        inputs = {"x": engine.Input("alice", (4, 576), range=range)}
        inputs["y"] = engine.Input("bob", (4, 576), range=range)
        plan = engine.trace(lambda x, y: nn.layer_norm(x + y, 576), inputs, "alice")
        return plan.cost(protocol="3pc", ring=ring, checks=checks).online.bytes / (4 * 576)

    assert cost(None, True) == cost(None, False) < 1.9 * ring
    assert cost((-4, 4), True) == cost((-4, 4), False) < 1.1 * ring


@pytest.mark.parametrize("eps", [-1.0, np.nan, np.inf])
def test_a_bad_epsilon_is_refused(eps):
    with pytest.raises(engine.TraceError, match="from 0 up"):
        run(lambda x: nn.layer_norm(x, 2, eps=eps), np.ones(2))
