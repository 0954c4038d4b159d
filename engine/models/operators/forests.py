"""The walk through a forest, in the tables that `models/forests.py` makes of ONNX's ensembles.

Each row has a secret slot in each tree, at first the root's. At each page it reads the split in
its slot, then that split's feature, and jumps to a child. A slot on another page reads zeros, and
so stays. After the last page each slot is a leaf's. Every row does the same work in every tree.
"""

from typing import Any

import numpy as np

from engine.graph.loops import scan
from engine.graph.precision import SINGLE_BITS
from engine.graph.tracer import Tracer, holds_secret
from engine.library.functions.scaling import exponent, ldexp
from engine.library.ties import exact
from engine.models.network import to_single
from engine.models.operators import operator
from engine.models.operators.classical import TRANSFORMS
from engine.models.operators.shapes import gather

FIELDS = 7
"""Of a split: the feature, the least and greatest value that count as the threshold, and the jumps
for a value below these, between them, above them, and missing."""

_AGGREGATES: dict[str, Any] = {"SUM": np.sum, "MIN": np.min, "MAX": np.max}
_AT_ONCE = 2**19
"""About how many elements the largest array of a block of rows has."""
_TIE = 2**22
"""Scores within the reciprocal are tied: five votes of float32's 0.1 are not quite a half."""


def _span(size: int, fields: int) -> int:
    return 1 << max((size // fields).bit_length() - 1, 0) // 2


def _read(tables: Any, slots: Any) -> Any:
    """tables[i, slots[i, j]], or zeros where a slot is outside its table.

    In secret one product picks a span of slots, and another the slot in it. So what is sent grows
    as the square root of the table's length.
    """
    count, size, fields = tables.shape
    if not holds_secret([tables, slots]):
        found = np.take_along_axis(tables, np.clip(slots, 0, size - 1)[..., None], 1)
        return np.where(((slots >= 0) & (slots < size))[..., None], found, 0.0)
    span = _span(size, fields)
    spans = np.pad(tables, [(0, 0), (0, -size % span), (0, 0)]).reshape(count, -1, span * fields)
    outer = slots // span
    found = (outer[..., None] == np.arange(spans.shape[1])).astype(float) @ spans
    if span == 1:
        return found
    inner = ((slots % span)[..., None, None] == np.arange(span)).astype(float)
    return (inner @ found.reshape(*slots.shape, span, fields))[..., 0, :]


def _whole(x: Any, most: int) -> Any:
    """The bounds make the comparisons that follow cheap."""
    return np.clip(x.astype(np.int64), 0, most)


def _leaves_of(x: Any, splits: Any, leaves: Any) -> Any:
    """The leaf's values for each tree and each row."""
    pages, trees, width, _ = splits.shape
    is_missing = np.isnan(x)
    columns = np.stack([np.where(is_missing, 0.0, x), is_missing.astype(float)], -1)
    last = pages * width + leaves.shape[1]

    def turn(slots: Any, page: Any) -> tuple[Any, None]:
        # Slots count from the start of the page at hand.
        feature, low, high, *jumps = np.moveaxis(_read(page, slots), -1, 0)
        value, missing = _read(columns, _whole(feature, x.shape[1] - 1).T).T
        below, between, above, absent = jumps
        jump = np.where(exact(value) < exact(low), below, between)
        jump = np.where(exact(value) > exact(high), above, jump)
        jump = np.where(exact(missing) > 0.5, absent, jump)
        return np.clip(slots + _whole(jump, last) - width, 0, last), None

    return _read(leaves, scan(turn, np.zeros((trees, len(x)), np.int64), splits)[0])


def _scores(x: Any, splits: Any, leaves: Any, aggregate: Any) -> Any:
    x = np.atleast_2d(x).astype(float)
    (rows, features), (trees, size, targets) = x.shape, leaves.shape
    tables = (splits.shape[2:], (size, targets), (features, 2))
    each = trees * max(n // _span(n, fields) + _span(n, fields) * fields for n, fields in tables)
    blocks = -(-rows // max(_AT_ONCE // each, 1))
    if blocks <= 1:
        return aggregate(_leaves_of(x, splits, leaves), 0)
    padded = np.pad(x, [(0, -rows % blocks), (0, 0)]).reshape(blocks, -1, features)
    _, scores = scan(lambda _, x: (None, aggregate(_leaves_of(x, splits, leaves), 0)), None, padded)
    return scores.reshape(-1, targets)[:rows]


@operator("ToSingle")
def rounded_to_single(x: Any) -> Any:
    """The nearest float32. See `models/rounding.py`."""
    if not isinstance(x, Tracer) or x.dtype.kind != "f":
        return to_single(x)
    shift = SINGLE_BITS - exponent(x)
    return ldexp(np.rint(ldexp(x, shift)), -shift)


@operator(
    "Forest",
    learned=[1, 2, 3],
    aggregate_function=tuple(_AGGREGATES),
    post_transform=tuple(TRANSFORMS),
)
def forest(
    x: Any, splits: Any, leaves: Any, base: Any, *, aggregate_function: str, post_transform: str
) -> Any:
    scores = _scores(x, splits, leaves, _AGGREGATES[aggregate_function])
    return TRANSFORMS[post_transform](scores + base)


@operator("ForestClassifier", learned=[1, 2, 3], results=2, post_transform=tuple(TRANSFORMS))
def forest_classifier(
    x: Any, splits: Any, leaves: Any, base: Any, *, labels: Any, post_transform: str
) -> Any:
    scores = _scores(x, splits, leaves, np.sum) + base
    is_best = np.minimum(np.max(scores, 1, keepdims=True) - scores, 1) * _TIE <= 1
    return gather(np.array(labels), np.argmax(is_best, 1)), TRANSFORMS[post_transform](scores)
