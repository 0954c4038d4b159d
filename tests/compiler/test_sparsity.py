"""What a public mask removes costs nothing, and the results and their marks stay as they were."""

import numpy as np
import pytest

import engine
from engine import Input, nn
from engine.compiler.compile import program_of
from engine.compiler.sparsity import without_masked_work
from engine.graph.operations import evaluate

TENTH = np.random.default_rng(0).permutation(400).reshape(4, 10, 10) < 40
HALF = np.array([1, 0, 0, 1, 1, 0, 1, 0], bool)
CHANNELS = HALF[:, None, None]


def plan_of(function, *shapes, **options):
    inputs = {"xs": [Input(engine.SHARED, shape, **options) for shape in shapes]}
    return engine.trace(lambda xs: function(*xs), inputs, engine.SHARED)


def sent(function, *shapes, protocol="3pc"):
    parties = ["alice", "bob", "carol"][: 3 if protocol == "3pc" else 2]
    profile = plan_of(function, *shapes).cost(protocol=protocol, parties=parties, ring=64)
    return np.array([profile.online.bytes, profile.offline.bytes])


@pytest.mark.parametrize("protocol", ["3pc", "2pc-dealer"])
@pytest.mark.parametrize("activation", [nn.relu, nn.gelu, lambda x: np.where(x > 0, x, x * 0.1)])
@pytest.mark.parametrize(
    "mix", [lambda y, x: np.where(TENTH, y, x), lambda y, x: TENTH * y + (1 - TENTH) * x]
)
def test_a_tenth_of_the_activations_cost_a_tenth(mix, activation, protocol):
    found = sent(lambda x: mix(activation(x), x), (8, *TENTH.shape), protocol=protocol)
    assert (found <= 1.05 * sent(activation, (8, 40), protocol=protocol)).all()


def network(x, first, second, last, mask=1):
    hidden = nn.max_pool2d(nn.relu(nn.conv2d(x, first) * mask), 2)
    return nn.relu(nn.conv2d(hidden, second)).reshape(len(x), -1) @ last


@pytest.mark.parametrize("protocol", ["3pc", "2pc-dealer"])
@pytest.mark.parametrize(
    "pruned",
    [
        lambda x, a, b, c: network(x, a, b, c, CHANNELS),
        lambda x, a, b, c: network(x, a * CHANNELS[..., None], b, c),
        lambda x, a, b, c: network(x, a, np.where(CHANNELS, b, 0), c),
    ],
)
def test_a_pruned_network_costs_what_the_smaller_one_does(pruned, protocol):
    def shapes(n):
        return (2, 3, 10, 10), (n, 3, 3, 3), (5, n, 3, 3), (20, 2)

    smaller = sent(network, *shapes(4), protocol=protocol)
    assert (sent(pruned, *shapes(8), protocol=protocol) <= 1.02 * smaller).all()


def test_products_still_share_the_truncation_of_their_sum():
    masked = sent(lambda x, y: (x * HALF * y).sum(-1), (50, 8), (50, 8))
    assert masked[0] <= sent(lambda x, y: (x * y).sum(-1), (50, 8), (50, 8))[0]


def test_a_mask_in_a_loop():
    def loop(step):
        return lambda xs: engine.scan(lambda carry, x: (carry, step(x)), 0.0, xs)[1]

    found = sent(loop(lambda x: np.where(TENTH, nn.relu(x), x)), (3, *TENTH.shape))
    assert found[0] <= 1.05 * sent(loop(nn.relu), (3, 40))[0]


@pytest.mark.parametrize("function", [np.log, lambda x: nn.relu(np.log(x)), lambda x: 1 / x * x])
def test_selection_drops_a_fault_and_a_product_with_zero_does_not(function):
    x = np.where(HALF, 2.0, 0.0)
    found = engine.simulate(lambda x: np.where(HALF, function(x), 7), x, protocol="clear").value
    np.testing.assert_allclose(found, np.where(HALF, function(np.array(2.0)), 7))
    with pytest.raises(engine.RangeError):
        engine.simulate(lambda x: HALF * function(x), x, protocol="clear")


def test_an_infinite_mask_beneath_a_public_one():
    def function(x, y):
        return np.exp(np.where(y > 0, x, -np.inf)) * HALF + np.where(HALF, x * y, -np.inf).max()

    x, y = np.random.default_rng(0).normal(size=(2, 8))
    np.testing.assert_allclose(engine.simulate(function, x, y).value, function(x, y), atol=1e-9)


