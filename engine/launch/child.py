"""A party, the dealer or all contributors of a local run, started by `local`."""

import asyncio
import logging
import os
import shutil
import socket
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import uvloop

from engine.config.cluster import DEALER, Cluster
from engine.config.throwaway import cluster_from
from engine.errors import Error
from engine.launch.dealer import deal_for_ever
from engine.launch.process import Pipe
from engine.launch.ray.pool import workers_of
from engine.launch.study import collecting_for, submit_for_all
from engine.net.identity import Identity
from engine.runtime.audit import Audit
from engine.runtime.party import Party
from engine.runtime.session import open_session
from engine.scenario.party import prepare, take_part
from engine.scenario.schema import Options, Scenario, load_scenario
from engine.scenario.study import Terms
from engine.scenario.work import Outcome, Work
from engine.workflows.contributors.running import StudyRun

_FILES_TOLD = 10  # Past so many contributors, the log does not say how each file was read.


class _Forward(logging.Handler):
    def __init__(self, pipe: Pipe) -> None:
        super().__init__()
        self._pipe = pipe

    def emit(self, record: logging.LogRecord) -> None:
        _tell(self._pipe, "log", (record.name, record.levelno, record.getMessage()))


def main(me: str, pipe: Pipe, listener: socket.socket | None = None) -> None:
    if (message := next(iter(pipe), None)) is None:
        return
    (orders,) = message
    submitted: Future[None] = Future()
    watcher = threading.Thread(target=_end_with_parent, args=(pipe, orders, submitted))
    watcher.start()
    logging.getLogger().addHandler(_Forward(pipe))
    for name in "engine.files", "engine.job", "engine.scenario.training", "engine.scenario.shards":
        logging.getLogger(name).setLevel(logging.INFO)
    logging.captureWarnings(True)
    try:
        scenario = load_scenario(Options(*orders["options"]))
        cluster = cluster_from(orders["contacts"], scenario.settings, scenario.contributors)
        if listener is None:
            if len(scenario.contributors) > _FILES_TOLD:
                logging.getLogger("engine.files").setLevel(logging.WARNING)
            uvloop.run(submit_for_all(scenario, cluster, orders["keys"]))
            _tell(pipe, "submitted", None)
        else:
            outcome = uvloop.run(_run(scenario, cluster, me, pipe, listener, orders, submitted))
            _tell(pipe, "outcome", (outcome.outputs, outcome.profile.as_dict(), *outcome[2:]))
    except Error as error:
        _tell(pipe, "error", error)
    except MemoryError:
        _tell(pipe, "error", Error(f"{me} ran out of memory."))
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
    watcher.join()


async def _run(
    scenario: Scenario,
    cluster: Cluster,
    me: str,
    pipe: Pipe,
    listener: socket.socket,
    orders: dict[str, Any],
    submitted: Future[None],
) -> Outcome:
    identity = Identity.named(me, orders["keys"])
    if me == DEALER:
        await deal_for_ever(cluster, identity, listener)
    audit = Audit(orders["audit"], me)
    part = prepare(scenario, me, Work(*orders["work"]).of(me))
    if isinstance(part.workflow, StudyRun) and not part.work.preprocess_runs:
        terms = Terms.of(scenario, part.workflow)
        async with collecting_for(terms, cluster, me, identity, listener.dup()):
            await asyncio.wrap_future(submitted)
    reported = -1.0, ""

    def progress(fraction: float, stage: str) -> None:
        nonlocal reported
        if fraction - reported[0] >= 0.002 or stage != reported[1]:
            reported = fraction, stage
            _tell(pipe, "progress", reported)

    async with open_session(
        cluster, me, identity, listen=listener, store=part.work.store, audit=audit
    ) as session:
        workers = workers_of(scenario.shards, me, dict.fromkeys(scenario.parties, "127.0.0.1"))
        return await take_part(part, Party(session), workers, progress)


def _tell(pipe: Pipe, kind: str, body: Any) -> None:
    sys.stdout.flush()  # The parent may end this process as soon as it has the message.
    with suppress(ConnectionError):  # The parent is gone, which `_end_with_parent` deals with.
        pipe.send(kind, body)


def _end_with_parent(pipe: Pipe, orders: dict[str, Any], submitted: Future[None]) -> None:
    """A living parent ends its children itself. A killed one leaves them its tidying up."""
    for _ in pipe:  # All else that it ever says is that the contributors are done.
        submitted.set_result(None)
    for directory in filter(None, (orders["keys"], Work(*orders["work"]).staging)):
        shutil.rmtree(directory, ignore_errors=True)
    os._exit(1)


if __name__ == "__main__":
    name, *sockets = sys.argv[1:]
    to_parent, *listening = (socket.socket(fileno=int(number)) for number in sockets)
    main(name, Pipe(to_parent), *listening)
