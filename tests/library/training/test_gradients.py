"""Each rule against finite differences, on plain arrays and then on secrets."""

from dataclasses import dataclass

import numpy as np
import numpy.linalg as la
import pytest

import engine
from engine import nn
from engine.compiler.compile import program_of
from engine.graph.nests import flatten
from engine.graph.operations import OPERATIONS
from engine.graph.tracer import apply, conceal, holds_secret
from engine.library.convolution import convolve
from engine.library.faults import faulty
from engine.library.functions.scaling import exponent, ldexp, mantissa, wide_inner
from engine.library.gradients import rules, transform
from engine.library.normalising import norm, normalised
from engine.library.special import erfc
from engine.tables.steps import sort_rows
from tests.compiler.running import FAST, calls_of
from tests.graph.test_file_format import operations_in

MATRIX, IMAGES = (3, 4), (2, 4, 5, 6)
MASK = np.tri(3, 4, dtype=bool)


def recurrent(x, w):
    def step(carry, row):
        state, count = carry
        state = np.tanh(state * w[0] + row * 0.5)
        return (state, count + 1), {"out": state * w[1] * count, "sign": state > 0}

    (state, _), ys = engine.scan(step, (w[2], 1), x)
    return state + ys["out"] * ys["sign"]


def nested(x, w):
    def outer(carry, row):
        return engine.scan(lambda c, v: (np.sin(c * v) + w[0], c), carry, row)

    last, ys = engine.scan(outer, w[1], x)
    return last + ys


def scaled(x):
    doubled = ldexp(mantissa(apply("tolerance", x), 1), exponent(x))
    return faulty(False, wide_inner(doubled, doubled), "singular")


