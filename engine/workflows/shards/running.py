"""Running shards: each on a worker or at the party itself, and then the combining plan."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from hashlib import sha256
from itertools import accumulate
from typing import Any

import numpy as np

from engine.api.plan import Plan
from engine.compiler.compile import program_of, schedule_of
from engine.cost.profile import Profile, from_dict
from engine.graph.inputs import PUBLIC, SHARED
from engine.graph.nests import flatten
from engine.protocols.material import Bill
from engine.runtime.party import session_of
from engine.runtime.roster import TargetFor
from engine.runtime.running import draw
from engine.runtime.session import Session
from engine.workflows.foresight import Runs
from engine.workflows.shards import codec
from engine.workflows.shards.whole import joint_warnings
from engine.workflows.workers import Pool, Task
from engine.workflows.workflow import Context, Inputs, PlanText, Section, Workflow


class ShardedRun(Workflow):
    steps = "shards"

    def __init__(
        self, rows: Mapping[str, Sequence[int]], plans: Sequence[Plan], combining: Plan
    ) -> None:
        self.rows = rows
        """For each input that is split, how many rows each shard has."""
        self.plans = plans
        """One for each shard. Shards of the same size have the same object."""
        self.uses, self.once, self.opening = Counter(plans), {"combine": combining}, combining
        self.combining = combining

    @property
    def digest(self) -> str:
        digests = (plan.digest for plan in [*self.plans, self.combining])
        return sha256(" ".join(["shards", *self.rows, *digests]).encode()).hexdigest()

    def foresee(self, target_for: TargetFor, secrets: Mapping[int, Any]) -> list[Runs]:
        uses = {plan: Runs(plan, secrets, times) for plan, times in self.uses.items()}
        partials = (port for plan in self.plans for port in uses[plan].outputs(target_for))
        return [*uses.values(), Runs(self.combining, dict(enumerate(partials)))]

    def cut(self, inputs: Inputs, me: str) -> list[dict[int, Any]]:
        """For each shard, what `me` brings to it, by position."""
        program = program_of(self.plan)
        own = program.gather(inputs, lambda slot: slot.spec.owner in (me, PUBLIC, SHARED))
        shards = [dict(own) for _ in self.plans]
        for at, value in own.items():
            name, spec = program.inputs[at]
            if rows := self.rows.get(name):
                whole = replace(spec, shape=(sum(rows), *spec.shape[1:])).checked(value, name)
                parts = np.split(whole, [*accumulate(rows[:-1])])
                for shard, part in zip(shards, parts, strict=True):
                    shard[at] = part
        return shards

    async def perform(self, context: Context, inputs: Inputs) -> Any:
        session = session_of(context.party)
        with session.jobs.or_withdraw(context.job):
            shards = await asyncio.to_thread(self.cut, inputs, session.name)
        store = "without" if session.offline.store is None else "from"
        purpose = f"to run the sharded plan {self.digest} {store} a store"
        if context.workers:
            async with context.workers(context.party, purpose, context.job) as pool:
                partials = await self._on_workers(context, pool, shards)
        else:
            await session.announce(f"{purpose} or workers", None, context.job)
            partials = []
            for shard, (plan, own) in enumerate(zip(self.plans, shards, strict=True)):
                given = program_of(plan).argument_structure.build(_listed(plan, own))
                result, _ = await context.run(plan, given, self._job(context, shard))
                partials.append(flatten(result)[0])
                context.progress(len(partials) / len(shards), "Shards")
        return await context.result(
            self.combining, {"shards": partials}, f"{context.prefix}combine"
        )

    def describe(self, text: PlanText, public: Inputs) -> Iterator[Section]:
        sizes = [
            (name, ", ".join(f"{n} of {size:,} rows" for size, n in Counter(rows).items()))
            for name, rows in self.rows.items()
        ]
        yield Section(f"The sizes of the {len(self.plans)} shards are public", sizes)
        common = {n: ... if n in self.rows and x is not None else x for n, x in public.items()}
        for plan, times in self.uses.items():
            yield Section(f"The plan of {times} of the shards", text(plan, given=common))
        # To that plan the shards' results are inputs. What counts is what they were made from.
        warnings = joint_warnings(self.rows, self.plans, self.combining, public)
        last = text(self.combining, given={}, warn=False)
        yield Section("The plan that combines them", "\n".join([*warnings, last]))

    def _job(self, context: Context, shard: int) -> str:
        return f"{context.prefix}shard {shard + 1} of {len(self.plans)}"

    async def _on_workers(
        self, context: Context, pool: Pool, shards: Sequence[Mapping[int, Any]]
    ) -> list[list[Any]]:
        session, count = session_of(context.party), len(shards)
        files = {plan: await asyncio.to_thread(codec.pack_plan, plan) for plan in self.uses}
        # With neither a store nor a dealer, the workers make what they need as they go.
        draws = session.offline.store is not None or session.settings.traits.has_dealer
        partials: dict[int, list[Any]] = {}

        async def task(shard: int, job: str) -> Task:
            plan, own, material = self.plans[shard], shards[shard], None
            if draws and (bill := await asyncio.to_thread(_bill, session, plan, own)):
                drawn, _, cost = await draw(session, bill, f"{job}: material")
                material = await asyncio.to_thread(codec.pack_material, drawn)
                context.book(Profile(offline=cost))
            return {"plan": files[plan], "inputs": _listed(plan, own), "material": material}

        # Every party starts its shards in this order, so the first unfinished one has workers.
        waiting = iter(range(count))

        async def lane() -> None:
            for shard in waiting:
                name = self._job(context, shard)
                async with session.audit.recording(name, "shard") as line:
                    line |= session.audit.about(program_of(self.plans[shard]))
                    result = await pool.carry_out(name, partial(task, shard))
                partials[shard] = result["secrets"]
                context.book(from_dict(result["profile"]))
                context.progress(len(partials) / count, "Shards")

        lanes = [asyncio.create_task(lane()) for _ in range(pool.width)]
        try:
            await asyncio.gather(*lanes)
        finally:
            for running in lanes:
                running.cancel()
            await asyncio.gather(*lanes, return_exceptions=True)
        return [partials[shard] for shard in range(count)]


def _listed(plan: Plan, own: Mapping[int, Any]) -> list[Any]:
    return [own.get(at) for at in range(len(program_of(plan).inputs))]


def _bill(session: Session, plan: Plan, own: Mapping[int, Any]) -> Bill:
    """As the worker will find it: a Secret that may exceed its declared range is checked."""
    return schedule_of(plan, Runs(plan, own).variant(session.target_for)).bill
