"""A study as a workflow: call the roll, screen the submissions, seal the inboxes, run, and close.

Two results that differ in one contributor would give that one away. So before the plan runs, each
party has on its disk which submissions go in. A run that fails can be repeated on those, and with
the parties' same own inputs. Once every party has its result the study closes, even if that
was faulty: the parties that received none cannot tell.

A repeat draws secret noise anew, and two draws tell more than one. So a plan with such noise gives
no party its result until all have theirs.
"""

import asyncio
import logging
import os
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from engine.api.plan import Plan
from engine.compiler.compile import program_of
from engine.compiler.target import Target
from engine.config.settings import Settings
from engine.errors import ConfigError, InputError, PeerError, RangeError, StudyError
from engine.graph.inputs import PUBLIC
from engine.graph.operations import Family, family
from engine.runtime.audit import noting
from engine.runtime.encoding import take_inputs
from engine.runtime.party import session_of
from engine.runtime.roster import TargetFor, target_of
from engine.runtime.running import require_count
from engine.runtime.variants import secrets_in
from engine.tables.intake import with_tables_packed
from engine.tables.results import require_pandas
from engine.tables.schema import ROWS
from engine.workflows.approval import approval_digest, fingerprint
from engine.workflows.contributors.form import Form
from engine.workflows.contributors.inbox import Inbox, Receipt, Seal, Stage, open_inbox
from engine.workflows.contributors.roll import (
    DAMAGED,
    FAILED,
    Attendance,
    Holding,
    absences,
    call_roll,
    require_quorum,
)
from engine.workflows.foresight import Runs
from engine.workflows.workflow import Context, Inputs, PlanText, Section, Workflow

_log = logging.getLogger("engine.study")
_Held = dict[str, tuple[Receipt, memoryview] | None]
"""By contributor. None stands for a damaged file."""


