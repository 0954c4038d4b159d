"""Walk the containers in a script's own data, whose keys and leaves may be anything."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from engine.graph.structure import Kind, take_apart


def find(nest: Any, kind: Any, _seen: frozenset[int] = frozenset()) -> Iterator[Any]:
    """The leaves of a class, in order."""
    if isinstance(nest, kind):
        yield nest
    elif id(nest) not in _seen and (parts := take_apart(nest)[1]):
        inside = _seen | {id(nest)}
        for part in parts.values():
            yield from find(part, kind, inside)


def with_copied_arrays(nest: Any) -> Any:
    """Not by np.copy, which would strip a masked array of its mask."""
    return substitute(nest, np.ndarray, lambda array: array.copy(order="K"))


def substitute(nest: Any, kind: Any, replacement: Callable[[Any], Any]) -> Any:
    """The nest with those leaves replaced. A container that holds none is the same object."""
    if isinstance(nest, kind):
        return replacement(nest)
    if not any(True for _ in find(nest, kind)):
        return nest
    container, parts = take_apart(nest)
    parts = {key: substitute(part, kind, replacement) for key, part in parts.items()}
    if container is Kind.DICT:
        return parts
    if container is Kind.DATACLASS:
        record = copy.copy(nest)
        for name, part in parts.items():
            object.__setattr__(record, name, part)
        return record
    return (
        nest._make(parts.values()) if container is Kind.NAMEDTUPLE else type(nest)(parts.values())
    )
