from fractions import Fraction
from itertools import product

import numpy as np
import pytest

from engine.ring.array import RingArray
from engine.ring.encoding import decode, encode, to_int64
from tests.ring.samples import WIDTHS, check, sample, signed

pytestmark = pytest.mark.filterwarnings("error")
every_width = pytest.mark.parametrize("width", WIDTHS)


@every_width
@pytest.mark.parametrize("fraction_bits", [0, 18, 48, 80])
def test_encode_rounds_exactly_at_every_magnitude(width, fraction_bits):
    exponents = np.repeat(np.arange(-3, width - 1), 6)
    scaled = np.ldexp(np.random.default_rng(4).uniform(-1, 1, exponents.size), exponents)
    values = np.ldexp(scaled, -fraction_bits)[::-1]
    expected = [round(Fraction(v) * 2**fraction_bits) for v in values]
    check(encode(values, fraction_bits, width), expected, width)


@pytest.mark.parametrize("width", [64, 128, 256])
def test_ties_go_to_even(width):
    values = [0.5, 1.5, 2.5, 0.49999999999999994, 2.0**52 - 0.5, 2.0**52 + 1, 0.0]
    values += [-v for v in values]
    check(encode(np.array(values), 0, width), [round(v) for v in values], width)


@every_width
def test_the_range_is_twos_complement(width):
    limit = 2.0 ** (width - 1)
    largest = np.floor(np.nextafter(limit, 0))
    check(encode(np.array([-limit, largest]), 0, width), [int(-limit), int(largest)], width)
    for value in (limit, np.floor(np.nextafter(-limit, -np.inf)), 1e308):
        with pytest.raises(ValueError, match="too large"):
            encode(np.array([0, value / 16]), 4, width)
    for value in (np.nan, np.inf, -np.inf):
        with pytest.raises(ValueError, match="not finite"):
            encode(np.array([0, value]), 4, width)


@every_width
def test_decode_and_to_int64_read_the_sign(width):
    for shape in [(), (0,), (9, 11)]:
        x, values = sample(np.random.default_rng(5), width, shape)
        values = signed(values, width)
        reals, integers = decode(x, 18), to_int64(x)
        assert (reals.shape, reals.dtype) == (shape, np.float64)
        assert (integers.shape, integers.dtype) == (shape, np.int64)
        assert reals.ravel().tolist() == [v / 2**18 for v in values.flat]
        assert integers.ravel().tolist() == [(v + 2**63) % 2**64 - 2**63 for v in values.flat]


@pytest.mark.parametrize("width", [128, 150, 256])
def test_decoding_ties_go_to_even_unless_any_lower_bit_is_set(width):
    values = [0, -(1 << width - 1)]
    for shift, odd, more, sign in product(range(width - 55), (1, 3), (-1, 0, 1), (1, -1)):
        values += [sign * ((2**53 + odd << shift) + more), sign * ((1 << shift) + more)]
    assert decode(RingArray.from_ints(values, width), 80).tolist() == [v / 2**80 for v in values]


def test_small_negatives_survive_at_width_128():
    assert decode(RingArray.from_ints([-1, -3], 128), 32).tolist() == [-(2.0**-32), -3 * 2.0**-32]
    assert decode(encode(np.array(-0.25), 32, 128), 32) == -0.25
