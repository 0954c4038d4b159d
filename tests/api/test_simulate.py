from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

import engine
from tests.runtime.trio import X, Y, python


@dataclass(frozen=True)
class Layer:
    weights: object
    bias: object


class Pair(NamedTuple):
    left: object
    right: object


@pytest.mark.parametrize("settings", [{}, {"ring": 64, "checks": False}, {"protocol": "clear"}])
def test_a_ufunc(settings):
    run = engine.simulate(np.multiply, X, Y, **settings)
    np.testing.assert_allclose(run.value, X * Y, atol=1e-4)
    assert run.profile.online.bytes > 0 or settings == {"protocol": "clear"}


def test_python_scalars_and_lists_keep_their_kind():
    values = engine.simulate(lambda *xs: xs, 2**61 + 1, 0.5, True, [[1, 2]], [], np.nan).value
    for value, expected in zip(values, [2**61 + 1, 0.5, True, [[1, 2]], [], np.nan], strict=True):
        np.testing.assert_array_equal(value, expected, strict=True)


def test_a_list_of_numbers_is_an_array_in_any_nest():
    def model(layer, more):
        pair, (first, second) = more["pair"], more["tuple"]
        return Layer(layer.weights * 2 + layer.bias, [pair.left * first, second[0] @ second[1]])

    more = {"tuple": ([1, 2], [X, Y]), "pair": Pair([3, 4], None)}
    value = engine.simulate(model, Layer([1.0, 2.0], 1), more).value
    assert value.weights.tolist() == [3, 5] and value.bias[0].tolist() == [3, 8]
    assert value.bias[1] == pytest.approx(X @ Y)


def test_ranges_save_work_and_are_checked():
    def product(d, y):
        return d["x"] * y

    free = engine.simulate(product, {"x": X}, Y)
    for ranges in ([(-5, 5), (-5, 5)], [{"x": (-5, 5)}, [(-5, 5)] * 3]):
        bounded = engine.simulate(product, {"x": X}, Y, ranges=ranges)
        assert bounded.profile.online.bytes < free.profile.online.bytes
    for ranges, text in [
        ([(0, 5), None], r"d.x\[1\]"),
        ([None], "2"),
        ([{"z": None}, None], "d.z"),
    ]:
        with pytest.raises(engine.InputError, match=text):
            engine.simulate(product, {"x": X}, Y, ranges=ranges)


def test_errors_are_the_cause_and_not_its_echo():
    with pytest.raises(engine.RangeError):
        engine.simulate(np.multiply, 1e17, 1e17)
    with pytest.raises(engine.TraceError, match=r"test_simulate\.py"):
        engine.simulate(lambda x: x if x > 0 else -x, 1.0)
    with pytest.raises(engine.ConfigError, match="'ring'"):
        engine.simulate(np.negative, X, rign=64)
    with pytest.raises(engine.ConfigError, match="3pc"):
        engine.simulate(np.negative, X, protocol="4pc")
    with pytest.raises(engine.InputError, match="text"):
        engine.simulate(np.negative, "one")


async def test_inside_a_running_loop():
    assert engine.simulate(np.add, 1, 2).value == 3


SCRIPT = """
import asyncio, gc, logging, os, signal, sys, threading, warnings

def state():
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        policy = getattr(asyncio, "get_event_loop_policy", lambda: None)()  # Python 3.16 drops it.
    handler = signal.getsignal(signal.SIGINT)
    return policy, handler, logging.root.handlers[:], logging.root.level, threading.active_count()

before = state()
import engine
assert "numpy" not in sys.modules
sys.modules["pytest"] = None
from engine import *
assert state() == before and not logging.getLogger("engine").handlers

assert simulate(lambda x: x * x, 3).value == 9
files = len(os.listdir("/dev/fd"))
threading.Timer(0.4, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    simulate(lambda x: scan(lambda c, _: (c * x, None), x, length=10**7)[0], 1.0)
except KeyboardInterrupt:
    print("interrupted")
gc.collect()
assert state() == before and len(os.listdir("/dev/fd")) == files
print(simulate(lambda x: -x, 3).value)
"""


@pytest.mark.long
def test_a_bare_script_has_no_side_effects_and_survives_ctrl_c(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = python("script.py", cwd=tmp_path)
    assert (done.stdout, done.stderr) == ("interrupted\n-3\n", "")


USERS_TEST = """
import asyncio

def test_parties(loopback):
    async def names():
        async with loopback(["a", "b", "c"], ring=64) as parties:
            return [party.name for party in parties.values()]

    assert asyncio.run(names()) == ["a", "b", "c"]
"""


@pytest.mark.long
def test_the_fixture_is_opt_in(tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = -p no:asyncio")
    (tmp_path / "test_user.py").write_text(USERS_TEST)
    assert "fixture 'loopback' not found" in python("-m", "pytest", cwd=tmp_path).stdout
    (tmp_path / "conftest.py").write_text('pytest_plugins = ["engine.testing"]')
    assert "1 passed" in python("-m", "pytest", cwd=tmp_path).stdout
