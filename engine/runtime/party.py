"""A party: one organisation's end of the mesh, on which it runs any number of jobs."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import count
from math import prod
from time import perf_counter
from typing import Any

import numpy as np

from engine.compiler.compile import Compilable, Target
from engine.config.cluster import Cluster
from engine.config.settings import Settings
from engine.errors import InputError, PeerError
from engine.graph.inputs import PUBLIC, SHARED, Input
from engine.graph.ir import TensorType
from engine.graph.program import Program, Receivers, receivers_of, trace_program
from engine.net.address import Address
from engine.net.identity import Identity
from engine.net.link import Link
from engine.net.mesh import open_mesh
from engine.release import RELEASE
from engine.runtime.board import Board
from engine.runtime.executor import Execution
from engine.runtime.job import Job, Message
from engine.runtime.pending import Pending
from engine.runtime.ports import describe, give_outputs, take_inputs
from engine.runtime.profile import Profile, account
from engine.runtime.roster import target_of
from engine.runtime.secret import Secret

_log = logging.getLogger("engine.job")
_MAX_NAME = 256
_LARGE = 1 << 17
"""Elements, beyond which encoding and decoding go to a thread."""
_REMINDER_SECONDS = 2.0


@dataclass(frozen=True)
class Request:
    """A job that a peer has started. Join it with `party.run(..., job=request.name)`."""

    name: str
    peer: str
    _board: Board = field(repr=False)

    def decline(self) -> None:
        """End the job at every party."""
        self._board.decline(self.name)


class Party:
    """Made by `connect` or `testing.loopback`."""

    def __init__(
        self, name: str, settings: Settings, target: Target, links: Mapping[str, Link]
    ) -> None:
        self.name = name
        self._settings = settings
        self._links = links
        self._target = target
        self._board = Board(name, links)
        self._numbers = count(1)

    def __repr__(self) -> str:
        return f"<Party {self.name} of {', '.join(self._target.parties)}>"

    def run(
        self,
        plan: Compilable,
        inputs: Mapping[str, Any] | None = None,
        job: str | None = None,
        *,
        profile: Profile | None = None,
        progress: Callable[[float], None] | None = None,
    ) -> Coroutine[Any, Any, Any]:
        """Run our part of a plan, on our own inputs and the public and shared ones.

        Every party calls this with the same plan and `job`. Without a name, a run takes the next
        number when it is called. The result has None wherever another party receives it.
        `progress` is called now and then with the fraction done.
        """
        inputs = {} if inputs is None else inputs
        topic = plan._program.digest if isinstance(plan, Compilable) else ""
        return self._start(job, topic, lambda: (plan, inputs), profile, progress)

    def reveal(
        self, secret: Secret, to: str | Iterable[str], job: str | None = None
    ) -> Coroutine[Any, Any, Any]:
        """Open a Secret to some parties; the others get None. All parties call this alike."""

        def prepare() -> tuple[Compilable, Mapping[str, Any]]:
            if not isinstance(secret, Secret):
                raise InputError(f"reveal takes a Secret, not a {type(secret).__name__}.")
            plan = _revealing(secret._part.type, "nan" in secret.marks, receivers_of(to))
            return plan, {"secret": secret}

        return self._start(job, "reveal", prepare)

    async def requests(self, plan: Compilable) -> AsyncIterator[Request]:
        """Each job on this plan that a peer starts and we have not joined.

        It ends when a peer closes its connection in order, and raises PeerError if one is lost.
        """
        while found := await self._board.next_request(_program_of(plan).digest):
            yield Request(*found, self._board)

    def _start(
        self,
        name: str | None,
        topic: str,
        prepare: Callable[[], tuple[Compilable, Mapping[str, Any]]],
        profile: Profile | None = None,
        progress: Callable[[float], None] | None = None,
    ) -> Coroutine[Any, Any, Any]:
        if name is None:
            name = f"#{next(self._numbers)}"
        elif not isinstance(name, str) or not 0 < len(name) <= _MAX_NAME or not name.isprintable():
            raise InputError(f"A job's name is printable text of 1 to {_MAX_NAME} characters.")
        run = self._run(name, topic, prepare, profile, progress)
        return Pending(run, abandoned=partial(self._board.refuse, name, "cancelled", topic))

    async def _run(
        self,
        name: str,
        topic: str,
        prepare: Callable[[], tuple[Compilable, Mapping[str, Any]]],
        profile: Profile | None,
        progress: Callable[[float], None] | None,
    ) -> Any:
        with self._board.attempt(name, topic) as job:
            if not isinstance(profile, Profile | None):
                raise InputError("profile takes an engine.Profile(), which the run fills in.")
            if not (progress is None or callable(progress)):
                raise InputError("progress takes a function, which is given the fraction done.")
            plan, given = prepare()
            program, wire_bytes = _program_of(plan), self._wire_bytes()
            own = program.gather(given, lambda slot: slot.spec.owner in (self.name, PUBLIC, SHARED))
            large = sum(prod(program.inputs[at].spec.shape) for at in own) > _LARGE
            take = partial(take_inputs, program, own, self._target, self.name)
            # Our own faults come first, so these do not give way to a peer's failure.
            inputs = await asyncio.to_thread(take) if large else take()
            target = replace(self._target, unproved=frozenset(inputs.unproved))
            schedule = plan._schedules.get(target) or await asyncio.to_thread(
                plan._schedule, target
            )

            receivers = sorted({name for slot in program.outputs for name in slot.receivers})
            _log.info("Job %r: plan %s, for %s", name, program.digest, ", ".join(receivers))
            terms = describe(program) | inputs.terms | {"the schedule": schedule.digest.hex()}
            with self._reminding(job):
                await job.join(terms, self._settings.wait)
            began = perf_counter()
            execution = Execution(schedule, job, progress)
            registers = await execution.run(inputs.registers(schedule))
            reports = await job.finish({"sent": np.array(execution.sent, "<u8").tobytes()})

        if profile is not None:
            measured = account(
                schedule, _all_sent(execution, reports), execution.rounds, execution.seconds
            )
            measured.online.seconds = perf_counter() - began
            measured.wire_bytes = self._wire_bytes() - wire_bytes
            vars(profile).update(vars(measured))
        # Only now can a RangeError be raised: the peers have seen the job end as any other.
        give = partial(give_outputs, program, schedule, registers, target, self.name, job.id)
        opened = (prod(s.type.shape) for s in program.outputs if self.name in s.receivers)
        return await asyncio.to_thread(give) if sum(opened) > _LARGE else give()

    async def _announce(self, facts: Any, job: str) -> dict[str, Any]:
        """Swap public facts with every party, in a job of its own."""
        with self._board.attempt(job, "announce") as attempt, self._reminding(attempt):
            await attempt.join({"the purpose": "announcing"}, self._settings.wait, facts)
            await attempt.finish({})
        return {self.name: facts} | {p: offer.join["facts"] for p, offer in attempt.offers.items()}

    def _withdraw(self, job: str) -> None:
        self._board.refuse(job, "input")

    @contextmanager
    def _reminding(self, job: Job) -> Iterator[None]:
        def remind() -> None:
            if job.awaited:
                _log.info("Job %r is waiting for %s", job.name, " and ".join(job.awaited))

        timer = asyncio.get_running_loop().call_later(_REMINDER_SECONDS, remind)
        try:
            yield
        finally:
            timer.cancel()

    def _wire_bytes(self) -> int:
        return sum(link.wire_bytes for link in self._links.values())


@asynccontextmanager
async def open_party(
    cluster: Cluster, me: str, identity: Identity, *, listen: Address | socket.socket | None = None
) -> AsyncIterator[Party]:
    settings = cluster.settings
    roster = sorted(member.name for member in cluster.parties)
    target = target_of(settings, roster)
    mesh = await open_mesh(
        me,
        cluster.parties,
        identity,
        hello={"release": RELEASE, "parties": roster, **settings.agreed()},
        timeout=settings.timeout,
        wait=settings.wait,
        shaping=settings.network,
        listen=listen,
    )
    party = Party(me, settings, target, mesh.links)
    board = party._board
    try:
        yield party
    except BaseException as error:
        if not isinstance(error, Exception):  # Cancelled or interrupted: do not wait for anyone.
            for link in mesh.links.values():
                link.abort()
        raise
    finally:
        lost = board.failure.peer if board.failure and not board.ended_in_order else None
        board.shut()
        await mesh.close(blame=lost)


def _program_of(plan: object) -> Program:
    if not isinstance(plan, Compilable):
        raise InputError(f"Pass a plan from engine.trace, not a {type(plan).__name__}.")
    return plan._program


@lru_cache(maxsize=64)
def _revealing(kind: TensorType, missing: bool, receivers: Receivers) -> Compilable:
    spec = Input(SHARED, kind.shape, kind.dtype, missing=missing)
    return Compilable(trace_program(lambda secret: secret, {"secret": spec}, list(receivers)))


def _all_sent(execution: Execution, reports: Mapping[str, Message]) -> list[int]:
    """Each step's bytes over all parties."""
    total = np.array(execution.sent, np.uint64)
    for peer, report in reports.items():
        if not isinstance(report.get("sent"), bytes) or len(report["sent"]) != total.nbytes:
            raise PeerError(peer, f"{peer} sent a malformed report.")
        total += np.frombuffer(report["sent"], "<u8")
    return list(map(int, total))
