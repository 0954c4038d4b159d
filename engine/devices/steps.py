"""Run a script's steps on a loop in the background, for each party that is in this process.

Steps are numbered in the order of the calls. For each, the parties first compare what it is, and
what came before it. Then it waits for the steps that it needs, and runs as one or more jobs. So
every party learns when a step has ended and whether it failed, and no more than its jobs send.
"""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    suppress,
)
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, TypeVar

from engine.api.plan import Plan
from engine.devices.codec import MAX_BYTES, DeviceCodec
from engine.errors import ConfigError, MismatchError, PeerError, RangeError
from engine.runtime.jobs.job import Job
from engine.runtime.party import Party, session_of
from engine.runtime.running import run_plan
from engine.runtime.session import Session
from engine.runtime.threads import Threaded, ThreadedLoop

T = TypeVar("T")
Outcomes = Mapping[str, Future[Any]]
"""What a step gives each party that is here."""

_TOPIC = "step"


@dataclass
class PartyState:
    """What one party keeps between steps."""

    session: Session
    public_keys: dict[bytes, tuple[str, Any]] = field(default_factory=dict)
    """By id: each encrypted device's keeper and key."""
    private_keys: dict[bytes, Any] = field(default_factory=dict, repr=False)
    last_work: asyncio.Event | None = None
    last_agreement: asyncio.Event | None = None
    mismatch: MismatchError | None = None
    """Where the scripts first differed. Every later step differs too, and so says less."""


class _PrivateError(Exception):
    """Carries a step's error past its job, which tells peers some errors' kinds and texts."""


class ScriptStep:
    """One party's side of one step."""

    def __init__(self, state: PartyState, name: str, is_worker: bool, stays: bool) -> None:
        self.state, self.me, self._name = state, state.session.name, name
        self.settings, self.parties = state.session.settings, state.session.parties
        self._jobs = 0
        self._hides_faults = is_worker and stays
        self._after, self._worked = state.last_work if is_worker else None, asyncio.Event()
        if is_worker:
            state.last_work = self._worked

    async def wait_for(self, needs: Sequence[Outcomes]) -> None:
        """If an operand has failed, so does this step.

        Only a result's receiver knows of a fault in it. So the others see a step that stays with
        that party succeed, and there the fault passes on to the step's result.
        """
        faults: list[RangeError] = []
        with self.or_withdraw():
            for needed in needs:
                try:
                    await asyncio.wrap_future(needed[self.me])
                except RangeError as fault:
                    if not self._hides_faults:
                        raise
                    faults.append(fault)
        if faults:
            with suppress(PeerError):  # They withdraw if they saw the operand fail.
                await self.at(self.me, lambda: None)
            raise faults[0]

    async def work(self, function: Callable[[], T]) -> T:
        """Run Python off the loop. A party's work on its own objects keeps the script's order."""
        if self._after:
            await self._after.wait()
        try:
            return await asyncio.wrap_future(Threaded(function, "A step"))
        finally:
            self._worked.set()

    async def run(self, plan: Plan, inputs: Mapping[str, Any]) -> Any:
        result, fault, _ = await run_plan(self.state.session, plan, inputs, self._next_job())
        if fault:
            raise fault
        return result

    async def at(self, owner: str, function: Callable[[], T]) -> T | None:
        """One party works, and the others wait to hear that it has succeeded."""
        async with self._job("work"):
            return await self._private_work(function) if self.me == owner else None

    async def send(self, sender: str, receivers: Iterable[str], make: Callable[[], Any]) -> Any:
        """What the sender makes, there and at the receivers. The others get None."""
        others, value = [name for name in receivers if name != sender], None
        async with self._job("parcel") as job:
            if self.me == sender:
                codec = DeviceCodec(self.state.public_keys, others)
                value, data = await self._private_work(lambda: (x := make(), codec.pack(x)))
                for name in others:
                    job.send(name, data)
            elif self.me in others:
                value = await self._receive(job, sender)
        return value

    async def _receive(self, job: Job, sender: str) -> Any:
        data = await job.receive(sender, MAX_BYTES)
        with suppress(ValueError, TypeError, LookupError, RecursionError):
            return await job.in_thread(lambda: DeviceCodec(self.state.public_keys).unpack(data))
        raise PeerError(sender, f"{sender} sent malformed data.")

    def or_withdraw(self) -> AbstractContextManager[None]:
        """Around what comes between two jobs. If it fails, the others must not wait for us."""
        return self.state.session.jobs.or_withdraw(self._job_name(self._jobs + 1), _TOPIC)

    async def end(self) -> None:
        if self._after:
            await self._after.wait()
        self._worked.set()

    async def _private_work(self, function: Callable[[], T]) -> T:
        try:
            return await self.work(function)
        except Exception as error:
            raise _PrivateError(error) from None

    @asynccontextmanager
    async def _job(self, kind: str) -> AsyncIterator[Job]:
        try:
            async with self.state.session.jobs.open(self._next_job(), _TOPIC) as job:
                await job.agree({"the kind of job": kind})
                yield job
        except _PrivateError as wrapped:
            error = wrapped.args[0]
        else:
            return
        raise error

    def _next_job(self) -> str:
        self._jobs += 1
        return self._job_name(self._jobs)

    def _job_name(self, part: int) -> str:
        return self._name if part == 1 else f"{self._name}, part {part}"


