"""A party: one organisation's end of the mesh, on which it runs any number of jobs."""

from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import count
from typing import Any

from engine.compiler.compile import Compilable, program_of
from engine.compiler.interval import Format
from engine.cost.profile import Profile, copy_into
from engine.errors import InputError
from engine.graph.inputs import SHARED, Input
from engine.graph.program import Receivers, receivers_of, trace_program
from engine.runtime.jobs.pending import Pending
from engine.runtime.jobs.table import JobTable
from engine.runtime.running import Progress, preprocess_plan, run_plan
from engine.runtime.secret import Secret, part_of
from engine.runtime.session import Session

_MAX_NAME = 256


@dataclass(frozen=True)
class Request:
    """A job that a peer has started. Join it with `party.run(..., job=request.name)`."""

    name: str
    peer: str
    _jobs: JobTable = field(repr=False)

    def decline(self) -> None:
        """End the job at every party."""
        self._jobs.decline(self.name)


class Party:
    """Made by `connect` or `testing.loopback`."""

    def __init__(self, session: Session) -> None:
        self.name = session.name
        self._session = session
        self._numbers, self._fills = count(1), count(1)

    def __repr__(self) -> str:
        return f"<Party {self.name} of {', '.join(self._session.parties)}>"

    def run(
        self,
        plan: Compilable,
        inputs: Mapping[str, Any] | None = None,
        job: str | None = None,
        *,
        profile: Profile | None = None,
        progress: Progress | None = None,
    ) -> Coroutine[Any, Any, Any]:
        """Run our part of a plan, on our own inputs and the public and shared ones.

        Every party calls this with the same plan and `job`. Without a name, a run takes the next
        number when it is called. The result has None wherever another party receives it.
        `progress` is called now and then with the fraction done.
        """
        inputs = {} if inputs is None else inputs
        topic = program_of(plan).digest if isinstance(plan, Compilable) else ""
        return self._start(job, topic, lambda: (plan, inputs), profile, progress)

    def reveal(
        self, secret: Secret, to: str | Iterable[str], job: str | None = None
    ) -> Coroutine[Any, Any, Any]:
        """Open a Secret to some parties; the others get None. All parties call this alike."""

        def prepare() -> tuple[Compilable, Mapping[str, Any]]:
            if not isinstance(secret, Secret):
                raise InputError(f"reveal takes a Secret, not a {type(secret).__name__}.")
            part = part_of(secret)
            spec = Input(SHARED, secret.shape, secret.dtype, missing="nan" in secret.marks)
            plan = _revealing(spec, part.format, receivers_of(to))
            return plan, {"secret": secret}

        return self._start(job, "reveal", prepare)

    def preprocess(
        self,
        plan: Compilable,
        runs: int = 1,
        job: str | None = None,
        *,
        secrets: Mapping[str, Any] | None = None,
        progress: Progress | None = None,
    ) -> Coroutine[Any, Any, Profile]:
        """Add the material for so many runs to the store, and return what that cost.

        All parties call this alike, also while they serve jobs. After an interruption, the same
        call makes only the remainder. Under a protocol that needs no material it does nothing.
        `secrets` has the shared inputs, and saves the checks of ranges that they already keep.
        """
        name = f"preprocess #{next(self._fills)}" if job is None else checked_name(job)
        filling = preprocess_plan(self._session, plan, runs, name, secrets, progress)
        return Pending(filling, partial(self._session.jobs.refuse, name, "cancelled", "preprocess"))

    async def requests(self, plan: Compilable) -> AsyncIterator[Request]:
        """Each job on this plan that a peer starts and we have not joined.

        It ends when a peer closes its connection in order, and raises PeerError if one is lost.
        """
        while found := await self._session.jobs.next_request(program_of(plan).digest):
            yield Request(*found, self._session.jobs)

    def _start(
        self,
        name: str | None,
        topic: str,
        prepare: Callable[[], tuple[Compilable, Mapping[str, Any]]],
        profile: Profile | None = None,
        progress: Progress | None = None,
    ) -> Coroutine[Any, Any, Any]:
        name = f"#{next(self._numbers)}" if name is None else checked_name(name)
        jobs = self._session.jobs

        async def run() -> Any:
            with jobs.or_withdraw(name, topic):
                require_observers(profile, progress)
                plan, inputs = prepare()
                program_of(plan)
            kind = "reveal" if topic == "reveal" else "run"
            result, fault, measure = await run_plan(
                self._session, plan, inputs, name, progress, kind=kind
            )
            if profile is not None:
                copy_into(profile, measure())
            if fault:  # Only now: the peers have seen the job end as any other.
                raise fault
            return result

        return Pending(run(), abandoned=partial(jobs.refuse, name, "cancelled", topic))


def session_of(party: Party) -> Session:
    return party._session


@lru_cache(maxsize=64)
def _revealing(spec: Input, format: Format, receivers: Receivers) -> Compilable:
    """In the Secret's own format, so that nothing is converted and no digit is lost."""
    program = trace_program(lambda secret: secret, {"secret": spec}, list(receivers))
    own = program.precision._replace(format=(format.ring, format.fraction_bits), is_firm=True)
    return Compilable(replace(program, pinned=own))


def require_observers(profile: object, progress: object) -> None:
    if not isinstance(profile, Profile | None):
        raise InputError("profile takes an engine.Profile(), which the run fills in.")
    if not (progress is None or callable(progress)):
        raise InputError("progress takes a function, which is given the fraction done.")


def checked_name(name: object) -> str:
    if not isinstance(name, str) or not 0 < len(name) <= _MAX_NAME or not name.isprintable():
        raise InputError(f"A job's name is printable text of 1 to {_MAX_NAME} characters.")
    return name
