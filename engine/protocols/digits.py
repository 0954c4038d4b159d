"""Plain bit-sliced tables, with which two parties compare their numbers digit by digit.

u + c carries out of the low bits exactly when u > NOT c there. So a digit generates a carry when
u's digit is the greater, and propagates one when the two are equal.
"""

import numpy as np

from engine.ring.digits import DIGIT_BITS
from engine.ring.planes import BitPlanes, PlaneLayout, join_planes, stack_planes


def digit_count(width: int) -> int:
    """How many digits lie below the top bit."""
    return -(-(width - 1) // DIGIT_BITS)


def split_digits(bits: BitPlanes) -> BitPlanes:
    """Regroup planes as (bit of the digit, digit), padding with zeros at the top."""
    digits = digit_count(len(bits) + 1)
    padding = PlaneLayout((digits * DIGIT_BITS - len(bits),), bits.count).zeros()
    padded = join_planes([bits, padding]).reshape((digits, DIGIT_BITS))
    return BitPlanes(padded.data.swapaxes(0, 1).copy(), bits.count)


def one_hot(digit: BitPlanes) -> BitPlanes:
    """[digit = j] for each j below RADIX."""
    table = stack_planes([~digit[0], digit[0]])
    for position in range(1, DIGIT_BITS):
        high = table & digit[position]
        table = join_planes([table ^ high, high])
    return table


def parity(planes: BitPlanes) -> BitPlanes:
    """XOR along the first axis."""
    return BitPlanes(np.bitwise_xor.reduce(planes.data, axis=0), planes.count)
