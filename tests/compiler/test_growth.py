"""Tracing, compiling and predicting take work in proportion to the turns of a Python loop."""

import gc
import sys

import numpy as np
import pytest

from benchmarks.waiting import LOOPS, trace_loop


def work(loop, turns):
    """Lines of Python, which count a loop within one call too, and then calls of any function."""
    counts = [0, 0]

    def on_line(frame, event, argument):
        counts[0] += 1
        return on_line

    def on_call(frame, event, argument):
        counts[1] += event in ("call", "c_call")

    tracer, profiler = sys.gettrace(), sys.getprofile()
    sys.settrace(on_line)
    sys.setprofile(on_call)
    try:
        plan = trace_loop(loop, turns)
        assert plan.digest and plan.cost(protocol="3pc").online.rounds >= turns
    finally:
        sys.setprofile(profiler)
        sys.settrace(tracer)
    return np.array(counts)


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.long
def test_late_turns_take_no_more_work_than_early_ones(loop):
    trace_loop(loop, 60).cost(protocol="3pc")  # It fills the caches.
    gc.collect()  # What other tests left behind must not be finalised while we count.
    short, middle, long = (work(loop, turns) for turns in (20, 40, 60))
    assert np.all(long - middle <= 1.005 * (middle - short))


@pytest.mark.long
@pytest.mark.parametrize("loop", LOOPS)
def test_a_loop_may_be_longer_than_the_stack_is_deep(loop):
    turns = 2 * sys.getrecursionlimit()
    assert trace_loop(loop, turns).cost().online.rounds >= turns
