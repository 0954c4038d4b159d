"""Which variant of its schedule a run follows, by what its parties remember and have in store."""

from collections.abc import Mapping
from contextlib import AsyncExitStack, closing
from functools import partial
from itertools import islice
from typing import Any

from engine.compiler.schedule import Schedule
from engine.compiler.variants import variant_of
from engine.graph.program import Program
from engine.preprocessing.store.reserve import reserve
from engine.preprocessing.supply import Source
from engine.protocols.randomness import Stream
from engine.runtime.jobs.job import Job
from engine.runtime.jobs.terms import Terms
from engine.runtime.kept import Mask, Recall
from engine.runtime.masks import StoredMasks, keys_of, own_masks
from engine.runtime.offline import Maker
from engine.runtime.session import Session
from engine.runtime.steps import Register


class Course:
    """Its methods are called in their order."""

    def __init__(
        self,
        session: Session,
        job: Job,
        program: Program,
        schedule: Schedule,
        given: Mapping[int, Any],
        maker: Maker | None,
    ) -> None:
        self._session, self._job, self._maker = session, job, maker
        self._program, self._schedule, self._given = program, schedule, given
        self._weights = None if maker else schedule.weights  # A worker has only one job.
        groups = self._weights.groups if self._weights else ()
        self._recall = Recall(
            session.kept.shelves((program.digest, schedule.digest), groups, given)
        )
        self._masks: dict[int, Mask] = {}
        self._recalled: frozenset[int] = frozenset()
        self._keeping: Mapping[int, int] = {}

    async def agree(self, terms: Terms, recognisable: bool) -> None:
        offer = self._recall.offer() or None
        offers = await self._job.agree(terms, offer, recognisable=recognisable)
        if offer:
            await self._recall.agree(self._job, self._session.name, offers)

    async def choose(self, stack: AsyncExitStack) -> tuple[Schedule, Source | None]:
        """The schedule, and its material for as long as the stack is open."""
        job, schedule, offline = self._job, self._schedule, self._session.offline
        source: Source | None = None
        keys, common = None, self._recall.common
        if weights := self._weights:
            if offline.store and schedule.bill:
                stored = await StoredMasks.of(job, self._program, schedule, self._given)
                wishes = stored.wishes(job, common)
                reserved = await reserve(offline.store, job.offline_channel, schedule.bill, wishes)
                source = stack.enter_context(closing(reserved))
                self._masks = stored.granted(reserved.families)
            else:
                self._masks = own_masks(weights, common)
            self._recalled = frozenset(
                group for group, memory in common.items() if memory.mask == self._masks.get(group)
            )
            choice = frozenset(self._masks), self._recalled
            deriving = partial(variant_of, schedule, *choice)
            schedule, self._keeping = weights.variants.get(choice) or await job.in_thread(deriving)
            keys = keys_of(weights, self._masks)
            job.streams.kept = {number: Stream(key) for number, key in keys.items()}
        if schedule.bill and source is None:
            opening = offline.source(job, schedule.bill, self._maker, keys)
            source = await stack.enter_async_context(opening)
        return schedule, source

    def recalled(self) -> list[Register]:
        """The main block's arguments after the inputs."""
        common = self._recall.common
        return [x for group in sorted(self._recalled) for x in common[group].registers]

    def keep(self, results: list[Register]) -> list[Register]:
        """Those of the main block's results that are outputs."""
        outputs = len(self._schedule.main.results)
        rest = iter(results[outputs:])
        for group, count in self._keeping.items():
            registers = list(islice(rest, count))
            # Without Secrets, the next job's values differ, and must never meet these masks.
            if self._weights and self._weights.groups[group].secrets:
                self._recall.remember(group, self._masks.get(group), registers)
        return results[:outputs]
