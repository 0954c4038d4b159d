"""`group_by`: a table's groups, for columns that are arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from engine.errors import suggestion
from engine.graph.dispatch import blaming
from engine.graph.scopes import scope
from engine.graph.source_lines import standing_at, user_line
from engine.graph.tracer import holds_secret, lift, operand_dtype
from engine.tables.column import MISSING, WITHHELD, Column, blank, column
from engine.tables.disclosure import GroupLine, Shows
from engine.tables.groups import Groups, Listed, Sorted
from engine.tables.relation import Rows
from engine.tables.statistics import statistic
from engine.tables.study import current_study

KEY, COUNT = "key", "count"
STATISTICS = ("count", "sum", "mean", "min", "max")


def group_by(
    keys: Any,
    statistics: Mapping[str, tuple[Any, str]] | None = None,
    where: Any = None,
    categories: Any = None,
    min_size: int | None = None,
) -> dict[str, Any]:
    """A row for each group of equal keys: its "key", its "count" of rows, and the `statistics`.

    `keys` is a column, or a dict of columns. `statistics` maps each name to a column and one of
    "count", "sum", "mean", "min" and "max", all of which skip NaN. Only rows that are true in
    `where` take part. Groups of fewer than `min_size` rows are withheld, and a statistic of fewer
    values than that is NaN, but for a "count", and a "sum" at a `min_size` of 1.
    A traced plan that returns groups must state `min_size` or `min_group`.
    Anywhere else it is 1 unless stated.

    With `categories` (a list of keys, or a dict of lists), the rows are those keys, in that order.
    Without, the groups come in rising order, and then padding up to the most that there can be.
    A row that is padding, empty or withheld has 0 for its count and for all else that is secret.
    """
    with blaming("group_by"), scope("group_by"):
        named = dict(keys) if isinstance(keys, Mapping) else {KEY: keys}
        wanted = _checked_statistics(statistics or {}, named)
        least = current_study().least_for(user_line()) if min_size is None else min_size
        if type(least) is not int or least < 1:
            raise ValueError(f"min_size is a whole number from 1 up, not {min_size!r}")
        given = [*named.values(), *(x for x, _ in wanted.values())]
        keep, *columns = _checked_columns(where, given)
        key_columns, rows = [*map(column, columns[: len(named)])], Rows(keep)
        groups: Groups
        if categories is None:
            groups, labels = Sorted(rows, key_columns, len(keep)), []
        else:
            groups = Listed(rows, key_columns, _lists(categories, named))
            labels = [label.values for label in groups.labels]
        results = [label.values for label in groups.labels[len(labels) :]] + [groups.size]
        for values, (_, kind) in zip(columns[len(named) :], wanted.values(), strict=True):
            found = statistic(kind, groups, column(values), least)
            is_real = values.dtype.kind == "f"
            results.append(
                found.flagged(MISSING, found.parts.get(WITHHELD)).numbers
                if is_real
                else found.values
            )
        shown = groups.exists & (groups.size >= least)
        if categories is None:
            shown, *results = (x[: len(keep) // least] for x in Rows(shown).sort([shown, *results]))
        kinds = [Shows.CHOSEN_GROUPS] * (len(named) - len(labels)) + [Shows.COUNTS]
        kinds += [Shows.COUNTS if x == "count" else Shows.STATISTICS for _, x in wanted.values()]
        results = [
            _column(shown, result, kind if min_size is None else Shows.NOTHING)
            for result, kind in zip(results, kinds, strict=True)
        ]
    return dict(zip([*named, COUNT, *wanted], [*labels, *results], strict=True))


def _column(shown: Any, result: Any, shows: Shows) -> Any:
    """With zeros where no group is shown, and a note for `disclosure`."""
    line = GroupLine(*user_line())
    line.shows = shows
    with standing_at(line):
        return blank(shown, result)


def _checked_statistics(
    statistics: Mapping[str, Any], keys: Mapping[str, Any]
) -> dict[str, tuple[Any, str]]:
    if not keys or COUNT in keys:
        raise ValueError(f"keys is a column, or a dict of columns of which none is {COUNT!r}")
    if not isinstance(statistics, Mapping):
        raise ValueError('statistics is a dict, as in {"total": (cost, "sum")}')
    for name, pair in statistics.items():
        if name in (*keys, COUNT):
            raise ValueError(f"the result already has a column {name!r}. Choose another name")
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[1], str)):
            raise ValueError(f'{name!r} needs a column and a statistic, as in (cost, "sum")')
        if pair[1] not in STATISTICS:
            hint = suggestion(pair[1], STATISTICS).rstrip(".")
            raise ValueError(f"{pair[1]!r} is not one of {', '.join(STATISTICS)}.{hint}")
    return dict(statistics)


def _checked_columns(where: Any, columns: list[Any]) -> list[Any]:
    """`where`, or true for every row, and the columns: all secret, or all plain."""
    shapes = {np.shape(x) for x in (*columns, *([] if where is None else [where]))}
    if len(shapes) > 1 or len(shape := min(shapes)) != 1 or not shape[0]:
        raise ValueError(f"all columns need one axis, of one length above 0, not {sorted(shapes)}")
    as_array: Any = lift if holds_secret([where, *columns]) else np.asarray
    keep = np.broadcast_to(as_array(True if where is None else where), shape)
    if keep.dtype != bool:
        raise ValueError("where must be a column of booleans")
    for x in columns:
        operand_dtype(x)  # which refuses whatever is no number
    return [keep, *map(as_array, columns)]


def _lists(categories: Any, keys: Mapping[str, Any]) -> list[Column]:
    lists = dict(categories) if isinstance(categories, Mapping) else {next(iter(keys)): categories}
    if lists.keys() != keys.keys():
        raise ValueError(f"categories needs a list for each of the keys {list(keys)}")
    for name, values in lists.items():
        if holds_secret(values) or np.ndim(values) != 1 or not len(values):
            raise ValueError(f"the categories of {name!r} are a public list of numbers")
        operand_dtype(values)
        if len(set(np.asarray(values).tolist())) < len(values) or np.isnan(values).any():
            raise ValueError(f"the categories of {name!r} must all differ, and none be NaN")
    return [column(np.array(lists[name]), may_be_nan=False) for name in keys]
