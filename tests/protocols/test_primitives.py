"""Each primitive against Python's integers. `Parties.call` also holds each run to its cost."""

import random
from fractions import Fraction
from itertools import combinations, product
from math import prod

import numpy as np
import pytest

from engine.protocols.bilinear import ELEMENTWISE, Bilinear
from engine.ring.array import RingArray
from engine.ring.planes import BitPlanes, slice_bits
from engine.ring.windows import Axis, Convolution
from tests.library.convolution.loops import convolved
from tests.protocols.lockstep import Parties, Randomness, as_planes, flat
from tests.protocols.table import every_online_phase
from tests.ring.samples import to_ints

pytestmark = every_online_phase
every_width = pytest.mark.parametrize("width", [2, 3, 5, 8, 13, 37, 64, 65, 101, 128, 163, 256])
truncations = pytest.mark.parametrize("primitive", ["truncate", "truncate_product"])
ring = RingArray.from_ints
NO_HOLDERS = (None, None)


def runs(entry, counts=(0, 1, 8, 43)):
    for turn, count in product(range(entry.parties + 1), counts):
        yield Parties(entry, Randomness((turn, count)), turn), count


def numbers(count, width, seed=0):
    """Signed integers: the edges of the ring, and random ones of every length."""
    rng, half = random.Random(seed + count), 1 << width - 1
    values = [0, 1, -1, half - 1, -half, 1 - half, half >> 1, -half >> 1] * 2
    values += [(rng.getrandbits(width) - half) >> rng.randrange(width) for _ in range(count // 2)]
    values += [rng.getrandbits(width) - half for _ in range(count)]
    chosen = [(value + half) % (2 * half) - half for value in values[:count]]
    rng.shuffle(chosen)
    return np.array(chosen, object)


def bits(shape, seed=0):
    return np.random.default_rng(seed).integers(2, size=shape)


def assert_equal(found, expected, width):
    assert found.layout == (width, expected.shape)
    assert to_ints(found).tolist() == (expected.astype(object) % (1 << width)).tolist()


def multiply(parties, x, y, width, form=ELEMENTWISE, holders=NO_HOLDERS):
    operands = [
        parties.share(value) if holder is None else parties.own(value, holder)
        for value, holder in zip((ring(x, width), ring(y, width)), holders, strict=True)
    ]
    return flat(parties.call("multiply", len(x), width, *operands, form=form, holders=holders))


def truncate(parties, primitive, x, width, shift):
    if primitive == "truncate":
        operand = parties.share(ring(x, width))
    else:
        operand = multiply(parties, x, np.ones(len(x), int), width)
    result = parties.call(primitive, len(x), width, operand, shift=shift)
    return to_ints(parties.reconstruct(result), signed=True)


@every_width
def test_public(entry, width):
    for parties, count in runs(entry):
        x = numbers(count, width)
        assert_equal(parties.reconstruct(parties.public(ring(x, width))), x, width)


@pytest.mark.parametrize("width", [1, 13, 64, 101, 128, 163, 256])
def test_input(entry, width):
    for (parties, count), owner in product(runs(entry), range(entry.parties)):
        x = numbers(count, width)
        own = parties.own(ring(x, width), owner)
        shares = parties.call("input", count, width, own, owner=owner, parties=entry.parties)
        assert_equal(parties.reconstruct(shares), x, width)


@pytest.mark.parametrize("width", [1, 13, 64, 101, 128, 163, 256])
def test_open_reaches_the_receivers_alone(entry, width):
    everyone = range(entry.parties)
    groups = [group for size in everyone for group in combinations(everyone, size + 1)]
    for (parties, count), receivers in product(runs(entry), groups):
        x = numbers(count, width)
        shares = parties.share(ring(x, width))
        for me, opened in enumerate(
            parties.call("open", count, width, shares, receivers=receivers)
        ):
            if me in receivers:
                assert_equal(opened.only, x, width)
            else:
                assert opened is None


@every_width
def test_raw_products_add_up(entry, width):
    for (parties, count), holders in product(runs(entry), entry.holders):
        a, b, c, d = (numbers(count, width, seed) for seed in range(4))
        first = multiply(parties, a, b, width, holders=holders)
        terms = zip(first, multiply(parties, c, d, width), strict=True)
        total = parties.call("reshare", count, width, [left + right for left, right in terms])
        assert_equal(parties.reconstruct(total), a * b + c * d, width)


@pytest.mark.parametrize("width", [5, 37, 64, 101, 128, 163, 256])
@pytest.mark.parametrize("dims", [(1, 1, 1), (3, 5, 2)], ids=str)
def test_matrix_product(entry, width, dims):
    m, n, p = dims
    for (parties, count), holders in product(runs(entry, (0, 1, 3)), entry.holders):
        x = numbers(count * m * n, width).reshape(count, m, n)
        y = numbers(count * n * p, width, seed=1).reshape(count, n, p)
        raw = multiply(parties, x, y, width, Bilinear(dims), holders)
        result = parties.call("reshare", count * m * p, width, raw)
        assert_equal(parties.reconstruct(result), (x @ y).ravel(), width)


@pytest.mark.parametrize("width", [5, 64, 101])
def test_convolution(entry, width):
    convolution = Convolution(2, 2, 1, 2, (Axis(3, 2, 2, 1, 1, 0), Axis(3, 2, 1, 2, 0, 1)))
    for (parties, count), holders in product(runs(entry, (0, 2)), entry.holders):
        x, y = (
            numbers(count * prod(shape), width).reshape(count, *shape)
            for shape in convolution.shapes[:2]
        )
        raw = multiply(parties, x, y, width, Bilinear(convolution.dims), holders)
        expected = np.array([convolved(a, b, convolution.axes) for a, b in zip(x, y, strict=True)])
        result = parties.call("reshare", expected.size, width, raw)
        assert_equal(parties.reconstruct(result), expected.ravel().astype(object), width)


@truncations
@pytest.mark.parametrize(
    ("width", "shift"),
    [
        (37, 9),
        (64, 1),
        (64, 18),
        (64, 62),
        (101, 65),
        (128, 8),
        (128, 32),
        (128, 64),
        (128, 126),
        (163, 130),
        (256, 80),
        (256, 160),
        (256, 254),
    ],
)
def test_truncation_gives_a_neighbour_over_its_whole_range(entry, primitive, width, shift):
    unit, quarter = 1 << shift, 1 << width - 2
    low, high = -quarter - unit + 1, quarter - unit
    rng = random.Random(shift)
    values = [low, high, low + 1, high - 1, -quarter, 0, -1, -unit] * 12
    values += [rng.randint(low, high) for _ in range(50)]
    values += [rng.randint(-quarter, high) >> shift << shift for _ in range(50)]
    for parties, count in runs(entry, (0, 1, len(values) - 1)):
        x = np.array(values[:count], object)
        y = truncate(parties, primitive, x, width, shift)
        assert y.shape == x.shape
        assert (abs(y * unit - x) < unit).all()  # which makes it exact on multiples of the unit


@truncations
@pytest.mark.parametrize("shift", [1, 2, 3])
def test_truncation_of_every_value_of_a_small_ring(entry, primitive, shift):
    unit = 1 << shift
    x = np.arange(-8 - unit + 1, 8 - unit + 1).repeat(300)
    for parties, _ in runs(entry, [len(x)]):
        assert (abs(truncate(parties, primitive, x, 5, shift) * unit - x) < unit).all()


@truncations
@pytest.mark.parametrize(("width", "shift"), [(7, 2), (64, 2), (64, 18), (128, 32), (256, 80)])
def test_truncation_is_unbiased(entry, primitive, width, shift):
    """A hiding protocol is unbiased for each value. `clear` is so over an even spread of values."""
    repeats, unit = 1500, 1 << shift
    values = np.arange(-4, 4).astype(object) * (unit // 4)
    for parties, _ in runs(entry, [repeats]):
        x = values.repeat(repeats)
        errors = truncate(parties, primitive, x, width, shift).astype(float) - (x / unit).astype(
            float
        )
        means = errors.reshape(len(values), repeats).mean(axis=1)
        deviation = 0.5 / repeats**0.5
        assert abs(means.mean()) < 6 * deviation / len(values) ** 0.5
        if entry.protocol.hides:
            assert abs(means).max() < 6 * deviation


@pytest.mark.parametrize(("width", "shift"), [(64, 2), (64, 18), (128, 32), (256, 80)])
@pytest.mark.parametrize("quarters", [1, 2, 3])
def test_truncation_is_unbiased_after_a_shift_left(entry, width, shift, quarters):
    """A secret integer plus a public fraction: the low bits of its shares are not random."""
    count = 4000
    k = np.random.default_rng(0).integers(-100, 100, count)
    for parties, _ in runs(entry, [count]):
        whole = parties.share(ring(k, width))
        fraction = parties.public(ring(np.full(count, quarters << shift - 2), width))
        x = [a.map(lambda part: part << shift) + b for a, b in zip(whole, fraction, strict=True)]
        y = parties.reconstruct(parties.call("truncate", count, width, x, shift=shift))
        errors = to_ints(y, signed=True).astype(float) - (k + quarters / 4)
        assert abs(errors).max() < 1
        if entry.protocol.hides:
            assert abs(errors.mean()) < 6 * 0.5 / count**0.5


@every_width
def test_lift(entry, width):
    for parties, count in runs(entry):
        bit = bits(count)
        lifted = parties.call("lift", count, width, parties.share(ring(bit, 1)))
        assert_equal(parties.reconstruct(lifted), bit, width)


@pytest.mark.parametrize("width", [1, 5, 37, 64, 101, 128, 163, 256])
def test_select(entry, width):
    for parties, count in runs(entry):
        bit, x = bits(count), numbers(count, width)
        operands = parties.share(ring(bit, 1)), parties.share(ring(x, width))
        selected = parties.call("select", count, width, *operands)
        assert_equal(parties.reconstruct(selected), bit.astype(object) * x, width)


@pytest.mark.parametrize(("fan", "planes"), [(1, 1), (1, 5), (2, 3)])
def test_conjoin(entry, fan, planes):
    for parties, count in runs(entry):
        x, y = bits((count, planes)), bits((count, fan, planes), seed=1)
        operands = [as_planes(parties.share(ring(value, 1))) for value in (x, y)]
        z = parties.reconstruct(parties.call("conjoin", count, 1, *operands))
        assert_equal(z.to_bits(), np.moveaxis(x[:, None] & y, 0, -1), 1)


def test_both(entry):
    for parties, count in runs(entry):
        x, y = bits(count), bits(count, seed=1)
        z = parties.call("both", count, 1, parties.share(ring(x, 1)), parties.share(ring(y, 1)))
        assert_equal(parties.reconstruct(z), x & y, 1)


@every_width
def test_addends(entry, width):
    for parties, count in runs(entry):
        x = numbers(count, width)
        pairs = parties.call("addends", count, width, parties.share(ring(x, width)))
        u, c = (parties.reconstruct(shares).to_ring() for shares in zip(*pairs, strict=True))
        assert_equal(u + c, x, width)


@every_width
def test_leaves_ripple_to_the_sign(entry, width):
    for parties, count in runs(entry):
        x = numbers(count, width)
        pairs = parties.call("leaves", count, width, parties.share(ring(x, width)))
        top, digits = (to_ints(parties.reconstruct(s).to_bits()) for s in zip(*pairs, strict=True))
        assert digits.shape == (2, entry.protocol.leaf_count(width), count)
        carry = digits[0, 0]
        for generates, propagates in zip(*digits[:, 1:], strict=True):
            assert not (generates & propagates).any()
            carry = generates | propagates & carry
        assert (top ^ carry).tolist() == (x < 0).tolist()


@pytest.mark.parametrize("width", [13, 14, 15, 26, 27, 50, 51, 52, 98, 99, 100])
def test_the_lowest_bits_decide_the_sign_of_a_small_number(entry, width):
    x = np.tile(np.arange(-70, 70), 20).astype(object)
    parties, _ = next(iter(runs(entry)))
    signs = parties.call("sign", len(x), width, parties.share(ring(x, width)))
    assert_equal(parties.reconstruct(signs), x < 0, 1)


@pytest.mark.parametrize(("width", "kept"), [(4, 2), (9, 3), (97, 24), (177, 53), (256, 53)])
def test_rounded_keeps_the_significant_bits(entry, width, kept):
    def nearest(value):
        unit = 1 << max(max(value, ~value).bit_length() - kept, 0)
        return round(Fraction(value, unit)) * unit

    halves = [
        sign * (odd << n)
        for sign in (1, -1)
        for odd in (1 << kept | 1, 1 << kept | 3)
        for n in range(width - kept - 2)
    ]
    x = np.array([*range(-256, 256), *numbers(99, width), *halves], object)
    x = np.array([v for v in x if -(1 << width - 1) <= v and nearest(v) < 1 << width - 1], object)
    parties, _ = next(iter(runs(entry)))
    found = parties.call("rounded", len(x), width, parties.share(ring(x, width)), kept=kept)
    opened = parties.call("open_rounded", len(x), width, found, receivers=[0])
    assert_equal(opened[0].only, np.array([*map(nearest, x)], object), width)


def check_circuits(parties, x, width):
    count, shares = len(x), parties.share(ring(x, width))
    assert_equal(parties.reconstruct(parties.call("sign", count, width, shares)), x < 0, 1)
    assert_equal(parties.reconstruct(parties.call("is_zero", count, width, shares)), x == 0, 1)
    digits = x[:, None] >> np.arange(width).astype(object) & 1
    assert_equal(parties.reconstruct(parties.call("bits", count, width, shares)), digits, 1)

    lengths = [max(value, ~value).bit_length() for value in x]
    words = [word_of(n, width, v < 0) for v, n in zip(x, lengths, strict=True)]
    found = parties.call("measure", count, width, shares)
    assert_equal(xor_of(parties, found), np.array(words, object), width)


def word_of(entry, entries, negative=False):
    return (entry < entries - 1) << entry | int(negative) << entries - 1


def xor_of(parties, shares):
    return parties.reconstruct([share.map(slice_bits) for share in shares]).to_ring()


@pytest.mark.parametrize(("digits", "width"), [(2, 2), (2, 5), (3, 4), (5, 29), (7, 50), (9, 255)])
def test_decode(entry, digits, width):
    for parties, count in runs(entry, (0, 1, 1 << digits)):
        x = np.arange(count)
        shares = [parties.share(ring(x >> place & 1, 1)) for place in range(digits)]
        found = xor_of(parties, parties.call("decode", count, width, *shares, digits=digits))
        assert_equal(found, np.array([word_of(n, width) for n in x.tolist()], object), width)


@every_width
@pytest.mark.parametrize("signed", [False, True])
def test_power(entry, width, signed):
    rng = random.Random(width)
    for parties, count in runs(entry):
        entries = rng.randint(2, width)
        exponents = tuple(rng.choice([None, 0, rng.randrange(width)]) for _ in range(entries))
        chosen = [(rng.randrange(entries), rng.getrandbits(1)) for _ in range(count)]
        words = ring(np.array([word_of(n, entries, sign) for n, sign in chosen], object), entries)
        shares = [x.map(BitPlanes.to_ring) for x in parties.share(slice_bits(words))]
        found = parties.call("power", count, width, shares, exponents=exponents, signed=signed)
        powers = [
            0 if exponents[n] is None else (-1) ** (sign and signed) << exponents[n]
            for n, sign in chosen
        ]
        assert_equal(parties.reconstruct(found), np.array(powers, object), width)


@every_width
def test_sign_is_zero_bits_and_measure(entry, width):
    for parties, count in runs(entry):
        check_circuits(parties, numbers(count, width), width)


@pytest.mark.parametrize("width", [37, 64, 128, 256])
def test_circuits_beside_every_power_of_two(entry, width):
    """These make the longest carries, and differ from 0 in a single bit."""
    powers = [sign << shift for sign in (1, -1) for shift in range(width - 1)]
    x = np.array([power + step for power in powers for step in (-1, 0)], object)
    check_circuits(Parties(entry, Randomness(width)), x, width)


@pytest.mark.parametrize("width", range(2, 9))
def test_circuits_on_every_value_of_a_small_ring(entry, width):
    x = np.arange(-1 << width - 1, 1 << width - 1).repeat(16).astype(object)
    check_circuits(Parties(entry, Randomness(width)), x, width)


@pytest.mark.parametrize("width", [1, 13, 64, 101, 128, 163, 256])
def test_shuffle_keeps_each_tables_rows(entry, width):
    for (parties, count), length in product(runs(entry, (0, 1, 5)), (0, 1, 2, 9)):
        x = ring(numbers(count * length * 3, width), width).reshape((count, length, 3))
        shares = parties.call("shuffle", count, width, parties.share(x), length=length, columns=3)
        found = parties.reconstruct(shares)
        assert found.layout == x.layout
        for before, after in zip(to_ints(x).tolist(), to_ints(found).tolist(), strict=True):
            assert sorted(before) == sorted(after)


@pytest.mark.parametrize(
    ("width", "limbs"), [(9, (8,)), (64, (6, 1, 63)), (128, (6, 127)), (256, (190, 255))]
)
@pytest.mark.parametrize(("count", "length"), [(1, 1), (1, 2), (11, 3), (1, 37), (3, 20)])
def test_sort_orders_rows_within_its_bound(entry, width, limbs, count, length):
    """The lowest limb makes the keys distinct. The others tie often, and reach both ends."""
    rng = np.random.default_rng(length)
    columns = [np.argsort(rng.random((count, length))).astype(object)]
    for size in (*limbs[1:], width):
        choices = np.array([0, 1, 1 << size - 1, (1 << size) - 1], object)
        columns.append(rng.choice(choices, (count, length)))
    x = np.stack(columns, axis=2)
    expected = [sorted(table, key=lambda row: row[-2::-1]) for table in x.tolist()]
    parties = Parties(entry, Randomness(length), turn=count)
    options = {"length": length, "columns": len(columns), "limbs": limbs}
    shares = parties.call("sort", count, width, parties.share(ring(x, width)), **options)
    assert to_ints(parties.reconstruct(shares)).tolist() == expected
