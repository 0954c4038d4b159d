"""Forwards: what is public of each value before anything runs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from engine.compiler.infinities import Use
from engine.compiler.lowering import RULES
from engine.compiler.sparsity.patterns import compact, is_followed, reshaped
from engine.graph.dtypes import Array
from engine.graph.ir import DType, Graph, Node, Shape
from engine.graph.operations import Family, family, rearrangement

SUMS = ("add", "subtract", "negative")
REDUCTIONS = ("sum", "mean", "max", "min")
_KEEP_ZERO = (*SUMS, "maximum", "minimum", "gelu", "tanh")
_PASS_MARKS = (*_KEEP_ZERO, *REDUCTIONS, "multiply", "sigmoid", "matmul", "convolve", "windows")
_MAKE_NO_MARKS = (
    *("where", "less", "less_equal", "equal", "and", "or", "xor", "not"),
    *("concatenate", "cast", "conceal", "detach", "exact"),
)
_KEEP_CONSTANT = ("cast", "not", "reshape", "broadcast", "transpose", "slice")


class Facts(NamedTuple):
    constant: Array | None = None
    zero: Array | None = None
    """The elements that are 0 unless they are marked."""
    marked: bool = False
    """Whether it may be NaN, or faulty for another cause than overflow."""
    huge: bool = False


def has_mask(graph: Graph) -> bool:
    constants: dict[int, Array] = {}
    for node, results in graph.numbered():
        given = [constants[value] for value in node.operands if value in constants]
        if node.op == "constant":
            constants[results[0]] = node.attrs["value"]
        elif node.op in _KEEP_CONSTANT and given:
            constants[results[0]] = given[0]
        elif (
            (node.op == "where" and node.operands[0] in constants)
            or (node.op == "multiply" and any(x.size > 1 and not x.all() for x in given))
            or (node.op == "scan" and has_mask(node.attrs["body"]))
        ):
            return True
    return False


def passes_marks(node: Node, operands: Sequence[Facts]) -> bool:
    """Whether its marks follow from those of its operands, whatever their values."""
    if node.op == "divide":
        return operands[1].constant is not None and bool(operands[1].constant.all())
    return node.op in _PASS_MARKS and node.results[0].dtype is not DType.BOOLEAN


def find_facts(graph: Graph, parameters: Sequence[Facts], largest: float) -> list[Facts]:
    facts, types = list(parameters), graph.types()
    for node in graph.nodes:
        operands = [facts[value] for value in node.operands]
        shapes = [types[value].shape for value in node.operands]
        facts += [_facts(node, operands, shapes, largest)] * len(node.results)
    return facts


def _facts(node: Node, operands: list[Facts], shapes: list[Shape], largest: float) -> Facts:
    huge = _is_huge(node, operands, largest)
    if node.op == "constant":
        value = node.attrs["value"]
        marked = huge or bool(np.isnan(value).any())
    else:
        is_known = node.op in _KEEP_CONSTANT and is_followed(node)
        given = operands[0].constant if is_known else None
        value = None if given is None else np.asarray(rearrangement(node)(given))
        is_calm = node.op in _MAKE_NO_MARKS or family(node) is Family.MOVE
        marked = any(x.marked for x in operands) or not (is_calm or passes_marks(node, operands))
    if huge or not is_followed(node):
        return Facts(value, None, marked or huge, huge)
    zero = _zero(node, operands, shapes) if value is None else value == 0
    zero = compact(zero, len(node.results[0].shape)) if np.any(zero) else None
    return Facts(value, zero, marked)


def _is_huge(node: Node, operands: list[Facts], largest: float) -> bool:
    if node.op == "constant":
        value = node.attrs["value"]
        return bool(((value >= largest) | (value <= -largest)).any())
    if node.op == "scan" and any(_is_huge(n, [], largest) for n in node.attrs["body"].nodes):
        return True
    how = RULES[node.op][0]
    carries = how.bare or how.huge.power or how.huge.use in (Use.CARRIED, Use.CHOSEN)
    return bool(carries) and any(x.huge for x in operands)


def zeros_of(x: Facts, shape: Shape) -> Array:
    return np.zeros((1,) * len(shape), bool) if x.zero is None else x.zero


def _zero(node: Node, operands: list[Facts], shapes: list[Shape]) -> Array:
    none, op, shape = np.zeros((), bool), node.op, node.results[0].shape
    if all(x.zero is None for x in operands) or any(x.huge for x in operands):
        return none
    zeros = list(map(zeros_of, operands, shapes))
    x, y = zeros[0], zeros[-1]
    found: Array = none
    if op == "where" and operands[0].constant is not None:
        found = np.where(operands[0].constant, zeros[1], y)
    elif op == "multiply":
        found = x | y
    elif op in _KEEP_ZERO:
        found = x & y
    elif op in ("cast", "detach", "broadcast") or (op == "divide" and passes_marks(node, operands)):
        found = x
    elif op == "reshape":
        found = reshaped(x, shapes[0], shape)
    elif op == "transpose":
        found = x.transpose(node.attrs["axes"])
    elif op in REDUCTIONS:
        found = np.asarray(x.all(node.attrs["axis"]))
    elif op == "windows":
        sliding = range(x.ndim - len(node.attrs["strides"]), x.ndim)
        found = np.asarray(x.all(tuple(sliding)))
        found = found.reshape(found.shape + (1,) * (len(shape) - found.ndim))
    elif op == "matmul":
        found = np.asarray(x.all(-1, keepdims=True) | y.all(-2, keepdims=True))
    elif op == "convolve":
        found = np.swapaxes(y.all(tuple(range(1, y.ndim)), keepdims=True), 0, 1)
    return found