CASES = {
    "arithmetic": (lambda x, y: -(x + y[0]) * (x - y[:, :1]) / (y * y + 1) / 3, MATRIX, MATRIX),
    "conceal": (lambda x: conceal(x) if holds_secret(x) else x, MATRIX),
    "remainder": (lambda x, y: x * 3 % (abs(y) + 0.7) + x // 0.3 + np.floor(x), MATRIX, MATRIX),
    "extremes": (lambda x, y: np.maximum(x, y[0]) * np.minimum(y, x) + abs(x), MATRIX, MATRIX),
    "where": (lambda x, y: np.where(x > y, x[0], y) + np.clip(x, -0.5, 0.5), MATRIX, MATRIX),
    "matmul": (lambda x, y: x @ y.T @ x + np.ones((2, 3, 3)) @ y, MATRIX, MATRIX),
    "reductions": (lambda x: x.sum(0) * x.mean() + x.max(0) * x.min(1)[:, None], MATRIX),
    "cumsum": (lambda x: np.cumsum(x, 1), MATRIX),
    "softmax": (lambda x: nn.softmax(np.where(MASK, x, -np.inf)) + nn.log_softmax(x, 0), MATRIX),
    "elementary": (lambda x: np.exp(x) + np.log(x * x + 1) * np.sqrt(x * x + 2), MATRIX),
    "waves": (lambda x: np.sin(x) * np.cos(2 * x) + np.tanh(x) + nn.sigmoid(x), MATRIX),
    "bases": (lambda x: np.exp2(x) + np.log2(x * x + 1) * np.log10(x * x + 2), MATRIX),
    "powers": (lambda x, y: (x * x + 1) ** y + 3**y * np.cbrt(x + 6), MATRIX, MATRIX),
    "angles": (lambda x, y: np.degrees(np.arctan2(x, y)) + np.tan(np.radians(x)), MATRIX, (4,)),
    "lengths": (lambda x, y: np.hypot(x, y) + np.arccosh(x * x + 2) * np.arcsinh(y), MATRIX, (4,)),
    "marks": (lambda x: apply("finite", apply("wide", apply("factor", x, terms=2))) * x, MATRIX),
    "erfc": (lambda x: erfc(x * 2), MATRIX),
    "eigenpairs": (lambda x: np.linalg.eigh(x)[1] ** 2 + np.linalg.eigvalsh(x), (3, 3)),
    "singular values": (lambda x: np.linalg.pinv(x) + np.linalg.svdvals(x), (2, 3)),
    "gelu": (lambda x: nn.gelu(x * [[0.3], [2], [20]]) + nn.gelu(x * 3, "tanh"), MATRIX),
    "slices": (lambda x: x[::-2, 1:3].T.reshape(-1) * x[1, ::-1] + x[:0].sum(), MATRIX),
    "take": (lambda x: x[[2, 0, 2, 2, 2, 2]][:, [3, 3, 1]], MATRIX),
    "concatenate": (lambda x, y: np.concatenate([x, np.ones((1, 4)), y * x]), MATRIX, MATRIX),
    "sort": (lambda x, y: np.sort(x) + y[np.argsort(x[:, 0])], MATRIX, MATRIX),
    "sort_rows": (lambda x, y: sort_rows([x[:, 0]], [y[:, 0], y[:, 1]])[1], MATRIX, MATRIX),
    "gather": (lambda x, y: x[np.argmax(y[:2], 0) - 1], MATRIX, MATRIX),
    "shuffle": (lambda x: np.prod(engine.random.permutation([x, x[:, :1]])[0], 0), MATRIX),
    "conv": (lambda x, w: nn.conv2d(x, w, padding=1), IMAGES, (3, 4, 3, 3)),
    "strided conv": (
        lambda x, w: nn.conv2d(x, w, stride=(2, 3), padding=(3, 0), dilation=(2, 1), groups=2),
        IMAGES,
        (6, 2, 2, 2),
    ),
    "conv 1d": (
        lambda x, w: convolve(x, w, strides=[2], pads=[(0, 2)], dilations=[1]),
        (2, 2, 7),
        (1, 2, 3),
    ),
    "max pool": (lambda x: nn.max_pool2d(x, 3, 2, 1, ceil_mode=True), IMAGES),
    "avg pool": (lambda x: nn.avg_pool2d(x, 3, 2, 1, count_include_pad=False), IMAGES),
    "norms": (
        lambda x: norm(x, 0, mean=True, centred=True) * normalised(x, 1, epsilon=0.5),
        MATRIX,
    ),
    "exact": (lambda x: x * apply("exact", x), MATRIX),
    "scaling": (lambda x: scaled(x) if holds_secret(x) else 4 * x @ x.T, MATRIX),
    "systems": (lambda x: la.solve(x[:, :3], x[None, :, 1:]) + la.inv(x[:, 1:]), MATRIX),
    "determinants": (lambda x: la.det(x[:, :3]) + la.slogdet(x[:, 1:])[1], MATRIX),
    "lower triangle": (lambda x: la.cholesky(x[:, :3] + 6 * np.eye(3)), MATRIX),
    "tall and wide": (
        lambda x, y: la.lstsq(x.T, y.T)[0] + la.lstsq(x, y)[0][:3, 1:],
        MATRIX,
        MATRIX,
    ),
    "many factors": (lambda x: np.cumprod(x, 1) + np.prod(x * [[1], [0], [1]], 0), MATRIX),
    "detach": (lambda x: x * apply("detach", np.floor(x)), MATRIX),
    "layer norm": (lambda x, w: nn.layer_norm(x, 4, w[0], w[1]), MATRIX, MATRIX),
    "scan": (recurrent, MATRIX, MATRIX),
    "nested scan": (nested, MATRIX, MATRIX),
    "empty scan": (lambda x: engine.scan(lambda c, _: (c * c, None), x, length=0)[0], MATRIX),
    "reduce": (lambda x: engine.reduce(lambda a, b: [a[0] * b[0]], [x])[0], MATRIX),
    "second order": (lambda x: engine.grad(lambda v: nested(v, v).sum())(x), MATRIX),
    "losses": (
        lambda x, y: (
            nn.mse_loss(x, y, "none")
            + nn.cross_entropy(x, np.argmax(y, 1))
            + nn.cross_entropy(x, nn.softmax(y), "sum")
            + nn.binary_cross_entropy_with_logits(x, y > 0)
        ),
        MATRIX,
        MATRIX,
    ),
}
COMPOSITES = {
    "powers": lambda x: x**3 + (x * x + 1) ** -1.5 + 2.0**x + (x * x) ** x,
    "inverse functions": lambda x: np.arctan(x) + np.arcsin(x / 4) + np.arcsinh(x) + np.tan(x / 4),
    "hyperbolic": lambda x: np.sinh(x) + np.cosh(x) + np.arctanh(x / 4) + np.log1p(x * x),
    "pairs": lambda x: np.hypot(x, x[0]) + np.arctan2(x, x[1]) + np.logaddexp(x, x[2]),
    "statistics": lambda x: x.std(0) + np.median(x) + np.cov(x.T) + np.corrcoef(x.T),
    "norms": lambda x: np.linalg.norm(x, axis=0) + np.linalg.norm(x) + np.linalg.norm(x, 1),
    "solve": lambda x: np.linalg.solve(x[:, :3], x[:, 3]) + np.linalg.det(x[:, 1:]),
    "cholesky": lambda x: np.linalg.cholesky(x @ x.T) + np.linalg.inv(x[:, :3]),
    "least squares": lambda x: np.linalg.lstsq(x[:2].T, x[2])[0],
    "polyfit": lambda x: np.polyfit(x[0], x[1], 2, w=x[2]),
    "einsum": lambda x: np.einsum("ij,kj,kl->il", x, x, x) + np.trace(x) + np.diff(x, prepend=0),
    "products": lambda x: np.cumprod(x, 1) + np.prod(x) + np.pad(x, 1, "edge")[1:-1, 2:],
}


def prepared(function, *shapes):
    """A number that depends on each element of the function's result, and arguments for it."""
    rng = np.random.default_rng(0)
    arguments = [rng.normal(size=shape) for shape in shapes]
    weights = rng.normal(size=np.shape(function(*arguments)))
    return (lambda given: np.sum(function(*given) * weights)), arguments


def differences(number, arguments, step=1e-6):
    slopes = [np.zeros_like(x) for x in arguments]
    for at, slope in enumerate(slopes):
        for position in np.ndindex(slope.shape):
            for sign in (1, -1):
                moved = [x.copy() for x in arguments]
                moved[at][position] += sign * step
                slope[position] += sign * number(moved) / (2 * step)
    return slopes


def assert_all_close(found, wanted, tolerance):
    for got, expected in zip(flatten(found)[0], flatten(wanted)[0], strict=True):
        np.testing.assert_allclose(got, expected, tolerance, tolerance, strict=True)


@pytest.mark.parametrize("name", [*CASES, *COMPOSITES])
def test_a_gradient_is_the_finite_difference(name):
    number, arguments = prepared(*CASES.get(name) or (COMPOSITES[name], MATRIX))
    value, slopes = engine.value_and_grad(number)(arguments)
    assert value == pytest.approx(number(arguments))
    assert_all_close(slopes, differences(number, arguments), 1e-6)


SLOW = ("tall and wide", "lower triangle", "determinants", "eigenpairs", "singular values")


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.long] * (n in SLOW)) for n in CASES]
)
@pytest.mark.long
def test_a_secret_gradient_is_the_plain_one(name):
    number, arguments = prepared(*CASES[name])
    found = engine.simulate(engine.grad(number), arguments, ranges=[(-5, 5)], checks=False).value
    assert_all_close(found, engine.grad(number)(arguments), 1e-6)


