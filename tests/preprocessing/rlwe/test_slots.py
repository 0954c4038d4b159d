"""Products slot by slot: exact against Python's integers, and private as the key's holder sees it.

The randomness is the system's. Every tolerance is at least seven standard deviations wide.
"""

from itertools import islice, product
from math import log2, prod

import numpy as np
import pytest

from engine.net.frames import Malformed
from engine.preprocessing.rlwe import scheme, slots
from engine.preprocessing.rlwe.scheme import Evaluator, SecretKey
from engine.preprocessing.rlwe.slots import PARAMETERS, SLOTS
from engine.ring.array import RingArray, RingLayout
from tests.preprocessing.rlwe.measures import (
    GUIDELINES,
    assert_errors,
    assert_uniform,
    centred,
    integers,
    phase,
)
from tests.ring.paths import PATHS, use_path
from tests.ring.samples import to_ints


@pytest.fixture(scope="module")
def sides():
    key = SecretKey(PARAMETERS)
    return key, Evaluator(PARAMETERS, key.public_key())


def operands(width, count):
    """The first slots hold every combination of the extremes, and the rest are uniform."""
    half = 1 << width - 1
    corners = np.array(list(product([0, 1, -1, half, half - 1], repeat=count)), object).T
    arrays = [RingLayout(width, (SLOTS,)).expand(bytes([i]) * 16) for i in range(count)]
    for x, corner in zip(arrays, corners, strict=True):
        x.data[: len(corner)] = RingArray.from_ints(corner, width).data
    return arrays


def assert_exact(sides, width, terms):
    (key, evaluator), both = sides, operands(width, 2 * terms)
    ours, theirs = both[:terms], both[terms:]
    request = slots.encrypt(key, ours)
    reply, share = slots.evaluate(evaluator, request, theirs)
    assert (request.size, reply.size) == (
        slots.request_bytes(width, terms),
        slots.reply_bytes(width),
    )
    expected = sum(to_ints(u) * to_ints(v) for u, v in zip(ours, theirs, strict=True))
    assert np.array_equal(to_ints(share + slots.decrypt(key, reply, width)), expected % 2**width)


@pytest.mark.parametrize("terms", [1, 2])
@pytest.mark.parametrize("width", [1, 14, 39, 64, 65, 128, 139, 256])
def test_the_shares_add_up_to_the_products(sides, width, terms):
    assert_exact(sides, width, terms)


@pytest.mark.parametrize("path", PATHS[:2])
def test_the_slower_paths_are_exact_too(sides, path):
    with use_path(path):
        assert_exact(sides, 256, 2)


def test_the_parameters_are_pinned():
    candidates = range(2**50 + 1 - 2 * SLOTS, 0, -2 * SLOTS)
    found = (p for p in candidates if all(pow(a, p - 1, p) == 1 for a in (2, 3, 5, 7)))
    assert PARAMETERS.primes + slots.primes_for(256) == tuple(islice(found, 16))
    assert prod(PARAMETERS.primes).bit_length() == 200 <= GUIDELINES[PARAMETERS.degree]
    assert [len(slots.primes_for(width)) for width in (64, 128, 256)] == [4, 7, 12]


