"""One party of a real deployment, in this process.

What can fail before connecting does, and the others are then told that it withdrew, but not why.
"""

import asyncio
import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import uvloop

from engine.api.connect import Connector
from engine.config.cluster import cluster_of
from engine.errors import ConfigError
from engine.launch.ray.pool import workers_of
from engine.net.address import Address
from engine.scenario.party import prepare, take_part
from engine.scenario.schema import PUBLIC, Scenario
from engine.scenario.work import Outcome, ProgressReport, Work
from engine.workflows.contributors.running import StudyRun

_log = logging.getLogger("engine.scenario")


class _UnawaitedThreads(ThreadPoolExecutor):
    """A failed or interrupted run ends now, and not when its abandoned kernels do."""

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        super().shutdown(wait=False, cancel_futures=True)


@contextmanager
def withdrawing(connector: Connector) -> Iterator[None]:
    """Around what a party does before it connects. A failure is raised once the others are told."""
    try:
        yield
    except Exception as error:
        uvloop.run(connector.stay_out(error))
        raise


def run_deployed(
    scenario: Scenario, connector: Connector, work: Work, progress: ProgressReport
) -> Outcome:
    """Run one party of a real deployment, in this process."""
    _, settings, me, key, listen, _ = connector
    with withdrawing(connector):
        _check_deployment(scenario, me)
        cluster = cluster_of(scenario.document, settings)
        identity = cluster.identity(me, key)
        address = Address.parse(listen) if listen else None
        part = prepare(scenario, me, work)
        if isinstance(part.workflow, StudyRun) and not work.preprocess_runs:
            with part.workflow.open(me, scenario.settings, scenario.parties) as inbox:
                inbox.require_unclosed()
    hosts = {m.name: m.address.host if m.address else None for m in cluster.parties}
    workers = workers_of(scenario.shards, me, hosts, address)

    async def connect_and_run() -> Outcome:
        asyncio.get_running_loop().set_default_executor(_UnawaitedThreads())
        async with connector.connect(cluster, identity, address, work.store) as party:
            return await take_part(part, party, workers, progress)

    return uvloop.run(connect_and_run())


def _check_deployment(scenario: Scenario, me: str) -> None:
    if not scenario.settings.traits.hides:
        raise ConfigError(
            f"Protocol {scenario.settings.protocol} keeps nothing secret, so --party refuses it."
        )
    for name, entry in scenario.inputs.items():
        if name in scenario.options.inputs and me not in scenario.holders(name):
            raise ConfigError(f"--input: {name!r} is {entry.owner}'s input, not {me}'s.")
        if entry.value is not None and entry.owner not in (me, PUBLIC):
            _log.warning(
                "%s: %s's secret `value` for %r is in your copy of the file. It is not used here.",
                scenario.document.where(("inputs", name, "value")),
                entry.owner,
                name,
            )
