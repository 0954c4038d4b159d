"""Running a plan `repeat` times on its state, from the last checkpoint that every party has.

Epoch 0 is the state that `start` made. A party saves epoch N before it joins the job of epoch
N + 1. So once that job ends, all have N, and older ones can go. And however the parties are
stopped, none is more than one epoch past the newest that they share: anything else is a loss or a
mix-up, which is refused before a file is touched.

A receiver goes on after a faulty output, or the others would see in which epoch it came.
"""

import asyncio
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from engine.api.plan import Plan, trace
from engine.compiler.compile import program_of
from engine.config.settings import Settings
from engine.errors import InputError, MismatchError, RangeError
from engine.graph.inputs import SHARED
from engine.graph.nests import Kind, flatten, path_name
from engine.graph.precision import NARROW, Precision
from engine.release import TRACING
from engine.runtime.encoding import secret_settings
from engine.runtime.party import session_of
from engine.runtime.roster import TargetFor
from engine.runtime.running import require_count
from engine.runtime.saved_nests import Nest
from engine.runtime.session import Session
from engine.workflows.checkpoints import Checkpoint, Checkpoints, Notes, Opened, saved_format
from engine.workflows.foresight import Runs
from engine.workflows.workflow import Context, Inputs, PlanText, Section, Workflow

_log = logging.getLogger("engine.scenario.training")

Held = Mapping[str, Mapping[int, tuple[str, str]]]
"""By party and epoch, the ids of a checkpoint's training and of its first Secret."""

_RESUMING = "Resuming after epoch %d of %d, the last that every party saved."
_FINISHED = "The training is finished, at epoch %d of %d. Raise `repeat` to continue it."
_RETRACED = (
    "The checkpoint is from an earlier release, which traced another plan. Its state fits, so the "
    "training goes on with this one."
)
_AFRESH = "To start afresh, give every party an empty directory."


