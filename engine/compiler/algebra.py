"""The trait of an operation by which noise and low words follow it; see `ties` and `low_words`."""

from enum import Enum, auto


class Algebra(Enum):
    """How an element of the result comes from the operands."""

    OTHER = auto()
    SAME = auto()  # It is the operand's, or the negative of that.
    MOVE = auto()
    JOIN = auto()  # It is some operand's, and which is public.
    SELECTION = auto()  # It is the second or the third operand's, as the first says.
    CHOICE = auto()  # It is some operand's.
    ORDER = auto()  # Likewise, but each result has an operand of its own, and the rule sets noise.
    SUM = auto()
    DIFFERENCE = auto()
    TOTAL = auto()  # along an axis
    MEAN = auto()
    PRODUCT = auto()
    QUOTIENT = auto()
    DENSE = auto()  # It comes of many products, as in a matrix product or a loop.
