"""Which constants are epsilons: they keep a divisor, a root or a logarithm away from 0.

Under the last place an epsilon counts as one last place, where any other constant is an error.
A tolerance, which the operation of that name marks, is treated alike.
"""

from typing import NamedTuple

from engine.graph.ir import Graph
from engine.graph.operations import Family, family

_GUARDED = {"divide": 1, "sqrt": 0, "log": 0, "tolerance": 0}
_GUARDED |= {"log2": 0, "log10": 0, "power": 0, "arctan2": 1}
"""The operand of each that wants an epsilon."""
_TAKING = {"add", "maximum", "where", "hypot"}
_PASSING = {*_TAKING, "multiply", "divide", "minimum", "concatenate", "sum", "mean", "max", "min"}


class Epsilons(NamedTuple):
    """Nodes, by their `id`."""

    takers: set[int]
    """Their constant operands are epsilons."""
    terms: set[int]
    """They give a taker its operand, and so may be negligible beside the other."""


def find_epsilons(graph: Graph) -> Epsilons:
    found = Epsilons(set(), set())
    _guarded(graph, set(), found)
    return found


def _guarded(graph: Graph, results: set[int], found: Epsilons) -> set[int]:
    """The values that go on to what wants an epsilon, given the positions of such results."""
    guarded, terms = {graph.results[at] for at in results}, set[int]()
    for node, numbers in reversed(graph.numbered()):
        if terms.intersection(numbers):
            found.terms.add(id(node))
        wanted = {at for at, number in enumerate(numbers) if number in guarded}
        if node.op == "scan":
            while True:  # A carry goes on to what the next turn does with it.
                inside = _guarded(node.attrs["body"], wanted, found)
                carried = inside.intersection(range(node.attrs["carries"]))
                if carried <= wanted:
                    break
                wanted |= carried
            guarded.update(value for at, value in enumerate(node.operands) if at in inside)
        elif node.op in _GUARDED:
            guarded.add(node.operands[_GUARDED[node.op]])
        if wanted and (node.op in _PASSING or family(node) in (Family.IDENTITY, Family.MOVE)):
            guarded.update(node.operands)
            if node.op in _TAKING:
                found.takers.add(id(node))
                terms.update(node.operands)
    return guarded
