"""A lasting mask is private and uniform, and it never hides two values."""

import asyncio
import shutil
from collections import defaultdict
from contextlib import suppress

import numpy as np
import pytest

import engine
from engine.protocols.primitive import Context
from engine.ring.planes import slice_bits
from engine.runtime.execution import Execution
from engine.runtime.jobs.job import Job
from engine.runtime.party import session_of
from engine.runtime.secret import part_of
from tests.preprocessing.weights.service import layer, normal, plan_of, serving
from tests.protocols.distinguishers import THRESHOLD, relation_score
from tests.runtime.untaped import untape

PROTOCOLS = ["2pc-dealer", pytest.param("2pc", marks=pytest.mark.long)]
X, W, OTHER = normal(1, 6), normal(6, 5), normal(6, 5, seed=1)


def stacked(x, w):
    return engine.scan(lambda h, each: (h @ each / 4, None), x, w)[0]


def rounded(x, w):
    """Its weights have other shares in every run."""
    return x @ (w * 0.3 * 0.7 * 0.9)


class Tap:
    """What the parties send, and the masks beneath it."""

    def __init__(self, monkeypatch):
        self.sent = defaultdict(list)
        """By the party and the name of the step."""
        self.hidden = defaultdict(set)
        """For each row of each lasting mask, all that was sent under it."""
        post, draw, drawn = Execution.post, Context.kept, {}

        def drawing(ctx, *arguments):
            drawn[ctx.me] = draw(ctx, *arguments)
            return drawn[ctx.me]

        async def posting(execution, step, exchange):
            me = execution.job.me
            for _, value in exchange.send:
                self.sent[me, step.name].append(value)
                if step.name == "mask weights":
                    first = drawn[me].reshape(-1)[:4]
                    self.hidden[first.pack().tobytes()].add(value.pack().tobytes())
            await post(execution, step, exchange)

        untape(monkeypatch)
        monkeypatch.setattr(Context, "kept", drawing)
        monkeypatch.setattr(Execution, "post", posting)

    def masks(self):
        """How many there have been."""
        assert all(len(values) == 1 for values in self.hidden.values())
        return len(self.hidden)


@pytest.fixture
def tap(monkeypatch):
    return Tap(monkeypatch)


def bits_of(arrays):
    return np.concatenate([slice_bits(x.reshape(-1)).data for x in arrays])


