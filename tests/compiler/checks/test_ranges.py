"""What is proved is free, and what is checked is checked closely and once."""

import numpy as np
import pytest

import engine
from engine import Input
from engine.compiler.compile import program_of
from engine.compiler.schedule import Call
from tests.compiler.checks.test_random_programs import FORMATS
from tests.compiler.running import NAMES, run_all, schedule_of


def traced(fn, limits=None, shape=(4, 4), **options):
    inputs = {
        "a": Input("alice", shape, range=limits, **options),
        "b": Input("bob", shape, range=limits),
    }
    return engine.trace(fn, inputs, "carol")


def read(plan, name="read"):
    """The shared elements whose residues are found."""
    steps = [step for step, _ in schedule_of(plan).steps if isinstance(step, Call)]
    return sum(step.count for step in steps if step.name == name)


def halving(a, b):
    return engine.scan(lambda carry, x: (np.clip(carry * x, -4, 4), None), a[0], b)[0]


@pytest.mark.parametrize("protocol", ["3pc", "2pc-dealer"])
@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize(
    "fn",
    [
        lambda a, b: np.maximum(a @ b, 0) @ (a - b) / 7,
        lambda a, b: np.var(a * b) + a / b,
        lambda a, b: np.nanvar(a + b, axis=0),
        lambda a, b: np.nanmax(a + b, axis=0),
        halving,
    ],
    ids=["products", "division", "nanvar", "nanmax", "scan"],
)
def test_proved_ranges_cost_exactly_nothing(fn, missing, protocol):
    plan = traced(fn, (1, 3), missing=missing)
    names = [*NAMES]
    if protocol != "3pc":
        inputs = {slot.name: slot.spec for slot in program_of(plan).inputs}
        plan, names = engine.trace(fn, inputs, "alice"), NAMES[:2]
    checked, unchecked = (
        schedule_of(plan, names, protocol=protocol, ring=64, checks=checks)
        for checks in (True, False)
    )
    assert checked.digest == unchecked.digest
    assert "verdict" not in checked.outputs[0].registers


@pytest.mark.parametrize("fn", [lambda a, b: a < b, lambda a, b: a / (a + b)])
def test_narrow_ranges_make_comparisons_and_divisions_cheaper(fn):
    narrow, wide = (traced(fn, limits).cost(checks=False).online.bytes for limits in ((1, 9), None))
    assert narrow < wide


def test_an_operand_is_read_once_for_each_kind_of_product_and_by_its_owner():
    owned = traced(lambda a, b: [a * b, a @ b, (a + 1) * b.T])
    assert read(owned) == read(owned, "read factor") == 0

    def fn(a, b):
        x = a + b
        return [x * a, x * x, x @ b, x.T @ x, x.reshape(2, 8) * b.reshape(2, 8)]

    assert read(traced(fn)) == read(traced(fn), "read factor") == 16


@pytest.mark.parametrize(("ring", "bits"), FORMATS)
async def test_the_check_of_a_division_is_cautious_by_at_most_4_bits(ring, bits):
    whole_bits = ring - 2 - 2 * bits
    exponents = np.random.default_rng(0).uniform(-min(bits, whole_bits - 4), 0, 200)
    small, result = 2.0 ** np.ceil(exponents), 2.0 ** (whole_bits - 4)
    plan = traced(lambda a, b: a / b, shape=(200,))
    async with engine.testing.loopback(NAMES, ring=ring, fraction_bits=bits) as parties:
        got = (await run_all(parties, plan, {"a": small * result, "b": small}))["carol"]
    np.testing.assert_allclose(got, result, rtol=2.0 ** (1 - bits))


def test_sums_use_the_spare_bits_and_never_wrap():
    assert engine.simulate(np.sum, np.full(1000, 6e7), ring=64).value == 6e10
    for ring in (64, 128):
        with pytest.raises(engine.RangeError):  # The sum is 2^64.
            engine.simulate(np.sum, np.full(8, 2**61), ring=ring)


def test_a_growing_scan_is_checked_at_each_step():
    def fn(start, steps):
        return engine.scan(lambda carry, x: (carry + x, None), start, steps)[0]

    assert engine.simulate(fn, 0.0, [6e7, -6e7, 6e7], ring=64).value == 6e7
    with pytest.raises(engine.RangeError):  # It leaves the range, and comes back.
        engine.simulate(fn, 0.0, [6e7] * 5 + [-6e7] * 5, ring=64)
    with pytest.raises(engine.RangeError):  # Eight turns would wrap it to 0.
        engine.simulate(fn, 0, [2**61] * 8, ring=64)


@pytest.mark.parametrize("value", [2.0**26, -(2.0**26), 2**62, -(2**62)])
def test_an_input_past_the_limit_is_refused(value):
    with pytest.raises(engine.InputError, match="too large"):
        engine.simulate(np.negative, value, ring=64)
