"""Shards on real Ray. Most tests share two clusters, because starting one is slow."""

import asyncio
import json
import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from importlib import import_module
from ipaddress import ip_address
from pathlib import Path

import numpy as np
import pytest

import engine
from engine.net.identity import write_identity
from engine.preprocessing.store.summary import summary
from engine.workflows import Shards
from tests.cli.command import ROOT, finish, hushring, run_json, start
from tests.launch.sales import (
    BY_FUNCTION,
    PAID,
    PRICE,
    SCENARIO,
    UNSPLIT,
    assert_sales,
    write_sales,
)

pytest.importorskip("ray")
psutil = import_module("psutil")  # Ray brings it.
pytestmark = pytest.mark.long

SHIPPED = "scenarios/breast_cancer/sharded.yaml"
SLOW = "--set=network={rtt_ms: 100, mbit: 1000}"  # So that a shard outlasts its worker's killing.
CLUSTER = """\
import sys
from pathlib import Path
from engine.launch.ray.confinement import start_ray
ray = start_ray(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
print(ray.get_runtime_context().gcs_address, flush=True)
sys.stdin.read()
ray.shutdown()
"""


@pytest.fixture(scope="module")
def clusters():
    """Alice's has two CPUs and bob's three."""
    token = secrets.token_hex(32)
    with ExitStack() as stack:
        heads = []
        for cpus in "23":
            directory = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
            command = [sys.executable, "-c", CLUSTER, directory, cpus, token]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            heads.append(stack.enter_context(subprocess.Popen(command, cwd=ROOT, **pipes)))
        environment = stack.enter_context(pytest.MonkeyPatch.context())
        environment.setenv("RAY_AUTH_MODE", "token")
        environment.setenv("RAY_AUTH_TOKEN", token)
        yield [head.stdout.readline().decode().strip() for head in heads]


@pytest.fixture
def sales(tmp_path, clusters):
    def write(scenario=SCENARIO, addresses=clusters):
        line = "  address: {{alice: '{}', bob: '{}'}}\n".format(*addresses)
        return write_sales(tmp_path, scenario + line)

    return write


@pytest.fixture
def scratch():
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        yield Path(directory)


def next_worker(process, party, shard=r"\d+"):
    lines = []
    for line in process.stderr:
        lines.append(line)
        if found := re.match(rf"Shard {shard} of .*: {party}'s worker is process (\d+)", line):
            return int(found[1])
    raise AssertionError("The run ended before that worker started:\n" + "".join(lines))


def assert_tidied(family, scratch):
    def is_alive(member):
        try:
            return member.is_running() and member.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 30
    while any(map(is_alive, family)) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not [member for member in family if is_alive(member)]
    assert not list(scratch.iterdir())


def test_the_shipped_scenario_equals_the_unsharded_one_though_a_worker_is_killed(scratch):
    process = start("run", SHIPPED, "--json", SLOW, env={**os.environ, "TMPDIR": str(scratch)})
    worker = next_worker(process, "hospital", shard=3)
    family = psutil.Process(process.pid).children(recursive=True)
    time.sleep(0.4)
    os.kill(worker, signal.SIGKILL)
    done = finish(process)
    assert done.returncode == 0, done.stderr
    assert "A worker of hospital died in shard 3 of 3" in done.stderr
    whole = run_json("scenarios/breast_cancer/scenario.yaml")
    assert json.loads(done.stdout)["outputs"] == whole["outputs"]
    assert_tidied(family, scratch)


def test_each_party_has_a_confined_ray_which_ctrl_c_removes(tmp_path, scratch):
    process = start("run", write_sales(tmp_path), SLOW, env={**os.environ, "TMPDIR": str(scratch)})
    try:
        next_worker(process, "bob")
        family = psutil.Process(process.pid).children(recursive=True)
        names, commands, sockets = [], [], []
        for member in family:
            with suppress(psutil.NoSuchProcess):  # Ray's short-lived helpers come and go.
                names.append(member.name())
                commands.append(" ".join(member.cmdline()[:3]))
                sockets += member.net_connections()
    finally:
        process.send_signal(signal.SIGINT)
    assert finish(process).returncode == 130
    assert names.count("gcs_server") == 2
    assert not any("dashboard.py" in command for command in commands)
    hosts = {end.ip for each in sockets for end in (each.laddr, each.raddr) if end}
    assert hosts and all(ip_address(host.removeprefix("::ffff:")).is_loopback for host in hosts)
    assert_tidied(family, scratch)


