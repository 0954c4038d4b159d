"""From a column to one value, and to a few under public labels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from engine.graph.tracer import lift
from engine.tables import types
from engine.tables.arithmetic import compute, in_microseconds
from engine.tables.column import MISSING, WITHHELD, Column, blank, column
from engine.tables.conversion import listed, stacked, truth
from engine.tables.relation import Relation, Rows
from engine.tables.statistics import overall
from engine.tables.study import current_study
from engine.tables.types import MOMENTS, SPANS, Label


def withheld(x: Column) -> Column:
    """As it may be opened: missing where it would tell of too few rows."""
    current_study().require_min_group(x.grouped_at)
    plain = replace(x.without(WITHHELD), grouped_at=frozenset())
    return plain.flagged(MISSING, x.parts.get(WITHHELD))


def reduced(name: str, rows: Rows, x: Column, **options: Any) -> Column:
    """The largest or smallest of the groups' statistics is one group's, which must not be small."""
    found = overall(name, rows, x, **options)
    is_end = name in ("min", "max", "first", "last") or options.get("q") in (0, 1)
    if is_end and x.grouped_at and not (x.is_count or x.type == types.BOOLEAN):
        shown = overall(name, rows, withheld(x), **options)
        return found.flagged(MISSING, ~truth(compute(np.equal, [found, shown], np.True_)))
    return found


def picked(rows: Rows, x: Column) -> Column:
    """The cell of the one row that counts, if there is one."""

    def only(part: Any) -> Any:
        cells = blank(rows.valid, part)
        return cells.any() if part.dtype == bool else cells.sum()

    found = replace(withheld(x).map(only), bounds=None)
    return found.flagged(MISSING, ~rows.valid.any())


def labelled(cells: Mapping[Label, Mapping[Label, Column]], labels: Sequence[Label]) -> Relation:
    """A table with public row labels, from each column's constants."""
    valid, index = lift(np.ones(len(labels), bool)), listed(labels)
    columns = {
        name: stacked([own[label].map(lambda part: part[None]) for label in labels])
        for name, own in cells.items()
    }
    return Relation(
        Rows(valid, is_front=True, unique=frozenset([index])), columns, ((None, index),)
    )


def described(rows: Rows, columns: Mapping[Label, Column], percentiles: Any) -> Relation:
    """As pandas' `describe`, which beside a date has the deviation last, and none of the date."""
    shares = sorted((0.25, 0.5, 0.75) if percentiles is None else percentiles)
    quantiles = {f"{100 * q:g}%": q for q in shares}
    dated = [name for name, x in columns.items() if x.type in MOMENTS]
    labels = ["count", "mean", *["std"] * (not dated), "min", *quantiles, "max"]
    labels += ["std"] * (0 < len(dated) < len(columns))

    def cell(x: Column, label: str) -> Column:
        if label == "std" and x.type in MOMENTS:
            return column(np.int64(0), np.True_)
        options = {"q": quantiles[label]} if label in quantiles else {}
        found = reduced("quantile" if options else label, rows, x, **options)
        if x.type in MOMENTS + SPANS:
            return in_microseconds(found)
        return column(found.values.astype(float), found.missing)

    table = labelled(
        {k: {label: cell(x, label) for label in labels} for k, x in columns.items()}, labels
    )
    for name, x in columns.items():
        if not x.type.is_number:
            kind = types.TIMESTAMP if x.type in MOMENTS else types.DURATION
            own = replace(table[name], type=kind._replace(detail=types.DESCRIBED))
            table = replace(table, columns={**table.columns, name: own})
    return table
