from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from engine.protocols.randomness import Stream
from engine.ring.array import RingLayout
from engine.ring.planes import PlaneLayout
from engine.ring.prg import expand, private_seed
from tests.ring.samples import WIDTHS, check

NIST_KEY = bytes.fromhex("2b7e151628aed2a6abf7158809cf4f3c")


@pytest.mark.parametrize(
    ("key", "block", "ciphertext"),
    [
        (NIST_KEY, 0x3243F6A8885A308D313198A2E0370734, "3925841d02dc09fbdc118597196a0b32"),
        (bytes(range(16)), 0x00112233445566778899AABBCCDDEEFF, "69c4e0d86a7b0430d8cdb78070b4c55a"),
    ],
    ids=["appendix B", "appendix C.1"],
)
def test_fips_197(path, key, block, ciphertext):
    assert bytes(expand(key, 16, block)).hex() == ciphertext


@pytest.mark.parametrize("nbytes", [64, 1024], ids=["block by block", "in batches"])
def test_sp_800_38a_f_5_1(path, nbytes):
    stream = expand(NIST_KEY, nbytes, 0xF0F1F2F3F4F5F6F7F8F9FAFBFCFDFEFF)
    assert bytes(stream[:64]).hex() == (
        "ec8cdf7398607cb0f2d21675ea9ea1e4"
        "362b7c3c6773516318a077d7fc5073ae"
        "6a2cc3787889374fbeb4c81b17ba6c44"
        "e89c399ff0f198c6d40a31db156cabfe"
    )


def encrypted_counters(key, first, nbytes):
    counters = b"".join(((first + i) % 2**128).to_bytes(16) for i in range(nbytes // 16 + 1))
    return Cipher(algorithms.AES(key), modes.ECB()).encryptor().update(counters)[:nbytes]


@pytest.mark.parametrize("first", [0, 2**32 - 5, 2**64 - 1, 2**64 - 16, 2**64 - 37, 2**128 - 20])
def test_any_length_and_every_carry(path, first):
    for nbytes in [*range(0, 600, 7), 128, 256, 5000]:
        assert bytes(expand(NIST_KEY, nbytes, first)) == encrypted_counters(NIST_KEY, first, nbytes)


@pytest.mark.parametrize("start", [2**100 + 7, 2**128 - 2])
def test_a_long_seed_says_where_its_stream_starts(path, start):
    stream = expand(NIST_KEY + start.to_bytes(16), 500, 3)
    assert bytes(stream) == encrypted_counters(NIST_KEY, start + 3, 500)


def test_no_two_secret_streams_start_at_one_counter():
    stream, seed_itself = Stream(b"key"), SimpleNamespace(expand=lambda seed: seed)
    seeds = [stream.draw((at,), "mask", seed_itself) for at in range(4)]
    assert len({seed[16:] for seed in [*seeds, private_seed(), private_seed()]}) == 6


def test_layouts_draw_from_the_stream(path):
    stream = encrypted_counters(NIST_KEY, 0, 192)
    for width in WIDTHS:
        size = 1 if width <= 8 else 8 if width <= 64 else 16 if width <= 128 else 32
        words = [int.from_bytes(stream[i * size : (i + 1) * size], "little") for i in range(6)]
        check(RingLayout(width, (2, 3)).expand(NIST_KEY), [words[:3], words[3:]], width)
        check(RingLayout(width, ()).expand(NIST_KEY), words[0], width)
        check(RingLayout(width, (0,)).expand(NIST_KEY), [], width)
    assert PlaneLayout((3,), 20).expand(NIST_KEY).data.tobytes() == stream[:9]


def test_mistakes_are_refused(path):
    for arguments, message in [
        ((bytes(15), 1), "or 32"),
        ((bytes(24), 1), "or 32"),
        ((NIST_KEY, -1), "negative"),
        ((NIST_KEY, 1, -1), "block"),
        ((NIST_KEY, 1, 2**128), "block"),
    ]:
        with pytest.raises(ValueError, match=message):
            expand(*arguments)
