"""ONNX's tree ensembles, rewritten by their owner as tables that show nothing of the trees.

Each tree's splits are laid out level by level on pages of one width, and each level starts a new
page. So a walk from the root reads each page at most once, and in order. The number of pages and
their width follow from two bounds, on the depth and on the leaves of any tree, and these are all
that the tables' shapes tell. `operators/forests.py` does the walk.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from engine.errors import TraceError
from engine.graph.dtypes import Array
from engine.models.classical import pad_encoder
from engine.models.network import Network, OnnxNode
from engine.models.operators.forests import FIELDS
from engine.models.rounding import is_single

ENSEMBLES = ("TreeEnsemble", "TreeEnsembleClassifier", "TreeEnsembleRegressor")
MOST_LEVELS, MOST_WEIGHTS = 128, 2**25
_LEAST_LEVELS = 4
_FULL_LEVELS = 8
"""Up to this depth there is room for a full tree, so that only the depth is public."""

# These are in the order of opset 5's codes.
_MODES = [f"BRANCH_{mode}" for mode in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER")]
_AGGREGATES = ["AVERAGE", "SUM", "MIN", "MAX"]
_TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]
_EQUAL, _UNEQUAL, _MEMBER = 4, 5, 6
# For each mode, whether it holds below the threshold, at it, and above it.
_HOLDS = np.array([[1, 1, 0], [1, 0, 0], [0, 1, 1], [0, 0, 1], [0, 1, 0], [1, 0, 1]], bool)
_Tree = tuple[list[Array], Array]


@dataclass
class _Forest:
    """The splits of all trees in one list. A root or a child is a split's position, or ~leaf."""

    roots: Array
    features: Array
    thresholds: Array
    modes: Array
    missing_holds: Array
    if_true: Array
    if_false: Array
    leaves: Array  # a row for each leaf, and a column for each target
    base: Any = 0


def rewrite_forests(network: Network) -> None:
    """All ensembles get the same bounds, since boosting and bagging export one for each tree."""
    forests = {node: _read(node, network) for node in network.nodes if node.op in ENSEMBLES}
    if not forests:
        return
    trees = {node: [_levels(f, root, node) for root in f.roots] for node, f in forests.items()}
    depth, size = _bounds([tree for own in trees.values() for tree in own])
    for node, forest in forests.items():
        single = is_single(node.inputs[0], network)
        splits, leaves = _tables(forest, trees[node], depth, size, single, node)
        for name, table in {"splits": splits, "leaves": leaves, "base": forest.base}.items():
            node.inputs.append(network.add_constant(f"{node.name or node.op}.{name}", table))
        node.op = "ForestClassifier" if "labels" in node.attributes else "Forest"
    # An isolation forest looks each tree's leaf up in tables, with an entry for each leaf.
    reached = {name for node in forests if node.op == "Forest" for name in node.outputs}
    for node in network.nodes:
        if node.op in ("Cast", "Identity", "Reshape") and node.inputs[0] in reached:
            reached.update(node.outputs)
        elif node.op == "LabelEncoder" and node.inputs[0] in reached:
            pad_encoder(node, size, network)
    network.prune()


def _read(node: OnnxNode, network: Network) -> _Forest:
    """The node keeps only the attributes that are public."""
    given = {name.removesuffix("_as_tensor"): x for name, x in node.attributes.items()}
    labels = given.get("classlabels_int64s") or [*range(len(given.get("classlabels_strings", ())))]
    targets = len(labels) or given["n_targets"]
    if node.op == "TreeEnsemble":
        forest = _read_lists(given, targets, node)
        aggregate = _AGGREGATES[given.get("aggregate_function", 1)]
        transform = _TRANSFORMS[given.get("post_transform", 0)]
    else:
        forest = _read_nodes(given, "class" if labels else "target", targets, node)
        aggregate = given.get("aggregate_function", "SUM")
        transform = given.get("post_transform", "NONE")
    base = np.zeros(targets) + given.get("base_values", 0)
    if len(labels) == 2 and len(scored := set(given["class_ids"])) == 1:
        # The one score is the second class's: a probability if it can be one, or else a margin.
        is_probability = transform == "NONE" and min(given["class_weights"]) >= 0
        forest.leaves = forest.leaves[:, [*scored]] * [-1, 1]
        base = np.array([is_probability - base[1], base[1]])
    if aggregate in ("MIN", "MAX") and targets > 1:
        raise TraceError(
            f"{node} takes the {aggregate} of several targets, which is not supported."
        )
    if aggregate == "AVERAGE":
        forest.leaves, aggregate = forest.leaves / len(forest.roots), "SUM"

    forest.base = base
    _absorb_subset(forest, node, network)
    (x,) = node.inputs
    _check_features(forest, network.inputs[x][0][-1] if x in network.inputs else None, node)
    node.attributes = {"labels": labels} if labels else {"aggregate_function": aggregate}
    node.attributes["post_transform"] = transform
    return forest


