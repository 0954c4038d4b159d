"""One level of a reduction, or of its prefixes, along the last axis. n elements take log2(n)."""

from collections.abc import Callable
from typing import Any

import numpy as np

Merge = Callable[[Any, Any], Any]


def in_pairs(x: Any, done: int, merge: Merge) -> Any:
    """Neighbours are merged, which halves the length."""
    if x.shape[-1] == 1:
        return x
    pairs = merge(x[..., :-1:2], x[..., 1::2])
    return np.concatenate([pairs, x[..., -1:]], -1) if x.shape[-1] % 2 else pairs


def in_spans(x: Any, done: int, merge: Merge) -> Any:
    """After `done` levels an element stands for 2^done that end with it. Now for twice as many."""
    span = 1 << done
    if x.shape[-1] <= span:
        return x
    return np.concatenate([x[..., :span], merge(x[..., :-span], x[..., span:])], -1)


def through_levels(level: Callable[..., Any], x: Any, merge: Merge) -> Any:
    for done in range(max(x.shape[-1] - 1, 0).bit_length()):
        x = level(x, done, merge)
    return x
