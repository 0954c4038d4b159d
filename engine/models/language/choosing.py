"""From logits to the next token: the likeliest, or one drawn by chance that no party knows."""

from dataclasses import dataclass
from math import inf, isqrt
from numbers import Integral, Real
from typing import Any

import numpy as np

from engine.errors import InputError
from engine.library.layers import softmax
from engine.library.sampling import uniform
from engine.library.ties import exact


@dataclass(frozen=True)
class Choice:
    """With the names and the defaults of transformers."""

    do_sample: bool = False
    temperature: float = 1.0
    top_k: int | None = 50
    top_p: float = 1.0

    def __post_init__(self) -> None:
        if not (isinstance(self.temperature, Real) and 0 < self.temperature < inf):
            raise InputError("temperature is a public number above 0. For 0, leave do_sample out.")
        if not (isinstance(self.top_p, Real) and 0 < self.top_p <= 1):
            raise InputError("top_p is a public number above 0, and at most 1.")
        if self.top_k is not None and not (isinstance(self.top_k, Integral) and self.top_k >= 0):
            raise InputError("top_k is a public whole number, or None for all tokens.")
        if not self.do_sample and (self.temperature, self.top_k, self.top_p) != (1, 50, 1):
            raise InputError("temperature, top_k and top_p need do_sample=True.")

    def __call__(self, logits: Any) -> Any:
        """A token for each row."""
        if not self.do_sample:
            return np.argmax(exact(logits), -1)
        count = min(self.top_k or logits.shape[-1], logits.shape[-1])
        if count == logits.shape[-1] and self.top_p == 1:
            return self._drawn(logits)
        best, tokens = _top(logits, count)
        return np.take_along_axis(tokens, self._drawn(best)[:, None], -1)[:, 0]

    def _drawn(self, logits: Any) -> Any:
        """A position, by inverting the distribution function. `top_p` needs falling logits."""
        shares = softmax(logits * (1 / self.temperature))
        if self.top_p < 1:
            shares = np.where(exact(np.cumsum(shares, -1) - shares) < self.top_p, shares, 0.0)
        sums = np.cumsum(shares, -1)
        point = uniform(size=(len(sums), 1)) * sums[:, -1:]
        return np.sum(exact(sums[:, :-1] - point) < 0, -1)


def _top(logits: Any, count: int) -> tuple[Any, Any]:
    """The largest few, falling, and their positions.

    They lie in the few groups with the largest maxima. So two short sorts do for one long one.
    """
    rows, length = logits.shape
    size = isqrt(length // count)
    groups = -(-length // size)
    padding = np.full((rows, groups * size - length), -np.inf)
    grouped = np.concatenate([logits, padding], -1).reshape(rows, groups, size)
    chosen = np.argsort(exact(-grouped.max(-1)), -1)[:, :count, None]
    members = np.take_along_axis(grouped, chosen, 1).reshape(rows, -1)
    tokens = (chosen * size + np.arange(size)).reshape(rows, -1)
    order = np.argsort(exact(-members), -1)[:, :count]
    return np.take_along_axis(members, order, -1), np.take_along_axis(tokens, order, -1)
