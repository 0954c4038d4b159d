from math import isqrt

import numpy as np
import pytest

from engine.ring import field as field_module
from engine.ring.array import RingArray, RingLayout
from engine.ring.field import RANDOM_WIDTH, WIDTH, Field, random_field
from tests.ring.samples import WIDTHS, sample, signed, unaligned

pytestmark = pytest.mark.filterwarnings("error")
LARGEST = 2**52 - 47
PRIMES = [3, 5, 251, 2**32 - 5, 2**32 + 15, 2**51 + 21, LARGEST]
SHAPES = [(), (0,), (2, 0), (7,), (3, 179)]


@pytest.fixture(params=PRIMES)
def field(request, path):
    return Field(request.param)


def misplaced(x):
    """The same array, read-only and at an odd address."""
    data = np.frombuffer(unaligned(x.data.tobytes()), x.data.dtype).reshape(x.shape)
    return RingArray(data, x.width)


def with_garbage(rng, values):
    garbage = rng.integers(1 << 64 - WIDTH, size=values.shape, dtype=np.uint64) << np.uint64(WIDTH)
    return misplaced(RingArray(values.astype(np.uint64) | garbage, WIDTH))


def residues(rng, prime, shape):
    """An array and its values, of which half are at the ends of the field or in its middle."""
    edges = rng.choice([0, 1, prime // 2, prime - 2, prime - 1], shape)
    values = np.where(rng.random(shape) < 0.5, edges, rng.integers(prime, size=shape))
    return with_garbage(rng, values), values.astype(object)


def check(result, expected, prime):
    """The whole word is compared, so the result must be fully reduced."""
    expected = np.asarray(expected, object)
    assert (type(result.data), result.layout) == (np.ndarray, (WIDTH, expected.shape))
    assert result.data.ravel().tolist() == [value % prime for value in expected.flat]


def test_constants(field):
    for value in (0, -1, field.prime, 2**64, 2**128, -(2**200)):
        check(field.of(value), value, field.prime)


@pytest.mark.parametrize("width", [*WIDTHS, 52, 63, 127])
def test_ring_elements_are_reduced_with_their_sign(field, width):
    rng, p = np.random.default_rng(width), field.prime
    for shape, minus in zip(SHAPES * 2, [0, 1, -1, p - 1, p, 2**126 + 2**32 - 1] * 2, strict=False):
        x, values = sample(rng, width, shape)
        check(field.reduce(misplaced(x), minus), signed(values, width) - minus, p)
    half = 1 << width - 1
    multiples = [0, p, half // p * p, 2**64 // p * p, 2**64, p << 64]
    near = [sign * m + step for m in multiples for sign in (1, -1) for step in (-1, 0, 1)]
    near = np.array([value for value in near if -half <= value < half], object)
    for minus in (0, 1, p - 1):
        check(field.reduce(RingArray.from_ints(near, width), minus), near - minus, p)


def test_each_uniform_residue_has_an_equal_part_of_the_random_bits(field):
    rng, p = np.random.default_rng(0), field.prime
    for shape in SHAPES:
        random, values = sample(rng, RANDOM_WIDTH, shape)
        check(field.uniform(misplaced(random)), values * p >> RANDOM_WIDTH, p)
    wanted = np.array([1, 2, p // 2, p - 1], object)
    firsts = -(-wanted * 2**RANDOM_WIDTH // p)
    for step in (0, 1):
        check(field.uniform(RingArray.from_ints(firsts - step, RANDOM_WIDTH)), wanted - step, p)


def test_sums_and_products(field):
    rng, p = np.random.default_rng(1), field.prime
    for shape in SHAPES:
        (a, va), (b, vb), (c, vc), (d, vd) = (residues(rng, p, shape) for _ in range(4))
        b = b.rearrange(lambda data: data.copy(order="F"))
        check(field.sum([a]), va, p)
        check(field.sum([], [a, b]), -va - vb, p)
        check(field.sum([a, b], [c, d, c]), va + vb - 2 * vc - vd, p)
        check(field.multiply(a, b), va * vb, p)
        check(field.cross_terms(a, b, c, d), va * (vc + vd) + vb * vc, p)


def test_a_sum_of_more_terms_than_a_word_has_room_for(field):
    top = field.of(-1)
    check(field.sum([top] * 5000), -5000, field.prime)
    check(field.sum([], [top] * 5000), 5000, field.prime)


@pytest.mark.parametrize("width", WIDTHS)
def test_the_top_bit_chooses(field, width):
    rng, p = np.random.default_rng(width), field.prime
    for shape in SHAPES:
        signs, values = sample(rng, width, shape)
        for x, chosen in (residues(rng, p, shape), residues(rng, p, ())):
            check(field.where_negative(misplaced(signs), x), (values >> width - 1) * chosen, p)


@pytest.mark.parametrize("shape", [(0,), (1,), (300,), (3, 0, 2), (2, 5, 1), (2, 3, 257), (2, 512)])
def test_folds_along_every_axis(field, shape):
    rng, p = np.random.default_rng(2), field.prime
    x, values = residues(rng, p, shape)
    for axis in range(-1, len(shape)):
        weights, factors = sample(rng, WIDTH, (shape[axis],))
        expected = (np.moveaxis(values, axis, -1) * factors).sum(-1)
        check(field.fold(x, misplaced(weights), axis), expected, p)


@pytest.mark.long
@pytest.mark.parametrize("inner", [(), (2,)])
def test_a_fold_whose_sum_would_overflow_128_bits(inner):
    length, weight = 2**24 + 5, 2**WIDTH - 1
    assert length * (LARGEST - 1) * weight > 2**128
    x = RingArray(np.full((length, *inner), LARGEST - 1, np.uint64), WIDTH)
    weights = RingArray(np.full(length, weight, np.uint64), WIDTH)
    check(Field(LARGEST).fold(x, weights, 0), np.full(inner, -length * weight, object), LARGEST)


def test_nothing_of_the_wrong_type_or_size_reaches_c():
    field, x = Field(LARGEST), RingLayout(WIDTH, (4,)).zeros()
    for odd, message in [(x[:3], "expected"), (x.resize(64), "residues have")]:
        for kernel, *operands in [
            (field.sum, [x], [odd]),
            (field.where_negative, x, odd),
            (field.multiply, x, odd),
            (field.cross_terms, x, x, x, odd),
            (field.fold, x, odd, 0),
        ]:
            with pytest.raises(ValueError, match=message):
                kernel(*operands)
    with pytest.raises(ValueError, match="expected"):
        field.uniform(x.resize(64))
    with pytest.raises(ValueError, match="axis"):
        field.fold(x, x, 1)
    for modulus in (0, 2, 2**WIDTH + 21):
        with pytest.raises(ValueError, match="lies between"):
            Field(modulus)


def sieve(start, count, divisors):
    """Which of these numbers are no multiple of a divisor but that divisor itself."""
    is_prime = np.ones(count, bool)
    firsts = np.maximum(-start % divisors, divisors**2 - start)
    for first, step in zip(firsts[firsts < count], divisors[firsts < count], strict=True):
        is_prime[first::step] = False
    return is_prime


def primes_below(limit):
    divisors = primes_below(isqrt(limit) + 1) if limit > 4 else np.array([], int)
    return 2 + np.flatnonzero(sieve(2, limit - 2, divisors))


@pytest.fixture(scope="module")
def divisors():
    return primes_below(2 ** (WIDTH // 2))


@pytest.mark.parametrize("start", [25, 2**51 + 1, 2**52 - 4001])
def test_the_primality_test_agrees_with_a_sieve(start, divisors):
    expected = sieve(start, 4000, divisors)[::2]
    assert 50 < expected.sum() < 1000
    assert [*map(field_module._is_prime, range(start, start + 4000, 2))] == expected.tolist()


def test_no_known_pseudoprime_passes():
    """Carmichael numbers, squares, and the least that fool the first 1 to 8 prime bases."""
    products = [3 * 11 * 17, 7 * 13 * 19, 37 * 73 * 109, 1093**2, 3511**2, (2**26 - 5) ** 2]
    products += [23 * 89, 829 * 1657, 2251 * 11251, 151 * 751 * 28351, 6763 * 10627 * 29947]
    products += [1303 * 16927 * 157543, 10670053 * 32010157]
    assert not any(map(field_module._is_prime, products))


def test_a_seed_gives_one_prime_from_anywhere_in_the_range(divisors):
    seeds = [bytes([n]) * 32 for n in range(48)]
    primes = [random_field(seed).prime for seed in seeds]
    assert len(set(primes)) == len(seeds)
    assert {prime >> WIDTH - 3 for prime in primes} == {4, 5, 6, 7}
    assert all((prime % divisors).all() for prime in primes[:6])
    random_field.cache_clear()
    assert random_field(seeds[0]).prime == primes[0]
