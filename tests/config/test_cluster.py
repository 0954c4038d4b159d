import subprocess
import sys

import pytest

from engine.config.cluster import load_cluster
from engine.errors import ConfigError
from engine.net.address import Address
from engine.net.identity import read_certificate, write_identity

CLUSTER = """\
ring: 64
parties:
  alice: {address: "127.0.0.1:7001", certificate: alice.crt}
  bob: {certificate: bob.crt}
"""


@pytest.fixture
def load(tmp_path):
    for name in ("alice", "bob", "dealer"):
        write_identity(name, tmp_path)

    def load(text, **overrides):
        (tmp_path / "c.yaml").write_text(text)
        return load_cluster(tmp_path / "c.yaml", overrides)

    return load


def test_paths_are_relative_to_the_file_and_overrides_win(load, tmp_path):
    cluster = load(CLUSTER + "program: a.py:f\nwait: 9", wait=2)
    alice, bob = cluster.parties
    assert (alice.address, bob.address) == (Address("127.0.0.1", 7001), None)
    assert bob.certificates == (read_certificate(tmp_path / "bob.crt"),)
    assert (cluster.settings.ring, cluster.settings.wait, cluster.dealer) == (64, 2, None)
    assert cluster.identity("bob").key == tmp_path / "bob.key"


def test_a_mapping_is_the_same_as_a_file(load, tmp_path):
    parties = {
        "alice": {"address": "127.0.0.1:7001", "certificate": tmp_path / "alice.crt"},
        "bob": {"certificate": str(tmp_path / "bob.crt")},
    }
    assert load_cluster({"ring": 64, "parties": parties}, {}) == load(CLUSTER)


def test_yaml_and_pydantic_are_not_imported_with_the_module():
    code = "import sys, engine.config.cluster; print({'ruamel', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_dealer_is_read_where_the_protocol_has_one(load):
    text = CLUSTER + 'dealer: {address: "127.0.0.1:7003", certificate: dealer.crt}'
    assert load(text, protocol="2pc-dealer").dealer.name == "dealer"
    assert load(text).dealer is None


def test_in_rotation_the_key_picks_the_certificate(load, tmp_path):
    (tmp_path / "new").mkdir()
    new = write_identity("bob", tmp_path / "new")
    cluster = load(CLUSTER.replace("bob.crt", "[bob.crt, new/bob.crt]"))
    assert cluster.identity("bob", new.key) == new
    (tmp_path / "bob.key").unlink()
    assert cluster.identity("bob") == new


@pytest.mark.parametrize(
    ("me", "key", "message"),
    [
        ("bop", None, "Did you mean 'bob'"),
        ("bob", "alice.key", "does not match the certificate"),
        ("bob", "bob.crt", "not a private key"),
        ("bob", "absent.key", "no key for bob"),
    ],
)
def test_a_wrong_identity_is_named(load, tmp_path, me, key, message):
    with pytest.raises(ConfigError, match=message):
        load(CLUSTER).identity(me, key and tmp_path / key)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ring", "rnig", "c.yaml:1: .*Did you mean 'ring'"),
        ("ring: 64", "ring: '64'", "c.yaml:1: .*Remove the quotes"),
        ("ring: 64", "ring: 63", "c.yaml:1: ring must be"),
        ("ring: 64", "protocol: 2pc-dealer", "c.yaml:1: .*needs a `dealer`"),
        ("address", "adress", "c.yaml:3: .*Did you mean 'address'"),
        (":7001", ":port", "c.yaml:3: "),
        ('address: "127.0.0.1:7001", ', "", "c.yaml:4: .*cannot reach each other"),
        ("bob.crt", "alice.crt", "c.yaml:4: .*same certificate"),
        ("bob.crt", "absent.crt", "c.yaml:4: .*absent.crt"),
        ("{certificate: bob.crt}", "", "c.yaml:4: .*hushring keygen bob"),
        ("bob:", "shared:", "c.yaml:4: .*cannot name a party"),
        ("bob:", "../bob:", "c.yaml:4: .*cannot name a party"),
        ("bob:", "Alice:", "c.yaml:4: .*listed twice"),
    ],
)
def test_a_fault_gets_its_line(load, old, new, message):
    with pytest.raises(ConfigError, match=message):
        load(CLUSTER.replace(old, new))
