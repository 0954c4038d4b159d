"""Wherever numpy gives an answer we give the same, and wherever it refuses, so do we."""

import itertools
import operator

import numpy as np
import pytest

from engine.errors import TraceError
from engine.graph.operations import rearrangement
from engine.graph.tracer import conceal
from tests.graph.oracle import check, operations, plan_for, sample

pytestmark = pytest.mark.filterwarnings("ignore:Mean of empty", "ignore:Degrees of freedom")

DTYPES = (float, int, bool)
SHAPES = [(), (3,), (2, 3), (2, 1, 3), (0, 3)]


def agree(fn, *arrays):
    """Whether numpy gave an answer."""
    try:
        with np.errstate(all="ignore"):
            fn(*(x.copy() for x in arrays))
    except (TypeError, ValueError, IndexError, AttributeError):
        with pytest.raises(TraceError):
            plan_for(fn, *arrays)
        return False
    check(fn, *arrays)
    return True


OPERATORS = ["add", "sub", "mul", "truediv", "lt", "le", "gt", "ge", "eq", "ne"]
BINARY = [getattr(operator, name) for name in OPERATORS] + [
    *(np.maximum, np.minimum, np.logical_and, np.logical_or, np.logical_xor, np.outer)
]


@pytest.mark.parametrize("fn", BINARY, ids=lambda fn: fn.__name__)
def test_binary_functions_promote_and_broadcast(fn):
    publics = [True, 2, -1.5, np.int8(3), np.float64(0.5), [1, 0, 2], sample((2, 1), bool)]
    for left in DTYPES:
        x = sample((2, 3), left)
        for right, shape in itertools.product(DTYPES, [(), (3,), (0, 1, 1), (4,)]):
            agree(fn, x, sample(shape, right, seed=1))
        for public in publics:
            agree(lambda x, public=public: (fn(x, public), fn(public, x)), x)


EXPRESSIONS = """
-x
+x
abs(x)
np.square(x)
x**0, x**1, x**2, x**3.0, x**7, np.power(x, np.int64(6))
np.logical_not(x)
(x > 0) & (x < 2) | ~(x == 1) ^ True
np.where(x, 1, 2.5), np.where(x > 0, x, 0), np.where([True, False, True], True, x)
np.clip(x, -1, 1.5), x.clip(0), x.clip(max=1), np.clip(x, None, x), np.clip(1, x, 2)
x.astype(float), x.astype(bool), (x > 0).astype(int), np.astype(x, np.float32)
x.reshape(-1), x.reshape(1, x.size), np.reshape(x, (x.size, 1)), x.ravel(), x.flatten()
x.reshape(3, 2)
x.squeeze(), np.expand_dims(x, -1), np.expand_dims(x, (0, 1))
np.squeeze(x, 1)
x.T, x.transpose(), np.transpose(x)
x.transpose(2, 0, 1), x.transpose((1, -1, 0)), np.moveaxis(x, (0, 1), (-1, 0))
x.mT, x.swapaxes(0, -1), np.moveaxis(x, 0, 1)
np.broadcast_to(x, (2, 2, 3))
np.concatenate([x, x > 0]), np.concatenate((x, x * 0.5), axis=-1)
np.concatenate([x, [1, 2]], axis=None)
np.concatenate([x, np.ones((1, 3), int)])
np.concatenate(x)
np.stack([x, x + 1]), np.stack([x, np.ones(x.shape)], axis=-1)
np.hstack([x, x]), np.vstack([x, x]), np.column_stack([x, x])
np.hstack([x, 1])
np.split(x, 3, axis=-1), np.split(x, [1, 5]), np.split(x, [2, 1], -1)
np.split(x, 2)
np.flip(x)
np.flip(x, -1), np.flip(x, (0,))
np.take(x, [0, -1]), x.take(0)
np.take(x, [[2, 0]], axis=-1), x.take(1, axis=-1), np.take(x, [], -1)
np.zeros_like(x), np.ones_like(x, dtype=int), np.full_like(x, 2.5), np.zeros_like(x, shape=2)
np.full_like(x, x.sum() > 0), np.copy(x), x.copy()
x.ndim, x.size, np.ndim(x), np.size(x), [*np.shape(x), *x.shape], x.dtype == bool
len(x), np.size(x, -1), list(x), list(reversed(x)), sum(x)
np.maximum(x, [x.sum(), 1, 2.5])
x.sum(axis=0), x.any(axis=-1, keepdims=True)
x.var(ddof=1), x.sum(dtype=float), x.sum(dtype=bool), x.mean(dtype=float)
np.sum(x, out=None, dtype=None), np.reshape(x, -1, order="C")
x * np.inf, np.maximum(x, np.nan), np.where(x > 0, x, -np.inf), x * 1.0 + 10**30
""".strip().splitlines()


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_expression(expression):
    fn = eval(f"lambda x: (x, {expression})")
    cases = [sample(shape, dtype) for shape in SHAPES for dtype in DTYPES]
    if expression.startswith("np.concatenate(x)"):
        cases = [x for x in cases if x.size and x.ndim > 1]
    assert sum(agree(fn, x) for x in cases) >= 2


