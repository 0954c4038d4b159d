"""The kernels behind comparing and sorting, against plain numpy."""

import numpy as np
import pytest

from engine.ring.array import RingArray
from engine.ring.digits import RADIX, greater_than, look_up
from engine.ring.partition import Partition
from engine.ring.planes import from_bits
from tests.ring.samples import to_ints


def planes(bits):
    return from_bits(RingArray.from_ints(bits, 1))


def sliced(digits):
    return planes(np.stack([digits >> bit & 1 for bit in range(3)]))


@pytest.mark.parametrize("shape", [(0,), (1,), (2, 1031), (0, 9)])
def test_digit_tables_match_numpy(shape, path):
    rng = np.random.default_rng(0)
    digit, flip = rng.integers(RADIX, size=(2, *shape))
    wanted = np.stack([digit > j ^ flip for j in range(RADIX)])
    assert np.array_equal(greater_than(sliced(digit), sliced(flip)).to_bits().data, wanted)
    for fan in [(), (2,)]:
        table = rng.integers(2, size=(RADIX, *fan, *shape))
        found = look_up(planes(table), sliced(digit)).to_bits().data
        assert np.array_equal(found, np.choose(digit, table))


def test_tables_and_digits_of_other_shapes_are_refused():
    digit = sliced(np.zeros(9, int))
    with pytest.raises(ValueError, match="shape"):
        greater_than(digit, sliced(np.zeros(17, int)))
    with pytest.raises(ValueError, match="shape"):
        look_up(planes(np.zeros((RADIX - 1, 9), int)), digit)


@pytest.mark.parametrize("width", [8, 64, 100, 200, 256])
@pytest.mark.parametrize("shape", [(0, 5), (3, 0), (3, 1), (1, 2), (5, 3), (2, 120)])
@pytest.mark.parametrize("last_level", [0, 300])
def test_a_partition_sorts_every_row(shape, width, last_level):
    ranks = np.argsort(np.random.default_rng(0).random(shape))
    partition, keys = Partition(*shape), RingArray.from_ints(ranks.ravel(), width)
    while partition.questions:
        partition.finish_within(last_level)
        count = partition.questions
        with pytest.raises(ValueError, match="shape"):
            partition.split(np.ones(count + 1, bool))
        with pytest.raises(ValueError, match="shape"):
            partition.gaps(keys[1:], 0, count)
        gaps = [to_ints(partition.gaps(keys, at, 7), signed=True) for at in range(0, count, 7)]
        partition.split(np.concatenate(gaps) < 0)
    assert np.array_equal(ranks.ravel()[partition.order].reshape(shape), np.sort(ranks))


def test_answers_that_contradict_each_other_still_leave_a_permutation():
    rng, partition = np.random.default_rng(0), Partition(3, 500)
    while partition.questions:
        partition.finish_within(1000)
        partition.split(rng.random(partition.questions) < 0.5)
    assert np.array_equal(np.sort(partition.order.reshape(3, 500)).ravel(), np.arange(1500))
