"""What a protocol supplies. Everything else is written once, above these."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from engine.protocols.primitive import Context, Primitive
from engine.protocols.share import Planes, Share, Words
from engine.ring.array import RingArray


@dataclass(frozen=True)
class Protocol:
    parts: int
    """How many arrays a party holds for a shared value."""

    public: Callable[[Context, Any], Share[Any]]
    """A sharing of a value that everyone knows."""

    input: Primitive[Words]
    """(x or None, owner=, parties=): share one party's value."""

    open: Primitive[Share[RingArray] | None]
    """(x, receivers=): the plain value at the receivers, and None elsewhere."""

    multiply: Primitive[Words]
    """(x, y, form=, holders=): a raw product. Raw products add up; then one of the next two
    makes a sharing of their sum. `holders` names the party that has an operand in plain."""

    reshare: Primitive[Words]
    """(z): a sharing of the raw product z."""

    truncate_product: Primitive[Words]
    """(z, shift=): `truncate` for a raw product."""

    truncate: Primitive[Words]
    """(x, shift=): x / 2^shift, for -2^(width-2) - 2^shift < x <= 2^(width-2) - 2^shift. The
    result is one of the two nearest integers, exact where the quotient is whole, and unbiased.
    The shift is from 1 to width - 2."""

    lift: Primitive[Words]
    """(bit): the bit as a ring element."""

    select: Primitive[Words]
    """(bit, x): bit * x."""

    conjoin: Primitive[Planes]
    """(x, y, name): x AND y on bit planes, for x of shape (planes,) and y of (fan, planes).
    Its cost takes (count, planes, fan)."""

    addends: Primitive[tuple[Planes, Planes]]
    """(x): the shared bits of some u and c with u + c = x."""

    leaves: Primitive[tuple[Planes, Planes]]
    """(x): for such u and c, the XOR of their top bits, and for each digit of the other bits
    whether it generates a carry and whether it propagates one, in shape (2, digits)."""

    shuffle: Primitive[Words]
    """(x, length=, columns=): each table of x, of shape (count, length, columns), with its rows in
    a fresh order that no party knows."""

    uniform: Primitive[Words]
    """(): uniform elements that no party knows, without a message."""

    multiplies_private: bool = False
    """Whether `multiply` is cheaper when given a party's plain value than its sharing."""

    hides: bool = True
    """False for `clear`, whose sharing of a value is the value."""
