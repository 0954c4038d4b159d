"""The switching network against numpy's indexing."""

from itertools import permutations

import numpy as np
import pytest

from engine.ring import waksman
from engine.ring.array import RingArray, RingLayout


def routed(orders, width):
    rows = RingArray.from_ints(np.indices(orders.shape)[1][..., None].copy(), width)
    settings = waksman.route(orders)
    waksman.pass_switches(rows, 0, settings, RingLayout(width, (len(settings), 1)).zeros())
    return rows.resize(64).data[..., 0]


@pytest.mark.parametrize("length", range(1, 9))
def test_every_order_of_a_few_rows(length):
    orders = np.array(list(permutations(range(length))))
    assert np.array_equal(routed(orders, 64), orders)


def test_random_orders_of_every_length():
    rng = np.random.default_rng(0)
    for length in [*range(200), 4095, 4096, 4097]:
        orders = np.argsort(rng.random((3, length)))
        assert np.array_equal(routed(orders, 128), orders)
        assert np.array_equal(routed(orders, 256), orders)


def test_the_number_of_switches_is_waksmans():
    assert [waksman.switches(n) for n in range(10)] == [0, 0, 1, 3, 5, 8, 11, 14, 17, 21]


@pytest.mark.parametrize("order", [[0, 0, 1], [0, 1, 3], [-1, 0, 1]])
def test_what_is_no_order_never_reaches_c(order):
    with pytest.raises(ValueError, match="rows once"):
        waksman.route(np.array([order]))


@pytest.mark.parametrize("first", [-1, 5])
def test_switches_outside_the_tables_are_refused(first):
    tables, addends = RingLayout(64, (2, 3, 1)).zeros(), RingLayout(64, (2, 1)).zeros()
    with pytest.raises(ValueError, match="no 2 switches"):
        waksman.pass_switches(tables, first, np.zeros(2, np.uint8), addends)
