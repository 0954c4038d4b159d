"""Run plans for the compiler's tests."""

import asyncio

import engine
from engine.compiler import compile
from engine.compiler.compile import program_of
from engine.compiler.schedule import Call
from engine.config.settings import Settings
from engine.runtime.roster import target_of

NAMES = ["alice", "bob", "carol"]
FAST = {"ring": 64, "checks": False}


def schedule_of(plan, names=NAMES, **settings):
    return compile.schedule_of(
        plan, target_of(Settings.resolve(settings, len(names)), names, compile.program_of(plan))
    )


def calls_of(plan, **settings):
    """The names of the steps that send something."""
    steps = schedule_of(plan, **settings).steps
    return [step.name for step, _ in steps if isinstance(step, Call) and step.rounds]


def inner_bytes(profile):
    return sum(
        row.online.bytes
        for name, row in profile.scopes.items()
        if name not in ("inputs", "outputs")
    )


async def run_all(parties, plan, arguments, **options):
    """Each party's result or error, given everyone's arguments by name."""
    owners = {slot.name: slot.spec.owner for slot in program_of(plan).inputs}

    def own(me):
        mine = {n: v for n, v in arguments.items() if owners[n] in (me, engine.PUBLIC)}
        return mine | {n: v[me] for n, v in arguments.items() if owners[n] == engine.SHARED}

    runs = [party.run(plan, own(me), **options) for me, party in parties.items()]
    return dict(zip(parties, await asyncio.gather(*runs, return_exceptions=True), strict=True))


def run(plan, arguments, names=NAMES, **settings):
    """Alice's result."""

    async def main():
        async with engine.testing.loopback(names, **settings) as parties:
            return (await run_all(parties, plan, arguments))["alice"]

    outcome = asyncio.run(main())
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
