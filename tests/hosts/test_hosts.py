"""Real commands, each party on a host of its own."""

import json
import os
import re
import secrets
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.cli.command import finish
from tests.hosts.network import introduce, open_hosts, succeed

pytestmark = pytest.mark.long

NAMES = "alice", "bob", "carol"
PROGRAM = """\
def sales(price, amount):
    paid = price * amount
    return {"total": paid.sum(), "large": paid > 40}
"""
# Carol only dials out, so she and her workers have to find all the others.
SCENARIO = """\
parties:
  alice: {address: "10.0.0.1:7001", certificate: alice.crt}
  bob: {address: "10.0.0.2:7001", certificate: bob.crt}
  carol: {certificate: carol.crt}
program: sales.py:sales
inputs:
  price: {owner: alice, file: price.npy, range: [0, 20]}
  amount: {owner: bob, file: amount.npy, range: [0, 10]}
outputs: {total: carol, large: bob}
"""
SHARDS = """\
shards:
  count: 6
  split: [price, amount]
  combine: {total: sum, large: concatenate}
  address: {alice: "10.0.0.1:6379"}
  ports: [7100, 7103]
"""
PRICE, AMOUNT = np.random.default_rng(5).uniform(0, [[20], [10]], (2, 1001))
CALL = "import socket; socket.create_connection(('10.0.0.1', 7001), 1)"
LISTEN = """\
import signal, socket
server = socket.create_server(('10.0.0.1', 7001))
print(flush=True)
signal.pause()
"""


def deploy(hosts, scenario):
    introduce({name: hosts[name] for name in NAMES})
    for name in NAMES:
        (hosts[name].directory / "s.yaml").write_text(scenario)
        (hosts[name].directory / "sales.py").write_text(PROGRAM)
    np.save(hosts["alice"].directory / "price.npy", PRICE)
    np.save(hosts["bob"].directory / "amount.npy", AMOUNT)


def start_all(hosts, **environment):
    return [hosts[x].start("run", "s.yaml", "--party", x, "--json", **environment) for x in NAMES]


def check(running):
    """Alice's log."""
    done = [succeed(process) for process in running]
    alice, bob, carol = (json.loads(x.stdout)["outputs"] for x in done)
    assert not any(alice.values())
    assert bob == {"bob": {"large": (PRICE * AMOUNT > 40).tolist()}}
    assert carol == {"carol": {"total": pytest.approx(PRICE @ AMOUNT, rel=1e-12)}}
    return done[0].stderr


def test_hosts_are_apart_can_be_cut_off_and_leave_nothing():
    with open_hosts("one", "two") as hosts:
        one, two = hosts.values()
        (one.directory / "secret").touch()
        (two.directory / "own").touch()
        look = f"import os; print(os.listdir(), os.path.exists({str(one.directory)!r}))"
        assert succeed(two.python("-c", look)).stdout == "['own'] False\n"
        routes = succeed(two.python("-c", "import os; os.system('ip route')")).stdout
        assert [route.split()[0] for route in routes.splitlines()] == ["10.0.0.0/24"]
        server = one.python("-c", LISTEN)
        server.stdout.readline()
        space = subprocess.check_output(["ip", "netns", "identify", str(server.pid)], text=True)
        succeed(two.python("-c", CALL))
        one.down()
        assert two.python("-c", CALL).communicate()[1].endswith("timed out\n")
        one.up()
        succeed(two.python("-c", CALL))
    assert server.poll() is not None and not one.directory.parent.exists()
    assert space.rpartition("-")[0] not in subprocess.check_output(["ip", "netns"], text=True)


def test_three_parties_equal_numpy():
    with open_hosts(*NAMES) as hosts:
        deploy(hosts, SCENARIO)
        check(start_all(hosts))


@pytest.fixture
def with_annex():
    """The hosts, with a node of alice's Ray on hers and one on the annex, and its token."""
    pytest.importorskip("ray")
    token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    with open_hosts(*NAMES, "annex") as hosts:
        for host in hosts["alice"], hosts["annex"]:
            script = Path(__file__).with_name("ray_node.py")
            node = host.python(script, host.address, "10.0.0.1:6379", **token)
            assert node.stdout.readline() == "ready\n", finish(node).stderr
        yield hosts, token


def workers_in(lines):
    return (pid for line in lines for pid in re.findall(r"worker is process (\d+)", line))


def both_workers(process):
    """Once each has a shard. Left alone, the first could finish all before the second starts."""
    started = workers_in(process.stderr)
    os.kill(int(first := next(started)), signal.SIGSTOP)
    try:
        return {first, next(pid for pid in started if pid != first)}
    finally:
        os.kill(int(first), signal.SIGCONT)


def test_shards_on_two_ray_nodes_of_one_party_equal_numpy(with_annex):
    hosts, token = with_annex
    deploy(hosts, SCENARIO + SHARDS)
    running = start_all(hosts, **token)
    workers = both_workers(running[0]) | {*workers_in([check(running)])}
    for name in "alice", "annex":  # Ray names a worker's log, on its node, by its process.
        logs = hosts[name].directory.glob("ray/session_2*/logs/worker-*.out")
        assert len(workers & {log.stem.rpartition("-")[2] for log in logs}) == 1


def test_the_shards_of_a_node_that_is_cut_off_go_to_the_other(with_annex):
    hosts, token = with_annex
    deploy(hosts, SCENARIO + SHARDS + "timeout: 20\nnetwork: {rtt_ms: 100, mbit: 1000}\n")
    running = start_all(hosts, **token)
    both_workers(running[0])
    hosts["annex"].down()
    assert "A worker of alice died" in check(running)
