"""What is equal in decimal arithmetic counts as equal, and what differs still differs."""

from decimal import ROUND_HALF_EVEN, Decimal
from itertools import product

import numpy as np
import pytest

import engine
from engine import SHARED, Input
from tests.compiler.running import NAMES, calls_of, run_all

pytestmark = pytest.mark.parametrize("dtype", [np.float64, np.float32])
K = np.arange(1, 101)


def secretly(fn, dtype, *decimals, **settings):
    return engine.simulate(fn, *(np.asarray(x, dtype) for x in decimals), **settings).value


@pytest.mark.parametrize("protocol", ["3pc", "2pc-dealer"])
def test_a_computed_value_ties_with_a_constant_and_with_a_secret(dtype, protocol):
    def fn(k, n, limit):
        orders = np.less, np.less_equal, np.equal, np.not_equal, np.greater_equal, np.greater
        return [[order(k / n, y) for order in orders] for y in (0.8, limit)]

    for sign in (1, -1):
        got = secretly(fn, dtype, sign * 4 * K, sign * 5 * K, np.full(100, 0.8), protocol=protocol)
        expected = np.array([False, True, True, False, True, False])[:, None]
        assert (np.array(got) == expected).all()


def test_values_that_differ_by_more_than_their_rounding_do_not_tie(dtype):
    x = np.array([-1e6, -3.3, 0.7, 12345.678], dtype)
    above = x + abs(x) * 16 * np.finfo(dtype).eps

    def fn(x, y):
        return x * 3 < y * 3, x * 3 == y * 3, np.argmax(np.stack([x, y]) * 3, 0)

    less, equal, position = secretly(fn, dtype, x, above)
    assert less.all() and not equal.any() and position.all()


def test_inputs_compare_exactly(dtype):
    x = np.array([0.1, 1.0, 3e6], dtype)
    above = np.nextafter(x, np.inf)

    def fn(x, y):
        return x < y, y - x > 0, np.maximum(x, y) > x[::1], x[0] == 0.1, y[0] > 0.1

    assert all(np.all(each) for each in secretly(fn, dtype, x, above))


def test_sums_that_cancel_tie(dtype):
    def fn(a, b, c):
        return a - b == 0.1, abs(b - a) <= 0.1, a - b - c == 0, np.floor((a - b) * 100) == 10

    b = K * 7.3
    assert np.all(secretly(fn, dtype, (b + 0.1).round(1), b.round(1), np.full(100, 0.1)))


def test_a_margin_never_swallows_a_threshold(dtype):
    large = np.full(3, 2.0 ** (np.finfo(dtype).nmant - 2))

    def fn(a, b, limits, tiny):
        gap = abs(a - b)
        return (
            gap < 0.01,
            gap < limits,
            (a - b) * 1e9 < 1,
            ~(a - b >= 1),
            a + 1 > a,
            tiny / 2 < 1e-9,
        )

    assert all(np.all(x) for x in secretly(fn, dtype, large, large, [0.01, 1e-5, 1], [0.0]))
    floors = secretly(lambda a, b: np.floor(a - b), dtype, large + 0.75, large)
    assert not floors.any()


def test_differences_tie_in_groups_and_when_clipped(dtype):
    def fn(a, b, zero):
        counts = engine.tables.group_by(b - a)["count"]
        return counts, np.maximum(b - a, 0) >= 0.1, b - a - 0.1 == zero

    counts, *ties = secretly(fn, dtype, [100, 1.1, 19.9, 0.3], [100.1, 1.2, 20, 0.4], [0.0])
    assert counts.tolist() == [4, 0, 0, 0] and np.all(ties)


@pytest.mark.parametrize("sign", [1, -1])
def test_rounding_follows_the_decimals(dtype, sign):
    cents = sign * np.arange(400)

    def fn(x):
        scaled = x * 100
        return np.floor(scaled), np.ceil(scaled), scaled.astype(int), np.round(x * 10)

    *whole, tenths = secretly(fn, dtype, cents / 100)
    assert (np.array(whole) == cents).all()
    assert tenths.tolist() == [(Decimal(int(n)) / 10).quantize(1, ROUND_HALF_EVEN) for n in cents]


def test_rounding_of_other_values_is_numpys(dtype):
    random = np.random.default_rng(0)
    large = 2.0 ** (np.finfo(dtype).nmant - 1) + np.arange(8) / 2
    x = np.r_[random.uniform(-50, 50, 100), large, -large].astype(dtype)

    def fn(x):
        y = (x + x) / 2
        return np.floor(y), np.ceil(y), np.trunc(y), np.round(y)

    np.testing.assert_array_equal(secretly(fn, dtype, x), fn(x))


def test_the_root_of_a_square_is_whole_and_that_of_a_tie_with_0_is_0(dtype):
    assert (secretly(lambda x: np.floor(np.sqrt(x)), dtype, K**2) == K).all()
    roots = secretly(lambda a, b, c: np.sqrt(c - a - b), dtype, K / 10, K / 5, 3 * K / 10)
    assert (roots <= 20 * np.finfo(dtype).eps ** 0.5).all()


