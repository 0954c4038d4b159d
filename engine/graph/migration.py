"""Plans of earlier format versions. The joins of version 1 compared a public hash of two limbs.

Those are the first two limbs of a key's digest. So such a plan takes whole digests from its owners,
and shortens them under one salt before anything else reads them. The rest of its graph is kept.
"""

from dataclasses import replace
from functools import reduce
from typing import Any

from engine.graph.flow import follow
from engine.graph.hashing import DIGEST_LIMBS, LIMB_BITS, SALT_BITS, salt_shape
from engine.graph.inputs import SHARED, Input
from engine.graph.ir import DType, Graph, Node, TensorType
from engine.graph.operations import result_types
from engine.graph.precision import EARLIER
from engine.graph.program import Program
from engine.graph.pruning import prune


def short_keys(program: Program) -> list[int]:
    """The inputs that are tables' keys as version 1 declared them."""
    arguments, keys = program.argument_structure, []
    for at, (path, spec) in enumerate(zip(arguments.paths(), program.specs, strict=True)):
        table = reduce(lambda part, name: part.children[name], path[:-1], arguments)
        if (
            path[-1] in ("key", "repeating_key")
            and "columns" in table.children
            and spec.shape[1:] == (2,)
            and spec == Input(spec.owner, spec.shape, int, (0, (1 << LIMB_BITS) - 1))
        ):
            keys.append(at)
    return keys


def from_version_1(program: Program) -> Program:
    if not (keys := short_keys(program)):
        return program
    specs = list(program.specs)
    for at in keys:
        if specs[at].owner != SHARED and at not in program.state:  # What is stored has two limbs.
            specs[at] = replace(specs[at], shape=(specs[at].shape[0], DIGEST_LIMBS))
    graph = _with_salt(program.graph, [spec.type for spec in specs], keys)
    return replace(program, graph=graph, specs=tuple(specs))


def from_version_2(program: Program) -> Program:
    """It keeps its format. It does not say which inputs are weights, but those come in a nest."""
    if not program.has_reals:
        return program
    nested = (at for at, path in enumerate(program.argument_structure.paths()) if len(path) > 1)
    return replace(program, pinned=EARLIER, weights=frozenset(nested))


def _with_salt(old: Graph, parameters: list[TensorType], keys: list[int]) -> Graph:
    nodes: list[Node] = []
    types = list(parameters)
    first = next((node for node in old.nodes if set(node.operands) & set(keys)), Node("", (), ()))

    def add(op: str, *operands: int, **attrs: Any) -> int:
        results = result_types(op, [types[value] for value in operands], attrs)
        nodes.append(Node(op, operands, results, attrs, first.scope, first.line))
        types.extend(results)
        return len(types) - 1

    def leading(key: int, limbs: int) -> int:
        rows, held = types[key].shape
        return key if held == limbs else add("slice", key, ranges=((0, rows, 1), (0, limbs, 1)))

    lasting = salted = {key: leading(key, 2) for key in keys}
    if _can_be_salted(old, keys):
        limbs = min(types[key].shape[1] for key in keys)
        salt = add("random", shape=salt_shape(limbs), bits=SALT_BITS, public=True)
        salted = {key: add("hash", leading(key, limbs), salt) for key in keys}
    added = len(nodes)

    def moved(values: tuple[int, ...], new: dict[int, int]) -> tuple[int, ...]:
        return tuple(new.get(at, at) if at < len(parameters) else at + added for at in values)

    nodes += [replace(node, operands=moved(node.operands, salted)) for node in old.nodes]
    return prune(Graph(tuple(parameters), tuple(nodes), moved(old.results, lasting)))


def _can_be_salted(graph: Graph, keys: list[int]) -> bool:
    """Not if keys meet hashes that have no salt: constants of this plan, or those of a later job.

    A key that is returned just as it came is no obstacle, since it can be returned without.
    """
    strangers: list[DType] = []

    def carries_a_key(node: Node, operands: list[int], types: list[TensorType]) -> list[int]:
        if node.op in ("sort", "shuffle"):
            return operands[node.attrs.get("keys", 0) :]
        if any(operands) and node.op != "remainder":
            strangers.extend(x.dtype for x, key in zip(types, operands, strict=True) if not key)
        return [any(operands) and node.results[0].dtype is not DType.BOOLEAN]

    results = follow(graph, [at in keys for at in range(len(graph.parameters))], carries_a_key)
    leaving = {at for at, is_key in zip(graph.results, results, strict=True) if is_key}
    return leaving <= set(keys) and DType.INTEGER not in strangers
