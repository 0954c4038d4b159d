"""Random numbers and orders that no party knows. numpy's own would be public constants."""

from engine.graph.chance import normal, permutation, uniform

__all__ = ["normal", "permutation", "uniform"]
