"""Collecting and submitting, as processes of a real deployment or within a local run."""

import asyncio
import logging
import socket
from contextlib import AbstractAsyncContextManager
from pathlib import Path

import uvloop

from engine.config.cluster import Cluster, cluster_of, require_hiding, with_contributors
from engine.errors import ConfigError, suggestion
from engine.net.address import Address
from engine.net.identity import Identity
from engine.scenario.schema import Scenario
from engine.scenario.study import Terms, contributors_here, terms_of_study
from engine.workflows.contributors.collecting import collecting
from engine.workflows.contributors.inbox import Receipt
from engine.workflows.contributors.submitting import submit

_log = logging.getLogger("engine.study")


def run_collector(scenario: Scenario, me: str, key: Path | None, listen: str | None) -> None:
    """Until interrupted."""
    terms, cluster = terms_of_study(scenario, me), _cluster(scenario, scenario.contributors)
    identity, address = cluster.identity(me, key), Address.parse(listen) if listen else None

    async def collect() -> None:
        async with collecting_for(terms, cluster, me, identity, address):
            _log.info("Collecting for the study %s. Ctrl-C stops it.", terms.digest)
            await asyncio.Event().wait()

    uvloop.run(collect())


def run_contributor(scenario: Scenario, me: str, key: Path | None) -> tuple[str, list[Receipt]]:
    """The study's digest, and each party's receipt."""
    if scenario.contributors and me not in scenario.contributors:
        hint = suggestion(me, scenario.contributors)
        raise ConfigError(f"--contributor: There is no contributor {me!r}.{hint}")
    for name in sorted(scenario.options.inputs.keys() - {*scenario.contributed}):
        if scenario.holders(name) != scenario.parties:
            raise ConfigError(f"--input: {name!r} is not the contributors' input.")
    terms, cluster = terms_of_study(scenario, me), _cluster(scenario, (me,))
    identity, arrays = cluster.identity(me, key), terms.submission(me)
    return terms.digest, uvloop.run(submit(cluster, me, identity, terms.digest, arrays))


def collecting_for(
    terms: Terms,
    cluster: Cluster,
    me: str,
    identity: Identity,
    listen: Address | socket.socket | None,
) -> AbstractAsyncContextManager[None]:
    inbox = terms.study.inbox_of(me)
    return collecting(cluster, me, identity, inbox, terms.digest, terms.share_bytes, listen)


async def submit_for_all(scenario: Scenario, cluster: Cluster, keys: Path) -> None:
    """In a local run. The next file is read while a few submissions are under way."""
    terms = terms_of_study(scenario, scenario.parties[0])
    names = iter(contributors_here(terms.scenario))

    async def one_by_one() -> None:
        for name in names:
            identity = Identity.named(name, keys)
            await submit(cluster, name, identity, terms.digest, terms.submission(name))

    await asyncio.gather(*(one_by_one() for _ in range(4)))


def _cluster(scenario: Scenario, contributors: tuple[str, ...]) -> Cluster:
    require_hiding(scenario.settings)
    cluster = cluster_of(scenario.document, scenario.options.settings)
    return with_contributors(cluster, scenario.document, contributors)
