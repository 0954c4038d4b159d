"""Nested arguments and results: dicts, lists, tuples, namedtuples, dataclasses, tables and None.

A graph takes and gives flat lists. `flatten` parts an object into its leaves and a `Structure`,
which can build the like around other leaves. A dict's leaves come in the order of its sorted keys,
so parties agree however they wrote it, but it is rebuilt in the order written.

`leaves` and `map_leaves` walk in the order written, and take any keys.
"""

import collections
import copy
import dataclasses
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache
from typing import Any

import numpy as np

from engine.graph.inputs import Input
from engine.graph.source_lines import mistake

MAX_DEPTH = 32

Key = str | int
KeyPath = tuple[Key, ...]


class Kind(StrEnum):
    LEAF = "leaf"
    NONE = "none"
    DICT = "dict"
    LIST = "list"
    TUPLE = "tuple"
    NAMEDTUPLE = "namedtuple"
    DATACLASS = "dataclass"
    TABLE = "table"


@dataclass(frozen=True, eq=False)
class PackedTable:
    """A table as arrays by name. The schema, a text, says what they mean; see `tables.schema`."""

    schema: str
    parts: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Structure:
    """Two structures are equal if their leaves pair up, whatever their classes and dict orders."""

    kind: Kind
    children: Mapping[Key, "Structure"] = field(default_factory=dict)
    record_class: Any = None
    schema: str = ""

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Structure)
            and (self.kind, self.schema) == (other.kind, other.schema)
            and self.ordered() == other.ordered()
        )

    def ordered(self) -> list[tuple[Key, "Structure"]]:
        """The children, in the order of their leaves."""
        children = list(self.children.items())
        if self.kind in (Kind.DICT, Kind.TABLE):
            children.sort(key=lambda child: (isinstance(child[0], str), child[0]))
        return children

    def paths(self) -> list[KeyPath]:
        """The keys that lead to each leaf."""
        if self.kind == Kind.LEAF:
            return [()]
        return [(key, *path) for key, child in self.ordered() for path in child.paths()]

    def tables(self) -> list[tuple[KeyPath, "Structure"]]:
        """The keys that lead to each table, and its structure."""
        if self.kind == Kind.TABLE:
            return [((), self)]
        return [((key, *path), x) for key, child in self.ordered() for path, x in child.tables()]

    def build(self, leaves: Iterable[Any], absent: Collection[KeyPath] = ()) -> Any:
        """An object of this structure around `leaves`, with None for the parts at `absent`."""
        return self._build(dict(zip(self.paths(), leaves, strict=True)), absent, ())

    def _build(
        self, leaves: Mapping[KeyPath, Any], absent: Collection[KeyPath], at: KeyPath
    ) -> Any:
        if self.kind == Kind.NONE or at in absent:
            return None
        if self.kind == Kind.LEAF:
            return leaves[at]
        parts = {k: child._build(leaves, absent, (*at, k)) for k, child in self.children.items()}
        match self.kind:
            case Kind.DICT:
                return parts
            case Kind.LIST:
                return list(parts.values())
            case Kind.TUPLE:
                return tuple(parts.values())
            case Kind.NAMEDTUPLE:
                return self.record_class._make(parts.values())
            case Kind.TABLE:
                return PackedTable(self.schema, {str(key): part for key, part in parts.items()})
        return _with_fields(object.__new__(self.record_class), parts)


def flatten(obj: Any) -> tuple[list[Any], Structure]:
    """The leaves of `obj`, and its structure. An `Input` is a leaf."""
    found: dict[KeyPath, Any] = {}
    structure = _describe(obj, (), found)
    return [found[path] for path in structure.paths()], structure


def take_apart(obj: Any) -> tuple[Kind, dict[Any, Any]]:
    """What kind of container `obj` is, and its parts by key, position or field."""
    if obj is None:
        return Kind.NONE, {}
    if isinstance(obj, Mapping):
        return Kind.DICT, dict(obj)
    if isinstance(obj, PackedTable):
        return Kind.TABLE, dict(obj.parts)
    if isinstance(obj, tuple) and hasattr(obj, "_fields"):
        return Kind.NAMEDTUPLE, dict(zip(obj._fields, obj, strict=True))
    if isinstance(obj, list | tuple):
        return Kind.LIST if isinstance(obj, list) else Kind.TUPLE, dict(enumerate(obj))
    if dataclasses.is_dataclass(obj) and not isinstance(obj, type | Input):
        return Kind.DATACLASS, {f.name: getattr(obj, f.name) for f in dataclasses.fields(obj)}
    return Kind.LEAF, {}


