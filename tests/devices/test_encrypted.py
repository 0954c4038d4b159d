"""The encrypted device, its conversions to and from shares, and the example that uses both."""

import ast
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge

import engine
from engine import devices
from engine.devices import conversion
from engine.devices.paillier import EncryptedArray, PrivateKey
from tests.devices.apart import NAMES, write_cluster

pytest.importorskip("gmpy2")
EXAMPLE = Path(__file__).parents[2] / "examples/vertical_regression.py"
X = np.array([[1.5, -2.25], [0.0, 1e6], [-3.0, 1e-3]])


@pytest.fixture
def places(shared_cluster):
    cluster = shared_cluster
    return *map(cluster.local, NAMES), cluster.secure(), cluster.encrypted(keeper="alice")


def test_another_party_computes_on_ciphertexts_and_only_the_keeper_decrypts(places):
    alice, bob, carol, _, encrypted = places
    at_bob = devices.to(alice, X).to(encrypted).to(bob)
    own, buckets = devices.to(bob, np.array([2.0, -0.5])), devices.to(bob, np.array([1, 0, 1]))
    results = {
        "linear": (at_bob * own + own - at_bob[0]) @ own,
        "sums": (1 - at_bob).sum(0),
        "buckets": at_bob.bucket_sums(buckets, 2),
        "in a step": bob(lambda x, w: {"y": w @ x.T})(at_bob, own)["y"],
    }
    w = np.array([2.0, -0.5])
    wanted = [(X * w + w - X[0]) @ w, (1 - X).sum(0), [X[1], X[0] + X[2]], X @ w]
    for result, expected in zip(results.values(), wanted, strict=True):
        np.testing.assert_allclose(devices.reveal(alice(np.copy)(result.to(alice))), expected)
    at_carol = results["sums"].to(carol)
    assert devices.reveal(carol(isinstance)(at_carol, EncryptedArray))
    np.testing.assert_allclose(devices.reveal(at_carol), wanted[1])
    states = alice.group.runner.states
    assert [bool(states[name].private_keys) for name in NAMES] == [True, False, False]


@pytest.mark.parametrize(
    "settings",
    [
        {"protocol": "3pc"},
        {"protocol": "2pc", "ring": 64},
        {"protocol": "2pc-dealer", "ring": 64, "fraction_bits": 24, "checks": False},
        {"protocol": "3pc", "fraction_bits": 48},
    ],
)
@pytest.mark.long
def test_ciphertexts_become_shares_and_shares_ciphertexts(settings):
    reals = np.array([[0, 1.5, -1.5], [-(2.0**-18), 4000.25, -4000]])
    integers, names = np.array([0, -1, 2**57, -(2**57)]), NAMES[: int(settings["protocol"][0])]
    with devices.init(names, **settings) as cluster:
        alice, bob, secure = cluster.local("alice"), cluster.local("bob"), cluster.secure()
        encrypted = cluster.encrypted("alice", 2048)
        for value in (reals, integers, np.float64(-0.75)):
            at_bob = devices.to(encrypted, value, owner="alice").to(bob) * 3
            np.testing.assert_array_equal(devices.reveal(at_bob.to(secure)), value * 3, strict=True)
            back = devices.to(secure, value, owner="alice").to(encrypted)
            assert back.device is bob
            np.testing.assert_array_equal(
                devices.reveal((back * 2).to(alice)), value * 2, strict=True
            )


@pytest.mark.parametrize("factor", [2.0**50, 2**50])
def test_a_ciphertext_beyond_the_range_is_a_fault_among_the_shares(places, factor):
    _, bob, _, secure, encrypted = places
    x = devices.to(encrypted, np.array([1, 2**28, -(2**14)]), owner="bob") * factor
    x = x * devices.to(bob, np.array([1, 2**50, 2**40]))
    assert devices.reveal(x[:1].to(secure)) == [2**50]
    for part in (x[:2], x[::2]):  # The first ends in 0 modulo the ring.
        with pytest.raises(engine.RangeError):
            devices.reveal(part.to(secure)[1])