def test_equal_rows_keep_their_order_and_form_one_group(dtype):
    a, b = np.array([*product(range(-6, 7), range(1, 7))]).T

    def fn(a, b):
        groups = [engine.tables.group_by(key)["count"] for key in (a * b, (a + 40) - (b + 40))]
        return np.argsort(a * b), np.lexsort((a, a * b)), *groups

    order, both, *groups = secretly(fn, dtype, a / 10, b / 10)
    np.testing.assert_array_equal(order, np.argsort(a * b, kind="stable"))
    np.testing.assert_array_equal(both, np.lexsort((a, a * b)))
    for counts, key in zip(groups, (a * b, a - b), strict=True):
        np.testing.assert_array_equal(counts[counts > 0], np.unique(key, return_counts=True)[1])


def test_the_first_of_equal_extremes_wins(dtype):
    rows = np.array([np.roll([0.1, 0.2, 0.3, 0.6, 0.05], n) for n in range(5)])
    factors = np.where(rows == 0.05, 1, (0.6 / rows).round())
    got = secretly(lambda a, b: [np.argmax(a * b, 1), np.argmin(-a * b, 1)], dtype, rows, factors)
    assert np.array(got).tolist() == [[0, 1, 0, 0, 0]] * 2


def test_nothing_ties_with_a_mask_or_with_nan(dtype):
    def fn(x, keep):
        y = np.where(keep, x * 0.1, -np.inf)
        return np.argmax(y), np.argsort(y), y > -np.inf, np.argsort(np.where(keep, x * 0.1, np.nan))

    x, keep = np.array([1, 1, 9, 9], dtype), np.array([False, True, False, True])
    got = engine.simulate(fn, x, keep, ranges=[(1, 9), None]).value
    for ours, theirs in zip(got, fn(x, keep), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert engine.simulate(lambda x, k: fn(x, k)[0], x[:2], keep[:2], ranges=[(1, 9), None]).value


def test_what_comes_of_integers_alone_has_float64s_margin(dtype):
    seconds = np.array([19_675 * 86_400 - 1, 19_675 * 86_400])
    days, mean, _ = engine.simulate(
        lambda t, x: (np.floor(t / 86_400), t.mean(), x), seconds, np.ones(1, dtype)
    ).value
    assert (days.tolist(), mean) == ([19_674, 19_675], seconds.mean())


async def test_a_secret_remembers_whether_it_was_computed(dtype, tmp_path):
    x = np.array([0.1, 0.7, 3.0], dtype)
    given = {"x": x, "y": np.nextafter(x, np.inf)}
    owned = {name: Input("alice", (3,), dtype) for name in given}
    share = engine.trace(lambda x, y: {"x": x, "y": y, "z": x * 0.1 * 10}, owned, SHARED)
    inputs = {name: Input(SHARED, (3,), dtype) for name in "xyz"}
    compare = engine.trace(lambda x, y, z: [x < y, z == x], inputs, "alice")
    async with engine.testing.loopback(NAMES) as parties:
        secrets = {name: {} for name in "xyz"}
        for me, parts in (await run_all(parties, share, given)).items():
            for name, secret in parts.items():
                secret.save(tmp_path / "part")
                secrets[name][me] = engine.Secret.load(tmp_path / "part")
        assert np.all((await run_all(parties, compare, secrets))["alice"])


def test_a_threshold_costs_one_comparison(dtype):
    inputs = {"a": Input("alice", (9,), dtype, (1, 2)), "b": Input("bob", (9,), dtype, (1, 2))}
    assert calls_of(engine.trace(lambda a, b: a * b > 2.5, inputs, "carol")).count("sign") == 1


@pytest.mark.parametrize("penalty", [1e4, 1e9, 1e18])
def test_a_mask_of_reals_does_not_blur_the_scores_that_it_leaves(dtype, penalty):
    random = np.random.default_rng(0)
    scores, mask = random.normal(size=(6, 8)) / 100, random.random((6, 8)) < 0.7

    def fn(scores, mask):
        return np.argmax(scores - (1 - mask) * penalty, 1), mask * penalty < 0.001

    for got, expected in zip(secretly(fn, dtype, scores, mask), fn(scores, mask), strict=True):
        np.testing.assert_array_equal(got, expected)


def test_a_large_factor_keeps_a_tie(dtype):
    assert secretly(lambda x: (x - 1) * 10_000 == 100 * K, dtype, 1 + K / 100).all()


def test_ties_among_dense_keys_do_not_chain(dtype):
    steps = np.random.default_rng(0).permutation(200)
    order = secretly(lambda x: np.argsort(x * 1.5), dtype, 1 + steps * np.finfo(dtype).eps)
    assert abs(steps[order] - np.arange(200)).max() <= 8
