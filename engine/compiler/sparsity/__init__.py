"""Leave out the work that a public mask discards, or makes zero.

A mask is the constant condition of a `where`, or a constant factor with zeros. `facts` follows the
zeros forwards, `demand` follows backwards which elements are wanted, and `rewriting` computes each
operation on those alone. Only constants decide, so the messages still depend on the plan alone.
"""

from collections.abc import Sequence
from dataclasses import replace

from engine.compiler.sparsity.demand import find_parts
from engine.compiler.sparsity.facts import Facts, find_facts, has_mask
from engine.compiler.sparsity.rewriting import rewritten
from engine.graph.ir import Graph, Node


def without_masked_work(graph: Graph, marked: Sequence[bool], largest: float) -> Graph:
    """`marked` says which parameters may be faulty or NaN. A constant from `largest` up is huge."""
    return _narrowed(graph, [Facts(marked=each) for each in marked], largest)


def _narrowed(graph: Graph, parameters: Sequence[Facts], largest: float) -> Graph:
    if not has_mask(graph):
        return graph
    facts = find_facts(graph, parameters, largest)

    def with_body(node: Node, results: range) -> Node:
        if node.op != "scan":
            return node
        body, unknown = node.attrs["body"], facts[results[0]]
        body = _narrowed(body, [unknown] * len(body.parameters), largest)
        return replace(node, attrs={**node.attrs, "body": body})

    graph = replace(graph, nodes=tuple(with_body(*each) for each in graph.numbered()))
    parts = find_parts(graph, facts)
    return rewritten(graph, facts, parts) if parts else graph
