"""The primitives on residues against Python's integers, each run held to its declared cost."""

import random
from itertools import product

import numpy as np
import pytest

from engine.protocols.share import Share
from engine.ring.array import RingArray
from engine.ring.field import WIDTH
from tests.protocols.lockstep import LARGE_PRIME, Parties, Randomness
from tests.protocols.table import every_hiding_phase
from tests.protocols.test_primitives import multiply, numbers, truncations
from tests.ring.samples import to_ints

pytestmark = every_hiding_phase
PRIMES = [3, 251, LARGE_PRIME, 2**52 - 47]
ring = RingArray.from_ints


def runs(entry, counts=(0, 1, 43), primes=PRIMES):
    for turn, count, prime in product(range(entry.turns + 1), counts, primes):
        yield Parties(entry, Randomness((turn, count, prime)), turn, prime=prime), count


def total(parties, addends):
    values = [to_ints(addend.only) for addend in addends]
    assert all(addend.only.width == WIDTH for addend in addends)
    assert all((value < parties.field.prime).all() for value in values)
    return sum(values) % parties.field.prime


def integers_behind(parties, addends, x, width):
    """Each residue must be that of x plus a few times the ring's size."""
    candidates = x[:, None] + np.arange(-2, 3).astype(object) * 2**width
    matches = (candidates - total(parties, addends)[:, None]) % parties.field.prime == 0
    assert (matches.sum(axis=1) == 1).all()
    return candidates[matches]


def read(parties, x, width):
    return parties.call("residues.read", len(x), width, parties.share(ring(x, width)))


def truncate(parties, primitive, x, width, shift):
    """The quotients, and the addends of what was divided."""
    if primitive == "truncate":
        operand = parties.share(ring(x, width))
    else:
        operand = multiply(parties, x, np.ones(len(x), int), width)
    both = parties.call(primitive, len(x), width, operand, shift=shift, reads=True)
    quotients = parties.reconstruct([Share(*share.parts[:-1]) for share in both])
    return to_ints(quotients, signed=True), [Share(share.parts[-1]) for share in both]


def between(low, high, count):
    rng = random.Random(count)
    edges = [low, high, low + 1, high - 1, 0, -1] * 4
    return np.array((edges + [rng.randint(low, high) for _ in range(count)])[:count], object)


def whole_ring(width):
    half = 1 << width - 1
    if width <= 5:
        return np.arange(-half, half).repeat(200).astype(object)
    quarters = [sign * (half >> 1) + step for sign in (1, -1) for step in (-1, 0, 1)]
    return np.concatenate([numbers(200, width), np.array(quarters * 20, object)])


@pytest.mark.parametrize("width", [3, 8, 13, 52, 64, 65, 101, 128, 163, 256])
def test_a_value_in_range_is_read_as_itself(entry, width):
    quarter = 1 << width - 2
    for parties, count in runs(entry):
        x = between(-quarter, quarter - 1, count)
        expected = x % parties.field.prime
        assert total(parties, read(parties, x, width)).tolist() == expected.tolist()


@pytest.mark.parametrize("width", [3, 5, 37, 64, 101, 128, 163, 256])
def test_any_value_is_read_within_three_quarters_of_the_ring(entry, width):
    x = whole_ring(width)
    for parties, _ in runs(entry, [len(x)], PRIMES[1:]):
        found = integers_behind(parties, read(parties, x, width), x, width)
        assert abs(found).max() <= 3 << width - 2
        assert (found != x).any()


@truncations
@pytest.mark.parametrize(
    ("width", "shift"), [(5, 2), (64, 1), (64, 18), (101, 65), (128, 126), (256, 80), (256, 254)]
)
def test_a_truncation_in_range_reads_its_operand(entry, primitive, width, shift):
    unit, quarter = 1 << shift, 1 << width - 2
    for parties, count in runs(entry):
        x = between(-quarter - unit + 1, quarter - unit, count)
        quotients, addends = truncate(parties, primitive, x, width, shift)
        assert (abs(quotients * unit - x) < unit).all()
        assert total(parties, addends).tolist() == (x % parties.field.prime).tolist()


@truncations
@pytest.mark.parametrize(
    ("width", "shift"), [(5, 2), (5, 3), (64, 2), (64, 18), (128, 32), (256, 80)]
)
def test_any_truncation_reads_the_integer_that_it_divides(entry, primitive, width, shift):
    """The check rests on this: where that integer is the true product, the result is right."""
    x, unit = whole_ring(width), 1 << shift
    for parties, _ in runs(entry, [len(x)], PRIMES[1:]):
        quotients, addends = truncate(parties, primitive, x, width, shift)
        found = integers_behind(parties, addends, x, width)
        assert (abs(quotients * unit - found) < unit).all()
        assert abs(found + unit - 1).max() <= 3 << width - 2
        assert (found != x).any()


def test_products_of_addends_and_of_owners_residues(entry):
    choices = [None, *range(entry.parties)]
    pairs = [(i, j) for i, j in product(choices, choices) if i is None or i != j]
    for (parties, count), holders in product(runs(entry), pairs):
        rng, prime = np.random.default_rng(count), parties.field.prime
        factors, expected = [], 1
        for holder in holders:
            addends = rng.integers(prime, size=(entry.parties, count))
            addends[:, :12] = rng.choice([0, prime - 1, prime - 1], addends[:, :12].shape)
            factors.append(parties.factor([ring(addend, WIDTH) for addend in addends], holder))
            expected *= (addends.sum(0) if holder is None else addends[holder]).astype(object)
        if not entry.protocol.multiplies_private:
            holders = None, None
        found = parties.call("residues.multiply", count, WIDTH, *factors, holders=holders)
        assert total(parties, found).tolist() == (expected % prime).tolist()
