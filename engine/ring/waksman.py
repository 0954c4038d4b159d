"""The checked door to Waksman's network, whose switches can put n rows in any order.

Cut the rows into an upper half, which takes the odd row if there is one, and a lower half. A layer
of switches joins row i of one half to row i of the other. Each half then goes through a network of
its own, and a last layer joins them again, but for the upper half's last row. Switches are numbered
in that order, table after table. The form for any n is from Beauquier and Darrot (2002).
"""

import numpy as np

from engine.ring._native import lib
from engine.ring.array import RingArray
from engine.ring.kernels import BYTE, Array, checked_input, in_place, new_output, word_bytes

_ROW = np.dtype(np.uint32)


def switches(length: int) -> int:
    levels = (length - 1).bit_length()
    return length * levels - (1 << levels) + 1 if length else 0


def route(orders: Array) -> Array:
    """A byte for each switch, 1 if it swaps, so that row j of table t becomes its orders[t, j]."""
    tables, length = orders.shape
    if length >> 31 or (np.sort(orders) != np.arange(length)).any():
        raise ValueError("an order names each of fewer than 2^31 rows once")
    settings, out = new_output(BYTE, (tables * switches(length),))
    spent, scratch = orders.astype(_ROW, order="C"), np.empty(2 * length, _ROW)
    lib.hr_route(out, in_place(spent), in_place(scratch), tables, length)
    return settings


def pass_switches(tables: RingArray, first: int, settings: Array, addends: RingArray) -> RingArray:
    """Take tables of shape (table, row, column) through the switches from `first` on, in place.

    A switch swaps its two rows if it is set, then adds its addend to the upper and takes it from
    the lower. The result is the lower row minus the upper, as each switch found them.
    """
    (count, length, columns), word = tables.shape, tables.data.dtype
    if not 0 <= first <= count * switches(length) - len(settings):
        raise ValueError(f"the tables have no {len(settings)} switches from number {first} on")
    gaps, out = new_output(word, (len(settings), columns))
    rows = in_place(tables.data), length, columns, word_bytes(word)
    swaps = checked_input(settings, BYTE, (len(settings),))
    lib.hr_pass_switches(
        out, *rows, swaps, checked_input(addends.data, word, gaps.shape), first, len(settings)
    )
    return RingArray(gaps, tables.width)