def test_every_operation_has_a_rule_and_a_case():
    not_real = {"less", "less_equal", "equal", "isnan", "argmax", "argmin", "to_integer"}
    not_real |= {"exponent"}
    no_real_operand = {"constant", "random", "cast", "and", "or", "xor", "not", "bitwise", "hash"}
    ruled = {*rules.RULES, *rules.FLAT, *transform._OF_SEVERAL, "scan"}
    assert ruled == set(OPERATIONS) - not_real - no_real_operand
    ruled -= {"match", "qr", "whiten"}  # Their rules refuse.
    for function, *shapes in CASES.values():
        inputs = {"x": [engine.Input("alice", shape) for shape in shapes]}
        plan = engine.trace(lambda x, function=function: function(*x), inputs, "alice")
        ruled -= operations_in(program_of(plan).graph)
    assert not ruled


def test_ties_give_relu_no_slope_and_smooth_functions_their_true_one():
    zero = np.zeros(2)
    assert not engine.grad(lambda x: nn.relu(x).sum())(zero).any()
    slope = engine.grad(nn.binary_cross_entropy_with_logits)(zero, [0, 1], "sum")
    assert slope.tolist() == [0.5, -0.5]
    assert engine.grad(np.max)(zero).tolist() == [1, 0]


def test_the_backward_pass_repeats_no_comparison_of_relu():
    def loss(x):
        return np.sum(nn.relu(x) * x)

    inputs = {"x": engine.Input(engine.SHARED, 10_000)}
    plan = engine.trace(engine.value_and_grad(loss), inputs, "alice")
    assert calls_of(plan, **FAST).count("sign") == 1
    assert plan.cost(**FAST).scopes["backward"].online.bytes > 0


