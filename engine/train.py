"""Optimisers and minibatches, for secrets and plain arrays. Weights may be nested in any way."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from engine.graph.dispatch import blaming
from engine.graph.nests import flatten
from engine.library.sampling import permutation

__all__ = ["SGD", "Adam", "minibatches"]


def minibatches(data: Any, batch_size: int) -> Any:
    """The rows in a fresh order that no party knows, cut into batches: the `xs` of a `scan`.

    `data` is an array, or a nest of arrays of one length. Rows that fill no batch are left out.
    """
    with blaming("minibatches"):
        leaves, structure = flatten(permutation(data))
        rows = len(leaves[0])
        if not isinstance(batch_size, int | np.integer) or not 1 <= batch_size <= rows:
            raise ValueError(f"batch_size is a whole number from 1 to the {rows} rows")
        count = rows // batch_size
        return structure.build(
            x[: count * batch_size].reshape(count, batch_size, *x.shape[1:]) for x in leaves
        )


@dataclass(frozen=True)
class SGD:
    """Gradient descent, as torch.optim.SGD. Its state is each weight's velocity."""

    lr: Any
    momentum: float = 0.0
    weight_decay: float = 0.0

    def init(self, weights: Any) -> Any:
        return _each(_zeros_like, weights)

    def step(self, weights: Any, gradients: Any, state: Any) -> tuple[Any, Any]:
        """The next weights and the next state."""
        with blaming("SGD"):
            velocity = _decayed(gradients, weights, self.weight_decay)
            if self.momentum:
                velocity = _each(lambda v, g: v * self.momentum + g, state, velocity)
            return _each(lambda w, v: w - v * self.lr, weights, velocity), velocity


@dataclass(frozen=True)
class Adam:
    """As torch.optim.Adam, arranged for fixed point, in which small squares vanish.

    The state holds decaying sums and their total weights, in place of means. Those are larger, and
    their quotients need no correction for bias.
    """

    lr: Any = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 0.0

    def init(self, weights: Any) -> dict[str, Any]:
        sums, squares = (_each(_zeros_like, weights) for _ in range(2))
        return {"sums": sums, "squares": squares, "totals": np.zeros(2)}

    def step(self, weights: Any, gradients: Any, state: Any) -> tuple[Any, dict[str, Any]]:
        """The next weights and the next state."""
        with blaming("Adam"):
            first, second = self.betas
            if not (0 <= first < 1 and 0 < second < 1):
                raise ValueError(f"betas are two numbers between 0 and 1, not {self.betas}")
            gradients = _decayed(gradients, weights, self.weight_decay)
            sums = _each(lambda s, g: s * first + g, state["sums"], gradients)
            squares = _each(lambda s, g: s * second + g * g, state["squares"], gradients)
            totals = state["totals"] * np.array(self.betas) + 1
            root_total = np.sqrt(totals[1])
            correction, least = root_total / totals[0], math.sqrt(max(1 - first**2 / second, 0))

            def moved(weight: Any, total: Any, square: Any) -> Any:
                # By Cauchy and Schwarz the maximum changes nothing, unless the square has vanished.
                spread = np.maximum(np.sqrt(square), abs(total) * least)
                # Added as a constant of its own, eps counts as at least one last place.
                spread = spread + (root_total - 1) * self.eps + self.eps
                return weight - total / np.where(spread > 0, spread, 1.0) * correction * self.lr

            state = {"sums": sums, "squares": squares, "totals": totals}
            return _each(moved, weights, sums, squares), state


def _zeros_like(weight: Any) -> Any:
    return np.zeros_like(weight, float)


def _decayed(gradients: Any, weights: Any, decay: float) -> Any:
    return _each(lambda w, g: g + w * decay if decay else g, weights, gradients)


def _each(function: Callable[..., Any], *nests: Any) -> Any:
    (leaves, structure), *others = map(flatten, nests)
    shapes = list(map(np.shape, leaves))
    if any(form != structure or list(map(np.shape, found)) != shapes for found, form in others):
        raise ValueError("weights, gradients and state must be nested and shaped alike")
    return structure.build(map(function, leaves, *(found for found, _ in others)))
