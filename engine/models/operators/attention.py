"""Softmax, and attention."""

from collections.abc import Callable
from typing import Any

import numpy as np

from engine.library import layers
from engine.models.operators import operator
from engine.models.operators.shapes import flatten

# A mask below this hides its element. Every format can hold it, which -inf and -3.4e38 exceed.
_HIDING = -16000.0


def _along_axis(function: Callable[[Any, int], Any]) -> Callable[..., Any]:
    def apply(x: Any, *, axis: int | None = None, opset: int) -> Any:
        if opset >= 13:
            return function(x, -1 if axis is None else axis)
        return function(flatten(x, axis=1 if axis is None else axis), 1).reshape(x.shape)

    return apply


operator("Softmax")(_along_axis(layers.softmax))
operator("LogSoftmax")(_along_axis(layers.log_softmax))


@operator("MaskedSoftmax")
def masked_softmax(scores: Any, mask: Any) -> Any:
    """softmax(scores + mask) along the last axis, and 0 for a row that is wholly hidden."""
    return np.where(_hidden_rows(mask), 0.0, layers.softmax(scores + mask))


def _hidden_rows(mask: Any) -> Any:
    return np.all(np.atleast_1d(mask) < _HIDING, -1, keepdims=True)


def _in_heads(x: Any, heads: int | None) -> Any:
    return x if x.ndim == 4 else x.reshape(*x.shape[:2], heads, -1).transpose(0, 2, 1, 3)


@operator("Attention", results=3, unused=["softmax_precision"], qk_matmul_output_mode=(0,))
def attention(
    query: Any,
    key: Any,
    value: Any,
    mask: Any = None,
    past_key: Any = None,
    past_value: Any = None,
    *,
    is_causal: int = 0,
    kv_num_heads: int | None = None,
    q_num_heads: int | None = None,
    scale: float | None = None,
    softcap: float = 0.0,
) -> Any:
    q = _in_heads(query, q_num_heads)
    k, v, past = _in_heads(key, kv_num_heads), _in_heads(value, kv_num_heads), 0
    if past_key is not None:
        k, v = np.concatenate([past_key, k], 2), np.concatenate([past_value, v], 2)
        past = past_key.shape[2]
    keys, values = (np.repeat(x, q.shape[1] // x.shape[1], 1) for x in (k, v))

    rows, columns = q.shape[2], keys.shape[2]
    is_boolean = mask is not None and mask.dtype == bool
    if is_boolean:
        mask = np.where(mask, 0.0, -np.inf)
    if mask is not None and mask.shape[-1] < columns:
        rest = np.full((*mask.shape[:-1], columns - mask.shape[-1]), -np.inf)
        mask = np.concatenate([mask, rest], -1)
    if is_causal:
        mask = np.where(np.tri(rows, columns, past, bool), 0.0 if mask is None else mask, -np.inf)

    # Padding may hold anything, and a score that overflows counts even if it is hidden.
    keys = np.swapaxes(keys, 2, 3)
    if mask is not None:
        q = np.where(_hidden_rows(mask), 0.0, q)
    if is_boolean:
        keys = np.where(np.all(np.atleast_2d(mask) < _HIDING, -2, keepdims=True), 0.0, keys)
    scores = q @ keys * (q.shape[3] ** -0.5 if scale is None else scale)
    if softcap:
        scores = softcap * np.tanh(scores / softcap)
    y = (layers.softmax(scores) if mask is None else masked_softmax(scores, mask)) @ values
    return y if query.ndim == 4 else y.transpose(0, 2, 1, 3).reshape(len(y), rows, -1), k, v