@pytest.mark.parametrize("secret", [False, True])
def test_the_backward_pass_sees_the_chance_that_the_forward_pass_saw(secret):
    def total(x):
        _, dropped = engine.scan(lambda carry, _: (carry, nn.dropout(x)), 0, length=3)
        shuffled = engine.random.permutation(x)
        return dropped.sum() + shuffled @ np.arange(40), (dropped, shuffled)

    x, both = np.arange(1.0, 41), engine.grad(total, has_aux=True)
    slope, (dropped, shuffled) = engine.simulate(both, x).value if secret else both(x)
    assert len(np.unique(dropped, axis=0)) == 3
    np.testing.assert_allclose(slope, dropped.sum(0) / x + np.argsort(shuffled))


def test_arguments_keep_their_nesting_and_any_may_be_chosen():
    @dataclass
    class Layer:
        weight: object
        unused: object

    def loss(layers, x, label="text"):
        return sum((layer.weight * x).sum() for layer in layers["all"])

    layers = {"all": [Layer(np.ones(2), 3), Layer(2, np.ones(3))]}
    of_layers, of_x = engine.grad(loss, (0, 1))(layers, x=[1, 2], label="more")
    first, second = of_layers["all"]
    assert (first.weight.tolist(), first.unused, second.weight) == ([1, 2], 0, 3)
    assert (second.unused.tolist(), of_x.tolist()) == ([0, 0, 0], [3, 3])


def test_a_class_that_does_not_exist_is_a_fault_of_the_gradient():
    for label in (3, -1):
        with pytest.raises(engine.RangeError):
            engine.simulate(engine.grad(nn.cross_entropy), np.zeros((1, 3)), np.array([label]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: engine.grad(np.sin)(np.ones(2)), r"one number, not shape \(2,\)"),
        (lambda: engine.grad(lambda x: (x, x))(1.0), "pass has_aux=True"),
        (lambda: engine.grad(np.sin, has_aux=True)(1.0), r"\(number, more\)"),
        (lambda: engine.grad(lambda x: x, 1)(1.0), "no argument at position 1"),
        (lambda: engine.grad(np.sin, (0, 0)), "argnums"),
        (lambda: engine.grad(1.0), "takes a function"),
        (lambda: engine.grad(np.sin)("text"), "expected reals"),
        (lambda: nn.mse_loss(np.ones((2, 1)), np.ones(2)), "Reshape one"),
        (lambda: nn.cross_entropy(np.ones((2, 3)), np.ones(2)), "integer classes"),
    ],
)
def test_mistakes_name_the_users_line(call, message):
    with pytest.raises(engine.TraceError, match=rf"test_gradients.py:\d+: .*{message}"):
        call()
