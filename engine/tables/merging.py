"""Merging and aligning tables. All of it is one step: each row of one table looks up its partner.

The keys of one side are unique, so the result has a row for each of the other side's, and one for
each of its own if those are kept without a partner. Sizes are then public, and matches are not.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from engine.graph.scopes import scope
from engine.library.functions.ordering import match
from engine.tables import types
from engine.tables.column import MISSING, Column, column, moved, positions, spread
from engine.tables.conversion import constant, stacked, unified
from engine.tables.relation import Relation, Rows
from engine.tables.steps import keys_of

HOWS = ("inner", "left", "right", "outer")


class Side(NamedTuple):
    rows: Rows
    keys: Sequence[Column]
    columns: Sequence[Column] = ()


class Merged(NamedTuple):
    rows: Rows
    keys: list[Column]
    """From whichever side has the row."""
    left: list[Column]
    right: list[Column]
    origin: Column
    """As pandas' `indicator`."""


class Found(NamedTuple):
    found: Column
    used: Any
    columns: list[Column]


def look_up(queries: Side, entries: Side, unique: int = 0) -> Found:
    """The entries' columns for each query. Missing keys match each other, as in pandas."""
    rows = len(queries.rows) + len(entries.rows)
    keys: list[Any] = []
    for pair in map(unified, zip(entries.keys, queries.keys, strict=True)):
        has_missing = any(x.missing is not None for x in pair)
        sides = [keys_of(x, rows, has_missing) for x in pair]
        keys += map(np.concatenate, zip(*sides, strict=True))
    present = np.concatenate([entries.rows.valid, queries.rows.valid])
    bits = []

    def fetch(vectors: list[Any]) -> list[Any]:
        result = match(present, keys, len(entries.rows), vectors, unique)
        bits.extend([result.found, result.used])
        return result.columns

    with scope("match"):
        columns = moved(entries.columns, fetch)
    grouped_at = entries.rows.after(*entries.keys, *queries.keys).grouped_at
    columns = [replace(x, grouped_at=x.grouped_at | grouped_at) for x in columns]
    return Found(column(bits[0], grouped_at=grouped_at), bits[1], columns)


def merge(left: Side, right: Side, how: str, is_unique: tuple[bool, bool], sort: bool) -> Merged:
    """The rows come in pandas' order. Keys that repeat where `is_unique` says not are a fault."""
    looks_left = not is_unique[1] or (is_unique[0] and how == "right")
    many, one = (right, left) if looks_left else (left, right)
    keeps_many, keeps_one = (
        how in (side, "outer") for side in ("left", "right")[:: 1 - 2 * looks_left]
    )
    one_leads = (how == "right") != looks_left
    order = [column(key) for key in (*one.rows.order, positions(one.rows.valid))] * one_leads
    one = one._replace(columns=[*one.columns, *order])
    many = many._replace(columns=[*many.columns, *map(column, many.rows.order)])

    has_partner, used, fetched = look_up(many, one, sum(is_unique))
    found = has_partner.values
    source = object(), len(one.rows) + 1
    fetched = [
        replace(x.flagged(MISSING, ~found if keeps_many else None), source=source) for x in fetched
    ]
    keys = [unified(pair)[0] for pair in zip(many.keys, one.keys, strict=True)]
    if not keeps_many:
        keys = [replace(key, source=source) for key in keys]
    valid = many.rows.valid if keeps_many else found
    origin = np.where(found, 2, int(looks_left))
    own = list(many.columns)
    if keeps_one:
        null = constant(None).map(lambda part: spread(part, used))
        keys = [stacked(pair) for pair in zip(keys, one.keys, strict=True)]
        fetched = [stacked(pair) for pair in zip(fetched, one.columns, strict=True)]
        own = [stacked([x, null]) for x in own]
        valid = np.concatenate([valid, one.rows.valid & ~used])
        origin = np.concatenate([origin, spread(np.int64(not looks_left), used)])

    ends = len(fetched) - len(order), len(own) - len(many.rows.order)
    order_keys = tuple(x.values for x in (*fetched[ends[0] :], *own[ends[1] :]))
    is_arbitrary = many.rows.is_arbitrary or (one_leads and one.rows.is_arbitrary)
    rows = Rows(valid, order=order_keys, is_arbitrary=is_arbitrary).after(many.rows)
    if keeps_one or not keeps_many:
        rows = rows.after(has_partner)
    if not keeps_one:
        unique = {*many.rows.unique} - {*many.keys}
        unique |= {new for new, old in zip(keys, many.keys, strict=True) if old in many.rows.unique}
        rows = replace(rows, unique=frozenset(unique))
    if sort or how == "outer":
        rows = replace(rows.sorted_by(keys), numbering=None)
    sides = [own[: ends[1]], fetched[: ends[0]]][:: 1 - 2 * looks_left]
    kind = types.Type(types.CATEGORIES, ("left_only", "right_only", "both"))
    return Merged(rows, keys, sides[0], sides[1], column(origin, None, kind).after(has_partner))


