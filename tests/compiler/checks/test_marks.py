"""Faults and NaN follow the data, and reach only an element's receivers."""

import asyncio
import operator

import numpy as np
import pytest

import engine
from engine import SHARED, Input
from engine.net.channel import Channel
from tests.compiler.running import NAMES, run, run_all, schedule_of

NAN = np.nan
PAIR = {"a": Input("alice", (3,)), "b": Input("bob", (3,))}
OVERFLOWING = {"a": [1.0, 16384.0, 3.0], "b": [2.0, 16384.0, 4.0]}
"""In ring 64, the middle product wraps to exactly 0."""
BY_ZERO = {"a": [4.0, 1.0, 6.0], "b": [2.0, 0.0, 4.0]}


@pytest.fixture
async def parties():
    async with engine.testing.loopback(NAMES, ring=64) as connected:
        yield connected


async def outcome(parties, fn, arguments, inputs=PAIR):
    return (await run_all(parties, engine.trace(fn, inputs, "carol"), arguments))["carol"]


async def revealed(parties, secrets):
    runs = [party.reveal(secrets[name], "carol") for name, party in parties.items()]
    return await asyncio.gather(*runs, return_exceptions=True)


@pytest.mark.parametrize(
    ("source", "given"), [(operator.mul, OVERFLOWING), (operator.truediv, BY_ZERO)]
)
async def test_arithmetic_drops_no_fault(parties, source, given):
    keeping = [
        lambda x: x > 0,
        lambda x: x * 0,
        lambda x: x - x,
        lambda x: x + NAN,
        lambda x: np.minimum(x, 1),
        lambda x: np.where(x > 0, 1, 1),
        lambda x: np.ones((2, 3)) @ x,
        lambda x: engine.scan(lambda carry, item: (carry + item, None), 0.0, x)[0],
        *(np.sum, np.mean, np.min, np.argmax, np.any, np.isnan, np.nan_to_num),
        *(np.nansum, np.nanmean, np.nanvar, np.nanmin, np.nanmax),
    ]
    for fn in keeping:
        got = await outcome(parties, lambda a, b: fn(source(a, b)), given)  # noqa: B023
        assert isinstance(got, engine.RangeError), fn


async def test_a_product_is_guarded_by_its_operands_and_not_by_its_result(parties):
    for fn in (
        lambda a, b: (a * b)[::2],
        lambda a, b: np.where(a < 99, a * b, 0),
        lambda a, b: np.where(a < 99, b * b, 0),
    ):
        assert isinstance(await outcome(parties, fn, OVERFLOWING), engine.RangeError)
    got = await outcome(parties, lambda a, b: np.where(a < 99, a, 0) * b, OVERFLOWING)
    np.testing.assert_array_equal(got, [2, 0, 12])


async def test_what_lies_beneath_a_dropped_mark_overflows_no_product(parties):
    got = await outcome(parties, lambda a, b: np.where(b != 0, (a / b) * (a * 1e6), 0), BY_ZERO)
    np.testing.assert_allclose(got, [8e6, 0, 9e6], rtol=1e-5)


async def test_a_division_can_be_guarded(parties):
    given = {"a": [1, 0, 3], "b": [0, 0, 4]}
    assert isinstance(await outcome(parties, lambda a, b: a / b, given), engine.RangeError)
    got = await outcome(parties, lambda a, b: np.where(b != 0, a / b, 0), given)
    np.testing.assert_allclose(got, [0, 0, 0.75], atol=2**-17)
    got = await outcome(parties, lambda a, b: (a / b)[1:], given)
    np.testing.assert_allclose(got, [NAN, 0.75], atol=2**-17)


def test_an_integer_zero_can_be_divided_by_the_least_real():
    assert not engine.simulate(np.divide, 0, [2.0**-24, 1], ring=64, fraction_bits=24).value.any()


async def test_the_error_names_the_output_and_what_to_change(parties):
    error = await outcome(parties, lambda a, b: {"fine": a + b, "area": a * b}, OVERFLOWING)
    for words in ("area", "Ring 256", "np.where", 'protocol="clear"'):
        assert words in str(error)
    assert "16384" not in str(error)


@pytest.mark.parametrize("fn", [operator.mul, operator.truediv])
async def test_the_error_is_the_same_wherever_the_fault_is(parties, fn):
    bad = 16384 if fn is operator.mul else 0
    errors = [
        await outcome(parties, lambda a, b: fn(a, b), {"a": [16384] * 3, "b": b})
        for b in ([bad, 1, 1], [1, 1, bad], [bad] * 3)
    ]
    assert {(type(error), str(error)) for error in errors} == {(engine.RangeError, str(errors[0]))}


