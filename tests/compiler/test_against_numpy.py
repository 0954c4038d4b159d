"""With nothing set, random programs on magnitudes from 1e-12 to 1e12 give numpy's answers."""

import numpy as np
import pytest

import engine
from engine import Input
from tests.compiler.running import NAMES, run_all

SIZE = 6
EPSILON, LAST_PLACE = 2.0**-52, 2.0**-80

OPERATIONS = [
    # A function of two vectors, and a bound on how it passes on their errors dx and dy.
    (lambda x, y: x + y, lambda x, y, dx, dy: dx + dy),
    (lambda x, y: x - y[::-1], lambda x, y, dx, dy: dx + dy[::-1]),
    (lambda x, y: x * y, lambda x, y, dx, dy: abs(x) * dy + abs(y) * dx),
    (lambda x, y: x / y, lambda x, y, dx, dy: (dx + abs(x / y) * dy) / abs(y)),
    (lambda x, y: x / 7e3, lambda x, y, dx, dy: dx / 7e3),
    (lambda x, y: x * 3.1e5, lambda x, y, dx, dy: dx * 3.1e5),
    (lambda x, y: np.sqrt(abs(x)), lambda x, y, dx, dy: dx / np.sqrt(abs(x))),
    (lambda x, y: np.log(abs(x)), lambda x, y, dx, dy: dx / abs(x)),
    (lambda x, y: np.tanh(x), lambda x, y, dx, dy: dx),
    (lambda x, y: np.exp(-abs(x)), lambda x, y, dx, dy: dx),
    (lambda x, y: np.maximum(x, y), lambda x, y, dx, dy: dx + dy),
    (lambda x, y: np.where(x < 2 * y[::-1], x, y), lambda x, y, dx, dy: dx + dy),
    (lambda x, y: y[np.argsort(x * np.arange(1, SIZE + 1))], lambda x, y, dx, dy: dy.max()),
    (lambda x, y: x - y.mean(), lambda x, y, dx, dy: dx + (dy + EPSILON * abs(y)).sum()),
    (
        lambda x, y: x + x @ y,
        lambda x, y, dx, dy: dx + abs(x) @ (dy + SIZE * EPSILON * abs(y)) + abs(y) @ dx,
    ),
]


def draw(seed):
    """Three inputs, steps, numpy's values, and what numpy's rounding and ours can do to those."""
    random = np.random.default_rng(seed)
    values = [
        random.choice([-1, 1], SIZE) * 10 ** (centre + random.uniform(-1, 1, SIZE))
        for centre in random.uniform(-11, 11, 3)
    ]
    errors, steps = [np.full(SIZE, LAST_PLACE)] * 3, []
    while len(steps) < 6:
        fn, passed_on = OPERATIONS[random.integers(len(OPERATIONS))]
        i, j = len(values) - 1 - random.integers(2), random.integers(len(values))
        with np.errstate(all="ignore"):
            value = fn(values[i], values[j])
            error = passed_on(values[i], values[j], errors[i], errors[j])
            error = error + 2 * EPSILON * abs(value) + 4 * LAST_PLACE
        is_distinct = np.diff(np.sort(abs(value))).min() > 1e-9 * abs(value).max()
        if is_distinct and np.all((abs(value) < 1e24) & (error < 1e-9 * abs(value))):
            steps.append((fn, i, j))
            values.append(value)
            errors.append(error)
    return steps, values, errors


@pytest.mark.parametrize(
    "seeds", [range(8), pytest.param(range(8, 80), marks=pytest.mark.long)], ids=["few", "many"]
)
async def test_a_random_program_gives_numpys_answers(seeds):
    inputs = {name: Input(name, (SIZE,)) for name in NAMES}
    async with engine.testing.loopback(NAMES) as parties:
        for seed in seeds:
            steps, values, errors = draw(seed)

            def program(alice, bob, carol, steps=steps):
                found = [alice, bob, carol]
                for fn, i, j in steps:
                    found.append(fn(found[i], found[j]))
                return found[3:]

            given = dict(zip(NAMES, values, strict=False))
            got = (await run_all(parties, engine.trace(program, inputs, "alice"), given))["alice"]
            assert not isinstance(got, Exception), (seed, got)
            assert np.all(abs(np.array(got) - values[3:]) <= errors[3:]), seed
