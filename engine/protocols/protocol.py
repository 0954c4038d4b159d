"""What a protocol supplies. Everything else is written once, above these."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from engine.protocols.bilinear import Bilinear
from engine.protocols.digits import digit_count
from engine.protocols.material import LastingMask
from engine.protocols.one_hot import Exponents
from engine.protocols.primitive import Context, Takes
from engine.protocols.share import Plain, Planes, Share, Words

X = TypeVar("X")
B = TypeVar("B")
Z = TypeVar("Z")


@dataclass(frozen=True)
class Residues:
    """Arithmetic modulo the connection's prime, in which `compiler.overflow` checks products."""

    read: Takes[[Any], Any]
    """(x): each party's addend of x's residue; `wrapping` says what x is read as. Like raw
    products, such addends add up, and must be masked before they move."""

    share: Takes[[Any, Any], Any]
    """(x, owner=): a sharing that `multiply` takes, of addends or of one party's own residues."""

    multiply: Takes[[Any, Any, Any], Any]
    """(x, y, holders=): addends of the elementwise product."""


@dataclass(frozen=True)
class Kept:
    """`multiply` in three steps, of which the first serves any number of products."""

    mask_weights: Takes[[Words, LastingMask, int | None], Words]
    """(w, mask=, holder=). `holder` is the party that has the other factor in plain, if any."""

    mask_factor: Takes[[Words | None, LastingMask, int | None], Words]
    """(x, mask=, holder=)."""

    finish_product: Takes[[Words | None, Words, Words, LastingMask], Words]
    """(x, and the results of those two, mask=): the raw product."""


@dataclass(frozen=True)
class Primitives(Generic[X, B, Z]):
    """X is the type of shared ring elements, B of shared bit planes, and Z of a raw product."""

    parts: int
    """How many arrays a party holds of a value. If it hides, all first ones add up to it, and
    each party lacks one of them."""

    public: Callable[[Context, Any], Share[Any, Any]]
    """A sharing of a value that everyone knows."""

    input: Takes[[Plain | None, int, int], X]
    """(x or None, owner=, parties=): share one party's value."""

    open: Takes[[X, Sequence[int]], Plain | None]
    """(x, receivers=): the plain value at the receivers, and None elsewhere."""

    multiply: Takes[[X, X, Bilinear, Any], Z]
    """(x, y, form=, holders=): a raw product. Raw products add up; then one of the next two
    makes a sharing of their sum. `holders` names the party that has an operand in plain."""

    reshare: Takes[[Z], X]
    """(z): a sharing of the raw product z."""

    truncate_product: Takes[[Z, int, bool], X]
    """(z, shift=, reads=): `truncate` for a raw product."""

    truncate: Takes[[X, int, bool], X]
    """(x, shift=, reads=): x / 2^shift, for -2^(width-2) - 2^shift < x <= 2^(width-2) - 2^shift.
    The result is one of the two nearest integers, exact where the quotient is whole, and unbiased.
    The shift is from 1 to width - 2. If it `reads`, the result has one more part: an addend of the
    residue of the integer that was divided, which beyond that range may not be x."""

    lift: Takes[[X], X]
    """(bit): the bit as a ring element."""

    select: Takes[[X, X], X]
    """(bit, x): bit * x."""

    power: Takes[[X, Exponents, bool], X]
    """(word, exponents=, signed=): the power of two that a one-hot word chooses; see `one_hot`.
    The word has a bit for each exponent. If `signed`, its top bit negates the power."""

    conjoin: Takes[[B, B, str], B]
    """(x, y, name): x AND y on bit planes, for x of shape (planes,) and y of (fan, planes).
    Its cost takes (count, planes, fan)."""

    addends: Takes[[X], tuple[B, B]]
    """(x): the shared bits of some u and c with u + c = x."""

    leaves: Takes[[X], tuple[B, B]]
    """(x): for such u and c, the XOR of their top bits, and for each digit of the other bits
    whether it generates a carry and whether it propagates one, in shape (2, digits)."""

    shuffle: Takes[[X, int, int], X]
    """(x, length=, columns=): each table of x, of shape (count, length, columns), with its rows in
    a fresh order that no party knows."""

    uniform: Takes[[], X]
    """(): uniform elements that no party knows, without a message."""

    leaf_count: Callable[[int], int] = digit_count
    """The digits of `leaves` at a width. The lowest may be wider: nothing propagates into it."""

    residues: Residues | None = None
    """Only a protocol that hides nothing does without."""

    multiplies_private: bool = False
    """Whether `multiply` is cheaper when given a party's plain value than its sharing."""

    kept: Kept | None = None
    """For a protocol whose `multiply` sends the operands, masked."""

    hides: bool = True
    """False for `clear`, whose sharing of a value is the value."""


Protocol = Primitives[Words, Planes, Words]
"""Any protocol, for the code that is written once for all."""
