"""Reading and writing by position: x[key], x[key] = value, np.take and their kin.

numpy first tries each key on a stand-in, which refuses what it would refuse and gives the shape of
the result. Integers and slices then become one `slice`, and all index arrays together one `take`,
or one `gather` if any of them is secret.
"""

import math
import operator
from typing import Any

import numpy as np

from engine.graph.dispatch import implements, stand_in
from engine.graph.ir import DType, Shape
from engine.graph.tracer import Tracer, emit, fresh, holds_secret, lift, operand_dtype, promote
from engine.library.functions.ordering import Order
from engine.library.functions.shapes import (
    along,
    broadcast_arrays,
    broadcast_to,
    concatenate,
    flat_or_axis,
    moveaxis,
    reshape,
    stack,
)

IndexKey = tuple[Any, ...]

_SECRET_MASK = (
    "a secret mask would give away how many elements it selects. Write np.mean(x, where=mask) "
    "for np.mean(x[mask]), and likewise for sum, max and others, or np.where(mask, x, 0)"
)


@implements(operator.getitem)
def getitem(x: Tracer, key: Any) -> Tracer:
    """A secret index may be negative. Outside its own axis it is a fault."""
    key = _normal_key(key)
    expected = stand_in(x.shape)[tuple(map(_without_secret, key))]
    shape, entries = _per_axis(x.shape, key)
    if holds_secret(key) and not expected.size:
        return lift(np.empty(expected.shape, x.dtype))
    if _has_arrays(key):
        return fresh(reshape(_gather(reshape(x, shape), key, entries), expected.shape))
    result = reshape(_slice(reshape(x, shape), _ranges(shape, entries)), expected.shape)
    if not isinstance(expected, np.ndarray):
        return fresh(result)
    if x.is_scalar or any(isinstance(item, np.ndarray) for item in key):
        return Tracer(result.read(), is_array=True)
    return x.view(result, key)


@implements(operator.setitem)
def setitem(x: Tracer, key: Any, value: Any) -> Tracer:
    """What x holds after `x[key] = value`."""
    if isinstance(key, Tracer) and key.type.dtype == DType.BOOLEAN:
        return lift(_with_masked(x, key, lift(value, x.type.dtype)))
    key = _normal_key(key)
    if holds_secret(key):
        raise IndexError(
            "to write at a secret position, write x = np.where(np.arange(len(x)) == position, "
            "value, x)"
        )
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


def _with_masked(x: Tracer, mask: Tracer, value: Tracer) -> Any:
    if mask.shape != x.shape[: mask.ndim]:
        raise IndexError(f"a mask of shape {mask.shape} does not fit shape {x.shape}")
    rest = x.shape[mask.ndim :]
    if value.ndim > len(rest) and value.shape[0] != 1:
        raise IndexError("a secret mask takes one value for all. Write np.where(mask, values, x)")
    value = reshape(broadcast_to(value, (1, *rest)), rest)
    return np.where(reshape(mask, mask.shape + (1,) * len(rest)), value, x)


