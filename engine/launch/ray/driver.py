"""The one process of a party that talks to Ray. `open_pool` starts it with a pipe.

Ray takes over signals, logging and the environment, and leaves files behind. Here that harms
nothing, and however the party ends, this process sees the pipe close and ends. It holds
no key: what it relays between the party and a worker is sealed in an `Envelope`.
"""

import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from engine.errors import ConfigError, Error
from engine.launch.process import Pipe
from engine.launch.ray.confinement import join_ray, start_ray

_LONGEST_PARENT = 20  # Ray's Unix sockets lie deep in its directory, and have paths of 103 bytes.


class _Driver:
    def __init__(self, ray: Any, pipe: Pipe) -> None:
        from engine.launch.ray.worker import Worker

        self._ray, self._pipe = ray, pipe
        # Ray must never repeat anything: a shard is run again by all parties, or by none.
        self._actor = ray.remote(num_cpus=1, max_restarts=0, max_task_retries=0)(Worker)
        self._home = ray.get_runtime_context().get_node_id()
        self._workers: dict[int, Any] = {}

    def facts(self) -> dict[str, Any]:
        nodes = [sha256(node["NodeID"].encode()).hexdigest() for node in self._ray.nodes()]
        return {"nodes": nodes, "cpus": max(1, int(self._ray.available_resources().get("CPU", 0)))}

    def relay(self, slot: int, method: str, body: bytes) -> None:
        """Reply with the worker's answer, with an Error of Ray's, or with None if it has died."""
        errors, answer = self._ray.exceptions, None
        try:
            if slot not in self._workers:
                self._workers[slot] = self._actor.remote(self._home)
            answer = self._ray.get(self._workers[slot].handle.remote(method, body))
        except (errors.RayActorError, errors.OutOfMemoryError, errors.ObjectLostError):
            with suppress(Exception):
                self._ray.kill(self._workers.pop(slot))
        except Exception as error:
            answer = Error(f"Ray failed to run a worker, with {type(error).__name__}.")
        with suppress(OSError):
            self._pipe.send(slot, answer)


def serve(pipe: Pipe, directory: Path) -> None:
    requests = iter(pipe)
    slot, address, cpus = next(requests, (0, None, 0))
    if not cpus:
        return
    try:
        ray = join_ray(address) if address else start_ray(directory, cpus)
        driver = _Driver(ray, pipe)
        facts: dict[str, Any] | Error = driver.facts()
    except Exception as error:
        what = f"join the Ray cluster at {address}" if address else "start Ray"
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        facts = ConfigError(f"Cannot {what}: {cause}")
    with suppress(OSError):
        pipe.send(slot, facts)
    for request in requests:
        threading.Thread(target=driver.relay, args=request, daemon=True).start()


def main(pipe: Pipe) -> None:
    parent = tempfile.gettempdir()
    directory = tempfile.mkdtemp(prefix="hr", dir="/tmp" if parent[_LONGEST_PARENT:] else parent)
    if driver := os.fork():  # Ray can end its process on the spot, so another one tidies up.
        pipe.connection.close()
        signal.signal(signal.SIGTERM, lambda *_: os.kill(driver, signal.SIGKILL))
        os.waitpid(driver, 0)
        with suppress(ProcessLookupError):
            os.killpg(driver, signal.SIGKILL)  # The group holds only what the driver started.
        shutil.rmtree(directory, ignore_errors=True)
        return
    os.setpgid(0, 0)
    serve(pipe, Path(directory))
    if ray := sys.modules.get("ray"):
        # Ray would complain of each request that the end of a failed run cuts short.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
        ray.shutdown()
    os._exit(0)


if __name__ == "__main__":
    main(Pipe(socket.socket(fileno=int(sys.argv[1]))))
