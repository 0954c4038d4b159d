"""Run a plan on a loopback cluster."""

import asyncio

import numpy as np

import engine


def plan_for(function, names, arguments, range=(-100, 100)):
    """The first party owns x and the second y. The last one learns the result."""
    inputs = {
        key: engine.Input(
            owner, value.shape, value.dtype, None if value.dtype == np.bool_ else range
        )
        for key, owner, value in zip("xy", names, arguments, strict=False)
    }
    return engine.trace(function, inputs, names[-1])


async def run(parties, plan, arguments, job=None):
    """Each party's result, and each party's profile."""
    inputs = [{"x": arguments[0]}, {"y": arguments[1]}, {}]
    profiles = [engine.Profile() for _ in parties]
    jobs = [
        party.run(plan, own, job, profile=profile)
        for party, own, profile in zip(parties.values(), inputs, profiles, strict=False)
    ]
    return await asyncio.gather(*jobs), profiles
