"""Every path of each kernel, against Python's integers."""

import random
from contextlib import closing

import numpy as np
import pytest

from engine.preprocessing.rlwe.parameters import parameters_for
from engine.ring.residues import ResidueRing
from engine.ring.threads import Pool
from tests.ring.paths import PATHS, use_path
from tests.ring.samples import to_ints


@pytest.fixture(params=PATHS)
def path(request):
    with use_path(request.param):
        yield


@pytest.fixture(params=[64, 128, 256])
def ring(request):
    """The real primes, at a degree that the schoolbook can afford."""
    return ResidueRing(64, parameters_for(request.param).primes)


def residues(ring, numbers):
    numbers = np.array(numbers, object)
    return np.stack([numbers % p for p in ring.primes], -2).astype(np.uint64)


def uniform(ring, *shape):
    rng = np.random.default_rng(shape)
    return np.stack([rng.integers(0, p, (*shape, ring.degree), np.uint64) for p in ring.primes], -2)


def column_of_primes(ring):
    return np.array(ring.primes, object)[:, None]


def test_a_product_of_transforms_is_the_negacyclic_product(path, ring):
    draw = random.Random(0).randrange
    a, b = (np.array([draw(ring.modulus) for _ in range(64)], object) for _ in range(2))
    full = np.append(np.convolve(a, b), 0)
    x, y, product = residues(ring, a), residues(ring, b), ring.zeros(1, 1)
    ring.transform(x)
    ring.transform(y)
    ring.multiply_add(product, x[None, None], y[None, None])
    ring.transform_back(product[0, 0])
    assert np.array_equal(product[0, 0], residues(ring, full[:64] - full[64:]))


@pytest.mark.parametrize("width", [64, 128, 256])
def test_full_size_transforms_agree_with_the_portable_one_and_invert(path, width):
    ring = parameters_for(width).ring
    for original in uniform(ring), residues(ring, [-1] * ring.degree), ring.zeros():
        x, expected = original.copy(), original.copy()
        ring.transform(x)
        with use_path("portable"):
            ring.transform(expected)
        assert np.array_equal(x, expected)
        assert (x.max(axis=1) < ring.primes).all()
        ring.transform_back(x)
        assert np.array_equal(x, original)


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 1, 1), (3, 5, 2), (4, 2, 3), (2, 0, 2)])
def test_matrix_products_add_to_the_sums(path, ring, shape):
    rows, inner, columns = shape
    a, b = uniform(ring, rows, inner), uniform(ring, inner, columns)
    sums = uniform(ring, rows, columns)
    expected = sums + (a.astype(object)[:, :, None] * b.astype(object)).sum(1)
    ring.multiply_add(sums, a, b)
    assert np.array_equal(sums, expected % column_of_primes(ring))


@pytest.mark.parametrize("step", [2, 4, 32, 64])
def test_a_subrings_polynomials_multiply_as_those_in_a_power_of_x(path, ring, step, monkeypatch):
    monkeypatch.setattr("engine.ring.residues.LEAST_PIECE", 1)
    ring = ResidueRing(32 * step, ring.primes)
    subring = ring.subring(32)
    a, short, long = uniform(ring, 3, 2), uniform(subring, 2, 2), ring.zeros(2, 2)
    long[..., ::step] = short
    for index in np.ndindex(2, 2):
        subring.transform(short[index])
        ring.transform(long[index])
    sums, expected = ring.zeros(3, 2), ring.zeros(3, 2)
    with closing(Pool(3)) as pool, pool.as_current():
        ring.multiply_add(sums, a, short)
    ring.multiply_add(expected, a, long)
    assert np.array_equal(sums, expected)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_sum_of_the_largest_signed_residues_is_exact(path, ring, sign):
    primes = column_of_primes(ring)
    half = primes // 2 - np.arange(ring.degree)
    a = np.broadcast_to(half, (1, 50, *ring.shape)).astype(np.uint64)
    b = np.broadcast_to(sign * half % primes, (50, 1, *ring.shape)).astype(np.uint64)
    sums = residues(ring, [-1] * ring.degree)[None, None]
    ring.multiply_add(sums, a, b)
    assert np.array_equal(sums[0, 0], (sign * 50 * half.astype(object) ** 2 - 1) % primes)


def test_a_long_sum_of_the_largest_residues_does_not_overflow(path, ring):
    a = np.broadcast_to(residues(ring, [-1] * 64), (1, 4500, *ring.shape)).copy()
    sums = ring.zeros(1, 1)
    ring.multiply_add(sums, a, a.swapaxes(0, 1))
    assert (sums == 4500).all()