def leaves(nest: Any, is_leaf: Callable[[Any], bool] | None = None) -> Iterator[tuple[Any, Any]]:
    """Each leaf's path, and the leaf. `is_leaf` names containers that are not to be entered.

    None is no leaf, and a container that holds itself is entered once.
    """

    def walk(part: Any, at: KeyPath, inside: frozenset[int]) -> Iterator[tuple[Any, Any]]:
        kind, children = (Kind.LEAF, {}) if is_leaf and is_leaf(part) else take_apart(part)
        if kind is Kind.LEAF:
            yield at, part
        elif id(part) not in inside:
            inside |= {id(part)}
            for key, child in children.items():
                yield from walk(child, (*at, key), inside)

    return walk(nest, (), frozenset())


def map_leaves(
    change: Callable[[KeyPath, Any], Any], nest: Any, is_leaf: Callable[[Any], bool] | None = None
) -> Any:
    """The nest with `change(path, leaf)` for each leaf, and each container `rebuilt`."""

    def walk(part: Any, at: KeyPath, inside: frozenset[int]) -> Any:
        kind, children = (Kind.LEAF, {}) if is_leaf and is_leaf(part) else take_apart(part)
        if kind is Kind.LEAF:
            return change(at, part)
        if kind is Kind.NONE or id(part) in inside:
            return part
        inside |= {id(part)}
        parts = {key: walk(child, (*at, key), inside) for key, child in children.items()}
        return rebuilt(part, parts)

    return walk(nest, (), frozenset())


def is_numbers(value: Any) -> bool:
    """A plain number, or lists of them: an `is_leaf` for where those stand for one array."""
    if isinstance(value, list):
        return all(map(is_numbers, value))
    return isinstance(value, int | float | np.generic)


def rebuilt(container: Any, parts: dict[Any, Any]) -> Any:
    """The inverse of `take_apart`: the like of `container` around `parts`. Mappings give dicts."""
    match take_apart(container)[0]:
        case Kind.NONE:
            return None
        case Kind.DICT:
            return parts
        case Kind.NAMEDTUPLE:
            return container._make(parts.values())
        case Kind.DATACLASS:
            return _with_fields(copy.copy(container), parts)
        case Kind.TABLE:
            return PackedTable(container.schema, parts)
    return type(container)(parts.values())


def path_name(path: KeyPath) -> str:
    """A path as one would write it: `weights.w1`, `xs[0]`."""
    steps = (f".{key}" if _is_plain(key) else f"[{key!r}]" for key in path)
    return "".join(steps).removeprefix(".")


@lru_cache(maxsize=256)
def stand_in_class(kind: Kind, name: str, fields: tuple[str, ...]) -> Any:
    """A class with the fields of one that a saved plan names. Loading never imports it."""
    if not all(field.isidentifier() and not field.startswith("__") for field in fields):
        raise ValueError("a record has a malformed field")
    name = name if name.isidentifier() else "Record"
    if kind == Kind.NAMEDTUPLE:
        return collections.namedtuple(name, fields, rename=True)
    return dataclasses.make_dataclass(name, fields)


def _with_fields(record: Any, parts: Mapping[Any, Any]) -> Any:
    # The fields are set directly: __post_init__ has had its turn, on the original.
    for name, part in parts.items():
        object.__setattr__(record, name, part)
    return record


def _is_plain(key: Key) -> bool:
    return isinstance(key, str) and key != "" and key.isprintable() and not set(key) & set(".[]")


def _describe(obj: Any, at: KeyPath, found: dict[KeyPath, Any]) -> Structure:
    if len(at) > MAX_DEPTH:
        raise mistake(f"containers nest at most {MAX_DEPTH} deep, and none may hold itself.")
    kind, parts = take_apart(obj)
    if kind == Kind.LEAF:
        found[at] = obj
    children: dict[Key, Structure] = {}
    for key, part in parts.items():
        if not isinstance(key, str) and not (type(key) is int and abs(key) < 2**63):
            raise mistake(f"a dict's keys must be str or int, not {type(key).__name__}.")
        key = str.__str__(key) if isinstance(key, str) else key
        children[key] = _describe(part, (*at, key), found)
    schema = obj.schema if kind == Kind.TABLE else ""
    is_record = kind in (Kind.NAMEDTUPLE, Kind.DATACLASS)
    return Structure(kind, children, type(obj) if is_record else None, schema)
