"""A store serves as many requests as it was filled for, whatever their Secrets."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import engine
from engine.net.link import Link
from engine.preprocessing.store.summary import summary
from engine.protocols.material import KEPT
from tests.preprocessing.weights.service import first_and_later, layer, normal, plan_of, serving

X, W = normal(1, 6), normal(6, 5)
PLAN = plan_of(layer, X, W)


@pytest.mark.parametrize("with_secrets", [False, True])
@pytest.mark.parametrize("protocol", ["2pc-dealer", pytest.param("2pc", marks=pytest.mark.long)])
async def test_later_requests_stay_cheap_across_a_refill(protocol, with_secrets, tmp_path):
    async with serving(protocol, store=tmp_path) as service:
        secrets = await service.share(W)
        first, later = first_and_later(PLAN, protocol, secrets)
        for expected in [first, later], [later, later]:
            await service.preprocess(PLAN, 2, secrets if with_secrets else None)
            assert [await service.sent(PLAN, X, W, secrets) for _ in expected] == expected
        with pytest.raises(engine.PreprocessingError, match="short of material"):
            await service.ask(PLAN, X, secrets)


async def test_a_store_with_version_1_keys_still_serves(tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "samples/version-1.kept.stores", tmp_path / "copy")
    async with serving("2pc-dealer", store=tmp_path / "copy", checks=False) as service:
        secrets = await service.share(W)
        assert await service.sent(PLAN, X, W, secrets) > await service.sent(PLAN, X, W, secrets)


SOURCES = {
    "bare": lambda w, v: w,
    "verdict": lambda w, v: w * v,
    "fault": lambda w, v: w / v,
    "nan": lambda w, v: np.where(v > 100, np.nan, w),
    "verdict and fault": lambda w, v: w * v / v,
}


@pytest.mark.long
@pytest.mark.parametrize("range", [None, (-50, 50)])
@pytest.mark.parametrize("source", SOURCES)
async def test_a_fill_without_secrets_serves_any_that_come(source, range, tmp_path):
    v, make = np.full(W.shape, 2.0), SOURCES[source]
    inputs = {"w": engine.Input("alice", W.shape), "v": engine.Input("bob", W.shape)}
    making, given = engine.trace(make, inputs, engine.SHARED), {"alice": {"w": W}, "bob": {"v": v}}
    async with serving("2pc-dealer") as service:
        secrets = await service.everywhere(lambda p: p.run(making, given[p.name]))
    plan = plan_of(layer, X, W, range)
    async with serving("2pc-dealer", store=tmp_path) as service:
        await service.preprocess(plan, 3)
        first, *later = [await service.sent(plan, X, make(W, v), secrets) for _ in "abc"]
    assert first > later[0] == later[1] == first_and_later(plan, "2pc-dealer", secrets)[1]


async def test_the_triples_of_a_mask_that_has_ended_are_dropped(tmp_path):
    def kept_triples():
        held = (summary(tmp_path / name) for name in service.parties)
        return [sum(n for kind, n in each.items.items() if kind.name == KEPT) for each in held]

    async with serving("2pc-dealer", store=tmp_path) as service:
        await service.preprocess(PLAN, 5)
        assert kept_triples() == [5, 5]
        for _ in range(3):
            await service.sent(PLAN, X, W, await service.share(W))
        assert kept_triples() == [0, 0]
        assert list(summary(tmp_path / "bob").runs.values()) == [2]


async def test_a_refused_fill_says_nothing_that_follows_from_the_plan(tmp_path, monkeypatch):
    """Two clusters hold the same plan. What they both say could confirm a guess at it."""
    post, said = Link.post, []

    def posting(link, message):
        if message.get("type") == "join":
            said[-1].update(message["facts"] or ())
        post(link, message)

    for cluster in "one", "two":
        async with serving("2pc-dealer", store=tmp_path / cluster) as service:
            await service.preprocess(PLAN, 1)
            said.append(set())
            with monkeypatch.context() as patch, pytest.raises(engine.MismatchError):
                patch.setattr(Link, "post", posting)
                await service.everywhere(lambda p: p.preprocess(PLAN, len(p.name)))
    assert said[0] and said[0].isdisjoint(said[1])