class Training(Workflow):
    """Run `program` `repeat` times on a shared state, with a checkpoint after each epoch.

    `program` takes the input named `state`, and returns a dict with the next one under that name.
    `start` makes the first. In the directory `checkpoints`, `{party}` stands for the party's name.
    A second run resumes. The result is that of the last epoch.
    """

    steps, unit, opening = "epochs", "epoch", None

    def __init__(
        self,
        program: Plan,
        start: Plan | Callable[[], Any],
        *,
        state: str,
        repeat: int,
        checkpoints: str | os.PathLike[str],
    ) -> None:
        if not isinstance(program, Plan):
            raise InputError(f"program is a Plan from `trace`, not a {type(program).__name__}.")
        if not isinstance(state, str):
            raise InputError("state is the name of the input that each epoch takes and returns.")
        if not isinstance(checkpoints, str | os.PathLike) or checkpoints == "":
            raise InputError('checkpoints is a directory, as in "checkpoints/{party}".')
        require_count("repeat", repeat)
        self._start = _pinned(start_plan(start), program_of(program).precision)
        self._state, self._repeat = state, int(repeat)
        self._directory = os.path.expanduser(checkpoints)
        _require_state_kept(state, program, self._start)
        self.uses, self.once = {program: self._repeat}, {"start": self._start}
        self.terms = {"training": [state, self._start.digest, repeat]}
        self.extent = f"`start` and {repeat:,} epoch{'s' * (repeat > 1)}"

    def resuming(self, directories: Iterable[str | os.PathLike[str]]) -> "Training":
        """Checkpoints in the earlier releases' default format keep it, whatever the dtypes."""
        precision = program_of(self.plan).precision
        if precision.format == NARROW:
            return self
        found = next(
            filter(None, (saved_format(Path(each).expanduser()) for each in directories)), None
        )
        if found != NARROW:
            return self
        kept = precision._replace(format=NARROW, reason="the checkpoint has that format")
        return Training(
            _pinned(self.plan, kept),
            self._start,
            state=self._state,
            repeat=self._repeat,
            checkpoints=self._directory,
        )

    def under(self, settings: Settings, parties: Sequence[str]) -> "Training":
        return self.resuming(self._directory.replace("{party}", name) for name in parties)

    def foresee(self, target_for: TargetFor, secrets: Mapping[int, Any]) -> list[Runs]:
        """The state gathers marks in the first epochs, and from then on they are alike."""
        program, whole = program_of(self.plan), [Runs(self._start, {})]
        parts = [(self._state, *path) for path in program_of(self._start).result_structure.paths()]
        takes, returns = (
            {path: at for at, path in enumerate(structure.paths())}
            for structure in (program.argument_structure, program.result_structure)
        )
        state = whole[0].outputs(target_for)
        for left in range(self._repeat, 0, -1):
            ports = {takes[part]: port for part, port in zip(parts, state, strict=True)}
            epoch = Runs(self.plan, {**secrets, **ports})
            if len(whole) > 1 and epoch.variant(target_for) == whole[-1].variant(target_for):
                return [*whole[:-1], epoch._replace(times=left + 1)]
            whole.append(epoch)
            outputs = epoch.outputs(target_for)
            state = [outputs[returns[part]] for part in parts]
        return whole

    def per_unit(self, whole: list[Runs]) -> list[Runs]:
        return [whole[-1]._replace(times=1)]

    def describe(self, text: PlanText, public: Inputs) -> Iterator[Section]:
        title = f"The plan of `start`, which makes {self._state!r}"
        yield Section(title, text(self._start, given={}))
        yield Section("The plan of each epoch", text(self.plan, given=public))

    async def perform(self, context: Context, inputs: Inputs) -> Any:
        start, plan, name, repeat = self._start, self.plan, self._state, self._repeat
        session = session_of(context.party)
        checkpoints = Checkpoints(Path(self._directory.replace("{party}", session.name)))

        async def run(plan: Plan, given: Inputs, stage: str) -> tuple[Any, RangeError | None]:
            return await context.run(plan, given, context.prefix + stage, stage.capitalize())

        with ExitStack() as stack:
            with session.jobs.or_withdraw(context.job):
                if not isinstance(inputs, Mapping) or inputs.get(name) is not None:
                    raise InputError(
                        f"Pass the inputs as a dict by name, without the state {name}."
                    )
                stack.enter_context(checkpoints.locked())
                own = {
                    n: await asyncio.to_thread(checkpoints.load, n) for n in checkpoints.epochs()
                }
                for checkpoint in own.values():
                    _require_ours(checkpoint, session, start, plan)
            last = common_epoch(await _held(session, own, plan, context.job))
            if last is None:
                if own:
                    _log.info(
                        "The training was interrupted before its first epoch, and starts again."
                    )
                checkpoints.keep_only()
                state, _ = await run(start, {}, "start")
                training = Nest.of(state).secrets[0].id
                notes = Notes(training, 0, repeat, plan.digest, start.digest, TRACING)
                await asyncio.to_thread(checkpoints.save, state, notes)
            else:
                _log.info(_FINISHED if last >= repeat else _RESUMING, last, repeat)
                checkpoints.keep_only(last)
                notes, state = own[last].notes, program_of(start).assemble(own[last].state.secrets)
                if notes.plan != plan.digest:
                    _log.warning(_RETRACED)
                notes = notes._replace(plan=plan.digest, tracing=TRACING)
            own.clear()
            for epoch in range(notes.epoch + 1, repeat + 1):
                result, fault = await run(
                    plan, {**inputs, name: state}, f"epoch {epoch} of {repeat}"
                )
                if fault and epoch < repeat:
                    _log.warning("Epoch %d: %s", epoch, fault)
                state, notes = result.pop(name), notes._replace(epoch=epoch, repeat=repeat)
                opened = Opened(flatten(result)[0], str(fault or ""))
                await asyncio.to_thread(checkpoints.save, state, notes, opened)
                await asyncio.to_thread(checkpoints.keep_only, epoch - 1, epoch)
            await session.announce("the last checkpoint is saved", None, f"{context.prefix}saved")
            checkpoints.keep_only(notes.epoch)
            result = _last_result(plan, session.name, checkpoints.opened(notes.epoch))
        context.saved[name] = checkpoints.path(notes.epoch)
        return result | {name: state}


def _pinned(plan: Plan, precision: Precision) -> Plan:
    return Plan(replace(program_of(plan), pinned=precision), plan)


def start_plan(start: Plan | Callable[[], Any]) -> Plan:
    rule = "`start` takes no input, and its whole result stays shared."
    try:
        plan = start if isinstance(start, Plan) else trace(start, {}, SHARED)
    except InputError as error:
        raise InputError(f"{rule} {error}") from None
    if program_of(plan).inputs or program_of(plan).parties:
        raise InputError(rule)
    return plan