LATE_CALL = """\
import sys
from pathlib import Path
from engine.launch.ray.confinement import start_ray
ray = start_ray(Path(sys.argv[1]), 1)
ray.shutdown()
ray.init = lambda: sys.exit("Ray would have started anew.")
try:
    ray.put(1)
except ray.exceptions.RaySystemError:
    print("refused")
"""


def test_a_call_after_the_end_starts_no_other_ray(scratch):
    command = [sys.executable, "-c", LATE_CALL, scratch]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert done.stdout == "refused\n", done.stderr


def test_a_deployment_in_which_bob_only_dials_out(sales, tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        port, worker_port = one.getsockname()[1], two.getsockname()[1]
    roster = f"""
  alice: {{address: "127.0.0.1:{port}", certificate: alice.crt}}
  bob: {{certificate: bob.crt}}"""
    text = BY_FUNCTION.replace(" [alice, bob]", roster)
    file = sales(f"{text}  ports: [{worker_port}, {worker_port}]\n")
    for name in "alice", "bob":
        write_identity(name, tmp_path)
    processes = [start("run", file, "--json", "--party", name) for name in ("alice", "bob")]
    alice, bob = map(finish, processes)
    assert (alice.returncode, bob.returncode) == (0, 0), alice.stderr + bob.stderr
    assert json.loads(alice.stdout)["outputs"] == {"alice": {}}
    expected = {"mean": PAID.mean(), "most": PAID.max()}
    assert json.loads(bob.stdout)["outputs"]["bob"] == pytest.approx(expected, abs=1e-6)


def test_the_dealer_serves_shards_at_the_cost_that_check_gives(sales, tmp_path):
    arguments = sales(), "--set=protocol=2pc-dealer"
    run = run_json(*arguments)
    assert_sales(run["outputs"])
    hushring("check", *arguments, "--report", tmp_path / "cost.json")
    cost = json.loads((tmp_path / "cost.json").read_text())
    for phase in "online", "offline":
        assert run["profile"][phase]["bytes"] == cost[phase]["bytes"] > 0


@pytest.mark.parametrize("scenario", [SCENARIO, UNSPLIT], ids=["split", "unsplit"])
def test_workers_fill_a_store_that_one_run_empties(sales, tmp_path, scenario):
    arguments = sales(scenario), "--store", tmp_path / "stores"
    assert "Piece 3 of plan 1" in hushring("preprocess", *arguments).stderr
    run = run_json(*arguments)
    assert_sales(run["outputs"])
    assert run["profile"]["offline"]["bytes"] == 0
    for party in "alice", "bob":
        assert not any(summary(tmp_path / "stores" / party).items.values())


def test_a_shard_is_tried_three_times_on_fresh_material(sales, tmp_path):
    file, store = sales(SCENARIO.replace("count: 3", "count: 1")), tmp_path / "stores"
    arguments = file, "--store", store, "--set=protocol=2pc-dealer"
    hushring("preprocess", *arguments, "--runs", 5)
    process = start("run", *arguments, SLOW, "--set=timeout=5")
    for pause in 0, 0.2, 0.2:  # The first dies before it has met alice's.
        worker = next_worker(process, "bob")
        time.sleep(pause)
        os.kill(worker, signal.SIGKILL)
    done = finish(process)
    assert done.returncode == 1 and "a worker died in each of 3 attempts" in done.stderr
    (left,) = (runs for label, runs in summary(store / "bob").runs.items() if "price" in label)
    assert left == 2


# Python runs it in every process. It notes what the driver hands to Ray and gets back, and the
# party's keys and plain messages.
SPY = """\
import os, sys
def note(kind, value):
    with open(os.path.join({directory!r}, f"{{kind}}-{{os.urandom(8).hex()}}"), "wb") as file:
        file.write(value if isinstance(value, bytes) else repr(value).encode())
if "engine.launch.ray.driver" in sys.orig_argv:
    from engine.launch.ray import confinement
    os.environ.update(confinement._ENVIRONMENT)  # Ray reads some of it on import.
    import ray, ray.actor
    def watch(owner, name):
        real = getattr(owner, name)
        def watched(*args, **kwargs):
            for value in (*args, *(kwargs.get("args") or ()), {{**kwargs, "args": None}}):
                note("ray", value)
            note("ray", result := real(*args, **kwargs))
            return result
        setattr(owner, name, watched)
    watch(ray.actor.ActorHandle, "_actor_method_call")
    watch(ray.actor.ActorClass, "_remote")
    for name in "init", "get", "put":
        watch(ray, name)
    note("ray", dict(os.environ))
elif "engine.launch.child" in sys.orig_argv:
    from engine.launch.ray import envelope
    def pack(value, real=envelope._CODEC.pack):
        note("plain", packed := real(value))
        return packed
    def unpack(packed, real=envelope._CODEC.unpack):
        note("plain", packed)
        return real(packed)
    def agree(self, theirs, real=envelope.Envelope.agree):
        real(self, theirs)
        for key in self._private.private_bytes_raw(), self._sending.key, self._receiving.key:
            note("key", key)
    envelope._CODEC.pack, envelope._CODEC.unpack, envelope.Envelope.agree = pack, unpack, agree
"""


@pytest.mark.parametrize("fails", [False, True], ids=["results", "errors"])
def test_ray_is_handed_and_returns_only_ciphertext(sales, tmp_path, fails):
    (notes := tmp_path / "notes").mkdir()
    (notes / "sitecustomize.py").write_text(SPY.format(directory=str(notes)))
    # The first shard to fail cuts the others short at any point, so a failing run has only one.
    file = sales(SCENARIO.replace("count: 3", "count: 1") if fails else SCENARIO)
    path = os.pathsep.join([str(notes), str(ROOT)])
    if fails:
        np.save(tmp_path / "tax-bob.npy", 0.5)
    environment = {**os.environ, "PYTHONPATH": path}
    done = finish(start("run", file, "--set=protocol=2pc-dealer", env=environment))
    assert done.returncode == fails, done.stderr
    in_ray, plain, keys = (
        [note.read_bytes() for note in notes.glob(f"{kind}-*")] for kind in ("ray", "plain", "key")
    )
    assert keys
    for part in PRICE[0].tobytes(), b"material", b"differ in" if fails else b"secrets":
        assert any(part in text for text in plain), part
    # Each message that the party sealed or opened was seen in Ray, a tag longer.
    assert {len(text) + 16 for text in plain} <= set(map(len, in_ray))
    pieces = {text[at : at + 16] for text in in_ray for at in range(len(text) - 15)}
    for text in plain + keys + [key.hex().encode() for key in keys]:
        assert pieces.isdisjoint(text[at : at + 16] for at in range(len(text) - 15))


def test_a_mismatch_is_not_tried_again(sales, tmp_path):
    file = sales()
    np.save(tmp_path / "tax-bob.npy", 0.5)
    done = hushring("run", file, status=1)
    assert "differ in the public input tax" in done.stderr and "attempt 2" not in done.stderr


def test_one_cluster_under_two_names_is_refused(sales, clusters):
    file = sales(addresses=[clusters[0], clusters[0].replace("127.0.0.1", "localhost")])
    done = hushring("run", file, status=2)
    assert "alice and bob name the same Ray cluster" in done.stderr
    assert "worker is process" not in done.stderr


def test_an_address_without_a_cluster_is_named(sales, clusters):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        done = hushring("run", sales(addresses=[clusters[0], address]), status=2)
    assert f"Cannot join the Ray cluster at {address}" in done.stderr
    assert "refused" in done.stderr


async def test_shards_from_python_run_on_each_party_s_own_ray(clusters, caplog):
    inputs = {"price": engine.Input("alice", PRICE.shape)}
    shards = Shards(
        lambda price: price @ price, inputs, "bob", count=2, split="price", combine="sum"
    )
    hosts = dict.fromkeys(["alice", "bob"], "127.0.0.1")
    caplog.set_level("INFO", "engine.scenario.shards")
    async with engine.testing.loopback(hosts, protocol="2pc-dealer") as parties:
        runs = (
            shards.run(party, given, workers=engine.ray_workers(2, hosts, cluster=cluster))
            for party, given, cluster in zip(
                parties.values(), [{"price": PRICE}, {}], clusters, strict=True
            )
        )
        assert await asyncio.gather(*runs) == [None, pytest.approx(PRICE @ PRICE, abs=1e-5)]
    assert caplog.text.count("worker is process") == 4
