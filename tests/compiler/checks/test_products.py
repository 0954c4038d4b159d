"""The check of a product is exact: nothing in range raises, and nothing wrong passes."""

import numpy as np
import pytest

import engine
from engine import SHARED, Input
from tests.compiler.checks.test_random_programs import FORMATS
from tests.compiler.running import NAMES, run_all

PROTOCOLS = ["3pc", "2pc-dealer", pytest.param("2pc", marks=pytest.mark.long)]


def in_a_loop(a, b):
    return engine.scan(lambda total, pair: (total + pair[0] * pair[1], None), 0.0, (a, b))[0]


PRODUCTS = {
    # Each sums the products of two vectors of two elements.
    "elementwise": lambda a, b: (a * b).sum(),
    "matmul": lambda a, b: (np.stack([a, a]) @ np.stack([b, b], 1))[1, 0],
    "conv": lambda a, b: engine.nn.conv2d(
        np.stack([a, a, a]).reshape(1, 1, 3, 2), b.reshape(1, 1, 1, 2)
    )[0, 0, 2, 0],
    "loop": in_a_loop,
}


def connected(protocol, **settings):
    names = NAMES if protocol == "3pc" else NAMES[:2]
    return engine.testing.loopback(names, protocol=protocol, **settings)


async def on_shares(parties, fn, **arrays):
    """Alice's result or error, from operands of whose range nothing is known."""
    given = {name: np.asarray(x) for name, x in arrays.items()}
    owned = {name: Input("bob", x.shape, x.dtype) for name, x in given.items()}
    secrets = await run_all(parties, engine.trace(lambda **xs: xs, owned, SHARED), given)
    shared = {name: Input(SHARED, x.shape, x.dtype) for name, x in given.items()}
    arguments = {name: {me: secrets[me][name] for me in parties} for name in given}
    return (await run_all(parties, engine.trace(fn, shared, "alice"), arguments))["alice"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("kind", PRODUCTS)
@pytest.mark.parametrize(
    ("ring", "bits"),
    [
        format if format in ((64, 18), (128, 32)) else pytest.param(*format, marks=pytest.mark.long)
        for format in FORMATS
    ],
)
async def test_a_product_at_a_power_of_two_is_right_or_raises(protocol, kind, ring, bits):
    whole = ring - 2 - 2 * bits
    async with connected(protocol, ring=ring, fraction_bits=bits) as parties:
        # From whole + 2 on, the ring holds exactly 0 in place of the product.
        for exponent in (whole - 1, whole, whole + 1, whole + 2, whole + 3, 2 * whole - 2):
            a, b = 2.0 ** (exponent // 2), (-2.0) ** (exponent - exponent // 2)
            got = await on_shares(parties, PRODUCTS[kind], a=[a, 0.0], b=[b, 1.0])
            if not isinstance(got, engine.RangeError):
                assert exponent < whole + 2
                assert got == a * b
            else:
                assert exponent >= whole


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(("ring", "bits"), FORMATS)
async def test_no_product_raises_at_the_very_end_of_the_range(protocol, ring, bits):
    whole, random = ring - 2 - 2 * bits, np.random.default_rng(0)
    a = 2.0 ** random.integers(1, min(whole - 1, bits), 500) * random.choice([-1, 1], 500)
    results = 2.0**whole * (1 - 2.0 ** -min(whole, 50)) * random.choice([-1, 1], 500)
    async with connected(protocol, ring=ring, fraction_bits=bits) as parties:
        got = await on_shares(parties, lambda a, b: a * b, a=a, b=results / a)
    np.testing.assert_array_equal(got, results)


@pytest.mark.parametrize("kind", ["matmul", "conv"])
async def test_terms_may_be_of_any_size_if_their_sum_is_in_range(kind):
    async with connected("3pc", ring=64) as parties:
        got = await on_shares(parties, PRODUCTS[kind], a=[6e7, 6e7], b=[6e7, 1 - 6e7])
    assert got == 6e7


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("ring", [64, 128])
async def test_a_product_of_integers_is_exact_up_to_their_limit(protocol, ring):
    async with connected(protocol, ring=ring) as parties:
        got = await on_shares(
            parties, lambda a, b: a * b, a=[2**31 + 1] * 2, b=[2**31 - 1, 1 - 2**31]
        )
        assert got.tolist() == [2**62 - 1, 1 - 2**62]
        for b in (2**31, 2**33, -(2**61)):
            got = await on_shares(parties, lambda a, b: a * b, a=[2**31, 1], b=[b, 1])
            assert isinstance(got, engine.RangeError)


async def test_overflows_that_cancel_in_a_sum_do_not_cancel_in_the_check():
    async with connected("3pc", ring=64) as parties:
        a, b = np.full((2, 2), 2.0**14), np.array([[1, -1], [-1, 1]]) * 2.0**14
        for fn in (
            lambda a, b: a * b,
            lambda a, b: np.diag(a[0]) @ b,
            lambda a, b: in_a_loop(a[0], b[0]),
        ):
            assert isinstance(await on_shares(parties, fn, a=a, b=b), engine.RangeError)


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("looped", [False, True])
async def test_each_of_many_small_products_is_checked_for_its_own_results(protocol, looped):
    def products(a, b):
        return [a[n] * b[n, 0] for n in range(20)]

    def fn(a, b):
        if looped:
            return engine.scan(lambda _, x: (_, products(*x)), 0, (a[None], b[None]))[1]
        return products(a, b)

    def sum_of(chosen):
        """The others go to a Secret, so that all are in one pool."""
        inputs = {"a": Input("alice", (20, 3)), "b": Input("bob", (20, 1))}

        def split(a, b):
            each = fn(a + b * 0, b + a[:, :1] * 0)
            return {"chosen": sum(each[chosen]).sum(), "all": sum(each)}

        return engine.trace(split, inputs, {"chosen": "alice", "all": SHARED})

    async with connected(protocol, ring=64) as parties:
        for row, column in (0, 0), (7, 2), (19, 2):
            a, b = np.ones((20, 3)), np.ones((20, 1))
            a[row, column] = b[row] = 2.0**14
            for chosen in slice(7), slice(7, 20):
                got = (await run_all(parties, sum_of(chosen), {"a": a, "b": b}))["alice"]
                if row in range(20)[chosen]:
                    assert isinstance(got, engine.RangeError)
                else:
                    assert got["chosen"] == 3 * len(range(20)[chosen])


@pytest.mark.parametrize("size", [1, 4096, 4097, 8192])
async def test_the_first_and_the_last_element_are_checked(size):
    async with connected("3pc", ring=64) as parties:
        x = np.ones(size)
        assert (await on_shares(parties, lambda x: x * x, x=x) == 1).all()
        for at in (0, size - 1):
            x = np.where(np.arange(size) == at, 2.0**14, 1)
            assert isinstance(await on_shares(parties, lambda x: x * x, x=x), engine.RangeError)


@pytest.mark.long
@pytest.mark.parametrize("protocol", ["3pc", "2pc-dealer"])
@pytest.mark.parametrize(
    ("fn", "left", "right"),
    [
        (lambda a, b: a * b, (10**6,), (10**6,)),
        (lambda a, b: a @ b, (1000, 1), (1, 1000)),
        (lambda a, b: engine.nn.conv2d(a, b), (1, 1, 250, 250), (16, 1, 1, 1)),
    ],
    ids=["elementwise", "matmul", "conv"],
)
async def test_one_bad_element_among_a_million_is_found(protocol, fn, left, right):
    random = np.random.default_rng(1)
    a, b = (random.integers(-9, 9, shape).astype(float) for shape in (left, right))
    at = random.integers(min(a.size, b.size))
    a.flat[at] = 2.0**14
    async with connected(protocol, ring=64) as parties:
        np.testing.assert_array_equal(await on_shares(parties, fn, a=a, b=b), fn(a, b))
        b.flat[at] = 2.0**14
        assert (abs(fn(a, b)) >= 2**26).sum() == 1
        assert isinstance(await on_shares(parties, fn, a=a, b=b), engine.RangeError)