@pytest.mark.parametrize("protocol", ["3pc", "2pc-dealer"])
@pytest.mark.parametrize("fn", [lambda a, b: a * b, lambda a, b: b * b], ids=["joint", "local"])
async def test_the_others_see_the_same_job_with_or_without_a_fault(
    protocol, fn, monkeypatch, opened
):
    names, sizes, send = NAMES[: 3 if protocol == "3pc" else 2], {}, Channel.send

    def record(channel, buffers):
        sizes.setdefault(channel, []).append(sum(memoryview(b).nbytes for b in buffers))
        return send(channel, buffers)

    monkeypatch.setattr(Channel, "send", record)
    plan, transcripts = engine.trace(fn, PAIR, "alice"), []
    async with engine.testing.loopback(names, protocol=protocol, ring=64) as parties:
        for given in ({"a": [1, 2, 3], "b": [4, 5, 6]}, OVERFLOWING):
            results = await run_all(parties, plan, given)
            assert isinstance(results.pop("alice"), engine.RangeError) == (given is OVERFLOWING)
            assert set(results.values()) == {None}
            for name in results:
                ((_, shares),) = opened[name]
                assert shares == {"value": None, "verdict": None}
            transcripts.append(sorted(sizes.values()))
            sizes.clear()
    assert transcripts[0] == transcripts[1] != []


@pytest.mark.parametrize(
    ("fn", "given"),
    [
        (lambda a, b: {"bad": a[1] * b[1], "good": a[0] * b[0]}, OVERFLOWING),
        (lambda a, b: {"bad": (a / b)[1], "good": (a / b)[0]}, BY_ZERO),
    ],
)
async def test_a_fault_reaches_only_the_receivers_of_what_depends_on_it(parties, fn, given):
    results = await run_all(parties, engine.trace(fn, PAIR, {"bad": "alice", "good": "bob"}), given)
    assert isinstance(results["alice"], engine.RangeError)
    assert results["bob"] == {"bad": None, "good": 2}


async def test_an_owners_division_by_zero_is_a_mark_that_selection_can_drop(parties):
    got = await outcome(parties, lambda a, b: np.where(a > 1, 1 / b, 0), BY_ZERO)
    np.testing.assert_allclose(got, [0.5, 0, 0.25], atol=1e-5)


async def test_an_overflow_survives_saving_and_further_runs(parties, tmp_path):
    made = await run_all(parties, engine.trace(lambda a, b: a * b, PAIR, SHARED), OVERFLOWING)
    for name, secret in made.items():
        secret.save(tmp_path / name)
    loaded = {name: engine.Secret.load(tmp_path / name) for name in made}
    first = engine.trace(lambda x: x[0], {"x": Input(SHARED, (3,))}, SHARED)
    for secrets in (loaded, await run_all(parties, first, {"x": loaded})):
        assert isinstance((await revealed(parties, secrets))[2], engine.RangeError)


async def test_clear_says_that_a_fault_came_with_a_secret():
    async with engine.testing.loopback(NAMES, protocol="clear", ring=64) as parties:
        made = await run_all(parties, engine.trace(lambda a, b: a * b, PAIR, SHARED), OVERFLOWING)
        error = await outcome(parties, lambda x: x + 1, {"x": made}, {"x": Input(SHARED, (3,))})
    assert "the earlier run that made input x" in str(error)


async def test_marks_survive_saving_and_revealing(parties, tmp_path):
    made = await run_all(
        parties,
        engine.trace(lambda a, b: a / b, PAIR, SHARED),
        {"a": [0, 1, 3], "b": [0, 0, 4]},
    )
    for name, secret in made.items():
        assert set(secret.marks) == {"fault", "nan"}
        secret.save(tmp_path / name)
    loaded = {name: engine.Secret.load(tmp_path / name) for name in made}
    alice, bob, carol = await revealed(parties, loaded)
    assert (alice, bob) == (None, None)
    assert isinstance(carol, engine.RangeError)

    inputs = {"x": Input(SHARED, (3,))}
    assert isinstance(
        await outcome(parties, lambda x: np.nansum(x), {"x": loaded}, inputs), engine.RangeError
    )
    rest = await run_all(parties, engine.trace(lambda x: x[::2], inputs, SHARED), {"x": loaded})
    np.testing.assert_allclose((await revealed(parties, rest))[2], [NAN, 0.75], atol=2**-17)