def _absorb_subset(forest: _Forest, node: OnnxNode, network: Network) -> None:
    """Read the whole input, where a `Gather` would show which features these trees were given."""
    maker = network.makers().get(node.inputs[0])
    if maker is None or maker.op != "Gather" or maker.attributes.get("axis") != 1:
        return
    subset = network.constants.get(maker.inputs[1])
    if subset is not None and subset.ndim == 1 and (subset >= 0).all():
        _check_features(forest, len(subset), node)
        forest.features, node.inputs = subset[forest.features], maker.inputs[:1]


def _check_features(forest: _Forest, count: int | None, node: OnnxNode) -> None:
    if ((forest.features < 0) | (forest.features >= (count or np.inf))).any():
        raise ValueError(f"{node} reads a feature that its input lacks")


def _read_nodes(given: dict[str, Any], prefix: str, targets: int, node: OnnxNode) -> _Forest:
    """The form before opset 5, in which splits and leaves go by their tree and an id."""
    trees, ids = given["nodes_treeids"], given["nodes_nodeids"]
    is_leaf = np.array([mode == "LEAF" for mode in given["nodes_modes"]])
    positions = np.where(is_leaf, -np.cumsum(is_leaf), np.cumsum(~is_leaf) - 1)
    places = dict(zip(zip(trees, ids, strict=True), positions.tolist(), strict=True))

    def of_splits(name: str) -> Any:
        return np.asarray(given.get(f"nodes_{name}", np.zeros(len(ids), int)))[~is_leaf]

    def find(trees: Any, ids: Any) -> Array:
        return np.array([places[key] for key in zip(trees, ids, strict=True)], int)

    leaves = _room((is_leaf.sum(), targets), node)
    scored = find(given[f"{prefix}_treeids"], given[f"{prefix}_nodeids"])
    columns, weights = (np.asarray(given[f"{prefix}_{name}"]) for name in ("ids", "weights"))
    np.add.at(leaves, (~scored[scored < 0], columns[scored < 0]), weights[scored < 0])
    return _Forest(
        positions[np.unique(trees, return_index=True)[1]],
        of_splits("featureids"),
        of_splits("values"),
        np.array([_MODES.index(mode) for mode in given["nodes_modes"] if mode != "LEAF"], int),
        of_splits("missing_value_tracks_true"),
        find(of_splits("treeids").tolist(), of_splits("truenodeids").tolist()),
        find(of_splits("treeids").tolist(), of_splits("falsenodeids").tolist()),
        leaves,
    )


def _read_lists(given: dict[str, Any], targets: int, node: OnnxNode) -> _Forest:
    """The form of opset 5. A test for membership becomes a chain of tests for equality."""
    modes = given["nodes_modes"]
    children = (
        np.where(
            given[f"nodes_{side}leafs"], ~(ids := np.array(given[f"nodes_{side}nodeids"])), ids
        )
        for side in ("true", "false")
    )
    missing = given.get("nodes_missing_value_tracks_true", [0] * len(modes))
    columns = given["nodes_featureids"], given["nodes_splits"], modes, missing, *children
    splits = [list(split) for split in zip(*columns, strict=True)]
    members = np.asarray(given.get("membership_values", []))
    sets = np.split(members, np.flatnonzero(np.isnan(members)) + 1)
    for at, values in zip(np.flatnonzero(modes == _MEMBER), sets, strict=False):
        feature, _, _, holds, if_true, rest = splits[at]
        for value in values[~np.isnan(values)]:
            splits.append([feature, value, _EQUAL, holds, if_true, rest])
            rest = len(splits) - 1
        splits[at] = splits[-1]
    weights = given["leaf_weights"]
    leaves = _room((len(weights), targets), node)
    leaves[np.arange(len(weights)), given["leaf_targetids"]] = weights
    features, thresholds, modes, missing, if_true, if_false = map(
        np.array, zip(*splits, strict=True)
    )
    roots = np.array(given["tree_roots"])
    return _Forest(roots, features, thresholds, modes, missing, if_true, if_false, leaves)


