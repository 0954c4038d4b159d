"""A process that answers the benchmark's commands, as lines of JSON on a socket pair.

Both ends are here. Workers may run under another interpreter, so this needs no more than numpy.
"""

import json
import resource
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from selectors import EVENT_READ, DefaultSelector
from typing import Any

from benchmarks.workloads import WORKLOADS, Array

_CHECKOUT = Path(__file__).parent.parent
NAMES = ("alice", "bob", "carol")


class BenchmarkError(Exception):
    pass


@dataclass(frozen=True)
class Task:
    """What each worker of one system is told at its start."""

    workload: str
    size: int
    settings: dict[str, Any]
    """In the terms of the worker's system, and always with `fraction_bits`."""
    ports: list[int]
    """One for each party, on 127.0.0.1."""
    directory: str
    dealer_port: int | None = None
    kernel_path: str | None = None
    """Of Hushring's kernels, if not the fastest."""

    def operands(self) -> list[Array]:
        return WORKLOADS[self.workload].operands(self.size, self.settings["fraction_bits"])

    def path(self, name: str) -> Path:
        return Path(self.directory, name)


class Line:
    """One end of the socket pair. The two ends speak in turn."""

    def __init__(self, end: socket.socket) -> None:
        self.socket = end

    def send(self, message: Any) -> None:
        self.socket.sendall(json.dumps(message).encode() + b"\n")

    def receive(self) -> Any:
        """The next message, or None when the other end has gone."""
        with self.socket.makefile("rb") as stream:
            return json.loads(stream.readline() or "null")


@contextmanager
def start_worker(python: str, module: str, task: Task, rank: int = 0) -> Iterator[Line]:
    ours, theirs = socket.socketpair()
    command = [python, "-m", module, str(theirs.fileno()), json.dumps(asdict(task)), str(rank)]
    with ours:
        with theirs:
            process = subprocess.Popen(
                command,
                cwd=_CHECKOUT,
                pass_fds=[theirs.fileno()],
                stdout=subprocess.DEVNULL,
                process_group=0,  # Ctrl-C reaches us alone, and we end the workers.
            )
        try:
            yield Line(ours)
        finally:
            process.kill()
            process.wait()


def ask(workers: Sequence[Line], command: str) -> list[Any]:
    """Give all the workers a command at once, and collect their answers as they come."""
    answers: dict[Line, Any] = {}
    with DefaultSelector() as selector:
        try:
            for worker in workers:
                worker.send(command)
                selector.register(worker.socket, EVENT_READ, worker)
            while len(answers) < len(workers):
                for key, _ in selector.select():
                    answers[key.data] = key.data.receive()
                    if answers[key.data] is None:
                        raise ConnectionError
                    selector.unregister(key.fileobj)
        except ConnectionError:
            raise BenchmarkError(f"A worker ended during {command!r}. See above for why.") from None
    return [answers[worker] for worker in workers]


def assignment() -> tuple[Line, Task, int]:
    """In a worker: its line to the benchmark, its task and its rank."""
    descriptor, task, rank = sys.argv[1:]
    return Line(socket.socket(fileno=int(descriptor))), Task(**json.loads(task)), int(rank)


def peak_memory() -> int:
    """The most bytes that this process has had resident."""
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux, ru_maxrss starts from the parent's.
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
