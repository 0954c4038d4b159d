"""`grad`: trace the function, run its graph forwards, and then pass gradients back through it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any

import numpy as np

from engine.graph.dispatch import blaming
from engine.graph.ir import DType, Graph, Node
from engine.graph.loops import scan
from engine.graph.nests import flatten
from engine.graph.operations import evaluate
from engine.graph.program import parameter_names
from engine.graph.pruning import prune
from engine.graph.recording import TracedValue, current_recording, is_tracing, record
from engine.graph.scopes import exact_scope
from engine.graph.source_lines import mistake, standing_at
from engine.graph.tracer import Tracer, fresh, lift
from engine.library.gradients import matrices, rules
from engine.library.gradients.scattering import zeros
from engine.library.gradients.tape import saved, taped
from engine.library.numpy_rules import load_rules

Differentiable = Callable[..., Any]
Gradients = dict[int, Any]
"""By the number of a value. One that is absent is zero."""
_Values = list[TracedValue]

_BACKWARD = "backward"
_OF_SEVERAL: dict[str, rules.Rule] = {
    "concatenate": rules.of_concatenate,
    "sort": rules.of_sort,
    "sort_rows": rules.of_sort,
    "match": rules.of_match,
    "whiten": rules.of_whiten,
    "shuffle": rules.of_shuffle,
    "solve": matrices.of_solve,
    "least_squares": matrices.of_least_squares,
    "log_determinant": matrices.of_log_determinant,
}


def grad(
    fn: Differentiable, argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Differentiable:
    """A function like `fn` that gives the gradient of its result, which is one real number.

    The gradient is for the argument at `argnums`, and is nested as that is. Several positions give
    a tuple. With `has_aux`, `fn` returns (number, more), and this returns (gradient, more).
    """
    both = value_and_grad(fn, argnums, has_aux)

    @wraps(fn)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, slopes = both(*args, **kwargs)
        return (slopes, value[1]) if has_aux else slopes

    return gradient


def value_and_grad(
    fn: Differentiable, argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Differentiable:
    """As `grad`, but the function returns what `fn` does, and then the gradient."""
    positions = list(argnums) if isinstance(argnums, Sequence) else [argnums]
    if not callable(fn):
        raise mistake(f"grad takes a function, not a {type(fn).__name__}: grad(loss)(weights).")
    if len({at for at in positions if type(at) is int and at >= 0}) < len(positions):
        raise mistake(f"grad: argnums is a position from 0, or several that differ, not {argnums}.")

    @wraps(fn)
    def both(*args: Any, **kwargs: Any) -> Any:
        if not is_tracing():
            return _on_plain_arrays(lambda: both(*args, **kwargs))
        args, kwargs = _by_position(fn, args, kwargs, max(positions, default=-1) + 1)

        def of_chosen(chosen: list[Any]) -> Any:
            replaced = dict(zip(positions, chosen, strict=True))
            return fn(*(replaced.get(at, given) for at, given in enumerate(args)), **kwargs)

        value, slopes = _differentiate(of_chosen, [args[at] for at in positions], has_aux)
        return value, tuple(slopes) if isinstance(argnums, Sequence) else slopes[0]

    return both


def _by_position(
    fn: Differentiable, args: tuple[Any, ...], kwargs: dict[str, Any], count: int
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """`trace` passes inputs by name, but `argnums` counts them."""
    rest = dict(kwargs)
    for at, name in enumerate(parameter_names(fn, count)[len(args) :], len(args)):
        if name not in rest:
            raise mistake(f"grad: the call has no argument at position {at}.")
        args += (rest.pop(name),)
    return args, rest


def _on_plain_arrays(work: Callable[[], Any]) -> Any:
    load_rules()
    with record() as recording:
        leaves, structure = flatten(work())
        graph = prune(recording.graph([lift(leaf).read() for leaf in leaves]))
    return structure.build(np.array(x)[()] for x in evaluate(graph, []))


def _differentiate(
    fn: Differentiable, arguments: list[Any], has_aux: bool
) -> tuple[Any, list[Any]]:
    leaves, structure = flatten([_as_array(argument) for argument in arguments])
    with blaming("grad"):
        given = [lift(leaf, DType.REAL).read() for leaf in leaves]
    with record(current_recording()) as inner:
        returned = fn(structure.build(Tracer(inner.parameter(x.type)) for x in given))
        results, result_structure = flatten(_checked(returned, has_aux))
        with blaming("grad"):
            outputs = [lift(results[0], DType.REAL), *map(lift, results[1:])]
        graph = taped(prune(inner.graph([output.read() for output in outputs])))
    values = _forward(graph, dict(enumerate([*given, *inner.captured])))
    found = _backward(graph, values, range(len(given)), [(graph.results[0], np.ones(()))])
    slopes = [_or_zeros(found.get(at), x.type.shape) for at, x in enumerate(given)]
    value = result_structure.build(Tracer(values[result]) for result in graph.results)
    return value, structure.build(slopes)


def _as_array(argument: Any) -> Any:
    """A list of plain numbers is one array, as it is for `simulate`."""
    is_numbers = isinstance(argument, list) and all(
        isinstance(leaf, int | float) for leaf in flatten(argument)[0]
    )
    return np.array(argument) if is_numbers and argument else argument


def _checked(returned: Any, has_aux: bool) -> Any:
    if has_aux and not (isinstance(returned, tuple) and len(returned) == 2):
        raise mistake("grad: with has_aux, the function must return (number, more).")
    number = returned[0] if has_aux else returned
    if not isinstance(number, Tracer | np.ndarray | np.number | int | float):
        raise mistake(
            f"grad: the function must return one number, not a {type(number).__name__}. "
            "To return more beside it, pass has_aux=True."
        )
    if np.ndim(number):
        raise mistake(
            f"grad: the function must return one number, not shape {np.shape(number)}. "
            "Take its sum or its mean."
        )
    return returned


def _or_zeros(g: Any, shape: tuple[int, ...]) -> Any:
    return fresh(lift(zeros(shape) if g is None else g))


@contextmanager
def _in_place_of(node: Node, *inner_scopes: str) -> Iterator[None]:
    """Errors and the profile then name the user's line and scope."""
    with standing_at(node.line), exact_scope("/".join(filter(None, (node.scope, *inner_scopes)))):
        yield


