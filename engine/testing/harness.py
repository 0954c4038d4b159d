"""A loopback cluster whose members a test can kill, pause, delay and watch."""

import math
import os
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from functools import partial
from numbers import Real
from typing import Any

from engine.config.cluster import DEALER
from engine.errors import InputError, suggestion
from engine.net.link import Link
from engine.preprocessing.dealer.server import Dealer
from engine.runtime.loopback import open_loopback
from engine.runtime.party import Party, session_of
from engine.testing.taps import Received, Valve, Wiretap


class Parties(dict[str, Party]):
    """The parties by name. The methods take a party's name, or "dealer"."""

    def __init__(self, parties: dict[str, Party], dealer: Dealer | None) -> None:
        super().__init__(parties)
        self._parties = parties  # A test may take some out of the dict.
        self._valves: dict[str, list[Valve]] = {name: [] for name in parties}
        self._killed: set[str] = set()
        self._paused: set[str] = set()
        self._delays: dict[str, float] = {}
        self._records: dict[str, list[list[Received]]] = {}
        self._job_names: dict[bytes, str] = {}
        for name, party in parties.items():
            for link in session_of(party).links.values():
                self._adopt(name, link)
            if client := session_of(party).offline.dealer:
                client.on_link = partial(self._adopt, name)
        if dealer is not None:
            self._valves[DEALER] = []
            dealer.on_link = partial(self._adopt, DEALER)

    def kill(self, name: str) -> None:
        """Drop its connections without a goodbye, as when its process dies."""
        self._killed.add(self._known(name))
        if name != DEALER:
            session_of(self._parties[name]).jobs.shut()
        for valve in self._valves[name]:
            valve.link.abort()

    def pause(self, name: str) -> None:
        """Hold back all that it sends and is sent, until `resume`."""
        self._paused.add(self._known(name))
        self._set_valves()

    def resume(self, name: str) -> None:
        self._paused.discard(self._known(name))
        self._set_valves()

    def delay(self, name: str, seconds: float) -> None:
        """Make what it sends from now on arrive so much later."""
        given: object = seconds
        if not isinstance(given, Real) or not 0 <= seconds < math.inf:
            raise InputError(f"A delay is a number of seconds from 0, not {seconds!r}.")
        self._delays[self._known(name)] = float(seconds)
        self._set_valves()

    def record(self, name: str) -> list[Received]:
        """A list that grows by each frame that it receives from now on."""
        if self._known(name) not in self._records:
            self._records[name] = []
            for valve in self._valves[name]:
                self._tap(name, valve.link)
        self._records[name].append([])
        return self._records[name][-1]

    def _known(self, name: str) -> str:
        if not isinstance(name, str) or name not in self._valves:
            known = ", ".join(self._valves)
            raise InputError(f"{name!r} is not one of {known}.{suggestion(name, self._valves)}")
        return name

    def _adopt(self, name: str, link: Link) -> None:
        self._valves[name].append(Valve(link))
        self._set_valves()
        if name in self._records:
            self._tap(name, link)
        if name in self._killed:
            link.abort()

    def _tap(self, name: str, link: Link) -> None:
        Wiretap(link, self._records[name], self._job_name)

    def _job_name(self, job_id: bytes) -> str | None:
        """The dealer knows a job only by its id."""
        if job_id not in self._job_names:
            for party in self._parties.values():
                self._job_names |= {
                    job.id: job.name for job in session_of(party).jobs.running.values()
                }
        return self._job_names.get(job_id)

    def _set_valves(self) -> None:
        for name, valves in self._valves.items():
            for valve in valves:
                shut = name in self._paused or valve.link.peer in self._paused
                valve.set(shut, self._delays.get(name, 0))

    def _restore(self) -> None:
        for valves in self._valves.values():
            for valve in valves:
                valve.remove()


@asynccontextmanager
async def loopback(
    names: Iterable[str],
    *,
    store: str | os.PathLike[str] | None = None,
    audit: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> AsyncIterator[Parties]:
    """Connect a party for each name over mutual TLS, with a dealer if the protocol has one.

    This gives a dict of the parties, which can also `kill`, `pause`, `resume`, `delay` and `record`
    them. With `store`, each party keeps its material in `store/NAME`. All append their lines
    to the one file `audit`. Other keywords are settings.
    """
    async with open_loopback(names, store, settings, audit) as (by_name, dealer):
        parties = Parties(by_name, dealer)
        try:
            yield parties
        finally:
            parties._restore()  # Or the goodbyes would be held back too.
