"""A study from Python, for its contributors and its parties alike."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

from engine.api.plan import Plan, trace
from engine.compiler.compile import program_of
from engine.config.cluster import (
    CONTRIBUTORS,
    MIN_CONTRIBUTORS,
    Cluster,
    Config,
    load_cluster,
    name_fault,
    require_hiding,
    unknown_party,
    with_contributors,
)
from engine.config.settings import Settings
from engine.errors import ConfigError, InputError, suggestion
from engine.graph.inputs import PUBLIC
from engine.net.address import Address
from engine.runtime.party import Party
from engine.runtime.running import require_count
from engine.tables.declaring import Input
from engine.tables.schema import ROWS
from engine.workflows.approval import require_approved
from engine.workflows.contributors.collecting import collecting
from engine.workflows.contributors.form import pooled
from engine.workflows.contributors.inbox import Receipt
from engine.workflows.contributors.roll import Attendance
from engine.workflows.contributors.running import StudyRun
from engine.workflows.contributors.submitting import submit
from engine.workflows.workflow import Runnable, Workflow

_Path = str | os.PathLike[str] | None


class Study(Runnable):
    """A function of tables that any number of contributors submit, and that the parties run once.

    The first three arguments, `state` and `min_group` are as for `trace`. A table whose owner is
    "contributors" stands for one contributor's. In place of all those, pass a plan that
    `hushring check` saved. `inbox` is a party's directory, with `{party}` for its name.
    """

    def __init__(
        self,
        fn: Callable[..., Any] | Plan,
        inputs: Mapping[str, Any] | None = None,
        outputs: Any = None,
        *,
        contributors: Iterable[str],
        min_contributors: int = MIN_CONTRIBUTORS,
        inbox: _Path = None,
        state: Mapping[str, Any] | None = None,
        min_group: int | None = None,
    ) -> None:
        names = _checked_names(contributors, min_contributors)
        if isinstance(fn, Plan):
            if any(x is not None for x in (inputs, outputs, state, min_group)):
                raise InputError("A plan has its own inputs, outputs, state and min_group.")
            plan = fn
        else:
            if not isinstance(inputs, Mapping):
                raise InputError("inputs must be a dict from the function's parameters to Inputs.")
            declared = {
                name: pooled(x.packed, names) if _is_contributed(x) else x
                for name, x in inputs.items()
            }
            plan = trace(fn, declared, outputs, state, min_group=min_group)
        program = program_of(plan)
        for name in sorted({CONTRIBUTORS, *names} & {*program.parties}):
            raise InputError(
                f"{name!r} is no party. Contributors learn nothing, and supply only arguments "
                f"that are declared as engine.tables.Input({CONTRIBUTORS!r}, ...)."
            )
        for at, (name, spec) in enumerate(program.inputs):
            if spec.owner == PUBLIC and at not in program.state:
                raise InputError(f"Contributors approve the public input {name}. Put it in state.")
        public = {program.inputs[at].name: value for at, value in program.state.items()}
        self._run = StudyRun(plan, names, int(min_contributors), inbox, public, {})

    def __str__(self) -> str:
        return str(self._run.plan)

    def under(self, settings: Settings, parties: Sequence[str]) -> Workflow:
        return self._run

    def digest(self, config: Config, **settings: Any) -> str:
        """The study's terms in this cluster, as `hushring check` shows and `approve` takes them."""
        return self._digest(load_cluster(config, settings))

    async def submit(
        self,
        config: Config,
        me: str,
        inputs: Mapping[str, Any],
        key: _Path = None,
        approve: str | None = None,
        **settings: Any,
    ) -> list[Receipt]:
        """As the contributor `me`, check its tables and send each party its share."""
        if me not in (names := self._run.form.contributors):
            raise ConfigError(f"There is no contributor {me!r}.{suggestion(me, names)}")
        cluster = self._cluster(config, settings, [me])
        digest, identity = self._digest(cluster), cluster.identity(me, key)
        if approve is not None:
            require_approved(approve, digest)
        target = self._run.target(cluster.settings, cluster.names)
        arrays = await asyncio.to_thread(self._run.form.encoded, inputs, target)
        return await submit(cluster, me, identity, digest, arrays)

    @asynccontextmanager
    async def collect(
        self,
        config: Config,
        me: str,
        key: _Path = None,
        listen: str | None = None,
        **settings: Any,
    ) -> AsyncIterator[None]:
        """As the party `me`, take submissions into its inbox until the block ends."""
        cluster = self._cluster(config, settings, self._run.form.contributors)
        if me not in cluster.names:
            raise ConfigError(unknown_party(me, cluster.names))
        size = self._run.form.size(self._run.target(cluster.settings, cluster.names))
        place = self._run.inbox_of(me), self._digest(cluster), size
        address = None if listen is None else Address.parse(str(listen))
        async with collecting(cluster, me, cluster.identity(me, key), *place, address):
            yield

    def attendance(self, party: Party | str) -> Attendance:
        """After a run, from a party's inbox: who was `included`, and who `left_out` and why."""
        return self._run.attendance(party.name if isinstance(party, Party) else party)

    def _digest(self, cluster: Cluster) -> str:
        return self._run.approval(cluster.settings, cluster.names)

    def _cluster(
        self, config: Config, settings: Mapping[str, Any], names: Sequence[str]
    ) -> Cluster:
        cluster = load_cluster(config, settings)
        require_hiding(cluster.settings)
        return with_contributors(cluster, config, names)


def _is_contributed(spec: object) -> bool:
    return isinstance(spec, Input) and spec.packed.parts[ROWS].owner == CONTRIBUTORS


def _checked_names(contributors: Iterable[str], least: int) -> list[str]:
    if isinstance(contributors, str) or not isinstance(contributors, Iterable):
        raise InputError("contributors is a list of names.")
    names = list(contributors)
    for fault in filter(None, (name_fault(name, "contributor") for name in names)):
        raise InputError(fault)
    if len({name.casefold() for name in names}) < len(names):
        raise InputError("contributors names someone twice.")
    require_count("min_contributors", least)
    if least > len(names):
        raise InputError(f"min_contributors is {least}, and there are {len(names)} contributors.")
    return names
