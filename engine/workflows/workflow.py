"""The interface that `run`, `check` and `preprocess` drive, and its simplest kind: one run."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from engine.api.plan import Plan
from engine.compiler.compile import program_of
from engine.config.protocols import Origin
from engine.config.settings import Settings
from engine.cost.profile import Phase, Profile, add_up, copy_into
from engine.errors import InputError, RangeError
from engine.graph.inputs import SHARED
from engine.runtime.party import Party, checked_name, require_observers, session_of
from engine.runtime.roster import TargetFor
from engine.runtime.running import preprocess_plan, require_count, run_plan
from engine.runtime.session import Session
from engine.workflows.foresight import Runs
from engine.workflows.workers import Workers, preprocess_on

Inputs = Mapping[str, Any]
StageProgress = Callable[[float, str], None]
PlanText = Callable[..., str]
"""`describe_run`, with the settings and the parties filled in."""


class Section(NamedTuple):
    """A part of what a reviewer reads: labelled rows, or a text."""

    title: str
    body: Sequence[tuple[str, str]] | str


@dataclass
class Context:
    """One party's way through a workflow."""

    party: Party
    job: str
    """The name of the first job. A party that cannot begin refuses it."""
    workers: Workers | None
    progress: StageProgress
    prefix: str = ""
    """What the names of the later jobs begin with."""
    spent: Profile = field(default_factory=lambda: Profile(Phase(seconds=0.0), Phase(seconds=0.0)))
    saved: dict[str, Path] = field(default_factory=dict)
    """Where the workflow itself has stored parts of its result, by their keys."""

    def book(self, cost: Profile) -> None:
        self.spent = add_up([(self.spent, 1), (cost, 1)])

    async def run(
        self, plan: Plan, inputs: Inputs, job: str, stage: str | None = None
    ) -> tuple[Any, RangeError | None]:
        """The result, and its fault, which is not yet raised. A `stage` shows its progress."""
        progress = None if stage is None else lambda done: self.progress(done, stage)
        result, fault, measure = await run_plan(session_of(self.party), plan, inputs, job, progress)
        self.book(measure())
        return result, fault

    async def result(self, plan: Plan, inputs: Inputs, job: str, stage: str | None = None) -> Any:
        result, fault = await self.run(plan, inputs, job, stage)
        if fault:
            raise fault
        return result


@contextmanager
def preparing(party: Party, job: str, profile: Any, progress: Any = None) -> Iterator[Session]:
    """Check a caller's arguments. If they or the block fail, the others do not wait for the job."""
    if not isinstance(party, Party):
        raise InputError(f"A workflow runs at a Party, not at a {type(party).__name__}.")
    session = session_of(party)
    with session.jobs.or_withdraw(checked_name(job)):
        require_observers(profile, progress)
        yield session


class Runnable(ABC):
    """What a Python program calls."""

    @abstractmethod
    def under(self, settings: Settings, parties: Sequence[str]) -> "Workflow":
        """The workflow with all its plans, of which some may depend on the settings."""

    async def run(
        self,
        party: Party,
        inputs: Inputs | None = None,
        job: str = "workflow",
        *,
        workers: Workers | None = None,
        profile: Profile | None = None,
        progress: StageProgress | None = None,
    ) -> Any:
        """Do our part, with inputs and a result as for `party.run`. All parties call this alike.

        `progress` is called now and then with the fraction done of a stage, and the stage's name.
        """
        workflow, context = await self._begin(party, job, workers, progress, profile)
        try:
            return await workflow.perform(context, {} if inputs is None else inputs)
        finally:
            if profile is not None:
                copy_into(profile, context.spent)

    async def preprocess(
        self,
        party: Party,
        runs: int = 1,
        job: str = "workflow",
        *,
        secrets: Inputs | None = None,
        workers: Workers | None = None,
        progress: StageProgress | None = None,
    ) -> Profile:
        """As `party.preprocess`, for so many whole runs of the workflow."""
        workflow, context = await self._begin(party, job, workers, progress)
        await workflow.fill(context, runs, secrets)
        return context.spent

    async def _begin(
        self, party: Party, job: str, workers: Any, progress: Any, profile: Any = None
    ) -> tuple["Workflow", Context]:
        with preparing(party, job, profile, progress) as session:
            if not (workers is None or callable(workers)):
                raise InputError("workers takes what engine.ray_workers returns.")
            workflow = await asyncio.to_thread(self.under, session.settings, session.parties)
        return workflow, Context(party, job, workers, progress or (lambda *_: None), f"{job}: ")


