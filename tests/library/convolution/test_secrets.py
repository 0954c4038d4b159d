"""Convolution and pooling through the compiler and the protocols."""

from functools import partial

import numpy as np
import pytest

import engine
from engine import nn
from engine.errors import RangeError
from engine.graph.tracer import conceal
from engine.protocols.material import TRIPLE, Kind
from engine.ring.windows import Axis, Convolution
from tests.compiler.running import FAST, NAMES, inner_bytes, run
from tests.graph.oracle import sample

X, W = sample((2, 4, 5, 4)), sample((4, 2, 3, 2), seed=1)
conv = partial(nn.conv2d, stride=(1, 2), padding=1, groups=2)


def plan_of(fn, x=X, w=W, **options):
    inputs = {
        "x": engine.Input("alice", x.shape, x.dtype, **options),
        "w": engine.Input("bob", w.shape, w.dtype, **options),
    }
    return engine.trace(fn, inputs, "alice")


@pytest.mark.parametrize("settings", [FAST, {}], ids=["fast", "default"])
@pytest.mark.parametrize("protocol", ["clear", "3pc", "2pc-dealer", "2pc"])
def test_operands_of_every_visibility(protocol, settings):
    def everything(x, w, hide=conceal):
        images, weights = [x, hide(x), X], [w, hide(w), W / 3]
        y = conv(x, w)
        return [
            *(conv(a, b) for a in images for b in weights if a is not X or b is not weights[2]),
            conv(x, x[:, :2, :3, :2]),
            conv(x[:0], w),
            nn.max_pool2d(y - 20, 3, 2, 1),
            nn.max_pool2d(x, 2, 1, 1, 2),
            nn.avg_pool2d(y, 2, 2, 1),
            nn.avg_pool2d(y, 3, 2, 1, ceil_mode=True, count_include_pad=False),
        ]

    names = NAMES[: 2 if protocol.startswith("2pc") else 3]
    plan = plan_of(lambda x, w: everything(x, w))
    got = run(plan, {"x": X, "w": W}, names, protocol=protocol, **settings)
    for ours, expected in zip(got, everything(X.copy(), W, lambda x: x), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=0, atol=1e-4 if settings else 1e-8)


def test_integers_are_exact():
    x, w = sample(X.shape, int) * 3**15, sample(W.shape, int, 1) * 5**9
    assert np.array_equal(engine.simulate(conv, x, w, ring=64).value, conv(x, w))


def test_each_tensor_is_masked_at_its_own_shape():
    x, w = np.zeros((1, 8, 16, 16), int), np.zeros((4, 8, 3, 3), int)
    plan = plan_of(lambda x, w: nn.conv2d(x, w, padding=1), x, w)
    assert inner_bytes(plan.cost(protocol="2pc-dealer", **FAST)) == 8 * (x.size + w.size)
    assert inner_bytes(plan.cost(protocol="3pc", **FAST)) <= 3 * 8 * 4 * 16 * 16


def test_padding_adds_nothing_to_the_cost_of_a_window():
    def cost(side, padding):
        x = np.zeros((1, 8, side, side))
        plan = plan_of(lambda x, w: nn.max_pool2d(conceal(x), 3, 1, padding), x)
        return inner_bytes(plan.cost(ring=64))

    assert cost(6, padding=1) == cost(8, padding=0) > 0


def test_padding_counts_in_the_range():
    """Far from 0, every operand has a narrow range, which the border's sums are not in."""
    x, w = np.full((1, 1, 3, 3), 100.0), np.full((1, 1, 3, 3), 100.0)

    def borders(x, w):
        return nn.conv2d(x, w, padding=1) < 89_999, nn.avg_pool2d(x, 3, 1, 1) < 99.5

    got = run(plan_of(borders, x, w, range=(100, 100.01)), {"x": x, "w": w})
    assert np.array_equal(got, borders(x, w))


@pytest.mark.parametrize("protocol", ["clear", "3pc"])
def test_a_nan_reaches_the_windows_that_hold_it(protocol):
    def layers(x, w):
        return conv(x, w), nn.max_pool2d(x, 3, 2, 1), nn.avg_pool2d(x, 2, 1, 1)

    x, w = X.copy(), W.copy()
    x[0, 3, 0, 0] = x[1, 0, 2, 3] = w[1, 0, 1, 1] = np.nan
    got = run(plan_of(layers, missing=True), {"x": x, "w": w}, protocol=protocol)
    for ours, expected in zip(got, layers(x, w), strict=True):
        assert 0 < np.isnan(expected).mean() < 0.5
        np.testing.assert_allclose(ours, expected, atol=1e-8)


@pytest.mark.parametrize(
    ("protocol", "weights"),
    [("3pc", "secret"), ("3pc", "constant"), ("3pc", "own"), ("clear", "secret")],
)
def test_a_fault_marks_its_windows_and_an_overflow_all(protocol, weights):
    x, w = X.copy(), np.full(W.shape, 999.9)
    x[0, 3, 0, 0] = 6e7
    spoilt = abs(conv(x, w)) > 1e9

    def kept(mask, overflows=False):
        def part(x, w):
            own = np.broadcast_to(x[1, 0, 0, 0] * 0 + 999.9, W.shape)
            x = x if overflows else np.where(x > 1e7, x // 0, x)
            y = conv(x, {"secret": w, "constant": np.full(W.shape, 999.9), "own": own}[weights])
            return y.ravel()[np.flatnonzero(mask)]

        return run(plan_of(part), {"x": x, "w": w}, protocol=protocol, ring=64)

    np.testing.assert_allclose(kept(~spoilt), conv(x, w)[~spoilt], atol=1e-3)
    assert spoilt.sum() == 4
    for at in np.flatnonzero(spoilt)[[0, -1]]:
        with pytest.raises(RangeError):
            kept(np.arange(spoilt.size) == at)
    with pytest.raises(RangeError):
        kept(~spoilt, overflows=True)


def test_max_pooling_drops_a_mask():
    def masked(x, w):
        return nn.max_pool2d(np.where(np.eye(5, 4), -np.inf, x), 3, 2, 1)

    assert np.array_equal(run(plan_of(masked), {"x": X, "w": W}), masked(X, W))


def test_a_kind_of_triple_names_its_geometry():
    dims = Convolution(1, 2, 3, 4, (Axis(9, 3, 2, 1, 1, 0),)).dims
    assert dims == (1, 2, 3, 4, 9, 3, 2, 1, 1, 0)
    kind = Kind(TRIPLE, 64, (0, 1), dims)
    assert Kind.read(*kind) == kind
    assert str(kind) == "64-bit 1x6x9 by 8x3x3 to 1x8x4 convolution triple"
    for bad in (dims[:4], dims[:-1], dims + dims[4:] * 3, (*dims[:5], 11, *dims[6:]), (0,) * 10):
        with pytest.raises(ValueError, match="unknown kind"):
            Kind.read(*kind._replace(dims=bad))
