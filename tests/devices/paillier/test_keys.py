"""Keys, the `phe` package as an oracle, and what leaves a party."""

import itertools
import math
import random
import secrets
import subprocess
import sys

import msgpack
import numpy as np
import pytest

import engine
from engine.devices.paillier import EncryptedArray, PublicKey, check_size, generate_keys
from engine.devices.paillier.encoding import objects
from engine.devices.paillier.modular import FixedBase, Modulus
from tests.devices.paillier.pair import PRIVATE, PUBLIC

N, P, Q = int(PUBLIC.n), int(PRIVATE._p), int(PRIVATE._q)
VALUES = [0, 1, -1, 2**61, -(2**61) - 5]


def ciphertexts(packed):
    content = packed[-1]
    return [int.from_bytes(content[at : at + 512]) for at in range(0, len(content), 512)]


@pytest.fixture(scope="module")
def oracle():
    phe = pytest.importorskip("phe")
    public = phe.PaillierPublicKey(N)
    return phe, public, phe.PaillierPrivateKey(public, P, Q)


def test_phe_decrypts_ours_and_computes_on_them(oracle):
    phe, public, private = oracle
    x = PUBLIC.encrypt(VALUES)
    for ours, wanted in [(x, VALUES), (7 - x * 3 + x[1], [8 - 3 * v for v in VALUES])]:
        theirs = [phe.EncryptedNumber(public, c) for c in ciphertexts(ours.pack())]
        assert [private.decrypt(c) for c in theirs] == wanted
        assert private.decrypt(theirs[3] * -2 + theirs[4]) == wanted[4] - 2 * wanted[3]
    (real,) = ciphertexts(PUBLIC.encrypt(-2.625).pack())
    assert private.decrypt(phe.EncryptedNumber(public, real, exponent=-12)) == -2.625


def test_we_decrypt_phes_and_compute_on_them(oracle):
    theirs = [oracle[1].encrypt(v) * -1 + 4 for v in VALUES]
    content = b"".join(c.ciphertext().to_bytes(512) for c in theirs)
    x = EncryptedArray.unpack(PUBLIC, ((5,), 0, 62, False, content))
    assert PRIVATE.decrypt(x).tolist() == [4 - v for v in VALUES]
    assert PRIVATE.decrypt(x @ [1, -2, 3, 1, 1]) == 4 - 6 + 15 + 8 + 5


def test_the_primes_are_as_the_fixed_base_needs():
    assert N.bit_length() == 2048 and P.bit_length() == Q.bit_length() == 1024
    assert P % 4 == Q % 4 == 3 and math.gcd(P - 1, Q - 1) == 2


def test_a_key_of_an_odd_size_works():
    private = generate_keys(2051)
    public = PublicKey.from_bytes(private.public.to_bytes())
    assert (public.bits, public.id) == (2051, private.public.id)
    x = public.encrypt([-3, 4])
    assert private.decrypt(EncryptedArray.unpack(public, (x * 2).pack())).tolist() == [-6, 8]
    for mistake in (lambda: PRIVATE.decrypt(x), lambda: x + PUBLIC.encrypt(1)):
        with pytest.raises(engine.InputError, match="key"):
            mistake()


@pytest.fixture
def draws(monkeypatch):
    drawn, draw = [], secrets.randbits

    def recording(bits):
        drawn.append(draw(bits))
        return drawn[-1]

    monkeypatch.setattr(secrets, "randbits", recording)
    return drawn


def zero(exponent):
    return pow(PUBLIC._h, N * exponent, N**2)


def test_encryption_takes_a_half_length_exponent_from_the_system(draws):
    sent = ciphertexts(PUBLIC.encrypt([5, 5, 5]).pack())
    assert sent == [(1 + 5 * N) * zero(a) % N**2 for a in draws]
    assert len(set(sent)) == 3 and max(draws).bit_length() > 1024 - 16


