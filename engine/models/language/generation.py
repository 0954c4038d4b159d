"""Text, token by token. Every step has the same shapes, so one compiled step serves them all.

The cache has a slot for each token from the start, and a public number says which one is next. A
text that has ended goes on as padding, so the work shows nothing of where it ends.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from engine.graph.loops import scan
from engine.graph.scopes import scope
from engine.models.language.choosing import Choice
from engine.models.language.decoder import Architecture, Cache, Decoder, Sight, Weights


class State(NamedTuple):
    caches: list[Cache]
    token: Any
    """The latest of each text, which the caches lack as yet."""
    has_ended: Any
    """Before that token."""
    mask: Any
    """Which of the prompt's tokens count, or None for all."""


def read(architecture: Architecture, weights: Weights, ids: Any, mask: Any) -> Any:
    """The logits after every token."""
    return Decoder(architecture, weights, ids.shape[1])(ids, _of_prompt(ids, mask))[0]


def _of_prompt(ids: Any, mask: Any) -> Sight:
    places = np.arange(ids.shape[1])
    earlier = (places <= places[:, None])[None]
    if mask is None:
        return Sight(places[None], earlier, lambda _, new: new)
    # Padding sees itself, so that no row of a softmax is empty.
    visible = (earlier & mask[:, None]) | np.eye(len(places), dtype=bool)
    return Sight(np.cumsum(mask, 1) - mask, visible, lambda _, new: new)


@dataclass(frozen=True)
class Writer:
    architecture: Architecture
    choice: Choice
    prompt_length: int
    new_tokens: int

    @property
    def _slots(self) -> int:
        return self.prompt_length + self.new_tokens - 1

    def cache_shape(self, weight_shapes: Mapping[str, tuple[int, ...]]) -> tuple[int, ...]:
        """Of one text's keys in a layer, and of its values."""
        channels = weight_shapes["layers.0.attention.output.weight"][0] // self.architecture.heads
        return 1, self.architecture.key_heads, self._slots, channels

    def write(self, weights: Weights, ids: Any, mask: Any) -> Any:
        """The new tokens, by text."""

        def advance(state: State, slot: Any) -> tuple[State, Any]:
            state = self.step(weights, state._replace(mask=mask), slot)
            return state._replace(mask=None), state.token

        first = self.begin(weights, ids, mask)
        if self.new_tokens == 1:
            return first.token[:, None]
        slots = np.arange(self.prompt_length, self._slots)
        _, later = scan(advance, first._replace(mask=None), slots)
        return np.concatenate([first.token[None], later]).T

    def begin(self, weights: Weights, ids: Any, mask: Any) -> State:
        def last(x: Any) -> Any:
            if mask is None:
                return x[:, -1:]
            is_last = mask & (np.cumsum(mask[:, ::-1], 1)[:, ::-1] == 1)
            return np.where(is_last[..., None], x, 0.0).sum(1, keepdims=True)

        decoder = Decoder(self.architecture, weights, self._slots)
        logits, caches = decoder(ids, _of_prompt(ids, mask)._replace(narrow=last))
        room = [(0, 0), (0, 0), (0, self.new_tokens - 1), (0, 0)]
        caches = [Cache(*(np.pad(x, room) for x in cache)) for cache in caches]
        return State(caches, self._chosen(logits), np.zeros(len(ids), bool), mask)

    def step(self, weights: Weights, state: State, slot: Any) -> State:
        slots, positions = np.arange(self._slots), np.reshape(slot, (1, 1))
        visible = (slots <= slot)[None]
        if state.mask is not None:
            new = np.ones((len(state.mask), self.new_tokens - 1), bool)
            visible = visible & np.concatenate([state.mask, new], 1)
            positions = positions - np.sum(~state.mask, 1, keepdims=True)

        def store(layer: int, new: Cache) -> Cache:
            pairs = zip(new, state.caches[layer], strict=True)
            return Cache(*(np.where((slots == slot)[:, None], *pair) for pair in pairs))

        decoder = Decoder(self.architecture, weights, self._slots)
        logits, caches = decoder(state.token[:, None], Sight(positions, visible[:, None], store))
        ends = np.array(self.architecture.ends, int)
        has_ended = state.has_ended | np.any(state.token[:, None] == ends, 1)
        token = np.where(has_ended, self.architecture.pad, self._chosen(logits))
        return State(caches, token, has_ended, state.mask)

    def _chosen(self, logits: Any) -> Any:
        with scope("choice"):
            return self.choice(logits[:, 0])
