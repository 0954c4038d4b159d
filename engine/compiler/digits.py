"""How many digits a small value must keep, if it is not to be refused or faulty."""

from engine.compiler.interval import Format
from engine.graph.precision import DOUBLE_BITS, NARROW, SINGLE_BITS, WIDE

_DIGITS = {(WIDE, DOUBLE_BITS): 6, (NARROW, SINGLE_BITS): 4}


def owed_digits(format: Format, significant_bits: int) -> int:
    """What a default format owes its dtype. Whoever sets another has chosen its last place."""
    return _DIGITS.get(((format.ring, format.fraction_bits), significant_bits), 0)
