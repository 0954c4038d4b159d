"""Two parties mask a large matrix once in a job, and anew in the next."""

import asyncio

import numpy as np
import pytest

import engine
from engine.runtime import course
from engine.testing import loopback
from engine.trees import boost

SHAPE = (256, 128)


def powers(a, b, v, shared, changing=False):
    def step(carry, _):
        v, matrix = carry[0], carry[1] if changing else a + b if shared else a
        return (np.clip(np.tile(v @ matrix, 2), -9, 9), -carry[1]), None

    return engine.scan(step, (v + b[0, 0], a), length=5)[0][0]


def plan_of(**options):
    whole = {"dtype": int, "range": (-1, 1)}
    inputs = {name: engine.Input(name, SHAPE, **whole) for name in "ab"}
    inputs["v"] = engine.Input("a", SHAPE[:1], **whole)
    return engine.trace(lambda a, b, v: powers(a, b, v, **options), inputs, "a")


@pytest.mark.long
@pytest.mark.parametrize("protocol", ["2pc-dealer", "2pc"])
@pytest.mark.parametrize("shared", [False, True])
async def test_each_job_masks_once_under_new_keys(protocol, shared, monkeypatch):
    keys, keys_of = [], course.keys_of

    def watched(*args):
        keys.extend((found := keys_of(*args)).values())
        return found

    monkeypatch.setattr(course, "keys_of", watched)
    plan, rng = plan_of(shared=shared), np.random.default_rng(0)
    async with loopback(["a", "b"], protocol=protocol) as parties:
        for _ in range(2):
            a, b = rng.integers(-1, 2, (2, *SHAPE))
            profile, v = engine.Profile(), b[:, 1]
            found, _ = await asyncio.gather(
                parties["a"].run(plan, {"a": a, "v": v}, profile=profile),
                parties["b"].run(plan, {"b": b}),
            )
            np.testing.assert_array_equal(found, powers(a, b, v, shared))
            assert profile.online.bytes == plan.cost(protocol=protocol).online.bytes
            assert profile.online.bytes < (1.5 + shared) * 16 * a.size
    assert len(set(keys)) == len(keys) == 4


def test_a_matrix_that_changes_is_masked_at_each_turn():
    cost = plan_of(shared=False, changing=True).cost(protocol="2pc-dealer")
    assert cost.online.bytes > 5 * 16 * np.prod(SHAPE)


@pytest.mark.long
def test_ten_trees_mask_their_table_once():
    owners = {"a": ("a", (50_000, 10)), "b": ("b", (50_000, 10)), "y": ("a", (50_000,))}
    inputs = {name: engine.Input(*where, np.float32) for name, where in owners.items()}
    plan = engine.trace(lambda a, b, y: boost([a, b], y), inputs, engine.SHARED)
    assert plan.cost(protocol="2pc-dealer").online.bytes < 3.1e9


@pytest.mark.long
async def test_a_matrix_that_follows_from_secrets_is_made_again_in_each_job():
    def products(w, x, v):
        matrix = x @ w
        for _ in range(5):
            v = np.clip(np.tile(v @ matrix, 2), -9, 9)
        return v

    def whole(owner, *shape):
        return engine.Input(owner, shape, dtype=int, range=(-1, 1))

    inputs = {"w": whole(engine.SHARED, 4, 128), "x": whole("a", 256, 4), "v": whole("b", 256)}
    plan, rng = engine.trace(products, inputs, "a"), np.random.default_rng(0)
    share = engine.trace(lambda w: w, {"w": whole("b", 4, 128)}, engine.SHARED)
    async with loopback(["a", "b"], protocol="2pc-dealer") as parties:
        a, b, w = parties["a"], parties["b"], rng.integers(-1, 2, (4, 128))
        held = await asyncio.gather(a.run(share, {}), b.run(share, {"w": w}))
        for _ in range(2):
            x, v = rng.integers(-1, 2, (256, 4)), rng.integers(-1, 2, 256)
            found, _ = await asyncio.gather(
                a.run(plan, {"w": held[0], "x": x}), b.run(plan, {"w": held[1], "v": v})
            )
            np.testing.assert_array_equal(found, products(w, x, v))
