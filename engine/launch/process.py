"""A child process, and the pipe over which it and its parent exchange messages."""

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import msgpack

from engine.net import passphrase
from engine.scenario.outcomes import OutcomeCodec

_CODEC = OutcomeCodec()


class Pipe:
    """One end of a socket pair. A message is a tuple of values that `OutcomeCodec` can pack."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self._sending = threading.Lock()
        self._unpacker = msgpack.Unpacker(
            max_buffer_size=0, use_list=False, unicode_errors="surrogatepass"
        )

    def send(self, *message: Any) -> None:
        packed = _CODEC.pack(message)
        with self._sending:
            self.connection.sendall(packed)

    def receive(self) -> list[Any] | None:
        """The messages that one read completes, or None once the other end is gone."""
        try:
            data = self.connection.recv(1 << 20)
        except ConnectionError:
            return None
        self._unpacker.feed(data)
        return list(map(_CODEC.decode, self._unpacker)) if data else None

    def __iter__(self) -> Iterator[Any]:
        while (messages := self.receive()) is not None:
            yield from messages


def start_child(
    module: str, *args: str, sockets: Sequence[socket.socket] = (), cwd: str | None = None
) -> tuple[subprocess.Popen[bytes], Pipe]:
    """Run a module. After `args` it is given the descriptors of its pipe and of `sockets`.

    The child has a session of its own, so Ctrl-C reaches the parent alone.
    """
    inherited = {name: x for name, x in os.environ.items() if name != passphrase.VARIABLE}
    ours, theirs = socket.socketpair()
    with theirs:
        handed_down = [each.fileno() for each in (theirs, *sockets)]
        process = subprocess.Popen(
            # With -P and our own path, no engine.py in the working directory can shadow us.
            [sys.executable, "-P", "-m", module, *args, *map(str, handed_down)],
            env={**inherited, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            cwd=cwd,
            pass_fds=handed_down,
            stdin=subprocess.DEVNULL,
            stdout=2,  # What a program prints must not mix with the results.
            start_new_session=True,
        )
    return process, Pipe(ours)
