"""A service that streams: what its client gets, and what the others can tell."""

import asyncio
from contextlib import asynccontextmanager

import pytest

import engine
from engine import SHARED
from engine.testing import loopback
from engine.workflows import Generation
from tests.models.language.small import END, PROMPTS, ending_early, expected, pair

pytestmark = pytest.mark.long
STEPS = 5


@asynccontextmanager
async def serving(kind, protocol="3pc", weights=None, settings=None, **options):
    """Gives a function that makes one request, and returns each party's tokens and profile."""
    model = pair(kind)[1]
    service = Generation(model, "bob", 6, STEPS, **options)
    share = engine.trace(lambda w: w, {"w": model.weight_inputs("alice")}, SHARED)
    names = ["alice", "bob", "carol"][: 3 if protocol == "3pc" else 2]
    async with loopback(names, protocol=protocol, **settings or {}) as parties:
        given = {"alice": {"w": weights or model.weights}}
        held = await asyncio.gather(*(parties[n].run(share, given.get(n)) for n in names))

        async def take_part(name, secrets, ids, most):
            tokens, profile = [], engine.Profile()
            own = ids if name == "bob" else None
            async for token in service.stream(parties[name], secrets, own, profile=profile):
                tokens.append(token)
                if len(tokens) == most:
                    request.left.set()
                    break
            return tokens, profile

        async def request(ids, most=None):
            parts = (take_part(*each, ids, most) for each in zip(names, held, strict=True))
            return await asyncio.gather(*parts, return_exceptions=True)

        request.left = asyncio.Event()
        yield request


def before_the_end(kind, ids):
    new = [*expected(pair(kind)[0], ids[None], STEPS)[0, len(ids) :], END]
    return new[: new.index(END)]


@pytest.mark.parametrize(
    ("kind", "protocol"),
    [("gpt2", "3pc"), ("llama", "2pc-dealer"), ("gpt2", "2pc")],
)
async def test_the_client_alone_gets_tokens_and_all_texts_cost_the_same(kind, protocol):
    async with serving(kind, protocol) as request:
        costs = []
        for ids in PROMPTS[0], ending_early(kind), PROMPTS[1]:
            (none, profile), (tokens, _), *_ = await request(ids)
            assert (none, tokens) == ([], before_the_end(kind, ids))
            costs.append((profile.online.bytes, profile.online.rounds))
    assert costs[1] == costs[2] < costs[0]  # The first request also checks the weights.


async def test_a_client_that_leaves_its_loop_and_its_connection_still_takes_every_step():
    async with serving("gpt2") as request:
        await request(PROMPTS[0])
        (_, whole), *_ = await request(PROMPTS[0])
        leaving = asyncio.ensure_future(request(PROMPTS[0], most=1))
        await request.left.wait()
    (_, left), (tokens, _), _ = await leaving
    assert (len(tokens), left.online.rounds) == (1, whole.online.rounds)


async def test_with_stop_openly_all_stop_at_the_end():
    async with serving("gpt2", stop_openly=True) as request:
        (_, whole), *_ = await request(PROMPTS[0])
        (_, short), (tokens, _), _ = await request(ids := ending_early("gpt2"))
    assert tokens == before_the_end("gpt2", ids)
    assert short.online.rounds < 0.7 * whole.online.rounds


@pytest.mark.parametrize("openly", [False, True])
async def test_only_the_client_learns_of_a_fault(openly):
    weights, name = pair("gpt2")[1].weights, "layers.0.attention.input.bias"
    large = weights | {name: weights[name] + 5000}
    async with serving("gpt2", weights=large, settings={"ring": 64}, stop_openly=openly) as request:
        alice, bob, carol = await request(PROMPTS[0])
    assert isinstance(bob, engine.RangeError)
    assert alice[0] == carol[0] == []


async def test_a_prompt_that_is_too_long_is_refused_and_the_service_goes_on():
    async with serving("gpt2") as request:
        alice, bob, _ = await request([1] * 7)
        assert isinstance(alice, engine.PeerError) and "up to 6 tokens" in str(bob)
        assert (await request(PROMPTS[0]))[1][0] == before_the_end("gpt2", PROMPTS[0])