class StudyRun(Workflow):
    def __init__(
        self,
        plan: Plan,
        contributors: Iterable[str],
        least: int,
        inbox: str | os.PathLike[str] | None,
        public: Mapping[str, Any],
        meanings: Mapping[str, Any],
    ) -> None:
        """`public` has the values of all public inputs, and `meanings` is as for an approval."""
        self.uses, self.opening = {plan: 1}, plan
        self.form = Form(program_of(plan), contributors)
        self.terms = {"contributors": self.form.contributors, "min_contributors": least}
        self._least, self._inbox, self._public, self._meanings = least, inbox, public, meanings

    def approval(self, settings: Settings, parties: Iterable[str]) -> str:
        """The digest to which every share is bound."""
        return approval_digest(self, settings, parties, self._public, meanings=self._meanings)

    def target(self, settings: Settings, parties: Iterable[str]) -> Target:
        return target_of(settings, parties, program_of(self.plan))

    def inbox_of(self, party: str) -> Path:
        if self._inbox is None:
            raise ConfigError("A party needs an inbox. Add --inbox DIR (inbox= in Python).")
        return Path(os.fspath(self._inbox).replace("{party}", party)).expanduser()

    def open(
        self, me: str, settings: Settings, parties: Iterable[str]
    ) -> AbstractContextManager[Inbox]:
        return open_inbox(self.inbox_of(me), me, self.approval(settings, parties))

    def attendance(self, party: str) -> Attendance:
        with open_inbox(self.inbox_of(party), party, None) as inbox:
            if (seal := inbox.read_seal()) is None:
                raise StudyError("The study has not run yet.")
        return Attendance(sorted(seal.included), seal.left_out)

    def foresee(self, target_for: TargetFor, secrets: Mapping[int, Any]) -> list[Runs]:
        program = program_of(self.plan)
        screening = Runs(self.form.screening(target_for(program).parties), {})
        made, count = screening.outputs(target_for), self.form.array_count
        tables = self.form.arguments(made[:count], made[count + 1 :])
        return [Runs(self.plan, secrets_in(program, tables)), screening]

    async def fill(self, context: Context, runs: int, secrets: Inputs | None) -> None:
        party, job = context.party, context.job
        with session_of(party).jobs.or_withdraw(job, "preprocess"):
            require_count("runs", runs)
            main, screening = await asyncio.to_thread(
                self.foresee, session_of(party).target_for, {}
            )
        context.book(await party.preprocess(screening.plan, runs, job))
        job = context.prefix + self.steps
        context.book(await party.preprocess(main.plan, runs, job, secrets=main.arguments))

    async def perform(
        self, context: Context, inputs: Inputs, keep: Callable[[Any], Any] = lambda result: result
    ) -> Any:
        """`keep` stores the result, and what it gives is returned. If it fails, nobody closes."""
        session = session_of(context.party)
        me, settings, parties = session.name, session.settings, session.parties
        target, digest = self.target(settings, parties), self.approval(settings, parties)
        sealing, running, closing = (context.prefix + x for x in ("seal", "run", "close"))
        with ExitStack() as stack:
            stack.enter_context(noting(approved=digest))
            with session.jobs.or_withdraw(context.job):
                inbox = stack.enter_context(self.open(me, settings, parties))
                own_inputs = await asyncio.to_thread(self._own_inputs, inputs, target, me)
                held = await asyncio.to_thread(self._held, inbox, target)
                holding = _holding(inbox, held, own_inputs)
            terms = {"the study's terms": digest.encode()}
            said = await session.announce("a study's run", holding, context.job, terms)
            holdings = {party: Holding(*facts) for party, facts in said.items()}
            has_begun = any(x.stage == Stage.BEGUN for x in holdings.values())
            if holding.stage == Stage.SEALED and not has_begun:
                inbox.unseal()
            seal = call_roll(self.form.contributors, holdings)
            require_quorum(seal, self._least)

            shown = {name: x[0].fingerprint for name, x in held.items() if x}
            with _on_record(seal, shown):
                tables, seal = await self._screen(context, held, seal, target)
            require_quorum(seal, self._least)

            stack.enter_context(_on_record(seal, shown))
            with session.jobs.or_withdraw(sealing):
                if holding.stage != Stage.BEGUN:
                    inbox.seal(seal._replace(own_inputs=own_inputs))
            await session.announce("sealed", None, sealing)
            with session.jobs.or_withdraw(running):
                inbox.advance(Stage.BEGUN)
            result, fault = await context.run(self.plan, {**inputs, **tables}, running, "")
            with session.jobs.or_withdraw(closing):
                result = None if fault else keep(result)
            try:
                await session.announce("done", None, closing)
                inbox.close()
            except (PeerError, StudyError) as error:
                if isinstance(error, PeerError) and _has_noise(self.plan):
                    raise StudyError(
                        f"{error} The plan draws secret noise, so nobody gets a result unless "
                        "all do. Run it again."
                    ) from None
                # Raising would only lose our result.
                _log.warning("%s The study is not closed here, so this run can be repeated.", error)
        for line in absences(seal.left_out):
            _log.warning("Left out: %s.", line)
        if fault:
            raise RangeError(f"{fault}\nThe study has run all the same, and is closed.")
        return result

    def describe(self, text: PlanText, public: Inputs) -> Iterator[Section]:
        yield Section("The plan", text(self.plan, given=public))
        rows = [
            (name, f"up to {table.parts[ROWS].shape[0]:,} rows of each; above, it is `shared`")
            for name, table in self.form.tables.items()
        ]
        rows += [
            ("contributors", textwrap.fill(", ".join(self.form.contributors), 76)),
            ("min_contributors", str(self._least)),
            ("the parties learn", "who submitted, when, and whether its values kept their ranges"),
        ]
        if loose := ", ".join(self.form.unbounded):
            rows.append(("no range", f"{loose}: one contributor could make the result overflow"))
        yield Section("Contributors", rows)

    def _own_inputs(self, inputs: Inputs, target: Target, me: str) -> str:
        """Their digest. They are checked now, while a fault of theirs still binds nothing."""
        program = program_of(self.plan)
        require_pandas(program, me)
        packed = with_tables_packed(program, inputs)
        given = program.gather(packed, lambda slot: slot.spec.owner in (me, PUBLIC))
        for at, value in program.public_values(packed).items():
            if fingerprint(value) != fingerprint(self._public[name := program.inputs[at].name]):
                raise InputError(f"The public input {name} is one of the study's terms, and fixed.")
        digest = sha256()
        for _, shares in sorted(take_inputs(program, given, target, me).shares.items()):
            for share in shares.values():
                digest.update(share.only.pack().data)
        return digest.hexdigest()

    def _held(self, inbox: Inbox, target: Target) -> _Held:
        held: _Held = {}
        size = self.form.size(target)
        for name in self.form.contributors:
            held[name] = None
            with suppress(ValueError):
                if (found := inbox.load(name, size)) is None:
                    del held[name]
                else:
                    held[name] = found
        return held

    async def _screen(
        self, context: Context, held: _Held, seal: Seal, target: Target
    ) -> tuple[dict[str, Any], Seal]:
        """The plan's tables, and the roll without those who failed. `held` is emptied."""
        session, job = session_of(context.party), f"{context.prefix}screening"
        with session.jobs.or_withdraw(job):
            shares = {name: x[1] for name in seal.included if (x := held[name])}
            addends = await asyncio.to_thread(self.form.addends, shares, target, session.name)
            held.clear()
            del shares
            plan = await asyncio.to_thread(self.form.screening, target.parties)
        made = await context.result(plan, {"addends": addends}, job, "Checking submissions")
        verdicts = zip(self.form.contributors, made["failed"], strict=True)
        failed = {name: FAILED for name, is_bad in verdicts if is_bad and name in seal.included}
        passed = {name: id for name, id in seal.included.items() if name not in failed}
        tables = self.form.arguments(made["arrays"], made["numbers"])
        return tables, Seal(passed, seal.left_out | failed)


def _has_noise(plan: Plan) -> bool:
    nodes = program_of(plan).graph.all_nodes()
    return any(family(node) is Family.RANDOM and not node.attrs.get("public") for node in nodes)


def _on_record(seal: Seal, fingerprints: Mapping[str, str]) -> AbstractContextManager[None]:
    included = {name: fingerprints[name] for name in seal.included}
    return noting(contributors=included, left_out=sorted(seal.left_out))


def _holding(inbox: Inbox, held: _Held, own_inputs: str) -> Holding:
    stage, seal = inbox.stage, inbox.read_seal()
    if seal and stage is Stage.BEGUN and seal.own_inputs != own_inputs:
        raise InputError(
            "An earlier run of this study may have opened a result, so it can only be repeated "
            "with the same inputs of your own. These differ."
        )
    ids = {name: x[0].submission if x else DAMAGED for name, x in held.items()}
    return Holding(str(stage), ids, seal and [seal.included, seal.left_out])
