"""Plans for alice, bob and carol, and ways to run them."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import engine
from engine import Input

ROOT = Path(__file__).parents[2]
NAMES = ["alice", "bob", "carol"]
X, Y = np.array([1.5, -2.0, 3.0]), np.array([4.0, 0.5, -1.0])
GIVEN = {"alice": {"x": X}, "bob": {"y": Y}}


def plan_of(fn, outputs="carol", shape=3):
    return engine.trace(fn, {"x": Input("alice", shape), "y": Input("bob", shape)}, outputs)


def chain(length):
    """A plan of many rounds."""
    return plan_of(
        lambda x, y: engine.scan(lambda c, _: (np.minimum(c, y), None), x, None, length)[0]
    )


PRODUCT = plan_of(lambda x, y: x * y)
ENDLESS = chain(1_000_000)


def start(parties, name, plan=PRODUCT, job=None, **options):
    return asyncio.create_task(parties[name].run(plan, GIVEN.get(name), job, **options))


def outcomes(*runs):
    return asyncio.gather(*runs, return_exceptions=True)


async def run_all(parties, plan=PRODUCT, given=GIVEN, job=None, **options):
    """Each party's result or error. The options are carol's."""
    return await outcomes(
        *(parties[n].run(plan, given.get(n), job, **options if n == "carol" else {}) for n in NAMES)
    )


async def assert_working(parties, job=None):
    alice, bob, carol = await run_all(parties, job=job)
    assert alice is None and bob is None
    np.testing.assert_allclose(carol, X * Y, atol=1e-4)


def assert_blamed(errors, peer, text=""):
    for error in errors:
        assert isinstance(error, engine.PeerError), repr(error)
        assert error.peer == peer and text in str(error), repr(error)


async def under_way(parties, job):
    """Three tasks in the middle of a job that will not end by itself."""
    moving = asyncio.Event()
    tasks = [start(parties, n, ENDLESS, job, progress=lambda _: moving.set()) for n in NAMES]
    await moving.wait()
    return tasks


def python(*arguments, cwd):
    """Run a fresh interpreter, in which any warning is an error."""
    return subprocess.run(
        [sys.executable, "-W", "error", *arguments],
        cwd=cwd,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
        timeout=60,
    )