@pytest.mark.parametrize("limits", [(1, 5), [(1, 5), (0, 9), (3, 3)]])
async def test_a_range_narrower_than_a_secrets_is_checked_in_secret(parties, limits):
    share = engine.trace(lambda a: a, {"a": Input("alice", (3,), missing=True)}, SHARED)
    inputs = {"x": Input(SHARED, (3,), range=limits)}
    for first in (1, 5, NAN, 1 - 2**-18, 5 + 2**-18, -6e7):
        secrets = await run_all(parties, share, {"a": [first, 2, 3]})
        got = await outcome(parties, lambda x: x * x, {"x": secrets}, inputs)
        if first < 1 or first > 5:
            assert isinstance(got, engine.RangeError)
        else:
            np.testing.assert_array_equal(got, [first**2, 4, 9])


@pytest.mark.filterwarnings("ignore:All-NaN", "ignore:Mean of empty", "ignore:Degrees of")
@pytest.mark.parametrize("checks", [True, False])
def test_nan_follows_numpy(checks):
    def fn(x):
        orders = (operator.lt, operator.le, operator.eq, operator.ne, operator.ge, np.maximum)
        reductions = (np.sum, np.max, np.argmax, np.argmin, np.any, np.nansum, np.nanmean)
        return [
            *(order(x, y) for order in orders for y in (x.T, NAN)),
            *(f(x, axis=1) for f in (*reductions, np.nanvar, np.nanmin, np.nanmax)),
            *(x * 0, x * NAN, x / NAN, x @ np.eye(3), np.isnan(x), np.where(x, 1, 2)),
            *(np.nan_to_num(x, nan=7), np.nanvar(x, axis=0, ddof=1)),
        ]

    x = np.array([[1, NAN, -2], [NAN, NAN, NAN], [0, 4, 8]])
    got = engine.simulate(fn, x, ring=64, checks=checks).value
    for ours, theirs in zip(got, fn(x), strict=True):
        assert ours.dtype == theirs.dtype
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_simulate_shares_where_values_are_missing():
    def fn(x):
        with engine.scope("marks"):
            return np.isnan(x) & np.isnan(x[::-1])

    assert engine.simulate(fn, [1.0, NAN]).profile.scopes["marks"].online.bytes > 0


def test_values_that_cannot_be_marked_carry_no_marks():
    inputs = {
        "x": Input("alice", (4,), range=(0, 9), missing=True),
        "y": Input("bob", (), range=(1, 2)),
    }
    plan = engine.trace(lambda x, y: [np.nansum(x * y), x > y, x / y], inputs, "carol")
    registers = [set(port.registers) for port in schedule_of(plan).outputs]
    assert registers == [{"value"}, {"value"}, {"value", "nan"}]


@pytest.mark.parametrize("floor", [-np.inf, -1e38])
def test_an_infinite_mask_serves_a_maximum(floor):
    def fn(x, keep):
        masked = np.where(keep, x, floor)
        return masked.max(), masked.argmax(), masked < x.min()

    x, keep = np.array([9.0, -6e7, -5.0]), np.array([False, True, True])
    for ours, theirs in zip(engine.simulate(fn, x, keep, ring=64).value, fn(x, keep), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    with pytest.raises(engine.RangeError):
        engine.simulate(lambda x, keep: fn(x, keep)[0], x, keep & False, ring=64)
    with pytest.raises(engine.TraceError, match="too large"):
        engine.simulate(lambda x, keep: np.where(keep, x, floor).sum(), x, keep, ring=64)


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: x[0] * 1e30 < x[1] * 1e30,
        lambda x: np.where(x > 0, 1e30, 0) == 2e30,
        lambda x: np.argmax(x * 1e30),
        lambda x: np.argmin(x * -1e30),
        lambda x: np.argmin(x[::-1] * 1e30),
    ],
)
def test_values_beyond_the_ring_do_not_pass_for_equal(fn):
    with pytest.raises(engine.RangeError):
        engine.simulate(fn, [1.0, 2.0], ring=64)


@pytest.mark.parametrize("protocol", ["3pc", "2pc-dealer"])
def test_a_loop_that_starts_public_may_go_on_at_one_party(protocol):
    def fn(a, b):
        return engine.scan(lambda carry, x: (carry + x, carry), 1.0, b)[1] + a

    names = NAMES[: 3 if protocol == "3pc" else 2]
    plan = engine.trace(fn, PAIR, "alice")
    got = run(plan, {"a": [0, 0, 0], "b": [1, 2, 3]}, names, protocol=protocol)
    np.testing.assert_array_equal(got, [1, 2, 4])
