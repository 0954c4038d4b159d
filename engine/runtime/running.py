"""The jobs that compute: a run of a plan, the preprocessing for runs, and a draw of material."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from functools import partial
from math import prod
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from engine.compiler.compile import Compilable, is_compiled, program_of, schedule_of
from engine.compiler.schedule import Schedule
from engine.compiler.target import Target
from engine.cost.profile import Phase, Profile, Tally, account
from engine.errors import ConfigError, InputError, RangeError
from engine.graph.inputs import PUBLIC, SHARED
from engine.preprocessing.store.fill import fill
from engine.preprocessing.store.ledger import encode_bill
from engine.preprocessing.supply import Source, Supply
from engine.protocols.material import Bill, Kind, Material
from engine.runtime.course import Course
from engine.runtime.encoding import describe, give_outputs, take_inputs
from engine.runtime.execution import Execution
from engine.runtime.executor import execute
from engine.runtime.jobs.job import Job
from engine.runtime.masks import agree_on_fill
from engine.runtime.offline import Maker
from engine.runtime.session import Session
from engine.runtime.tapes import Tapes
from engine.runtime.variants import fitted, secrets_in, with_all_marks
from engine.tables.intake import with_tables_packed
from engine.tables.results import require_pandas, with_tables_unpacked

_log = logging.getLogger("engine.job")
_LARGE = 1 << 17
"""Elements, beyond which encoding and decoding go to a thread."""

Progress = Callable[[float], None]


class Run(NamedTuple):
    result: Any
    fault: RangeError | None
    """Not yet raised, because peers could tell from a receiver that stops. Its elements are 0."""
    measure: Callable[[], Profile]


class Drawn(NamedTuple):
    material: dict[Kind, Material]
    traffic: Bill
    """This party's part of the cost's bytes."""
    cost: Phase


async def run_plan(
    session: Session,
    plan: Compilable,
    given: Mapping[str, Any],
    name: str,
    progress: Progress | None = None,
    maker: Maker | None = None,
    kind: str = "run",
) -> Run:
    program, me, wire_bytes = program_of(plan), session.name, session.wire_bytes
    async with session.jobs.open(name, program.digest) as job, AsyncExitStack() as stack:
        job.line |= session.audit.about(program) | {"kind": kind}
        if program.has_tables:
            require_pandas(program, me)
            given = await job.prepare(partial(with_tables_packed, program, given))
        own = program.gather(given, lambda slot: slot.spec.owner in (me, PUBLIC, SHARED))
        large = sum(prod(program.inputs[at].spec.shape) for at in own) > _LARGE
        target = session.target_for(program)
        take = partial(take_inputs, program, own, target, me)
        inputs = await job.prepare(take) if large else take()
        target, schedule = await _compiled(job, plan, target, own)

        receivers = sorted({name for slot in program.outputs for name in slot.receivers} - {SHARED})
        _log.info("Job %r: plan %s, for %s", name, program.digest, ", ".join(receivers) or SHARED)
        terms = describe(program) | inputs.terms | _compiled_terms(target, schedule)
        if schedule.bill:
            terms["using a store"] = "no" if session.offline.store is None else "yes"
        course = Course(session, job, program, schedule, own, maker)
        is_recognisable = all(spec.owner != PUBLIC for spec in program.specs)
        await course.agree(terms, is_recognisable)

        began = perf_counter()
        schedule, source = await course.choose(stack)
        bill, supply = schedule.bill, Supply(source) if source else None
        if supply:
            supply.seconds = perf_counter() - began
        tapes = session.tapes.setdefault(schedule.main, Tapes())
        execution = Execution(schedule, job, tapes, supply, progress)
        results = await execute(execution, inputs.registers(schedule) + course.recalled())
        registers = course.keep(results)
        job.counts = [*_traffic(bill, source), *execution.sent]
    seconds, offline_seconds = perf_counter() - began, supply.seconds if supply else 0.0
    wire_bytes = session.wire_bytes - wire_bytes

    def measure() -> Profile:
        sent, offline_sent = job.counts[len(bill) :], dict(zip(bill, job.counts, strict=False))
        rounds = source.rounds if source else 0
        times = execution.seconds, execution.offline_seconds
        profile = account(schedule, Tally(sent, execution.rounds, offline_sent, rounds, *times))
        profile.online.seconds, profile.offline.seconds = seconds - offline_seconds, offline_seconds
        profile.wire_bytes = wire_bytes
        return profile

    give = partial(give_outputs, program, schedule, registers, target, me, job.id)
    opened = sum(prod(slot.type.shape) for slot in program.outputs if me in slot.receivers)
    result, fault = await asyncio.to_thread(give) if opened > _LARGE else give()
    return Run(result if fault else with_tables_unpacked(program, result), fault, measure)


async def preprocess_plan(
    session: Session,
    plan: Compilable,
    runs: int,
    name: str,
    secrets: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
    maker: Maker | None = None,
    any_marks: bool = False,
) -> Profile:
    """With `any_marks` or without `secrets`, the runs' Secrets may carry any marks."""
    wire_bytes, settings, offline = session.wire_bytes, session.settings, session.offline
    async with session.jobs.open(name, "preprocess") as job:
        program = program_of(plan)
        job.line["plan"] = program.digest
        require_count("runs", runs)
        given, store = secrets_in(program, secrets), offline.store
        target, schedule = await _compiled(job, plan, session.target_for(program), given)
        bill = schedule.bill
        if (any_marks or not given) and (marked := with_all_marks(target, program)) != target:
            most = await job.prepare(partial(schedule_of, plan, marked))
            bill = dict(sorted((Counter(bill) | Counter(most.bill)).items()))
        if bill and store is None:
            raise ConfigError("There is no store to fill. Connect with store=DIR.")
        terms = describe(program) | _compiled_terms(target, schedule) | {"runs": str(runs)}
        # Workers do not know the keys of lasting masks, so they make ordinary triples alone.
        kept, keys = await agree_on_fill(session, job, terms, program, schedule, given, not maker)
        began, source, whole = perf_counter(), None, {**bill, **kept}
        if bill and store:
            names = ", ".join(map(str, program.argument_structure.children))
            label = f"plan {program.digest[:12]} ({names}), ring {target.format.ring}"
            async with offline.making(job, maker, keys) as make:
                source = await fill(store, job.offline_channel, whole, runs, make, label, progress)
        else:
            _log.info("Under %s, this plan needs no preprocessing.", settings.protocol)
        job.counts = _traffic(whole, source)
    cost = Phase(sum(job.counts), source.rounds if source else 0, perf_counter() - began)
    return Profile(Phase(seconds=0.0), cost, {}, session.wire_bytes - wire_bytes, whole)


