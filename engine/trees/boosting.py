"""Training: each tree takes a Newton step on the loss that those before it have left."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from engine.graph.dispatch import blaming
from engine.graph.loops import scan
from engine.graph.scopes import scope
from engine.graph.tracer import holds_secret
from engine.library.faults import faulty
from engine.library.layers import sigmoid
from engine.trees.binning import binned
from engine.trees.comparing import is_less
from engine.trees.features import features_of, without_small_groups
from engine.trees.growing import Options, Tree, grow
from engine.trees.model import model_of
from engine.trees.splitting import LEAST

_DEEPEST = 12


def boost(
    X: Any,
    y: Any,
    objective: str = "binary",
    trees: int = 10,
    depth: int = 4,
    bins: int = 32,
    *,
    learning_rate: float = 0.3,
    reg_lambda: float = 1.0,
    min_child_weight: float = 1.0,
) -> dict[str, Any]:
    """Fit boosted trees, and return the model as a dict of arrays, for `predict`.

    X is a matrix, a list of matrices with the same rows, a DataFrame or a secret table. For
    "binary", y lies from 0 to 1; for "squared" it has any unit. The keywords are XGBoost's. A row
    whose y is missing does not count, and each split learns where missing features go.

    Columns that one party holds, also within `np.hstack`, are binned by that party alone, unless
    which rows count is another's secret. The work doubles with each level of `depth`.
    """
    with blaming("boost"):
        options = Options(depth, learning_rate, reg_lambda, min_child_weight)
        _check(objective, trees, bins, options)
        options = options._replace(
            reg_lambda=max(reg_lambda, LEAST), min_child_weight=max(min_child_weight, LEAST)
        )
        features = features_of(without_small_groups(X), y=without_small_groups(y))
        counts, y = ~np.isnan(features.target), np.nan_to_num(features.target)
        is_binary = objective == "binary"
        y, unit, start, link = (_for_binary if is_binary else _for_squared)(y, counts)
    inverse_link = sigmoid if is_binary else np.positive
    with scope("binning"):
        table = binned([block.where(counts) for block in features.blocks], bins)

    def next_tree(fitted: Any) -> tuple[Tree, Any]:
        with scope("gradients"):
            hessian = fitted * (1 - fitted) if is_binary else np.ones(y.shape)
            derivatives = np.where(counts, np.stack([fitted - y, hessian]), 0.0)
        return grow(table, derivatives, options)

    def advance(carry: tuple[Any, Any], _: None) -> tuple[tuple[Any, Any], Tree]:
        tree, values = next_tree(carry[1])
        with scope("gradients"):
            margin = carry[0] + values
            return (margin, inverse_link(margin)), tree

    # The last tree stands outside the loop, since no row needs its values.
    first = tuple(np.broadcast_to(x, y.shape) for x in (start, inverse_link(start)))
    (_, fitted), earlier = scan(advance, first, length=trees - 1)
    last, _ = next_tree(fitted)
    forest = Tree._make(np.concatenate([x, z[None]]) for x, z in zip(earlier, last, strict=True))
    return model_of(forest._replace(leaves=forest.leaves * unit), features.names, link)


def _for_binary(y: Any, counts: Any) -> tuple[Any, Any, Any, dict[str, Any]]:
    """The targets, their unit, the first margin, and what turns leaves into predictions."""
    is_wrong = (y < 0) | (y > 1)
    if holds_secret(y):
        y = faulty(is_wrong, y, "outcome")
    elif is_wrong.any():
        raise ValueError('y must lie from 0 to 1. For other numbers, pass objective="squared"')
    y = np.clip(y, 0, 1)
    mean = np.clip(_mean(y, counts), LEAST, 1 - LEAST)
    log_odds = np.log(mean) - np.log(1 - mean)
    return y, 1, log_odds, {"log_odds": log_odds}


def _for_squared(y: Any, counts: Any) -> tuple[Any, Any, Any, dict[str, Any]]:
    """Likewise. The trees do not depend on y's unit, so they are fitted to a y within ±1."""
    mean = _mean(y, counts)
    centred = np.where(counts, y - mean, 0.0)
    scale = np.max(abs(centred))
    scale = np.where(is_less(0, scale), scale, 1.0)[()]
    return np.clip(centred / scale, -1, 1), scale, 0.0, {"mean": mean}


def _mean(y: Any, counts: Any) -> Any:
    count = counts.sum()
    if holds_secret(count):
        return np.where(count == 0, 1, y.sum()) / count  # With no rows a fault, and not NaN.
    if not count:
        raise ValueError("y is missing in every row")
    return y.sum() / count


def _check(objective: str, trees: int, bins: int, options: Options) -> None:
    if objective not in ("binary", "squared"):
        raise ValueError(f'objective is "binary" or "squared", not {objective!r}')
    for name, count, least in ("trees", trees, 1), ("depth", options.depth, 1), ("bins", bins, 2):
        if not isinstance(count, Integral) or count < least:
            raise ValueError(f"{name} is a public whole number from {least} up, not {count!r}")
    if options.depth > _DEEPEST:
        raise ValueError(f"depth is at most {_DEEPEST}, since every tree is grown in full")
    for name, value in options._asdict().items():
        if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
            raise ValueError(f"{name} is a public number from 0 up, not {value!r}")
