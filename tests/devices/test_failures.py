"""What a failing or slow step shows the other parties, and that none is left waiting."""

import asyncio
import time

import numpy as np
import pytest

import engine
from engine import devices
from engine.devices.paillier import PrivateKey
from tests.devices.apart import NAMES


def test_the_others_hear_the_same_whatever_a_step_raises(apart):
    kinds = KeyError, engine.InputError, engine.MismatchError, engine.PreprocessingError
    errors = [*(kind("s3cret") for kind in kinds), engine.PeerError("bob", "s3cret")]

    def fail(error):
        raise error

    def script(cluster, me):
        heard = []
        for error in errors:
            with pytest.raises(Exception) as caught:
                devices.wait(cluster.local("alice")(fail)(error))
            heard.append(caught.value)
        return heard

    outcomes = apart(script)
    assert outcomes.pop("alice") == errors
    for error in outcomes["bob"] + outcomes["carol"]:
        assert type(error) is engine.PeerError and error.peer == "alice"
        assert "alice withdrew from job" in str(error) and "s3cret" not in str(error)


@pytest.mark.parametrize("kind", [asyncio.CancelledError, GeneratorExit, KeyboardInterrupt])
def test_no_exception_of_a_step_stops_the_cluster(kind):
    def fail():
        raise kind

    with devices.init(NAMES[:2]) as cluster:
        alice = cluster.local("alice")
        failed = alice(fail)()
        assert kind.__name__ in str(failed.outcomes["alice"].exception(timeout=20))
        with pytest.raises(RuntimeError):
            devices.wait(failed)
        assert devices.reveal(alice(abs)(-1)) == 1


def test_only_the_keeper_learns_that_a_decrypted_value_overflows(apart):
    pytest.importorskip("gmpy2")

    def script(cluster, me):
        x = devices.to(cluster.encrypted("alice", 2048), 2**40, owner="bob") * 2**40
        raised = []
        for call in (lambda: devices.wait(x.to(cluster.local("alice"))), lambda: devices.reveal(x)):
            try:
                call()
            except engine.Error as error:
                raised.append((type(error), "did not join" in str(error)))
        return raised

    theirs = [(engine.PeerError, False)]
    assert apart(script) == {
        "alice": [(engine.RangeError, False)] * 2,
        "bob": theirs,
        "carol": theirs,
    }


@pytest.mark.long
def test_a_long_decryption_does_not_count_against_wait(monkeypatch):
    pytest.importorskip("gmpy2")
    decrypt = PrivateKey.decrypt_integers
    monkeypatch.setattr(
        PrivateKey, "decrypt_integers", lambda *given: time.sleep(2.5) or decrypt(*given)
    )
    with devices.init(NAMES, wait=2) as cluster:
        x = devices.to(cluster.encrypted("alice", 2048), np.arange(2), owner="bob")
        assert devices.reveal(x.to(cluster.secure())).tolist() == [0, 1]


@pytest.mark.parametrize("route", ["shares", "ciphertexts"])
def test_a_fault_stays_private_through_its_receivers_own_steps(apart, route):
    pytest.importorskip("gmpy2")
    ran = []

    def script(cluster, me):
        alice, secure, raised = cluster.local("alice"), cluster.secure(), []
        encrypted = cluster.encrypted("alice", 2048)
        z = secure(np.log)(devices.to(secure, 0.0, owner="bob"))
        z = (z if route == "shares" else z.to(encrypted)).to(alice)
        doubled = (z * 2).to(alice)
        saved = alice(lambda x: ran.append(x))(doubled)
        for result in (saved, doubled.to(encrypted), doubled.to(secure)):
            try:
                devices.wait(result)
                raised.append(None)
            except engine.Error as error:
                raised.append(type(error))
        return raised, devices.reveal(alice(abs)(-1))

    theirs = [None, None, engine.PeerError], 1
    assert apart(script) == {"alice": ([engine.RangeError] * 3, 1), "bob": theirs, "carol": theirs}
    assert not ran


def test_a_range_error_that_all_have_seen_fails_the_next_step_for_all(apart):
    def fail():
        raise engine.RangeError("too large")

    def script(cluster, me):
        alice = cluster.local("alice")
        devices.wait(alice(fail)() + 1)

    outcomes = {name: type(error) for name, error in apart(script).items()}
    assert outcomes == dict.fromkeys(NAMES, engine.PeerError) | {"alice": engine.RangeError}