def test_the_stated_bounds_follow_from_the_parameters():
    t, flooding = max(slots.primes_for(256)), 2**PARAMETERS.flooding_bits
    noise = 2 * SLOTS * t * 22 + 42 * SLOTS + 22
    rounding = t / 2 / 256**PARAMETERS.c0_bytes + SLOTS * t / 2 / 256**PARAMETERS.c1_bytes
    assert (noise + flooding / 2) * t / prod(PARAMETERS.primes) + rounding < 0.39
    for width in range(1, 257):
        primes, masks, x = (
            slots.primes_for(width),
            2 ** slots.mask_bits(width),
            2 * 4 ** (width - 1),
        )
        assert x / masks <= 2**-72
        assert (x + masks // 2) / prod(primes) < 0.26
        each = x / masks + len(primes) * noise / flooding
        assert slots.distance(width) / (SLOTS * each) == pytest.approx(1)
        assert log2(each) < -71.8


def test_each_ciphertext_has_its_own_mask_and_errors(sides):
    (key, evaluator), zeros = sides, RingLayout(1, (SLOTS,)).zeros()
    pairs = evaluator.load(slots.encrypt(key, [zeros, zeros]), (4, 1))[:, :, 0]
    errors = [phase(key, *pair).astype(float) for pair in pairs]
    for each in errors:
        assert_errors(each)
    assert abs(np.corrcoef(errors) - np.eye(4)).max() < 0.09
    assert len({pair[1].tobytes() for pair in pairs}) == 4


def test_the_noise_of_the_products_is_within_its_bound(sides, monkeypatch):
    (key, evaluator), both, results = sides, operands(14, 4), []
    reply = evaluator.reply
    monkeypatch.setattr(evaluator, "reply", lambda x, *rest: results.append(x) or reply(x, *rest))
    slots.evaluate(evaluator, slots.encrypt(key, both[:2]), both[2:])
    for t, result in zip(slots.primes_for(14), results, strict=True):
        noise = centred(phase(key, *result) * t, PARAMETERS.ring.modulus) // t
        assert 2**50 < abs(noise).max() < 2 * SLOTS * t * 22


def test_every_reply_is_flooded_afresh_and_still_within_the_margin(sides):
    """With ciphertexts of nothing but zeros, c1 would be 0 without its encryption of zero."""
    (key, evaluator), primes = sides, slots.primes_for(64)
    zeros, noises = RingLayout(64, (SLOTS,)).zeros(), []
    reply, _ = slots.evaluate(evaluator, slots.encrypt(key, [zeros]), [zeros])
    for t, part in zip(primes, np.split(reply, len(primes)), strict=True):
        assert_uniform(part[: 8 * SLOTS].view(np.int64), 2.0**63)
        noises.append((key.phase(part) * t).data.view(np.int64) / 2.0**64)
        assert noises[-1].std() == pytest.approx(1 / 8 / 3**0.5, rel=0.04)
        assert 0.12 < abs(noises[-1]).max() < 0.39
    assert abs(np.corrcoef(noises) - np.eye(len(primes))).max() < 0.09


def test_the_flooding_has_all_its_bits(sides, monkeypatch):
    """A reply's rounding hides the low ones from view. test_noise.py looks at each."""
    (key, evaluator), x, asked, flooding = sides, operands(14, 1), [], scheme._flooding
    monkeypatch.setattr(scheme, "_flooding", lambda *args: asked.append(args) or flooding(*args))
    slots.evaluate(evaluator, slots.encrypt(key, x), x)
    assert asked == [(SLOTS, 148)] * 2


@pytest.mark.parametrize("width", [64, 256])
def test_every_bit_of_the_decrypted_integer_is_masked_afresh(sides, monkeypatch, width):
    (key, evaluator), bits, seen = sides, slots.mask_bits(width), []
    zeros = RingLayout(width, (SLOTS,)).zeros()
    request = slots.encrypt(key, [zeros])
    for _ in range(2):
        reply, _ = slots.evaluate(evaluator, request, [zeros])
        plain = slots._plain_ring(slots.primes_for(width))
        monkeypatch.setattr(plain, "low_bits", lambda x, width: x)
        seen.append(integers(plain, slots.decrypt(key, reply, width)))
    assert_uniform(seen[0], 2 ** (bits - 1))
    raw = b"".join(x.to_bytes(80, "little", signed=True) for x in seen[0])
    planes = np.unpackbits(np.frombuffer(raw, np.uint8), bitorder="little").reshape(SLOTS, -1)
    assert abs(planes[:, :bits].mean(axis=0) - 0.5).max() < 0.045
    assert len({*seen[0], *seen[1]}) == 2 * SLOTS


def test_bad_input_is_refused(sides):
    (key, evaluator), (x,) = sides, operands(14, 1)
    request = slots.encrypt(key, [x])
    for reason, call in [
        ("one or two operands", lambda: slots.encrypt(key, [])),
        ("one or two operands", lambda: slots.encrypt(key, [x, x.resize(15)])),
        ("one or two operands", lambda: slots.encrypt(key, [x[1:]])),
        ("one or two operands", lambda: slots.evaluate(evaluator, request, [x, x, x])),
        ("a message of", lambda: slots.evaluate(evaluator, request, [x, x])),
        ("a message of", lambda: slots.evaluate(evaluator, request[1:], [x])),
        ("a message of", lambda: slots.decrypt(key, request, 14)),
        ("1 to 256 bits", lambda: slots.primes_for(257)),
    ]:
        with pytest.raises(ValueError, match=reason):
            call()
    with pytest.raises(Malformed, match="RLWE key or ciphertext"):
        slots.evaluate(evaluator, np.full_like(request, 255), [x])
