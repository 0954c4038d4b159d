"""A graph in the making.

A `Recording` collects the nodes of one function, or of one loop's body. The innermost one is held
in a context variable, so threads and tasks that trace at the same time never meet.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Final, NamedTuple

from engine.graph.ir import DType, Graph, Node, Shape, TensorType
from engine.graph.operations import MAX_LOOP_DEPTH, result_types
from engine.graph.scopes import current_scope
from engine.graph.source_lines import mistake, user_line
from engine.graph.unsigned import widths_after

_ESCAPED = (
    "this secret is used outside the traced function, loop body or thread that made it. "
    "Return it from there (from a loop, in the carry or in y) instead of keeping it on the side."
)


@dataclass(eq=False, slots=True)
class TracedValue:
    """A parameter or a node's result. It never changes."""

    recording: Final["Recording"]
    type: Final[TensorType]
    node: Final[Node | None] = None
    unsigned: Final[int] = 0
    """Its width; see `graph.unsigned`."""
    operands: Final[Sequence["TracedValue"]] = ()
    """Those of its node."""

    @property
    def say_in_width(self) -> int | None:
        is_weak = self.node is not None and self.node.op in ("constant", "cast")
        return None if is_weak or self.type.dtype is not DType.INTEGER else self.unsigned


class ModelUse(NamedTuple):
    """What a plan must know of an imported model that its function calls."""

    is_single: bool
    weight_shapes: Mapping[str, Shape]


class Recording:
    def __init__(self, outer: "Recording | None") -> None:
        self.outer = outer
        self.depth: int = outer.depth + 1 if outer else 0
        self.is_open = True
        self.captured: dict[TracedValue, None] = {}  # what a loop's body takes from outside
        self.models: list[ModelUse] = outer.models if outer else []
        self._parameters: list[TracedValue] = []
        self._made: list[TracedValue] = []
        self._nodes: list[Node] = []
        self._operands: list[Sequence[TracedValue]] = []

    def parameter(self, type: TensorType, unsigned: int = 0) -> TracedValue:
        self._parameters.append(TracedValue(self, type, None, unsigned))
        return self._parameters[-1]

    def add(
        self,
        op: str,
        operands: Sequence[TracedValue],
        attrs: Mapping[str, Any],
        to: TensorType | None = None,
        unsigned: int | None = None,
    ) -> list[TracedValue]:
        """Record a node. Operands that do not fit its type rule raise ValueError."""
        given, has_widths = [], False
        for operand in operands:
            self._use(operand)
            given.append(operand.type)
            has_widths = has_widths or bool(operand.unsigned)
        types = result_types(op, given, attrs, to)
        node = Node(op, (), types, attrs, current_scope(), user_line())
        widths = [unsigned or 0] * len(types)
        if has_widths and unsigned is None:
            widths = widths_after(node, [operand.say_in_width for operand in operands])
        results = [
            TracedValue(self, type, node, widths[at], operands) for at, type in enumerate(types)
        ]
        self._made += results
        self._nodes.append(node)
        self._operands.append(operands)
        return results

    def graph(self, results: Sequence[TracedValue]) -> Graph:
        """Number the values, which must wait until now: captured ones become parameters."""
        for result in results:
            self._use(result)
        parameters = [*self._parameters, *self.captured]
        numbers = {value: number for number, value in enumerate(parameters + self._made)}
        steps = zip(self._nodes, self._operands, strict=True)
        return Graph(
            tuple(parameter.type for parameter in parameters),
            tuple(node.reading(map(numbers.__getitem__, operands)) for node, operands in steps),
            tuple(numbers[result] for result in results),
        )

    def _use(self, value: TracedValue) -> None:
        if value.recording is self or value in self.captured:
            return
        if self.outer is None:
            raise mistake(_ESCAPED)
        self.outer._use(value)
        self.captured[value] = None


_INNERMOST: ContextVar[Recording | None] = ContextVar("recording", default=None)


def is_tracing() -> bool:
    innermost = _INNERMOST.get()
    return innermost is not None and innermost.is_open


def current_recording() -> Recording:
    innermost = _INNERMOST.get()
    if innermost is None or not innermost.is_open:
        raise mistake(_ESCAPED)
    return innermost


@contextmanager
def record(outer: Recording | None = None) -> Iterator[Recording]:
    """Record a whole function, or the body of a loop that stands in `outer`."""
    recording = Recording(outer)
    if recording.depth > MAX_LOOP_DEPTH:
        raise mistake(f"loops nest at most {MAX_LOOP_DEPTH} deep.")
    token = _INNERMOST.set(recording)
    try:
        yield recording
    finally:
        recording.is_open = False
        _INNERMOST.reset(token)
