"""The transformer itself (Radford et al. 2019; Touvron et al. 2023), on secrets and plain arrays.

Its weights are folded: see `conversion`. So every norm only divides by the root mean square.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from engine.graph.scopes import scope
from engine.graph.tracer import emit, holds_secret, lift
from engine.library.layers import gelu, relu, sigmoid, softmax
from engine.library.normalising import normalised

Weights = Mapping[str, Any]

ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "gelu": gelu,
    "gelu_new": partial(gelu, approximate="tanh"),
    "gelu_pytorch_tanh": partial(gelu, approximate="tanh"),
    "relu": relu,
    "silu": lambda x: x * sigmoid(x),
}


@dataclass(frozen=True)
class Architecture:
    """All that is public about a model, beside the shapes of its weights."""

    layers: int
    heads: int
    key_heads: int
    activation: str
    epsilon: float
    longest: int
    """How many positions it has."""
    pad: int
    ends: Sequence[int] = ()
    """The tokens that end a text."""
    frequencies: Sequence[float] = ()
    """Of the rotary embedding (Su et al. 2021). Without any, positions are learned."""


class Cache(NamedTuple):
    """One layer's, each by text, head, slot and channel."""

    keys: Any
    values: Any


class Sight(NamedTuple):
    """Where some tokens stand, and what they attend to."""

    positions: Any
    """By text and token."""
    visible: Any
    """By text, token and slot. None stands for all."""
    store: Callable[[int, Cache], Cache]
    """A layer's cache, once it holds these tokens' keys and values."""
    narrow: Callable[[Any], Any] = lambda x: x
    """Takes the tokens whose logits are wanted, along axis 1."""


class Decoder:
    def __init__(self, architecture: Architecture, weights: Weights, slots: int) -> None:
        """`slots` bounds the positions."""
        self._architecture, self._weights, self._slots = architecture, weights, slots

    def __call__(self, ids: Any, sight: Sight) -> tuple[Any, list[Cache]]:
        """The logits by text and token, and the caches."""
        with scope("embedding"):
            x, turns = self._embedded(ids, sight.positions)
        caches = []
        for at in range(self._architecture.layers):
            with scope("layers"), scope(str(at)):
                with scope("attention"):
                    mixed, cache = self._attended(x, at, sight, turns)
                    if at == self._architecture.layers - 1:
                        x, mixed = sight.narrow(x), sight.narrow(mixed)
                    x = x + self._linear(mixed, f"layers.{at}.attention.output")
                with scope("mlp"):
                    x = x + self._perceptron(x, f"layers.{at}.mlp")
            caches.append(cache)
        with scope("head"):
            return self._logits(x), caches

    def _embedded(self, ids: Any, positions: Any) -> tuple[Any, Any]:
        x = _rows(self._weights["embedding"], ids)
        if not (frequencies := self._architecture.frequencies):
            x = x + _rows(self._weights["positions"][: self._slots], positions)
            return x - x.mean(-1, keepdims=True), None
        angles = np.outer(np.arange(self._slots), frequencies)
        turns = _rows(np.stack([np.cos(angles), np.sin(angles)], 1), positions)
        return x, turns[:, None]

    def _attended(self, x: Any, at: int, sight: Sight, turns: Any) -> tuple[Any, Cache]:
        (texts, tokens, _), shape = x.shape, self._architecture
        both = shape.heads + shape.key_heads
        heads = self._linear(self._normalised(x), f"layers.{at}.attention.input")
        heads = heads.reshape(texts, tokens, both + shape.key_heads, -1).transpose(0, 2, 1, 3)
        placed = heads[:, :both] if turns is None else _rotated(heads[:, :both], turns)
        placed, values = _small(placed), _small(heads[:, both:])
        cache = sight.store(at, Cache(placed[:, shape.heads :], values))
        queries = placed[:, : shape.heads].reshape(texts, shape.key_heads, -1, heads.shape[-1])
        scores = queries @ cache.keys.mT
        with scope("softmax"):
            each = scores.reshape(texts, shape.heads, tokens, -1)
            if sight.visible is not None:
                each = np.where(sight.visible[:, None], each, -np.inf)
            shares = softmax(each).reshape(scores.shape)
        mixed = (shares @ cache.values).reshape(texts, shape.heads, tokens, -1)
        return mixed.transpose(0, 2, 1, 3).reshape(texts, tokens, -1), cache

    def _perceptron(self, x: Any, name: str) -> Any:
        inner = self._linear(self._normalised(x), f"{name}.input")
        width = len(self._weights[f"{name}.output.weight"])
        with scope("activation"):
            active = ACTIVATIONS[self._architecture.activation](inner[..., :width])
            if inner.shape[-1] > width:  # The second half is what the first one gates.
                active = active * inner[..., width:]
        return self._linear(active, f"{name}.output")

    def _logits(self, x: Any) -> Any:
        weights = self._weights
        x = self._normalised(x) * weights["norm.weight"]
        x = x + weights["norm.bias"] if "norm.bias" in weights else x
        return x @ weights.get("head", weights["embedding"]).T

    def _linear(self, x: Any, name: str) -> Any:
        y, bias = x @ self._weights[f"{name}.weight"], self._weights.get(f"{name}.bias")
        return y if bias is None else y + bias

    def _normalised(self, x: Any) -> Any:
        with scope("norm"):
            return normalised(x, -1, mean=True, epsilon=self._architecture.epsilon)


def _rows(table: Any, at: Any) -> Any:
    return (lift(table) if holds_secret(at) else table)[at]


def _small(x: Any) -> Any:
    """Checked as it is made. Otherwise every step would check its products with the whole cache."""
    return emit("factor", x, terms=x.shape[-1]) if holds_secret(x) else x


def _rotated(x: Any, turns: Any) -> Any:
    (a, b), cos, sin = np.split(x, 2, -1), turns[..., 0, :], turns[..., 1, :]
    return np.concatenate([a * cos - b * sin, b * cos + a * sin], -1)
