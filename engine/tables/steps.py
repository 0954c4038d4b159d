"""Steps on all the rows of a table at once, for secrets and for plain arrays alike."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from engine.graph import reference
from engine.graph.hashing import LIMB_BITS
from engine.graph.recording import current_recording
from engine.graph.tracer import Tracer, holds_secret, lift
from engine.tables.column import Column, blank, spread
from engine.tables.conversion import LOW
from engine.tables.types import REAL, TEXT

MergeRows = Callable[[Sequence[Any], Sequence[Any]], Sequence[Any]]

_SAFETY_BITS = 40
"""Two different texts are taken for equal with a chance below 2^-40, over a whole sort:
each of fewer than rows^2 / 2 pairs agrees in k bits with a chance of 2^-k, whatever the texts."""


def sort_rows(keys: Sequence[Any], vectors: Sequence[Any]) -> list[Any]:
    """In the stable order of the keys, of which the first leads. Equal keys share one sort."""
    if not holds_secret([*keys, *vectors]):
        return reference.sort(*keys, *vectors, keys=len(keys))
    operands = [lift(x).read() for x in (*keys, *vectors)]
    return list(map(Tracer, current_recording().add("sort_rows", operands, {"keys": len(keys)})))


def keys_of(x: Column, rows: int, has_missing: bool = False) -> list[Any]:
    """Vectors that are equal where the cells are, and rise as they do, with missing cells last.

    Text is cut to the bits that so many rows need, and has no order.
    """
    if x.type == REAL:
        return [x.numbers]
    vectors = [x.values]
    if x.type == TEXT:
        bits = _SAFETY_BITS + (rows * rows // 2).bit_length()
        if bits > 2 * LIMB_BITS:
            raise ValueError("the tables have more than 2^28 rows together")
        vectors.append(x.parts[LOW] % (1 << max(bits - LIMB_BITS, 1)))
    if (missing := x.missing) is not None:
        return [missing, *(blank(~missing, vector) for vector in vectors)]
    return [spread(np.False_, x.values)] * has_missing + vectors


def run_starts(keys: Sequence[Any]) -> Any:
    """Which rows differ from the row before in some key. NaN equals NaN."""
    differs: Any = False
    for key in keys:
        same = key[1:] == key[:-1]
        if key.dtype.kind == "f":
            same |= np.isnan(key[1:]) & np.isnan(key[:-1])
        differs = differs | ~same
    return np.concatenate([[True], differs])


def running(starts: Any, columns: Sequence[Any], merge: MergeRows) -> list[Any]:
    """Merge each row with all before it, back to the last start.

    Neighbours merge in pairs, the half-length problem is solved likewise, and the rows between are
    filled in from it (Brent and Kung, 1982). That is 2n merges, in 2 log2(n) steps.
    """
    if len(starts) < 2:
        return list(columns)

    def continued(before: Sequence[Any], rows: slice) -> list[Any]:
        own = [column[rows] for column in columns]
        merged = merge([x[: len(own[0])] for x in before], own)
        return [np.where(starts[rows], *choice) for choice in zip(own, merged, strict=True)]

    odd_rows, pairs = slice(1, None, 2), len(starts) // 2
    paired = continued([column[::2] for column in columns], odd_rows)
    odd = running(starts[::2][:pairs] | starts[odd_rows], paired, merge)
    even = continued(odd, slice(2, None, 2))
    return [
        _interleave(np.concatenate([column[:1], rest]), between)
        for column, rest, between in zip(columns, even, odd, strict=True)
    ]


def _interleave(even: Any, odd: Any) -> Any:
    return np.concatenate([np.stack([even[: len(odd)], odd], 1).ravel(), even[len(odd) :]])
