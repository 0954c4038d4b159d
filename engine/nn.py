"""Layers for neural networks, with the arguments of torch.nn.functional and `axis` for `dim`."""

from engine.graph.layers import gelu, layer_norm, log_softmax, relu, sigmoid, softmax

__all__ = ["gelu", "layer_norm", "log_softmax", "relu", "sigmoid", "softmax"]
