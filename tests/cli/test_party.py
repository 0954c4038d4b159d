"""A real deployment: each party is its own command, in a directory with only its own secrets."""

import json
import re
import shutil
import signal
import socket
import stat
from contextlib import ExitStack

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.hashes import SHA256

from tests.cli.command import (
    JOIN,
    JOINED,
    MEAN,
    PROGRAM,
    SCENARIO,
    SENIOR,
    finish,
    hushring,
    rows_of,
    start,
    write_join,
    write_payroll,
)

PARTIES = ("alice", "bob", "carol")
ROSTER = """\
wait: 30
parties:
  alice: {address: "127.0.0.1:%d", certificate: alice.crt}
  bob: {address: "127.0.0.1:%d", certificate: bob.crt}
  carol: {certificate: carol.crt}
"""


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    directory = tmp_path_factory.mktemp("keys")
    for name in PARTIES:
        (directory / f"{name}.txt").write_text(hushring("keygen", name, "--out", directory).stdout)
    return directory


@pytest.fixture
def hosts(tmp_path, keys):
    with ExitStack() as stack:
        free = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
        roster = ROSTER % tuple(server.getsockname()[1] for server in free)
    for name in PARTIES:
        write_payroll(tmp_path / name, roster + SCENARIO.partition("\n")[2])
        for file in [*keys.glob("*.crt"), keys / f"{name}.key"]:
            shutil.copy(file, tmp_path / name)
        for file in (tmp_path / name).glob("*.csv"):
            if file.stem != name:
                file.unlink()
    return tmp_path


def run_all(hosts, **flags):
    with ExitStack() as stack:
        processes = {}
        for name in PARTIES:
            file = hosts / name / "s.yaml"
            processes[name] = start("run", file, "--party", name, "--json", *flags.get(name, ()))
            stack.callback(processes[name].kill)
        return {name: finish(process) for name, process in processes.items()}


def test_keygen_prints_the_fingerprint_and_never_overwrites(keys):
    key = (keys / "alice.key").read_bytes()
    certificate = x509.load_pem_x509_certificate((keys / "alice.crt").read_bytes())
    assert certificate.fingerprint(SHA256()).hex(":").upper() in (keys / "alice.txt").read_text()
    assert stat.S_IMODE((keys / "alice.key").stat().st_mode) == 0o600
    assert "already exists" in hushring("keygen", "alice", "--out", keys, status=2).stderr
    assert (keys / "alice.key").read_bytes() == key


@pytest.mark.parametrize("days", ["0", "36501"])
def test_keygen_refuses_an_impossible_lifetime(tmp_path, days):
    assert "--days" in hushring("keygen", "a", "--out", tmp_path, "--days", days, status=2).stderr
    assert not list(tmp_path.iterdir())


def test_each_party_learns_only_its_own_outputs(hosts):
    (hosts / "bob/bob.key").rename(hosts / "elsewhere.key")
    (hosts / "bob/bob.csv").rename(hosts / "export.csv")
    # Alice's own copy has an address that she must not bind, as behind NAT.
    file = hosts / "alice/s.yaml"
    real = re.search(r"127[\d.:]+", file.read_text())[0]
    file.write_text(file.read_text().replace(real, "127.0.0.1:1"))
    done = run_all(
        hosts,
        alice=["--listen", real],
        bob=["--key", hosts / "elsewhere.key", "--input", f"grades={hosts}/export.csv"],
    )
    assert [done[name].returncode for name in PARTIES] == [0, 0, 0], done
    assert [json.loads(done[name].stdout)["outputs"] for name in PARTIES] == [
        {"alice": pytest.approx({"mean": MEAN, "senior": SENIOR}, abs=1e-5)},
        {"bob": pytest.approx({"mean": MEAN}, abs=1e-5)},
        {"carol": {}},
    ]
    assert "carol's secret `value`" in done["alice"].stderr
    assert "1200.5" not in done["alice"].stderr
    assert "Warning" not in done["carol"].stderr


