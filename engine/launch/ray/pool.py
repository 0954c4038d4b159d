"""A party's workers, and what it agrees with the other parties about each attempt of theirs.

An attempt has two exchanges over the parties' own link. Before it, they swap their workers' ports
and throwaway certificates, so no party's key enters Ray. After it, they swap how it ended, so all
keep the result, or all try again, or all stop.
"""

import asyncio
import logging
import os
import socket
import subprocess
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from engine.config.throwaway import Contact
from engine.errors import ConfigError, Error, InputError, PeerError
from engine.launch.process import start_child
from engine.launch.ray.envelope import Envelope
from engine.net.address import Address
from engine.runtime.party import Party, session_of
from engine.runtime.running import require_count
from engine.scenario.shards_entry import OWN_CLUSTER, Shards
from engine.workflows.workers import Task, Workers, require_ray

_log = logging.getLogger("engine.scenario.shards")

ATTEMPTS = 3
_DRIVER_SLOT = -1  # Workers' slots count from 0.
_TIDY_WITHIN = 20.0
_FINE, _DIED, _CUT_OFF, _FAILED = "fine", "died", "cut off", "failed"


@dataclass(frozen=True)
class _Site:
    """What a party asks of its Ray, and where workers on a party's own host are found."""

    count: int
    cluster: Address | None
    ports: tuple[int, int] | None
    hosts: Mapping[str, str | None]
    """The host at which we dial each party, if it has one."""
    listen: Address | None = None


class _DriverClient:
    """Starts the Ray driver and talks to it. Each slot has at most one request open."""

    def __init__(self) -> None:
        # Ray puts the working directory on the workers' path.
        self._process, self._pipe = start_child("engine.launch.ray.driver", cwd="/")
        self._loop = asyncio.get_running_loop()
        self._open: dict[int, asyncio.Future[Any]] = {}
        self._ended = False
        threading.Thread(target=self._listen, daemon=True).start()

    async def ask(self, slot: int, *request: Any) -> Any:
        """The answer, which may be an Error, or None if the worker has died."""
        answer = self._open[slot] = self._loop.create_future()
        if self._ended:
            self._end()
        with suppress(OSError):  # `_listen` reports it.
            await asyncio.to_thread(self._pipe.send, slot, *request)
        return await answer

    def close(self) -> None:
        with suppress(OSError):
            self._pipe.connection.shutdown(socket.SHUT_RDWR)
        try:
            self._process.wait(_TIDY_WITHIN)
        except subprocess.TimeoutExpired:  # It is still waiting for Ray.
            self._process.terminate()
        self._pipe.connection.close()

    def _listen(self) -> None:
        with suppress(RuntimeError, OSError):  # The loop or the socket is closed.
            for slot, answer in self._pipe:
                self._loop.call_soon_threadsafe(self._deliver, slot, answer)
            self._loop.call_soon_threadsafe(self._end)

    def _deliver(self, slot: int, answer: Any) -> None:
        if (future := self._open.pop(slot, None)) and not future.done():
            future.set_result(answer)

    def _end(self) -> None:
        self._ended = True
        for slot in list(self._open):
            self._deliver(slot, Error("The connection to Ray has ended."))


class WorkerPool:
    def __init__(self, party: Party, site: _Site, driver: _DriverClient, width: int) -> None:
        self.party, self.count = party, site.count
        self.width = width
        """How many tasks may run at once: so many workers fit in every party's cluster."""
        self.fault: Error | None = None
        """Our own first one, which says more than what the others make of it."""
        self._hosts, self._driver = site.hosts, driver
        self._idle: asyncio.Queue[int] = asyncio.Queue()
        self._starting: dict[int, asyncio.Task[Any]] = {}
        self._session = session_of(party)
        settings, host = self._session.settings, site.hosts.get(party.name)
        self._common = {
            "me": party.name,
            "bind": site.listen.host if host and site.listen else host,
            "ports": site.ports,
            "settings": asdict(settings),
        }
        for slot in range(width):
            self._start(slot)

    async def carry_out(self, name: str, task: Callable[[str], Awaitable[Task]]) -> dict[str, Any]:
        """A worker's result. All parties call this alike, and `task` is made anew each attempt."""
        for attempt in range(1, ATTEMPTS + 1):
            job = f"{name}, attempt {attempt}"
            result, lost_by = await self._attempt(job, await task(job))
            if lost_by is None:
                return dict(result)
            if attempt < ATTEMPTS:
                _log.warning("A worker of %s died in %s. All parties run it again.", lost_by, name)
        raise PeerError(
            str(lost_by),
            f"Gave up on {name}: a worker died in each of {ATTEMPTS} attempts, the last at "
            f"{lost_by}. If memory is short, raise `count`.",
        )

    def close(self) -> None:
        for asking in self._starting.values():
            asking.cancel()

    def _start(self, slot: int) -> None:
        """A slot is idle once its worker answers. Without its node, Ray may have no room for it."""
        asking = asyncio.create_task(self._driver.ask(slot, "agree", Envelope().public))
        asking.add_done_callback(lambda _: self._idle.put_nowait(slot))
        self._starting[slot] = asking

    async def _attempt(self, job: str, task: Task) -> tuple[Any, str | None]:
        """The result, or else a party whose worker died."""
        wait, envelope = self._session.settings.wait, Envelope()
        try:
            async with asyncio.timeout(wait):
                slot = await self._session.jobs.unless_lost(asyncio.create_task(self._idle.get()))
                offer = await self._ask(self._driver.ask(slot, "agree", envelope.public))
                if isinstance(offer, bytes):
                    envelope.agree(offer)
                    task = {**self._common, **task, "name": job}
                    offer = await self._ask(self._sealed(slot, envelope, "load", task))
        except TimeoutError:
            offer = self.fault = Error(f"Ray found no room for a worker in {wait:g} s (`wait`).")
        process = offer.pop("process") if isinstance(offer, dict) else None
        offers, lost_by = await self._compare(f"{job}: ready", offer, tell=True)
        if lost_by:
            self._start(slot)
            return None, lost_by
        _log.info("%s: %s's worker is process %d.", job.capitalize(), self.party.name, process)
        contacts = [self._contact(*pair) for pair in offers.items()]
        result = await self._ask(self._sealed(slot, envelope, "run", contacts))
        self._start(slot)
        return result, (await self._compare(f"{job}: ended", result, tell=False))[1]

    async def _sealed(self, slot: int, envelope: Envelope, method: str, body: Any) -> Any:
        sealed = await asyncio.to_thread(envelope.seal, body)
        answer = await self._driver.ask(slot, method, sealed)
        if not isinstance(answer, bytes):
            return answer
        try:
            return await asyncio.to_thread(envelope.open, answer)
        except Error as error:
            return error

    async def _ask(self, asking: Awaitable[Any]) -> Any:
        answer = await self._session.jobs.unless_lost(asyncio.ensure_future(asking))
        if _state(answer) == _FAILED:
            self.fault = self.fault or answer
        return answer

    async def _compare(
        self, job: str, answer: Any, *, tell: bool
    ) -> tuple[dict[str, Any], str | None]:
        """What each party told, and one whose worker died. Any other failure is raised."""
        state = _state(answer)
        facts = {"state": state, "told": answer if tell and state == _FINE else None}
        heard = dict(sorted((await self._session.announce("shards", facts, job)).items()))
        states = {party: facts["state"] for party, facts in heard.items()}
        for decisive in _FAILED, _DIED, _CUT_OFF:
            for party in (party for party in states if states[party] == decisive):
                if decisive == _DIED:
                    return {}, party
                if isinstance(answer, Error):
                    raise answer
                raise PeerError(party, f"{party}'s worker failed in {job.partition(',')[0]}.")
        return {party: facts["told"] for party, facts in heard.items()}, None

    def _contact(self, party: str, offer: Any) -> Contact:
        try:
            host, address = offer["host"] or self._hosts.get(party), None
            if host and offer["port"]:
                address = Address.parse(str(Address(host, offer["port"])))
            if isinstance(offer["certificate"], bytes):
                return party, address, offer["certificate"]
        except (ConfigError, KeyError, TypeError):
            pass
        raise PeerError(party, f"{party} sent a malformed message.")