def _require_state_kept(name: str, plan: Plan, start: Plan) -> None:
    """The plan must take the state as `start` makes it, and give it back in the same form."""
    program, first = program_of(plan), program_of(start)
    results = program.result_structure
    if results.tables():
        raise InputError("An epoch's results are arrays, which checkpoints keep, and not tables.")
    if results.kind != Kind.DICT or name not in results.children:
        message = f"The program must return the next state, as in {{{name!r}: {name}}}."
        raise InputError(message, "program")
    for path, slot in zip(results.paths(), program.outputs, strict=True):
        if path[0] == name and slot.receivers != (SHARED,):
            raise InputError(f"{name} is the state, so it must go to `shared`.", "outputs")
        if path[0] != name and slot.receivers == (SHARED,):
            message = f"Only the state is kept shared. Make {slot.name} a part of {name}."
            raise InputError(message, "outputs")
    paths = first.result_structure.paths()
    made = {(name, *path): slot.type for path, slot in zip(paths, first.outputs, strict=True)}
    for verb, structure, types in (
        ("takes", program.argument_structure, [spec.type for spec in program.specs]),
        ("returns", results, [slot.type for slot in program.outputs]),
    ):
        found = {p: kind for p, kind in zip(structure.paths(), types, strict=True) if p[0] == name}
        for path in (*made, *found):
            if (kinds := (made.get(path), found.get(path)))[0] != kinds[1]:
                one, other = (
                    f"{t.dtype} of shape {list(t.shape)}" if t else "nothing" for t in kinds
                )
                message = (
                    f"As {path_name(path)}, `start` makes {one}, but the program {verb} {other}."
                )
                raise InputError(message, "program")
        if structure.children[name] != first.result_structure:
            message = f"The program {verb} {name} in other containers than `start` does."
            raise InputError(message, "program")


def _last_result(plan: Plan, me: str, opened: Opened | None) -> dict[str, Any]:
    if opened is None:
        if any(me in slot.receivers for slot in program_of(plan).outputs):
            _log.warning("The checkpoint holds none of its epoch's outputs, so none is given.")
        return dict.fromkeys(map(str, program_of(plan).result_structure.children))
    if opened.fault:
        raise RangeError(opened.fault)
    program, arrays = program_of(plan), iter(opened.arrays)
    leaves = [next(arrays, None) if me in slot.receivers else None for slot in program.outputs]
    return dict(program.assemble(leaves))


def common_epoch(held: Held) -> int | None:
    """The epoch to resume after, or None where no party has trained yet."""
    if len({training for own in held.values() for training, _ in own.values()}) > 1:
        raise MismatchError(f"The checkpoints are of different trainings. {_AFRESH}")
    epochs = {epoch for own in held.values() for epoch in own}
    for epoch in epochs:
        if len({own[epoch] for own in held.values() if epoch in own}) > 1:
            raise MismatchError(
                f"The checkpoints of epoch {epoch} are of different runs. Restore the parties' "
                "directories from the same moment."
            )
    common = max(epochs.intersection(*held.values()), default=-1)
    if max(epochs, default=-1) > common + 1:
        lists = "; ".join(
            f"{party} has {', '.join(f'epoch {epoch}' for epoch in sorted(own)) or 'none'}"
            for party, own in sorted(held.items())
        )
        raise MismatchError(
            f"A checkpoint is missing: {lists}. Nothing was changed. Restore it. {_AFRESH}"
        )
    return common if common >= 0 else None


async def _held(session: Session, own: Mapping[int, Checkpoint], plan: Plan, job: str) -> Held:
    ids = [[n, found.notes.training, found.state.secrets[0].id] for n, found in own.items()]
    announced = await session.announce(f"training with plan {plan.digest}", ids, job)
    return {name: {n: (one, other) for n, one, other in rows} for name, rows in announced.items()}


def _require_ours(checkpoint: Checkpoint, session: Session, start: Plan, plan: Plan) -> None:
    path, notes, state = checkpoint
    for secret in state.secrets:
        if secret.party != session.name:
            raise InputError(f"{path} is {secret.party}'s checkpoint, and this is {session.name}.")
        made = {"parties": secret.roster, **secret.settings}
        made |= {"plan": notes.plan, "`start`": notes.start}
        now = {"parties": session.parties, **secret_settings(session.target_for(program_of(plan)))}
        now |= {"plan": plan.digest, "`start`": start.digest}
        if notes.tracing < TRACING:  # The same function may have had another digest.
            del now["plan"]
        for what, value in now.items():
            if made[what] != value:
                raise MismatchError(
                    f"{path} was made with {what} {made[what]}, and this run has {value}. "
                    f"Nothing was changed. {_AFRESH}"
                )
    if state.structure != program_of(start).result_structure:
        raise InputError(f"{path} is damaged: it does not nest as the state does.")
