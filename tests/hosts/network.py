"""Hosts of their own on one machine. This needs Linux, root and iproute2.

Each host is a network namespace with one link to a bridge, which is in another, and no route
beyond it. A host's commands see its own directory, and none of the other hosts'.
"""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.cli.command import ROOT, finish

# It reads the namespaces' names until its pipe closes, so it tidies up after a killed test too.
TIDY = """
for space in $(cat); do
    for round in 1 2 3; do ip netns pids "$space" | xargs -r kill -9 2>/dev/null; done
    ip netns delete "$space"
done
rm -rf "$0"
"""
# `ip netns exec` gives each command its own mounts. The host's directory covers all the hosts'.
ENTER = 'mount --bind "$0" "$HOME" && cd "$HOME" && exec "$@"'


def ip(*arguments):
    subprocess.run(["ip", *arguments], check=True)


class Host:
    def __init__(self, space, address, directory, switch, port, stack):
        self.address, self.directory = address, directory
        self._space, self._switch, self._port, self._stack = space, switch, port, stack

    def python(self, *arguments, **environment):
        """A `Popen` of the interpreter itself, so that signals reach it."""
        home = str(self.directory.parent)
        own = {"HOME": home, "TMPDIR": home, "PYTHONPATH": str(ROOT)}
        enter = ["ip", "netns", "exec", self._space, "sh", "-c", ENTER, self.directory]
        process = subprocess.Popen(
            [*enter, sys.executable, *map(str, arguments)],
            env=os.environ | own | environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def start(self, *arguments, **environment):
        """A `Popen` of `hushring`."""
        return self.python("-m", "engine", *arguments, **environment)

    def down(self):
        """Cut the link at the bridge. Packets vanish, and neither end is told."""
        ip("-n", self._switch, "link", "set", "dev", self._port, "nomaster")

    def up(self):
        ip("-n", self._switch, "link", "set", "dev", self._port, "master", "bridge0", "up")


@contextmanager
def open_hosts(*names):
    """A `Host` for each name, at 10.0.0.1 and onwards."""
    root = Path(tempfile.mkdtemp(prefix="hr", dir="/tmp"))  # Ray's sockets need a short path.
    switch = f"hushring-{secrets.token_hex(6)}"
    tidy = subprocess.Popen(
        ["sh", "-c", TIDY, root], stdin=subprocess.PIPE, text=True, start_new_session=True
    )

    def add(space):
        print(space, file=tidy.stdin, flush=True)
        ip("netns", "add", space)

    with tidy, ExitStack() as stack:
        add(switch)
        ip("-n", switch, "link", "add", "name", "bridge0", "up", "type", "bridge")
        hosts = {}
        for number, name in enumerate(names, 1):
            space, port, address = f"{switch}-{number}", f"port{number}", f"10.0.0.{number}"
            add(space)
            far_end = ["peer", "name", "eth0", "netns", space]
            ip("-n", switch, "link", "add", "name", port, "type", "veth", *far_end)
            ip("-n", space, "address", "add", f"{address}/24", "dev", "eth0")
            for device in "lo", "eth0":
                ip("-n", space, "link", "set", "dev", device, "up")
            (root / name).mkdir()
            hosts[name] = Host(space, address, root / name, switch, port, stack)
            hosts[name].up()
        yield hosts


def introduce(hosts):
    """Each makes its key on its own host, and gives the others its certificate."""
    for process in [host.start("keygen", name) for name, host in hosts.items()]:
        succeed(process)
    for name, host in hosts.items():
        for other in set(hosts.values()) - {host}:
            shutil.copy(host.directory / f"{name}.crt", other.directory)


def succeed(process):
    done = finish(process)
    assert done.returncode == 0, done.stderr
    return done
