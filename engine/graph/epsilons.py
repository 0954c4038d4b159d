"""Which constants are epsilons: they keep a divisor or a root away from 0.

Under the last place an epsilon counts as one last place, where any other constant is an error.
A tolerance, which the operation of that name marks, is treated alike. A logarithm takes none,
since its result would depend on the size of the last place.
"""

from typing import NamedTuple

from engine.graph.ir import Graph
from engine.graph.operations import Family, family

_GUARDED = {"divide": 1, "sqrt": 0, "tolerance": 0, "power": 0, "arctan2": 1}
"""The operand of each that wants an epsilon."""
_TAKING = {"add", "maximum", "where", "hypot"}
_PASSING = {*_TAKING, "multiply", "divide", "minimum", "concatenate", "sum", "mean", "max", "min"}
_LOGARITHMS = {"log": 0, "log2": 0, "log10": 0}
_KEEPING_SIZE = {"add", "maximum", "where", "minimum", "concatenate"}


class Epsilons(NamedTuple):
    """Nodes, by their `id`."""

    takers: set[int]
    """Their constant operands are epsilons."""
    terms: set[int]
    """They give a taker its operand, and so may be negligible beside the other."""


def find_epsilons(graph: Graph) -> Epsilons:
    found, logged = Epsilons(set(), set()), Epsilons(set(), set())
    operations = {node.op for node in graph.all_nodes()}
    if not operations.isdisjoint(_GUARDED):
        _guarded(graph, set(), found, _GUARDED, _PASSING)
    # A logarithm's operand may be a divisor too, as it is in the gradient.
    if found.takers and not operations.isdisjoint(_LOGARITHMS):
        _guarded(graph, set(), logged, _LOGARITHMS, _KEEPING_SIZE)
    return Epsilons(found.takers - logged.takers, found.terms)


def _guarded(
    graph: Graph, results: set[int], found: Epsilons, ends: dict[str, int], passing: set[str]
) -> set[int]:
    """The values that go on to one of the `ends`, given the positions of such results."""
    guarded, terms = {graph.results[at] for at in results}, set[int]()
    for node, numbers in graph.backwards():
        if terms.intersection(numbers):
            found.terms.add(id(node))
        wanted = {at for at, number in enumerate(numbers) if number in guarded}
        if node.op == "scan":
            while True:  # A carry goes on to what the next turn does with it.
                inside = _guarded(node.attrs["body"], wanted, found, ends, passing)
                carried = inside.intersection(range(node.attrs["carries"]))
                if carried <= wanted:
                    break
                wanted |= carried
            guarded.update(value for at, value in enumerate(node.operands) if at in inside)
        elif node.op in ends:
            guarded.add(node.operands[ends[node.op]])
        moves = family(node) in (Family.IDENTITY, Family.MOVE) and node.op != "tolerance"
        if wanted and (node.op in passing or moves):
            guarded.update(node.operands)
            if node.op in _TAKING:
                found.takers.add(id(node))
                terms.update(node.operands)
    return guarded