def test_a_key_has_3072_bits_by_default(places):
    _, bob, _, _, encrypted = places
    assert devices.reveal(bob(lambda x: x.key.bits)(devices.to(encrypted, 1, owner=bob))) == 3072


def test_a_mark_crosses_both_ways_and_only_the_final_receiver_learns_of_it(apart):
    def script(cluster, me):
        secure, encrypted, raised = cluster.secure(), cluster.encrypted("alice", 2048), []
        x = (secure(np.log)(devices.to(secure, np.array([1.0, 0]), owner="bob"))).to(encrypted)
        y = (devices.to(encrypted, 1, owner="bob") + x * 0).sum().to(cluster.local("carol"))
        shares = y.to(secure)
        devices.wait([x, y, shares])
        for name, result in [("carol", shares), ("alice", y)]:
            try:
                devices.wait(result.to(cluster.local(name)))
            except engine.RangeError:
                raised.append(name)
        return raised, devices.reveal(secure(lambda x, y: np.where(y, x, 5))(shares, False))

    assert apart(script) == {"alice": (["alice"], 5), "bob": ([], 5), "carol": (["carol"], 5)}


@pytest.mark.parametrize("protocol", ["3pc", pytest.param("clear", marks=pytest.mark.long)])
@pytest.mark.long
def test_no_marked_value_becomes_a_number(protocol):
    with devices.init(NAMES, protocol=protocol) as cluster:
        secure, encrypted = cluster.secure(), cluster.encrypted("alice", 2048)
        x = devices.to(secure, np.array([1.0, np.nan]), owner="bob")
        good = x[0].to(encrypted)
        for bad in (x.to(encrypted), devices.to(secure, np.nan).to(encrypted)):
            for result in (good + bad - bad, (bad * 0 + good).to(secure)):
                with pytest.raises(engine.RangeError, match="faulty"):
                    devices.reveal(result)
        assert devices.reveal([(good + good).to(secure), x[:0].to(encrypted).sum()]) == [2, 0]


@pytest.mark.parametrize("protocol", ["3pc", pytest.param("2pc", marks=pytest.mark.long)])
@pytest.mark.long
def test_a_products_overflow_crosses_both_ways(protocol):
    """It is no mark on an element, but the Secret's verdict. 2^24 squared is 0 in ring 64."""
    with devices.init(NAMES[: int(protocol[0])], protocol=protocol, ring=64) as cluster:
        alice, secure = cluster.local("alice"), cluster.secure()
        encrypted = cluster.encrypted("alice", 2048)

        def square(value):
            x = devices.to(secure, np.array([3.0, value]), owner="bob")
            return secure(np.multiply)(x, x).to(encrypted)

        good, bad = square(2.0), square(2.0**24)
        assert devices.reveal(good.to(secure)).tolist() == [9, 4]
        for result in (bad, bad[0], bad.to(secure)[0]):
            with pytest.raises(engine.RangeError, match="faulty"):
                devices.wait(result.to(alice))


def test_the_keeper_decrypts_nothing_but_noise_beneath_a_fault(places, monkeypatch):
    alice, _, _, secure, encrypted = places
    seen, decrypted = [], PrivateKey._decrypted
    monkeypatch.setattr(
        PrivateKey, "_decrypted", lambda *given: seen.append(decrypted(*given)) or seen[-1]
    )
    x = devices.to(secure, np.array([1.0, np.nan]), owner="bob").to(encrypted)
    with pytest.raises(engine.RangeError):
        devices.wait((x + 5).to(alice))
    assert len(set(seen)) == 3 and min(map(abs, seen)) > 2**3000


def test_ciphertexts_may_be_moved_to_their_own_device(places):
    x = devices.to(places[-1], 3, owner="bob")
    assert devices.reveal(x.to(places[-1])) == 3


def test_nan_is_not_encrypted_as_zero_without_checks():
    with devices.init(NAMES, checks=False) as cluster:
        secure, encrypted = cluster.secure(), cluster.encrypted("alice", 2048)
        x = devices.to(secure, np.ones(2), owner="bob") + np.array([1, np.nan])
        with pytest.raises(engine.InputError, match="cannot hold NaN"):
            devices.wait(x.to(encrypted))
        assert devices.reveal(secure(np.nan_to_num)(x).to(encrypted)).tolist() == [2, 0]


