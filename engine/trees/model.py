"""The model, which is a dict of arrays so that it can stay shared and be saved, and its use.

Its keys are public, and say what the objective was and what a table's columns were called.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from engine.graph.dispatch import blaming
from engine.graph.loops import scan
from engine.graph.scopes import scope
from engine.library.layers import sigmoid
from engine.trees.comparing import is_below, is_less
from engine.trees.features import Features, beside, features_of
from engine.trees.growing import Tree, children

_LINKS = ({"log_odds"}, {"mean"})


def model_of(forest: Tree, names: Sequence[str], link: Mapping[str, Any]) -> dict[str, Any]:
    by_name = {name: forest.columns[..., at] for at, name in enumerate(names)}
    return {**forest._asdict(), "columns": by_name or forest.columns, **link}


def predict(model: Mapping[str, Any], Z: Any) -> Any:
    """The model's value for each row of Z: for the objective "binary", a probability.

    Z is as `boost`'s X. A model that was fitted on a table finds its columns by name, and ignores
    others. For a table the result is a column of it, and otherwise a vector.
    """
    with blaming("predict"):
        if not isinstance(model, Mapping) or not any(
            model.keys() == {*Tree._fields, *link} for link in _LINKS
        ):
            raise TypeError("the model must be the whole dict that boost returned")
        features = features_of(_used(Z, model["columns"]))
        forest = Tree(*map(model.get, Tree._fields))._replace(columns=_columns(model, features))
    with scope("predict"):
        values = np.concatenate([block.where(features.valid).values for block in features.blocks])
        missing, values = np.isnan(values).astype(float), np.nan_to_num(values)

        def add_tree(total: Any, tree: Tree) -> tuple[Any, None]:
            columns = tree.columns.astype(float)
            below = is_below(columns @ values, tree.thresholds[:, None])
            default = (columns * np.where(tree.missing_left, 1, -1)[:, None]) @ missing
            goes_left = is_less(0, default) | (below & ~is_less(default, 0))
            members = np.ones((1, len(total)), bool)
            while (nodes := len(members)) < len(tree.leaves):
                members = children(members, goes_left[nodes - 1 : 2 * nodes - 1])
            return total + tree.leaves @ members.astype(float), None

        total, _ = scan(add_tree, np.zeros(values.shape[1]), forest)
        if "log_odds" in model:
            return beside(Z, sigmoid(model["log_odds"] + total))
        return beside(Z, model["mean"] + total)


def _used(Z: Any, columns: Any) -> Any:
    """A table without the columns that the model does not read. They may hold text."""
    if not isinstance(columns, Mapping) or not hasattr(Z, "columns"):
        return Z
    used = [x for x in Z.columns if any(n == str(x) or n.startswith(f"{x}=") for n in columns)]
    return Z[used] if used else Z


def _columns(model: Mapping[str, Any], features: Features) -> Any:
    """Each node's bits, in the order of these features."""
    columns, count = model["columns"], sum(len(block.values) for block in features.blocks)
    if not isinstance(columns, Mapping):
        if columns.shape[-1] != count:
            raise ValueError(f"the model has {columns.shape[-1]} columns, and Z has {count}")
        return columns
    if absent := [name for name in columns if name not in features.names]:
        raise ValueError(f"the model was fitted on a table, and Z lacks its columns {absent}")
    unused = np.zeros(model["thresholds"].shape, bool)
    return np.stack([columns.get(name, unused) for name in features.names], -1)
