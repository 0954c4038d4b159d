"""What keeps the scheme private. Results stay right without any of it, so it is measured here.

The randomness is the system's. Every tolerance is at least seven standard deviations wide.
"""

from math import log2, prod, sqrt

import numpy as np
import pytest

from engine.preprocessing.rlwe import scheme
from engine.preprocessing.rlwe.parameters import ERROR_COINS, MAX_DISTANCE, parameters_for
from engine.preprocessing.rlwe.scheme import Evaluator, SecretKey, Sums
from engine.ring.array import RingLayout
from tests.preprocessing.rlwe.measures import (
    GUIDELINES,
    VARIANCE,
    assert_errors,
    assert_ternary,
    assert_uniform,
    centred,
    coefficients,
    integers,
    phase,
    transformed,
)
from tests.ring.samples import to_ints


@pytest.fixture(scope="module", params=[64, 128, pytest.param(256, marks=pytest.mark.long)])
def sides(request):
    parameters = parameters_for(request.param)
    key = SecretKey(parameters)
    return parameters, key, Evaluator(parameters, key.public_key())


def noise(parameters, phases, plain):
    q, t = parameters.ring.modulus, 1 << parameters.width
    return (centred(phases * t - to_ints(plain) * q, q * t) / t).astype(float)


def uniform(parameters, *shape, seed=0):
    return RingLayout(parameters.width, (*shape, parameters.degree)).expand(bytes([seed]) * 16)


@pytest.mark.parametrize(
    ("width", "degree", "lengths", "flooding_bits"),
    [(64, 8192, {43: 4, 42: 1}, 149), (128, 16384, {50: 7}, 221), (256, 32768, {50: 12}, 343)],
)
def test_the_parameters_are_pinned(width, degree, lengths, flooding_bits):
    parameters, primes = parameters_for(width), []
    for bits, count in lengths.items():
        candidates = range(2**bits + 1 - 2 * degree, 0, -2 * degree)
        found = (p for p in candidates if all(pow(a, p - 1, p) == 1 for a in (2, 3, 5, 7)))
        primes += [next(found) for _ in range(count)]
    assert parameters == type(parameters)(width, degree, tuple(primes), flooding_bits, 2**24)
    assert prod(primes).bit_length() <= GUIDELINES[degree]
    assert ERROR_COINS / 2 == VARIANCE > 3.2**2
    assert parameters_for(width - 63) is parameters


