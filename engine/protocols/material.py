"""Correlated randomness for two parties, independent of the data and used once.

Material is counted in *items* of a `Kind`. A party's material is a tuple of arrays, with the items
along the first axis of a ring array and along the bits of bit planes.

- ot: the sender, `sides[0]`, holds m0 and m1. The other party holds a bit c and m_c.
- triple: for each party i in `sides`, i holds an a and the other party a b, in that order. Last,
  each holds a share of the sum of those products a b.
- kept triple: a triple without one operand, for which each party has a `LastingMask` instead.
- and: each holds shares of a, b and a AND b, as bit planes, with `width` planes of b for each a.
- choice: party 0 holds RADIX pads of `width` bits. Party 1 holds a digit s and pad number s.
- permutation: `sides[0]` holds the keys of an order p, and p(a) - b. The other holds a and b.

Stores keep material by kind, so a kind's meaning never changes.
"""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from engine.protocols.bilinear import Bilinear
from engine.protocols.permutation import KEY_WIDTH, order_of, permute
from engine.protocols.randomness import Stream
from engine.protocols.share import Layout
from engine.ring.array import RingArray, RingLayout, concatenate
from engine.ring.digits import DIGIT_BITS, RADIX, look_up
from engine.ring.kernels import MAX_WIDTH
from engine.ring.planes import BitPlanes, PlaneLayout

Material = tuple[Any, ...]
"""Ring arrays or bit planes."""

OT, TRIPLE, AND, CHOICE, PERMUTATION = "ot", "triple", "and", "choice", "permutation"
KEPT = "kept triple"
MASK_KEY_BYTES = 32


class LastingMask(NamedTuple):
    """Hides one operand of a product in all its runs. Each party expands its own from a key."""

    number: int
    """Among those of a schedule."""
    side: int
    """0 if it hides the left operand, and 1 if the right."""
    form: Bilinear
    family: int = 0
    """In a store, the name of its key."""

    def layout(self, batch: int, width: int) -> RingLayout:
        return self.form.layouts(batch, width)[self.side]

    def apply(self, factor: RingArray, weights: RingArray) -> RingArray:
        return self.form.apply(*((factor, weights) if self.side else (weights, factor)))

    def kind(self, batch: int, width: int, holders: Sequence[int]) -> "Kind":
        """For `batch` products side by side, whose other operands are at these parties."""
        sides = tuple(sorted(party if self.side else 1 - party for party in holders))
        dims = (self.family, self.number, self.side, batch, *self.form.dims)
        return Kind(KEPT, width, sides, dims)


