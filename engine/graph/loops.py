"""`scan`: a loop that is one node, so that a plan does not grow with the number of steps."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from engine.graph.dispatch import blaming
from engine.graph.dtypes import NUMPY, widest
from engine.graph.ir import DType, TensorType
from engine.graph.nests import Structure, flatten, path_name
from engine.graph.recording import current_recording, is_tracing, record
from engine.graph.source_lines import mistake
from engine.graph.tracer import Tracer, holds_secret, lift, operand_dtype
from engine.graph.unsigned import COMPUTED


def scan(
    fn: Callable[[Any, Any], tuple[Any, Any]], carry: Any, xs: Any = None, length: int | None = None
) -> tuple[Any, Any]:
    """Run `carry, y = fn(carry, x)` for each x along the first axis of `xs`, or `length` times.

    Returns the last carry and the stacked ys. All three may be nested, and x and y may be None.
    The carry keeps its structure and shapes, and is promoted to the dtypes that `fn` returns.
    In a trace `fn` is not called for each step, so it must have no side effects.
    """
    body = _Body(fn, carry, xs)
    with blaming("scan"):
        steps = _length(body.xs, length)
    traced = is_tracing() or holds_secret([*body.initial, *body.xs])
    last, ys = _trace(body, steps) if traced else _run(body, steps)
    return body.carry_structure.build(last), body.y_structure.build(ys)


class _Body:
    """The user's function on flat lists, with what it returns checked."""

    def __init__(self, fn: Callable[[Any, Any], Any], carry: Any, xs: Any) -> None:
        self._fn = fn
        self.initial, self.carry_structure = flatten(carry)
        self.xs, self._x_structure = flatten(xs)
        self.y_structure: Structure = flatten(None)[1]
        with blaming("scan"):
            self.dtypes = [operand_dtype(leaf) for leaf in self.initial]

    def __call__(self, carry: Sequence[Any], x: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """Take one step, and widen `dtypes` to hold the new carry."""
        returned = self._fn(self.carry_structure.build(carry), self._x_structure.build(x))
        if not isinstance(returned, tuple) or len(returned) != 2:
            raise mistake("scan: the function must return (carry, y). Without a y, (carry, None).")
        new, structure = flatten(returned[0])
        if structure != self.carry_structure:
            raise mistake("scan: the function must return a carry of the structure that it got.")
        for path, before, after in zip(structure.paths(), carry, new, strict=True):
            if np.shape(before) != np.shape(after):
                raise mistake(
                    f"scan: {path_name(('carry', *path))} changes shape from {np.shape(before)} "
                    f"to {np.shape(after)}. Start it in the shape that it will keep."
                )
        ys, self.y_structure = flatten(returned[1])
        with blaming("scan"):
            self.dtypes = list(map(widest, self.dtypes, map(operand_dtype, new)))
        return new, ys


def _length(xs: Sequence[Any], length: int | None) -> int:
    if not all(np.ndim(x) for x in xs):
        raise ValueError("every array in xs needs a first axis. For a list, pass np.stack(xs)")
    lengths = {len(x) for x in xs} | (set() if length is None else {int(operator.index(length))})
    if not lengths:
        raise ValueError("give xs or length")
    if len(lengths) > 1:
        raise ValueError(f"xs and length must agree on the number of steps, not {sorted(lengths)}")
    if min(lengths) < 0:
        raise ValueError("length cannot be negative")
    return lengths.pop()


def _trace(body: _Body, length: int) -> tuple[list[Any], list[Any]]:
    outer = current_recording()
    with blaming("scan"):
        xs = [lift(x).read() for x in body.xs]
    x_types = [TensorType(x.type.shape[1:], x.type.dtype) for x in xs]
    starts = (x.read().unsigned if isinstance(x, Tracer) else 0 for x in body.initial)
    carry_widths = [COMPUTED if width else 0 for width in starts]
    while True:  # Again only if a carry's dtype widened.
        dtypes = body.dtypes
        types = list(map(TensorType, map(np.shape, body.initial), dtypes))
        with record(outer) as inner:
            carry = list(map(Tracer, map(inner.parameter, types, carry_widths)))
            x = list(map(Tracer, map(inner.parameter, x_types, (each.unsigned for each in xs))))
            new, ys = body(carry, x)
            if body.dtypes == dtypes:
                with blaming("scan"):
                    results = [*map(lift, new, dtypes), *map(lift, ys)]
                graph = inner.graph([result.read() for result in results])
                break
    with blaming("scan"):
        initial = [carry.read() for carry in map(lift, body.initial, dtypes)]
        attrs = {"body": graph, "length": length, "carries": len(initial), "sliced": len(xs)}
        values = outer.add("scan", [*initial, *xs, *inner.captured], attrs)
    results = [Tracer(value) for value in values]
    return results[: len(initial)], results[len(initial) :]


def _run(body: _Body, length: int) -> tuple[list[Any], list[Any]]:
    """The same loop on plain arrays. Each step gets copies, as if values could not change."""
    with blaming("scan"):
        xs = [_plain(x) for x in body.xs]
    if not length:
        # One step on zeros shows the shapes and dtypes that the results would have had.
        with np.errstate(all="ignore"):
            zeros = [np.zeros(x.shape[1:], x.dtype)[()] for x in xs]
            _, ys = _first_step(body, zeros)
        empty = [np.empty((0, *y.shape), y.dtype) for y in ys]
        return list(map(_plain, body.initial, body.dtypes)), empty
    carry, ys = _first_step(body, [x[0] for x in xs])
    rows, y_structure = [ys], body.y_structure
    for step in range(1, length):
        carry, ys = _step(body, carry, [x[step] for x in xs])
        if body.y_structure != y_structure or list(map(np.shape, ys)) != [y.shape for y in rows[0]]:
            raise mistake("scan: y must have the same structure and shapes at every step.")
        rows.append(ys)
    return carry, [np.stack(column) for column in zip(*rows, strict=True)]


def _first_step(body: _Body, x: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    while True:
        dtypes = body.dtypes
        results = _step(body, body.initial, x)
        if body.dtypes == dtypes:
            return results


def _step(body: _Body, carry: Sequence[Any], x: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    new, ys = body(list(map(_plain, carry, body.dtypes)), list(map(_plain, x)))
    with blaming("scan"):
        return list(map(_plain, new, body.dtypes)), list(map(_plain, ys))


def _plain(x: Any, dtype: DType | None = None) -> Any:
    return np.array(x, NUMPY[dtype or operand_dtype(x)])[()]
