"""Maxima of short rows, in few rounds: all pairs within a group are compared at once."""

from collections.abc import Callable
from typing import Any

import numpy as np

from engine.compiler.reductions import round_robin

_GROUP = 8


def peak(x: Any, axis: int) -> Any:
    """np.max, with the axis kept."""
    rows = np.moveaxis(x, axis, -1)
    return np.expand_dims(_champion(rows, np.less, lambda row: row[..., -1:])[0], axis)


def farthest_from_0(x: Any) -> tuple[Any, Any]:
    """Along the last axis, an entry of the largest magnitude, and its place as one True."""
    return _champion(x, lambda a, b: (a < b) ^ (a < -b), lambda row: np.zeros_like(row[..., :1]))


def _champion(x: Any, loses: Callable[..., Any], padding: Callable[..., Any]) -> tuple[Any, Any]:
    """The padding must not beat an earlier entry. A long row begins with smaller groups."""
    *batch, length = x.shape
    if length == 1:
        return x[..., 0], np.ones(x.shape, bool)
    groups = -(-length // (_GROUP if length <= _GROUP**2 else _GROUP // 2))
    size = -(-length // groups)
    members = np.concatenate([x, *[padding(x)] * (groups * size - length)], -1)
    members = members.reshape(*batch, groups, size)
    (earlier, later), duels = round_robin(size)
    lost = loses(members[..., earlier], members[..., later])
    wins = np.all(np.concatenate([~lost, lost], -1)[..., duels], -1)
    best, its_group = _champion(np.sum(np.where(wins, members, 0), -1), loses, padding)
    return best, (wins & its_group[..., None]).reshape(*batch, -1)[..., :length]
