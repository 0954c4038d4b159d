"""Layers for neural networks, with the arguments of torch.nn.functional and `axis` for `dim`."""

from engine.graph.layers import (
    avg_pool2d,
    conv2d,
    gelu,
    layer_norm,
    log_softmax,
    max_pool2d,
    relu,
    sigmoid,
    softmax,
)

__all__ = [
    "avg_pool2d",
    "conv2d",
    "gelu",
    "layer_norm",
    "log_softmax",
    "max_pool2d",
    "relu",
    "sigmoid",
    "softmax",
]