def _forward(graph: Graph, known: Mapping[int, TracedValue]) -> dict[int, TracedValue]:
    """Every value of the graph. The nodes whose results are not yet known are recorded."""
    values = dict(known)
    for node, numbers in graph.numbered():
        if numbers[0] not in values:
            operands = [values[operand] for operand in node.operands]
            with _in_place_of(node):
                made = current_recording().add(node.op, operands, node.attrs, node.results[0])
            values.update(zip(numbers, made, strict=True))
    return values


def _backward(
    graph: Graph,
    values: Mapping[int, TracedValue],
    wanted: Iterable[int],
    seeds: Iterable[tuple[int, Any]],
) -> Gradients:
    """The gradients of the `wanted` parameters, given those of some results."""
    steps, active, types = graph.numbered(), set(wanted), graph.types()
    for node, numbers in steps:
        if node.op not in rules.FLAT and active.intersection(node.operands):
            active.update(at for at in numbers if types[at].dtype is DType.REAL)
    gradients: Gradients = {}

    def accumulate(found: Iterable[tuple[int, Any]]) -> None:
        for at, g in found:
            if at in active and g is not None and 0 not in types[at].shape and g.size:
                g = rules.unbroadcast(g, types[at].shape)
                gradients[at] = gradients[at] + g if at in gradients else g

    accumulate(seeds)
    for node, numbers in reversed(steps):
        gs = [gradients.pop(at, None) for at in numbers]
        if any(g is not None for g in gs):
            with _in_place_of(node, _BACKWARD), blaming("grad"), np.errstate(all="ignore"):
                operands, results = ([values[at] for at in ats] for ats in (node.operands, numbers))
                needed = [operand in active for operand in node.operands]
                found = _pass_back(node, gs, results, operands, needed)
                accumulate(zip(node.operands, found, strict=False))
    return gradients


def _pass_back(
    node: Node, gs: list[Any], results: _Values, operands: _Values, needed: list[bool]
) -> list[Any]:
    if node.op == "scan":
        return _back_through_loop(node, gs, results, operands, needed)
    arrays = [
        x.node.attrs["value"] if x.node and x.node.op == "constant" else Tracer(x) for x in operands
    ]
    outs = [Tracer(result) for result in results]
    if node.op in _OF_SEVERAL:
        return list(_OF_SEVERAL[node.op](gs, outs, arrays, **node.attrs))
    return [
        rule(gs[0], outs[0], *arrays, **node.attrs) if is_needed and 0 not in x.shape else None
        for rule, is_needed, x in zip(rules.RULES[node.op], needed, arrays, strict=False)
    ]


def _back_through_loop(
    loop: Node, gs: list[Any], results: _Values, operands: _Values, needed: list[bool]
) -> list[Any]:
    """A loop over the steps in reverse. It carries the gradients of the carries, and running sums
    for the values that the body captured."""
    body, carries = loop.attrs["body"], loop.attrs["carries"]
    xs, kept = range(carries, carries + loop.attrs["sliced"]), saved(**loop.attrs)
    captured = range(xs.stop, len(operands))
    carried = [at for at in range(carries) if operands[at].type.dtype is DType.REAL]
    summed, stacked = ([at for at in group if needed[at]] for group in (captured, xs))

    def step(carry: Any, row: Any) -> tuple[Any, Any]:
        known = {at: x.read() for at, x in row["values"].items()}
        values = _forward(body, known | {at: operands[at] for at in captured})
        given = {at: carry[at] for at in carried} | row["gradients"]
        seeds = [(body.results[at], g) for at, g in given.items()]
        found = _backward(body, values, [*carried, *stacked, *summed], seeds)
        whole = {
            at: _or_zeros(found.get(at), body.parameters[at].shape) for at in (*carry, *stacked)
        }
        totals = {at: carry[at] + whole[at] for at in summed}
        return {at: whole[at] for at in carried} | totals, {at: whole[at] for at in stacked}

    history = dict(zip(kept, results[len(results) - len(kept) :], strict=True))
    history |= {at: operands[at] for at in xs}
    rows = {
        "values": {at: Tracer(x)[::-1] for at, x in history.items()},
        "gradients": {at: g[::-1] for at, g in enumerate(gs) if at >= carries and g is not None},
    }
    last = {at: gs[at] for at in carried} | dict.fromkeys(summed)
    last = {at: _or_zeros(g, operands[at].type.shape) for at, g in last.items()}
    first, ys = scan(step, last, rows, loop.attrs["length"])
    found = first | {at: g[::-1] for at, g in ys.items()}
    return [found.get(at) for at in range(len(operands))]