def reindexed(table: Relation, like: Relation) -> list[Column]:
    """The table's columns for the rows of `like`, by label."""
    columns = list(table.columns.values())
    if table.rows.layout is like.rows.layout:
        if like.rows.is_within(table.rows):
            return columns
        chosen = column(table.rows.valid, grouped_at=table.rows.grouped_at)
        return [x.flagged(MISSING, ~table.rows.valid).after(x, chosen) for x in columns]
    _require_labels(table, like)
    found, _, columns = look_up(
        Side(like.rows, like.levels), Side(table.rows, table.levels, columns), 1
    )
    return [x.flagged(MISSING, ~found.values) for x in columns]


def united(first: Relation, second: Relation) -> Relation:
    """No columns, and the rows that either has."""
    if first.rows.layout is not second.rows.layout:
        _require_labels(first, second)
        sides = [Side(x.rows, x.levels) for x in (first, second)]
        merged = merge(sides[0], sides[1], "outer", (True, True), True)
        index = tuple(zip((label for label, _ in first.index), merged.keys, strict=True))
        return Relation(replace(merged.rows, unique=frozenset(merged.keys)), {}, index)
    # pandas keeps an order that both have, and else goes back to that of the labels.
    rows, other = first.rows, second.rows
    if [*map(id, rows.order)] != [*map(id, other.order)]:
        numbered = rows.numbering or rows
        rows = replace(rows, order=numbered.order, is_arbitrary=numbered.is_arbitrary)
        rows = rows.sorted_by(first.levels) if first.index else rows
    if not other.is_within(rows):
        valid = other.valid if rows.is_within(other) else rows.valid | other.valid
        rows = replace(rows, valid=valid, is_front=False, within=(), unique=frozenset())
    is_new = not other.grouped_at <= rows.grouped_at
    return Relation(rows.after(other) if is_new else rows, {}, first.index)


def _require_labels(first: Relation, second: Relation) -> None:
    if not first.index or len(first.index) != len(second.index):
        raise ValueError(
            "these columns come from different tables, whose rows have no labels in common. Put "
            "them in one table first, with merge, or with assign before the rows are changed"
        )


def concatenated(tables: Sequence[Relation], keeps_index: bool) -> Relation:
    """Stacked by the columns' labels. A column that a table lacks is missing in its rows."""

    def filler(table: Relation, value: Any) -> Column:
        return constant(value).map(lambda part: spread(part, table.rows.valid))

    columns = {
        label: stacked([x.columns.get(label) or filler(x, None) for x in tables])
        for label in dict.fromkeys(label for x in tables for label in x.columns)
    }
    order: list[Any] = []
    if any(x.rows.order for x in tables):
        order.append(stacked([filler(x, at) for at, x in enumerate(tables)]).values)
        for at, table in enumerate(tables):
            for key in table.rows.order:
                parts = [filler(x, False) for x in tables]
                order.append(stacked([*parts[:at], column(key), *parts[at + 1 :]]).values)
    valid = np.concatenate([x.rows.valid for x in tables])
    rows = Rows(valid, order=tuple(order), is_arbitrary=any(x.rows.is_arbitrary for x in tables))
    rows = rows.after(*(x.rows for x in tables))
    if keeps_index and len({len(x.index) for x in tables}) > 1:
        raise ValueError("the tables' indexes differ in their levels. Pass ignore_index=True")
    levels = zip(*(x.index for x in tables), strict=True) if keeps_index else ()
    index = [
        (level[0][0] if len({*dict(level)}) == 1 else None, stacked([x for _, x in level]))
        for level in levels
    ]
    return Relation(rows, columns, tuple(index))