def _levels(forest: _Forest, root: int, node: OnnxNode) -> _Tree:
    """A tree's splits by level, and its leaves. A split with two parents is below both."""
    levels, reached, ends = list[Array](), np.array([root]), []
    while True:
        ends.append(~reached[reached < 0])
        if not (splits := np.unique(reached[reached >= 0])).size:
            break
        if len(levels) == MOST_LEVELS:
            raise TraceError(
                f"{node} has a tree of more than {MOST_LEVELS} levels. Train it with a max_depth."
            )
        levels.append(splits)
        reached = np.concatenate([forest.if_true[splits], forest.if_false[splits]])
    below = np.zeros(0, int)
    for at in reversed(range(len(levels))):
        levels[at], below = np.setdiff1d(levels[at], below), np.union1d(levels[at], below)
    return levels, np.unique(np.concatenate(ends))


def _bounds(trees: list[_Tree]) -> tuple[int, int]:
    """On the levels and on the leaves of any tree."""
    depth = _power_of_two(max(_LEAST_LEVELS, *(len(levels) for levels, _ in trees)))
    size = _power_of_two(max(max(sum(map(len, levels)) + 1, len(ends)) for levels, ends in trees))
    return depth, 2**depth if depth <= _FULL_LEVELS else max(size, depth)


def _tables(
    forest: _Forest, trees: list[_Tree], depth: int, size: int, is_single: bool, node: OnnxNode
) -> tuple[Array, Array]:
    """The splits by page, tree, slot and field, and the leaves by tree, slot and target."""
    width = 2 * size // depth
    pages = depth + max(size - 1 - depth, 0) // width
    targets = forest.leaves.shape[1]
    _check_size(len(trees) * (pages * width * FIELDS + size * targets), node)
    splits = np.zeros((len(trees), pages * width, FIELDS))
    leaves = np.zeros((len(trees), size, targets))

    low, high, holds = _tests(forest, is_single)
    children = np.where(holds, forest.if_true[:, None], forest.if_false[:, None])
    slots = np.zeros(len(low) + len(forest.leaves), int)  # ~leaf counts from the end
    for tree, (levels, ends) in enumerate(trees):
        leaves[tree, : len(ends)] = forest.leaves[ends]
        slots[~ends] = pages * width + np.arange(len(ends))
        if not levels:
            splits[tree, 0, -holds.shape[1] :] = pages * width
            continue
        start = 0
        for level in levels:
            slots[level] = start + np.arange(len(level))
            start += -(-len(level) // width) * width
        own = np.concatenate(levels)
        jumps = slots[children[own]] - slots[own, None]
        splits[tree, slots[own]] = np.c_[forest.features[own], low[own], high[own], jumps]
    return splits.reshape(len(trees), pages, width, FIELDS).swapaxes(0, 1), leaves


def _tests(forest: _Forest, is_single: bool) -> tuple[Array, Array, Array]:
    """The least and greatest value that count as each threshold, and whether each split holds for
    a value below them, between them, above them, and missing.

    A float32 model rounds its input, so all that would round to the threshold counts as it.
    """
    holds, thresholds = _HOLDS[forest.modes], forest.thresholds.astype(float)
    missing = (forest.missing_holds != 0) | (forest.modes == _UNEQUAL)
    largest = float(np.finfo(np.float32).max)
    holds = np.where((thresholds >= largest)[:, None], holds[:, :1], holds)
    holds = np.where((thresholds <= -largest)[:, None], holds[:, 2:], holds)
    holds = np.where(np.isnan(thresholds)[:, None], (forest.modes == _UNEQUAL)[:, None], holds)
    low = high = thresholds = np.where(np.abs(thresholds) < largest, thresholds, 0)
    if is_single:
        low, high = (_last_to_round_to(thresholds, side) for side in (-np.inf, np.inf))
    return low, high, np.c_[holds, missing]


def _last_to_round_to(values: Array, side: float) -> Array:
    single = values.astype(np.float32)
    middle = (single.astype(float) + np.nextafter(single, np.float32(side))) / 2
    last = np.where(middle.astype(np.float32) == single, middle, np.nextafter(middle, -side))
    return np.where(single == values, last, values)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _room(shape: tuple[int, int], node: OnnxNode) -> Array:
    _check_size(shape[0] * shape[1], node)
    return np.zeros(shape)


def _check_size(weights: int, node: OnnxNode) -> None:
    if weights > MOST_WEIGHTS:
        raise TraceError(
            f"{node} would take {weights:,} weights, and the limit is {MOST_WEIGHTS:,}. Train "
            "fewer trees, or smaller ones with max_leaf_nodes or max_depth."
        )