async def draw(session: Session, bill: Bill, name: str) -> Drawn:
    """Take a whole bill from wherever a run would, for another process of this party to use."""
    bill = {kind: count for kind, count in sorted(bill.items()) if count}
    async with session.jobs.open(name, "material") as job:
        await job.agree({"the bill": encode_bill(bill).encode()})
        began = perf_counter()
        async with session.offline.source(job, bill) as source:
            material = await Supply(source).take(bill)
        job.counts = _traffic(bill, source)
    cost = Phase(sum(job.counts), source.rounds, perf_counter() - began)
    return Drawn(material, source.traffic, cost)


def require_count(name: str, count: object) -> None:
    if not isinstance(count, int | np.integer) or isinstance(count, bool) or count < 1:
        raise InputError(f"{name} must be a whole number from 1, not {count!r}.")


async def _compiled(
    job: Job, plan: Compilable, target: Target, given: Mapping[int, Any]
) -> tuple[Target, Schedule]:
    target = fitted(target, program_of(plan), given)
    compiling = partial(schedule_of, plan, target)
    return target, compiling() if is_compiled(plan, target) else await job.prepare(compiling)


def _compiled_terms(target: Target, schedule: Schedule) -> dict[str, str | bytes]:
    """An earlier release's plan file has the digest of a plan traced now, but another format."""
    format = f"ring {target.format.ring} with {target.format.fraction_bits} fraction bits"
    return {"the format": format, "the schedule": schedule.digest}


def _traffic(bill: Bill, source: Source | None) -> list[int]:
    return [source.traffic[kind] if source else 0 for kind in bill]
