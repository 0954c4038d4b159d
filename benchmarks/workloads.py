"""What is timed. Each workload is one function, which numpy, Hushring and JAX can all run.

SPU's environment imports this module too, so it uses nothing but numpy, version 1 or 2.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]


@dataclass(frozen=True)
class Workload:
    label: str
    """With {n} for the size."""
    size: int
    draw: Callable[[np.random.Generator, int], list[Array]]
    function: Callable[..., Any]
    """Takes numpy or jax.numpy, the size, and the operands."""
    last_places: int
    """The largest error that counts as right, in units of 2^-fraction_bits."""

    def operands(self, size: int, fraction_bits: int) -> list[Array]:
        """Public test data. It is exact in fixed point, so any error is the computation's."""
        scale = 2.0**fraction_bits
        drawn = self.draw(np.random.default_rng(0), size)
        return [np.round(x * scale) / scale if x.dtype.kind == "f" else x for x in drawn]


def _chain(xp: Any, n: int, x: Any, y: Any) -> Any:
    for _ in range(n):
        x = x * y
    return x


def _mlp_operands(rng: np.random.Generator, n: int) -> list[Array]:
    operands = [rng.uniform(0, 1, (n, 784))]
    for fan_in, fan_out in ((784, 128), (128, 128), (128, 10)):
        operands.append(rng.normal(0, (2 / fan_in) ** 0.5, (fan_in, fan_out)))
        operands.append(rng.normal(0, 0.1, fan_out))
    return operands


def _mlp(xp: Any, n: int, x: Any, *layers: Any) -> Any:
    *hidden, (last_weights, last_bias) = zip(layers[::2], layers[1::2], strict=True)
    for weights, bias in hidden:
        x = xp.maximum(x @ weights + bias, 0)
    return x @ last_weights + last_bias


WORKLOADS = {
    "mul": Workload(
        label="{n:,} products",
        size=1_000_000,
        draw=lambda rng, n: [rng.normal(size=n), rng.normal(size=n)],
        function=lambda xp, n, x, y: x * y,
        last_places=1,
    ),
    "less": Workload(
        label="{n:,} comparisons",
        size=1_000_000,
        draw=lambda rng, n: [rng.normal(size=n), rng.normal(size=n)],
        function=lambda xp, n, x, y: x < y,
        last_places=0,
    ),
    "relu": Workload(
        label="{n:,} values",
        size=1_000_000,
        draw=lambda rng, n: [rng.normal(size=n)],
        function=lambda xp, n, x: xp.maximum(x, 0),
        last_places=0,
    ),
    "matmul": Workload(
        label="{n} x {n} x {n}",
        size=512,
        draw=lambda rng, n: [rng.normal(size=(n, n)), rng.normal(size=(n, n))],
        function=lambda xp, n, x, y: x @ y,
        last_places=1,
    ),
    "div": Workload(
        label="{n:,} quotients",
        size=100_000,
        draw=lambda rng, n: [rng.normal(size=n), rng.uniform(0.1, 100, n)],
        function=lambda xp, n, x, y: x / y,
        last_places=2,
    ),
    "chain": Workload(
        label="{n:,} dependent products",
        size=1000,
        draw=lambda rng, n: [np.array([1.5]), np.array([1 + 2.0**-10])],
        function=_chain,
        last_places=256,
    ),
    "mlp": Workload(
        label="784-128-128-10, batch {n}",
        size=128,
        draw=_mlp_operands,
        function=_mlp,
        last_places=16,
    ),
}