Body = Callable[[ScriptStep], Awaitable[Any]]


class Runner:
    def __init__(self, opening: AbstractAsyncContextManager[Mapping[str, Party]]) -> None:
        self._count, self._history = 0, sha256()
        self._lock = threading.Lock()
        self._is_open = True
        self._tasks: set[asyncio.Task[None]] = set()
        self._failures: list[BaseException] = []
        self._shown: list[BaseException] = []
        self._closing, opened = asyncio.Event(), Future[Mapping[str, Party]]()
        self._serving = ThreadedLoop(self._serve(opening, opened))
        self._loop = self._serving.loop
        try:
            parties = opened.result()
        except BaseException:
            self._serving.cancel_work()
            raise
        self.states = {name: PartyState(session_of(party)) for name, party in parties.items()}
        self.parties = next(iter(self.states.values())).session.parties

    def submit(
        self,
        title: str,
        body: Body,
        needs: Sequence[Outcomes] = (),
        worker: str | None = None,
        terms: Mapping[str, str] = {},
        stays: bool = False,
    ) -> Outcomes:
        """Start a step. `worker` is the party whose own objects or code it touches, if any.

        A step `stays` with its worker if its body is one call of `ScriptStep.at`.
        """
        outcomes = {name: Future[Any]() for name in self.states}
        for future in outcomes.values():
            future.set_running_or_notify_cancel()  # so that a cancelled waiter cannot cancel it
        with self._lock:
            if not self._is_open:
                raise ConfigError("This cluster has been shut down. Call devices.init again.")
            self._count += 1
            before = {"the steps before": f"digest {self._history.hexdigest()[:16]}"}
            agreed = {"the step": title, **terms, **before}
            self._history.update(repr(agreed).encode())
            step_name = f"step {self._count}: {title}"[:200]
            for name, state in self.states.items():
                step = ScriptStep(state, step_name, name == worker, stays)
                work = self._take(step, self._count, agreed, body, needs, outcomes[name])
                self._loop.call_soon_threadsafe(self._start, work)
        return outcomes

    def wait(self, outcomes: Outcomes) -> dict[str, Any]:
        """Block until a step has ended here. Raise its cause, rather than another party's echo."""
        errors = [error for future in outcomes.values() if (error := future.exception())]
        if errors:
            self._shown += errors
            raise min(errors, key=lambda error: isinstance(error, PeerError))
        return {name: future.result() for name, future in outcomes.items()}

    def close(self, orderly: bool) -> None:
        """If orderly, finish every step first, and raise a failure that nobody has waited for."""
        if not self._is_open:
            return
        try:
            if orderly:
                self.submit("shut down", lambda step: asyncio.sleep(0))
                asyncio.run_coroutine_threadsafe(self._drain(), self._loop).result()
        finally:
            with self._lock:
                self._is_open = False
            self._loop.call_soon_threadsafe(self._closing.set)
            self._serving.result()
        echoes = (PeerError, MismatchError) if self._shown else ()
        unseen = [e for e in self._failures if e not in self._shown and not isinstance(e, echoes)]
        if orderly and unseen:
            raise min(unseen, key=lambda error: isinstance(error, PeerError))

    async def _drain(self) -> None:
        await asyncio.gather(*self._tasks)

    async def _serve(self, opening: AbstractAsyncContextManager[T], opened: Future[T]) -> None:
        try:
            async with opening as parties:
                opened.set_result(parties)
                await self._closing.wait()
                for task in self._tasks:
                    task.cancel()
                await asyncio.gather(*self._tasks, return_exceptions=True)
        except Exception as error:
            if opened.done():
                raise
            opened.set_exception(error)

    def _start(self, work: Any) -> None:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _take(
        self,
        step: ScriptStep,
        number: int,
        agreed: Mapping[str, str],
        body: Body,
        needs: Sequence[Outcomes],
        outcome: Future[Any],
    ) -> None:
        try:
            await _agree(step.state, number, agreed)
            await step.wait_for(needs)
            outcome.set_result(await body(step))
        except asyncio.CancelledError:
            outcome.set_exception(ConfigError("The cluster was shut down before this step ended."))
            raise
        except Exception as error:
            self._failures.append(error)
            outcome.set_exception(error)
        await step.end()


async def _agree(state: PartyState, number: int, terms: Mapping[str, str]) -> None:
    earlier = state.last_agreement
    ended = state.last_agreement = asyncio.Event()
    try:
        async with state.session.jobs.open(f"step {number}", _TOPIC) as job:
            await job.agree(terms)
    except (MismatchError, PeerError) as error:
        if earlier:  # Steps are compared side by side, and an earlier one may yet name the cause.
            await earlier.wait()
        if isinstance(error, MismatchError) and not state.mismatch:
            state.mismatch = MismatchError(f"The parties' scripts differ. {error}")
        raise (state.mismatch or error) from None
    finally:
        ended.set()
