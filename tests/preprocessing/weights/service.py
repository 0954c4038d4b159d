"""Alice's weights are shared, and Bob asks."""

import asyncio
from contextlib import asynccontextmanager

import numpy as np

import engine
from engine import SHARED, Input

ROSTERS = {
    "3pc": ["alice", "bob", "carol"],
    "2pc-dealer": ["alice", "bob"],
    "2pc": ["alice", "bob"],
}


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def plan_of(function, x, w, range=None):
    inputs = {"x": Input("bob", x.shape), "w": Input(SHARED, w.shape, range=range)}
    return engine.trace(function, inputs, "bob")


def layer(x, w):
    return x @ w


class Service:
    def __init__(self, parties):
        self.parties = parties

    async def everywhere(self, call):
        results = await asyncio.gather(*map(call, self.parties.values()))
        return dict(zip(self.parties, results, strict=True))

    async def share(self, w, function=lambda w: w):
        """Each party's Secret, by its name."""
        plan = engine.trace(function, {"w": Input("alice", w.shape)}, SHARED)
        return await self.everywhere(lambda p: p.run(plan, {"w": w} if p.name == "alice" else {}))

    def join(self, party, plan, x, secrets, job=None, **more):
        own = {"x": x} if party.name == "bob" else {}
        return party.run(plan, {"w": secrets[party.name], **own}, job, **more)

    async def ask(self, plan, x, secrets, job=None):
        """Bob's result and his profile."""
        profiles = {name: engine.Profile() for name in self.parties}
        results = await self.everywhere(
            lambda p: self.join(p, plan, x, secrets, job, profile=profiles[p.name])
        )
        return results["bob"], profiles["bob"]

    async def sent(self, plan, x, w, secrets, job=None):
        """The online bytes of a request to `layer`, whose result must be right."""
        result, profile = await self.ask(plan, x, secrets, job)
        assert np.allclose(result, x @ w, atol=1e-3)
        return profile.online.bytes

    async def preprocess(self, plan, runs, secrets=None):
        await self.everywhere(
            lambda p: p.preprocess(plan, runs, secrets=secrets and {"w": secrets[p.name]})
        )


@asynccontextmanager
async def serving(protocol, ring=64, **settings):
    roster = ROSTERS[protocol]
    async with engine.testing.loopback(roster, protocol=protocol, ring=ring, **settings) as parties:
        yield Service(parties)


def cost_of(plan, protocol, secrets):
    return plan.cost(
        parties=list(secrets), secrets={"w": secrets["bob"]}, protocol=protocol, ring=64
    )


def first_and_later(plan, protocol, secrets):
    cost = cost_of(plan, protocol, secrets)
    return cost.online.bytes, cost.later.online.bytes
