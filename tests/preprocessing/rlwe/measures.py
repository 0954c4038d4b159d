"""Polynomials as Python's integers, and what their distributions should be."""

import numpy as np
import pytest

VARIANCE = 10.5
# The most bits of q at 128-bit security, for ternary secrets (Bossuat et al., 2024).
GUIDELINES = {8192: 214, 16384: 430, 32768: 868}


def centred(x, modulus):
    return (x + modulus // 2) % modulus - modulus // 2


def integers(ring, residues):
    q = ring.modulus
    weights = np.array([q // p * pow(q // p, -1, p) for p in ring.primes], object)
    return centred(weights @ residues.astype(object), q)


def coefficients(ring, transformed):
    x = transformed.copy()
    ring.transform_back(x)
    return integers(ring, x)


def transformed(ring, numbers):
    x = np.array([numbers % p for p in ring.primes]).astype(np.uint64)
    ring.transform(x)
    return x


def phase(key, c0, c1):
    """c0 + c1 * s, from NTT form."""
    ring, total = key.parameters.ring, c0.copy()
    ring.multiply_add(total[None, None], c1[None, None], key._secret)
    return coefficients(ring, total)


def assert_errors(errors):
    assert abs(errors).max() <= 21.5
    assert abs(errors.mean()) < 0.3
    assert errors.var() == pytest.approx(VARIANCE, rel=0.13)


def assert_ternary(values):
    for value in -1, 0, 1:
        assert (values == value).mean() == pytest.approx(1 / 3, abs=0.04)
    assert abs(values).max() == 1


def assert_uniform(values, bound):
    assert abs(values).max() <= bound
    counts, _ = np.histogram((values / bound).astype(float), 4, (-1, 1))
    assert counts / len(values) == pytest.approx([0.25] * 4, abs=0.04)
