"""Which format a plan gets, what an owner is refused in it, and how Secrets move between them."""

import asyncio
from pathlib import Path

import numpy as np
import pytest

import engine
from engine import SHARED, Input, InputError, Plan, RangeError, Secret
from engine.compiler.compile import program_of

SAMPLES = Path(__file__).parents[1] / "samples"
NAMES = ["alice", "bob", "carol"]
NARROW, WIDE = "ring 128 with 32", "ring 256 with 80"


def plan_of(fn, outputs="bob", shape=3, owner="alice", **dtypes):
    return engine.trace(fn, {n: Input(owner, shape, dtype) for n, dtype in dtypes.items()}, outputs)


def run(plan, given, protocol="3pc", **settings):
    """On a connection of its own. `given` is alice's array, or each party's Secret."""
    names = NAMES[: 2 if protocol.startswith("2pc") else 3]

    async def jobs():
        async with engine.testing.loopback(names, protocol=protocol, **settings) as parties:
            if plan is None:
                runs = [parties[n].reveal(x, "bob") for n, x in zip(names, given, strict=True)]
            elif isinstance(given, list):
                runs = [parties[n].run(plan, {"x": x}) for n, x in zip(names, given, strict=True)]
            else:
                runs = [parties[n].run(plan, {"x": given} if n == "alice" else {}) for n in names]
            return await asyncio.gather(*runs, return_exceptions=True)

    return asyncio.run(jobs())


def kept(x, fn=lambda x: x, **settings):
    spec = Input("alice", x.shape, x.dtype, missing=x.dtype.kind == "f" and np.isnan(x).any())
    return run(engine.trace(fn, {"x": spec}, SHARED), x, **settings)


@pytest.mark.parametrize(
    ("fn", "dtypes", "format", "reason", "bits"),
    [
        (np.add, (float, np.float32), WIDE, "input x is float64", 53),
        (np.add, (np.float16, "float32"), NARROW, "all real inputs are float32", 24),
        (np.add, (int, np.float32), NARROW, "all real inputs are float32", 24),
        (np.add, (int, bool), NARROW, "the plan has no reals", 53),
        (np.divide, (int, int), WIDE, "reals that come from no real input are float64", 53),
    ],
)
def test_the_format_follows_the_dtypes(fn, dtypes, format, reason, bits, tmp_path):
    plan = plan_of(fn, x=dtypes[0], y=dtypes[1])
    plan.save(tmp_path / "a.plan")
    for each in (plan, Plan.load(tmp_path / "a.plan"), plan.bind(alice="north")):
        assert f"Format: {format} fraction bits, because {reason}." in str(each)
        assert program_of(each).precision.significant_bits == bits


def test_simulate_takes_the_dtypes_from_its_arguments_and_python_floats_are_weak():
    def traffic(*args, **settings):
        return engine.simulate(np.multiply, *args, **settings).profile.online.bytes

    x = np.float32([1.5, 2.5])
    assert traffic(x, 0.1) == traffic(x, 0.1, ring=128) < traffic(x, np.float64(0.1))
    assert traffic(x.astype(float), 0.1) == traffic(x.astype(float), 0.1, ring=256)


def test_a_plan_file_of_an_earlier_release_keeps_its_format_also_when_saved_again(tmp_path):
    Plan.load(SAMPLES / "version-1.plan").save(tmp_path / "again.plan")
    for file in (SAMPLES / "version-1.plan", tmp_path / "again.plan"):
        precision = program_of(Plan.load(file)).precision
        assert precision.format == (128, 32) and "earlier release" in precision.reason


def test_the_version_3_samples_still_open():
    plan = Plan.load(SAMPLES / "version-3.plan")
    assert NARROW in str(plan) and program_of(plan).specs[0].single
    secrets = [Secret.load(SAMPLES / f"version-3.{name}.secret") for name in NAMES]
    assert secrets[0].dtype == np.float32
    np.testing.assert_array_equal(run(plan, secrets)[1], [3, -4.5, 16])


def test_one_connection_runs_jobs_of_both_formats():
    async def jobs():
        async with engine.testing.loopback(NAMES) as parties:
            runs = [
                parties[n].run(plan_of(abs, SHARED, x=t), {"x": [1, 2, 3]} if n == "alice" else {})
                for t in (np.float32, float)
                for n in NAMES
            ]
            return await asyncio.gather(*runs)

    single, double = asyncio.run(jobs())[::3]
    assert (single.settings["ring"], single.dtype) == (128, np.float32)
    assert (double.settings["ring"], double.dtype) == (256, np.float64)


@pytest.mark.parametrize(
    "protocol", ["3pc", "2pc-dealer", "clear", pytest.param("2pc", marks=pytest.mark.long)]
)
@pytest.mark.parametrize("ring", [64, 128, 256])
def test_a_secret_of_any_format_enters_either_default(protocol, ring):
    x, counts = np.array([-3e7 - 0.25, np.nan, 2.0**-18]), np.array([1 - 2**62, 0, 2**62 - 1])
    secrets, whole = (kept(each, protocol=protocol, ring=ring) for each in (x, counts))
    for dtype in (np.float32, float):
        spec = Input(SHARED, 3, dtype, missing=True)
        plan = engine.trace(lambda x: x - [-3e7, 0, 0], {"x": spec}, "bob")
        np.testing.assert_array_equal(run(plan, secrets, protocol)[1], [-0.25, np.nan, 2.0**-18])
    for fn in (lambda x: [x], lambda x: [x, np.sign(x) * 0.5]):
        opened = run(plan_of(fn, owner=SHARED, x=int), whole, protocol)[1]
        np.testing.assert_array_equal(opened[0], counts)