class Kind(NamedTuple):
    name: str
    width: int
    sides: tuple[int, ...] = ()
    dims: tuple[int, ...] = ()
    """Those of `Bilinear`, for a triple; rows and columns, for a permutation.
    `LastingMask.kind` gives those of a kept triple."""

    def __str__(self) -> str:
        if self.name == KEPT:
            return f"{self.triple}, for kept weights {self.mask.number + 1}"
        if self.name == OT:
            return f"{self.width}-bit OT from party {self.sides[0] + 1}"
        if self.name == AND:
            return "AND triple" if self.width == 1 else f"AND triple with {self.width} outputs"
        if self.name == CHOICE:
            return f"{self.width}-bit 1-of-{RADIX} OT"
        if self.name == PERMUTATION:
            table = f"{self.dims[0]}x{self.dims[1]} table"
            return f"{self.width}-bit permutation of a {table} by party {self.sides[0] + 1}"
        shape = f"{'x'.join(map(str, self.dims))} matrix " if self.dims else ""
        if convolution := Bilinear(self.dims).convolution:
            images, weights, result = ("x".join(map(str, each)) for each in convolution.shapes)
            shape = f"{images} by {weights} to {result} convolution "
        half = f", left operand at party {self.sides[0] + 1}" if len(self.sides) == 1 else ""
        return f"{self.width}-bit {shape}triple{half}"

    @classmethod
    def read(cls, name: Any, width: Any, sides: Any, dims: Any) -> "Kind":
        """From a peer's or a file's fields. Raises ValueError unless the kind exists."""
        kind = cls(name, width, tuple(sides), tuple(dims))
        possible: dict[str, list[tuple[int, ...]]] = {
            OT: [(0,), (1,)],
            TRIPLE: [(0,), (1,), (0, 1)],
            KEPT: [(0,), (1,), (0, 1)],
            AND: [()],
            CHOICE: [()],
            PERMUTATION: [(0,), (1,)],
        }
        if not (
            all(type(n) is int and n >= 0 for n in (width, *sides, *dims))
            and 1 <= width <= MAX_WIDTH
            and kind.sides in possible.get(name, [])
            and kind._has_valid_dims()
        ):
            raise ValueError("an unknown kind of material")
        return kind

    def _has_valid_dims(self) -> bool:
        if self.name == KEPT:
            is_whole = len(self.dims) > 4 and self.mask.side < 2 and self.granule > 0
            return is_whole and self.triple._has_valid_dims()
        if self.name != TRIPLE:
            return len(self.dims) == (2 if self.name == PERMUTATION else 0)
        try:
            Bilinear(self.dims).layouts(1, self.width)
        except ValueError:
            return False
        return True

    @property
    def granule(self) -> int:
        """Counts are multiples of this, so that bit planes are cut between bytes."""
        if self.name == KEPT:
            return self.dims[3]  # The items of a batch each meet their own part of the mask.
        return 8 if self.name in (AND, CHOICE) else 1

    @property
    def mask(self) -> LastingMask:
        """That of a kept triple."""
        family, number, side, _, *dims = self.dims
        return LastingMask(number, side, Bilinear(tuple(dims)), family)

    @property
    def triple(self) -> "Kind":
        """What a kept triple is, together with its mask. Any other kind is itself."""
        return Kind(TRIPLE, self.width, self.sides, self.dims[4:]) if self.name == KEPT else self

    def in_family(self, family: int) -> "Kind":
        return self._replace(dims=(family, *self.dims[1:]))

    def mask_at(self, party: int) -> int | None:
        """Where the lasting mask stands among a party's arrays of the triple, if it has one."""
        if (1 - party if self.mask.side else party) not in self.sides:
            return None
        return int(self.mask.side and party in self.sides)

    def masks(self, key: bytes, count: int) -> RingArray:
        """The lasting mask of each of so many items."""
        layout = self.mask.layout(self.granule, self.width)
        batch: RingArray = draw_mask(Stream(key), self.mask.number, layout)
        return batch if count == self.granule else concatenate([batch] * (count // self.granule))

    @property
    def completed_by(self) -> int:
        """The party whose last array follows from all the others, which are uniform."""
        if self.name == PERMUTATION:
            return self.sides[0]
        return 1 - self.sides[0] if self.name == OT else 1

    def layouts(self, party: int, count: int) -> tuple[Layout, ...]:
        if self.name == KEPT:
            whole = self.triple.layouts(party, count)
            return tuple(x for at, x in enumerate(whole) if at != self.mask_at(party))
        if self.name == OT:
            pad = RingLayout(self.width, (count,))
            return (pad, pad) if party in self.sides else (RingLayout(1, (count,)), pad)
        if self.name == TRIPLE:
            a, b, c = Bilinear(self.dims).layouts(count, self.width)
            return (a,) * (party in self.sides) + (b,) * (1 - party in self.sides) + (c,)
        if self.name == PERMUTATION:
            table = RingLayout(self.width, (count, *self.dims))
            keys = RingLayout(KEY_WIDTH, (count, self.dims[0]))
            return (keys if party in self.sides else table), table
        shapes: Sequence[tuple[int, ...]] = [(1,), (self.width,), (self.width,)]
        if self.name == CHOICE:
            shapes = [(DIGIT_BITS,), (self.width,)] if party else [(RADIX, self.width)]
        return tuple(PlaneLayout(shape, count) for shape in shapes)

    def nbytes(self, party: int, count: int) -> int:
        return sum(layout.nbytes for layout in self.layouts(party, count))

    def completion(self, first: Material, second: Material) -> Any:
        """The last array of `completed_by`, from the two parties' others, lasting masks too."""
        if self.name == OT:
            (m0, m1), (c, *_) = (first, second) if self.sides == (0,) else (second, first)
            return m0 + c.resize(self.width) * (m1 - m0)
        if self.name == PERMUTATION:
            (keys, *_), (a, b) = (first, second) if self.sides == (0,) else (second, first)
            return permute(a, order_of(keys)) - b
        if self.name == AND:
            return ((first[0] ^ second[0]) & (first[1] ^ second[1])) ^ first[2]
        if self.name == CHOICE:
            return look_up(first[0], second[0])
        held, apply = (first, second), Bilinear(self.triple.dims).apply
        terms = [apply(held[i][0], held[1 - i][len(self.sides) - 1]) for i in self.sides]
        return sum(terms[1:], terms[0]) - first[-1]


Bill = Mapping[Kind, int]
MaskKeys = Mapping[int, bytes]
"""One party's key for each lasting mask, by the mask's number."""


def draw_mask(stream: Stream, number: int, layout: RingLayout) -> Any:
    """Products may see the same weights in different shapes, so the draw is flat."""
    flat: Any = stream.draw(
        (), f"lasting mask {number}", RingLayout(layout.width, (prod(layout.shape),))
    )
    return flat.reshape(layout.shape)


def count_of(material: Material) -> int:
    first = material[0]
    return int(first.count if isinstance(first, BitPlanes) else first.shape[0])


def cut(material: Material, start: int, stop: int) -> Material:
    return tuple(
        BitPlanes(x.data[..., start // 8 : stop // 8], stop - start)
        if isinstance(x, BitPlanes)
        else x[start:stop]
        for x in material
    )


def join(pieces: Sequence[Material]) -> Material:
    if len(pieces) == 1:
        return pieces[0]
    count = sum(map(count_of, pieces))
    return tuple(
        concatenate(arrays)
        if isinstance(arrays[0], RingArray)
        else BitPlanes(np.concatenate([x.data for x in arrays], axis=-1), count)
        for arrays in zip(*pieces, strict=True)
    )


def padded(count: int) -> int:
    """The items that one plane of `count` bits uses."""
    return -(-count // 8) * 8