def _state(answer: Any) -> str:
    if isinstance(answer, Error):
        return _CUT_OFF if isinstance(answer, PeerError) else _FAILED
    return _DIED if answer is None else _FINE


@asynccontextmanager
async def open_pool(site: _Site, party: Party, purpose: str, job: str) -> AsyncIterator[WorkerPool]:
    """Nothing private enters Ray before the parties know that their clusters are apart."""
    session = session_of(party)
    address, wait = site.cluster, session.settings.wait
    cpus = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    driver, pool = _DriverClient(), None
    try:
        start = [address and str(address), min(cpus, site.count)]
        asking = asyncio.ensure_future(driver.ask(_DRIVER_SLOT, *start))
        try:
            facts = await asyncio.wait_for(session.jobs.unless_lost(asking), wait)
        except TimeoutError:
            facts = ConfigError(f"Ray did not answer within {wait:g} s (`wait`).")
        if isinstance(facts, Error):
            session.jobs.refuse(job)
            raise facts
        if site.ports:
            facts["cpus"] = min(facts["cpus"], site.ports[1] - site.ports[0] + 1)
        heard = await session.announce(purpose, facts, job)
        _require_apart({name: facts["nodes"] for name, facts in heard.items()})
        width = min(site.count, *(facts["cpus"] for facts in heard.values()))
        yield (pool := WorkerPool(party, site, driver, width))
    except PeerError as error:
        raise (pool and pool.fault) or error from None
    finally:
        if pool:
            pool.close()
        await asyncio.to_thread(driver.close)


def workers_of(
    shards: Shards | None, me: str, hosts: Mapping[str, str | None], listen: Address | None = None
) -> Workers | None:
    if shards is None:
        return None
    site = _Site(shards.count, shards.addresses.get(me), shards.ports, hosts, listen)
    return partial(open_pool, site)


def ray_workers(
    count: int,
    hosts: Mapping[str, str],
    *,
    cluster: str | None = None,
    ports: tuple[int, int] | None = None,
) -> Workers:
    """Up to `count` workers for a workflow, on this party's own Ray.

    `hosts` has the host of each party that can be dialled. `cluster` is Ray's "HOST:PORT"; without
    it, one is started here. `ports` are the first and the last on which a worker may listen.
    """
    require_ray()
    require_count("count", count)
    if not isinstance(hosts, Mapping) or {*map(type, hosts.values())} != {str}:
        raise InputError('hosts has each party\'s host, as in {"alice": "10.0.0.1"}.')
    ends = [*ports] if isinstance(ports, tuple | list) else []
    is_range = [*map(type, ends)] == [int, int] and 0 < ends[0] <= ends[1] < 65536
    if ports is not None and not is_range:
        raise InputError("ports are the first and the last, as in (7100, 7131).")
    address = None if cluster is None else Address.parse(str(cluster))
    return partial(open_pool, _Site(int(count), address, ports, hosts))


def _require_apart(nodes: Mapping[str, list[str]]) -> None:
    owners: dict[str, str] = {}
    for party in sorted(nodes):
        for node in nodes[party]:
            if owners.setdefault(node, party) != party:
                raise ConfigError(
                    f"{owners[node]} and {party} name the same Ray cluster. {OWN_CLUSTER}"
                )