@pytest.mark.parametrize("value", [0.0, np.nan])
def test_the_keeper_sees_only_masked_values_in_both_conversions(places, monkeypatch, value):
    _, bob, _, secure, encrypted = places
    seen, decrypt, run = [], PrivateKey.decrypt_integers, conversion.SecureDevice.run

    def decrypting(key, x):
        seen.append((decrypt(key, x), x.bits - (4 if x.ndim else 40)))
        return seen[-1][0]

    async def running(device, step, fn, specs, inputs, outputs):
        result = await run(device, step, fn, specs, inputs, outputs)
        if step.me == outputs == "alice":
            seen.extend([(result[0], 60), (np.array(result[1]), 20)])
        return result

    monkeypatch.setattr(PrivateKey, "decrypt_integers", decrypting)
    monkeypatch.setattr(conversion.SecureDevice, "run", running)
    devices.wait(devices.to(secure, np.full(16, value), owner=bob).to(encrypted).to(secure))
    assert len(seen) == 4 and seen[2][1] > 160
    for values, bits in seen:
        assert len(set(values.flat)) == values.size and values.max() > 2**bits


def test_a_sum_does_not_show_how_many_rows_the_holder_chose(places):
    _, bob, _, _, encrypted = places

    def declared(x, count):
        rows = x[np.arange(8) < count]
        sums = rows.sum(), rows @ np.ones(count), rows.bucket_sums(np.zeros(count, int), 2)
        return [total.pack()[:4] for total in sums]

    x = devices.to(encrypted, np.arange(8), owner=bob)
    none, few, many = devices.reveal([bob(declared)(x, count) for count in (0, 2, 8)])
    assert none == few == many


def test_mistakes_are_named(places, shared_cluster):
    alice, bob, _, secure, encrypted = places
    pair = devices.to(bob, {"a": 1, "b": 2}).to(encrypted)
    assert devices.reveal(pair) == {"a": 1, "b": 2}
    for call, message in [
        (lambda: devices.to(encrypted, [1, 2]), "must be somebody's.*owner="),
        (lambda: encrypted(np.sum), "runs no function"),
        (lambda: shared_cluster.encrypted("alice", bits=1024), "2048"),
        (lambda: shared_cluster.encrypted("dave"), "no party 'dave'"),
        (lambda: pair["a"] + devices.to(alice, 1), "Move it there first"),
        (lambda: devices.wait(pair.to(secure)), "one array at a time"),
    ]:
        with pytest.raises(engine.Error, match=message):
            call()


@pytest.mark.long
@pytest.mark.parametrize("processes", [1, 3])
def test_the_example_gives_scikit_learns_model_to_one_party(processes, tmp_path):
    file = write_cluster(tmp_path)
    arguments = [[file, name] for name in NAMES] if processes == 3 else [[]]
    running = [
        subprocess.Popen([sys.executable, EXAMPLE, *given], stdout=subprocess.PIPE, text=True)
        for given in arguments
    ]
    try:
        *silent, printed = (process.communicate(timeout=240)[0] for process in running)
    finally:
        for process in running:
            process.kill()
    assert not any(silent) and not any(process.returncode for process in running)
    wanted = Ridge(0.1).fit(*load_diabetes(return_X_y=True)).coef_
    np.testing.assert_allclose(ast.literal_eval(printed.split(": ")[1]), wanted, atol=1e-3)


@pytest.mark.parametrize(("dtype", "ring"), [(np.float32, 128), (np.float64, 256)])
def test_a_secret_keeps_its_dtype_and_its_digits_through_ciphertexts(places, dtype, ring):
    alice, bob, _, secure, encrypted = places
    x = np.array([-1.25, 3e-7 if ring == 128 else 3e-13], dtype)
    shared = devices.to(alice, x).to(secure) * 2.0
    assert shared.outcomes["bob"].result().settings["ring"] == ring
    back = shared.to(encrypted).to(bob).to(secure)
    error = 2.0**-32 if ring == 128 else 2.0**-80
    np.testing.assert_allclose(devices.reveal(back), 2 * x, rtol=0, atol=error)
