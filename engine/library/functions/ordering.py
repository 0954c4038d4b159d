"""Sorting, and finding where values belong in a sorted array.

The graph has one `sort`: stable, on the last axis, with NaN last. It moves any number of arrays by
the order of its keys, and argsort is the case in which it moves the positions 0, 1, 2...
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from engine.graph import reference
from engine.graph.dispatch import implements
from engine.graph.ir import Shape
from engine.graph.recording import current_recording
from engine.graph.tracer import Tracer, fresh, holds_secret, lift, promote
from engine.library.functions.shapes import (
    broadcast_to,
    concatenate,
    flat_or_axis,
    moveaxis,
    ravel,
    reshape,
    stack,
)

_MOST_COLUMNS = 256
"""Each column that a sort carries is a few more nodes. Wider rows are read by index instead."""

_COMPARISONS_IN_TWO_SORTS = 100
"""Roughly, for an element."""


def sorted_by(keys: Sequence[Tracer], arrays: Sequence[Tracer], axis: int = -1) -> list[Tracer]:
    """The arrays in the order of the keys, of which the first leads. All have one shape."""
    operands = [moveaxis(x, axis, -1).read() for x in (*keys, *arrays)]
    results = current_recording().add("sort", operands, {"keys": len(keys)})
    return [moveaxis(Tracer(result), -1, axis) for result in results]


class Match(NamedTuple):
    """See `graph.reference.match`."""

    found: Any
    used: Any
    repeated: Any
    columns: list[Any]


def match(
    present: Any, keys: Sequence[Any], entries: int, columns: Sequence[Any] = (), unique: int = 0
) -> Match:
    """For secrets, at the cost of one sort, and for plain arrays."""
    operands = [present, *keys, *columns]
    attrs = {"keys": len(keys), "entries": entries, "unique": unique}
    results: list[Any]
    if holds_secret(operands):
        values = current_recording().add("match", [lift(x).read() for x in operands], attrs)
        results = list(map(Tracer, values))
    else:
        results = reference.match(*operands, keys=len(keys), entries=entries, unique=unique)
    return Match(results[0], results[1], results[2], results[3:])


class Order(Tracer):
    """argsort's result, or a slice of it, which remembers its keys.

    Reading at n secret indices costs two sorts. But x[argsort(k)] is just x sorted by k.
    """

    def __init__(self, indices: Tracer, keys: list[Tracer], axis: int, ranks: range) -> None:
        vars(self).update(vars(indices))
        self._original, self._keys, self._axis, self._ranks = indices.read(), keys, axis, ranks

    def view(self, result: Tracer, key: Any = None) -> Tracer:
        view = super().view(result, key)
        if key is None or self.read() is not self._original:
            return view
        slices: list[Any] = list(key) if any(item is ... for item in key) else [*key, ...]
        at = next(at for at, item in enumerate(slices) if item is ...)
        slices[at : at + 1] = [slice(None)] * (self.ndim - len(slices) + 1)
        if not all(isinstance(item, slice) for item in slices):
            return view
        chosen = slices.pop(self._axis)
        if any(item != slice(None) for item in slices):
            return view
        return Order(view, self._keys, self._axis, self._ranks[chosen])

    def sorts_along(self, shape: Shape, axis: int) -> bool:
        return self.read() is self._original and (shape, axis) == (self._keys[0].shape, self._axis)

    def sorts_rows(self, shape: Shape) -> bool:
        return self.sorts_along(shape[:1], 0) and shape[1] <= _MOST_COLUMNS

    def applied_along(self, x: Tracer) -> Tracer:
        return self._chosen(sorted_by(self._keys, [x], self._axis)[0])

    def applied_to_rows(self, table: Tracer) -> Tracer:
        return self._chosen(stack(sorted_by(self._keys, list(table.T)), 1))

    def _chosen(self, x: Tracer) -> Tracer:
        ranks = self._ranks or range(0)
        chosen = slice(ranks.start, ranks.stop if ranks.stop >= 0 else None, ranks.step)
        return fresh(x[(*(slice(None),) * self._axis, chosen)])


def _order(keys: Sequence[Tracer], axis: int) -> Order:
    shape = keys[0].shape
    axis = normalize_axis_index(axis, len(shape))
    positions = np.arange(shape[axis]).reshape(shape[axis], *(1,) * (len(shape) - axis - 1))
    (indices,) = sorted_by(keys, [broadcast_to(lift(positions), shape)], axis)
    return Order(indices, [fresh(key) for key in keys], axis, range(shape[axis]))


@implements(np.sort)
def sort(a: Tracer, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Tracer:
    """Exact and always stable, with NaN last, in n log n comparisons."""
    np.sort([], kind=kind, stable=stable)  # numpy vets the options.
    a, axis = (ravel(a), 0) if axis is None else (a, axis)
    return sorted_by([a], [a], axis)[0]


@implements(np.argsort)
def argsort(a: Tracer, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Tracer:
    """Always stable. x[np.argsort(k)], also with the order sliced, costs one sort."""
    np.sort([], kind=kind, stable=stable)
    a, axis = flat_or_axis(reshape(a, a.shape or 1), axis)
    return _order([a], axis)


@implements(np.lexsort)
def lexsort(keys: Any, axis: int = -1) -> Tracer:
    """Give the keys as a tuple or an array: numpy does not look for secrets in a list."""
    return _order([lift(key) for key in keys][::-1], axis)


@implements(np.partition, given=[sort])
@implements(np.argpartition, given=[argsort])
def partition(full: Any, a: Tracer, kth: Any, axis: int | None = -1) -> Any:
    """A full sort, which is a partition at every position."""
    length = np.size(a, axis)
    ranks = np.asarray(kth)
    if ranks.dtype.kind not in "iu" or (length and np.any((ranks < -length) | (ranks >= length))):
        raise ValueError(f"kth must be positions on an axis of {length} elements")
    return full(a, axis)


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    """It counts the smaller elements of a: pair by pair, or by sorting if both are long."""
    a, v = promote(a, v)
    if a.ndim != 1 or side not in ("left", "right"):
        raise ValueError('it searches a vector, with side "left" or "right"')
    if sorter is not None:
        a = a[sorter]
    if a.size * v.size > (a.size + v.size) * _COMPARISONS_IN_TWO_SORTS:
        return reshape(_ranks_by_sorting(a, ravel(v), side), v.shape)
    v = v[..., None]
    before = (a < v) | (np.isnan(v) & ~np.isnan(a)) if side == "left" else (a <= v) | np.isnan(v)
    return np.sum(before, -1)


def _ranks_by_sorting(a: Tracer, v: Tracer, side: str) -> Tracer:
    # The sort is stable, so whichever comes first here wins the ties.
    values = concatenate([v, a] if side == "left" else [a, v])
    start = 0 if side == "left" else a.size
    origin = np.arange(values.size)
    is_entry = (origin < start) | (origin >= start + v.size)
    origins, entries = sorted_by([values], [lift(origin), lift(is_entry)])
    (ranks,) = sorted_by([origins], [lift(np.cumsum(entries))])
    return fresh(ranks[start : start + v.size])


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    """Public bins may rise or fall. Secret bins must rise."""
    side = "left" if right else "right"
    if holds_secret(bins) or np.all(np.less_equal(bins[:-1], bins[1:])):
        return searchsorted(bins, x, side)
    if not np.all(np.greater_equal(bins[:-1], bins[1:])):
        raise ValueError("bins must rise or fall throughout")
    return len(bins) - searchsorted(bins[::-1], x, side)
