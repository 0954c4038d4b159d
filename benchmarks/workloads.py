"""What is timed. Each workload is one function, which numpy, Hushring and JAX can all run.

SPU's environment imports this module too, so on import it uses nothing but numpy, 1 or 2.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks.layers import layers_for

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
    spu_options: dict[str, str] = field(default_factory=dict)
    """Where SPU's default is inaccurate or slow, the better choice that it offers."""
    power: int = 1
    """The work grows as this power of the size."""
    stand_in: str | None = None
    """The workload that SPU runs instead, where it has no such function."""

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


def _logreg_operands(rng: np.random.Generator, n: int) -> list[Array]:
    rows = rng.normal(size=(n, 100))
    labels = rows @ rng.normal(size=100) + rng.normal(size=n) > 0
    return [rows, labels.astype(float), np.zeros(100)]


def _logreg(xp: Any, n: int, rows: Any, labels: Any, weights: Any) -> Any:
    batch = min(n, 128)
    for start in range(0, n - batch + 1, batch):
        x, y = rows[start : start + batch], labels[start : start + batch]
        weights = weights - x.T @ (layers_for(xp).sigmoid(x @ weights) - y) * (0.1 / batch)
    return weights


def _kernel(rng: np.random.Generator, outputs: int, inputs: int, side: int) -> Array:
    return rng.normal(0, (2 / (inputs * side**2)) ** 0.5, (outputs, inputs, side, side))


def _block(xp: Any, n: int, x: Any, first: Any, second: Any) -> Any:
    conv2d = layers_for(xp).conv2d
    hidden = xp.maximum(conv2d(x, first, padding=1), 0)
    return xp.maximum(conv2d(hidden, second, padding=1) + x, 0)


_STAGES = ((64, 3), (128, 4), (256, 6), (512, 3))


def _resnet_operands(rng: np.random.Generator, n: int) -> list[Array]:
    """Random weights, damped so that the activations stay near 1. Batch norm is in the biases."""
    operands, channels = [rng.normal(size=(1, 3, n, n))], 64

    def layer(outputs: int, inputs: int, side: int, gain: float = 1) -> None:
        operands.extend([_kernel(rng, outputs, inputs, side) * gain, rng.normal(0, 0.01, outputs)])

    layer(64, 3, 7)
    for width, blocks in _STAGES:
        for block in range(blocks):
            layer(width, channels, 1)
            layer(width, width, 3)
            layer(4 * width, width, 1, gain=0.2)
            if block == 0:
                layer(4 * width, channels, 1, gain=0.7)
            channels = 4 * width
    return [*operands, rng.normal(0, 0.02, (2048, 1000)), rng.normal(0, 0.01, 1000)]


def _resnet(xp: Any, n: int, x: Any, *parameters: Any) -> Any:
    layers, unused = layers_for(xp), iter(parameters)

    def layer(x: Any, stride: int = 1) -> Any:
        kernel, bias = next(unused), next(unused)
        return (
            layers.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
            + bias[:, None, None]
        )

    x = layers.max_pool2d(xp.maximum(layer(x, 2), 0), 3, stride=2, padding=1)
    for width, blocks in _STAGES:
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            y = layer(xp.maximum(layer(xp.maximum(layer(x), 0), stride), 0))
            x = xp.maximum(y + (layer(x, stride) if block == 0 else x), 0)
    return x.mean(axis=(2, 3)) @ next(unused) + next(unused)


def _join_operands(rng: np.random.Generator, n: int) -> list[Array]:
    """Each side's keys and column. About half of the keys are on both sides."""
    return [x for _ in "ab" for x in (rng.choice(2 * n, n, False), rng.integers(1000, size=n))]


def _join(xp: Any, n: int, left_keys: Any, left: Any, right_keys: Any, right: Any) -> Any:
    """The matches, and a sum that is right only if the rows are paired rightly."""
    _, rows, partners = xp.intersect1d(left_keys, right_keys, return_indices=True)
    return xp.stack([len(rows), left[rows] @ right[partners]])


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
        power=3,
        last_places=1,
    ),
    "div": Workload(
        label="{n:,} quotients",
        size=100_000,
        draw=lambda rng, n: [rng.normal(size=n), rng.uniform(0.1, 100, n)],
        function=lambda xp, n, x, y: x / y,
        last_places=2,
    ),
    "exp": Workload(
        label="{n:,} values",
        size=100_000,
        draw=lambda rng, n: [rng.uniform(-10, 5, n)],
        function=lambda xp, n, x: xp.exp(x),
        last_places=40,  # 1e-6 of the largest result
        spu_options={"fxp_exp_mode": "EXP_PADE"},
    ),
    "softmax": Workload(
        label="{n} x 128",
        size=128,
        draw=lambda rng, n: [rng.normal(0, 2, (n, 128))],
        function=lambda xp, n, x: layers_for(xp).softmax(x, axis=-1),
        last_places=4,
    ),
    "sort": Workload(
        label="{n:,} 32-bit integers",
        size=100_000,
        draw=lambda rng, n: [rng.integers(-(2**31), 2**31, n, np.int32)],
        function=lambda xp, n, x: xp.sort(x),
        last_places=0,
        spu_options={"sort_method": "SORT_QUICK"},
    ),
    "chain": Workload(
        label="{n:,} dependent products",
        size=1000,
        draw=lambda rng, n: [np.array([1.5]), np.array([1 + 2.0 ** -(n - 1).bit_length()])],
        function=_chain,
        last_places=256,
    ),
    "logreg": Workload(
        label="{n:,} x 100, one epoch",
        size=10_000,
        draw=_logreg_operands,
        function=_logreg,
        last_places=32,
    ),
    "mlp": Workload(
        label="784-128-128-10, batch {n}",
        size=128,
        draw=_mlp_operands,
        function=_mlp,
        last_places=16,
    ),
    "cnn": Workload(
        label="a ResNet block, 64 x {n} x {n}",
        size=56,
        draw=lambda rng, n: [
            rng.normal(size=(1, 64, n, n)),
            *(_kernel(rng, 64, 64, 3) for _ in "12"),
        ],
        function=_block,
        power=2,
        last_places=16,
    ),
    "resnet50": Workload(
        label="one image, {n} x {n}",
        size=224,
        draw=_resnet_operands,
        function=_resnet,
        power=2,
        last_places=64,
    ),
    "join": Workload(
        label="{n:,} rows a side",
        size=100_000,
        draw=_join_operands,
        function=_join,
        last_places=0,
        stand_in="sort",
    ),
}
