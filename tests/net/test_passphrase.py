"""Keys with a passphrase, and certificates near their end."""

import os
import pty
import select
import subprocess
import sys

import pytest
from cryptography.hazmat.primitives import serialization

from engine.errors import ConfigError
from engine.launch.process import start_child
from engine.net import passphrase
from engine.net.identity import read_certificate, throwaway_identity, warn_if_ending, write_identity
from tests.net.test_strangers import listed

WORDS = "grüne Gurken im März"
COMMAND = """
import os, sys
from engine.cli.terminal import new_passphrase, session
from engine.net.identity import Identity, write_identity
from engine.net.tls import pinned_context

with session():
    assert "HUSHRING_PASSPHRASE" not in os.environ
    if sys.argv[1] == "make":
        write_identity("alice", sys.argv[2], passphrase=new_passphrase())
    else:
        identity = Identity.named("alice", sys.argv[2])
        pinned_context(identity, [identity.check()], server=True)
"""


@pytest.fixture(autouse=True)
def nothing_given(monkeypatch):
    monkeypatch.delenv(passphrase.VARIABLE, raising=False)
    monkeypatch.setattr(passphrase, "_ask", None)
    monkeypatch.setattr(passphrase, "_held", None)


async def test_a_key_opens_with_its_passphrase_alone(cluster, monkeypatch):
    alice = write_identity("alice", cluster.directory / "locked", passphrase=WORDS)
    assert serialization.load_pem_private_key(alice.key.read_bytes(), WORDS.encode())
    members = cluster.roster(alice=listed(alice))
    await cluster.listen("bob", members=members)
    for given, cause in [
        ("", "alice.key needs its passphrase.*HUSHRING_PASSPHRASE"),
        ("gelbe Gurken", "passphrase does not open the key .*alice.key"),
        ("x" * 2000, "1 to 1,023 bytes"),
    ]:
        monkeypatch.setenv(passphrase.VARIABLE, given)
        with pytest.raises(ConfigError, match=cause):
            await cluster.dial("alice", "bob", members=members, identity=alice)
    monkeypatch.setenv(passphrase.VARIABLE, WORDS)
    assert (await cluster.dial("alice", "bob", members=members, identity=alice)).peer == "bob"
    assert cluster.identities["bob"].check()  # A key without one takes no notice.


def test_an_empty_passphrase_writes_no_key(tmp_path):
    with pytest.raises(ConfigError, match="passphrase must have"):
        write_identity("alice", tmp_path, passphrase="")
    assert not list(tmp_path.iterdir())


def test_a_child_does_not_inherit_it(tmp_path, monkeypatch):
    (tmp_path / "looks.py").write_text(f"import os\nexit(3 + ({WORDS!r} in os.environ.values()))")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv(passphrase.VARIABLE, WORDS)
    process, pipe = start_child("looks")
    with pipe.connection:
        assert process.wait() == 3


def on_a_terminal(action, directory, *answers):
    """The status, and all that was shown. A prompt too many would never end."""
    ours, theirs = pty.openpty()
    command = [sys.executable, "-c", COMMAND, action, directory]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(command, **streams, start_new_session=True) as process:
        try:
            shown = b""
            for count, answer in enumerate(answers, 1):
                while shown.count(b": ") < count:
                    assert select.select([ours], [], [], 30)[0]
                    shown += os.read(ours, 4096)
                os.write(ours, answer.encode() + b"\n")
            status = process.wait(30)
            while select.select([ours], [], [], 0.05)[0]:
                shown += os.read(ours, 4096)
            return status, shown.decode()
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


@pytest.mark.long
def test_a_command_asks_once_and_only_on_a_terminal(tmp_path):
    status, shown = on_a_terminal("make", tmp_path, WORDS, "a slip")
    assert status == 2 and "differ" in shown and not list(tmp_path.iterdir())
    assert on_a_terminal("make", tmp_path, WORDS, WORDS)[0] == 0
    status, shown = on_a_terminal("use", tmp_path, WORDS)
    assert status == 0 and shown.strip() == f"Passphrase for {tmp_path}/alice.key:"
    status, shown = on_a_terminal("use", tmp_path, "a slip")
    assert status == 2 and "does not open" in shown
    command = [sys.executable, "-c", COMMAND, "use", tmp_path]
    piped = subprocess.run(command, input=WORDS, capture_output=True, text=True)
    assert piped.returncode == 2 and "needs its passphrase" in piped.stderr
    subprocess.run(command, env={**os.environ, passphrase.VARIABLE: WORDS}, check=True)


async def test_each_certificate_near_its_end_draws_one_warning(cluster, caplog):
    def warned():
        return [record.getMessage().partition(" on ")[0] for record in caplog.records]

    alice, bob = (
        write_identity(name, cluster.directory / "new", days)
        for name, days in (("alice", 29), ("bob", 31))
    )
    members = cluster.roster(alice=listed(alice), bob=listed(bob))
    await cluster.listen("bob", members=members, identity=bob)
    with throwaway_identity("carol") as carol:
        warn_if_ending("carol", read_certificate(carol.certificate))
    assert not warned()
    cluster.endpoint("alice", members, alice)
    assert warned() == ["alice's certificate expires"]
    await cluster.dial("alice", "bob", members=members, identity=alice)
    assert warned() == ["alice's certificate expires"]


async def test_a_peers_certificate_draws_it_too(cluster, caplog, monkeypatch):
    bob = write_identity("bob", cluster.directory / "new", days=2)
    members = cluster.roster(bob=listed(bob))
    await cluster.listen("bob", members=members, identity=bob)
    monkeypatch.setattr("engine.net.identity._warned_of", set())  # As in another process.
    caplog.clear()
    await cluster.dial("alice", "bob", members=members)
    assert "bob's certificate expires on" in caplog.text