@pytest.mark.parametrize(("width", "coefficients"), [(64, 2**32), (128, 2**40), (256, 2**34)])
def test_the_stated_bounds_follow_from_the_parameters(width, coefficients):
    parameters, t = parameters_for(width), 2**width
    terms, degree, flooding = parameters.max_terms, parameters.degree, 2**parameters.flooding_bits
    fresh = 42 * degree + 22
    typical = t / 2 * sqrt((VARIANCE + 1 / 12) * terms) + fresh
    assert log2(coefficients * typical / flooding) < -40 == log2(MAX_DISTANCE)
    assert parameters.distance(terms) / (typical / flooding) == pytest.approx(1)
    assert parameters.distance(terms // 4) / parameters.distance(terms) == pytest.approx(0.5)
    worst = (terms * t / 2 * 21.5 + fresh + flooding / 2) * t / prod(parameters.primes)
    rounding = t / 2 / 256**parameters.c0_bytes + degree * t / 2 / 256**parameters.c1_bytes
    assert worst + rounding < 0.38


def test_secrets_are_ternary_and_fresh(sides):
    parameters, key, _ = sides
    ours, other = (
        coefficients(parameters.ring, k._secret[0, 0]) for k in (key, SecretKey(parameters))
    )
    assert_ternary(ours)
    assert (ours == other).mean() < 0.4


def test_the_public_key_and_each_ciphertext_have_their_own_mask_and_errors(sides):
    parameters, key, evaluator = sides
    ring, m = parameters.ring, uniform(parameters, 2)
    loaded = evaluator.load(key.encrypt(m), (2, 1))[:, :, 0]
    pairs, errors = [*loaded, evaluator._public_key[:, 0]], []
    for pair, plain in zip(pairs, [m[0], m[1], m[0] * 0], strict=True):
        errors.append(noise(parameters, phase(key, *pair), plain))
        assert_errors(errors[-1])
    assert abs(np.corrcoef(errors) - np.eye(3)).max() < 0.09
    assert len({pair[1].tobytes() for pair in pairs}) == 3
    assert_uniform(coefficients(ring, loaded[0, 1]), ring.modulus // 2)


def test_the_noise_of_a_product_is_as_large_as_predicted(sides):
    """Coefficients of the largest size meet the bound on the root mean square."""
    parameters, key, evaluator = sides
    inner, t, q = 8, 1 << parameters.width, parameters.ring.modulus
    signs = uniform(parameters, inner, 1, seed=1).bit(0).resize(parameters.width)
    ciphertexts = evaluator.load(key.encrypt(uniform(parameters, inner)), (1, inner))
    sums = evaluator.multiply(ciphertexts, evaluator.prepare(t // 2 - signs))
    measured = (centred(phase(key, *sums[0, :, 0]) * t, q) / t).astype(float)
    predicted = t / 2 * sqrt((VARIANCE + 1 / 12) * inner * parameters.degree)
    assert sqrt((measured**2).mean()) == pytest.approx(predicted, rel=0.07)
    assert abs(measured).max() < 8 * predicted


def test_a_reply_is_flooded_and_still_within_the_margin(sides):
    """Measured on the bytes that are sent, as the key's owner would."""
    parameters, key, evaluator = sides
    ring, degree = parameters.ring, parameters.degree
    reply, share = evaluator.finish(Sums(ring.zeros(1, 2, 1)), np.arange(degree), 0)
    c1, c0 = (
        np.array([int.from_bytes(row.tobytes(), "little") for row in half], object)
        * (ring.modulus >> 8 * half.shape[1])
        for half in scheme._reply_halves(parameters, reply)
    )
    assert_uniform(centred(c1, ring.modulus), ring.modulus // 2)
    measured = noise(parameters, phase(key, *(transformed(ring, c) for c in (c0, c1))), -share[0])
    flooding = 2.0 ** (parameters.flooding_bits - 1)
    assert_uniform(measured, 1.03 * flooding)  # rescaling adds a little
    assert 0.99 * flooding < abs(measured).max() < 0.38 * (ring.modulus >> parameters.width)


def test_every_bit_of_the_flooding_is_random(sides):
    """With a public key of zeros, nothing but flooding and errors is left beside the mask."""
    parameters, _, _ = sides
    ring, bits, degree = parameters.ring, parameters.flooding_bits, parameters.degree
    evaluator = Evaluator(parameters, np.zeros(parameters.ciphertext_bytes, np.uint8))
    no_mask = scheme.Encoded(np.zeros(degree, np.int8), 8, 2)
    first, second = (
        integers(ring, evaluator._conceal(ring.zeros(2), np.arange(degree), no_mask)[0])
        for _ in range(2)
    )
    assert_uniform(first, 2 ** (bits - 1) + 21)
    raw = b"".join(x.to_bytes(48, "little", signed=True) for x in first - second)
    planes = np.unpackbits(np.frombuffer(raw, np.uint8), bitorder="little").reshape(degree, 384)
    assert abs(planes[:, :bits].mean(axis=0) - 0.5).max() < 0.045
    assert abs(first - second).min() > 2**100


def test_each_result_gains_its_own_encryption_of_zero(sides, monkeypatch):
    """Under the public key (K, K), a half is K * u + e, and u and e can be read off."""
    parameters, key, _ = sides
    ring, degree, big = parameters.ring, parameters.degree, 1000
    evaluator, halves, rescale = Evaluator(parameters, key.public_key()), [], ring.rescale
    evaluator._public_key.fill(big)
    monkeypatch.setattr(ring, "rescale", lambda x, size: halves.append(x) or rescale(x, size))
    monkeypatch.setattr(scheme, "_flooding", lambda count, bits: np.zeros((count, 48), np.uint8))
    monkeypatch.setattr(scheme, "_add_encoded", lambda ring, x, m: None)
    evaluator.finish(Sums(ring.zeros(1, 2, 2)), np.arange(degree), 0)
    values = np.array([integers(ring, half) for half in halves]).astype(np.int64)
    errors = centred(values, big)
    u = (values - errors) // big
    for i in range(4):
        assert_errors(errors[i])
        assert_ternary(u[i])
    assert np.array_equal(u[0::2], u[1::2])
    assert abs(np.corrcoef([*errors, u[0], u[2]]) - np.eye(6)).max() < 0.09
