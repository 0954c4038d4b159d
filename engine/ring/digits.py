"""Tables over bit-sliced digits, and the door to their kernels.

Digits are planes of shape (DIGIT_BITS, ...), lowest bit first, and a table has an entry for each
value along its first axis.
"""

from math import prod

from engine.ring.kernels import BYTE, checked_input, current_path, native, new_output
from engine.ring.planes import BitPlanes

# Four bits would save a round at some widths, for a quarter more traffic.
DIGIT_BITS = 3
RADIX = 1 << DIGIT_BITS


def greater_than(digit: BitPlanes, flip: BitPlanes) -> BitPlanes:
    """[digit > j XOR flip] for each j below RADIX."""
    shape = digit.data.shape[1:]
    operands = [checked_input(x.data, BYTE, (DIGIT_BITS, *shape)) for x in (digit, flip)]
    table, out = new_output(BYTE, (RADIX, *shape))
    native().hr_greater_than(current_path(), out, *operands, prod(shape))
    return BitPlanes(table, digit.count)


def look_up(table: BitPlanes, digit: BitPlanes) -> BitPlanes:
    """table[digit]. An entry may have more axes in front than the digits have."""
    shape = digit.data.shape[1:]
    fan = table.data.shape[1 : -len(shape)]
    entries = checked_input(table.data, BYTE, (RADIX, *fan, *shape))
    bits = checked_input(digit.data, BYTE, (DIGIT_BITS, *shape))
    found, out = new_output(BYTE, fan + shape)
    native().hr_look_up(current_path(), out, entries, bits, prod(fan), prod(shape))
    return BitPlanes(found, digit.count)