async def scores(tap, protocol):
    """Half of the weights, and half of each request, have one value and half another.

    Each party's view is its share of the weights, and the masked operands of three requests.
    """
    count = 4096
    halves = np.repeat([0.25, -3.0], count // 2).reshape(count, 1, 1)
    inputs = {
        "x": engine.Input(engine.SHARED, halves.shape),
        "w": engine.Input(engine.SHARED, halves.shape),
    }
    plan = engine.trace(lambda x, w: x @ w, inputs, engine.SHARED)
    async with serving(protocol, checks=False) as service:
        weights, requests = await service.share(halves), []
        for n in range(3):
            requests.append(x := await service.share(halves**n))
            await service.everywhere(lambda p: p.run(plan, {"x": x[p.name], "w": weights[p.name]}))
    found = []
    for me, name in enumerate(service.parties):
        own = [part_of(each[name]).shares["value"].only for each in (weights, *requests)]
        received = tap.sent[1 - me, "mask weights"] + tap.sent[1 - me, "mask factor"]
        assert len(received) == 4
        sums = [a + b for a, b in zip(own, received, strict=True)]
        found.append(relation_score(bits_of(own + received + sums)))
    return found


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_a_view_of_several_requests_shows_neither_weights_nor_requests(tap, protocol):
    assert max(await scores(tap, protocol)) < THRESHOLD


@pytest.mark.parametrize("flaw", ["no mask", "a narrow mask", "one fresh mask for all requests"])
async def test_that_test_sees_a_flawed_mask(monkeypatch, flaw):
    draw, take, firsts = Context.kept, Context.take, {}
    if flaw == "no mask":
        monkeypatch.setattr(Context, "kept", lambda ctx, number, layout: layout.zeros())
    elif flaw == "a narrow mask":
        monkeypatch.setattr(Context, "kept", lambda *given: draw(*given) << 17)
    else:
        monkeypatch.setattr(
            Context,
            "take",
            lambda ctx, *given: firsts.setdefault((ctx.me, given), take(ctx, *given)),
        )
    assert min(await scores(Tap(monkeypatch), "2pc-dealer")) > THRESHOLD


async def test_masks_do_not_follow_from_the_keys_that_the_parties_share(tap, monkeypatch):
    derive = Job._derive_keys

    def fixing(job):
        derive(job)
        job.streams = type(job.streams)(bytes(32), {1 - job.me: bytes(32)}, bytes(32))

    monkeypatch.setattr(Job, "_derive_keys", fixing)
    async with serving("2pc-dealer") as service:
        secrets = await service.share(W)
    for _ in range(2):
        async with serving("2pc-dealer") as service:
            await service.sent(plan_of(layer, X, W), X, W, secrets)
    assert tap.masks() == 2


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_each_value_has_a_mask_of_its_own(tap, protocol):
    w = normal(2, 6, 6)
    each = 4 + 2 * 2  # Where the factor is shared, as in the loop, both parties have a mask.
    plan = plan_of(
        lambda x, w: [x @ w[0], x @ w[1], x @ w[0].T, rounded(x, w[1]), stacked(x, w)], X, w
    )
    async with serving(protocol) as service:
        one, two = await service.share(w), await service.share(-w)
        await asyncio.gather(*(service.ask(plan, X, one, job) for job in "ab"))
        assert tap.masks() == 2 * each
        for secrets in two, one, two:
            await service.ask(plan, X, secrets)
        assert tap.masks() == 3 * each
        session_of(service.parties["bob"]).kept.clear()
        await service.ask(plan, X, one)
        assert tap.masks() == 4 * each


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_a_stored_mask_serves_one_secret_on_any_connection(tap, protocol, tmp_path):
    plan = plan_of(layer, X, W)
    async with serving(protocol, store=tmp_path) as service:
        await service.preprocess(plan, 6)
        secrets, others = await service.share(W), await service.share(OTHER)
        first, later = [await service.sent(plan, X, W, secrets) for _ in range(2)]
        assert later < first
    async with serving(protocol, store=tmp_path) as service:
        assert [await service.sent(plan, X, W, secrets) for _ in range(2)] == [first, later]
        await service.sent(plan, X, OTHER, others)
        await service.sent(plan, X, W, secrets)
        assert tap.masks() == 1
        await service.preprocess(plan, 2, others)
        assert [await service.sent(plan, X, OTHER, others) for _ in range(2)] == [first, later]
        assert tap.masks() == 2


async def test_a_stored_mask_hides_rounded_weights_in_one_run_alone(tap, tmp_path):
    plan = plan_of(rounded, X, W)

    async def ask(job=None):
        result, _ = await service.ask(plan, X, secrets, job)
        assert np.allclose(result, rounded(X, W), atol=1e-3)

    async with serving("2pc-dealer", store=tmp_path) as service:
        secrets = await service.share(W)
        await service.preprocess(plan, 3)
        await ask()
        await ask()
    async with serving("2pc-dealer", store=tmp_path) as service:
        await ask()
        assert tap.masks() == 1
        await service.preprocess(plan, 3)
        await asyncio.gather(*map(ask, "abc"))
    assert tap.masks() == 2


async def test_concurrent_first_requests_cannot_share_a_stored_mask(tap, tmp_path):
    plan, values = plan_of(layer, X, W), [W * n for n in range(4)]
    async with serving("2pc-dealer", store=tmp_path) as service:
        await service.preprocess(plan, 4)
        cases = [(w, await service.share(w), f"job {n}") for n, w in enumerate(values)]
        await asyncio.gather(*(service.sent(plan, X, *case) for case in cases))
    assert tap.masks() <= 1


@pytest.mark.parametrize("mishap", ["restored", "keys restored", "keys lost", "keys damaged"])
@pytest.mark.parametrize("name", ["alice", "bob"])
async def test_one_store_that_forgets_its_binding_frees_no_mask(tap, tmp_path, name, mishap):
    plan, stores, backup = plan_of(layer, X, W), tmp_path / "stores", tmp_path / "backup"
    async with serving("2pc-dealer", store=stores) as service:
        await service.preprocess(plan, 3)
        secrets, others = await service.share(W), await service.share(OTHER)
    shutil.copytree(stores / name, backup)
    async with serving("2pc-dealer", store=stores) as service:
        await service.sent(plan, X, W, secrets)
    keys = stores / name / "masks.keys"
    if mishap == "restored":
        shutil.rmtree(stores / name)
        shutil.copytree(backup, stores / name)
    elif mishap == "keys restored":
        shutil.copy(backup / keys.name, keys)
    elif mishap == "keys lost":
        keys.unlink()
    else:
        keys.write_bytes(keys.read_bytes()[:-9])
    async with serving("2pc-dealer", store=stores) as service:
        await service.sent(plan, X, OTHER, others)
        await service.sent(plan, X, W, secrets)
    assert tap.masks() == 1


@pytest.mark.long
@pytest.mark.parametrize("name", ["alice", "bob"])
async def test_a_cancelled_request_frees_no_stored_mask(tap, tmp_path, name):
    plan = plan_of(layer, X, W)
    async with serving("2pc-dealer", store=tmp_path) as service:
        for turns in range(100):
            secrets, others = await service.share(W), await service.share(OTHER)
            await service.preprocess(plan, 2, secrets)
            tasks = {
                p.name: asyncio.create_task(service.join(p, plan, X, secrets, f"cut {turns}"))
                for p in service.parties.values()
            }
            for _ in range(int(1.3**turns) + turns):
                await asyncio.sleep(0)
            was_running = tasks[name].cancel()
            for task in tasks.values():
                with suppress(asyncio.CancelledError, engine.PeerError):
                    await task
            await service.sent(plan, X, OTHER, others, f"other {turns}")
            if not was_running:
                break
    assert tap.masks() > 1