def test_narrowing_rounds_to_the_nearest_and_marks_what_does_not_fit():
    secrets = kept(np.array([2.0**-32 * 2.51, -(2.0**-32) * 2.49, 1e25]))
    first, last = (plan_of(f, owner=SHARED, x=np.float32) for f in (lambda x: x[:2], abs))
    np.testing.assert_array_equal(run(first, secrets)[1] * 2**32, [3, -2])
    assert isinstance(run(last, secrets)[1], RangeError)


@pytest.mark.parametrize("protocol", ["clear", "3pc", "2pc-dealer"])
def test_narrowing_marks_a_column_that_would_keep_few_digits(protocol):
    x = np.array([[1e-12, 1e-12, 0, np.nan], [-3e-12, -0.5, 0, 2e-6]])
    secrets = kept(x, protocol=protocol)

    def opened(columns):
        spec = Input(SHARED, x.shape, np.float32, missing=True)
        return run(engine.trace(lambda x: x[:, columns], {"x": spec}, "bob"), secrets, protocol)[1]

    np.testing.assert_array_equal(opened([1, 2]), [[0, 0], [-0.5, 0]])
    for error in (opened(0), opened(3)):
        assert isinstance(error, RangeError) and "Declare the input as float64" in str(error)


def test_marks_and_declared_ranges_hold_across_a_conversion():
    def taking(at, range=None):
        return engine.trace(lambda x: x[at], {"x": Input(SHARED, 3, float, range)}, "bob")

    quotients = kept(np.array([2.0, 0.0, 0.25]), lambda x: 1 / x, ring=128)
    assert run(taking(0), quotients)[1] == pytest.approx(0.5, abs=1e-9)
    assert isinstance(run(taking(1), quotients)[1], RangeError)
    assert isinstance(run(taking(2, (0, 1)), quotients)[1], RangeError)
    wrapped = kept(np.array([1.0, 1e17, 1.0]), np.square, ring=128)
    assert isinstance(run(taking(0), wrapped)[1], RangeError)
    at_the_end = kept(np.full(3, 0.1), ring=128)  # It was rounded up, past 0.1.
    assert run(taking(0, (0, 0.1)), at_the_end)[1] == pytest.approx(0.1, abs=1e-9)


def test_reveal_keeps_a_secrets_own_format_and_a_set_ring_converts_nothing():
    x = np.array([1e-15, 1e25, -0.125])
    secrets = kept(x)
    np.testing.assert_allclose(run(None, secrets, ring=64)[1], x, rtol=1e-9)
    refused = run(plan_of(abs, owner=SHARED, x=float), secrets, ring=128)[0]
    assert isinstance(refused, engine.MismatchError) and "ring 256" in str(refused)
    long = np.array([2.0**20 + 2.0**-32, 0, 0])
    np.testing.assert_array_equal(run(None, kept(long, ring=128))[1], long)


def test_a_service_converts_its_weights_once():
    inputs = {"w": Input(SHARED, (20, 20), np.float32), "x": Input("alice", (1, 20), np.float32)}
    plan = engine.trace(lambda w, x: x @ w, inputs, "alice")
    own, foreign = (
        plan.cost(secrets={"w": kept(np.eye(20, dtype=dtype))[0]}) for dtype in (np.float32, float)
    )
    assert foreign.online.bytes > own.online.bytes
    assert foreign.later.online.bytes < own.later.online.bytes + 20 * 20


@pytest.mark.parametrize(
    ("x", "settings", "message"),
    [
        (np.float32([1e-6, 0]), {}, "Input x is too small.*under 4 digits.*Set ring 256"),
        (np.array([-5e-19, 0]), {}, "under 6 digits.*more fraction_bits"),
        (np.array([[1, 5e-19], [2, 0]]), {}, "Column 1 of input x is too small"),
        (np.array([3e-6]), {"ring": 64}, "no digit in ring 64.*Set ring 256"),
        (np.float32([1e19]), {}, "too large.*Use ring 256"),
        (np.array([1e29]), {}, "too large.*Use fewer fraction bits"),
    ],
)
def test_an_owner_is_refused_what_its_format_cannot_hold(x, settings, message):
    with pytest.raises(InputError, match=message):
        engine.simulate(lambda x: x, x, protocol="clear", **settings)


@pytest.mark.parametrize(
    ("x", "settings", "error"),
    [
        (np.float32([1e-6, 0]), {"ring": 256}, 1e-13),
        (np.array([-5e-19, 0]), {"fraction_bits": 100}, 1e-30),
        (np.array([[1, 1e-30]]), {}, 1e-24),
        (np.zeros((2, 2)), {}, 0),
        (np.array([0.1, 1e-3]), {"ring": 64}, 4e-6),
    ],
)
def test_the_advised_setting_cures_it_and_ordinary_rounding_is_allowed(x, settings, error):
    found = engine.simulate(lambda x: x, x, protocol="clear", **settings).value
    np.testing.assert_allclose(found, x, rtol=0, atol=error)


def test_a_tiny_divisor_is_told_of_the_wider_ring():
    with pytest.raises(RangeError, match=r"below 2\.3e-10 counts as zero\. Ring 256 holds"):
        engine.simulate(lambda x: 1 / x, np.float32([1, 1e-12]), protocol="clear")
