"""After the first request, nothing that is sent grows with the weights."""

import numpy as np
import pytest

import engine
from engine import SHARED, Input
from tests.preprocessing.weights.service import ROSTERS, cost_of, layer, normal, plan_of, serving

long = pytest.mark.long
PROTOCOLS = ["3pc", "2pc-dealer", pytest.param("2pc", marks=long)]


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_a_later_request_to_a_wide_layer_takes_under_300_kb(protocol):
    w = normal(384, 1536)
    plan = plan_of(layer, normal(1, 384), w)
    async with serving(protocol, ring=128) as service:
        secrets = await service.share(w)
        first, later = [
            await service.sent(plan, normal(1, 384, seed=n), w, secrets) for n in (0, 1)
        ]
    assert later < 300_000 and first > w.size


def loop(x, w):
    return engine.scan(lambda h, _: (np.maximum(h @ w.T, 0) / 8, None), x, np.zeros(3))[0]


def stack(x, w):
    last, every = engine.scan(lambda h, each: (h @ each / 8, h > 0), x, w)
    return last + every


def nested(x, w):
    return engine.scan(lambda h, pair: (stack(loop(h, pair[0]), pair)[0], None), x, w)[0]


def convolution(x, w):
    return engine.nn.conv2d(x, w)


# Each gives the shapes of x and w for a size n. Only the weights grow as its square.
CASES = {
    "plain": (layer, lambda n: ((1, n), (n, n))),
    "on the left": (lambda x, w: w @ x, lambda n: ((n,), (n, n))),
    "transposed": (lambda x, w: x @ w.T, lambda n: ((2, n), (n, n))),
    "sliced": (lambda x, w: x @ w[0] @ w[1, :, ::2], lambda n: ((1, n), (2, n, n))),
    "reshaped": (lambda x, w: x @ w.reshape(x.size, -1), lambda n: ((1, n), (n * n,))),
    "tied": (lambda x, w: w @ (x @ w) + x @ w.T, lambda n: ((n,), (n, n))),
    "scaled": (lambda x, w: x @ (w * 0.3 + 1), lambda n: ((1, n), (n, n))),
    "batched": (layer, lambda n: ((3, 1, n), (3, n, n))),
    "broadcast": (layer, lambda n: ((3, 1, n), (n, n))),
    "in a loop": (loop, lambda n: ((1, n), (n, n))),
    "a layer a turn": (stack, lambda n: ((1, n), (3, n, n))),
    "loops in a loop": (nested, lambda n: ((1, n), (2, 2, n, n))),
    "convolution": (convolution, lambda n: ((1, n, 3, 3), (n, n, 2, 2))),
}


@pytest.mark.parametrize("checks", [True, False])
@pytest.mark.parametrize("protocol", ROSTERS)
@pytest.mark.parametrize("case", CASES)
def test_later_bytes_grow_only_as_the_activations_do(case, protocol, checks):
    function, shapes = CASES[case]

    def later(n):
        plan = plan_of(function, *map(np.empty, shapes(n)))
        cost = plan.cost(protocol=protocol, checks=checks)
        return (cost.later or cost).online.bytes

    small, medium, large = map(later, (64, 128, 192))
    assert abs(small - 2 * medium + large) < 64 * 64 / 8


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("case", CASES)
async def test_each_request_is_right_and_costs_what_was_predicted(case, protocol):
    function, shapes = CASES[case]
    shape, w = shapes(6)[0], normal(*shapes(6)[1])
    plan = plan_of(function, normal(*shape), w)
    async with serving(protocol) as service:
        secrets = await service.share(w)
        cost = cost_of(plan, protocol, secrets)
        assert cost.later.online.bytes < cost.online.bytes
        for seed, predicted in enumerate([cost, cost.later, cost.later]):
            x = normal(*shape, seed=seed)
            result, measured = await service.ask(plan, x, secrets)
            assert np.allclose(result, function(x, w), atol=1e-3)
            assert measured.online.bytes == predicted.online.bytes
            assert measured.online.rounds == predicted.online.rounds
            assert measured.bill == predicted.bill
            if protocol == "2pc-dealer":
                assert measured.offline.bytes == predicted.offline.bytes


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_a_later_request_is_still_checked(protocol):
    x, w = normal(1, 4), normal(4, 4) * 1e4
    plan = plan_of(layer, x, w)
    async with serving(protocol) as service:
        secrets = await service.share(w)
        await service.ask(plan, x, secrets)
        with pytest.raises(engine.RangeError):
            await service.ask(plan, x * 1e6, secrets)
        assert np.allclose((await service.ask(plan, x, secrets, "next"))[0], x @ w, rtol=1e-3)


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_weights_outside_their_declared_range_fail_every_request(protocol):
    x, w = normal(1, 4), np.eye(4) * 3
    plan = plan_of(layer, x, w, range=(-1, 1))
    async with serving(protocol) as service:
        secrets = await service.share(w)
        for job in "first", "later":
            with pytest.raises(engine.RangeError):
                await service.ask(plan, x, secrets, job)


def test_the_report_tells_the_first_request_from_later_ones():
    cost = plan_of(layer, normal(1, 8), normal(8, 8)).cost(protocol="2pc-dealer", network="wan")
    assert f"{cost.later.online.bytes:,} bytes online" in str(cost)
    assert cost.as_dict()["later"] == cost.later.as_dict()
    assert sum(cost.later.bill.values()) < sum(cost.bill.values())
    assert cost.later.online.seconds < cost.online.seconds


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_an_overflow_in_one_layer_of_a_loop_fails_every_request(protocol):
    x, w = normal(1, 4) * 1e3, normal(3, 4, 4) * [[[1]], [[1e6]], [[1e-5]]]
    plan = plan_of(stack, x, w)
    async with serving(protocol) as service:
        secrets = await service.share(w)
        for job in "first", "later":
            with pytest.raises(engine.RangeError):
                await service.ask(plan, x, secrets, job)


def test_a_loop_over_batches_of_shared_data_stays_a_loop():
    def epoch(batches, w):
        return engine.scan(lambda w, x: (w - (x @ w) @ x / 8, None), w, batches)[0]

    inputs = {"batches": Input(SHARED, (5, 8, 4)), "w": Input(SHARED, (4,))}
    plans = [
        engine.trace(epoch, inputs, SHARED),
        engine.trace(lambda batches, w: epoch(batches, np.ones(4)), inputs, "bob"),
    ]
    assert all(plan.cost(protocol="2pc-dealer").later is None for plan in plans)


def test_weights_that_the_plan_renews_are_not_kept():
    inputs = {"x": Input("bob", (4, 4)), "w": Input(SHARED, (4, 4))}
    step = engine.trace(lambda x, w: w - x.T @ (x @ w) / 8, inputs, SHARED)
    assert step.cost(protocol="2pc-dealer").later is None
