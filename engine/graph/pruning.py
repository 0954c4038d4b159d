"""From what a function did to the graph that it needs.

Nodes and columns that no result needs are dropped, in loops too. The rest are put in an order that
depends only on the flow of data, so the order in which a dict was filled cannot change a digest.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from engine.graph.ir import Graph, Node
from engine.graph.operations import carried

_Step = tuple[Node, Sequence[int]]
"""A node, and the old numbers of its results."""


def prune(graph: Graph) -> Graph:
    """The same function of the same parameters, without idle nodes."""
    steps, _ = _needed(graph, graph.results)
    return _renumbered(graph, range(len(graph.parameters)), steps, graph.results)


def _needed(graph: Graph, results: Sequence[int]) -> tuple[list[_Step], list[int]]:
    """The steps that `results` need, operands first, and the parameters in order of first use."""
    live = set(results)
    makers: dict[int, _Step] = {}
    values: Sequence[int]
    for node, values in graph.backwards():
        if not live.isdisjoint(values):
            if node.op == "scan":
                node, values = _narrowed_loop(node, values, live)
            elif count := carried(node):
                node, values = _with_fewer_columns(node, values, count, live)
            live.update(node.operands)
            for value in values:
                makers[value] = node, values

    # Depth first, on a stack of our own: a long chain of nodes would exhaust Python's.
    steps: list[_Step] = []
    parameters: list[int] = []
    done: set[int] = set()
    stack = list(reversed(results))  # The complement of a value follows its operands.
    while stack:
        value = stack.pop()
        if value < 0:
            steps.append(makers[~value])
            done.update(makers[~value][1])
        elif value in done:
            continue
        elif value in makers:
            stack.append(~value)
            stack += makers[value][0].operands[::-1]
        else:
            parameters.append(value)
            done.add(value)
    return steps, parameters


def _with_fewer_columns(node: Node, values: Sequence[int], count: int, live: set[int]) -> _Step:
    kept = [at for at in range(-count, 0) if values[at] in live]

    def chosen(items: Sequence[Any]) -> tuple[Any, ...]:
        return (*items[:-count], *(items[at] for at in kept))

    narrowed = replace(node, operands=chosen(node.operands), results=chosen(node.results))
    return narrowed, chosen(values)


def _narrowed_loop(node: Node, values: Sequence[int], live: set[int]) -> _Step:
    """A loop without the carries, xs, captured values and ys that nothing needs."""
    body: Graph = node.attrs["body"]
    carries, first_captured = node.attrs["carries"], node.attrs["carries"] + node.attrs["sliced"]
    kept = [at for at, value in enumerate(values) if value in live]
    while True:  # A carry that the body reads must be kept, and may need further carries.
        results = [body.results[at] for at in kept]
        steps, read = _needed(body, results)
        more = {at for at in read if at < carries}.difference(kept)
        if not more:
            break
        kept = sorted([*kept, *more])
    carried = [at for at in kept if at < carries]
    sliced = sorted(at for at in read if carries <= at < first_captured)
    parameters = carried + sliced + [at for at in read if at >= first_captured]
    body = _renumbered(body, parameters, steps, results)
    narrowed = replace(
        node,
        operands=tuple(node.operands[at] for at in parameters),
        results=tuple(node.results[at] for at in kept),
        attrs={**node.attrs, "body": body, "carries": len(carried), "sliced": len(sliced)},
    )
    return narrowed, [values[at] for at in kept]


def _renumbered(
    graph: Graph, parameters: Sequence[int], steps: Sequence[_Step], results: Sequence[int]
) -> Graph:
    old_numbers = [*parameters, *(value for _, values in steps for value in values)]
    new = {old: number for number, old in enumerate(old_numbers)}
    return Graph(
        tuple(graph.parameters[at] for at in parameters),
        tuple(node.reading(map(new.__getitem__, node.operands)) for node, _ in steps),
        tuple(new[old] for old in results),
    )
