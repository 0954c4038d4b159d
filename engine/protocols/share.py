"""One party's part of a secret.

Every sharing here is linear, so sums and moves apply to each part alone and cost nothing.
"""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from engine.ring.array import RingArray, RingLayout
from engine.ring.planes import BitPlanes, PlaneLayout

Value = RingArray | BitPlanes
Layout = RingLayout | PlaneLayout
V = TypeVar("V", RingArray, BitPlanes)
W = TypeVar("W", RingArray, BitPlanes)


class Share(Generic[V]):
    """Two parts in a replicated sharing; one in an additive sharing, or for a plain value."""

    __slots__ = ("parts",)

    def __init__(self, *parts: V) -> None:
        self.parts: tuple[V, ...] = parts

    @property
    def only(self) -> V:
        (part,) = self.parts
        return part

    @property
    def layout(self) -> Layout:
        return self.parts[0].layout

    def map(self, linear: Callable[[V], W]) -> "Share[W]":
        return Share(*[linear(part) for part in self.parts])

    def __add__(self, other: "Share[V]") -> "Share[V]":
        return Share(*[a + b for a, b in zip(self.parts, other.parts, strict=True)])

    def __sub__(self, other: "Share[V]") -> "Share[V]":
        return Share(*[a - b for a, b in zip(self.parts, other.parts, strict=True)])

    def __getitem__(self, index: Any) -> "Share[V]":
        return Share(*[part[index] for part in self.parts])


def combine(linear: Callable[[list[V]], V], shares: Sequence[Share[V]]) -> Share[V]:
    """Apply a linear function of several values, such as concatenation, part by part."""
    return Share(*[linear(list(parts)) for parts in zip(*(s.parts for s in shares), strict=True)])


Words = Share[RingArray]
"""Shared ring elements. Shared booleans are those of width 1, where + is XOR."""

Planes = Share[BitPlanes]
"""Shared bits, sliced so that one byte holds the same bit of eight elements."""
