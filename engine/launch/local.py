"""A run on one machine: a process for each party, on loopback, with throwaway certificates.

The dealer gets a process too, where there is material for it to make, and contributors share one.

The parent opens no input file. It hands the listening sockets down, and ends all its children when
it ends itself. If it is killed, the children see their pipe close and end too.
"""

import logging
import os
import selectors
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

from engine.config.cluster import CONTRIBUTORS, DEALER
from engine.config.throwaway import on_loopback
from engine.errors import REFILL, ConfigError, Error, PeerError, PreprocessingError
from engine.launch.process import Pipe, start_child
from engine.scenario.schema import Scenario
from engine.scenario.shards_entry import require_own_addresses
from engine.scenario.work import Outcome, ProgressReport, Work

_CAUSE_WITHIN = 1.0  # seconds to wait for the cause, after a party reports only its echo


class _Child(NamedTuple):
    name: str
    process: subprocess.Popen[bytes]
    pipe: Pipe


def run_locally(
    scenario: Scenario, work: Work, progress: ProgressReport, audit: Path | None = None
) -> dict[str, Outcome]:
    """All parties write to the one `audit` file."""
    if scenario.shards:
        require_own_addresses(scenario.document, scenario.shards)
    if work.store is not None:
        _require_directory_of_stores(work.store)
        is_read = scenario.settings.traits.has_offline_phase and not work.preprocess_runs
        if is_read and not os.path.exists(work.store):
            raise PreprocessingError(f"There is no store {work.store}.", REFILL)
    makes_material = work.store is None or work.preprocess_runs > 0
    needs_dealer = scenario.settings.traits.has_dealer and makes_material
    everyone = scenario.parties + (DEALER,) * needs_dealer
    with ExitStack() as stack:
        loopback = on_loopback(everyone + scenario.contributors, everyone)
        contacts, keys, listeners = stack.enter_context(loopback)
        children = [_start(name, [listener], stack) for name, listener in listeners.items()]
        if scenario.contributors and not work.preprocess_runs:
            children.append(_start(CONTRIBUTORS, [], stack))
        options = scenario.options._replace(inbox=f"{keys}/{{party}}.inbox")
        orders = {"options": options, "contacts": contacts, "keys": keys, "work": work}
        _tell(children, orders | {"audit": audit})
        return _collect(children, scenario.parties, progress)


def _tell(children: list[_Child], message: Any) -> None:
    for child in children:
        with suppress(ConnectionError):  # `_collect` reports a child that is already dead.
            child.pipe.send(message)


def _require_directory_of_stores(directory: Path) -> None:
    from engine.preprocessing.store.ledger import LEDGER  # Not at the top: it loads numpy.

    if os.path.exists(directory / LEDGER):
        raise ConfigError(
            f"{directory} is one party's store. Add --party NAME, or name the directory that "
            "holds a store for each party."
        )


def _start(name: str, listeners: list[socket.socket], stack: ExitStack) -> _Child:
    process, pipe = start_child("engine.launch.child", name, sockets=listeners)
    for listener in listeners:
        listener.close()
    stack.enter_context(pipe.connection)
    stack.callback(process.wait)
    stack.callback(process.kill)
    return _Child(name, process, pipe)


def _collect(
    children: list[_Child], parties: tuple[str, ...], progress: ProgressReport
) -> dict[str, Outcome]:
    """Every party's outcome, or the first real cause of a failure.

    When one party fails, the others fail with a PeerError, which may well arrive first.
    """
    outcomes: dict[str, Outcome] = {}
    logged: set[tuple[Any, ...]] = set()
    echo: PeerError | None = None
    deadline = 0.0
    with selectors.DefaultSelector() as selector:
        for child in children:
            selector.register(child.pipe.connection, selectors.EVENT_READ, child)
        serving = sum(child.name == DEALER for child in children)  # It has no outcome.
        while len(selector.get_map()) > serving and (echo is None or time.monotonic() < deadline):
            for key, _ in selector.select(deadline - time.monotonic() if echo else None):
                child = key.data
                messages = child.pipe.receive()
                if messages is None:
                    raise _died(child)
                for kind, body in messages:
                    if kind == "progress" and child is children[0]:
                        progress(*body)
                    elif kind == "log" and body not in logged:
                        logged.add(body)
                        logging.getLogger(body[0]).log(body[1], "%s", body[2])
                    elif kind == "submitted":
                        _tell(children, "submitted")
                        selector.unregister(key.fileobj)
                    elif kind == "outcome":
                        from engine.cost.profile import from_dict  # It loads numpy.

                        outcomes[child.name] = Outcome(body[0], from_dict(body[1]), *body[2:])
                        selector.unregister(key.fileobj)
                    elif kind == "error":
                        if not isinstance(body, PeerError):
                            raise body
                        if echo is None:
                            echo, deadline = body, time.monotonic() + _CAUSE_WITHIN
                        selector.unregister(key.fileobj)
    if echo:
        raise echo
    return {name: outcomes[name] for name in parties}


def _died(child: _Child) -> Error:
    status = child.process.wait()
    how = f"by signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"with {status}"
    return PeerError(child.name, f"{child.name}'s process ended {how}.")
