"""Whole plans over real sockets: results against numpy, and `plan.cost` against the run."""

import numpy as np
import pytest

import engine
from engine.compiler.builder import INPUTS, OUTPUTS
from engine.compiler.schedule import SLICE
from engine.protocols.registry import PROTOCOLS
from engine.testing import loopback
from tests.protocols.running import plan_for, run
from tests.protocols.table import TABLE, every_hiding_protocol, every_protocol

# In ring 256, it is numpy's own rounding that limits the comparison.
FRACTION_BITS = {64: 18, 128: 32, 256: 48}


def reals(shape, seed):
    """Multiples of 1/1024, which encode exactly. Their products do not, in ring 64."""
    return np.random.default_rng(seed).integers(-8192, 8193, shape) / 1024


def scoped(x, y):
    with engine.scope("product"):
        z = x * y
        with engine.scope("clip"):
            z = np.maximum(z, 0)
    with engine.scope("compare"):
        return np.where(x < y, z, x)


def scanned(x, y):
    def step(best, row):
        with engine.scope("step"):
            best = np.maximum(best, row * y[0])
        return best, best < row

    best, below = engine.scan(step, y[1], x)
    return best + below


REALS = reals((5, 7), 0), np.where(np.eye(5, 7), reals((5, 7), 0), reals((5, 7), 1))
INTEGERS = tuple((x * 12).astype(int) for x in REALS)
BOOLEANS = tuple(x > 0 for x in REALS)
SEVERAL_SLICES = reals(2 * SLICE + 5, 2), reals(2 * SLICE + 5, 3)

# The function, its arguments, and the error allowed in last places.
FUNCTIONS = {
    "linear": (lambda x, y: 3 * x - y + 0.5, REALS, 0),
    "product": (lambda x, y: x * y, REALS, 1),
    "sum of products": (lambda x, y: (x * y).sum(axis=0), REALS, 5),
    "product of shared values": (lambda x, y: (x + y) * (x - y), REALS, 1),
    "matmul": (lambda x, y: x @ y.T, REALS, 1),
    "matmul of shared values": (lambda x, y: (x + y) @ (x - y).T, REALS, 1),
    "one private factor": (lambda x, y: x * (x + y) + (x - y) * y, REALS, 2),
    "one private matrix": (lambda x, y: y @ (x + y).T + (x - y) @ x.T, REALS, 2),
    "matmul without terms": (lambda x, y: x[:, :0] @ y[:, :0].T, REALS, 0),
    "matmul without rows": (lambda x, y: x[:0] @ y.T, REALS, 0),
    "convolution": (lambda x, y: engine.nn.conv2d(x[None], y[None, None, :2], padding=1), REALS, 1),
    "public divisor": (lambda x, y: (x + y) / 8, REALS, 1),
    "mean": (lambda x, y: (x - y).mean(axis=1), REALS, 2),
    "less": (lambda x, y: x < y, REALS, 0),
    "at least": (lambda x, y: x >= y, REALS, 0),
    "equal": (lambda x, y: x == y, REALS, 0),
    "where": (lambda x, y: np.where(x > 0, x, y), REALS, 0),
    "absolute": (lambda x, y: abs(x - y), REALS, 0),
    "max": (lambda x, y: (x + y).max(axis=1), REALS, 0),
    "argmin": (lambda x, y: np.argmin(x - y, axis=0), REALS, 0),
    "moves": (lambda x, y: np.concatenate([x[::2], y]).T.reshape(-1)[3:] * y[0, 0], REALS, 1),
    "empty": (lambda x, y: x[:0] * y[:0] < y[:0], REALS, 0),
    "integer product": (lambda x, y: x * y - x, INTEGERS, 0),
    "integer matmul": (lambda x, y: x.T @ y, INTEGERS, 0),
    "integer comparisons": (lambda x, y: (x <= y) & (x != y + 1), INTEGERS, 0),
    "count": (lambda x, y: (x > y).sum(), INTEGERS, 0),
    "logic": (lambda x, y: (x & y) ^ (~x | y), BOOLEANS, 0),
    "mixed types": (lambda x, y: x * y, (INTEGERS[0], REALS[1]), 0),
    "scopes": (scoped, REALS, 1),
    "scan": (scanned, REALS, 1),
    "several slices": (scoped, SEVERAL_SLICES, 1),
}


def traffic(profile):
    rows = {"all": profile, **profile.scopes}
    return {name: (row.online.bytes, row.online.rounds) for name, row in rows.items()}


def test_the_table_lists_every_protocol():
    assert {entry.name for entry in TABLE} == set(PROTOCOLS)


@every_protocol
@pytest.mark.parametrize(
    "ring", [64, *(pytest.param(n, marks=pytest.mark.long) for n in (128, 256))]
)
@pytest.mark.parametrize("checks", [True, pytest.param(False, marks=pytest.mark.long)])
async def test_results_match_numpy_and_costs_match_the_plan(entry, ring, checks):
    settings = {"protocol": entry.name, "ring": ring, "checks": checks}
    async with loopback(entry.names, wait=30, **settings) as parties:
        for name, (function, arguments, last_places) in FUNCTIONS.items():
            expected = np.asarray(function(*arguments))
            # Without a declared range, the checks have work to do.
            plan = plan_for(function, entry.names, arguments, None if checks else (-100, 100))
            (*others, found), profiles = await run(parties, plan, arguments)

            assert all(other is None for other in others), name
            assert (found.shape, found.dtype) == (expected.shape, expected.dtype), name
            error = abs(found.astype(float) - expected)
            assert (error <= last_places / 2 ** FRACTION_BITS[ring]).all(), name
            cost = plan.cost(parties=entry.names, **settings)
            for profile in profiles:
                assert traffic(profile) == traffic(cost), name
                assert profile.bill == cost.bill, name
            assert sum(row.online.bytes for row in cost.scopes.values()) == cost.online.bytes, name


@every_hiding_protocol
@pytest.mark.parametrize("whole", [np.add, np.multiply])
def test_a_secret_integer_plus_a_public_fraction_rounds_without_bias(entry, whole):
    """The integer is shifted left to make a real, which leaves its shares' low bits 0."""
    count, last_place = 4000, 2**-18
    j, k = np.random.default_rng(0).integers(-9, 10, (2, count))

    def quarter(j, k):
        return (whole(j, k) + last_place) / 4

    simulation = engine.simulate(quarter, j, k, protocol=entry.name, ring=64, checks=False)
    errors = (simulation.value - quarter(j, k)) / last_place
    assert abs(errors).max() < 1
    assert abs(errors.mean()) < 6 * 0.5 / count**0.5


@every_protocol
@pytest.mark.parametrize(
    ("operation", "dtype", "budget"),
    [
        (np.multiply, float, "product_bytes"),
        (np.less, float, "comparison_bytes"),
        (np.less, int, "comparison_bytes"),
    ],
)
def test_budget(entry, operation, dtype, budget):
    """On shared operands with no declared range, which is the dearest case."""
    count = 1000
    x, y = (reals(count, seed).astype(dtype) for seed in (0, 1))
    simulation = engine.simulate(operation, x, y, protocol=entry.name, ring=64, checks=False)
    assert abs(simulation.value - operation(x, y).astype(float)).max() <= 2**-18
    profile = simulation.profile
    ports = sum(profile.scopes[name].online.bytes for name in (INPUTS, OUTPUTS))
    assert profile.online.bytes - ports <= count * getattr(entry, budget)
