"""`engine.nn` for numpy, and the same calls for JAX, which SPU compiles."""

from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np


def layers_for(xp: Any) -> Any:
    if xp is np:
        return import_module("engine.nn")
    import jax

    def conv2d(x: Any, kernel: Any, stride: int = 1, padding: int = 0) -> Any:
        return jax.lax.conv_general_dilated(x, kernel, (stride, stride), [(padding, padding)] * 2)

    def max_pool2d(x: Any, side: int, stride: int, padding: int) -> Any:
        window, strides = (1, 1, side, side), (1, 1, stride, stride)
        pads = [(0, 0)] * 2 + [(padding, padding)] * 2
        return jax.lax.reduce_window(x, -np.inf, jax.lax.max, window, strides, pads)

    return SimpleNamespace(
        sigmoid=jax.nn.sigmoid, softmax=jax.nn.softmax, conv2d=conv2d, max_pool2d=max_pool2d
    )
