"""LSTM and GRU. Time is one `scan`, so a plan does not grow with the sequence."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from engine.graph.loops import scan
from engine.models.operators import OPERATORS, operator
from engine.models.operators.quantisation import dequantize, dynamic_quantize

State = tuple[Any, ...]
"""The hidden values first."""

_DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
_SHARED = ("activations", "activation_alpha", "activation_beta", "clip", "direction", "layout")
# How many of alpha and beta each activation takes.
_ACTIVATIONS = {"Relu": 0, "Sigmoid": 0, "Softplus": 0, "Softsign": 0, "Tanh": 0}
_ACTIVATIONS |= {"Elu": 1, "LeakyRelu": 1, "ThresholdedRelu": 1, "HardSigmoid": 2}


def _activations(usual: list[str], options: dict[str, Any]) -> list[list[Any]]:
    """For each direction, its functions."""
    lists = {name: list(options.get(f"activation_{name}", ())) for name in ("alpha", "beta")}
    known, found = {name.lower(): name for name in _ACTIVATIONS}, []
    for given in options.get("activations", usual * 2):
        if (name := known.get(given.lower())) is None:
            raise ValueError(f"the activation {given} is not supported")
        taken = {key: lists[key].pop(0) for key in [*lists][: _ACTIVATIONS[name]] if lists[key]}
        found.append(partial(OPERATORS[name].function, **taken))
    return [found[: len(usual)], found[len(usual) :]]


def _clipped(x: Any, options: dict[str, Any]) -> Any:
    return np.clip(x, -options["clip"], options["clip"]) if "clip" in options else x


def _run(
    cell: Callable[[int, State, Any], State],
    project: Callable[[int, Any], Any],
    x: Any,
    size: int,
    lengths: Any,
    initial: Sequence[Any],
    options: dict[str, Any],
) -> State:
    """All hidden values, then each part of the last state. Both functions take the direction."""
    if is_batch_first := options.get("layout"):
        x, *initial = (None if part is None else part.swapaxes(0, 1) for part in (x, *initial))
    counts = None if lengths is None else (np.arange(len(x))[:, None] < lengths)[..., None]

    def step(way: int, state: State, given: Any) -> tuple[State, Any]:
        projected, is_live = given
        new = cell(way, state, projected)
        if is_live is None:
            return new, new[0]
        kept = tuple(np.where(is_live, *pair) for pair in zip(new, state, strict=True))
        return kept, np.where(is_live, new[0], 0.0)

    def directions() -> Iterator[State]:
        for way, is_reversed in enumerate(_DIRECTIONS[options.get("direction", "forward")]):
            order = slice(None, None, -1 if is_reversed else 1)
            first = tuple(np.zeros((x.shape[1], size)) if s is None else s[way] for s in initial)
            given = project(way, x)[order], None if counts is None else counts[order]
            last, hidden = scan(partial(step, way), first, given)
            if counts is not None:  # onnxruntime gives an empty sequence no state.
                last = tuple(np.where(counts[0], part, 0.0) for part in last)
            yield hidden[order], *last

    hidden, *last = (np.stack(parts, -3) for parts in zip(*directions(), strict=True))
    if is_batch_first:
        return hidden.transpose(2, 0, 1, 3), *(part.swapaxes(0, 1) for part in last)
    return hidden, *last


def _lstm(
    operand: Callable[[Any], Any],
    x: Any,
    w: Any,
    r: Any,
    bias: Any = None,
    lengths: Any = None,
    hidden: Any = None,
    memory: Any = None,
    peepholes: Any = None,
    **options: Any,
) -> State:
    """`operand` prepares what the matrices multiply. The gates are input, output and forget."""
    size, functions = r.shape[-1], _activations(["Sigmoid", "Tanh", "Tanh"], options)

    def project(way: int, x: Any) -> Any:
        projected = operand(x) @ w[way].T
        return projected if bias is None else projected + bias[way].reshape(2, -1).sum(0)

    def cell(way: int, state: State, projected: Any) -> State:
        (h, c), (gate, inward, outward) = state, functions[way]
        i, o, f, new = np.split(projected + operand(h) @ r[way].T, 4, -1)
        peep = None if peepholes is None else peepholes[way].reshape(3, size)
        if peep is not None:
            i, f = i + peep[0] * c, f + peep[2] * c
        i = gate(_clipped(i, options))
        f = 1 - i if options.get("input_forget") else gate(_clipped(f, options))
        c = f * c + i * inward(_clipped(new, options))
        return gate(_clipped(o if peep is None else o + peep[1] * c, options)) * outward(c), c

    return _run(cell, project, x, size, lengths, [hidden, memory], options)


_LSTM: dict[str, Any] = {
    "results": 3,
    "unused": ["hidden_size"],
    "keywords": [*_SHARED, "input_forget"],
    "direction": tuple(_DIRECTIONS),
}


@operator("LSTM", learned=[1, 2, 3, 5, 6, 7], **_LSTM)
def lstm(x: Any, w: Any, r: Any, *optional: Any, **options: Any) -> State:
    return _lstm(lambda x: x, x, w, r, *optional, **options)


@operator("DynamicQuantizeLSTM", learned=[1, 2, 3, *range(5, 12)], **_LSTM)
def quantized_lstm(x: Any, w: Any, r: Any, *others: Any, **options: Any) -> State:
    """onnxruntime's. It quantises the whole input at once, and the hidden values at each step."""
    *optional, w_scale, w_zero, r_scale, r_zero = others
    w, r = (
        (levels.swapaxes(1, 2) - zero.reshape(len(levels), -1, 1))
        * scale.reshape(len(levels), -1, 1)
        for levels, scale, zero in ((w, w_scale, w_zero), (r, r_scale, r_zero))
    )
    return _lstm(lambda x: dequantize(*dynamic_quantize(x)), x, w, r, *optional, **options)


@operator(
    "GRU",
    learned=[1, 2, 3, 5],
    results=2,
    unused=["hidden_size"],
    keywords=_SHARED,
    direction=tuple(_DIRECTIONS),
)
def gru(
    x: Any,
    w: Any,
    r: Any,
    bias: Any = None,
    lengths: Any = None,
    hidden: Any = None,
    *,
    linear_before_reset: int = 0,
    **options: Any,
) -> State:
    size, functions = r.shape[-1], _activations(["Sigmoid", "Tanh"], options)
    biases = np.zeros((len(w), 2, 3 * size)) if bias is None else bias.reshape(len(w), 2, -1)
    gates, rest = slice(2 * size), slice(2 * size, None)

    def cell(way: int, state: State, projected: Any) -> State:
        (h,), (gate, inward) = state, functions[way]

        def recur(h: Any, part: slice) -> Any:
            return h @ r[way, part].T + biases[way, 1, part]

        opened = gate(_clipped(projected[:, gates] + recur(h, gates), options))
        update, reset = np.split(opened, 2, -1)
        past = reset * recur(h, rest) if linear_before_reset else recur(reset * h, rest)
        new = inward(_clipped(projected[:, rest] + past, options))
        return (new + update * (h - new),)

    def project(way: int, x: Any) -> Any:
        return x @ w[way].T + biases[way, 0]

    return _run(cell, project, x, size, lengths, [hidden], options)