@pytest.mark.parametrize(
    "name", ["sum", "mean", "var", "max", "min", "argmax", "argmin", "any", "all", "count_nonzero"]
)
def test_reductions(name):
    axes = [None, 0, -1, 1, 3, (0, 2), (-1, 1), ()]
    for dtype, shape, axis in itertools.product(DTYPES, [(2, 3, 4), (2, 0, 1)], axes):

        def fn(x, axis=axis):
            method = getattr(x, name) if hasattr(x, name) else lambda axis: x
            return getattr(np, name)(x, axis=axis, keepdims=True), method(axis)

        agree(fn, sample(shape, dtype))
    check(getattr(np, name), sample(()))


@pytest.mark.parametrize("fn", [operator.matmul, np.dot, np.inner])
def test_products(fn):
    shapes = [(), (3,), (2, 3), (3, 3), (3, 0), (0, 3), (1, 3, 3), (4, 3, 3), (2, 1, 3, 2)]
    dtypes = itertools.cycle(itertools.product(DTYPES, DTYPES))
    for left, right in itertools.product(shapes, shapes):
        first, second = next(dtypes)
        agree(fn, sample(left, first), sample(right, second, seed=1))
    check(lambda x: (fn(np.eye(3), x), fn(x, [1, 2, 3])), sample((3, 3), int))


def test_a_batch_against_one_matrix_is_one_product():
    for shapes in [((5, 2, 3), (3, 4)), ((2, 3), (5, 3, 4))]:
        assert "broadcast" not in operations(check(np.matmul, *map(sample, shapes)))


def random_key(rng):
    def end():
        return [None, *range(-5, 6)][rng.integers(12)]

    makers = [
        lambda: int(rng.integers(-3, 3)),
        lambda: slice(end(), end(), [None, 1, 2, -1, -3][rng.integers(5)]),
        lambda: slice(end(), None),
        lambda: slice(None),
        lambda: None,
        lambda: ...,
        lambda: rng.integers(-2, 2, [(2,), (2, 1), (), (0,)][rng.integers(4)]),
        lambda: [1, 0],
        lambda: rng.random([(3,), (4,), (3, 4), ()][rng.integers(4)]) > 0.4,
    ]
    return tuple(makers[rng.integers(len(makers))]() for _ in range(rng.integers(5)))


def test_random_keys_read_and_write():
    rng = np.random.default_rng(0)
    x = np.arange(24.0).reshape(3, 4, 2)
    valid = 0
    for key in (random_key(rng) for _ in range(600)):

        def assign(x, value, key=key):
            x[key] = value
            return x

        if agree(lambda x, key=key: x[key], x):
            valid += 1
            shape = x[key].shape[rng.integers(2) :]
            check(assign, x, -np.arange(np.prod(shape, dtype=int)).reshape(shape))
    assert valid > 300


def test_assigning_a_row_does_not_list_every_position():
    def fn(x):
        x[1] = 0
        return x

    assert "take" not in operations(check(fn, sample((3, 4))))


def test_constants_are_private_and_cast_while_tracing():
    def fn(x):
        table = np.array([1, 2, 3])
        result = x + table
        table[0] = 9
        return result, np.zeros_like(x[0], int) + 0.5

    assert "cast" not in operations(check(fn, sample(3)))


def test_conceal_keeps_the_value():
    plan = plan_for(lambda x: conceal(x) + conceal(1.0), np.float64(0))
    assert operations(plan).count("conceal") == 2
    assert plan(2.0) == 3.0


@pytest.mark.parametrize(
    "move",
    [
        lambda x: x.reshape(3, 2),
        lambda x: np.broadcast_to(x, (2, 2, 3)),
        lambda x: x.T,
        lambda x: x[::-1, 1:],
        lambda x: x[:, [2, 2, 0]],
        lambda x: x[1, 2, ...],
    ],
)
def test_rearrangements_move_elements_of_any_dtype(move):
    result = wide = np.arange(12).view("V16").reshape(2, 3)
    for node in plan_for(move, sample((2, 3)))._program.graph.nodes:
        result = rearrangement(node)(result)
    assert isinstance(result, np.ndarray)
    assert (result.shape, result.tobytes()) == (move(wide).shape, move(wide).tobytes())