@implements(np.take)
def take(a: Any, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Tracer:
    """For a public table and secret indices, numpy hands over only np.take_along_axis."""
    source, axis = flat_or_axis(lift(a), axis)
    positions = lift(indices) if holds_secret(indices) else np.asarray(_normal_key((indices,))[0])
    if positions.dtype == bool:
        positions = positions.astype(np.int64)
    if mode == "wrap":
        positions = positions % max(source.shape[axis], 1)
    elif mode == "clip":
        positions = np.clip(positions, 0, source.shape[axis] - 1)
    elif mode != "raise":
        raise ValueError('mode must be "raise", "wrap" or "clip"')
    return fresh(along(source, axis, positions))


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Tracer:
    """An index out of bounds is a fault. With indices from argsort it all costs one sort."""
    x, axis = flat_or_axis(lift(arr), axis)
    if np.ndim(indices) != x.ndim or operand_dtype(indices) != DType.INTEGER:
        raise IndexError(f"the indices must be integers, with as many axes as shape {x.shape}")
    if not holds_secret(indices):
        key = list(np.indices(x.shape, sparse=True))
        key[axis] = indices
        return getitem(x, tuple(key))
    if isinstance(indices, Order) and indices.sorts_along(x.shape, axis):
        return indices.applied_along(x)
    table, index = moveaxis(x, axis, -1), moveaxis(lift(indices), axis, -1)
    batch = np.broadcast_shapes(table.shape[:-1], index.shape[:-1])
    rows, length, reads = math.prod(batch), table.shape[-1], index.shape[-1]
    if not rows * reads:
        return moveaxis(lift(np.empty((*batch, reads), x.dtype)), -1, axis)
    table = reshape(broadcast_to(table, (*batch, length)), (rows, length, 1))
    found = emit("gather", table, reshape(broadcast_to(index, (*batch, reads)), (rows, reads)))
    return moveaxis(reshape(found, (*batch, reads)), -1, axis)


@implements(np.choose)
def choose(a: Any, choices: Any) -> Tracer:
    """An index that names no choice is a fault."""
    options = promote(*choices)
    index = lift(a, DType.INTEGER) if operand_dtype(a) == DType.BOOLEAN else lift(a)
    index = lift(np.where(index < 0, len(options), index))
    if not any(option.ndim for option in options):
        return take(stack(options), index)
    index, *options = broadcast_arrays(index, *options)
    return fresh(take_along_axis(stack(options), index[None], 0)[0])


@implements(np.compress)
def compress(condition: Any, a: Any, axis: int | None = None) -> Tracer:
    """The condition must be public."""
    if holds_secret(condition):
        raise IndexError(_SECRET_MASK)
    return take(a, np.flatnonzero(condition), axis)


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError("there must be as many choices as conditions, and at least one")
    *choices, result = promote(*choicelist, default)
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        result = lift(np.where(condition, choice, result))
    return result


def _without_secret(item: Any) -> Any:
    return np.broadcast_to(0, item.shape) if isinstance(item, Tracer) else item


def _normal_key(key: Any) -> IndexKey:
    """A key as a tuple of None, ..., slices, ints, private arrays and secret integers."""
    items: list[Any] = []
    for item in key if isinstance(key, tuple) else (key,):
        if holds_secret(item):
            if operand_dtype(item) == DType.BOOLEAN:
                raise IndexError(_SECRET_MASK)
            if operand_dtype(item) == DType.REAL:
                raise IndexError("an index must be an integer. Convert it with .astype(int)")
            items.append(lift(item))
        elif item is None or item is ... or isinstance(item, slice):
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


def _has_arrays(key: IndexKey) -> bool:
    return holds_secret(key) or any(map(_is_array, key))


def _per_axis(shape: Shape, key: IndexKey) -> tuple[Shape, list[Any]]:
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


def _gather(x: Tracer, key: IndexKey, entries: list[Any]) -> Tracer:
    """Apply the slices, merge the indexed axes into one, and take from that."""
    axes = [axis for axis, entry in enumerate(entries) if not isinstance(entry, slice)]
    slices = [entry if isinstance(entry, slice) else slice(None) for entry in entries]
    x = _slice(x, _ranges(x.shape, slices))
    lengths = [x.shape[axis] for axis in axes]
    positions = [entries[axis] for axis in axes]

    # numpy leaves the new axes in place if the indices are neighbours, and else puts them first.
    places = [at for at, item in enumerate(key) if isinstance(item, int | np.ndarray | Tracer)]
    at = axes[0] if places[-1] - places[0] == len(places) - 1 else 0
    x = moveaxis(x, axes, range(at, at + len(axes)))
    x = reshape(x, (*x.shape[:at], math.prod(lengths), *x.shape[at + len(axes) :]))
    if not holds_secret(positions):
        return emit("take", x, axis=at, indices=_public_index(positions, lengths))
    index = positions[0] if len(axes) == 1 else _secret_index(positions, lengths)
    table = reshape(moveaxis(x, at, 0), (x.shape[at], -1))
    if isinstance(index, Order) and index.sorts_rows(table.shape):
        found = index.applied_to_rows(table)
    else:
        found = emit("gather", reshape(table, (1, *table.shape)), reshape(index, (1, -1)))
    return moveaxis(reshape(found, (-1, *x.shape[:at], *x.shape[at + 1 :])), 0, at)


def _public_index(positions: list[Any], lengths: list[int]) -> Any:
    positions = list(np.broadcast_arrays(*(np.asarray(x, np.int64) for x in positions)))
    indices = np.zeros(positions[0].size, np.int64)
    for length, along_axis in zip(lengths, positions, strict=True):
        if np.any((along_axis < -length) | (along_axis >= length)):
            raise IndexError(f"an index is out of bounds for an axis of {length} elements")
        indices = indices * length + along_axis.ravel() % length
    indices.flags.writeable = False
    return indices


def _secret_index(positions: list[Any], lengths: list[int]) -> Any:
    """One index into the merged axes. It is out of bounds if any position leaves its own axis."""
    index: Any = 0
    inside: Any = True
    for length, position in zip(lengths, positions, strict=True):
        if isinstance(inside, Tracer):
            index = np.where(inside, index, 0)  # A wild position must not overflow the product.
        if isinstance(position, Tracer):
            inside = inside & (position >= -length) & (position < length)
        else:
            position = np.asarray(position, np.int64)
        index = index * length + np.where(position < 0, position + length, position)
    return np.where(inside, index, math.prod(lengths))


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