class Workflow(Runnable):
    """Some plans, and the order in which to run them."""

    uses: Mapping[Plan, int]
    """The plans that take the inputs, which all nest alike, and how often each runs."""
    once: Mapping[str, Plan] = {}
    """By its use, each further plan. It takes no input of the caller's, and runs once."""
    opening: Plan | None
    """The plan whose shared outputs are lost unless the caller keeps them."""
    terms: Mapping[str, Any] = {}
    """What an approval covers beside the digest."""
    steps = "runs"
    """What the runs of `uses` are called."""
    unit, extent = "run", ""
    """What a cost is quoted for, and in words how much the whole is, if it is more."""

    def under(self, settings: Settings, parties: Sequence[str]) -> "Workflow":
        return self

    @property
    def plan(self) -> Plan:
        return next(iter(self.uses))

    @property
    def digest(self) -> str:
        return self.plan.digest

    def foresee(self, target_for: TargetFor, secrets: Mapping[int, Any]) -> list[Runs]:
        """All its runs, given those of the caller's Secrets that are at hand, by position."""
        uses = [Runs(plan, secrets, times) for plan, times in self.uses.items()]
        return [*uses, *(Runs(plan, {}) for plan in self.once.values())]

    def per_unit(self, whole: list[Runs]) -> list[Runs]:
        return whole

    @abstractmethod
    async def perform(self, context: Context, inputs: Inputs) -> Any:
        """Run every job, beginning with `context.job`, and return the result."""

    @abstractmethod
    def describe(self, text: PlanText, public: Inputs) -> Iterator[Section]:
        """`public` is nested as the inputs are. `...` stands for a value not known here."""

    async def fill(self, context: Context, runs: int, secrets: Inputs | None) -> None:
        """Add the material for so many runs to the store."""
        party, job = context.party, context.job
        with session_of(party).jobs.or_withdraw(job, "preprocess"):
            require_count("runs", runs)

        def progress(done: float) -> None:
            context.progress(done, "")

        known = {}
        if self.once and all(spec.owner != SHARED for spec in program_of(self.plan).specs):
            # Without Secrets of the caller's, the marks that the further plans meet are certain.
            foreseen = await asyncio.to_thread(self.foresee, session_of(party).target_for, {})
            known = {each.plan: each.arguments for each in foreseen}
        for plan in self.once.values():
            context.book(await party.preprocess(plan, runs, job, secrets=known.get(plan)))
            job = context.prefix + self.steps
        orders = {plan: int(runs) * times for plan, times in self.uses.items()}
        # Workers can make only what the parties make themselves.
        if not context.workers or session_of(party).settings.traits.material is not Origin.PARTIES:
            for plan, n in orders.items():
                # A later step's Secrets may carry marks that these lack.
                filling = preprocess_plan(
                    session_of(party), plan, n, job, secrets, progress, any_marks=True
                )
                context.book(await filling)
            return
        purpose = "to preprocess " + ", ".join(f"{n} of {p.digest}" for p, n in orders.items())
        async with context.workers(party, purpose, job) as pool:
            for at, (plan, n) in enumerate(orders.items(), 1):
                name = f"{context.prefix}plan {at}"
                context.book(await preprocess_on(pool, plan, n, name, secrets, progress))


class OneRun(Workflow):
    def __init__(self, plan: Plan) -> None:
        self.uses, self.opening = {plan: 1}, plan

    async def perform(self, context: Context, inputs: Inputs) -> Any:
        return await context.result(self.plan, inputs, context.job, "")

    def describe(self, text: PlanText, public: Inputs) -> Iterator[Section]:
        yield Section("The plan", text(self.plan, given=public))
