"""`join`: an inner merge of `keyed` tables, whose rows come as arrays in a random order.

The keys' digests are shortened under a fresh salt (see `graph.hashing`), which each owner does
alone. The last shuffle hides from a receiver of the rows where they stood in their tables.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from engine.graph import reference
from engine.graph.dispatch import blaming
from engine.graph.hashing import SALT_BITS, salt_shape, shorten
from engine.graph.scopes import scope
from engine.graph.tracer import emit, holds_secret, lift
from engine.library.sampling import permutation
from engine.tables.column import VALUES, Column, blank, column, spread
from engine.tables.conversion import LOW
from engine.tables.keys import COLUMNS, REPEATING, UNIQUE
from engine.tables.merging import Side, look_up
from engine.tables.relation import Rows
from engine.tables.types import TEXT

MATCHED = "matched"


class _Table(NamedTuple):
    hashes: Any
    columns: Mapping[str, Any]
    repeats: bool


def join(*tables: Mapping[str, Any]) -> dict[str, Any]:
    """The rows whose key is in each of two or three `keyed` tables, in an order that nobody knows.

    Returns every table's columns by name, and the boolean column "matched". There are as many rows
    as in the table whose keys repeat, or else as in the shortest. Those left over hold zeros.
    """
    with blaming("join"), scope("join"):
        given = _checked(tables)
        ordered = sorted(given, key=lambda table: (not table.repeats, len(table.hashes)))
        queries, *others = map(_side, ordered, _shortened([table.hashes for table in ordered]))
        matched, columns = queries.rows.valid, list(queries.columns)
        for entries in others:
            found, _, fetched = look_up(queries, entries)
            matched, columns = matched & found.values, columns + fetched
        matched, *arrays = permutation([matched, *(blank(matched, x.values) for x in columns)])
    named = dict(zip((name for table in ordered for name in table.columns), arrays, strict=True))
    return {name: named[name] for table in given for name in table.columns} | {MATCHED: matched}


def _side(table: _Table, short: Any) -> Side:
    key = Column(TEXT, {VALUES: short[:, 0], LOW: short[:, 1]})
    return Side(Rows(spread(np.True_, key.values)), [key], [*map(column, table.columns.values())])


def _shortened(digests: list[Any]) -> list[Any]:
    """All under one salt. A stored Secret may hold only the first limbs of its digests."""
    limbs = min(own.shape[1] for own in digests)
    if holds_secret(digests):
        salt = emit("random", shape=salt_shape(limbs), bits=SALT_BITS, public=True)
        return [emit("hash", lift(own[:, :limbs]), salt) for own in digests]
    drawn = reference.draw(shape=salt_shape(limbs), bits=SALT_BITS)
    return [shorten(own[:, :limbs], drawn) for own in digests]


def _checked(tables: tuple[Mapping[str, Any], ...]) -> list[_Table]:
    if len(tables) not in (2, 3):
        raise ValueError(f"it takes two or three tables, each as an argument, not {len(tables)}")
    checked, names = [], {MATCHED}
    for table in tables:
        if not isinstance(table, Mapping) or set(table) - {UNIQUE, REPEATING} != {COLUMNS}:
            raise ValueError("declare each table with keyed_input, and pass it as keyed gives it")
        hashes = table[REPEATING if REPEATING in table else UNIQUE]
        for name, x in table[COLUMNS].items():
            if name in names:
                raise ValueError(f"the result would have two columns {name!r}. Rename one")
            if np.shape(x) != (len(hashes),):
                raise ValueError(f"the column {name!r} needs one entry for each of its keys")
            names.add(name)
        checked.append(_Table(hashes, table[COLUMNS], REPEATING in table))
    if sum(table.repeats for table in checked) > 1:
        raise ValueError("only one table's keys may repeat, or the result's size would be secret")
    return checked
