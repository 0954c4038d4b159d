"""What `print(plan)`, `protocol: clear` and `engine.compare` tell a user."""

import re

import numpy as np
import pytest

import engine
from engine import Input


def two_steps(a, b):
    with engine.scope("sum"):
        total = a + b
    with engine.scope("power"):
        square = total * total
        return square * square


def line(offset, fn=two_steps):
    return fn.__code__.co_firstlineno + offset


def plan_of(limits, fn=two_steps):
    inputs = {"a": Input("alice", (3,), range=limits), "b": Input("bob", (3,), range=limits)}
    return engine.trace(fn, inputs, "carol")


def test_a_plan_says_which_lines_are_checked_and_at_what_cost():
    plan = plan_of((0, 1e9))
    text = str(plan)
    assert re.search(rf"proved safe +test_reports.py:{line(2)}, {line(4)}\n", text)
    assert re.search(rf"checked in secret +test_reports.py:{line(5)}\n", text)
    assert "may be faulty" in text
    assert "ring 64" not in text
    checked, unchecked = (plan.cost(checks=checks).online for checks in (True, False))
    assert f"{checked.bytes - unchecked.bytes:,} of {checked.bytes:,} bytes" in text


def test_a_proved_plan_says_so_and_offers_ring_64():
    text = str(plan_of((0, 10)))
    assert re.search("cost of checks +nothing", text)
    assert re.search("ring 64 +the declared ranges allow it", text)
    assert "faulty" not in text


@pytest.mark.parametrize("limits", [None, (0, 1e9)])
def test_ring_64_is_not_offered_for_inputs_that_it_cannot_hold(limits):
    assert "ring 64" not in str(plan_of(limits, lambda a, b: a < b))


@pytest.mark.parametrize(("size", "offset"), [(5000.0, 4), (100.0, 5)])
@pytest.mark.parametrize("checks", [True, False])
def test_clear_names_the_first_line_that_overflows(size, offset, checks):
    with pytest.raises(engine.RangeError, match=rf"began at .*test_reports.py:{line(offset)}\b"):
        engine.simulate(two_steps, [1, size], [1, size], protocol="clear", ring=64, checks=checks)


def test_without_checks_zero_by_zero_breaks_the_promise():
    def fn(a, b):
        return np.nansum(a / b)

    with pytest.raises(engine.RangeError, match=rf"test_reports.py:{line(1, fn)}\b"):
        engine.simulate(fn, [0.0, 1], [0.0, 1], protocol="clear", checks=False)
    with np.errstate(invalid="ignore"):
        assert engine.compare(fn, [0.0, 1], [0.0, 1]).line.endswith(f":{line(1, fn)}")


def test_compare_shows_error_and_headroom_by_scope():
    found = engine.compare(two_steps, [0.1, 1.5], [0.2, 0.5], ring=64)
    assert found.line is None
    assert "agree on every line" in str(found)
    assert (found.scopes["sum"].headroom, found.scopes["power"].headroom) == (25, 22)
    assert 0 < found.scopes["sum"].error <= 2**-18
    assert found.scopes["power"].largest == 16


def test_compare_names_the_line_that_overflows():
    found = engine.compare(plan_of(None), {"a": [1, 2, 100], "b": [1, 2, 100]}, ring=64)
    assert found.line.endswith(f"test_reports.py:{line(5)}")
    assert "overflows" in found.cause
    assert found.scopes["power"].headroom < 0 < found.scopes["sum"].headroom


def test_compare_names_the_line_that_loses_its_digits():
    def fn(x):
        tiny = x * x
        return 1e6 * tiny

    found = engine.compare(fn, [1e-3, 2e-3], ring=64)
    assert found.line.endswith(f":{line(2, fn)}")
    assert engine.compare(fn, [1e-3, 2e-3]).line is None


def test_compare_follows_loops_masks_and_missing_values():
    def fn(x, y):
        carry, ys = engine.scan(lambda c, item: (c / 2 + np.nan_to_num(item), c), 1.0, x)
        return carry, np.where(y != 0, ys / y, 0), np.nanmax(x), np.where(y > 0, y, -np.inf).max()

    assert engine.compare(fn, [1.0, np.nan, 3], [0.0, 2, 4]).line is None


def test_compare_sees_a_comparison_that_rounding_turns():
    assert "1 of 2 booleans differ" in engine.compare(np.less, [0.0, 0], [1e-7, 1], ring=64).cause


def test_compare_takes_a_plan_only_with_a_dict():
    with pytest.raises(engine.InputError, match="one dict"):
        engine.compare(plan_of(None), [1, 2, 3], [1, 2, 3])
