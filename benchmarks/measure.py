"""Start each system's parties, let the systems take turns at a workload, and check the answers."""

import socket
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from math import inf
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from benchmarks.worker import NAMES, BenchmarkError, Line, Task, ask, start_worker
from benchmarks.workloads import WORKLOADS
from engine.config.cluster import DEALER
from engine.net.identity import write_identity


class Pairing(NamedTuple):
    parties: int
    spu_protocol: str


PROTOCOLS = {
    "3pc": Pairing(3, "ABY3"),
    "2pc-dealer": Pairing(2, "SEMI2K"),
    "2pc": Pairing(2, "CHEETAH"),
}
_FLOAT_ERROR = 1e-12
"""Of numpy's own answer. It matters only with very many fraction bits."""


@dataclass(frozen=True)
class Measurement:
    seconds: float
    """The median of `runs`."""
    runs: list[float]
    bytes: int
    rounds: int
    peak_memory: int
    error: float
    first_run: float | None = None
    """The seconds of Hushring's first warm-up, without compiling."""


@dataclass(frozen=True)
class Comparison:
    workload: str
    size: int
    hushring: Measurement
    spu: Measurement | None
    ratio: float | None
    """SPU's time over Hushring's."""
    ratio_on_avx2: float | None = None


@dataclass
class _System:
    """The running parties of Hushring or of SPU."""

    task: Task
    parties: list[Line]
    client: Line | None = None
    _traffic: list[dict[str, Any]] = field(default_factory=list)
    _runs: list[list[dict[str, Any]]] = field(default_factory=list)

    def warm_up(self) -> None:
        self._traffic = ask(self.parties, "warm up")
        if self.client is None:  # Hushring's second run records its tapes.
            self.run()
            self._runs.clear()

    @property
    def seconds(self) -> list[float]:
        return [max(party["seconds"] for party in run) for run in self._runs]

    def run(self) -> None:
        if self.client is None:
            ask(self.parties, "prepare")
        self._runs.append(ask(self.parties, "run"))

    def finish(self) -> Measurement:
        ask(self.parties, "finish")
        if self.client:
            ask([self.client], "open")
        return Measurement(
            seconds=median(self.seconds),
            runs=self.seconds,
            bytes=sum(party["bytes"] for party in self._traffic),
            rounds=max(party["rounds"] for party in self._traffic),
            peak_memory=max(party["memory"] for party in self._runs[-1]),
            error=_largest_error(self.task),
            first_run=None if self.client else max(party["seconds"] for party in self._traffic),
        )


def compare(
    workload: str,
    size: int,
    settings: Mapping[str, Any],
    runs: int,
    spu_python: str | None,
    patience: float = inf,
    path: str | None = None,
    spu_format: Mapping[str, int] | None = None,
) -> Comparison:
    """`settings` are Hushring's, and must state the protocol, the ring and the fraction bits.

    A system takes no further turn once its runs add up to `patience` seconds. `path` is that of
    Hushring's kernels. SPU has our ring and fraction bits, unless `spu_format` names others.
    """
    with ExitStack() as stack:
        systems = [stack.enter_context(_hushring(workload, size, settings, path))]
        if spu_python:
            theirs = WORKLOADS[workload].stand_in or workload
            spu_settings = {**settings, **(spu_format or {})}
            systems.append(stack.enter_context(_spu(theirs, size, spu_settings, spu_python)))
        ours, *others = _take_turns(systems, runs, patience)
    _verify(workload, settings, ours)
    spu = others[0] if others else None
    return Comparison(workload, size, ours, spu, spu.seconds / ours.seconds if spu else None)


def with_and_without_checks(
    workload: str, settings: Mapping[str, Any], runs: int, patience: float
) -> list[Measurement]:
    with ExitStack() as stack:
        size = WORKLOADS[workload].size
        systems = [
            stack.enter_context(_hushring(workload, size, {**settings, "checks": checks}))
            for checks in (True, False)
        ]
        both = _take_turns(systems, runs, patience)
    for measured in both:
        _verify(workload, settings, measured)
    return both


def _take_turns(systems: list[_System], runs: int, patience: float) -> list[Measurement]:
    for _ in range(runs):
        for system in systems:
            if sum(system.seconds) < patience:
                system.run()
    return [system.finish() for system in systems]


def _verify(workload: str, settings: Mapping[str, Any], ours: Measurement) -> None:
    allowed = WORKLOADS[workload].last_places / 2 ** settings["fraction_bits"] + _FLOAT_ERROR
    if not ours.error <= allowed:
        raise BenchmarkError(f"{workload} is off by {ours.error:.3g}; the limit is {allowed:.3g}.")


@contextmanager
def _hushring(
    workload: str, size: int, settings: Mapping[str, Any], path: str | None = None
) -> Iterator[_System]:
    count = PROTOCOLS[settings["protocol"]].parties
    with TemporaryDirectory() as directory, ExitStack() as stack:
        for name in (*NAMES[:count], DEALER):
            write_identity(name, directory)
        *ports, spare = _free_ports(count + 1)
        dealer_port = spare if settings["protocol"] == "2pc-dealer" else None
        task = Task(workload, size, dict(settings), ports, directory, dealer_port, path)
        if dealer_port:
            dealer = start_worker(sys.executable, "benchmarks.hushring_dealer", task)
            ask([stack.enter_context(dealer)], "listen")
        system = _System(task, _parties(stack, sys.executable, "benchmarks.hushring_party", task))
        system.warm_up()
        yield system


@contextmanager
def _spu(workload: str, size: int, settings: Mapping[str, Any], python: str) -> Iterator[_System]:
    count, protocol = PROTOCOLS[settings["protocol"]]
    with TemporaryDirectory() as directory, ExitStack() as stack:
        task = Task(
            workload, size, {**settings, "protocol": protocol}, _free_ports(count), directory
        )
        client = stack.enter_context(start_worker(python, "benchmarks.spu_client", task))
        ask([client], "prepare")
        system = _System(task, _parties(stack, python, "benchmarks.spu_party", task), client)
        system.warm_up()
        yield system


def _parties(stack: ExitStack, python: str, module: str, task: Task) -> list[Line]:
    ranks = range(len(task.ports))
    return [stack.enter_context(start_worker(python, module, task, rank)) for rank in ranks]


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]


def _largest_error(task: Task) -> float:
    expected = WORKLOADS[task.workload].function(np, task.size, *task.operands())
    answer = np.load(task.path("answer.npy"))
    if answer.shape != expected.shape:
        raise BenchmarkError(f"{task.workload} gave shape {answer.shape}, not {expected.shape}.")
    return float(np.abs(answer.astype(float) - expected).max())