@pytest.mark.parametrize("bits", [1, 8, 48, 49, 64, 96, 128, 149, 221, 512, 640])
def test_signed_numbers_of_any_length_are_lifted(path, ring, bits):
    draw, size, half = random.Random(bits).randrange, (bits + 7) // 8, 1 << bits - 1
    factor = draw(ring.modulus)
    for count in 0, 5, 32, 77:
        numbers = ([-half, half - 1, -1, 0] + [draw(-half, half) for _ in range(count)])[:count]
        with_garbage_above = [(n + (draw(256) << bits)) % 256**size for n in numbers]
        raw = [n.to_bytes(size, "little") for n in with_garbage_above]
        rows = np.frombuffer(b"".join(raw), np.uint8).reshape(count, size)
        x = np.ones((len(ring.primes), count), np.uint64)
        ring.assign(x, rows, bits)
        assert np.array_equal(x, residues(ring, numbers))
        ring.add(x, rows, bits, factor)
        assert np.array_equal(x, residues(ring, [n * (1 + factor) for n in numbers]))


@pytest.mark.parametrize("size", [1, 8, 9, 10, 16, 17, 18, 24, 25, 32, 35, 37])
def test_rescaling_rounds_to_the_nearest(path, ring, size):
    q, t, draw = ring.modulus, 256**size, random.Random(size).randrange
    numbers = [0, 1, q - 1, q // 2, *(draw(q) for _ in range(41))]
    rows = ring.rescale(residues(ring, numbers), size)
    expected = [(2 * x * t + q) // (2 * q) % t for x in numbers]
    assert [int.from_bytes(row.tobytes(), "little") for row in rows] == expected


@pytest.mark.parametrize("width", [1, 8, 37, 64, 65, 128, 200, 256])
def test_low_bits_are_those_of_the_signed_number(path, ring, width):
    most, draw = ring.modulus * 49 // 100, random.Random(width).randrange
    numbers = [0, 1, -1, most, -most, *(draw(-most, most) for _ in range(40))]
    low = ring.low_bits(residues(ring, numbers), width)
    assert (low.width, list(to_ints(low))) == (width, [x % 2**width for x in numbers])


def test_expanded_residues_are_uniform_even_where_many_are_drawn_again():
    ring = ResidueRing(4096, (40961, 65537))
    x, again, other = ring.empty(3)
    for each, seed in (x, 0), (again, 0), (other, 1):
        ring.expand(each, bytes([seed]) * 16)
    assert np.array_equal(x, again)
    assert (x == other).mean() < 0.01
    assert abs(np.corrcoef(x)[0, 1]) < 0.08
    for row, prime in zip(x, ring.primes, strict=True):
        assert row.max() < prime
        assert np.bincount((4 * row // prime).astype(int)) == pytest.approx([1024] * 4, abs=150)


def test_packing_is_tight_and_refuses_a_residue_out_of_range(ring):
    x, y = uniform(ring), ring.empty()
    packed = ring.pack(x)
    assert 8 * packed.size == 64 * ring.modulus.bit_length()
    ring.unpack(y, packed)
    assert np.array_equal(x, y)
    x[-1, -1] = ring.primes[-1]
    with pytest.raises(ValueError, match="not below its prime"):
        ring.unpack(y, ring.pack(x))


@pytest.mark.parametrize(
    ("degree", "primes"),
    [(16, (193,)), (48, (193,)), (32, ()), (32, (193, 193)), (32, (97,)), (32, (2**50 + 1,))],
)
def test_an_unfit_degree_or_prime_is_refused(degree, primes):
    with pytest.raises(ValueError, match=r"degree|prime"):
        ResidueRing(degree, primes)


def test_buffers_that_c_would_overrun_are_refused(ring):
    x, matrix, small = ring.zeros(), ring.zeros(2, 2), np.zeros(64, np.int8)
    for reason, call in [
        ("shape", lambda: ring.transform(x[1:])),
        ("uint32", lambda: ring.transform_back(x.astype(np.uint32))),
        ("contiguous", lambda: ring.transform(np.asfortranarray(x))),
        ("shape", lambda: ring.assign(x, small[1:], 8)),
        ("9 bits", lambda: ring.add(x, small, 9)),
        ("81 bytes", lambda: ring.add(x, np.zeros((64, 81), np.uint8), 8)),
        ("shape", lambda: ring.multiply_add(ring.zeros(2, 2), matrix, matrix[:1])),
        ("shape", lambda: ring.multiply_add(ring.zeros(1, 2), matrix, matrix)),
        ("at most", lambda: ring.subring(2 * ring.degree)),
        ("power of two", lambda: ring.multiply_add(matrix, matrix, matrix[..., 1:])),
        ("not 38", lambda: ring.rescale(x, 38)),
        ("shape", lambda: ring.rescale(x[1:], 8)),
        ("packed bytes", lambda: ring.unpack(x, ring.pack(x)[1:])),
    ]:
        with pytest.raises(ValueError, match=reason):
            call()
