"""A party's workers as a workflow sees them, and preprocessing on them.

They make pieces of the material, and the party stores them. So there is one store and one ledger,
as without workers, and no worker needs to share a disk.
"""

import asyncio
from collections import Counter, defaultdict, deque
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager
from functools import partial
from importlib.util import find_spec
from itertools import islice
from typing import Any, Protocol

from engine.api.plan import Plan
from engine.cost.profile import Profile
from engine.errors import ConfigError, needs_extra
from engine.protocols.material import Bill, Kind, Material
from engine.runtime.jobs.job import Job
from engine.runtime.party import Party, session_of
from engine.runtime.running import Progress, preprocess_plan
from engine.workflows.shards import codec

PIECE_BYTES = 128 << 20

Task = dict[str, Any]


class Pool(Protocol):
    party: Party
    count: int
    """How many workers were asked for."""
    width: int
    """How many tasks may run at once."""

    async def carry_out(self, name: str, task: Callable[[str], Awaitable[Task]]) -> dict[str, Any]:
        """A worker's result. All parties call this alike, and `task` is made anew each attempt."""


Workers = Callable[[Party, str, str], AbstractAsyncContextManager[Pool]]
"""Opens a party's pool for a purpose, on which the parties agree in the job of the given name."""


def require_ray() -> None:
    if find_spec("ray") is None:
        raise ConfigError(needs_extra("`shards`", "ray"))


async def preprocess_on(
    pool: Pool,
    plan: Plan,
    runs: int,
    job: str,
    secrets: Mapping[str, Any] | None,
    progress: Progress,
) -> Profile:
    making: deque[asyncio.Task[dict[str, Any]]] = deque()
    maker = partial(_Pieces, pool, making=making)
    try:
        return await preprocess_plan(
            session_of(pool.party), plan, runs, job, secrets, progress, maker, any_marks=True
        )
    finally:
        for task in making:
            task.cancel()
        await asyncio.gather(*making, return_exceptions=True)


def pieces(bill: Bill, least: int) -> Iterator[dict[Kind, int]]:
    """Cut every kind evenly. Both parties cut alike, although their sides differ in size."""
    size = sum(max(kind.nbytes(0, count), kind.nbytes(1, count)) for kind, count in bill.items())
    total = max(least, -(-size // PIECE_BYTES))

    def before(kind: Kind, piece: int) -> int:
        return -(-(bill[kind] // kind.granule) * piece // total) * kind.granule

    for piece in range(total):
        counts = {kind: before(kind, piece + 1) - before(kind, piece) for kind in sorted(bill)}
        if any(counts.values()):
            yield {kind: count for kind, count in counts.items() if count}


class _Pieces:
    """A `Source` that keeps every worker busy, and yields their pieces in order."""

    def __init__(
        self, pool: Pool, job: Job, bill: Bill, making: deque[asyncio.Task[dict[str, Any]]]
    ) -> None:
        self.traffic: Counter[Kind] = Counter()
        self.rounds = 0
        self._pool, self._job, self._making = pool, job, making
        self._waiting = enumerate(pieces(bill, pool.count), 1)
        self._made: defaultdict[Kind, deque[Material]] = defaultdict(deque)

    async def fetch(self, kind: Kind) -> Material:
        while not self._made[kind]:
            self._keep_busy()
            piece = await self._job.race(self._making[0])
            self._making.popleft()
            self._keep_busy()
            self.traffic.update(piece["traffic"])
            self.rounds += piece["rounds"]
            made = await asyncio.to_thread(codec.unpack_material, piece["material"], self._job.me)
            for other, material in made.items():
                self._made[other].append(material)
        return self._made[kind].popleft()

    def _keep_busy(self) -> None:
        for number, bill in islice(self._waiting, self._pool.width - len(self._making)):
            self._making.append(asyncio.create_task(self._make(number, bill)))

    async def _make(self, number: int, bill: Bill) -> dict[str, Any]:
        async def task(_job: str) -> Task:
            return {"bill": bill}

        name = f"piece {number} of {self._job.name}"
        async with session_of(self._pool.party).audit.recording(name, "piece") as line:
            line["plan"] = self._job.line.get("plan")
            return await self._pool.carry_out(name, task)
