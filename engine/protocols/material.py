"""Correlated randomness that a primitive consumes, counted by kind."""

from collections.abc import Mapping
from typing import NamedTuple

from engine.protocols.share import Value


class Kind(NamedTuple):
    name: str
    width: int


Material = tuple[Value, ...]
Bill = Mapping[Kind, int]
