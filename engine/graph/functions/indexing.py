"""Reading and writing at public positions: x[key], x[key] = value and np.take.

numpy first tries each key on a stand-in, which refuses what it would refuse and gives the shape of
the result. Integers and slices then become one `slice`, and all index arrays together one `take`.
"""

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from engine.graph.dispatch import implements, stand_in
from engine.graph.functions.shapes import broadcast_to, concatenate, moveaxis, ravel, reshape
from engine.graph.ir import DType, Shape
from engine.graph.tracer import Tracer, emit, holds_secret, lift, operand_dtype

Key = tuple[Any, ...]


@implements(operator.getitem)
def getitem(x: Tracer, key: Any) -> Tracer:
    key = _public_key(key)
    expected = stand_in(x.shape)[key]
    shape, entries = _per_axis(x.shape, key)
    if _has_arrays(key):
        return Tracer(reshape(_gather(reshape(x, shape), key, entries), expected.shape).read())
    result = reshape(_slice(reshape(x, shape), _ranges(shape, entries)), expected.shape)
    if not isinstance(expected, np.ndarray):
        return Tracer(result.read())
    if x.is_scalar or any(isinstance(item, np.ndarray) for item in key):
        return Tracer(result.read(), is_array=True)
    return x.view(result, key)


@implements(operator.setitem)
def setitem(x: Tracer, key: Any, value: Any) -> Tracer:
    """What x holds after `x[key] = value`."""
    key = _public_key(key)
    target = stand_in(x.shape)[key].shape
    value = lift(value, x.type.dtype)
    while value.ndim > len(target) and value.shape[0] == 1:
        value = reshape(value, value.shape[1:])
    value = broadcast_to(value, target)
    if not value.size:
        return x
    if not _has_arrays(key):
        shape, entries = _per_axis(x.shape, key)
        ranges = _ranges(shape, entries)
        if all(positions.step == 1 for positions in ranges):
            block = reshape(value, [len(positions) for positions in ranges])
            return reshape(_with_block(reshape(x, shape), ranges, block), x.shape)
    sources = np.arange(x.size).reshape(x.shape)
    sources[key] = x.size + np.arange(value.size).reshape(target)
    return take(concatenate([x, value], None), sources)


@implements(np.take)
def take(a: Any, indices: Any, axis: int | None = None) -> Tracer:
    source = ravel(lift(a)) if axis is None else lift(a)
    axis = normalize_axis_index(axis or 0, source.ndim)
    positions = np.asarray(_public_key((indices,))[0])
    if positions.dtype == bool:
        positions = positions.astype(np.int64)
    return Tracer(getitem(source, (*(slice(None),) * axis, positions)).read())


def _public_key(key: Any) -> Key:
    """A key as a tuple of None, ..., slices, ints and private arrays."""
    items: list[Any] = []
    for item in key if isinstance(key, tuple) else (key,):
        if holds_secret(item) and operand_dtype(item) == DType.BOOLEAN:
            raise IndexError(
                "a secret mask would give away how many elements it selects. "
                "Write np.where(mask, x, 0), and count with np.sum(mask)"
            )
        if holds_secret(item):
            raise IndexError(
                "an index cannot be secret. To read at a secret position, write "
                "np.sum(np.where(np.arange(len(x)) == position, x, 0))"
            )
        if item is None or item is ... or isinstance(item, slice):
            items.append(item)
        elif isinstance(item, int | np.integer) and not isinstance(item, bool):
            items.append(int(item))
        else:
            array = np.array(item)
            is_empty_list = not array.size and not isinstance(item, np.ndarray)
            items.append(array.astype(np.int64) if is_empty_list else array)
    return tuple(items)


def _is_array(item: Any) -> bool:
    return isinstance(item, np.ndarray) and (item.ndim > 0 or item.dtype == bool)


def _has_arrays(key: Key) -> bool:
    return any(map(_is_array, key))


def _per_axis(shape: Shape, key: Key) -> tuple[Shape, list[Any]]:
    """The shape with the key's new axes, and a slice or positions for each of its axes."""
    spans = [
        item.ndim if _is_array(item) and item.dtype == bool else int(item is not None)
        for item in key
        if item is not ...
    ]
    lengths, entries = list(shape), list[Any]()
    for item in key if any(item is ... for item in key) else (*key, ...):
        if item is ...:
            entries += [slice(None)] * (len(shape) - sum(spans))
        elif item is None:
            lengths.insert(len(entries), 1)
            entries.append(slice(None))
        elif _is_array(item) and item.dtype == bool:
            if not item.ndim:
                lengths.insert(len(entries), 1)
            entries += np.atleast_1d(item).nonzero()
        else:
            entries.append(item)
    return tuple(lengths), entries


def _ranges(shape: Shape, entries: list[Any]) -> list[range]:
    ranges = []
    for length, entry in zip(shape, entries, strict=True):
        if not isinstance(entry, slice):
            entry = slice(int(entry) % length, int(entry) % length + 1)
        ranges.append(range(length)[entry])
    return ranges


def _slice(x: Tracer, ranges: list[range]) -> Tracer:
    if ranges == [range(length) for length in x.shape]:
        return x
    triples = tuple((r.start if r else 0, len(r), r.step if len(r) > 1 else 1) for r in ranges)
    return emit("slice", x, ranges=triples)


def _gather(x: Tracer, key: Key, entries: list[Any]) -> Tracer:
    """Apply the slices, merge the indexed axes into one, and take from that."""
    axes = [axis for axis, entry in enumerate(entries) if not isinstance(entry, slice)]
    slices = [entry if isinstance(entry, slice) else slice(None) for entry in entries]
    x = _slice(x, _ranges(x.shape, slices))
    lengths = [x.shape[axis] for axis in axes]
    positions = np.broadcast_arrays(*(np.asarray(entries[axis], np.int64) for axis in axes))
    indices = np.zeros(positions[0].size, np.int64)
    for length, along_axis in zip(lengths, positions, strict=True):
        if np.any((along_axis < -length) | (along_axis >= length)):
            raise IndexError(f"an index is out of bounds for an axis of {length} elements")
        indices = indices * length + along_axis.ravel() % length
    indices.flags.writeable = False

    # numpy leaves the new axes in place if the indices are neighbours, and else puts them first.
    places = [at for at, item in enumerate(key) if isinstance(item, int | np.ndarray)]
    at = axes[0] if places[-1] - places[0] == len(places) - 1 else 0
    x = moveaxis(x, axes, range(at, at + len(axes)))
    x = reshape(x, (*x.shape[:at], math.prod(lengths), *x.shape[at + len(axes) :]))
    return emit("take", x, axis=at, indices=indices)


def _with_block(x: Tracer, ranges: list[range], block: Tracer, axis: int = 0) -> Tracer:
    """Replace a block by cutting around it, so that the plan need not list every position."""
    if block.shape == x.shape:
        return block
    whole = [range(length) for length in x.shape]
    inside = ranges[axis]
    before, middle, after = (
        _slice(x, [*whole[:axis], part, *whole[axis + 1 :]])
        for part in (range(inside.start), inside, range(inside.stop, x.shape[axis]))
    )
    pieces = [x for x in (before, _with_block(middle, ranges, block, axis + 1), after) if x.size]
    return concatenate(pieces, axis) if len(pieces) > 1 else pieces[0]