def random_program(seed):
    def function(x, w, v):
        rng = np.random.default_rng(seed)

        def mask(shape):
            shape = [n if rng.random() < 0.4 else 1 for n in shape]
            return rng.random(shape) < rng.choice([0, 0.3, 0.6, 0.9], p=[0.05, 0.35, 0.4, 0.2])

        steps = [
            lambda a, b: a * mask(a.shape),
            lambda a, b: a * (mask(a.shape) * 0.3),
            lambda a, b: np.where(mask(a.shape), a, b),
            lambda a, b: np.where(mask(a.shape), a, 0),
            lambda a, b: np.where(a > 0.01, a, b / 3),
            lambda a, b: (m := mask(a.shape)) * a + (1 - m) * b,
            lambda a, b: nn.relu(a),
            lambda a, b: np.tanh(a) + b,
            lambda a, b: np.sqrt(a + 0.51),
            lambda a, b: a * b - b * 0.5,
            lambda a, b: (a > 0.01) * b,
            lambda a, b: a.transpose(0, 3, 1, 2),
            lambda a, b: a.reshape(4, 32).T.reshape(a.shape),
            lambda a, b: a.mean(2, keepdims=True) + b.max(1, keepdims=True),
            lambda a, b: a @ (v * mask(v.shape)),
            lambda a, b: a @ b / 4,
            lambda a, b: nn.conv2d(a, w * mask(w.shape), padding=1),
            lambda a, b: nn.conv2d(a, w[:, :2], padding=1, groups=2),
            lambda a, b: np.tile(nn.max_pool2d(a, 2), (2, 2)),
        ]
        values = [x]
        for _ in range(6):
            step = steps[rng.integers(len(steps))]
            values.append(step(values[-1], values[rng.integers(len(values))]))
        return steps[rng.integers(4)](values[-1], x)

    rng = np.random.default_rng(seed)
    arrays = [rng.uniform(-0.6, 0.6, shape) for shape in ((2, 4, 4, 4), (4, 4, 3, 3), (4, 4))]
    if seed % 2:
        arrays[seed % 3].flat[rng.integers(16)] = np.nan
    return function, arrays


def test_random_programs_keep_their_meaning():
    changed = 0
    for seed in range(200):
        function, arrays = random_program(seed)
        graph = program_of(plan_of(function, *(x.shape for x in arrays))).graph
        narrowed = without_masked_work(graph, [np.isnan(x).any() for x in arrays], 1e9)
        changed += len(narrowed.nodes) != len(graph.nodes)
        found, expected = evaluate(narrowed, arrays), evaluate(graph, arrays)
        np.testing.assert_allclose(found[0], expected[0], atol=1e-12, err_msg=f"seed {seed}")
    assert changed > 100


@pytest.mark.long
@pytest.mark.parametrize("seed", range(40))
def test_random_programs_under_the_protocols(seed):
    function, arrays = random_program(seed)
    protocol = ["3pc", "2pc-dealer"][seed // 2 % 2]
    with np.errstate(invalid="ignore"):
        expected = function(*arrays)
    found = engine.simulate(function, *arrays, protocol=protocol, ring=128).value
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_decimals_still_tie_under_a_mask():
    def function(a, b, c):
        return np.where(HALF, nn.relu(a * 3 + b - c), 1) == 0

    arrays = np.full(8, 1000.1), np.full(8, 0.2), np.full(8, 3000.5)
    assert (engine.simulate(function, *arrays, protocol="clear").value == HALF).all()


def test_inputs_that_may_be_missing_still_compare_exactly():
    def function(x, y):
        return nn.relu(np.where(HALF, x, 0)) > y

    x = np.array([1.0] * 7 + [np.nan])
    found = engine.simulate(function, x, np.nextafter(x, 0), protocol="clear").value
    assert (found == HALF).all()


def test_a_pruned_layer_has_its_gradient():
    def slope(w, x):
        return engine.grad(lambda w: (nn.relu(x @ (w * HALF)) ** 2).sum())(w)

    w, x = np.random.default_rng(0).normal(size=(2, 8, 8))
    found = engine.simulate(slope, w, x, ring=64).value
    np.testing.assert_allclose(found, 2 * x.T @ np.maximum(x @ w, 0) * HALF, atol=1e-3)
