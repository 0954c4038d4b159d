"""An opened real has its float's bits and no more, and shows nothing of how it was rounded."""

import asyncio
from fractions import Fraction

import numpy as np
import pytest

import engine
from engine import Input
from engine.runtime import running
from tests.compiler.checks.test_random_programs import integers
from tests.compiler.running import NAMES, run_all

FORMATS = [(np.float64, 53, 80), (np.float32, 24, 32)]
PROTOCOLS = ["3pc", pytest.param("2pc-dealer", marks=pytest.mark.long)]


@pytest.fixture
def received(monkeypatch):
    """The integers that alice was last given, before they became floats."""
    seen, give = [], running.give_outputs

    def watch(program, schedule, registers, target, me, job):
        if me == "alice" and program.outputs[0].receivers == (me,):
            seen[:] = integers(registers[0])
        return give(program, schedule, registers, target, me, job)

    monkeypatch.setattr(running, "give_outputs", watch)
    return seen


async def opened(protocol, fn, **arrays):
    names = NAMES if protocol == "3pc" else NAMES[:2]
    inputs = {
        name: Input(names[at % 2], x.shape, x.dtype) for at, (name, x) in enumerate(arrays.items())
    }
    async with engine.testing.loopback(names, protocol=protocol) as parties:
        return (await run_all(parties, engine.trace(fn, inputs, "alice"), arrays))["alice"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(("dtype", "kept", "bits"), FORMATS)
@pytest.mark.parametrize("held", [False, True])
async def test_a_sum_is_opened_as_numpy_rounds_it(protocol, dtype, kept, bits, held, received):
    random = np.random.default_rng(0)
    a, b = (random.uniform(1, 2, (2, 300)) * 2.0 ** random.integers(-8, 40, (2, 300))).astype(dtype)
    a[::2], b[::3], b[-1] = -a[::2], -b[::3], -a[-1]
    if held:
        got = await opened(protocol, lambda _, x: x[0] + x[1], _=a, x=np.stack([a, b]))
    else:
        got = await opened(protocol, lambda a, b: a + b, a=a, b=b)
    np.testing.assert_array_equal(got, a + b)
    assert received == [Fraction(float(x)) * 2**bits for x in a + b]


@pytest.mark.parametrize(("dtype", "kept", "bits"), FORMATS)
@pytest.mark.parametrize("route", ["direct", "chosen", "secret"])
async def test_whole_reals_are_rounded_too(dtype, kept, bits, route, received):
    def fn(a, b):
        total = np.floor(a) + np.floor(b)
        return np.where(a > 0, total, b) if route == "chosen" else total

    given = {"a": np.full(2, 2.0 ** (kept + 5), dtype), "b": np.array([3, 5], dtype)}
    if route == "secret":
        inputs = {"a": Input("alice", (2,), dtype), "b": Input("bob", (2,), dtype)}
        async with engine.testing.loopback(NAMES) as parties:
            parts = await run_all(parties, engine.trace(fn, inputs, engine.SHARED), given)
            await asyncio.gather(*(p.reveal(parts[me], "alice") for me, p in parties.items()))
    else:
        await opened("3pc", fn, **given)
    assert received[0] == received[1] and received[0].bit_count() == 1


CHAINS = {
    "product": lambda price, rate, quantity: price * rate * quantity,
    "constant": lambda price, rate, quantity: price * rate * 0.07 / 12 * quantity,
    "moved": lambda price, rate, quantity: -(price * rate)[::-1] * quantity * quantity,
    "sum": lambda price, rate, quantity: (price * rate + price * price) * quantity,
    "chosen": lambda price, rate, quantity: np.where(price > 0, price * rate, 0) * quantity,
    "abs": lambda price, rate, quantity: abs(-price * rate) * quantity,
    "clip": lambda price, rate, quantity: np.clip(price * rate, 0, 1) * quantity,
    "max": lambda price, rate, quantity: np.stack([price * rate, -rate]).max(0) * quantity,
    "cumsum": lambda price, rate, quantity: np.tile(price * rate, (3, 1)).cumsum(0)[2] * quantity,
    "quotient": lambda price, rate, quantity: price / quantity * quantity * quantity,
    "dividend": lambda price, rate, quantity: price * rate / rate * quantity,
    "divisor": lambda price, rate, quantity: quantity / (price * rate),
    "mean": lambda price, rate, quantity: np.tile(price * rate, (7, 1)).mean(0) * quantity,
    "matmul": lambda price, rate, quantity: price[:, None] @ rate[:1] * quantity,
    "prod": lambda *xs, **named: np.prod(np.stack([*named.values()]), 0),
}


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(("dtype", "kept", "bits"), FORMATS)
@pytest.mark.parametrize("chain", CHAINS)
@pytest.mark.parametrize("whole", [False, True])
async def test_a_chain_of_products_does_not_magnify_its_rounding(
    protocol, dtype, kept, bits, chain, whole, received
):
    price, rate = (2e-6, 1.08e-6) if kept == 53 else (0.021, 0.0108)
    given = {"price": np.full(200, price, dtype), "rate": np.full(200, rate, dtype)}
    given["quantity"] = np.full(200, 7341, int if whole else dtype)
    got = await opened(protocol, CHAINS[chain], **given)
    last_bit = 1 << max(abs(received[0]).bit_length() - kept, 0)
    assert max(received) - min(received) <= max(last_bit, 6)
    exact = CHAINS[chain](**{name: x.astype(float) for name, x in given.items()})
    np.testing.assert_allclose(got, exact, rtol=2.0 ** (3 - kept), atol=6 * 2.0**-bits)


def test_a_constant_divisor_and_a_mean_give_numpys_last_bit():
    x, divisors = np.arange(1.0, 301), np.arange(300.0, 0, -1)
    np.testing.assert_array_equal(engine.simulate(lambda x: x / divisors, x).value, x / divisors)
    rows = np.arange(49.0 * 50).reshape(50, 49) ** 2
    np.testing.assert_array_equal(engine.simulate(lambda x: x.mean(1), rows).value, rows.mean(1))