@pytest.mark.parametrize(
    "operation",
    [
        lambda x: x * 0,
        lambda x: x + 1,
        lambda x: x - x,
        lambda x: -x,
        lambda x: x[[1, 1]],
        lambda x: x.T,
        lambda x: x.reshape(2, 1),
        lambda x: x[None].sum(0),
        lambda x: np.eye(2) @ x,
        lambda x: x.bucket_sums([0, 0], 2),
        lambda x: x.plus_integers(0, 1),
        lambda x: EncryptedArray.unpack(PUBLIC, x.pack()),
    ],
)
def test_every_result_leaves_under_a_whole_exponent_longer_than_the_modulus(operation, draws):
    result = operation(PUBLIC.encrypt([3, 4]))
    draws.clear()
    sent = ciphertexts(result.pack())
    assert sent == [c * zero(a) % N**2 for c, a in zip(result.cells.flat, draws, strict=True)]
    assert len(set(draws)) == 2 and max(draws).bit_length() > 2048 + 128 - 20
    assert not set(sent) & set(ciphertexts(result.pack()))


def test_the_fast_powers_are_powers():
    rng, modulus = random.Random(1), PUBLIC.n
    for window in (1, 4, 7):
        table = FixedBase(PUBLIC._h, Modulus(modulus), window)
        for bits in (9, 300, 28):
            for exponent in (0, 2**bits - 1, rng.getrandbits(bits)):
                assert table.power(exponent, bits) == pow(PUBLIC._h, exponent, modulus)
    for count, bits in itertools.product((0, 1, 3, 30, 200), (1, 8, 31)):
        bases, top = [rng.randrange(N) for _ in range(count)], 2**bits
        exponents = [rng.choice([0, -1, -top, top - 1, rng.randrange(-top, top)]) for _ in bases]
        wanted = math.prod(pow(b, e, modulus) for b, e in zip(bases, exponents, strict=True))
        found = Modulus(modulus).products_of_powers([(bases, exponents)] * 2, bits)
        assert found == [wanted % modulus] * 2


@pytest.mark.parametrize("value", [1.5, [[1, -2]], np.zeros((0, 3))])
def test_ciphertexts_cross_msgpack(value):
    packed = msgpack.unpackb(msgpack.packb((-PUBLIC.encrypt(value)).pack()), use_list=False)
    x = EncryptedArray.unpack(PublicKey.from_bytes(PUBLIC.to_bytes()), packed)
    np.testing.assert_array_equal(PRIVATE.decrypt(x), -np.array(value), strict=True)


def test_damaged_ciphertexts_are_refused():
    good = PUBLIC.encrypt([1]).pack()
    changes = [(0, s) for s in [(2,), (-1, -1), (1.0,), (1,) * 70, 1, b"\1"]]
    changes += [(1, 48), (1, -1), (2, 2047), (2, True), (3, 0), (4, b""), (4, "text")]
    changes += [(4, c.to_bytes(512)) for c in (0, P, N**2 + 1)]
    for packed in [None, good[1:], *((*good[:at], new, *good[at + 1 :]) for at, new in changes)]:
        with pytest.raises(ValueError):
            EncryptedArray.unpack(PUBLIC, packed)
    with pytest.raises(engine.RangeError, match="damaged"):
        PRIVATE.decrypt(EncryptedArray(PUBLIC, objects([PUBLIC.n + 2], ()), 0, 62, False))


def test_damaged_keys_are_refused():
    good = PUBLIC.to_bytes()
    damaged = [None, b"", b"\1", good[:-1], good[:257], b"\2" + good[1:]]
    damaged += [good[:257] + h.to_bytes(256) for h in (0, 1, N - 1, P, N + 4)]
    damaged += [b"\1" + (N + 1).to_bytes(256) + good[257:]]
    for data in damaged:
        with pytest.raises(engine.InputError):
            PublicKey.from_bytes(data)


@pytest.mark.parametrize("bits", [2047, 8193, 2048.0, "2048"])
def test_sizes_are_bounded(bits):
    with pytest.raises(engine.ConfigError, match="2048 to 8192"):
        generate_keys(bits)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "gmpy2", None)
    with pytest.raises(engine.ConfigError, match=r"pip install -e '\.\[he\]'"):
        check_size(2048)


def test_importing_does_not_import_gmpy2():
    code = "import sys, engine.devices.paillier; sys.exit('gmpy2' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)


def test_reprs_show_no_number():
    assert [repr(x) for x in (PRIVATE, PUBLIC, PUBLIC.encrypt([1.5]))] == [
        "<Paillier private key of 2048 bits>",
        "<Paillier public key of 2048 bits>",
        "<encrypted reals of shape (1,)>",
    ]
