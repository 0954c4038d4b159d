"""Rows that tie, once they are sorted. Where a run of them starts and ends stays secret."""

from typing import Any

import numpy as np

from engine.graph.tracer import holds_secret, lift


class Runs:
    def __init__(self, continues: Any) -> None:
        """`continues` says of each row but the first whether it is in the run of the one before."""
        self._starts = np.concatenate([[True], ~continues])
        self._ends = np.concatenate([~continues, [True]])

    def first(self, x: Any) -> Any:
        """For each row, that of x at which its run starts."""
        return _filled(self._starts, lift(x) if holds_secret(self._starts) else x)

    def last(self, x: Any) -> Any:
        return _filled(self._ends[::-1], (lift(x) if holds_secret(self._ends) else x)[::-1])[::-1]


def _filled(starts: Any, x: Any) -> Any:
    """As `tables.steps.running`, for whole rows: 2 n selections in 2 log2(n) steps."""
    if len(x) < 2:
        return x
    is_own, pairs = starts if x.ndim == 1 else starts[:, None], len(x) // 2
    paired = np.where(is_own[1::2], x[1::2], x[::2][:pairs])
    odd = _filled(starts[::2][:pairs] | starts[1::2], paired)
    even = np.concatenate([x[:1], np.where(is_own[2::2], x[2::2], odd[: (len(x) - 1) // 2])])
    woven = np.stack([even[:pairs], odd], 1).reshape(2 * pairs, *x.shape[1:])
    return np.concatenate([woven, even[pairs:]])
