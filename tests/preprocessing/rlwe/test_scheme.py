"""The two shares add up to the product, and bad input is refused."""

import numpy as np
import pytest

from engine.net.frames import Malformed
from engine.preprocessing.rlwe.parameters import parameters_for
from engine.preprocessing.rlwe.scheme import Evaluator, SecretKey
from engine.ring.array import RingArray, RingLayout
from tests.ring.paths import PATHS, use_path
from tests.ring.samples import to_ints


@pytest.fixture(scope="module", params=[64, 128, pytest.param(256, marks=pytest.mark.long)])
def sides(request):
    parameters = parameters_for(request.param)
    key = SecretKey(parameters)
    return parameters, key, Evaluator(parameters, key.public_key())


def polynomials(parameters, *shape, seed=0):
    return RingLayout(parameters.width, (*shape, parameters.degree)).expand(bytes([seed]) * 16)


def coefficient(a, b, position):
    """Of the matrix product, by the definition: terms that pass X^degree come back negated."""
    terms = a[:, :, None] * b.rearrange(lambda x: np.roll(x[..., ::-1], position + 1, -1))
    return (terms[..., : position + 1].sum(3) - terms[..., position + 1 :].sum(3)).sum(1)


@pytest.mark.parametrize("path", [path for path in PATHS if path != "vaes"])
def test_the_shares_add_up_to_the_product(sides, path):
    parameters, key, evaluator = sides
    a, b = polynomials(parameters, 2, 3), polynomials(parameters, 3, 2, seed=1)
    positions, sums = np.array([parameters.degree - 1, 0, 1, 4097, 77]), None
    for part in slice(0, 2), slice(2, 3):
        message = key.encrypt(a[:, part].reshape((-1, parameters.degree)))
        assert message.shape == (2 * b[part].shape[0] * parameters.ciphertext_bytes,)
        with use_path(path):
            ciphertexts = evaluator.load(message, a[:, part].shape[:2])
            sums = evaluator.multiply(ciphertexts, evaluator.prepare(b[part]), sums)
    with use_path(path):
        reply, share = evaluator.finish(sums, positions, 3 * parameters.degree)
    assert reply.shape == (4 * parameters.reply_bytes(5),)
    total = share + key.decrypt(reply, 4, positions)
    for i, position in enumerate(positions):
        assert np.array_equal(to_ints(total[:, i]), to_ints(coefficient(a, b, position)).ravel())


def test_every_coefficient_is_exact_and_masked_afresh(sides):
    parameters, key, evaluator = sides
    width, degree = parameters.width, parameters.degree
    half, everywhere = 1 << width - 1, np.arange(degree)
    a = RingArray.from_ints([[0, -1, half, half - 1] * (degree // 4)], width)
    b = RingArray.from_ints([[[half + 1] + [0] * (degree - 1)]], width)
    sums = evaluator.multiply(evaluator.load(key.encrypt(a), (1, 1)), evaluator.prepare(b))
    seen = set()
    for _ in range(2):
        reply, share = evaluator.finish(sums, everywhere, 1)
        theirs = key.decrypt(reply, 1, everywhere)
        assert np.array_equal((share + theirs).data, (a * (half + 1)).data)
        assert abs(np.unpackbits(theirs.pack()).mean() - 0.5) < 0.01
        seen.update(to_ints(theirs).flat)
    assert len(seen) == 2 * degree


def test_bad_input_is_refused(sides):
    parameters, key, evaluator = sides
    a, first = polynomials(parameters, 1), np.array([0])
    message = key.encrypt(a)
    ciphertexts, plaintexts = evaluator.load(message, (1, 1)), evaluator.prepare(a[None])
    sums, wider = evaluator.multiply(ciphertexts, plaintexts), polynomials(parameters, 1, 2)
    reply, _ = evaluator.finish(sums, first, parameters.max_terms)
    for reason, call in [
        ("expected width", lambda: key.encrypt(a.resize(63))),
        ("expected width", lambda: key.encrypt(a[:, 1:])),
        ("3 axes", lambda: evaluator.prepare(a)),
        ("a message of", lambda: Evaluator(parameters, message[1:])),
        ("a message of", lambda: evaluator.load(message, (2, 1))),
        ("cannot take", lambda: evaluator.multiply(ciphertexts, evaluator.prepare(wider), sums)),
        ("flooding hides", lambda: evaluator.finish(sums, first, parameters.max_terms + 1)),
        ("positions are from", lambda: evaluator.finish(sums, first - 1, 1)),
        ("positions are from", lambda: key.decrypt(reply, 1, first + parameters.degree)),
        ("1-d array", lambda: key.decrypt(reply, 1, first[None])),
        ("a message of", lambda: key.decrypt(reply, 2, first)),
        ("1 to 256 bits", lambda: parameters_for(257)),
    ]:
        with pytest.raises(ValueError, match=reason):
            call()
    with pytest.raises(Malformed, match="RLWE key or ciphertext"):
        evaluator.load(np.full_like(message, 255), (1, 1))