@pytest.mark.parametrize("fault", ["input", "approval"])
@pytest.mark.long
def test_the_others_learn_only_that_a_party_withdrew(hosts, fault):
    if fault == "input":
        (hosts / "alice/alice.csv").write_text("salary\n1\n-5\n3\n")
    done = run_all(hosts, alice=["--approve", "0" * 64] if fault == "approval" else [])
    cause = {"input": "outside the declared range", "approval": "not the approved plan"}[fault]
    assert [done[name].returncode for name in PARTIES] == [2, 1, 1], done
    assert cause in done["alice"].stderr
    for name in "bob", "carol":
        assert "alice withdrew" in done[name].stderr
        assert cause not in done[name].stderr


@pytest.mark.long
@pytest.mark.parametrize(
    ("flags", "cause", "told"),
    [
        (["--input=salaries=typo.csv"], "typo.csv", "alice withdrew"),
        (["--set=rign=64"], "Did you mean 'ring'", "alice withdrew"),
        (["--set=ring=64"], "ring is", "ring is"),
    ],
)
def test_a_late_party_is_told_by_whoever_has_stayed(hosts, flags, cause, told):
    def until_the_error(process):
        shown = ""
        for line in process.stderr:
            if "Ctrl-C is fine" in line:
                return shown.partition("Error: ")[2]
            shown += line
        raise AssertionError(shown)

    with ExitStack() as stack:

        def begin(name, *flags):
            file = hosts / name / "s.yaml"
            process = start("run", file, "--party", name, "--set=wait=300", *flags)
            stack.callback(process.kill)
            return process

        alice, bob = begin("alice", *flags), begin("bob")
        assert cause in until_the_error(alice)
        assert told in until_the_error(bob)
        alice.send_signal(signal.SIGINT)
        assert finish(alice).returncode == 130
        carol = finish(begin("carol"))
        assert (carol.returncode, finish(bob).returncode) == (1, 1)
        assert told in carol.stderr and (cause == told or cause not in carol.stderr)


@pytest.mark.long
def test_different_programs_do_not_run(hosts):
    (hosts / "bob/payroll.py").write_text(PROGRAM.replace("> 3", "> 4"))
    for name, done in run_all(hosts).items():
        assert (done.returncode, done.stdout) == (1, "")
        assert name == "bob" or "bob" in done.stderr.partition("Error: ")[2]


@pytest.mark.long
def test_a_join_needs_each_table_only_at_its_owner_and_the_same_categories(hosts):
    for name in PARTIES:
        roster = (hosts / name / "s.yaml").read_text().partition("program")[0]
        write_join(hosts / name, roster + JOIN.partition("\n")[2])
    (hosts / "bob/claims.csv").rename(hosts / "export.csv")
    for file in "alice/claims", "bob/patients", "carol/claims", "carol/patients":
        (hosts / f"{file}.csv").unlink()
    flags = {"bob": ["--input", f"people={hosts}/export.csv"]}
    done = run_all(hosts, **flags)
    assert [done[name].returncode for name in PARTIES] == [0, 0, 0], done
    assert rows_of(json.loads(done["alice"].stdout)["outputs"]["alice"]) == JOINED

    file = hosts / "bob/s.yaml"
    file.write_text(file.read_text().replace("north, south", "south, north"))
    for done in run_all(hosts, **flags).values():
        assert (done.returncode, done.stdout) == (1, "")
        assert "the categories of people.region" in done.stderr


@pytest.mark.long
def test_sigterm_ends_a_waiting_party_like_ctrl_c(hosts):
    process = start("run", hosts / "carol/s.yaml", "--party", "carol")
    assert "waiting for" in process.stderr.readline()
    process.send_signal(signal.SIGTERM)
    done = finish(process)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (143, "Interrupted.")


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--party", "alice", "--set", "protocol=clear"], 2, "--party refuses it"),
        (["--party", "alise"], 2, "Did you mean 'alice'"),
        (["--party", "bob"], 2, "no key for bob"),
        (["--party", "alice", "--listen", "7001"], 2, "HOST:PORT"),
        (["--party", "alice"], 1, "bob"),
    ],
)
@pytest.mark.long
def test_a_party_that_cannot_run_says_why(hosts, flags, status, message):
    done = hushring("run", hosts / "alice/s.yaml", "--set=wait=0.3", *flags, status=status)
    assert message in done.stderr.partition("Error: ")[2]
